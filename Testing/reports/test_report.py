import os
import subprocess

import pytest
from makers import beating, respaced

from ConformalSegLib import read_scan, write_result


@pytest.mark.parametrize("applicable", [True, False])
def test_the_fullest_report_prints_on_two_pages(cardiac, heart_files, tmp_path, applicable):
    cine = beating(*map(read_scan, heart_files), weights=(0, 0.5, 1)).with_body(184, 95)
    cine = cine if applicable else respaced(cine, (20, 1.5, 1.5))
    write_result(cardiac.bounds(cardiac.predict(cine)), tmp_path, cine)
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
    assert text.count("\f") <= 2 and "EF" in text and "medical device" in text.replace("\n", " ")
    assert ("Not applicable" in text) != applicable
