"""Transfer functions, with their inverses."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.maps.concepts import chosen_word

# Inputs this near a threshold are on it: 0.1 + 0.2 - 0.3 must not switch a concept on.
ROUNDING = 1e-12

SMOOTH = ("logistic", "tanh", "bipolar")
INVERTIBLE = (*SMOOTH, "linear", "identity")
# A state exactly at a bound has no input. It gets a token one, which counts only if all are so.
TOKEN_INPUT, TOKEN_WEIGHT = 2.0, 1e-24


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


@dataclass(frozen=True)
class InverseTransfer:
    """From states back to inputs: what a generalised linear model calls the link."""

    name: str

    @property
    def transfer(self) -> Transfer:
        return transfer_named(self.name)

    def openness(self, states: Floats) -> Floats:
        """The slope at each state as a share of the steepest: 0 at the bounds."""
        low, high = self.transfer.low, self.transfer.high
        if self.name not in SMOOTH:
            return np.where((states > low) & (states < high), 1.0, 0.0)
        return np.asarray(4 * (states - low) * (high - states) / (high - low) ** 2).clip(0)

    def inverse(self, states: Floats) -> Floats:
        """The input that gives each state."""
        if self.name not in SMOOTH:
            return states
        low, high = self.transfer.low, self.transfer.high
        with np.errstate(divide="ignore", invalid="ignore"):
            half_log_odds = np.log((states - low) / (high - states)) / 2
        half_log_odds[states <= low] = -TOKEN_INPUT
        half_log_odds[states >= high] = TOKEN_INPUT
        return half_log_odds * (high - low) / (2 * self.transfer.slope)

    def inverted(self, states: Floats, blur: float) -> tuple[Floats, Floats]:
        """The inputs behind `states`, and a weight for each. A missing state weighs nothing.

        Inverting magnifies errors near the bounds, so weights fade below an openness of `blur`.
        """
        known = ~np.isnan(states)
        states = np.where(known, states, 0.5)
        squared = self.openness(states) ** 2
        return self.inverse(states), known * (squared / (squared + blur**2) + TOKEN_WEIGHT)

    def linearised(
        self, states: Floats, inputs: Floats, passed_on: Floats | float
    ) -> tuple[Floats, Floats]:
        """Inputs and weights for a Gauss-Newton step from a fit's `inputs` towards `states`.

        Unlike inverting, this is not upset by noise near the bounds. The sources are measured with
        noise too: `passed_on` is the sum of the squared slopes that bring it in.
        """
        fitted, known = self.transfer(inputs), ~np.isnan(states)
        slope = self.transfer.slope * np.maximum(self.openness(fitted), 1e-3)
        residuals = np.where(known, states - fitted, 0)
        return inputs + residuals / slope, known / (1 / slope**2 + passed_on)
