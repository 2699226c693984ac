import json
import math

import numpy as np
import pytest
from makers import beating, figures, nifti, small_scan

from ConformalSegLib import InputError, read_scan
from ConformalSegLib.io.images import read_image
from ConformalSegLib.io.result_json import measurement_json, result_json
from ConformalSegLib.reports import wording

NAMES = [f"{side}_{name}" for side in ("LV", "RV") for name in ("EDV", "ESV", "SV", "EF")] + ["LV_mass"]


@pytest.fixture(scope="module")
def frames(data):
    """A heart that contracts well."""
    return [read_scan(path) for path in sorted(data.glob("acdc/patient063/*_frame??.nii.gz"))]


@pytest.fixture(scope="module")
def pair(cardiac, frames):
    return cardiac.bounds(cardiac.predict_pair(*frames))


def test_a_pair_gives_each_measurement_by_its_formula(cardiac, frames, pair):
    assert list(pair.measurements) == NAMES and not np.isnan(figures(pair)).any()
    value = {name: each.value for name, each in pair.measurements.items()}
    ed = cardiac.bounds(cardiac.predict(frames[0], "ED")).measurements
    assert measurement_json(pair.measurements["LV_EDV"]) == measurement_json(ed["LV_volume"])
    assert value["LV_mass"] == pytest.approx(1.05 * ed["MYO_volume"].value)
    assert value["RV_SV"] == pytest.approx(value["RV_EDV"] - value["RV_ESV"])
    assert value["LV_EF"] == pytest.approx(100 * value["LV_SV"] / value["LV_EDV"])


def test_a_cine_finds_ed_and_es_and_equals_the_pair(frames, pair, tmp_path, cli):
    cine = beating(*frames, weights=(0.5, 0, 0.5, 1))
    path = nifti(tmp_path / "cine.nii.gz", cine.voxels, cine.grid)
    assert (
        cli("predict", path, "--out", tmp_path / "out", "--device", "cpu", "--height-cm", 180, "--weight-kg", 80)[0]
        == 0
    )
    stored = json.loads((tmp_path / "out/result.json").read_text())
    assert stored["cine"]["frames"] == {"ED": 2, "ES": 4} and set(stored["cine"]["chosen_by"].values()) == {"model"}
    for name in NAMES:
        assert stored["measurements"][name] == pytest.approx(result_json(pair)["measurements"][name])
    assert stored["cine"]["volumes_ml"]["LV"][1] == pytest.approx(pair.measurements["LV_EDV"].value)

    indexed, area_m2 = stored["measurements"]["LV_mass_index"], math.sqrt(180 * 80 / 3600)
    assert (indexed["upper"], indexed["unit"]) == (pytest.approx(pair.measurements["LV_mass"].upper / area_m2), "g/m2")
    assert "Mosteller" in str(stored["conventions"]) and "apillary" in str(stored["conventions"])
    every_frame = read_image(tmp_path / "out/segmentation.nii.gz").voxels
    np.testing.assert_array_equal(every_frame[3], read_image(tmp_path / "out/ES/segmentation.nii.gz").voxels)
    assert every_frame.shape == cine.voxels.shape and (tmp_path / "out/ED/LV_upper.nii.gz").exists()


def test_the_user_can_override_a_frame_and_that_is_recorded(cardiac, frames):
    cycle = cardiac.predict(beating(*frames, weights=(0, 0.9, 1)), es_frame=2).cycle
    assert (cycle.frames, cycle.chosen_by) == ({"ED": 1, "ES": 2}, {"ED": "model", "ES": "user"})


def test_swapped_phases_get_no_bounds(cardiac, frames):
    assert "swapped" in wording.verdict(cardiac.bounds(cardiac.predict_pair(*frames[::-1])))


def test_what_is_no_cine_of_a_heart_is_refused(cardiac, model):
    cine, volume = small_scan((3, 6, 21, 17)), small_scan()
    for call, reason in (
        (lambda: model.predict(cine), "measures single volumes"),
        (lambda: cardiac.predict(cine, "ED"), "no one phase"),
        (lambda: cardiac.predict(cine, ed_frame=0), "1 to 3"),
        (lambda: cardiac.predict(volume, es_frame=2), "single volume"),
        (lambda: cardiac.predict_pair(volume, small_scan((7, 21, 17))), "two frames of one cine"),
        (lambda: volume.with_body(1.8, 80), "Check its unit"),
    ):
        with pytest.raises(InputError, match=reason):
            call()


def test_a_cine_without_a_heart_is_not_applicable_and_can_be_written(tmp_path, cli):
    noise = small_scan((3, 8, 64, 64))
    assert cli("predict", nifti(tmp_path / "noise.nii", noise.voxels, noise.grid), "--out", tmp_path / "out")[0] == 0
    assert json.loads((tmp_path / "out/result.json").read_text())["applicable"] is False


def test_a_real_dicom_cine_gets_an_interval(cardiac, sunnybrook):
    result = cardiac.bounds(cardiac.predict(read_scan(sunnybrook)))
    assert result.cycle.frames["ED"] in (17, 18, 19, 20, 1) and 6 <= result.cycle.frames["ES"] <= 10
    assert result.applicable, result.warnings
    assert result.measurements["LV_EF"].lower < 22 < result.measurements["LV_EF"].upper
    lv = result.cycle.volumes_ml[:, 2]
    assert np.abs(np.diff(lv)).max() < 0.4 * np.ptp(lv), "the curve is smooth"
