"""Finding the columns of a table that has a row an edge."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from mrfcm.cells.grid import Grid
from mrfcm.errors import DataError, FileError
from mrfcm.maps.edges import Pair
from mrfcm.maps.files.weights import MOST_TITLE_ROWS, SHEET_ERRORS, is_number_like, is_text
from mrfcm.maps.names import folded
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
        for index, top in enumerate(filled[:MOST_TITLE_ROWS]):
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
