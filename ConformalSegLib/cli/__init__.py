"""The `conformalseg` command. Argument handling only."""

import argparse
import io
import logging
import sys
from collections.abc import Sequence

from ConformalSegLib import __version__
from ConformalSegLib.cli import building, reviewing, scoring_cases, using
from ConformalSegLib.errors import InputError
from ConformalSegLib.reports.wording import DISCLAIMER

REFUSED, INTERRUPTED = 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    description = f"MRI segmentation with conformal volume intervals and masks. {DISCLAIMER}"
    parser = argparse.ArgumentParser("conformalseg", description=description)
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    using.add_commands(commands)
    reviewing.add_commands(commands)
    scoring_cases.add_commands(commands)
    building.add_commands(commands)
    options = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("ConformalSegLib").setLevel(logging.INFO)
    try:
        return options.run(options) or 0
    except (InputError, OSError) as error:
        print(f"conformalseg: {error}", file=sys.stderr)
        return REFUSED
    except KeyboardInterrupt:
        return INTERRUPTED
