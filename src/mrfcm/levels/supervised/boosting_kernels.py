"""Rounds of boosting. Each adds a rule of one split, with at most one more split on either side.

A split is (measure, code, missing): it holds where the measure's code is above `code`, and for a
missing value where `missing` is 1. A rule's three splits are its root, then those for the entities
where the root fails and holds. A measure of -1 is no split.
"""

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import kernel

CODES = 72


@kernel
def _tally_few(
    codes: Ints,
    listed: Ints,
    places: Ints,
    first: int,
    sides: Ints,
    gradients: Floats,
    sums: Floats,
) -> None:
    """Like `_tally`, for the `listed` entities. Entity e has the gradients `places[e] - first`."""
    for entity in listed:
        i = places[entity] - first
        if 0 <= i < len(gradients):
            cell = np.uint32(sides[i] + codes[entity])
            for k in range(gradients.shape[1]):
                sums[cell, k] += gradients[i, k]


@kernel
def _give_the_rest(sums: Floats, totals: Floats, used: int, usual: int) -> None:
    """On each side, the usual code has whatever the others do not."""
    for side in range(2):
        for k in range(sums.shape[1]):
            rest = totals[side, k]
            for code in range(used):
                rest -= sums[side * CODES + code, k]
            sums[side * CODES + usual, k] = rest


@kernel
def _tally(codes: Ints, rows: Ints, sides: Ints, gradients: Floats, sums: Floats) -> None:
    """Add up the gradients of `rows` by their side of the root and their code."""
    width = gradients.shape[1]
    if width == 2:
        flat, pairs = sums.reshape(-1), gradients.reshape(-1)
        for i in range(len(rows)):
            cell = np.uint32(2 * (sides[i] + codes[np.uint32(rows[i])]))
            flat[cell] += pairs[2 * i]
            flat[cell + np.uint32(1)] += pairs[2 * i + 1]
    else:
        for i in range(len(rows)):
            cell = np.uint32(sides[i] + codes[np.uint32(rows[i])])
            for k in range(width):
                sums[cell, k] += gradients[i, k]


@kernel
def _best_split(
    sums: Floats, first: int, used: int, sign: int, l2: float, min_hessian: float
) -> tuple[float, int, int]:
    """The gain, code and missing side of the best split of `sums[first:first + used]`.

    The sums become running totals. A `sign` other than 0 is the way that the score must go.
    """
    last, width = first + used - 1, sums.shape[1] - 1
    for code in range(first + 1, last + 1):
        for k in range(width + 1):
            sums[code, k] += sums[code - 1, k]
    whole = 0.0
    for k in range(width):
        whole += sums[last, k] ** 2
    whole /= sums[last, width] + l2
    best, best_code, best_missing = 0.0, 0, 0
    for missing in range(2 if sums[first, width] > 0 else 1):
        for code in range(first + missing, last):
            low = sums[code, width] - missing * sums[first, width]
            high = sums[last, width] - low
            if low < min_hessian or high < min_hessian:
                continue
            under = over = gradient = 0.0
            for k in range(width):
                gradient = sums[code, k] - missing * sums[first, k]
                under += gradient**2
                over += (sums[last, k] - gradient) ** 2
            low, high = low + l2, high + l2
            gain = under / low + over / high - whole
            if gain > best and sign * ((sums[last, 0] - gradient) / high - gradient / low) >= 0:
                # Where no entity lacks the measure, one that does will go with the majority.
                best_missing = missing if sums[first, width] > 0 else int(high > low)
                best, best_code = gain, code - first
    return best, best_code, best_missing


