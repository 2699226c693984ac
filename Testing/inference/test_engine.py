from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from makers import ORIENTATIONS, figures, reoriented, respaced, rotated, small_scan
from scipy import ndimage
from scipy.special import log_softmax, logsumexp

from ConformalSegLib import Grid, InputError, Model, Scan, read_scan
from ConformalSegLib.basics.progress import unwatched
from ConformalSegLib.description import Settings
from ConformalSegLib.inference.batching import ON_A_CPU, ON_A_GPU, Batching
from ConformalSegLib.inference.engine import Engine
from ConformalSegLib.inference.predictor import NetworkPredictor
from ConformalSegLib.inference.sampling import Sampler, log_odds
from ConformalSegLib.io.alignment import placed
from ConformalSegLib.networks import NETWORKS


def predictor(model, device="cpu", dtype=torch.float32, weights=None):
    about = model.description
    return NetworkPredictor(
        weights or model.weights(), about.settings, len(about.structures), about.sha256, torch.device(device), dtype
    )


def test_the_same_scan_gives_the_same_answer_whatever_came_before(model, phantom, prediction):
    torch.manual_seed(123)
    fresh = Model.load("phantom", "cpu")
    fresh.predict(respaced(phantom, (7, 2, 2)))
    again = fresh.predict(phantom)
    np.testing.assert_array_equal(again.log_odds, prediction.log_odds)
    np.testing.assert_array_equal(again.uncertainty, prediction.uncertainty)


def test_every_voxel_has_a_finite_score_and_doubt_lies_at_the_border(prediction):
    assert np.isfinite(prediction.log_odds).all() and len(np.unique(prediction.log_odds[0, 0])) > 100
    border = np.abs(prediction.log_odds[0]) < 1
    assert prediction.uncertainty[border].mean() > 20 * prediction.uncertainty[~border].mean() > 0


def test_log_odds_do_not_saturate():
    logits = np.random.default_rng(0).normal(0, 40, (2, 4, 5, 5))
    expected = np.stack([logits[:, c] - logsumexp(np.delete(logits, c, 1), 1) for c in range(4)], 1)
    odds = log_odds(torch.tensor(log_softmax(logits, 1), dtype=torch.float32))
    np.testing.assert_allclose(odds, expected[:, 1:], rtol=1e-5, atol=1e-4)


def test_samples_give_their_mean_and_the_variance_of_equation_3():
    torch.manual_seed(0)
    network, seen = NETWORKS["tiny-unet"](3).eval(), []
    network.head.register_forward_hook(
        lambda _layer, _inputs, output: seen.extend(torch.pixel_shuffle(output, 2).softmax(1).split(2))
    )
    with torch.no_grad():
        samples = Sampler(network, Settings("tiny-unet", 1, views=1), ON_A_CPU)(50 * torch.randn(2, 3, 16, 16))
    assert len({each.sum(0)[0, 0, 0].item() for each in seen}) == 10
    torch.testing.assert_close(samples.log_probability.exp(), torch.stack(seen).mean(0))
    torch.testing.assert_close(samples.variance, torch.stack(seen).var(0), rtol=1e-2, atol=1e-9)


