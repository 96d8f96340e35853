"""One entity's prediction, split exactly, and its summaries."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import collect_bags
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.wording import number
from mrfcm.errors import SettingError, UnknownNameError, check_count
from mrfcm.explain.attribution import Output, explained_output
from mrfcm.explain.contributions import Explanations, explain_all, explained_measures
from mrfcm.explain.evidence import rows_of_dimension, rows_of_measure
from mrfcm.levels.contributions import DimensionContributions
from mrfcm.levels.levels import Levels
from mrfcm.levels.losses import Label
from mrfcm.levels.shown import Shown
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
REASON = ["dimension", "column", "code", "reason", "measure", "value"]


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
    is_log: bool  # whether points multiply the prediction, so that tables also give a `factor`
    measures: pd.DataFrame  # a row for each, largest first
    dimensions: pd.DataFrame
    concepts: Callable[[], pd.DataFrame]  # a row for each measure of each fine concept
    evidence: Callable[[str, str | None], pa.Table]  # the rows of a dimension, or of its measure

    @cached_property
    def _concepts(self) -> pd.DataFrame:
        return self.concepts()

    @cached_property
    def contributions(self) -> pd.DataFrame:
        """A row for each fine concept, largest first, worded as it is true of this entity."""
        table = self._concepts.drop_duplicates("number")
        return _largest_first(table[["dimension", "concept", "degree", "contribution"]])

    def by(self, level: str, top: int | None = None) -> pd.DataFrame:
        """Add the contributions up by "dimension", "column", "measure" or "concept".

        With `top`, a last row holds everything else, so that the sum stays exact.
        """
        if level not in _NAMED_BY:
            raise UnknownNameError.among("level", level, _NAMED_BY)
        rows = self.dimensions if level == "dimension" else self.measures
        rows = self.contributions if level == "concept" else rows
        return with_rest(rows, _NAMED_BY[level], top, level, self.is_log)

    def reasons(self, top: int | None = REASONS) -> pd.DataFrame:
        """The measures that add most, each with its `code`, its own value and its own points."""
        given = self.measures[self.measures["contribution"] != 0]
        return with_rest(given, REASON, top, "reason", self.is_log)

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
        if of in set(self.dimensions["dimension"]):
            return self.evidence(of, None).to_pandas()
        named = self.measures[["dimension", "measure", "code", "reason"]]
        if not (named == of).any(axis=None):
            named = self._concepts[["dimension", "measure", "concept"]]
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
        listed = zip(reasons["contribution"], reasons["reason"], strict=True)
        lines = self.written(listed)
        return "\n".join([self.headline, *(f"{points:>10}  {text}" for points, text in lines)])

    def written(self, steps: Iterable[tuple[float, str]]) -> list[tuple[str, str]]:
        """The way from the base to the score. Under a log link, it is by factors."""
        steps = list(steps)
        if self.is_log:
            return [
                (number(np.exp(self.base), 4), "the average entity"),
                *((as_factor(points), text) for points, text in steps),
                (number(np.exp(self.score), 4), f"= {self.target}"),
            ]
        scale = max((abs(points) for points, _ in steps), default=0)
        lines = [(self.base, "the average entity"), *steps, (self.score, f"= {self.meaning}")]
        return [(as_points(points, scale), text) for points, text in lines]


def as_factor(points: float) -> str:
    """What points on a log scale multiply the prediction by."""
    factor = float(np.exp(points))
    return "\N{MULTIPLICATION SIGN}" + (f"{factor:.2f}" if 0.1 <= factor < 10 else number(factor))


def as_points(points: float, scale: float) -> str:
    """With its sign, and the decimals that give three digits to points as large as `scale`."""
    decimals = int(np.clip(2 - np.floor(np.log10(scale)), 0, 12)) if scale > 0 else 2
    return f"{points:+,.{decimals}f}"


def with_rest(
    rows: pd.DataFrame, names: list[str], top: int | None, name: str, is_log: bool
) -> pd.DataFrame:
    """Add up by some columns, largest first. Past `top`, one row is `name`d as all the rest."""
    if top is not None:
        check_count("top", top, 0)
    table = _largest_first(rows.groupby(names, sort=False, as_index=False)["contribution"].sum())
    if top is not None and len(table) > top:
        rest = {name: REST, "contribution": table["contribution"][top:].sum()}
        last = pd.DataFrame([dict.fromkeys(names, "") | rest])
        table = pd.concat([table[:top], last], ignore_index=True)
    return table.assign(factor=np.exp(table["contribution"])) if is_log else table


def _largest_first(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values(
        "contribution", key=abs, ascending=False, kind="stable", ignore_index=True
    )


def explain(
    levels: Levels, db: Database, key: object, label: Label | None = None, row: Ints | None = None
) -> Explanation:
    """`row` is the entity's place in its table, where that is known already."""
    row, everything = db.find([key]) if row is None else row, len(explained_measures(levels))
    found = explain_all(levels, db, row, reasons=everything, label=label)
    output = explained_output(levels, found.scores, label)
    prediction: Label | float = float(levels.link.numbers(found.scores)[0])
    probability = None
    if output.label is not None:
        probabilities = levels.link.probabilities(found.scores)[0]
        prediction = levels.link.classes[probabilities.argmax()]
        probability = float(probabilities[levels.link.classes.index(output.label)])
    measures = _measures(found)
    return Explanation(
        key=key,
        target=db.target_ref.column,
        prediction=prediction,
        label=output.label,
        probability=probability,
        meaning=output.meaning,
        base=float(found.base[0]),
        score=float(found.score[0]),
        note=ADDITIVE if levels.is_additive else SQUASHED,
        is_log=found.is_log,
        measures=measures,
        dimensions=pd.DataFrame({"dimension": found.names, "contribution": found.dimensions[0]}),
        concepts=(
            partial(_concepts, levels, db, row, output)
            if levels.is_additive
            else partial(_states_as_concepts, found, measures)
        ),
        evidence=partial(_evidence, levels, db, row),
    )


