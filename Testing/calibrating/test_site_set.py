from dataclasses import replace

import pytest
from makers import COARSE, STORED, coarse_cases
from scipy import ndimage

from ConformalSegLib import InputError, Model, read_cases, write_result
from ConformalSegLib.calibrating.coverage import coverage
from ConformalSegLib.calibrating.site_set import SiteSet
from ConformalSegLib.cli import main
from ConformalSegLib.conformal.masks import MaskMethod
from ConformalSegLib.conformal.methods import MASK_METHODS, Methods
from ConformalSegLib.io.images import write_image
from ConformalSegLib.phantom import make_phantom
from ConformalSegLib.scan import Acquisition


@pytest.fixture(scope="module")
def wider(model):
    """Patients of a site that draws two pixels wider: name, scan, prediction and label."""
    cases = [make_phantom(seed) for seed in range(6000, 6030)]
    return [
        (f"p{n}", scan, model.predict(scan), ndimage.grey_dilation(fluid, (1, 5, 5)))
        for n, (scan, fluid) in enumerate(cases)
    ]


@pytest.fixture
def site(model, tmp_path):
    return SiteSet(tmp_path / "site", model.description)


def add(site, cases, origin="independent"):
    for patient, *rest in cases:
        site.add(patient, origin, *rest)


def test_a_shift_is_flagged_and_the_sites_calibration_restores_coverage(site, model, wider, tmp_path):
    add(site, wider[:15])
    (before,) = coverage(model, site.entries(), 0.8)
    assert before.shortfall and before.covered < 4
    local = site.calibrate(model, tmp_path / "local", "independent")
    assert coverage(local, site.entries(), 0.8) == [], "its own patients say nothing about it"
    add(site, wider[15:])
    (after,) = coverage(local, site.entries(), 0.8)
    assert not after.shortfall and after.covered >= 0.55 * after.patients >= 6
    assert not any(b'"p1' in path.read_bytes() for path in local.folder.glob("*.json"))
    with pytest.raises(InputError, match="already exists"):
        site.calibrate(local, local.folder, "independent")


def test_a_patient_counts_once_and_can_be_removed(site, model, wider):
    first, second, third = (case[1:] for case in wider[:3])
    site.add("Ann", "independent", *first)
    site.add(" ann ", "independent", *second)
    assert [(entry.patient, entry.fingerprint) for entry in site.entries()] == [("Ann", second[0].fingerprint)]
    for phase, (scan, _, truth) in (("ED", first), ("ES", third)):
        site.add("Ann", "independent", scan, model.predict(scan, phase), truth)
    assert [entry.record.phase for entry in site.entries()] == ["ED", "ES"]
    with pytest.raises(InputError, match="already in the set, as Ann"):
        site.add("Bob", "independent", *first)
    site.remove(first[0].fingerprint)
    assert [entry.record.phase for entry in site.entries()] == ["ES"]


def test_what_would_shrink_the_intervals_is_refused(site, model, wider):
    _, scan, prediction, _ = wider[0]
    with pytest.raises(InputError, match="own estimate"):
        site.add("a", "independent", scan, prediction, prediction.classes)
    trained, fluid = make_phantom(0)
    with pytest.raises(InputError, match="was trained on"):
        site.add("a", "independent", trained, model.predict(trained), fluid)


def test_corrected_labels_are_a_separate_kind_that_says_so_everywhere(site, model, wider, tmp_path, cli):
    add(site, wider[:4], "corrected")
    add(site, wider[4:6])
    assert len(site.calibrate(model, tmp_path / "plain", "independent").calibration.patients) == 2
    local = site.calibrate(model, tmp_path / "reviewed", "corrected")
    _, scan, prediction, _ = wider[0]
    result = local.bounds(prediction, 0.6)
    write_result(result, tmp_path / "one", scan)
    (tmp_path / "scans").mkdir()
    write_image(tmp_path / "scans/a.nii", scan.voxels, scan.grid)
    assert (
        cli("batch", tmp_path / "scans", "--model", local.folder, "--confidence", 0.6, "--out", tmp_path / "many")[0]
        == 0
    )
    texts = [
        (tmp_path / name).read_text()
        for name in ("one/result.json", "one/report.html", "many/results.csv", "reviewed/README.md")
    ]
    assert all("agreement with your reviewers" in text for text in (str(result).splitlines()[0], *texts))
    assert "expert" not in texts[1]


def test_the_command_line_takes_each_labels_origin_from_the_list(phantom_cases, tmp_path, cli):
    rows = [
        f"{c.patient},{c.image},{c.label},{'Corrected' if n < 3 else 'independent'}"
        for n, c in enumerate(read_cases(phantom_cases).cases[:5])
    ]
    (tmp_path / "cases.csv").write_text("\n".join(["patient,image,label,origin", *rows]))
    for name, options, expected in (("a", [], (2, "independent")), ("b", ["--corrected"], (3, "corrected"))):
        assert (
            cli("calibrate", tmp_path / "cases.csv", "--model", "phantom", "--out", tmp_path / name, *options)[0] == 0
        )
        calibration = Model.load(tmp_path / name).calibration
        assert (len(calibration.patients), calibration.origin) == expected


