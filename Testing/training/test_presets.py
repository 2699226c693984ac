import numpy as np
import pytest
import torch
from makers import QUICK_TRAINING, nifti

from ConformalSegLib import Grid, Model, read_scan
from ConformalSegLib.inference.preprocessing import normalised
from ConformalSegLib.phantom import make_phantom


@pytest.fixture
def tiny_cases(tmp_path):
    """Five scans of a few square centimetres, with labels 1 to 3."""
    rows = ["patient,image,label"]
    for seed in range(5):
        voxels = make_phantom(seed, (3, 24, 24), (20, 10, 10))[0].voxels
        for name, values in (("", voxels), ("_label", np.digitize(voxels, (200, 400, 600)).astype(np.uint8))):
            nifti(tmp_path / f"{seed}{name}.nii", values, Grid.of(voxels.shape, (10, 1.5, 1.5)))
        rows.append(f"{seed},{seed}.nii,{seed}_label.nii")
    (tmp_path / "cases.csv").write_text("\n".join(rows))
    return tmp_path / "cases.csv"


def test_the_papers_recipe_runs_five_folds_and_its_pruned_model_trains_on(tiny_cases, tmp_path, cli):
    quick = "--steps", 1, "--batch", 2
    assert cli("train", tiny_cases, "--preset", "condenseunet-acdc", "--out", tmp_path / "model", *quick)[0] == 0
    training = Model.load(tmp_path / "model").description.training
    assert [training.recipe[key] for key in ("pixel_mm", "patch", "optimiser", "schedule")] == [
        1.4,
        128,
        "adam",
        "step",
    ]
    assert training.out_of_fold.patients == len(list(tmp_path.glob("model.training/fold-*-of-5"))) == 5
    assert "Not calibrated" in (tmp_path / "model/README.md").read_text()
    assert cli("train", tiny_cases, "--from", tmp_path / "model", "--out", tmp_path / "tuned", *quick)[0] == 0
    assert Model.load(tmp_path / "tuned").description.settings.scaling == "slice"


def test_the_papers_scaling_puts_each_slices_5th_and_95th_percentile_at_0_and_1(phantom):
    image = normalised(phantom.voxels, phantom.layout, "slice", torch.device("cpu")).numpy()
    assert np.allclose([(image == end).mean((1, 2)) for end in (0, 1)], 0.05, atol=0.005)


def test_the_amniotic_preset_trains_on_phantoms_and_runs_on_real_fetal_stacks(data, phantom_cases, tmp_path, cli):
    """With a small network in place of the U-Net, which takes a CPU many minutes."""
    assert (
        cli("train", phantom_cases, "--preset", "amniotic-fluid", "--out", tmp_path / "model", *QUICK_TRAINING)[0] == 0
    )
    assert cli("calibrate", phantom_cases, "--out", tmp_path / "model")[0] == 0
    model, (scan, fluid) = Model.load(tmp_path / "model"), make_phantom(9000)
    volume = model.bounds(model.predict(scan)).measurements["amniotic_fluid_volume"]
    assert volume.value == pytest.approx(fluid.sum() * scan.grid.voxel_ml, rel=0.3)
    for stack in map(read_scan, data.glob("fetal/*T2w.nii.gz")):
        result = model.bounds(prediction := model.predict(stack))
        assert prediction.classes.shape == stack.grid.shape and np.isfinite(prediction.log_odds).all()
        assert not result.applicable
