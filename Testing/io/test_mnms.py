import numpy as np
import pytest
from hearts import beating_heart

from ConformalSegLib import InputError, read_cases
from ConformalSegLib.anatomy.heart import ACDC_LABELS
from ConformalSegLib.anatomy.structures import structures_from
from ConformalSegLib.calibrating.labelled import read_labelled
from ConformalSegLib.io.images import write_image

TABLE = "211230_M&Ms_Dataset_information_diagnosis_opendataset.csv"
PLACES = {"A0S9V9": "Training/Labeled", "B1G9J3": "Validation", "C8J7L5": "Testing", "D1H6U2": "Training/Unlabeled"}
THEIR_VALUES = np.array([0, 3, 2, 1], np.float32)
ED, ES = 0, 4


@pytest.fixture(scope="module")
def hearts():
    return {code: beating_heart(seed) for seed, code in enumerate(PLACES)}


@pytest.fixture
def mnms(tmp_path, hearts):
    rows = [",External code,VendorName,Vendor,Centre,ED,ES,Age,Pathology,Sex,Height,Weight"]
    for number, (code, (cine, classes)) in enumerate(hearts.items()):
        (folder := tmp_path / PLACES[code] / code).mkdir(parents=True)
        drawn = np.zeros(classes.shape, np.float32)
        drawn[[ED, ES]] = THEIR_VALUES[classes[[ED, ES]]]
        write_image(folder / f"{code}_sa.nii.gz", cine.voxels, cine.grid)
        write_image(folder / f"{code}_sa_gt.nii.gz", drawn, cine.grid)
        rows.append(f"{number},{code},Siemens,A,{number + 1},{ED},{ES},67,HCM,M,,88.0")
    (tmp_path / TABLE).write_text("\n".join(rows))
    return tmp_path


def labelled(folder):
    cases = read_cases(folder)
    return list(read_labelled(cases.labelled(), structures_from(ACDC_LABELS), cases.labels))


def test_mnms_gives_the_two_drawn_frames_with_the_ventricles_in_our_order(mnms, hearts):
    read = labelled(mnms)
    assert {(case.patient, case.columns["site"]) for case, _, _ in read} == {
        ("A0S9V9", "1"),
        ("B1G9J3", "2"),
        ("C8J7L5", "3"),
    }
    assert [case.phase for case, _, _ in read] == ["ED", "ES"] * 3
    for case, scan, truth in read:
        (cine, classes), frame = hearts[case.patient], ED if case.phase == "ED" else ES
        np.testing.assert_array_equal(scan.voxels, cine.voxels[frame])
        np.testing.assert_array_equal(truth, classes[frame])


@pytest.mark.parametrize("part", ["Testing", "Training", "Training/Labeled"])
def test_a_part_of_mnms_finds_the_table_above_it(mnms, part):
    assert [case.frame for case in read_cases(mnms / part).cases] == [ED + 1, ES + 1]


def test_a_frame_that_is_not_drawn_is_refused_with_those_that_are(mnms):
    (mnms / TABLE).write_text((mnms / TABLE).read_text().replace(f",{ES},67", ",7,67"))
    with pytest.raises(InputError, match=r"C8J7L5 ES.*nothing in frame 8.*\[1, 5\]"):
        labelled(mnms)


def test_mnms_without_its_table_asks_for_it(mnms):
    (mnms / TABLE).unlink()
    with pytest.raises(InputError, match="lacks its table"):
        read_cases(mnms)


def test_the_second_challenge(tmp_path, hearts):
    cine, classes = hearts["A0S9V9"]
    (folder := tmp_path / "dataset/007").mkdir(parents=True)
    for phase, frame in (("ED", ED), ("ES", ES)):
        write_image(folder / f"007_SA_{phase}.nii.gz", cine.voxels[frame], cine.grid)
        write_image(folder / f"007_SA_{phase}_gt.nii.gz", THEIR_VALUES[classes[frame]], cine.grid)
        (folder / f"007_LA_{phase}.nii.gz").touch()
    (tmp_path / "dataset_information.csv").write_text("SUBJECT_CODE,DISEASE,VENDOR\r\n7,NOR,SIEMENS\r\n,,\r\n")
    read = labelled(tmp_path)
    assert [(str(case), case.columns["vendor"]) for case, _, _ in read] == [
        ("007 ED", "SIEMENS"),
        ("007 ES", "SIEMENS"),
    ]
    np.testing.assert_array_equal(read[1][2], classes[ES])
    assert read_cases(tmp_path).is_pooled
