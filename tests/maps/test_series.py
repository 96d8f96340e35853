import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from mrfcm import InputError
from mrfcm.learning.learn import learn_map
from mrfcm.maps.series.read import read_series
from mrfcm.maps.series.series import SeriesLayout


def runs_of(given, **layout):
    series = read_series(given, SeriesLayout(**layout))
    assert series.concepts == ("a",)
    return [run.tolist() for run in np.split(series.values[:, 0], np.flatnonzero(series.first)[1:])]


@pytest.mark.parametrize(
    ("text", "runs"),
    [
        ('"Time"\t"a"\n\n0.0\t1\n50.0\t2\n\n0.0\t3\n50.0\t4\n', [[1, 2], [3, 4]]),
        ("a\n1\n2\n\n3\n4\n", [[1, 2], [3, 4]]),
        ("a\n\n1\n\n2\n\n3\n", [[1, 2, 3]]),
        ("Year,a\n2003,3\n2001,1\n2002,2\n", [[1, 2, 3]]),
        ("Year,a\n2001,1\n2002,2\n2004,3\n2005,4\n", [[1, 2], [3, 4]]),
        ("year,a\n2,2\n1,1\n2,4\n1,3\n", [[1, 2], [3, 4]]),
        ("Year;a\n2001;1,5\n2002;2,250\n", [[1.5, 2.25]]),
        (",a\n0,1\n1,2\n2,3\n", [[1, 2, 3]]),
        ("when,a\n2024-01-31,1\n2024-02-29,2\n2024-03-31,3\n2024-05-31,4\n", [[1, 2, 3], [4]]),
        ("date,a\n20240131,1\n20240201,2\n20240202,3\n", [[1, 2, 3]]),
        ("month,a\n202311,1\n202312,2\n202401,3\n", [[1, 2, 3]]),
        ("period,a\n2023-Q4,1\n2024-Q1,2\n2024-Q2,3\n", [[1, 2, 3]]),
        ("month,year,a\n11,2023,1\n12,2023,2\n1,2024,3\n", [[1, 2, 3]]),
        ("country,year,a\nx,1,1\ny,1,3\nx,2,2\ny,2,4\n", [[1, 2], [3, 4]]),
        ("year,month,a\n2023,Nov,1\n2023,Dec,2\n2024,January,3\n", [[1, 2, 3]]),
        ("year,month,day,a\n2024,3,1,3\n2024,2,28,1\n2024,2,29,2\n", [[1, 2, 3]]),
        ("year,a\n2000/01,3\n1998/99,1\n1999/00,2\n", [[1, 2, 3]]),
        ("step,a\nt10,3\nt8,1\nt9,2\n", [[1, 2, 3]]),
        ("Fiscal Year,a\n2003,3\n2002,2\n2001,1\n", [[1, 2, 3]]),
        ("time_index,a\n0,1\n1,2\n2,3\n", [[1, 2, 3]]),
        ("jaar,a\n2003,3\n2002,2\n2001,1\n", [[1, 2, 3]]),
        ("time,a\n0,1\n0.3333,2\n0.6667,3\n1,4\n", [[1, 2, 3, 4]]),
        ("run,a\n1,1\n1,2\n2,3\n2,4\n", [[1, 2], [3, 4]]),
    ],
)
def test_files_are_cut_into_runs_in_time_order(tmp_path, text, runs):
    (tmp_path / "series.csv").write_text(text)
    assert runs_of(tmp_path / "series.csv") == runs


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([2001, 2002, 2003, 2005]),
        pd.Index([2001, 2002, 2003, 2005], name="harvest season"),
        pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-03", "2024-01-09"]),
        pd.PeriodIndex(["2023Q3", "2023Q4", "2024Q1", "2024Q4"], freq="Q"),
        pd.MultiIndex.from_tuples([("x", 1), ("x", 2), ("x", 3), ("y", 4)]),
    ],
)
def test_a_frames_index_is_its_time(index):
    assert runs_of(pd.DataFrame({"a": [1, 2, 3, 4]}, index)) == [[1, 2, 3], [4]]


def test_each_sheet_is_a_series(tmp_path):
    with pd.ExcelWriter(tmp_path / "runs.xlsx", engine="xlsxwriter") as book:
        for name, values in {"one": [1, 2], "two": [3, 4]}.items():
            pd.DataFrame({"a": values}).to_excel(book, sheet_name=name, index=False)
    assert runs_of(tmp_path / "runs.xlsx") == [[1, 2], [3, 4]]


def test_columns_can_be_named():
    frame = pd.DataFrame({"wave": [2, 1, 1, 2], "plot": [7, 7, 8, 8], "a": [2, 1, 3, 4], "z": "?"})
    assert runs_of(frame, time="wave", by="plot", ignore=["z"]) == [[1, 2], [3, 4]]


@pytest.mark.parametrize("name", ["T", "travel time", "index", "id"])
def test_a_concept_is_not_taken_for_the_time_or_a_label(name):
    frame = pd.DataFrame({name: [20.5, 19.0, 23.1, 22.0], "a": [1, 2, 3, 4]})
    assert read_series(frame, SeriesLayout()).concepts == (name, "a")


