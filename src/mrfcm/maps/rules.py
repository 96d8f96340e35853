"""Inference rules by name: what a concept's input is, before its gain, bias and transfer."""

from collections.abc import Callable
from typing import Any

from mrfcm.arrays import Floats
from mrfcm.maps.concepts import chosen_word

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
SYNONYMS = {"mkosko": "modified", "modified-kosko": "modified", "rescale": "rescaled"}


def rule_name(word: object) -> str:
    """Our name for a rule, or an error that says which there are."""
    return chosen_word("rule", word, RULES, SYNONYMS)


def rule_named(word: str) -> Callable[[Floats, Matrix], Floats]:
    return RULES[rule_name(word)]
