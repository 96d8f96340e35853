"""Particle swarm optimisation, on the same problem and fitness as RCGA."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import check_between
from mrfcm.learning.problem import learner_setting
from mrfcm.learning.search import Population, Search

# The most that a weight moves in one generation, as a share of its range.
MAX_VELOCITY = 0.25


@dataclass(frozen=True)
class Pso(Search):
    """Particle swarm optimisation. The defaults are the usual constriction coefficients.

    Each particle is drawn to its own best place (`cognitive`) and the swarm's (`social`). It stops
    as `Rcga` does.
    """

    inertia: float = 0.7298
    cognitive: float = 1.49618
    social: float = 1.49618

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between(learner_setting("inertia"), self.inertia, 0, 1)
        check_between(learner_setting("cognitive"), self.cognitive, 0, 4)
        check_between(learner_setting("social"), self.social, 0, 4)

    def moves(self, population: Population, random: np.random.Generator) -> Iterator[Floats]:
        lower, upper = population.genome.lower[:, None], population.genome.upper[:, None]
        limit = MAX_VELOCITY * (upper - lower)
        velocity = np.zeros_like(population.genes)
        own_best, own_errors = population.genes.copy(), population.errors.copy()
        while True:
            places = population.genes
            better = population.errors < own_errors
            own_best[better], own_errors[better] = places[better], population.errors[better]
            draws = random.random((2, *places.shape), dtype=np.float32)
            velocity *= self.inertia
            velocity += self.cognitive * draws[0] * (own_best - places)
            velocity += self.social * draws[1] * (population.best[:, None] - places)
            np.clip(velocity, -limit, limit, out=velocity)
            unbounded = places + velocity
            moved = np.clip(unbounded, lower, upper)
            # Bouncing keeps the whole swarm from settling on a wall that it overshot.
            velocity[moved != unbounded] *= -0.5
            yield moved
