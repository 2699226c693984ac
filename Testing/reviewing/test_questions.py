import numpy as np
import pytest
from hearts import redrawn
from makers import respaced

from ConformalSegLib import Question, Review, answer, reviewed


def test_the_answer_is_sharper_than_the_interval(model, prediction):
    """With a bundled calibration. One made here would vary with the CPU, and a few biased scores can tie."""
    result = model.bounds(prediction)
    volume = result.measurements["fluid_volume"]
    just_inside = [Question("fluid_volume", volume.lower + 1e-6), Question("fluid_volume", volume.upper - 1e-6)]
    assert {answer(result, question).verdict for question in just_inside} != {"undecided"}


def test_the_answer_is_more_confident_further_away(result):
    fraction = result.measurements["LV_EF"]
    thresholds = np.linspace(fraction.lower - 30, fraction.upper + 30, 121)
    answers = [answer(result, Question("LV_EF", threshold)) for threshold in thresholds]
    assert list(dict.fromkeys(each.verdict for each in answers)) == ["no", "undecided", "yes"]
    confidences = [each.confidence for each in answers if each.verdict == "yes"]
    assert confidences == sorted(confidences)
    assert confidences[0] >= 0.9
    assert confidences[-1] == 0.95  # all that 20 patients support
    assert answers[-1].text.endswith("Yes, with 95% confidence (one-sided).")


@pytest.mark.parametrize("share", [0.7, 1, 1.3])
def test_an_indexed_measurement_gets_the_answer_of_its_volume(result, share):
    plain, indexed = (
        answer(result, Question(name, share * result.measurements[name].value)) for name in ("LV_EDV", "LV_EDV_index")
    )
    assert (indexed.verdict, indexed.confidence) == (plain.verdict, plain.confidence)


def test_the_readers_own_value_answers_without_a_confidence(result):
    review = Review().with_correction(0, redrawn(result.final_classes[0])).asking("LV_EF", 99)
    found = answer(reviewed(result, review))
    assert (found.verdict, found.confidence) == ("yes", None)
    assert "reader's own value" in found.text


def test_a_scan_without_bounds_gets_no_answer(heart_model, heart_cine):
    lost = heart_model.bounds(heart_model.predict(respaced(heart_cine.frame(0), (10, 9, 9))))
    assert answer(lost, Question("LV_volume", 1e6)).verdict == "undecided"


def test_fluid_that_the_reader_drew_to_the_edge_of_the_scan_is_not_said_to_be_below(model, prediction):
    classes = prediction.classes.copy()
    classes[0] = classes[len(classes) // 2]
    result = reviewed(model.bounds(prediction), Review().with_correction(0, classes))
    assert answer(result, Question("fluid_volume", 1e6)).text.endswith("reaches the edge of the scan.")
    assert answer(result, Question("fluid_volume", 1)).verdict == "no"
