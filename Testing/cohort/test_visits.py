import pytest

from ConformalSegLib import InputError
from ConformalSegLib.cohort.visits import in_time


@pytest.mark.parametrize(
    "visits",
    [
        ["-6", "2.0", "10"],
        ["2023-11-12", "2024-03-01"],
        ["2024-03-01 09:30:00", "2024-03-01T14:00", "2024/3/2"],
        ["02.03.2023", "14.01.2024", "01.02.2024"],
        ["12/1/23", "1/31/24", "2/1/24"],
        ["02/03/2023", "01/02/2024"],
        ["31-Dec-23", "2 January 2024", "Feb 1, 2024"],
    ],
)
def test_numbers_and_dates_are_sorted_though_the_newest_is_listed_first(visits):
    assert in_time(visits[::-1]) == visits


def test_other_visits_keep_their_order():
    assert in_time(["screening", "baseline", "12"]) == ["screening", "baseline", "12"]


def test_dates_that_can_be_read_in_two_orders_are_not_guessed():
    with pytest.raises(InputError, match="the day or the month"):
        in_time(["01/02/2024", "02/01/2024"])
