"""The whole model as a table of points, from which a score can be worked out by hand."""

import math
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from mrfcm.arrays import Floats, Ints
from mrfcm.cells.read import suffix_of
from mrfcm.cells.text import spell
from mrfcm.cells.write import write_table, write_workbook
from mrfcm.dimensions.bags import collect_bags
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.measures import Condition, Measure
from mrfcm.dimensions.steps import Dimension
from mrfcm.dimensions.terms import NO_TERM, Terms
from mrfcm.dimensions.wording import field_name, number, unit_of
from mrfcm.errors import SettingError
from mrfcm.explain.attribution import base_scores
from mrfcm.explain.curves import ranked_measures
from mrfcm.levels.levels import Levels
from mrfcm.levels.shown import Shown
from mrfcm.levels.term_map import TermMap
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import MIN_SHARING

Row = dict[str, object]

POINTS_TO_DOUBLE = 20  # the odds
POINTS_TO_DOUBLE_AN_AMOUNT = 100
POINTS_OF_A_SPREAD = 20  # of a plain number's strongest measure, at least
DEFINITIONS = (
    "unit", "route", "aggregate", "of", "where", "half_life_days", "window_days", "against",
)  # fmt: skip
_STEPS = {
    "always": (
        "Work out each measure: its aggregate of `of`, over the rows at the end of `route` that "
        "meet `where`. Dates count as days since 1970, spans as days, and shares run from 0 to 1."
    ),
    "curve": (
        "Look its value up under `at`. Between two rows, go in a straight line; beyond the first "
        "or last, stay level. The row with nothing under `at` is for a missing value."
    ),
    "category": "A line of categories earns the points of the entity's own.",
    "average": (
        "A line whose `aggregate` is 'average points' gives each row of the bag the points of its "
        "category, and earns their average. Rows without a category are left out."
    ),
    "total": (
        "A line whose `aggregate` is 'total points' earns what it starts with, and for each row of "
        "the bag the points of its category, for as many rows as `at` says at most."
    ),
    "pair": "If a line has a second measure, multiply its points by the `times` found.",
    "product": (
        "Read `state` as the points are read, and add it up for each `concept`. A line that "
        "multiplies two concepts earns its points times both sums."
    ),
}


@dataclass(frozen=True, eq=False)
class Lookup:
    """Some numbers for each of a measure's values `at`, and in the last row for a missing one."""

    measure: int
    at: Floats
    numbers: Floats

    @classmethod
    def of(cls, terms: Terms, weights: Floats) -> "Lookup":
        """The weighted sum of some terms of one measure, which bends only at their ends."""
        sloped = terms.zeros != terms.ones
        at = np.union1d(terms.zeros[sloped], terms.ones[sloped]) if sloped.any() else np.zeros(1)
        degrees = replace(terms, measures=0 * terms.measures).values(np.append(at, np.nan)[None])
        return cls(int(terms.measures[0]), at, degrees.T @ weights)

    def find(self, value: float) -> Floats:
        if np.isnan(value):
            missing: Floats = self.numbers[-1]
            return missing
        return np.array([np.interp(value, self.at, column) for column in self.numbers[:-1].T])


def scale(levels: Levels) -> float:
    """How many whole points make one unit of the score."""
    link = levels.link
    if link.loss.is_log:
        return POINTS_TO_DOUBLE_AN_AMOUNT / math.log(2)
    if link.classes or link.loss.transfer == "logistic":
        return POINTS_TO_DOUBLE / math.log(2)
    spread = max((float(part.low.influences.max()) for part in levels.parts), default=0.0)
    return 10.0 ** math.ceil(math.log10(POINTS_OF_A_SPREAD / spread)) if spread else 1.0


def scale_text(levels: Levels) -> str:
    """What whole points mean."""
    link, target = levels.link, levels.high.concepts[-1]
    if link.loss.is_log:
        doubles = f"Every {POINTS_TO_DOUBLE_AN_AMOUNT} whole points double the predicted {target}"
        return f"{doubles}, and a total of 0 predicts 1."
    if link.task == "multiclass":
        return (
            f"A lead of {POINTS_TO_DOUBLE} whole points makes a class twice as likely as another."
        )
    if link.classes or link.loss.transfer == "logistic":
        doubles = f"Every {POINTS_TO_DOUBLE} whole points double the odds of {target}"
        return f"{doubles}, and a total of 0 is even odds."
    return f"One whole point is {number(1 / scale(levels))} of {target}."


