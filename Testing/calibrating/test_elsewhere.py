import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from makers import COARSE, STORED, coarse_cases, dicom, figures
from scipy import ndimage
from scored import DESCRIPTION, calibrated_on, entries, without

from ConformalSegLib import InputError, Model, read_cases, read_scan
from ConformalSegLib.anatomy.heart import HEART
from ConformalSegLib.calibrating.coverage import coverage
from ConformalSegLib.calibrating.elsewhere import measure_allowance, read_allowance
from ConformalSegLib.calibrating.entries import score_table
from ConformalSegLib.calibrating.labelled import read_labelled
from ConformalSegLib.calibrating.site_set import SiteSet
from ConformalSegLib.cli import main
from ConformalSegLib.conformal.allowance import Allowance
from ConformalSegLib.conformal.calibration import Basis
from ConformalSegLib.conformal.methods import BASIC_METHODS
from ConformalSegLib.conformal.ranks import UNBOUNDED, exact
from ConformalSegLib.io.images import read_image, write_image
from ConformalSegLib.phantom import make_phantom
from ConformalSegLib.reports import wording

MMS = Path(__file__).parents[1] / "Benchmarks/mms-allowance.json"
LEVEL = exact(0.9)


def of_other_sites(random, patients):
    """Each patient comes from a site of their own, with its own bias and spread."""
    sites = zip(random.normal(0, 1.5, patients), random.uniform(0.8, 2, patients), strict=True)
    return [entry for bias, spread in sites for entry in entries(random, 1, bias=bias, spread=spread)]


def test_new_patients_of_other_sites_are_covered_with_the_allowance_and_not_without():
    random, shares = np.random.default_rng(0), {False: [], True: []}
    for _ in range(10):
        home = entries(random, 19)
        allowance = measure_allowance(calibrated_on(home).calibration.scores, of_other_sites(random, 20), "others")
        model, new = calibrated_on(home, allowance=allowance), of_other_sites(random, 20)
        for same_site, seen in shares.items():
            seen.append([each.covered / each.patients for each in coverage(model, new, 0.9, 0.05, same_site)])
    assert np.mean(shares[False]) >= 0.9
    assert np.mean(shares[False], 0).min() >= 0.84  # each of 16 statements, with a standard error of 0.03
    assert np.mean(shares[True], 0).max() < 0.8


def test_an_allowance_covers_exactly_its_rank_of_the_patients_that_it_was_measured_on():
    random = np.random.default_rng(1)
    home, others = entries(random, 19), entries(random, 30, bias=3)
    allowance = measure_allowance(calibrated_on(home).calibration.scores, others, "others")
    tallies = {each.name: each.covered for each in coverage(calibrated_on(home, allowance=allowance), others, 0.9)}
    assert [tallies[name] for name in ("LV SV", "LV EF", "RV SV", "RV EF")] == [28] * 4


def test_each_end_moves_out_by_the_allowance_times_its_reference():
    home = calibrated_on(entries(np.random.default_rng(2), 19)).calibration.scores
    wide, pair = replace(home, allowance=read_allowance(MMS, home)), home.examples(HEART.phases)[0][0]
    rv_ml, myocardium_ml, lv_ml = pair[0].volume_ml
    expected = {"LV_ESV": 0.027 * lv_ml, "RV_SV": 0.097 * rv_ml, "LV_EF": 7.6, "LV_mass": 0.114 * 1.05 * myocardium_ml}
    expected |= {"LV_volume": 0.07 * pair[1].volume_ml[2], "MYO_volume": 0.114 * pair[1].volume_ml[1]}
    for scans in (pair, pair[1:]):
        for quantity in (each for each in home.quantities([scan.phase for scan in scans]) if each.name in expected):
            moved = np.subtract(wide.interval(quantity, scans, LEVEL), home.interval(quantity, scans, LEVEL))
            assert moved == pytest.approx(np.array([-1, 1]) * expected[quantity.name])
    for leniency, added in ((0.01, [3.8, 2.8, 3.9]), (0.02, [3.2, 2.5, 3.5]), (0.3, [2.3, 2.5, 3.1])):
        moved = wide.mask_limits("ED", LEVEL, leniency) - home.mask_limits("ED", LEVEL, leniency)
        np.testing.assert_allclose(moved.T, [added, added], 1e-5)


