"""Pooling against plain SQL, which expands every join, on random schemas."""

from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mrfcm import Database
from mrfcm.dimensions import bags
from mrfcm.dimensions.bags import collect_bags
from mrfcm.dimensions.candidates import propose
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.measures import list_measures
from mrfcm.dimensions.paths import find_dimensions
from mrfcm.dimensions.pooling import Pooler

START = pd.Timestamp("2020-01-01")


def random_database(seed, timed):
    """Two to four tables, with diamonds, self-references, empty keys and orphans."""
    random = np.random.default_rng(seed)
    sizes = random.integers(8, 30, random.integers(2, 5))
    frames, tables = {}, {}

    def holes(values):
        return pd.Series(values).mask(random.random(len(values)) < 0.15)

    for i, size in enumerate(sizes):
        frames[f"t{i}"] = pd.DataFrame(
            {
                "id": random.permutation(size),
                "x": holes(random.normal(size=size).round(1)),
                "z": random.integers(4, size=size),
                "c": holes(random.choice(["a", "b", "c"], size)),
            }
        )
        tables[f"t{i}"] = {"primary_key": "id", "foreign_keys": [], "time": False}
        tables[f"t{i}"] |= {"numeric": ["x", "z"], "categorical": ["c"], "undirected": False}
        if timed:
            frames[f"t{i}"]["day"] = START + pd.to_timedelta(random.integers(9, size=size), "D")
            tables[f"t{i}"]["time"] = "day"
    pairs = [random.permutation([i, random.integers(i)]) for i in range(1, len(sizes))]
    for n, (child, parent) in enumerate([*pairs, *random.integers(len(sizes), size=(2, 2))]):
        keys = random.integers(sizes[parent] + 1, size=sizes[child])
        frames[f"t{child}"][f"k{n}"] = holes(keys).astype("Int64")
        tables[f"t{child}"]["foreign_keys"].append({"from": f"k{n}", "to": f"t{parent}.id"})
    frames["t0"]["y"] = random.normal(size=sizes[0])
    return frames, Database.open(frames, {"target": "t0.y", "tables": tables})


def walks_sql(dimension, measure, timed, keys):
    """One row for each walk of each entity, with the measure's value, condition and age."""
    joins, last, latest = ["t0 AS s"], "s", []
    for i, step in enumerate(dimension.steps):
        child, parent = (f"s{i}", last) if step.down else (last, f"s{i}")
        on, last = f"{child}.{step.key[0]} = {parent}.id", f"s{i}"
        climbing = i < len(dimension.climb)
        on += f" AND {last}.day {'<=' if climbing else '<'} s.day" if timed else ""
        joins.append(f"JOIN {step.table} AS {last} ON {on}")
        latest += [] if climbing else [f"{last}.day"]
    steps = list(latest)

    def value(field):
        row = last
        for step in field.via:
            name = f"w{len(joins)}"
            on = f"{row}.{step.key[0]} = {name}.id" + (f" AND {name}.day < s.day" if timed else "")
            joins.append(f"LEFT JOIN {step.parent} AS {name} ON {on}")
            latest.append(f"{name}.day")
            row = name
        if field.counted:
            count = f"SELECT count(*) FROM {field.counted.child} n WHERE n.{field.counted.key[0]}"
            return f"CASE WHEN {row}.id IS NOT NULL THEN ({count} = {row}.id) END"
        cell = f"{row}.{field.column}"
        return {
            "": f"{cell} / CASE WHEN {row}.{field.over} > 0 THEN {row}.{field.over} END"
            if field.over
            else cell,
            "date": cell,
            "lag": f"date_diff('day', {last}.{field.since}, {cell})",
            "age": f"date_diff('day', {cell}, s.day)",
            "days": f"date_diff('day', DATE '1970-01-01', {cell})",
            "month": f"month({cell})",
            "weekday": f"isodow({cell})",
            "hour": f"hour({cell})",
        }[field.part]

    tests = []
    for each in measure.where:
        cell = value(each.field)
        bounds = [f"{cell} = '{each.level}'"] if each.level else []
        bounds += [] if each.above is None else [f"{cell} > {each.above}::DOUBLE"]
        bounds += [] if each.up_to is None else [f"{cell} <= {each.up_to}::DOUBLE"]
        tests.append(f"({' AND '.join(bounds)})::INT")  # a product is null if any part is
    number = " * ".join(value(field) for field in (measure.field, measure.times) if field) or "1"
    age = f"date_diff('day', greatest({', '.join(latest)}), s.day)" if timed and latest else "0"
    columns = f"s.id, {number} AS v, {' * '.join(tests) or 1} AS hit, {age} AS age"
    arrived = f"date_diff('day', greatest({', '.join(steps)}), s.day)" if timed and steps else "0"
    match, same = dimension.match, "true"
    if match:
        same = f"{last}.{match.column} = s.{match.own} AND s.{match.own} IS NOT NULL"
        parent = next((key.parent for key in keys if key.key == (match.own,)), None)
        same += f" AND s.{match.own} IN (SELECT id FROM {parent})" if parent else ""
    return f"SELECT {columns}, {arrived} AS arrived FROM {' '.join(joins)} WHERE {same}"


