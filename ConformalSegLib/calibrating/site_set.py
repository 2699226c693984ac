"""A site's own labelled cases, kept outside any model: their scans and labels, and each predictor's scores."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ConformalSegLib.basics.files import parsing, read_json, require_vacant, sha256_of, write_json
from ConformalSegLib.basics.progress import Progress, unwatched
from ConformalSegLib.calibrating.calibrate import require_unseen, scored, with_anatomy, write_calibrated
from ConformalSegLib.calibrating.cases import Case, require_whole_labels, sites_of
from ConformalSegLib.calibrating.entries import Entry
from ConformalSegLib.calibrating.label_checks import require_distinct_phases, require_fitting_label, require_sound_label
from ConformalSegLib.calibrating.labelled_set import LabelledSet
from ConformalSegLib.conformal.methods import BASIC_METHODS, Methods
from ConformalSegLib.conformal.records import ORIGINS
from ConformalSegLib.description import Description
from ConformalSegLib.errors import InputError, choose
from ConformalSegLib.io.migrations import SITE_FORMAT, current_site_set
from ConformalSegLib.model import Model
from ConformalSegLib.prediction import Prediction
from ConformalSegLib.scan import Scan

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SiteSet:
    """Scores belong to one predictor, so a model and its calibrated copies share them.

    The scans and labels are shared by all models of the same structures, so that new weights can score them again.
    """

    folder: Path
    model: Description

    @property
    def path(self) -> Path:
        return self.folder / f"{self.model.sha256[:16]}.json"

    @property
    def labelled(self) -> LabelledSet:
        """Its scans and labels: in the folder that the user chose, or else in its own."""
        if not self._choice.exists():
            return LabelledSet(self._own_labels)
        with parsing(self._choice):
            return LabelledSet(Path(read_json(self._choice)["folder"]))

    def keep_cases_in(self, folder: Path) -> None:
        """Cases in its own folder move there. A folder that was chosen before stays as it is.

        Raises:
            InputError: The folder holds another kind of case list, or cases that contradict the set's.
        """
        chosen, own = LabelledSet(folder.resolve()), LabelledSet(self._own_labels.resolve())
        chosen.begin(self.model.structures)
        if chosen != own:
            chosen.take_over(own)
        write_json(self._choice, {"format": 1, "folder": str(chosen.folder)})

    @property
    def _own_labels(self) -> Path:
        return self.folder / f"labels-{sha256_of(self.model.labels)[:8]}"

    @property
    def _choice(self) -> Path:
        return self._own_labels / "kept-in.json"

    def entries(self) -> list[Entry]:
        return _read_entries(self.path) if self.path.exists() else []

    def add(self, patient: str, origin: str, scan: Scan, prediction: Prediction, truth: np.ndarray) -> None:
        """It replaces the patient's earlier case, unless the two are of different phases."""
        choose(dict.fromkeys(ORIGINS), origin, "origin")
        require_unseen(scan, self.model)
        if not (patient := " ".join(patient.split())):
            raise InputError("Give the patient's name or number, so that each patient counts once.")
        if self._choice.exists() and not self.labelled.exists:
            raise InputError(
                f"Your cases are kept in {self.labelled.folder}, which is gone. Connect it, or choose anew."
            )
        if patient.casefold() in self._trained_on():
            raise InputError(
                f"{self.model.name} was trained on another scan of {patient}, so its errors here are too small to "
                "judge by. Use patients that the model has never seen."
            )
        anatomy, names = self.model.anatomy, self.model.structure_names
        require_sound_label(truth, scan.grid, anatomy, names)
        require_fitting_label(truth, origin, prediction, self.model)
        entries, replaced = self.entries(), set()
        known = [(entry.patient, entry.record.phase, entry.fingerprint) for entry in entries]
        known += [(case.patient, case.phase, fingerprint) for fingerprint, case in self._unscored(entries).items()]
        for name, phase, fingerprint in known:
            same_patient, same_scan = name.casefold() == patient.casefold(), fingerprint == scan.fingerprint
            other_phase = bool(phase and prediction.phase) and phase != prediction.phase
            if same_scan and not same_patient:
                raise InputError(f"This scan is already in the set, as {name}. Remove that entry first.")
            if same_patient:
                patient = name
            if same_patient and (same_scan or not other_phase):
                replaced.add(fingerprint)
        entry = Entry.of(patient, origin, scan, prediction, truth, self.model)
        kept = [*(each for each in entries if each.fingerprint not in replaced), entry]
        phases = {each.record.phase: each.record.true_ml for each in kept if each.patient == patient}
        require_distinct_phases(anatomy, names, phases)
        self._forget_scans(replaced - {scan.fingerprint})
        scan = scan.with_clicks(prediction.clicks)
        self.labelled.add(patient, origin, scan, prediction.phase, truth, self.model.structures)
        self._write(kept)
        self._forget_others_scores(replaced, but=entry)

    def remove(self, fingerprint: str) -> None:
        """With its scan and label, and every model's scores of it."""
        self._write([entry for entry in self.entries() if entry.fingerprint != fingerprint])
        self._forget_scans({fingerprint})
        self._forget_others_scores({fingerprint})

    def unscored(self) -> list[Case]:
        """The cases that were added with another model, and that this one can score."""
        if self.model.external_kind:
            return []
        trained_on = self._trained_on()
        usable = (case for case in self._unscored(self.entries()).values() if case.patient.casefold() not in trained_on)
        return [case for case in usable if case.clicks or not self.model.takes_clicks]

    def score_again(self, model: Model, progress: Progress = unwatched) -> None:
        """Score the `unscored` cases. Each is kept as soon as it is done, and one that is refused stops no other."""
        from ConformalSegLib.calibrating.labelled import read_labelled

        cases = self.unscored()
        earlier = [entry for path in sorted(self.folder.glob("*.json")) for entry in _read_entries(path)]
        acquisitions = {entry.fingerprint: entry.acquisition for entry in earlier}  # a kept scan is no longer DICOM
        entries, refusals = self.entries(), []
        for done, case in enumerate(cases, 1):
            try:
                require_whole_labels([case], self.model.structure_names)
                (entry,) = scored(model, read_labelled([case], self.model.structures, {}))
            except InputError as error:
                refusals.append(str(error))
            else:
                entries.append(replace(entry, acquisition=acquisitions.get(entry.fingerprint, entry.acquisition)))
                self._write(entries)
            progress(done / len(cases))
        if refusals:
            raise InputError(f"{len(refusals)} of {len(cases)} cases could not be scored. {' '.join(refusals[:3])}")

    def _unscored(self, entries: Sequence[Entry]) -> dict[str, Case]:
        """By fingerprint."""
        done = {entry.fingerprint for entry in entries}
        return {fingerprint: case for fingerprint, case in self._kept().items() if fingerprint not in done}

    def _kept(self) -> dict[str, Case]:
        labelled = self.labelled
        return {fingerprint: case for case in labelled.cases() if (fingerprint := labelled.fingerprint_of(case))}

    def _trained_on(self) -> set[str]:
        """The patients of whom it keeps a scan that the model trained on, in lower case."""
        return {case.patient.casefold() for each, case in self._kept().items() if each in self.model.data.scans}

    def _forget_scans(self, fingerprints: set[str]) -> None:
        for fingerprint, case in self._kept().items():
            if fingerprint in fingerprints:
                self.labelled.remove(case)

    def _forget_others_scores(self, fingerprints: set[str], but: Entry | None = None) -> None:
        """Those of the models that share these labels, unless they are of the same label as `but`."""
        for path in set(self.folder.glob("*.json")) - {self.path}:
            with parsing(path):
                content = read_json(path)
                if content.get("labels") != self._own_labels.name:
                    continue
            entries = _read_entries(path)
            kept = [
                each for each in entries if each.fingerprint not in fingerprints or (but and _same_label(each, but))
            ]
            if len(kept) < len(entries):
                write_json(path, content | {"entries": [each.to_json() for each in kept]}, indent=None)

    def calibrate(self, model: Model, out: Path, origin: str) -> Model:
        """Write a copy of the model. The original is never changed."""
        if not (entries := [entry for entry in self.entries() if entry.origin == origin]):
            raise InputError(f"The site's set has no {origin} label yet.")
        require_vacant(out)
        methods, note = usable_methods(model.require_calibration().methods, entries)
        if note:
            log.warning(note)
        kept = self._kept()
        sites = sites_of(kept[entry.fingerprint] for entry in entries if entry.fingerprint in kept)
        model = with_anatomy(model, None, (entry.record.phase for entry in entries))
        return write_calibrated(model, entries, out, methods, pooled=len(sites) > 1)

    def _write(self, entries: list[Entry]) -> None:
        content = {
            "format": SITE_FORMAT,
            "model_sha256": self.model.sha256,
            "labels": self._own_labels.name,
            "entries": [each.to_json() for each in entries],
        }
        write_json(self.path, content, indent=None)


