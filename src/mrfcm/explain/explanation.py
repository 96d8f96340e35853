"""One entity's prediction, split exactly, and its summaries."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import Bags, collect_bags
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.wording import measure_value, number
from mrfcm.errors import SettingError, UnknownNameError, check_count
from mrfcm.explain.attribution import (
    Output,
    base_scores,
    dimension_points,
    explained_output,
    state_words,
)
from mrfcm.explain.evidence import rows_of_dimension, rows_of_measure
from mrfcm.levels.contributions import EMPTY, DimensionContributions
from mrfcm.levels.levels import Levels
from mrfcm.levels.losses import Label
from mrfcm.tables.database import Database

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


REST = "everything else"
REASONS = 8
_NAMED_BY = {
    "dimension": ["dimension"],
    "column": ["dimension", "column"],
    "measure": ["dimension", "column", "measure", "value"],
    "concept": ["dimension", "concept"],
}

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


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """`base`, the score of the average training entity, plus all contributions is `score`."""

    key: object
    target: str  # the name of its column
    prediction: Label | float
    label: Label | None  # the class that is explained; None for a number
    probability: float | None  # of that class
    meaning: str  # of the score, such as "log-odds of bad = yes"
    base: float
    score: float
    note: str  # what this learner's structure allows
    # A row for each measure of each fine concept, so two for a concept of two terms.
    halves: pd.DataFrame
    evidence: Callable[[str, str | None], pa.Table]  # the rows of a dimension, or of its measure

    @cached_property
    def contributions(self) -> pd.DataFrame:
        """A row for each fine concept, largest first, worded as it is true of this entity."""
        groups = self.halves.groupby("number", sort=False)
        table = groups[["dimension", "concept", "degree"]].first()
        return _largest_first(table.assign(contribution=groups["contribution"].sum()))

    def by(self, level: str, top: int | None = None) -> pd.DataFrame:
        """Add the contributions up by "dimension", "column", "measure" or "concept".

        With `top`, a last row holds everything else, so that the sum stays exact.
        """
        if level not in _NAMED_BY:
            raise UnknownNameError.among("level", level, _NAMED_BY)
        return with_rest(self.halves, _NAMED_BY[level], top, level)

    def reasons(self, top: int | None = REASONS) -> pd.DataFrame:
        """The contributions by column, worded by the leading measure's leading concept."""
        halves = self.halves
        columns = halves.groupby(_NAMED_BY["column"], sort=False)["contribution"]
        totals = columns.transform("sum")
        measures = halves.groupby(_NAMED_BY["measure"], sort=False)["contribution"].transform("sum")
        along = pd.DataFrame(
            {"measure": measures * totals, "concept": halves["contribution"] * totals}
        )
        order = along.sort_values(["measure", "concept"], ascending=False, kind="stable").index
        leaders = columns.ngroup()[order].drop_duplicates().index.sort_values()
        table = halves.assign(contribution=totals).loc[leaders]
        shown = ["dimension", "column", "reason", "measure", "value"]
        return with_rest(table, shown, top, "reason")

    def rows(self, of: str | int = 0) -> pd.DataFrame:
        """The rows behind a concept, a measure or a dimension, named as in this explanation.

        A number stands for that one of `reasons`, from 0. A concept of two measures gives the
        rows of both.
        """
        if not isinstance(of, str):
            measures = self.reasons(None)["measure"]
            if not 0 <= of < len(measures):
                raise SettingError(f"There are {len(measures)} reasons, counted from 0: not {of}.")
            of = str(measures[of])
        named = self.halves[["dimension", "measure", "concept", "reason"]]
        if of in set(named["dimension"]):
            return self.evidence(of, None).to_pandas()
        found = named.loc[(named == of).any(axis=1), ["dimension", "measure"]].drop_duplicates()
        if found.empty:
            raise UnknownNameError.among(
                "concept, measure or dimension", of, named.stack().unique()
            )
        tables = [self.evidence(*pair).to_pandas() for pair in found.itertuples(index=False)]
        return pd.concat(tables, ignore_index=True)

    @property
    def headline(self) -> str:
        """The prediction in a sentence."""
        key = ", ".join(map(str, self.key)) if isinstance(self.key, tuple) else self.key
        if self.probability is None:
            return f"{key}: predicted {self.target} = {number(float(self.prediction), 4)}."
        chance = f"The probability of {self.target} = {self.label} is {self.probability:.1%}."
        return f"{key}: predicted {self.target} = {self.prediction}. {chance}"

    def plot(self, ax: "Axes | None" = None, *, top: int = REASONS) -> "Figure":
        """A Matplotlib figure of the way from the base to the score."""
        from mrfcm.report.figures import plot_explanation

        return plot_explanation(self, ax, top=top)

    def _repr_html_(self) -> str:
        from mrfcm.report.notebook import explanation_html

        return explanation_html(self)

    def __repr__(self) -> str:
        reasons = self.reasons()
        scale = reasons["contribution"].abs().max()
        lines = [
            (self.base, "the average entity"),
            *zip(reasons["contribution"], reasons["reason"], strict=True),
            (self.score, f"= {self.meaning}"),
        ]
        return "\n".join([self.headline, *(f"{as_points(p, scale):>10}  {t}" for p, t in lines)])


