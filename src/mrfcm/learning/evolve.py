"""Set up RCGA or PSO on time series."""

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import UnknownNameError
from mrfcm.learning.edges import Edges
from mrfcm.learning.fitness import Fitness
from mrfcm.learning.form import CLEAR, Form, Wish, identify
from mrfcm.learning.learned import Outcome
from mrfcm.learning.link import INVERTIBLE
from mrfcm.learning.problem import Problem
from mrfcm.learning.pso import Pso
from mrfcm.learning.rcga import Rcga
from mrfcm.learning.search import Search
from mrfcm.learning.units import Units
from mrfcm.maps.map import Map

ERRORS = ("one-step", "free-running")
# Series seldom pin down every weight. One that starts near zero stays there unless it is needed.
FIRST_SPREAD = 0.1

# On series, these settings come much closer than Table 1's, which stay the classes' defaults.
SERIES_FITNESS = Fitness(mean=True, scale=10_000)
SERIES_RCGA = Rcga(
    population=100,
    generations=2000,
    max_fitness=1,
    fitness=SERIES_FITNESS,
    selection="tournament",
    mutation="mixed",
)
SERIES_PSO = Pso(population=100, generations=2000, max_fitness=1, fitness=SERIES_FITNESS)


def evolve(
    search: Search, error: str, units: Units, edges: Edges, wish: Wish, seed: int
) -> Outcome:
    """Search for the weights, under the rule and gain that the survey of the series suggests."""
    if error not in ERRORS:
        raise UnknownNameError.among("error", error, ERRORS)
    states, link, estimate = units.states, units.link, units.survey.estimate
    if link.name in INVERTIBLE:
        form = identify(estimate, wish, link)
        biased = form.needs_bias(estimate) or states.constant.any()
        own, spreads = estimate.own()
        loops = form.persistent or (np.abs(own - form.memory) > 1.5 * CLEAR * spreads + 0.02).any()
    else:
        form, biased, loops = Form(wish.rule or "modified", wish.gain or 1.0), False, False
    biased = biased or (link.name in INVERTIBLE and units.scaling is not None)
    size = len(states.concepts)
    edges = edges.within(~np.eye(size, dtype=bool) | bool(loops))
    guess = np.zeros((size, size))
    if form.persistent:
        np.fill_diagonal(guess, np.clip((np.median(own) - form.memory) / form.slope, -1, 1))
    bias = link.inverse(_typical(units)) if biased else 0.0
    template = Map(guess, states.concepts, form.rule, link.name, form.gain, bias)
    steps = states.steps
    starts, actual = (steps.before, steps.after[:, None]) if error == "one-step" else states.runs()
    # A bounded state's input can lie well past the one at which the state looks typical.
    reach = biased * (form.slope if link.name in ("linear", "identity") else max(form.slope, 2))
    problem = Problem(template, starts, actual, edges.lower, edges.upper, reach, FIRST_SPREAD)
    found = search.learn(problem, seed, keep_on_interrupt=True)
    return Outcome(found.map, found.history, found.stopped, found.fitness)


def _typical(units: Units) -> Floats:
    after = units.states.steps.after
    known = ~np.isnan(after)
    return np.where(
        known.any(axis=0),
        np.nansum(after, axis=0) / np.maximum(known.sum(axis=0), 1),
        units.states.low,
    )
