"""Which of a study's stacks is meant, and how they are told apart when the user has to say."""

import re
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np

from ConformalSegLib.errors import InputError, SeveralStacks
from ConformalSegLib.io.dicom.files import File
from ConformalSegLib.io.dicom.stacks import FEWEST_SLICES, Stack
from ConformalSegLib.io.dicom.takes import grouped
from ConformalSegLib.io.dicom.technique import COMPLEX_PARTS

TOWARDS_APEX = np.array([0.65, -0.6, -0.466])  # left, forward and down: the usual long axis of a heart, in LPS
SHORT_AXIS_DEGREES, NOT_SHORT_AXIS_DEGREES = 35, 45  # between these two, the user is asked
NAMED_LONG_AXIS = re.compile(r"(?i)(?<![a-z\d])([234][ _-]?(ch|cv|chamber|kb?)|lax|[hv]la|[lr]vot)(?![a-z])")


def ranked(stacks: list[Stack], prefer: set[File], source: str) -> tuple[list[Stack], int]:
    """The stacks in the order that numbers them, and how many of the first are equally likely to be meant."""
    best = [stack for stack in stacks if stack.instead_of is None]
    if prefer:
        held = {stack: len(prefer & _files_of(stack)) for stack in best}
        if not any(held.values()):
            raise InputError(f"{source}: the chosen files hold no greyscale DICOM image with a position.")
        best = [stack for stack in best if held[stack] == max(held.values())]
    best = _rather(best, lambda stack: not stack.reference.technique.is_scout)
    best = _rather(best, lambda stack: len(stack.takes) >= FEWEST_SLICES)
    patients = grouped(best, lambda stack: stack.reference.study.patient)
    best = [stack for of_patient in patients for stack in _likeliest(of_patient)]
    rest = [stack for stack in stacks if stack not in best]
    rest.sort(key=lambda stack: (stack.instead_of not in best, len(stack.takes) < FEWEST_SLICES))
    return best + rest, len(best)


def chosen(stacks: list[Stack], likely: int, series: int | None, source: str) -> Stack:
    if series is None and likely == 1:
        return stacks[0]
    if series is not None and 1 <= series <= len(stacks):
        return stacks[series - 1]
    raise choice_among(stacks[:likely] if series is None else stacks, f"{source} holds these stacks.")


def choice_among(stacks: list[Stack], reason: str) -> SeveralStacks:
    labels = labels_of(stacks)
    lines = "".join(f"\n  {number}: {label}" for number, label in enumerate(labels, 1))
    return SeveralStacks(f"{reason} Choose one by its number with --series:{lines}", labels)


def _files_of(stack: Stack) -> set[File]:
    return {plane.file for take in (*stack.takes, *stack.spare) for plane in (*take.frames, *take.copies)}


def _rather(stacks: list[Stack], is_better: Callable[[Stack], bool]) -> list[Stack]:
    return [stack for stack in stacks if is_better(stack)] or stacks


def _likeliest(stacks: list[Stack]) -> list[Stack]:
    """The original short-axis cine. A study without a cine may be of anything, so its stacks stay to choose from."""
    stacks = _rather(stacks, lambda stack: stack.reference.technique.component not in COMPLEX_PARTS)
    if cines := [stack for stack in stacks if stack.is_cine]:
        degrees = {stack: stack.reference.lattice.degrees_to(TOWARDS_APEX) for stack in cines}
        if min(degrees.values()) < SHORT_AXIS_DEGREES:
            cines = [stack for stack in cines if degrees[stack] < NOT_SHORT_AXIS_DEGREES]
        stacks = _rather(cines, lambda stack: not NAMED_LONG_AXIS.search(stack.reference.series.name))
    return [stack for stack in stacks if not any(_is_made_from(stack, other) for other in stacks)]


def _is_made_from(stack: Stack, other: Stack) -> bool:
    """Whether it is a processed or an uncorrected twin of the other, with no more slices."""
    one, two = stack.reference, other.reference
    is_lesser = (one.technique.is_derived, one.technique.is_uncorrected) > (
        two.technique.is_derived,
        two.technique.is_uncorrected,
    )
    is_parallel = one.lattice.degrees_to(two.lattice.normal) < 1
    return is_lesser and is_parallel and one.study == two.study and len(stack.takes) <= len(other.takes)


def ranges(numbers: Iterable[int]) -> str:
    """Such as "3, 10 to 19"."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if not runs or number > runs[-1][-1] + 1:
            runs.append([])
        runs[-1].append(number)
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)


def labels_of(stacks: list[Stack]) -> list[str]:
    """Each with the traits in which the stacks differ. No two read alike."""
    traits = [_traits(stack) for stack in stacks]
    telling = [len(set(column)) > 1 for column in zip(*traits, strict=True)]
    labels, seen = [], Counter[str]()
    for stack, own in zip(stacks, traits, strict=True):
        rows, columns = stack.reference.shape
        parts = [
            f"series {ranges(series.number for series in stack.series)}",
            repr(stack.series[0].name),
            f"{columns} x {rows} x {len(stack.takes)}",
            f"{stack.frames} frame(s)",
            *(trait for trait, tells in zip(own, telling, strict=True) if trait and tells),
        ]
        label = ", ".join(parts)
        seen[label] += 1
        labels.append(label if seen[label] == 1 else f"{label}, version {seen[label]}")
    return labels


def _traits(stack: Stack) -> tuple[str, ...]:
    plane, technique = stack.reference, stack.reference.technique
    echo_time = f" at {technique.echo_ms:g} ms" if technique.echo_ms else ""
    time = min(take.first.acquired for take in stack.takes)[8:14]
    return (
        stack.contrast or "",
        technique.component,
        f"echo {technique.echo}{echo_time}",
        "derived" if technique.is_derived else "",
        "no distortion correction" if technique.is_uncorrected else "",
        "with an earlier take" if stack.instead_of else "",
        f"taken at {time[:2]}:{time[2:4]}" if time else "",
        f"on {plane.study.date}" if plane.study.date else "",
        f"patient {plane.study.patient!r}",
    )
