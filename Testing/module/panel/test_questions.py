"""The table, a threshold, normal ranges, and the change between two studies."""

import json

import pytest
from hearts import beating_heart
from probes import answer_dialogs, cells, mouse_click, plain, save_and_reopen, type_into
from runtime import save_panel, spin

from ConformalSegLib import compare

TABLE = "measurement,sex,age_from,age_to,low,high,source\nLV_EF,F,20,59,20,90,Made up\nLV_EF,M,20,59,85,95,\n"


@pytest.fixture(autouse=True)
def questions_unfolded(widget, ui):
    ui.questionsGroup.collapsed = False
    yield
    ui.questionsGroup.collapsed, ui.indexedBox.checked = True, False
    ui.forgetNormalButton.click()


def test_a_cines_result_fits_one_screen_with_the_ventricles_side_by_side(widget, ui, cine_reading, tmp_path):
    ui.questionsGroup.collapsed = True
    save_panel(widget, tmp_path / "panel.png")
    assert widget.parent.width <= 460
    assert ui.viewPane.geometry.bottom() < 700
    left, right, below = (widget.panel.view.table.cells[name][0] for name in ("LV_EF", "RV_EF", "LV_EDV"))
    assert left.y == right.y < below.y
    assert left.x < right.x
    assert not ui.aboutLabel.visible
    mouse_click(ui.caveatsButton)
    assert ui.aboutLabel.visible
    mouse_click(ui.caveatsButton)


def test_indexed_values_take_the_place_of_the_plain_ones(widget, ui, cine_reading):
    ui.heightBox.value, ui.weightBox.value = 180, 80
    ui.indexedBox.click()
    assert {"LV_EF", "LV_EDV_index"} <= cells(widget.panel.view.table).keys()
    assert "LV_EDV" not in cells(widget.panel.view.table)
    ui.questionBox.setCurrentText("LV EDV index")
    assert "mL/m²" in ui.answerLabel.text
    ui.heightBox.value = 0
    assert not ui.answerLabel.visible
    assert "LV_EDV" in cells(widget.panel.view.table)


def test_a_threshold_gets_a_one_sided_answer(widget, ui, cine_reading, tmp_path):
    ui.questionBox.setCurrentText("LV EF")
    assert ui.answerLabel.text.startswith("Is LV EF below 35 %? No, with 95% confidence")
    type_into(ui.thresholdBox, "80")
    assert "below 80 %? Yes" in ui.answerLabel.text
    save_and_reopen(tmp_path / "scene.mrb")
    assert ui.thresholdBox.value == 80
    ui.questionBox.currentIndex = 0
    assert not ui.answerLabel.visible


def test_normal_ranges_follow_sex_and_age_and_are_remembered(widget, ui, apply, cine_reading, heart_name, tmp_path):
    def category():
        return cells(widget.panel.view.table)["LV_EF"].rpartition(")")[2].strip()

    (tmp_path / "normal.csv").write_text(TABLE)
    _timer = answer_dialogs(tmp_path / "normal.csv")
    mouse_click(ui.normalButton)
    assert category() == ""
    assert "sex not given" in ui.normalSourceLabel.text
    ui.sexBox.setCurrentText("Female")
    type_into(ui.ageBox, "40")
    assert category() == "normal"
    ui.sexBox.setCurrentText("Male")
    assert category() == "low"
    save_and_reopen(tmp_path / "scene.mrb")
    assert category() == "low"

    from ConformalSegApp.scene.scans import add_scan

    apply(add_scan(beating_heart()[0].with_body(None, None, "F", 30), "next"), heart_name)
    assert category() == "normal"
    (tmp_path / "normal.csv").unlink()
    ui.sexBox.setCurrentText("Male")
    assert "cannot be read" in ui.errorLabel.text
    assert category() == ""


def test_two_studies_are_compared_in_the_scene_or_from_a_folder(widget, ui, apply, cine_reading, heart_name, tmp_path):
    from ConformalSegApp.scene.scans import add_scan

    cine_reading.save(tmp_path / "earlier")
    (tmp_path / "out").mkdir()
    later = apply(add_scan(beating_heart(9001)[0], "<later>"), heart_name)
    change = compare(cine_reading.result, later.result).changes["LV_EF"]
    for button, answer in ((ui.compareSceneButton, 0), (ui.compareFolderButton, tmp_path / "earlier")):
        _timer = answer_dialogs(answer)
        mouse_click(button)
        assert "{} points ({} to {})".format(*change.rounded()) in plain(ui.comparisonLabel.text)
    _timer = answer_dialogs(tmp_path / "out")
    mouse_click(ui.saveComparisonButton)
    assert json.loads((tmp_path / "out/comparison.json").read_text())
    ui.volumeSelector.setCurrentNodeID(cine_reading.source.GetID())
    spin()
    assert not ui.comparisonLabel.visible
