"""What a model rests on, strongest first. Influence is the spread of a part of the score."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mrfcm.explain.curves import response_curves
from mrfcm.explain.loadings import all_loadings
from mrfcm.levels.levels import Levels

if TYPE_CHECKING:
    import pandas as pd


def dimension_table(levels: Levels) -> "pd.DataFrame":
    """A coarse concept's weight is its strongest edge to the target."""
    into = levels.high.weights[: -levels.outputs, -levels.outputs :]
    named = [(low.name, low.dimension.route) for low in levels.low]
    named += ((name, "") for name in levels.high.concepts[len(named) :][: len(levels.products)])
    rows = [
        (*each, edges.flat[np.abs(edges).argmax()])
        for each, edges in zip(named, np.split(into, len(named) or 1), strict=False)
    ]
    return _ranked(rows, ["dimension", "route", "weight"])


def measure_table(levels: Levels) -> "pd.DataFrame":
    rows = [
        (c.dimension, c.measure, c.code, c.unit, c.shape, c.columns, c.influence)
        for c in (response_curves(levels, None) if levels.parts else ())
    ]
    return _ranked(rows, ["dimension", "measure", "code", "unit", "shape", "columns", "influence"])


def concept_table(levels: Levels) -> "pd.DataFrame":
    """With several classes, each concept is listed for the one that it moves most.

    A concept that is `scaled_by` others has the points that it earns where those are at their
    average. The rest is in the row of their product, whose states run from -1 to 1.
    """
    if not levels.is_additive:
        return _unit_table(levels)
    outputs = levels.high.concepts[-levels.outputs :]
    rows: list[tuple[object, ...]] = []
    for at, part in enumerate(levels.parts):
        low, points = part.low, part.points
        others = [levels.low[sum(pair) - at].name for pair in levels.products if at in pair]
        influences = low.spreads * np.linalg.norm(points, axis=1)
        rows += (
            (
                low.name,
                low.concept_name(c),
                outputs[k],
                points[c, k],
                ", ".join(others),
                influences[c],
            )
            for c, k in enumerate(np.abs(points).argmax(axis=1))
        )
    products = levels.moments.products if levels.moments else ()
    for at, (_, spread) in enumerate(products, len(levels.low)):
        name, weight = levels.high.concepts[at], levels.state_points[at, 0]
        rows.append((name, name, outputs[0], weight, "", abs(weight) * spread))
    return _ranked(rows, ["dimension", "concept", "target", "points", "scaled_by", "influence"])


def _unit_table(levels: Levels) -> "pd.DataFrame":
    """The paper's learner has loadings in place of points."""
    words = {1: "raises", -1: "lowers", 0: "none"}
    rows = [
        (c.dimension, c.concept, c.target, c.weight, words[c.effect], c.correlation, c.influence)
        for c in all_loadings(levels)
    ]
    columns = ["dimension", "concept", "target", "weight", "effect", "correlation", "influence"]
    return _ranked(rows, columns).astype({"correlation": float})


def _ranked(rows: Sequence[tuple[object, ...]], columns: list[str]) -> "pd.DataFrame":
    import pandas as pd

    table = pd.DataFrame(rows, columns=columns)
    return table.sort_values(
        columns[-1], key=abs, ascending=False, kind="stable", ignore_index=True
    )