def test_masks_that_end_below_90_percent_get_an_allowance_too():
    random = np.random.default_rng(6)
    home = score_table(entries(random, 10), DESCRIPTION, BASIC_METHODS)
    assert not home.gives_masks(["ED"], LEVEL)
    wide = replace(home, allowance=measure_allowance(home, entries(random, 12, bias=4), "others"))
    assert (wide.mask_limits("ED", exact(0.8), 0.05) > home.mask_limits("ED", exact(0.8), 0.05) + 1).all()


def test_a_mask_threshold_of_minus_infinity_counts_as_zero():
    perfect = entries(np.random.default_rng(3), 19)
    for entry in perfect:
        entry.record.scores["nearness"][:] = -UNBOUNDED
    home = calibrated_on(perfect).calibration.scores
    assert replace(home, allowance=read_allowance(MMS, home)).mask_limits("ED", LEVEL, 0)[2] == pytest.approx(3.9)


def test_a_structure_that_no_label_draws_gets_no_allowance_of_its_own():
    random = np.random.default_rng(4)
    home = calibrated_on(entries(random, 19)).calibration.scores
    allowance = measure_allowance(home, without(entries(random, 12, bias=4), "RV"), "ours")
    assert not [key for key in (*allowance.intervals, *allowance.masks) if key.startswith("RV")]
    completed = allowance.completed_by(read_allowance(MMS, home))
    assert completed.intervals["RV_EDV"] == 0.138
    assert completed.intervals["LV_EF"] == allowance.intervals["LV_EF"]
    with pytest.raises(InputError, match="9 from elsewhere"):
        measure_allowance(home, entries(random, 8), "few")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"intervals": {"LV_ef": 0.1}}, "'LV_ef', which this model does not measure"),
        ({"intervals": {"LV_EF": -0.1}}, "negative"),
        ({"masks": {"LV": {"0.05": 2}}}, "does not start at leniency 0"),
        ({"intervals": {}}, "gives no interval's allowance"),
        ({"format": 2}, "newer"),
    ],
)
def test_a_faulty_summary_is_refused(tmp_path, change, reason):
    (tmp_path / "a.json").write_text(json.dumps(json.loads(MMS.read_text()) | change))
    with pytest.raises(InputError, match=reason):
        read_allowance(tmp_path / "a.json", calibrated_on(entries(np.random.default_rng(5), 9)).calibration.scores)


def test_the_bundled_allowance_is_at_least_that_of_mms(cardiac):
    shipped, published = cardiac.calibration.allowance, Allowance.from_json(json.loads(MMS.read_text()))
    assert shipped.joined(published) == shipped
    assert shipped.intervals["LV_ESV"] > published.intervals["LV_ESV"]


@pytest.fixture(scope="module")
def travelled(tmp_path_factory):
    """A model with an allowance from a site that draws one pixel wider."""
    folder = tmp_path_factory.mktemp("elsewhere")
    (folder / "other").mkdir()
    others = coarse_cases(folder / "other", range(7500, 7512), site=lambda seed: "Wideham")
    for path in (folder / "other").glob("*_label.nii"):
        label = read_image(path)
        write_image(path, ndimage.grey_dilation(label.voxels, (1, 2, 2)), label.grid)
    home = coarse_cases(folder, range(7400, 7420))
    command = ["calibrate", home, "--model", STORED / "0.2.0/model", "--out", folder / "model", "--elsewhere", others]
    assert main(list(map(str, command))) == 0
    return folder / "model"


def test_the_model_keeps_only_a_summary_and_where_it_came_from(travelled):
    assert "from 12 patients of Wideham" in (travelled / "README.md").read_text()
    assert len(Model.load(travelled).calibration.patients) == 20
    assert '"7500' not in (travelled / "calibration.json").read_text()


