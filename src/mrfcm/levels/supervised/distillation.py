"""A short model that imitates the full one: a few measures, each with one plain curve.

Measures are added one at a time, by least squares on the full model's scores. This is done once
without each inner fold, so that the labels of that fold can say how many measures are enough.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np
from msgspec import structs
from scipy.linalg import solve_triangular

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import inlined, pasted, unsigned, vector_kernel
from mrfcm.dimensions.terms import Terms
from mrfcm.levels.supervised.blocks import Block, blocks_of
from mrfcm.levels.supervised.curves import merged_ramps, straightened
from mrfcm.levels.supervised.design import Design, Fit
from mrfcm.levels.supervised.stacking import calibrate
from mrfcm.parallel import in_threads

MAX_SHORT = 30  # measures; past this, the full model is kept
ENTITIES_DISTILLED = 8_000
# A short model is within noise if it loses less than so many standard errors, or this share of
# what the full model gains over knowing nothing. The second share holds if none meets the first.
NOISE, SMALL_LOSSES = 0.25, (0.005, 0.02)
# Few labels cannot tell two models apart, so a short one must also agree with the full one.
MAX_UNEXPLAINED = 0.15  # of the variance of its held-out scores
# However many the entities, a bend must account for about this share of the scores' variance.
MIN_NOISE = 5e-4
NEGLIGIBLE, MIN_WEIGHT = 1e-6, 1e-20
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
    losses, intercept = np.empty(path.shape[:2]), None
    for size, scores in enumerate(path):
        intercept = design.intercept(scores, intercept)
        losses[size] = design.losses(scores + intercept)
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


class _Equations(NamedTuple):
    mixed: Floats  # the columns of the blocks that mix their terms
    means: Floats  # of all the columns
    level: Floats  # the mean score
    gram: Floats  # penalised
    products: Floats


class _LeastSquares:
    """Least squares on the full model's scores, by each inner fit. The last has every entity."""

    def __init__(
        self, design: Design, blocks: Sequence[Block], scores: Floats, rival: Floats
    ) -> None:
        self.design, self.blocks = design, blocks
        self.widths = np.array([block.width for block in blocks])
        self.starts = np.append(0, np.cumsum(self.widths))
        self.penalty = np.zeros((self.starts[-1], self.widths.max()))  # each block's, side by side
        for block, first in zip(blocks, self.starts.tolist(), strict=False):
            self.penalty[first : first + block.width, : block.width] = block.penalty
        hessians = design.loss.hessians(rival)
        weights = (design.weights * hessians / hessians.mean()).astype(np.float32)
        weights = np.maximum(weights, MIN_WEIGHT)
        # The squared error in the scores that one standard error of the labels amounts to.
        self.noise = design.loss.dispersion(design.loss_of(rival) / len(design))
        self.noise /= design.loss.hessian_scale * hessians.mean()
        # Entities are put in the order of their folds, each of which is then a slice.
        self.order = np.argsort(design.folds, kind="stable")
        ends = np.cumsum([0, *np.bincount(design.folds)]).tolist()
        self.folds = [slice(*each) for each in pairwise(ends)]
        self.roots, self.wanted = np.sqrt(weights[self.order]), scores[..., self.order]
        terms = Terms.joined([block.terms for block in blocks])
        measures, own = np.unique(terms.measures, return_inverse=True)
        values = design.candidates.values[measures].take(self.order, axis=1)
        degrees = structs.replace(terms, measures=own).values(values)
        degrees -= (degrees @ self.roots**2 / weights.sum())[:, None]
        degrees *= self.roots
        # Blocks that mix their terms come last. Their columns differ from one fit to the next.
        mixed = [block for block in blocks if block.mixes is not None]
        self.shared, *rest = np.split(
            degrees,
            np.cumsum(
                [self.starts[len(blocks) - len(mixed)], *(len(block.terms) for block in mixed)]
            )[:-1],
        )
        self._mixed = [(block.mixes, own) for block, own in zip(mixed, rest, strict=True)]
        self._grams = in_threads(
            lambda rows: self.shared[:, rows] @ self.shared[:, rows].T,
            self.folds,
            len(design) > 2_000,
        )
        self._whole = sum(self._grams)

    def held_out_path(self, most: int) -> Floats:
        """Each entity's scores by the fit that did not see it: by (measures, entity, output)."""
        found = np.empty((most + 1, *self.design.outputs.shape))

        def fill(fold: int) -> int:
            rows, equations = self.folds[fold], self._equations(fold)
            order, factor, projected = self._order(equations, most)
            places = self._places(order)
            # Column s has the weights of the model of s blocks.
            is_in = np.arange(len(places))[:, None] < np.cumsum([0, *self.widths[order]])
            sizes = np.arange(most + 1).clip(max=len(order))
            weights = projected[: len(places), None] * is_in[:, sizes, None]
            weights = weights.reshape(len(places), len(sizes) * len(equations.level))
            if len(places):
                root = factor[: len(places), places]
                weights = solve_triangular(root, weights, check_finite=False)
            own, mixed = places < len(self.shared), places - len(self.shared)
            columns = np.empty((len(places), rows.stop - rows.start))
            columns[own], columns[~own] = (
                self.shared[places[own], rows],
                equations.mixed[mixed[~own], rows],
            )
            columns = columns / self.roots[rows] - equations.means[places, None]
            scores = (columns.T @ weights).reshape(-1, most + 1, len(equations.level))
            found[:, self.order[rows]] = scores.swapaxes(0, 1) + equations.level
            return len(order)

        longest = max(in_threads(fill, range(len(self.folds)), len(self.design) > 2_000))
        return found[: longest + 1]

    def solved(self, size: int) -> tuple[list[Block], Terms, Floats]:
        """The last fit of so many blocks, with no more bends than the data calls for."""
        equations = self._equations(-1)
        gram, products, order = equations.gram, equations.products, self._order(equations, size)[0]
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

    def _equations(self, fit: int) -> _Equations:
        roots, shared = self.roots.copy(), len(self.shared)
        if fit >= 0:
            roots[self.folds[fit]] = 0
        parts = (cast(Floats, mixes)[fit].T.astype(np.float32) @ own for mixes, own in self._mixed)
        mixed, total = np.concatenate([self.shared[:0], *parts]), float(roots @ roots)
        level = self.wanted[fit] @ roots**2 / total
        wanted = (self.wanted[fit] - level[:, None]) * roots
        others = np.vstack([mixed * (roots > 0), wanted, roots / total], dtype=np.float32)
        across = np.hstack([others @ self.shared.T, others @ mixed.T], dtype=float)
        gram = np.empty((shared + len(mixed),) * 2)
        np.subtract(self._whole, self._grams[fit] if fit >= 0 else 0, out=gram[:shared, :shared])
        gram[shared:], gram[:, shared:] = across[: len(mixed)], across[: len(mixed)].T
        _penalise(gram, across[-1], total, self.starts, self.penalty)
        return _Equations(mixed, across[-1], level, gram, across[len(mixed) : -1].T)

    def _order(self, equations: _Equations, most: int) -> tuple[Ints, Floats, Floats]:
        gram, products = equations.gram, equations.products
        merits = np.array([block.merit for block in self.blocks])
        order = np.empty(min(most, len(self.blocks)), np.int64)
        room = int(np.sort(self.widths)[::-1][: len(order)].sum())
        factor, projected = np.empty((room, len(gram))), np.empty((room, products.shape[1]))
        count = _forward(gram, products.T.copy(), self.starts, merits, order, factor, projected)
        return order[:count], factor, projected

    def _places(self, order: Ints) -> Ints:
        return np.concatenate(
            [np.arange(0), *(np.arange(*self.starts[at : at + 2]) for at in order)]
        )


