"""The real-coded genetic algorithm (sections 2.2.2 and 3.3 of the paper)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import kernel
from mrfcm.errors import UnknownNameError, check_between
from mrfcm.learning.problem import learner_setting
from mrfcm.learning.search import Population, Search

SELECTIONS = ("roulette", "tournament", "mixed")
MUTATIONS = ("random", "non-uniform", "muehlenbein", "mixed")
ROULETTE, TOURNAMENT, MIXED_SELECTION = range(3)
RANDOM, NON_UNIFORM, MUEHLENBEIN, MIXED_MUTATION = range(4)
NON_UNIFORM_DECAY = 5

# Each child gets one row of uniform numbers a generation. These are their uses.
SELECTION_KIND, ENTRANTS, CROSSOVER, MUTATES, GENE, MUTATION_KIND, AMOUNT, DRAWS = (
    0, 1, 5, 6, 7, 8, 9, 10,
)  # fmt: skip


@dataclass(frozen=True)
class Rcga(Search):
    """The real-coded genetic algorithm, with the paper's Table 1 as the defaults.

    `mutation_rate` is the chance that a child has one of its genes changed. `selection` is
    "roulette" or "tournament", and `mutation` is "random", "non-uniform" or "muehlenbein". For
    either, "mixed" draws an operator anew for each child.

    A search stops at `max_fitness`, after `generations`, or when `stall` generations in a row have
    not cut the error by 0.1% (None: never).
    """

    crossover_rate: float = 0.9
    mutation_rate: float = 0.5
    selection: str = "roulette"
    mutation: str = "random"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between(learner_setting("crossover_rate"), self.crossover_rate, 0, 1)
        check_between(learner_setting("mutation_rate"), self.mutation_rate, 0, 1)
        if self.selection not in SELECTIONS:
            raise UnknownNameError.among("selection", self.selection, SELECTIONS)
        if self.mutation not in MUTATIONS:
            raise UnknownNameError.among("mutation", self.mutation, MUTATIONS)

    def moves(self, population: Population, random: np.random.Generator) -> Iterator[Floats]:
        genome = population.genome
        draws = np.empty((*population.errors.shape, DRAWS))
        spare = np.empty_like(population.genes)
        selection, mutation = SELECTIONS.index(self.selection), MUTATIONS.index(self.mutation)
        scale = float(self.fitness.scale)
        crossover_rate, mutation_rate = float(self.crossover_rate), float(self.mutation_rate)
        for generation in count():
            parents, children = population.genes, spare
            random.random(out=draws)
            age = generation / self.generations
            breed(
                parents, population.errors, genome.sizes, draws, scale, selection, crossover_rate,
                children,
            )  # fmt: skip
            mutate(
                children, population.best, genome.sizes, genome.lower, genome.upper, draws,
                mutation, mutation_rate, age,
            )  # fmt: skip
            spare = parents
            yield children


@kernel
def breed(
    parents: Floats,
    errors: Floats,
    sizes: Ints,
    draws: Floats,
    scale: float,
    selection: int,
    rate: float,
    children: Floats,
) -> None:
    """Select parents two by two and fill `children` by one-point crossover."""
    groups, members, _ = parents.shape
    picked = np.empty(members, np.uint64)
    for group in range(groups):
        select(errors[group], draws[group], scale, selection, picked)
        size = sizes[group]
        for first in range(0, members, 2):
            second = min(first + 1, members - 1)
            mother, father = picked[first], picked[second]
            cut = size
            if draws[group, first, CROSSOVER] < rate:
                cut = 1 + int(draws[group, second, CROSSOVER] * (size - 1))
            for gene in range(size):
                ours = mother if gene < cut else father
                children[group, second, gene] = parents[group, mother + father - ours, gene]
                children[group, first, gene] = parents[group, ours, gene]


@kernel
def select(errors: Floats, draws: Floats, scale: float, selection: int, picked: Ints) -> None:
    """Pick a parent for each child: by the roulette wheel of fitness, or as the best of four."""
    members = len(errors)
    wheel, total = np.empty(members), 0.0
    for member in range(0 if selection == TOURNAMENT else members):
        total += 1 / (scale * errors[member] + 1)
        wheel[member] = total
    for child in range(members):
        mixed = selection == MIXED_SELECTION
        if selection == ROULETTE or (mixed and draws[child, SELECTION_KIND] < 0.5):
            # Counting has no branch to mispredict, which makes it quicker than bisection here.
            ball, passed = draws[child, ENTRANTS] * total, 0
            for member in range(members - 1):
                passed += wheel[member] <= ball
            picked[child] = passed
        else:
            winner, least = np.uint32(0), np.inf
            for entrant in range(ENTRANTS, CROSSOVER):
                rival = np.uint32(draws[child, entrant] * members)
                winner = rival if errors[rival] < least else winner
                least = min(least, errors[rival])
            picked[child] = winner


@kernel
def mutate(
    children: Floats,
    best: Floats,
    sizes: Ints,
    lower: Floats,
    upper: Floats,
    draws: Floats,
    mutation: int,
    rate: float,
    age: float,
) -> None:
    """Change one gene of some children. The first child gives way to the best so far."""
    groups, members, _ = children.shape
    reach = (1 - age) ** NON_UNIFORM_DECAY
    for group in range(groups):
        for gene in range(sizes[group]):
            children[group, 0, gene] = best[group, gene]
        for child in range(1, members):
            if draws[group, child, MUTATES] >= rate or sizes[group] == 0:
                continue
            gene = int(draws[group, child, GENE] * sizes[group])
            choice = int(draws[group, child, MUTATION_KIND] * 2 * MIXED_MUTATION)
            children[group, child, gene] = mutated(
                children[group, child, gene],
                lower[group, gene],
                upper[group, gene],
                choice // 2 if mutation == MIXED_MUTATION else mutation,
                choice % 2 == 0,
                draws[group, child, AMOUNT],
                reach,
            )


@kernel
def mutated(
    value: float, low: float, high: float, kind: int, up: bool, draw: float, reach: float
) -> float:
    """One gene after random, non-uniform or Mühlenbein mutation, given a uniform `draw`."""
    if kind == RANDOM:
        return low + draw * (high - low)
    if kind == NON_UNIFORM:
        return float(value + ((high if up else low) - value) * (1 - draw**reach))
    # Mühlenbein: each of 16 halvings counts with chance 1/16. What is left of the draw after each
    # decision is stretched back over [0, 1), so that one number makes them all.
    step, term = 0.0, 0.1 * (high - low)
    for _ in range(16):
        if draw < 1 / 16:
            step, draw = step + term, draw * 16
        else:
            draw = (draw - 1 / 16) * (16 / 15)
        term /= 2
    return min(high, value + step) if up else max(low, value - step)
