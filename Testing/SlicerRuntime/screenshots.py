"""Make the pictures in Resources/ from the synthetic sample, with the real panel and Slicer's own slice view."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path[:0] = [str(ROOT), str(ROOT / "ConformalSeg")]

import runtime  # noqa: E402
from PIL import Image  # noqa: E402


def side_by_side(target, *paths):
    pictures = [Image.open(path).convert("RGB") for path in paths]
    sheet = Image.new("RGB", (sum(each.width for each in pictures), max(each.height for each in pictures)), "#efefef")
    for index, picture in enumerate(pictures):
        sheet.paste(picture, (sum(each.width for each in pictures[:index]), 0))
    sheet.save(ROOT / "Resources" / target, optimize=True)


def main(scratch):
    widget, view = runtime.start(scratch)
    from ConformalSegApp.scene import sample

    def shoot(target):
        runtime.save_panel(widget, scratch / "panel.png")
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
        "--window-size=720,460",
    ]
    subprocess.run(
        ["chromium", *options, f"--screenshot={scratch / 'page.png'}", scratch / "report.html"],
        check=True,
        capture_output=True,
    )
    side_by_side("report.png", scratch / "page.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
