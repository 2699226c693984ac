import os
import subprocess
from dataclasses import replace

import pytest
from hearts import beating_heart, redrawn

from ConformalSegLib import Review, reviewed
from ConformalSegLib.anatomy.normal_ranges import NormalRanges, measurement_key
from ConformalSegLib.io.results import shown_volumes
from ConformalSegLib.reports.report import report_html


@pytest.mark.parametrize("slices, applicable", [(12, True), (30, False)])
def test_the_fullest_report_prints_on_two_pages(heart_model, tmp_path, slices, applicable):
    cine = beating_heart(shape=(slices, 48, 48), spacing_mm=(120 / slices, 3, 3), frames=3)[0].with_body(184, 95)
    result = heart_model.bounds(heart_model.predict(replace(cine, heart_rate_bpm=70)))
    limits = {measurement_key(name): (100.5, 200.5) for name in result.all_final}
    result = replace(result, normal=NormalRanges(limits, "F", 60, "A long citation. " * 10))
    review = Review().confirming() if applicable else Review().with_correction(0, redrawn(result.final_classes[0]))
    review = review.asking("LV_EF", 35).signed(
        "A long name " * 5, "A long comment, a line of it. ".ljust(82, "x").join("\n" * 12)
    )
    identity = dict.fromkeys(("Patient", "ID", "Study", "Institution", "Scanner"), "A long text " * 6)
    page = report_html(reviewed(result, review), shown_volumes(result, [cine]), "A title", identity)
    (tmp_path / "report.html").write_text(page, "utf-8")
    assert page.count('alt="Slice ') == 2 * slices
    quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    options = [
        *quiet.split(),
        "--disable-component-update",
        "--disable-sync",
        f"--user-data-dir={tmp_path / 'profile'}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    subprocess.run(
        ["chromium", *options, f"--print-to-pdf={tmp_path / 'report.pdf'}", tmp_path / "report.html"],
        check=True,
        capture_output=True,
        timeout=120,
    )
    text = subprocess.check_output(["pdftotext", tmp_path / "report.pdf", "-"], text=True)
    assert text.count("\f") == 2
    assert "medical device" in text.replace("\n", " ")
    assert ("Not applicable" in text) != applicable
    if applicable:  # the last column is not cut off
        assert "({1} to {2})".format(*result.measurements["RV_EDV"].rounded()) in text
