"""What the panel keeps of a scan, and what it lets go of."""

from dataclasses import fields, replace

import numpy as np
import pytest
import slicer
import stand_ins
from makers import dicom, figures, small_scan
from probes import answer_dialogs, column, save_and_reopen
from runtime import spin

from ConformalSegLib import InputError, Scan
from ConformalSegLib.anatomy.centiles import NormalRange
from ConformalSegLib.scan import Acquisition


def test_all_that_a_file_says_survives_the_node_and_a_saved_scene(widget, apply, phantom, tmp_path):
    from ConformalSegApp.scene.scans import FACTS, add_scan, scan_of

    assert {field.name for field in fields(Scan)} - set(FACTS) <= {
        "voxels",
        "grid",
        "source",
        "frame_times_ms",
        "dicom_files",
        "clicks",
    }
    known = {
        "weight_kg": 70.31,
        "sex": "F",
        "age_years": 0,
        "acquisition": Acquisition(scanner='Maker; 100% "new" 1.5 T'),
        "notes": ("Series 7 was left out.",),
        "faults": ("Images are missing.",),
    }
    apply(add_scan(replace(phantom, **known), "scan"))
    save_and_reopen(tmp_path / "scene.mrb")
    for scan in (scan_of(slicer.util.getNode("scan")), widget.panel.reading.stored.scans[0]):
        assert {name: getattr(scan, name) for name in known} == known


def test_the_allowance_is_left_out_only_for_the_scan_that_it_was_asked_for(ui, apply, heart):
    from ConformalSegApp.scene.scans import add_scan

    reading = apply(add_scan(heart, "heart"), "cardiac-cine")
    elsewhere = np.ptp(figures(reading.result), axis=1), column(reading.table, "basis")
    ui.sameSiteBox.click()
    assert (np.ptp(figures(reading.result), axis=1) < elsewhere[0]).all()
    assert column(reading.table, "basis") != elsewhere[1]
    ui.volumeSelector.setCurrentNodeID(add_scan(small_scan(), "next").GetID())
    assert not ui.sameSiteBox.checked


def test_the_centile_comparison_survives_apply_and_reaches_the_export(widget, ui, apply, phantom, tmp_path):
    dicom(tmp_path / "study", phantom)
    (tmp_path / "out").mkdir()
    volume = widget.logic.load(tmp_path / "study")
    apply(volume).update(normal=NormalRange(28, 1, 2, "Made up"))
    assert apply(volume).result.category == "high"
    _timer = answer_dialogs(tmp_path / "out")
    ui.exportButton.click()
    assert '"category": "high"' in (tmp_path / "out/result.json").read_text().replace('":"', '": "')


def test_a_scan_changed_without_an_event_is_not_saved(reading, volume, tmp_path):
    table = reading.table
    slicer.util.arrayFromVolume(volume)[5] = 0
    with pytest.raises(InputError, match="has changed"):
        reading.save(tmp_path)
    spin()
    assert column(table, "status") == ["SCAN CHANGED"]


def test_after_a_reload_the_old_panel_follows_nothing(widget, phantom):
    from ConformalSegApp.scene.scans import add_scan

    old = stand_ins.open_widget({})
    old.cleanup()
    old.parent.close()
    volume = add_scan(phantom, "scan")
    assert old.ui.volumeSelector.currentNode() is None
    assert widget.ui.volumeSelector.currentNode() is volume
