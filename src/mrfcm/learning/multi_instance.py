"""Multi-instance NHL: the weights of one dimension's low-level map (Equations 7 to 11)."""

import math
from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import kernel
from mrfcm.errors import DataError, SettingError

# The rule forgets a row after about 1 / rate others, so a longer pass would add nothing.
MAX_ROWS_A_PASS = 200_000
# Row-by-row passes end when one raises J by less than this share, which noise soon outweighs.
MIN_GAIN = 1e-3
# J is flat at its top, so the weights are watched from there on. A smaller move is none.
SETTLED = 1e-7


@dataclass(frozen=True)
class MultiInstanceNhl:
    """Settings. `passes` is a limit, and `derivative` replaces Equation 9 with Equation 3."""

    rate: float = 0.002
    passes: int = 1000
    derivative: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.rate <= 1:
            raise SettingError(f"rate must be above 0 and at most 1, not {self.rate}.")
        if self.passes < 1:
            raise SettingError(f"passes must be at least 1, not {self.passes}.")

    def learn(self, rows: Floats, seed: int = 0) -> Floats:
        """Give a weight for each column of a rows-by-fine-concepts matrix, of length 1 in all.

        Passes visit the rows in a seeded order until J stops rising. The last rows of such a pass
        leave their mark, so the rule is then averaged over all rows until the weights settle.

        >>> rows = np.tile([0.6, 0.8], (1000, 1))
        >>> MultiInstanceNhl(rate=0.01).learn(rows).round(2)
        array([0.6, 0.8])
        """
        rows = np.ascontiguousarray(rows, dtype=np.float64)
        if rows.ndim != 2 or not np.isfinite(rows).all():
            raise DataError("NHL needs a matrix of finite numbers, with a column a fine concept.")
        if not rows.size:
            return unit_length(np.ones(rows.shape[1]))
        random = np.random.default_rng(seed)
        # Fine concepts are never negative, so the best direction lies among the positive ones.
        weights = unit_length(np.subtract(1, random.random(rows.shape[1])))
        passes, best = iter(range(self.passes)), 0.0
        for _ in passes:
            order = random.choice(len(rows), min(len(rows), MAX_ROWS_A_PASS), replace=False)
            weights = unit_length(hebbian_pass(weights, rows, order, self.rate, self.derivative))
            before, best = best, criterion(rows, weights)
            if best <= before * (1 + MIN_GAIN):
                break
        for _ in passes:
            previous, weights = weights, averaged_pass(weights, rows, self.derivative)
            if np.abs(weights - previous).max() < SETTLED:
                break
        return oriented(weights)


def averaged_pass(weights: Floats, rows: Floats, derivative: bool) -> Floats:
    """The direction in which the rule's changes, at these outputs, cancel over all rows."""
    states = row_states(rows, weights)
    pull = (states * (1 - states**2) if derivative else states) @ rows
    return unit_length(pull) if pull.any() else weights


def row_states(rows: Floats, weights: Floats) -> Floats:
    """The unit's output for each row (Equation 10). Equation 11 is tanh(x / 2)."""
    return np.tanh(rows @ weights / 2)


def criterion(rows: Floats, weights: Floats) -> float:
    """J, the mean squared output, which NHL maximises (Equations 2 and 7)."""
    return float(np.mean(row_states(rows, weights) ** 2))


def unit_length(weights: Floats) -> Floats:
    """Meet the constraint of Equation 8."""
    return weights / np.linalg.norm(weights)


def oriented(weights: Floats) -> Floats:
    """J is the same for w and -w, so take the one whose weights sum to more than zero.

    The state then rises when all fine concepts rise. At a sum of zero, the first weight that is
    not zero is made positive.
    """
    lean = weights.sum() or weights[np.flatnonzero(weights)[0]]
    return weights if lean > 0 else -weights


@kernel
def hebbian_pass(
    weights: Floats, rows: Floats, order: Ints, rate: float, derivative: bool
) -> Floats:
    """Apply Equation 9, or Equation 3, to each row in `order`."""
    weights = weights.copy()
    for row in order:
        net = 0.0
        for concept in range(len(weights)):
            net += rows[row, concept] * weights[concept]
        state = math.tanh(net / 2)
        pull = rate * state * (1 - state * state) / 2 if derivative else rate * state
        forgetting = net if derivative else state
        for concept in range(len(weights)):
            weights[concept] += pull * (rows[row, concept] - weights[concept] * forgetting)
    return weights
