"""Rounds of boosting. Each adds a rule of one split, with at most one more split on either side.

A split is (measure, code, missing): it holds where the measure's code is above `code`, and for a
missing value where `missing` is 1. A rule's three splits are its root, then those for the entities
where the root fails and holds. A measure of -1 is no split.
"""

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import adder, inlined, kernel, pasted, unsigned, vector_kernel

CODES = 72
TOGETHER = 4  # measures that are tallied in one pass over the rows

# Each measure's codes, number of steps, sign and merit; then `Bins.exceptions`.
Measures = tuple[Ints, Ints, Ints, Floats, Ints, Ints, Ints]
# The rows of a round, each entity's place among all those boosted on, and the rows' gradients.
Rows = tuple[Ints, Ints, Floats]

_add_8, _add_4, _add_2 = adder(8), adder(4), adder(2)


@pasted
def _add(sums: Floats, cell: int, gradients: Floats, row: int, width: int, factor: float) -> None:
    """Add one row of `gradients` to one of `sums`."""
    at, first, done = cell * width, row * width, 0
    while done + 8 <= width:
        _add_8(sums, at + done, gradients, first + done, factor)
        done += 8
    if done + 4 <= width:
        _add_4(sums, at + done, gradients, first + done, factor)
        done += 4
    if done < width:
        _add_2(sums, at + done, gradients, first + done, factor)


@inlined
def _tally(
    codes: Ints, group: Ints, rows: Ints, sides: Ints, gradients: Floats, sums: Floats, width: int
) -> None:
    """Add up the gradients of `rows` by measure, side of the root and code."""
    a, b, c, d = codes[group[0]], codes[group[1]], codes[group[2]], codes[group[3]]
    for i in range(len(rows)):
        row, side = unsigned(rows[i]), np.int64(sides[i])
        _add(sums, side + a[row], gradients, i, width, 1.0)
        _add(sums, side + b[row] + 2 * CODES, gradients, i, width, 1.0)
        _add(sums, side + c[row] + 4 * CODES, gradients, i, width, 1.0)
        _add(sums, side + d[row] + 6 * CODES, gradients, i, width, 1.0)


@inlined
def _tally_few(
    codes: Ints, listed: Ints, own: Rows, sides: Ints, sums: Floats, first: int, width: int
) -> None:
    """Likewise for one measure, whose sums begin at `first`, and for the `listed` entities."""
    rows, places, gradients = own
    start = places[rows[0]]
    for entity in listed:
        i = places[unsigned(entity)] - start
        is_in = np.uint64(i) < np.uint64(len(rows))
        i = i if is_in else 0
        cell = first + sides[unsigned(i)] + codes[unsigned(entity)]
        _add(sums, cell if is_in else len(sums) - 1, gradients, i, width, 1.0)


@inlined
def _give_the_rest(
    sums: Floats, first: int, used: int, usual: int, totals: Floats, side: int, width: int
) -> None:
    """The usual code has whatever the others do not."""
    _add(sums, first + usual, totals, side, width, 1.0)
    for code in range(used):
        if code != usual:
            _add(sums, first + usual, sums, first + code, width, -1.0)


@inlined
def _best_split(
    sums: Floats,
    first: int,
    used: int,
    sign: int,
    limits: tuple[float, float],
    outputs: int,
    width: int,
) -> tuple[float, int, int]:
    """The gain, code and missing side of the best split of `sums[first:first + used]`.

    The sums become running totals. A `sign` other than 0 is the way that the score must go.
    """
    (l2, min_hessian), start, last = limits, unsigned(first), unsigned(first + used - 1)
    for code in range(first + 1, first + used):
        _add(sums, code, sums, code - 1, width, 1.0)
    whole = 0.0
    for k in range(outputs):
        whole += sums[last, k] ** 2
    whole /= sums[last, outputs] + l2
    best, best_code, best_missing = 0.0, 0, 0
    for missing in range(2 if sums[start, outputs] > 0 else 1):
        for code in range(first + missing, first + used - 1):
            low = sums[unsigned(code), outputs] - missing * sums[start, outputs]
            high = sums[last, outputs] - low
            under = over = gradient = 0.0
            for k in range(outputs):
                gradient = sums[unsigned(code), k] - missing * sums[start, k]
                under += gradient**2
                over += (sums[last, k] - gradient) ** 2
            is_allowed = min(low, high) >= min_hessian
            low, high = low + l2, high + l2
            if sign:
                is_allowed &= sign * ((sums[last, 0] - gradient) / high - gradient / low) >= 0
            gain = (under / low + over / high - whole) * is_allowed
            is_better = gain > best
            best_code = code - first if is_better else best_code
            best_missing = missing if is_better else best_missing
            best = max(best, gain)
    if not sums[start, outputs] > 0:  # One that lacks the measure will go with the majority.
        best_missing = int(2 * sums[first + best_code, outputs] < sums[last, outputs])
    return best, best_code, best_missing