@kernel
def find_splits(
    codes: Ints,
    counts: Ints,
    exceptions: tuple[Ints, Ints, Ints],
    signs: Ints,
    merits: Floats,
    tried: Ints,
    rows: Ints,
    places: Ints,
    sides: Ints,
    gradients: Floats,
    l2: float,
    min_hessian: float,
    gains: Floats,
    splits: Ints,
) -> None:
    """Among the `tried` measures, find the best split for each side. Record each one's gain."""
    sums = np.empty((2 * CODES, gradients.shape[1]), np.float32)
    best, totals = np.zeros(2), np.zeros((2, gradients.shape[1]))
    for i, side in enumerate(sides):
        for k in range(gradients.shape[1]):
            totals[side // CODES, k] += gradients[i, k]
    usual, starts, listed = exceptions
    for m in tried:
        used = counts[m] + 2
        for code in range(used):
            for k in range(gradients.shape[1]):
                sums[code, k] = sums[CODES + code, k] = 0
        if usual[m] < 0 or starts[m + 1] - starts[m] > len(rows):
            _tally(codes[m], rows, sides, gradients, sums)
        else:
            others = listed[starts[m] : starts[m + 1]]
            _tally_few(codes[m], others, places, places[rows[0]], sides, gradients, sums)
            _give_the_rest(sums, totals, used, usual[m])
        gains[m] = 0
        for side in range(len(splits)):
            gain, code, missing = _best_split(sums, side * CODES, used, signs[m], l2, min_hessian)
            gains[m] += gain
            gain *= merits[m]
            if gain > best[side]:
                best[side] = gain
                splits[side, 0], splits[side, 1], splits[side, 2] = m, code, missing


@kernel
def _holds(code: int, above: int, missing: int) -> bool:
    return (code > above) | ((code == 0) & (missing == 1))


@kernel
def mark_sides(codes: Ints, splits: Ints, rows: Ints, sides: Ints) -> None:
    for i, row in enumerate(rows):
        sides[i] = CODES * _holds(codes[splits[0, 0], row], splits[0, 1], splits[0, 2])


@kernel
def apply_rule(
    codes: Ints,
    splits: Ints,
    rows: Ints,
    gradients: Floats,
    l2: float,
    rate: float,
    leaves: Floats,
    scores: Floats,
) -> None:
    """Give the rule's four leaves their Newton steps from `rows`, and add them to every score."""
    width = scores.shape[1]
    holds = np.zeros((3, len(scores)), np.uint8)
    for which in range(3):
        if splits[which, 0] >= 0:
            column, out = codes[splits[which, 0]], holds[which]
            above, missing = splits[which, 1], splits[which, 2]
            for row in range(len(column)):
                out[row] = _holds(column[row], above, missing)
    where, left, right = holds[0], holds[1], holds[2]
    for row in range(len(where)):
        where[row] = 2 + right[row] if where[row] else left[row]
    sums = np.zeros((4, width + 1))
    for i, row in enumerate(rows):
        for k in range(width + 1):
            sums[where[row], k] += gradients[i, k]
    for leaf in range(4):
        for k in range(width):
            leaves[leaf, k] = rate * sums[leaf, k] / (sums[leaf, width] + l2)
    if width == 1:
        flat, steps = scores.reshape(-1), leaves.reshape(-1)
        for row in range(len(flat)):
            flat[row] += steps[where[row]]
    else:
        for row in range(len(scores)):
            for k in range(width):
                scores[row, k] += leaves[where[row], k]


@kernel
def draw(odds: Floats, first: int, last: int, start: float, tried: Ints) -> int:
    """Fill `tried` with measures from `first` to before `last`, by evenly spaced draws.

    Gives how many were drawn: a measure with great odds is drawn only once.
    """
    total = 0.0
    for m in range(first, last):
        total += odds[m]
    stride = total / len(tried)
    mark, running, drawn = start * stride, 0.0, 0
    for m in range(first, last):
        running += odds[m]
        if drawn < len(tried) and odds[m] > 0 and (running > mark or last - first <= len(tried)):
            tried[drawn] = m
            drawn += 1
            mark += stride * (1 + (running - mark) // stride)
    return drawn