def instructions(levels: Levels) -> list[str]:
    """Only the steps that this model needs."""
    link, parts = levels.link, levels.parts
    needed = {"always", *(each.kind for part in parts for each in part.shown)}
    needed |= {"pair", "curve"} if any(s.is_joined for p in parts for s in p.shown) else set()
    needed |= {"product"} if levels.products else set()
    limits = {"below": link.lowest, "above": link.highest}
    held = [f" It never goes {side} {number(at)}." for side, at in limits.items() if at is not None]
    return [
        *(text for name, text in _STEPS.items() if name in needed),
        "The score is the points of line 0 plus what all the other lines earn.",
        f"`whole_points` are `points` times {scale(levels):.6g}, rounded. Within a bin they go "
        "in a straight line from `at` to `whole_points_at_end`, if any. Read so, a line is off by "
        f"half a point at most, for each row or product that it counts. {scale_text(levels)}",
        f"Fewer than {MIN_SHARING} training entities are counted with another bin, or in a bag's "
        "table not at all, and their own `entities` is left empty.",
        link.loss.sentence.format(levels.high.concepts[-1]) + "".join(held),
    ]


def scorecard(levels: Levels, db: Database | None = None, key: object = None) -> pa.Table:
    """Given an entity, each line also has its measures' `value` and what it has `earned`."""
    if not levels.is_additive:
        raise SettingError(
            "This learner squashes its sums, so its score is no sum of points. "
            "Fit the supervised learner for a scorecard."
        )
    if (db is None) != (key is None):
        raise SettingError("To work through one entity, give both the tables and its key.")
    card = _Card(levels, [_pooled(part.low, db, key) for part in levels.parts] if db else None)
    rows = [{"line": at} | row for at, line in enumerate(card.lines()) for row in line]
    filled = {name for row in rows for name in row}
    optional = [name for name in ("concept", "state") if name in filled]
    worked = ["value", *card.named("earned")] if db else []
    columns = ["line", "code", "measure", "bin", *card.named("whole_points")]
    columns += [*card.named("whole_points_at_end"), "entities", *card.rates, "at"]
    columns += [*card.named("points"), "times", *optional, *worked, *DEFINITIONS]
    return pa.table({name: [row.get(name) for row in rows] for name in columns})


def write_scorecard(levels: Levels, card: pa.Table, path: str | os.PathLike[str]) -> None:
    if suffix_of(Path(path)) == ".xlsx":
        write_workbook({"Scorecard": card, "How to use": {"step": instructions(levels)}}, path)
    else:
        write_table(card, path)


def _pooled(low: TermMap, db: Database, key: object) -> Floats:
    return low.pool(collect_bags(Graph.of(db), low.dimension, db.find([key])))[:, 0]


class _Card:
    """Makes the rows of each line. `pooled` are one entity's measures in each low-level map."""

    def __init__(self, levels: Levels, pooled: Sequence[Floats] | None) -> None:
        self.levels, self.pooled, self.scale = levels, pooled, scale(levels)
        self.multiplied = {at for pair in levels.products for at in pair}
        self.rates = self.named("event_rate" if levels.link.classes else "mean_label")

    def named(self, name: str) -> list[str]:
        """A column for each score."""
        classes = self.levels.link.classes
        return [name] if self.levels.outputs == 1 else [f"{name}_{each}" for each in classes]

    def lines(self) -> Iterator[list[Row]]:
        levels, start, offsets = self.levels, base_scores(self.levels), []
        for at, part in enumerate(levels.parts):
            paired = part.low.concepts[:, 1] != NO_TERM
            start = start - (offset := part.low.means[paired] @ part.points[paired])
            if paired.any() and at in self.multiplied:
                offsets.append({"bin": "to start with"} | self._state(at, -offset))
        text = " ".join(["Starting points.", *instructions(levels)])
        first: Row = {"measure": text} | self._points(start) | self._cells("earned", start)
        yield [first, *offsets]
        for uses in ranked_measures(levels):
            yield from (self._of_measure(*each) for each in uses)
        for at in range(len(levels.low)):
            yield from self._of_pairs(at)
        for at, pair in enumerate(levels.products, len(levels.low)):
            yield [self._of_product(at, pair)]

    def _cells(self, name: str, numbers: Floats | Ints) -> Row:
        return dict(zip(self.named(name), numbers.tolist(), strict=True))

    def _whole(self, points: Floats) -> Ints:
        return np.asarray(np.rint(points * self.scale), np.int64)

    def _points(self, points: Floats) -> Row:
        return self._cells("points", points) | self._cells("whole_points", self._whole(points))

    def _state(self, at: int, points: Floats) -> Row:
        if at not in self.multiplied:
            return {}
        state = float(points[0] / self.levels.state_points[at, 0])
        return {"concept": self.levels.low[at].name, "state": state}

    def _of_measure(self, at: int, shown: Shown) -> list[Row]:
        points = shown.points_at(self.levels.parts[at].points, shown.rows, alone=True)
        rows: list[Row] = [
            {"code": shown.code, "measure": shown.name, "bin": name, "entities": tally.entities}
            | dict(zip(self.rates, tally.means, strict=False))
            | self._points(own)
            | self._state(at, own)
            for name, own, tally in zip(shown.row_names, points, shown.tallies, strict=True)
        ]
        if shown.kind == "curve":
            for row, knot in zip(rows, shown.rows[:-1].tolist(), strict=False):
                row["at"] = knot
            for row, end, is_wide in zip(rows, points[1:], shown.are_wide, strict=False):
                row |= self._cells("whole_points_at_end", self._whole(end)) if is_wide else {}
        rows[0] |= _definition(shown.measure, shown.dimension, shown.kind != "curve")
        if shown.kind != "curve":
            pooling = "category" if shown.kind == "category" else f"{shown.kind} points"
            rows[0] |= {"aggregate": pooling, "unit": shown.unit}
        if shown.kind == "total":
            rows[0]["at"] = float(shown.knots[-1])
        if self.pooled is not None:
            _work_through(shown, self.pooled[at], points, rows, self.named("earned"))
        return rows

    def _of_pairs(self, at: int) -> Iterator[list[Row]]:
        """A line for each measure and each term that it is joined with."""
        part, found = self.levels.parts[at], defaultdict(list)
        low = part.low
        for concept, (first, second) in enumerate(low.concepts.tolist()):
            if second != NO_TERM:
                found[low.terms.measures[first], second].append(concept)
        for (_, second), concepts in found.items():
            points = Lookup.of(low.terms.take(low.concepts[concepts, 0]), part.points[concepts])
            times = Lookup.of(low.terms.take(np.array([second])), np.ones((1, 1)))
            cells = [self._points(each) | self._state(at, each) for each in points.numbers]
            rows = self._of_lookup(at, points, cells)
            rows += self._of_lookup(at, times, [{"times": n} for n in times.numbers[:, 0].tolist()])
            if self.pooled is not None:
                one, other = (each.find(self.pooled[at][each.measure]) for each in (points, times))
                rows[0] |= self._cells("earned", one * other)
            yield rows

    def _of_lookup(self, at: int, lookup: Lookup, cells: Sequence[Row]) -> list[Row]:
        low, m = self.levels.parts[at].low, lookup.measure
        name = low.measure_name(m)
        rows: list[Row] = [
            {"measure": name, "at": knot} | own
            for knot, own in zip([*lookup.at.tolist(), None], cells, strict=True)
        ]
        rows[0] |= _definition(low.measures[m], low.dimension)
        if self.pooled is not None:
            rows[0]["value"] = _cell(self.pooled[at][m])
        return rows

    def _of_product(self, at: int, pair: tuple[int, int]) -> Row:
        levels, points = self.levels, self.levels.state_points[at]
        row: Row = {"measure": levels.high.concepts[at], "aggregate": "product"}
        row |= {"of": " * ".join(levels.low[each].name for each in pair)} | self._points(points)
        if self.pooled is not None:
            states = (levels.low[each].states(self.pooled[each][:, None]) for each in pair)
            value = math.prod(each.item() for each in states)
            row |= {"value": value} | self._cells("earned", value * points)
        return row


