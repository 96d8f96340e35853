"""Finding the maps in a file or folder."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mrfcm.cells.read import (
    PARQUET_SUFFIXES,
    TEXT_SUFFIXES,
    WORKBOOK_SUFFIXES,
    read_grids,
    stem_of,
    suffix_of,
)
from mrfcm.cells.sheet import Grid
from mrfcm.errors import DataError, FileError, InputError, UnknownNameError, setting
from mrfcm.maps.concepts import folded, listed
from mrfcm.maps.files.columns import refuse_pooling
from mrfcm.maps.files.documents import read_document
from mrfcm.maps.files.edge_list import EdgeRows, holds_ratings, read_maps, read_votes
from mrfcm.maps.files.matrix import MatrixCells
from mrfcm.maps.files.nodes import Nodes, header_row
from mrfcm.maps.files.options import DEFAULTS, ReadOptions
from mrfcm.maps.files.weights import MAX_TITLE_ROWS, is_text
from mrfcm.maps.fuzzy import TERMS, Fuzzy, Shape, Votes
from mrfcm.maps.map import Map
from mrfcm.progress import counted_notes, notes

DOCUMENT_SUFFIXES = (".json", ".mmp", ".xml", ".graphml")
GRID_SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES)

Layouts = dict[str, EdgeRows | MatrixCells]


@dataclass(frozen=True)
class Contents:
    """The maps of a file or folder, and what else is there."""

    maps: dict[str, Map]
    sheets: list[Grid] = field(default_factory=list)
    """Those that hold neither a map nor its nodes."""
    attributes: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each column of an edge list that describes the participants, each one's value."""

    def maps_alone(self) -> dict[str, Map]:
        leave_out(self.sheets)
        return self.maps


@counted_notes()
def read(
    source: str | os.PathLike[str], sheet: str | None = None, options: ReadOptions = DEFAULTS
) -> Map:
    """The one map in a file, or the one on a sheet or by a participant."""
    path = _existing_file(source)
    if suffix_of(path) in DOCUMENT_SUFFIXES:
        if sheet is not None:
            raise FileError(f"{path} holds one map and has no sheets.")
        return read_document(path, options)
    layouts, others = _layouts(path, options, sheet)
    if sheet is None and _are_ratings(layouts, TERMS):
        leave_out(others)
        return Fuzzy(TERMS).group_map(_votes(layouts, TERMS))
    if sheet is None:
        _refuse_several(path, list(layouts))
    contents = _contents(layouts, others, options, is_whole=sheet is None)
    maps = contents.maps_alone() if sheet is None else contents.maps
    if sheet is not None and sheet not in maps and sheet not in layouts:
        raise UnknownNameError.among("sheet", sheet, maps, path.name)
    if sheet not in maps:
        _refuse_several(path, list(maps))
    only = next(iter(layouts.values()))
    if not maps:
        raise FileError(f"{only.grid.place} has no edges.")
    if isinstance(only, EdgeRows):
        only.refuse_if_unfilled()
    return maps[sheet] if sheet in maps else next(iter(maps.values()))


@counted_notes()
def read_many(
    paths: Iterable[Path], options: ReadOptions = DEFAULTS, out: Path | None = None
) -> dict[str, Map]:
    """The maps of several files and folders. A file with one map gives it the file's name.

    `out` is where their combination goes, which must not be among the participants' files.
    """
    return read_contents(
        [file for path in paths for file in map_files(path, out)], options
    ).maps_alone()


