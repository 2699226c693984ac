"""Commands that make a model, or the extension's archive."""

import tempfile
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import fields
from pathlib import Path

from ConformalSegLib.basics.files import require_vacant
from ConformalSegLib.cli.options import Commands, add_anatomy, add_cases, add_device, add_labels, command
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.case_lists import read_cases
from ConformalSegLib.model import DEFAULT_CONFIDENCE, Model
from ConformalSegLib.training import cache
from ConformalSegLib.training.plan import calibration_outlook
from ConformalSegLib.training.recipes import PRESETS, Recipe, chosen_preset, work_folder


def add_commands(commands: Commands) -> None:
    parser = command(commands, prepare)
    add_cases(parser, "CACHE")
    parser.add_argument("--preset", choices=PRESETS)
    add_labels(parser)

    parser = command(commands, train)
    add_cases(parser, "MODEL", also=", or a cache")
    parser.add_argument("--preset", choices=PRESETS, help="without one, pixel and patch size are planned from the data")
    for name in ("network", "loss", "optimiser", "schedule"):
        parser.add_argument(
            f"--{name}", metavar="NAME", help="default: the preset's; an unknown name lists the choices"
        )
    parser.add_argument(
        "--folds", type=int, metavar="N", help="cross-validate first, and store the predictions; 0 for none"
    )
    parser.add_argument("--fold", type=int, metavar="K", help="run only this one of the folds, and no final network")
    parser.add_argument("--from", dest="start", metavar="NAME|DIR", help="start from this model's weights")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--batch", type=int, help="patches in each step")
    parser.add_argument("--learning-rate", type=float)
    parser.add_argument("--seed", type=int)
    about = "the confidence that you will want; it says beforehand how many patients that needs; default: %(default)s"
    parser.add_argument("--confidence", type=float, default=DEFAULT_CONFIDENCE, help=about)
    parser.add_argument("--licence", default="not stated", help="for the model's card")
    parser.add_argument("--credit", default="not stated", help="whose data it is, for the card")
    parser.add_argument("--convention", default="", help="a sentence on how the labels were drawn, for every report")
    add_anatomy(parser)
    add_labels(parser)
    add_device(parser)

    parser = command(commands, phantoms)
    parser.add_argument("--out", metavar="DIR", type=Path, required=True)
    parser.add_argument("--train", type=int, metavar="N", default=60)
    parser.add_argument("--calibration", type=int, metavar="N", default=100)

    parser = command(commands, package)
    parser.add_argument("--out", metavar="FILE.zip", type=Path, required=True)
    about = "Slicer versions to serve; default: %(default)s"
    parser.add_argument("--slicer", metavar="X.Y", nargs="+", default=["5.12", "5.13", "5.14"], help=about)
    parser.add_argument("--macos-revision", type=int, metavar="N", help="build for this revision of Slicer on macOS")


def prepare(options: Namespace) -> None:
    """Check the training cases, and store them for a machine that has no SimpleITK."""
    prepared = cache.prepare(read_cases(options.cases), options.out, options.preset, options.labels)
    print(f"Prepared {len(prepared.cases)} scans in {options.out}")


def train(options: Namespace) -> None:
    """Train a network. After an interruption, the same command carries on."""
    from ConformalSegLib.training import processes
    from ConformalSegLib.training.run import Training, inherited_licence

    if not work_folder(options.out).exists():  # else it may be this run's own model, which Training sees
        require_vacant(options.out)
    start = Model.load(options.start, calibrated=False) if options.start else None
    listed = None if (options.cases / cache.INDEX).is_file() else read_cases(options.cases)
    print(calibration_outlook(listed, options.confidence), flush=True)
    with ExitStack() as stack:
        stack.enter_context(processes.joined(options.device))
        if listed is None:
            cases = cache.Cache.load(options.cases)
        else:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            known = start.description.structures if start else ()
            cases = cache.prepare(listed, scratch / "cache", options.preset, options.labels, known)
        changes = {field.name: getattr(options, field.name, None) for field in fields(Recipe)}
        grids = (cases.read(case)[0].grid for case in cases.cases)
        preset = chosen_preset(
            options.preset or cases.preset, grids, start.description.network if start else None, changes
        )
        about = inherited_licence(options.licence, start), options.credit, options.convention
        training = Training(cases, preset, options.out, options.device, start, *about, options.anatomy)
        if folds := preset.folds if options.folds is None else options.folds:
            training.cross_validate(folds, options.fold)
        elif options.fold is not None:
            raise InputError("--fold needs --folds, the number of folds.")
        if options.fold is None:
            training.final()
            print(f'Trained. Next: conformalseg calibrate CASES --out "{options.out}"')
    print(f"Learning curves and any out-of-fold predictions are in {work_folder(options.out)}")


def phantoms(options: Namespace) -> None:
    """Write synthetic scans, labels and a case list to practise on."""
    from ConformalSegLib.phantom import write_phantoms

    print(f"See {write_phantoms(options.out, options.train, options.calibration)}")


def package(options: Namespace) -> None:
    """Write the archive that Slicer's "Install from file" takes."""
    from ConformalSegLib.io.extension_archive import write_archive

    write_archive(options.out, options.slicer, options.macos_revision)
    print(f"In Slicer, open the Extensions Manager, click 'Install from file' and choose {options.out}")
