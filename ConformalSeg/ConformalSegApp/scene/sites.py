"""A site's own cases, gathered from the scene."""

import itertools
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from ConformalSegApp.runtime import models
from ConformalSegApp.scene import segments
from ConformalSegApp.scene.arrays import grid_of
from ConformalSegApp.scene.reading import Reading
from ConformalSegLib.anatomy.structures import plain_name
from ConformalSegLib.calibrating.site_set import SiteSet
from ConformalSegLib.conformal.records import CORRECTED
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.alignment import placed
from ConformalSegLib.model import Model


def site_of(model: Model) -> SiteSet:
    return SiteSet(models.data_folder() / "site", model.description)


def add(reading: Reading, approved: Any, patient: str, origin: str) -> None:
    masks, structures, volume = reading.frame.masks, reading.result.model.structures, reading.shown_source
    if masks is None:
        raise InputError(_("Only two frames of a cine have bounds. Show the one that was segmented."))
    if not reading.is_current():
        raise InputError(_("The scan has changed since it was measured. Click Apply to measure it again."))
    if origin != CORRECTED and segments.began_as_estimate(approved, structures):
        raise InputError(
            _("{name} began as the model's estimate. Add it as corrected.").format(name=approved.GetName())
        )
    truth = placed(segments.classes_of(approved, volume, structures), grid_of(volume), reading.stored.grid)
    assert truth is not None
    scan = reading.stored.scans[reading.result.masks.index(masks)]
    site_of(reading.stored.model).add(patient, origin, scan, masks.prediction, truth)


def calibrate(model: Model, origin: str) -> Path:
    """Each copy gets a new, numbered folder."""
    stem = plain_name(
        f"{model.description.name.partition('-site-')[0]}-site{'-corrected' if origin == CORRECTED else ''}"
    )
    folders = (models.added_folder() / f"{stem}-{number}" for number in itertools.count(1))
    out = next(folder for folder in folders if not folder.exists())
    site_of(model).calibrate(model, out, origin)
    return out
