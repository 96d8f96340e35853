"""Make declared text keys join as they do in their database.

A collation may take 'ann' for 'Ann', so the database is asked which parent such a row has. It may
also tell '250' from '250.0', and hold the key 'N/A', so such columns are marked as exact.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mrfcm.cells.text import (
    NEVER_A_VALUE,
    as_text,
    bytes_of,
    flags,
    is_missing,
    is_text,
    spell,
    tidy,
    whole,
)
from mrfcm.memory import Memory
from mrfcm.tables.keys import EXACT
from mrfcm.tables.schema import Names
from mrfcm.tables.sources.spool import Spooled, regrouped

Column = tuple[str, str]  # a table's name, and its column's
Tables = Mapping[str, Spooled]

HASHED_SHARE = 1 / 16  # of the memory, for the keys that are looked up at once
MIN_RUN = 4 * 10**6  # bytes

_BETWEEN = "\x1f"
_TEXT = pa.large_string()
_BLANKS = pa.array(NEVER_A_VALUE, _TEXT)


@dataclass(frozen=True)
class Declared:
    """A foreign key between two tables that were read."""

    child: str
    columns: Names
    parent: str
    to: Names


# The child's key and then the parent's, where the database joins them although they differ.
Unlike = Callable[[Declared], Iterable[Sequence[Any]]]


def apply_declared_keys(
    tables: Tables,
    keys: Iterable[Column],
    links: Sequence[Declared],
    unlike: Unlike,
    memory: Memory,
) -> None:
    """`keys` are the columns of primary keys."""
    room = int(memory.for_data * HASHED_SHARE)
    schemas = {name: table.schema for name, table in tables.items()}

    def holds_text(table: str, column: str) -> bool:
        return is_text(schemas[table].field(column).type)

    pairs = [
        ((link.child, own), (link.parent, to))
        for link in links
        for own, to in zip(link.columns, link.to, strict=True)
        if holds_text(link.parent, to)
    ]
    links = [link for link in links if any(holds_text(link.parent, to) for to in link.to)]
    respellings = [_Respelling(tables, link, schemas[link.parent]) for link in links]
    # A parent's key may itself be respelled, as the child of another.
    changes = [(each, each.asked(unlike, room)) for each in respellings]
    for _ in range(len(links)):
        changes = [(each, spellings) for each, spellings in changes if spellings]
        moved = {each.link.child for each, _ in changes}
        before = [(each, each.parent_keys()) for each in respellings if each.link.parent in moved]
        for each, spellings in changes:
            each.apply(spellings)
        changes = [(each, each.changed_since(keys)) for each, keys in before]
    parents = [*(key for key in keys if holds_text(*key)), *(to for _, to in pairs)]
    _mark_exact(tables, list(dict.fromkeys(parents)), pairs, room)


class _Respelling:
    """One link. Its spellings lead from a child's key to its parent's, with their parts joined."""

    def __init__(self, tables: Tables, link: Declared, parent: pa.Schema) -> None:
        self.link, self.child, self.parent = link, tables[link.child], tables[link.parent]
        kinds = [parent.field(to).type for to in link.to]
        self.used = [at for at, k in enumerate(kinds) if is_text(k) or pa.types.is_integer(k)]
        self.texts = [is_text(kinds[at]) for at in self.used]
        self.own, self.to = (
            tuple(side[at] for at in self.used) for side in (link.columns, link.to)
        )

    def asked(self, unlike: Unlike, room: int) -> dict[str, str]:
        """The database is spared the question if every child is spelled as some parent is."""
        rows = () if self._all_found(room) else unlike(self.link)
        return {
            _BETWEEN.join(spell(row[at]) for at in self.used): _BETWEEN.join(
                spell(row[len(self.link.to) + at]) for at in self.used
            )
            for row in rows
        }

    def _all_found(self, room: int) -> bool:
        parents = regrouped(self.parent.batches(self.to), room)
        known = whole(_joined(next(parents)))
        if next(parents, None) is not None:  # They are too many to look up here.
            return False
        # The parents are hashed again for each run.
        runs = regrouped(self.child.batches(self.own), max(MIN_RUN, 4 * known.nbytes))
        return all(
            pc.index_in(own, known, skip_nulls=True).null_count == own.null_count
            for own in map(_joined, runs)
        )

    def parent_keys(self) -> Iterator[pa.ChunkedArray]:
        return map(_joined, self.parent.batches(self.to))

    def changed_since(self, before: Iterable[pa.ChunkedArray]) -> dict[str, str]:
        found: dict[str, str] = {}
        for old, new in zip(before, self.parent_keys(), strict=True):
            differs = pc.not_equal(old, new)
            found.update(zip(*(x.filter(differs).to_pylist() for x in (old, new)), strict=True))
        return found

    def apply(self, spellings: Mapping[str, str]) -> None:
        self.child.edit(self.own, partial(_respelled, spellings, self.texts))


def _respelled(spellings: Mapping[str, str], texts: Sequence[bool], keys: pa.Table) -> pa.Table:
    coded = pc.dictionary_encode(whole(_joined(keys)))
    new = pa.array(map(spellings.get, coded.dictionary.to_pylist()), _TEXT)
    parts = pc.split_pattern(new, _BETWEEN, max_splits=len(texts) - 1)
    return pa.table(
        {
            column: pc.coalesce(pc.list_element(parts, at).take(coded.indices), _text(keys[at]))
            for at, column in enumerate(keys.column_names)
            if texts[at]
        }
    )


def _text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return (cells if pa.types.is_integer(cells.type) else as_text(cells)).cast(_TEXT)


def _joined(keys: pa.Table) -> pa.ChunkedArray:
    parts = [*map(_text, keys.columns)]
    if len(parts) == 1:
        return parts[0]
    return pc.binary_join_element_wise(*parts, pa.scalar(_BETWEEN, _TEXT))


def _mark_exact(
    tables: Tables, parents: Sequence[Column], pairs: Sequence[tuple[Column, Column]], room: int
) -> None:
    """Mark the keys that a file's lenient reading would merge or lose, and all that they join."""

    def cells_of(*columns: Column) -> Iterator[pa.Array]:
        for table, column in columns:
            yield from (whole(_text(each[0])) for each in tables[table].batches((column,)))

    exact = {
        parent
        for parent in parents
        if any(is_missing(tidy(each)).any() for each in cells_of(parent))
        or _would_merge(
            partial(cells_of, parent, *(own for own, to in pairs if to == parent)), room
        )
    }
    while more := {end for pair in pairs if exact.intersection(pair) for end in pair} - exact:
        exact |= more
    # A blank that is no parent's key is an empty key, not an orphan.
    empty = dict.fromkeys(exact, _BLANKS[:0])
    for own, parent in (pair for pair in pairs if pair[0] in exact):
        absent = _BLANKS
        for held in cells_of(parent):
            absent = absent.filter(~flags(pc.is_in(absent, held.filter(pc.is_in(held, _BLANKS)))))
        empty[own] = pa.concat_arrays([empty[own], absent])
    for (table, column), blanks in empty.items():
        tables[table].edit((column,), partial(_as_exact, blanks))


