"""The direct learner: rounds of sparse fits, one concept at a time."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from threading import Lock

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import SettingError, check_count
from mrfcm.learning.direct.exact import SIGNIFICANT, solve_exactly
from mrfcm.learning.direct.identify import (
    USUAL_GAINS,
    Estimate,
    FixedSettings,
    RuleAndGain,
    identify,
)
from mrfcm.learning.direct.scaling import NEARLY_EXACT, Units
from mrfcm.learning.direct.target import ALL_TRIED, CERTAIN, Line, Prior, Sources, TargetFit
from mrfcm.learning.fitness import one_step_fitness
from mrfcm.learning.problem import Bounds, learner_setting
from mrfcm.learning.result import Fit
from mrfcm.maps.map import Map
from mrfcm.maps.transfer import INVERTIBLE, SMOOTH
from mrfcm.parallel import in_threads, serial_blas
from mrfcm.progress import progress

# An edge that most refits leave out is dropped if it is this small, or the steps speak 3 to 1
# against it.
NEGLIGIBLE, REFUTED = 1e-3, 1 / 3
GAUSS_NEWTON_ROUNDS, AVERAGING_ROUNDS = 2, 2
MAX_DENSITY, FIRST_STRENGTH, MIN_STRENGTH = 0.6, 0.2, 0.005
MIN_THREADED_CELLS, MAX_CONCEPTS_WITH_BLAS_THREADS = 500_000, 30

# The log odds that a concept which follows itself does so at any one of its earlier lags too.
OWN_LAG_ODDS = 4.0

BLOCKS = 20
# The other half keeps a little weight, so that what only its steps show is not forgotten.
MAIN_HALF, OTHER_HALF = 0.95, 0.05


def _rounding(fit: TargetFit) -> Floats:
    """How far the slopes of an exact fit may be from the truth."""
    return SIGNIFICANT * fit.std_errors + 1e-6


def _estimate_of(fits: list[TargetFit]) -> Estimate:
    fields = ("target", "slopes", "std_errors", "intercept", "intercept_std_error")
    return Estimate(*(np.transpose([getattr(fit, name) for fit in fits]) for name in fields))


def _form_of_few_steps(units: Units, fixed: FixedSettings) -> RuleAndGain | None:
    """Steps too few to fit each target freely may still show a memory that all of them share."""
    if units.pilot.determined or units.pilot.misfit > NEARLY_EXACT:
        return None
    form = identify(units.pilot.estimate, fixed, units.link)
    return form if form.memory else None


class MapFit:
    """All targets' fits, and what they teach each other: the form, and the prior on edges."""

    def __init__(self, units: Units, edges: Bounds, fixed: FixedSettings) -> None:
        self.units, self.edges, self.fixed = units, edges, fixed
        self.steps = steps = units.states.steps
        values = np.ascontiguousarray(steps.before.T)
        sources = Sources(values, values.std(axis=1) + 1e-12, steps.imputed.T.copy(), units.link)
        self.varying = np.flatnonzero(units.states.predicted)
        self.fits = [TargetFit(int(at), steps.after[:, at].copy(), sources) for at in self.varying]
        self.history: list[float] = []
        self.form = _form_of_few_steps(units, fixed)
        self.rates = np.full(len(values), min(0.3, 3 / len(values)))
        self.strength = FIRST_STRENGTH

    def run(self, halves: Floats) -> None:
        self._solve_exactly()
        size = len(self.rates)
        first_rounds = 1 + 3 * (size > ALL_TRIED) + 2 * int(self.steps.imputed.any())
        rounds = first_rounds + GAUSS_NEWTON_ROUNDS + AVERAGING_ROUNDS
        # Each target's matrices are too small for BLAS threads. A small map skips the import that
        # it takes to limit them.
        blas = serial_blas if size > MAX_CONCEPTS_WITH_BLAS_THREADS else nullcontext()
        with progress("Direct", rounds * len(self.fits)) as self._report, blas:
            for _ in range(first_rounds):
                self._round(TargetFit.inverted)
            for _ in range(GAUSS_NEWTON_ROUNDS):
                self._round(TargetFit.linearised)
            self.form = self.form or identify(self._estimate(), self.fixed, self.units.link)
            for fit in self.fits:
                fit.exact = fit.exact and self._is_within_bounds(fit)
            for _ in range(AVERAGING_ROUNDS):
                self._round(TargetFit.linearised, halves)

    def _solve_exactly(self) -> None:
        sources = np.flatnonzero(~self.units.states.constant)
        found = solve_exactly(self.steps, self.units.link, sources, self.varying)
        for at, place in enumerate(np.searchsorted(self.varying, found.targets)):
            fit = self.fits[place]
            fit.slopes, fit.std_errors = found.slopes[:, at].copy(), found.std_errors[:, at]
            fit.intercept, fit.intercept_std_error = (
                found.intercepts[at],
                found.intercept_std_errors[at],
            )
            fit.chosen, fit.exact = fit.slopes != 0, True
            fit.probabilities = fit.confidence = fit.chosen * 1.0
        if len(found.targets):
            self.form = None

    def _round(self, line: Callable[[TargetFit], Line], halves: Floats | None = None) -> None:
        """Refit each target. Within a round they are independent."""
        done, counting = len(self.history) * len(self.fits), Lock()

        def refit(fit: TargetFit) -> None:
            nonlocal done
            fit.refit(line(fit), self._prior(fit.target), halves)
            with counting:
                done += 1
                self._report(done)

        unsolved = [fit for fit in self.fits if not fit.exact]
        if self.history and not unsolved:
            return
        in_threads(refit, unsolved, self.steps.before.size >= MIN_THREADED_CELLS)
        self._learn_prior()
        self.history.append(self._fitness())

    def _prior(self, target: int) -> Prior:
        odds = np.log(self.rates / (1 - self.rates))
        lower, upper = self.edges.lower[:, target], self.edges.upper[:, target]
        if self.form is None:
            # The slope on itself is left free, since it tells the rule, and the gain is unknown.
            steepest = 2 * max(*USUAL_GAINS, self.fixed.gain or 0)
            lower, upper = lower * steepest, upper * steepest
            odds[target], lower[target], upper[target] = CERTAIN, -steepest, steepest
            return Prior(odds, self.strength, lower, upper, 0.0)
        if self.form.persistent:
            odds[self._own_past(target)] = OWN_LAG_ODDS
            odds[target] = CERTAIN
        slope = self.form.slope
        return Prior(odds, self.strength, lower * slope, upper * slope, self.form.memory)

    def _own_past(self, target: int) -> slice:
        return slice(target, None, self.units.states.width)

    def _learn_prior(self) -> None:
        """Learn how common and how strong edges are, and which sources tend to have many."""
        probabilities, strengths = self._table("probabilities"), self._table("strengths")
        possible = self.edges.lower < self.edges.upper
        np.fill_diagonal(possible, False)
        probabilities *= possible
        overall = (probabilities.sum() + 0.5) / (possible.sum() + 2)
        # Each source is credited with one edge at the overall rate, so a few edges decide little.
        rates = (probabilities.sum(axis=1) + 1) / (possible.sum(axis=1) + 1 / overall)
        self.rates = np.clip(rates, 1e-6, MAX_DENSITY)
        probabilities *= strengths > 0
        explained = (probabilities * np.minimum(strengths, 1)).sum() + FIRST_STRENGTH
        self.strength = max(explained / (probabilities.sum() + 1), MIN_STRENGTH)

    def _table(self, field: str) -> Floats:
        """One of the fits' fields as a matrix, row = source."""
        table = np.zeros(self.edges.lower.shape)
        table[:, self.varying] = np.transpose([getattr(fit, field) for fit in self.fits])
        return table

    def _estimate(self) -> Estimate:
        """All fits or, where a curve fits many tightly, those alone: the rest are saturated."""
        tight = [fit for fit in self.fits if fit.exact or fit.tight]
        if tight and self.units.link.name in SMOOTH:
            estimate = _estimate_of(tight)
            if estimate.stands_for(len(self.fits)):
                return estimate
        return _estimate_of(self.fits)

    def _is_within_bounds(self, fit: TargetFit) -> bool:
        prior = self._prior(fit.target)
        slopes = fit.slopes - prior.memory * (np.arange(len(fit.slopes)) == fit.target)
        room = _rounding(fit)
        return bool(((slopes >= prior.lower - room) & (slopes <= prior.upper + room)).all())

    def _fitness(self) -> float:
        inputs = self.steps.before @ self._table("slopes")[:, self.varying]
        fitted = self.units.link.transfer(inputs + [fit.intercept for fit in self.fits])
        return one_step_fitness(fitted, self.steps.after[:, self.varying])

    def _weights(self, form: RuleAndGain) -> tuple[Floats, Floats]:
        """The weights that are worth keeping, and the confidence in each."""
        slopes, confidence = self._table("slopes"), self._table("confidence")
        departures = slopes - form.memory * np.eye(len(slopes))
        for fit in self.fits:
            if fit.exact:
                own = fit.target, fit.target
                confidence[own] = abs(departures[own]) > _rounding(fit)[fit.target]
                departures[own] *= confidence[own]
            elif form.persistent:
                # These lags are all but presumed, so their standard errors tell their support.
                lags = np.arange(len(slopes))[self._own_past(fit.target)][1:]
                clarity = (fit.slopes[lags] / np.maximum(fit.std_errors[lags], 1e-12)) ** 2
                doubt = len(self.steps.before) ** 0.5 * np.exp(-clarity / 2)
                confidence[lags, fit.target] = 1 / (1 + doubt)
        weights = np.clip(departures / form.slope, self.edges.lower, self.edges.upper)
        refuted = self._table("probabilities") / self.rates[:, None] < REFUTED
        weights[(refuted | (np.abs(weights) < NEGLIGIBLE)) & (confidence < 0.5)] = 0
        return weights + 0.0, np.where(weights == 0, 0, confidence)

    def result(self, stopped: str) -> Fit:
        states, link = self.units.states, self.units.link
        form = self.form or identify(self._estimate(), self.fixed, link)
        weights, confidence = self._weights(form)
        slopes, memory = self._table("slopes"), form.memory * np.eye(len(weights))
        final = weights * form.slope + memory
        means = self.steps.before.mean(axis=0)
        intercepts = link.inverse(states.low.copy())
        intercepts[self.varying] = [fit.intercept for fit in self.fits]
        intercepts += means @ (slopes - final)
        bias = form.biases(final, intercepts).round(6) + 0.0
        learned = Map(
            weights, states.concepts, form.rule, link.name, form.gain, bias, confidence=confidence
        )
        fitness = one_step_fitness(learned.step(self.steps.before), self.steps.after)
        return Fit(learned, np.array(self.history), stopped, fitness)


@dataclass(frozen=True)
class Direct:
    """Settings. `refits` is the number of half-samples behind each weight and its confidence."""

    refits: int = 20

    def __post_init__(self) -> None:
        check_count(learner_setting("refits"), self.refits, 2)

    def learn(self, units: Units, edges: Bounds, fixed: FixedSettings, seed: int) -> Fit:
        if units.link.name not in INVERTIBLE:
            raise SettingError(
                f"The direct learner cannot invert the {units.link.name} transfer function. "
                f"Use the learner rcga or pso."
            )
        fit = MapFit(units, edges, fixed)
        try:
            fit.run(_halves(self.refits, np.random.default_rng(seed)))
        except KeyboardInterrupt:
            return fit.result("interrupted")
        return fit.result("finished")


def _halves(refits: int, random: np.random.Generator) -> Floats:
    """A row a refit, with a weight for each block of steps. Rows come in complementary pairs."""
    first = random.permuted(np.tile(np.arange(BLOCKS) % 2 == 0, (-(-refits // 2), 1)), axis=1)
    return np.where(np.vstack([first, ~first])[:refits], MAIN_HALF, OTHER_HALF)
