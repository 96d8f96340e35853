"""Mental Modeler's .mmp files: its XML versions and its JSON are read, and JSON is written."""

import json
from collections.abc import Iterable
from math import cos, sin, tau
from typing import Any
from xml.etree.ElementTree import Element

import msgspec

from mrfcm.errors import DataError, setting
from mrfcm.maps.concepts import listed
from mrfcm.maps.files.options import ReadOptions
from mrfcm.maps.files.weights import to_weights
from mrfcm.maps.map import Map
from mrfcm.maps.record import Drawing, Fields, SavedScenario
from mrfcm.progress import notes

# Version 1.0 stores High, Medium and Low. These are Mental Modeler's own values for them.
LETTERS = {"H+": "1", "M+": "0.62", "L+": "0.25", "H-": "-1", "M-": "-0.62", "L-": "-0.25"}
# Its JavaScript writes these where no weight was chosen.
UNSET = {"undefined": "", "null": ""}
NEW_CONCEPT = {"notes": "", "units": "", "group": "0", "preferredState": "0"}
NEW_EDGE = {"notes": "", "confidence": "0"}

Entry = dict[str, Any]


class _Scenario(msgspec.Struct):
    name: str = ""
    concepts: list[Entry] = []


class _Document(msgspec.Struct):
    concepts: list[Entry]
    info: Entry = {}
    groups: Entry = msgspec.field(default_factory=dict, name="groupNames")
    scenarios: list[_Scenario] = []


def from_xml(root: Element, options: ReadOptions, place: str) -> Map:
    """Give the XML the shape of the JSON, and read that."""

    def fields(element: Element) -> Entry:
        return {child.tag: child.text or "" for child in element if not len(child)}

    def with_list(element: Element, name: str) -> Entry:
        return fields(element) | {name: [fields(each) for each in element.iterfind(f"{name}/*")]}

    groups = enumerate(root.iterfind("groupNames/*"))
    return from_json(
        {
            "info": next(map(fields, root.iterfind("info")), {}),
            "groupNames": {each.get("index", str(at)): each.text or "" for at, each in groups},
            "concepts": [with_list(each, "relationships") for each in root.iterfind("concepts/*")],
            "scenarios": [with_list(each, "concepts") for each in root.iterfind("scenarios/*")],
        },
        options,
        place,
    )


def from_json(content: object, options: ReadOptions, place: str) -> Map:
    document = msgspec.convert(content, _Document)
    if not document.concepts:
        raise DataError("It has no concepts.")
    names = _names(document.concepts, options.columns.get("label", "name").lower())
    edges: dict[tuple[str, str], Entry] = {}
    for source, concept in zip(names.values(), document.concepts, strict=True):
        for edge in msgspec.convert(concept.get("relationships") or [], list[Entry]):
            target = names.get(_text(edge, "id"))
            if target is None:
                notes.warning("An edge from %r leads to a deleted concept and is left out.", source)
            elif _influence(edges.setdefault((source, target), edge)) != _influence(edge):
                notes.warning(
                    "The edge from %r to %r is there twice: the first is used.", source, target
                )
    pairs = list(edges)
    weights = to_weights(
        [_influence(edge) for edge in edges.values()],
        lambda at: "The edge from {!r} to {!r}".format(*pairs[at]),
    )
    # An arrow starts with no weight, or with 0, and stays so until its slider is moved.
    unset = [f"{a} -> {b}" for (a, b), weight in zip(pairs, weights, strict=True) if not weight]
    if options.unset is not None:
        weights[weights == 0] = options.unset
    elif unset:
        notes.warning(
            "%s: drawn with no weight, and so no edge: %s. To keep such arrows, read or convert "
            "the file with %s.",
            place,
            listed(unset, 3),
            setting("unset", 0.5),
        )
    details: dict[str, dict[str, Fields]] = {}
    for (source, target), edge in edges.items():
        details.setdefault(source, {})[target] = _fields(edge, ("id", "name", "influence"))
    drawing = Drawing(
        _fields(document.info),
        _fields(document.groups),
        {names[_text(c, "id")]: _fields(c, ("name", "relationships")) for c in document.concepts},
        details,
        [_scenario(each, names) for each in document.scenarios],
    )
    m = Map.from_edges(dict(zip(pairs, weights, strict=True)), names.values())
    return m.replace(drawing=drawing)


