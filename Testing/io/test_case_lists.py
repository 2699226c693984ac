import json

import pytest

from ConformalSegLib import InputError, read_cases

CLEAN = """patient,phase,image,label,split,height_cm
Zoë,ED,a/1.nii,a/1_gt.nii,train,171.5
007,ES,b/2.nii,b/2_gt.nii,calibration,
"""


def cases_from(folder, text, encoding="utf-8"):
    (folder / "list.csv").write_bytes(text.encode(encoding))
    return read_cases(folder / "list.csv").cases


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace("171.5", "171,5"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("patient,phase,image", "Patient,PHASE, Image").replace("height_cm", "Height (cm)"),
        CLEAN.replace("\n", "\n\n,,,,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("171.5", "1.715E+02"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("ED", "ed").replace("train", "Train"),
        "Our study, 2026\n\n" + CLEAN,
    ],
)
def test_a_list_as_spreadsheets_save_it_equals_the_clean_one(tmp_path, text):
    clean = cases_from(tmp_path, CLEAN)
    assert [(case.patient, case.image, case.height_cm) for case in clean] == [
        ("Zoë", tmp_path / "a/1.nii", 171.5),
        ("007", tmp_path / "b/2.nii", None),
    ]
    assert cases_from(tmp_path, text) == clean


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (CLEAN.replace("007", "Zoë"), "Zoë in two splits"),
        (CLEAN.replace("007", "ZOË"), "Spell a patient one way"),
        (CLEAN + "007,ES,c.nii,c_gt.nii,calibration,\n", "007 ES twice"),
        (CLEAN.replace("ED", "diastole"), "line 2: The phase is 'diastole'"),
        (CLEAN.replace("calibration", ""), "line 3: The split is ''"),
        (CLEAN.replace("171.5", "tall"), "height_cm is 'tall'"),
        (CLEAN.replace("171.5", "171,5"), "more cells than the header"),
        (CLEAN.replace("a/1.nii", ""), "'image' is empty"),
        (CLEAN.replace("image", "scan"), "no header row"),
        (CLEAN.replace("label", "image"), "two columns"),
        (CLEAN.replace("Zoë", '"Zoë'), "not CSV|empty"),
        (CLEAN.partition("\n")[0], "no cases"),
        ("", "no header row"),
    ],
)
def test_a_list_that_is_wrong_or_ambiguous_is_refused_with_the_cause(tmp_path, text, reason):
    with pytest.raises(InputError, match=reason):
        cases_from(tmp_path, text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_with_the_remedy(tmp_path, encoding):
    with pytest.raises(InputError, match="CSV UTF-8"):
        cases_from(tmp_path, CLEAN, encoding)


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def test_an_acdc_folder(tmp_path):
    touch(
        tmp_path,
        *(f"training/p1/p1_{name}.nii.gz" for name in ("4d", "frame01", "frame01_gt", "frame09", "frame09_gt")),
    )
    (tmp_path / "training/p1/Info.cfg").write_text("ED: 1\nES: 9\nGroup: NOR\nHeight: 184.0\nWeight: 95.0\n")
    found = [(c.patient, c.phase, c.image.name, c.label.name, c.weight_kg) for c in read_cases(tmp_path).cases]
    assert found == [
        ("p1", p, f"p1_frame{n}.nii.gz", f"p1_frame{n}_gt.nii.gz", 95) for p, n in (("ED", "01"), ("ES", "09"))
    ]


@pytest.mark.parametrize(
    ("channel", "labels"), [("", {"0": "background", "1": "Fluid"}), ("_0000", {"background": 0, "Fluid": 1})]
)
def test_a_decathlon_or_nnunet_folder_gets_a_split_by_patient(tmp_path, channel, labels):
    names = [f"p{patient}_frame{frame}" for patient in range(10) for frame in (1, 9)]
    touch(
        tmp_path,
        "imagesTr/._p0.nii.gz",
        *(f"imagesTr/{n}{channel}.nii.gz" for n in names),
        *(f"labelsTr/{n}.nii.gz" for n in names),
    )
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels}))
    cases = read_cases(tmp_path)
    assert cases.labels == {"Fluid": 1}
    assert [len({case.patient for case in cases.labelled(split)}) for split in ("train", "calibration")] == [7, 3]


def test_a_folder_of_scans_and_dicom_folders(tmp_path):
    touch(tmp_path, "a.nii.gz", "b.NRRD", "notes.txt", "c/IM0001", "results/results.csv")
    assert [(case.patient, case.image.name) for case in read_cases(tmp_path).cases] == [
        ("a", "a.nii.gz"),
        ("b", "b.NRRD"),
        ("c", "c"),
    ]


