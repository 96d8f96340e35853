"""Split scores among the measures, and rank each entity's reasons. Every caller comes here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.compiled import kernel
from mrfcm.dimensions.bags import Bags, by_blocks
from mrfcm.dimensions.graph import Graph
from mrfcm.errors import check_count
from mrfcm.explain.attribution import Output, State, base_scores, dimension_points, output_for
from mrfcm.levels.contributions import DimensionContributions
from mrfcm.levels.levels import Levels
from mrfcm.levels.losses import Label, Link
from mrfcm.levels.shown import Shown
from mrfcm.tables.database import Database

REASONS_EACH = 3
# For one score and some of the entities, each low-level map's `summarise`.
Summaries = Callable[[Output, Ints], Sequence[Floats]]
# From the scores, the sign that each entity's reasons must have. Zero allows either.
Sides = Callable[[Floats], Floats]


def decided(link: Link, scores: Floats, threshold: float | None) -> Floats:
    """1 where a score was high enough for its decision, -1 where not, and 0 if none is made."""
    if link.task == "regression":
        if threshold is None:
            return np.zeros(len(scores))
        is_reached = link.numbers(scores) >= threshold
    elif link.task == "multiclass":
        is_reached = link.probabilities(scores).max(axis=1) >= (threshold or 0)
    else:
        usual, event = link.probabilities(scores).T
        is_reached = event > usual if threshold is None else event >= threshold
    return np.where(is_reached, 1.0, -1.0)


@dataclass(frozen=True, eq=False)
class Explanations:
    """A row for each entity. `base` plus a row of `dimensions` is `score`."""

    scores: Floats  # all of the model's, as `Model.scores` gives them
    labels: pa.Array | None  # the class that each row explains, where there are several
    base: Floats
    score: Floats
    names: tuple[str, ...]  # of the low-level maps
    dimensions: Floats
    is_log: bool  # whether points multiply the prediction
    measures: Sequence[Shown | State]
    # These have a column for each entity's first reason, its second, and so on.
    chosen: Ints  # among `measures`; negative past the last
    values: Floats
    points: Floats

    @classmethod
    def of(
        cls,
        levels: Levels,
        states: Floats,
        summaries: Summaries,
        count: int,
        label: Label | None,
        sides: Sides | None = None,
    ) -> "Explanations":
        """Among several classes, each entity's predicted one is explained unless one is named."""
        scores, output = levels.scores(states), output_for(levels, label)
        classes, several = levels.link.classes, levels.outputs > 1
        is_free = several and label is None
        positions = scores.argmax(axis=1) if is_free else np.full(len(scores), output.position)
        additive, measures = levels.is_additive, explained_measures(levels)
        heights = (
            [summary_height(p, count) for p in levels.parts] if additive else [4] * len(measures)
        )
        found = [np.zeros((height, len(scores))) for height in heights]
        for position in np.unique(positions):
            some = np.flatnonzero(positions == position)
            own = output_for(levels, classes[position]) if is_free else output
            new = summaries(own, some) if additive else _of_states(levels, states[some], own)
            for whole, part in zip(found, new, strict=True):
                whole[:, some] = part
        totals, points, chosen, values = _candidates(levels, found, levels.scaling(states).T)
        signs = np.zeros(len(scores)) if sides is None else sides(scores)
        merits = np.where(signs == 0, np.abs(points), points * signs)
        merits[chosen < 0] = -np.inf
        best = _largest(merits, count)
        is_given = np.take_along_axis(merits, best, 0) >= np.where(signs == 0, 0, 1e-300)

        def ranked(rows: Floats, blank: float) -> Floats:
            taken = np.where(is_given, np.take_along_axis(rows, best, 0), blank)
            return np.pad(taken, ((0, count - len(best)), (0, 0)), constant_values=blank).T

        return cls(
            scores=scores,
            labels=pa.array(classes).take(positions) if several else None,
            base=output.sign * base_scores(levels)[positions],
            score=output.sign * scores[np.arange(len(scores)), positions],
            names=tuple(low.name for low in levels.low),
            dimensions=totals.T,
            is_log=levels.link.loss.is_log,
            measures=measures,
            chosen=ranked(chosen, -1).astype(np.int64),
            values=ranked(values, 0),
            points=ranked(points, 0),
        )

    @cached_property
    def _statements(self) -> tuple[pa.Array, Ints]:
        """Each distinct statement, put into words once, and the place of each reason's."""
        texts: list[str] = []
        chosen, values = self.chosen.ravel(), self.values.ravel()
        places, order = np.zeros(len(chosen), np.int64), np.argsort(chosen, kind="stable")
        firsts = np.searchsorted(chosen[order], np.arange(len(self.measures)))
        for measure, own in zip(self.measures, np.split(order, firsts)[1:], strict=True):
            if len(own):
                distinct, found = np.unique(measure.rounded(values[own]), return_inverse=True)
                places[own] = found + len(texts)
                texts += measure.statements(distinct.tolist())
        return pa.array(texts, pa.string()), places.reshape(self.chosen.shape)

    def reason_columns(self) -> dict[str, pa.Array]:
        """`code_1`, `reason_1`, `contribution_1`, under a log link `factor_1`, and so on."""
        columns: dict[str, pa.Array] = {}
        codes = pa.array([each.code for each in self.measures], pa.string())
        texts, places = self._statements
        for at, points in enumerate(self.points.T):
            is_blank: Bools = points == 0
            columns[f"code_{at + 1}"] = codes.take(pa.array(self.chosen[:, at], mask=is_blank))
            columns[f"reason_{at + 1}"] = texts.take(pa.array(places[:, at], mask=is_blank))
            columns[f"contribution_{at + 1}"] = pa.array(points)
            if self.is_log:
                columns[f"factor_{at + 1}"] = pa.array(np.exp(points))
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


