"""Split scores into contributions, and find each entity's leading reasons."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import kernel
from mrfcm.dimensions.bags import Bags, by_blocks
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.terms import NO_TERM
from mrfcm.dimensions.wording import (
    ABOVE,
    BELOW,
    MISSING,
    claim,
    cut_point,
    main_columns,
    no_rows,
    unit_of,
)
from mrfcm.errors import check_count
from mrfcm.explain.attribution import Output, base_scores, dimension_points, output_for, state_words
from mrfcm.explain.importance import concept_points, term_maps
from mrfcm.levels.levels import Levels
from mrfcm.levels.losses import Label
from mrfcm.levels.term_map import TermMap
from mrfcm.tables.database import Database

if TYPE_CHECKING:
    from mrfcm.model.model import Model

EMPTY = -1  # the statement that a bag has no rows, which is the one reason for all its points
SIDES = 3  # of a term's cut point: below, above, or missing

REASONS_EACH = 3


@kernel
def add_by_measure(
    degrees: Floats, terms: Ints, measures: Ints, points: Floats, means: Floats, out: Floats
) -> None:
    """From each term's `degrees`, give each concept's contribution to its measure or its two."""
    for concept in range(len(terms)):
        first, second = degrees[terms[concept, 0]], degrees[terms[concept, 1]]
        weight, mean, total = points[concept], means[concept], out[measures[concept, 0]]
        if terms[concept, 0] == terms[concept, 1]:
            for entity in range(len(first)):
                total[entity] += weight * (first[entity] - mean)
        else:
            other = out[measures[concept, 1]]
            for entity in range(len(first)):
                half = weight * (np.float64(first[entity]) * second[entity] - mean) / 2
                total[entity] += half
                other[entity] += half


@kernel
def add_by_column(by_measure: Floats, columns: Ints, totals: Floats, leaders: Ints) -> None:
    """Add up each column's measures, then find the one that goes furthest the same way."""
    for measure, column in enumerate(columns):
        for entity in range(totals.shape[1]):
            totals[column, entity] += by_measure[measure, entity]
    furthest = np.full(totals.shape, -np.inf)
    for measure, column in enumerate(columns):
        own, total, best, leader = (
            by_measure[measure],
            totals[column],
            furthest[column],
            leaders[column],
        )
        for entity in range(len(own)):
            along = own[entity] * total[entity]
            leader[entity] = measure if along > best[entity] else leader[entity]
            best[entity] = max(along, best[entity])


@kernel
def find_largest(points: Floats, out: Ints) -> None:
    """Fill each column of `out` with the rows of largest size, the earlier of equals first."""
    for entity in range(points.shape[1]):
        for row in range(len(points)):
            size, rank = abs(points[row, entity]), min(row, len(out))
            while rank > 0 and size > abs(points[out[rank - 1, entity], entity]):
                if rank < len(out):
                    out[rank, entity] = out[rank - 1, entity]
                rank -= 1
            if rank < len(out):
                out[rank, entity] = row


@kernel
def find_leading_concepts(
    degrees: Floats,
    terms: Ints,
    measures: Ints,
    columns: Ints,
    points: Floats,
    means: Floats,
    totals: Floats,
    leaders: Ints,
    out: Ints,
) -> None:
    """For each column, the concept of its leading measure that goes furthest the same way."""
    furthest = np.full(totals.shape, -np.inf)
    for concept in range(len(terms)):
        first, second = degrees[terms[concept, 0]], degrees[terms[concept, 1]]
        paired = terms[concept, 0] != terms[concept, 1]
        halves = 1 if measures[concept, 0] == measures[concept, 1] else 2
        weight, mean = points[concept] / halves, means[concept]
        for measure in measures[concept, :halves]:
            column = columns[measure]
            total, leader, best, chosen = (
                totals[column],
                leaders[column],
                furthest[column],
                out[column],
            )
            for entity in range(len(first)):
                degree = np.float64(first[entity]) * (second[entity] if paired else 1.0)
                along = weight * (degree - mean) * total[entity]
                better = (leader[entity] == measure) & (along > best[entity])
                best[entity] = along if better else best[entity]
                chosen[entity] = concept if better else chosen[entity]