def test_every_road_widens_by_default_and_says_so(travelled, tmp_path, capsys):
    (tmp_path / "scans").mkdir()
    scan, widths = shutil.copy(STORED / "0.2.0/scan.nii.gz", tmp_path / "scans"), []
    for options, words in (([], "hecked at other hospitals"), (["--same-site"], "for the calibration's hospital")):
        for command in (
            ["predict", scan, "--out", tmp_path / "one"],
            ["batch", tmp_path / "scans", "--out", tmp_path / "many"],
        ):
            assert main(list(map(str, [*command, "--model", travelled, *options]))) == 0
        stored = json.loads((tmp_path / "one/result.json").read_text())
        (row,) = csv.DictReader((tmp_path / "many/results.csv").read_text().splitlines())
        page = (tmp_path / "one/report.html").read_text().replace("&#x27;", "'")
        assert all(words in text for text in (capsys.readouterr().out, stored["basis"], row["basis"], page))
        volume = stored["measurements"]["fluid_volume"]
        assert float(row["fluid_volume_upper"]) == pytest.approx(volume["upper"])
        widths.append([volume["upper"] - volume["lower"], read_image(tmp_path / "one/fluid_upper.nii.gz").voxels.sum()])
    assert (np.array(widths[0]) > widths[1]).all()


def test_a_model_without_an_allowance_says_whose_hospital_its_bounds_are_for(model, prediction):
    assert "These bounds are for the calibration's hospital" in str(model.bounds(prediction))


def test_a_sites_own_calibration_has_the_allowance_only_for_other_scanners(travelled, tmp_path, capsys):
    ours = {"Manufacturer": "Acme", "ManufacturerModelName": "One", "DeviceSerialNumber": "17"}
    rows = ["patient,image,label"]
    for seed in range(7600, 7610):
        scan, fluid = make_phantom(seed, *COARSE)
        dicom(tmp_path / str(seed), scan, **ours)
        write_image(tmp_path / f"{seed}.nii", fluid, scan.grid)
        rows.append(f"{seed},{seed},{seed}.nii")
    (tmp_path / "cases.csv").write_text("\n".join(rows))
    assert (
        main(list(map(str, ["calibrate", tmp_path / "cases.csv", "--model", travelled, "--out", tmp_path / "m"]))) == 0
    )
    assert "mL, in place of" in capsys.readouterr().out
    site, scan = Model.load(tmp_path / "m"), read_scan(STORED / "0.2.0/scan.nii.gz")

    def result_on(name, same_site=False, **tags):
        dicom(tmp_path / name, scan, **ours | tags)
        return site.bounds(site.predict(read_scan(tmp_path / name)), same_site=same_site)

    own = result_on("own")
    assert "Guaranteed at your hospital" in str(own)
    assert "Guaranteed at your hospital" in str(site.bounds(site.predict(scan)))
    assert "Guaranteed at your hospital" in str(result_on("anonymised", DeviceSerialNumber=""))
    for name, tags in {"model": {"ManufacturerModelName": "Two"}, "twin": {"DeviceSerialNumber": "18"}}.items():
        other = result_on(name, **tags)
        assert "Checked at other hospitals" in str(other)
        assert "a scanner that the calibration never saw" in str(other)
        assert np.ptp(figures(other)) > np.ptp(figures(own))
    np.testing.assert_array_equal(figures(result_on("vouched", True, DeviceSerialNumber="18")), figures(own))


def test_the_home_patients_cannot_stand_for_elsewhere(travelled, tmp_path, cli):
    cases = travelled.with_name("cases.csv")
    assert (
        "other patients"
        in cli("calibrate", cases, "--model", travelled, "--out", tmp_path / "m", "--elsewhere", cases)[1]
    )


def test_labels_that_lack_structures_must_say_so_and_neither_train_nor_calibrate(heart_model, tmp_path, cli):
    from hearts import LV, heart_cases

    cases = heart_cases(tmp_path, range(100, 103), labelled=lambda seed: "lv")
    for path in tmp_path.glob("*_label.nii"):
        label = read_image(path)
        write_image(path, label.voxels * (label.voxels == LV), label.grid)
    assert "draws only lv" in cli("calibrate", cases, "--model", heart_model.folder, "--out", tmp_path / "m")[1]
    assert cli("evaluate", cases, "--model", heart_model.folder, "--out", tmp_path / "out")[0] == 0
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert metrics["mean_dice"] > 0.85
    assert {row["statement"].split()[0] for row in metrics["own_calibration"]} == {"LV"}
    assert "draws only lv" in cli("train", cases, "--from", heart_model.folder, "--out", tmp_path / "m")[1]
    cases.write_text(cases.read_text().replace(",labelled", "").replace(",lv", ""))
    assert "Case 100 ED: The label has no RV and no MYO" in cli("monitor", cases, "--model", heart_model.folder)[1]


