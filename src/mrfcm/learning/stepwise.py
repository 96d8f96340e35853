"""Choose one target's edges by adding and dropping them, under a spike-and-slab prior.

The `gram` matrix holds the sums of products of the columns, with the response last. It is divided
by the noise variance. Sweeping a column turns its entries into its estimate and variance.
"""

import math

import numpy as np

from mrfcm.arrays import Bools, Floats
from mrfcm.compiled import kernel

# A column's prior is a column of these rows. ODDS are the log odds that it has an edge.
ODDS, VARIANCE, LOWER, UPPER, PRIOR_FIELDS = range(5)
# And its result a column of these. CHANCE is that of an edge, given the other chosen ones.
SLOPE, SPREAD, CHANCE, RESULT_FIELDS = range(4)
CERTAIN = 1e6
BOUNDING_SWEEPS = 200


@kernel
def select(gram: Floats, prior: Floats, chosen: Bools, result: Floats) -> float:
    """Improve `chosen` in place until no single change helps. Give the log posterior reached."""
    size = len(chosen)
    table = gram.copy()
    for column in range(size):
        table[column, column] += 1 / prior[VARIANCE, column]
    inside, barred = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
    score = 0.0
    for column in range(size):
        if chosen[column] or prior[ODDS, column] >= CERTAIN:
            score += _evidence(table, prior, inside, column, result)
            _sweep(table, prior, inside, column)
    for _ in range(4 * size):
        best, best_gain = -1, 1e-9
        for column in range(size):
            gain = _evidence(table, prior, inside, column, result)
            slope = result[SLOPE, column]
            wrong = prior[LOWER, column] == 0 > slope or prior[UPPER, column] == 0 < slope
            if wrong and inside[column]:
                best, barred[column] = column, True
                break
            if wrong or barred[column]:
                result[CHANCE, column] = 0
            elif (-gain if inside[column] else gain) > best_gain:
                best, best_gain = column, abs(gain)
        if best < 0:
            break
        score += _evidence(table, prior, inside, best, result) * (-1 if inside[best] else 1)
        _sweep(table, prior, inside, best)
    for column in range(size):
        chosen[column] = inside[column]
    _bound(gram, prior, chosen, result)
    return score


@kernel
def _evidence(table: Floats, prior: Floats, inside: Bools, column: int, result: Floats) -> float:
    """The log posterior odds of one edge, given the other chosen ones."""
    pivot, pull, slab = table[column, column], table[column, -1], prior[VARIANCE, column]
    variance = min(abs(pivot), slab) if inside[column] else 1 / max(pivot, 1 / slab)
    slope = pull if inside[column] else pull * variance
    odds = prior[ODDS, column] + (slope * slope / variance + math.log(variance / slab)) / 2
    result[SLOPE, column], result[SPREAD, column] = slope, math.sqrt(variance)
    result[CHANCE, column] = 1 / (1 + math.exp(-odds))
    return float(odds)


@kernel
def _sweep(table: Floats, prior: Floats, inside: Bools, column: int) -> None:
    """Take a column into the fit, or out of it."""
    pivot = table[column, column]
    if not inside[column]:
        pivot = max(pivot, 1 / prior[VARIANCE, column])
    line = table[column].copy()
    for row in range(len(line)):
        share = line[row] / pivot
        for other in range(len(line)):
            table[row, other] -= share * line[other]
    for row in range(len(line)):
        table[row, column] = table[column, row] = line[row] / abs(pivot)
    table[column, column] = -1 / pivot
    inside[column] = not inside[column]


@kernel
def _bound(gram: Floats, prior: Floats, chosen: Bools, result: Floats) -> None:
    """Refit the chosen slopes within their bounds, by coordinate descent, if any is outside."""
    size = len(chosen)
    outside = False
    for column in range(size):
        slope = result[SLOPE, column]
        result[SLOPE, column] = min(max(slope, prior[LOWER, column]), prior[UPPER, column])
        outside |= chosen[column] and result[SLOPE, column] != slope
    for _ in range(BOUNDING_SWEEPS if outside else 0):
        moved = 0.0
        for column in range(size):
            if chosen[column]:
                pull = gram[column, size]
                for other in range(size):
                    if chosen[other] and other != column:
                        pull -= gram[column, other] * result[SLOPE, other]
                slope = pull / (gram[column, column] + 1 / prior[VARIANCE, column])
                slope = min(max(slope, prior[LOWER, column]), prior[UPPER, column])
                moved = max(moved, abs(slope - result[SLOPE, column]) / result[SPREAD, column])
                result[SLOPE, column] = slope
        if moved < 1e-3:
            break


@kernel
def select_repeatedly(grams: Floats, prior: Floats, chosen: Bools) -> tuple[Floats, Floats, Floats]:
    """Select on each of `grams`. Give each column's mean slope, mean chance and share of wins.

    Each search starts from nothing, so that edges which explain the same thing take turns. One
    from `chosen` replaces it if that ends clearly better.
    """
    size = len(chosen)
    slopes, chances, wins = np.zeros(size), np.zeros(size), np.zeros(size)
    fresh, warm = np.empty((RESULT_FIELDS, size)), np.empty((RESULT_FIELDS, size))
    for gram in grams:
        picked, kept = np.zeros(size, np.bool_), chosen.copy()
        result = fresh
        if select(gram, prior, picked, fresh) + 3 < select(gram, prior, kept, warm):
            picked, result = kept, warm
        for column in range(size):
            slopes[column] += result[CHANCE, column] * result[SLOPE, column] / len(grams)
            chances[column] += result[CHANCE, column] / len(grams)
            wins[column] += picked[column]
    for column in range(size):
        wins[column] /= len(grams)
    return slopes, chances, wins
