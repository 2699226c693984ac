"""The images at one place, sorted into takes: the frames of one slice, from one breath-hold."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from ConformalSegLib.io.dicom.pixels import Digests
from ConformalSegLib.io.dicom.planes import Plane
from ConformalSegLib.io.frame_gaps import frame_before_gap

T = TypeVar("T")

CARDIAC_CLOCKS = ("trigger_ms", "percent", "position")
FEWEST_FRAMES = 3  # two images of one place are taken for a repeat, unless their headers say otherwise
FEWEST_UNGATED_FRAMES = 8  # where nothing says that the images are of a heartbeat
EVEN_STEPS_RATIO = 1.5  # two breath-holds shuffled together step unevenly
LONGEST_CINE_MS = 15_000
SHORTEST_PERFUSION_S = 30


@dataclass(frozen=True, eq=False)
class Take:
    frames: list[Plane]  # in the order of time
    copies: list[Plane] = field(default_factory=list)

    @property
    def first(self) -> Plane:
        return self.frames[0]

    @property
    def when(self) -> tuple[str, int, int, int]:
        """Sorts takes from the earliest to the latest."""
        return self.first.acquired, self.first.series.number, self.first.acquisition, self.first.timing.instance

    @property
    def is_short(self) -> bool:
        return len(self.frames) < self.first.promise.frames

    @property
    def is_repeated(self) -> bool:
        """Whether it holds a frame twice, or two beats shuffled together."""
        promised = self.first.promise.frames
        return not _are_distinct(_times(self.frames)) or (promised > 1 and len(self.frames) >= 2 * promised)

    @property
    def frame_before_gap(self) -> int | None:
        """Only the clock tells of lost frames where the headers do not count them."""
        times = _cardiac_times(self.frames)
        return frame_before_gap(times) if times and len(times) != self.first.promise.frames else None

    @property
    def is_gated(self) -> bool:
        return self.first.promise.frames > 1 or _cardiac_times(self.frames) is not None

    @property
    def duration_ms(self) -> float:
        """From the first frame to the last; 0 if unknown."""
        return (self.frames[-1].timing.trigger_ms or 0) - (self.first.timing.trigger_ms or 0)

    @property
    def is_dynamic(self) -> bool:
        """Whether its frames are of many heartbeats, as in perfusion: each at the same delay, or over a long time."""
        delays = {(plane.timing.trigger_ms, plane.timing.percent) for plane in self.frames}
        if len(delays) > 1:
            return self.duration_ms > LONGEST_CINE_MS
        seconds = _seconds(self.frames[-1].acquired) - _seconds(self.first.acquired)
        is_once_a_beat = bool(self.first.timing.trigger_ms) and seconds > max(len(self.frames) / 3, FEWEST_FRAMES)
        return is_once_a_beat or seconds > SHORTEST_PERFUSION_S


def _seconds(moment: str) -> int:
    """Since midnight, of a date and time."""
    time = re.match(r"\d{8}(\d\d)(\d\d)(\d\d)", moment)
    return 3600 * int(time[1]) + 60 * int(time[2]) + int(time[3]) if time else 0


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def takes_of(planes: list[Plane], digests: Digests) -> list[Take]:
    """Sort the images of one place and one technique."""
    takes = []
    for in_series in grouped(planes, lambda plane: plane.series):
        take = _without_copies(in_series, digests)
        takes += [Take(_in_time(part), take.copies) for part in _breath_holds(take.frames)]
    if len(takes) == 1:
        return takes
    takes = _joined_across_series(_without_copied_takes(takes, digests), digests)
    return _without_copied_takes(takes, digests)


def _cardiac_times(planes: list[Plane]) -> list[Any] | None:
    """By the first clock that tells all images apart, or else by the first that runs at all."""
    clocks = ([getattr(plane.timing, clock) for plane in planes] for clock in CARDIAC_CLOCKS)
    running = [times for times in clocks if None not in times and len(set(times)) > 1]
    return max(running, key=_are_distinct, default=None)


def _times(planes: list[Plane]) -> list[Any]:
    """By the best attribute that tells the images apart."""
    if cardiac_times := _cardiac_times(planes):
        return cardiac_times
    for times in ([plane.timing.content_time for plane in planes], [plane.acquired for plane in planes]):
        if _are_distinct(times):
            return times
    return [(plane.series.number, plane.timing.instance, plane.acquisition, plane.timing.frame) for plane in planes]


def _in_time(planes: list[Plane]) -> list[Plane]:
    times = dict(zip(planes, _times(planes), strict=True))
    return sorted(planes, key=times.__getitem__)


def _are_distinct(values: list[Any]) -> bool:
    return len(set(values)) == len(values)


def _moment(plane: Plane) -> Hashable:
    """What a copy keeps, whichever UIDs and numbers it was given."""
    return plane.timing.trigger_ms, plane.timing.percent, plane.timing.position, plane.acquired


def _without_copies(planes: list[Plane], digests: Digests) -> Take:
    """Pixels are compared only where headers agree, so a clean series is not decoded here."""
    is_timed = _cardiac_times(planes) is not None
    kept, copies = [], []
    for alike in grouped(planes, lambda plane: _moment(plane) if is_timed else plane.timing):
        for same in grouped(alike, digests.of) if len(alike) > 1 else [alike]:
            kept.append(same[0])
            copies += same[1:]
    return Take(_in_time(kept), copies)


def _without_copied_takes(takes: list[Take], digests: Digests) -> list[Take]:
    def holds(take: Take, other: Take) -> bool:
        by_moment = {_moment(alike[0]): alike for alike in grouped(take.frames, _moment)}
        return all(_moment(plane) in by_moment for plane in other.frames) and all(
            digests.of(plane) in map(digests.of, by_moment[_moment(plane)]) for plane in other.frames
        )

    kept: list[Take] = []
    for take in sorted(takes, key=lambda take: (-len(take.frames), take.when)):
        index = next((index for index, each in enumerate(kept) if holds(each, take)), None)
        if index is None:
            kept.append(take)
        else:
            kept[index] = Take(kept[index].frames, [*kept[index].copies, *take.frames, *take.copies])
    return kept


def _breath_holds(planes: list[Plane]) -> list[list[Plane]]:
    """A series may hold a slice twice: some scanners append a repeat, and some archives merge series."""
    promised, times = planes[0].promise.frames, _cardiac_times(planes)
    if len(planes) == promised:
        return [planes]
    if len(planes) < FEWEST_FRAMES and not times and _are_distinct(_times(planes)):
        return [[plane] for plane in planes]
    for parts in (
        grouped(planes, lambda plane: plane.acquisition),
        grouped(planes, lambda plane: plane.acquired),
        grouped(planes, lambda plane: plane.timing.position),
        grouped(planes, lambda plane: plane.file),
        _rising_runs(planes),
    ):
        sizes = {len(part) for part in parts}
        if len(sizes) == 1 and min(sizes) >= FEWEST_FRAMES and (sizes == {promised} or _overlap_in_time(parts)):
            return parts
    return [planes]


def _rising_runs(planes: list[Plane]) -> list[list[Plane]]:
    """In the order of storing, a new run begins where the trigger time falls back."""
    runs: list[list[Plane]] = []
    for plane in sorted(planes, key=lambda plane: (plane.timing.instance, plane.timing.frame)):
        if not runs or (plane.timing.trigger_ms or 0) < (runs[-1][-1].timing.trigger_ms or 0):
            runs.append([])
        runs[-1].append(plane)
    return runs


def _overlap_in_time(parts: list[list[Plane]]) -> bool:
    """Whether any two cover the same part of the heartbeat."""
    planes = [plane for part in parts for plane in part]
    if not (cardiac_times := _cardiac_times(planes)):
        return False
    time = dict(zip(planes, cardiac_times, strict=True))
    spans = sorted((min(map(time.__getitem__, part)), max(map(time.__getitem__, part))) for part in parts)
    return any(later[0] <= earlier[1] for earlier, later in itertools.pairwise(spans))


def _joined_across_series(takes: list[Take], digests: Digests) -> list[Take]:
    """Some exports have a series for each frame, and some archives cut a series in pieces."""
    if takes[0].first.technique.contrast:
        return takes
    pieces = [take for take in takes if len(take.frames) != take.first.promise.frames]
    most = max(len(take.frames) for take in takes)
    beside_a_whole_take = [take for take in pieces if len(take.frames) < most]
    for parts in (pieces, *grouped(pieces, lambda take: take.first.acquired), beside_a_whole_take):
        if len(parts) > 1 and (whole := _as_one_beat(parts, digests)):
            return _joined_across_series([whole, *(take for take in takes if take not in parts)], digests)
    return takes


def _as_one_beat(pieces: list[Take], digests: Digests) -> Take | None:
    planes = [plane for take in pieces for plane in take.frames]
    if _cardiac_times(planes):
        whole = _without_copies(planes, digests)
        steps = np.diff(_times(whole.frames))
        is_even = steps.max() <= EVEN_STEPS_RATIO * steps.min()
        follow_on = not _overlap_in_time([take.frames for take in pieces])
        is_beat = len(whole.frames) >= FEWEST_FRAMES and (is_even or follow_on)
    else:
        whole = Take(_in_time(planes))
        is_beat = len(planes) == len(pieces) >= FEWEST_UNGATED_FRAMES
    if whole.is_repeated or not (is_beat or len(whole.frames) == whole.first.promise.frames):
        return None
    return Take(whole.frames, [*whole.copies, *(plane for take in pieces for plane in take.copies)])
