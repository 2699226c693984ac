"""Save an example of each stored format, made from coarse phantoms, in a new folder beside this file.

Run it once for each release that changes a format, and never again for that folder. Usage: make.py FOLDER
"""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / folder) for folder in (".", "ConformalSeg", "Testing", "Testing/SlicerRuntime")]

from clicking import clicked_cases, clicked_phantom  # noqa: E402
from makers import COARSE, coarse_cases  # noqa: E402
from scipy import ndimage  # noqa: E402

from ConformalSegLib import Model, read_cases, read_scan  # noqa: E402
from ConformalSegLib.calibrating.labelled_set import LabelledSet  # noqa: E402
from ConformalSegLib.calibrating.site_set import SiteSet  # noqa: E402
from ConformalSegLib.cli import main  # noqa: E402
from ConformalSegLib.io.images import read_image, write_image  # noqa: E402
from ConformalSegLib.phantom import make_phantom  # noqa: E402
from ConformalSegLib.training.cache import prepare  # noqa: E402
from ConformalSegLib.training.job import Job  # noqa: E402
from ConformalSegLib.training.recipes import Preset, Recipe  # noqa: E402
from ConformalSegLib.training.run import Training  # noqa: E402

NEW_SEED = 7100


def make_draft(out, scratch):
    """A calibrated draft with one of its results, and a labelled set with a training that has not begun."""
    (scratch / "clicked").mkdir()
    cases = clicked_cases(scratch / "clicked", range(300, 309))
    assert main(["calibrate", str(cases), "--model", "fluid-draft", "--out", str(out / "model")]) == 0
    model, labelled = Model.load(out / "model"), LabelledSet(out / "labelled")
    for seed in range(300, 304):
        scan, fluid = clicked_phantom(seed)
        labelled.add(str(seed), "independent", scan, None, fluid, model.description.structures)
    Job.begin(labelled, replace(model, folder=Path("model")), confidence=0.5, steps=2)
    case = labelled.cases()[0]
    options = [case.image, "--clicks", case.clicks, "--model", out / "model", "--out", out / "result"]
    assert main(["predict", *map(str, options), "--leniency", "0.01"]) == 0


def make_worklist(out, scratch):
    """Two visits, of which one is corrected, with their tables and a comparison."""
    work = shutil.copytree(out / "model", scratch / "visits/model").parent  # so that no path names the repository
    shutil.copy(out / "scan.nii.gz", work)
    (work / "cases.csv").write_text("patient,visit,image\nA,1,scan.nii.gz\nA,2,scan.nii.gz")
    options = [work / "cases.csv", "--model", work / "model", "--out", work / "worklist", "--leniency", "0.01"]
    assert main(["batch", *map(str, options)]) == 0
    options = [work / "worklist/A_2", "--segmentation", out / "bright.nii.gz", "--reader", "A. Reader"]
    assert main(["review", *map(str, options)]) == 0
    shutil.copytree(work / "worklist", out / "worklist")
    assert main(["compare", *map(str, [out / "worklist/A_1", out / "worklist/A_2", "--out", out / "comparison"])]) == 0


def make_allowance(out, scratch):
    """A model with an allowance for other hospitals, and one of its results."""
    (scratch / "elsewhere").mkdir()
    others = coarse_cases(scratch / "elsewhere", range(7500, 7512), site=lambda seed: "a site that draws wider")
    for path in others.parent.glob("*_label.nii"):
        label = read_image(path)
        write_image(path, ndimage.grey_dilation(label.voxels, (1, 2, 2)), label.grid)
    options = [scratch / "cases.csv", "--model", out / "model", "--out", out / "elsewhere-model", "--elsewhere", others]
    assert main(["calibrate", *map(str, options)]) == 0
    options = [out / "scan.nii.gz", "--model", out / "elsewhere-model", "--out", out / "elsewhere-result"]
    assert main(["predict", *map(str, options), "--leniency", "0.01"]) == 0


def make(out, scratch):
    import runtime

    seeds, split = range(7000, 7032), lambda seed: "train" if seed < 7012 else "calibration"
    coarse_cases(scratch, seeds, split=split, prediction="{}_bright.nii".format).rename(scratch / "outside.csv")
    coarse_cases(scratch, seeds, split=split)
    preset = Preset(Recipe(9.0, 32, "tiny-unet", steps=200), {}, one_component=True, synthetic=True)
    cache = prepare(read_cases(scratch / "cases.csv"), scratch / "cache", labels={"fluid": 1})
    Training(cache, preset, scratch / "model", "cpu").final()
    for cases, name, *model in (("cases", "model", "--model", scratch / "model"), ("outside", "outside-model")):
        options = [scratch / f"{cases}.csv", "--out", out / name, "--labels", "fluid=1", *model]
        assert main(["calibrate", *map(str, options)]) == 0

    model, scan = Model.load(out / "model", "cpu"), make_phantom(NEW_SEED, *COARSE)[0]
    write_image(out / "scan.nii.gz", scan.voxels, scan.grid)
    write_image(out / "bright.nii.gz", (scan.voxels > 600).astype("uint8"), scan.grid)
    for name, *more in (("",), ("outside-", "--prediction", out / "bright.nii.gz")):
        options = [out / "scan.nii.gz", "--model", out / f"{name}model", "--out", out / f"{name}result", *more]
        assert main(["predict", *map(str, options), "--leniency", "0.01"]) == 0
    make_allowance(out, scratch)
    make_worklist(out, scratch)
    model.predict(scan).save(out / "prediction.npz", compact=True)
    for seed in range(7200, 7204):
        scan, fluid = make_phantom(seed, *COARSE)
        SiteSet(out / "site", model.description).add(str(seed), "independent", scan, model.predict(scan), fluid)

    make_draft(out / "draft", scratch)

    widget, _view = runtime.start(scratch)
    import slicer

    from ConformalSegApp.scene.scans import add_scan

    widget.logic.run(add_scan(read_scan(out / "scan.nii.gz"), "scan"), out / "model", leniency=0.01)
    assert slicer.mrmlScene.WriteToMRB(str(out / "scene.mrb"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        make(Path(__file__).resolve().parent / sys.argv[1], Path(folder))
