"""What the weights of the paper's learner do to its score, beside what the data says.

NHL never sees the label, so a weight in a unit is a loading. Which way an input moves the score
depends on the rest of the map, and need not be the way that it goes with the label.
"""

from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.levels.hebbian_unit import HebbianUnit
from mrfcm.levels.levels import Levels


@dataclass(frozen=True)
class Loading:
    """A fine concept, and the target's concept that its dimension moves most."""

    dimension: str
    concept: str
    target: str
    weight: float
    onward: float  # the dimension's total weight on the target
    effect: int  # on the score, when the concept rises or its level takes the place of others
    correlation: float | None  # of its mean over a bag with the label, if the model kept that
    tendency: int  # the sign of that correlation, or 0 if it is within noise

    @property
    def influence(self) -> float:
        return abs(self.weight * self.onward)

    @property
    def against_data(self) -> bool:
        return self.effect * self.tendency < 0


def total_weights(levels: Levels) -> Floats:
    """From each coarse state to each score, over all steps, near the average entity.

    After one step these are the edges into the target, turned over where the link reads a state
    upside down.
    """
    weights, outputs = levels.high.weights, levels.outputs
    step = (np.eye(len(weights)) + weights) / 2  # Equation 11 has a slope of a half at zero
    reached = 2 * np.linalg.matrix_power(step, levels.steps)[:-outputs, -outputs:]
    totals: Floats = reached * np.copysign(1, levels.link.slopes)
    return totals


def unit_loadings(levels: Levels) -> list[list[Loading]]:
    """Each unit's fine concepts, heaviest first."""
    targets, found = levels.high.concepts[-levels.outputs :], []
    for unit, totals in zip(levels.low, total_weights(levels), strict=True):
        assert isinstance(unit, HebbianUnit)
        output, seen = int(np.abs(totals).argmax()), unit.tendencies
        onward, contrasts = float(totals[output]), unit.contrasts()
        loadings = [
            Loading(
                unit.dimension.name,
                name,
                targets[output],
                float(unit.weights[at]),
                onward,
                int(np.sign(contrasts[at] * onward)),
                float(seen.correlations[at, output]) if seen else None,
                seen.sign(at, output) if seen else 0,
            )
            for at, name in enumerate(unit.concept_names)
        ]
        found.append(sorted(loadings, key=lambda each: -abs(each.weight)))
    return found


def all_loadings(levels: Levels) -> list[Loading]:
    """Most influence first."""
    found = (each for unit in unit_loadings(levels) for each in unit)
    return sorted(found, key=lambda each: -each.influence)