def test_the_samples_mean_keeps_probabilities_too_small_for_float32():
    torch.manual_seed(0)
    network, seen = NETWORKS["tiny-unet"](3).eval(), []
    network.head.bias.data = torch.tensor([0.0, -60, -140]).repeat_interleave(4)
    network.head.register_forward_hook(lambda _layer, _inputs, output: seen.append(torch.pixel_shuffle(output, 2)))
    with torch.no_grad():
        samples = Sampler(network, Settings("tiny-unet", 1, views=1), Batching(1))(50 * torch.randn(1, 3, 16, 16))
    expected = torch.stack(seen).double().log_softmax(2).logsumexp(0) - np.log(10)
    assert expected[:, 2].max() < -120
    torch.testing.assert_close(samples.log_probability.double(), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", ["tiny-unet", "small-unet", "fast-scnn", "condenseunet"])
def test_a_gpus_one_batch_of_views_and_samples_equals_a_slice_at_a_time(name):
    torch.manual_seed(0)
    network, scan = NETWORKS[name](3), small_scan((3, 20, 16))
    network.export()
    settings, cpu = Settings(name, float(scan.grid.spacing_mm[1]), samples=5, views=3), torch.device("cpu")
    together, apart = (
        Engine(network, settings, 3, cpu, torch.float32, batching).predict(scan, "", unwatched)
        for batching in (ON_A_GPU, Batching(1))
    )
    for field in ("log_odds", "uncertainty", "variance_ml", "appearance"):
        np.testing.assert_allclose(getattr(together, field), getattr(apart, field), rtol=1e-2, atol=1e-4)


def test_all_48_ways_to_store_a_heart_agree(cardiac, heart):
    expected = cardiac.bounds(cardiac.predict(heart, "ED"))
    for order, flips in ORIENTATIONS:
        scan = Scan(*reoriented(heart.voxels, heart.grid, order, flips))
        result = cardiac.bounds(cardiac.predict(scan, "ED"))
        np.testing.assert_allclose(figures(result), figures(expected), rtol=1e-3)
        np.testing.assert_array_equal(
            placed(result.masks[0].upper["RV"], scan.grid, heart.grid), expected.masks[0].upper["RV"]
        )


def test_upper_masks_stay_near_the_heart(cardiac, heart):
    masks = cardiac.bounds(cardiac.predict(heart)).masks[0]
    away_mm = ndimage.distance_transform_edt(~masks.segmentation.any(0), heart.grid.spacing_mm[1:])
    assert all(away_mm[upper.any(0)].max() < 25 for upper in masks.upper.values())


def test_stored_order_and_obliquity_do_not_matter(model, phantom, prediction):
    random = np.random.default_rng(0)
    for index in random.choice(48, 6, replace=False):
        grid = rotated(phantom.grid, random.uniform(-180, 180, 3))
        scan = Scan(*reoriented(phantom.voxels, grid, *ORIENTATIONS[index]))
        result = model.bounds(model.predict(scan))
        np.testing.assert_allclose(figures(result), figures(model.bounds(prediction)))
        np.testing.assert_array_equal(placed(result.masks[0].segmentation, scan.grid, grid), prediction.classes)


def test_volumes_are_true_on_an_unequally_spaced_grid(model, phantom, prediction):
    voxels = phantom.voxels.repeat(2, axis=1)
    finer = model.predict(Scan(voxels, Grid.of(voxels.shape, (7.5, 1.25, 2.5))))
    np.testing.assert_allclose(
        [finer.volume_ml, finer.variance_ml], [prediction.volume_ml, prediction.variance_ml], rtol=0.15
    )
    assert finer.volume_ml == pytest.approx(prediction.volume_ml, rel=0.01)


def test_a_field_of_view_beyond_the_limit_is_refused(model, phantom):
    with pytest.raises(InputError, match="limit of 2560 mm"):
        model.predict(respaced(phantom, (7500, 2500, 2500)))


def test_bfloat16_agrees_with_float32(model, phantom):
    results = [
        model.bounds(predictor(model, dtype=dtype).predict(phantom, unwatched))
        for dtype in (torch.bfloat16, torch.float32)
    ]
    np.testing.assert_allclose(*map(figures, results), rtol=0.005)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_cuda_and_the_cpu_agree_on_every_volume_and_bound(cardiac, heart_files):
    on_gpu, scans = Model.load("cardiac-cine", "cuda"), [read_scan(path) for path in heart_files]
    for predict in (lambda each: each.predict(scans[0]), lambda each: each.predict(scans[1], "ES")):
        results = [each.bounds(predict(each)) for each in (on_gpu, cardiac)]
        assert on_gpu.predictor.device.type == "cuda"
        np.testing.assert_allclose(*map(figures, results), rtol=0.005)
        for side in ("lower", "upper"):
            sizes = [[mask.sum() for mask in getattr(result.masks[0], side).values()] for result in results]
            np.testing.assert_allclose(*sizes, rtol=0.005)


def test_a_gpu_that_cannot_run_gives_way_to_the_cpu_and_says_so(model, phantom, prediction):
    result = model.bounds(predictor(model, "cuda:99").predict(phantom, unwatched))
    assert "so the CPU did" in result.warnings[0]
    np.testing.assert_allclose(figures(result), figures(model.bounds(prediction)))


def test_a_gpu_out_of_memory_gets_smaller_batches_and_then_the_cpu(model, phantom, monkeypatch):
    tried = []

    def engine(*arguments):
        if arguments[3].type == "cuda":
            tried.append(arguments[-1].pixels)
            raise torch.OutOfMemoryError("CUDA out of memory")
        return Engine(*arguments)

    monkeypatch.setattr("ConformalSegLib.inference.predictor.Engine", engine)
    assert "out of memory" in predictor(model, "cuda").predict(phantom, unwatched).notes[0]
    assert tried[:3] == [ON_A_GPU.pixels // share for share in (1, 4, 16)]


def scaled_weights(model, factor):
    """The first block's output grows by the factor."""
    weights = {name: each.float() for name, each in safetensors.torch.load(model.weights()).items()}
    weights["down.0.0.1.weight"] *= factor
    weights["down.0.0.1.bias"] *= factor
    weights["down.0.1.0.weight"] /= factor
    return safetensors.torch.save(weights)


def test_overflow_in_half_precision_is_run_again_in_full(model, phantom):
    small = replace(phantom, voxels=phantom.voxels[10:14], grid=Grid((4, *phantom.grid.shape[1:]), phantom.grid.affine))
    half = predictor(model, dtype=torch.float16, weights=scaled_weights(model, 2**20))
    assert half.predict(small, unwatched).volume_ml == pytest.approx(
        predictor(model).predict(small, unwatched).volume_ml
    )
    assert half.dtype == torch.float32


def test_nan_in_full_precision_is_an_error(model, phantom):
    with pytest.raises(InputError, match="NaN"):
        predictor(model, weights=scaled_weights(model, float("nan"))).predict(phantom, unwatched)
