import json

import numpy as np
import pytest
from makers import STORED
from scored import calibrated_on, entries

from ConformalSegLib import InputError, Model
from ConformalSegLib.basics.files import sha256_of
from ConformalSegLib.io.model_files import calibration_json, description_json, model_from_json

SOURCES = "model.json", "calibration.json"


def saved_and_read(description, calibration):
    contents = description_json(description), calibration_json(calibration)
    return model_from_json(*json.loads(json.dumps(contents)), SOURCES)


@pytest.mark.parametrize("folder", sorted(STORED.glob("*/*model")), ids=lambda path: "-".join(path.parts[-2:]))
def test_a_model_that_is_saved_again_keeps_the_names_that_results_know_it_by(folder):
    model = Model.load(folder)
    description, calibration = saved_and_read(model.description, model.calibration)
    assert description.sha256 == model.description.sha256
    assert description.data == model.description.data
    assert description.training == model.description.training
    assert calibration.sha256 == model.calibration.sha256


def test_a_method_of_a_later_release_asks_for_an_update(model):
    content = calibration_json(model.calibration)
    content["methods"]["intervals"] = "newer"
    content["sha256"] = sha256_of({key: value for key, value in content.items() if key != "sha256"})
    with pytest.raises(InputError, match=r"calibration.json .* 'newer'.* update ConformalSeg"):
        model_from_json(description_json(model.description), content, SOURCES)


@pytest.mark.parametrize(
    ("structures", "anatomy"),
    [(["LV", "hippocampus"], "plain"), (["LV"], "plain"), (["MYO", "LV"], "heart"), (["amniotic_fluid"], "fetus")],
)
def test_an_older_model_gets_the_anatomy_that_its_structures_show(structures, anatomy):
    content = json.loads((STORED / "0.2.0/model/model.json").read_text())
    content["structures"] = {name: label for label, name in enumerate(structures, 1)}
    assert model_from_json(content, None, SOURCES)[0].anatomy.name == anatomy


def test_an_older_model_that_was_calibrated_by_phase_keeps_its_phases():
    described, calibrated = (json.loads((STORED / "0.2.0/model" / name).read_text()) for name in SOURCES)
    for number, (record,) in enumerate(calibrated["patients"]):
        record["phase"] = "ED" if number < 12 else "ES"
    calibrated["sha256"] = sha256_of({key: value for key, value in calibrated.items() if key != "sha256"})
    scores = model_from_json(described, calibrated, SOURCES)[1].scores
    assert [scores.count([phase]) for phase in ("ED", "ES", None)] == [12, 8, 0]


def test_json_keeps_every_score():
    before = calibrated_on(entries(np.random.default_rng(0), 3))
    _, after = saved_and_read(before.description, before.calibration)
    assert after.methods == before.calibration.methods
    assert after.scans == before.calibration.scans
    records = [[record for patient in each.patients for record in patient] for each in (before.calibration, after)]
    assert len(records[0]) == 6
    for ours, theirs in zip(*records, strict=True):
        np.testing.assert_equal(vars(theirs), vars(ours))
