"""Split a score among the dimensions where the high-level map is not a plain sum."""

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.dimensions.steps import Dimension
from mrfcm.maps.rules import rule_named
from mrfcm.model.explaining.outputs import Output
from mrfcm.model.levels import Levels

NO_INPUT = 1e-12


def dimension_points(levels: Levels, states: Floats, output: Output) -> Floats:
    """A row for each entity and a column for each dimension, adding up to score minus base.

    At each step, a concept's distance from its state in the average entity is shared among its
    inputs in proportion to theirs (the rescale rule of Shrikumar et al., 2017).
    """
    high = levels.high
    size = len(high.concepts)
    rule = rule_named(str(high.rule))
    carried = rule(np.eye(size), high.weights) - rule(np.zeros((1, size)), high.weights)
    current: Floats = np.pad(states, ((0, 0), (0, levels.outputs)))
    average: Floats = np.zeros((1, size))
    slopes = []
    for _ in range(levels.steps):
        inputs = (current - average) @ carried
        current, average = high.step(current), high.step(average)
        slopes.append((current - average) / np.where(np.abs(inputs) > NO_INPUT, inputs, np.inf))
    shares = np.zeros(size)
    shares[output.position - levels.outputs] = output.sign * levels.link.slopes[output.position]
    for slope in reversed(slopes):
        shares = (shares * slope) @ carried.T
    points = shares[:, : -levels.outputs] * states
    each = points.shape[1] // len(levels.low)
    by_dimension: Floats = points.reshape(len(states), len(levels.low), each).sum(axis=2)
    return by_dimension


def state_words(dimension: Dimension) -> list[str]:
    """What is said of a coarse state that is not above zero, and of one that is."""
    return [f"the state of {dimension.name} is {side} average" for side in ("below", "above")]