@counted_notes()
def read_contents(files: Sequence[Path], options: ReadOptions) -> Contents:
    if len({path.resolve() for path in files}) < len(files):
        raise FileError("A file is named twice. To give it more say, raise its credibility.")
    stems, whole = [stem_of(path) for path in files], Contents({})
    for path, stem in zip(files, stems, strict=True):
        if suffix_of(_existing_file(path)) in DOCUMENT_SUFFIXES:
            own = Contents({stem: read_document(path, options)})
        else:
            layouts, others = _layouts(path, options)
            only = next(iter(layouts.values()))
            if len(files) == len(layouts) == 1 and isinstance(only, EdgeRows):
                refuse_pooling(only.columns, only.roles, options, only.grid.place)
            own = _contents(layouts, others, options, is_whole=True)
        file = stem if stems.count(stem) == 1 else str(path)
        names = {
            name: name if len(files) == 1 else file if len(own.maps) == 1 else f"{file}/{name}"
            for name in own.maps
        }
        whole.maps.update({names[name]: m for name, m in own.maps.items()})
        whole.sheets.extend(own.sheets)
        for heading, values in own.attributes.items():
            whole.attributes.setdefault(heading, {}).update({names[k]: values[k] for k in values})
    if not whole.maps:
        raise FileError(f"There are no edges in {listed(map(str, files))}.")
    return whole


@counted_notes()
def read_ratings(source: str | os.PathLike[str], terms: Mapping[str, Shape]) -> Votes:
    layouts, others = _layouts(_existing_file(source), DEFAULTS)
    leave_out(others)
    return _votes(layouts, terms)


def map_files(path: Path, out: Path | None = None) -> list[Path]:
    """The file itself, or those of a folder that may hold a map."""
    if not path.is_dir():
        return [path]
    suffixes = {*DOCUMENT_SUFFIXES, *GRID_SUFFIXES} - {".txt"}
    # Names that start with "." or "~" are the lock files and side files of other programs.
    files = [
        file
        for file in sorted(path.iterdir())
        if file.is_file() and suffix_of(file) in suffixes and file.name[0] not in ".~"
    ]
    if not files:
        raise FileError(f"{path} holds no map files.")
    if out is not None and out.resolve().parent == path.resolve():
        raise FileError(f"Write the combined map outside {path}, or it will be read as a map too.")
    return files


def _existing_file(source: str | os.PathLike[str]) -> Path:
    path = Path(source)
    if not path.is_file():
        raise FileError(
            f"{path} is a folder. Name a file." if path.is_dir() else f"No file {path}."
        )
    if suffix_of(path) not in (*DOCUMENT_SUFFIXES, *GRID_SUFFIXES):
        raise FileError(f"Cannot read {path} as a map: use .csv, .xlsx, .mmp, .graphml or .json.")
    return path


def _layouts(
    path: Path, options: ReadOptions, sheet: str | None = None
) -> tuple[Layouts, list[Grid]]:
    """The layout of each sheet that holds a map, or of the chosen one, and the other sheets."""
    grids = read_grids(path)
    if sheet is not None and sheet not in grids and len(grids) > 1:
        raise UnknownNameError.among("sheet", sheet, grids, path.name)
    chosen = {sheet: grids[sheet]} if sheet in grids else grids
    layouts: Layouts = {}
    for name, grid in chosen.items():
        if layout := _layout(grid, options, grids if len(chosen) > 1 else None):
            layouts[name] = layout
    if not layouts:
        raise FileError(f"No sheet of {path} holds a matrix or an edge list.")
    others = [grid for name, grid in chosen.items() if name not in layouts]
    for grid in (grid for name, grid in grids.items() if name not in chosen):
        # A sheet that was not asked for may list the nodes, and its faults are of no account.
        with suppress(InputError):
            if header_row(grid, options) is not None and not _layout(grid, options, grids):
                others.append(grid)
    return layouts, others


def _layout(
    grid: Grid, options: ReadOptions, sheets: Iterable[str] | None
) -> EdgeRows | MatrixCells | None:
    """How a grid holds its map. One among the `sheets` of a workbook may hold none."""
    if edges := EdgeRows.under_headings(grid, options):
        _check_headings(grid, options)
        return edges
    matrix = MatrixCells(grid, options)
    if sheets and matrix.corner is None and _is_a_list(grid, sheets, options):
        return None
    if matrix.corner is None and (not sheets or matrix.is_plausible()):
        _check_headings(grid, options)
    bare = EdgeRows.without_headings(grid, options)
    return bare or (matrix if not sheets or matrix.is_plausible() else None)


