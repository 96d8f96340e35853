"""The whole model as a table of points, from which a score can be worked out by hand."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from mrfcm.arrays import Floats
from mrfcm.cells.read import suffix_of
from mrfcm.cells.text import spell
from mrfcm.cells.write import write_table, write_workbook
from mrfcm.dimensions.bags import collect_bags
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.measures import Condition, Measure
from mrfcm.dimensions.steps import Dimension
from mrfcm.dimensions.terms import NO_TERM, Terms
from mrfcm.dimensions.wording import field_name, unit_of
from mrfcm.errors import SettingError
from mrfcm.explain.attribution import base_scores
from mrfcm.levels.contributions import DimensionContributions
from mrfcm.levels.levels import Levels
from mrfcm.tables.database import Database

Row = dict[str, object]

STEPS = (
    "Work out each measure: its aggregate of `of`, over the rows at the end of `route` that meet "
    "`where`. Dates count as days since 1970, and shares run from 0 to 1.",
    "Look its value up under `at`. Between two rows, go in a straight line; beyond the first or "
    "last, stay level. The row with nothing under `at` is for a missing value.",
    "A line earns the points found. If it has a second measure, multiply by the `times` found.",
    "The score is the points of line 0 plus what all the other lines earn.",
)
DEFINITIONS = ("unit", "route", "aggregate", "of", "where", "half_life_days")


@dataclass(frozen=True, eq=False)
class Lookup:
    """Some numbers for each of a measure's values `at`, and in the last row for a missing one."""

    measure: int
    at: Floats
    numbers: Floats

    @classmethod
    def of(cls, terms: Terms, weights: Floats, offset: Floats | float = 0.0) -> "Lookup":
        """The weighted sum of some terms of one measure, which bends only at their ends."""
        sloped = terms.zeros != terms.ones
        at = np.union1d(terms.zeros[sloped], terms.ones[sloped]) if sloped.any() else np.zeros(1)
        degrees = replace(terms, measures=0 * terms.measures).values(np.append(at, np.nan)[None])
        return cls(int(terms.measures[0]), at, degrees.T @ weights - offset)

    def find(self, value: float) -> Floats:
        if np.isnan(value):
            missing: Floats = self.numbers[-1]
            return missing
        return np.array([np.interp(value, self.at, column) for column in self.numbers[:-1].T])


@dataclass(frozen=True, eq=False)
class Line:
    part: DimensionContributions
    points: Lookup
    times: Lookup | None


def scorecard(levels: Levels, db: Database | None = None, key: object = None) -> pa.Table:
    """Given an entity, each line also has its measures' `value` and what it has `earned`."""
    if not levels.is_additive:
        raise SettingError(
            "This learner squashes its sums, so its score is no sum of points. "
            "Fit the supervised learner for a scorecard."
        )
    if (db is None) != (key is None):
        raise SettingError("To work through one entity, give both the tables and its key.")
    parts, names = levels.parts, _point_columns(levels)
    start = base_scores(levels)
    for part in parts:
        paired = part.terms[:, 0] != part.terms[:, 1]
        start = start - part.low.means[paired] @ part.points[paired]
    first: Row = {"line": 0, "measure": " ".join(["Starting points.", *instructions(levels)])}
    earned = [name.replace("points", "earned", 1) for name in names]
    rows = [first | dict(zip(names + earned, 2 * start.tolist(), strict=True))]
    values = {part: _values(part, db, key) for part in parts} if db else {}
    lines = sorted((line for part in parts for line in _lines(part)), key=_rank)
    for number, line in enumerate(lines, 1):
        rows += (
            {"line": number} | row for row in _rows(line, names, earned, values.get(line.part))
        )
    worked = ["value", *earned] if db else []
    columns = ["line", "measure", "at", *names, "times", *worked, *DEFINITIONS]
    return pa.table({name: [row.get(name) for row in rows] for name in columns})


def instructions(levels: Levels) -> list[str]:
    return [*STEPS, levels.link.loss.sentence.format(levels.high.concepts[-1])]


def write_scorecard(levels: Levels, card: pa.Table, path: str | os.PathLike[str]) -> None:
    if suffix_of(Path(path)) == ".xlsx":
        write_workbook({"Scorecard": card, "How to use": {"step": instructions(levels)}}, path)
    else:
        write_table(card, path)


def _point_columns(levels: Levels) -> list[str]:
    return ["points"] if levels.outputs == 1 else [f"points_{c}" for c in levels.link.classes]


def _lines(part: DimensionContributions) -> Iterator[Line]:
    """A measure's concepts make one line, and one more for each term that it is joined with."""
    low, found = part.low, defaultdict(list)
    for concept, (measure, second) in enumerate(
        zip(part.measures[:, 0], low.concepts[:, 1], strict=True)
    ):
        found[measure, second].append(concept)
    for (_, second), concepts in found.items():
        terms, points = low.terms.take(part.terms[concepts, 0]), part.points[concepts]
        if second == NO_TERM:
            yield Line(part, Lookup.of(terms, points, low.means[concepts] @ points), None)
        else:
            times = Lookup.of(low.terms.take(np.array([second])), np.ones((1, 1)))
            yield Line(part, Lookup.of(terms, points), times)


def _rank(line: Line) -> tuple[bool, float]:
    return line.times is not None, -line.part.low.influences[line.points.measure]


def _values(part: DimensionContributions, db: Database, key: object) -> Floats:
    return part.low.pool(collect_bags(Graph.of(db), part.low.dimension, db.find([key])))[:, 0]


def _rows(line: Line, names: list[str], earned: list[str], values: Floats | None) -> list[Row]:
    """The first row of each lookup also defines its measure."""
    low, rows = line.part.low, []
    found: Floats = np.ones(1)
    for lookup, columns in (line.points, names), (line.times, ["times"]):
        if lookup is not None:
            m = lookup.measure
            own: list[Row] = [
                {"measure": line.part.measure_names[m], "at": at}
                | dict(zip(columns, numbers, strict=True))
                for at, numbers in zip(
                    [*lookup.at.tolist(), None], lookup.numbers.tolist(), strict=True
                )
            ]
            own[0] |= _definition(low.measures[m], low.dimension)
            if values is not None:
                own[0]["value"] = None if np.isnan(values[m]) else float(values[m])
                found = found * lookup.find(values[m])
            rows += own
    if values is not None:
        rows[0] |= dict(zip(earned, found.tolist(), strict=True))
    return rows


def _definition(measure: Measure, dimension: Dimension) -> Row:
    """A measure with no digit rounded away."""
    fields = (field_name(each, dimension) for each in (measure.field, measure.times) if each)
    return {
        "unit": unit_of(measure, dimension),
        "route": dimension.route,
        "aggregate": measure.aggregate.name,
        "of": " * ".join(fields) or None,
        "where": " and ".join(_exactly(each, dimension) for each in measure.where) or None,
        "half_life_days": measure.half_life,
    }


def _exactly(condition: Condition, dimension: Dimension) -> str:
    name = field_name(condition.field, dimension)
    bounds = {"=": condition.level, ">": condition.above, "<=": condition.up_to}
    return " and ".join(f"{name} {sign} {spell(v)}" for sign, v in bounds.items() if v is not None)
