"""Set up RCGA or PSO on time series."""

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import UnknownNameError
from mrfcm.learning.direct.identify import CLEAR, RuleAndGain, Wish, identify
from mrfcm.learning.direct.scaling import Units
from mrfcm.learning.fitness import Fitness
from mrfcm.learning.problem import Bounds, Problem
from mrfcm.learning.pso import Pso
from mrfcm.learning.rcga import Rcga
from mrfcm.learning.result import Fit
from mrfcm.learning.search import Search
from mrfcm.maps.map import Map
from mrfcm.maps.series.series import Series
from mrfcm.maps.transfer import INVERTIBLE, SMOOTH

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


def evolve(search: Search, error: str, units: Units, edges: Bounds, wish: Wish, seed: int) -> Fit:
    """Search for the weights, under the rule and gain that the survey of the series suggests."""
    if error not in ERRORS:
        raise UnknownNameError.among("error", error, ERRORS)
    states, link = units.states, units.link
    form, loops, biased = _form(units, wish)
    edges = edges.within(~np.eye(len(states.concepts), dtype=bool) | loops)
    # Concepts that follow themselves start out doing so.
    own = (np.median(units.survey.estimate.own()[0]) - form.memory) / form.slope
    guess = np.eye(len(states.concepts)) * form.persistent * np.clip(own, -1, 1)
    bias = link.inverse(_typical(states)) if biased else 0.0
    template = Map(guess, states.concepts, form.rule, link.name, form.gain, bias)
    steps = states.steps
    starts, actual = (steps.before, steps.after[:, None]) if error == "one-step" else states.runs()
    # On a curve, the typical input can lie well past the input of the typical state.
    reach = biased * (max(form.slope, 2) if link.name in SMOOTH else form.slope)
    problem = Problem(template, starts, actual, edges.lower, edges.upper, reach, FIRST_SPREAD)
    found = search.learn(problem, seed, keep_on_interrupt=True)
    return Fit(found.map, found.history, found.stopped, found.fitness)


def _form(units: Units, wish: Wish) -> tuple[RuleAndGain, bool, bool]:
    """The rule and gain, and whether the series call for self-loops and for a bias."""
    if units.link.name not in INVERTIBLE:
        return RuleAndGain(wish.rule or "modified", wish.gain or 1.0), False, False
    estimate = units.survey.estimate
    form = identify(estimate, wish, units.link)
    own, spreads = estimate.own()
    departs = np.abs(own - form.memory) > 1.5 * CLEAR * spreads + 0.02
    shifted = units.scaling is not None or bool(units.states.constant.any())
    return form, form.persistent or bool(departs.any()), shifted or form.needs_bias(estimate)


def _typical(states: Series) -> Floats:
    """Each concept's mean state after a step."""
    rows = np.flatnonzero(states.is_step) + 1
    return np.asarray(states.filled[rows].mean(axis=0))
