"""The high-level map as a matrix that can be read (the paper's Figure 7)."""

from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Bools, Floats
from mrfcm.model.explaining.outputs import base_scores, output_for
from mrfcm.model.explaining.parts import has_terms
from mrfcm.model.link import Label
from mrfcm.model.model import Model
from mrfcm.report.outline import Outline, edge_intervals

MOST_DIMENSIONS = 14
# A weight that would be written as 0.00 is left blank.
FAINTEST = 0.005
WEAKEST_PAIR, MOST_PAIRS = 0.2, 6


@dataclass(frozen=True, eq=False)
class Associations:
    """Row = source. The rows are the strongest dimensions; the columns add the target."""

    names: list[str]
    target: str
    weights: Floats
    unstable: Bools
    omitted: int  # dimensions

    @classmethod
    def of(cls, model: Model, outline: Outline, label: Label | None = None) -> "Associations":
        """Among several classes, this is the matrix of `label`, or else of the commonest."""
        levels = model.levels
        if label is None and model.task == "multiclass":
            label = classes_by_size(model)[0]
        output = output_for(levels, label).position
        names = [node.name for node in outline.dimensions[:MOST_DIMENSIONS]]
        order = [dimension.name for dimension in model.dimensions]
        states = np.array([order.index(name) for name in names], int)
        if has_terms(levels):
            states = states * levels.outputs + output
        concepts, intervals = levels.high.concepts, edge_intervals(model)
        columns = [*states, len(concepts) - levels.outputs + output]
        weights = levels.high.weights[np.ix_(states, np.array(columns))]
        weights = np.where(np.abs(weights) < FAINTEST, 0.0, weights)
        found = (intervals.get((concepts[i], concepts[j])) for i in states for j in columns)
        unstable = np.array([each is not None and not each.stable for each in found], bool)
        unstable = unstable.reshape(weights.shape) & (weights != 0)
        return cls(names, concepts[columns[-1]], weights, unstable, len(order) - len(names))

    def pairs(self, among: int) -> list[tuple[int, int, float]]:
        """The clearest stable associations among the first dimensions, each at its strongest."""
        size = min(among, len(self.names))
        weights = np.where(self.unstable, 0, self.weights)[:size, :size]
        both = np.where(np.abs(weights) >= np.abs(weights.T), weights, weights.T)
        found = np.argwhere(np.triu(np.abs(both) >= WEAKEST_PAIR, 1)).tolist()
        return sorted(((i, j, float(both[i, j])) for i, j in found), key=lambda p: -abs(p[2]))[
            :MOST_PAIRS
        ]


def classes_by_size(model: Model) -> list[Label]:
    """The classes, in order of how likely each is for the average entity."""
    return [model.classes[at] for at in np.argsort(-base_scores(model.levels), kind="stable")]
