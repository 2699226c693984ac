"""The `conformalseg` command. Argument handling only."""

import argparse
import atexit
import gc
import io
import logging
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from ConformalSegLib import __version__
from ConformalSegLib.basics.starting import share_the_cores
from ConformalSegLib.cli import building, reviewing, scoring_cases, using
from ConformalSegLib.errors import InputError
from ConformalSegLib.reports.wording import DISCLAIMER

REFUSED, BY_SIGNAL = 2, 128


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
    share_the_cores()
    atexit.register(gc.freeze)  # or Python's last collections spend half a second on torch's modules
    try:
        with _stopping_cleanly():
            return options.run(options) or 0
    except (InputError, OSError) as error:
        print(f"conformalseg: {error}", file=sys.stderr)
        return REFUSED
    except Terminated as terminated:
        return BY_SIGNAL + terminated.args[0]
    except KeyboardInterrupt:
        return BY_SIGNAL + signal.SIGINT


class Terminated(KeyboardInterrupt):
    """A signal to end, with its number."""


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """A request to end acts as Ctrl-C does, so that tables are written and temporary copies of scans are deleted."""

    def stop(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # schedulers send it more than once
        raise Terminated(number)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP", "SIGBREAK")):
                if signal.getsignal(number) is signal.SIG_DFL:  # nohup has its own wish
                    stack.callback(signal.signal, number, signal.signal(number, stop))
        yield
