"""A map as plain data: what our JSON file holds and a model file embeds."""

from typing import TYPE_CHECKING

import msgspec
import numpy as np

from mrfcm.maps.scaling import Scaling

if TYPE_CHECKING:
    from mrfcm.maps.map import Map


class EdgeRecord(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    source: str
    target: str
    weight: float
    confidence: float | None = None


class MapRecord(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    concepts: list[str]
    edges: list[EdgeRecord]
    rule: str | list[str]
    transfer: str | list[str]
    gain: float | list[float]
    bias: float | list[float]
    scaling: Scaling | None = None


def to_record(m: "Map") -> MapRecord:
    sure = m.confidence
    pairs = np.argwhere((m.weights != 0) | (False if sure is None else sure != 0))
    edges = [
        EdgeRecord(
            m.concepts[i],
            m.concepts[j],
            float(m.weights[i, j]),
            None if sure is None else float(sure[i, j]),
        )
        for i, j in pairs
    ]
    settings = (np.asarray(each).tolist() for each in (m.rule, m.transfer, m.gain, m.bias))
    return MapRecord(list(m.concepts), edges, *settings, m.scaling)


def from_record(record: MapRecord) -> "Map":
    from mrfcm.maps.map import Map

    at = {name: i for i, name in enumerate(record.concepts)}
    weights, sure = np.zeros((2, len(at), len(at)))
    for edge in record.edges:
        weights[at[edge.source], at[edge.target]] = edge.weight
        sure[at[edge.source], at[edge.target]] = edge.confidence or 0.0
    rated = any(edge.confidence is not None for edge in record.edges)
    return Map(
        weights,
        record.concepts,
        record.rule,
        record.transfer,
        record.gain,
        record.bias,
        scaling=record.scaling,
        confidence=sure if rated else None,
    )
