"""Sorting a study's images into stacks, by geometry, contrast and time."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from ConformalSegLib.io.dicom.pixels import Digests
from ConformalSegLib.io.dicom.planes import Lattice, Plane
from ConformalSegLib.io.dicom.stacks import FEWEST_SLICES, SAME_THICKNESS_MM, Stack, gap_tolerance_mm
from ConformalSegLib.io.dicom.takes import Take, grouped, takes_of

SAME_PLACE_MM = 0.2
SAME_LATTICE = 2e-3  # of a pixel
CLOSEST_SLICES = 0.75  # of their thickness; two series that would lie closer are two stacks, not one interleaved
SAME_BEAT_RATIO = 1.35  # a slice taken again at a heart rate further off may be of a stress study

Places = dict[Take, float]  # each take's height in mm; takes of one place have the very same
Block = list[Take]  # what one series took in one go


def stacks_of(planes: list[Plane]) -> list[Stack]:
    """Every stack that can be read from these images. Where slices were taken again, stacks share the others."""
    digests = Digests()
    stacks: list[Stack] = []
    for family in _families(planes):
        places = _takes_by_place(family, digests)
        for takes in _cines_and_stills(list(places)):
            for blocks in _evenly_spaced(_blocks(takes, places), places):
                stacks += _versions(blocks, places)
    return sorted(stacks, key=lambda stack: stack.order)


def _families(planes: list[Plane]) -> list[list[Plane]]:
    """Parallel images of one study and one technique, with pixels of one size."""
    groups = grouped(planes, lambda plane: (plane.study, plane.technique, plane.lattice, plane.thickness_mm))
    families: dict[object, list[list[Plane]]] = defaultdict(list)
    for group in sorted(groups, key=lambda group: (-len(group), repr((group[0].lattice, group[0].technique)))):
        plane = group[0]
        candidates = families[plane.study, plane.technique.weighting]
        if family := next((family for family in candidates if _belong_together(family[0], plane)), None):
            family += group
        else:
            candidates.append(group)
    return [family for candidates in families.values() for family in candidates]


def _belong_together(one: Plane, other: Plane) -> bool:
    return (
        abs(one.lattice.normal @ other.lattice.normal) > 1 - SAME_LATTICE
        and abs(one.thickness_mm - other.thickness_mm) < SAME_THICKNESS_MM
        and one.technique.matches(other.technique)
        and _same_lattice(one.lattice, other.lattice)
    )


def _same_lattice(one: Lattice, other: Lattice) -> bool:
    """Rows and columns may be swapped or reversed."""
    turn = one.in_pixels(other.steps_mm).round()
    error = np.abs(turn @ one.steps_mm - other.steps_mm).max() / min(one.pixel_mm)
    return bool(error < SAME_LATTICE) and np.array_equal(turn @ turn.T, np.eye(2))


def _takes_by_place(family: list[Plane], digests: Digests) -> Places:
    normal = family[0].lattice.normal
    heights = {plane: float(plane.position @ normal) for plane in family}
    at_place: list[list[Plane]] = []
    for plane in sorted(family, key=heights.__getitem__):
        if not at_place or heights[plane] - heights[at_place[-1][0]] > SAME_PLACE_MM:
            at_place.append([])
        at_place[-1].append(plane)
    return {take: heights[planes[0]] for planes in at_place for take in takes_of(planes, digests)}


def _cines_and_stills(takes: list[Take]) -> list[list[Take]]:
    """A lone image stays with the cine, so that a slice which lost its frames is refused and not dropped."""

    def kind(in_series: list[Take]) -> str:
        if all(take.is_dynamic for take in in_series):
            return "dynamic"
        moves = any(len(take.frames) > 1 or take.is_short for take in in_series)
        return "cine" if moves or (has_cine and len(in_series) == 1) else "still"

    has_cine = any(len(take.frames) > 1 for take in takes)
    series = grouped(takes, lambda take: take.first.series)
    return [[take for in_series in alike for take in in_series] for alike in grouped(series, kind)]


def _blocks(takes: list[Take], places: Places) -> list[Block]:
    """From the earliest to the latest. A series that holds a place twice gives two."""
    blocks: dict[object, Block] = defaultdict(list)
    seen: Counter[object] = Counter()
    for take in sorted(takes, key=lambda take: (take.when, take.first.series, places[take])):
        seen[take.first.series, places[take]] += 1
        blocks[take.first.series, seen[take.first.series, places[take]]].append(take)
    return list(blocks.values())


def _evenly_spaced(blocks: list[Block], places: Places) -> Iterator[list[Block]]:
    """Gather the blocks whose slices lie whole steps apart. A gap is kept, for the stack to refuse."""
    while len(blocks) > 1:
        heights = [np.sort([places[take] for take in block]) for block in blocks]
        shortest_mm = _shortest_step_mm(heights, blocks[0][0].first.thickness_mm)
        in_step = _most_in_step(np.unique(np.concatenate(heights)), shortest_mm)
        fitting = [block for block in blocks if all(places[take] in in_step for take in block)]
        fitting = fitting or [max(blocks, key=len)]
        yield fitting
        blocks = [block for block in blocks if block not in fitting]
    if blocks:
        yield blocks


def _shortest_step_mm(blocks: list[np.ndarray], thickness_mm: float) -> float:
    """Slices overlap much only where the scanner stepped so: within a series, or else from one series to the next."""
    steps = [np.diff(block).min() for block in blocks if len(block) > 1]
    moves = np.abs(np.diff([block[0] for block in blocks]))
    if not steps and moves.any():
        steps = [np.quantile(moves[moves > 0], 0.25)]
    return min([CLOSEST_SLICES * thickness_mm, *steps])


def _most_in_step(heights: np.ndarray, shortest_mm: float) -> set[float]:
    """The largest set of heights that lie whole steps apart, with the longest step that gives it."""
    gaps = np.concatenate([heights[apart:] - heights[:-apart] for apart in (1, 2, 3)])
    distances = heights[:, None] - heights
    best = heights[:1]
    for rough in np.unique(gaps.round(1))[::-1]:
        tolerance = gap_tolerance_mm(rough)
        step = gaps[np.abs(gaps - rough) <= max(tolerance, 0.1)].mean()
        if step >= shortest_mm - tolerance:
            in_step = np.abs(distances - step * (distances / step).round()) <= tolerance
            best = max(best, heights[in_step[in_step.sum(axis=1).argmax()]], key=len)
    return set(best.tolist())


def _versions(blocks: list[Block], places: Places) -> Iterator[Stack]:
    """A stack for each round of the slices, with the latest take of each; then those with an earlier take."""
    everything = [take for block in blocks for take in block]
    broken = _broken_off(everything)
    sound_blocks = [sound for block in blocks if (sound := [take for take in block if take not in broken])]
    for own_blocks in _rounds(sound_blocks, places):
        own = [take for block in own_blocks for take in block]
        # A round that left out some slices of a cine is completed from the others.
        borrowed = [take for take in everything if own and take not in broken and _is_same_beat(take, own[0])]
        used = {places[take]: take for take in (*broken, *borrowed, *own)}  # the last one of each place stays
        spare = {take: used[places[take]] for take in (*own, *broken) if take is not used[places[take]]}
        stack = Stack(list(used.values()), spare)
        yield stack
        for block in own_blocks:
            if earlier := [take for take in block if take in spare]:
                yield _with_earlier(stack, earlier)


def _broken_off(takes: list[Take]) -> list[Take]:
    """Those with fewer frames than their headers promise, or else at most half the usual number. Shortest first."""
    usual = max(statistics.multimode(len(take.frames) for take in takes))
    broken = (take for take in takes if (take.is_short if take.first.promise.frames else 2 * len(take.frames) <= usual))
    return sorted(broken, key=lambda take: len(take.frames))


def _is_same_beat(one: Take, other: Take) -> bool:
    return len(one.frames) == len(other.frames) > 1 and _has_like_rate(one, other)


def _has_like_rate(one: Take, other: Take) -> bool:
    shorter, longer = sorted((one.duration_ms, other.duration_ms))
    return not shorter or longer / shorter <= SAME_BEAT_RATIO


def _with_earlier(stack: Stack, earlier: list[Take]) -> Stack:
    """Unless the later takes plainly replace these, it is a stack in its own right, and the user has to choose."""
    swap = {stack.spare[take]: take for take in earlier}
    spare = {take: swap.get(used, used) for take, used in stack.spare.items() if take not in earlier} | swap
    is_replaced = all(later.when > take.when and _has_like_rate(later, take) for later, take in swap.items())
    return Stack([swap.get(take, take) for take in stack.takes], spare, instead_of=stack if is_replaced else None)


def _rounds(blocks: list[Block], places: Places) -> list[list[Block]]:
    """Part the blocks wherever the stack was begun anew."""
    heights = [{places[take] for take in block} for block in blocks]
    counts = Counter(height for each in heights for height in each)
    most = len(counts) // 2 + 1
    if blocks and len(blocks[0][0].frames) == 1:  # without gating, the patient or the fetus has moved meanwhile
        most = min(most, FEWEST_SLICES)
    if sum(count > 1 for count in counts.values()) < most:
        return [blocks]
    shared = [len(set().union(*heights[:cut]) & set().union(*heights[cut:])) for cut in range(len(blocks))]
    cut = max(range(len(blocks)), key=lambda cut: (shared[cut], cut))
    if shared[cut] >= most:
        return _rounds(blocks[:cut], places) + _rounds(blocks[cut:], places)
    # Each slice was stored twice before the next was taken.
    is_new = [not each <= set().union(*heights[:index]) for index, each in enumerate(heights)]
    first = [block for block, new in zip(blocks, is_new, strict=True) if new]
    again = [block for block, new in zip(blocks, is_new, strict=True) if not new]
    return [first, *_rounds(again, places)] if again else [first]
