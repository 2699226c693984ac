"""Make the pictures in Resources/ from synthetic scans, with the real panel and Slicer's own slice view."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path[:0] = [str(ROOT), str(ROOT / "ConformalSeg"), str(ROOT / "Testing")]

import hearts  # noqa: E402
import numpy as np  # noqa: E402
import probes  # noqa: E402
import runtime  # noqa: E402
import slicer  # noqa: E402
from PIL import Image  # noqa: E402

FINE = (12, 96, 96), (10, 1.6, 1.6)  # the heart's shape and spacing


def side_by_side(target, *paths):
    pictures = [Image.open(path).convert("RGB") for path in paths]
    sheet = Image.new("RGB", (sum(each.width for each in pictures), max(each.height for each in pictures)), "#efefef")
    for index, picture in enumerate(pictures):
        sheet.paste(picture, (sum(each.width for each in pictures[:index]), 0))
    sheet.save(ROOT / "Resources" / target, optimize=True)


def main(scratch):
    widget, view = runtime.start(scratch)
    from ConformalSegApp.scene import sample
    from ConformalSegApp.scene.scans import add_scan

    def shoot(target, window=None):
        runtime.save_panel(widget, scratch / "panel.png")
        if window:
            window.grab().save(str(scratch / "panel.png"))
        Image.fromarray(view.picture()).save(scratch / "view.png")
        side_by_side(target, scratch / "panel.png", scratch / "view.png")

    sample.load()
    shoot("start.png")
    widget.ui.applyButton.click()
    widget.ui.leniencySlider.value = 4
    shoot("result.png")
    widget.panel.reading.save_report(scratch / "report.html")
    quiet = [
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    options = [
        *quiet,
        f"--user-data-dir={scratch / 'profile'}",
        *["--no-sandbox"] * (os.geteuid() == 0),
        "--window-size=760,620",
    ]
    subprocess.run(
        ["chromium", *options, f"--screenshot={scratch / 'page.png'}", scratch / "report.html"],
        check=True,
        capture_output=True,
    )
    side_by_side("report.png", scratch / "page.png")

    slicer.mrmlScene.Clear(0)
    model = widget.logic.add_model(hearts.train_heart_model(scratch, *FINE, steps=400))
    widget.panel.inputs.list_models(model)
    add_scan(hearts.beating_heart(hearts.NEW_SEED, *FINE)[0], "SyntheticHeart", model)
    widget.enter()
    widget.ui.applyButton.click()
    widget.ui.leniencySlider.value = 8
    reading = widget.panel.reading
    reading.show_slice(0, 5)
    shoot("heart.png")
    widget.ui.editButton.click()
    cavity = reading.result.final_classes[0] == hearts.LV
    stroke = np.zeros_like(cavity)
    stroke[5] = np.roll(cavity[5], 2, 0)
    probes.paint("LV", stroke)
    shoot("correcting.png", widget.panel.correcting.window)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
