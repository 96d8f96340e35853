"""Inference rules by name: what a concept's input is, before its gain, bias and transfer."""

from collections.abc import Callable
from typing import Any

from mrfcm.arrays import Floats
from mrfcm.errors import UnknownNameError

# A square NumPy array or SciPy sparse array, row = source.
Matrix = Any


def kosko(states: Floats, weights: Matrix) -> Floats:
    """The weighted sum of the sources' states."""
    inputs: Floats = states @ weights
    return inputs


def modified(states: Floats, weights: Matrix) -> Floats:
    """The concept's own state, plus the weighted sum (Equation 1)."""
    return states + kosko(states, weights)


def rescaled(states: Floats, weights: Matrix) -> Floats:
    """The modified rule on states stretched from [0, 1] to [-1, 1], so that 0.5 is neutral."""
    return modified(2 * states - 1, weights)


RULES = {"kosko": kosko, "modified": modified, "rescaled": rescaled}


def rule_named(name: str) -> Callable[[Floats, Matrix], Floats]:
    """Look up a rule, or say which there are."""
    if name not in RULES:
        raise UnknownNameError.among("rule", name, RULES)
    return RULES[name]
