import json
import subprocess
import sys

import numpy as np
import pytest
from makers import ORIENTATIONS, coarse_cases, figures, nifti, nrrd, reoriented, written
from scipy import ndimage
from scipy.special import softmax

from ConformalSegLib import Grid, InputError, Model, Scan, read_cases, read_scan
from ConformalSegLib.inference.external import from_classes
from ConformalSegLib.io.images import read_image, write_image

GRID = Grid.of((9, 26, 22), (3, 1.5, 1.5))
FORMS = {
    "npz": [],
    "labels": [],
    "probabilities": ["--prediction-kind", "probabilities"],
    "logits": ["--prediction-kind", "logits"],
    "other labels": ["--prediction-labels", "core=51,rim=7"],
}


def made_up(seed):
    """A scan, its two nested structures, and an imperfect tool's logits for them."""
    random = np.random.default_rng(seed)
    offsets = (np.indices(GRID.shape).T - np.array(GRID.shape) / 2 + random.uniform(-1, 1, 3)) * GRID.spacing_mm
    depth = random.uniform(8, 11) - np.linalg.norm(offsets, axis=-1).T
    seen = depth + random.normal(0, 0.4) + 3 * ndimage.gaussian_filter(random.standard_normal(GRID.shape), 1.5)
    logits = np.array([0 * seen, 2 * seen - 4, seen], np.float32)
    return Scan(random.random(GRID.shape), GRID), np.uint8([0, 2, 1])[np.digitize(depth, (0, 4))], logits


def tool_file(path, form, logits):
    if form == "npz":
        np.savez(path.with_suffix(".npz"), probabilities=softmax(logits, 0))
        return path.with_suffix(".npz")
    if form == "probabilities":
        return nrrd(path.with_suffix(".nrrd"), softmax(logits, 0), GRID, "vector")
    classes = logits.argmax(0).astype(np.uint8)
    others = np.uint8([0, 51, 7])[classes]
    others[0, 0, 0] = 99
    return nifti(path.with_suffix(".nii"), {"logits": logits, "labels": classes, "other labels": others}[form], GRID)


@pytest.fixture
def calibrated(tmp_path, cli):
    def calibrate(form, *options, patients=19):
        rows = ["patient,image,label,prediction"]
        for seed in range(patients):
            scan, truth, logits = made_up(seed)
            paths = written(tmp_path / f"{seed}.mha", scan), nifti(tmp_path / f"{seed}_gt.nii", truth, GRID)
            rows.append(",".join(map(str, (seed, *paths, tool_file(tmp_path / f"{seed}_tool", form, logits)))))
        (tmp_path / "cases.csv").write_text("\n".join(rows))
        status, message = cli(
            "calibrate", tmp_path / "cases.csv", "--out", tmp_path / form, "--labels", "core=1,rim=2", *options
        )
        return Model.load(tmp_path / form) if status == 0 else message

    return calibrate


@pytest.mark.parametrize("form", FORMS)
def test_each_kind_of_prediction_calibrates_and_covers(calibrated, tmp_path, form):
    model, intervals, masks = calibrated(form, *FORMS[form], patients=49), [], []
    for scan, truth, logits in map(made_up, range(100, 160)):
        result = model.bounds(model.predict(scan, outside=tool_file(tmp_path / "new", form, logits)), 0.8, 0)
        np.testing.assert_array_equal(result.masks[0].segmentation, logits.argmax(0))
        if result.applicable:
            volume, core = result.measurements["core_volume"], truth == 1
            intervals.append(volume.lower <= core.sum() * GRID.voxel_ml <= volume.upper)
            masks.append(
                (result.masks[0].lower["core"] <= core).all() and (core <= result.masks[0].upper["core"]).all()
            )
            assert result.masks[0].upper["core"].sum() < 8 * core.sum()
    assert len(intervals) > 52 and 0.62 < np.mean(intervals) < 0.97 and np.mean(masks) > 0.62


def test_probabilities_and_logits_of_one_tool_give_one_result(calibrated, tmp_path):
    scan, _, logits = made_up(100)
    models = {form: calibrated(form, *FORMS[form]) for form in ("npz", "probabilities", "logits")}
    results = [
        figures(m.bounds(m.predict(scan, outside=tool_file(tmp_path / "new", f, logits)))) for f, m in models.items()
    ]
    np.testing.assert_allclose(results[1:], [results[0]] * 2, rtol=1e-3)


def test_a_hard_masks_bounds_are_margins_in_millimetres(calibrated, tmp_path):
    model, (scan, _, logits) = calibrated("labels"), made_up(100)
    result = model.bounds(model.predict(scan, outside=tool_file(tmp_path / "new", "labels", logits)), leniency=0)
    masks, estimate = result.masks[0], logits.argmax(0) == 1
    inwards, outwards = masks.margins_mm["core"]
    np.testing.assert_array_equal(
        masks.upper["core"], ndimage.distance_transform_edt(~estimate, GRID.spacing_mm) <= outwards + 1e-5
    )
    np.testing.assert_array_equal(
        masks.lower["core"], ndimage.distance_transform_edt(estimate, GRID.spacing_mm) > inwards + 1e-5
    )
    assert outwards > 0 and result.quality is None and f"{outwards:.3g} mm outside" in str(result)


