import json
import random
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from makers import COARSE, STORED, figures

from ConformalSegLib import InputError, Measurement, Model, Prediction
from ConformalSegLib.anatomy.quantity import Quantity
from ConformalSegLib.calibrating.entries import Entry, calibration_from
from ConformalSegLib.conformal.methods import Methods
from ConformalSegLib.io.installing import install_model
from ConformalSegLib.model import BUNDLED, bundled_models
from ConformalSegLib.phantom import make_phantom

VOLUME = Quantity("fluid", "volume", "mL", ((0, 0),))


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(BUNDLED / "phantom", tmp_path / "my model é")


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def test_loading_and_bounds_need_neither_torch_nor_simpleitk(prediction, tmp_path):
    prediction.save(tmp_path / "prediction.npz")
    script = """
import sys
from ConformalSegLib import Model, Prediction
assert Model.load("phantom").bounds(Prediction.load("prediction.npz")).applicable
assert not {"torch", "SimpleITK", "pydicom", "safetensors", "tqdm"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0


def test_bundled_models_are_small_calibrated_and_have_cards():
    assert bundled_models() == ["cardiac-cine", "fluid-draft", "phantom"]
    for name in bundled_models():
        assert name == "fluid-draft" or Model.load(name).calibration.patients
        assert sum(path.stat().st_size for path in (BUNDLED / name).iterdir()) < 8e6
        assert "not stated" not in (BUNDLED / name / "README.md").read_text()


def test_new_phantoms_are_covered_as_promised():
    """Each of 30 patients gets the bounds of the other 29, so the count that is covered is exactly the rank."""
    model, seeds = Model.load(STORED / "0.2.0/model", "cpu"), range(7300, 7330)
    cases = [(scan, model.predict(scan), truth) for scan, truth in (make_phantom(seed, *COARSE) for seed in seeds)]
    entries = [Entry.of(case[0].source, "independent", *case, model.description) for case in cases]
    entries = [replace(entry, record=replace(entry.record, outlier_score=1e9)) for entry in entries]  # admit all
    intervals = masks = 0
    for new, (scan, prediction, truth) in enumerate(cases):
        calibration = calibration_from(entries[:new] + entries[new + 1 :], model.description, Methods())
        result = replace(model, calibration=calibration).bounds(prediction, 0.8, 0.02)
        volume, (bounds,), truth = result.measurements["fluid_volume"], result.masks, truth > 0
        intervals += volume.lower <= truth.sum() * scan.grid.voxel_ml <= volume.upper
        missed, excess = (truth & ~bounds.upper["fluid"]).sum(), (bounds.lower["fluid"] & ~truth).sum()
        masks += max(missed, excess) <= 0.02 * truth.sum()
    assert intervals == 24
    assert masks == 24


def test_bounds_widen_with_confidence_and_masks_tighten_with_leniency(model, prediction):
    widths = [np.ptp(figures(model.bounds(prediction, confidence))) for confidence in (0.5, 0.8, 0.9, 0.99)]
    assert widths == sorted(set(widths))
    masks = [model.bounds(prediction, 0.9, leniency).masks[0] for leniency in (0, 0.01, 0.05)]
    bands = [(each.upper["fluid"] ^ each.lower["fluid"]).sum() for each in masks]
    assert bands == sorted(set(bands), reverse=True)


def test_a_confidence_beyond_the_calibration_is_refused_or_loses_its_masks(model, prediction):
    two_sided = Model.load(STORED / "0.1.0/model").bounds(Prediction.load(STORED / "0.1.0/prediction.npz"), 0.95)
    assert two_sided.measurements["fluid_volume"].lower and not two_sided.masks[0].upper
    assert "need 39 calibration patients" in two_sided.warnings[0]
    with pytest.raises(InputError, match=r"99.5% needs 199 calibration patients, and this model has 100"):
        model.bounds(prediction, 0.995)


def test_another_models_prediction_is_refused(model, prediction):
    with pytest.raises(InputError, match="not made by phantom"):
        model.bounds(replace(prediction, model_sha256="0" * 64))


def test_displayed_intervals_are_rounded_outwards():
    assert Measurement(163.2, 154.9, 172.1, VOLUME).rounded() == ("163", "154", "173")
    assert Measurement(1.668, 1.519, 1.801, VOLUME).rounded() == ("1.67", "1.51", "1.81")


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (
            lambda folder: shutil.copy(BUNDLED / "cardiac-cine/calibration.json", folder),
            "calibration.json was made for other weights",
        ),
        (
            lambda folder: edit(folder / "model.json", lambda c: c["settings"].update(seed=1)),
            "other weights or settings",
        ),
        (lambda folder: edit(folder / "model.json", lambda c: c.update(format=99)), "model.json has format 99"),
        (
            lambda folder: edit(folder / "calibration.json", lambda c: c.update(format=99)),
            "calibration.json has format 99",
        ),
        (lambda folder: edit(folder / "model.json", lambda c: c.pop("domain")), "model.json is damaged"),
        (lambda folder: (folder / "weights.safetensors").write_bytes(b"half"), "weights.safetensors does not match"),
        (lambda folder: (folder / "weights.safetensors").unlink(), "weights.safetensors is missing"),
        (lambda folder: (folder / "calibration.json").write_text('{"format": 1, "pat'), "calibration.json is damaged"),
        (lambda folder: (folder / "model.json").unlink(), "nor a bundled model"),
    ],
)
def test_a_damaged_model_is_refused_by_name(copy, damage, reason):
    damage(copy)
    with pytest.raises(InputError, match=reason):
        Model.load(copy)


def test_a_changed_byte_in_the_description_or_calibration_is_refused_or_harmless(copy, model, prediction):
    chance, expected = random.Random(0), figures(model.bounds(prediction))
    for name in ["model.json", "calibration.json"] * 30:
        original = (copy / name).read_bytes()
        place = chance.randrange(min(len(original), 1500))
        (copy / name).write_bytes(original[:place] + chance.choice('7"x-[ ').encode() + original[place + 1 :])
        try:
            np.testing.assert_array_equal(figures(Model.load(copy).bounds(prediction)), expected)
        except InputError as error:
            assert str(copy) in str(error)
        (copy / name).write_bytes(original)


def test_a_folder_named_as_a_bundled_model_is_not_passed_over(copy, monkeypatch):
    monkeypatch.chdir(copy.rename(copy.with_name("phantom")).parent)
    with pytest.raises(InputError, match="names both"):
        Model.load("phantom")
    assert Model.load("./phantom").folder.parent == copy.parent


def test_adding_a_model_verifies_it_and_replaces_none(copy, tmp_path):
    library = tmp_path / "library"
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        for path in copy.iterdir():
            archive.write(path, f"../top/{path.name}")
    assert install_model(copy, library) == install_model(tmp_path / "model.zip", library) == library / "phantom"
    edit(copy / "model.json", lambda content: content.update(licence="other"))
    assert install_model(copy, library) == library / "phantom-2"
    (copy / "weights.safetensors").write_bytes(b"half")
    with pytest.raises(InputError, match=r"my model é/weights.safetensors does not match"):
        install_model(copy, library)
    assert (
        sorted(path.name for path in library.iterdir()) == ["phantom", "phantom-2"] and not (tmp_path / "top").exists()
    )
