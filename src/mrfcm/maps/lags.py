"""Maps of higher order, as ordinary maps with a concept for each earlier state.

A map of order k has its measured concepts first, then all of them at lag 2, and so on to lag k.
Each of those copies the one before it, so every tool for maps serves without change.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import SettingError, check_count

if TYPE_CHECKING:
    from mrfcm.maps.map import Map

# The rule, transfer, gain and bias with which an edge of weight 1 copies its source.
COPYING = ("kosko", "identity", 1.0, 0.0)


def lag_names(concepts: Sequence[str], order: int) -> list[str]:
    """An edge from a concept acts one step later, and one from "rain (lag 3)" three steps later."""
    return [*concepts, *(f"{name} (lag {lag})" for lag in range(2, order + 1) for name in concepts)]


def measured(concepts: list[str], order: int) -> list[str]:
    check_count("order", order, 1)
    if len(concepts) % order:
        raise SettingError(f"A map of order {order} needs {order} concepts for each measured one.")
    return concepts[: len(concepts) // order]


def with_copies(matrix: Floats, order: int) -> Floats:
    """Add an edge of 1 from each state to its copy at the next lag."""
    return matrix + np.eye(len(matrix), k=len(matrix) // order)


def with_copying(m: "Map", *settings: Any) -> tuple[Any, ...]:
    """Whatever rule, transfer, gain and bias the measured concepts get, earlier states copy."""
    if m.order == 1:
        return settings
    size, width = len(m.concepts), len(m.measured)
    rule, transfer, *numbers = (
        (*np.broadcast_to(given, size)[:width].tolist(), *[own] * (size - width))
        for given, own in zip(settings, COPYING, strict=True)
    )
    return rule, transfer, *(np.broadcast_to(np.array(each), size) for each in numbers)


def own_setting(m: "Map", name: str) -> Any:
    """The measured concepts' rule, transfer, gain or bias: one value if they all share it."""
    value = getattr(m, name)
    if m.order == 1:
        return value
    own = np.asarray(value)[: len(m.measured)].tolist()
    return own[0] if len(set(own)) == 1 else own
