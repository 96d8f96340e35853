"""The geometry of the charts of held-out results: gains, approvals, periods and calibration."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

from mrfcm.dimensions.wording import number
from mrfcm.evaluation.results import CalibrationPoint, Estimate, Threshold
from mrfcm.report.style import MINUS

LEFT, RIGHT, TOP, BOTTOM = 46, 304, 8, 176  # in the units of the SVG's view box
MARGIN, MAX_TICKS = 0.06, 5
LETTERS_ACROSS = 30  # on paper, where they are largest
DODGE = 0.1  # of a period's width, by which two models' dots stand apart

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    start: float  # where `low` is drawn
    end: float
    ticks: Sequence[tuple[float, str]]

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(float(self.start + share * (self.end - self.start)), 1)


def axis(
    low: float,
    high: float,
    start: float,
    end: float,
    write: Callable[[float], str],
    most: int = MAX_TICKS,
) -> Axis:
    if not high > low:
        low, high = low - 0.5, low + 0.5
    least = (high - low) / most
    unit = 10.0 ** floor(log10(least))
    step = next(unit * each for each in (1, 2, 5, 10) if unit * each >= least * (1 - 1e-9))
    values = [at * step for at in range(ceil(low / step), floor(high / step + 1e-9) + 1)]
    return Axis(low, high, start, end, [(value, write(value)) for value in values])


def in_full(value: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e4) <= abs(value) < 1e12:
            return in_full(value / size) + suffix
    return number(value, 6).replace("-", MINUS)


def in_percent(share: float) -> str:
    return f"{number(100 * share, 4)}%"


@dataclass(frozen=True)
class Series:
    name: str
    points: Sequence[Point]
    whiskers: Sequence[tuple[float, float, float]] = ()  # x, and the y of each end
    is_reference: bool = False  # It is drawn dashed and grey.


@dataclass(frozen=True)
class LineChart:
    title: str
    about: str
    x_title: str
    y_title: str
    x: Axis
    y: Axis
    series: Sequence[Series]


def _drawn(
    name: str, points: Sequence[Point], x: Axis, y: Axis, is_reference: bool = False
) -> Series:
    return Series(name, [(x(a), y(b)) for a, b in points], (), is_reference)


def decision_charts(cuts: Mapping[str, Sequence[Threshold]], is_share: bool) -> list[LineChart]:
    """Gains, lift and approvals, with a line for each named model."""
    cuts = {name: each for name, each in cuts.items() if each}
    if not cuts:
        return []
    every = [each for own in cuts.values() for each in own]
    overall, (rate, caught) = every[0].flagged_rate / every[0].lift, _WORDS[is_share]
    x = axis(0, 1, LEFT, RIGHT, in_percent)
    gains = axis(0, 1, BOTTOM, TOP, in_percent)
    lifts = axis(0, max(each.lift for each in every) * (1 + MARGIN), BOTTOM, TOP, in_full)
    highest = max(overall, *(each.approved_rate for each in every)) * (1 + MARGIN)
    rates = axis(0, highest, BOTTOM, TOP, in_percent if is_share else in_full)

    def chart(
        words: tuple[str, str, str, str], y: Axis, chance: list[Point], lines: list[list[Point]]
    ) -> LineChart:
        own = (_drawn(name, line, x, y) for name, line in zip(cuts, lines, strict=True))
        return LineChart(*words, x, y, [_drawn("at random", chance, x, y, True), *own])

    return [
        chart(
            (
                "Gains",
                f"Flagging the highest predictions catches this {caught}.",
                "flagged",
                "caught",
            ),
            gains,
            [(0, 0), (1, 1)],
            [[(0, 0), *((t.flagged, t.gain) for t in own), (1, 1)] for own in cuts.values()],
        ),
        chart(
            ("Lift", f"The {rate} of those flagged, over everyone's.", "flagged", "lift"),
            lifts,
            [(0, 1), (1, 1)],
            [[*((t.flagged, t.lift) for t in own), (1, 1)] for own in cuts.values()],
        ),
        chart(
            ("Approvals", f"The {rate} of those under the threshold.", "approved", rate),
            rates,
            [(0, overall), (1, overall)],
            [
                [(1, overall), *((t.approved, t.approved_rate) for t in own)]
                for own in cuts.values()
            ],
        ),
    ]


_WORDS = {True: ("event rate", "share of the events"), False: ("mean", "share of the total")}


def calibration_chart(
    points: Mapping[str, Sequence[CalibrationPoint]], is_share: bool
) -> LineChart:
    """A small group's wide interval is cut off at the frame, lest it squeeze the others."""
    every = [each for own in points.values() for each in own]
    usual = sum(each.count for each in every) / len(every)
    values = [value for each in every for value in (each.predicted, each.observed)]
    values += [end for each in every if 2 * each.count >= usual for end in (each.low, each.high)]
    low, high, write = (
        0 if is_share else min(values),
        max(values),
        in_percent if is_share else in_full,
    )
    x, y = axis(low, high, LEFT, RIGHT, write), axis(low, high, BOTTOM, TOP, write)
    series = [
        Series(
            name,
            [(x(p.predicted), y(p.observed)) for p in own],
            [(x(p.predicted), y(max(p.low, low)), y(min(p.high, high))) for p in own],
        )
        for name, own in points.items()
    ]
    ideal = _drawn("as predicted", [(x.low, x.low), (x.high, x.high)], x, y, True)
    about = "Each dot is a group with like predictions."
    return LineChart("Calibration", about, "predicted", "observed", x, y, [ideal, *series])


def period_chart(
    title: str,
    about: str,
    periods: Sequence[str],
    lines: Mapping[str, Sequence[Estimate | float | None]],
    reference: tuple[str, Sequence[float | None]] | None = None,
    *,
    is_share: bool = False,
    from_zero: bool = False,
) -> LineChart | None:
    """A value for each period, with its interval if it has one. None if there is no value."""
    known = [each for own in lines.values() for each in own if each is not None]
    if not known:
        return None
    values = [v for e in known for v in ((e.low, e.high) if isinstance(e, Estimate) else (e,))]
    values += [each for each in (reference[1] if reference else ()) if each is not None]
    low, high = min(values), max(values)
    room = MARGIN * (high - low)
    low = min(low, 0) if from_zero else low - room
    y = axis(low, high + room, BOTTOM, TOP, in_percent if is_share else in_full)
    names = [each.removeprefix("week of ") for each in periods]
    step = -(-len(names) // max(LETTERS_ACROSS // (max(map(len, names)) + 1), 1))
    x = Axis(-0.5, len(names) - 0.5, LEFT, RIGHT, list(enumerate(names))[::step])
    series = []
    if reference is not None:
        points = [(float(at), each) for at, each in enumerate(reference[1]) if each is not None]
        series.append(_drawn(reference[0], points, x, y, True))
    for place, (name, own) in enumerate(lines.items()):
        aside = DODGE * (2 * place + 1 - len(lines))
        filled = [(x(at + aside), each) for at, each in enumerate(own) if each is not None]
        bounds = [(at, y(e.low), y(e.high)) for at, e in filled if isinstance(e, Estimate)]
        series.append(Series(name, [(at, y(float(each))) for at, each in filled], bounds))
    return LineChart(title, about, "cut-off", "", x, y, series)
