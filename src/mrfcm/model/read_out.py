"""Fit the link of the paper's learner. Equation 1 has no bias, so zero is no threshold."""

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.model.examples import Examples
from mrfcm.model.link import Link, to_probabilities

# Keeps the slopes finite where a state separates the classes, or a class has no example.
PENALTY = 0.1


def fit_link(states: Floats, examples: Examples) -> Link:
    """A line from each of the target's concepts to its score: least squares, or likelihood."""
    shares = examples.weights / examples.weights.sum()
    centres = shares @ states
    spreads = np.sqrt(shares @ (states - centres) ** 2)
    spreads = np.where(spreads > 1e-12, spreads, np.inf)
    standard = (states - centres) / spreads
    if examples.task == "regression":
        offsets = shares @ examples.outputs
        slopes = shares @ (standard * (examples.outputs - offsets))
    else:
        slopes, offsets = _most_likely(standard, examples.outputs, shares)
    slopes = slopes / spreads
    offsets = offsets - slopes * centres
    return Link(examples.task, examples.classes, tuple(slopes.tolist()), tuple(offsets.tolist()))


def _most_likely(states: Floats, outputs: Floats, shares: Floats) -> tuple[Floats, Floats]:
    from scipy.optimize import minimize

    width, penalty = outputs.shape[1], PENALTY / len(outputs)
    truth = outputs if width > 1 else np.hstack([1 - outputs, outputs])

    def loss(line: Floats) -> tuple[float, Floats]:
        chances = to_probabilities(line[:width] * states + line[width:])
        misses = chances[:, -width:] - outputs
        surprise = -shares @ np.log((chances * truth).sum(axis=1) + 1e-300)
        gradient = np.r_[shares @ (misses * states), shares @ misses]
        return surprise + penalty * line @ line / 2, gradient + penalty * line

    line = minimize(loss, np.zeros(2 * width), jac=True, method="L-BFGS-B").x
    return line[:width], line[width:]
