"""The one description of each measure: its name and code, its curve or table, and its shape."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, groupby

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.dimensions.wording import number, source_columns, writer
from mrfcm.errors import check_count
from mrfcm.explain.attribution import Output, output_for
from mrfcm.levels.levels import Levels
from mrfcm.levels.losses import Label
from mrfcm.levels.shown import OTHER, Kind, Shown

LEVEL = 1e-6  # of a curve's height: a smaller step is rounding
MAX_STRETCHES = 5  # that are spelled out
_LEVEL = "is level over the usual values"
# A measure in one low-level map, and that map's position.
Use = tuple[int, Shown]


@dataclass(frozen=True)
class Stretch:
    """From the value `start` to `end`, the points never move against `direction`."""

    start: float
    end: float
    direction: int  # 1 or -1


@dataclass(frozen=True)
class Bin:
    """A range of values, a category, or a missing value, with the training entities in it."""

    name: str  # such as "30 to under 60"
    value: float  # where a range's stretch of the curve starts; NaN for a missing value
    points: float  # at `value`
    entities: int | None  # None if under 5, or if the model was saved without counts
    rate: float | None  # their share of the class, or their mean label


@dataclass(frozen=True, eq=False)
class Case:
    """The points at a curve's `values`, where another coarse concept scales them."""

    when: str  # such as "where season is December"
    points: Floats
    stretches: tuple[Stretch, ...]


@dataclass(frozen=True, eq=False)
class Curve:
    """A measure, and the points that it adds at each of `values`.

    Of `kind` "curve", it is straight in between. Otherwise it is a table, whose `values` only
    number the `value_labels`: the "category" of one row, or that of each row of a bag, which earns
    the "average" or the "total" of its rows' points.

    Where it `is_joined` with other measures or is `scaled_by` other coarse concepts, those are held
    at their average.
    """

    dimension: str
    column: str
    columns: tuple[str, ...]  # all that it reads
    measure: str  # its name
    code: str  # from its definition alone, so that any model gives it the same
    kind: Kind
    unit: str  # "category", or one of those of `mrfcm.dimensions.wording.unit_of`
    label: Label | None  # the class whose score this is
    meaning: str  # of that score
    influence: float  # the standard deviation of its points over the training entities
    share: float  # of the score's variance. A model's add up to 1, and some may be negative.
    shape: str  # in words, such as "falls between 20 and 40, then rises until 70"
    stretches: tuple[Stretch, ...]
    values: Floats
    value_labels: tuple[str, ...]  # as their user would write them
    points: Floats
    if_missing: float  # the points of an entity without the measure; where a "total" starts
    bins: tuple[Bin, ...]  # the last is for a missing value
    quantiles: Floats  # its training values at 0, 10, ..., 100 %; none for a table
    quantile_labels: tuple[str, ...]
    missing: float  # the share of training entities without it
    is_joined: bool
    scaled_by: tuple[str, ...]
    cases: tuple[Case, ...]  # two for each of `scaled_by`
    shown: Shown  # which words any value

    @property
    def direction(self) -> int:
        """1 if more of it never lowers the score, -1 if it never raises it, and otherwise 0."""
        stretches = chain(self.stretches, *(case.stretches for case in self.cases))
        found = {each.direction for each in stretches}
        return found.pop() if len(found) == 1 and not self.is_joined else 0


def response_curves(levels: Levels, top: int | None = 8, label: Label | None = None) -> list[Curve]:
    """The strongest measures, or with no `top` all of them. The paper's learner has none.

    Among several classes, each is described for the one that it moves most, unless one is named.
    """
    if top is not None:
        check_count("top", top, 0)
    if not levels.is_additive:
        return []
    free = label is None and levels.link.task == "multiclass"
    outputs = [output_for(levels, each) for each in (levels.link.classes if free else [label])]
    return [_curve(levels, uses, outputs) for uses in ranked_measures(levels)[:top]]


def ranked_measures(levels: Levels) -> list[list[Use]]:
    """Each measure's uses, the strongest measure first."""
    found: dict[str, list[Use]] = {}
    for at, part in enumerate(levels.parts):
        for each in part.shown:
            found.setdefault(each.code, []).append((at, each))
    return sorted(found.values(), key=lambda uses: -_influence(uses))


def _influence(uses: Sequence[Use]) -> float:
    return float(np.linalg.norm(np.hstack([s.low.influences[s.members] for _, s in uses])))


def _curve(levels: Levels, uses: Sequence[Use], outputs: Sequence[Output]) -> Curve:
    shown = uses[0][1]
    is_table, quantiles = shown.kind != "curve", shown.low.quantiles[shown.members[0]]
    values = _values([each for _, each in uses])
    asked = np.concatenate([values, shown.rows])
    by_use = [each.points_at(levels.parts[at].points, asked) for at, each in uses]
    total = np.sum(by_use, axis=0)
    output = max(outputs, key=lambda each: np.ptp(each.of(total)))
    points, by_row = np.split(output.of(total), [len(values)])
    write = shown.value_texts if is_table else _exactly(shown)
    own = {at: output.of(each)[: len(values)] for (at, _), each in zip(uses, by_use, strict=True)}
    scalings = list(_scalings(levels, own))
    cases = tuple(
        Case(when, points + more, () if is_table else _stretches(values, points + more))
        for _, when, more in scalings
    )
    stretches = () if is_table else _stretches(values, points)
    shapes = [f"{case.when}, it {_shape(shown, values, case.points)}" for case in cases] or [
        _shape(shown, values, points)
    ]
    is_joined = any(each.is_joined for _, each in uses)
    return Curve(
        dimension=shown.low.name,
        column=shown.column,
        columns=source_columns(shown.measure, shown.dimension),
        measure=shown.name,
        code=shown.code,
        kind=shown.kind,
        unit=shown.unit,
        label=output.label,
        meaning=output.meaning,
        influence=_influence(uses),
        share=float(sum(each.low.shares[each.members].sum() for _, each in uses)),
        shape="; ".join(shapes) + ", with other measures at their average" * is_joined,
        stretches=stretches,
        values=np.arange(len(values), dtype=float) if is_table else values,
        value_labels=tuple(write(values.tolist())),
        points=points,
        if_missing=float(by_row[-1]),
        bins=tuple(_bins(shown, by_row, output)),
        quantiles=np.empty(0) if is_table else quantiles,
        quantile_labels=() if is_table else tuple(shown.value_texts(quantiles.tolist())),
        missing=shown.missing,
        is_joined=is_joined,
        scaled_by=tuple(dict.fromkeys(name for name, _, _ in scalings)),
        cases=cases,
        shown=shown,
    )


