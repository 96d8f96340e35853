"""How the score responds to one measure, over the values that the training entities had."""

from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.dimensions.measures import measure_type
from mrfcm.dimensions.wording import measure_value, unit_of
from mrfcm.errors import check_count
from mrfcm.explain.attribution import Output, output_for
from mrfcm.levels.contributions import DimensionContributions
from mrfcm.levels.levels import Levels
from mrfcm.levels.losses import Label


@dataclass(frozen=True, eq=False)
class Curve:
    """The points that a measure adds at each of `values`. The curve is straight in between.

    Where a concept joins it with another measure, that one is held at its average.
    """

    dimension: str
    column: str
    measure: str
    unit: str  # "number", "count", "share" (0 to 1), "date" (days since 1970) or "yes/no" (1, 0)
    label: Label | None  # the class whose score this is
    meaning: str  # of that score
    influence: float
    values: Floats
    points: Floats
    if_missing: float  # the points of an entity without the measure
    quantiles: Floats  # its training values at 0, 10, ..., 100 %
    quantile_labels: tuple[str, ...]  # the same, as their user would write them
    missing: float  # the share of training entities without it


def response_curves(levels: Levels, top: int = 8, label: Label | None = None) -> list[Curve]:
    """The curves of the strongest columns' leading measures. The paper's learner has none.

    Among several classes, each curve is for the one that it moves most, unless one is named.
    """
    check_count("top", top, 0)
    if not levels.is_additive:
        return []
    free = label is None and levels.link.task == "multiclass"
    outputs = [output_for(levels, each) for each in (levels.link.classes if free else [label])]
    return [_curve(part, m, outputs) for part, m in leading_measures(levels)[:top]]


def leading_measures(levels: Levels) -> list[tuple[DimensionContributions, int]]:
    """The strongest measure of each column, with the strongest column first."""
    ranked = []
    for part in levels.parts:
        influences, columns = part.low.influences, part.column_of_measure
        for column, total in enumerate(np.bincount(columns, part.low.shares)):
            ranked.append((total, part, int(np.where(columns == column, influences, -1).argmax())))
    return [(part, m) for _, part, m in sorted(ranked, key=lambda each: -each[0])]


def _curve(part: DimensionContributions, m: int, outputs: list[Output]) -> Curve:
    low, measure = part.low, part.low.measures[m]
    quantiles = np.asarray(low.quantiles[m], float)
    own = (low.terms.measures == m) & (low.terms.zeros != low.terms.ones)
    knots = np.concatenate([quantiles, low.terms.zeros[own], low.terms.ones[own]])
    values = np.unique(knots.clip(quantiles[0], quantiles[-1]))
    points = _points_at(part, m, np.append(values, np.nan))
    output = max(outputs, key=lambda each: np.ptp(each.of(points)))
    return Curve(
        dimension=part.name,
        column=part.column_names[part.column_of_measure[m]],
        measure=part.measure_names[m],
        unit=unit_of(measure, low.dimension),
        label=output.label,
        meaning=output.meaning,
        influence=float(low.influences[m]),
        values=values,
        points=output.of(points[:-1]),
        if_missing=float(output.of(points[-1])),
        quantiles=quantiles,
        quantile_labels=tuple(measure_value(each, measure, low.dimension) for each in quantiles),
        missing=float(low.missing[m]),
    )


def _points_at(part: DimensionContributions, m: int, values: Floats) -> Floats:
    """A row for each value and a column for each score."""
    low = part.low
    mine = part.measures == m
    concepts = np.flatnonzero(mine.any(axis=1))
    measures = np.tile(values.astype(measure_type(low.families)), (len(low.measures), 1))
    degrees = low.terms.values(measures)[part.terms[concepts]]
    averages = _average_degrees(part)[part.terms[concepts]]
    held = np.where(mine[concepts, :, None], degrees, averages[..., None])
    held[part.terms[concepts, 0] == part.terms[concepts, 1], 1] = 1
    alone = mine[concepts].all(axis=1)
    centres = np.where(alone, low.means[concepts], averages.prod(axis=1))
    points: Floats = (held.prod(axis=1) - centres[:, None]).T @ part.points[concepts]
    return points


def _average_degrees(part: DimensionContributions) -> Floats:
    """Each term's mean over the training entities, as far as the quantiles tell it."""
    low = part.low
    quantiles = np.asarray(low.quantiles, measure_type(low.families))
    known = np.trapezoid(low.terms.values(quantiles), axis=1) / (quantiles.shape[1] - 1)
    missing = low.missing[low.terms.measures]
    averages: Floats = (1 - missing) * known + missing * low.terms.if_missing
    return averages