def measure_sql(dimension, measure, timed, keys):
    weight = "1" if measure.half_life is None else f"pow(0.5, age / {measure.half_life})"
    if measure.half_life == 0:
        weight = "(age = min(age) FILTER (known) OVER (PARTITION BY id))::INT"
    length = measure.window.days if measure.window else 10**6
    days = f"CASE WHEN count(arrived) > 0 THEN least(max(arrived), {length}) END"
    taken = "FILTER (known AND hit = 1)"
    result = {
        "count": f"coalesce(sum(w) {taken}, 0)",
        "share": "sum(w * hit) FILTER (known) / sum(w) FILTER (known)",
        "filled": "count(v) / nullif(count(w), 0)",
        "sum": f"coalesce(sum(w * v) {taken}, 0)",
        "mean": f"sum(w * v) {taken} / sum(w) {taken}",
        "lowest": f"min(v) {taken}",
        "highest": f"max(v) {taken}",
        "spread": "stddev_pop(v)",
        "distinct": f"count(DISTINCT v) {taken}",
        "rate": f"coalesce(sum(w) {taken}, 0) / {days}",
        "daily": f"coalesce(sum(w * v) {taken}, 0) / {days}",
        "gap": "(max(v) - min(v)) / nullif(count(v) - 1, 0)",
        "distinct_rate": f"count(DISTINCT v) / {days}",
    }[measure.aggregate.name]
    return f"""
        WITH walks AS ({walks_sql(dimension, measure, timed, keys)}),
        marked AS (SELECT *, v IS NOT NULL AND hit IS NOT NULL AND age <= {length} AS known
             FROM walks),
        weighted AS (SELECT *, {weight} AS w FROM marked)
        SELECT id, ({result})::DOUBLE AS result FROM t0 LEFT JOIN weighted USING (id) GROUP BY id"""


def in_sql(sql, entities, db, dimension, measure, timed):
    def pooled(measure):
        query = measure_sql(dimension, measure, timed, list(Graph.of(db).steps_up("t0")))
        return sql.sql(query).df().set_index("id")["result"][entities["id"]].to_numpy()

    if measure.contrast is None:
        return pooled(measure)
    top, bottom = pooled(measure), pooled(replace(measure, window=None, half_life=None))
    if measure.contrast.own:
        top, bottom = entities[measure.contrast.own.column].to_numpy(float), top
    return top / np.where(bottom > 0, bottom, np.nan)


@settings(max_examples=14)
@given(seed=st.integers(0, 10**6), timed=st.booleans())
def test_pooling_matches_plain_sql(seed, timed):
    frames, db = random_database(seed, timed)
    sql = duckdb.connect(config={"threads": 1})
    for name, frame in frames.items():
        sql.from_df(frame).create(name)
    random, dimensions = np.random.default_rng(seed), find_dimensions(db).kept
    for d in random.permutation(len(dimensions))[:5]:
        pooler = Pooler(collect_bags(Graph.of(db), dimensions[d], np.arange(len(frames["t0"]))))
        families = propose(pooler)
        pooled, measures = pooler.pool(families), list_measures(families)
        # One of each kind, or the many tallies would crowd out the rest.
        kinds = {
            (
                each.aggregate.name,
                each.half_life,
                bool(each.where),
                bool(each.window),
                each.contrast,
            ): m
            for m in random.permutation(len(measures))
            for each in [measures[m]]
        }
        for m in random.permutation(list(kinds.values()))[:8]:
            expected = in_sql(sql, frames["t0"], db, dimensions[d], measures[m], timed)
            assert pooled[m] == pytest.approx(expected, rel=1e-5, abs=1e-6, nan_ok=True), measures[
                m
            ]


@pytest.mark.parametrize("timed", [False, True])
def test_blocks_of_entities_give_the_same_measures(timed, monkeypatch):
    frames, db = random_database(3, timed)
    graph, entities = Graph.of(db), np.arange(len(frames["t0"]))[::-1].copy()
    monkeypatch.setattr(bags, "MAX_ENTITIES_A_BLOCK", 3)
    for dimension in find_dimensions(db).kept[:8]:
        pooler = Pooler(collect_bags(graph, dimension, entities))
        families = propose(pooler)
        in_blocks = bags.by_blocks(graph, dimension, entities, 1, Pooler.of(families))
        np.testing.assert_allclose(in_blocks, pooler.pool(families), rtol=1e-6)
