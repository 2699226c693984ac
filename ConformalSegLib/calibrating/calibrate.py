"""`calibrate`: labelled cases take the same road as a new scan, and their scores are kept."""

import itertools
import logging
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ConformalSegLib.anatomy import anatomy_for, anatomy_named
from ConformalSegLib.anatomy.plain import PLAIN
from ConformalSegLib.anatomy.structures import structures_from
from ConformalSegLib.basics.files import new_folder, require_vacant, sha256_of, write_json
from ConformalSegLib.basics.overlap import dice_of
from ConformalSegLib.calibrating.cases import Case, CaseList, naming
from ConformalSegLib.calibrating.entries import Entry, calibration_from
from ConformalSegLib.calibrating.label_checks import require_fitting_label
from ConformalSegLib.conformal.allowance import Allowance
from ConformalSegLib.conformal.applicability import Domain
from ConformalSegLib.conformal.calibration import Calibration
from ConformalSegLib.conformal.methods import BASIC_METHODS, Methods
from ConformalSegLib.conformal.outliers import standing_out
from ConformalSegLib.conformal.records import CORRECTED
from ConformalSegLib.description import CALIBRATION, DESCRIPTION, WEIGHTS, Description, ExternalSettings, TrainingData
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.case_files import read_case
from ConformalSegLib.io.model_files import calibration_json, description_json
from ConformalSegLib.io.recalibrating import keep_calibration, require_unchanged_model
from ConformalSegLib.model import BUNDLED, Model
from ConformalSegLib.prediction import Prediction
from ConformalSegLib.reports.card import write_card
from ConformalSegLib.reports.wording import with_phase
from ConformalSegLib.scan import Scan

log = logging.getLogger(__name__)

LEAST_DICE = 0.2


def unseen_cases(cases: CaseList, model: Description) -> list[Case]:
    """All but the `train` split. A folder names none: it serves whole, unless `train` divided it for this model."""
    trained = (read_case(case).fingerprint in model.data.scans for case in cases.cases if case.split == "train")
    if cases.split_is_ours and not (model.data.scans and all(trained)):
        return cases.labelled()
    return cases.labelled("calibration", "test")


def calibration_cases(cases: CaseList, model: Description) -> list[Case]:
    return unseen_cases(cases, model) if cases.split_is_ours else cases.labelled("calibration")


def of_origin(listed: Sequence[Case], origin: str) -> list[Case]:
    chosen = [case for case in listed if case.origin == origin]
    if not chosen:
        other = "Leave out" if origin == CORRECTED else "To use the corrected ones, add"
        raise InputError(f"The cases have no {origin} label. {other} --corrected.")
    if len(chosen) < len(listed):
        log.warning(
            "Using the %d %s labels, and leaving out the other %d.", len(chosen), origin, len(listed) - len(chosen)
        )
    return chosen


def scored(model: Model, labelled: Iterable[tuple[Case, Scan, np.ndarray]]) -> list[Entry]:
    return [entry_of(*each, model.description) for each in predicted(model, labelled)]


def entry_of(case: Case, scan: Scan, prediction: Prediction, truth: np.ndarray, model: Description) -> Entry:
    entry = Entry.of(case.patient, case.origin, scan, prediction, truth, model)
    return entry.drawing_only(case.draws(model.structure_names))


def predicted(
    model: Model, labelled: Iterable[tuple[Case, Scan, np.ndarray]]
) -> Iterator[tuple[Case, Scan, Prediction, np.ndarray]]:
    """One case is in memory at a time."""
    for case, scan, truth in labelled:
        drawn = case.draws(model.description.structure_names) if case.drawn else None
        with naming(case):
            require_unseen(scan, model.description)
            (prediction,) = model.predict(scan, case.phase, outside=case.prediction).volumes
            require_fitting_label(truth, case.origin, prediction, model.description, drawn)
        yield case, scan, prediction, truth


def methods_for(model: Description, scale: str | None = None, masks: str | None = None, joint: bool = False) -> Methods:
    """The chosen methods, and the model's defaults where none is chosen."""
    defaults = Methods() if can_take(model, Methods()) else BASIC_METHODS
    methods = Methods(scale or defaults.intervals, masks or defaults.masks, joint)
    if not can_take(model, methods):
        raise InputError(f"A label map has no probabilities, which {methods} needs. Leave out --scale and --masks.")
    return methods


def can_take(model: Description, methods: Methods) -> bool:
    """A label map's scores are distances: it states no doubt, and its masks are margins in millimetres."""
    return not (model.external_kind == "labels" and methods.needs_probabilities)


def with_anatomy(model: Model, name: str | None, phases: Iterable[str | None]) -> Model:
    """The model to calibrate. Unless an anatomy is named, a plain one gives way to that of the cases' phases."""
    anatomy = anatomy_named(name) if name else model.description.anatomy
    if not name and anatomy is PLAIN:
        anatomy = anatomy_for((), phases)
    return replace(model, description=replace(model.description, anatomy=anatomy))


def require_unseen(scan: Scan, model: Description) -> None:
    if scan.fingerprint in model.data.scans:
        raise InputError(
            f"{model.name} was trained on {scan.source}, so its errors there are too small to judge by. "
            "Use patients that the model has never seen."
        )


