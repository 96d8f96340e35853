"""A short model that imitates the full one: a few measures, each with one plain curve.

Measures are added one at a time, by least squares on the full model's scores. This is done once
without each inner fold, so that the labels of that fold can say how many measures are enough.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import cast

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import inlined, vector_kernel
from mrfcm.dimensions.terms import Terms
from mrfcm.levels.supervised.blocks import Block, blocks_of
from mrfcm.levels.supervised.curves import merged_ramps, straightened
from mrfcm.levels.supervised.design import Design, Fit
from mrfcm.levels.supervised.stacking import calibrate

MAX_SHORT = 30  # measures; past this, the full model is kept
ENTITIES_DISTILLED = 8_000
# A short model is within noise if it loses less than so many standard errors, or this share of
# what the full model gains over knowing nothing. The second share holds if none meets the first.
NOISE, SMALL_LOSSES = 0.25, (0.005, 0.02)
# Few labels cannot tell two models apart, so a short one must also agree with the full one.
MAX_UNEXPLAINED = 0.15  # of the variance of its held-out scores
# However many the entities, a bend must account for about this share of the scores' variance.
MIN_NOISE = 5e-4
NEGLIGIBLE = 1e-6
ROUNDING = 1e-5  # added to the diagonal, as the products are made in single precision


@dataclass(frozen=True, eq=False)
class Short:
    fit: Fit  # without the offset's terms
    lookups: frozenset[int]  # the measures that are read together with the rest of their family


def distil(
    design: Design, full: Fit, scores: Floats, settled: Ints, cap: int | None
) -> Short | None:
    """The shortest model within noise of the full one, or the best of `cap` measures at most.

    `scores` are the full model's by each inner fit, without the offset, whose measures are
    `settled`.
    """
    sample, most = design.first(ENTITIES_DISTILLED), (cap or MAX_SHORT) - len(settled)
    scores, rival = scores[..., : len(sample)], full.held_out[: len(sample)]
    is_open = most > 0 and len(full.concepts)
    if not (blocks := list(blocks_of(sample, full, scores[-1].T, most)) if is_open else []):
        return None if cap is None else _nothing(design)
    problem = _LeastSquares(sample, blocks, scores, rival)
    held_out = problem.held_out_path(most)
    size = _enough(sample, held_out + sample.offset, rival, cap is not None)
    if size is None:
        return None
    chosen, terms, points = problem.solved(size)
    if not len(terms):
        return _nothing(design)
    scale = calibrate(sample, [held_out[size]])[0][0]
    fit = Fit.of_terms(terms, scale * points[:, None], design.start)
    whole = design.scores_of(terms, fit.concepts, fit.points, design.candidates.values)[0].T
    whole += design.offset
    lookups = (m for block in chosen if block.is_lookup for m in block.terms.measures.tolist())
    return Short(replace(fit, held_out=whole + design.intercept(whole)), frozenset(lookups))


def _nothing(design: Design) -> Short:
    points = np.empty((0, 1, design.outputs.shape[1]))
    return Short(Fit.of_terms(Terms.joined([]), points, design.start), frozenset())


def _enough(design: Design, path: Floats, rival: Floats, is_capped: bool) -> int | None:
    """The first size on the path that is within noise of the best, the rival included.

    Under a cap, the rival is no choice.
    """
    losses = np.array([design.losses(each + design.intercept(each)) for each in path])
    best, theirs = losses[losses.sum(axis=1).argmin()], design.losses(rival)
    best = best if is_capped or best.sum() < theirs.sum() else theirs
    constant = np.tile(design.loss.prior(design.outputs, design.weights), (len(design), 1))
    gain = max(design.loss_of(constant) - best.sum(), 0)
    errors = (losses - best).std(axis=1) * np.sqrt(len(design))
    unexplained = (path - rival).var(axis=1).sum(axis=1) / (rival.var(axis=0).sum() + 1e-300)
    is_faithful = (unexplained <= MAX_UNEXPLAINED) | is_capped
    for share in SMALL_LOSSES:
        is_within = (losses - best).sum(axis=1) <= np.maximum(NOISE * errors, share * gain)
        is_within &= is_faithful
        if is_within.any():
            return int(is_within.argmax())
    return None


class _LeastSquares:
    """Least squares on the full model's scores, by each inner fit. The last has every entity."""

    def __init__(
        self, design: Design, blocks: Sequence[Block], scores: Floats, rival: Floats
    ) -> None:
        self.design, self.blocks, self.wanted = design, blocks, scores
        self.widths = np.array([block.width for block in blocks])
        self.starts = np.append(0, np.cumsum(self.widths))
        self.penalty = block_diag(*(block.penalty for block in blocks))
        hessians = design.loss.hessians(rival)
        self.weights = (design.weights * hessians / hessians.mean()).astype(np.float32)
        # The squared error in the scores that one standard error of the labels amounts to.
        self.noise = design.loss.dispersion(design.loss_of(rival) / len(design))
        self.noise /= design.loss.hessian_scale * hessians.mean()
        terms = Terms.joined([block.terms for block in blocks])
        degrees = terms.values(np.ascontiguousarray(design.candidates.values))
        degrees -= (degrees @ self.weights / self.weights.sum())[:, None]
        # Blocks that mix their terms come last. Their columns differ from one fit to the next.
        mixed = [block for block in blocks if block.mixes is not None]
        self.shared, *rest = np.split(
            degrees,
            np.cumsum(
                [self.starts[len(blocks) - len(mixed)], *(len(block.terms) for block in mixed)]
            )[:-1],
        )
        self._mixed = [(block.mixes, own) for block, own in zip(mixed, rest, strict=True)]
        weighted = self.shared * np.sqrt(self.weights)
        folds = (weighted[:, design.folds == fold] for fold in range(design.fold_count))
        self._grams = [each @ each.T for each in folds]

    def held_out_path(self, most: int) -> Floats:
        """Each entity's scores by the fit that did not see it: by (measures, entity, output)."""
        found = np.empty((most + 1, *self.design.outputs.shape))
        for fold in range(self.design.fold_count):
            rows = self.design.folds == fold
            columns, level, gram, products = self._equations(fold)
            order, factor, projected = self._order(gram, products, most)
            places, path = self._places(order), [np.tile(level, (int(rows.sum()), 1))]
            if len(places):
                root = factor[: len(places), places]
                tested = solve_triangular(root, columns[places][:, rows], "T", check_finite=False)
                for first, end in pairwise(np.cumsum([0, *self.widths[order]])):
                    path.append(path[-1] + tested[first:end].T @ projected[first:end])
            found[:, rows] = path + path[-1:] * (most + 1 - len(path))
        return found

    def solved(self, size: int) -> tuple[list[Block], Terms, Floats]:
        """The last fit of so many blocks, with no more bends than the data calls for."""
        *_, gram, products = self._equations(-1)
        order = self._order(gram, products, size)[0]
        chosen, places = [self.blocks[at] for at in order], self._places(order)
        if not chosen:
            return [], Terms.joined([]), np.empty(0)
        covariance = np.linalg.inv(gram[np.ix_(places, places)])
        points = covariance @ products[places]
        noise = max(self.noise, MIN_NOISE * float((points * products[places]).sum()))
        curves = [None if block.is_lookup else block.terms for block in chosen]
        signs = self.design.candidates.signs[[block.terms.measures[0] for block in chosen]]
        points = straightened(points, covariance, curves, self.widths[order], signs, noise)
        found = []
        for block, own in zip(chosen, np.split(points, self.widths[order].cumsum()), strict=False):
            if np.abs(own).max() < NEGLIGIBLE * np.abs(points).max():  # straightened until flat
                continue
            own = own if block.mixes is None else block.mixes[-1] @ own
            found.append((block.terms, own) if block.is_lookup else merged_ramps(block.terms, own))
        return chosen, Terms.joined([t for t, _ in found]), np.concatenate([p for _, p in found])

    def _equations(self, fit: int) -> tuple[Floats, Floats, Floats, Floats]:
        """The centred columns, the mean score, and the penalised normal equations."""
        weights, shared = self.weights * (self.design.folds != fit), len(self.shared)
        mixed = (cast(Floats, mixes)[fit].T.astype(np.float32) @ own for mixes, own in self._mixed)
        columns = np.concatenate([self.shared, *mixed])
        gram = np.empty((len(columns), len(columns)))
        gram[:shared, :shared] = sum(each for fold, each in enumerate(self._grams) if fold != fit)
        gram[shared:] = (columns[shared:] * weights) @ columns.T
        gram[:, shared:] = gram[shared:].T
        means, level = (each @ weights / weights.sum() for each in (columns, self.wanted[fit]))
        gram += self.penalty - weights.sum() * np.outer(means, means)
        gram = (gram + gram.T) / 2 + np.diag(ROUNDING * gram.diagonal())
        columns -= means[:, None]
        wanted = ((self.wanted[fit] - level[:, None]) * weights).astype(np.float32)
        return columns, level, gram, (columns @ wanted.T).astype(float)

    def _order(self, gram: Floats, products: Floats, most: int) -> tuple[Ints, Floats, Floats]:
        merits = np.array([block.merit for block in self.blocks])
        order = np.empty(min(most, len(self.blocks)), np.int64)
        room = int(np.sort(self.widths)[::-1][: len(order)].sum())
        factor, projected = np.empty((room, len(gram))), np.empty((room, products.shape[1]))
        count = _forward(gram, products.copy(), self.starts, merits, order, factor, projected)
        return order[:count], factor, projected

    def _places(self, order: Ints) -> Ints:
        return np.concatenate(
            [np.arange(0), *(np.arange(*self.starts[at : at + 2]) for at in order)]
        )


