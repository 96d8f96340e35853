"""Edge lists, and tables of ratings."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Floats
from mrfcm.cells.sheet import Grid
from mrfcm.errors import DataError, FileError, UnknownNameError
from mrfcm.maps.concepts import Positions, folded
from mrfcm.maps.edges import Pair, matrix_from
from mrfcm.maps.files.weights import (
    MAX_TITLE_ROWS,
    NO_EDGE,
    SHEET_ERRORS,
    is_number_like,
    is_text,
    to_values,
    to_weights,
)
from mrfcm.maps.fuzzy import Shape, Votes
from mrfcm.maps.map import Map
from mrfcm.maps.record import edge_records
from mrfcm.maps.uncertainty import Interval, Intervals
from mrfcm.progress import notes

HEADINGS = {
    "source": ("source", "from", "cause", "origin", "src"),
    "target": ("target", "to", "effect", "destination", "dst"),
    "weight": ("weight", "value", "influence", "strength", "rating", "term"),
    "sign": ("sign", "polarity"),
    "type": ("type",),
    "low": ("low", "lower", "min"),
    "high": ("high", "upper", "max"),
    "confidence": ("confidence",),
    "participant": ("participant", "expert", "respondent"),
}
_ROLES = {word: role for role, words in HEADINGS.items() for word in words}
# "source concept" and "edge_weight" are headings too.
_FILLERS = frozenset(["concept", "node", "component", "variable", "factor", "edge", "link"])

Numbers = dict[str, Floats]  # by role: weight, and perhaps low, high and confidence
SIGNS = dict.fromkeys(["+", "1", "+1", "pos", "positive"], 1) | dict.fromkeys(
    ["-", "\u2212", "\u2013", "-1", "neg", "negative"], -1
)

NO_VOTE = frozenset(["unsure", *NO_EDGE])
MARKS = frozenset(["1", "1.0", "x", "true", "yes"])
NOT_MARKS = frozenset(["0", "0.0", "false", "no", *NO_EDGE])


def _role(heading: str) -> str | None:
    words = re.split(r"[ _.]+", folded(heading))
    return _ROLES.get(" ".join(word for word in words if word not in _FILLERS))


@dataclass(frozen=True)
class EdgeRows:
    """Where a grid's edges are. Its methods count rows from the first edge."""

    grid: Grid
    header: list[str]
    columns: dict[str, int]
    """The column that plays each role of `HEADINGS`."""
    rows: list[int]

    @classmethod
    def find(cls, grid: Grid) -> "EdgeRows | None":
        """Look for a source and a target heading, or for bare rows of name, name, number."""
        filled = [at for at, row in enumerate(grid.rows) if any(row)]
        for index, top in enumerate(filled[:MAX_TITLE_ROWS]):
            roles = [_role(cell) for cell in grid.rows[top]]
            if "source" in roles and "target" in roles:
                return cls._under_headings(grid, top, roles, filled[index + 1 :])
        return cls._without_headings(grid, filled)

    @classmethod
    def _under_headings(
        cls, grid: Grid, top: int, roles: list[str | None], below: list[int]
    ) -> "EdgeRows | None":
        header = grid.rows[top]
        columns = {role: roles.index(role) for role in HEADINGS if role in roles}
        found = cls(grid, list(header), columns, [at for at in below if grid.rows[at] != header])
        # A matrix may have concepts named "cause" and "effect", but it has no names under them.
        labelled = any(grid.rows[at][0] == header[columns["target"]] for at in below)
        if labelled and not any(map(is_text, found.cells("target"))):
            return None
        for role in columns:
            if roles.count(role) > 1 and role != "type":
                raise FileError(f"{grid.address(top)} has two columns for the {role}.")
        return found

    @classmethod
    def _without_headings(cls, grid: Grid, filled: list[int]) -> "EdgeRows | None":
        """Three columns of name, name and number, perhaps under headings in another language."""
        rows = [grid.rows[at] for at in filled]
        if not rows or len(rows[0]) != 3 or not is_number_like(rows[-1][2]):
            return None
        if not all(row[0] and is_text(row[1]) for row in rows):
            return None
        if is_text(rows[0][2]) and {name for row in rows[1:] for name in row}.isdisjoint(rows[0]):
            notes.warning("%s is read as: source, target, weight.", grid.address(filled[0]))
            filled = filled[1:]
        return cls(grid, [], {"source": 0, "target": 1, "weight": 2}, filled)

    def cells(self, role: str) -> list[str]:
        column = self.columns[role]
        return [self.grid.rows[row][column] for row in self.rows]

    def where(self, role: str | None, at: int) -> str:
        """Name a row's cell, or with no role the row."""
        return self.grid.address(self.rows[at], None if role is None else self.columns[role])

    @cached_property
    def pairs(self) -> list[Pair]:
        """Each row's source and target. A row with no target only names a concept."""
        sources, targets = self._complete("source"), self.cells("target")
        for role, names in (("source", sources), ("target", targets)):
            for name in SHEET_ERRORS.intersection(names):
                raise DataError(f"{self.where(role, names.index(name))}: {name} is not a concept.")
        # Concepts that differ only in case stay apart if each has a row to itself.
        declared = {name for name, target in zip(sources, targets, strict=True) if not target}
        spelling = self._spellings([*sources, *targets], declared)
        return [(spelling[a], spelling[b]) for a, b in zip(sources, targets, strict=True)]

    def by_participant(self, name: str) -> dict[str, list[int]]:
        """Each participant's rows, or all the rows under `name`."""
        if "participant" not in self.columns:
            return {name: list(range(len(self.rows)))}
        cells, groups = self._complete("participant"), defaultdict(list)
        spelling = self._spellings(cells, set())
        for at, who in enumerate(cells):
            groups[spelling[who]].append(at)
        return groups

    def _complete(self, role: str) -> list[str]:
        cells = self.cells(role)
        if "" in cells:
            raise DataError(f"{self.where(role, cells.index(''))}: this edge has no {role}.")
        return cells

    def _spellings(self, names: list[str], exact: set[str]) -> dict[str, str]:
        """A name that is typed again and again is not always typed alike: take its first form."""
        first: dict[str, str] = {}
        spelling = {}
        for name in dict.fromkeys(names):
            usual = first.setdefault(folded(name), name)
            spelling[name] = name if name in exact else usual
            if spelling[name] != name:
                notes.warning("%s: %r is read as %r.", self.grid.place, name, usual)
        return spelling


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


