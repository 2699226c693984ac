"""Each slip, on each road that takes labels."""

import numpy as np
import pytest
from hearts import LV, RV, beating_heart, heart_cases

from ConformalSegLib import InputError
from ConformalSegLib.calibrating.label_checks import copied_structures, require_fitting_label
from ConformalSegLib.calibrating.site_set import SiteSet
from ConformalSegLib.io.images import write_image
from ConformalSegLib.phantom import SAMPLE_SEED, make_phantom

SEED = 100
SWAP = np.array([0, LV, 2, RV], np.uint8)


@pytest.fixture(scope="module")
def study(heart_model):
    """The scan, the estimate and the true label of each phase."""
    cine, classes = beating_heart(SEED, frames=3)
    scans = {phase: (cine.frame(frame), classes[frame]) for frame, phase in enumerate(("ED", "ES"))}
    return {phase: (scan, heart_model.predict(scan, phase), truth) for phase, (scan, truth) in scans.items()}


def touched_up(classes):
    edited = classes.copy()
    edited[np.flatnonzero(classes.any((1, 2)))[0]] = 0
    edited[6, 2:5, 2:5] = RV
    return edited


# For the ES scan: the label, and what the refusal says
SLIPS = {
    "the estimate": (lambda study: study["ES"][1].classes, "model's own estimate"),
    "the estimate, touched up": (lambda study: touched_up(study["ES"][1].classes), "model's own estimate"),
    "swapped": (lambda study: SWAP[study["ES"][2]], "--labels RV=VALUE"),
    "one ventricle under the other's number": (lambda study: RV * (study["ES"][2] == LV), "--labels RV=VALUE"),
    "empty": (lambda study: 0 * study["ES"][2], "label is empty"),
    "the other phase's": (lambda study: study["ED"][2], "both phases|contour of ED"),
}


def cases_with(folder, study, slip):
    cases = heart_cases(folder / "cases", [SEED])
    write_image(folder / f"cases/{SEED}_ES_label.nii", SLIPS[slip][0](study).astype(np.uint8), study["ES"][0].grid)
    return cases


@pytest.mark.parametrize("slip", SLIPS)
@pytest.mark.parametrize("command", ["calibrate", "monitor", "evaluate"])
def test_a_slip_is_refused_by_case(tmp_path, cli, heart_model, study, command, slip):
    out = [] if command == "monitor" else ["--out", tmp_path / "out"]
    status, message = cli(command, cases_with(tmp_path, study, slip), "--model", heart_model.folder, *out)
    assert status == 2
    assert f"Case {SEED} ES" in message
    assert any(words in message for words in SLIPS[slip][1].split("|"))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("slip", ["swapped", "empty", "the other phase's"])
def test_a_slip_that_shows_without_a_model_is_refused_for_training(tmp_path, cli, study, slip):
    cases = cases_with(tmp_path, study, slip)
    status, message = cli("prepare", cases, "--out", tmp_path / "out", "--labels", "RV=1,MYO=2,LV=3")
    assert status == 2
    assert f"Case {SEED} ES" in message


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_is_refused_by_the_sites_set(tmp_path, heart_model, study, slip):
    site = SiteSet(tmp_path, heart_model.description)
    site.add("p", "independent", *study["ED"])
    with pytest.raises(InputError, match=SLIPS[slip][1]):
        site.add("p", "independent", *study["ES"][:2], SLIPS[slip][0](study).astype(np.uint8))
    assert len(site.entries()) == len(site.labelled.cases()) == 1
    site.add("p", "independent", *study["ES"])


@pytest.mark.parametrize(("scan", "contour"), [("ES", "ED"), ("ED", "ES")])
def test_the_other_phases_contour_is_refused_even_alone(heart_model, study, scan, contour):
    with pytest.raises(InputError, match=f"contour of {contour}"):
        require_fitting_label(study[contour][2], "independent", study[scan][1], heart_model.description)


def test_the_estimate_is_accepted_as_corrected(heart_model, study):
    require_fitting_label(study["ED"][1].classes, "corrected", study["ED"][1], heart_model.description)


def test_one_copied_structure_is_named(heart_model, study):
    _, prediction, truth = study["ED"]
    mixed = np.where(prediction.classes == RV, RV, np.where(truth == RV, 0, truth)).astype(np.uint8)
    assert copied_structures(mixed, prediction, heart_model.description) == ["RV"]


@pytest.mark.parametrize("noise", [0.01, 0.1])
def test_the_estimate_of_another_device_or_precision_is_still_the_estimate(model, prediction, noise):
    log_odds = prediction.log_odds[0] + np.random.default_rng(0).normal(0, noise, prediction.grid.shape)
    label = (log_odds > 0).view(np.uint8)
    assert (label != prediction.classes).any()
    assert copied_structures(label, prediction, model.description) == ["fluid"]
    assert copied_structures(make_phantom(SAMPLE_SEED)[1], prediction, model.description) == []


def test_a_label_that_lacks_a_structure_is_sound_unless_it_holds_another(heart_model, study):
    _, prediction, truth = study["ED"]
    only_lv = [False, False, True]
    require_fitting_label(truth * (truth == LV), "independent", prediction, heart_model.description, only_lv)
    with pytest.raises(InputError, match="holds RV, which the column 'labelled' leaves out"):
        require_fitting_label(truth, "independent", prediction, heart_model.description, only_lv)
