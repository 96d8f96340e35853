"""Learn a flat map from time series, or adjust an expert's map."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import (
    DataError,
    SettingError,
    UnknownNameError,
    check_between,
    check_count,
    setting,
)
from mrfcm.learning.backtest import Refits
from mrfcm.learning.direct.fit import Direct
from mrfcm.learning.direct.identify import CLEAR, FixedSettings, RuleAndGain, identify
from mrfcm.learning.direct.scaling import Units, choose_units
from mrfcm.learning.fitness import Fitness
from mrfcm.learning.hebbian import Ahl, DdNhl, Hebbian, Nhl, adjust
from mrfcm.learning.order import AUTO, choose_order, highest_order
from mrfcm.learning.problem import Bounds, EdgeSet, Problem, learner_setting
from mrfcm.learning.pso import Pso
from mrfcm.learning.rcga import Rcga
from mrfcm.learning.result import Fit, LearnedMap
from mrfcm.learning.search import Search
from mrfcm.learning.trend import with_horizon
from mrfcm.maps.concepts import chosen_word
from mrfcm.maps.edges import is_sparse
from mrfcm.maps.lags import with_copies
from mrfcm.maps.map import Map
from mrfcm.maps.rules import rule_name
from mrfcm.maps.series.read import read_series
from mrfcm.maps.series.series import Series, SeriesLayout
from mrfcm.maps.transfer import INVERTIBLE, SMOOTH, transfer_name
from mrfcm.progress import notes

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


Learner = Direct | Search | Hebbian

LEARNERS: dict[str, Learner] = {
    "direct": Direct(),
    "rcga": SERIES_RCGA,
    "pso": SERIES_PSO,
    "nhl": Nhl(),
    "ahl": Ahl(),
    "dd-nhl": DdNhl(),
}


def learn_map(
    series: Any = None,
    learner: str = "direct",
    *,
    order: int | str | Sequence[Sequence[str]] = 1,
    seed: int = 0,
    time: str | bool | None = None,
    by: str | None = None,
    ignore: str | Sequence[str] = (),
    rule: str | None = None,
    transfer: str | None = None,
    gain: float | None = None,
    scale: bool | None = None,
    allowed: EdgeSet = None,
    forbidden: EdgeSet = None,
    signs: EdgeSet = None,
    error: str | None = None,
    expert: Map | str | os.PathLike[str] | None = None,
    targets: Mapping[str, Sequence[float]] | None = None,
    start: Any = None,
    **settings: Any,
) -> LearnedMap:
    """Learn the map whose steps best follow `series`. Ctrl-C gives the best map so far.

    The result is a `Map` that also has `fitness`, `history`, `stopped` and `held_out`, its error on
    steps that a second fit never saw. Its `backtest` forecasts from many points in the series.

    Args:
        series: A frame, array or file with a row a time and a column a concept, or a list of them.
        learner: "direct", "rcga" or "pso" learn from the series. "nhl", "ahl" and "dd-nhl" adjust
            an expert's map; of those, only "dd-nhl" needs series.
        order: The most steps back that the map may look, or "auto". How many it does is chosen on
            held-out steps, and is the result's `order`. For "ahl", the groups of concepts in turn.
        seed: The same seed gives the same map.
        time: The time column, or False for none. By default it is found by its name or type.
        by: The column that tells several series in one table apart.
        ignore: Columns to leave out.
        rule, transfer, gain: As in `Map`. By default they are read from the series.
        scale: Whether to scale the values or take them as states. By default the series decide.
        allowed, forbidden: Edges, as (source, target) pairs in which "*" is any, or as a matrix.
        signs: {(source, target): 1 or -1}, or a matrix.
        error: "one-step" (the default) or "free-running", for "rcga" and "pso".
        expert: A map or its file. A Hebbian learner adjusts it; the others keep its edges and
            signs.
        targets: For a Hebbian learner, {concept: (low, high)}: where each should settle.
        start: For a Hebbian learner, the values from which the map is run.
        settings: Fields of the learner's class, such as `population=100` for `Rcga`.

    >>> truth = Map([[0, 0.5], [-0.8, 0]])
    >>> starts = np.random.default_rng(0).random((10, 2))
    >>> learn_map([np.array([a, truth.step(a)]) for a in starts]).weights.round(3).tolist()
    [[0.0, 0.5], [-0.8, 0.0]]
    """
    check_count("seed", seed, 0)
    learner = chosen_word("learner", learner, LEARNERS)
    if learner == "ahl" and not isinstance(order, int | str):
        settings["order"], order = order, 1
    chosen = _configured(learner, settings)
    _refuse_unused(learner, chosen, error, targets, start)
    _check_flag("scale", scale)
    order = _checked_order(order, learner, chosen, error)
    rule, transfer = rule and rule_name(rule), transfer and transfer_name(transfer)
    if gain is not None:
        check_between("gain", gain, 1e-6, 1e6)
    known = _expert_map(expert)
    ignored = (ignore,) if isinstance(ignore, str) else tuple(ignore or ())
    # A bare matrix names no concepts, and takes the series' names.
    is_named = known is not None and not isinstance(expert, np.ndarray | list | tuple)
    layout = SeriesLayout(time, by, ignored, known.concepts if known and is_named else ())
    observed = _observed(series, layout, chosen)
    if known and observed and not is_named:
        known = known.replace(concepts=observed.concepts)
    if isinstance(chosen, Hebbian):
        if known is None:
            raise SettingError(
                f"The learner {learner} adjusts an expert's map. Give one with {setting('expert')}."
            )
        known = known.with_inference(rule=rule, transfer=transfer, gain=gain)
    concepts = observed.concepts if observed else known.concepts if known else ()
    edges = Bounds.of(concepts, allowed, forbidden, signs)
    if known is not None and not isinstance(chosen, Hebbian):
        edges = edges.agreeing_with(known.weights)
    fixed = FixedSettings(rule, gain, edges.permits_self_loops)
    hebbian = known, targets, start
    plan = _Plan(learner, chosen, order, seed, fixed, transfer, scale, edges, error, *hebbian)
    learned = plan.learn(observed)
    if order != 1 and observed is not None:
        highest = highest_order(observed, order)
        limit = ", the most that these series allow" * (order != AUTO and highest != order)
        notes.info("Held-out steps chose order %d, of up to %d%s.", learned.order, highest, limit)
    return _reported(learned)


@dataclass(frozen=True)
class _Plan:
    """Everything but the series, so that the held-out fit is made in just the same way."""

    name: str
    learner: Learner
    order: int | str
    seed: int
    fixed: FixedSettings
    transfer: str | None
    scale: bool | None
    edges: Bounds
    error: str | None
    expert: Map | None
    targets: Mapping[str, Sequence[float]] | None
    start: Any

    def learn(self, series: Series | None) -> LearnedMap:
        if isinstance(self.learner, Hebbian):
            assert self.expert is not None
            given = self.targets, self.start, self.edges, self.scale
            fit, scaling = adjust(self.learner, self.expert, series, *given)
            fit = replace(fit, map=fit.map.replace(scaling=scaling))
            refits = None if series is None else Refits(series, self._refit, 1)
            return LearnedMap(self.name, fit, refits)
        assert series is not None
        highest = highest_order(series, self.order)
        fit = self._fit(series.lagged(choose_order(series, highest, self._trial)))
        fit = replace(fit, map=with_horizon(fit.map, series))
        return LearnedMap(self.name, fit, Refits(series, self._refit, highest))

    def _refit(self, series: Series) -> Map:
        learned = self.learn(series)
        if learned.stopped == "interrupted":
            raise KeyboardInterrupt
        return learned

    def _trial(self, series: Series) -> Map:
        """Orders are compared by the quickest learner, under a transfer that it can invert."""
        transfer = self.transfer if self.transfer in INVERTIBLE else None
        fit = replace(self, learner=Direct(), transfer=transfer)._fit(series)
        if fit.stopped == "interrupted":
            raise KeyboardInterrupt
        return fit.map

    def _fit(self, series: Series) -> Fit:
        assert not isinstance(self.learner, Hebbian)
        units = choose_units(series, self.transfer, self.scale)
        edges = self.edges.at_each_lag(series.order)
        edges = edges.within(np.outer(~series.constant, series.predicted))
        if isinstance(self.learner, Direct):
            fit = self.learner.learn(units, edges, self.fixed, self.seed)
        else:
            error = self.error or "one-step"
            fit = _evolve(self.learner, error, units, edges, self.fixed, self.seed)
        learned, order = fit.map, series.order
        weights = with_copies(learned.weights, order)
        sure = None if learned.confidence is None else with_copies(learned.confidence, order)
        whole = learned.replace(
            weights=weights, confidence=sure, scaling=units.scaling, order=order
        )
        return replace(fit, map=whole)


def _configured(name: str, settings: dict[str, Any]) -> Learner:
    learner = LEARNERS[name]
    norm = settings.pop("norm", None) if isinstance(learner, Search) else None
    kinds = {field.name: field.type for field in fields(learner)}
    for key, value in settings.items():
        if key not in kinds:
            raise UnknownNameError.among("setting", key, kinds, f"the learner {name}")
        if kinds[key] in (bool, bool | None):
            _check_flag(learner_setting(key), value)
    learner = replace(learner, **settings)
    if isinstance(learner, Search) and norm is not None:
        return replace(learner, fitness=replace(learner.fitness, norm=norm))
    return learner


def _check_flag(name: str, value: object) -> None:
    """A word such as "no" must not pass for true."""
    if value not in (True, False, None):
        raise SettingError(f"{name} must be true or false, not {value!r}.")


def _checked_order(order: Any, name: str, learner: Learner, error: str | None) -> int | str:
    if order != AUTO:
        check_count("order", order, 1)
    if order != 1 and (isinstance(learner, Hebbian) or error == "free-running"):
        raise SettingError(
            f"The learner {name} looks only one step back{' when it runs free' * bool(error)}. For "
            f"{setting('order', order)}, use direct, or rcga or pso with the one-step error."
        )
    return AUTO if order == AUTO else int(order)


def _refuse_unused(
    name: str, learner: Learner, error: object, targets: object, start: object
) -> None:
    if error is not None and not isinstance(learner, Search):
        raise SettingError(f"The learner {name} has no choice of error. Use rcga or pso.")
    if (targets is not None or start is not None) and not isinstance(learner, Hebbian):
        raise SettingError(f"The learner {name} takes no targets or start. Use nhl, ahl or dd-nhl.")


def _expert_map(expert: Any) -> Map | None:
    if isinstance(expert, str | os.PathLike):
        expert = Map.read(expert)
    if isinstance(expert, Map) and is_sparse(expert.weights):
        return expert.replace(weights=expert.weights.toarray())
    return expert if expert is None or isinstance(expert, Map) else _expert_map(Map(expert))


def _observed(series: Any, layout: SeriesLayout, learner: Learner) -> Series | None:
    if series is None and isinstance(learner, Hebbian):
        return None
    observed = read_series([] if series is None else series, layout)
    if isinstance(learner, Nhl | Ahl) and not isinstance(learner, DdNhl):
        return observed
    steps = observed.is_step.sum()
    if steps < 2:
        raise DataError(
            f"Learning needs at least 2 steps from one row to the next, and the series have "
            f"{steps}. Each row must be a time, and each column a concept."
        )
    if observed.constant.all():
        raise DataError("No column of the series ever changes, so there is nothing to learn.")
    return observed


def _reported(learned: LearnedMap) -> LearnedMap:
    if learned.stopped == "interrupted":
        notes.warning("Interrupted. The best map so far is kept.")
    if learned.conventions.has_horizon:
        notes.info(
            "The series trend, so the map has no resting state among their values. Scenarios "
            "start from the latest row and run %d steps.",
            learned.conventions.steps,
        )
    if learned.missed:
        where = ", ".join(
            f"{name} settles at {value:.4g}" for name, value in learned.missed.items()
        )
        notes.warning("The target ranges were not reached: %s.", where)
    return learned


def _evolve(
    search: Search, error: str, units: Units, edges: Bounds, fixed: FixedSettings, seed: int
) -> Fit:
    """Search for the weights, under the rule and gain that the pilot fit of the series suggests."""
    if error not in ERRORS:
        raise UnknownNameError.among("error", error, ERRORS)
    states, link = units.states, units.link
    form, loops, biased = _form(units, fixed)
    edges = edges.within(~np.eye(len(states.concepts), dtype=bool) | loops)
    # Concepts that follow themselves start out doing so.
    own = (np.median(units.pilot.estimate.own()[0]) - form.memory) / form.slope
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


def _form(units: Units, fixed: FixedSettings) -> tuple[RuleAndGain, bool, bool]:
    """The rule and gain, and whether the series call for self-loops and for a bias."""
    if units.link.name not in INVERTIBLE:
        return RuleAndGain(fixed.rule or "modified", fixed.gain or 1.0), False, False
    estimate = units.pilot.estimate
    form = identify(estimate, fixed, units.link)
    own, std_errors = estimate.own()
    departs = np.abs(own - form.memory) > 1.5 * CLEAR * std_errors + 0.02
    shifted = units.scaling is not None or bool(units.states.constant.any())
    return form, form.persistent or bool(departs.any()), shifted or form.needs_bias(estimate)


def _typical(states: Series) -> Floats:
    """Each concept's mean state after a step."""
    rows = np.flatnonzero(states.is_step) + 1
    return np.asarray(states.filled[rows].mean(axis=0))
