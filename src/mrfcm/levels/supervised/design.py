"""What the default learner's fits share: the candidate measures, the labels and the inner folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from msgspec import structs

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.dimensions.bags import by_blocks, collect_bags
from mrfcm.dimensions.candidates import DEPTH_OF_JOINS, propose
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.measures import Family, keep_measures, measure_type
from mrfcm.dimensions.pooling import Pooler
from mrfcm.dimensions.steps import Dimension, depth_of
from mrfcm.dimensions.terms import NO_TERM, Terms, weighted_sums
from mrfcm.levels.examples import Examples
from mrfcm.levels.losses import Loss, default_loss
from mrfcm.levels.supervised.bins import Bins, informative, stacked
from mrfcm.levels.supervised.monotonic import of_ranks, signs_of
from mrfcm.parallel import in_threads

# How much less is expected of a measure that joins fields, and of one in a remote dimension.
JOIN_PRIOR = 0.5
REMOTE_PRIOR = 0.3
CROWDING = 0.5
# What a join's gain is worth beside a plain measure's, which is easier to read.
JOIN_MERIT = 0.85
# No free curve is fitted to a measure of which the calendar explains this much.
MAX_TREND = 0.2

# Up to so many entities, so many inner folds; beyond them two, or three over time.
INNER_FOLDS = ((1_500, 5), (15_000, 3))
# The latest entity weighs e to this power as much as the earliest, as it is more like the future.
RECENCY = 1.5
TIE_STRIDE = 101
NEWTON_STEPS = 4
MANY_SCORES = 4_000  # entities times outputs


@dataclass(frozen=True, eq=False)
class Candidates:
    """Measures run through the dimensions in turn, and within one through its families."""

    dimensions: Sequence[Dimension]
    families: Sequence[Sequence[Family]]  # of each dimension
    values: Floats  # measure, entity
    bins: Bins
    priors: Floats  # how much each measure is expected to matter
    signs: Ints  # 1 or -1 where the score must rise or fall with a measure, else 0
    # How closely each measure follows the calendar: the square of its correlation with the cut-off.
    trends: Floats

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def bounds(self) -> Ints:
        """Where each dimension's measures begin, and where the last one's end."""
        return np.cumsum([0, *(sum(map(len, families)) for families in self.families)])

    @cached_property
    def owners(self) -> Ints:
        """Each measure's dimension."""
        return np.repeat(np.arange(len(self.dimensions)), np.diff(self.bounds))

    @cached_property
    def allowances(self) -> Floats:
        """The priors for free curves. One of a measure that follows the calendar would learn the
        training period, and hold its last level for all the future."""
        found: Floats = self.priors * np.clip(1 - self.trends / MAX_TREND, 0, 1)
        return found

    @cached_property
    def listed(self) -> list[tuple[Dimension, Family]]:
        return [(d, f) for d, own in zip(self.dimensions, self.families, strict=True) for f in own]

    @cached_property
    def cells(self) -> Ints:
        """The cell of each measure in its family."""
        return np.array([cell for _, family in self.listed for cell in family.cells])

    def by_family(self, values: Sequence[Any]) -> Any:
        """From a value for each of `listed` to one for each measure."""
        return np.repeat(values, [len(family) for _, family in self.listed])

    @cached_property
    def merits(self) -> Floats:
        joins = np.where(_joins(list(chain(*self.families))), JOIN_MERIT, 1.0)
        merits: Floats = joins * (1 - self.trends)
        return merits

    @classmethod
    def proposed(
        cls,
        graph: Graph,
        dimensions: Sequence[Dimension],
        entities: Ints,
        signs: Mapping[str, int],
        only_bins: bool = False,
    ) -> "Candidates":
        """Every measure worth trying: each says something new of these entities.

        With `only_bins`, which are enough for boosting, the values are of no entity.
        """

        def pooled(dimension: Dimension) -> tuple[Sequence[Family], Floats, Bins]:
            pooler = Pooler(collect_bags(graph, dimension, entities))
            families = _allowed(pooler, signs)
            values = pooler.pool(families, side_by_side=True)
            return families, values[:, :0].copy() if only_bins else values, Bins.of(values)

        families, parts, binned = map(
            list, zip(*in_threads(pooled, dimensions, len(entities) > 1_000), strict=True)
        )
        useful = informative(binned)
        families = [keep_measures(f, own.tolist()) for f, own in zip(families, useful, strict=True)]
        values = stacked(parts, useful, measure_type(chain(*families)))
        bins = Bins.joined(binned, useful)
        priors = np.concatenate(list(map(_priors, families, dimensions)))
        found = [signs_of(*pair, signs) for pair in zip(families, dimensions, strict=True)]
        required, trends = np.concatenate(found).astype(int), _trends(graph, entities, bins)
        return cls(dimensions, families, values, bins, priors, required, trends)

    def take(self, chosen: Ints) -> "Candidates":
        """Keep the `chosen` measures, which are in rising order."""
        wanted = np.zeros(len(self), np.bool_)
        wanted[chosen] = True
        pairs = zip(self.families, np.split(wanted, self.bounds[1:-1]), strict=True)
        return Candidates(
            self.dimensions,
            [keep_measures(families, marks.tolist()) for families, marks in pairs],
            self.values[chosen],
            self.bins.take(chosen),
            self.priors[chosen],
            self.signs[chosen],
            self.trends[chosen],
        )

    def pooled_for(self, graph: Graph, entities: Ints) -> "Candidates":
        """The same measures for other entities."""
        values = np.empty((len(self), len(entities)), self.values.dtype)
        for d, (dimension, families) in enumerate(zip(self.dimensions, self.families, strict=True)):
            if families:
                rows = values[self.bounds[d] : self.bounds[d + 1]]
                by_blocks(graph, dimension, entities, len(rows), Pooler.of(families), rows)
        return replace(self, values=values, bins=Bins.of(values))


