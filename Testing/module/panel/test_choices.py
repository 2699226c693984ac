"""The papers' networks, the centile table, scenes of earlier releases and the manual, in Slicer."""

import json
import shutil

import numpy as np
import pytest
import slicer
from makers import COARSE, STORED, blocks, coarse_cases, figures
from probes import answer_dialogs, column, save_and_reopen, segment
from runtime import load_with_slicer, spin

from ConformalSegLib.io.images import read_image
from ConformalSegLib.phantom import make_phantom


@pytest.mark.parametrize(
    ("network", "loss"),
    [("unet", "bce"), ("small-unet", "soft-dice"), ("fast-scnn", "ac-bce"), ("condenseunet", "brier-variance")],
)
def test_each_of_the_papers_networks_trains_and_runs_in_the_panel(
    widget, ui, apply, tmp_path, cli, monkeypatch, network, loss
):
    from ConformalSegApp.scene.scans import add_scan

    monkeypatch.setattr("ConformalSegLib.calibrating.calibrate.LEAST_DICE", 0)  # a few steps teach it nothing
    cases = coarse_cases(tmp_path, range(3), split=lambda seed: "train" if seed < 2 else "calibration")
    options = "--network", network, "--loss", loss, "--optimiser", "adam", "--steps", 3, "--batch", 2
    assert cli("train", cases, "--out", tmp_path / network, *options)[0] == 0
    assert cli("calibrate", cases, "--out", tmp_path / network)[0] == 0
    name = widget.logic.add_model(tmp_path / network)
    widget.panel.inputs.list_models(name)
    reading = apply(add_scan(make_phantom(3, *COARSE)[0], "scan"), name)
    assert reading is not None, ui.errorLabel.text
    assert reading.result.model.settings.network == network and slicer.util.arrayFromVolume(reading.uncertainty).any()


def test_a_category_follows_the_slider_and_the_scene_but_not_the_next_scan(
    widget, ui, apply, reading, phantom, tmp_path
):
    from ConformalSegApp.scene.scans import add_scan

    limit = reading.result.measurements["fluid_volume"].upper - 1
    (tmp_path / "table.csv").write_text(f"weeks,low_ml,high_ml,source\n20,1,{limit:.1f},Made up\n40,1,{limit:.1f},")
    _timer = answer_dialogs(tmp_path / "table.csv", "28+3")
    ui.centilesButton.click()
    assert ui.categoryLabel.text.startswith("Indeterminate for 28+3 weeks")
    ui.confidenceSlider.value = 50
    assert ui.categoryLabel.text.startswith("Normal") and "Made up" in ui.categoryLabel.text
    save_and_reopen(tmp_path / "scene.mrb")
    assert widget.logic.reading(slicer.util.getNode("scan")).result.category == "normal"
    assert apply(add_scan(phantom, "next")).result.category is None and not ui.categoryLabel.visible


@pytest.mark.parametrize("saved", sorted(STORED.glob("[0-9]*")), ids=lambda path: path.name)
def test_a_scene_of_each_release_opens_whole_and_live(widget, saved, tmp_path):
    assert slicer.mrmlScene.ReadFromMRB(str(saved / "scene.mrb"))
    spin()
    expected = json.loads((saved / "result/result.json").read_text())["measurements"]["fluid_volume"]
    for _ in range(2):
        reading = widget.logic.reading(slicer.util.getNode("scan"))
        np.testing.assert_allclose(figures(reading.result)[0], [expected[key] for key in ("value", "lower", "upper")])
        assert reading.is_current() and not reading.masks.edits()
        np.testing.assert_array_equal(
            segment(reading, "fluid_upper"), read_image(saved / "result/fluid_upper.nii.gz").voxels
        )
        reading.update(confidence=0.5)
        assert np.ptp(figures(reading.result)) < expected["upper"] - expected["lower"]
        reading.update(confidence=0.9)
        save_and_reopen(tmp_path / "again.mrb")


def test_two_sided_masks_go_where_only_the_intervals_are_supported(widget, ui):
    reading = widget.logic.run(widget.logic.load(STORED / "0.1.0/scan.nii.gz"), STORED / "0.1.0/model")
    ui.confidenceSlider.value = 95
    assert "No lower or upper mask" in ui.cautionLabel.text and reading.masks.label_map("fluid_lower") is None
    assert reading.masks.segmentation.GetSegmentation().GetNumberOfSegments() == 1 and not ui.maskPromiseLabel.text


def test_the_manuals_console_snippet_runs(widget, heart_files, tmp_path, monkeypatch):
    (tmp_path / "scans").mkdir()
    load_with_slicer(shutil.copy(heart_files[0], tmp_path / "scans/heart.nii.gz"))
    monkeypatch.chdir(tmp_path)
    (snippet,), names = blocks("docs/slicer.md", "python"), {"getNode": slicer.util.getNode}
    exec(snippet, names)
    assert column(names["table"], "status") == ["done"] and names["reading"].result.applicable
