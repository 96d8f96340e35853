"""Which score is explained, and its split among the dimensions through a nonlinear map."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.dimensions.aggregates import AGGREGATES
from mrfcm.dimensions.measures import Measure
from mrfcm.dimensions.steps import Dimension
from mrfcm.dimensions.wording import measure_code
from mrfcm.errors import SettingError
from mrfcm.levels.examples import position_of
from mrfcm.levels.levels import Levels
from mrfcm.levels.losses import Label
from mrfcm.maps.rules import rule_named

NO_INPUT = 1e-12


@dataclass(frozen=True)
class Output:
    """One score. Two classes share theirs, and the first class has it with the other sign."""

    position: int
    label: Label | None  # the class; None for a number
    meaning: str  # such as "log-odds of bad = yes"
    sign: float = 1.0

    def of(self, columns: Floats) -> Floats:
        """This output's part of an array whose last axis runs over the target's concepts."""
        return self.sign * columns[..., self.position]


def output_for(levels: Levels, label: Label | None = None) -> Output:
    """The score of a class. Without one, that of the number or of the last class."""
    link, names = levels.link, levels.high.concepts[-levels.outputs :]
    if link.task == "regression":
        if label is not None:
            raise SettingError(f"This model predicts a number, so it has no class {label!r}.")
        return Output(0, None, link.loss.meaning.format(names[0]))
    at = len(link.classes) - 1 if label is None else position_of(link.classes, label)
    if link.task == "multiclass":
        return Output(at, link.classes[at], link.loss.meaning.format(names[at]))
    target = names[0].rpartition(f" = {link.classes[1]}")[0]
    meaning = link.loss.meaning.format(f"{target} = {link.classes[at]}")
    return Output(0, link.classes[at], meaning, 1.0 if at else -1.0)


def explained_output(levels: Levels, scores: Floats, label: Label | None) -> Output:
    """Among several classes, an entity's predicted one is explained unless another is named."""
    if label is None and levels.link.task == "multiclass":
        label = levels.link.classes[int(scores.argmax())]
    return output_for(levels, label)


def base_scores(levels: Levels) -> Floats:
    """The scores of the average training entity, whose coarse states are all zero."""
    scores: Floats = levels.scores(np.zeros((1, len(levels.high.concepts) - levels.outputs)))[0]
    return scores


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


@dataclass(frozen=True)
class State:
    """A coarse state, which stands in for a measure where the score splits no further."""

    dimension: Dimension

    @property
    def name(self) -> str:
        return f"state of {self.dimension.name}"

    @property
    def column(self) -> str:
        return self.dimension.table

    @property
    def code(self) -> str:
        return "STATE_" + measure_code(Measure(AGGREGATES["count"]), self.dimension)

    def rounded(self, values: Floats) -> Floats:
        return np.sign(values)

    def value_texts(self, values: Sequence[float]) -> list[str]:
        return [f"{each:.3g}" for each in values]

    def statements(self, values: Sequence[float]) -> list[str]:
        return [f"the {self.name} is {'above' if v > 0 else 'below'} average" for v in values]
