"""Edge lists, and tables of ratings."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Floats
from mrfcm.cells.sheet import Grid
from mrfcm.errors import DataError, UnknownNameError, setting
from mrfcm.maps.concepts import Positions, folded
from mrfcm.maps.edges import Pair, edges_from, matrix_from
from mrfcm.maps.files.columns import (
    NO_SIGN,
    Column,
    account_for,
    assign_roles,
    attributes,
    role_of,
    sign_of,
)
from mrfcm.maps.files.options import ReadOptions, naming
from mrfcm.maps.files.weights import (
    MARKS,
    MAX_TITLE_ROWS,
    NO_EDGE,
    NOT_MARKS,
    SHEET_ERRORS,
    centroids,
    is_number_like,
    is_text,
    to_triangles,
    to_values,
    to_weights,
)
from mrfcm.maps.fuzzy import Shape, Votes
from mrfcm.maps.map import Map
from mrfcm.maps.record import Drawing, Fields, edge_records
from mrfcm.maps.uncertainty import Interval, Intervals
from mrfcm.progress import notes

Numbers = dict[str, Floats]  # by role: weight, and perhaps low, mode, high and confidence

NO_VOTE = frozenset(["unsure", *NO_EDGE])


@dataclass(frozen=True)
class EdgeRows:
    """Where a grid's edges are. Its methods count rows from the first edge."""

    grid: Grid
    options: ReadOptions
    columns: list[Column]
    roles: dict[str, Column]
    rows: list[int]

    @classmethod
    def under_headings(cls, grid: Grid, options: ReadOptions) -> "EdgeRows | None":
        """Look for a source and a target heading."""
        filled = [at for at, row in enumerate(grid.rows) if any(row)]
        for index, top in enumerate(filled[:MAX_TITLE_ROWS]):
            header = grid.rows[top]
            known = {cell: role_of(cell, options) for cell in set(header) if is_text(cell)}
            roles = [known.get(cell) for cell in header]
            if "source" not in roles or "target" not in roles:
                continue
            rows = [at for at in filled[index + 1 :] if grid.rows[at] != header]
            columns = [
                Column(at, heading, roles[at], [grid.rows[row][at] for row in rows])
                for at, heading in enumerate(header)
            ]
            # A matrix may have concepts named "cause" and "effect", but it has no names under them.
            target = columns[roles.index("target")]
            if target.heading in columns[0].cells and not any(map(is_text, target.cells)):
                return None
            found = assign_roles(columns, options, grid.address(top))
            return cls(grid, options, columns, found, rows)
        return None

    @classmethod
    def without_headings(cls, grid: Grid, options: ReadOptions) -> "EdgeRows | None":
        """Three columns of name, name and number, perhaps under headings in another language."""
        filled = [at for at, row in enumerate(grid.rows) if any(row)]
        rows = [grid.rows[at] for at in filled]
        if not rows or len(rows[0]) != 3 or not is_number_like(rows[-1][2]):
            return None
        if not all(row[0] and is_text(row[1]) for row in rows):
            return None
        if is_text(rows[0][2]) and {name for row in rows[1:] for name in row}.isdisjoint(rows[0]):
            notes.warning("%s is read as: source, target, weight.", grid.address(filled[0]))
            filled, rows = filled[1:], rows[1:]
        roles = {
            role: Column(at, "", role, [row[at] for row in rows])
            for at, role in enumerate(("source", "target", "weight"))
        }
        return cls(grid, options, list(roles.values()), roles, filled)

    @property
    def header(self) -> list[str]:
        return [each.heading for each in self.columns]

    def refuse_if_unfilled(self) -> None:
        """A matrix of zeros is a map, but a list of edges with no weight at all is only a form."""
        if "weight" in self.roles and self.options.unset is None and not any(self.cells("weight")):
            for at in (at for at, target in enumerate(self.cells("target")) if target):
                raise self.lacking("weight", at)

    def lacking(self, role: str, at: int) -> DataError:
        return DataError(
            f"{self.where(role, at)}: this edge has no {role}. "
            f"Write one, or give all such edges one, as in {setting('unset', 0.5)}."
        )

    def cells(self, role: str) -> list[str]:
        return self.roles[role].cells

    def account_for(self, columns: list[Column]) -> None:
        def where(at: int, column: int) -> str:
            return self.grid.address(self.rows[at], column)

        account_for(columns, self.roles, self.options, self.grid.place, where)

    def attributes(self) -> dict[str, dict[str, str]]:
        """For each column that describes the participants, each one's value."""
        return {
            column.heading: {
                who: max(column.cells[at] for at in rows) for who, rows in self.people.items()
            }
            for column in attributes(self.columns, self.roles)
        }

    def where(self, role: str | None, at: int) -> str:
        """Name a row's cell, or with no role the row."""
        return self.grid.address(self.rows[at], None if role is None else self.roles[role].at)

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
        return self.people if "participant" in self.roles else {name: list(range(len(self.rows)))}

    @cached_property
    def people(self) -> dict[str, list[int]]:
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
    """Each participant's map, or the one map under `name`. Bare headings hold none."""
    if "weight" not in edges.roles and "low" not in edges.roles:
        missing = UnknownNameError.among("column", "weight", filter(None, edges.header))
        raise UnknownNameError(
            f"{edges.grid.place}: {missing} Name it, as in {naming('weight', edges.header[-1])}."
        )
    if not edges.rows:
        return {}
    edges.account_for(edges.columns)
    people = edges.by_participant(name)
    numbers = _numbers(edges, list(people.values()))
    if "notes" in edges.roles and any(edges.cells("notes")):
        heading = edges.roles["notes"].heading
        notes.info("%s: the column %r is kept as the edges' notes.", edges.grid.place, heading)
    return {who: _map(edges, rows, numbers) for who, rows in people.items()}


