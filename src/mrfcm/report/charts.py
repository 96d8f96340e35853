"""The geometry of a measure's curve, in percent of its chart's width and height.

So a chart takes any size, on screen or on paper, and its text keeps the size that it is given.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.dimensions.wording import is_whole
from mrfcm.explain.curves import Curve
from mrfcm.report.result_charts import axis, in_full
from mrfcm.report.style import MINUS, Scale

TOP, CURVE_BOTTOM, BARS_HEIGHT, BARS, MAX_TICKS = 4, 82, 12, 20, 3
ROOM_FOR_MISSING, MISSING_AT = 30, 96
# Of the narrowest chart, which is one on paper.
LETTER_WIDTH, BETWEEN_TICKS, SHORT_TICK = 4, 4, 5
# Where many knots lie closer than this share of the axis, all are spaced evenly instead.
CROWDED = 0.04

Point = tuple[float, float]
Tick = tuple[float, str]  # a value, and how it is written


@dataclass(frozen=True, eq=False)
class Axis:
    """Each of `values` is drawn at one of `places`, and the scale is even in between."""

    values: Sequence[float]
    places: Sequence[float]
    ticks: Sequence[Tick] = ()

    def __call__(self, value: float) -> float:
        return round(float(np.interp(value, self.values, self.places)), 1)

    def anchor(self, value: float, words: str) -> str:
        """Long words near an end of the axis turn inward."""
        overhang = LETTER_WIDTH * (len(words) - SHORT_TICK) / 2
        place = self(value)
        return (
            "start"
            if place < overhang
            else "end"
            if place > self.places[-1] - overhang
            else "under"
        )


@dataclass(frozen=True)
class CurveChart:
    x: Axis
    y: Axis
    is_to_scale: bool
    lines: list[list[Point]]  # the curve, then its cases
    bars: list[tuple[float, float, float]]  # left, width, height
    missing: Point | None


def marked_values(curve: Curve, knots: Floats) -> Floats:
    """The knots, and each end where the curve still slopes.

    An end of the training values may be one entity's own, so it moves out to a round value, or to
    the next knot if that comes first.
    """
    values, heights = curve.values.copy(), np.array(_lines(curve))
    is_kept = np.ones(len(values), bool)
    for end, inner, side in ((0, 1, -1), (-1, -2, 1)) if len(values) > 1 else ():
        if values[end] in knots:
            continue
        step = 10.0 ** floor(log10(abs(curve.values[end] - curve.values[inner])))
        step = max(step, 1.0) if is_whole(curve.unit) else step
        outward = side * values[end]
        further = side * knots[side * knots > outward]
        values[end] = side * further.min(initial=ceil(round(outward / step, 6)) * step)
        is_kept[end] = not np.allclose(heights[:, end], heights[:, inner], rtol=1e-6, atol=0)
    return np.unique(values[is_kept] if is_kept.sum() > 1 else values)


def heights_at(values: Floats, curve: Curve, points: Floats) -> Floats:
    """Follow `points`, which lie at the curve's own values, straight on past either end."""
    if len(points) < 2:
        return np.full(len(values), points[0])
    lefts = np.searchsorted(curve.values[1:-1], values, side="right")
    slopes = np.diff(points) / np.diff(curve.values)
    heights: Floats = points[lefts] + slopes[lefts] * (values - curve.values[lefts])
    return heights


def curve_chart(curve: Curve, values: Floats, scale: Scale, least: float) -> CurveChart:
    """Draw the curve through `values`, on a scale of its own that reaches `least` points."""
    heights = [heights_at(values, curve, each) for each in _lines(curve)]
    points = np.concatenate([[0.0, least], [curve.if_missing] * bool(curve.missing), *heights])
    low, high = float(points.min()), float(points.max())
    ticks = _factor_ticks(low, high) if scale.multiplies else _ticks(low, high)
    y = Axis((low, high), (CURVE_BOTTOM, TOP), ticks)
    x, is_to_scale = _value_axis(curve, values, 100 - ROOM_FOR_MISSING * bool(curve.missing))
    lines = [[(x(v), y(p)) for v, p in zip(values, each, strict=True)] for each in heights]
    missing = (MISSING_AT, y(curve.if_missing)) if curve.missing else None
    return CurveChart(x, y, is_to_scale, lines, _bars(curve, x, is_to_scale), missing)


