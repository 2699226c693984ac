import csv
import shutil

import numpy as np
import pytest
from makers import COARSE, STORED, coarse_cases, figures, nifti, reoriented, respaced, written

from ConformalSegLib import Grid, InputError, Model, Scan, read_cases, read_scan
from ConformalSegLib.calibrating.entries import Entry
from ConformalSegLib.cli import main
from ConformalSegLib.conformal.methods import INTERVAL_METHODS, MASK_METHODS
from ConformalSegLib.io.images import read_image
from ConformalSegLib.model import BUNDLED
from ConformalSegLib.phantom import make_phantom
from ConformalSegLib.reports import wording


def case_list(folder, *cases):
    """From (patient, scan, label voxels)."""
    rows = ["patient,image,label"]
    for number, (patient, scan, label) in enumerate(cases):
        written(folder / f"{number}.nrrd", scan)
        nifti(folder / f"{number}_gt.nii", label, scan.grid)
        rows.append(f"{patient},{number}.nrrd,{number}_gt.nii")
    (folder / "cases.csv").write_text("\n".join(rows))
    return folder / "cases.csv"


@pytest.fixture
def refusal(cli, tmp_path):
    def calibrate(cases, *options):
        status, message = cli("calibrate", cases, "--model", "phantom", "--out", tmp_path / "site", *options)
        assert status == 2 and not (tmp_path / "site").exists()
        return message

    return calibrate


@pytest.mark.parametrize("scale", INTERVAL_METHODS)
def test_a_copy_is_calibrated_on_the_calibration_split(phantom_cases, tmp_path, cli, prediction, scale):
    assert cli("calibrate", phantom_cases, "--model", "phantom", "--out", tmp_path / "site", "--scale", scale)[0] == 0
    result = Model.load(tmp_path / "site").bounds(prediction, 0.8)
    assert (result.model.name, result.calibration_patients) == ("site", 10)
    assert result.calibration.methods.intervals == scale and np.ptp(figures(result)) > 0


@pytest.mark.parametrize("option", ["--scale=thresholded", "--joint"])
def test_a_batch_pairs_ed_and_es_as_predict_does_with_any_method(data, tmp_path, cli, option):
    cases = read_cases(data / "hearts.csv").labelled("calibration")[:8]
    for name, chosen in (("seen", cases[2:]), ("new", cases[:2])):
        rows = (f"\n{case.patient},{case.phase},{case.image},{case.label}" for case in chosen)
        (tmp_path / f"{name}.csv").write_text("patient,phase,image,label" + "".join(rows))
    assert cli("calibrate", tmp_path / "seen.csv", "--out", tmp_path / "site", option)[0] == 0
    site = Model.load(tmp_path / "site")
    result = site.bounds(site.predict_pair(*(read_scan(case.image) for case in cases[:2])), 0.5)
    assert (
        cli("batch", tmp_path / "new.csv", "--model", site.folder, "--confidence", 0.5, "--out", tmp_path / "out")[0]
        == 0
    )
    (row,) = csv.DictReader((tmp_path / "out/patients.csv").read_text().splitlines())
    batched = [[float(row[name + end]) for end in ("", "_lower", "_upper")] for name in result.measurements]
    np.testing.assert_allclose(batched, figures(result), atol=1e-5)
    assert ("all at once" in str(result)) == (option == "--joint")


def test_truth_far_outside_the_crop_counts(model, phantom, prediction):
    truth = prediction.classes.copy()
    truth[0, 0, 0] = 1
    record = Entry.of("p", "independent", phantom, prediction, truth, model.description).record
    assert record.true_ml == pytest.approx(prediction.volume_ml + phantom.grid.voxel_ml, rel=1e-9)
    for name, method in MASK_METHODS.items():
        assert record.scores[name][0, 0, 1] == -next(iter(method.voxel_scores(prediction)))[0, 0, 0] > 0


def test_a_trained_on_scan_is_refused_under_any_name_order_or_scale(tmp_path, refusal):
    scan, fluid = make_phantom(0)
    way = (1, 2, 0), (True, False, True)
    disguised = Scan(*reoriented(scan.voxels * 1000.0, scan.grid, *way))
    message = refusal(case_list(tmp_path, ("new name", disguised, reoriented(fluid, scan.grid, *way)[0])))
    assert "Case new name" in message and "was trained on" in message


def test_one_scan_under_two_names_is_refused(tmp_path, refusal, cli):
    cases = case_list(tmp_path, ("a", *make_phantom(8000)), ("b", *make_phantom(8000)))
    assert "a and b are the same scan" in refusal(cases)
    assert "a and b are the same scan" in cli("prepare", cases, "--out", tmp_path / "cache")[1]


def test_a_second_reading_of_a_scan_counts_as_the_same_patient(tmp_path, cli):
    scan, fluid = make_phantom(8000)
    cases = case_list(tmp_path, ("a", scan, fluid), ("b", scan, fluid | np.roll(fluid, 1, 2)))
    assert cli("calibrate", cases, "--model", "phantom", "--out", tmp_path / "site")[0] == 0
    assert len(Model.load(tmp_path / "site").calibration.patients) == 1


def test_a_patients_frames_count_as_one_patient(tmp_path, cli):
    cases = coarse_cases(tmp_path, range(7400, 7404), phase=lambda seed: ("ED", "ES")[seed % 2])
    cases.write_text(cases.read_text().replace("\n7401,", "\n7400,").replace("\n7403,", "\n7402,"))
    assert cli("calibrate", cases, "--model", STORED / "0.1.0/model", "--out", tmp_path / "site")[0] == 0
    calibration = Model.load(tmp_path / "site").calibration
    assert len(calibration.patients) == calibration.scores.count([None]) == calibration.scores.count(["ED", "ES"]) == 2


