"""The whole model as a table of points, from which a score can be worked out by hand."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Floats
from mrfcm.cells.read import suffix_of
from mrfcm.cells.text import spell
from mrfcm.cells.write import write_table, write_workbook
from mrfcm.dimensions.bags import collect_bags
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.measures import Condition, Measure
from mrfcm.dimensions.steps import Dimension
from mrfcm.dimensions.wording import field_name, unit_of
from mrfcm.errors import SettingError
from mrfcm.model.explaining.outputs import base_scores
from mrfcm.model.explaining.parts import Part, has_terms, parts_of
from mrfcm.model.levels import Levels
from mrfcm.tables.database import Database

if TYPE_CHECKING:
    from mrfcm.model.model import Model

Row = dict[str, object]

STEPS = (
    "Work out each measure: its aggregate of `of`, over the rows at the end of `route` that meet "
    "`where`. Dates count as days since 1970, and shares run from 0 to 1.",
    "A row's degree is (measure - zero_at) / (one_at - zero_at), kept between 0 and 1. "
    "If the measure is missing, it is if_missing. Without zero_at, any value gives 1 - if_missing.",
    "A line earns its points times its degree. If it has two rows, multiply by both degrees.",
    "The score is the points of line 0 plus what all the other lines earn.",
)
LINKS = {
    "regression": "The score is the predicted {}.",
    "binary": "The probability of {} is 1 / (1 + exp(-score)).",
    "multiclass": "Each class has a score. Its probability is exp(score) over the sum for all.",
}
TERMS = ("zero_at", "one_at", "if_missing")
DEFINITIONS = ("route", "aggregate", "of", "where")


def scorecard(model: "Model", db: Database | None = None, key: object = None) -> pa.Table:
    """Given an entity, each row also has its measure's `value` and its `degree`."""
    levels = model.levels
    if not has_terms(levels):
        raise SettingError(
            "This learner squashes its sums, so its score is no sum of points. "
            "Fit the supervised learner for a scorecard."
        )
    if (db is None) != (key is None):
        raise SettingError("To work through one entity, give both the tables and its key.")
    parts, names = parts_of(levels), _point_columns(levels)
    start = base_scores(levels) - sum(part.low.means @ part.points for part in parts)
    first = {"line": 0, "concept": " ".join(["Starting points.", *instructions(model)])}
    rows: list[Row] = [first | dict(zip(names, start.tolist(), strict=True))]
    values = {part: _values(part, db, key) for part in parts}
    for line, (part, concept) in enumerate(_in_order(parts), 1):
        terms = list(_terms(part, concept, values[part]))
        terms[0] |= {"concept": part.low.concept_name(concept)}
        terms[0] |= dict(zip(names, part.points[concept].tolist(), strict=True))
        rows += ({"line": line} | term for term in terms)
    worked = () if db is None else ("value", "degree")
    columns = ["line", "concept", *names, *worked, "measure", "unit", *TERMS]
    columns += [*DEFINITIONS, "half_life_days"]
    return pa.table({name: [row.get(name) for row in rows] for name in columns})


def instructions(model: "Model") -> list[str]:
    return [*STEPS, LINKS[model.task].format(model.map.concepts[-1])]


def write_scorecard(model: "Model", card: pa.Table, path: str | os.PathLike[str]) -> None:
    if suffix_of(Path(path)) == ".xlsx":
        write_workbook({"Scorecard": card, "How to use": {"step": instructions(model)}}, path)
    else:
        write_table(card, path)


def _point_columns(levels: Levels) -> list[str]:
    return ["points"] if levels.outputs == 1 else [f"points_{c}" for c in levels.link.classes]


def _in_order(parts: list[Part]) -> list[tuple[Part, int]]:
    """The strongest measure first, and its concepts from its low values to its high ones."""
    keyed = [
        ((-part.low.influences[m], at, m, part.terms[c, 0] != part.terms[c, 1], cut), part, c)
        for at, part in enumerate(parts)
        for c, (m, cut) in enumerate(
            zip(part.measures[:, 0], part.low.terms.zeros[part.terms[:, 0]], strict=True)
        )
    ]
    return [(part, c) for _, part, c in sorted(keyed, key=lambda each: each[0])]


def _values(part: Part, db: Database | None, key: object) -> tuple[Floats, Floats] | None:
    if db is None:
        return None
    measures = part.low.pool(collect_bags(Graph.of(db), part.low.dimension, db.find([key])))
    return measures[:, 0], part.low.terms.values(measures)[:, 0]


def _terms(part: Part, concept: int, values: tuple[Floats, Floats] | None) -> Iterator[Row]:
    low = part.low
    for term in low.concepts[concept][low.concepts[concept] >= 0].tolist():
        m, zero, one = low.terms.measures[term], low.terms.zeros[term], low.terms.ones[term]
        row = _definition(low.measures[m], low.dimension) | {"measure": part.measure_names[m]}
        row |= {"zero_at": float(zero), "one_at": float(one)} if zero != one else {}
        row["if_missing"] = float(low.terms.if_missing[term])
        if values is not None:
            value = None if np.isnan(values[0][m]) else float(values[0][m])
            row |= {"value": value, "degree": float(values[1][term])}
        yield row


def _definition(measure: Measure, dimension: Dimension) -> Row:
    """A measure with no digit rounded away."""
    fields = (field_name(each, dimension) for each in (measure.field, measure.times) if each)
    return {
        "unit": unit_of(measure, dimension),
        "route": dimension.route,
        "aggregate": measure.aggregate,
        "of": " * ".join(fields) or None,
        "where": " and ".join(_exactly(each, dimension) for each in measure.where) or None,
        "half_life_days": measure.half_life,
    }


def _exactly(condition: Condition, dimension: Dimension) -> str:
    name = field_name(condition.field, dimension)
    bounds = {"=": condition.level, ">": condition.above, "<=": condition.up_to}
    return " and ".join(f"{name} {sign} {spell(v)}" for sign, v in bounds.items() if v is not None)
