"""The losses that a learner can minimise, and the link from a map's states to scores."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from msgspec import Struct

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import kernel
from mrfcm.tables.encoded import Task

Label = str | int | float | bool
LOSSES: dict[str, "Loss"] = {}


class Loss(ABC):
    """How scores become predictions, and what their errors cost. A subclass registers itself.

    `outputs` and `scores` have a row for each entity and a column for each target concept.
    """

    name: ClassVar[str]
    task: ClassVar[Task]
    sentence: ClassVar[str]  # how a scorecard's total is read, with {} for the target
    meaning: ClassVar[str]  # what a score is, likewise
    metrics: ClassVar[tuple[str, ...]]  # the headline is the first of these that is defined
    transfer: ClassVar[str] = "identity"  # of the target's concept in a flat map
    # The hessian of an entity in doubt, over that under the log loss. Penalties are scaled by it.
    hessian_scale: ClassVar[float] = 1.0

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            LOSSES[cls.name] = cls()

    @abstractmethod
    def expected(self, scores: Floats) -> Floats:
        """The outputs that these scores predict: the inverse of the link."""

    @abstractmethod
    def prior(self, outputs: Floats, weights: Floats) -> Floats:
        """The best scores for an entity of which nothing is known."""

    @abstractmethod
    def value(self, outputs: Floats, scores: Floats, weights: Floats) -> float:
        """The loss, summed over the entities."""

    @staticmethod
    @abstractmethod
    def gradient_hessian(
        outputs: Floats, weights: Floats, scores: Floats, rows: Ints, out: Floats
    ) -> None:
        """For each of `rows`: how fast the loss falls with each score and, last, its hessian."""

    def residuals(self, outputs: Floats, scores: Floats) -> Floats:
        """The negative gradient."""
        return outputs - self.expected(scores)

    def standardisation(self, outputs: Floats, weights: Floats) -> tuple[float, float]:
        """The centre and the unit in which the outputs are fitted."""
        return 0.0, 1.0

    def dispersion(self, mean_loss: float) -> float:
        """The size of the loss against a log-likelihood, given its least mean over the entities."""
        return 1.0


class Squared(Loss):
    name, task, metrics = "squared", "regression", ("r2", "rmse")
    sentence, meaning = "The score is the predicted {}.", "{}"
    hessian_scale = 4.0

    def expected(self, scores: Floats) -> Floats:
        return scores

    def prior(self, outputs: Floats, weights: Floats) -> Floats:
        mean: Floats = weights @ outputs / (weights.sum() or 1)
        return mean

    def value(self, outputs: Floats, scores: Floats, weights: Floats) -> float:
        return float(weights @ (outputs - scores)[:, 0] ** 2 / 2)

    @staticmethod
    @kernel
    def gradient_hessian(
        outputs: Floats, weights: Floats, scores: Floats, rows: Ints, out: Floats
    ) -> None:
        for i, row in enumerate(rows):
            out[i, 0], out[i, 1] = weights[row] * (outputs[row, 0] - scores[row, 0]), weights[row]

    def standardisation(self, outputs: Floats, weights: Floats) -> tuple[float, float]:
        centre = float(np.average(outputs[:, 0], weights=weights))
        variance = float(np.average((outputs[:, 0] - centre) ** 2, weights=weights))
        return centre, variance**0.5 or 1.0

    def dispersion(self, mean_loss: float) -> float:
        return 8 * mean_loss


class _LogLoss(Loss):
    def expected(self, scores: Floats) -> Floats:
        return to_probabilities(scores)[:, -scores.shape[1] :]

    def prior(self, outputs: Floats, weights: Floats) -> Floats:
        unseen = 0.05 * weights.sum() / (len(weights) or 1) or 1.0  # keeps an absent class possible
        shares = (weights @ outputs + unseen) / (weights.sum() + 2 * unseen)
        scores: Floats = np.log(shares / (1 - shares) if len(shares) == 1 else shares)
        return scores

    def value(self, outputs: Floats, scores: Floats, weights: Floats) -> float:
        # The largest residual is that of the entity's own class.
        worst = np.abs(self.residuals(outputs, scores)).max(axis=1)
        return float(-weights @ np.log(1 + 1e-12 - worst))


class Logistic(_LogLoss):
    name, task, metrics = "logistic", "binary", ("roc_auc", "accuracy")
    sentence, meaning = "The probability of {} is 1 / (1 + exp(-score)).", "log-odds of {}"
    transfer = "logistic"

    @staticmethod
    @kernel
    def gradient_hessian(
        outputs: Floats, weights: Floats, scores: Floats, rows: Ints, out: Floats
    ) -> None:
        for i, row in enumerate(rows):
            probability = 1 / (1 + np.exp(-scores[row, 0]))
            out[i, 0] = weights[row] * (outputs[row, 0] - probability)
            out[i, 1] = weights[row] * probability * (1 - probability)


class Softmax(_LogLoss):
    name, task, metrics = "softmax", "multiclass", ("accuracy",)
    sentence = "Each class has a score. Its probability is exp(score) over the sum for all."
    meaning = "score of {}"

    @staticmethod
    @kernel
    def gradient_hessian(
        outputs: Floats, weights: Floats, scores: Floats, rows: Ints, out: Floats
    ) -> None:
        width = outputs.shape[1]
        for i, row in enumerate(rows):
            top, total, hessian = scores[row, 0], 0.0, 0.0
            for k in range(width):
                top = max(top, scores[row, k])
            for k in range(width):
                out[i, k] = np.exp(scores[row, k] - top)
                total += out[i, k]
            for k in range(width):
                probability = out[i, k] / total
                hessian += probability * (1 - probability)
                out[i, k] = weights[row] * (outputs[row, k] - probability)
            out[i, width] = weights[row] * hessian / 2


def default_loss(task: Task) -> Loss:
    return next(loss for loss in LOSSES.values() if loss.task == task)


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

    @property
    def loss(self) -> Loss:
        return default_loss(self.task)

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
