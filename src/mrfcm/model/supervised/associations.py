"""Edges between coarse concepts. They describe the training data and move no prediction."""

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.compiled import kernel

# No association weaker than this is drawn, however many entities support it.
LEAST_PENALTY = 0.05
SWEEPS = 50


def associations(states: Floats, shares: Floats) -> Floats:
    """Fit each standardised state on the others by the lasso. Row = source."""
    covariances = (states * shares) @ states.T
    spreads = np.sqrt(np.diag(covariances))
    spreads[spreads == 0] = np.inf
    # The size that chance alone would give the largest of these correlations.
    chance = np.sqrt(2 * np.log(len(states) ** 2 + 1) * (shares @ shares))
    weights = np.zeros_like(covariances)
    _lasso(covariances / np.outer(spreads, spreads), max(chance, LEAST_PENALTY), weights)
    return weights


@kernel
def _lasso(correlations: Floats, penalty: float, weights: Floats) -> None:
    size = len(weights)
    for target in range(size):
        for _ in range(SWEEPS):
            for source in range(size):
                pull = correlations[source, target]
                for other in range(size):
                    if other != source:
                        pull -= correlations[source, other] * weights[other, target]
                if source != target:
                    weights[source, target] = np.sign(pull) * min(max(abs(pull) - penalty, 0), 1)
