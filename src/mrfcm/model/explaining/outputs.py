"""Which of a model's scores is being explained, and what that score means."""

from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import SettingError
from mrfcm.model.classes import position_of
from mrfcm.model.levels import Levels
from mrfcm.model.link import Label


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
        return Output(0, None, names[0])
    at = len(link.classes) - 1 if label is None else position_of(link.classes, label)
    if link.task == "multiclass":
        return Output(at, link.classes[at], f"score of {names[at]}")
    target = names[0].rpartition(f" = {link.classes[1]}")[0]
    meaning = f"log-odds of {target} = {link.classes[at]}"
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
