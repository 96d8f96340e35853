"""A transfer function seen from both sides, so that a fit can be linear in the weights."""

from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.maps.transfer import Transfer, transfer_named

SMOOTH = ("logistic", "tanh", "bipolar")
INVERTIBLE = (*SMOOTH, "linear", "identity")
# A state exactly at a bound has no input. It gets a token one, which counts only if all are so.
TOKEN_INPUT, TOKEN_WEIGHT = 2.0, 1e-24


@dataclass(frozen=True)
class Link:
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
        misses = np.where(known, states - fitted, 0)
        return inputs + misses / slope, known / (1 / slope**2 + passed_on)
