"""What the panel saves follows the commands' rule."""

import pytest

from ConformalSegLib import InputError


def test_a_report_replaces_only_an_unchanged_report(reading, tmp_path):
    (mine := tmp_path / "mine.html").write_text("my own page")
    with pytest.raises(InputError, match="not part of an earlier report"):
        reading.save_report(mine)
    assert mine.read_text() == "my own page"

    report = tmp_path / "report.html"
    reading.save_report(report)
    reading.save_report(report)
    report.write_bytes(noted := report.read_bytes().replace(b"</h1>", b"</h1><p>Seen</p>"))
    with pytest.raises(InputError, match="was changed"):
        reading.save_report(report)
    assert report.read_bytes() == noted


def test_saving_leaves_an_edited_mask_alone(reading, tmp_path):
    reading.save(tmp_path)
    (tmp_path / "segmentation.nii.gz").write_bytes(b"edited")
    with pytest.raises(InputError, match="was changed"):
        reading.save(tmp_path)
    assert (tmp_path / "segmentation.nii.gz").read_bytes() == b"edited"