def test_monitor_flags_a_shortfall_from_a_case_list(wider, tmp_path, capsys):
    for patient, scan, _, label in wider[:10]:
        write_image(tmp_path / f"{patient}.nii", scan.voxels, scan.grid)
        write_image(tmp_path / f"{patient}_gt.nii", label, scan.grid)
    (tmp_path / "cases.csv").write_text(
        "patient,image,label\n" + "".join(f"p{n},p{n}.nii,p{n}_gt.nii\n" for n in range(10))
    )
    assert main(["monitor", str(tmp_path / "cases.csv"), "--model", "phantom"]) == 0
    assert "TOO FEW" in capsys.readouterr().out


@pytest.fixture
def coarse(tmp_path):
    """A model with the default methods, and a function that adds new patients to a site's set."""
    model = Model.load(STORED / "0.2.0/model", "cpu")

    def add_patients(site, seeds):
        for seed in seeds:
            scan, fluid = make_phantom(seed, *COARSE)
            site.add(str(seed), "independent", scan, model.predict(scan), fluid)

    return model, add_patients


def test_a_new_mask_method_leaves_a_sites_earlier_cases_usable(coarse, tmp_path, cli, monkeypatch, caplog):
    model, add_patients = coarse
    site = SiteSet(tmp_path / "site", model.description)
    add_patients(site, range(7400, 7403))
    monkeypatch.setitem(MASK_METHODS, "doubled", MaskMethod(lambda prediction: 2 * prediction.log_odds, sides=1))
    cases = coarse_cases(tmp_path, range(7410, 7420))
    assert cli("calibrate", cases, "--model", model.folder, "--masks", "doubled", "--out", tmp_path / "new")[0] == 0
    new = Model.load(tmp_path / "new")
    add_patients(site, [7403])
    assert [tally.patients for tally in coverage(new, site.entries(), 0.9, 0.05)] == [4, 1]
    assert site.calibrate(new, tmp_path / "local", "independent").calibration.methods == Methods("doubt", "log-odds")
    assert "7400, 7401, 7402" in caplog.text


def test_cases_of_format_1_change_a_sites_methods_only_with_a_word(tmp_path, cli, caplog):
    saved, cases = STORED / "0.1.0", coarse_cases(tmp_path, range(7410, 7420))
    assert cli("calibrate", cases, "--model", saved / "model", "--out", tmp_path / "new")[0] == 0
    model = Model.load(tmp_path / "new")
    SiteSet(saved / "site", model.description).calibrate(model, tmp_path / "local", "independent")
    assert "uses --scale variance --masks log-odds in place of --scale doubt --masks nearness" in caplog.text


def test_a_sites_labels_serve_new_weights_until_they_are_removed(coarse, tmp_path):
    new, older = coarse[0], Model.load(STORED / "0.1.0/model", "cpu")
    before, site = (SiteSet(tmp_path / "site", each.description) for each in (older, new))
    fresh = SiteSet(tmp_path / "fresh", new.description)
    for seed in range(7400, 7403):
        scan, fluid = make_phantom(seed, *COARSE)
        scan = replace(scan, acquisition=Acquisition("Acme One 3 T"))
        before.add(str(seed), "independent", scan, older.predict(scan), fluid)
        fresh.add(str(seed), "independent", scan, new.predict(scan), fluid)
    assert (len(site.entries()), len(site.unscored())) == (0, 3)
    label = site.unscored()[0].label
    hidden = label.rename(tmp_path / "hidden")
    with pytest.raises(InputError, match=r"1 of 3 cases could not be scored\. Case 7400"):
        site.score_again(new)
    hidden.rename(label)
    site.score_again(new)
    assert not site.unscored()
    assert {e.patient: e.to_json() for e in site.entries()} == {e.patient: e.to_json() for e in fresh.entries()}
    site.remove(site.entries()[-1].fingerprint)
    assert [case.patient for case in read_cases(site.labelled.folder).cases] == ["7401", "7402"]
    assert len(list(site.labelled.folder.glob("*/*.nii.gz"))) == 4


def test_no_scan_of_a_patient_whom_the_model_trained_on_is_scored(coarse, tmp_path):
    model = coarse[0]
    (first, first_label), (second, second_label) = (make_phantom(seed, *COARSE) for seed in (7400, 7401))
    data = replace(model.description.data, scans=frozenset({first.fingerprint}))
    site = SiteSet(tmp_path, replace(model.description, data=data))
    for scan, phase, label in ((first, "ED", first_label), (second, "ES", second_label)):
        site.labelled.add("Ann", "independent", scan, phase, label, model.description.structures)
    assert not site.unscored()
    with pytest.raises(InputError, match="trained on another scan of ann"):
        site.add("ann", "independent", second, model.predict(second), second_label)


def test_a_case_that_is_removed_or_relabelled_leaves_no_score_with_another_model(coarse, tmp_path):
    (new, add_patients), older = coarse, Model.load(STORED / "0.1.0/model", "cpu")
    site, other = (SiteSet(tmp_path, each.description) for each in (new, older))
    add_patients(site, range(7400, 7403))
    other.score_again(older)
    add_patients(site, [7400])
    scan, fluid = make_phantom(7401, *COARSE)
    site.add("7401", "corrected", scan, new.predict(scan), fluid)
    site.remove(make_phantom(7402, *COARSE)[0].fingerprint)
    assert [entry.patient for entry in other.entries()] == ["7400"]
    assert [(case.patient, case.origin) for case in other.unscored()] == [("7401", "corrected")]
