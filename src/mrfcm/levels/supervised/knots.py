"""Where a short model's curves may bend: at a few round values, and around special codes."""

import numpy as np

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.compiled import kernel

SEGMENTS = 6
LEEWAY = 0.3  # of a segment's entities, by which a knot may move to a rounder value
TAIL = 0.02  # of the entities, within which the first and last knots lie
# A value that this share of the entities have, far more than its neighbours, is a special code.
MIN_CODE_SHARE, CODE_CONTRAST = 0.02, 4
MAX_CODES, FEW_VALUES = 4, 8
DIGITS = 7


def find_knots(measures: Floats) -> list[Floats]:
    """For each row of values, with NaN for those that are missing."""
    ranked = np.sort(measures, axis=1).astype(float)
    known = count_known(ranked)
    middles = np.linspace(0, 1, SEGMENTS + 1)
    shares = np.array([middles - LEEWAY / SEGMENTS, middles + LEEWAY / SEGMENTS, middles])
    shares[:, 0], shares[:, -1] = (0, TAIL, TAIL / 4), (1 - TAIL, 1, 1 - TAIL / 4)
    places = (shares[:, None] * np.maximum(known - 1, 0)[:, None]).round().astype(int)
    rounded = roundest(*(np.take_along_axis(ranked, each, axis=1) for each in places))
    # A code is kept apart by knots at it and at the values on either side.
    codes = np.full((3, len(ranked), FEW_VALUES), np.nan)
    _find_codes(ranked, known, codes, are_few := np.zeros(len(ranked), np.bool_))
    around = codes[1:]
    ends = np.sort([(around + codes[0]) / 2, around], axis=0)
    # Between whole numbers, only the next one keeps a code apart from every other value.
    beside = np.where(around % 1 == 0, around, roundest(ends[0], ends[1], around))
    rounded[are_few] = np.nan
    knots = np.sort(np.hstack([rounded, tidy(codes[0]), *beside]), axis=1)
    is_new = np.diff(knots, axis=1, prepend=-np.inf) > 0
    return [row[own] for row, own in zip(knots, is_new, strict=True)]


def count_known(ranked: Floats) -> Ints:
    """How many values of each sorted row are not missing."""
    known = np.full(len(ranked), ranked.shape[1])
    gappy = np.flatnonzero(np.isnan(ranked[:, -1:]))
    known[gappy] -= np.isnan(ranked[gappy]).sum(axis=1)
    return known


@kernel
def _find_codes(ranked: Floats, known: Ints, codes: Floats, are_few: Bools) -> None:
    """Fill in each row's special codes, then the values before them and after them.

    Where a row has so few values that each is a knot, those stand in as its codes.
    """
    firsts, counts = np.empty(ranked.shape[1] + 1, np.int64), np.empty(ranked.shape[1], np.int64)
    for row, values in enumerate(ranked):
        distinct, size = 0, known[row]
        for at in range(size):
            firsts[distinct] = at
            distinct += at == 0 or values[at] != values[at - 1]
        firsts[distinct], are_few[row] = size, distinct <= FEW_VALUES
        for at in range(distinct if are_few[row] else 0):
            codes[0, row, at] = values[firsts[at]]
        least = max(MIN_CODE_SHARE * size, CODE_CONTRAST * size / max(distinct, 1), 5)
        for at in range(distinct):
            counts[at] = firsts[at + 1] - firsts[at]
        for found in range(0 if are_few[row] else MAX_CODES):
            at = 0
            for other in range(distinct):
                at = other if counts[other] > counts[at] else at
            if counts[at] < least:
                break
            counts[at], codes[0, row, found] = 0, values[firsts[at]]
            codes[1, row, found] = values[max(firsts[at] - 1, 0)]
            codes[2, row, found] = values[min(firsts[at + 1], size - 1)]


def roundest(lows: Floats, highs: Floats, near: Floats) -> Floats:
    """The number with the fewest digits between each low and high. It is near `near`."""
    width = highs - lows
    unit = 10 ** np.floor(np.log10(np.where(width > 0, width, np.nan)))
    found = near
    for step in unit, 2 * unit, 5 * unit, 10 * unit, 50 * unit, 100 * unit:
        inside = np.clip(np.round(near / step), np.ceil(lows / step), np.floor(highs / step)) * step
        found = np.where((lows <= inside) & (inside <= highs), inside, found)
    are_whole = (lows % 1 == 0) & (highs % 1 == 0) & (near % 1 == 0)
    return tidy(np.where(are_whole & (found % 1 != 0), near, found))


def tidy(values: Floats) -> Floats:
    """Without the last digits that single precision or a product has left."""
    size = np.abs(values)
    unit = 10.0 ** (np.floor(np.log10(np.where(size > 0, size, 1))) + 1 - DIGITS)
    digits = np.round(values / unit)
    short = np.where(unit < 1, digits / np.round(1 / np.minimum(unit, 1)), digits * unit)
    is_alike = np.abs(short - values) <= 1e-15 * size
    is_single = short.astype(np.float32) == values
    return np.where(is_alike | is_single, short, values) + 0.0
