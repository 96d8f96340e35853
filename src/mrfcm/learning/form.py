"""Tell a map's rule and gain from the slopes that a fit found.

Data shows only slope = gain x weight. Under the modified rule every concept's slope on itself is
the gain, which settles it. Under Kosko's rule the gain is the likeliest of the usual values.
"""

from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats, Ints

# Each gain, with how often people are taken to choose it.
USUAL_GAINS = {
    0.5: 0.1, 1: 30, 1.5: 0.2, 2: 6, 2.5: 0.3, 3: 2, 4: 0.3, 5: 40, 6: 0.2, 7: 0.1, 8: 0.2, 10: 3,
    15: 0.1, 20: 0.1,
}  # fmt: skip
CLEAR = 3.0  # standard errors
LEAST_SPREAD = 1e-9


@dataclass(frozen=True)
class Estimate:
    """Slopes of some targets' inputs (row = source), their intercepts, and standard errors."""

    targets: Ints
    slopes: Floats
    spreads: Floats
    intercepts: Floats
    intercept_spreads: Floats

    def own(self) -> tuple[Floats, Floats]:
        """Each target's slope on itself, and its standard error."""
        at = self.targets, np.arange(len(self.targets))
        return self.slopes[at], np.maximum(self.spreads[at], LEAST_SPREAD)

    @property
    def persistent(self) -> bool:
        """Whether most targets clearly follow themselves."""
        own, spreads = self.own()
        return bool(np.mean(own > 2 * spreads) > 0.5)


@dataclass(frozen=True)
class Form:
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
        room = CLEAR * estimate.intercept_spreads + 0.02 * self.gain
        return bool(np.mean(np.abs(biases) > room) > 0.15)


@dataclass(frozen=True)
class Wish:
    """What the user has settled about the form."""

    rule: str | None = None
    gain: float | None = None
    self_loops: bool = True


def identify(estimate: Estimate, wish: Wish) -> Form:
    """Fill in what `wish` leaves open."""
    own, own_spreads = estimate.own()
    memory, shared = _common_slope(own, own_spreads)
    at = estimate.targets, np.arange(len(own))
    others = estimate.slopes.copy()
    others[at] = 0
    reach = np.max(np.abs(others) - CLEAR * estimate.spreads, initial=0)
    persistent = estimate.persistent
    holds_edges = reach <= 1.15 * memory
    remembers = memory > 0 and ((shared and holds_edges) or (persistent and not wish.self_loops))
    rule = wish.rule or (_rule_with_memory(estimate) if remembers else "kosko")
    if rule == "kosko":
        slope = _likeliest_gain(estimate.slopes, estimate.spreads)
    elif memory > 0 and (holds_edges or not wish.self_loops):
        slope = memory
    else:
        others[at] = own / 2
        slope = _likeliest_gain(others, estimate.spreads)
    form = Form(rule, wish.gain or slope / (2 if rule == "rescaled" else 1))
    departs = np.mean(np.abs(own - form.memory) > 2 * own_spreads) > 0.5
    return Form(rule, form.gain, bool(persistent and departs))


def _common_slope(own: Floats, spreads: Floats) -> tuple[float, bool]:
    """The slope on itself that most concepts agree on, or 0; and whether enough of them do."""
    # Noise in the states flattens some slopes more than others, hence the second term.
    room = 4 * spreads + np.minimum(0.15 * np.abs(own), 6 * spreads)
    agree = np.abs(own[:, None] - own) <= room
    counts = agree.sum(axis=1)
    group = agree[np.lexsort((np.abs(own - np.median(own)), -counts))[0]]
    precisions = spreads[group] ** -2
    memory, spread = np.average(own[group], weights=precisions), precisions.sum() ** -0.5
    shared = bool(group.sum() >= max(2, 0.4 * len(own)))
    if memory < CLEAR * spread:
        # Data that cannot tell memory from none gets the paper's rule, if it permits that.
        return (1.0 if abs(memory - 1) < 2 * spread else 0.0), shared
    usual = min(USUAL_GAINS, key=lambda gain: ((gain - memory) / spread) ** 2 / 2 - _odds(gain))
    near = abs(usual - memory) < CLEAR * spread
    return float(usual if near else f"{memory:.8g}"), shared


def _rule_with_memory(estimate: Estimate) -> str:
    """The rescaled rule is the modified one with intercepts of minus half the slopes' sum."""
    rescaled = Form("rescaled", 1).biases(estimate.slopes, estimate.intercepts)
    precisions = 1 / (estimate.intercept_spreads**2 + 1e-6)
    plain, shifted = precisions @ estimate.intercepts**2, precisions @ rescaled**2
    return "rescaled" if 4 * shifted < plain and plain > 3 * len(rescaled) else "modified"


def _likeliest_gain(slopes: Floats, spreads: Floats) -> float:
    """Weights are taken to be spread over [-1, 1], so many edges favour the tightest gain."""
    clear = np.abs(slopes) > CLEAR * spreads
    sizes, spreads = np.abs(slopes[clear]), np.maximum(spreads[clear], 1e-6)
    if sizes.max(initial=0) > max(USUAL_GAINS):
        return float(np.ceil(sizes.max() / 10) * 10)

    def cost(gain: float) -> float:
        beyond = np.maximum(sizes - gain, 0) / spreads
        return float(max(len(sizes), 1) * np.log(gain) + beyond @ beyond / 2 - _odds(gain))

    return float(min(USUAL_GAINS, key=cost))


def _odds(gain: float) -> float:
    return float(np.log(USUAL_GAINS[gain]))
