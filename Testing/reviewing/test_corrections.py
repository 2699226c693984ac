from dataclasses import replace

import numpy as np
import pytest
from hearts import ED_FRAME, LV, MYO, RV, beating_heart, counted, redrawn
from makers import reoriented, respaced

from ConformalSegLib import InputError, Review, Scan, reviewed
from ConformalSegLib.calibrating.entries import Entry
from ConformalSegLib.conformal.extent import slices_with
from ConformalSegLib.reports import wording
from ConformalSegLib.reports.table import table_of
from ConformalSegLib.reviewing.slices import slice_rows


def slices_of(result, number, volume=0):
    return sorted(slices_with(result.final_classes[volume], number - 1, 0))


def values(measurements):
    return {name: each.value for name, each in measurements.items() if not each.quantity.is_indexed}


def test_switching_off_the_base_takes_the_cavity_with_its_wall_and_leaves_the_other_ventricle(result):
    base, before = slices_of(result, LV)[0], result.final_classes[0]
    after = reviewed(result, Review().with_slice(result, 0, "LV", base, on=False))
    assert not np.isin(after.final_classes[0][: base + 1], (LV, MYO)).any()
    np.testing.assert_array_equal(after.final_classes[0][base + 1 :], before[base + 1 :])
    np.testing.assert_array_equal(after.final_classes[0] == RV, before == RV)
    assert values(after.final_measurements) == pytest.approx(counted(after.final_classes, result.summaries[0].grid))
    assert after.final_measurements["LV_EF"].lower is None
    assert after.measurements == result.measurements
    assert after.final_curve_ml[result.cycle.frames["ED"] - 1, LV - 1] == after.final_measurements["LV_EDV"].value


@pytest.mark.parametrize("chamber, number", [("LV", LV), ("RV", RV)])
def test_a_slice_that_the_model_left_out_is_drawn_and_can_be_switched_back(result, chamber, number):
    beyond = slices_of(result, number, 1)[0] - 1
    review = Review().with_slice(result, 1, chamber, beyond, on=True)
    assert slices_of(reviewed(result, review), number, 1)[0] == beyond
    assert not reviewed(result, review).review.redrawn
    assert not reviewed(result, review.with_slice(result, 1, chamber, beyond, on=False)).review.changed


def test_switching_keeps_the_readers_own_outlines_in_the_other_slices(result):
    base, own = slices_of(result, LV)[0], redrawn(result.final_classes[0])
    review = Review().with_correction(0, own).with_slice(result, 0, "LV", base, on=False)
    np.testing.assert_array_equal(review.corrected[0][base + 1 :], own[base + 1 :])
    np.testing.assert_array_equal(review.with_slice(result, 0, "LV", base, on=True).corrected[0][base:], own[base:])


def test_only_the_ends_and_their_neighbours_can_be_switched(result):
    first, *_, last = slices_of(result, LV)
    rows = slice_rows(result, 0)
    assert [row.index for row in rows if "LV" in row.switchable] == [first - 1, first, last, last + 1]
    assert sum(row.volume_ml[LV - 1] for row in rows) == pytest.approx(result.measurements["LV_EDV"].value)


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0)])
def test_a_reader_who_chooses_the_experts_slices_gets_what_the_calibration_scored(heart_model, order):
    cine, truth = beating_heart(frames=3)
    truth = truth[ED_FRAME - 1]
    truth[np.flatnonzero((truth == RV).any((1, 2)))[0]] = 0
    truth[-2] = truth[5]  # a slice that no model would find
    scan = Scan(*reoriented(cine.voxels[ED_FRAME - 1], cine.grid, order, (False,) * 3))
    truth = reoriented(truth, cine.grid, order, (False,) * 3)[0]
    prediction, review = heart_model.predict(scan, "ED"), Review()
    result, axis = heart_model.bounds(prediction), scan.grid.slice_axis
    for chamber in result.chambers:
        for index in range(truth.shape[axis]):
            on = index in slices_with(truth, chamber.cavity, axis)
            review = review.with_slice(result, 0, chamber.name, index, on)
    confirmed = reviewed(result, review.confirming()).review
    held = Entry.of("new", "independent", scan, prediction, truth, heart_model.description).record.held
    assert confirmed.changed
    assert confirmed.has_intervals
    assert confirmed.sizes[0].to_json() == held.to_json()


