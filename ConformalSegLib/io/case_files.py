"""A case's scan, as every command reads it."""

from ConformalSegLib.calibrating.cases import Case
from ConformalSegLib.errors import InputError, SeveralStacks
from ConformalSegLib.io.click_files import read_clicks
from ConformalSegLib.io.scans import read_scan
from ConformalSegLib.scan import Scan


def read_case(case: Case) -> Scan:
    """With its clicks. Where the case is one frame of a cine, that frame."""
    try:
        scan = read_scan(case.image)
    except SeveralStacks as several:
        raise InputError(
            f"{case.image} needs a choice of stack: {'; '.join(several.choices)}. Copy the files of the one that you "
            "mean into a folder of their own, or run `predict` on it, which takes --series."
        ) from several
    if case.frame is not None:
        frames = len(scan.voxels) if scan.is_cine else 1
        if not 1 <= case.frame <= frames:
            raise InputError(f"{case.image} has no frame {case.frame}: it holds {frames}, counted from 1.")
        scan = scan.frame(case.frame - 1) if scan.is_cine else scan
    return scan.with_clicks(read_clicks(case.clicks) if case.clicks else None)
