"""Scores are worked out again from the written file and the raw tables, with pandas alone."""

import math
import operator
import re
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import mrfcm
from mrfcm.datasets.planted import make_planted

SIGNS = {"=": operator.eq, ">": operator.gt, "<=": operator.le}
POOLS = {"mean": "mean", "sum": "sum", "lowest": "min", "highest": "max", "distinct": "nunique"}


def measure(row, frames):
    """One row's measure for every entity. Their table comes first, and has its key first."""
    table = frames[row.route.split(" > ")[-1]]
    everyone = pd.Index(next(iter(frames.values())).iloc[:, 0])
    meets = pd.Series(True, table.index)
    for condition in row.where.split(" and ") if pd.notna(row.where) else ():
        column, sign, value = re.fullmatch(r"(.+?) (=|>|<=) (.+)", condition).groups()
        is_text = not pd.api.types.is_numeric_dtype(table[column])
        meets &= SIGNS[sign](table[column], value if is_text else float(value))
        meets = meets[table[column].notna()]
        table = table.loc[meets.index]
    owners = table[everyone.name]
    if row.aggregate in ("count", "share", "filled"):
        pooled = meets.groupby(owners).agg("sum" if row.aggregate == "count" else "mean")
    else:
        values = table[row.of] if row.of in table else table.eval(row.of)
        groups = values[meets].groupby(owners)
        pooled = (
            groups.std(ddof=0) if row.aggregate == "spread" else groups.agg(POOLS[row.aggregate])
        )
    empty = 0 if row.aggregate in ("count", "sum", "distinct") else np.nan
    return pooled.reindex(everyone, fill_value=empty).to_numpy(float)


def looked_up(rows, names, value):
    """A column for each of `names`. The model holds measures in single precision."""
    value, at = np.atleast_1d(value).astype(np.float32), rows["at"][:-1]
    known = [np.interp(value, at, rows[name][:-1]) for name in names]
    return np.where(np.isnan(value)[:, None], rows[names].iloc[-1], np.transpose(known))


def from_table(rows, names, frames):
    """What a line of categories earns."""
    first, points = rows.iloc[0], rows.set_index("bin")[names]
    table, everyone = frames[first.route.split(" > ")[-1]], next(iter(frames.values())).iloc[:, 0]
    cells = table.set_index(everyone.name)[first.of].dropna().astype(str)
    each = (
        points.reindex(cells).fillna(points.loc["any other"]).set_axis(cells.index).groupby(level=0)
    )
    if first["aggregate"] == "total points":
        return (each.sum().reindex(everyone, fill_value=0) + points.iloc[-1]).to_numpy()
    return each.mean().reindex(everyone).fillna(points.iloc[-1]).to_numpy()


def scores_from(card, frames, prefix="points"):
    """Follow the card's instructions."""
    names = [name for name in card if name.startswith(prefix) and "_at_end" not in name]

    def earned(rows, names):
        first = SimpleNamespace(**rows.iloc[0])
        if first.unit == "category":
            return from_table(rows, names, frames)
        own, times = rows[rows["times"].isna()], rows[rows["times"].notna()]
        found = looked_up(own, names, measure(first, frames))
        if len(times):
            second = SimpleNamespace(**times.iloc[0])
            found = found * looked_up(times, ["times"], measure(second, frames))
        return found

    total, states = card[names].to_numpy()[0], Counter()
    for _, rows in card[card["line"] > 0].groupby("line"):
        first = rows.iloc[0]
        if first["aggregate"] == "product":
            total = total + first[names[0]] * math.prod(states[n] for n in first.of.split(" * "))
            continue
        total = total + earned(rows, names)
        if pd.notna(first.get("concept")):
            states[first.concept] = states[first.concept] + earned(rows, ["state"])
    return total


def written(model, tmp_path):
    model.scorecard(tmp_path / "card.csv")
    return pd.read_csv(tmp_path / "card.csv")


@pytest.mark.parametrize(("task", "most"), [("multiclass", None), ("regression", "all")])
def test_scores_can_be_worked_out_from_the_file_and_the_tables(task, most, tmp_path):
    planted = make_planted(40 if most else 120, task)
    db = planted.database.ignoring(["regions", *["orders"] * bool(most)])
    model = mrfcm.fit(db, max_measures=most)
    frames = {"customers": None} | planted.frames
    np.testing.assert_allclose(
        scores_from(written(model, tmp_path), frames), model.scores(db), atol=1e-4
    )


@pytest.mark.parametrize(("target", "doubling"), [("event", 20), ("count", 100), ("product", None)])
def test_look_ups_links_and_products_add_up_in_whole_points_too(shop, target, doubling, tmp_path):
    frames, db, model = shop(target)
    card, scores = written(model, tmp_path), model.scores(db)
    np.testing.assert_allclose(scores_from(card, frames), scores, atol=1e-5)
    scale = (
        doubling / math.log(2)
        if doubling
        else 1 / float(re.search(r"One whole point is (\S+)", card["measure"][0])[1])
    )
    assert (card["whole_points"] % 1 == 0).all()
    errors = scores_from(card, frames, "whole_points") - scale * scores
    assert (
        np.abs(errors).max()
        <= card["line"].nunique() / 2 + 10 * card["bin"].eq("to start with").sum()
    )
    assert model.scorecard(None, db, 7)["earned"].sum() == pytest.approx(scores[7, 0], abs=1e-5)
    assert len(card) < 100


def test_bins_count_the_training_entities_and_their_events(shop):
    frames, _, model = shop("event")
    people, card = frames["people"], model.scorecard()
    ages = card[card["measure"] == "age"][:-1]
    for row in ages.itertuples():
        low, high = re.fullmatch(r"(?:at least )?(\d+)?(?: to )?(?:under (\d+))?", row.bin).groups()
        own = people["y"][people["age"].between(int(low or 0), int(high or 999), "left")]
        assert (row.entities, row.event_rate) == pytest.approx((len(own), own.mean()), rel=1e-5)
    missing = card.query("measure == 'income' and bin == 'missing'").iloc[0]
    own = people["y"][people["income"].isna()]
    assert (missing.entities, missing.event_rate) == pytest.approx((len(own), own.mean()), rel=1e-5)


def test_a_bin_of_few_entities_cannot_be_read_off_or_subtracted_out():
    x = np.r_[np.arange(297) % 3, [np.nan] * 3]
    table = {"x": x, "y": np.nan_to_num(x, nan=40) + np.random.default_rng(0).normal(size=300)}
    card = mrfcm.fit({"t": table}, "t.y", accept=["t.x"]).scorecard()[1:]
    assert card[card["bin"] == "missing"][["entities", "mean_label"]].isna().all(axis=None)
    assert card["entities"].sum() == 300
    assert (card["entities"] * card["mean_label"]).sum() == pytest.approx(table["y"].sum(), 1e-4)


def test_a_workbook_with_one_entitys_values_gives_its_score(fitted, tmp_path):
    planted, model = fitted("regression", timed=True)
    model.scorecard(tmp_path / "card.xlsx", planted.database, 7)
    sheets = pd.read_excel(tmp_path / "card.xlsx", sheet_name=None, engine="calamine")
    expected = model.scores(planted.database)[6, 0]
    assert sheets["Scorecard"]["earned"].sum() == pytest.approx(expected, abs=1e-5)
    assert "predicted risk" in sheets["How to use"]["step"].iloc[-1]


def test_the_papers_learner_has_no_scorecard(fitted):
    with pytest.raises(mrfcm.InputError, match="no sum of points"):
        fitted(paper=True)[1].scorecard()