def test_a_confirmed_extent_has_intervals_around_the_count_of_its_masks(result):
    review = Review().with_slice(result, 1, "RV", slices_of(result, RV, 1)[0], on=False).confirming()
    after = reviewed(result, review)
    assert values(after.final_measurements) == pytest.approx(counted(after.final_classes, result.summaries[0].grid))
    for each in after.final_measurements.values():
        assert each.lower <= each.value <= each.upper
    assert "if an expert would choose the same slices" in wording.whose(after)
    assert not review.with_slice(result, 1, "RV", slices_of(result, RV, 1)[0], on=True).extent_confirmed


def test_a_confirmed_extent_says_why_it_earns_no_interval(result, heart_model, heart_cine):
    scores = result.calibration.scores
    patients = ((replace(scores.patients[0][0], held=None), *scores.patients[0][1:]), *scores.patients[1:])
    earlier = replace(result, calibration=replace(result.calibration, scores=replace(scores, patients=patients)))
    lost = heart_model.bounds(heart_model.predict(respaced(heart_cine.frame(0), (10, 9, 9))))
    for each, review, cause in (
        (earlier, Review(), "Calibrate again"),
        (lost, Review(), "does not reach this scan"),
        (result, Review().with_correction(0, redrawn(result.final_classes[0])), "model's own outlines"),
    ):
        after = reviewed(each, review.confirming())
        assert not after.review.has_intervals
        assert cause in wording.whose(after)


def test_an_edit_takes_the_signature_away_and_a_step_that_changes_nothing_does_not(result):
    own = redrawn(result.final_classes[0])
    signed = Review().with_correction(0, own).signed(" A.  Reader ")
    assert signed.reader == "A. Reader"
    assert reviewed(result, signed).review.status == "corrected"
    assert signed.with_correction(0, own.copy()).confirming(False).asking(None).is_signed
    for edited in (signed.with_correction(1, own), signed.confirming(), signed.asking("LV_EF", 35)):
        assert reviewed(result, edited).review.status == "pending"


def test_an_approval_keeps_the_models_numbers_and_intervals(result):
    after = reviewed(result, Review().signed("A. Reader"))
    assert after.review.status == "approved"
    assert after.final_measurements == result.measurements


def test_what_cannot_be_a_review_is_refused(result):
    with pytest.raises(InputError, match="reader's name"):
        Review().signed(" ")
    with pytest.raises(InputError, match="Shorten it"):
        Review().signed("A. Reader", "line\n" * 13)
    with pytest.raises(InputError, match="not on this result's grid"):
        reviewed(result, Review().with_correction(0, result.final_classes[0][1:]))
    with pytest.raises(InputError, match="no measurement named 'EF'"):
        reviewed(result, Review().asking("EF", 35))


def test_the_table_has_the_ventricles_side_by_side_and_the_ejection_fraction_first(result):
    beating = replace(result, prediction=replace(result.prediction, heart_rate_bpm=60))
    table = table_of(beating)
    rows = {row.title: row for row in table.rows}
    assert table.columns == ("LV", "RV")
    assert [cell.name for cell in table.rows[0].cells] == ["LV_EF", "RV_EF"]
    assert rows["Mass"].cells[1] is None
    assert rows["EDV index"].unit == "mL/m²"
    assert rows["CO"].cells[0].final.value == pytest.approx(result.measurements["LV_SV"].value * 60 / 1000)
    for cell in (cell for row in table.rows for cell in row.cells if cell):
        assert cell.axis[0] <= cell.final.lower
        assert cell.final.upper <= cell.axis[1]