def _read_entries(path: Path) -> list[Entry]:
    with parsing(path):
        return list(map(Entry.from_json, current_site_set(read_json(path), path)["entries"]))


def _same_label(one: Entry, other: Entry) -> bool:
    """As far as scores tell: the same scan, origin and phase, and as many voxels of each structure."""
    stated = {(each.fingerprint, each.origin, each.record.phase) for each in (one, other)}
    return len(stated) == 1 and np.array_equal(one.confusion[1:].sum(1), other.confusion[1:].sum(1))


def usable_methods(wanted: Methods, entries: Sequence[Entry]) -> tuple[Methods, str]:
    """Where a case was scored before a wanted method existed, a basic one takes its place, and the note says so."""
    if not (lacking := [entry.patient for entry in entries if not wanted.can_use(entry.record)]):
        return wanted, ""
    methods = wanted
    if not all(wanted.interval_method.can_use(entry.record) for entry in entries):
        methods = replace(methods, intervals=BASIC_METHODS.intervals)
    if not all(wanted.masks in entry.record.scores for entry in entries):
        methods = replace(methods, masks=BASIC_METHODS.masks)
    return methods, (
        f"Some cases were added before this model's methods existed ({', '.join(dict.fromkeys(lacking))}), so the "
        f"copy uses {methods} in place of {wanted}. Its bounds hold, but may be wider. Add those cases again, or "
        "remove them."
    )