def _work_through(
    shown: Shown, pooled: Floats, points: Floats, rows: list[Row], earned: list[str]
) -> None:
    """Fill in one entity's value, or that of each category, and what the line has earned."""
    values = pooled[shown.members]
    if shown.kind == "curve":
        found = Lookup(0, shown.rows[:-1], points).find(values[0])
    elif np.isnan(values[0]):
        found = points[-1]
    elif shown.kind == "total":
        found = points[-1] + values.clip(0, shown.knots[-1]) @ points[:-2]
    else:
        found = points[-2] + values @ (points[:-2] - points[-2])
    for row, value in zip(rows, values, strict=False):
        row["value"] = _cell(value)
    rows[0] |= dict(zip(earned, found.tolist(), strict=True))


def _cell(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _definition(measure: Measure, dimension: Dimension, is_table: bool = False) -> Row:
    """A measure by its columns' own names, with no digit rounded away."""
    dimension, window, contrast = replace(dimension, labels=()), measure.window, measure.contrast
    fields = measure.fields if is_table else filter(None, (measure.field, measure.times))
    conditions = [_exactly(each, dimension) for each in measure.where if not is_table]
    against = contrast and "divided by the same of all the rows"
    if contrast and contrast.own:
        home = Dimension("", "", dimension.home, (), single=True)
        sign = "-" if contrast.is_difference else "/"
        against = f"{dimension.home}.{field_name(contrast.own, home)} {sign} this"
    order = measure.field.order if measure.field else ()
    return {
        "unit": unit_of(measure, dimension) + f" from 0: {', '.join(order)}" * bool(order),
        "route": dimension.route,
        "aggregate": measure.aggregate.name,
        "of": " * ".join(field_name(each, dimension) for each in fields) or None,
        "where": " and ".join(conditions) or None,
        "half_life_days": measure.half_life,
        "window_days": window and f"{spell(window.delay)} to {spell(window.delay + window.days)}",
        "against": against,
    }


def _exactly(condition: Condition, dimension: Dimension) -> str:
    name = field_name(condition.field, dimension)
    bounds = {"=": condition.level, ">": condition.above, "<=": condition.up_to}
    return " and ".join(f"{name} {sign} {spell(v)}" for sign, v in bounds.items() if v is not None)
