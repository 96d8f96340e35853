"""Tables with a row an edge: weights, interval weights, or linguistic ratings."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Floats
from mrfcm.cells.grid import Grid
from mrfcm.errors import DataError, FileError, UnknownNameError
from mrfcm.maps.edges import Pair, matrix_from
from mrfcm.maps.files.weights import (
    MOST_TITLE_ROWS,
    NO_EDGE,
    is_number_like,
    is_text,
    to_values,
    to_weights,
)
from mrfcm.maps.fuzzy import Shape
from mrfcm.maps.map import Map
from mrfcm.maps.names import plain
from mrfcm.maps.record import edge_records
from mrfcm.maps.spread import Interval, Intervals
from mrfcm.progress import notes

HEADINGS = {
    "source": ("source", "from", "cause", "origin", "src"),
    "target": ("target", "to", "effect", "destination", "dst"),
    "weight": ("weight", "value", "influence", "strength", "rating", "term"),
    "low": ("low", "lower", "min"),
    "high": ("high", "upper", "max"),
    "confidence": ("confidence",),
    "participant": ("participant", "expert", "respondent"),
}
_ROLES = {word: role for role, words in HEADINGS.items() for word in words}
NO_VOTE = frozenset(["unsure", *NO_EDGE])
NOT_MARKED = frozenset(["0", "0.0", "false", "no", *NO_EDGE])

Votes = dict[str, dict[Pair, str | None]]


@dataclass(frozen=True)
class EdgeList:
    """Where a grid's edges are."""

    grid: Grid
    header: list[str]
    columns: dict[str, int]
    """The column that plays each role of `HEADINGS`."""
    rows: list[int]

    @classmethod
    def find(cls, grid: Grid) -> "EdgeList | None":
        """Look for a source and a target heading, or for bare rows of name, name, number."""
        filled = [at for at, row in enumerate(grid.rows) if any(row)]
        for index, top in enumerate(filled[:MOST_TITLE_ROWS]):
            header = list(grid.rows[top])
            roles = [_ROLES.get(plain(cell).casefold()) for cell in header]
            if "source" in roles and "target" in roles:
                rows = [at for at in filled[index + 1 :] if list(grid.rows[at]) != header]
                columns = {role: roles.index(role) for role in HEADINGS if role in roles}
                # A matrix may have concepts named "cause" and "effect", but no names under them.
                under = {grid.rows[at][columns["target"]] for at in rows[:100]} - NO_EDGE
                labels = {row[0] for row in grid.rows[top + 1 :]}
                if header[columns["target"]] in labels and all(map(is_number_like, under)):
                    return None
                for role in columns:
                    if roles.count(role) > 1:
                        raise FileError(f"{grid.address(top)} has two columns for the {role}.")
                return cls(grid, header, columns, rows)
        return cls._without_headings(grid, filled)

    @classmethod
    def _without_headings(cls, grid: Grid, filled: list[int]) -> "EdgeList | None":
        """Three columns of name, name and number, perhaps under headings in another language."""
        rows = [grid.rows[at] for at in filled]
        if not rows or len(rows[0]) != 3 or not all(row[0] and is_text(row[1]) for row in rows):
            return None
        names = {name for row in rows[1:] for name in row[:2]}
        if is_text(rows[0][2]) and names and names.isdisjoint(rows[0]):
            notes.warning(
                "%s is read as headings: source, target, weight.", grid.address(filled[0])
            )
            filled = filled[1:]
        columns = {"source": 0, "target": 1, "weight": 2}
        return cls(grid, [], columns, filled) if is_number_like(rows[-1][2]) else None

    def holds_ratings(self, terms: Mapping[str, Shape]) -> bool:
        """Whether it has a column a term, or terms where the weights would be."""
        cells = self._cells("weight") if "weight" in self.columns else self.header
        return not {_folded(term) for term in terms}.isdisjoint(
            {_folded(cell) for cell in set(cells)} - {"na"}
        ) and not ("weight" in self.columns and any(map(is_number_like, cells)))

    def maps(self, name: str) -> dict[str, Map]:
        """Each participant's map, or the one map under `name`."""
        bounded = {"low", "high"} <= self.columns.keys()
        if "weight" not in self.columns and not bounded:
            raise UnknownNameError.among(
                "column", "weight", filter(None, self.header), self.grid.place
            )
        if not self.rows:
            raise FileError(f"{self.grid.place} has no edges.")
        low, high = (
            self._weights(role) for role in (("low", "high") if bounded else ["weight"] * 2)
        )
        weights = (
            self._weights("weight") if bounded and "weight" in self.columns else (low + high) / 2
        )
        sure = np.full(len(weights), np.nan)
        if "confidence" in self.columns:
            sure = to_values(self._cells("confidence"), lambda at: self._where(at, "confidence"))
        for at in np.flatnonzero((low > weights) | (weights > high))[:1]:
            raise DataError(
                f"{self._where(at, 'low')}: low, weight and high must be in that order."
            )
        values = np.column_stack([weights, low, high, np.nan_to_num(sure)])
        return {
            who: self._map(rows, values, bounded, not np.isnan(sure[rows]).all())
            for who, rows in self._by_participant(name).items()
        }

    def votes(self, name: str, terms: Mapping[str, Shape]) -> Votes:
        """Each expert's term for each edge, from a column of terms or a marked column a term."""
        known = {_folded(term): term for term in terms}
        if "na" in known:
            known.setdefault("no causality", known["na"])
        votes: Votes = {}
        for who, rows in self._by_participant(name).items():
            own = votes[who] = {}
            for at in rows:
                text, where = self._vote(at)
                if _folded(text) not in known and _folded(text) not in NO_VOTE:
                    raise UnknownNameError(
                        f"{where}: {UnknownNameError.among('term', text, terms)}"
                    )
                pair, term = self._pair(at), known.get(_folded(text))
                if not pair[1] or own.setdefault(pair, term) != term:
                    raise DataError(f"{where}: this edge has no target, or is rated twice.")
        return votes

    def _vote(self, at: int) -> tuple[str, str]:
        """The term that a row gives, and where."""
        if "weight" in self.columns:
            return self._cell(at, "weight"), self._where(at, "weight")
        row = self.rows[at]
        marked = [
            column
            for column, cell in enumerate(self.grid.rows[row])
            if cell.casefold() not in NOT_MARKED
            and column not in self.columns.values()
            and self.header[column]
        ]
        if len(marked) > 1:
            names = " and ".join(repr(self.header[column]) for column in marked)
            raise DataError(f"{self.grid.address(row)} marks {names}. Mark one term for an edge.")
        return self.header[marked[0]] if marked else "", self.grid.address(row, *marked)

    def _map(self, rows: list[int], values: Floats, bounded: bool, rated: bool) -> Map:
        first_row: dict[Pair, int] = {}
        pairs = [self._pair(at) for at in rows]
        for at, pair in zip(rows, pairs, strict=True):
            if not pair[1]:
                if values[at].any():
                    raise DataError(f"{self._where(at, 'target')}: this weight has no target.")
            elif not self._cell(at, "weight" if "weight" in self.columns else "low"):
                raise DataError(f"{self.grid.address(self.rows[at])}: this edge has no weight.")
            elif (first := first_row.setdefault(pair, at)) != at and any(
                values[first] != values[at]
            ):
                raise DataError(
                    f"{self.grid.address(self.rows[at])}: the edge from {pair[0]!r} to {pair[1]!r} "
                    "is there twice, with different weights."
                )
        # Sources first: with a row for each concept that has no edge out, the order survives.
        concepts = dict.fromkeys(pair[end] for end in (0, 1) for pair in pairs if pair[end])
        weights, low, high, sure = (
            dict(zip(first_row, column, strict=True))
            for column in values[list(first_row.values())].T.tolist()
        )
        m = Map.from_edges(weights, concepts)
        spread = (
            Intervals([Interval(*at, low[at], high[at]) for at in weights]) if bounded else None
        )
        return m.replace(spread=spread, confidence=matrix_from(sure, m.position) if rated else None)

    def _by_participant(self, name: str) -> dict[str, list[int]]:
        if "participant" not in self.columns:
            return {name: list(range(len(self.rows)))}
        groups = defaultdict(list)
        for at, who in enumerate(self._cells("participant")):
            if not who:
                raise DataError(f"{self._where(at, 'participant')}: the participant is missing.")
            groups[who].append(at)
        return groups

    def _pair(self, at: int) -> Pair:
        if not (source := self._cell(at, "source")):
            raise DataError(f"{self._where(at, 'source')}: this edge has no source.")
        return source, self._cell(at, "target")

    def _weights(self, role: str) -> Floats:
        return to_weights(self._cells(role), lambda at: self._where(at, role))

    def _cell(self, at: int, role: str) -> str:
        return self.grid.rows[self.rows[at]][self.columns[role]]

    def _cells(self, role: str) -> list[str]:
        return [self.grid.rows[row][self.columns[role]] for row in self.rows]

    def _where(self, at: int, role: str) -> str:
        return self.grid.address(self.rows[at], self.columns[role])


def _folded(term: str) -> str:
    return plain(term).casefold().replace("\u2212", "-").replace("\u2013", "-")


def edge_table(m: Map) -> pa.Table:
    """The table to write. A concept with no edge out has a row with no target."""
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
    rows |= {(name, ""): {} for name in m.concepts if name not in sources}
    pairs = sorted(rows, key=lambda pair: m.position(pair[0]))
    columns = {name: pa.array([rows[at].get(name) for at in pairs], pa.float64()) for name in names}
    return pa.table(
        {"source": [at[0] for at in pairs], "target": [at[1] for at in pairs]} | columns
    )
