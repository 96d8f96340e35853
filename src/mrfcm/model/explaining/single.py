"""Explain one entity."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import Bags, collect_bags
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.wording import measure_value
from mrfcm.model.explaining.evidence import rows_of_dimension, rows_of_measure
from mrfcm.model.explaining.explanation import Explanation
from mrfcm.model.explaining.outputs import Output, base_scores, explained_output
from mrfcm.model.explaining.parts import EMPTY, Part, has_terms, parts_of
from mrfcm.model.explaining.through_map import dimension_points, state_words
from mrfcm.model.levels import Levels
from mrfcm.model.link import Label
from mrfcm.tables.database import Database

if TYPE_CHECKING:
    from mrfcm.model.model import Model

Row = tuple[object, ...]

ADDITIVE = (
    "Contributions are measured from the average training entity. "
    "They show influence on the score; observed data alone does not prove cause."
)
SQUASHED = (
    "This learner squashes each dimension into one state, so the score splits into dimensions "
    "and no further. Each gets a share in proportion to its input to the target. " + ADDITIVE
)
FIELDS = ["number", "dimension", "column", "measure", "value", "concept", "reason", "degree"]


def explain(
    model: "Model", db: Database, key: object, label: Label | None = None, row: Ints | None = None
) -> Explanation:
    """`row` is the entity's place in its table, where that is known already."""
    levels, graph, row = model.levels, Graph.of(db), db.find([key]) if row is None else row
    states = levels.states(graph, row)
    scores = levels.scores(states)
    output = explained_output(levels, scores, label)
    prediction: Label | float = float(scores[0, 0])
    probability = None
    if output.label is not None:
        chances = levels.link.probabilities(scores)[0]
        prediction = model.classes[chances.argmax()]
        probability = float(chances[model.classes.index(output.label)])
    additive = has_terms(levels)
    rows = (
        _concepts(levels, graph, row, output) if additive else _dimensions(levels, states, output)
    )
    return Explanation(
        key=key,
        target=str(db.schema.target).removeprefix(f"{db.target_table}."),
        prediction=prediction,
        label=output.label,
        probability=probability,
        meaning=output.meaning,
        base=float(output.of(base_scores(levels))),
        score=float(output.of(scores[0])),
        note=ADDITIVE if additive else SQUASHED,
        halves=pd.DataFrame(rows, columns=[*FIELDS, "contribution"]).astype(
            {"contribution": float}
        ),
        evidence=partial(_evidence, levels, db, row),
    )


def _evidence(levels: Levels, db: Database, row: Ints, name: str, measure: str | None) -> pa.Table:
    at, low = next(each for each in enumerate(levels.low) if each[1].dimension.name == name)
    bags = collect_bags(Graph.of(db), low.dimension, row)
    if measure is None or not has_terms(levels):
        return rows_of_dimension(db, low, bags)
    part = parts_of(levels)[at]
    return rows_of_measure(db, part.low.measures[part.measure_names.index(measure)], bags)


def _concepts(levels: Levels, graph: Graph, row: Ints, output: Output) -> list[Row]:
    rows: list[Row] = []
    for part in parts_of(levels):
        rows += _halves(part, collect_bags(graph, part.low.dimension, row), output, len(rows))
    return rows


def _halves(part: Part, bags: Bags, output: Output, first: int) -> Iterator[Row]:
    values = part.low.pool(bags)
    degrees = part.low.concept_values(values)
    points = (output.sign * part.contributions(degrees, output.position)[:, 0]).tolist()
    concepts, empty = np.arange(len(points)), not bags.slices.sizes[0]
    statements = part.statements(concepts, np.zeros_like(concepts), values).tolist()
    columns = [part.low.dimension.table if empty else each for each in part.column_names]
    about = [
        (columns[column], name, measure_value(value, measure, part.low.dimension))
        for column, name, value, measure in zip(
            part.column_of_measure, part.measure_names, values[:, 0], part.low.measures, strict=True
        )
    ]
    for c, measures in enumerate(map(dict.fromkeys, part.measures.tolist())):
        words = part.words(statements[c])
        said = words, part.words(EMPTY) if empty else words
        for m in measures:
            yield first + c, part.name, *about[m], *said, degrees[c, 0], points[c] / len(measures)


def _dimensions(levels: Levels, states: Floats, output: Output) -> list[Row]:
    points = dimension_points(levels, states, output)[0]
    rows: list[Row] = []
    for at, (low, state) in enumerate(zip(levels.low, states[0], strict=True)):
        name, words = low.dimension.name, state_words(low.dimension)[int(state > 0)]
        about = low.dimension.table, f"state of {name}", f"{state:.3g}"
        rows.append((at, name, *about, words, words, (state + 1) / 2, points[at]))
    return rows
