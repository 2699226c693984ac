"""The manual's commands and snippets, on the files that they name. module/test_choices.py runs the console's."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from makers import QUICK_TRAINING, blocks, written

from ConformalSegLib import read_cases
from ConformalSegLib.conformal.methods import INTERVAL_METHODS
from ConformalSegLib.io.images import read_image, write_image
from ConformalSegLib.phantom import make_phantom

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))]


def commands(page):
    parts = (part for block in blocks(page, "sh") for line in block.splitlines() for part in line.split("&&"))
    words = (shlex.split(part, comments=True) for part in parts)
    return [each[1:] for each in words if each and each[0].endswith("conformalseg") and "--scheduler" not in each]


@pytest.fixture(scope="module")
def files(data, heart_files, sunnybrook, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    for name in ("scans", "fetal/images", "fetal/labels"):
        (folder / name).mkdir(parents=True)
    for name, phase in (("heart", 0), ("ed", 0), ("es", 1), ("june_ed", 0), ("june_es", 1), ("scans/heart", 0)):
        shutil.copy(heart_files[phase], folder / f"{name}.nii.gz")
    (folder / "dicom-folder").symlink_to(sunnybrook)

    hearts, rows = read_cases(data / "hearts.csv").labelled("calibration")[:20:2], []
    for case in hearts:
        label, guess = read_image(case.label), folder / f"{case.patient}_nnunet.nii.gz"
        write_image(guess, np.roll(label.voxels, 1, 2), label.grid)
        rows.append([case.patient, case.image, case.label, "train" if case is hearts[0] else "calibration", guess])
    shutil.copy(rows[0][-1], folder / "heart_nnunet.nii.gz")
    for name, columns in (("cases.csv", 4), ("nnunet-cases.csv", 5)):
        table = [["patient", "image", "label", "split", "prediction"], *rows]
        (folder / name).write_text("\n".join(",".join(map(str, row[:columns])) for row in table))

    for seed in range(31):
        scan, fluid = make_phantom(seed, (4, 56, 52), (25, 5, 5))
        written(folder / ("scan.nii.gz" if seed == 30 else f"fetal/images/{seed}.nii.gz"), scan)
        write_image(folder / f"fetal/labels/{seed}.nii.gz", 255 * fluid, scan.grid)
    (folder / "centiles.csv").write_text("weeks,low_ml,high_ml,source\n20,100,900,Made up\n40,200,1800,")
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_every_command_runs(page, files, cli, monkeypatch):
    monkeypatch.chdir(files)
    for command in commands(page):
        budget = (
            [] if command[0] != "train" else ["--steps", 1, "--batch", 2] if "--from" in command else QUICK_TRAINING
        )
        status, message = cli(*command, *budget)
        assert status == 0, (command, message)
    if page == "docs/reading.md":  # its last snippet opens what its commands wrote
        exec(blocks(page, "python")[-1], {})


def test_the_librarys_snippet_runs(files, monkeypatch):
    monkeypatch.chdir(files)
    (snippet,), names = blocks("docs/command-line.md", "python"), {}
    exec(snippet, names)
    assert names["result"].applicable and (files / "result/LV_upper.nii.gz").exists()


def test_the_contributors_new_scale_calibrates_by_its_name(phantom_cases, tmp_path, cli, monkeypatch):
    monkeypatch.setitem(INTERVAL_METHODS, "surface", None)  # taken out again afterwards
    exec(blocks("docs/development.md", "python")[0], {})
    assert cli("calibrate", phantom_cases, "--model", "phantom", "--out", tmp_path / "m", "--scale", "surface")[0] == 0
    assert "--scale surface" in (tmp_path / "m/README.md").read_text()


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
