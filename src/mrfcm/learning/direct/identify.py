"""Tell a map's rule and gain from the slopes that a fit found.

Data shows only slope = gain x weight. Under the modified rule every concept's slope on itself is
the gain, which settles it. Under Kosko's rule the gain is the likeliest of the usual values.
"""

from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.maps.transfer import SMOOTH, InverseTransfer

# Each gain, with how often people are taken to choose it.
USUAL_GAINS = {
    0.5: 0.1, 1: 30, 1.5: 0.2, 2: 6, 2.5: 0.3, 3: 2, 4: 0.3, 5: 40, 6: 0.2, 7: 0.1, 8: 0.2, 10: 3,
    15: 0.1, 20: 0.1,
}  # fmt: skip
CLEAR = 3.0  # standard errors
MIN_STD_ERROR, EXACT = 1e-9, 1e-4  # standard errors of slopes


@dataclass(frozen=True)
class Estimate:
    """Slopes of some targets' inputs (row = source), their intercepts, and standard errors."""

    targets: Ints
    slopes: Floats
    std_errors: Floats
    intercepts: Floats
    intercept_std_errors: Floats

    def own(self) -> tuple[Floats, Floats]:
        """Each target's slope on itself, and its standard error."""
        at = self.targets, np.arange(len(self.targets))
        return self.slopes[at], np.maximum(self.std_errors[at], MIN_STD_ERROR)

    def stands_for(self, count: int) -> bool:
        """Whether these targets, fitted tightly, are enough to tell the form of `count` targets."""
        edges = int(np.count_nonzero(self.slopes) - np.count_nonzero(self.own()[0]))
        fitted = len(self.targets)
        return fitted == count or (fitted >= max(2, count / 5) and edges >= max(8, fitted))

    @property
    def persistent(self) -> bool:
        """Whether most targets clearly follow themselves."""
        own, std_errors = self.own()
        return bool(np.mean(own > 2 * std_errors) > 0.5)


@dataclass(frozen=True)
class RuleAndGain:
    """A rule and a gain. `persistent` concepts mostly follow themselves, each at its own rate."""

    rule: str
    gain: float
    persistent: bool = False

    @property
    def slope(self) -> float:
        """What a weight of 1 adds to the input when its source's state rises by 1."""
        return self.gain * (2 if self.rule == "rescaled" else 1)

    @property
    def memory(self) -> float:
        """A concept's slope on itself when it has no self-loop."""
        return 0.0 if self.rule == "kosko" else self.slope

    def biases(self, slopes: Floats, intercepts: Floats) -> Floats:
        return intercepts + (slopes.sum(axis=0) / 2 if self.rule == "rescaled" else 0)

    def needs_bias(self, estimate: Estimate) -> bool:
        """Whether more than a few of the biases are clearly not zero."""
        biases = self.biases(estimate.slopes, estimate.intercepts)
        room = CLEAR * estimate.intercept_std_errors + 0.02 * self.gain
        return bool(np.mean(np.abs(biases) > room) > 0.15)


@dataclass(frozen=True)
class FixedSettings:
    """What the user has fixed of the rule and gain, and whether self-loops are allowed."""

    rule: str | None = None
    gain: float | None = None
    self_loops: bool = True


def identify(estimate: Estimate, fixed: FixedSettings, link: InverseTransfer) -> RuleAndGain:
    """Fill in what `fixed` leaves open."""
    own, own_std_errors = estimate.own()
    memory, agreeing = _common_slope(own, own_std_errors)
    at = estimate.targets, np.arange(len(own))
    others = estimate.slopes.copy()
    others[at] = 0
    holds_edges = np.max(np.abs(others) - CLEAR * estimate.std_errors, initial=0) <= 1.15 * memory
    shared = holds_edges and _is_a_rule(memory, agreeing, own_std_errors, link)
    remembers = memory > 0 and (shared or (estimate.persistent and not fixed.self_loops))
    rule = fixed.rule or (_rule_with_memory(estimate) if remembers else "kosko")
    if rule == "kosko" and link.name == "identity":
        slope = _roomy_gain(estimate)
    elif rule == "kosko":
        # On a straight line, a gain of 1 lets weights be read as plain regression slopes.
        least = 0.0 if link.name in SMOOTH else 1.0
        slope = max(_likeliest_gain(estimate.slopes, estimate.std_errors), least)
    elif memory > 0 and (holds_edges or not fixed.self_loops):
        slope = memory
    else:
        others[at] = own / 2
        slope = _likeliest_gain(others, estimate.std_errors)
    form = RuleAndGain(rule, fixed.gain or slope / (2 if rule == "rescaled" else 1))
    departs = np.mean(np.abs(own - form.memory) > 2 * own_std_errors) > 0.5
    return RuleAndGain(rule, form.gain, bool(estimate.persistent and departs))


