"""Deciles that may be stored and shown, because none is the value of only a few entities."""

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import kernel
from mrfcm.levels.supervised.knots import count_known, roundest
from mrfcm.tables.encoded import MIN_SHARING

LEEWAY = 0.005  # of the entities, by which a decile may move to a rounder value


def safe_deciles(values: Floats, repeats: int) -> Floats:
    """For each row of values, those at 0, 10, ..., 100 %. Zeros, where there are too few.

    The ends are the fifth lowest and the fifth highest, and a value that few share gives way to a
    round number among its neighbours. One subject has up to `repeats` of the values.
    """
    ranked = np.sort(values, axis=1)
    known = count_known(ranked)[:, None]
    enough = np.maximum(np.minimum((MIN_SHARING - 1) * repeats + 1, known // 10), MIN_SHARING)
    last = np.maximum(known - 1, 0)
    reach = np.maximum(enough // 2, (LEEWAY * known).astype(int))
    margin = (last // 2 - reach).clip(0, enough - 1)
    places = (last * np.arange(11) // 10).clip(margin, last - margin)
    # At either end the neighbours are all taken from within.
    starts = np.minimum(places - reach, last - margin - 2 * reach).clip(margin)
    ends = np.minimum(starts + 2 * reach, last)
    exact, lows, highs = (np.take_along_axis(ranked, at, axis=1) for at in (places, starts, ends))
    sharers = _count_equal(ranked, np.ascontiguousarray(exact))
    with np.errstate(all="ignore"):
        rounded = roundest(*(each.astype(float) for each in (lows, highs, exact)))
        is_alone = (lows == highs) & (sharers < enough)
        rounded[is_alone] = _one_digit(exact[is_alone])
        found = np.sort(np.where(sharers >= enough, exact, rounded), axis=1)
        # A rare flag or event keeps a range to be drawn over: up to the nearest other value.
        for row in np.flatnonzero(found[:, 0] == found[:, -1]):
            own, usual = ranked[row], found[row, 0]
            found[row, 0] = min([usual, *_one_digit(own[own < usual][-1:])])
            found[row, -1] = max([usual, *_one_digit(own[own > usual][:1])])
    return np.where(known < MIN_SHARING, 0.0, np.nan_to_num(found))


@kernel
def _count_equal(ranked: Floats, values: Floats) -> Ints:
    counts = np.zeros(values.shape, np.int64)
    for row in range(len(ranked)):
        for at, value in enumerate(values[row]):
            if at and value == values[row, at - 1]:
                counts[row, at] = counts[row, at - 1]
                continue
            count = np.int32(0)
            for entity in range(ranked.shape[1]):
                count += np.int32(ranked[row, entity] == value)
            counts[row, at] = count
    return counts


def _one_digit(values: Floats) -> Floats:
    return np.array([float(f"{each:.0e}") for each in values])
