"""Whether the chosen stack is all there, judged by its headers and by the images around it."""

from collections.abc import Iterator

import numpy as np

from ConformalSegLib.errors import InputError
from ConformalSegLib.io.dicom.choosing import choice_among
from ConformalSegLib.io.dicom.planes import Plane
from ConformalSegLib.io.dicom.stacks import FEWEST_SLICES, SAME_THICKNESS_MM, Stack, gap_tolerance_mm
from ConformalSegLib.io.dicom.takes import Take

PARALLEL_DEGREES, MAX_TILT_DEGREES = 0.1, 10
SAMPLED_SLICES = 3  # base, middle and apex, at which tagging and maps are taken


def check_neighbours(stack: Stack, others: list[Stack], is_users_choice: bool, source: str) -> None:
    """Refuse to drop a slice that was added or taken again, but that cannot be joined to the stack."""
    for other, take in _strays(stack, others):
        plane, own, height = take.first, stack.reference, stack.height_mm(take.first.centre)
        distances = np.abs(stack.heights_mm - height)
        nearest, steps = stack.slices[distances.argmin()], distances.min() / stack.step_mm
        is_by_name = plane.technique.differs_only_by_name(own.technique)
        is_as_thick = abs(plane.thickness_mm - own.thickness_mm) < SAME_THICKNESS_MM
        is_next = abs(distances.min() - stack.step_mm) <= gap_tolerance_mm(stack.step_mm)
        continues = is_next or (is_as_thick and 0.5 < steps < 1.5)
        repeats = steps <= 0.5 and is_as_thick and stack.is_cine and _may_be_retake(other, take, nearest, is_by_name)

        stray = f"{source}: the slice at {height:.1f} mm (series {plane.series.number})"
        if continues and not is_by_name:
            raise InputError(
                f"{stray} belongs to the stack, but {_difference(plane, own)}. "
                "Resample it, or move its files out if it is not needed."
            )
        if (continues or repeats) and not is_users_choice:
            relation = "continues the stack" if continues else f"is a later take of {stack.name_of(nearest)}"
            raise choice_among(
                [stack], f"{stray} {relation}, but {_difference(plane, own)}. The stack can be read only without it."
            )


def _may_be_retake(other: Stack, take: Take, earlier: Take, is_by_name: bool) -> bool:
    if take.first.technique.is_derived or (is_by_name and len(other.takes) >= SAMPLED_SLICES):
        return False
    return len(take.frames) == len(earlier.frames) and take.when > earlier.when


def _strays(stack: Stack, others: list[Stack]) -> Iterator[tuple[Stack, Take]]:
    """The slices that look like this stack's own, and are no other attempt at the whole of it."""
    used = {*stack.takes, *stack.spare}
    for other in (other for other in others if stack.step_mm and _is_alike(stack, other)):
        heights = np.array([stack.height_mm(take.first.centre) for take in other.takes])
        covered = np.abs(stack.heights_mm[:, None] - heights).min(axis=1) <= 0.5 * stack.step_mm
        if covered.mean() <= 0.5:
            yield from ((other, take) for take in other.takes if take not in used)


def _is_alike(stack: Stack, other: Stack) -> bool:
    own, plane = stack.reference, other.reference
    degrees = plane.lattice.degrees_to(own.lattice.normal)
    if stack.frames == 1 and len(other.takes) >= FEWEST_SLICES:  # one of several stacks, as in a fetal study
        return False
    if plane.technique.differs_only_by_name(own.technique):
        return other.frames == stack.frames and degrees < PARALLEL_DEGREES and stack.is_on_grid(plane)
    return (
        plane.technique.weighting == own.technique.weighting
        and (other.frames > 1) == (stack.frames > 1)
        and degrees < (MAX_TILT_DEGREES if plane.study == own.study else PARALLEL_DEGREES)
    )


def _difference(plane: Plane, own: Plane) -> str:
    degrees = plane.lattice.degrees_to(own.lattice.normal)
    sizes = [" x ".join(f"{mm:.3g}" for mm in sorted(each.lattice.pixel_mm)) for each in (plane, own)]
    turn = own.lattice.in_pixels(plane.lattice.steps_mm)
    if plane.study != own.study:
        return "it is filed under another study"
    if plane.technique.differs_only_by_name(own.technique):
        return f"the names {plane.series.name!r} and {own.series.name!r} tell of different sequences"
    if degrees >= PARALLEL_DEGREES:
        return f"it is tilted by {degrees:.1f} degrees"
    if sizes[0] != sizes[1]:
        return f"its pixels are {sizes[0]} mm and the others' {sizes[1]} mm"
    if not np.allclose(turn, turn.round(), atol=2e-3):
        return "it is rotated within its plane"
    if abs(plane.thickness_mm - own.thickness_mm) >= SAME_THICKNESS_MM:
        return f"it is {plane.thickness_mm:g} mm thick and the others {own.thickness_mm:g} mm"
    if not plane.technique.matches(own.technique):
        return "it has another echo time, flip angle or processing"
    return "it lies off the even spacing of the others"


def shortfalls(stack: Stack, planes: list[Plane]) -> tuple[str, ...]:
    """What the headers promise and the files lack. One frame of a cine, exported alone, lacks nothing."""
    slices = len(stack.takes)
    promised_frames = min(take.first.promise.frames for take in stack.takes)
    if promised_frames == stack.frames * slices:  # it counts the whole series
        promised_frames = stack.frames
    if 1 < stack.frames < promised_frames:
        return (f"The headers promise {promised_frames} frames, but {stack.frames} are there. Export all of them.",)
    for take in stack.slices if stack.is_cine else ():
        if frame := take.frame_before_gap:
            return (f"The times of {stack.name_of(take)} skip frames after frame {frame}. Export all of them.",)

    series = set(stack.series)
    held = {(*plane.position.round(1), plane.technique) for plane in planes if plane.series in series}
    places = max(slices, len({each[:3] for each in held}))
    images = max(slices, len(held)) * max(stack.frames, promised_frames)
    for name, there, promised in (
        ("slices", places, max(plane.promise.slices for plane in stack.planes)),
        ("images", images, max(plane.promise.images for plane in stack.planes)),
    ):
        if there < promised:
            return (
                f"The headers promise {promised} {name}, but {there} are there, so slices are missing at an end of "
                "the stack. Export the whole series again.",
            )
    return ()
