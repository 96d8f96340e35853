"""The model as a page shows it: a card for each measure, and one for each product."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.dimensions.wording import number
from mrfcm.evaluation.results import Interval
from mrfcm.explain.attribution import base_scores
from mrfcm.explain.curves import Curve, ranked_measures, response_curves
from mrfcm.levels.levels import Levels
from mrfcm.model.model import Model
from mrfcm.report import charts
from mrfcm.report.style import MINUS, Scale, decimals_for

# So many measures get a full card. The others get a line each, with the same values.
FULL_CARDS = 60
_AXIS_TITLES = {"count": "number", "share": "share of rows", "date": "date"}
MAX_AXIS_TITLE, MORE_DECIMALS = 34, 2
# A concept whose usual points scale another by more than this turns its effect round for many.
REVERSING = 2


@dataclass(frozen=True, eq=False)
class Card:
    number: int  # from 1, the strongest first
    curve: Curve
    knots: Floats  # in every low-level map that reads it
    shares: dict[int, float]  # of all influence, by the low-level map through which it acts
    target: str  # the concept whose score it moves
    scale: Scale
    interval: Interval | None
    most_decimals: int  # past which points are nothing beside the strongest measure's

    @property
    def share(self) -> float:
        return sum(self.shares.values())

    @property
    def is_table(self) -> bool:
        return self.curve.kind != "curve"

    @cached_property
    def values(self) -> Floats:
        """Those whose points are listed. A table's are in order of their points."""
        if not self.is_table:
            return charts.marked_values(self.curve, self.knots)
        return self.curve.values[np.argsort(-self.curve.points, kind="stable")]

    @cached_property
    def labels(self) -> list[str]:
        """Of the `values`, and last of a missing one where that can matter."""
        curve = self.curve
        known = dict(zip(curve.values.tolist(), curve.value_labels, strict=True))
        found = [known.get(v) or curve.shown.value_text(v) for v in self.values.tolist()]
        if not self.is_table:
            found = [each.replace("-", MINUS, each.startswith("-")) for each in found]
            for end, sign in (0, "\N{LESS-THAN OR EQUAL TO}"), (-1, "\N{GREATER-THAN OR EQUAL TO}"):
                if len(found) > 1 and self._is_level_beyond(end):
                    found[end] = f"{sign} {found[end]}"
        return found + [curve.bins[-1].name] * self._lists_missing

    def _is_level_beyond(self, end: int) -> bool:
        """Whether training values lie beyond an end of `values`, where the curve is level."""
        curve, value = self.curve, self.values[end]
        return bool(value > curve.values[0] if end == 0 else value < curve.values[-1])

    @property
    def _lists_missing(self) -> bool:
        return bool(self.curve.missing) or self.curve.kind == "total"

    def points_of(self, curve: Curve) -> list[float]:
        """At each of `labels`, in this measure's curve for any class."""
        found: list[float] = charts.heights_at(self.values, curve, curve.points).tolist()
        return found + [curve.if_missing] * self._lists_missing

    @cached_property
    def points(self) -> list[float]:
        return self.points_of(self.curve)

    @cached_property
    def cases(self) -> list[tuple[str, list[float]]]:
        """The points at `values`, where another coarse concept scales them."""
        values, curve = self.values, self.curve
        return [(c.when, charts.heights_at(values, curve, c.points).tolist()) for c in curve.cases]

    @cached_property
    def reach(self) -> tuple[float, float]:
        """The fewest and the most points that are listed."""
        points = [*self.points, *(each for _, own in self.cases for each in own)]
        return min(points), max(points)

    @cached_property
    def decimals(self) -> int:
        return min(decimals_for(self.reach), self.most_decimals)

    def written(self, points: float) -> str:
        return self.scale.effect(points, self.decimals)

    @cached_property
    def chart(self) -> charts.CurveChart:
        return charts.curve_chart(self.curve, self.values, self.scale, 10.0**-self.decimals)

    @property
    def sparkline(self) -> list[charts.Point]:
        return charts.sparkline(self.curve, self.values)

    @property
    def axis_title(self) -> str:
        """A long name would not fit, and stands above the chart in any case."""
        name, note = self.curve.measure, "" if self.chart.is_to_scale else ", not to scale"
        if len(name + note) > MAX_AXIS_TITLE:
            name = _AXIS_TITLES.get(self.curve.unit, "value of the measure")
        return name + note


def cards_of(model: Model) -> list[Card]:
    """Every measure. Its share is its influence over the sum of all measures' influences."""
    levels = model.levels
    curves = response_curves(levels, None)
    total = sum(curve.influence for curve in curves) or 1.0
    intervals = {each.source: each for each in model.stability.measures} if model.stability else {}
    targets, scale, cards = levels.high.concepts[-levels.outputs :], scale_of(levels), []
    most = decimals_for(curve.influence for curve in curves[:1]) + MORE_DECIMALS
    for at, (curve, uses) in enumerate(zip(curves, ranked_measures(levels), strict=True)):
        sizes = {low: float((s.low.influences[s.members] ** 2).sum()) for low, s in uses}
        whole = total * (curve.influence or 1.0)
        shares = {low: size / whole for low, size in sizes.items()}
        target = targets[model.classes.index(curve.label) if levels.outputs > 1 else 0]
        knots = np.concatenate([shown.knots for _, shown in uses])
        cards.append(
            Card(at + 1, curve, knots, shares, target, scale, intervals.get(curve.code), most)
        )
    return cards


def scale_of(levels: Levels) -> Scale:
    return Scale(levels.link.loss.is_log)


def starting_points(levels: Levels) -> list[tuple[str, str]]:
    """For each of the target's concepts, its score before any measure adds to it."""
    base, scale = base_scores(levels).tolist(), scale_of(levels)
    names = levels.high.concepts[-levels.outputs :]
    return [(name, scale.level(each)) for name, each in zip(names, base, strict=True)]


@dataclass(frozen=True)
class Product:
    """It adds `weight` times the points of one coarse concept times those of another."""

    names: tuple[str, str]  # either scales the other; the first is said to, as it is the weaker
    weight: float
    spread: float  # of the first's own points

    @property
    def summary(self) -> str:
        first, second = self.names
        if abs(self.weight) * self.spread > REVERSING:
            return f"{first} can reverse the effect of {second}"
        verb = "strengthens" if self.weight > 0 else "weakens"
        return f"{first} {verb} the effect of {second} where it adds points itself"

    @property
    def written(self) -> str:
        return number(self.weight).replace("-", MINUS)

    @property
    def turning_point(self) -> str:
        """The first's points at which the second has no effect, and past which it is reversed."""
        return ("+" if self.weight < 0 else MINUS) + number(abs(1 / self.weight))


def products_of(levels: Levels) -> list[Product]:
    found = []
    for at, pair in enumerate(levels.products, len(levels.low)):
        points = levels.state_points[:, 0]
        scaler, scaled = sorted(pair, key=lambda low: abs(points[low]))
        names = levels.low[scaler].name, levels.low[scaled].name
        part = levels.parts[scaler]
        spread = float(np.linalg.norm(part.low.spreads * part.points[:, 0]))
        weight = points[at] / points[scaler] / points[scaled]
        found.append(Product(names, float(weight), spread))
    return found