@vector_kernel
def _penalise(gram: Floats, means: Floats, weight: float, starts: Ints, penalty: Floats) -> None:
    """Centre a Gram matrix, and add each block's penalty."""
    for block in range(len(starts) - 1):
        for i in range(starts[block], starts[block + 1]):
            row, own = gram[i], weight * means[i]
            for j in range(len(row)):
                row[j] -= own * means[j]
            for j in range(starts[block], starts[block + 1]):
                row[j] += penalty[i, j - starts[block]]
            row[i] *= 1 + ROUNDING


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
    widest = 0
    for block in range(len(merits)):
        widest = max(widest, starts[block + 1] - starts[block])
    # The diagonals that hold each block's own Gram matrix, less what is explained.
    left = np.zeros((widest, len(gram)))
    for lag in range(widest):
        for j in range(len(gram) - lag):
            left[lag, j] = gram[j + lag, j]
    work = np.empty((widest, widest + len(products)))
    taken, rank, total = np.zeros(len(merits)), 0, 0.0
    for step in range(len(order)):
        best, best_gain = -1, 1e-5 * total + 1e-12
        for block in range(len(merits)):
            if not taken[block]:
                gain = merits[block] * _gain(left, products, starts[block], starts[block + 1], work)
                if gain > best_gain:
                    best, best_gain = block, gain
        if best < 0:
            return step
        order[step], taken[best], total = best, 1, total + best_gain
        _add_block(gram, starts[best], starts[best + 1], rank, factor, products, projected, left)
        rank += starts[best + 1] - starts[best]
    return len(order)


