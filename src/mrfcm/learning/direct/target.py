"""Choose one concept's incoming edges by adding and dropping them, under a spike-and-slab prior.

The `gram` matrix holds the sums of products of the columns, with the response last. It is divided
by the noise variance. Sweeping a column turns its entries into its estimate and variance.
"""

import math
from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.compiled import kernel
from mrfcm.maps.transfer import InverseTransfer

# A column's prior is a column of these rows. ODDS are the log odds that it has an edge.
ODDS, VARIANCE, LOWER, UPPER, PRIOR_FIELDS = range(5)
# And its result a column of these. PROBABILITY is that of an edge, given the other chosen ones.
SLOPE, STD_ERROR, PROBABILITY, RESULT_FIELDS = range(4)
CERTAIN = 1e6
BOUNDING_SWEEPS = 200

BLUR = 0.1
# Up to this many sources all are tried. Past it, those that best match what is left to explain.
ALL_TRIED, NEW_CANDIDATES, MAX_CANDIDATES = 128, 32, 320
# Sums of squares lose digits past this share of the response's. A fit near it is exact.
MIN_NOISE = 1e-12
# A fit tighter than this is not believed where its edges could have fitted anything.
SUSPECT = 1e-3
BROAD = 100.0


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
                result[PROBABILITY, column] = 0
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
    pivot, covariance, slab = table[column, column], table[column, -1], prior[VARIANCE, column]
    variance = min(abs(pivot), slab) if inside[column] else 1 / max(pivot, 1 / slab)
    slope = covariance if inside[column] else covariance * variance
    odds = prior[ODDS, column] + (slope * slope / variance + math.log(variance / slab)) / 2
    result[SLOPE, column], result[STD_ERROR, column] = slope, math.sqrt(variance)
    result[PROBABILITY, column] = 1 / (1 + math.exp(-odds))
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
                covariance = gram[column, size]
                for other in range(size):
                    if chosen[other] and other != column:
                        covariance -= gram[column, other] * result[SLOPE, other]
                slope = covariance / (gram[column, column] + 1 / prior[VARIANCE, column])
                slope = min(max(slope, prior[LOWER, column]), prior[UPPER, column])
                moved = max(moved, abs(slope - result[SLOPE, column]) / result[STD_ERROR, column])
                result[SLOPE, column] = slope
        if moved < 1e-3:
            break


@kernel
def select_repeatedly(grams: Floats, prior: Floats, chosen: Bools) -> tuple[Floats, Floats, Floats]:
    """Select on each of `grams`. Give each column's mean slope, mean probability and share of wins.

    Each search starts from nothing, so that edges which explain the same thing take turns. One
    from `chosen` replaces it if that ends clearly better.
    """
    size = len(chosen)
    slopes, probabilities, wins = np.zeros(size), np.zeros(size), np.zeros(size)
    fresh, warm = np.empty((RESULT_FIELDS, size)), np.empty((RESULT_FIELDS, size))
    for gram in grams:
        picked, kept = np.zeros(size, np.bool_), chosen.copy()
        result = fresh
        if select(gram, prior, picked, fresh) + 3 < select(gram, prior, kept, warm):
            picked, result = kept, warm
        for column in range(size):
            slopes[column] += result[PROBABILITY, column] * result[SLOPE, column] / len(grams)
            probabilities[column] += result[PROBABILITY, column] / len(grams)
            wins[column] += picked[column]
    for column in range(size):
        wins[column] /= len(grams)
    return slopes, probabilities, wins


@dataclass(frozen=True)
class Sources:
    """The states before each step, as a row a source."""

    values: Floats
    scales: Floats  # their standard deviations
    imputed: Bools
    link: InverseTransfer


@dataclass(frozen=True)
class Prior:
    """What is believed of one target's edges before its own steps are seen."""

    odds: Floats  # log odds of an edge from each source; CERTAIN for one that is always fitted
    strength: float  # the share of the response's variance that a typical edge explains
    lower: Floats  # bounds on the slopes, apart from memory
    upper: Floats
    memory: float


