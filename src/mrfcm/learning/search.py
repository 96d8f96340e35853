"""What RCGA and PSO share: their settings, the generation loop and when it stops."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.compiled import kernel
from mrfcm.errors import SettingError, check_between, check_count
from mrfcm.learning.fitness import Fitness, mean_absolute_error
from mrfcm.learning.genome import Genome
from mrfcm.learning.problem import Problem, learner_setting
from mrfcm.learning.scoring import Scorer
from mrfcm.maps.map import Map
from mrfcm.progress import progress

# One population finds up to about this many weights at once; past that, each target gets its own.
MAX_JOINT_WEIGHTS = 16
# An error that falls by less than this share has stalled.
MIN_GAIN = 1e-3
MAX_WEIGHTS_HELD = 50_000_000
GENERATIONS_A_REPORT = 16


@dataclass(frozen=True)
class Found:
    """The best map of a search. Its three scores come from running that very map."""

    map: Map
    fitness: float
    error: float
    mean_absolute_error: float  # Equation 14
    history: Floats  # the best fitness at the start and after each generation
    stopped: str  # "fitness", "generations", "stall" or "interrupted"

    @property
    def generations(self) -> int:
        return len(self.history) - 1


class Population:
    """The current genes and their errors, and the best chromosome so far, for each group."""

    def __init__(self, genome: Genome, fitness: Fitness, genes: Floats) -> None:
        self.genome = genome
        self.errors = np.empty(genes.shape[:2])
        self.best = genes[:, 0].copy()
        self._best_errors = np.full(len(genes), np.inf)
        self._scorer = Scorer(genome, fitness, genes.shape[1])
        self._largest = fitness.norm == "max"
        self.advance(genes)

    def advance(self, genes: Floats) -> None:
        """Make `genes` the current generation."""
        self.genes = genes
        self._scorer.score(genes, self.errors)
        self.error = _keep_best(genes, self.errors, self.best, self._best_errors, self._largest)


@dataclass(frozen=True)
class Search(ABC):
    """Settings of any population search. The defaults are Table 1's.

    It stops at `max_fitness`, after `generations`, or when `stall` generations in a row have not
    cut the error by 0.1% (None: never). `by_target` gives each target concept a population of its
    own, which only one-step error permits; None does that for large maps.
    """

    population: int = 50
    generations: int = 500_000
    max_fitness: float = 0.7
    stall: int | None = 300
    fitness: Fitness = field(default_factory=Fitness)
    by_target: bool | None = None

    def __post_init__(self) -> None:
        check_count("population", self.population, 2)
        check_count("generations", self.generations, 1)
        check_between(learner_setting("max_fitness"), self.max_fitness, 0, 1)
        if not isinstance(self.fitness, Fitness):
            raise SettingError(f"fitness must be a Fitness, not {self.fitness!r}.")
        if self.stall is not None:
            check_count(learner_setting("stall"), self.stall, 1)

    @abstractmethod
    def moves(self, population: Population, random: np.random.Generator) -> Iterator[Floats]:
        """Give each next generation's genes. `population` has been scored in between."""

    def learn(self, problem: Problem, seed: int = 0, *, keep_on_interrupt: bool = False) -> Found:
        """Search for the best map. With `keep_on_interrupt`, Ctrl-C gives the best so far."""
        if self.population * problem.lower.size > MAX_WEIGHTS_HELD:
            raise SettingError(
                f"A population of {self.population:,} maps of {len(problem.lower):,} concepts is "
                f"past the limit of {MAX_WEIGHTS_HELD:,} weights. "
                f"Lower it, or use the learner direct."
            )
        random = np.random.default_rng(seed)
        genome = Genome.of(problem, self._separates(problem))
        genes = genome.first_population(self.population, random)
        population = Population(genome, self.fitness, genes)
        history = [self.fitness.of(population.error)]
        try:
            stopped = self._evolve(population, random, history)
        except KeyboardInterrupt:
            if not keep_on_interrupt:
                raise
            stopped = "interrupted"
        best = genome.decode(population.best)
        differences = problem.differences(best)
        error = self.fitness.error(differences)
        absolute = mean_absolute_error(differences)
        return Found(best, self.fitness.of(error), error, absolute, np.array(history), stopped)

    def _separates(self, problem: Problem) -> bool:
        large = np.count_nonzero(problem.lower < problem.upper) > MAX_JOINT_WEIGHTS
        wanted = large if self.by_target is None else self.by_target
        return bool(wanted) and problem.actual.shape[1] == 1

    def _evolve(
        self, population: Population, random: np.random.Generator, history: list[float]
    ) -> str:
        moves = self.moves(population, random)
        to_beat, last_gain = population.error * (1 - MIN_GAIN), 0
        with progress(type(self).__name__.upper(), self.generations) as report:
            for generation in range(self.generations):
                if history[-1] >= self.max_fitness:
                    return "fitness"
                if self.stall is not None and generation - last_gain >= self.stall:
                    return "stall"
                population.advance(next(moves))
                history.append(self.fitness.of(population.error))
                if population.error < to_beat:
                    to_beat, last_gain = population.error * (1 - MIN_GAIN), generation + 1
                if generation % GENERATIONS_A_REPORT == 0:
                    report(generation)
        return "fitness" if history[-1] >= self.max_fitness else "generations"


@kernel
def _keep_best(
    genes: Floats, errors: Floats, best: Floats, best_errors: Floats, largest: bool
) -> float:
    """Copy each group's best chromosome if it is a new best, and give the whole map's error."""
    total = 0.0
    for group in range(len(genes)):
        winner = -1
        for member in range(genes.shape[1]):
            if errors[group, member] < best_errors[group]:
                winner, best_errors[group] = member, errors[group, member]
        if winner >= 0:
            for gene in range(genes.shape[2]):
                best[group, gene] = genes[group, winner, gene]
        total = max(total, best_errors[group]) if largest else total + best_errors[group]
    return total
