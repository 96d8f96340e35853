"""A map as plain data: what our JSON file holds and a model file embeds."""

from typing import TYPE_CHECKING

import msgspec
import numpy as np

from mrfcm.errors import DataError
from mrfcm.maps.concepts import Positions, Scaling
from mrfcm.maps.conventions import Conventions
from mrfcm.maps.drawing import Drawing
from mrfcm.maps.edges import Edges, matrix_from
from mrfcm.maps.intervals import Spread

if TYPE_CHECKING:
    from mrfcm.maps.map import Map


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


def edge_records(m: "Map") -> list[EdgeRecord]:
    """Each edge that has a weight or a confidence."""
    if m.confidence is None:
        return [EdgeRecord(*pair, weight) for pair, weight in m.edges.items()]
    weights, sure = m.edges, Edges.of(m.confidence).named(m.concepts)
    return [EdgeRecord(*at, weights.get(at, 0.0), sure.get(at, 0.0)) for at in weights | sure]


def to_record(m: "Map") -> MapRecord:
    """The map as a msgspec Struct."""
    rule, transfer, gain, bias = (
        np.asarray(each).tolist() for each in (m.rule, m.transfer, m.gain, m.bias)
    )
    conventions = None if m.conventions == Conventions() else m.conventions
    extras = conventions, m.scaling, m.spread, m.drawing
    return MapRecord(list(m.concepts), rule, transfer, gain, bias, edge_records(m), *extras)


def from_record(record: MapRecord) -> "Map":
    """The map that `to_record` described."""
    from mrfcm.maps.map import Map

    positions = Positions(record.concepts)
    weights = {(edge.source, edge.target): edge.weight for edge in record.edges}
    if len(weights) < len(record.edges):
        raise DataError("An edge is listed twice.")
    sure = {(e.source, e.target): e.confidence for e in record.edges if e.confidence is not None}
    return Map(
        matrix_from(weights, positions),
        record.concepts,
        record.rule,
        record.transfer,
        record.gain,
        record.bias,
        conventions=record.conventions,
        scaling=record.scaling,
        confidence=matrix_from(sure, positions) if sure else None,
        spread=record.spread,
        drawing=record.drawing,
    )
