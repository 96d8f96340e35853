import datetime as dt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrfcm.cells.dates import to_times
from mrfcm.cells.numbers import CellError, to_numbers

NAN = float("nan")


def instant(*parts):
    return dt.datetime(*parts, tzinfo=dt.UTC).timestamp()


@pytest.mark.parametrize("repeats", [1, 600])
@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1", " 2.5 ", "-3e2", "+4"], [1, 2.5, -300, 4]),
        (["12,5", "1,234", "NA"], [12.5, 1.234, NAN]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["1.234", "2"], [1.234, 2]),
        (["1\u00a0234,5", "1\u202f000"], [1234.5, 1000]),
        (["1'234.5"], [1234.5]),
        (["(12)", "12.5-", "\u22123", "\uff11\uff12"], [-12, -12.5, -3, 12]),
        (["$1,200.50", "-$3", "4"], [1200.5, -3, 4]),
        (["3 kg", "4.5kg"], [3, 4.5]),
        (["12.3%", "5 %"], [0.123, 0.05]),
        (["", None, "n/a", "?", "-", "#DIV/0!", "NaN", "NULL", "1.5"], [NAN] * 8 + [1.5]),
    ],
)
def test_numbers_are_read_as_they_were_meant(cells, numbers, repeats):
    np.testing.assert_array_equal(to_numbers(cells * repeats), numbers * repeats)


@pytest.mark.parametrize(
    ("cells", "row", "cause"),
    [
        (["1", "about 2"], 1, "not a number"),
        (["1.5", "2.5", "3,5"], 2, "not a number"),
        (["5 kg", "6 kg", "7 lb"], 2, "not a number"),
        (["5%", "6%", "7"], 2, "not a number"),
        (["1", "inf"], 1, "not a finite number"),
        (["7", "1,234"], 1, "decimal comma"),
    ],
)
def test_the_cell_that_is_no_number_is_named(cells, row, cause):
    with pytest.raises(CellError, match=f"^cell {row}: .*{cause}") as error:
        to_numbers(cells, where=lambda at: f"cell {at}")
    assert error.value.row == row


def test_a_stated_decimal_mark_settles_the_doubt():
    assert to_numbers(["1,234"], decimal=",").tolist() == [1.234]
    assert to_numbers(["1,234"], decimal=".").tolist() == [1234]
    assert to_numbers(["1.234"], decimal=",").tolist() == [1234]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)))
def test_no_digit_is_lost_under_either_mark(numbers):
    cells = [repr(number) for number in [0.5, *numbers]]
    assert to_numbers(cells).tolist()[1:] == numbers
    assert to_numbers([cell.replace(".", ",") for cell in cells]).tolist()[1:] == numbers


@pytest.mark.parametrize(
    "pattern",
    [
        *("%Y-%m-%d %H:%M:%S", "%Y/%m/%d %H:%M:%S", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p"),
        *("%d.%m.%Y %H:%M:%S", "%d %b %Y %H:%M:%S", "%B %d, %Y %H:%M:%S", "%Y%m%dT%H%M%SZ"),
        *("%a, %d %b %Y %H:%M:%S GMT", "%d-%b-%y %H:%M:%S", "%d%b%Y:%H:%M:%S", "%y%m%d %H:%M:%S"),
    ],
)
@pytest.mark.parametrize("count", [40, 1200])
def test_times_match_the_standard_library(pattern, count):
    start = dt.datetime(1965, 1, 31, tzinfo=dt.UTC)
    times = [start + dt.timedelta(seconds=1_876_543 * step) for step in range(count)]
    read = to_times([time.strftime(pattern) for time in times])
    assert read.tolist() == [time.timestamp() for time in times]


def test_two_digit_years_are_told_from_days_by_their_spread():
    days = [dt.datetime(2020, 1, 1, tzinfo=dt.UTC) + dt.timedelta(7 * week) for week in range(60)]
    for pattern in ("%d/%m/%y", "%y/%m/%d", "%m/%d/%y"):
        read = to_times([day.strftime(pattern) for day in days])
        assert read.tolist() == [day.timestamp() for day in days]


def test_time_zones_are_compared_as_instants():
    cells = ["2024-01-31T12:00:00Z", "2024-01-31 14:00+02:00", "2024-01-31 06:30:00 -0530"]
    assert set(to_times([*cells, "2024-01-31 12:00"])) == {instant(2024, 1, 31, 12)}


def test_dates_that_fit_two_orders_need_one_stated():
    cells = ["01/01/2020", "01/02/2020"]
    with pytest.raises(CellError, match=r"Row 2: '01/02/2020' may have the day or the month"):
        to_times(cells)
    assert to_times(cells, order="dmy")[1] == instant(2020, 2, 1)
    assert to_times(cells, order="mdy")[1] == instant(2020, 1, 2)


@pytest.mark.parametrize("bad", ["2021-02-29", "13/13/2020", "01/31/2020", "2020-01-01 25:00", "x"])
def test_an_impossible_date_is_named(bad):
    with pytest.raises(CellError, match=r"Row 3: .* is not a date"):
        to_times(["30/01/2020", "31/01/2020", bad])


def test_a_column_may_mix_formats():
    cells = ["2024-01-31", "31/01/2024", "Jan 31, 2024", "31 January 2024", "20240131", "31.01.24"]
    assert to_times(cells).tolist() == [instant(2024, 1, 31)] * len(cells)


@pytest.mark.parametrize("mark", ["/", "."])
@pytest.mark.parametrize("at", [1, 2, 3])
def test_one_cell_among_thousands_settles_the_order(mark, at):
    days = [(y, m, d) for y in range(1980, 2020) for m in range(1, 13) for d in range(1, 13)]
    days.insert(at, (2000, 1, 13))
    read = to_times([mark.join(map(str, (m, d, y))) for y, m, d in days])
    assert read.tolist() == [instant(*day) for day in days]
