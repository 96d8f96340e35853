"""Read the sentences about a model back, and check them against what it predicts.

Values come from pooling, and points from the low-level maps' states, as a prediction's do.
"""

import calendar
import re

import numpy as np
import pytest

from mrfcm.dimensions.bags import collect_bags
from mrfcm.dimensions.graph import Graph

DAYS = {"day": 1, "hour": 1 / 24, "minute": 1 / 1440, "second": 1 / 86_400}
NAMED = {
    n: at for names in (["", *calendar.day_name], calendar.month_name) for at, n in enumerate(names)
}


def read(text, curve):
    """The number that some words stand for."""
    if curve.unit == "level":
        return curve.shown.measure.field.order.index(text)
    if curve.unit == "date":
        return np.datetime64(text).astype(int)
    if text in NAMED:
        return NAMED[text]
    number, unit = re.fullmatch(r"([-+.,e\d]+) ?(%|:00|[a-z]*?)s?", text).groups()
    return float(number.replace(",", "")) * {"%": 0.01, **DAYS}.get(unit, 1)


def pooled(model, db):
    """Each low-level map's measures, for all entities."""
    graph = Graph.of(model.open(db))
    everyone = np.arange(graph.target.size)
    return [low.pool(collect_bags(graph, low.dimension, everyone)) for low in model.levels.low]


def uses(model, code):
    parts = enumerate(model.levels.parts)
    return [(at, each) for at, part in parts for each in part.shown if each.code == code]


def is_true(text, model, curve, measures, entity):
    """Whether a reason's words hold of an entity."""
    values = {}
    for at, shown in uses(model, curve.code):
        for m in shown.members:
            where = shown.low.measures[m].where
            values[where[0].level if curve.kind != "curve" else None] = measures[at][m, entity]
    value, held = next(iter(values.values())), {n for n, each in values.items() if each > 0}
    if text.startswith("there are no "):
        return value == 0 and text == curve.measure.replace("number of", "there are no", 1)
    said = text.removeprefix(curve.measure)
    if said.startswith(" is missing") or np.isnan(value):
        return said.startswith(" is missing") and np.isnan(value)
    if curve.kind == "curve":
        value = np.floor(value) if curve.unit == "date" else value
        return read(said.removeprefix(" is "), curve) == pytest.approx(value, rel=6e-3)
    if said.startswith(", "):
        return said == ", as a whole" or said.removeprefix(", led by ") in held
    if said.startswith(" is not "):
        return held.isdisjoint(said.removeprefix(" is not ").split(" or "))
    level = said.removeprefix(" is ")
    return held == ({level} if level in values else set())


def own_points(model, code, measures):
    """What a measure's concepts add to each entity's last score. A product is split in two."""
    levels, total = model.levels, 0
    states = [low.states(own)[-1] for low, own in zip(levels.low, measures, strict=True)]
    for at, shown in uses(model, code):
        low, edge = shown.low, levels.state_points[at, -1]
        for k, pair in enumerate(levels.products, len(states)):
            edge = (
                edge
                + (at in pair)
                * levels.state_points[k, 0]
                * states[(sum(pair) - at) % len(states)]
                / 2
            )
        shares = np.isin(low.terms.measures[low.pairs], shown.members).mean(axis=1)
        centred = low.concept_values(measures[at]) - low.means[:, None]
        total = total + edge * low.gains[-1] * ((shares * low.weights[:, -1]) @ centred)
    return total


def check_reasons(model, db, table):
    """Every `reason_` of a table of all entities is true, and has the points of what it names."""
    measures, curves = pooled(model, db), {each.code: each for each in model.curves(None)}
    checked = 0
    for rank in range(1, table.filter(like="reason_").shape[1] + 1):
        for code, own in table.reset_index(drop=True).groupby(f"code_{rank}"):
            expected = own_points(model, code, measures)[own.index]
            np.testing.assert_allclose(own[f"contribution_{rank}"], expected, atol=1e-6)
            for entity, text in own[f"reason_{rank}"].items():
                assert is_true(text, model, curves[code], measures, entity), (entity, text)
                checked += 1
    assert checked


def response(model, curve, values, measures):
    """The last score as one measure moves, with every state that it is not in at its average."""
    levels = model.levels
    states = np.zeros((len(values), len(levels.low), levels.outputs))
    for at, shown in uses(model, curve.code):
        moved = np.repeat(measures[at][:, :1].astype(float), len(values), axis=1)
        moved[shown.members[0]] = values
        states[:, at] = shown.low.states(moved).T
    return levels.scores(levels.with_products(states.reshape(len(values), -1)))[:, -1]


def check_shape(words, model, curve, measures):
    """Each direction holds over the range that it names, which lies within the training values."""
    at, shown = uses(model, curve.code)[0]
    seen = measures[at][shown.members[0]]
    lowest, highest = np.nanmin(seen), np.nanmax(seen)
    slack, start = 0.2 * (highest - lowest), lowest  # Ends are rounded.
    for stretch in words.split(", then "):
        pattern = r"(rises|falls) (?:between (.+?) and|until) (.+)"
        verb, *named = re.fullmatch(pattern, stretch).groups()
        start, end = read(named[0], curve) if named[0] else start, read(named[1], curve)
        assert lowest - slack <= start < end <= highest + slack, words
        scores = response(model, curve, np.linspace(start, end, 40), measures)
        steps = np.diff(scores) * (1 if verb == "rises" else -1)
        assert steps.min() > -1e-4 * np.ptp(scores), words
        assert steps.sum() > 0, words
        start = end


def check_shapes(model, db):
    """The shape of every curve that does not depend on another measure. Gives how many."""
    measures, label = pooled(model, db), model.classes[-1] if model.classes else None
    curves = [
        each
        for each in model.curves(None, label=label)
        if each.stretches and not (each.is_joined or each.cases or each.shape.startswith("turns"))
    ]
    for curve in curves:
        check_shape(curve.shape, model, curve, measures)
    return len(curves)
