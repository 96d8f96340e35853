"""Maps as tables with a row an edge, which may give each weight an interval and a confidence."""

from collections import Counter
from functools import partial

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Floats
from mrfcm.errors import DataError, FileError, UnknownNameError
from mrfcm.maps.edges import Pair, matrix_from
from mrfcm.maps.files.edge_rows import EdgeRows
from mrfcm.maps.files.weights import to_values, to_weights
from mrfcm.maps.map import Map
from mrfcm.maps.names import Positions, folded
from mrfcm.maps.record import edge_records
from mrfcm.maps.spread import Interval, Intervals

Numbers = dict[str, Floats]  # by role: weight, and perhaps low, high and confidence
SIGNS = dict.fromkeys(["+", "1", "+1", "pos", "positive"], 1) | dict.fromkeys(
    ["-", "\u2212", "\u2013", "-1", "neg", "negative"], -1
)


def read_maps(edges: EdgeRows, name: str) -> dict[str, Map]:
    """Each participant's map, or the one map under `name`."""
    numbers = _numbers(edges)
    return {who: _map(edges, rows, numbers) for who, rows in edges.by_participant(name).items()}


def _numbers(edges: EdgeRows) -> Numbers:
    roles = ["weight"] if "weight" in edges.columns else []
    roles += ["low", "high"] if {"low", "high"} <= edges.columns.keys() else []
    if not roles:
        headings = filter(None, edges.header)
        raise UnknownNameError.among("column", "weight", headings, edges.grid.place)
    if not edges.rows:
        raise FileError(f"{edges.grid.place} has no edges.")
    numbers = {}
    for role in roles:
        cells = edges.cells(role)
        numbers[role] = to_weights(cells, partial(edges.where, role))
        for at, (cell, (_, target)) in enumerate(zip(cells, edges.pairs, strict=True)):
            if bool(cell) != bool(target):
                absent = "target" if cell else role
                raise DataError(f"{edges.where(absent, at)}: this edge has no {absent}.")
    if "weight" in numbers:
        numbers["weight"] = _signed(edges, numbers["weight"])
    if "low" in numbers:
        low, high = numbers["low"], numbers["high"]
        weights = numbers.setdefault("weight", (low + high) / 2)
        if (wrong := (low > weights) | (weights > high)).any():
            where = edges.where("low", int(wrong.argmax()))
            raise DataError(f"{where}: low, weight and high must be in that order.")
    if "confidence" in edges.columns and any(cells := edges.cells("confidence")):
        numbers["confidence"] = np.nan_to_num(to_values(cells, partial(edges.where, "confidence")))
    return numbers


def _signed(edges: EdgeRows, weights: Floats) -> Floats:
    """A column of signs, or of types, may say what a column of strengths leaves out."""
    weights = weights.copy()
    for role in edges.columns.keys() & {"sign", "type"}:
        for at, cell in enumerate(edges.cells(role)):
            sign, where = SIGNS.get(folded(cell)), partial(edges.where, role, at)
            if folded(cell) == "undirected":
                raise DataError(f"{where()}: an edge needs a direction. Give a row for each way.")
            if role == "sign" and sign is None and weights[at] > 0 and cell:
                raise DataError(f"{where()}: {cell!r} is not a sign. Write + or -.")
            # Among types, a number or a dash may be a code for anything.
            if sign is not None and (role == "sign" or cell.isalpha()):
                if sign > 0 > weights[at]:
                    raise DataError(f"{where()}: the sign is {cell}, but the weight is negative.")
                weights[at] = sign * abs(weights[at])
    return weights


def _map(edges: EdgeRows, rows: list[int], numbers: Numbers) -> Map:
    pairs = [edges.pairs[at] for at in rows]
    first_rows: dict[Pair, int] = {}
    for at, pair in zip(rows, pairs, strict=True):
        first = first_rows.setdefault(pair, at) if pair[1] else at
        if first != at and any(column[first] != column[at] for column in numbers.values()):
            raise DataError(
                f"{edges.where(None, at)}: the edge from {pair[0]!r} to {pair[1]!r} is there "
                "twice, with different weights."
            )
    kept = list(first_rows.values())
    values = {
        role: dict(zip(first_rows, column[kept].tolist(), strict=True))
        for role, column in numbers.items()
    }
    # Sources first: with a row for each concept that has no edge out, the order survives.
    concepts = list(dict.fromkeys(pair[end] for end in (0, 1) for pair in pairs if pair[end]))
    positions, spread, sure = Positions(concepts), None, None
    if "low" in values:
        spread = Intervals(
            [Interval(*at, values["low"][at], values["high"][at]) for at in first_rows]
        )
    if "confidence" in values:
        sure = matrix_from(values["confidence"], positions)
    return Map(matrix_from(values["weight"], positions), concepts, spread=spread, confidence=sure)


def edge_table(m: Map) -> pa.Table:
    """The table to write. A row with no target names a concept that would otherwise be lost."""
    rows = {
        (edge.source, edge.target): {"weight": edge.weight, "confidence": edge.confidence}
        for edge in edge_records(m)
    }
    names = ["weight"] if m.confidence is None else ["weight", "confidence"]
    if isinstance(m.spread, Intervals):
        names += ["low", "high"]
        for row in rows.values():
            row["low"] = row["high"] = row["weight"]
        for edge in m.spread.edges:
            row = rows.setdefault((edge.source, edge.target), {"weight": 0.0})
            row["low"], row["high"] = edge.low, edge.high
    sources = {source for source, _ in rows}
    alike = Counter(map(folded, m.concepts))
    alone = [name for name in m.concepts if name not in sources or alike[folded(name)] > 1]
    rows |= {(name, ""): {} for name in alone}
    pairs = sorted(rows, key=lambda pair: m.position(pair[0]))
    columns = {name: pa.array([rows[at].get(name) for at in pairs], pa.float64()) for name in names}
    return pa.table(
        {"source": [at[0] for at in pairs], "target": [at[1] for at in pairs]} | columns
    )
