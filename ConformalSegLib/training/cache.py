"""The prepared cache: checked training cases that load with NumPy alone."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ConformalSegLib.anatomy.structures import Structure, structures_from
from ConformalSegLib.basics.files import check_format, new_folder, parsing, read_json, write_json
from ConformalSegLib.basics.progress import Progress, reporting, unwatched
from ConformalSegLib.calibrating.cases import CaseList, require_whole_labels
from ConformalSegLib.errors import InputError
from ConformalSegLib.scan import Grid, Scan
from ConformalSegLib.training.recipes import preset_named

log = logging.getLogger(__name__)

FORMAT = 1
INDEX = "cache.json"


@dataclass(frozen=True)
class CachedCase:
    file: str
    patient: str
    phase: str | None
    fingerprint: str
    sha256: str  # of the scan, its spacing and its label


@dataclass(frozen=True)
class Cache:
    folder: Path
    preset: str | None
    structures: tuple[Structure, ...]
    cases: tuple[CachedCase, ...]

    @classmethod
    def load(cls, folder: Path) -> "Cache":
        with parsing(folder / INDEX):
            index = read_json(folder / INDEX)
            check_format(index, FORMAT, folder / INDEX)
            cases = tuple(CachedCase(**case) for case in index["cases"])
            return cls(folder, index["preset"], structures_from(index["structures"]), cases)

    def read(self, case: CachedCase) -> tuple[Scan, np.ndarray]:
        """The scan and its class numbers."""
        with parsing(self.folder / case.file), np.load(self.folder / case.file) as arrays:
            voxels = arrays["voxels"]
            return Scan(voxels, Grid(voxels.shape, arrays["affine"]), case.patient), arrays["classes"]


def prepare(
    cases: CaseList,
    out: Path,
    preset: str | None = None,
    labels: Mapping[str, int] | None = None,
    structures: tuple[Structure, ...] = (),
    progress: Progress = unwatched,
) -> Cache:
    """Check and store the `train` cases. Other patients stay out, so that training cannot see them.

    `structures` are those of a model to start from.
    """
    from ConformalSegLib.calibrating.labelled import read_labelled
    from ConformalSegLib.io.labels import labels_in

    chosen = cases.labelled("train")
    if cases.split_is_ours:
        log.info(
            "Holding back %d of %d scans, for `calibrate` on the same folder.",
            len(cases.cases) - len(chosen),
            len(cases.cases),
        )
    labels = labels or cases.labels
    declared = preset_named(preset).labels if preset else labels
    structures = structures or structures_from(declared or labels_in([case.label for case in chosen if case.label]))
    require_whole_labels(chosen, [structure.name for structure in structures])
    with new_folder(out) as folder:
        index: list[CachedCase] = []
        present = np.zeros(len(structures) + 1, int)
        labelled = reporting(read_labelled(chosen, structures, labels), len(chosen), progress)
        for case, scan, classes in tqdm(labelled, "Preparing", len(chosen)):
            sha256 = hashlib.sha256(scan.sha256.encode() + classes.tobytes()).hexdigest()
            index.append(CachedCase(f"{len(index):05d}.npz", case.patient, case.phase, scan.fingerprint, sha256))
            np.savez_compressed(folder / index[-1].file, voxels=scan.voxels, affine=scan.grid.affine, classes=classes)
            present += np.bincount(classes.ravel(), minlength=len(present))
        if absent := [structure.name for structure, count in zip(structures, present[1:], strict=True) if not count]:
            raise InputError(f"No training label holds {', '.join(absent)}. Check the label values, or give --labels.")
        names = {structure.name: structure.label for structure in structures}
        content = {"format": FORMAT, "preset": preset, "structures": names, "cases": list(map(asdict, index))}
        write_json(folder / INDEX, content)
    return Cache.load(out)
