"""Boosted rules over one dimension each: the fit for sharp thresholds and for pairs."""

from collections.abc import Sequence

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.terms import NO_TERM, Terms
from mrfcm.levels.supervised import boosting_kernels as kernels
from mrfcm.levels.supervised.bins import Bins
from mrfcm.levels.supervised.design import MANY_SCORES, Design, Fit
from mrfcm.parallel import in_threads

# The rate and the fewest rounds. With few entities the held-out loss is too noisy to stop early on.
WITH_FEW_SCORES = 0.15, 100
WITH_MANY_SCORES = 0.3, 25
# Each round tries a share of the measures on a share of the rows, within these bounds.
MEASURE_SHARE, MEASURES_A_ROUND = 1 / 12, (16, 60)
ROW_SHARE, ROWS_A_ROUND = 1 / 8, (3_000, 32_000)
ROUNDS_A_CHECK = 25
MAX_ROUNDS = 600
MIN_GAIN = 2e-3  # as a share of the held-out loss plus the loss of knowing nothing
PATIENCE = 2  # checks without such a gain
# In units of the hessian, of which an entity in doubt has a quarter under the log loss.
L2_REGULARISATION = 1.0
MIN_CHILD_HESSIAN = 0.4


class Booster:
    """One run of boosting on some of the entities. It scores them all."""

    def __init__(self, design: Design, rows: Ints, seed: int, rate: float) -> None:
        self.design, self.rows, self.rate = design, rows.astype(np.int32), rate
        self.scores = design.start.copy()
        width, candidates = design.outputs.shape[1], design.candidates
        self.splits: Ints = np.empty((0, 3, 3), np.int64)
        self.leaves: Floats = np.empty((0, 4, width))
        self._places = np.full(len(design), -1, np.int32)
        self._places[rows] = np.arange(len(rows))
        self._random = np.random.default_rng(seed)
        unit, bins = design.loss.hessian_scale, candidates.bins
        self._limits = unit * L2_REGULARISATION, unit * MIN_CHILD_HESSIAN
        self._measures = (
            bins.codes,
            bins.counts,
            candidates.signs,
            candidates.merits,
            *bins.exceptions,
        )
        stretch = int(np.clip(len(design) * ROW_SHARE, *ROWS_A_ROUND))
        tried = int(np.clip(len(candidates) * MEASURE_SHARE, *MEASURES_A_ROUND))
        self._tried, self._bounds = np.empty(tried, np.int64), candidates.bounds.tolist()
        self._gradients = np.zeros((min(len(rows), stretch), width // 2 * 2 + 2), np.float32)
        self._sides = list(np.zeros((2, len(self._gradients)), np.uint8))
        self._gains = list(np.zeros((2, len(candidates))))  # as a root, and beneath one
        self.survey()

    @property
    def gains(self) -> Floats:
        """What each measure would have gained when it was last tried."""
        gains: Floats = self._gains[0]
        return gains

    def survey(self) -> Floats:
        """Try every measure."""
        tried = np.flatnonzero(self.design.candidates.allowances)
        self._search(self._next_rows(), tried, np.full((1, 3), -1))
        return self.gains

    def advance(self, rounds: int) -> None:
        splits = np.full((rounds, *self.splits.shape[1:]), -1)
        leaves = np.empty((rounds, *self.leaves.shape[1:]))
        for rule in zip(splits, leaves, strict=True):
            self._round(*rule)
        self.splits, self.leaves = (
            np.vstack([self.splits, splits]),
            np.vstack([self.leaves, leaves]),
        )

    def _round(self, splits: Ints, leaves: Floats) -> None:
        candidates, own = self.design.candidates, self._next_rows()
        (rows, _, gradients), codes = own, candidates.bins.codes
        self._search(own, self._draw(0, len(codes)), splits[:1])
        root = splits[0, 0]
        # Beneath a split that must rise or fall, a second one could turn it round.
        if root >= 0 and not candidates.signs[root]:
            kernels.mark_sides(codes, splits[0], rows, self._sides[1])
            owner = candidates.owners[root]
            self._search(own, self._draw(*self._bounds[owner : owner + 2]), splits[1:])
        l2 = self._limits[0]
        kernels.apply_rule(codes, splits, rows, gradients, l2, self.rate, leaves, self.scores)

    def _draw(self, first: int, last: int) -> Ints:
        priors, start = self.design.candidates.allowances, self._random.random()
        return self._tried[: kernels.draw(priors, self.gains, first, last, start, self._tried)]

    def _search(self, own: kernels.Rows, tried: Ints, splits: Ints) -> None:
        """Fill in one split as a root, or two as its sides."""
        level = len(splits) - 1
        kernels.find_splits(
            self._measures, tried, own, self._sides[level], self._limits, self._gains[level],
            splits, self.scores.shape[1],
        )  # fmt: skip

    def _next_rows(self) -> kernels.Rows:
        """The rows of this round, with their gradients. Many rows are taken a stretch at a time."""
        design, size = self.design, len(self._gradients)
        first = self._random.integers(len(self.rows) - size + 1) if len(self.rows) > size else 0
        rows = self.rows[first : first + size]
        design.loss.gradient_hessian(
            design.outputs, design.weights, self.scores, rows, self._gradients
        )
        return rows, self._places, self._gradients


def boost(design: Design, seed: int) -> Fit:
    """Boost once without each inner fold, for as long as those folds gain, and average."""
    folds, large = range(design.fold_count), len(design) > 2_000
    rate, fewest = WITH_MANY_SCORES if design.outputs.size > MANY_SCORES else WITH_FEW_SCORES

    def start(fold: int) -> Booster:
        return Booster(design, np.flatnonzero(design.folds != fold), seed * len(folds) + fold, rate)

    boosters = in_threads(start, folds, large)
    first_loss = design.loss_of(design.start)
    best_loss, last_gain, kept_rounds, kept = np.inf, 0, 0, boosters[0].scores
    for rounds in range(ROUNDS_A_CHECK, MAX_ROUNDS + 1, ROUNDS_A_CHECK):
        in_threads(lambda booster: booster.advance(ROUNDS_A_CHECK), boosters, large)
        held_out = np.choose(design.folds[:, None], [booster.scores for booster in boosters])
        loss = design.loss_of(held_out)
        if loss < best_loss - MIN_GAIN * (loss + first_loss):
            best_loss, last_gain = loss, rounds
        if last_gain == rounds or rounds <= fewest:
            kept_rounds, kept = rounds, held_out
        if rounds >= max(fewest, last_gain + PATIENCE * ROUNDS_A_CHECK):
            break
    return Fit(*_as_concepts(design.candidates.bins, boosters, kept_rounds), kept - design.offset)


def _as_concepts(
    bins: Bins, boosters: Sequence[Booster], rounds: int
) -> tuple[Terms, Ints, Floats]:
    """A rule is a constant, plus its root, plus each side of the root times that side's split."""
    splits = np.concatenate([booster.splits[:rounds] for booster in boosters])
    leaves = np.concatenate([booster.leaves[:rounds] for booster in boosters])
    rules = len(splits)
    root, if_fails, if_holds, not_root = np.arange(4 * rules).reshape(4, rules)
    measures, codes, missing = splits[:, [0, 1, 2, 0]].transpose(2, 1, 0).reshape(3, -1)
    ends = np.array([bins.below[measures, codes - 1], bins.above[measures, codes - 1]], float)
    ends[:, codes == 0] = 0  # the split between missing and known values
    ends[:, not_root], missing[not_root] = ends[::-1, not_root], 1 - missing[not_root]
    concepts = np.c_[
        np.r_[root, not_root, root], np.r_[np.full(rules, NO_TERM), if_fails, if_holds]
    ]
    steps = np.concatenate(
        leaves[:, [2, 1, 3]].swapaxes(0, 1) - leaves[:, [0, 0, 2]].swapaxes(0, 1)
    )
    # Each booster is one of the inner fits, and their mean is the last.
    shares = np.c_[np.eye(len(boosters)), np.full(len(boosters), 1 / len(boosters))]
    points = np.tile(shares.repeat(rounds, axis=0), (3, 1))[:, :, None] * steps[:, None]
    real = measures[: 3 * rules] >= 0
    return Terms(measures, ends[0], ends[1], missing.astype(float)), concepts[real], points[real]