def sparkline(curve: Curve, values: Floats) -> list[Point]:
    """The curve's shape alone."""
    points = heights_at(values, curve, curve.points)
    x = Axis(_apart(values[0], values[-1]), (0, 100))
    y = Axis(_apart(points.min(), points.max()), (100, 0))
    return [(round(x(v)), round(y(p))) for v, p in zip(values, points, strict=True)]


def _lines(curve: Curve) -> list[Floats]:
    return [curve.points, *(case.points for case in curve.cases)]


def _value_axis(curve: Curve, values: Floats, right: float) -> tuple[Axis, bool]:
    def write(value: float) -> str:
        is_large = curve.unit in ("number", "count") and abs(value) >= 1e4
        return in_full(value) if is_large else curve.shown.value_text(value).replace("-", MINUS)

    low, high = _apart(values[0], values[-1])
    is_to_scale = np.count_nonzero(np.diff(values) < CROWDED * (high - low)) < len(values) / 3
    if is_to_scale:
        x = Axis((low, high), (0, right))
    else:
        x = Axis(values.tolist(), np.linspace(0, right, len(values)).tolist())
    # The knots are round, so they serve as ticks: first the ends, then as many as have room.
    ticks: list[Tick] = []
    taken: list[Point] = []
    for value in values[np.r_[0, -1, 1 : len(values) - 1]].tolist():
        words = write(value)
        width = LETTER_WIDTH * len(words)
        left = x(value) - width * {"start": 0, "under": 0.5, "end": 1}[x.anchor(value, words)]
        if all(left > end or left + width + BETWEEN_TICKS < start for start, end in taken):
            ticks.append((value, words))
            taken.append((left, left + width + BETWEEN_TICKS))
    return Axis(x.values, x.places, sorted(ticks)), bool(is_to_scale)


def _bars(curve: Curve, x: Axis, is_to_scale: bool) -> list[tuple[float, float, float]]:
    """The first and the last bar also hold the entities that lie beyond the axis."""
    low, high = x.values[0], x.values[-1]
    edges = np.interp(np.linspace(0, x.places[-1], BARS + 1), x.places, x.values)
    if is_to_scale and high - low < BARS and curve.unit != "share":
        edges = edges if (curve.quantiles % 1).any() else np.arange(low - 0.5, high + 1)
    shares = _shares(curve.quantiles.clip(low, high), edges)
    heights = (BARS_HEIGHT * shares / (shares.max() or 1)).round().tolist()
    places = [x(each) for each in edges]
    bars = zip(places, np.diff(places).round(1).tolist(), heights, strict=False)
    return [bar for bar in bars if bar[2]]


def _shares(quantiles: Floats, edges: Floats) -> Floats:
    """The share of entities between each two edges, spread evenly between quantiles."""
    edges = np.append(edges[:-1], np.nextafter(edges[-1], np.inf))
    lows, spans = quantiles[:-1], np.diff(quantiles)
    partly = ((edges[:, None] - lows) / np.where(spans > 0, spans, 1)).clip(0, 1)
    shares: Floats = np.diff(np.where(spans > 0, partly, edges[:, None] > lows).mean(axis=1))
    return shares


def _apart(low: float, high: float) -> tuple[float, float]:
    return (float(low), float(high)) if high > low else (low - 0.5, low + 0.5)


def _ticks(low: float, high: float) -> Sequence[Tick]:
    """Few, but never one alone, which would give no scale."""
    few, more = (axis(low, high, 0, 1, in_full, most).ticks for most in (MAX_TICKS, 2 * MAX_TICKS))
    return few if len(few) > 1 else more


def _factor_ticks(low: float, high: float) -> list[Tick]:
    """Round factors, each at its points."""
    if high - low < 1.5:
        factors = [each for each, _ in _ticks(np.exp(low), np.exp(high))]
    else:
        base = next((each for each in (2, 4, 10) if high - low <= 4 * np.log(each)), 100)
        powers = range(ceil(low / np.log(base)), floor(high / np.log(base)) + 1)
        factors = [float(base) ** each for each in powers]
    return [(float(np.log(each)), f"\N{MULTIPLICATION SIGN}{in_full(each)}") for each in factors]
