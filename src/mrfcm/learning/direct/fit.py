"""The direct learner: rounds of sparse fits, one concept at a time."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import SettingError, check_count
from mrfcm.learning.direct.exact import SIGNIFICANT, solve_exactly
from mrfcm.learning.direct.identify import USUAL_GAINS, Estimate, RuleAndGain, Wish, identify
from mrfcm.learning.direct.scaling import NEARLY_EXACT, Units
from mrfcm.learning.direct.target import ALL_TRIED, CERTAIN, Line, Prior, Sources, TargetFit
from mrfcm.learning.fitness import one_step_fitness
from mrfcm.learning.problem import Bounds
from mrfcm.learning.result import Fit
from mrfcm.maps.map import Map
from mrfcm.maps.transfer import INVERTIBLE, SMOOTH
from mrfcm.progress import progress

# An edge that most refits leave out is dropped if it is this small, or the steps speak 3 to 1
# against it.
NEGLIGIBLE, REFUTED = 1e-3, 1 / 3
GAUSS_NEWTON_ROUNDS, AVERAGING_ROUNDS = 2, 2
MAX_DENSITY, FIRST_STRENGTH, MIN_STRENGTH = 0.6, 0.2, 0.005
THREADED_CELLS = 500_000

BLOCKS = 20
# The other half keeps a little weight, so that what only its steps show is not forgotten.
MAIN_HALF, OTHER_HALF = 0.95, 0.05


def _rounding(fit: TargetFit) -> Floats:
    """How far the slopes of an exact fit may be from the truth."""
    return SIGNIFICANT * fit.spreads + 1e-6


def _estimate_of(fits: list[TargetFit]) -> Estimate:
    fields = ("target", "slopes", "spreads", "intercept", "intercept_spread")
    return Estimate(*(np.transpose([getattr(fit, name) for fit in fits]) for name in fields))


def _form_of_few_steps(units: Units, wish: Wish) -> RuleAndGain | None:
    """Steps too few to fit each target freely may still show a memory that all of them share."""
    if units.survey.determined or units.survey.misfit > NEARLY_EXACT:
        return None
    form = identify(units.survey.estimate, wish, units.link)
    return form if form.memory else None


class MapFit:
    """All targets' fits, and what they teach each other: the form, and the prior on edges."""

    def __init__(self, units: Units, edges: Bounds, wish: Wish) -> None:
        self.units, self.edges, self.wish = units, edges, wish
        self.steps = steps = units.states.steps
        values = np.ascontiguousarray(steps.before.T)
        sources = Sources(values, values.std(axis=1) + 1e-12, steps.guessed.T.copy(), units.link)
        self.varying = np.flatnonzero(~units.states.constant)
        self.fits = [TargetFit(int(at), steps.after[:, at].copy(), sources) for at in self.varying]
        self.history: list[float] = []
        self.form = _form_of_few_steps(units, wish)
        self.rates = np.full(len(values), min(0.3, 3 / len(values)))
        self.strength = FIRST_STRENGTH

    def run(self, halves: Floats) -> None:
        self._solve_exactly()
        size = len(self.rates)
        first_rounds = 1 + 3 * (size > ALL_TRIED) + 2 * int(self.steps.guessed.any())
        rounds = first_rounds + GAUSS_NEWTON_ROUNDS + AVERAGING_ROUNDS
        with progress("Direct", rounds * len(self.fits)) as self._report, ExitStack() as stack:
            self._each = self._mapper(stack)
            for _ in range(first_rounds):
                self._round(TargetFit.inverted)
            for _ in range(GAUSS_NEWTON_ROUNDS):
                self._round(TargetFit.linearised)
            self.form = self.form or identify(self._estimate(), self.wish, self.units.link)
            for fit in self.fits:
                fit.exact = fit.exact and self._is_within_bounds(fit)
            for _ in range(AVERAGING_ROUNDS):
                self._round(TargetFit.linearised, halves)

    def _mapper(self, stack: ExitStack) -> Callable[..., Iterable[None]]:
        """Targets are independent within a round, and their matrices too small for BLAS threads."""
        if len(self.rates) > 30:
            from threadpoolctl import threadpool_limits

            stack.enter_context(threadpool_limits(1, "blas"))
        if self.steps.before.size < THREADED_CELLS:
            return map
        pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))
        stack.callback(pool.shutdown, cancel_futures=True)
        return pool.map

    def _solve_exactly(self) -> None:
        found = solve_exactly(self.steps, self.units.link, self.varying, self.varying)
        for at, place in enumerate(np.searchsorted(self.varying, found.targets)):
            fit = self.fits[place]
            fit.slopes, fit.spreads = found.slopes[:, at].copy(), found.spreads[:, at]
            fit.intercept, fit.intercept_spread = found.intercepts[at], found.intercept_spreads[at]
            fit.chosen, fit.exact = fit.slopes != 0, True
            fit.chances = fit.confidence = fit.chosen * 1.0
        if len(found.targets):
            self.form = None

    def _round(self, line: Callable[[TargetFit], Line], halves: Floats | None = None) -> None:
        def refit(fit: TargetFit) -> None:
            fit.refit(line(fit), self._prior(fit.target), halves)

        unsolved = [fit for fit in self.fits if not fit.exact]
        if self.history and not unsolved:
            return
        done = len(self.history) * len(self.fits)
        for count, _ in enumerate(self._each(refit, unsolved)):
            self._report(done + count)
        self._learn_prior()
        self.history.append(self._fitness())

    def _prior(self, target: int) -> Prior:
        odds = np.log(self.rates / (1 - self.rates))
        lower, upper = self.edges.lower[:, target], self.edges.upper[:, target]
        if self.form is None:
            # The slope on itself is left free, since it tells the rule, and the gain is unknown.
            steepest = 2 * max(*USUAL_GAINS, self.wish.gain or 0)
            lower, upper = lower * steepest, upper * steepest
            odds[target], lower[target], upper[target] = CERTAIN, -steepest, steepest
            return Prior(odds, self.strength, lower, upper, 0.0)
        if self.form.persistent:
            odds[target] = CERTAIN
        slope = self.form.slope
        return Prior(odds, self.strength, lower * slope, upper * slope, self.form.memory)

    def _learn_prior(self) -> None:
        """Learn how common and how strong edges are, and which sources tend to have many."""
        chances, strengths = self._table("chances"), self._table("strengths")
        possible = self.edges.lower < self.edges.upper
        np.fill_diagonal(possible, False)
        chances *= possible
        overall = (chances.sum() + 0.5) / (possible.sum() + 2)
        # Each source is credited with one edge at the overall rate, so a few edges decide little.
        rates = (chances.sum(axis=1) + 1) / (possible.sum(axis=1) + 1 / overall)
        self.rates = np.clip(rates, 1e-6, MAX_DENSITY)
        chances *= strengths > 0
        explained = (chances * np.minimum(strengths, 1)).sum() + FIRST_STRENGTH
        self.strength = max(explained / (chances.sum() + 1), MIN_STRENGTH)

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
        weights = np.clip(departures / form.slope, self.edges.lower, self.edges.upper)
        refuted = self._table("chances") / self.rates[:, None] < REFUTED
        weights[(refuted | (np.abs(weights) < NEGLIGIBLE)) & (confidence < 0.5)] = 0
        return weights + 0.0, np.where(weights == 0, 0, confidence)

    def result(self, stopped: str) -> Fit:
        states, link = self.units.states, self.units.link
        form = self.form or identify(self._estimate(), self.wish, link)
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
        check_count("refits", self.refits, 2)

    def learn(self, units: Units, edges: Bounds, wish: Wish, seed: int) -> Fit:
        if units.link.name not in INVERTIBLE:
            raise SettingError(
                f"The direct learner cannot invert the {units.link.name} transfer function. "
                f"Use the learner rcga or pso."
            )
        fit = MapFit(units, edges, wish)
        try:
            fit.run(_halves(self.refits, np.random.default_rng(seed)))
        except KeyboardInterrupt:
            return fit.result("interrupted")
        return fit.result("finished")


def _halves(refits: int, random: np.random.Generator) -> Floats:
    """A row a refit, with a weight for each block of steps. Rows come in complementary pairs."""
    first = random.permuted(np.tile(np.arange(BLOCKS) % 2 == 0, (-(-refits // 2), 1)), axis=1)
    return np.where(np.vstack([first, ~first])[:refits], MAIN_HALF, OTHER_HALF)