@vector_kernel
def _forward(
    gram: Floats,
    products: Floats,
    starts: Ints,
    merits: Floats,
    order: Ints,
    factor: Floats,
    projected: Floats,
) -> int:
    """Choose blocks by what each takes off the squared error. Gives how many were worth taking.

    `factor` gets the rows of the Cholesky factor, and `projected` the response in their terms.
    """
    widest = np.diff(starts).max()
    left = np.zeros((len(gram), widest))  # each block's own Gram matrix, less what is explained
    for block in range(len(merits)):
        for i in range(starts[block], starts[block + 1]):
            for j in range(starts[block], starts[block + 1]):
                left[i, j - starts[block]] = gram[i, j]
    work = np.empty((widest, widest + products.shape[1]))
    taken, rank, total = np.zeros(len(merits), np.bool_), 0, 0.0
    for step in range(len(order)):
        best, best_gain = -1, 1e-5 * total + 1e-12
        for block in range(len(merits)):
            if not taken[block]:
                gain = merits[block] * _gain(left, products, starts[block], starts[block + 1], work)
                if gain > best_gain:
                    best, best_gain = block, gain
        if best < 0:
            return step
        order[step], taken[best], total = best, True, total + best_gain
        for column in range(starts[best], starts[best + 1]):
            row = factor[rank]
            for j in range(len(row)):
                row[j] = gram[column, j]
            for earlier in range(rank):
                weight, other = factor[earlier, column], factor[earlier]
                for j in range(len(row)):
                    row[j] -= weight * other[j]
            scale = 1 / np.sqrt(max(row[column], 1e-9))
            for j in range(len(row)):
                row[j] *= scale
            for k in range(products.shape[1]):
                projected[rank, k] = products[column, k] * scale
                for j in range(len(row)):
                    products[j, k] -= row[j] * projected[rank, k]
            for block in range(len(merits)):
                for i in range(starts[block], starts[block + 1]):
                    for j in range(starts[block], i + 1):
                        left[i, j - starts[block]] -= row[i] * row[j]
            rank += 1
    return len(order)


@inlined
def _gain(left: Floats, products: Floats, first: int, end: int, work: Floats) -> float:
    """By a Cholesky factorisation of one block, with the response beside it."""
    width, outputs, gain = end - first, products.shape[1], 0.0
    for i in range(width):
        for j in range(i + 1):
            value = left[first + i, j]
            for k in range(j):
                value -= work[i, k] * work[j, k]
            work[i, j] = np.sqrt(max(value, 1e-6)) if i == j else value / work[j, j]
        for output in range(outputs):
            value = products[first + i, output]
            for k in range(i):
                value -= work[i, k] * work[k, width + output]
            work[i, width + output] = value / work[i, i]
            gain += work[i, width + output] ** 2
    return gain