@dataclass(frozen=True, eq=False)
class Part:
    """Arrays over concepts have a column for each of two terms; a single term fills both.

    A concept of two measures counts half for each, so that every summary adds up to the score.
    """

    low: TermMap
    points: Floats  # what each concept adds to each score as it goes from 0 to 1

    @property
    def name(self) -> str:
        return self.low.dimension.name

    @cached_property
    def strengths(self) -> Floats:
        """The spread of each concept's contribution over the training entities."""
        strengths: Floats = self.low.spreads * np.linalg.norm(self.points, axis=1)
        return strengths

    @cached_property
    def terms(self) -> Ints:
        concepts = self.low.concepts
        return np.where(concepts == NO_TERM, concepts[:, :1], concepts)

    @cached_property
    def measures(self) -> Ints:
        return self.low.terms.measures[self.terms]

    @cached_property
    def measure_names(self) -> list[str]:
        return [self.low.measure_name(m) for m in range(len(self.low.measures))]

    @cached_property
    def _by_column(self) -> tuple[list[str], Ints]:
        read = (main_columns(each, self.low.dimension) for each in self.low.measures)
        names, positions = np.unique([" & ".join(each) for each in read], return_inverse=True)
        return names.tolist(), positions

    @property
    def column_names(self) -> list[str]:
        """Measures of the same columns are near-copies, and are told as one reason."""
        return self._by_column[0]

    @property
    def column_of_measure(self) -> Ints:
        return self._by_column[1]

    @cached_property
    def columns(self) -> Ints:
        return self.column_of_measure[self.measures]

    @cached_property
    def cuts(self) -> Floats:
        """Where each term is put into words: near the value at which it starts to add points."""
        low, terms = self.low, self.terms
        levels = np.where(terms[:, 0] == terms[:, 1], low.means, 0.5)[:, None]
        shares = np.array([unit_of(each, low.dimension) == "share" for each in low.measures])[
            self.measures
        ]
        return cut_point(low.terms.zeros[terms], low.terms.ones[terms], levels, shares)

    def contributions(self, degrees: Floats, position: int) -> Floats:
        """A row for each concept, from its degree in each entity."""
        return self.points[:, position, None] * (degrees - self.low.means[:, None])

    def statements(self, concepts: Ints, entities: Ints, values: Floats) -> Ints:
        """Number what is true of each concept's measures, whose `values` have a row each."""
        sides = []
        for measures, cuts in zip(self.measures.T, self.cuts.T.astype(values.dtype), strict=True):
            found = values[measures[concepts], entities]
            sides.append(
                np.where(found < cuts[concepts], BELOW, np.where(np.isnan(found), MISSING, ABOVE))
            )
        numbers: Ints = (concepts * SIDES + sides[0]) * SIDES + sides[1]
        return numbers

    def words(self, statement: int) -> str:
        if statement == EMPTY:
            return no_rows(self.low.dimension)
        concept, sides = divmod(statement, SIDES**2)
        claims = (
            claim(self.low.measures[measure], self.low.dimension, cut, side)
            for measure, cut, side in zip(
                self.measures[concept], self.cuts[concept], divmod(sides, SIDES), strict=True
            )
        )
        return ", and ".join(dict.fromkeys(claims))


def has_terms(levels: Levels) -> bool:
    """Whether the score is a sum over fine concepts, as the default learner's is."""
    return all(isinstance(low, TermMap) for low in levels.low)


def parts_of(levels: Levels) -> list[Part]:
    if levels not in _PARTS:
        _PARTS[levels] = list(map(Part, term_maps(levels), concept_points(levels)))
    return _PARTS[levels]


