"""Make the pictures of docs/amniotic-fluid.md, by going down its road with phantoms. It takes about two minutes."""

import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path[:0] = [str(ROOT), str(ROOT / "ConformalSeg"), str(ROOT / "Testing")]

import numpy as np  # noqa: E402
import qt  # noqa: E402
import runtime  # noqa: E402
import slicer  # noqa: E402
from clicking import simulated_clicks  # noqa: E402
from PIL import Image  # noqa: E402
from screenshots import side_by_side  # noqa: E402

from ConformalSegLib.anatomy.centiles import NormalRange  # noqa: E402
from ConformalSegLib.phantom import make_phantom  # noqa: E402

SHOWN, LABELLED = 10, range(30, 42)
TO_RAS = np.array([-1, -1, 1])


def main(scratch):
    widget, view = runtime.start(scratch)
    from ConformalSegApp.scene.scans import add_scan

    ui = widget.ui

    def open_and_click(seed):
        scan, fluid = make_phantom(seed, lifelike=True)
        slicer.mrmlScene.Clear(0)
        volume = add_scan(scan, f"Phantom {seed}")
        ui.volumeSelector.setCurrentNodeID(volume.GetID())
        slicer.app.applicationLogic().FitSliceToAll()
        clicks = simulated_clicks(scan, fluid, seed, most=2)
        for button, points in ((ui.leaveOutButton, clicks.leave_out), (ui.fluidButton, clicks.fluid)):
            button.click()
            for point in points:
                view.click(TO_RAS * point)
        runtime.spin()
        view.node.JumpSliceByOffsetting(*TO_RAS * (clicks.leave_out or clicks.fluid)[0])
        return volume, fluid

    def shoot(target):
        runtime.save_panel(widget, scratch / "panel.png")
        Image.fromarray(view.picture()).save(scratch / "view.png")
        side_by_side(target, scratch / "panel.png", scratch / "view.png")
        small = Image.open(ROOT / "Resources" / target).quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1)
        small.save(ROOT / "Resources" / target, optimize=True)

    ui.modelBox.currentIndex = ui.modelBox.findData("fluid-draft")
    open_and_click(SHOWN)
    shoot("fluid-draft.png")

    for seed in LABELLED:
        volume, fluid = open_and_click(seed)
        drawn = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Drawn")
        key = drawn.GetSegmentation().AddEmptySegment("", "Amniotic fluid")
        slicer.util.updateSegmentBinaryLabelmapFromArray(fluid, drawn, key, volume)
        widget.logic.add_to_site(widget.panel.reading, drawn, str(seed), "independent")
    widget.panel.inputs.list_models(widget.logic.calibrate_site("fluid-draft"))
    widget.panel.model_chosen()
    open_and_click(SHOWN)
    widget.panel.reading.update(normal=NormalRange(28, 400, 1600, "Made up for this picture"))
    shoot("fluid-bounds.png")

    def shoot_training():
        if ui.trainingBar.value >= 45:
            timer.stop()
            ui.setFolderEdit.text = "pregnancies"  # in place of a temporary folder's path
            runtime.save_panel(widget, scratch / "panel.png")
            ui.trainingGroup.grab().save(str(ROOT / "Resources/fluid-training.png"))
            ui.stopTrainingButton.click()

    timer, ui.trainingGroup.collapsed, ui.stepsBox.value = qt.QTimer(), False, 200
    timer.connect("timeout()", shoot_training)
    timer.start(100)
    ui.trainButton.click()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
