from dataclasses import replace

import numpy as np
import pytest
from clicking import simulated_clicks
from makers import ORIENTATIONS, reoriented, rotated, small_scan
from scipy import ndimage

from ConformalSegLib import Grid, InputError, Scan, read_scan
from ConformalSegLib.basics.overlap import dice
from ConformalSegLib.drafting.clicks import MAX_CLICKS, Clicks
from ConformalSegLib.drafting.fluid import draft_fluid
from ConformalSegLib.io.images import read_image
from ConformalSegLib.phantom import make_phantom

SHAPE, SPACING_MM = (12, 80, 90), (4, 1.5, 1.5)
CENTRE = (6, 40, 30)


def disc(row, column, radius):
    rows, columns = np.ogrid[: SHAPE[1], : SHAPE[2]]
    return np.broadcast_to(np.hypot(rows - row, columns - column) < radius, SHAPE).copy()


def scan_of(bright, gain=1):
    """Tissue of 350 and fluid of 1000, with noise."""
    noise = np.random.default_rng(0).normal(0, 20, SHAPE)
    return Scan((np.where(bright, 1000, 350) * gain + noise).astype(np.float32), Grid.of(SHAPE, SPACING_MM))


def drafted(scan, fluid=(CENTRE,), leave_out=()):
    return draft_fluid(scan, Clicks.at_voxels(scan.grid, fluid, leave_out)).log_odds > 0


def overlap(first, second):
    return dice(first.astype(np.uint8), second.astype(np.uint8), 1)[0]


@pytest.fixture(scope="module")
def pregnancy():
    scan, fluid = make_phantom(110, lifelike=True)
    return scan, fluid, simulated_clicks(scan, fluid, 0, most=2)


def test_simulated_clicks_reach_a_dice_of_nine_tenths_among_fat_a_bladder_and_shading():
    scores = []
    for seed in range(100, 104):
        scan, fluid = make_phantom(seed, lifelike=True)
        scores.append(overlap(draft_fluid(scan, simulated_clicks(scan, fluid, seed, most=2)).log_odds > 0, fluid))
    assert np.mean(scores) > 0.9


def test_what_is_bright_beyond_a_wall_stays_out_until_it_is_clicked():
    sac, bladder = disc(40, 30, 22), disc(40, 66, 12)
    scan = scan_of(sac | bladder)
    assert overlap(drafted(scan), sac) > 0.97
    assert overlap(drafted(scan, [CENTRE, (6, 40, 66)]), sac | bladder) > 0.97


def test_a_click_leaves_out_what_is_joined_through_a_gap_in_the_wall():
    sac, bladder = disc(40, 30, 22), disc(40, 66, 12)
    gap = disc(40, 53, 5)
    gap[:5] = gap[7:] = False
    scan = scan_of(sac | bladder | gap)
    assert drafted(scan)[bladder].mean() > 0.9
    draft = drafted(scan, leave_out=[(2, 40, 66), (9, 40, 66)])
    bladder[4:8] = False  # no dark line parts the two in the gap's slices, or beside them
    assert not draft[bladder].any()
    assert draft[sac].mean() > 0.95


def test_a_click_to_leave_out_that_slips_into_the_fluid_takes_only_its_surroundings():
    sac = disc(40, 30, 22)
    draft = drafted(scan_of(sac), leave_out=[(3, 30, 30)])
    assert not draft[3, 30, 30]
    assert overlap(draft, sac) > 0.97


def test_fluid_is_followed_into_shade_where_it_is_darker_than_tissue_by_the_coil():
    sac = disc(40, 25, 20) | disc(40, 45, 20) | disc(40, 65, 20)
    gain = 0.3 ** np.linspace(0, 1, SHAPE[2])
    assert overlap(drafted(scan_of(sac, gain), [(6, 40, 15)]), sac) > 0.95


def test_a_slice_that_moved_and_lost_signal_is_drafted_where_it_lies():
    sac, gain = disc(40, 30, 22), np.ones((SHAPE[0], 1, 1))
    sac[3], gain[3] = disc(46, 38, 22)[3], 0.5
    assert overlap(drafted(scan_of(sac, gain))[3], sac[3]) > 0.95


def test_the_draft_carries_on_past_a_slice_whose_fluid_is_dark():
    sac = disc(40, 30, 22)
    sac[3] = False
    assert overlap(drafted(scan_of(sac)), sac) > 0.97


def test_a_click_that_missed_the_fluid_is_not_used_and_says_so():
    sac = disc(40, 30, 22)
    scan = scan_of(sac)
    draft = draft_fluid(scan, Clicks.at_voxels(scan.grid, [CENTRE, (6, 10, 80)]))
    assert overlap(draft.log_odds > 0, sac) > 0.97
    assert "too dark" in draft.notes[0]


