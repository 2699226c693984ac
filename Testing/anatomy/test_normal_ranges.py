import json
import math

import pytest
from hearts import beating_heart, redrawn
from makers import written

from ConformalSegLib import InputError, Review, batch, read_cases, read_normal_ranges, reopen, reviewed

HEADER = "measurement,sex,age_from,age_to,low,high,source\n"
TABLE = "LV_EF,,,,50,,Made up\nLV_EDV,F,18,59,10,20,\nLV_EDV,F,60,,10,1000,\nLV_EDV,M,18,,900,1000,\n"


def table(tmp_path, rows=TABLE, header=HEADER):
    (tmp_path / "normal.csv").write_text(header + rows, "utf-8")
    return read_normal_ranges(tmp_path / "normal.csv")


@pytest.mark.parametrize(
    "sex, age, limits",
    [
        ("F", 59.9, (10, 20)),
        ("F", 60, (10, 1000)),
        ("M", 18, (900, 1000)),
        ("M", 17, None),
        (None, 40, None),
        ("F", None, None),
    ],
)
def test_a_patient_gets_the_row_of_their_sex_and_age_or_none(tmp_path, sex, age, limits):
    found = table(tmp_path).for_patient(sex, age).limits
    assert found.get("lvedv") == limits
    assert found["lvef"] == (50, math.inf)


def test_a_table_as_people_type_it_reads_the_same(tmp_path):
    plain = table(tmp_path, "LV_EDV_index,F,18,59,55.5,95,Made up\nLV_EF,,,,50,70,\n")
    header = "Measurement;Sex;Age from;Age to;Low;High;Source\n"
    assert table(tmp_path, "LVEDVi;women;18;59;55,5 mL/m²;95;Made up\nlv ef;both;;;50%;70 %;\n", header).for_patient(
        "F", 30
    ) == plain.for_patient("F", 30)


@pytest.mark.parametrize(
    "rows, cause",
    [
        ("LV_EF,,,,0.5,0.7,Made up", "Give it in percent"),
        ("LA_volume,,,,20,70,Made up", "but the measurements are"),
        ("LV_EF,F,40,50,50,70,Made up\nLV_EF,,50,60,50,70,", "two rows for LV_EF at the age of 50"),
        ("LV_EF,,,,70,50,Made up", "line 2: low is 70"),
        ("LV_EF,1,,,50,70,Made up", "line 2: sex is '1'"),
        ("LV_EF,,,,NaN,70,Made up", "leave it empty for no limit"),
        ("LV_EDV,,,,55 mL/m2,95,Made up", "must be LV_EDV_index"),
        ("LV_EF,,,,,,Made up", "Give at least one"),
        ("LV_EF,,,,50,70,", "cites no source"),
    ],
)
def test_a_table_that_could_mislead_is_refused(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        table(tmp_path, rows)


def test_the_models_interval_decides_and_then_the_readers_value(heart_model, tmp_path, cli):
    cine = beating_heart(frames=3)[0]
    scans = [written(tmp_path / f"{frame}.nii", cine.frame(frame)) for frame in (0, 1)]
    plain = heart_model.bounds(heart_model.predict_pair(cine.frame(0), cine.frame(1)))
    table(
        tmp_path,
        f"LV_EDV,F,18,,0,{plain.measurements['LV_EDV'].value + 0.01},Made up\nLV_ESV,F,18,,900,,\nRV_EDV,F,18,,,900,",
    )
    command = [
        "predict",
        *scans,
        "--model",
        heart_model.folder,
        "--normal-ranges",
        tmp_path / "normal.csv",
        "--out",
        tmp_path / "out",
    ]
    assert "--sex" in cli(*command)[1]
    assert cli(*command, "--sex", "f", "--age-years", 40)[0] == 0
    stored = json.loads((tmp_path / "out/result.json").read_text())["normal_ranges"]["measurements"]
    categories = {name: each["category"] for name, each in stored.items()}
    assert categories == {"LV_EDV": "indeterminate", "LV_ESV": "low", "RV_EDV": "normal"}
    assert "Low: LV ESV." in (tmp_path / "out/report.html").read_text()
    result = reopen(tmp_path / "out").result
    assert (
        reviewed(result, Review().with_correction(0, redrawn(result.final_classes[0]))).category_of("LV_EDV") == "high"
    )


def test_a_column_of_units_must_agree_with_the_measurements(tmp_path):
    header = f"Unit,{HEADER}"
    rows = "ml/m²,LVEDVi,,,,55,95,Made up\n(%),LVEF,,,,50,,\n,LV_mass,,,,60,150,\nl/min,LV_CO,,,,4,8 L/min,"
    assert len(table(tmp_path, rows, header).rows) == 4
    for row, cause in (
        ("ml/m2,LV_EDV", "must be LV_EDV_index"),
        ("g/m,LV_mass_index", "in g/m, but LV_mass_index is in g/m2"),
        ("mL,LV_EDV_index", "in mL, but LV_EDV_index is in mL/m2"),
    ):
        with pytest.raises(InputError, match=cause):
            table(tmp_path, f"{row},,,,55,95,Made up", header)


@pytest.mark.parametrize(
    "heading, needed", [("Patient Sex", "sex"), ("PatientAge", "age_years"), ("Age (y)", "age_years")]
)
def test_a_batch_does_not_pass_over_a_column_of_sex_or_age(heart_model, tmp_path, heading, needed):
    (tmp_path / "cases.csv").write_text(f"patient,image,{heading}\np,cine.nii,")
    with pytest.raises(InputError, match=f"go by the column '{needed}'"):
        batch(heart_model, read_cases(tmp_path / "cases.csv").cases, normal_ranges=table(tmp_path))
