"""A folder of studies, each in the form that it arrived in."""

import csv
import json
import os
import shutil

import numpy as np
import pytest
from makers import COARSE, STORED, dicom, written

from ConformalSegLib import InputError, Model, batch, read_cases
from ConformalSegLib.io.case_files import read_case
from ConformalSegLib.phantom import make_phantom

SCAN = make_phantom(1, *COARSE)[0]


def test_zips_and_names_that_are_not_utf8_are_cases_like_any_other(tmp_path):
    scans, name = tmp_path / "scans", os.fsdecode("Müller".encode("latin-1"))
    dicom(scans / f"{name} 1", SCAN)
    shutil.make_archive(scans / "zipped", "zip", scans / f"{name} 1")
    written(scans / f"{name} 2.nrrd", SCAN)
    (scans / f"{name} 3.nii").write_bytes(b"half a file")
    batch(Model.load(STORED / "0.2.0/model", "cpu"), read_cases(scans).cases, tmp_path / "out")
    with open(tmp_path / "out/results.csv", encoding="utf-8-sig") as table:
        rows = {row["patient"]: row for row in csv.DictReader(table)}
    assert sorted(rows) == [r"M\xfcller 1", r"M\xfcller 2", r"M\xfcller 3", "zipped"]
    assert "damaged" in str(rows[r"M\xfcller 3"])
    results = [json.loads(path.read_bytes()) for path in tmp_path.glob("out/*/result.json")]
    volumes = [result["measurements"]["fluid_volume"]["value"] for result in results]
    np.testing.assert_allclose(volumes, [volumes[0]] * 3, rtol=1e-4)


def test_a_subfolder_of_frames_and_a_disc_are_one_case_each(tmp_path):
    (tmp_path / "cine").mkdir()
    for number in range(5):
        (tmp_path / f"cine/frame{number}.nii").touch()
    assert [case.image for case in read_cases(tmp_path).cases] == [tmp_path / "cine"]
    (tmp_path / "DICOMDIR").touch()
    assert [case.image for case in read_cases(tmp_path).cases] == [tmp_path]


def test_the_folders_of_one_studys_series_are_not_taken_for_patients(tmp_path):
    dicom(tmp_path / "first", SCAN)
    dicom(tmp_path / "second", SCAN, first_series=2, PatientID="another")
    assert len(read_cases(tmp_path).cases) == 2
    added = dicom(tmp_path / "third", SCAN, first_series=3)
    with pytest.raises(InputError, match=r"first and .*third hold parts of one DICOM study"):
        read_cases(tmp_path)
    added[0, 0].rename(tmp_path / "loose")
    with pytest.raises(InputError, match="loose is DICOM, but lies in no study's subfolder"):
        read_cases(tmp_path)


def test_a_study_with_a_mask_beside_it_is_read_as_predict_reads_it(tmp_path):
    dicom(tmp_path / "study", SCAN)
    written(tmp_path / "study/mask.nii", SCAN)
    assert [case.image for case in read_cases(tmp_path).cases] == [tmp_path / "study"]


def test_a_case_with_several_stacks_is_given_a_remedy_that_a_batch_has(tmp_path):
    dicom(tmp_path / "study", SCAN)
    dicom(tmp_path / "study", SCAN, first_series=2, PatientID="another")
    with pytest.raises(InputError, match=r"series 1.*series 2.*a folder of their own"):
        read_case(read_cases(tmp_path).cases[0])