def test_fluid_that_reaches_an_end_slice_is_noted():
    sac = disc(40, 30, 22)
    clicks = Clicks.at_voxels(scan_of(sac).grid, [CENTRE])
    assert "first or the last slice" in draft_fluid(scan_of(sac), clicks).notes[0]
    sac[[0, -1]] = False
    assert draft_fluid(scan_of(sac), clicks).notes == ()


def test_the_draft_is_the_same_however_the_scan_is_stored(pregnancy):
    scan, _, clicks = pregnancy
    expected = draft_fluid(scan, clicks).log_odds
    assert np.isfinite(expected).all()
    for order, flips in ORIENTATIONS[5::14]:
        stored = Scan(*reoriented(scan.voxels, scan.grid, order, flips))
        actual = draft_fluid(stored, clicks).log_odds
        np.testing.assert_allclose(actual, reoriented(expected, scan.grid, order, flips)[0], atol=1e-3)


def test_the_draft_does_not_depend_on_the_scale_of_intensities(pregnancy):
    scan, _, clicks = pregnancy
    scaled = replace(scan, voxels=scan.voxels / 1024)
    assert overlap(draft_fluid(scaled, clicks).log_odds > 0, draft_fluid(scan, clicks).log_odds > 0) > 0.999


def test_a_finer_scan_gives_the_same_volume():
    scan = scan_of(disc(40, 30, 22))
    voxels = ndimage.zoom(scan.voxels, 3, order=1, grid_mode=True, mode="nearest")[:, :-1]
    fine = Scan(voxels, Grid.of(voxels.shape, np.divide(SPACING_MM, 3)))
    fine_ml = drafted(fine, [np.multiply(CENTRE, 3)]).sum() * fine.grid.voxel_ml
    assert fine_ml == pytest.approx(drafted(scan).sum() * scan.grid.voxel_ml, rel=0.02)


def test_clicks_find_their_voxels_on_an_oblique_grid():
    grid = rotated(small_scan().grid, (70, -20, 10))
    marks = Clicks.at_voxels(grid, [(5, 20, 3)], [(0, 1, 16)]).marks(grid)
    assert np.argwhere(marks == 1).tolist() == [[5, 20, 3]]
    assert np.argwhere(marks == -1).tolist() == [[0, 1, 16]]


@pytest.mark.parametrize(
    ("fluid", "leave_out", "message"),
    [
        ([], [(1, 1, 1)], "at least one click in the fluid"),
        ([(1, 2)], [], "three finite numbers"),
        ([(1, 2, np.nan)], [], "three finite numbers"),
        ([(1, 2, 3)] * (MAX_CLICKS + 1), [], "above the limit"),
        ([(45, 60, 24)], [(0, 0, 4), (-50, 0, 0)], "Click 2 to leave out lies outside the scan"),
        ([(130, 10, 24)], [], "No click lies on anything bright"),
    ],
)
def test_clicks_that_cannot_give_a_draft_are_refused(fluid, leave_out, message):
    with pytest.raises(InputError, match=message):
        draft_fluid(scan_of(disc(40, 30, 22)), Clicks(fluid, leave_out))


def test_a_cine_is_refused():
    with pytest.raises(InputError, match="single volume"):
        draft_fluid(small_scan((3, 6, 21, 17)), Clicks([(0, 0, 0)]))


# For each real stack: clicks in the fluid and to leave out, and the rows and columns that the uterus spans.
REAL = {
    "run-1": (
        [(5, 240, 165), (6, 131, 165)],
        [(10, 172, 147), (13, 140, 165), (17, 191, 168)],
        np.s_[:, 118:287, 135:210],
    ),
    "run-3": (
        [(6, 163, 215), (10, 179, 245), (16, 157, 273), (20, 180, 178)],
        [(5, 170, 183)],
        np.s_[:, 130:188, 118:282],
    ),
}


@pytest.mark.parametrize(("stack", "about_ml"), [("run-1", 168), ("run-3", 60)])
def test_on_real_stacks_the_draft_stays_in_the_uterus_and_out_of_the_brain(data, stack, about_ml):
    """The volumes are those of drafts that were looked at slice by slice. They are no reference."""
    fluid, leave_out, uterus = REAL[stack]
    scan = read_scan(data / f"fetal/{stack}_T2w.nii.gz")
    brain = read_image(data / f"fetal/{stack}_brain_mask.nii.gz").voxels > 0
    draft = drafted(scan, fluid, leave_out)
    assert draft[uterus].sum() == draft.sum()
    assert draft[brain].mean() < 0.02
    assert draft.sum() * scan.grid.voxel_ml == pytest.approx(about_ml, rel=0.05)
