"""Split scores into contributions, and find each entity's leading reasons."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import kernel
from mrfcm.dimensions.bags import Bags, by_blocks
from mrfcm.dimensions.graph import Graph
from mrfcm.errors import check_count
from mrfcm.explain.attribution import Output, base_scores, dimension_points, output_for, state_words
from mrfcm.levels.contributions import EMPTY, DimensionContributions
from mrfcm.levels.levels import Levels
from mrfcm.levels.losses import Label
from mrfcm.tables.database import Database

REASONS_EACH = 3
# For one score and some of the entities, each dimension's `summarise`.
Summaries = Callable[[Output, Ints], Sequence[Floats]]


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

    @classmethod
    def of(
        cls, levels: Levels, states: Floats, summaries: Summaries, count: int, label: Label | None
    ) -> "Explanations":
        """Among several classes, each entity's predicted one is explained unless one is named."""
        scores, output = levels.scores(states), output_for(levels, label)
        classes, several = levels.link.classes, levels.outputs > 1
        is_free = several and label is None
        positions = scores.argmax(axis=1) if is_free else np.full(len(scores), output.position)
        each = count if levels.is_additive else 1
        found = np.zeros((len(levels.low), 1 + 2 * each, len(scores)))
        for position in np.unique(positions):
            some = np.flatnonzero(positions == position)
            own = output_for(levels, classes[position]) if is_free else output
            if levels.is_additive:
                found[..., some] = np.reshape(summaries(own, some), (*found.shape[:2], len(some)))
            else:
                points = dimension_points(levels, states[some], own).T
                found[..., some] = np.stack([points, points, states[some].T > 0], axis=1)
        if levels.products:
            found[:, : 1 + each] *= levels.scaling(states).T[:, None]
        words, points = _leading(levels, found, count)
        return cls(
            scores=scores,
            labels=pa.array(classes).take(positions) if several else None,
            base=output.sign * base_scores(levels)[positions],
            score=output.sign * scores[np.arange(len(scores)), positions],
            names=tuple(low.name for low in levels.low),
            dimensions=found[:, 0].T,
            reasons=words,
            points=points,
        )

    def reason_columns(self) -> dict[str, pa.Array]:
        """`reason_1`, `contribution_1`, `reason_2` and so on."""
        columns: dict[str, pa.Array] = {}
        for rank, (words, amounts) in enumerate(zip(self.reasons, self.points.T, strict=True), 1):
            columns |= {f"reason_{rank}": words, f"contribution_{rank}": pa.array(amounts)}
        return columns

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
    levels: Levels,
    db: Database,
    rows: Ints | None = None,
    *,
    reasons: int = REASONS_EACH,
    label: Label | None = None,
) -> Explanations:
    """Explain all entities, or some rows of their table. Reasons are those of `explain`."""
    check_count("reasons", reasons, 0)
    graph = Graph.of(db)
    entities = np.arange(graph.target.size) if rows is None else rows

    def summaries(output: Output, some: Ints) -> list[Floats]:
        def work(part: DimensionContributions, bags: Bags) -> Floats:
            return summarise(part, output, reasons, part.low.pool(bags), bags.slices.sizes)

        return [
            by_blocks(graph, p.low.dimension, entities[some], p.low.concept_width, partial(work, p))
            for p in levels.parts
        ]

    if not levels.is_additive or levels.outputs > 1:
        return Explanations.of(levels, levels.states(graph, entities), summaries, reasons, label)
    # One score's states follow from the dimensions' totals, so the bags are pooled only once.
    output = output_for(levels, label)
    found = summaries(output, np.arange(len(entities)))
    totals = np.reshape([each[0] for each in found], (len(found), len(entities)))
    states = levels.with_products((output.sign * totals / levels.state_points[: len(found)]).T)
    return Explanations.of(levels, states, lambda *_: found, reasons, label)


def summarise(
    part: DimensionContributions, output: Output, count: int, values: Floats, sizes: Ints
) -> Floats:
    """From pooled `values`: the total, the largest reasons' points, then their statements."""
    points, means, columns = output.of(part.points), part.low.means, part.column_of_measure
    degrees, entities = part.low.terms.values(values), np.arange(values.shape[1])
    by_measure = np.zeros(values.shape)
    _add_by_measure(degrees, part.terms, part.measures, points, means, by_measure)
    totals = np.zeros((len(part.column_names), len(entities)))
    leaders, concepts = np.zeros((2, *totals.shape), np.int64)
    _add_by_column(by_measure, columns, totals, leaders)
    _find_leading_concepts(
        degrees, part.terms, part.measures, columns, points, means, totals, leaders, concepts
    )
    best = _largest(totals, count)
    out = np.zeros((1 + 2 * count, len(entities)))
    out[0] = totals.sum(axis=0)
    out[1:][: len(best)] = totals[best, entities]
    out[1 + count :][: len(best)] = part.statements(concepts[best, entities], entities, values)
    if count:
        empty = np.flatnonzero(sizes == 0)
        out[1:, empty] = 0
        out[1, empty], out[1 + count, empty] = out[0, empty], EMPTY
    return out


def _largest(points: Floats, count: int) -> Ints:
    rows = np.zeros((min(count, len(points)), points.shape[1]), np.int64)
    _find_largest(np.ascontiguousarray(points), rows)
    return rows


def _leading(levels: Levels, found: Floats, count: int) -> tuple[tuple[pa.Array, ...], Floats]:
    """Merge the dimensions' reasons. Each distinct statement is put into words once."""
    dimensions, each, size = len(found), found.shape[1] // 2, found.shape[2]
    points = found[:, 1 : 1 + each].reshape(dimensions * each, size)
    best = _largest(points, count)
    owners, ranks, entities = best // max(each, 1), best % max(each, 1), np.arange(size)
    chosen = points[best, entities]
    statements = found[owners, 1 + each + ranks, entities].astype(np.int64) * dimensions + owners
    distinct, codes = np.unique(statements, return_inverse=True)
    formatters: Sequence[Callable[[int], str]] = (
        [part.words for part in levels.parts]
        if levels.is_additive
        else [state_words(low.dimension).__getitem__ for low in levels.low]
    )
    texts = [formatters[s % dimensions](s // dimensions) for s in distinct.tolist()]
    words = [
        pa.array(texts, pa.string()).take(pa.array(code, mask=amount == 0))
        for code, amount in zip(codes.reshape(chosen.shape), chosen, strict=True)
    ]
    absent = count - len(words)
    padded = np.pad(chosen, ((0, absent), (0, 0))).T
    return (*words, *[pa.nulls(size, pa.string())] * absent), padded


@kernel
def _add_by_measure(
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
def _add_by_column(by_measure: Floats, columns: Ints, totals: Floats, leaders: Ints) -> None:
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
def _find_largest(points: Floats, out: Ints) -> None:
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
def _find_leading_concepts(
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
