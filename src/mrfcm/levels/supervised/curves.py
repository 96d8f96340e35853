"""Take out of a short model's curves each bend and turn back that the data does not need."""

from collections.abc import Sequence

import numpy as np

from mrfcm.arrays import Floats, Ints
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
    is_ramp, required = curve_of >= 0, np.append(signs, 0)[curve_of]
    points, covariance = points.copy(), covariance.copy()
    whole = _variances(covariance, one, other, factor)
    is_open = whole > 0
    while True:
        values = points[one] + factor[:, None] * points[other]
        variances = _variances(covariance, one, other, factor)
        is_open &= variances > 1e-9 * whole
        costs = (values**2).sum(axis=1) / np.where(is_open, variances, 1) / noise
        allowed = is_bend * MIN_BEND_WORTH * points.shape[1]
        if points.shape[1] == 1:
            rises = np.bincount(curve_of + 1, values[:, 0])[curve_of + 1]
            turns = is_ramp & (values[:, 0] * np.where(required, required, rises) < 0)
            allowed = np.where(turns, np.where(required, np.inf, MIN_TURN_WORTH), allowed)
        due = np.flatnonzero(is_open & (costs < allowed))
        if not len(due):
            return points
        at = due[costs[due].argmin()]
        is_open[at] = False
        moves = covariance[one[at]] + factor[at] * covariance[other[at]]
        points -= np.outer(moves, values[at] / variances[at])
        covariance -= np.outer(moves, moves / variances[at])


def _variances(covariance: Floats, one: Ints, other: Ints, factor: Floats) -> Floats:
    across = 2 * covariance[one, other] + factor * covariance[other, other]
    found: Floats = covariance[one, one] + factor * across
    return found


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
