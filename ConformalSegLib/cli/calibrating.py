"""Commands that score labelled cases."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from ConformalSegLib import calibrating
from ConformalSegLib.cases import CORRECTED, INDEPENDENT, Case, CaseList
from ConformalSegLib.cli.options import Commands, add_cases, add_device, add_labels, command, labels
from ConformalSegLib.conformal.volumes import DEFAULT_SCALE, SCALES
from ConformalSegLib.description import CARD, DESCRIPTION, OUTSIDE_KINDS
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.cases import read_cases
from ConformalSegLib.model import DEFAULT_CONFIDENCE, DEFAULT_MODEL, Model
from ConformalSegLib.scoring import Entry, coverage, coverage_text


def add_commands(commands: Commands) -> None:
    parser = command(commands, calibrate)
    add_cases(parser, "MODEL")
    about = f"the model to copy; default: the one in --out, else the list's predictions, else {DEFAULT_MODEL}"
    parser.add_argument("--model", metavar="NAME|DIR", help=about)
    about = "what an interval's width follows; default: %(default)s"
    parser.add_argument("--scale", choices=SCALES, default=DEFAULT_SCALE, help=about)
    about = "use the labels that were corrected from the model's estimate; the bounds then show only agreement"
    parser.add_argument("--corrected", action="store_true", help=about)
    about = "what the prediction column's files hold; default: probabilities for .npz, else labels"
    parser.add_argument("--prediction-kind", choices=OUTSIDE_KINDS, help=about)
    about = "each structure's value or channel in those files; any other counts as background"
    parser.add_argument("--prediction-labels", metavar="NAME=VALUE,...", type=labels, help=about)
    add_labels(parser)
    add_device(parser)

    parser = command(commands, monitor)
    parser.add_argument("cases", metavar="CASES", type=Path, help="consecutive labelled cases")
    parser.add_argument("--model", metavar="NAME|DIR", default=DEFAULT_MODEL, help="default: %(default)s")
    parser.add_argument("--confidence", type=float, default=DEFAULT_CONFIDENCE, help="default: %(default)s")
    add_labels(parser)
    add_device(parser)


def calibrate(options: Namespace) -> None:
    """Score labelled patients that the model has never seen. Their errors become its bounds."""
    cases = read_cases(options.cases)
    source = options.model or (options.out if (options.out / DESCRIPTION).exists() else None)
    if source is None and any(case.prediction for case in cases.cases):
        model = calibrating.outside_model(cases, options.labels, options.prediction_kind, options.prediction_labels)
    elif options.prediction_kind or options.prediction_labels:
        raise InputError("The --prediction options describe a new model: give a prediction column and a new --out.")
    else:
        model = Model.load(source or DEFAULT_MODEL, options.device, calibrated=False)
    calibrating.check_target(model, options.out)
    chosen = calibrating.calibration_cases(cases, model.description, CORRECTED if options.corrected else INDEPENDENT)
    model = calibrating.write_calibrated(model, _scored(model, cases, chosen, options), options.out, options.scale)
    print(f"Calibrated on {len(model.require_calibration().patients)} patients. See {options.out / CARD}")


def monitor(options: Namespace) -> None:
    """Count how often a model's intervals hold your labels, and flag a shortfall beyond chance."""
    model, cases = Model.load(options.model, options.device), read_cases(options.cases)
    model.require_calibration()
    chosen = calibrating.unseen_cases(cases, model.description)
    print(coverage_text(coverage(model, _scored(model, cases, chosen, options), options.confidence)))


def _scored(model: Model, cases: CaseList, chosen: Sequence[Case], options: Namespace) -> list[Entry]:
    from ConformalSegLib.labelled import read_labelled

    labelled = read_labelled(chosen, model.description.structures, options.labels or cases.labels)
    return calibrating.scored(model, tqdm(labelled, "Scoring", len(chosen), delay=1))
