"""Take out of a short model's curves each bend and turn back that the data does not need."""

from collections.abc import Sequence

import numpy as np

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.compiled import kernel
from mrfcm.dimensions.terms import Terms

# A bend stays if it is worth so much squared error, in units of the noise; a turn back, so much.
MIN_BEND_WORTH, MIN_TURN_WORTH = 0.1, 1.5


def straightened(
    points: Floats,
    covariance: Floats,
    curves: Sequence[Terms | None],
    widths: Ints,
    signs: Ints,
    noise: float,
) -> Floats:
    """Constrain the least-squares `points` of some ramps, the cheapest constraint first.

    Each constraint sets a sum of two weights to zero: two slopes are equal, or a ramp is flat. The
    rest move to make up for it, by their `covariance`. A curve with a sign never turns back.
    """
    rows, first = [], 0
    for curve, (terms, width) in enumerate(zip(curves, widths, strict=True)):
        spans = (
            np.empty(0) if terms is None else (terms.ones - terms.zeros)[terms.ones != terms.zeros]
        )
        for at, span in enumerate(spans.tolist()):
            is_end = at in (0, len(spans) - 1)
            rows.append((first + at, first + at, 0.0, curve, is_end))
            if at:
                rows.append((first + at, first + at - 1, -span / spans[at - 1], -1, True))
        first += width
    if not rows:
        return points
    one, other, factor, curve_of, is_bend = (np.array(each) for each in zip(*rows, strict=True))
    points, required = np.array(points), np.append(signs, 0)[curve_of]
    _constrain(points, covariance.copy(), one, other, factor, curve_of, is_bend, required, noise)
    return points


@kernel
def _constrain(
    points: Floats,
    covariance: Floats,
    one: Ints,
    other: Ints,
    factor: Floats,
    curve_of: Ints,
    is_bend: Bools,
    required: Ints,
    noise: float,
) -> None:
    """Constraint c is `points[one[c]] + factor[c] * points[other[c]] = 0`.

    For a ramp, `curve_of` is its curve, and otherwise -1.
    """
    outputs, values = points.shape[1], np.empty((len(one), points.shape[1]))
    least, moves = np.zeros(len(one)), np.empty(len(points))
    while True:
        rises = np.zeros(len(points) + 1)
        for c in range(len(one)):
            for k in range(outputs):
                values[c, k] = points[one[c], k] + factor[c] * points[other[c], k]
            rises[curve_of[c]] += values[c, 0]
        best, best_cost, best_variance = -1, np.inf, 0.0
        for c in range(len(one)):
            across = 2 * covariance[one[c], other[c]] + factor[c] * covariance[other[c], other[c]]
            variance, cost = covariance[one[c], one[c]] + factor[c] * across, 0.0
            least[c] = least[c] or 1e-9 * variance  # Below it, other constraints imply this one.
            for k in range(outputs):
                cost += values[c, k] ** 2 / variance / noise
            allowed, way = (
                is_bend[c] * MIN_BEND_WORTH * outputs,
                1.0 * required[c] or rises[curve_of[c]],
            )
            if outputs == 1 and curve_of[c] >= 0 and values[c, 0] * way < 0:
                allowed = np.inf if required[c] else MIN_TURN_WORTH
            if variance > max(least[c], 0) and cost < min(allowed, best_cost):
                best, best_cost, best_variance = c, cost, variance
        if best < 0:
            return
        least[best] = np.inf
        for i in range(len(moves)):
            moves[i] = covariance[one[best], i] + factor[best] * covariance[other[best], i]
        for i in range(len(moves)):
            move = moves[i] / best_variance
            for k in range(outputs):
                points[i, k] -= move * values[best, k]
            for j in range(len(moves)):
                covariance[i, j] -= move * moves[j]


def merged_ramps(terms: Terms, points: Floats) -> tuple[Terms, Floats]:
    """The same curve with a ramp for each straight stretch that is not flat."""
    ramps = np.flatnonzero(terms.zeros != terms.ones)
    if not len(ramps):
        return terms, points
    knots, rises = np.append(terms.zeros[ramps], terms.ones[ramps[-1]]), points[ramps]
    spans, size = np.diff(knots)[:, None], 1e-7 * np.abs(points).max()
    bends = (
        np.abs(rises[1:] * spans[:-1] - rises[:-1] * spans[1:])
        > size * (spans[1:] + spans[:-1]) / 2
    )
    kept = np.flatnonzero(np.r_[True, bends.any(axis=1), True])
    can_be_missing, usual = len(ramps) < len(terms), knots[int(terms.if_missing[ramps].sum())]
    merged = Terms.ramps(int(terms.measures[0]), knots[kept], usual, can_be_missing)
    found = np.add.reduceat(rises, kept[:-1])
    if can_be_missing:
        found = np.vstack([found, terms.if_missing @ points - merged.if_missing[:-1] @ found])
    used = np.flatnonzero((np.abs(found) > size).any(axis=1))
    return merged.take(used), found[used]