_PARTS: "WeakKeyDictionary[Levels, list[Part]]" = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Explanations:
    """A row for each entity. `base` plus a row of `dimensions` is `score`."""

    scores: Floats  # all of the model's, as `Model.scores` gives them
    labels: pa.Array | None  # the class that each row explains, where there are several
    base: Floats
    score: Floats
    names: tuple[str, ...]  # of the dimensions
    dimensions: Floats
    reasons: tuple[pa.Array, ...]  # the words of each entity's largest reason, its second, ...
    points: Floats  # a column for each of `reasons`

    def reason_columns(self) -> dict[str, pa.Array]:
        """`reason_1`, `contribution_1`, `reason_2` and so on."""
        return _reason_columns(self.reasons, self.points)

    def table(self, keys: pa.Table) -> pa.Table:
        """Both the reasons with `rest`, and the `from_` columns, add up to score minus base."""
        columns: dict[str, object] = {} if self.labels is None else {"class": self.labels}
        columns |= {"score": self.score, "base": self.base, **self.reason_columns()}
        columns["rest"] = self.score - self.base - self.points.sum(axis=1)
        columns |= {f"from_{name}": self.dimensions[:, d] for d, name in enumerate(self.names)}
        return beside_keys(keys, columns)


def beside_keys(keys: pa.Table, columns: dict[str, object]) -> pa.Table:
    """A key that is called like one of the results gets marked."""
    names = [f"{name} (key)" if name in columns else name for name in keys.column_names]
    return pa.table(dict(zip(names, keys.columns, strict=True)) | columns)


def explain_all(
    model: "Model",
    db: Database,
    rows: Ints | None = None,
    *,
    reasons: int = REASONS_EACH,
    label: Label | None = None,
) -> Explanations:
    """Explain all entities, or some rows of their table. Reasons are those of `explain`."""
    check_count("reasons", reasons, 0)
    levels, graph = model.levels, Graph.of(db)
    rows = np.arange(graph.target.size) if rows is None else rows
    output, base = output_for(levels, label), base_scores(levels)
    additive, several = has_terms(levels), model.task == "multiclass"
    if additive and not several:  # the one score is the sum of the parts, so pool only once
        found = _from_terms(levels, graph, rows, output, reasons)
        scores = base + output.sign * found[:, 0].sum(axis=0)[:, None]
        positions = np.zeros(len(rows), int)
    else:
        states = levels.states(graph, rows)
        scores = levels.scores(states)
        free = several and label is None
        positions = scores.argmax(axis=1) if free else np.full(len(rows), output.position)
        found = np.zeros((len(levels.low), 1 + 2 * (reasons if additive else 1), len(rows)))
        for position in np.unique(positions):
            some = positions == position
            own = output_for(levels, model.classes[position]) if free else output
            found[..., some] = (
                _from_terms(levels, graph, rows[some], own, reasons)
                if additive
                else _from_states(levels, states[some], own)
            )
    words, points = _leading(levels, found, reasons)
    return Explanations(
        scores=scores,
        labels=pa.array(model.classes).take(positions) if several else None,
        base=output.sign * base[positions],
        score=output.sign * scores[np.arange(len(rows)), positions],
        names=tuple(low.dimension.name for low in levels.low),
        dimensions=found[:, 0].T,
        reasons=words,
        points=points,
    )


def explanation_table(
    model: "Model", db: Database, keys: Iterable[object] | None, reasons: int, label: Label | None
) -> pa.Table:
    rows = None if keys is None else db.find(keys)
    found = explain_all(model, db, rows, reasons=reasons, label=label)
    return found.table(db.keys() if rows is None else db.keys().take(rows))


def reasons_from_parts(
    levels: Levels, states: Floats, parts: Sequence[Floats], count: int
) -> dict[str, pa.Array]:
    """As `reason_columns`, from each dimension's `reasons_of_bags` for every score in turn."""
    size, positions = len(states), levels.scores(states).argmax(axis=1)
    found = np.zeros((len(parts), 1 + 2 * (count if has_terms(levels) else 1), size))
    for at in np.unique(positions):
        some = positions == at
        if has_terms(levels):
            found[..., some] = [
                each.reshape(levels.outputs, -1, size)[at][:, some] for each in parts
            ]
        else:
            label = levels.link.classes[at] if levels.outputs > 1 else None
            found[..., some] = _from_states(levels, states[some], output_for(levels, label))
    return _reason_columns(*_leading(levels, found, count))


