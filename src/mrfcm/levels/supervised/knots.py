"""Where a short model's curves may bend: at a few round values, and around special codes."""

import numpy as np

from mrfcm.arrays import Floats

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
    known = np.count_nonzero(ranked == ranked, axis=1)
    middles = np.linspace(0, 1, SEGMENTS + 1)
    shares = np.array([middles - LEEWAY / SEGMENTS, middles + LEEWAY / SEGMENTS, middles])
    shares[:, 0], shares[:, -1] = (0, TAIL, TAIL / 4), (1 - TAIL, 1, 1 - TAIL / 4)
    places = (shares[:, None] * np.maximum(known - 1, 0)[:, None]).round().astype(int)
    rounded = roundest(*(np.take_along_axis(ranked, each, axis=1) for each in places))
    return [_with_codes(row[:n], own) for row, n, own in zip(ranked, known, rounded, strict=True)]


def _with_codes(ranked: Floats, knots: Floats) -> Floats:
    """A code is kept apart by knots at it and at the values on either side."""
    firsts = np.flatnonzero(np.append(True, ranked[1:] != ranked[:-1])[: len(ranked)])
    if len(firsts) <= FEW_VALUES:
        return np.unique(tidy(ranked[firsts]))
    counts = np.diff(firsts, append=len(ranked))
    least = max(MIN_CODE_SHARE * len(ranked), CODE_CONTRAST * len(ranked) / len(firsts), 5)
    if counts.max() < least:
        return np.unique(knots)
    codes = np.argsort(-counts, kind="stable")[:MAX_CODES]
    codes = codes[counts[codes] >= least]
    values, padded = ranked[firsts], np.r_[ranked[0], ranked[firsts], ranked[-1]]
    around = np.r_[padded[codes], padded[codes + 2]]
    gaps = around - np.tile(values[codes], 2)
    ends = np.sort([around - gaps / 2, around], axis=0)
    # Between whole numbers, only the next one keeps a code apart from every other value.
    beside = np.where(around % 1 == 0, around, roundest(ends[0], ends[1], around))
    return np.unique(np.r_[knots, tidy(values[codes]), beside])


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
