"""Commands for a reader, on results that exist."""

from argparse import Namespace
from pathlib import Path

from ConformalSegLib.cli.options import Commands, add_labels, add_question, command
from ConformalSegLib.cohort.worklist import require_fit_with_pair, update_batch_around
from ConformalSegLib.io.reopening import reopen, result_folder
from ConformalSegLib.io.results import REPORT
from ConformalSegLib.reports.comparison import PAGE, write_comparison
from ConformalSegLib.reviewing import comparison
from ConformalSegLib.reviewing.corrections import reviewed
from ConformalSegLib.reviewing.questions import answer

RESULT_HELP = "a folder that predict or batch wrote"


def add_commands(commands: Commands) -> None:
    parser = command(commands, review)
    parser.add_argument("result", metavar="RESULT", type=result_folder, help=RESULT_HELP)
    parser.add_argument("--reader", metavar="NAME", required=True, help="who signs")
    about = "your corrected label map or .seg.nrrd; once for each phase that you corrected, or once for a whole cine"
    parser.add_argument("--segmentation", metavar="FILE", type=Path, action="append", default=[], help=about)
    add_labels(parser)
    about = "vouch for each ventricle's first and last slice, which earns narrower intervals"
    parser.add_argument("--confirm-extent", action="store_true", help=about)
    add_question(parser)
    parser.add_argument("--comment", metavar="TEXT", help="printed in the report")
    parser.add_argument("--reject", action="store_true", help="sign that the study's numbers must not be used")

    parser = command(commands, compare)
    parser.add_argument("earlier", metavar="RESULT", type=Path, help=f"the earlier study: {RESULT_HELP}")
    parser.add_argument("later", metavar="RESULT", type=Path, help="the later study of the same patient")
    parser.add_argument("--out", metavar="DIR", type=Path, required=True)
    parser.add_argument("--confidence", type=float, help="default: the later result's")


def review(options: Namespace) -> None:
    """Sign a result, with your corrections if you have any. Your numbers then stand beside the model's."""
    from ConformalSegLib.calibrating.labelled import values_by_name
    from ConformalSegLib.io.corrections import read_corrections

    opened = reopen(options.result)
    work, result = opened.review, opened.result
    labels = values_by_name(result.model.structures, options.labels) if options.labels else None
    for place, classes in read_corrections(result, options.segmentation, labels).items():
        work = work.with_correction(place, classes)
    if options.below:
        work = work.asking(options.below.measurement, options.below.threshold)
    comment = work.comment if options.comment is None else options.comment
    if options.segmentation or options.confirm_extent:
        work = work.confirming(options.confirm_extent)
    result = reviewed(result, work.signed(options.reader, comment, options.reject))
    require_fit_with_pair(options.result, result)
    opened.save(result, options.result)
    print(f"{result}\nSee {options.result / REPORT}")
    if reply := answer(result):
        print(reply.text)
    update_batch_around(options.result)


def compare(options: Namespace) -> None:
    """Give the change between two studies of one patient, and say whether it exceeds the measurement's error."""
    found = comparison.compare(reopen(options.earlier).result, reopen(options.later).result, options.confidence)
    write_comparison(found, options.out)
    print(f"{found}\nSee {options.out / PAGE}")