def _exactly(shown: Shown) -> Callable[[Sequence[float]], list[str]]:
    write = writer(shown.measure, shown.dimension, 7)
    return lambda values: [write(each) for each in values]


def _values(uses: Sequence[Shown]) -> Floats:
    """A table's categories, or a curve's knots as far as the training values reach."""
    shown = uses[0]
    if shown.kind != "curve":
        cells = dict.fromkeys(cell for each in uses for cell in each.cells.tolist())
        return np.array([*cells, OTHER] if _has_others(shown, len(cells)) else [*cells], float)
    reached = np.concatenate([each.reach for each in uses])
    ends = np.array([reached.min(), reached.max()])
    knots = np.concatenate([each.knots for each in uses])
    # The ends were held in single precision, so one may be a knot all but for its last digits.
    is_near = np.isclose(knots[:, None], ends, rtol=1e-6, atol=0)
    is_inside = is_near.any(axis=1) | ((ends[0] < knots) & (knots < ends[1]))
    return np.union1d(knots[is_inside], ends[~is_near.any(axis=0)])


def _has_others(shown: Shown, listed: int) -> bool:
    """Whether training met a category that has no points of its own."""
    if shown.stored and shown.kind != "total":
        return shown.tallies[-2].entities != 0
    return listed < len(shown.family.facets[0].levels)


def _bins(shown: Shown, points: Floats, output: Output) -> Iterator[Bin]:
    rows = zip(shown.row_names, shown.rows.tolist(), points.tolist(), shown.tallies, strict=True)
    for name, value, own, tally in rows:
        mean = tally.means[output.position] if tally.means else None
        rate = mean if mean is None or output.sign > 0 else 1 - mean
        yield Bin(name, value, own, tally.entities, rate)


def _stretches(values: Floats, points: Floats) -> tuple[Stretch, ...]:
    """A level step between two that go the same way belongs to their stretch."""
    steps = np.diff(points)
    moving = np.flatnonzero(np.abs(steps) > LEVEL * np.abs(points).max())
    runs = [list(run) for _, run in groupby(moving.tolist(), lambda at: steps[at] > 0)]
    return tuple(
        Stretch(float(values[run[0]]), float(values[run[-1] + 1]), int(np.sign(steps[run[0]])))
        for run in runs
    )


def _shape(shown: Shown, values: Floats, points: Floats) -> str:
    if shown.kind != "curve":
        highest, lowest = shown.value_texts(values[[points.argmax(), points.argmin()]].tolist())
        is_varied = np.ptp(points) > LEVEL * np.abs(points).max()
        return f"is highest for {highest}, and lowest for {lowest}" if is_varied else _LEVEL
    stretches = _stretches(values, points)
    if len(stretches) > MAX_STRETCHES:
        return f"turns {len(stretches) - 1} times"
    said, reached = [], None
    for each in stretches:
        start, end = _exactly(shown)([each.start, each.end])
        span = f"until {end}" if each.start == reached else f"between {start} and {end}"
        said.append(f"{'rises' if each.direction > 0 else 'falls'} {span}")
        reached = each.end
    return ", then ".join(said) or _LEVEL


def _scalings(levels: Levels, own: Mapping[int, Floats]) -> Iterator[tuple[str, str, Floats]]:
    """Each concept that scales a measure, at a low and at a high state, and the points it adds."""
    for product, pair in enumerate(levels.products, len(levels.low)):
        for at, other in pair, pair[::-1]:
            if at in own:
                weight = (
                    levels.state_points[product, 0] / levels.state_points[[at, other], 0].prod()
                )
                for when, points in _situations(levels, other):
                    yield levels.low[other].name, when, weight * points * own[at]


def _situations(levels: Levels, at: int) -> list[tuple[str, float]]:
    """Two sums of a low-level map's own points, with the words for an entity that has each."""
    part = levels.parts[at]
    shown = part.shown[0]
    if len(part.shown) > 1 or shown.kind in ("average", "total"):
        spread = float(f"{np.linalg.norm(part.low.influences):.1g}")
        said = "where the own points of {} add up to {}"
        return [(said.format(part.name, number(each)), each) for each in (-spread, spread)]
    values = _values([shown])
    if shown.kind == "curve" and np.isin(values, shown.knots).sum() > 1:
        values = values[np.isin(values, shown.knots)]
    points = shown.points_at(part.points, values)[:, 0]
    ends = np.sort([points.argmin(), points.argmax()])
    statements = shown.statements(values[ends].tolist())
    return [(f"where {text}", each) for text, each in zip(statements, points[ends], strict=True)]