def _trends(graph: Graph, entities: Ints, bins: Bins) -> Floats:
    if graph.cutoffs is None or not np.ptp(times := graph.cutoffs[entities]) > 0:
        return np.zeros(len(bins.counts))
    return bins.correlations(np.searchsorted(np.sort(times), times)[:, None] * 1.0)


def _allowed(pooler: Pooler, signs: Mapping[str, int]) -> Sequence[Family]:
    families = propose(pooler)
    families += of_ranks(families, pooler, signs) if signs else []
    unusable = np.isnan(signs_of(families, pooler.bags.dimension, signs))
    return keep_measures(families, (~unusable).tolist()) if signs else families


def _joins(families: Sequence[Family]) -> Ints:
    """1 for each measure that reads several fields, else 0."""
    joins = np.array([family.is_join for family in families], np.int64)
    return joins.repeat([len(family) for family in families])


def _priors(families: Sequence[Family], dimension: Dimension) -> Floats:
    """A dimension's plain measures share one allowance, and its joins another.

    An allowance grows more slowly than the number that share it, so that a wide table cannot
    drown a narrow one.
    """
    joined = _joins(families)
    sharers = np.bincount(joined)[joined]
    is_remote = depth_of(dimension.steps) > DEPTH_OF_JOINS and not dimension.is_peer_group
    priors: Floats = sharers**-CROWDING * np.where(joined, JOIN_PRIOR, 1.0)
    return priors * (REMOTE_PRIOR if is_remote else 1.0)


@dataclass(frozen=True, eq=False)
class Design:
    candidates: Candidates
    outputs: Floats  # entity, output; a number is standardised
    centre: float  # what undoes that
    unit: float
    weights: Floats  # with a mean of 1
    loss: Loss
    folds: Ints  # of each entity
    times: Floats | None  # each entity's cut-off, where the folds are stretches of time
    offset: Floats | float = 0.0  # entity, output: the part of the scores that is settled, centred

    @classmethod
    def of(
        cls,
        candidates: Candidates,
        examples: Examples,
        cutoffs: Floats | None,
        loss: Loss | None = None,
    ) -> "Design":
        weights, outputs = examples.weights / examples.weights.mean(), examples.outputs
        loss = loss or default_loss(examples.task)
        centre, unit = loss.standardisation(outputs, weights)
        folds, is_timed = _inner_folds(examples, cutoffs)
        if cutoffs is not None and is_timed:
            weights = weights * np.exp(
                RECENCY * np.searchsorted(np.sort(cutoffs), cutoffs) / len(folds)
            )
            weights /= weights.mean()
        return cls(
            candidates,
            (outputs - centre) / unit,
            centre,
            unit,
            weights,
            loss,
            folds,
            cutoffs if is_timed else None,
        )

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    @cached_property
    def prior_scores(self) -> Floats:
        """The best constant beside the offset."""
        if not np.ndim(self.offset):
            return self.loss.prior(self.outputs, self.weights)
        return self.intercept(np.asarray(self.offset))

    @cached_property
    def start(self) -> Floats:
        """Each entity's scores before any fit."""
        return np.zeros_like(self.outputs) + self.offset + self.prior_scores

    def intercept(self, scores: Floats, near: Floats | None = None) -> Floats:
        """The best constant to add to some scores, by Newton's method.

        One step is enough from a constant that is `near`.
        """
        found = near
        if found is None:
            found = self.loss.prior(self.outputs, self.weights) - self.weights @ scores / len(self)
        gradients = np.empty((len(self), scores.shape[1] + 1), np.float32)
        rows = np.arange(len(self), dtype=np.int32)
        for _ in range(NEWTON_STEPS if near is None else 1):
            self.loss.gradient_hessian(self.outputs, self.weights, scores + found, rows, gradients)
            totals = (np.ones(len(self), np.float32) @ gradients).astype(float)
            found = found + totals[:-1] / (totals[-1] + 1)
        return found

    def scores_of(self, terms: Terms, concepts: Ints, points: Floats, measures: Floats) -> Floats:
        """What some concepts give by each fit, centred: by (fit, output, entity)."""
        scores = weighted_sums(terms, concepts, points.reshape(len(points), -1), measures)
        scores -= (scores @ self.weights / len(self))[:, None]
        return scores.reshape(*points.shape[1:], -1)

    def part_of(self, fit: "Fit", chosen: Bools) -> Floats:
        """Likewise, for the `chosen` of a fit's concepts."""
        terms, concepts, points, measures = fit.part(chosen)
        read = structs.replace(terms, measures=measures[terms.measures])
        return self.scores_of(read, concepts, points, self.candidates.values)

    def owners_of(self, fit: "Fit") -> Ints:
        """The dimension of each concept."""
        return self.candidates.owners[fit.terms.measures[fit.concepts[:, 0]]]

    def held_out(self, scores: Floats) -> Floats:
        """Of such scores, each entity's by the fit that did not see it."""
        return scores[self.folds, :, np.arange(len(self))]

    def first(self, count: int) -> "Design":
        """The first of the shuffled entities."""
        if len(self) <= count:
            return self
        some, bins = slice(count), self.candidates.bins
        values, codes = self.candidates.values[:, some], np.ascontiguousarray(bins.codes[:, some])
        return replace(
            self,
            candidates=replace(self.candidates, values=values, bins=replace(bins, codes=codes)),
            outputs=self.outputs[some],
            weights=self.weights[some] / self.weights[some].mean(),
            folds=self.folds[some],
            times=None if self.times is None else self.times[some],
            offset=np.asarray(self.offset)[some] if np.ndim(self.offset) else 0.0,
        )

    def residuals(self, scores: Floats) -> Floats:
        return self.loss.residuals(self.outputs, scores)

    def losses(self, scores: Floats) -> Floats:
        found: Floats = self.weights * self.loss.values(self.outputs, scores)
        return found

    def loss_of(self, scores: Floats) -> float:
        return self.loss.value(self.outputs, scores, self.weights)