def test_distances_are_finite_for_an_empty_and_for_a_full_mask():
    scores = from_classes(np.ones(GRID.shape, np.uint8), 2, GRID, "").log_odds
    assert (scores[0] == 50).all() and (scores[1] == -50).all()


def test_predict_and_batch_need_no_torch(calibrated, tmp_path):
    calibrated("labels")
    script = "import sys; from ConformalSegLib.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    for arguments in (
        ["calibrate", "cases.csv", "--out", "again"],
        ["predict", "0.mha", "--prediction", "0_tool.nii", "--model", "labels", "--out", "one"],
        ["batch", "cases.csv", "--model", "labels", "--out", "many"],
    ):
        subprocess.run([sys.executable, "-c", script, *arguments], cwd=tmp_path, check=True)
    one, many = (json.loads((tmp_path / name / "result.json").read_text()) for name in ("one", "many/0"))
    assert one["measurements"] == many["measurements"] and "uncertainty.nii.gz" not in one["files"]


def test_nnunets_axis_order_is_taken_from_the_label_map_beside_it(calibrated, tmp_path):
    model, (scan, _, logits) = calibrated("npz"), made_up(100)
    expected = model.predict(scan, outside=tool_file(tmp_path / "new", "npz", logits))
    turned = Scan(*reoriented(scan.voxels, GRID, *ORIENTATIONS[29]))
    with pytest.raises(InputError, match="axis order"):
        model.predict(turned, outside=tmp_path / "new.npz")
    nifti(tmp_path / "new.nii.gz", expected.classes, GRID)
    np.testing.assert_array_equal(
        model.predict(turned, outside=tmp_path / "new.npz").classes,
        reoriented(expected.classes, GRID, *ORIENTATIONS[29])[0],
    )
    nifti(tmp_path / "new.nii.gz", expected.classes[:, ::-1], GRID)
    with pytest.raises(InputError, match="does not match"):
        model.predict(scan, outside=tmp_path / "new.npz")


@pytest.mark.parametrize(
    ("form", "options", "reason"),
    [
        ("logits", [], "holds 3 volumes"),
        ("logits", FORMS["probabilities"], "are no probabilities"),
        ("probabilities", FORMS["logits"], "are no logits"),
        ("labels", FORMS["probabilities"], "like a label map"),
        ("other labels", [], "--prediction-labels"),
        ("labels", ["--prediction-labels", "core=2,rim=1"], "barely overlap"),
        ("labels", ["--model", "phantom"], "do not match the structures"),
    ],
)
def test_the_kind_of_a_prediction_is_never_guessed(calibrated, form, options, reason):
    assert reason in calibrated(form, *options, patients=2)


def test_a_calibration_serves_only_the_predictor_it_was_made_with(calibrated, model, tmp_path):
    outside, scan = calibrated("labels"), made_up(0)[0]
    for call, reason in (
        (lambda: model.predict(scan, outside=tmp_path / "0_tool.nii"), "its own estimates"),
        (lambda: outside.predict(scan), "Give its prediction"),
        (lambda: outside.predict(scan, outside=tool_file(tmp_path / "a", "npz", made_up(0)[2])), "takes label maps"),
    ):
        with pytest.raises(InputError, match=reason):
            call()


def test_masks_cover_for_probabilities_that_are_vote_shares(tmp_path, cli):
    """Three models' votes take four values, so almost every voxel ties with a threshold."""
    cases = coarse_cases(tmp_path, range(7400, 7440), prediction="{}_votes.nii".format)
    for seed in range(7400, 7440):
        label = read_image(tmp_path / f"{seed}_label.nii")
        voters = [np.roll(label.voxels, 1, 1), np.roll(label.voxels, 1, 2), ndimage.grey_dilation(label.voxels, 3)]
        write_image(tmp_path / f"{seed}_votes.nii", np.mean(voters, 0, dtype=np.float32), label.grid)
    assert cli("calibrate", cases, "--out", tmp_path / "m", "--prediction-kind", "probabilities")[0] == 0
    model, held = Model.load(tmp_path / "m"), []
    for case in read_cases(cases).cases:
        (masks,) = model.bounds(model.predict(read_scan(case.image), outside=case.prediction), 0.9, 0).masks
        truth = read_image(case.label).voxels > 0
        if masks.upper:
            held.append((masks.lower["label_1"] <= truth).all() and (truth <= masks.upper["label_1"]).all())
    assert sum(held) >= 37  # the rank of 90% among these 40
