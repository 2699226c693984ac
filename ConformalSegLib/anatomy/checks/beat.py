"""Whether a cine is one coherent beat, and which of its frames can be trusted."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ConformalSegLib.anatomy.checks.flaws import CAUTION, OBJECTION, Flaw, listed, numbered
from ConformalSegLib.anatomy.checks.images import TINY
from ConformalSegLib.anatomy.checks.stack import slices_first
from ConformalSegLib.scan import Scan

FEW_FRAMES = 10  # with fewer, a frame's neighbours say little about it
PIXEL_MM, SURROUNDINGS_MM, MOVING_MM = 3.0, 40.0, 9.0
HARMLESS_GAIN = 1.65  # times as bright or as dark; a first frame is often brighter, before the signal has settled
LEAST_CHANGE = 0.25  # of the image's own contrast
UNUSUAL = 2.0  # times the upper quartile of the slice's changes from frame to frame
LEAP = 0.35  # of the slice's largest volume
MOST_SPOILT = 0.25  # of the frames
IN_STEP = 0.4  # correlation between two neighbouring slices' curves
LEAST_EMPTYING, LEAST_EMPTYING_IN_FEW_FRAMES = 0.05, 0.18
MOST_TRAVEL = 2.5  # times down and up the curve's range; one beat does it once
OPEN_ENDS = 0.7  # of the curve's range
LEAST_OF_A_BEAT = 0.55


@dataclass(frozen=True, eq=False)
class Beat:
    """What the checks need of a cine.

    Attributes:
        surroundings: [frame, slice, pixel], from around the structures, where little moves.
        slices_ml: [frame, slice], of the structure by which frames are chosen.
    """

    surroundings: np.ndarray
    slices_ml: np.ndarray
    times_ms: tuple[float, ...] | None = None
    heart_rate_bpm: float | None = None

    @classmethod
    def of(cls, cine: Scan, classes: np.ndarray, number: int) -> "Beat":
        """From every frame's classes, and the class number of the structure to follow."""
        from scipy import ndimage

        layout = slices_first(cine.frame(0))
        pixel_mm = cine.grid.spacing_mm[list(layout.axes[1:])]
        outline, step = layout.apply(classes.max(0)).max(0) > 0, max(round(PIXEL_MM / pixel_mm.max()), 1)
        distance_mm = ndimage.distance_transform_edt(~outline[::step, ::step], pixel_mm * step)
        around = (distance_mm > MOVING_MM) & (distance_mm < SURROUNDINGS_MM)
        around |= not around.any()
        surroundings = np.array(
            [layout.apply(frame)[:, ::step, ::step][:, around] for frame in cine.voxels], np.float32
        )
        counts = np.array([np.count_nonzero(layout.apply(frame) == number, (1, 2)) for frame in classes])
        surroundings = (surroundings - surroundings.min()) / (np.ptp(surroundings) or 1)
        return cls(surroundings, counts * cine.grid.voxel_ml, cine.frame_times_ms, cine.heart_rate_bpm)

    @property
    def curve_ml(self) -> np.ndarray:
        return self.slices_ml.sum(1)

    @cached_property
    def spoilt(self) -> np.ndarray:
        """[frame, slice]: whether an image that bears on the volume, or its contour, is unlike those at other times."""
        if len(self.slices_ml) < 3:
            return np.zeros(self.slices_ml.shape, bool)
        return (self._changed_images() & self.slices_ml.any(0)) | self._leaps()

    @cached_property
    def trusted(self) -> np.ndarray:
        """The indices of the frames that may stand for a phase. An empty one is a failure. If none is sound, all."""
        sound = ~self.spoilt.any(1) & (self.curve_ml > 0)
        return np.flatnonzero(sound | (not sound.any()))

    def fullest_and_emptiest(self) -> tuple[int, int]:
        """Frames, counted from 1."""
        curve_ml = self.curve_ml[self.trusted]
        return int(self.trusted[curve_ml.argmax()]) + 1, int(self.trusted[curve_ml.argmin()]) + 1

    def _changed_images(self) -> np.ndarray:
        """The surroundings move with the beat too, so an image is compared with those just before and after it."""
        brightness = self.surroundings.mean(2) + TINY
        gain = brightness / np.median(brightness, 0)
        changed = np.maximum(gain, 1 / gain) > HARMLESS_GAIN
        if len(gain) >= FEW_FRAMES:
            images = self.surroundings / gain[..., None]
            contrast = np.median(images.std(2), 0) + TINY
            steps = np.diff(images, axis=0).std(2) / contrast
            change = (images - _running_median(images, 2)).std(2) / contrast
            changed |= change > np.maximum(LEAST_CHANGE, UNUSUAL * np.percentile(steps, 75, 0))
        return changed

    def _leaps(self) -> np.ndarray:
        """Not in the two outermost slices, which the organ enters and leaves as it moves."""
        slices_ml = self.slices_ml
        smooth_ml = _running_median(slices_ml, 1)
        holds = slices_ml.mean(0) > 0.1 * slices_ml.mean(0).max()
        is_inner = np.pad(holds[:-2] & holds[2:], 1)[: len(holds)] & (np.median(slices_ml, 0) > 0.3 * smooth_ml.max())
        leaps = np.abs(slices_ml - smooth_ml) > LEAP * smooth_ml.max(0)
        return leaps & is_inner & (len(slices_ml) >= FEW_FRAMES)


