"""Scores are worked out again from the written file and the raw tables, with pandas alone."""

import math
import operator
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import mrfcm
from mrfcm.datasets.planted import make_planted

SIGNS = {"=": operator.eq, ">": operator.gt, "<=": operator.le}
POOLS = {"mean": "mean", "sum": "sum", "lowest": "min", "highest": "max", "distinct": "nunique"}


def measure(row, frames):
    """One row's measure for every customer."""
    table = frames[row.route.split(" > ")[-1]]
    everyone = pd.Index(frames["customers"]["customer_id"])
    meets = pd.Series(True, table.index)
    for condition in row.where.split(" and ") if pd.notna(row.where) else ():
        column, sign, value = re.fullmatch(r"(.+?) (=|>|<=) (.+)", condition).groups()
        is_text = not pd.api.types.is_numeric_dtype(table[column])
        meets &= SIGNS[sign](table[column], value if is_text else float(value))
    owners = table["customer_id"]
    if row.aggregate in ("count", "share", "filled"):
        pooled = meets.groupby(owners).agg("sum" if row.aggregate == "count" else "mean")
    else:
        columns = row.of.split(" * ")
        values = table[columns].prod(axis=1) if len(columns) > 1 else table[row.of]
        groups = values[meets].groupby(owners)
        pooled = (
            groups.std(ddof=0) if row.aggregate == "spread" else groups.agg(POOLS[row.aggregate])
        )
    empty = 0 if row.aggregate in ("count", "sum", "distinct") else np.nan
    return pooled.reindex(everyone, fill_value=empty).to_numpy(float)


def looked_up(rows, names, value_of):
    """A column for each of `names`. The model holds measures in single precision."""
    value = np.atleast_1d(value_of(SimpleNamespace(**rows[0]))).astype(np.float32)
    at = [row["at"] for row in rows[:-1]]
    known = [np.interp(value, at, [row[name] for row in rows[:-1]]) for name in names]
    return np.where(
        np.isnan(value)[:, None], [rows[-1][name] for name in names], np.transpose(known)
    )


def scores_from(card, value_of):
    names = [name for name in card if name.startswith("points")]
    lines = {}
    for row in card[1:].to_dict("records"):
        column = tuple(names) if np.isnan(row["times"]) else ("times",)
        lines.setdefault(row["line"], {}).setdefault(column, []).append(row)
    return card[names].to_numpy()[0] + sum(
        math.prod(looked_up(rows, columns, value_of) for columns, rows in line.items())
        for line in lines.values()
    )


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_scores_can_be_worked_out_from_the_file_and_the_tables(task, tmp_path):
    planted = make_planted(120, task)
    db = planted.database.ignoring(["regions"])
    model = mrfcm.fit(db, max_measures=40)
    model.scorecard(tmp_path / "card.csv")
    card, known = pd.read_csv(tmp_path / "card.csv"), {}

    def value_of(row):
        if row.measure not in known:
            known[row.measure] = measure(row, planted.frames)
        return known[row.measure]

    np.testing.assert_allclose(scores_from(card, value_of), model.scores(db), atol=1e-5)


def test_a_workbook_with_one_entitys_values_gives_its_score(fitted, tmp_path):
    planted, model = fitted("regression", timed=True)
    model.scorecard(tmp_path / "card.xlsx", planted.database, 7)
    sheets = pd.read_excel(tmp_path / "card.xlsx", sheet_name=None, engine="calamine")
    score = scores_from(sheets["Scorecard"], lambda row: row.value)
    expected = model.scores(planted.database)[6, 0]
    assert score.item() == pytest.approx(expected, abs=1e-5)
    assert sheets["Scorecard"]["earned"].sum() == pytest.approx(expected, abs=1e-5)
    assert "predicted risk" in sheets["How to use"]["step"].iloc[-1]


def test_the_papers_learner_has_no_scorecard(fitted):
    with pytest.raises(mrfcm.InputError, match="no sum of points"):
        fitted(paper=True)[1].scorecard()