def _measures(found: Explanations) -> pd.DataFrame:
    rows: list[Row] = []
    for at, value, points in zip(found.chosen[0], found.values.T, found.points[0], strict=True):
        if at >= 0:
            each = found.measures[at]
            dimension = each.low.name if isinstance(each, Shown) else each.dimension.name
            reason = each.statements(each.rounded(value).tolist())[0]
            written = each.rounded(value) if isinstance(each, Shown) else value
            text = each.value_texts(written.tolist())[0]
            rows.append((dimension, each.column, each.code, reason, each.name, text, points))
    return pd.DataFrame(rows, columns=[*REASON, "contribution"]).astype({"contribution": float})


def _evidence(levels: Levels, db: Database, row: Ints, name: str, measure: str | None) -> pa.Table:
    at, low = next(each for each in enumerate(levels.low) if each[1].name == name)
    bags = collect_bags(Graph.of(db), low.dimension, row)
    if measure is None or not levels.is_additive:
        return rows_of_dimension(db, low, bags)
    shown = next(each for each in levels.parts[at].shown if each.name == measure)
    return rows_of_measure(db, shown.measure, bags, shown.kind != "curve")


def _concepts(levels: Levels, db: Database, row: Ints, output: Output) -> pd.DataFrame:
    graph = Graph.of(db)
    rows: list[Row] = []
    for part, factor in zip(
        levels.parts, levels.scaling(levels.states(graph, row))[0], strict=True
    ):
        pooled = part.low.pool(collect_bags(graph, part.low.dimension, row))
        rows += _of_part(part, pooled, replace(output, sign=output.sign * factor), len(rows))
    columns = ["number", "dimension", "measure", "concept", "degree", "contribution"]
    return pd.DataFrame(rows, columns=columns).astype({"contribution": float})


def _of_part(
    part: DimensionContributions, pooled: Floats, output: Output, first: int
) -> Iterator[Row]:
    degrees = part.low.concept_values(pooled)
    points = output.sign * part.contributions(degrees, output.position)[:, 0]
    for c, words in enumerate(part.statements(pooled[:, 0])):
        for owner in dict.fromkeys(part.owners[c].tolist()):
            yield first + c, part.name, part.shown[owner].name, words, degrees[c, 0], points[c]


def _states_as_concepts(found: Explanations, measures: pd.DataFrame) -> pd.DataFrame:
    degrees = (found.values[0] + 1) / 2
    return measures.assign(number=measures.index, concept=measures["reason"], degree=degrees)
