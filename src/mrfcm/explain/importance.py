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
    """With several classes, each concept is listed for the one that it moves most."""
    if not levels.is_additive:
        return _unit_table(levels)
    outputs = levels.high.concepts[-levels.outputs :]
    rows = [
        (low.dimension.name, low.concept_name(c), outputs[k], points[c, k], influence)
        for low, points in ((part.low, part.points) for part in levels.parts)
        for c, (k, influence) in enumerate(
            zip(np.abs(points).argmax(1), low.spreads * np.linalg.norm(points, axis=1), strict=True)
        )
    ]
    return _ranked(rows, ["dimension", "concept", "target", "points", "influence"])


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
