"""The losses that a learner can minimise, and the link from a map's states to scores."""

from abc import ABC, abstractmethod
from functools import partial
from typing import ClassVar

import numpy as np
from msgspec import Struct, field

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import kernel, unsigned, vector_kernel
from mrfcm.tables.encoded import Task

Label = str | int | float | bool
MIN_VARIATION = 0.3  # the standard deviation over the mean, below which a log link changes little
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
    sql: ClassVar[str] = "score"  # the inverse of the link, for one score
    is_log: ClassVar[bool] = False  # whether points multiply the prediction, by exp(points)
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
    def values(self, outputs: Floats, scores: Floats) -> Floats:
        """Each entity's loss, which is zero for a perfect prediction."""

    @staticmethod
    @abstractmethod
    def gradient_hessian(
        outputs: Floats, weights: Floats, scores: Floats, rows: Ints, out: Floats
    ) -> None:
        """For each of `rows`: how fast the loss falls with each score and, last, its hessian."""

    def value(self, outputs: Floats, scores: Floats, weights: Floats) -> float:
        return float(weights @ self.values(outputs, scores))

    def residuals(self, outputs: Floats, scores: Floats) -> Floats:
        """The negative gradient."""
        return outputs - self.expected(scores)

    def suits(self, labels: Floats) -> bool:
        """Whether it is worth trying on these labels, beside the first loss of its task."""
        return False

    def working(self, outputs: Floats, scores: Floats) -> Floats:
        """A response that least squares can fit in its place, on top of these scores."""
        return outputs - scores

    def hessians(self, scores: Floats) -> Floats:
        """How much an error in each entity's scores costs, where they are about right."""
        return np.ones(len(scores))

    def restored(self, centre: float, unit: float) -> tuple[float, float]:
        """The shift and the factor that turn standardised scores into the model's."""
        return centre, unit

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

    def values(self, outputs: Floats, scores: Floats) -> Floats:
        return np.square(outputs - scores)[:, 0] / 2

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


class _Tweedie(Loss):
    """A log link, for a variance that grows as the mean to some power."""

    task, metrics = "regression", Squared.metrics
    sentence, meaning = "The predicted {} is exp(score).", "log of {}"
    sql, is_log, hessian_scale = "exp(score)", True, 4.0
    power: ClassVar[float]

    def expected(self, scores: Floats) -> Floats:
        return np.exp(scores)

    def prior(self, outputs: Floats, weights: Floats) -> Floats:
        return np.asarray(np.log(np.maximum(Squared().prior(outputs, weights), 1e-300)))

    def values(self, outputs: Floats, scores: Floats) -> Floats:
        """Half the deviance."""
        actual, mean, p = outputs[:, 0], np.exp(scores[:, 0]), self.power
        if p == 1:
            return np.asarray(_times_log(actual, actual / mean) - actual + mean)
        if p == 2:
            return np.asarray(actual / mean - np.log(actual / mean) - 1)
        own = actual ** (2 - p) / (2 - p) - actual * mean ** (1 - p)
        return np.asarray(own / (1 - p) + mean ** (2 - p) / (2 - p))

    def residuals(self, outputs: Floats, scores: Floats) -> Floats:
        found: Floats = (outputs - np.exp(scores)) * np.exp((1 - self.power) * scores)
        return found

    def working(self, outputs: Floats, scores: Floats) -> Floats:
        """The log of actual over expected, softened so that a zero is not infinitely far."""
        return np.asarray(2 * np.log((outputs / np.exp(scores) + 1) / 2))

    def hessians(self, scores: Floats) -> Floats:
        return np.asarray(np.exp((2 - self.power) * scores[:, 0]))

    def standardisation(self, outputs: Floats, weights: Floats) -> tuple[float, float]:
        return 0.0, float(np.average(outputs[:, 0], weights=weights)) or 1.0

    def restored(self, centre: float, unit: float) -> tuple[float, float]:
        return float(np.log(unit)), 1.0

    def dispersion(self, mean_loss: float) -> float:
        return 8 * mean_loss


