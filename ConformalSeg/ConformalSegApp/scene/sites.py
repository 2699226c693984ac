"""A site's own cases, gathered from the scene."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from ConformalSegApp.runtime import models
from ConformalSegApp.scene import segments
from ConformalSegApp.scene.reading import Reading
from ConformalSegApp.scene.storage import Stored
from ConformalSegLib.anatomy.structures import plain_name
from ConformalSegLib.basics.files import sha256_of
from ConformalSegLib.calibrating.site_set import SiteSet
from ConformalSegLib.conformal.records import CORRECTED
from ConformalSegLib.errors import InputError
from ConformalSegLib.model import Model


def site_of(model: Model) -> SiteSet:
    return SiteSet(models.data_folder() / "site", model.description)


def add(reading: Reading, approved: Any, patient: str, origin: str) -> None:
    place, model, volume = reading.frame.place, reading.result.model, reading.shown_source
    if place is None:
        raise InputError(_("Only two frames of a cine have bounds. Show the one that was segmented."))
    reading.require_current()
    if origin != CORRECTED and segments.began_as_estimate(approved, model):
        text = _("{name} began as the model's estimate. Add it as corrected.")
        raise InputError(text.format(name=approved.GetName()))
    _add_volume(reading, place, patient, origin, segments.classes_on(reading.stored.grid, approved, volume, model))


def add_reviewed(reading: Reading, patient: str | None) -> str:
    """Each volume's final masks. Without a name the study goes by a hash, which is returned."""
    reading.require_current()
    if reading.review.rejected:
        raise InputError(_("This study was rejected, so its masks are no label."))
    patient = patient or _name_by_hash(reading.stored)
    for place, classes in enumerate(reading.result.final_classes):
        _add_volume(reading, place, patient, CORRECTED, classes)
    return patient


def _name_by_hash(stored: Stored) -> str:
    """A cine's is the same whichever of its frames were chosen."""
    scan = stored.scans[0]
    content = sha256_of(stored.frame_sums) if stored.frame_sums else scan.fingerprint
    return f"study {(scan.acquisition.study_sha256 or content)[:8]}"


def _require_one_name(site: SiteSet, stored: Stored, patient: str) -> None:
    """A study must not count once by its hash and once by a name. Two names may be two patients, anonymised alike."""
    by_hash, study = _name_by_hash(stored), stored.scans[0].acquisition.study_sha256
    for entry in site.entries():
        is_same_study = entry.patient == by_hash or (study and entry.acquisition.study_sha256 == study)
        if is_same_study and (entry.patient == by_hash) != (patient == by_hash):
            text = _("This study is already in the set, as {name}. Give that name, or remove its entries first.")
            raise InputError(text.format(name=entry.patient))


def _add_volume(reading: Reading, place: int, patient: str, origin: str, truth: np.ndarray) -> None:
    stored, site = reading.stored, site_of(reading.stored.model)
    _require_one_name(site, stored, patient)
    site.add(patient, origin, stored.scans[place], stored.prediction.volumes[place], truth)


def calibrate(model: Model, origin: str) -> Path:
    """Each copy gets a new, numbered folder."""
    stem = plain_name(
        f"{model.description.name.partition('-site-')[0]}-site{'-corrected' if origin == CORRECTED else ''}"
    )
    folders = (models.added_folder() / f"{stem}-{number}" for number in itertools.count(1))
    out = next(folder for folder in folders if not folder.exists())
    site_of(model).calibrate(model, out, origin)
    return out
