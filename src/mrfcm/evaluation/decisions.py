"""What a cut through the ranking would do: gains, lift, and approvals against events."""

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.evaluation.results import Threshold
from mrfcm.levels.examples import Examples
from mrfcm.levels.losses import to_probabilities
from mrfcm.tables.encoded import MIN_SHARING

FLAGGED_SHARES = np.array([1, 2, *range(5, 101, 5)]) / 100
ROUNDING = 1e-9


def predicted_values(examples: Examples, scores: Floats) -> Floats:
    """What a threshold is set on: the probability of the event, or the number."""
    return to_probabilities(scores)[:, 1] if examples.task == "binary" else scores[:, 0]


def thresholds(examples: Examples, scores: Floats) -> tuple[Threshold, ...]:
    """Flag the highest 1%, 2%, 5%, 10%, 15% and so on. Ties stay together.

    There are none for several classes, or for numbers that do not add up to an amount.
    """
    labels = examples.labels
    if examples.task == "multiclass" or labels.min() < 0 or not labels.any():
        return ()
    negated, places, counts = np.unique(
        -predicted_values(examples, scores), return_inverse=True, return_counts=True
    )
    flagged = np.bincount(places, examples.weights).cumsum()
    caught = np.bincount(places, examples.weights * labels).cumsum()
    whole, total, counts = float(flagged[-1]), float(caught[-1]), counts.cumsum()
    cuts = np.unique(np.searchsorted(flagged / whole, FLAGGED_SHARES - ROUNDING))
    # The mean of fewer would tell one entity's outcome.
    cuts = cuts[(counts[cuts] >= MIN_SHARING) & (counts[cuts] <= len(labels) - MIN_SHARING)]
    return tuple(
        Threshold(
            threshold=float(-negated[at]),
            flagged=float(flagged[at] / whole),
            flagged_rate=float(caught[at] / flagged[at]),
            gain=float(caught[at] / total),
            lift=float(caught[at] / total * whole / flagged[at]),
            approved=float(1 - flagged[at] / whole),
            approved_rate=float((total - caught[at]) / (whole - flagged[at])),
        )
        for at in cuts
    )
