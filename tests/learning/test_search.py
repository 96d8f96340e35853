"""RCGA and PSO on arrays."""

from dataclasses import replace

import numpy as np
import pytest

from mrfcm import InputError, Map
from mrfcm.learning import rcga
from mrfcm.learning.fitness import Fitness, mean_absolute_error
from mrfcm.learning.genome import Genome
from mrfcm.learning.problem import Problem
from mrfcm.learning.pso import Pso
from mrfcm.learning.rcga import Rcga
from mrfcm.learning.scoring import Scorer
from mrfcm.learning.search import Population
from mrfcm.maps.transfer import TRANSFERS

DIFFERENCES = np.array([0.1, -0.3, 0.2, 0.0])


def planted_problem(size=5, rows=60, noise=0.0, **options):
    random = np.random.default_rng(1)
    weights = random.uniform(-1, 1, (size, size)) * (1 - np.eye(size))
    starts = random.uniform(-1, 1, (rows, size))
    actual = np.tanh((starts + starts @ weights) / 2) + noise * random.normal(size=starts.shape)
    template = Map(np.zeros((size, size)), transfer="bipolar")
    return Problem.from_pairs(template, starts, actual, **options), weights


@pytest.mark.parametrize(
    ("norm", "mean", "error"),
    [
        ("l1", False, 0.6),
        ("l1", True, 0.15),
        ("l2", False, 0.14),
        ("l2", True, 0.035),
        ("max", True, 0.3),
    ],
)
def test_equation_5(norm, mean, error):
    assert Fitness(norm, mean).error(DIFFERENCES) == pytest.approx(error)


def test_equations_6_13_and_14():
    assert Fitness(scale=10).of(0.4) == pytest.approx(0.2)
    assert Fitness().of(Fitness().error(DIFFERENCES)) == pytest.approx(1 / 141)
    assert mean_absolute_error(DIFFERENCES) == pytest.approx(0.15)


def test_equations_4_and_12_list_the_weights_row_by_row():
    genome = Genome.of(planted_problem(3)[0], by_target=False)
    weights = genome.decode(np.array([[0.1, 0.2, 0.3, 0.4, 0.5, 0.6]])).weights
    assert weights.tolist() == [[0, 0.1, 0.2], [0.3, 0, 0.4], [0.5, 0.6, 0]]


def test_the_defaults_are_table_1():
    s = Rcga()
    assert (s.crossover_rate, s.mutation_rate, s.population) == (0.9, 0.5, 50)
    assert (s.generations, s.fitness.scale, s.selection, s.mutation) == (
        500_000,
        1000,
        "roulette",
        "random",
    )


@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize("norm", ["l1", "l2", "max"])
@pytest.mark.parametrize("reach", [0, 2])
def test_compiled_errors_match_the_simulator_for_every_rule_and_transfer(steps, norm, reach):
    random = np.random.default_rng(0)
    size = len(TRANSFERS)
    rules = np.resize(["kosko", "modified", "rescaled"], size)
    gains, biases = random.uniform(0.5, 3, size), random.normal(size=size)
    template = Map(np.zeros((size, size)), None, rules, list(TRANSFERS), gains, biases)
    starts, actual = random.random((2, 300, size))
    actual[random.random(actual.shape) < 0.1] = np.nan
    problem = replace(Problem.from_pairs(template, starts, actual, steps), bias_reach=reach)
    genome, fitness = Genome.of(problem, by_target=False), Fitness(norm, mean=True)
    genes, errors = genome.first_population(5, random), np.empty((1, 5))
    expected = [fitness.error(problem.differences(genome.decode(genes[:, at]))) for at in range(5)]
    scorer = Scorer(genome, fitness, 5)
    for _ in ("fresh", "remembered"):
        scorer.score(genes, errors)
        assert errors[0] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "search",
    [
        Rcga(max_fitness=1, stall=2000),
        Rcga(by_target=False, selection="tournament", mutation="muehlenbein"),
        Rcga(selection="mixed", mutation="non-uniform", generations=500, population=31),
        Pso(fitness=Fitness("l1")),
        Pso(fitness=Fitness("max"), max_fitness=0.9),
    ],
)
def test_a_planted_map_of_five_concepts_is_recovered(search):
    problem, weights = planted_problem()
    assert search.learn(problem).map.weights == pytest.approx(weights, abs=0.02)


