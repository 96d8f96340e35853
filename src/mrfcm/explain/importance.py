"""What a model rests on, strongest first. Influence is the spread of a part of the score."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.dimensions.wording import source_columns
from mrfcm.errors import SettingError
from mrfcm.levels.hebbian_unit import HebbianUnit
from mrfcm.levels.levels import Levels
from mrfcm.levels.term_map import TermMap

if TYPE_CHECKING:
    import pandas as pd


def term_maps(levels: Levels) -> list[TermMap]:
    found = [low for low in levels.low if isinstance(low, TermMap)]
    if len(found) < len(levels.low):
        raise SettingError("Only the supervised learner has measures and terms.")
    return found


def state_points(levels: Levels) -> Floats:
    """What one unit of each state adds to its score: a row for each low-level map of terms."""
    outputs = levels.outputs
    into = levels.high.weights[:-outputs, -outputs:].reshape(-1, outputs, outputs)
    gains = np.broadcast_to(levels.high.gain, len(levels.high.concepts))[-outputs:]
    points: Floats = into.diagonal(axis1=1, axis2=2) * gains
    return points


def concept_points(levels: Levels) -> list[Floats]:
    """For each dimension, what each fine concept adds to each score as it goes from 0 to 1."""
    pairs = zip(term_maps(levels), state_points(levels), strict=True)
    return [low.weights * low.gains * points for low, points in pairs]


def dimension_table(levels: Levels) -> "pd.DataFrame":
    """A dimension's weight is its strongest edge to the target."""
    into = levels.high.weights[: -levels.outputs, -levels.outputs :]
    rows = [
        (low.dimension.name, low.dimension.route, edges.flat[np.abs(edges).argmax()])
        for low, edges in zip(levels.low, np.split(into, len(levels.low) or 1), strict=False)
    ]
    return _ranked(rows, ["dimension", "route", "weight"])


def measure_table(levels: Levels) -> "pd.DataFrame":
    rows = [
        (low.dimension.name, low.measure_name(m), source_columns(measure, low.dimension), influence)
        for low in term_maps(levels)
        for m, (measure, influence) in enumerate(zip(low.measures, low.influences, strict=True))
    ]
    return _ranked(rows, ["dimension", "measure", "columns", "influence"])


def concept_table(levels: Levels) -> "pd.DataFrame":
    """With several classes, each concept is listed for the one that it moves most."""
    if any(isinstance(low, HebbianUnit) for low in levels.low):
        return _unit_table(levels)
    outputs = levels.high.concepts[-levels.outputs :]
    rows = [
        (low.dimension.name, low.concept_name(c), outputs[k], points[c, k], influence)
        for low, points in zip(term_maps(levels), concept_points(levels), strict=True)
        for c, (k, influence) in enumerate(
            zip(np.abs(points).argmax(1), low.spreads * np.linalg.norm(points, axis=1), strict=True)
        )
    ]
    return _ranked(rows, ["dimension", "concept", "target", "points", "influence"])


def _unit_table(levels: Levels) -> "pd.DataFrame":
    """The paper's learner has no points. Influence is the weight times the edge to the target."""
    outputs = levels.high.concepts[-levels.outputs :]
    into = np.abs(levels.high.weights[: -levels.outputs, -levels.outputs :])
    rows = [
        (unit.dimension.name, name, outputs[edges.argmax()], weight, abs(weight) * edges.max())
        for unit, edges in zip(levels.low, into, strict=True)
        if isinstance(unit, HebbianUnit)
        for name, weight in zip(unit.concept_names, unit.weights.tolist(), strict=True)
    ]
    return _ranked(rows, ["dimension", "concept", "target", "weight", "influence"])


def _ranked(rows: Sequence[tuple[object, ...]], columns: list[str]) -> "pd.DataFrame":
    import pandas as pd

    table = pd.DataFrame(rows, columns=columns)
    return table.sort_values(
        columns[-1], key=abs, ascending=False, kind="stable", ignore_index=True
    )
