import numpy as np
import pandas as pd
import pytest

from mrfcm import InputError
from mrfcm.maps.series.read import read_series
from mrfcm.maps.series.series import SeriesLayout

ROWS = 60
LEVEL = np.random.default_rng(0).normal(50, 10, ROWS).round(3)
MONTHS = pd.date_range("2015-03-01", periods=ROWS, freq="MS")
WEEKS = pd.date_range("2020-06-01", periods=ROWS, freq="7D")
COUNT = np.arange(ROWS)
CLOCKS = {
    "ones": COUNT + 1,
    "fives": 5 * COUNT,
    "halves": COUNT / 2,
    "months": MONTHS.strftime("%Y%m").astype(int),
    "days": MONTHS.strftime("%Y%m%d").astype(int),
    "weeks": WEEKS.strftime("%G%V").astype(int),
    "quarters": 20000 + 10 * (COUNT // 4) + COUNT % 4 + 1,
    "parts of years": (2015 + COUNT / 12).round(2),
    "seconds": (MONTHS - pd.Timestamp("1970")).days * 86400,
    "serial days": (MONTHS - pd.Timestamp("1899-12-30")).days,
    "labels": [f"Welle {at}" for at in COUNT],
    "week labels": WEEKS.strftime("%G-W%V"),
    "month labels": MONTHS.strftime("%YM%m"),
}


def read(given, **layout):
    return read_series(given, SeriesLayout(**layout))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("kind", CLOCKS)
def test_a_clock_of_any_name_puts_the_rows_in_order(tmp_path, kind, order):
    frame = pd.DataFrame({"level": LEVEL, "zx": CLOCKS[kind]})[::order].reset_index(drop=True)
    frame.to_csv(tmp_path / "plain.csv", index=False)
    frame.to_csv(tmp_path / "numbered.csv")
    for given in frame, tmp_path / "plain.csv", tmp_path / "numbered.csv":
        is_ambiguous = order < 0 and kind in ("ones", "fives", "halves")
        series = read(given, time="zx" if is_ambiguous else None)
        assert (series.concepts, series.first.sum()) == (("level",), 1)
        assert series.values[:, 0].tolist() == LEVEL.tolist()


def test_an_empty_cell_does_not_hide_a_clock():
    frame = pd.DataFrame({"level": LEVEL, "zx": np.where(COUNT == 7, np.nan, COUNT)})
    with pytest.raises(InputError, match="'zx', row 8 is empty"):
        read(frame)


def test_a_clock_may_have_gaps():
    series = read(pd.DataFrame({"level": LEVEL, "zx": COUNT}).drop([20, 41]).reset_index(drop=True))
    assert np.flatnonzero(series.first).tolist() == [0, 20, 40]


@pytest.mark.parametrize("by", [["site", "ronde"], ["ronde", "site"]])
def test_each_series_of_a_panel_is_put_in_order(by):
    frame = pd.DataFrame({"site": np.repeat(list("abcdefghijklmno"), 4), "ronde": COUNT % 4})
    frame["ronde"] += 202401
    frame = frame.assign(level=LEVEL).sort_values(by, ascending=[name == "site" for name in by])
    series = read(frame.reset_index(drop=True))
    assert (series.values[:, 0].tolist(), series.first.sum()) == (LEVEL.tolist(), 15)


@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(1).integers(4, size=ROWS),
        COUNT % 2,
        COUNT // 10,
        1000 * 0.99**COUNT,
        2000 - np.random.default_rng(1).poisson(3, ROWS).cumsum(),
        COUNT / ROWS,
        100 + 5 * COUNT,
    ],
)
def test_a_concept_that_trends_or_repeats_is_no_clock(values):
    series = read(pd.DataFrame({"zx": values, "level": LEVEL}))
    assert series.values.tolist() == np.c_[values, LEVEL].tolist()


@pytest.mark.parametrize(
    "columns",
    [
        {"zx": np.random.default_rng(1).permutation(ROWS)},
        {"zx": 1 - COUNT / ROWS},
        {"zx": 900 - 5 * COUNT},
        {"zx": 500 - np.cumsum(1 + (COUNT % 4 == 0))},
        {"zx": COUNT, "left": ROWS - COUNT},
    ],
)
def test_doubt_about_the_order_stops_with_the_choices(columns):
    frame = pd.DataFrame({"level": LEVEL, **columns})
    with pytest.raises(InputError, match='time="zx"'):
        read(frame)
    assert read(frame, time=False).values[:, 0].tolist() == LEVEL.tolist()


@pytest.mark.parametrize("name", ["stock", "days_left", "time remaining"])
@pytest.mark.parametrize("first", [ROWS - 1, ROWS, 500, 45_000])
def test_a_column_that_runs_down_by_ones_does_not_turn_the_rows_round_unasked(name, first):
    frame = pd.DataFrame({"level": LEVEL, name: first - COUNT})
    with pytest.raises(InputError, match=f'time="{name}".*time=False'):
        read(frame)
    assert read(frame, time=False).values.tolist() == frame.to_numpy().tolist()
    assert read(frame, time=name).values[:, 0].tolist() == LEVEL[::-1].tolist()
    assert read(frame.assign(week=COUNT)).concepts == ("level", name)
