"""A new organ is one object. This one goes down every road, and nothing else knows of it."""

import json
import shutil
from dataclasses import dataclass, replace

import numpy as np
import pydicom
import pytest
from makers import QUICK_TRAINING, dicom
from probes import lines

from ConformalSegLib import Grid, Scan
from ConformalSegLib.anatomy import ANATOMIES
from ConformalSegLib.anatomy.plain import Anatomy
from ConformalSegLib.anatomy.quantity import Quantity
from ConformalSegLib.cli import main
from ConformalSegLib.io.images import write_image
from ConformalSegLib.model import network_predictor

GRID = Grid.of((10, 32, 32), (8, 4, 4))


def ratio(part_ml, whole_ml):
    return 100 * part_ml / whole_ml, (100 / whole_ml, -100 * part_ml / whole_ml**2)


def difference(first_ml, second_ml):
    return first_ml - second_ml, (1, -1)


@dataclass(frozen=True)
class Bladder(Anatomy):
    """Its LV is a lumen's volume, and no ventricle."""

    def volume_quantities(self, structures):
        inputs = (0, structures.index("wall")), (0, structures.index("LV"))
        return [*super().volume_quantities(structures), Quantity("wall", "ratio", "%", inputs, ratio)]

    def pair_quantities(self, structures):
        lumen, wall = structures.index("LV"), structures.index("wall")
        return [
            Quantity("LV", "residual", "mL", ((1, lumen),)),
            Quantity("LV", "voided", "mL", ((0, lumen), (1, lumen)), difference),
            Quantity("wall", "ratio", "%", ((0, wall), (0, lumen)), ratio),
        ]

    def structure_codes(self):
        from pydicom.sr.codedict import codes

        return {"lv": (codes.SCT.AnatomicalStructure, codes.SCT.Bladder)}


BLADDER = Bladder("bladder", phases=("Full", "Voided"), phase_titles=("Before voiding", "After voiding"))


def patient(seed, shrinking=(1, 0.75)):
    """A bright ball in a dark wall, as a cine, with its classes."""
    random = np.random.default_rng(seed)
    distance_mm = np.linalg.norm((np.indices(GRID.shape).T - (4.5, 15.5, 15.5)) * GRID.spacing_mm, axis=-1).T
    radii_mm = random.uniform(19, 25) * np.array(shrinking)
    classes = np.array([(distance_mm < radius).view(np.uint8) + (distance_mm < radius + 9) for radius in radii_mm])
    voxels = np.array([500, 200, 1000])[classes] + random.normal(0, 30, classes.shape)
    drawn = np.where(random.random(classes.shape) < 0.3, np.roll(classes, 1, -1), classes)
    return Scan(voxels.astype(np.int16), GRID), drawn


def run(*arguments):
    assert main(list(map(str, arguments))) == 0


@pytest.fixture(scope="module")
def bladder(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("bladder"), ["patient,phase,split,image,label"]
    for seed in range(16):
        cine, classes = patient(seed)
        for frame, phase in enumerate(("full", "VOIDED")):
            write_image(folder / f"{seed}{phase}.nii", cine.voxels[frame], GRID)
            write_image(folder / f"{seed}{phase}_label.nii", classes[frame], GRID)
            split = "train" if seed < 6 else "calibration"
            rows.append(f"{seed},{phase},{split},{seed}{phase}.nii,{seed}{phase}_label.nii")
    (folder / "cases.csv").write_text("\n".join(rows))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(ANATOMIES, BLADDER.name, BLADDER)
        run("train", folder / "cases.csv", "--out", folder / "bladder", "--labels", "wall=1,LV=2", *QUICK_TRAINING)
        run("calibrate", folder / "cases.csv", "--out", folder / "bladder")
        yield folder / "bladder"


def test_one_volume_gets_the_ratio_of_its_two_structures(bladder, tmp_path):
    run("predict", bladder.with_name("7full.nii"), "--phase", "full", "--model", bladder, "--out", tmp_path)
    measured = json.loads((tmp_path / "result.json").read_text())["measurements"]
    value = {name: each["value"] for name, each in measured.items()}
    assert value["wall_ratio"] == pytest.approx(100 * value["wall_volume"] / value["LV_volume"])
    assert measured["wall_ratio"]["lower"] <= value["wall_ratio"] < 1.5 * measured["wall_ratio"]["upper"]


def test_a_cine_reaches_the_files_the_report_and_dicom_in_the_anatomys_own_words(bladder, tmp_path):
    dicom(tmp_path / "study", patient(7, (0.9, 1, 0.9, 0.8, 0.75, 0.8))[0])
    run("predict", tmp_path / "study", "--model", bladder, "--out", tmp_path / "out", "--dicom", "--voided-frame", 5)
    stored = json.loads((tmp_path / "out/result.json").read_text())
    assert stored["applicable"], stored["warnings"]
    assert stored["cine"]["frames"] == {"Full": 2, "Voided": 5}
    assert stored["cine"]["chosen_by"] == {"Full": "model", "Voided": "user"}
    assert list(stored["measurements"]) == ["LV_residual", "LV_voided", "wall_ratio"]
    assert (tmp_path / "out/Voided/wall_upper.nii.gz").exists()
    page = (tmp_path / "out/report.html").read_text()
    assert all(word in page for word in ("ratio", "voided", "Full is frame 2"))
    report = pydicom.dcmread(tmp_path / "out/measurements.dcm")
    meanings = {element.value for element in report.iterall() if element.keyword == "CodeMeaning"}
    assert {"wall ratio", "LV voided", "Bladder"} <= meanings
    assert "Left ventricle" not in meanings
    referred = [e.value for e in report.ContentSequence[-1].iterall() if e.keyword == "ReferencedSOPInstanceUID"]
    assert referred == [pydicom.dcmread(tmp_path / "out/segmentation_Voided.dcm").SOPInstanceUID]


def test_the_panel_offers_its_phases_and_shows_its_measurements(bladder, widget, ui, apply, monkeypatch):
    from ConformalSegApp.runtime import models
    from ConformalSegApp.scene.scans import add_scan

    assert ui.phaseBox.isHidden(), "the phantom has no phases"
    # The worker is another process, in which this test's anatomy is not in the table.
    load = models.load
    monkeypatch.setattr(models, "load", lambda *names: replace(load(*names), make_predictor=network_predictor))
    widget.panel.inputs.list_models(widget.logic.add_model(bladder))
    try:
        reading = apply(add_scan(patient(7, (0.9, 1, 0.9, 0.8, 0.75, 0.8))[0], "cine"), "bladder")
        assert reading is not None, ui.errorLabel.text
        assert not ui.phaseBox.isHidden()
        assert ui.phaseBox.itemText(2) == "After voiding (Voided)"
        assert "ratio" in " ".join(lines(widget))
        assert ui.showSecondButton.text == "Voided"
        ui.showSecondButton.click()
        assert reading.frame.masks is reading.result.masks[1]
    finally:
        shutil.rmtree(models.added_folder())
