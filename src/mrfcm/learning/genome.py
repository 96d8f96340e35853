"""Weights as genes (Equations 4 and 12)."""

from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.learning.problem import Problem
from mrfcm.maps.map import Map


@dataclass(frozen=True)
class Genome:
    """The free weights, in groups that evolve apart: one in all, or one a target concept.

    Arrays have a row a group, padded past its size. The source after the last is the bias.
    """

    problem: Problem
    sizes: Ints
    sources: Ints
    targets: Ints
    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, problem: Problem, by_target: bool) -> "Genome":
        """List the weights that the bounds leave free, row by row."""
        reach = np.full(len(problem.lower), float(problem.bias_reach > 0))
        lower, upper = np.vstack([problem.lower, -reach]), np.vstack([problem.upper, reach])
        sources, targets = np.nonzero(lower < upper)
        groups = (
            [np.flatnonzero(targets == target) for target in range(len(reach))]
            if by_target
            else [np.arange(len(targets))]
        )
        sizes = np.array([len(group) for group in groups])
        used = np.arange(sizes.max()) < sizes[:, None]

        def padded(values: Floats | Ints, dtype: type) -> np.ndarray:
            table: np.ndarray = np.zeros(used.shape, dtype)
            table[used] = values[np.concatenate(groups)]
            return table

        return cls(
            problem,
            sizes,
            padded(sources, np.uint32),
            padded(targets, np.uint32),
            padded(lower[sources, targets], np.float32),
            padded(upper[sources, targets], np.float32),
        )

    def first_population(self, members: int, random: np.random.Generator) -> Floats:
        """Random genes: group, member, gene."""
        lower, upper = self.lower[:, None], self.upper[:, None]
        draws = random.random((len(self.sizes), members, self.lower.shape[1]), dtype=np.float32)
        if self.problem.spread is None:
            return lower + draws * (upper - lower)
        weights = self.problem.template.weights
        guess = np.vstack([weights, np.zeros(len(weights))])[self.sources, self.targets]
        draws[:, 0] = 0.5
        scattered = guess[:, None] + self.problem.spread * (2 * draws - 1)
        return np.clip(scattered, lower, upper).astype(np.float32)

    def decode(self, genes: Floats) -> Map:
        """The map that one chromosome of each group stands for."""
        problem, template = self.problem, self.problem.template
        used = np.arange(genes.shape[1]) < self.sizes[:, None]
        table = np.vstack([problem.lower, np.zeros(len(problem.lower))])
        table[self.sources[used], self.targets[used]] = genes[used]
        weights, bias = np.clip(table[:-1], problem.lower, problem.upper), template.bias
        if problem.bias_reach:
            linear = Map(weights, None, template.rule, "identity", template.gain)
            bias = bias + problem.bias_reach * table[-1] - linear.step(problem.starts.mean(axis=0))
        return Map(
            weights, template.concepts, template.rule, template.transfer, template.gain, bias
        )