@pytest.mark.parametrize("search", [Rcga(generations=30), Pso(generations=30)])
@pytest.mark.parametrize(("size", "rows", "steps"), [(3, 40, 1), (3, 40, 2), (6, 1500, 1)])
@pytest.mark.parametrize("seed", range(3))
def test_the_matrix_has_the_fitness_reported(search, size, rows, steps, seed):
    problem, _ = planted_problem(size, rows, noise=0.1, steps=steps)
    found = search.learn(problem, seed)
    states, residuals = problem.starts, []
    for _ in range(steps):
        inputs = states + states @ found.map.weights
        states = (1 - np.exp(-inputs)) / (1 + np.exp(-inputs))
        residuals.append(states - problem.actual[:, 0])
    assert found.fitness == pytest.approx(1 / (1000 * np.square(residuals).sum() + 1), rel=1e-12)
    assert found.mean_absolute_error == pytest.approx(np.abs(residuals).mean())
    assert found.history[-1] == pytest.approx(found.fitness, rel=1e-5)
    assert (np.diff(found.history) >= 0).all()


def test_masked_edges_stay_at_zero():
    mask = np.ones((5, 5), bool)
    mask[4] = False
    weights = Rcga(generations=50).learn(planted_problem(mask=mask)[0]).map.weights
    assert np.array_equal(weights != 0, mask & ~np.eye(5, dtype=bool))


@pytest.mark.parametrize("search", [Rcga(), Pso()])
def test_a_mask_of_nothing_gives_the_empty_map(search):
    assert not search.learn(planted_problem(mask=np.zeros((5, 5)))[0]).map.weights.any()


def test_each_way_of_stopping():
    problem, _ = planted_problem(3, noise=0.1)
    limited = Rcga(generations=7).learn(problem)
    assert (limited.stopped, limited.generations) == ("generations", 7)
    assert Rcga(stall=20).learn(problem).stopped == "stall"
    fit = Rcga(max_fitness=0.985, fitness=Fitness(mean=True, scale=1)).learn(problem)
    assert fit.stopped == "fitness"
    assert fit.history[-2] < 0.985 <= fit.history[-1]


def test_the_seed_decides_the_result():
    problem, search = planted_problem()[0], Rcga(generations=20)
    first, again, other = (search.learn(problem, seed).map.weights for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_an_interrupt_keeps_the_best_only_on_request(monkeypatch):
    problem, advance, calls = planted_problem()[0], Population.advance, []
    expected = Rcga(generations=9).learn(problem)

    def interrupted(self, genes):
        calls.append(genes)
        if len(calls) > 10:
            raise KeyboardInterrupt
        advance(self, genes)

    monkeypatch.setattr(Population, "advance", interrupted)
    found = Rcga().learn(problem, keep_on_interrupt=True)
    assert (found.stopped, found.fitness) == ("interrupted", expected.fitness)
    calls.clear()
    with pytest.raises(KeyboardInterrupt):
        Rcga().learn(problem)


@pytest.mark.parametrize(
    ("selection", "shares"),
    [(rcga.ROULETTE, [4 / 7, 2 / 7, 1 / 7]), (rcga.TOURNAMENT, [65 / 81, 15 / 81, 1 / 81])],
)
def test_parents_are_picked_with_the_right_odds(selection, shares):
    errors, picked = np.tile([0.0, 1.0, 3.0], 1000), np.empty(3000, np.uint64)
    draws = np.random.default_rng(0).random((3000, rcga.DRAWS))
    rcga.select(errors, draws, 1.0, selection, picked)
    assert np.bincount(picked.astype(int) % 3) / 3000 == pytest.approx(shares, abs=0.025)


def test_crossover_swaps_tails_and_moves_no_gene():
    parents = np.array([[[1, 2, 3, 4], [5, 6, 7, 8]]], np.float32)
    draws, children = np.zeros((1, 2, rcga.DRAWS)), np.empty_like(parents)
    draws[0, 1] = 0.6
    rcga.breed(parents, np.zeros((1, 2)), np.array([4]), draws, 1.0, rcga.ROULETTE, 0.9, children)
    assert children[0].tolist() == [[1, 2, 7, 8], [5, 6, 3, 4]]


def test_mutations_follow_their_formulas():
    def mutated(kind, up, draw, reach=1.0):
        return rcga.mutated.py_func(0.2, -1.0, 1.0, kind, up, draw, reach)

    assert mutated(rcga.RANDOM, True, 0.25) == -0.5
    assert mutated(rcga.NON_UNIFORM, True, 0.25, 0.5) == pytest.approx(0.2 + 0.8 * 0.5)
    assert mutated(rcga.NON_UNIFORM, False, 0.25, 0.5) == pytest.approx(0.2 - 1.2 * 0.5)
    steps = np.array([mutated(rcga.MUEHLENBEIN, True, u) - 0.2 for u in np.linspace(0, 1, 4000)])
    assert steps.mean() == pytest.approx(0.2 * 2 / 16, rel=0.02)
    assert np.mean(steps == 0) == pytest.approx((15 / 16) ** 16, abs=0.01)


@pytest.mark.parametrize(
    "setting", [{"population": 1}, {"generations": 2.5}, {"mutation": "x"}, {"crossover_rate": 2}]
)
def test_bad_settings_are_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Rcga(**setting)
