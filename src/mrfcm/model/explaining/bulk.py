"""Explain many entities at once: the score by dimension, and each entity's leading reasons."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import Bags
from mrfcm.dimensions.blocks import by_blocks
from mrfcm.dimensions.graph import Graph
from mrfcm.limits import check_count
from mrfcm.model.explaining import kernels
from mrfcm.model.explaining.outputs import Output, base_scores, output_for
from mrfcm.model.explaining.parts import EMPTY, Part, has_terms, parts_of
from mrfcm.model.explaining.through_map import dimension_points, state_words
from mrfcm.model.levels import Levels
from mrfcm.model.link import Label
from mrfcm.tables.database import Database

if TYPE_CHECKING:
    from mrfcm.model.model import Model

REASONS_EACH = 3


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
    kernels.add_by_measure(degrees, part.terms, part.measures, points, means, by_measure)
    totals = np.zeros((len(part.column_names), len(entities)))
    leaders, concepts = np.zeros((2, *totals.shape), np.int64)
    kernels.add_by_column(by_measure, columns, totals, leaders)
    kernels.find_leading_concepts(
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
    kernels.find_largest(np.ascontiguousarray(points), rows)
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
    speakers = _speakers(levels)
    texts = [speakers[s % dimensions](s // dimensions) for s in distinct.tolist()]
    words = [
        pa.array(texts, pa.string()).take(pa.array(code, mask=amount == 0))
        for code, amount in zip(codes.reshape(chosen.shape), chosen, strict=True)
    ]
    absent = count - len(words)
    padded = np.pad(chosen, ((0, absent), (0, 0))).T
    return (*words, *[pa.nulls(size, pa.string())] * absent), padded


def _speakers(levels: Levels) -> Sequence[Callable[[int], str]]:
    if has_terms(levels):
        return [part.words for part in parts_of(levels)]
    return [state_words(low.dimension).__getitem__ for low in levels.low]
