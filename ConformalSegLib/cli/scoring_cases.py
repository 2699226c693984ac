"""Commands that score labelled cases."""

import functools
from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ConformalSegLib.calibrating import calibrate as calibrating
from ConformalSegLib.calibrating import elsewhere
from ConformalSegLib.calibrating.cases import Case, CaseList, require_whole_labels, sites_of
from ConformalSegLib.calibrating.coverage import coverage, coverage_text
from ConformalSegLib.calibrating.entries import Entry, score_table
from ConformalSegLib.cli.options import (
    Commands,
    add_anatomy,
    add_cases,
    add_device,
    add_labels,
    add_leniency,
    add_model,
    add_same_site,
    command,
    labels,
)
from ConformalSegLib.conformal.allowance import Allowance
from ConformalSegLib.conformal.methods import INTERVAL_METHODS, MASK_METHODS, Methods
from ConformalSegLib.conformal.records import CORRECTED, INDEPENDENT
from ConformalSegLib.description import CARD, DESCRIPTION, EXTERNAL_KINDS
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.case_lists import read_cases
from ConformalSegLib.model import DEFAULT_MODEL, Model
from ConformalSegLib.reports.support import gain_lines, support_lines
from ConformalSegLib.scan import Scan


def add_commands(commands: Commands) -> None:
    parser = command(commands, calibrate)
    add_cases(parser, "MODEL")
    about = f"the model to copy; default: the one in --out, else the list's predictions, else {DEFAULT_MODEL}"
    parser.add_argument("--model", metavar="NAME|DIR", help=about)
    about = f"what an interval's width follows; default: {Methods.intervals}"
    parser.add_argument("--scale", choices=INTERVAL_METHODS, help=about)
    parser.add_argument("--masks", choices=MASK_METHODS, help=f"what the masks follow; default: {Methods.masks}")
    parser.add_argument("--joint", action="store_true", help="wider bounds, which hold for all structures at once")
    about = "use the labels that were corrected from the model's estimate; the bounds then show only agreement"
    parser.add_argument("--corrected", action="store_true", help=about)
    about = "what the prediction column's files hold; default: probabilities for .npz, else labels"
    parser.add_argument("--prediction-kind", choices=EXTERNAL_KINDS, help=about)
    about = "each structure's value or channel in those files; any other counts as background"
    parser.add_argument("--prediction-labels", metavar="NAME=VALUE,...", type=labels, help=about)
    about = "labelled patients of other hospitals, or a JSON summary of some: the bounds are widened to hold there too"
    parser.add_argument("--elsewhere", metavar="CASES", type=Path, action="append", default=[], help=about)
    add_anatomy(parser)
    add_labels(parser)
    add_device(parser)

    parser = command(commands, monitor)
    parser.add_argument("cases", metavar="CASES", type=Path, help="consecutive labelled cases")
    add_model(parser)
    add_same_site(parser)
    add_labels(parser)
    add_device(parser)

    parser = command(commands, evaluate)
    add_cases(parser, "DIR")
    add_model(parser)
    add_same_site(parser)
    add_leniency(parser)
    parser.add_argument("--corrected", action="store_true", help="use the labels that were corrected from an estimate")
    add_labels(parser)
    add_device(parser)


def calibrate(options: Namespace) -> None:
    """Score labelled patients that the model has never seen. Their errors become its bounds."""
    cases = read_cases(options.cases)
    source = options.model or (options.out if (options.out / DESCRIPTION).exists() else None)
    if source is None and any(case.prediction for case in cases.cases):
        model = calibrating.external_model(cases, options.labels, options.prediction_kind, options.prediction_labels)
    elif options.prediction_kind or options.prediction_labels:
        raise InputError("The --prediction options describe a new model: give a prediction column and a new --out.")
    else:
        model = _model_to_calibrate(source or DEFAULT_MODEL, options.device)
    calibrating.check_target(model, options.out)
    methods = calibrating.methods_for(model.description, options.scale, options.masks, options.joint)
    chosen = calibrating.of_origin(calibrating.calibration_cases(cases, model.description), _origin(options))
    model = calibrating.with_anatomy(model, options.anatomy, (case.phase for case in chosen))
    require_whole_labels(chosen, model.description.structure_names)
    before, allowance = model.calibration, None
    others = [path if path.suffix.lower() == ".json" else read_cases(path) for path in options.elsewhere]
    if others:
        elsewhere.require_scaled(methods)
        model = elsewhere.with_outlier_score_refitted(model, cases, [e for e in others if isinstance(e, CaseList)])
    entries = calibrating.scored(model, _labelled(model, cases, chosen, options.labels))
    if others:
        allowance = _allowance(model, chosen, entries, methods, others)
        allowance = allowance.completed_by(before.allowance) if before and before.allowance else allowance
    pooled = cases.is_pooled or len(sites_of(chosen)) > 1
    calibrated = calibrating.write_calibrated(model, entries, options.out, methods, allowance, pooled=pooled)
    calibration = calibrated.require_calibration()
    print("Calibrated.", *support_lines(calibration.scores), sep="\n")
    if allowance:
        print(f"Its bounds are widened for other hospitals, by {'; '.join(allowance.sources)}.")
    elif before and calibration.is_sites_own and calibration.origin == INDEPENDENT:
        print(*gain_lines(before, calibration.scores), sep="\n")
    print(f"See {options.out / CARD}")