@inlined
def _find_splits(
    measures: Measures,
    tried: Ints,
    own: Rows,
    sides: Ints,
    limits: tuple[float, float],
    gains: Floats,
    splits: Ints,
    room: tuple[Floats, Floats, Floats, Floats, Ints],
    outputs: int,
    width: int,
) -> None:
    (codes, counts, signs, merits, usual, starts, listed), (rows, _, gradients) = measures, own
    (flat, sums, best, totals, order), dense, sparse = room, 0, len(tried)
    for m in tried:
        if usual[m] < 0 or starts[m + 1] - starts[m] > len(rows):
            order[dense], dense = m, dense + 1
        else:
            order[sparse - 1], sparse = m, sparse - 1
    for i in range(len(rows) if dense < len(tried) else 0):
        _add(totals, unsigned(sides[i] > 0), gradients, i, width, 1.0)
    for begin in range(0, len(order), TOGETHER):
        group = order[begin : begin + TOGETHER]
        for at, m in enumerate(group):
            for side in range(len(splits)):
                first = (2 * at + side) * CODES * width
                for k in range(first, first + (counts[m] + 2) * width):
                    flat[unsigned(k)] = 0
        if begin + TOGETHER <= dense:
            _tally(codes, group, rows, sides, gradients, sums, width)
        for at, m in enumerate(group):
            first, used, is_sparse = 2 * at * CODES, counts[m] + 2, begin + at >= dense
            if begin + TOGETHER > dense:
                entities = listed[starts[m] : starts[m + 1]] if is_sparse else rows
                _tally_few(codes[m], entities, own, sides, sums, first, width)
            gains[m] = 0
            for side in range(len(splits)):
                if is_sparse:
                    _give_the_rest(sums, first, used, usual[m], totals, side, width)
                gain, code, missing = _best_split(
                    sums, first, used, signs[m], limits, outputs, width
                )
                gains[m], gain, first = gains[m] + gain, gain * merits[m], first + CODES
                if gain > best[side] or (gain == best[side] and m < splits[side, 0]):
                    best[side] = gain
                    splits[side, 0], splits[side, 1], splits[side, 2] = m, code, missing


@kernel
def find_splits(
    measures: Measures,
    tried: Ints,
    own: Rows,
    sides: Ints,
    limits: tuple[float, float],
    gains: Floats,
    splits: Ints,
    outputs: int,
) -> None:
    """Among the `tried` measures, find the best split for each side. Record each one's gain.

    `limits` are the L2 penalty and the least hessian of a side. Rows of gradients have even length.
    """
    width = own[2].shape[1]
    sums = np.empty((TOGETHER * 2 * CODES + 1, width), np.float32)  # The last row is for nothing.
    room = (
        sums.reshape(-1),
        sums,
        np.zeros(2),
        np.zeros((2, width), np.float32),
        np.empty_like(tried),
    )
    if outputs == 1:  # Constants let the compiler take the inner loops away.
        _find_splits(
            measures, tried, own, sides, limits, gains, splits, room, unsigned(1), unsigned(2)
        )
    else:
        _find_splits(
            measures,
            tried,
            own,
            sides,
            limits,
            gains,
            splits,
            room,
            unsigned(outputs),
            unsigned(width),
        )


@pasted
def _holds(code: int, above: int, missing: int) -> bool:
    return (code > above) | ((code == 0) & (missing == 1))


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
    sums = np.zeros((4, gradients.shape[1]), np.float32)
    for i in range(len(rows)):
        _add(sums, unsigned(where[unsigned(rows[i])]), gradients, i, gradients.shape[1], 1.0)
    for leaf in range(4):
        for k in range(width):
            leaves[leaf, k] = rate * sums[leaf, k] / (sums[leaf, width] + l2)
    if width == 1:
        flat, steps = scores.reshape(-1), leaves.reshape(-1)
        for row in range(len(flat)):
            flat[row] += steps[where[row]]
    else:
        for row in range(len(scores)):
            for k in range(0, width - 1, 2):
                _add_2(scores, row * width + k, leaves, where[row] * width + k, 1.0)
            if width % 2:
                scores[row, width - 1] += leaves[where[row], width - 1]


@vector_kernel
def draw(priors: Floats, gains: Floats, first: int, last: int, start: float, tried: Ints) -> int:
    """Fill `tried` with measures from `first` to before `last`, and give how many were drawn.

    Draws are evenly spaced. Measures that showed more gain are drawn more often, but only once,
    and none is given up.
    """
    floor = total = 0.0
    for m in range(len(gains)):
        floor += gains[m]
    floor = floor / (2 * len(gains)) + 1e-12
    for m in range(first, last):
        total += priors[unsigned(m)] * (gains[unsigned(m)] + floor)
    stride, drawn, are_few = total / len(tried), 0, last - first <= len(tried)
    mark, running = 0.0 if are_few else start * stride, 0.0
    for m in range(first, last):
        running += priors[unsigned(m)] * (gains[unsigned(m)] + floor)
        if running > mark and drawn < len(tried):
            tried[drawn], drawn = m, drawn + 1
            mark = running if are_few else mark + stride * (1 + np.floor((running - mark) / stride))
    return drawn


@kernel
def mark_sides(codes: Ints, split: Ints, rows: Ints, sides: Ints) -> None:
    column = codes[split[0]]
    for i in range(len(rows)):
        sides[i] = CODES * _holds(column[unsigned(rows[i])], split[1], split[2])
