"""Transfer functions by name. Each takes `gain * input + bias` and works on whole arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.maps.names import chosen_word

# Inputs this near a threshold are on it: 0.1 + 0.2 - 0.3 must not switch a concept on.
ROUNDING = 1e-12


def logistic(x: Floats) -> Floats:
    """1 / (1 + exp(-x)), in a form that cannot overflow."""
    return 0.5 + 0.5 * bipolar(x)


def bipolar(x: Floats) -> Floats:
    """(1 - exp(-x)) / (1 + exp(-x)) (Equation 11), in a form that cannot overflow."""
    values: Floats = np.tanh(0.5 * x)
    return values


def bivalent(x: Floats) -> Floats:
    """1 above zero, otherwise 0."""
    return np.where(x > ROUNDING, 1.0, 0.0)


def trivalent(x: Floats) -> Floats:
    """The sign, with the paper's dead zone: 0 strictly between -0.5 and 0.5."""
    return np.where(np.abs(x) >= 0.5 - ROUNDING, np.sign(x), 0.0)


def sign(x: Floats) -> Floats:
    """-1, 0 or 1, with no dead zone. FCMpy and R fcm call this trivalent."""
    return np.where(np.abs(x) > ROUNDING, np.sign(x), 0.0)


def linear(x: Floats) -> Floats:
    """The input, cut off at -1 and 1."""
    return np.clip(x, -1.0, 1.0)


def identity(x: Floats) -> Floats:
    """The input, without bounds."""
    return x


@dataclass(frozen=True)
class Transfer:
    """A transfer function, the range of its values and its steepest slope."""

    function: Callable[[Floats], Floats]
    low: float
    high: float
    slope: float

    def __call__(self, x: Floats) -> Floats:
        return self.function(x)


TRANSFERS = {
    "logistic": Transfer(logistic, 0.0, 1.0, 0.25),
    "tanh": Transfer(np.tanh, -1.0, 1.0, 1.0),
    "bipolar": Transfer(bipolar, -1.0, 1.0, 0.5),
    "bivalent": Transfer(bivalent, 0.0, 1.0, inf),
    "trivalent": Transfer(trivalent, -1.0, 1.0, inf),
    "sign": Transfer(sign, -1.0, 1.0, inf),
    "linear": Transfer(linear, -1.0, 1.0, 1.0),
    "identity": Transfer(identity, -inf, inf, 1.0),
}
SYNONYMS = {"sigmoid": "logistic", "hyperbolic-tangent": "tanh"}


def transfer_name(word: object) -> str:
    """Our name for a transfer function, or an error that says which there are."""
    return chosen_word("transfer function", word, TRANSFERS, SYNONYMS)


def transfer_named(word: str) -> Transfer:
    return TRANSFERS.get(word) or TRANSFERS[transfer_name(word)]