def to_json(m: Map) -> str:
    """Concepts that have no place yet go on a ring."""
    drawing, weights = m.drawing or Drawing(), m.edges
    kept = [drawing.concepts.get(name, {}).get("id") for name in m.concepts]
    numbers = kept if all(kept) else [str(at + 1) for at in range(len(kept))]
    ids = dict(zip(m.concepts, numbers, strict=True))
    edges: dict[str, list[Entry]] = {name: [] for name in m.concepts}
    drawn = {(a, b): fields for a, each in drawing.edges.items() for b, fields in each.items()}
    for source, target in drawn | weights:
        edge = {"id": ids[target], "name": target} | drawn.get((source, target), NEW_EDGE)
        edges[source].append(edge | {"influence": str(weights.get((source, target), 0))})
    radius = max(250, 25 * len(ids))
    concepts = []
    for at, name in enumerate(m.concepts):
        turn = tau * at / len(ids)
        place = {
            "x": f"{20 + radius * (1 + sin(turn)):.0f}",
            "y": f"{20 + radius * (1 - cos(turn)):.0f}",
        }
        fields = drawing.concepts.get(name, {})
        fields = fields if "id" in fields else NEW_CONCEPT | place | fields
        concepts.append(fields | {"id": ids[name], "name": name, "relationships": edges[name]})
    scenarios = [
        _Scenario(
            saved.name,
            [
                {
                    "id": ids[name],
                    "name": name,
                    "selected": name not in saved.hidden,
                    "influence": str(saved.clamp.get(name, "")),
                }
                for name in m.concepts
            ],
        )
        for saved in drawing.scenarios
    ]
    info = drawing.info or {"name": "Map", "version": "1.1"}
    document = msgspec.to_builtins(_Document(concepts, info, drawing.groups, scenarios))
    return json.dumps(document, indent=2, ensure_ascii=False)


def _names(concepts: list[Entry], field: str) -> dict[str, str]:
    """A distinct name for each id. Mental Modeler allows blank and repeated names."""
    names: dict[str, str] = {}
    labels = [" ".join(_text(each, field).split()) if field != "name" else "" for each in concepts]
    labels = [label or _text(each, "name") for label, each in zip(labels, concepts, strict=True)]
    written, taken = set(labels), set()
    for concept, given in zip(concepts, labels, strict=True):
        key = _text(concept, "id")
        if not key or key in names:
            raise DataError(f"The concept {given!r} has no id of its own.")
        name = base = given or f"Concept {key}"
        copy = 1
        while name in taken or (name != given and name in written):
            copy += 1
            name = f"{base} ({copy})"
        if name != given:
            reason = f"is the second named {given!r}" if given else "has no name"
            notes.warning("The concept with id %s %s, so it is called %r.", key, reason, name)
        names[key] = name
        taken.add(name)
    return names


def _scenario(saved: _Scenario, names: dict[str, str]) -> SavedScenario:
    entries = {names[key]: each for each in saved.concepts if (key := _text(each, "id")) in names}
    named = list(entries)
    values = to_weights(
        [_influence(each) for each in entries.values()],
        lambda at: f"{named[at]!r} in the scenario {saved.name!r}",
    )
    # In Mental Modeler, 0 means that a concept is not clamped.
    clamp = {name: value for name, value in zip(named, values.tolist(), strict=True) if value}
    hidden = [name for name in named if _text(entries[name], "selected").lower() == "false"]
    return SavedScenario(saved.name, clamp, hidden)


def _text(entry: Entry, field: str) -> str:
    value = entry.get(field)
    return "" if value is None else str(value).strip()


def _influence(entry: Entry) -> str:
    text = _text(entry, "influence")
    return (LETTERS | UNSET).get(text, text)


def _fields(entry: Entry, without: Iterable[str] = ()) -> Fields:
    simple = {name: value for name, value in entry.items() if isinstance(value, str | int | float)}
    return {name: str(value) for name, value in simple.items() if name not in without}
