"""The paper's integrated algorithm (its section 3.3), and the link that reads its states."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, get_args

import numpy as np
from msgspec import Struct, structs

from mrfcm.arrays import Floats
from mrfcm.dimensions.bags import collect_bags
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.steps import Dimension
from mrfcm.errors import UnknownNameError, check_count
from mrfcm.learning.fitness import Fitness
from mrfcm.learning.multi_instance import MultiInstanceNhl
from mrfcm.learning.problem import Problem
from mrfcm.learning.pso import Pso
from mrfcm.learning.rcga import Rcga
from mrfcm.learning.search import Search
from mrfcm.levels.examples import Examples
from mrfcm.levels.hebbian_unit import (
    GRAIN,
    HebbianUnit,
    Pooling,
    find_tendencies,
    fit_unit,
    spaced_sample,
)
from mrfcm.levels.levels import Levels, concept_names
from mrfcm.levels.losses import Link, to_probabilities
from mrfcm.maps.map import Map
from mrfcm.maps.transfer import bipolar
from mrfcm.tables.database import Database

# Keeps the slopes finite where a state separates the classes, or a class has no example.
PENALTY = 0.1

SearchName = Literal["rcga", "pso"]

# A concept has a few dozen weights at most, which this many entities settle.
MAX_ENTITIES_SEARCHED = 4_000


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
    line = tuple(slopes.tolist()), tuple(offsets.tolist())
    return Link(examples.task, examples.classes, *line, None, *examples.limits)


def _most_likely(states: Floats, outputs: Floats, shares: Floats) -> tuple[Floats, Floats]:
    from scipy.optimize import minimize

    width, penalty = outputs.shape[1], PENALTY / len(outputs)
    truth = outputs if width > 1 else np.hstack([1 - outputs, outputs])

    def loss(line: Floats) -> tuple[float, Floats]:
        probabilities = to_probabilities(line[:width] * states + line[width:])
        residuals = probabilities[:, -width:] - outputs
        log_loss = -shares @ np.log((probabilities * truth).sum(axis=1) + 1e-300)
        gradient = np.r_[shares @ (residuals * states), shares @ residuals]
        return log_loss + penalty * line @ line / 2, gradient + penalty * line

    line = minimize(loss, np.zeros(2 * width), jac=True, method="L-BFGS-B").x
    return line[:width], line[width:]


class NhlRcga(Struct, frozen=True, kw_only=True, tag="nhl-rcga", tag_field="name"):
    """The paper's learner: NHL for each low-level map, then RCGA for the high-level map.

    The search's defaults are Table 1's, where `scale` is called `a`.
    """

    pooling: Pooling = "sum"  # of the unit's outputs over a bag
    rate: float = MultiInstanceNhl.rate
    passes: int = MultiInstanceNhl.passes  # at most: NHL stops once it has settled
    derivative: bool = False  # Equation 3 in place of Equation 9
    steps: int = 1  # T in Equation 13
    search: SearchName = "rcga"
    population: int = Search.population
    generations: int = Search.generations
    max_fitness: float = Search.max_fitness
    stall: int | None = Search.stall
    crossover_rate: float = Rcga.crossover_rate
    mutation_rate: float = Rcga.mutation_rate
    norm: str = Fitness.norm
    mean_error: bool = False  # in place of the sum in Equation 13
    scale: float = Fitness.scale

    def __post_init__(self) -> None:
        for name, known in ("pooling", get_args(Pooling)), ("search", get_args(SearchName)):
            if getattr(self, name) not in known:
                raise UnknownNameError.among(name, getattr(self, name), known)
        check_count("steps", self.steps, 1)
        self._nhl(), self._search()  # each checks its own settings

    def learn(
        self, db: Database, dimensions: Sequence[Dimension], examples: Examples, seed: int
    ) -> Levels:
        graph = Graph.of(db)
        fitted = list(filter(None, (self._unit(graph, d, examples, seed) for d in dimensions)))
        units = tuple(unit for unit, _ in fitted)
        states = np.vstack([np.empty((0, len(examples))), *(state for _, state in fitted)]).T
        names = concept_names((unit.dimension.name for unit in units), examples.output_names)
        found = self._search().learn(fixed_points(names, states, examples, self.steps), seed)
        figures = {
            "fitness": found.fitness,
            "generations": float(found.generations),
            "error": found.mean_absolute_error,
        }
        outputs = examples.outputs.shape[1]
        unread = Link(examples.task, examples.classes, (1.0,) * outputs, (0.0,) * outputs)
        levels = Levels(units, found.map, unread, self.steps, figures)
        return replace(levels, link=fit_link(levels.scores(states), examples))

    def _unit(
        self, graph: Graph, dimension: Dimension, examples: Examples, seed: int
    ) -> tuple[HebbianUnit, Floats] | None:
        """A dimension's unit and the training entities' states, unless those are all alike."""
        bags = collect_bags(graph, dimension, examples.entities)
        unit = fit_unit(bags, examples.weights, self._nhl(), self.pooling, seed)
        pooled = unit.pool(bags)
        centre, spread = _moments(pooled[0], examples.weights)
        if np.ptp(pooled) <= GRAIN or not spread:
            return None
        tendencies = find_tendencies(unit, bags, examples.outputs, examples.weights)
        unit = structs.replace(unit, centre=centre, spread=spread, tendencies=tendencies)
        return unit, unit.states(pooled)

    def _nhl(self) -> MultiInstanceNhl:
        return MultiInstanceNhl(self.rate, self.passes, self.derivative)

    def _search(self) -> Search:
        fitness = Fitness(self.norm, self.mean_error, self.scale)
        operators = Rcga(crossover_rate=self.crossover_rate, mutation_rate=self.mutation_rate)
        return replace(
            Pso() if self.search == "pso" else operators,
            population=self.population,
            generations=self.generations,
            max_fitness=self.max_fitness,
            stall=self.stall,
            fitness=fitness,
        )


def fixed_points(names: Sequence[str], states: Floats, examples: Examples, steps: int) -> Problem:
    """Equation 13: coarse concepts should keep their states, and the target's reach the label.

    The target's concepts start at zero, and no edge leaves them.
    """
    actual = np.hstack([states, _actual_states(examples)])
    # A search is upset by the last digit of a sum, so the entities' order is fixed by their values.
    actual = actual.astype(np.float32).astype(float)
    order = np.lexsort(actual.T)
    actual = actual[order[spaced_sample(examples.weights[order], MAX_ENTITIES_SEARCHED)]]
    is_coarse = np.arange(len(names)) < states.shape[1]
    template = Map(np.zeros((len(names), len(names))), names, "modified", "bipolar")
    mask = np.outer(is_coarse, np.ones_like(is_coarse))
    return Problem.from_pairs(template, actual * is_coarse, actual, steps, mask)


def _actual_states(examples: Examples) -> Floats:
    """-1 or 1 for a class. A number is standardised and squashed, like a coarse state."""
    if examples.classes:
        return 2 * examples.outputs - 1
    centre, spread = _moments(examples.labels, examples.weights)
    return bipolar((examples.outputs - centre) / spread)


def _moments(values: Floats, weights: Floats) -> tuple[float, float]:
    mean = np.average(values, weights=weights)
    return float(mean), float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))
