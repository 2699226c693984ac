import json

import pytest

from ConformalSegLib import Clicks, InputError
from ConformalSegLib.io.click_files import read_clicks, write_clicks

CLICKS = Clicks([(1.5, -2, 3), (4, 5, 6)], [(7, 8, 9)])


def point_list(path, points, **fields):
    path.write_text(json.dumps({"markups": [{"type": "Fiducial", "controlPoints": points, **fields}]}))
    return path


def test_clicks_come_back_as_they_were_written(tmp_path):
    write_clicks(tmp_path / "clicks.mrk.json", CLICKS)
    assert read_clicks(tmp_path / "clicks.mrk.json") == CLICKS


def test_labels_are_read_as_people_type_them_and_points_that_were_never_placed_are_left_out(tmp_path):
    points = [
        {"label": "Fluid 1", "position": [-1.5, 2, 3]},
        {"label": " LEAVE_OUT: bladder", "position": [-7, -8, 9]},
        {"label": "F-3", "position": "", "positionStatus": "undefined"},
        {"label": "fluid", "position": [-4, -5, 6]},
    ]
    assert read_clicks(point_list(tmp_path / "a.json", points, coordinateSystem="RAS")) == CLICKS


@pytest.mark.parametrize(
    ("points", "fields", "message"),
    [
        ([{"label": "F-1", "position": [1, 2, 3]}], {}, "labelled 'F-1'"),
        ([{"label": "leave out", "position": [1, 2, 3]}], {}, "at least one click in the fluid"),
        ([{"label": "fluid", "position": [1, 2, 3]}], {"coordinateUnits": "um"}, "in um"),
        ([{"label": "fluid", "position": [1, 2]}], {}, "damaged"),
    ],
)
def test_a_list_that_is_not_plain_is_refused(tmp_path, points, fields, message):
    with pytest.raises(InputError, match=message):
        read_clicks(point_list(tmp_path / "a.json", points, **fields))