def _running_median(frames: np.ndarray, reach: int) -> np.ndarray:
    """Over the frames within `reach` of each. The last frame is followed by the first."""
    return np.sort(np.stack([np.roll(frames, shift, 0) for shift in range(-reach, reach + 1)], -1))[..., reach]


def beat_flaws(beat: Beat, user_chose_the_frames: bool) -> Iterator[Flaw]:
    """Only the first reason is given why a cine is no beat. A user who picks the frames may do so in part of one."""
    if not beat.curve_ml.any():
        return
    reason = _out_of_step(beat) or _no_single_beat(beat) or ("" if user_chose_the_frames else _part_of_a_beat(beat))
    if reason:
        yield Flaw(OBJECTION, "beat", reason)
    elif len(beat.trusted) < len(beat.curve_ml) or beat.spoilt.any():
        text = f"{_untrusted(beat)} The model leaves such frames out when it chooses the phases."
        yield Flaw(CAUTION, "frame", text)


def _untrusted(beat: Beat) -> str:
    """Which frames are not trusted, and why."""
    frames_by_slices: dict[str, list[int]] = {}
    for frame in np.flatnonzero(beat.spoilt.any(1)).tolist():
        frames_by_slices.setdefault(numbered("slice", np.flatnonzero(beat.spoilt[frame])), []).append(frame)
    places = [f"{slices} of {numbered('frame', frames)}" for slices, frames in frames_by_slices.items()]
    sentences = [f"The image or its contour is spoilt in {listed(places)}."] if places else []
    if not beat.curve_ml.all():
        sentences.append(f"Nothing was found in {numbered('frame', np.flatnonzero(beat.curve_ml == 0))}.")
    return " ".join(sentences)


def _out_of_step(beat: Beat) -> str:
    """Neighbouring slices fill and empty together. Disease parts them by degrees, never from one to the next."""
    slices_ml = beat.slices_ml[beat.trusted]
    inner = np.flatnonzero((slices_ml.min(0) > 0) & (slices_ml.max(0) > 0.4 * slices_ml.max()))
    if len(inner) < 3 or len(slices_ml) < 5:
        return ""
    is_still = np.ptp(beat.surroundings[:, inner], 0).max(1) == 0
    sizes = slices_ml[:, inner].std(0)
    is_moving = sizes > np.maximum(0.4 * np.median(sizes), 0.02 * slices_ml[:, inner].mean(0))
    if (is_frozen := is_still & (sizes < 0.6 * np.median(sizes))).any() and not is_still.all():
        return f"Nothing moves in {numbered('slice', inner[is_frozen])}."
    if is_moving.sum() < 2:
        return ""
    inner, sizes = inner[is_moving], sizes[is_moving]
    breaks = (np.diag(np.corrcoef(slices_ml[:, inner].T), 1) < IN_STEP) & (np.diff(inner) == 1)
    if not breaks.any():
        return ""
    in_second_group = np.cumsum([False, *breaks]) % 2 == 1
    lesser = min(in_second_group, ~in_second_group, key=lambda group: sizes[group].sum())
    return f"The beat in {numbered('slice', inner[lesser])} is out of step with that in the other slices."


def _no_single_beat(beat: Beat) -> str:
    count, untrusted = len(beat.curve_ml), len(beat.curve_ml) - len(beat.trusted)
    too_few_left = untrusted > (MOST_SPOILT * count if count >= FEW_FRAMES else 0)
    curve_ml = beat.curve_ml if too_few_left else beat.curve_ml[beat.trusted]
    if np.ptp(curve_ml) < LEAST_EMPTYING * curve_ml.max():
        return f"Frames 1 to {count} show no beat: the volume hardly changes."
    if np.abs(curve_ml - np.roll(curve_ml, 1)).sum() > MOST_TRAVEL * 2 * np.ptp(curve_ml):
        return (
            f"Frames 1 to {count} are not one beat: the volume goes up and down many times. "
            "They may be out of order, or mixed up with the slices."
        )
    if too_few_left:
        return f"{_untrusted(beat)} Too few frames are left to choose from."
    return ""


def _part_of_a_beat(beat: Beat) -> str:
    """Two frames are taken for the two phases themselves."""
    curve_ml, count = beat.curve_ml[beat.trusted], len(beat.curve_ml)
    if count == 2:
        return ""
    text = f"Frames 1 to {count} seem to be only part of a beat: "
    if abs(curve_ml[-1] - curve_ml[0]) > OPEN_ENDS * np.ptp(curve_ml):
        return text + "the volume does not return to where it began."
    if count < FEW_FRAMES and np.ptp(curve_ml) < LEAST_EMPTYING_IN_FEW_FRAMES * curve_ml.max():
        return text + "the volume changes little."
    if beat.times_ms and beat.heart_rate_bpm:
        span_ms, beat_ms = np.ptp(beat.times_ms) * count / (count - 1), 60_000 / beat.heart_rate_bpm
        if 0 < span_ms < LEAST_OF_A_BEAT * beat_ms:
            return text + f"they span {span_ms:.0f} ms of {beat_ms:.0f}."
    return ""