@pytest.mark.parametrize("heading", ["Label origin", "origin_of_label", "Origins", "ORIGIN (label)"])
def test_a_plain_variant_of_a_known_heading_is_understood(tmp_path, heading):
    text = f"Patient ID,Image path,Labels,{heading},Labeled\np,a.nii,a_gt.nii,corrected,LV"
    (case,) = cases_from(tmp_path, text)
    assert (case.patient, case.label.name, case.origin, case.drawn) == ("p", "a_gt.nii", "corrected", ("LV",))


@pytest.mark.parametrize(
    ("heading", "text", "meant"),
    [
        ("orgin", "edited", "origin"),
        ("label orgin", "edited", "origin"),
        ("Herkunft", "Corrected", "origin"),
        ("corrected", "yes", "origin"),
        ("subset", "train", "split"),
        ("spilt", "val", "split"),
        ("when", "ED", "phase"),
        ("predicton", "p.nii", "prediction"),
        ("Height (m)", "1.8", "height_cm"),
        ("weight", "170", "weight_kg"),
        ("gestation age", "28", "gestational_age"),
        ("labeld", "LV", "labelled"),
        ("vist", "2", "visit"),
    ],
)
def test_a_near_miss_of_a_known_column_is_refused_by_name(tmp_path, heading, text, meant):
    with pytest.raises(InputError, match=f"looks like '{meant}'"):
        cases_from(tmp_path, f"patient,image,label,{heading}\np,a.nii,a_gt.nii,{text}")
    assert cases_from(tmp_path, f"patient,image,label,other {heading}\np,a.nii,a_gt.nii,{text}")


def test_other_columns_are_kept_even_where_two_share_a_name(tmp_path):
    names = ["age", "size", "sex", "date", "country_of_origin", "phase_encoding", "label_quality", "note"]
    (case,) = cases_from(tmp_path, f"patient,image,{','.join(names)},Note\np,a.nii,1,2,3,4,5,6,7,8,9")
    assert case.columns == dict(zip([*names, "note_2"], "123456789", strict=True))


def images_and_labels(folder, names):
    touch(folder, *(f"{kind}/{name}.nii.gz" for kind in ("images", "labels") for name in names))
    return read_cases(folder)


@pytest.mark.parametrize(
    "scans",
    [
        ("patient{}_frame01", "patient{}_frame12"),
        ("p{}_ED", "p{}_ES"),
        ("ed_{}", "es_{}"),
        ("sub-{}_ses-1_T2w", "sub-{}_ses-2_T2w"),
        ("case_{}_week20", "case_{}_week32"),
    ],
)
def test_a_patients_scans_in_a_folder_stay_on_one_side_of_the_split(tmp_path, scans):
    cases = images_and_labels(tmp_path, [scan.format(number) for number in range(101, 111) for scan in scans])
    assert [len({case.patient for case in cases.labelled(split)}) for split in ("train", "calibration")] == [7, 3]
    assert len(cases.labelled("calibration")) == 6


@pytest.mark.parametrize("scans", [("p{}_a", "p{}_b"), ("{}-1", "{}-2"), ("p{}a", "p{}b"), ("p_{}", "p_{}_again")])
def test_a_folder_that_cannot_tell_its_patients_asks_for_a_case_list(tmp_path, scans):
    cases = images_and_labels(tmp_path, [scan.format(number) for number in range(10) for scan in scans])
    with pytest.raises(InputError, match=r"are one patient.*Give a case list"):
        cases.labelled("train")


@pytest.mark.parametrize("scans", [["{}"], ["hippocampus_{}"], ["BraTS2021_{}"], ["DCM_{}", "NOR_{}"], ["p{}_sax"]])
def test_a_plain_numbering_is_a_patient_for_each_file(tmp_path, scans):
    cases = images_and_labels(tmp_path, [scan.format(number) for number in range(10) for scan in scans])
    assert len({case.patient for case in cases.labelled()}) == 10 * len(scans)


def test_a_cell_that_r_writes_as_na_is_empty(tmp_path):
    (case,) = cases_from(tmp_path, "patient,image,phase,label,prediction,visit,labelled\nNA,a.nii,NA,NA,NA,NA,NA")
    assert (case.patient, case.phase, case.label, case.prediction) == ("NA", None, None, None)
    assert (case.visit, case.drawn) == ("", ())