def _common_slope(own: Floats, std_errors: Floats) -> tuple[float, int]:
    """The slope on itself that most concepts agree on, or 0; and how many do."""
    # Noise and scaling flatten some slopes more than others.
    room = 4 * std_errors + 0.15 * np.abs(own) * (std_errors > EXACT)
    agree = np.abs(own[:, None] - own) <= room
    group = agree[np.lexsort((np.abs(own - np.median(own)), -agree.sum(axis=1)))[0]]
    precisions = std_errors[group] ** -2
    memory, std_error = np.average(own[group], weights=precisions), precisions.sum() ** -0.5
    if memory < CLEAR * std_error:
        # Data that cannot tell memory from none gets the paper's rule, if it permits that.
        return (1.0 if abs(memory - 1) < 2 * std_error else 0.0), int(group.sum())
    usual = min(USUAL_GAINS, key=lambda gain: ((gain - memory) / std_error) ** 2 / 2 - _odds(gain))
    rounded = round(memory, 1 - int(np.floor(np.log10(std_error))))
    return float(usual if abs(usual - memory) < CLEAR * std_error else rounded), int(group.sum())


def _is_a_rule(memory: float, agreeing: int, std_errors: Floats, link: InverseTransfer) -> bool:
    """Whether concepts share a memory by rule, and not by chance as slow measurements may."""
    exact = np.median(std_errors) <= EXACT
    if link.name not in SMOOTH and not exact and memory != 1:
        return False
    return agreeing >= max(2, len(std_errors) * (0.4 if exact or memory in USUAL_GAINS else 0.7))


def _rule_with_memory(estimate: Estimate) -> str:
    """The rescaled rule is the modified one with intercepts of minus half the slopes' sum."""
    rescaled = RuleAndGain("rescaled", 1).biases(estimate.slopes, estimate.intercepts)
    precisions = 1 / (estimate.intercept_std_errors**2 + 1e-6)
    plain, shifted = precisions @ estimate.intercepts**2, precisions @ rescaled**2
    return "rescaled" if 4 * shifted < plain and plain > 3 * len(rescaled) else "modified"


def _likeliest_gain(slopes: Floats, std_errors: Floats) -> float:
    """Weights are taken to be spread over [-1, 1], so many edges favour the tightest gain."""
    clear = np.abs(slopes) > CLEAR * std_errors
    sizes, std_errors = np.abs(slopes[clear]), np.maximum(std_errors[clear], 1e-6)
    if sizes.max(initial=0) > max(USUAL_GAINS):
        return float(np.ceil(sizes.max() / 10) * 10)

    def cost(gain: float) -> float:
        beyond = np.maximum(sizes - gain, 0) / std_errors
        return float(max(len(sizes), 1) * np.log(gain) + beyond @ beyond / 2 - _odds(gain))

    return float(min(USUAL_GAINS, key=cost))


def _roomy_gain(estimate: Estimate) -> float:
    """Measurements have no true gain. This is the least round one that cuts off no clear slope."""
    sizes = np.abs(estimate.slopes)
    steepest = (sizes - estimate.std_errors / 2)[sizes > CLEAR * estimate.std_errors].max(initial=0)
    return next((gain for gain in (1.0, 2.0, 5.0) if steepest <= gain), np.ceil(steepest / 10) * 10)


def _odds(gain: float) -> float:
    return float(np.log(USUAL_GAINS[gain]))