def test_a_shifted_label_is_refused_by_case(tmp_path, refusal):
    scan, fluid = make_phantom(8000)
    cases, affine = case_list(tmp_path, ("p17", scan, fluid)), scan.grid.affine.copy()
    affine[0, 3] += 5
    nifti(tmp_path / "0_gt.nii", fluid, Grid(fluid.shape, affine))
    assert "Case p17" in refusal(cases) and "5.00 mm apart" in refusal(cases)


def test_another_label_order_is_refused_until_it_is_mapped(heart_files, tmp_path, cli):
    label = read_image(heart_files[0].with_name("test01_ED_gt.nii.gz")).voxels
    cases = case_list(tmp_path, ("a", read_scan(heart_files[0]), np.uint8([0, 3, 2, 1])[label]))
    status, message = cli("calibrate", cases, "--out", tmp_path / "site")
    assert status == 2 and "What they call RV is mostly LV" in message and "--labels" in message
    assert cli("calibrate", cases, "--out", tmp_path / "site", "--labels", "LV=1,MYO=2,RV=3")[0] == 0


def test_calibrating_on_a_sites_own_protocol_makes_it_applicable(tmp_path, cli, model):
    *site, (new, _) = (make_phantom(seed, (12, 112, 104), (15, 2.5, 2.5)) for seed in range(8000, 8013))
    assert "slice spacing is 15 mm" in wording.verdict(model.bounds(model.predict(new)))
    cases = case_list(tmp_path, *((number, *each) for number, each in enumerate(site)))
    assert cli("calibrate", cases, "--model", "phantom", "--out", tmp_path / "site")[0] == 0
    assert Model.load(tmp_path / "site").bounds(model.predict(new)).applicable
    assert not Model.load(tmp_path / "site").bounds(model.predict(respaced(new, (30, 5, 5)))).applicable


def test_a_folder_serves_whole_unless_the_model_was_trained_on_it(phantom_cases, tmp_path, cli):
    for case in read_cases(phantom_cases).cases[:10]:
        for folder, path in (("imagesTr", case.image), ("labelsTr", case.label)):
            (tmp_path / "set" / folder).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, tmp_path / "set" / folder / case.image.name)
    (tmp_path / "set/dataset.json").write_text('{"labels": {"background": 0, "fluid": 1}}')
    assert cli("calibrate", tmp_path / "set", "--model", "phantom", "--out", tmp_path / "site")[0] == 0
    assert cli("train", tmp_path / "set", "--from", "phantom", "--steps", 1, "--out", tmp_path / "tuned")[0] == 0
    assert cli("calibrate", tmp_path / "set", "--out", tmp_path / "tuned")[0] == 0
    assert [len(Model.load(tmp_path / name).calibration.patients) for name in ("site", "tuned")] == [10, 3]
    assert cli("monitor", tmp_path / "set", "--model", tmp_path / "tuned")[0] == 0

    scan, fluid = make_phantom(0)
    nifti(tmp_path / "set/imagesTr/old.nii.gz", scan.voxels, scan.grid)
    nifti(tmp_path / "set/labelsTr/old.nii.gz", fluid, scan.grid)
    assert "was trained on" in cli("calibrate", tmp_path / "set", "--model", "phantom", "--out", tmp_path / "no")[1]


def test_no_other_model_is_overwritten(phantom_cases, tmp_path, cli):
    other = shutil.copytree(BUNDLED / "phantom", tmp_path / "other")
    assert "already exists" in cli("calibrate", phantom_cases, "--model", "phantom", "--out", other)[1]
    assert "never changed" in cli("calibrate", phantom_cases, "--out", BUNDLED / "phantom")[1]


def test_the_stated_confidence_is_one_that_predict_accepts(tmp_path, capsys):
    cases = coarse_cases(tmp_path, range(7400, 7412), phase=lambda seed: ("ED", "ES")[seed % 2])
    assert main(list(map(str, ["calibrate", cases, "--model", STORED / "0.1.0/model", "--out", tmp_path / "m"]))) == 0
    for text in (capsys.readouterr().out, (tmp_path / "m/README.md").read_text()):
        assert "ED: 6 patients, for intervals up to 85% and masks up to 85%" in text
        assert "No stated phase: too few patients for any bound" in text
        assert "92%" not in text
    model = Model.load(tmp_path / "m")
    model.check(0.85, 0, "ED")
    with pytest.raises(InputError, match="needs 7 calibration patients with ED"):
        model.check(0.86, 0, "ED")


@pytest.mark.parametrize(("patients", "cautioned"), [("abcd", True), ("aabb", False)])
def test_single_scans_of_no_stated_phase_do_not_vouch_for_a_phase(tmp_path, cli, patients, cautioned):
    cases = case_list(tmp_path, *((name, *make_phantom(7400 + n, *COARSE)) for n, name in enumerate(patients)))
    options = "--model", STORED / "0.2.0/model", "--anatomy", "heart", "--out", tmp_path / "site"
    assert cli("calibrate", cases, *options)[0] == 0
    site, scan = Model.load(tmp_path / "site"), read_scan(STORED / "0.2.0/scan.nii.gz")
    assert ("only if those scans were of ES" in str(site.bounds(site.predict(scan, "ES"), 0.5))) == cautioned
    assert "state no phase" not in str(site.bounds(site.predict(scan), 0.5))