@kernel
def _tweedie_gradient_hessian(
    power: float, outputs: Floats, weights: Floats, scores: Floats, rows: Ints, out: Floats
) -> None:
    """The hessian is taken halfway to the label, which bounds a Newton step in the log."""
    for i, row in enumerate(rows):
        mean = np.exp(scores[row, 0])
        weight = weights[row] * (1.0 if power == 1 else np.exp((1 - power) * scores[row, 0]))
        out[i, 0], out[i, 1] = (
            weight * (outputs[row, 0] - mean),
            weight * (outputs[row, 0] + mean) / 2,
        )


def _is_skewed(labels: Floats) -> bool:
    """Whether labels are never negative, and vary by a good part of their mean."""
    return bool(labels.min() >= 0 and labels.std() > MIN_VARIATION * labels.mean() > 0)


class Poisson(_Tweedie):
    name, power = "poisson", 1.0
    gradient_hessian = staticmethod(partial(_tweedie_gradient_hessian, power))

    def suits(self, labels: Floats) -> bool:
        return _is_skewed(labels)


class Tweedie(_Tweedie):
    name, power = "tweedie", 1.5
    gradient_hessian = staticmethod(partial(_tweedie_gradient_hessian, power))

    def suits(self, labels: Floats) -> bool:
        return _is_skewed(labels) and bool(labels.min() == 0 and (labels % 1).any())


class Gamma(_Tweedie):
    name, power = "gamma", 2.0
    gradient_hessian = staticmethod(partial(_tweedie_gradient_hessian, power))

    def suits(self, labels: Floats) -> bool:
        return _is_skewed(labels) and bool(labels.min() > 0)


@vector_kernel
def _exponentiate(values: Floats) -> None:
    """In place, to single precision, as a power of Taylor's series: that compiles to vectors."""
    for i in range(len(values)):
        small, power = min(max(np.float64(values[i]), -80.0), 80.0) / 1024, 1.0
        for order in range(6, 0, -1):
            power = 1 + power * small * (1 / order)
        for _ in range(10):
            power *= power
        values[i] = power


class _LogLoss(Loss):
    def working(self, outputs: Floats, scores: Floats) -> Floats:
        return outputs

    def hessians(self, scores: Floats) -> Floats:
        expected = self.expected(scores)
        return np.full(len(scores), (expected * (1 - expected)).sum(axis=1).mean() + 1e-6)

    def expected(self, scores: Floats) -> Floats:
        return to_probabilities(scores)[:, -scores.shape[1] :]

    def prior(self, outputs: Floats, weights: Floats) -> Floats:
        unseen = 0.05 * weights.sum() / (len(weights) or 1) or 1.0  # keeps an absent class possible
        shares = (weights @ outputs + unseen) / (weights.sum() + 2 * unseen)
        scores: Floats = np.log(shares / (1 - shares) if len(shares) == 1 else shares)
        return scores

    def values(self, outputs: Floats, scores: Floats) -> Floats:
        # The largest residual is that of the entity's own class.
        worst = np.abs(self.residuals(outputs, scores)).max(axis=1)
        return np.asarray(-np.log(1 + 1e-12 - worst))


class Logistic(_LogLoss):
    name = "logistic"
    task: ClassVar[Task] = "binary"
    metrics: ClassVar[tuple[str, ...]] = ("roc_auc", "accuracy")
    sentence, meaning = "The probability of {} is 1 / (1 + exp(-score)).", "log-odds of {}"
    sql, transfer = "1 / (1 + exp(-score))", "logistic"

    @staticmethod
    @kernel
    def gradient_hessian(
        outputs: Floats, weights: Floats, scores: Floats, rows: Ints, out: Floats
    ) -> None:
        odds = np.empty(len(rows), np.float32)
        for i, row in enumerate(rows):
            odds[i] = -scores[unsigned(row), 0]
        _exponentiate(odds)
        for i in range(len(rows)):
            row, probability = unsigned(rows[i]), 1 / (1 + odds[i])
            out[i, 0] = weights[row] * (outputs[row, 0] - probability)
            out[i, 1] = weights[row] * probability * (1 - probability)