def test_a_concept_named_time_is_not_silently_sorted_by():
    frame = pd.DataFrame({"Time": 60 * np.random.default_rng(0).random(20), "a": range(20)})
    with pytest.raises(InputError, match="time=False"):
        read_series(frame, SeriesLayout())
    assert read_series(frame, SeriesLayout(time=False)).concepts == ("Time", "a")


@pytest.mark.parametrize("rows", [2, 3, 6])
@pytest.mark.parametrize("name", ["time", "Period", "t", "travel time"])
def test_states_of_a_concept_named_for_time_give_the_true_map(name, rows):
    weights = np.array([[0, 0.5], [-0.8, 0]])
    states = [np.random.default_rng(0).random((12, 2))]
    for _ in range(rows - 1):
        states.append(1 / (1 + np.exp(-states[-1] - states[-1] @ weights)))
    learned = learn_map([pd.DataFrame(run, columns=[name, "cost"]) for run in np.stack(states, 1)])
    assert learned.concepts == [name, "cost"]
    assert learned.weights == pytest.approx(weights, abs=1e-6)


def test_a_clock_that_would_leave_few_steps_must_be_named():
    frame = pd.DataFrame({"time": [0, 1, 2, 4, 8, 16, 32], "a": range(7)})
    with pytest.raises(InputError, match="'time' does not go in even steps"):
        runs_of(frame)
    assert runs_of(frame, time="time") == [[0], [1], [2, 3], [4], [5], [6]]


@pytest.mark.parametrize("labels", [[3, 2, 1, 0], [2, 0, 3, 1], [0, 3, 5, 11]])
def test_row_numbers_left_by_a_sort_do_not_undo_it(labels):
    assert runs_of(pd.DataFrame({"a": [1, 2, 3, 4]}, labels)) == [[1, 2, 3, 4]]


@pytest.mark.parametrize(
    "given",
    [
        {"x": pd.DataFrame({"a": [1, 2]}), "y": pd.DataFrame({"A ": [3, 4]})}.values(),
        [[{"a": 1}, {"a": 2}], [{"a": 3}, {"a": 4}]],
        [{"run": run, "a": a} for run, a in zip("xxyy", [1, 2, 3, 4], strict=True)],
        pd.concat([pd.DataFrame({"a": [1, 2]}), pd.DataFrame({"a": [3, 4]})]),
    ],
)
def test_series_come_in_any_container(given):
    assert runs_of(given) == [[1, 2], [3, 4]]


def test_a_workbooks_notes_and_error_cells_are_told(tmp_path, caplog):
    with xlsxwriter.Workbook(tmp_path / "runs.xlsx") as book:
        sheet = book.add_worksheet("data")
        sheet.write_column("A1", ["a", 1, 2, 3])
        sheet.write_formula("A3", "=1/0", None, "#DIV/0!")
        book.add_worksheet("about").write_column("A1", ["Notes", "From the survey"])
    np.testing.assert_equal(runs_of(tmp_path / "runs.xlsx"), [[1, np.nan, 3]])
    assert "#DIV/0! is read as an empty cell" in caplog.text
    assert "'about' holds no numbers" in caplog.text


def test_words_that_come_and_go_are_not_taken_for_series():
    frame = pd.DataFrame({"year": range(6), "mood": ["low", "high"] * 3, "a": range(6)})
    with pytest.raises(InputError, match="column 'mood', row 1: 'low' is not a number"):
        read_series(frame, SeriesLayout())


def test_series_are_matched_by_column_name():
    first, second = pd.DataFrame({"a": [1], "b": [2]}), pd.DataFrame({"b": [4], "a": [3]})
    assert read_series([first, second], SeriesLayout()).values.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([], "no series"),
        ("absent.csv", "No file absent.csv"),
        (np.arange(5.0), "a row a time"),
        ({"a": [1, 2]}, "at least 2 steps"),
        ({"a": [1, 1, 1]}, "ever changes"),
        ({"a": [1, np.inf, 3]}, "row 2: 'a' is infinite"),
        ({"a": ["1", "2", "x"]}, "column 'a', row 3: 'x' is not a number"),
        ({"a": [1, 2, 3], "b": [None] * 3}, "'b' has no values"),
        ({"year": [1, 2, 2, 3], "a": [1, 2, 3, 4]}, "row 3: its 'year' is that of an earlier row"),
        ({"year": [1, None, 3], "a": [1, 2, 3]}, "row 2 is empty"),
        ({"day": [1, 2, 3], "step": [1, 2, 3], "a": [1, 2, 3]}, "could each be the time"),
        ([pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [1]})], "Series 2 must .* No column 'a'"),
        (np.zeros((3, 5001)), "the limit is 5,000"),
    ],
)
def test_bad_series_are_explained(given, message):
    with pytest.raises(InputError, match=message):
        learn_map(given)
