"""Whether the chosen stack is all there, judged by its headers and by the images around it."""

from collections.abc import Iterator

import numpy as np

from ConformalSegLib.errors import InputError
from ConformalSegLib.io.dicom.choosing import choice_among
from ConformalSegLib.io.dicom.planes import Plane
from ConformalSegLib.io.dicom.stacks import FEWEST_SLICES, Stack
from ConformalSegLib.io.dicom.takes import Take

MAX_TILT_DEGREES = 10


def check_neighbours(stack: Stack, others: list[Stack], is_users_choice: bool, source: str) -> None:
    """Refuse to drop a slice that was added or taken again, but that cannot be joined to the stack."""
    for take in _strays(stack, others):
        plane, height = take.first, stack.height_mm(take.first.centre)
        steps = np.abs(stack.heights_mm - height) / stack.step_mm
        nearest = stack.slices[steps.argmin()]
        stray = f"the slice at {height:.1f} mm (series {plane.series.number})"
        if 0.5 < steps.min() < 1.5:
            raise InputError(
                f"{source}: {stray} belongs to the stack, but {_difference(plane, stack.reference)}. "
                "Resample it, or move its files out if it is not needed."
            )
        is_retake = stack.is_cine and len(take.frames) == stack.frames and take.when > nearest.when
        if steps.min() <= 0.5 and is_retake and not plane.technique.is_derived and not is_users_choice:
            raise choice_among(
                [stack],
                f"{source}: {stray} is a later take of {stack.name_of(nearest)}, but "
                f"{_difference(plane, stack.reference)}. The stack can be read only with the earlier take.",
            )


def _strays(stack: Stack, others: list[Stack]) -> Iterator[Take]:
    """The slices that look like this stack's own, and are no other attempt at the whole of it."""
    own, used = stack.reference, {*stack.takes, *stack.spare}
    if not stack.step_mm:
        return
    for other in others:
        plane = other.reference
        degrees = plane.lattice.degrees_to(own.lattice.normal)
        is_alike = (
            plane.technique.weighting == own.technique.weighting
            and abs(plane.thickness_mm - own.thickness_mm) < 0.5
            and (other.frames > 1) == (stack.frames > 1)
            and degrees < (MAX_TILT_DEGREES if plane.study == own.study else 0.1)
        )
        if not is_alike or (stack.frames == 1 and len(other.takes) >= FEWEST_SLICES):
            continue
        heights = np.array([stack.height_mm(take.first.centre) for take in other.takes])
        covered = np.abs(stack.heights_mm[:, None] - heights).min(axis=1) <= 0.5 * stack.step_mm
        if covered.mean() <= 0.5:
            yield from (take for take in other.takes if take not in used)


def _difference(plane: Plane, own: Plane) -> str:
    degrees = plane.lattice.degrees_to(own.lattice.normal)
    sizes = [" x ".join(f"{mm:.3g}" for mm in sorted(each.lattice.pixel_mm)) for each in (plane, own)]
    turn = own.lattice.in_pixels(plane.lattice.steps_mm)
    if plane.study != own.study:
        return "it is filed under another study"
    if degrees >= 0.1:
        return f"it is tilted by {degrees:.1f} degrees"
    if sizes[0] != sizes[1]:
        return f"its pixels are {sizes[0]} mm and the others' {sizes[1]} mm"
    if not np.allclose(turn, turn.round(), atol=2e-3):
        return "it is rotated within its plane"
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
