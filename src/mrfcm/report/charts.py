"""The geometry of a page's small charts, in the units of their SVG view box."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.dimensions.wording import number
from mrfcm.evaluation.results import Evaluation
from mrfcm.explain.curves import Curve
from mrfcm.report.style import MINUS

WIDTH, LEFT, RIGHT, TOP = 320, 46, 304, 8
CURVE_BOTTOM, BARS_BOTTOM, BARS_HEIGHT, BARS = 116, 150, 26, 24
CALIBRATION_BOTTOM = 226
ROOM_FOR_MISSING, LETTER_WIDTH = 50, 6.5
# The axis ends this many times the distance between the outer deciles beyond them.
TAILS = 0.5

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    start: float  # where `low` is drawn
    end: float
    ticks: Sequence[tuple[float, str]] = ()  # values, and how they are written

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(float(self.start + share * (self.end - self.start)), 1)


@dataclass(frozen=True)
class CurveChart:
    curve: Curve
    x: Axis
    y: Axis
    line: list[Point]
    bars: list[tuple[float, float, float]]  # left, width, height
    missing: Point | None
    bottom: float = BARS_BOTTOM


@dataclass(frozen=True)
class CalibrationChart:
    x: Axis
    y: Axis


def curve_charts(curves: Sequence[Curve]) -> list[CurveChart]:
    """All on one scale of points, so that a steeper curve is a stronger influence."""
    lines = [_line(curve) for curve in curves]
    missing = [curve.if_missing for curve in curves if curve.missing]
    points = np.concatenate([[0.0], missing, *(points for _, points in lines)])
    y = _axis(points.min(), points.max(), CURVE_BOTTOM, TOP, _plain)
    return [_curve_chart(curve, *line, y) for curve, line in zip(curves, lines, strict=True)]


def calibration_chart(evaluation: Evaluation) -> CalibrationChart:
    low, high, write = 0.0, 1.0, _WRITERS["share"]
    if evaluation.task == "regression":
        values = [each for p in evaluation.calibration for each in (p.predicted, p.low, p.high)]
        low, high, write = np.nanmin(values), np.nanmax(values), _plain
    x, y = (_axis(low, high, *ends, write) for ends in ((LEFT, RIGHT), (CALIBRATION_BOTTOM, TOP)))
    return CalibrationChart(x, y)


def _line(curve: Curve) -> tuple[Floats, Floats]:
    """The curve without its long tails, which would squeeze most entities into a corner."""
    if curve.unit == "yes/no":
        values = np.array([0.0, 1.0])
    else:
        lowest, inner_low, inner_high, highest = curve.quantiles[[0, 1, -2, -1]]
        reach = TAILS * (inner_high - inner_low) or np.inf
        reach = np.ceil(reach) if curve.unit == "count" else reach
        values = np.unique(
            curve.values.clip(max(lowest, inner_low - reach), min(highest, inner_high + reach))
        )
    return values, np.interp(values, curve.values, curve.points)


def _curve_chart(curve: Curve, values: Floats, points: Floats, y: Axis) -> CurveChart:
    right = RIGHT - ROOM_FOR_MISSING * bool(curve.missing)
    low, high = float(values[0]), float(values[-1])
    whole = curve.unit in ("count", "yes/no") or not (curve.quantiles % 1).any()
    if low == high or (whole and curve.unit != "share" and high - low < BARS):
        edges = np.arange(low - 0.5, high + 1)
    else:
        edges = np.linspace(low, high, BARS + 1)
    write = _WRITERS.get(curve.unit, _plain)
    x = _axis(edges[0], edges[-1], LEFT, right, write, whole and curve.unit != "share")
    shares = _shares(curve.quantiles, edges)
    heights = BARS_HEIGHT * shares / (shares.max() or 1)
    width = abs(x(edges[1]) - x(edges[0]))
    return CurveChart(
        curve,
        x,
        y,
        [(x(value), y(each)) for value, each in zip(values, points, strict=True)],
        [
            (x(edge), round(width - 1, 1), round(h, 1))
            for edge, h in zip(edges, heights, strict=False)
        ],
        (RIGHT - 10, y(curve.if_missing)) if curve.missing else None,
    )


def _shares(quantiles: Floats, edges: Floats) -> Floats:
    """The share of entities between each two edges, spread evenly between quantiles."""
    edges = np.append(edges[:-1], np.nextafter(edges[-1], np.inf))
    lows, spans = quantiles[:-1], np.diff(quantiles)
    partly = ((edges[:, None] - lows) / np.where(spans > 0, spans, 1)).clip(0, 1)
    shares: Floats = np.diff(np.where(spans > 0, partly, edges[:, None] > lows).mean(axis=1))
    return shares


def _axis(
    low: float,
    high: float,
    start: float,
    end: float,
    write: Callable[[float], str],
    whole: bool = False,
) -> Axis:
    """Round ticks, as many as have room for their words."""
    if not high > low:
        low, high = low - 0.5, low + 0.5
    longest = max(len(write(each)) for each in (float(f"{low:.3g}"), float(f"{high:.3g}")))
    room = LETTER_WIDTH * longest + 22 if end > start else 18
    least = max((high - low) / max(min(abs(end - start) / room, 6), 2), whole)
    unit = 10.0 ** floor(log10(least))
    step = next(unit * each for each in (1, 2, 5, 10) if unit * each >= least)
    values = [at * step for at in range(ceil(low / step), floor(high / step) + 1)]
    return Axis(low, high, start, end, [(value, write(value)) for value in values])


def _plain(value: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e5) <= abs(value) < 1e12:
            return _plain(value / size) + suffix
    return number(value, 6).replace("-", MINUS)


_WRITERS: dict[str, Callable[[float], str]] = {
    "share": lambda value: f"{number(100 * value, 4)}%",
    "date": lambda value: str(np.datetime64(int(value), "D")),
    "yes/no": lambda value: "yes" if value > 0.5 else "no",
}
