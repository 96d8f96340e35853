"""Make declared text keys join as they do in their database.

A collation may take 'ann' for 'Ann', so the database is asked which parent such a row has. It may
also tell '250' from '250.0', and hold the key 'N/A', so such columns are marked as exact.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mrfcm.cells.text import NEVER_A_VALUE, as_text, is_text, spell, whole
from mrfcm.tables.keys import EXACT, key_of
from mrfcm.tables.schema import Names

Column = tuple[str, str]  # a table's name, and its column's

_BETWEEN = "\x1f"


@dataclass(frozen=True)
class Declared:
    """A foreign key between two tables that were read."""

    child: str
    columns: Names
    parent: str
    to: Names


# The child's key and then the parent's, for rows that the database joins although they differ.
Unlike = Callable[[Declared], Iterable[Sequence[Any]]]


def with_declared_keys(
    frames: Mapping[str, pa.Table],
    keys: Iterable[Column],
    links: Sequence[Declared],
    unlike: Unlike,
) -> dict[str, pa.Table]:
    """`keys` are the columns of primary keys."""
    tables = dict(frames)
    links = [link for link in links if _text_pairs(link, frames)]
    found = [_parent_rows(link, frames, unlike) for link in links]
    # A parent's key may itself be respelled, as the child of another.
    for _ in links if any(is_unlike for _, is_unlike in found) else ():
        before = dict(tables)
        for link, (rows, _is_unlike) in zip(links, found, strict=True):
            for own, to in _text_pairs(link, frames):
                spelled = tables[link.parent][to].take(rows)
                cells = pc.coalesce(spelled, as_text(tables[link.child][own]).cast(spelled.type))
                tables[link.child] = _with(tables[link.child], pa.field(own, cells.type), cells)
        if all(tables[name].equals(before[name]) for name in tables):
            break
    pairs = [((k.child, own), (k.parent, to)) for k in links for own, to in _text_pairs(k, frames)]
    parents = [key for key in keys if is_text(frames[key[0]][key[1]].type)]
    _mark_exact(tables, list(dict.fromkeys([*parents, *(to for _, to in pairs)])), pairs)
    return tables


def _text_pairs(link: Declared, frames: Mapping[str, pa.Table]) -> list[tuple[str, str]]:
    pairs = zip(link.columns, link.to, strict=True)
    return [(own, to) for own, to in pairs if is_text(frames[link.parent][to].type)]


def _parent_rows(
    link: Declared, frames: Mapping[str, pa.Table], unlike: Unlike
) -> tuple[pa.ChunkedArray, bool]:
    """Each child row's parent, and whether any is spelled unlike it."""
    kinds = [frames[link.parent][to].type for to in link.to]
    used = [at for at, kind in enumerate(kinds) if is_text(kind) or pa.types.is_integer(kind)]

    def joined(table: str, columns: Names) -> pa.ChunkedArray:
        parts = (frames[table][columns[at]] for at in used)
        texts = (
            (c if pa.types.is_integer(c.type) else as_text(c)).cast(pa.string()) for c in parts
        )
        return pc.binary_join_element_wise(*texts, _BETWEEN)

    own, known = joined(link.child, link.columns), joined(link.parent, link.to)
    rows = pc.index_in(own, known, skip_nulls=True)
    if rows.null_count == own.null_count:
        return rows, False
    spellings = {
        _BETWEEN.join(spell(row[at]) for at in used): _BETWEEN.join(
            spell(row[len(kinds) + at]) for at in used
        )
        for row in unlike(link)
    }
    others = pc.index_in(pa.array(spellings.values(), pa.string()), known, skip_nulls=True)
    found = others.take(pc.index_in(own, pa.array(spellings, pa.string())))
    return pc.coalesce(rows, found), bool(spellings)


def _mark_exact(
    tables: dict[str, pa.Table], parents: Sequence[Column], pairs: Sequence[tuple[Column, Column]]
) -> None:
    """Mark the keys that a file's lenient reading would merge or lose, and all that they join."""

    def cells_of(column: Column) -> pa.ChunkedArray:
        return as_text(tables[column[0]][column[1]]).cast(pa.large_string())

    exact: set[Column] = set()
    for parent in parents:
        held = pc.unique(cells_of(parent)).drop_null()
        asked = [pc.unique(cells_of(own)).drop_null() for own, to in pairs if to == parent]
        orphans = [each.filter(pc.invert(pc.is_in(each, held))) for each in asked]
        others = pc.unique(pa.chunked_array(orphans, held.type))
        key = key_of(pa.chunked_array([whole(pa.chunked_array([held, others]))]))
        if len(key.repeated) or (key.null is not None and key.null[: len(held)].any()):
            exact.add(parent)
    while more := {end for pair in pairs if exact.intersection(pair) for end in pair} - exact:
        exact |= more
    for column in exact:
        cells = cells_of(column)
        for parent in (to for own, to in pairs if own == column):
            # A blank that is no parent's key is an empty key, not an orphan.
            is_blank = pc.is_in(cells, pa.array(NEVER_A_VALUE, cells.type))
            cells = pc.if_else(pc.and_not(is_blank, pc.is_in(cells, cells_of(parent))), None, cells)
        field = pa.field(column[1], cells.type, metadata=EXACT)
        tables[column[0]] = _with(tables[column[0]], field, cells)


def _with(table: pa.Table, field: pa.Field, cells: pa.ChunkedArray) -> pa.Table:
    return table.set_column(table.column_names.index(field.name), field, cells)
