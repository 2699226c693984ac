import numpy as np
import pytest
from makers import small_scan

from ConformalSegLib import Clicks, InputError, read_cases
from ConformalSegLib.anatomy.structures import structures_from
from ConformalSegLib.calibrating.labelled import read_labelled
from ConformalSegLib.calibrating.labelled_set import LabelledSet
from ConformalSegLib.calibrating.site_set import SiteSet

STRUCTURES = structures_from({"wall": 3, "cavity": 300})


@pytest.fixture
def kept(tmp_path):
    return LabelledSet(tmp_path / "our set")


def add(kept, patient, seed, phase=None, origin="independent", structures=STRUCTURES, clicks=None):
    scan = small_scan(seed=seed).with_clicks(clicks)
    truth = (scan.voxels // 400).astype(np.uint8)
    kept.add(patient, origin, scan, phase, truth, structures)
    return scan, truth


def test_a_case_comes_back_as_it_was_added(kept):
    assert kept.cases() == ()
    scan, truth = add(kept, " Ana  Lima ", 0, "ES", "corrected", clicks=Clicks([(1, 2, 3)]))
    ((case, read, classes),) = read_labelled(read_cases(kept.folder).cases, kept.structures, {})
    assert (case.patient, case.phase, case.origin) == ("Ana Lima", "ES", "corrected")
    assert read.fingerprint == scan.fingerprint
    assert read.clicks == scan.clicks
    np.testing.assert_allclose(read.grid.affine, scan.grid.affine, atol=1e-4)
    np.testing.assert_array_equal(classes, truth)


def test_a_scan_that_is_added_again_replaces_its_label_and_a_patients_other_scan_does_not(kept):
    add(kept, "=A1", 0, origin="corrected")
    add(kept, "=a1", 1)
    add(kept, "=A1", 0)
    assert [(case.patient, case.origin) for case in kept.cases()] == [("'=A1", "independent")] * 2


def test_what_would_lose_a_label_or_count_a_patient_twice_is_refused(kept):
    add(kept, "a", 0, "ED")
    with pytest.raises(InputError, match="already in the labelled set, as a ED"):
        add(kept, "b", 0)
    with pytest.raises(InputError, match="another scan as a ED"):
        add(kept, "a", 1, "ED")
    with pytest.raises(InputError, match="holds labels of wall, cavity, not of fluid"):
        add(kept, "b", 1, structures=structures_from({"fluid": 1}))
    with pytest.raises(InputError, match="name or number"):
        add(kept, " ", 1)
    assert len(kept.cases()) == 1


def test_another_case_list_is_never_written_to(kept):
    kept.folder.mkdir()
    (kept.folder / "cases.csv").write_text("patient,image\na,a.nii")
    with pytest.raises(InputError, match="not a labelled set's"):
        add(kept, "b", 0)
    assert [path.name for path in kept.folder.iterdir()] == ["cases.csv"]


def test_a_users_own_rows_columns_and_files_are_kept(kept):
    add(kept, "a", 0)
    table, theirs = kept.folder / "cases.csv", kept.folder / "images/mine.nii.gz"
    header, row = table.read_text().splitlines()
    table.write_text(f"{header},site\n{row},north\nmine,,independent,images/mine.nii.gz,,,south".replace(",", ";"))
    theirs.touch()
    add(kept, "a", 0)
    assert [case.columns["site"] for case in kept.cases()] == ["south", "north"]
    for case in kept.cases():
        kept.remove(case)
    assert kept.cases() == ()
    assert list(kept.folder.glob("*/*")) == [theirs]


@pytest.fixture
def site(tmp_path, model, phantom, prediction):
    """A site's set with one case."""
    site = SiteSet(tmp_path / "site", model.description)
    site.add("a", "corrected", phantom, prediction, prediction.classes)
    return site


def test_a_sites_cases_move_to_the_chosen_folder_and_join_those_that_are_there(site, kept, model):
    kept.add("b", "independent", small_scan(), None, np.zeros((6, 21, 17), np.uint8), model.description.structures)
    site.keep_cases_in(kept.folder)
    assert site.labelled == kept
    assert [case.patient for case in kept.cases()] == ["b", "a"]
    assert all(case.image.exists() and case.label.exists() for case in kept.cases())
    assert not list(site.folder.rglob("*.nii.gz"))


def test_a_folder_that_cannot_take_them_leaves_the_cases_where_they_are(site, kept):
    add(kept, "b", 0)
    with pytest.raises(InputError, match="not of fluid"):
        site.keep_cases_in(kept.folder)
    assert site.labelled.cases()[0].image.exists()


def test_no_case_is_added_while_the_chosen_folder_is_gone(site, kept, phantom, prediction):
    site.keep_cases_in(kept.folder)
    kept.folder.rename(kept.folder.with_name("unplugged"))
    with pytest.raises(InputError, match="which is gone"):
        site.add("a", "corrected", phantom, prediction, prediction.classes)
    assert not kept.folder.exists()
