"""A check of the whole road in a running Slicer. It adds to the scene, and removes nothing of the user's."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from ConformalSegApp.scene import sample
from ConformalSegLib.phantom import SAMPLE_SEED, make_phantom
from ConformalSegLib.reports import wording


def check_panel(widget: Any) -> None:
    ui, (scan, fluid) = widget.ui, make_phantom(SAMPLE_SEED)
    ui.volumeSelector.setCurrentNodeID(sample.load().GetID())
    ui.modelBox.currentIndex = ui.modelBox.findData("phantom")
    ui.confidenceSlider.value = 90
    ui.applyButton.click()
    reading = widget.panel.reading
    assert reading is not None, ui.errorLabel.text
    assert reading.result.applicable, wording.verdict(reading.result)

    before = reading.result.measurements["fluid_volume"]
    assert abs(before.value / (fluid.sum() * scan.grid.voxel_ml) - 1) < 0.05, "the volume is far from the truth"
    lower, estimate, upper = (
        slicer.util.arrayFromSegmentBinaryLabelmap(reading.masks.segmentation, f"fluid_{kind}", reading.source)
        for kind in ("lower", "estimate", "upper")
    )
    assert np.array_equal(estimate, reading.result.masks[0].segmentation), "the segment is not the estimate"
    assert (lower <= estimate).all() and (estimate <= upper).all(), "the masks are not nested"

    ui.confidenceSlider.value = 70
    after = reading.result.measurements["fluid_volume"]
    assert before.lower < after.lower < after.upper < before.upper, "the slider did not narrow the interval"
    ui.confidenceSlider.value = 90
    ui.nextSliceButton.click()
    assert not ui.errorLabel.text, ui.errorLabel.text
    with tempfile.TemporaryDirectory() as folder:
        reading.save(folder)
        assert Path(folder, "report.html").is_file(), "no report was written"
