"""The real-coded genetic algorithm (sections 2.2.2 and 3.3 of the paper)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import kernel
from mrfcm.errors import UnknownNameError
from mrfcm.learning.checks import check_between
from mrfcm.learning.search import Population, Search

SELECTIONS = ("roulette", "tournament", "mixed")
MUTATIONS = ("random", "non-uniform", "muehlenbein", "mixed")
ROULETTE, MIXED_SELECTION = 0, 2
RANDOM, NON_UNIFORM, MIXED_MUTATION = 0, 1, 3
NON_UNIFORM_DECAY = 5

# Each child gets one row of uniform numbers a generation. These are their uses.
SELECTION_KIND, ENTRANTS, CROSSOVER, MUTATES, GENE, MUTATION_KIND, AMOUNT, DRAWS = (
    0, 1, 5, 6, 7, 8, 9, 10,
)  # fmt: skip


@dataclass(frozen=True)
class Rcga(Search):
    """Settings, with Table 1 as the defaults. "mixed" draws an operator anew for each child.

    `mutation_rate` is the chance that a child has one of its genes changed.
    """

    crossover_rate: float = 0.9
    mutation_rate: float = 0.5
    selection: str = "roulette"
    mutation: str = "random"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between("crossover_rate", self.crossover_rate, 0, 1)
        check_between("mutation_rate", self.mutation_rate, 0, 1)
        if self.selection not in SELECTIONS:
            raise UnknownNameError.among("selection", self.selection, SELECTIONS)
        if self.mutation not in MUTATIONS:
            raise UnknownNameError.among("mutation", self.mutation, MUTATIONS)

    def moves(self, population: Population, random: np.random.Generator) -> Iterator[Floats]:
        genome = population.genome
        draws = np.empty((*population.errors.shape, DRAWS))
        spare = np.empty_like(population.genes)
        selection, mutation = SELECTIONS.index(self.selection), MUTATIONS.index(self.mutation)
        scale, rates = float(self.fitness.scale), (self.crossover_rate, self.mutation_rate)
        crossover_rate, mutation_rate = map(float, rates)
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
    wheel = np.empty(members)
    for group in range(groups):
        total = 0.0
        for member in range(members):
            total += 1 / (scale * errors[group, member] + 1)
            wheel[member] = total
        size = sizes[group]
        for first in range(0, members, 2):
            second = min(first + 1, members - 1)
            mother = _select(wheel, errors, draws, group, first, selection)
            father = _select(wheel, errors, draws, group, second, selection)
            cut = size
            if draws[group, first, CROSSOVER] < rate:
                cut = 1 + int(draws[group, second, CROSSOVER] * (size - 1))
            for gene in range(size):
                hers, his = parents[group, mother, gene], parents[group, father, gene]
                children[group, second, gene] = his if gene < cut else hers
                children[group, first, gene] = hers if gene < cut else his


@kernel
def _select(
    wheel: Floats, errors: Floats, draws: Floats, group: int, child: int, selection: int
) -> int:
    if selection == MIXED_SELECTION:
        selection = int(draws[group, child, SELECTION_KIND] * MIXED_SELECTION)
    if selection == ROULETTE:
        # Counting has no branch to mispredict, which makes it quicker than bisection here.
        ball, passed = draws[group, child, ENTRANTS] * wheel[-1], 0
        for member in range(len(wheel) - 1):
            passed += wheel[member] <= ball
        return passed
    winner = int(draws[group, child, ENTRANTS] * len(wheel))
    for entrant in range(ENTRANTS + 1, CROSSOVER):
        rival = int(draws[group, child, entrant] * len(wheel))
        winner = rival if errors[group, rival] < errors[group, winner] else winner
    return winner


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