def explained_measures(levels: Levels) -> Sequence[Shown | State]:
    """What a reason can be about. The paper's learner splits no further than its states."""
    if levels.is_additive:
        return [each for part in levels.parts for each in part.shown]
    return [State(low.dimension) for low in levels.low]


def explain_all(
    levels: Levels,
    db: Database,
    rows: Ints | None = None,
    *,
    reasons: int = REASONS_EACH,
    label: Label | None = None,
    sides: Sides | None = None,
) -> Explanations:
    """Explain all entities, or some rows of their table."""
    check_count("reasons", reasons, 0)
    graph = Graph.of(db)
    entities = np.arange(graph.target.size) if rows is None else rows

    def summaries(output: Output, some: Ints) -> list[Floats]:
        def work(part: DimensionContributions, bags: Bags) -> Floats:
            return summarise(part, output, reasons, part.low.pool(bags))

        return [
            by_blocks(graph, p.low.dimension, entities[some], p.low.concept_width, partial(work, p))
            for p in levels.parts
        ]

    if not levels.is_additive or levels.outputs > 1:
        states = levels.states(graph, entities)
        return Explanations.of(levels, states, summaries, reasons, label, sides)
    # One score's states follow from the dimensions' totals, so the bags are pooled only once.
    output = output_for(levels, label)
    found = summaries(output, np.arange(len(entities)))
    totals = np.reshape([each[0] for each in found], (len(found), len(entities)))
    states = levels.with_products((output.sign * totals / levels.state_points[: len(found)]).T)
    return Explanations.of(levels, states, lambda *_: found, reasons, label, sides)


def summary_height(part: DimensionContributions, count: int) -> int:
    """How many rows `summarise` gives."""
    return 1 + 3 * min(len(part.shown), len(part.shared) + 2 * count)


def summarise(part: DimensionContributions, output: Output, count: int, pooled: Floats) -> Floats:
    """The total; then the points, the places and the values of the measures that could lead.

    Which sign is wanted is not known until all dimensions are in, so both ends are kept.
    """
    points, values = part.by_measure(pooled, output.position)
    points *= output.sign
    free = np.setdiff1d(np.arange(len(points)), part.shared)
    rest = np.broadcast_to(free[:, None], (len(free), points.shape[1]))
    if len(free) > 2 * count:
        others = points[free]
        highest = _largest(others, count)
        np.put_along_axis(others, highest, np.inf, 0)
        rest = free[np.sort(np.vstack([highest, _largest(-others, count)]), axis=0)]
    kept = np.vstack([np.tile(np.array(part.shared, int)[:, None], points.shape[1]), rest])
    own = (np.take_along_axis(each, kept, 0) for each in (points, values))
    return np.vstack([points.sum(axis=0), next(own), kept, next(own)])


def _of_states(levels: Levels, states: Floats, output: Output) -> list[Floats]:
    pairs = zip(dimension_points(levels, states, output).T, states.T, strict=True)
    return [np.vstack([points, points, np.zeros(len(own)), own]) for points, own in pairs]


def _candidates(
    levels: Levels, summaries: Sequence[Floats], scaling: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """The maps' totals; then the points, places and values of all their measures that may lead."""
    totals, size, first = np.zeros_like(scaling), scaling.shape[1], 0
    blocks: list[Floats] = [np.empty((3, 0, size))]
    seen: dict[str, Floats] = {}
    for at, summary in enumerate(summaries):
        totals[at] = summary[0] * scaling[at]
        blocks.append(block := summary[1:].reshape(3, len(summary) // 3, size))
        block[0] *= scaling[at]
        block[1] += first
        part = levels.parts[at] if levels.is_additive else None
        first += len(part.shown) if part else 1
        # A measure that earns points in two maps is one reason.
        for row, code in enumerate(part.shown[m].code for m in part.shared) if part else ():
            if (earlier := seen.get(code)) is None:
                seen[code] = block[:, row]
            else:
                earlier[0] += block[0, row]
                earlier[2] = np.maximum(earlier[2], block[2, row])
                block[1, row] = -1
    points, places, values = np.concatenate(blocks, axis=1)
    return totals, points, places, values


def _largest(merits: Floats, count: int) -> Ints:
    rows = np.zeros((min(count, len(merits)), merits.shape[1]), np.int64)
    _find_largest(np.ascontiguousarray(merits), rows)
    return rows


@kernel
def _find_largest(merits: Floats, out: Ints) -> None:
    """Fill each column of `out` with the rows of highest merit, the earlier of equals first."""
    for entity in range(merits.shape[1]):
        for row in range(len(merits)):
            rank = min(row, len(out))
            while rank > 0 and merits[row, entity] > merits[out[rank - 1, entity], entity]:
                if rank < len(out):
                    out[rank, entity] = out[rank - 1, entity]
                rank -= 1
            if rank < len(out):
                out[rank, entity] = row