def _reason_columns(reasons: Sequence[pa.Array], points: Floats) -> dict[str, pa.Array]:
    columns: dict[str, pa.Array] = {}
    for rank, (words, amounts) in enumerate(zip(reasons, points.T, strict=True), 1):
        columns |= {f"reason_{rank}": words, f"contribution_{rank}": pa.array(amounts)}
    return columns


def _from_terms(levels: Levels, graph: Graph, rows: Ints, output: Output, count: int) -> Floats:
    """For each dimension: its total, its largest reasons' points, then their statements."""
    found = np.zeros((len(levels.low), 1 + 2 * count, len(rows)))
    for part, out in zip(parts_of(levels), found, strict=True):
        work = partial(reasons_of_bags, part, output.of(part.points), count)
        out[:] = by_blocks(graph, part.low.dimension, rows, part.low.concept_width, work)
    return found


def reasons_of_bags(part: Part, points: Floats, count: int, bags: Bags) -> Floats:
    values, means, columns = part.low.pool(bags), part.low.means, part.column_of_measure
    degrees, entities = part.low.terms.values(values), np.arange(values.shape[1])
    by_measure = np.zeros(values.shape)
    add_by_measure(degrees, part.terms, part.measures, points, means, by_measure)
    totals = np.zeros((len(part.column_names), len(entities)))
    leaders, concepts = np.zeros((2, *totals.shape), np.int64)
    add_by_column(by_measure, columns, totals, leaders)
    find_leading_concepts(
        degrees, part.terms, part.measures, columns, points, means, totals, leaders, concepts
    )
    best = _largest(totals, count)
    out = np.zeros((1 + 2 * count, len(entities)))
    out[0] = totals.sum(axis=0)
    out[1:][: len(best)] = totals[best, entities]
    out[1 + count :][: len(best)] = part.statements(concepts[best, entities], entities, values)
    if count:
        empty = np.flatnonzero(bags.slices.sizes == 0)
        out[1:, empty] = 0
        out[1, empty], out[1 + count, empty] = out[0, empty], EMPTY
    return out


def _largest(points: Floats, count: int) -> Ints:
    rows = np.zeros((min(count, len(points)), points.shape[1]), np.int64)
    find_largest(np.ascontiguousarray(points), rows)
    return rows


def _from_states(levels: Levels, states: Floats, output: Output) -> Floats:
    points = dimension_points(levels, states, output).T
    return np.stack([points, points, states.T > 0], axis=1)


def _leading(levels: Levels, found: Floats, count: int) -> tuple[tuple[pa.Array, ...], Floats]:
    """Merge the dimensions' reasons. Each distinct statement is put into words once."""
    dimensions, each, size = len(found), found.shape[1] // 2, found.shape[2]
    points = found[:, 1 : 1 + each].reshape(dimensions * each, size)
    best = _largest(points, count)
    owners, ranks, entities = best // max(each, 1), best % max(each, 1), np.arange(size)
    chosen = points[best, entities]
    statements = found[owners, 1 + each + ranks, entities].astype(np.int64) * dimensions + owners
    distinct, codes = np.unique(statements, return_inverse=True)
    formatters = _formatters(levels)
    texts = [formatters[s % dimensions](s // dimensions) for s in distinct.tolist()]
    words = [
        pa.array(texts, pa.string()).take(pa.array(code, mask=amount == 0))
        for code, amount in zip(codes.reshape(chosen.shape), chosen, strict=True)
    ]
    absent = count - len(words)
    padded = np.pad(chosen, ((0, absent), (0, 0))).T
    return (*words, *[pa.nulls(size, pa.string())] * absent), padded


def _formatters(levels: Levels) -> Sequence[Callable[[int], str]]:
    if has_terms(levels):
        return [part.words for part in parts_of(levels)]
    return [state_words(low.dimension).__getitem__ for low in levels.low]