def _as_exact(blanks: pa.Array, keys: pa.Table) -> pa.Table:
    cells = _text(keys[0])
    field = pa.field(keys.column_names[0], _TEXT, metadata=EXACT)
    return pa.table([pc.if_else(pc.is_in(cells, blanks), None, cells)], schema=pa.schema([field]))


def _would_merge(batches: Callable[[], Iterator[pa.Array]], room: int) -> bool:
    """Whether two spellings are read as one key. One of them is then not that key's own."""
    odd_ones = (pc.unique(each.filter(pc.not_equal(each, _lenient(each)))) for each in batches())
    for odd in map(pc.unique, _runs(odd_ones, room)):
        odd = odd.filter(~flags(pc.is_in(_lenient(odd), _BLANKS)))
        keys = _lenient(odd)
        for other in _runs(batches(), max(MIN_RUN, 4 * odd.nbytes)) if len(odd) else ():
            if flags(pc.not_equal(odd.take(pc.index_in(_lenient(other), keys)), other)).any():
                return True
    return False


def _runs(batches: Iterable[pa.Array], size: int) -> Iterator[pa.Array]:
    return (whole(run[0]) for run in regrouped((pa.table({"": each}) for each in batches), size))


def _lenient(cells: pa.Array) -> pa.Array:
    """Each cell as `key_of` may read it, in a column of the right neighbours."""
    cells = tidy(cells)
    for mark, pattern, plain in (
        (".", r"^(-?\d+)[.]0+$", r"\1"),
        (",", r"^([1-9]\d{0,2}),(\d{3})" + r"(?:,(\d{3}))?" * 5 + "$", r"\1\2\3\4\5\6\7"),
    ):
        if ord(mark) in bytes_of(cells):
            cells = pc.replace_substring_regex(cells, pattern, plain)
    return cells
