"""Adjacency matrices: a row a source and a column a target, matched by their labels."""

from collections.abc import Callable
from dataclasses import replace
from itertools import dropwhile

import numpy as np
import pyarrow as pa

from mrfcm.cells.sheet import Grid
from mrfcm.errors import DataError, FileError, UnknownNameError
from mrfcm.maps.concepts import folded, matching_key
from mrfcm.maps.edges import Edges
from mrfcm.maps.files.options import ReadOptions
from mrfcm.maps.files.weights import (
    MAX_TITLE_ROWS,
    SHEET_ERRORS,
    centroids,
    is_number_like,
    is_text,
    to_triangles,
)
from mrfcm.maps.map import Map
from mrfcm.maps.uncertainty import Interval, Intervals
from mrfcm.progress import notes

MAX_WRITTEN_CONCEPTS = 5000
LAYOUTS = (
    "Give a square matrix with the concepts' names along the top and down the side, "
    "or the columns source, target and weight."
)

Place = tuple[int, int]  # row, column


class MatrixCells:
    """Where a grid's labels and weights are."""

    def __init__(self, grid: Grid, options: ReadOptions) -> None:
        self.options = options
        self.grid = _with_corner(grid)
        self.cells = cells = self.grid.rows
        filled = [at for at, row in enumerate(cells) if any(row)]
        self.rows = list(dropwhile(self._is_title, filled[:-1])) + filled[-1:]
        body = zip(*(cells[at] for at in self.rows), strict=True)
        self.columns = [at for at, column in enumerate(body) if any(column)]
        self.corner = self._find_corner()

    def is_plausible(self) -> bool:
        """Whether this was meant as a matrix, unlike a page of notes or a list of concepts."""
        if self.corner is not None:
            return True
        inner = [self.cells[row][at] for row in self.rows[1:] for at in self.columns[1:]]
        return len(self.columns) > 2 and sum(map(is_number_like, inner)) > sum(map(is_text, inner))

    def read(self) -> Map:
        if not self.rows:
            raise FileError(f"{self.grid.place} is empty.")
        if self.corner is not None:
            return self._labelled(*self.corner)
        top, *below = self.rows
        header = [self.cells[top][at] for at in self.columns]
        if _mostly_text([self.cells[row][self.columns[0]] for row in below]):
            return self._labelled(top, self.columns[0])
        # Saved without its index, a frame has labels on top only, perhaps just 0, 1, 2.
        counted = header == [str(at) for at in range(len(below))]
        if counted or _mostly_text(header):
            return self._by_position(below, self.columns, list(filter(None, header)))
        body = [self.cells[row][at] for row in self.rows for at in self.columns]
        if all(body) and ("0" in body or "0.0" in body):
            return self._by_position(self.rows, self.columns, None)
        # Where a blank means no edge, a blank row or column is a concept and not a margin.
        widths = self.grid.widths or [1] * len(self.cells)
        rows = [at for at, width in enumerate(widths) if width]
        return self._by_position(rows, list(range(len(self.cells[0]))), None)

    def _is_title(self, row: int) -> bool:
        first, *others = filter(None, self.cells[row])
        # The top row of a map with one concept has one label too, which the next row repeats.
        return not others and is_text(first) and first not in self.cells[row + 1]

    def _find_corner(self) -> Place | None:
        """The cell with the most labels both in its row and below it, if those are most."""
        best, most = None, 0
        tops = {row: [folded(c) for c in self.cells[row]] for row in self.rows[:MAX_TITLE_ROWS]}
        for column in self._possible_label_columns():
            down = {row: folded(self.cells[row][column]) for row in self.rows}
            for row, cells in tops.items():
                across = [cell for at, cell in enumerate(cells) if cell and at != column]
                below = [label for at, label in down.items() if at > row]
                shared = set(across).intersection(below)
                if len(shared) <= most or 2 * len(shared) < min(len(across), len(below)):
                    continue
                first = (row, column) == (self.rows[0], self.columns[0])
                if any(map(is_text, shared)) or (first and _numbered(cells[column], across, below)):
                    best, most = (row, column), len(shared)
        return best

    def _possible_label_columns(self) -> list[int]:
        """The first column, and a few others that have text in the middle of the table."""
        if not self.rows:
            return []
        middle = self.cells[self.rows[len(self.rows) // 2]]
        return [self.columns[0], *[at for at in self.columns[1:] if is_text(middle[at])][:5]]

    def _labelled(self, top: int, side: int) -> Map:
        down = {(at, side): self.cells[at][side] for at in self.rows if at > top}
        across = {(top, at): self.cells[top][at] for at in self.columns if at != side}
        key = matching_key(across.values(), down.values())
        sources = self._labels(down, key)
        # Columns to the left of the labels number or group the rows, unless they are concepts.
        across = {at: text for at, text in across.items() if at[1] > side or key(text) in sources}
        targets = self._labels(across, key)
        lone_rows = [text for text in down.values() if text and key(text) not in targets]
        lone_columns = [text for text in across.values() if text and key(text) not in sources]
        for place, text in down.items():
            if key(text) not in targets:
                line = [self.cells[place[0]][column] for _, column in targets.values()]
                self._leave_out(place, line, ("row", "column"), lone_columns)
        for place, text in across.items():
            if key(text) not in sources:
                line = [self.cells[row][place[1]] for row, _ in sources.values()]
                self._leave_out(place, line, ("column", "row"), lone_rows)
        labels = [label for label in targets if label in sources]
        if not labels:
            raise FileError(f"{self.grid.place} holds no map. {LAYOUTS}")
        rows, columns = [sources[k][0] for k in labels], [targets[k][1] for k in labels]
        return self._map(rows, columns, [self.cells[top][at] for at in columns])

    def _labels(self, texts: dict[Place, str], key: Callable[[str], str]) -> dict[str, Place]:
        labels: dict[str, Place] = {}
        for place, text in texts.items():
            if text in SHEET_ERRORS:
                raise DataError(f"{self.grid.address(*place)}: {text} is not a concept.")
            if text and labels.setdefault(key(text), place) != place:
                raise DataError(
                    f"{self.grid.address(*place)}: {text!r} is there twice. "
                    "Give each concept its own name."
                )
        return labels

    def _leave_out(
        self, place: Place, line: list[str], kinds: tuple[str, str], unmatched: list[str]
    ) -> None:
        """A row or column with no partner may hold remarks or flags, but no numbers."""
        label, where = self.cells[place[0]][place[1]], self.grid.address(*place)
        kind, other = kinds
        words = set(map(folded, self.options.words))
        if folded(label) in map(folded, self.options.ignore):
            return
        if not any(is_number_like(cell) or folded(cell) in words for cell in line):
            notes.warning("%s: the %s %r is left out: it has no weights.", where, kind, label)
        elif not label:
            raise DataError(f"{where}: this {kind} has numbers but no label.")
        elif unmatched:
            advice = UnknownNameError.among(other, label, unmatched)
            raise UnknownNameError(f"{where}: rows and columns must have the same labels. {advice}")
        else:
            raise DataError(
                f"{where}: the {kind} {label!r} has numbers, but there is no {other} of that name. "
                f"Add the {other} if it is a concept, or delete the {kind}."
            )

    def _by_position(self, rows: list[int], columns: list[int], names: list[str] | None) -> Map:
        """With no labels down the side, the rows can only be in the order of the columns."""
        if not len(rows) == len(columns) == len(names or columns):
            raise FileError(
                f"{self.grid.place} has {len(rows)} rows of {len(columns)} cells, and no labels "
                f"that match rows to columns. {LAYOUTS}"
            )
        return self._map(rows, columns, names)

    def _map(self, rows: list[int], columns: list[int], names: list[str] | None) -> Map:
        self._refuse_cut_rows(rows, columns)
        size = len(rows)

        def where(at: int) -> str:
            row, column = divmod(at, size)
            edge = f" (from {names[row]!r} to {names[column]!r})" if names else ""
            return self.grid.address(rows[row], columns[column]) + edge

        cells = [self.cells[row][column] for row in rows for column in columns]
        corners = to_triangles(cells, where, self.options)
        m = Map(Edges.of(centroids(corners).reshape(size, size)), names)
        triangles = [
            Interval(m.concepts[at // size], m.concepts[at % size], low, high, mode)
            for at in np.flatnonzero(corners[0] < corners[2]).tolist()
            for low, mode, high in [corners[:, at].tolist()]
        ]
        return m.replace(spread=Intervals(triangles)) if triangles else m

    def _refuse_cut_rows(self, rows: list[int], columns: list[int]) -> None:
        """Blank cells may be dropped from a row's end; in a file with none, a cell was lost."""
        widths = self.grid.widths
        if widths is None or not (short := [row for row in rows if widths[row] <= columns[-1]]):
            return
        if all(self.cells[row][at] for row in rows for at in columns if at < widths[row]):
            raise FileError(f"{self.grid.address(short[0])} has too few cells.")


def _with_corner(grid: Grid) -> Grid:
    """R's write.table leaves out the corner cell, which shifts the top labels left."""
    if len(grid.rows) < 2 or grid.rows[0][-1] or not is_text(grid.rows[0][0]):
        return grid
    top, *below = grid.rows
    if set(top[:-1]) != {row[0] for row in below if any(row)}:
        return grid
    return replace(grid, rows=[["", *top[:-1]], *below])


def _mostly_text(cells: list[str]) -> bool:
    return 2 * sum(map(is_text, cells)) > len(cells)


def _numbered(corner: str, across: list[str], below: list[str]) -> bool:
    """Whether these are labels such as 1, 2, 3, rather than weights that happen to match."""
    distinct = len(set(across)) == len(across) and all(below) and all(map(str.isdigit, across))
    return distinct and (len(across) > 2 or (len(across) == 2 and not is_number_like(corner)))


def matrix_table(m: Map) -> pa.Table:
    """The table to write: an empty corner, and the labels along the top and down the side."""
    if len(m.concepts) > MAX_WRITTEN_CONCEPTS:
        raise FileError(
            f"A matrix of more than {MAX_WRITTEN_CONCEPTS:,} concepts is too large to write. "
            "Write an edge list or .json instead."
        )
    dense = m.weights if isinstance(m.weights, np.ndarray) else m.weights.toarray()
    columns = [pa.array(m.concepts), *map(pa.array, dense.T.copy())]
    return pa.Table.from_arrays(columns, names=["", *m.concepts])