def test_a_refusal_says_that_it_is_about_the_other_hospitals_list(travelled, tmp_path, cli):
    others = coarse_cases(tmp_path, [777])
    label = read_image(tmp_path / "777_label.nii")
    write_image(tmp_path / "777_label.nii", 2 * label.voxels, label.grid)
    (tmp_path / "home").mkdir()
    home = coarse_cases(tmp_path / "home", [778])
    message = cli("calibrate", home, "--model", travelled, "--out", tmp_path / "m", "--elsewhere", others)[1]
    assert f"In --elsewhere {others}: Case 777" in message
    assert "--labels does not apply" in message


def basis_of(folder):
    model = Model.load(folder)
    return model.bounds(model.predict(read_scan(STORED / "0.2.0/scan.nii.gz")), 0.5).basis


@pytest.mark.parametrize(
    ("sites", "basis"), [(("Here", "HERE"), Basis.YOUR_HOSPITAL), (("Here", "There"), Basis.OTHER_HOSPITALS)]
)
def test_only_patients_of_one_site_give_a_guarantee_there(travelled, tmp_path, capsys, sites, basis):
    cases = coarse_cases(tmp_path, range(7600, 7609), site=lambda seed: sites[seed % 2])
    assert main(list(map(str, ["calibrate", cases, "--model", travelled, "--out", tmp_path / "m"]))) == 0
    assert ("guaranteed at your hospital" in capsys.readouterr().out) == (basis is Basis.YOUR_HOSPITAL)
    assert basis_of(tmp_path / "m") is basis


def test_a_sites_set_that_names_several_sites_keeps_the_allowance(travelled, tmp_path):
    model = Model.load(travelled)
    site, cases = SiteSet(tmp_path / "site", model.description), read_cases(coarse_cases(tmp_path, [7600, 7601]))
    for case, scan, truth in read_labelled(cases.cases, model.description.structures, {}):
        site.add(case.patient, case.origin, scan, model.predict(scan), truth)
    assert basis_of(site.calibrate(model, tmp_path / "own", "independent").folder) is Basis.YOUR_HOSPITAL
    listed = site.labelled.folder / "cases.csv"
    rows = zip(listed.read_text("utf-8").splitlines(), ("site", "Here", "There"), strict=True)
    listed.write_text("\n".join(map(",".join, rows)), "utf-8")
    assert basis_of(site.calibrate(model, tmp_path / "pooled", "independent").folder) is Basis.OTHER_HOSPITALS


def test_calibrating_again_on_the_models_own_patients_keeps_the_allowance(travelled, tmp_path, cli):
    cases = coarse_cases(tmp_path, [7400, 7401, 7600])
    assert cli("calibrate", cases, "--model", travelled, "--out", tmp_path / "m", "--joint")[0] == 0
    assert basis_of(tmp_path / "m") is Basis.OTHER_HOSPITALS


def test_corrected_labels_are_not_said_to_guarantee_intervals(travelled, tmp_path, capsys):
    cases = coarse_cases(tmp_path, range(7600, 7609), origin=lambda seed: "corrected")
    assert main(list(map(str, ["calibrate", cases, "--model", travelled, "--out", tmp_path / "m", "--corrected"]))) == 0
    assert "guaranteed" not in capsys.readouterr().out
    assert basis_of(tmp_path / "m") is Basis.HOME_HOSPITAL


def test_masks_that_have_no_allowance_are_named(travelled):
    model = Model.load(travelled)
    prediction = model.predict(read_scan(STORED / "0.2.0/scan.nii.gz"))
    assert "not widened" not in wording.basis(model.bounds(prediction))
    calibration = replace(model.calibration, allowance=replace(model.calibration.allowance, masks={}))
    result = replace(model, calibration=calibration).bounds(prediction)
    assert "the fluid masks, whose bounds are not widened" in wording.basis(result)


def test_more_patients_of_the_home_site_cannot_stand_for_elsewhere(travelled, tmp_path, cli):
    (tmp_path / "more").mkdir()
    home = coarse_cases(tmp_path, [7600], site=lambda seed: "Here")
    more = coarse_cases(tmp_path / "more", [7601], site=lambda seed: "here")
    message = cli("calibrate", home, "--model", travelled, "--out", tmp_path / "m", "--elsewhere", more)[1]
    assert "The site 'here' is the calibration's too" in message
