"""From the states of the target's concepts to a prediction."""

import numpy as np
from msgspec import Struct

from mrfcm.arrays import Floats
from mrfcm.tables.encoded import Task

Label = str | int | float | bool


class Link(Struct, frozen=True):
    """A score is `offset + slope * state`, for each of the target's concepts.

    A number is its score. Two classes have one score, the log-odds of the event, which comes
    second. More have one each, under a softmax. The default learner's states are scores already:
    slope 1, offset 0.
    """

    task: Task
    classes: tuple[Label, ...]
    slopes: tuple[float, ...]
    offsets: tuple[float, ...]

    def scores(self, states: Floats) -> Floats:
        scores: Floats = np.asarray(self.offsets) + np.asarray(self.slopes) * states
        return scores

    def probabilities(self, scores: Floats) -> Floats:
        """A column for each class."""
        return to_probabilities(scores)


def to_probabilities(scores: Floats) -> Floats:
    """The softmax of each row. A single column is set against a score of zero."""
    probabilities: Floats
    if scores.shape[1] == 1:
        with np.errstate(over="ignore"):
            probabilities = 1 / (1 + np.exp(np.hstack([scores, -scores])))
    else:
        probabilities = np.exp(scores - scores.max(axis=1, keepdims=True))
        probabilities /= probabilities.sum(axis=1, keepdims=True)
    return np.asarray(probabilities, np.float64)
