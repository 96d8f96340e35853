"""Every aggregate in the table, through memory, pieces of a hub, SQL and words."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from mrfcm import Database
from mrfcm.dimensions.aggregates import AGGREGATES
from mrfcm.dimensions.bags import collect_bags
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.measures import Contrast, Family, Window
from mrfcm.dimensions.pieces import MeasureAccumulator
from mrfcm.dimensions.pooling import Pooler
from mrfcm.dimensions.steps import Dimension, Field, Step
from mrfcm.dimensions.wording import ABOVE, MISSING, claim, measure_name

START = pd.Timestamp("2020-01-01")
CUTOFFS = START + pd.to_timedelta([40, 0, 7, 100, 7], "D")
SCHEMA = {
    "target": "asked.y",
    "tables": {
        "asked": {"time": "as_of", "foreign_keys": [{"from": "hub_id", "to": "hub.hub_id"}]},
        "hub": {"primary_key": "hub_id"},
        "sales": {
            "time": "day",
            "numeric": ["amount"],
            "categorical": ["kind"],
            "foreign_keys": [{"from": "hub_id", "to": "hub.hub_id"}],
        },
    },
}
STEPS = Step("asked", ("hub_id",), "hub"), Step("sales", ("hub_id",), "hub", down=True)
SALES = Dimension("sales", "asked > hub > sales", "sales", STEPS, single=False)
WINDOWS = Window(10), Window(7, delay=20)
CASES = [(name, period) for name in AGGREGATES for period in (None, *WINDOWS)]
CASES += [(name, days) for name, each in AGGREGATES.items() if each.decays for days in (0.0, 9.0)]


def sales(scale=1.0):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"hub_id": 1, "amount": scale * random.normal(2, 1, 90)})
    rows["kind"] = random.choice(list("abcdefghijklmnop"), 90)
    rows["day"] = START + pd.to_timedelta(random.integers(60, size=90), "D")
    return rows.assign(amount=rows["amount"].mask(rows.index % 7 == 0))


def bags_of(rows):
    asked = {"id": range(5), "hub_id": [1] * 5, "as_of": CUTOFFS, "y": range(5)}
    db = Database.open(
        {"asked": pd.DataFrame(asked), "hub": {"hub_id": [1]}, "sales": rows}, SCHEMA
    )
    return collect_bags(Graph.of(db), SALES, np.arange(5))


def family_of(name, period=None):
    column = {"numbers": "amount", "categories": "kind"}.get(AGGREGATES[name].takes)
    kind = "window" if isinstance(period, Window) else "half_life"
    return Family((name,), (0,), field=column and Field(column), **{kind: period})


PLAIN_SQL = {
    "count": "coalesce(sum(weight * meets), 0)",
    "share": "sum(weight * meets) / sum(weight)",
    "filled": "count(value) / nullif(count(*), 0)",
    "sum": "coalesce(sum(weight * meets * value), 0)",
    "mean": "sum(weight * meets * value) / nullif(sum(weight * meets), 0)",
    "lowest": "min(CASE WHEN meets = 1 THEN value END)",
    "highest": "max(CASE WHEN meets = 1 THEN value END)",
    "spread": "stddev_pop(CASE WHEN meets = 1 THEN value END)",
    "rate": "coalesce(sum(weight * meets), 0) / max(days)",
    "daily": "coalesce(sum(weight * meets * value), 0) / max(days)",
    "gap": "(max(value) - min(value)) / nullif(count(value) - 1, 0)",
    "distinct_rate": "count(DISTINCT value) / max(days)",
    "distinct": "count(DISTINCT value)",
}


@pytest.mark.parametrize("name, period", CASES)
def test_the_formula_agrees_with_plain_sql(name, period):
    rows, family = sales(), family_of(name, period)
    half_life, window = family.half_life, family.window or Window(10**6)
    if family.window and AGGREGATES[name].takes == "categories":  # Windows count days, not kinds.
        family = replace(family, field=Field("day", part="date"))
    if family.window and name == "filled":
        pytest.skip("It is a share of the whole bag.")
    value = family.field.column if family.field else "1"
    age = "date_diff('day', day, $at)"
    weight = {None: "1", 0: f"({age} = min({age}) FILTER ({value} IS NOT NULL) OVER ())::INT"}
    weight = weight.get(half_life, f"pow(0.5, {age} / {half_life})")
    if half_life == 0 and AGGREGATES[name].if_empty == 0:
        weight = "0"  # A count or a total as of the cut-off, by when even the last row has decayed.
    inside = f"{age} > {window.delay} AND {age} <= {window.delay + window.days}"
    query = f"""
        SELECT ({PLAIN_SQL[name]})::DOUBLE FROM (
            SELECT CASE WHEN {inside} THEN {value} END AS value, 1 AS meets,
                CASE WHEN {value} IS NOT NULL AND {inside} THEN {weight} END AS weight,
                least(max({age}) OVER (), {window.days}) AS days
            FROM rows WHERE day < $at)"""
    sql = duckdb.connect(config={"threads": 1})
    sql.register("rows", rows)
    expected = np.array([sql.execute(query, {"at": at}).fetchone()[0] for at in CUTOFFS], float)
    found = Pooler(bags_of(rows)).pool([family])[0]
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    np.testing.assert_equal(found[1], AGGREGATES[name].if_empty)


@pytest.mark.parametrize("scale", [1.0, 1e300])
@pytest.mark.parametrize("name, period", CASES)
def test_a_bag_in_pieces_gives_the_same_as_in_memory(name, period, scale):
    rows, families = sales(scale), [family_of(name, period)]
    if families[0].window and AGGREGATES[name].takes == "categories":
        families = [replace(families[0], field=Field("day", part="date"))]
    families.append(replace(families[0], contrast=Contrast()))
    accumulator = MeasureAccumulator(families)
    for piece in rows[:1], rows[1:50], rows[:0], rows[50:]:
        accumulator.add(bags_of(piece))
    whole = Pooler(bags_of(rows)).pool(families)
    assert np.isfinite(whole[0, 0])
    np.testing.assert_allclose(accumulator.result(), whole, rtol=1e-6)


def test_each_aggregate_has_words_of_its_own():
    dimension, names = SALES, set()
    for name in AGGREGATES:
        measure = family_of(name).measure(0)
        names.add(words := measure_name(measure, dimension))
        assert "sales" in words
        assert measure.field is None or measure.field.column in words
        assert claim(measure, dimension, 3.0, ABOVE).startswith(f"{words} is at least 3")
        assert "sales" in claim(measure, dimension, 3.0, MISSING)
    assert len(names) == len(AGGREGATES)


def test_an_aggregate_that_is_not_in_the_table_is_refused():
    with pytest.raises(ValueError, match="no aggregate 'median'"):
        Family(("median",), (0,))