@dataclass(frozen=True)
class Line:
    """A weighted linear problem that stands in for the curved one."""

    response: Floats
    weights: Floats
    count: float  # of rows that carry information


class TargetFit:
    """One target's slopes. They include the memory that its rule adds."""

    def __init__(self, target: int, after: Floats, sources: Sources) -> None:
        self.target, self.after, self.sources = target, after, sources
        size = len(sources.values)
        self.slopes, self.std_errors, self.probabilities, self.confidence = np.zeros((4, size))
        self.chosen = np.zeros(size, bool)
        self.strengths = np.zeros(size)
        self.intercept, self.intercept_std_error = 0.0, 1.0
        self.noise: float | None = None
        self.exact = False  # nothing is left to explain
        self.tight = False  # next to nothing is, as after rounding, with many steps to an edge

    def inputs(self) -> Floats:
        used = np.flatnonzero(self.slopes)
        return self.slopes[used] @ self.sources.values[used] + self.intercept

    def inverted(self) -> Line:
        """Invert the observed states. That is exact without noise, and a fair start with it."""
        inputs, weights = self.sources.link.inverted(self.after, BLUR)
        return self._line(inputs, weights, weights > 1e-3 * weights.max())

    def linearised(self) -> Line:
        """Take a Gauss-Newton step from the current fit, which noise at 0 or 1 cannot upset."""
        link, inputs = self.sources.link, self.inputs()
        response, weights = link.linearised(self.after, inputs, float(self.slopes @ self.slopes))
        openness = np.maximum(link.openness(link.transfer(inputs)), link.openness(self.after))
        return self._line(response, weights, openness > 1e-3)

    def _line(self, response: Floats, weights: Floats, informative: Bools) -> Line:
        weights, trust = weights / weights.max(), np.ones(len(weights))
        imputed = self.sources.imputed[self.chosen]
        if self.noise is not None and imputed.any():
            doubts = self.slopes[self.chosen] ** 2 * self.sources.values[self.chosen].var(axis=1)
            trust = self.noise / (self.noise + weights * (doubts @ imputed))
        return Line(response, weights * trust, float(trust @ informative))

    def refit(self, line: Line, prior: Prior, halves: Floats | None = None) -> None:
        """Choose edges and estimate the noise in turn. Given `halves`, then average over them.

        `halves` holds a row a refit, with a weight for each block of steps.
        """
        columns = self._candidates(line, prior)
        table, means = self._centred(line, columns, prior.memory)
        gram = table @ table.T
        total = gram[-1, -1] + 1e-18 * gram[-2, -2]
        beliefs = _beliefs(prior, columns, total / (gram.diagonal()[:-1] + 1e-12 * gram[-2, -2]))
        chosen = np.append(self.chosen[columns], True)
        result, noise = self._alternate(gram, total, line.count, beliefs, chosen)
        if noise * line.count < SUSPECT * total and _fits_anything(gram, chosen):
            noise = SUSPECT * total / max(line.count, 1)
        self.tight = noise * line.count < SUSPECT * total / 2 and line.count > 4 * chosen.sum()
        exact = noise * line.count < 100 * MIN_NOISE * total
        slopes, wins = result[SLOPE] * chosen, chosen * 1.0
        probabilities = wins if exact else result[PROBABILITY]
        if halves is not None and not exact:
            blocks = np.array_split(table, halves.shape[1], axis=1)
            grams = np.tensordot(halves / noise, [block @ block.T for block in blocks], 1)
            slopes, probabilities, wins = select_repeatedly(grams, beliefs, chosen)

        strengths = result[SLOPE] ** 2 * gram.diagonal()[:-1] / total
        found = np.zeros((6, len(self.slopes)))
        found[:, columns] = np.array(
            [slopes, result[STD_ERROR], probabilities, wins, strengths, chosen]
        )[:, :-1]
        found[0, self.target] += prior.memory
        self.slopes, self.std_errors, self.probabilities, self.confidence, self.strengths = found[
            :5
        ]
        self.chosen, self.noise = found[5] > 0, noise
        self.intercept = means[-1] - slopes @ means[:-1]
        self.intercept_std_error = float(np.linalg.norm(chosen * result[STD_ERROR] * means[:-1]))
        # Rows at a bound carry no weight, but an exact fit must explain them too.
        residuals = np.abs(self.sources.link.transfer(self.inputs()) - self.after) if exact else 1
        self.exact = exact and not np.any((residuals > SUSPECT) & ~self._doubtful_rows())

    def _doubtful_rows(self) -> Bools:
        return np.asarray(self.sources.imputed[self.chosen].any(axis=0))

    def _centred(self, line: Line, columns: Ints, memory: float) -> tuple[Floats, Floats]:
        """Weighted rows for the sources, the intercept and the response, and their means."""
        values = self.sources.values
        response = line.response - memory * values[self.target]
        table = np.vstack([values[columns], np.ones(len(response)), response])
        means = table @ line.weights / line.weights.sum()
        means[-2] = 0
        table -= means[:, None]
        table *= np.sqrt(line.weights)
        return table, means

    def _candidates(self, line: Line, prior: Prior) -> Ints:
        possible = np.flatnonzero(prior.lower < prior.upper)
        if len(possible) <= ALL_TRIED:
            return possible
        residuals = line.response - self.inputs()
        residuals -= np.average(residuals, weights=line.weights)
        match = np.abs(self.sources.values @ (line.weights * residuals)) / self.sources.scales
        match[self.chosen | (prior.odds >= CERTAIN)] = np.inf
        count = min(2 * self.chosen.sum() + NEW_CANDIDATES, MAX_CANDIDATES)
        return possible[np.argsort(-match[possible])[:count]]

    def _alternate(
        self, gram: Floats, total: float, count: float, beliefs: Floats, chosen: Bools
    ) -> tuple[Floats, float]:
        """The penalty on an edge is in units of the noise, which the chosen edges decide."""
        result = np.empty((RESULT_FIELDS, len(chosen)))
        noise = total / max(count, 1) / 4 if self.noise is None else self.noise
        noise = max(noise, MIN_NOISE * total / max(count, 1))
        for _ in range(20):
            select(gram / noise, beliefs, chosen, result)
            fit = np.append(-result[SLOPE] * chosen, 1)
            used = chosen @ (1 - result[STD_ERROR] ** 2 / beliefs[VARIANCE])
            before = noise
            noise = max(fit @ gram @ fit, MIN_NOISE * total) / max(count - used, 1)
            if abs(noise - before) < 0.05 * before:
                break
        return result, noise


def _fits_anything(gram: Floats, chosen: Bools) -> bool:
    """Whether the edges are many for the steps. Steps that repeat each other count once."""
    rank = np.linalg.matrix_rank(gram[:-1, :-1], rtol=1e-9, hermitian=True)
    return bool(rank < len(chosen) and 1.5 * chosen.sum() > rank)


def _beliefs(prior: Prior, columns: Ints, full_slopes: Floats) -> Floats:
    """The prior as `select` wants it, with a last column for the intercept.

    `full_slopes` are the squared slopes at which a column alone would explain the response.
    """
    odds = np.append(prior.odds[columns], CERTAIN)
    variances = full_slopes * np.where(odds >= CERTAIN, BROAD, prior.strength)
    lower, upper = np.append(prior.lower[columns], -np.inf), np.append(prior.upper[columns], np.inf)
    # No slope is expected to be larger than a uniform draw from its bounds would be.
    widest = np.maximum(-lower, upper) ** 2 / 3
    variances = np.where(odds >= CERTAIN, variances, np.minimum(variances, widest))
    return np.array([odds, variances, lower, upper])
