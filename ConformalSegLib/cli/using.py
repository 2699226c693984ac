"""Commands that use a model."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from ConformalSegLib import cohort
from ConformalSegLib.anatomy import known_phases
from ConformalSegLib.anatomy.normal_ranges import NormalRanges
from ConformalSegLib.basics.progress import Progress
from ConformalSegLib.bounds import require_one_structure
from ConformalSegLib.cli.options import (
    Commands,
    add_cases,
    add_device,
    add_leniency,
    add_model,
    add_question,
    add_same_site,
    command,
)
from ConformalSegLib.errors import InputError
from ConformalSegLib.inference.cine import frame_option
from ConformalSegLib.io.case_lists import read_cases
from ConformalSegLib.io.centile_table import read_centiles
from ConformalSegLib.io.click_files import read_clicks
from ConformalSegLib.io.normal_table import read_normal_ranges
from ConformalSegLib.io.results import REPORT, require_room_for_result, write_result
from ConformalSegLib.io.scans import read_scan
from ConformalSegLib.model import DRAFT_MODEL, Model
from ConformalSegLib.prediction import CinePrediction, Prediction
from ConformalSegLib.result import Normal
from ConformalSegLib.reviewing.questions import answer
from ConformalSegLib.scan import SEXES, Scan


def add_commands(commands: Commands) -> None:
    parser = command(commands, demo)
    parser.add_argument("--out", metavar="DIR", type=Path, default=Path("conformalseg-demo"))

    parser = command(commands, predict)
    parser.add_argument("scan", metavar="SCAN", help="NIfTI, NRRD, MetaImage, or a DICOM study (folder, zip, DICOMDIR)")
    parser.add_argument("second", metavar="SECOND_SCAN", nargs="?", help="the second phase: ES, if SCAN is ED")
    parser.add_argument("--out", metavar="DIR", type=Path, required=True)
    _add_model_options(parser)
    parser.add_argument(
        "--prediction", metavar="FILE", action="append", help="another tool's output, once for each scan"
    )
    parser.add_argument("--clicks", metavar="FILE.mrk.json", help=f"a reader's clicks, for --model {DRAFT_MODEL}")
    parser.add_argument("--dicom", action="store_true", help="also write DICOM SEG and SR, which name the patient")
    parser.add_argument("--series", type=int, metavar="N", help="which stack of a DICOM study; 0 lists them all")
    for phase in known_phases():
        option = f"--{frame_option(phase).replace('_', '-')}"
        parser.add_argument(option, type=int, metavar="N", help=f"a cine's {phase} frame, from 1")
    parser.add_argument("--height-cm", type=float, metavar="CM", help="with the weight, indexes a cine's measurements")
    parser.add_argument("--weight-kg", type=float, metavar="KG")
    parser.add_argument("--sex", type=str.upper, choices=SEXES, help="for the normal ranges, unless DICOM gives it")
    parser.add_argument("--age-years", type=float, metavar="YEARS", help="likewise")
    add_question(parser)
    parser.add_argument("--identity", action="store_true", help="print the patient, study and scanner in the report")
    parser.add_argument("--gestational-age", metavar="WEEKS+DAYS", help="such as 28+3; it needs --centiles")

    parser = command(commands, batch)
    add_cases(parser, "DIR", also=", or a folder of scans")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on a Dask cluster that shares these files")
    _add_model_options(parser)


def _add_model_options(parser: ArgumentParser) -> None:
    add_model(parser)
    add_leniency(parser)
    add_same_site(parser)
    parser.add_argument("--phase", help=f"of a single volume ({', '.join(known_phases())}); it narrows the bounds")
    about = "your own table of normal volumes by gestational age, with the columns weeks, low_ml, high_ml and source"
    parser.add_argument("--centiles", metavar="FILE.csv", help=about)
    about = "your own table of a heart's normal ranges: measurement, sex, age_from, age_to, low, high and source"
    parser.add_argument("--normal-ranges", metavar="FILE.csv", help=about)
    add_device(parser)


@contextmanager
def _progress_bar(steps: int, delay: float, hidden: bool = False) -> Iterator[Progress]:
    """It appears only if the work takes longer than `delay` seconds."""
    with tqdm(total=steps, desc="Segmenting", delay=delay, disable=hidden) as bar:
        yield lambda done: bar.update(int(done * steps + 1e-9) - bar.n)


def demo(options: Namespace) -> None:
    """Segment a synthetic phantom, and compare the interval with its true volume."""
    from ConformalSegLib.phantom import SAMPLE_SEED, make_phantom

    model, (scan, fluid) = Model.load("phantom"), make_phantom(SAMPLE_SEED)
    require_room_for_result(options.out, model.description)
    result = model.bounds(model.predict(scan))
    write_result(result, options.out, scan)
    print(
        f"{result}\nThe phantom's true volume is {fluid.sum() * scan.grid.voxel_ml:.0f} mL.\nSee {options.out / REPORT}"
    )


def predict(options: Namespace) -> None:
    """Segment one scan, with intervals, lower and upper masks, a heat map and a report."""
    frames = {option: getattr(options, option) for option in map(frame_option, known_phases())}
    if options.second and (options.phase or any(frames.values())):
        raise InputError("Two scans are the two phases, in their order. Leave out the phase and the frames.")
    if (options.centiles is None) != (options.gestational_age is None):
        raise InputError("Give --gestational-age and --centiles together. No reference values ship with ConformalSeg.")
    model = Model.load(options.model, options.device)
    normal: Normal | None = None
    if options.centiles is not None:
        require_one_structure(model.description)
        normal = read_centiles(options.centiles).at(options.gestational_age)
    paths = filter(None, (options.scan, options.second))
    body = options.height_cm, options.weight_kg, options.sex, options.age_years
    scans = [read_scan(path, options.series).with_body(*body) for path in paths]
    if options.clicks:
        if not model.description.takes_clicks:
            raise InputError(f"{model.description.name} takes no clicks. For a draft, add --model {DRAFT_MODEL}.")
        scans[0] = scans[0].with_clicks(read_clicks(options.clicks))
    if len(external := options.prediction or [None] * len(scans)) != len(scans):
        raise InputError("Give --prediction once for each scan.")
    has_phases = bool(options.second) or scans[0].is_cine
    model.check(options.confidence, options.leniency, options.phase, cine=has_phases)
    if options.normal_ranges:
        normal = _normal_ranges(options.normal_ranges, scans[0], has_phases)
    inputs = [Path(path) for path in (options.scan, options.second, *external) if path]
    require_room_for_result(options.out, model.description, has_phases, options.dicom, inputs)
    with _progress_bar(100, delay=3, hidden=not sys.stderr.isatty()) as progress:
        if options.second:
            prediction: Prediction | CinePrediction = model.predict_pair(scans[0], scans[1], progress, external)
        else:
            prediction = model.predict(scans[0], options.phase, outside=external[0], progress=progress, **frames)
    result = model.bounds(prediction, options.confidence, options.leniency, normal, same_site=options.same_site)
    write_result(result, options.out, *scans, dicom=options.dicom, identity=options.identity)
    print(f"{result}\nSee {options.out / REPORT}")
    if reply := answer(result, options.below):
        print(reply.text)


def _normal_ranges(path: str, scan: Scan, has_phases: bool) -> NormalRanges:
    if not has_phases:
        raise InputError("Normal ranges by sex and age are for a cine or a pair. Give both phases, or leave them out.")
    normal = read_normal_ranges(path).for_patient(scan.sex, scan.age_years)
    if not normal.limits and (scan.sex is None or scan.age_years is None):
        raise InputError(f"{path} goes by sex and age, which the scan does not give. Add --sex and --age-years.")
    return normal


def batch(options: Namespace) -> int:
    """Run `predict` on many cases, and gather their figures in results.csv."""
    model, cases = Model.load(options.model, options.device), read_cases(options.cases).cases
    with _progress_bar(len(cases), delay=1) as progress:
        rows = cohort.batch(
            model,
            cases,
            options.out,
            options.confidence,
            options.leniency,
            options.phase,
            progress,
            scheduler=options.scheduler,
            same_site=options.same_site,
            centiles=None if options.centiles is None else read_centiles(options.centiles),
            normal_ranges=read_normal_ranges(options.normal_ranges) if options.normal_ranges else None,
        )
    statuses = [row["status"] for row in rows]
    for case, row in zip(cases, rows, strict=True):
        if row["status"] == "failed":
            print(f"{case} failed: {row['message']}", file=sys.stderr)
    kinds = ["draft"] if "draft" in statuses else ["done", "not applicable"]
    counts = (f"{statuses.count(status)} {status}" for status in (*kinds, "failed"))
    print(f"{', '.join(counts)}. See {options.out / cohort.RESULTS}")
    return int("failed" in statuses)