def holds_ratings(edges: EdgeRows, terms: Mapping[str, Shape]) -> bool:
    """Whether it has a column a term, or terms where the weights would be."""
    cells = set(edges.cells("weight") if "weight" in edges.columns else edges.header)
    if "weight" in edges.columns and any(map(is_number_like, cells)):
        return False
    # "NA" alone proves nothing: it is also how R writes a missing weight.
    return not (set(map(_key, terms)) - {"na"}).isdisjoint(map(_key, cells))


def read_votes(edges: EdgeRows, name: str, terms: Mapping[str, Shape]) -> Votes:
    """Each expert's term for each edge. With no column of experts, all the rows are by `name`."""
    known = {_key(term): term for term in terms}
    if "na" in known:
        known.setdefault("no causality", known["na"])
    votes: dict[str, dict[Pair, str | None]] = {}
    for who, rows in edges.by_participant(name).items():
        own = votes[who] = {}
        for at in rows:
            text, where = _vote(edges, edges.rows[at], known)
            if _key(text) not in known and _key(text) not in NO_VOTE:
                raise UnknownNameError(f"{where}: {UnknownNameError.among('term', text, terms)}")
            pair, term = edges.pairs[at], known.get(_key(text))
            if not pair[1]:
                raise DataError(f"{edges.where('target', at)}: this edge has no target.")
            if own.setdefault(pair, term) != term:
                raise DataError(f"{where}: {who} has already given this edge another rating.")
    return votes


def _vote(edges: EdgeRows, row: int, known: Mapping[str, str]) -> tuple[str, str]:
    """The term that a row of the grid gives, and where."""
    grid, header = edges.grid, edges.header
    if (column := edges.columns.get("weight")) is not None:
        return grid.rows[row][column], grid.address(row, column)
    others = {at for role, at in edges.columns.items() if role not in ("low", "high")}
    marked = [
        at
        for at, cell in enumerate(map(folded, grid.rows[row]))
        if header[at]
        and at not in others
        # A mark under another heading is a misspelt term; anything else there is a remark.
        and (cell not in NOT_MARKS if _key(header[at]) in known else cell in MARKS)
    ]
    if len(marked) > 1:
        names = " and ".join(repr(header[at]) for at in marked)
        raise DataError(f"{grid.address(row)} marks {names}. Mark one term for an edge.")
    return header[marked[0]] if marked else "", grid.address(row, *marked)


def _key(term: str) -> str:
    return folded(term).replace("\u2212", "-").replace("\u2013", "-")