def _numbers(edges: EdgeRows, people: list[list[int]]) -> Numbers:
    roles = [role for role in ("weight", "low", "mode", "high") if role in edges.roles]
    unset = _unset_rows(edges, roles, people)
    numbers = {}
    for role in roles:
        cells, where = edges.cells(role), partial(edges.where, role)
        if roles == ["weight"]:
            corners = to_triangles(cells, where, edges.options)
            numbers["weight"] = centroids(corners)
            if (corners[0] < corners[2]).any():
                numbers |= dict(zip(("low", "mode", "high"), corners, strict=True))
        else:
            numbers[role] = to_weights(cells, where, edges.options)
    if "low" in numbers:
        corners = np.array([numbers[role] for role in ("low", "mode", "high") if role in numbers])
        numbers.setdefault("weight", centroids(corners) if "mode" in numbers else corners.mean(0))
        for role in ("mode", "weight") if "mode" in numbers else ("weight",):
            if (wrong := (corners[0] > numbers[role]) | (numbers[role] > corners[-1])).any():
                where_low = edges.where("low", int(wrong.argmax()))
                raise DataError(f"{where_low}: low, {role} and high must be in that order.")
    for column in numbers.values():
        column[unset] = edges.options.unset or 0
    if "sign" in edges.roles:
        numbers = _signed(edges, numbers)
    if "confidence" in edges.roles and any(cells := edges.cells("confidence")):
        numbers["confidence"] = np.nan_to_num(to_values(cells, partial(edges.where, "confidence")))
    return numbers


def _unset_rows(edges: EdgeRows, roles: Sequence[str], people: list[list[int]]) -> list[int]:
    """The edges that are to take the weight `unset`. A template with no weight at all is blank."""
    filled = np.array([[bool(cell) for cell in edges.cells(role)] for role in roles])
    has_target = np.array([bool(target) for _, target in edges.pairs])
    for at in np.flatnonzero(filled.any(axis=0) & ~has_target)[:1]:
        raise DataError(f"{edges.where('target', at)}: this edge has no target.")
    lacking = has_target & ~filled.all(axis=0)
    if edges.options.unset is not None:
        unset = lacking & ~filled.any(axis=0)
    else:
        unset = np.zeros_like(lacking)
        for rows in people:
            lacking[rows] &= filled[:, rows].any()
    for at in np.flatnonzero(lacking & ~unset)[:1]:
        raise edges.lacking(roles[int(filled[:, at].argmin())], at)
    return list(np.flatnonzero(unset))


