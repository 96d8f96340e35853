"""Finding the maps in a file or folder."""

import os
from collections.abc import Iterable, Mapping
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
from mrfcm.errors import DataError, FileError, UnknownNameError, setting
from mrfcm.maps.files.documents import read_document
from mrfcm.maps.files.edge_list import EdgeRows, holds_ratings, read_maps, read_votes
from mrfcm.maps.files.matrix import MatrixCells
from mrfcm.maps.fuzzy import TERMS, Fuzzy, Shape, Votes
from mrfcm.maps.map import Map
from mrfcm.progress import notes

DOCUMENT_SUFFIXES = (".json", ".mmp", ".xml", ".graphml")
GRID_SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES)

Layouts = dict[str, EdgeRows | MatrixCells]


def read(source: str | os.PathLike[str], sheet: str | None = None) -> Map:
    """The one map in a file, or the one on a sheet or by a participant."""
    path = _existing_file(source)
    if suffix_of(path) in DOCUMENT_SUFFIXES:
        if sheet is not None:
            raise FileError(f"{path} holds one map and has no sheets.")
        return read_document(path)
    layouts = _layouts(path, sheet)
    if sheet is None and _are_ratings(layouts, TERMS):
        return Fuzzy(TERMS).group_map(_votes(layouts, TERMS))
    if sheet is None:
        _refuse_several(path, list(layouts))
    maps = _maps(layouts)
    if sheet is not None and sheet not in maps and sheet not in layouts:
        raise UnknownNameError.among("sheet", sheet, maps, path.name)
    if sheet in maps:
        return maps[sheet]
    _refuse_several(path, list(maps))
    return next(iter(maps.values()))


def read_all(source: str | os.PathLike[str]) -> dict[str, Map]:
    """Each map in a file or a folder, under the name of its sheet, participant or file."""
    path = Path(source)
    if path.is_dir():
        return read_many([path])
    if suffix_of(_existing_file(path)) in DOCUMENT_SUFFIXES:
        return {stem_of(path): read_document(path)}
    return _maps(_layouts(path))


def read_many(paths: Iterable[Path], out: Path | None = None) -> dict[str, Map]:
    """The maps of several files and folders. A file with one map gives it the file's name.

    `out` is where their combination goes, which must not be among the participants' files.
    """
    files = [file for path in paths for file in _files(path, out)]
    found = [(file, read_all(file)) for file in files]
    if len(found) == 1:
        return found[0][1]
    if len({path.resolve() for path, _ in found}) < len(found):
        raise FileError("A file is named twice. To give it more say, raise its credibility.")
    stems = [stem_of(path) for path, _ in found]
    maps: dict[str, Map] = {}
    for (path, own), stem in zip(found, stems, strict=True):
        file = stem if stems.count(stem) == 1 else str(path)
        maps |= {file if len(own) == 1 else f"{file}/{name}": m for name, m in own.items()}
    return maps


def read_ratings(source: str | os.PathLike[str], terms: Mapping[str, Shape]) -> Votes:
    return _votes(_layouts(_existing_file(source)), terms)


def _files(path: Path, out: Path | None) -> list[Path]:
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


def _layouts(path: Path, sheet: str | None = None) -> Layouts:
    """The layout of each sheet that holds a map, or of the chosen one."""
    grids = read_grids(path)
    if sheet in grids:
        grids = {sheet: grids[sheet]}
    elif sheet is not None and len(grids) > 1:
        raise UnknownNameError.among("sheet", sheet, grids, path.name)
    layouts: Layouts = {
        name: EdgeRows.find(grid) or MatrixCells(grid) for name, grid in grids.items()
    }
    if len(layouts) == 1:
        return layouts
    others = [
        n
        for n, each in layouts.items()
        if isinstance(each, MatrixCells) and not each.is_plausible()
    ]
    if len(others) == len(layouts):
        raise FileError(f"No sheet of {path} holds a matrix or an edge list.")
    for name in others:
        notes.warning("%s holds no map and is left out.", layouts.pop(name).grid.place)
    return layouts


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


def _maps(layouts: Layouts) -> dict[str, Map]:
    if _are_ratings(layouts, TERMS):
        return Fuzzy(TERMS).own_maps(_votes(layouts, TERMS))
    maps: dict[str, Map] = {}
    for name, layout in layouts.items():
        _add(
            maps,
            read_maps(layout, name) if isinstance(layout, EdgeRows) else {name: layout.read()},
            layout,
        )
    return maps


def _add(found: dict[str, Any], more: Mapping[str, Any], layout: EdgeRows | MatrixCells) -> None:
    for name in found.keys() & more.keys():
        raise DataError(f"{layout.grid.place}: the participant {name!r} is on another sheet too.")
    found.update(more)


def _refuse_several(path: Path, names: list[str]) -> None:
    if len(names) > 1:
        listed = ", ".join(map(repr, names[:15])) + (", ..." if len(names) > 15 else "")
        raise FileError(
            f"{path} holds {len(names)} maps: {listed}. Choose one, as in "
            f"{setting('sheet', names[0])}, or merge them with `mrfcm combine` (Map.combine)."
        )