def external_model(
    cases: CaseList, labels: Mapping[str, int] | None, kind: str | None, values: Mapping[str, int] | None
) -> Model:
    """A model without a network, for the list's predictions. `values` are the tool's own label values."""
    from ConformalSegLib.calibrating.labelled import values_by_name
    from ConformalSegLib.io.labels import labels_in

    listed = cases.labelled() if cases.split_is_ours else cases.labelled("calibration")
    structures = structures_from(labels or cases.labels or labels_in([case.label for case in listed if case.label]))
    is_npz = all(case.prediction and case.prediction.suffix.lower() == ".npz" for case in listed)
    numbers = values_by_name(structures, values).values() if values else (each.label for each in structures)
    settings = ExternalSettings(kind or ("probabilities" if is_npz else "labels"), tuple(numbers), bool(values))
    anatomy = anatomy_for([structure.name for structure in structures], (case.phase for case in listed))
    data = TrainingData(credit="another tool's, unknown here")
    about = Description.new("external", anatomy, structures, settings, Domain.unseen(len(structures)), data=data)
    return Model(Path(), about, None)


def check_target(model: Model, out: Path) -> bool:
    """Whether `out` is the model's own folder, to be calibrated in place. Any other must be free."""
    if not (model.folder / DESCRIPTION).exists() or out.resolve() != model.folder.resolve():
        require_vacant(out)
        return False
    if model.folder.resolve().parent == BUNDLED.resolve():
        raise InputError("A bundled model is never changed. Give a new folder for the calibrated copy.")
    require_unchanged_model(out)
    return True


def write_calibrated(
    model: Model,
    entries: Sequence[Entry],
    out: Path,
    methods: Methods,
    allowance: Allowance | None = None,
    *,
    pooled: bool = False,
) -> Model:
    """Without an `allowance` of its own, it keeps the model's. `pooled` says that the patients are of several sites."""
    inherited = model.calibration.allowance if model.calibration else None
    is_sites_own = allowance is None and _is_sites_own(model.calibration, entries, pooled)
    _name_odd_scans(entries)
    about = model.description
    _check_overlap(np.sum([entry.confusion for entry in entries], 0), about)
    dice = np.mean([dice_of(entry.confusion) for entry in entries], 0)

    def write(folder: Path, about: Description) -> None:
        calibration = replace(
            calibration_from(entries, about, methods),
            allowance=allowance or inherited,
            is_sites_own=is_sites_own,
        )
        keep_calibration(folder)
        write_json(folder / DESCRIPTION, description_json(about), indent=None)
        write_json(folder / CALIBRATION, calibration_json(calibration), indent=None)
        write_card(folder, about, calibration, dice)

    if check_target(model, out):
        write(out, about)
    else:
        if about.external_kind and not about.domain.geometry:  # a new model, which has no training scans to go by
            # Two tools that are calibrated on the same scans must not pass for one predictor.
            predictions = sha256_of(sorted(entry.record.volume_ml.tolist() for entry in entries))
            domain = about.domain.spanning([entry.geometry for entry in entries])
            about = about.with_domain(domain, predictions=predictions)
        with new_folder(out) as folder:
            if about.weights_sha256:
                shutil.copyfile(model.folder / WEIGHTS, folder / WEIGHTS)
            write(folder, replace(about, name=out.resolve().name))
    return Model.load(out, model.device)


def _is_sites_own(before: Calibration | None, entries: Sequence[Entry], pooled: bool) -> bool:
    """Whether these patients replace a model's allowance. Only those of one hospital, and new to it, speak for that."""
    if not (before and before.allowance):
        return False
    reused = not before.is_sites_own and any(entry.fingerprint in before.scans for entry in entries)
    if pooled or reused:
        log.warning(
            "%s, so the bounds keep the allowance for other hospitals. For a guarantee at your own, calibrate on "
            "new patients of that hospital alone.",
            "These patients are of several sites" if pooled else "The model was already calibrated on some of these",
        )
    return not (pooled or reused)


def odd_scans(entries: Sequence[Entry]) -> list[str]:
    """Those that look so unlike the others that they may be of another kind."""
    odd = standing_out(np.array([entry.record.outlier_score for entry in entries]))
    return [with_phase(entry.patient, entry.record.phase) for entry in itertools.compress(entries, odd)]


def _name_odd_scans(entries: Sequence[Entry]) -> None:
    if odd := odd_scans(entries):
        log.warning(
            "These scans look unlike the others: %s. Check that they are of the right kind. They count in the bounds, "
            "but not in the outlier test's limit.",
            ", ".join(odd),
        )


def _check_overlap(counts: np.ndarray, about: Description) -> None:
    names = ["background", *about.structure_names]
    for number, dice in enumerate(dice_of(counts), 1):
        if dice < LEAST_DICE:
            found = f" What they call {names[number]} is mostly {names[counts[number].argmax()]} to the model."
            option = "--prediction-labels" if about.external_kind else "--labels"
            raise InputError(
                f"The labels barely overlap the model's {names[number]} (Dice {dice:.2f})."
                f"{found if counts[number].any() else ''} If the two number the structures differently, say how with "
                f"{option} {','.join(f'{name}=VALUE' for name in names[1:])}. "
                "If not, the model does not fit these scans."
            )