def as_points(points: float, scale: float) -> str:
    """With its sign, and the decimals that give three digits to points as large as `scale`."""
    decimals = int(np.clip(2 - np.floor(np.log10(scale)), 0, 12)) if scale > 0 else 2
    return f"{points:+,.{decimals}f}"


def with_rest(rows: pd.DataFrame, names: list[str], top: int | None, name: str) -> pd.DataFrame:
    """Add up by some columns, largest first. Past `top`, one row is `name`d as all the rest."""
    if top is not None:
        check_count("top", top, 0)
    table = _largest_first(rows.groupby(names, sort=False, as_index=False)["contribution"].sum())
    if top is None or len(table) <= top:
        return table
    rest = {name: REST, "contribution": table["contribution"][top:].sum()}
    return pd.concat(
        [table[:top], pd.DataFrame([dict.fromkeys(names, "") | rest])], ignore_index=True
    )


def _largest_first(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values(
        "contribution", key=abs, ascending=False, kind="stable", ignore_index=True
    )


def explain(
    levels: Levels, db: Database, key: object, label: Label | None = None, row: Ints | None = None
) -> Explanation:
    """`row` is the entity's place in its table, where that is known already."""
    graph, row = Graph.of(db), db.find([key]) if row is None else row
    states = levels.states(graph, row)
    scores = levels.scores(states)
    output = explained_output(levels, scores, label)
    prediction: Label | float = float(levels.link.numbers(scores)[0])
    probability = None
    if output.label is not None:
        probabilities = levels.link.probabilities(scores)[0]
        prediction = levels.link.classes[probabilities.argmax()]
        probability = float(probabilities[levels.link.classes.index(output.label)])
    additive = levels.is_additive
    rows = (
        _concepts(levels, graph, row, output, states)
        if additive
        else _dimensions(levels, states, output)
    )
    return Explanation(
        key=key,
        target=db.target_ref.column,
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
    at, low = next(each for each in enumerate(levels.low) if each[1].name == name)
    bags = collect_bags(Graph.of(db), low.dimension, row)
    if measure is None or not levels.is_additive:
        return rows_of_dimension(db, low, bags)
    part = levels.parts[at]
    return rows_of_measure(db, part.low.measures[part.measure_names.index(measure)], bags)


def _concepts(levels: Levels, graph: Graph, row: Ints, output: Output, states: Floats) -> list[Row]:
    rows: list[Row] = []
    for part, factor in zip(levels.parts, levels.scaling(states)[0], strict=True):
        scaled = replace(output, sign=output.sign * factor)
        rows += _halves(part, collect_bags(graph, part.low.dimension, row), scaled, len(rows))
    return rows


def _halves(part: DimensionContributions, bags: Bags, output: Output, first: int) -> Iterator[Row]:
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