class Share(Logistic):
    """A number from 0 to 1, as the probability of an event that partly happened."""

    name, task, metrics = "share", "regression", Squared.metrics
    sentence = "The predicted {} is 1 / (1 + exp(-score))."

    def suits(self, labels: Floats) -> bool:
        return bool(labels.min() >= 0 and labels.max() <= 1)

    def values(self, outputs: Floats, scores: Floats) -> Floats:
        actual, score = outputs[:, 0], scores[:, 0]
        least = _times_log(actual, actual) + _times_log(1 - actual, 1 - actual)
        return np.asarray(np.logaddexp(0, score) - actual * score + least)

    def dispersion(self, mean_loss: float) -> float:
        return 2 * mean_loss


class Softmax(_LogLoss):
    name, task, metrics = "softmax", "multiclass", ("accuracy",)
    sentence = "Each class has a score. Its probability is exp(score) over the sum for all."
    meaning = "score of {}"

    @staticmethod
    @vector_kernel
    def gradient_hessian(
        outputs: Floats, weights: Floats, scores: Floats, rows: Ints, out: Floats
    ) -> None:
        width = outputs.shape[1]
        for i, row in enumerate(rows):
            top = scores[row, 0]
            for k in range(width):
                top = max(top, scores[row, k])
            for k in range(width):
                out[i, k] = scores[row, k] - top
        _exponentiate(out.reshape(-1))
        for i, row in enumerate(rows):
            total = hessian = 0.0
            for k in range(width):
                total += out[i, k]
            for k in range(width):
                probability = out[i, k] * (1 / total)
                hessian += probability * (1 - probability)
                out[i, k] = weights[row] * (outputs[row, k] - probability)
            out[i, width] = weights[row] * hessian / 2


def default_loss(task: Task) -> Loss:
    return next(loss for loss in LOSSES.values() if loss.task == task)


def limits_of(labels: Floats) -> tuple[float | None, float | None]:
    """What a number cannot pass, going by its labels: zero, and the 1 or 100 of a share."""
    low, high = labels.min(), labels.max()
    if low >= 0:
        return 0.0, 1.0 if high <= 1 else 100.0 if high == 100 else None
    return None, 0.0 if high <= 0 else None


class Link(Struct, frozen=True, omit_defaults=True):
    """A score is `offset + slope * state`, for each of the target's concepts.

    A number is its score through the loss's link. Two classes have one score, the log-odds of the
    event, which comes second. More have one each, under a softmax. The default learner's states
    are scores already: slope 1, offset 0.
    """

    task: Task
    classes: tuple[Label, ...]
    slopes: tuple[float, ...]
    offsets: tuple[float, ...]
    loss_name: str | None = field(default=None, name="loss")  # without one, the first of the task
    # A predicted number is held within these, which the training labels showed to be its limits.
    lowest: float | None = None
    highest: float | None = None

    def __post_init__(self) -> None:
        if self.loss_name and (self.loss_name not in LOSSES or self.loss.task != self.task):
            raise ValueError(f"there is no loss {self.loss_name!r} for this task")

    @property
    def loss(self) -> Loss:
        return LOSSES[self.loss_name] if self.loss_name else default_loss(self.task)

    def numbers(self, scores: Floats) -> Floats:
        """The predicted number of each row of scores."""
        found: Floats = self.loss.expected(scores)[:, 0]
        lowest = -np.inf if self.lowest is None else self.lowest
        return found.clip(lowest, np.inf if self.highest is None else self.highest)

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


def _times_log(factor: Floats, value: Floats) -> Floats:
    """Zero where the factor is."""
    found: Floats = factor * np.log(np.where(factor > 0, value, 1))
    return found