@dataclass(frozen=True, eq=False)
class Fit:
    """Weighted fine concepts, fitted once without each inner fold and once on every entity."""

    terms: Terms
    concepts: Ints
    points: Floats  # concept, fit, output; the last fit is the one to keep
    held_out: Floats  # entity, output: by the fit that did not see the entity

    def part(self, chosen: Bools) -> tuple[Terms, Ints, Floats, Ints]:
        """Some concepts by themselves: their terms, they and their points, and their measures."""
        used, places = np.unique(np.append(self.concepts[chosen], NO_TERM), return_inverse=True)
        terms = self.terms.take(used[1:])
        measures, own = np.unique(terms.measures, return_inverse=True)
        terms = Terms(own, terms.zeros, terms.ones, terms.if_missing)
        return terms, places[:-1].reshape(-1, 2) - 1, self.points[chosen], measures

    @classmethod
    def of_terms(cls, terms: Terms, points: Floats, held_out: Floats) -> "Fit":
        """Each term is a concept by itself."""
        return cls(
            terms, np.c_[np.arange(len(terms)), np.full(len(terms), NO_TERM)], points, held_out
        )

    @property
    def last(self) -> "Fit":
        """Without the inner fits."""
        return replace(self, points=self.points[:, -1:])

    @property
    def measures(self) -> Ints:
        return np.unique(self.terms.measures[self.concepts[self.concepts != NO_TERM]])


def _inner_folds(examples: Examples, cutoffs: Floats | None) -> tuple[Ints, bool]:
    """Stretches of time where there is one, since entities close in time resemble each other.

    Otherwise, or if a stretch would hold most of a class, the labels are dealt out evenly.
    """
    size, is_timed = len(examples), cutoffs is not None and bool(np.ptp(cutoffs) > 0)
    count = min(size, next((count for most, count in INNER_FOLDS if size <= most), 2 + is_timed))
    if size * examples.outputs.shape[1] > MANY_SCORES:
        count = min(count, 3)
    folds = np.empty(size, np.int64)
    if cutoffs is not None and is_timed:
        # Ties are dealt out, so that the first entities are a fair sample of every fold.
        folds[np.lexsort((np.arange(size) % TIE_STRIDE, cutoffs))] = np.arange(size) * count // size
        if not examples.classes:
            return folds, True
        cells = examples.labels.astype(np.int64) * count + folds
        counts = np.bincount(cells, minlength=len(examples.classes) * count).reshape(-1, count)
        if (counts.max(axis=1) <= 0.75 * counts.sum(axis=1) + 2).all():
            return folds, True
    folds[np.argsort(examples.labels, kind="stable")] = np.arange(size) % count
    return folds, False
