"""What the default learner's fits share: the measures, the labels and the inner folds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.terms import Terms, weighted_sums
from mrfcm.model.examples import Examples
from mrfcm.model.link import to_probabilities
from mrfcm.model.supervised.candidates import Candidates

# Up to so many entities, so many inner folds; beyond them, two.
INNER_FOLDS = ((1_500, 5), (15_000, 3))
MANY_SCORES = 4_000  # entities times outputs


@dataclass(frozen=True, eq=False)
class Design:
    candidates: Candidates
    outputs: Floats  # entity, output; a number is standardised
    centre: float  # what undoes that
    unit: float
    weights: Floats  # with a mean of 1
    is_number: bool
    folds: Ints  # of each entity
    pairs: bool = True  # whether a concept may join two terms

    @classmethod
    def of(cls, candidates: Candidates, examples: Examples, cutoffs: Floats | None) -> "Design":
        weights, outputs = examples.weights / examples.weights.mean(), examples.outputs
        is_number, centre, unit = examples.task == "regression", 0.0, 1.0
        if is_number:
            centre = float(np.average(examples.labels, weights=weights))
            unit = float(np.average((examples.labels - centre) ** 2, weights=weights) ** 0.5) or 1.0
        folds = _inner_folds(examples, cutoffs)
        return cls(candidates, (outputs - centre) / unit, centre, unit, weights, is_number, folds)

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    @cached_property
    def prior_scores(self) -> Floats:
        """The best scores for an entity of which nothing is known."""
        totals: Floats = self.weights @ self.outputs
        if self.is_number:
            return totals / len(self)
        shares = (totals + 0.05) / (len(self) + 0.1)  # so that an absent class has a finite score
        return np.log(shares / (1 - shares) if len(shares) == 1 else shares)

    def scores_of(self, terms: Terms, concepts: Ints, points: Floats, measures: Floats) -> Floats:
        """What some concepts give by each fit, centred: by (fit, output, entity)."""
        scores = weighted_sums(terms, concepts, points.reshape(len(points), -1), measures)
        scores -= (scores @ self.weights / len(self))[:, None]
        return scores.reshape(*points.shape[1:], -1)

    def held_out(self, scores: Floats) -> Floats:
        """Of such scores, each entity's by the fit that did not see it."""
        return scores[self.folds, :, np.arange(len(self))]

    def misses(self, scores: Floats) -> Floats:
        """Actual minus expected outputs, which is the downward slope of the loss."""
        expected = scores if self.is_number else to_probabilities(scores)[:, -scores.shape[1] :]
        return self.outputs - expected

    def loss(self, misses: Floats) -> float:
        """Half the squared error, or the log loss, summed over the entities."""
        if self.is_number:
            return float(self.weights @ misses[:, 0] ** 2 / 2)
        # The largest miss is that of the entity's own class.
        return float(-self.weights @ np.log(1 + 1e-12 - np.abs(misses).max(axis=1)))


@dataclass(frozen=True, eq=False)
class Fit:
    """Weighted fine concepts, fitted once without each inner fold and once on every entity."""

    terms: Terms
    concepts: Ints
    points: Floats  # concept, fit, output; the last fit is the one to keep
    held_out: Floats  # entity, output: by the fit that did not see the entity


def _inner_folds(examples: Examples, cutoffs: Floats | None) -> Ints:
    """Stretches of time where there is one, since entities close in time resemble each other.

    Otherwise, or if a stretch would hold most of a class, the labels are dealt out evenly.
    """
    size = len(examples)
    count = min(size, next((count for most, count in INNER_FOLDS if size <= most), 2))
    if size * examples.outputs.shape[1] > MANY_SCORES:
        count = min(count, 3)
    folds = np.empty(size, np.int64)
    if cutoffs is not None:
        folds[np.argsort(cutoffs, kind="stable")] = np.arange(size) * count // size
        if not examples.classes:
            return folds
        cells = examples.labels.astype(np.int64) * count + folds
        counts = np.bincount(cells, minlength=len(examples.classes) * count).reshape(-1, count)
        if (counts.max(axis=1) <= 0.75 * counts.sum(axis=1) + 2).all():
            return folds
    folds[np.argsort(examples.labels, kind="stable")] = np.arange(size) % count
    return folds
