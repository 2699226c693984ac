"""What the reader joined, replaced and left out, in words that hold no path and no patient's name."""

import re
from collections import Counter
from collections.abc import Iterator

from ConformalSegLib.io.dicom.choosing import ranges
from ConformalSegLib.io.dicom.planes import Plane
from ConformalSegLib.io.dicom.stacks import Stack
from ConformalSegLib.io.dicom.takes import Take, grouped
from ConformalSegLib.io.dicom.technique import MAGNITUDE

MOST_NAMED = 6  # of the series that were left out; those parallel to the stack are all named


def notes_on(stack: Stack, stacks: list[Stack], planes: list[Plane], other_files: Counter[str]) -> tuple[str, ...]:
    """`stacks` are in the order that numbers them."""
    notes = [*_joined(stack), *_retaken(stack, stacks)]
    if stack.refitted:
        notes.append(f"{_slices(stack, stack.refitted)} had another matrix or field of view, padded or cropped to fit.")
    takes = [*stack.takes, *stack.spare]
    copies = {plane for take in takes for plane in take.copies}
    if copies:
        series = ranges(plane.series.number for plane in copies)
        notes.append(f"Left out {_counted(len(copies), 'repeated image')} of the stack (series {series}).")
    accounted_for = copies | {plane for take in takes for plane in take.frames}
    if left_out := [plane for plane in planes if plane not in accounted_for]:
        notes.append(_left_out(stack, left_out))
    if other_files:
        files = _counted(other_files.total(), "file")
        notes.append(f"Left out {files} with no image to measure: {kinds_of(other_files)}.")
    return tuple(notes)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _slices(stack: Stack, takes: list[Take]) -> str:
    numbers = ranges(stack.slices.index(take) + 1 for take in takes)
    return f"Slice {numbers}" if len(takes) == 1 else f"Slices {numbers}"


def kinds_of(files: Counter[str]) -> str:
    kinds = sorted(files, key=lambda kind: (-files[kind], kind))
    more = ", and others" if len(kinds) > MOST_NAMED else ""
    return ", ".join(f"{kind} ({files[kind]})" for kind in kinds[:MOST_NAMED]) + more


def _stem(plane: Plane) -> str:
    """The series' name without the numbers that scanners count slices and breath-holds by."""
    return re.sub(r"[\W\d_]", "", plane.series.name).casefold()


def _joined(stack: Stack) -> Iterator[str]:
    """A series for each slice, or for each few, is how some scanners store any stack, and needs no note."""
    takes = [take for take in stack.slices if take not in stack.spare.values()]
    is_in_pieces = len({take.first.series for take in takes}) > 3
    parts = grouped(takes, lambda take: _stem(take.first) if is_in_pieces else take.first.series)
    if len(parts) > 1:
        named = [
            f"{ranges(stack.slices.index(take) + 1 for take in part)} from {_series([take.first for take in part])}"
            for part in parts
        ]
        yield f"Joined slices {'; '.join(named)}."


def _retaken(stack: Stack, stacks: list[Stack]) -> Iterator[str]:
    for takes in grouped(stack.spare, lambda take: (take.first.series, stack.spare[take].first.series)):
        spare, used = takes[0], stack.spare[takes[0]]
        slices = _slices(stack, list({stack.spare[take] for take in takes}))
        which = "later" if used.when > spare.when else "earlier"
        note = (
            f"{slices} {'was' if len(takes) == 1 else 'were'} taken again. The {which} take, "
            f"{_series([used.first])}, is used, and not {_series([spare.first])}"
        )
        versions = (number for number, other in enumerate(stacks, 1) if spare in other.takes)
        number = next(versions, None)
        remedy = f"; for that one, choose stack {number} (--series {number})" if number else ", which is incomplete"
        yield f"{note}{remedy}."


def _series(planes: list[Plane]) -> str:
    name = min(plane.series for plane in planes).name
    return f"series {ranges(plane.series.number for plane in planes)}" + (f" {name!r}" if name else "")


def _left_out(stack: Stack, planes: list[Plane]) -> str:
    own = stack.reference

    def kind(plane: Plane) -> str:
        technique = plane.technique
        traits = (
            "another patient" if plane.study.patient != own.study.patient else "",
            "another study" if plane.study.patient == own.study.patient and plane.study != own.study else "",
            "scout" if technique.is_scout else technique.contrast,
            technique.component if technique.component != MAGNITUDE else "",
            f"echo {technique.echo}" if technique.echo != own.technique.echo else "",
            "derived" if technique.is_derived else "",
        )
        return "".join(f"{trait}, " for trait in traits if trait)

    def is_parallel(group: list[Plane]) -> bool:
        return any(lattice.degrees_to(own.lattice.normal) < 1 for lattice in {plane.lattice for plane in group})

    def name_and_kind(plane: Plane) -> tuple[str, str]:
        return re.sub(r"\d+$", "", plane.series.name), kind(plane)

    groups = grouped(sorted(planes, key=lambda plane: (plane.series, kind(plane))), name_and_kind)
    parallel = [group for group in groups if is_parallel(group)]
    named = [*parallel, *(group for group in groups if group not in parallel)][: max(MOST_NAMED, len(parallel))]
    parts = [f"{_series(group)} ({kind(group[0])}{len(group)})" for group in named]
    if rest := [plane for group in groups if group not in named for plane in group]:
        parts.append(f"series {ranges(plane.series.number for plane in rest)} (other planes, {len(rest)})")
    return f"Read {_series(stack.planes)}, and left out {_counted(len(planes), 'other image')}: {'; '.join(parts)}."