@inlined
def _add_block(
    gram: Floats,
    first: int,
    end: int,
    rank: int,
    factor: Floats,
    products: Floats,
    projected: Floats,
    left: Floats,
) -> None:
    """Give the factor a row for each of a block's columns."""
    size = len(gram)
    for column in range(first, end):
        for j in range(size):
            factor[rank + column - first, j] = gram[column, j]
    done = rank - rank % 4
    for earlier in range(0, done, 4):  # four at a time, which stay in the cache
        a, b, c, d = factor[earlier], factor[earlier + 1], factor[earlier + 2], factor[earlier + 3]
        for column in range(first, end):
            row, own = factor[rank + column - first], (a[column], b[column], c[column], d[column])
            for j in range(size):
                row[j] -= own[0] * a[j] + own[1] * b[j] + own[2] * c[j] + own[3] * d[j]
    for column in range(first, end):
        row = factor[rank + column - first]
        for earlier in range(done, rank + column - first):
            weight = factor[earlier, column]
            for j in range(size):
                row[j] -= weight * factor[earlier, j]
        _settle(row, column, products, projected[rank + column - first])
        for lag in range(len(left)):
            band, ahead = left[lag], row[lag:]
            for j in range(len(ahead)):
                band[j] -= row[j] * ahead[j]


@pasted
def _settle(row: Floats, column: int, products: Floats, projected: Floats) -> None:
    """Scale a new row of the factor, and take what it explains out of the products."""
    scale = 1 / np.sqrt(max(row[column], 1e-9))
    for j in range(len(row)):
        row[j] *= scale
    for k in range(len(products)):
        own = projected[k] = products[k, column] * scale
        for j in range(len(row)):
            products[k, j] -= row[j] * own


@inlined
def _gain(left: Floats, products: Floats, first: int, end: int, work: Floats) -> float:
    """By a Cholesky factorisation of one block, with the response beside it.

    The diagonal of `work` holds reciprocals.
    """
    width, outputs, gain = end - first, len(products), 0.0
    for i in range(width):
        for j in range(i + 1):
            value = left[unsigned(i - j), unsigned(first + j)]
            for k in range(j):
                value -= work[i, k] * work[j, k]
            work[i, j] = 1 / np.sqrt(max(value, 1e-6)) if i == j else value * work[j, j]
        for output in range(outputs):
            value = products[output, unsigned(first + i)]
            for k in range(i):
                value -= work[i, k] * work[k, width + output]
            work[i, width + output] = value * work[i, i]
            gain += work[i, width + output] ** 2
    return gain
