"""Saving maps, in the format that the file's suffix names."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from mrfcm.atomic import replacing
from mrfcm.cells.read import suffix_of
from mrfcm.cells.write import write_table, write_workbook
from mrfcm.errors import FileError
from mrfcm.maps.conventions import SETTINGS
from mrfcm.maps.files import documents, mental_modeler
from mrfcm.maps.files.edge_list import edge_table
from mrfcm.maps.files.matrix import matrix_table
from mrfcm.maps.map import Map
from mrfcm.maps.uncertainty import Intervals
from mrfcm.progress import notes

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
POSITIVE, NEGATIVE = "#0072b2", "#d55e00"


def _graphml(m: Map) -> str:
    import networkx as nx

    lines = nx.generate_graphml(m.to_networkx(), named_key_ids=True)
    return "\n".join(['<?xml version="1.0" encoding="utf-8"?>', *lines])


def _dot(m: Map) -> str:
    """The sign is shown by colour and by dashes. Graphviz's own `weight` cannot be negative."""

    def quoted(name: str) -> str:
        escaped = name.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        return f'"{escaped}"'

    lines = ["digraph map {", '  node [shape=box, style=rounded, fontname="Helvetica"];']
    lines += [f"  {quoted(name)};" for name in m.concepts]
    for (source, target), weight in m.edges.items():
        look = f'color="{POSITIVE}"' if weight > 0 else f'color="{NEGATIVE}", style=dashed'
        width = f"penwidth={0.5 + 2.5 * abs(weight):.2f}"
        values = f'label="{weight:.2g}", influence="{weight}"'
        lines.append(f"  {quoted(source)} -> {quoted(target)} [{values}, {width}, {look}];")
    return "\n".join([*lines, "}"])


TEXTS: dict[str, Callable[[Map], str]] = {
    ".json": documents.to_json,
    ".mmp": mental_modeler.to_json,
    ".graphml": _graphml,
    ".dot": _dot,
    ".gv": _dot,
}


def checked_suffix(path: Path, edge_list: bool = False) -> str:
    """The format that a file's name asks for."""
    suffix = suffix_of(path) if suffix_of(path) in TABLE_SUFFIXES else path.suffix.lower()
    known = TABLE_SUFFIXES if edge_list else (*TEXTS, *TABLE_SUFFIXES)
    if suffix not in known:
        raise FileError(f"Cannot write {path}: end its name in one of {', '.join(known)}.")
    return suffix


def write(m: Map, destination: str | os.PathLike[str], edge_list: bool = False) -> None:
    path = Path(destination)
    suffix = checked_suffix(path, edge_list)
    if suffix in TABLE_SUFFIXES:
        write_table(edge_table(m) if edge_list else matrix_table(m), path)
    else:
        with replacing(path) as draft:
            draft.write_text(TEXTS[suffix](m) + "\n", encoding="utf-8")
    if suffix not in (".json", ".dot", ".gv"):
        _note_losses([m], path, edge_list)


def write_all(maps: Mapping[str, Map], destination: str | os.PathLike[str]) -> None:
    path = Path(destination)
    if path.suffix.lower() != ".xlsx":
        raise FileError(f"Cannot write several maps to {path}: end its name in .xlsx.")
    write_workbook({name: matrix_table(m) for name, m in maps.items()}, path)
    _note_losses(list(maps.values()), path, edge_list=False)


def _note_losses(maps: list[Map], path: Path, edge_list: bool) -> None:
    """Name what the maps have and this format has no place for."""
    graph = path.suffix.lower() == ".graphml"
    lost: dict[str, None] = {}
    plain = Map([[0.0]])
    for m in maps:
        usual = {
            name: set(np.ravel(getattr(m, name))) == {getattr(plain, name)} for name in SETTINGS
        }
        has = {name: not (graph or usual[name]) for name in SETTINGS}
        has |= {
            "conventions": m.conventions != plain.conventions,
            "order": m.order > 1,
            "scaling": m.scaling is not None,
            "confidence": m.confidence is not None and not (graph or edge_list),
            "spread": m.spread is not None and not (edge_list and isinstance(m.spread, Intervals)),
            "layout and notes": m.drawing is not None and path.suffix.lower() != ".mmp",
        }
        lost |= {name: None for name, present in has.items() if present}
    if lost:
        notes.warning("%s cannot hold the map's %s. A .json file can.", path.name, ", ".join(lost))