def _signed(edges: EdgeRows, numbers: Numbers) -> Numbers:
    """A column of signs says what a column of strengths leaves out."""
    weights, signs = numbers["weight"], {cell: sign_of(cell) for cell in set(edges.cells("sign"))}
    turned = np.zeros(len(weights), bool)
    for at, cell in enumerate(edges.cells("sign")):
        sign, where = signs[cell], partial(edges.where, "sign", at)
        if sign is None and weights[at] > 0 and folded(cell) not in NO_SIGN:
            raise DataError(f"{where()}: {cell!r} is not a sign. Write + or -.")
        if sign == 1 and weights[at] < 0:
            raise DataError(f"{where()}: the sign is {cell}, but the weight is negative.")
        turned[at] = sign == -1 and weights[at] > 0
    mirror = {"low": "high", "high": "low"}
    return {
        role: np.where(turned, -numbers[mirror.get(role, role)], column)
        for role, column in numbers.items()
    }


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
        low, mode, high = values["low"], values.get("mode", {}), values["high"]
        spread = Intervals([Interval(*at, low[at], high[at], mode.get(at)) for at in first_rows])
    if "confidence" in values:
        sure = matrix_from(values["confidence"], positions)
    remarks: dict[str, dict[str, Fields]] = {}
    for (source, target), at in first_rows.items() if "notes" in edges.roles else ():
        if text := edges.cells("notes")[at]:
            remarks.setdefault(source, {})[target] = {"notes": text}
    weights = edges_from(values["weight"], positions)
    drawing = Drawing(edges=remarks) if remarks else None
    return Map(weights, concepts, spread=spread, confidence=sure, drawing=drawing)


def edge_table(m: Map) -> pa.Table:
    """The table to write. A row with no target names a concept that would otherwise be lost."""
    rows = {
        (edge.source, edge.target): {"weight": edge.weight, "confidence": edge.confidence}
        for edge in edge_records(m)
    }
    names = ["weight"] if m.confidence is None else ["weight", "confidence"]
    if isinstance(m.spread, Intervals):
        peaked = any(edge.mode is not None for edge in m.spread.edges)
        names += ["low", "mode", "high"] if peaked else ["low", "high"]
        for row in rows.values():
            row["low"] = row["mode"] = row["high"] = row["weight"]
        for edge in m.spread.edges:
            row = rows.setdefault((edge.source, edge.target), {"weight": 0.0})
            row["low"], row["high"] = edge.low, edge.high
            row["mode"] = row["weight"] if edge.mode is None else edge.mode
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
    cells = set(edges.cells("weight") if "weight" in edges.roles else edges.header)
    if "weight" in edges.roles and (edges.options.words or any(map(is_number_like, cells))):
        return False
    # "NA" alone proves nothing: it is also how R writes a missing weight.
    return not (set(map(_key, terms)) - {"na"}).isdisjoint(map(_key, cells))


def read_votes(edges: EdgeRows, name: str, terms: Mapping[str, Shape]) -> Votes:
    """Each expert's term for each edge. With no column of experts, all the rows are by `name`."""
    known = {_key(term): term for term in terms}
    if "na" in known:
        known.setdefault("no causality", known["na"])
    _account_for_ratings(edges, known)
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


def _account_for_ratings(edges: EdgeRows, known: Mapping[str, str]) -> None:
    """Ratings have no use for signs, ranges, confidence or notes."""

    def holds_marks(column: Column) -> bool:
        is_marked = set(map(folded, column.cells)) <= MARKS | NOT_MARKS
        return "weight" not in edges.roles and (is_marked or _key(column.heading) in known)

    for at, cell in enumerate(edges.cells("sign") if "sign" in edges.roles else ()):
        if sign_of(cell) == -1 and not _key(_vote(edges, edges.rows[at], known)[0]).startswith("-"):
            raise DataError(f"{edges.where('sign', at)}: put the sign in the term, as in -H.")
    edges.account_for([each for each in edges.columns if not holds_marks(each)])
    for role, column in edges.roles.items():
        is_used = role in ("source", "target", "weight", "participant", "sign")
        if not is_used and any(column.cells) and not holds_marks(column):
            notes.warning("%s: the column %r is left out.", edges.grid.place, column.heading)


def _vote(edges: EdgeRows, row: int, known: Mapping[str, str]) -> tuple[str, str]:
    """The term that a row of the grid gives, and where."""
    grid, header = edges.grid, edges.header
    if (column := edges.roles.get("weight")) is not None:
        return grid.rows[row][column.at], grid.address(row, column.at)
    others = {each.at for role, each in edges.roles.items() if role not in ("low", "mode", "high")}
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
