"""A map as plain data: what our JSON file holds and a model file embeds."""

from typing import TYPE_CHECKING

import msgspec
import numpy as np

from mrfcm.errors import UnknownNameError
from mrfcm.maps.concepts import Scaling
from mrfcm.maps.conventions import Conventions
from mrfcm.maps.edges import Edges
from mrfcm.maps.uncertainty import Spread

if TYPE_CHECKING:
    from mrfcm.maps.map import Map

Fields = dict[str, str]


class SavedScenario(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    name: str
    clamp: dict[str, float] = {}
    hidden: list[str] = []
    """Concepts that Mental Modeler leaves out of this scenario's chart."""


class Drawing(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What a Mental Modeler file holds besides weights, so that writing it back loses nothing."""

    info: Fields = {}
    groups: Fields = {}
    concepts: dict[str, Fields] = {}
    """By name: the id, place (x and y), group, notes, units and preferred state."""
    edges: dict[str, dict[str, Fields]] = {}
    """By source and then target: the notes and the confidence. Edges of weight 0 are here too."""
    scenarios: list[SavedScenario] = []

    def clamp_of(self, scenario: str) -> dict[str, float]:
        """The clamps of the first saved scenario of this name."""
        for saved in self.scenarios:
            if saved.name == scenario:
                return dict(saved.clamp)
        names = [saved.name for saved in self.scenarios]
        raise UnknownNameError.among("saved scenario", scenario, names)


class EdgeRecord(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    source: str
    target: str
    weight: float
    confidence: float | None = None


class MapRecord(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    concepts: list[str]
    rule: str | list[str]
    transfer: str | list[str]
    gain: float | list[float]
    bias: float | list[float]
    edges: list[EdgeRecord]
    conventions: Conventions | None = None
    scaling: Scaling | None = None
    spread: Spread | None = None
    drawing: Drawing | None = None
    order: int = 1


def edge_records(m: "Map") -> list[EdgeRecord]:
    """Each edge that has a weight or a confidence."""
    if m.confidence is None:
        return [EdgeRecord(*pair, weight) for pair, weight in m.edges.items()]
    weights, sure = m.edges, Edges.of(m.confidence).named(m.concepts)
    return [EdgeRecord(*at, weights.get(at, 0.0), sure.get(at, 0.0)) for at in weights | sure]


def to_record(m: "Map") -> MapRecord:
    """The map as a msgspec Struct, which is what its JSON file holds."""
    rule, transfer, gain, bias = (
        np.asarray(each).tolist() for each in (m.rule, m.transfer, m.gain, m.bias)
    )
    conventions = None if m.conventions == Conventions() else m.conventions
    extras = conventions, m.scaling, m.spread, m.drawing, m.order
    return MapRecord(list(m.concepts), rule, transfer, gain, bias, edge_records(m), *extras)