def _model_to_calibrate(source: str | Path, device: str) -> Model:
    """Its calibration is read for its allowance. A damaged one is no obstacle, as calibrating is the remedy."""
    try:
        return Model.load(source, device)
    except InputError:
        return Model.load(source, device, calibrated=False)


def _allowance(
    model: Model,
    home_cases: Sequence[Case],
    entries: Sequence[Entry],
    methods: Methods,
    others: Sequence[Path | CaseList],
) -> Allowance:
    """For each bound, the largest that any of the sources needs."""
    home, allowances = score_table(entries, model.description, methods), []
    for other in others:
        if isinstance(other, Path):
            allowances.append(elsewhere.read_allowance(other, home))
        else:
            try:
                listed = calibrating.calibration_cases(other, model.description)
                chosen = calibrating.of_origin(listed, entries[0].origin)
                elsewhere.require_other_sites(home_cases, chosen)
                theirs = calibrating.scored(model, _labelled(model, other, chosen, None))
            except InputError as error:
                numbering = " Here --labels does not apply: number these labels as the model does."
                raise InputError(
                    f"In --elsewhere {other.source}: {error}{numbering if '--labels' in str(error) else ''}"
                ) from error
            elsewhere.require_other_patients(entries, theirs)
            allowances.append(elsewhere.measure_allowance(home, theirs, elsewhere.source_of(chosen)))
    return functools.reduce(Allowance.joined, allowances)


def monitor(options: Namespace) -> None:
    """Count how often a model's intervals hold your labels, and flag a shortfall beyond chance."""
    model, cases = Model.load(options.model, options.device), read_cases(options.cases)
    model.require_calibration()
    chosen = calibrating.unseen_cases(cases, model.description)
    entries = calibrating.scored(model, _labelled(model, cases, chosen, options.labels))
    print(coverage_text(coverage(model, entries, options.confidence, same_site=options.same_site)))


def evaluate(options: Namespace) -> None:
    """Measure a model on labelled patients that it never trained on, and show whether its bounds hold."""
    from ConformalSegLib import evaluation

    model, cases = Model.load(options.model, options.device), read_cases(options.cases)
    chosen = calibrating.of_origin(calibrating.unseen_cases(cases, model.description), _origin(options))
    labelled = _labelled(model, cases, chosen, options.labels)
    metrics = evaluation.evaluate(model, labelled, options.out, options.confidence, options.leniency, options.same_site)
    print(f"Mean Dice {metrics['mean_dice']:.3f} on {metrics['patients']} patients.", *metrics["notes"], sep="\n")
    if short := [row["statement"] for row in metrics["own_calibration"] if row["shortfall"]]:
        print(f"Covered too rarely, beyond chance: {', '.join(short)}. Calibrate the model on cases of this kind.")
    print(f"See {options.out / evaluation.PAGE}")


def _origin(options: Namespace) -> str:
    return CORRECTED if options.corrected else INDEPENDENT


def _labelled(
    model: Model, cases: CaseList, chosen: Sequence[Case], values: Mapping[str, int] | None
) -> Iterable[tuple[Case, Scan, np.ndarray]]:
    from ConformalSegLib.calibrating.labelled import read_labelled

    labelled = read_labelled(chosen, model.description.structures, values or cases.labels)
    return tqdm(labelled, "Scoring", len(chosen), delay=1)
