"""Arguments that several commands share."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from ConformalSegLib.anatomy import ANATOMIES
from ConformalSegLib.model import DEFAULT_CONFIDENCE, DEFAULT_LENIENCY, DEFAULT_MODEL
from ConformalSegLib.reviewing.review import Question

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def command(commands: Commands, run: Callable[[argparse.Namespace], int | None]) -> argparse.ArgumentParser:
    """A command named after its function, and described by its docstring."""
    parser = commands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
    parser.set_defaults(run=run)
    return parser


def add_cases(parser: argparse.ArgumentParser, out: str, also: str = "") -> None:
    about = f"a CSV case list, a folder with images/ and labels/, or an ACDC, M&Ms, Decathlon or nnU-Net folder{also}"
    parser.add_argument("cases", metavar="CASES", type=Path, help=about)
    parser.add_argument("--out", metavar=out, type=Path, required=True)


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", metavar="NAME|DIR", default=DEFAULT_MODEL, help="default: %(default)s")
    parser.add_argument("--confidence", type=float, default=DEFAULT_CONFIDENCE, help="default: %(default)s")


def add_same_site(parser: argparse.ArgumentParser) -> None:
    about = "the scans are from the hospital that the model was calibrated at: leave out the allowance for others"
    parser.add_argument("--same-site", action="store_true", help=about)


def add_leniency(parser: argparse.ArgumentParser) -> None:
    about = "share of a structure's volume by which each mask may miss; default: %(default)s"
    parser.add_argument("--leniency", type=float, default=DEFAULT_LENIENCY, help=about)


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", choices=("auto", "cpu", "cuda", "mps"), default="auto", help="auto is CUDA or the CPU"
    )


def add_anatomy(parser: argparse.ArgumentParser) -> None:
    about = "which phases, measurements and codes apply; default: by the cases' phases and the structures' names"
    parser.add_argument("--anatomy", choices=ANATOMIES, help=about)


def add_labels(parser: argparse.ArgumentParser) -> None:
    about = "what the values in the label files mean, such as LV=1,MYO=2,RV=3"
    parser.add_argument("--labels", metavar="NAME=VALUE,...", type=labels, help=about)


def labels(text: str) -> dict[str, int]:
    try:
        return {name.strip(): int(value) for name, value in (pair.split("=") for pair in text.split(","))}
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE,NAME=VALUE") from None


def add_question(parser: argparse.ArgumentParser) -> None:
    about = "ask whether a measurement is below a threshold, such as LV_EF=35"
    parser.add_argument("--below", metavar="NAME=VALUE", type=question, help=about)


def question(text: str) -> Question:
    try:
        name, threshold = text.split("=")
        return Question(name.strip(), float(threshold.strip(" %")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE") from None
