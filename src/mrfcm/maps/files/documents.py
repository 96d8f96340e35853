"""Files that are one JSON or XML document: our own, Mental Modeler's, and GraphML."""

import json
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, tostring

import msgspec

from mrfcm.cells.decoding import read_text
from mrfcm.cells.read import reading
from mrfcm.errors import DataError, FileError, InputError
from mrfcm.maps.files import mental_modeler
from mrfcm.maps.files.options import ReadOptions
from mrfcm.maps.map import Map
from mrfcm.maps.opinions import Group
from mrfcm.maps.record import MapRecord

FORMAT, VERSION = "mrfcm-map", 2


class _MapFile(msgspec.Struct, forbid_unknown_fields=True):
    format: str
    version: int
    map: MapRecord


def to_json(m: Map) -> str:
    """In the oldest version that can hold the map, so that the most releases can open it."""
    stored = _MapFile(FORMAT, 1 if _fits_version_1(m) else VERSION, m.to_record())
    return msgspec.json.format(msgspec.json.encode(stored)).decode()


def _fits_version_1(m: Map) -> bool:
    if m.order > 1 or m.conventions.has_horizon or m.conventions.start is not None:
        return False
    if isinstance(spread := m.spread, Group):
        is_listed = any(edge.by is not None for edge in spread.edges)
        return not (is_listed or spread.known_to) and spread.missing == "skip"
    return spread is None or all(edge.mode is None for edge in spread.edges)


def read_document(path: Path, options: ReadOptions) -> Map:
    """Tell the format by the content: a .mmp file may be XML or JSON."""
    with reading(path):
        text = read_text(path).strip()
    try:
        return (_from_xml if text.startswith("<") else _from_json)(text, options, path.name)
    except InputError as error:
        raise type(error)(f"{path.name}: {error}") from error
    except (ParseError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise FileError(f"{path} is damaged, or is not a map: {error}.") from error


def _from_json(text: str, options: ReadOptions, place: str) -> Map:
    content = json.loads(text)
    kind = content.get("format") if isinstance(content, dict) else None
    if kind is None:
        return mental_modeler.from_json(content, options, place)
    if kind != FORMAT:
        raise FileError(f"Its format is {kind!r}, so it is not a flat map.")
    if content.get("version") not in range(1, VERSION + 1):
        raise FileError(
            f"It has version {content.get('version')!r} of the map format, and this mrfcm reads "
            f"up to version {VERSION}. Upgrade mrfcm."
        )
    return Map.from_record(msgspec.convert(content, _MapFile).map)


def _from_xml(text: str, options: ReadOptions, place: str) -> Map:
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import fromstring

    try:
        root = fromstring(text)
    except DefusedXmlException as error:
        raise FileError(
            "It declares XML entities, which are never expanded. Remove them."
        ) from error
    if root.tag.endswith("graphml"):
        return _from_graphml(root, options)
    return mental_modeler.from_xml(root, options, place)


def _from_graphml(root: Element, options: ReadOptions) -> Map:
    import networkx as nx

    try:
        graph = nx.parse_graphml(tostring(root, "unicode"))
    except (nx.NetworkXError, KeyError) as error:
        raise DataError(f"It is not valid GraphML: {error}.") from error
    for *_, fields in graph.edges(data=True):
        weight = fields.get(options.columns.get("weight", "weight"))
        if weight is None or isinstance(weight, str):
            fields["weight"] = options.unset if weight is None else options.words.get(weight)
        else:
            fields["weight"] = weight / options.top
    # Editors such as yEd and Gephi number the nodes and keep the names as labels.
    labels = {node: label or node for node, label in graph.nodes(data="label")}
    distinct = len(set(labels.values())) == len(labels)
    return Map.from_networkx(nx.relabel_nodes(graph, labels) if distinct else graph)
