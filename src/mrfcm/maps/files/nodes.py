"""A workbook's sheet of nodes: the concepts' ids, labels, groups and notes."""

from dataclasses import dataclass

import msgspec

from mrfcm.cells.sheet import Grid
from mrfcm.errors import DataError
from mrfcm.maps.concepts import folded, listed, repeated
from mrfcm.maps.edges import Edges
from mrfcm.maps.files.columns import HEADINGS, role_of, words_of
from mrfcm.maps.files.options import ReadOptions
from mrfcm.maps.files.weights import MAX_TITLE_ROWS
from mrfcm.maps.map import Map
from mrfcm.maps.record import Drawing, Fields
from mrfcm.progress import notes

IDS = ("id", "key", "no", "number")
LABELS = ("label", "name", "concept", "node", "component", "variable", "factor", "element")
FIELDS = {
    "group": ("group", "category", "type", "class"),
    "notes": HEADINGS["notes"],
    "units": ("units", "unit"),
    "x": ("x",),
    "y": ("y",),
}


def _word(heading: str) -> str:
    """The last word, so that "Node ID" is an id and "Concepts" a concept."""
    last = "".join(words_of(heading)[-1:])
    return last.removesuffix("s") if last.removesuffix("s") in LABELS else last


def header_row(grid: Grid, options: ReadOptions) -> int | None:
    """The row of headings, if they are those of a list of concepts or of people."""
    known = {*IDS, *LABELS, *HEADINGS["participant"], _word(options.columns.get("label", "id"))}
    for at, row in enumerate(grid.rows[:MAX_TITLE_ROWS]):
        cells = list(filter(None, row))
        is_title = len(cells) < min(2, len(row))
        if not is_title:
            return at if known.intersection(map(_word, cells)) else None
    return None


@dataclass(frozen=True)
class Nodes:
    grid: Grid
    labels: dict[str, str]
    """By the folded name or id that the maps use."""
    fields: dict[str, Fields]

    @classmethod
    def among(cls, grids: list[Grid], concepts: set[str], options: ReadOptions) -> "Nodes | None":
        """The list with the column that is most nearly these folded concepts, if it has most."""
        found = []
        for grid in grids:
            if (top := header_row(grid, options)) is None:
                continue
            if any(role_of(heading, options) == "participant" for heading in grid.rows[top]):
                continue
            for at, heading in enumerate(grid.rows[top]):
                names = [folded(row[at]) for row in grid.rows[top + 1 :] if row[at]]
                shared, is_id = len(concepts.intersection(names)), _word(heading) in IDS
                # A codebook has the concepts too, but again and again.
                if 2 * shared > len(concepts) and (is_id or not repeated(names)):
                    found.append(((shared / len(concepts.union(names)), is_id), grid, top, at))
        return cls._read(*max(found, key=lambda each: each[0])[1:], options) if found else None

    @classmethod
    def _read(cls, grid: Grid, top: int, key: int, options: ReadOptions) -> "Nodes":
        header = grid.rows[top]
        words = [_word(heading) for heading in header]
        asked = [at for at, h in enumerate(header) if h == options.columns.get("label")]
        usual = [words.index(word) for word in LABELS if word in words and words[key] not in LABELS]
        label = [*asked, *usual, key][0]
        columns = {
            field: at
            for field, known in FIELDS.items()
            for at, word in reversed(list(enumerate(words)))
            if word in known
        }
        rows = [row for row in grid.rows[top + 1 :] if row[key]]
        for at in (key, label):
            if twice := repeated(folded(row[at] or row[key]) for row in rows):
                raise DataError(f"{grid.place}: {twice!r} is there twice, under {header[at]!r}.")
        used = {key, label, *columns.values()}
        if unread := [heading for at, heading in enumerate(header) if heading and at not in used]:
            notes.warning("%s: these columns are left out: %s.", grid.place, listed(unread))
        labels = {folded(row[key]): row[label] or row[key] for row in rows}
        fields = {
            row[label] or row[key]: {field: row[at] for field, at in columns.items() if row[at]}
            for row in rows
        }
        return cls(grid, labels, fields)

    def applied_to(self, m: Map, is_only_map: bool) -> Map:
        """The map under its labels. A workbook's only map also gets the nodes with no edge."""
        if unlisted := [name for name in m.concepts if folded(name) not in self.labels]:
            notes.warning("%s does not list %s.", self.grid.place, listed(unlisted))
        names = [self.labels.get(folded(name), name) for name in m.concepts]
        extra = [name for name in self.fields if name not in names] if is_only_map else []
        m = relabelled(m, names, extra)
        fields = {name: dict(self.fields[name]) for name in m.concepts if self.fields.get(name)}
        # Mental Modeler numbers its groups, and keeps 0 for concepts that are in none.
        groups = dict.fromkeys(each["group"] for each in self.fields.values() if "group" in each)
        numbers = {group: str(at) for at, group in enumerate(groups, 1)}
        for each in fields.values():
            each |= {"group": numbers[each["group"]]} if "group" in each else {}
        if not fields:
            return m
        named = {number: group for group, number in numbers.items()}
        drawing = msgspec.structs.replace(m.drawing or Drawing(), concepts=fields, groups=named)
        return m.replace(drawing=drawing)


def relabelled(m: Map, names: list[str], extra: list[str]) -> Map:
    """A map of a table under other names, and with some more concepts that have no edges."""
    new, size = dict(zip(m.concepts, names, strict=True)), len(names) + len(extra)
    spread, drawing, confidence = m.spread, m.drawing, None

    def grown(edges: Edges) -> Edges:
        return Edges(size, edges.sources, edges.targets, edges.weights)

    if spread is not None:
        edges = [
            msgspec.structs.replace(each, source=new[each.source], target=new[each.target])
            for each in spread.edges
        ]
        spread = msgspec.structs.replace(spread, edges=edges)
    if drawing is not None:
        rows = drawing.edges.items()
        drawing = Drawing(edges={new[a]: {new[b]: each[b] for b in each} for a, each in rows})
    if m.confidence is not None:
        confidence = grown(Edges.of(m.confidence)).matrix()
    weights = grown(m.edge_arrays)
    return Map(weights, [*names, *extra], spread=spread, drawing=drawing, confidence=confidence)