def _is_a_list(grid: Grid, sheets: Iterable[str], options: ReadOptions) -> bool:
    """Whether a sheet lists concepts or people, though it may have the shape of a map."""
    names = set(map(folded, sheets))
    people = sum(not names.isdisjoint(map(folded, row)) for row in grid.rows)
    if 2 * people > len(grid.rows):
        return True
    top = header_row(grid, options)
    if top is None:
        return False
    # A matrix may have such a word among its labels too, but it is about as wide as it is long.
    rows = [row for row in grid.rows[top + 1 :] if any(row)]
    inner = [cell for row in rows for cell in row[1:]]
    is_square = abs(len(rows) - sum(map(bool, grid.rows[top]))) <= 1
    return any(map(is_text, inner)) or not (is_square and any(inner))


def _check_headings(grid: Grid, options: ReadOptions) -> None:
    texts = [cell for row in grid.rows[:MAX_TITLE_ROWS] for cell in row if cell]
    for role, heading in options.columns.items():
        if role != "label" and folded(heading) not in map(folded, texts):
            raise UnknownNameError.among("column", heading, dict.fromkeys(texts), grid.place)


def leave_out(sheets: list[Grid]) -> None:
    for grid in sheets:
        notes.warning("%s holds no map and is left out.", grid.place)


def _are_ratings(layouts: Layouts, terms: Mapping[str, Shape]) -> bool:
    return any(
        isinstance(each, EdgeRows) and holds_ratings(each, terms) for each in layouts.values()
    )


def _votes(layouts: Layouts, terms: Mapping[str, Shape]) -> Votes:
    votes: dict[str, Any] = {}
    for name, layout in layouts.items():
        if not isinstance(layout, EdgeRows):
            raise FileError(f"{layout.grid.place} holds no ratings: it has no columns From and To.")
        _add(votes, read_votes(layout, name, terms), layout)
    return votes


def _contents(
    layouts: Layouts, others: list[Grid], options: ReadOptions, is_whole: bool
) -> Contents:
    maps: dict[str, Map] = {}
    attributes: dict[str, dict[str, str]] = {}
    if are_ratings := _are_ratings(layouts, TERMS):
        maps = Fuzzy(TERMS).own_maps(_votes(layouts, TERMS))
    for name, layout in layouts.items():
        if isinstance(layout, MatrixCells):
            _add(maps, {name: layout.read()}, layout)
            continue
        if not layout.rows and is_whole:
            notes.warning("%s is left out as blank, with no edge.", layout.grid.place)
        if not are_ratings:
            _add(maps, read_maps(layout, name), layout)
        for heading, values in layout.attributes().items():
            attributes.setdefault(heading, {}).update(values)
    concepts = {folded(name) for m in maps.values() for name in m.concepts if others}
    if others and (nodes := Nodes.among(others, concepts, options)):
        notes.info("%s is read as the list of concepts.", nodes.grid.place)
        alone = is_whole and len(maps) == 1
        maps = {name: nodes.applied_to(m, alone) for name, m in maps.items()}
        others = [each for each in others if each is not nodes.grid]
    return Contents(maps, others, attributes)


def _add(found: dict[str, Any], more: Mapping[str, Any], layout: EdgeRows | MatrixCells) -> None:
    for name in found.keys() & more.keys():
        raise DataError(f"{layout.grid.place}: the participant {name!r} is on another sheet too.")
    found.update(more)


def _refuse_several(path: Path, names: list[str]) -> None:
    if len(names) > 1:
        raise FileError(
            f"{path} holds {len(names)} maps: {listed(names, 15)}. Choose one, as in "
            f"{setting('sheet', names[0])}, or merge them with `mrfcm combine` (Map.combine)."
        )
