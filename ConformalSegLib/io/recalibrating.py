"""A model that is calibrated in place: what may be replaced, and what is kept of its earlier calibration."""

import logging
import os
import shutil
from pathlib import Path

from ConformalSegLib.basics.files import new_folder, parsing, read_json, require_folder, sha256_of, sha256_of_file
from ConformalSegLib.basics.outputs import changed, is_intact, not_ours, require_replaceable
from ConformalSegLib.description import CALIBRATION, CARD, DESCRIPTION
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.earlier_releases import is_unchanged_card

log = logging.getLogger(__name__)

EARLIER = "earlier-calibrations"


def require_unchanged_model(folder: Path) -> None:
    """Refuse notes in the card, and a calibration that does not match its own checksum."""
    require_replaceable(folder / CARD, "model", is_unchanged_card)
    if os.path.lexists(calibration := folder / CALIBRATION):
        require_folder(folder / EARLIER)
        try:
            with parsing(calibration):
                intact = is_intact(read_json(calibration))
        except InputError as error:
            raise not_ours(calibration, "calibration") from error
        if not intact:
            raise changed(calibration)


def keep_calibration(folder: Path) -> None:
    """Its cases may be gone, so it cannot always be made again. To go back, copy the kept files over the model's."""
    if (folder / CALIBRATION).exists():
        files = [folder / name for name in (DESCRIPTION, CALIBRATION, CARD) if (folder / name).exists()]
        kept = folder / EARLIER / sha256_of(list(map(sha256_of_file, files)))[:8]
        if not kept.exists():
            with new_folder(kept) as stage:
                for file in files:
                    shutil.copy2(file, stage)
        log.warning("This replaces the model's calibration. The earlier one is kept in %s", kept)
