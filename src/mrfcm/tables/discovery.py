"""Find primary and foreign keys. Names propose a link, and values confirm it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from msgspec.structs import replace

from mrfcm.tables.binding import Tables, foreign_key
from mrfcm.tables.encoded import NO_KEY
from mrfcm.tables.hints import Hint, hint_for, is_key_name, own_key_rank
from mrfcm.tables.keys import Key, join, repeated_rows
from mrfcm.tables.lazy import lazy
from mrfcm.tables.names import fold, match
from mrfcm.tables.raw import Cells, RawTable
from mrfcm.tables.roles import role_of
from mrfcm.tables.schema import ForeignKey, Names, Schema, TableSchema, as_names, one_or_many

# The share of a column's keys that must be found in the parent, by how much its name says.
NEEDED_SHARE = {Hint.NAMED: 0.2, Hint.SAME: 0.8, Hint.ROLE: 0.9, Hint.VAGUE: 0.98, Hint.NONE: 0.9}
# A column named as its table's key is one, mistakes and all, when this share of it is distinct.
NEARLY_UNIQUE = 0.8
MOST_KEY_COLUMNS = 3


@dataclass(frozen=True, eq=False)
class _Column:
    table: str
    name: str
    cells: Cells
    is_first: bool

    @lazy
    def sample(self) -> Key | None:
        """The keys of some rows; None for fractions, truth values and the like."""
        cells = self.cells.sample
        if cells.kind in ("truth", "other"):
            return None
        if cells.kind == "float" or (cells.is_text and "." in str(cells.plain[:20].to_pylist())):
            if (cells.kind == "float" or cells.holds_numbers) and (
                cells.numbers().values % 1 > 0
            ).any():
                return None
        return cells.key

    @lazy
    def is_text(self) -> bool:
        if self.cells.kind not in ("text", "category") or not self.cells.is_text:
            return False
        return self.sample is not None and self.sample.labels is not None

    @lazy
    def distinct_share(self) -> float:
        if self.sample is None or len(self.sample.present) < NEARLY_UNIQUE * len(
            self.sample.values
        ):
            return 0.0
        key = (
            self.cells.key
            if len(self.sample.repeated) < len(self.sample.values) / 5
            else self.sample
        )
        return 1 - len(key.repeated) / max(len(key.values), 1)

    @property
    def is_unique(self) -> bool:
        return self.distinct_share == 1


@dataclass(frozen=True)
class _Match:
    child: _Column
    parent: _Column
    rank: tuple[float, ...]


def with_keys(schema: Schema, tables: Tables, stated: Schema) -> Schema:
    """Give each table its keys: those declared, else those of its source, else those found."""
    sections = {
        name: _with_stated(name, table, tables, stated, schema)
        for name, table in schema.tables.items()
    }
    if all(t.primary_key is not None and t.foreign_keys is not None for t in sections.values()):
        return replace(schema, tables=sections)
    columns = {
        name: {
            column: _Column(name, column, cells, at == 0)
            for at, (column, cells) in enumerate(tables[name].columns.items())
        }
        for name in sections
    }
    own = {name: _own_key(name, sections[name], columns[name], schema) for name in sections}
    # Where a database declares links, only a name that leaves no doubt adds one.
    weakest = Hint.NAMED if any(t.foreign_keys for t in stated.tables.values()) else Hint.NONE
    matches = _matches(sections, columns, own, weakest, schema.target)
    for found in matches:
        if sections[found.parent.table].primary_key is None and not own[found.parent.table]:
            own[found.parent.table] = (found.parent.name,)
    for name, table in sections.items():
        if table.foreign_keys is None:
            links = [
                foreign_key((m.child.name,), m.parent.table, [m.parent.name])
                for m in matches
                if m.child.table == name
            ]
            links += _composite_links(name, columns, tables, own) if weakest == Hint.NONE else []
            table = replace(table, foreign_keys=tuple(links))
        sections[name] = table
    for name, table in sections.items():
        key = own[name] or _key_among_links(table, columns[name])
        is_used = any(m.parent.table == name for m in matches) or _is_target_table(name, schema)
        if len(key) == 1 and not columns[name][key[0]].is_unique and not is_used:
            key = ()
        if table.primary_key is None:
            sections[name] = replace(table, primary_key=one_or_many(key))
    return replace(schema, tables=sections)


def _is_target_table(name: str, schema: Schema) -> bool:
    return (schema.target or "").startswith(f"{name}.")


def _with_stated(
    name: str, table: TableSchema, tables: Tables, stated: Schema, schema: Schema
) -> TableSchema:
    """Take a source's own keys, in the spelling of the tables at hand."""
    own = stated.tables.get(match(name, stated.tables) or "", TableSchema())

    def present(parent: str, names: Names) -> Names:
        found = tuple(filter(None, (match(each, tables[parent].columns) for each in names)))
        return found if len(found) == len(names) else ()

    if table.primary_key is None and (key := present(name, own.key)):
        table = replace(table, primary_key=one_or_many(key))
    if table.foreign_keys is None and own.foreign_keys:
        keys = []
        for link in own.foreign_keys:
            texts = as_names(link.to)
            written = max((t for t in stated.tables if texts[0].startswith(f"{t}.")), key=len)
            parent = match(written, schema.tables)
            to = parent and present(parent, tuple(text[len(written) + 1 :] for text in texts))
            columns = present(name, link.columns)
            if parent and to and columns and not set(columns) & set(table.ignore or ()):
                keys.append(foreign_key(columns, parent, to))
        table = replace(table, foreign_keys=tuple(dict.fromkeys(keys)))
    return replace(table, file=table.file or own.file)


def _own_key(
    name: str, table: TableSchema, columns: Mapping[str, _Column], schema: Schema
) -> Names:
    if table.primary_key is not None:
        return table.key
    ranked = sorted(
        (rank, column.name)
        for column in columns.values()
        if (rank := own_key_rank(name, column.name, column.is_first)) is not None
        and f"{name}.{column.name}" != schema.target
    )
    for rank, column in ranked:
        if columns[column].is_unique or (
            rank < 2 and columns[column].distinct_share > NEARLY_UNIQUE
        ):
            return (column,)
    first = next(iter(columns.values()), None)
    if first and _is_target_table(name, schema) and f"{name}.{first.name}" != schema.target:
        if first.name not in table.inputs and first.is_text and first.is_unique:
            return (first.name,)
    return ()


def _key_among_links(table: TableSchema, columns: Mapping[str, _Column]) -> Names:
    """A table that adds columns to another, one to one, has that link as its key."""
    links = table.foreign_keys or ()
    if len(links) == 1 and len(links[0].columns) == 1 and columns[links[0].columns[0]].is_unique:
        return links[0].columns if table.key else ()
    return ()


def _matches(
    sections: Mapping[str, TableSchema],
    columns: Mapping[str, Mapping[str, _Column]],
    own: Mapping[str, Names],
    weakest: Hint,
    target: str | None,
) -> list[_Match]:
    """Choose the best parent of each column."""
    every = [column for table in columns.values() for column in table.values()]
    by_name: dict[str, list[_Column]] = {}
    for column in every:
        by_name.setdefault(fold(column.name), []).append(column)
    likely = [
        c
        for c in every
        if own[c.table] == (c.name,) or (not own[c.table] and (c.is_first or is_key_name(c.name)))
    ]
    best = []
    for child in every:
        table = sections[child.table]
        taken = (*table.inputs, *(table.text or ()), *(table.ignore or ()), table.time)
        if table.foreign_keys is not None or child.name in taken:
            continue
        if f"{child.table}.{child.name}" == target:
            continue
        parents = dict.fromkeys([*likely, *by_name[fold(child.name)]])
        found = [m for parent in parents if (m := _judge(child, parent, own, weakest))]
        if found:
            best.append(max(found, key=lambda m: m.rank))
    return _without_circles(best, target)


def _judge(
    child: _Column, parent: _Column, own: Mapping[str, Names], weakest: Hint
) -> _Match | None:
    is_own_key = own[child.table] == (child.name,)
    if child is parent or (child.table == parent.table and (is_own_key or child.is_unique)):
        return None
    is_parent_key = own[parent.table] == (parent.name,)
    hint = hint_for(child.table, child.name, parent.table, parent.name)
    if hint < weakest or (hint == Hint.NONE and not (child.is_text and parent.is_text)):
        return None
    if child.sample is None or parent.sample is None or parent.sample.is_time:
        return None
    if not parent.is_unique and not (is_parent_key and parent.distinct_share > NEARLY_UNIQUE):
        return None
    if not parent.is_unique and hint < Hint.NAMED:
        return None
    rows = join([child.sample], [parent.cells.key])
    keyed = np.count_nonzero(rows != NO_KEY)
    if not keyed or not len(parent.cells):
        is_named = hint >= Hint.SAME and is_parent_key
        return _Match(child, parent, (hint, 0, 0, 0)) if is_named else None
    reached = np.unique(rows[rows >= 0])
    share = np.count_nonzero(rows >= 0) / keyed
    coverage = len(reached) / min(len(parent.cells), keyed)
    needed = NEEDED_SHARE[Hint.NAMED if hint == Hint.SAME and is_key_name(child.name) else hint]
    if hint == Hint.NAMED and is_parent_key and is_key_name(child.name) and not is_own_key:
        needed = 0  # If no value matches, the user must hear of it.
    if share < needed or not _is_telling(child, parent, hint, is_own_key, len(reached)):
        return None
    return _Match(
        child,
        parent,
        (share > 0, hint, round(share, 1), is_parent_key, coverage, len(parent.cells)),
    )


def _is_telling(
    child: _Column, parent: _Column, hint: Hint, is_own_key: bool, reached: int
) -> bool:
    """Small integers are found in any run of row numbers, so a match of values may say nothing."""
    if hint == Hint.NAMED:
        return True
    if parent.is_text:
        if hint == Hint.SAME and not is_key_name(child.name) and not parent.is_first:
            return not child.is_unique and len(parent.cells) >= 5
        return hint > Hint.NONE or (
            reached >= 3 and not parent.cells.sample.holds_numbers and not _holds_dates(parent)
        )
    if hint == Hint.SAME:
        if fold(child.name) == "id":
            return not child.is_unique and child.distinct_share < NEARLY_UNIQUE
        return is_key_name(child.name) or (parent.is_first and reached >= len(parent.cells) / 2)
    if is_own_key:
        return False
    if hint == Hint.ROLE:
        return True
    low, high = parent.cells.key.bounds
    is_sparse = high - low > 4 * len(parent.cells) or low > 4 * len(parent.cells)
    covers = reached >= 0.8 * min(len(parent.cells), len(child.cells.sample) / 2)
    assert child.sample is not None
    spans = child.sample.bounds[1] >= high - 0.02 * (high - low)
    return reached >= 5 and (is_sparse or (covers and spans and len(parent.cells) >= 15))


def _holds_dates(column: _Column) -> bool:
    return role_of(column.name, column.cells) == "dates"


def _without_circles(matches: list[_Match], target: str | None) -> list[_Match]:
    """Of columns that match one to one, make one the parent of the rest."""
    parent_of: dict[_Column, _Match] = {}
    for found in sorted(
        matches,
        key=lambda m: (m.rank[:3], (target or "").startswith(f"{m.parent.table}."), m.rank),
        reverse=True,
    ):
        top = found.parent
        while top in parent_of:
            top = parent_of[top].parent
        if top is not found.child:
            parent_of[found.child] = found
    return [found for found in matches if parent_of.get(found.child) is found]


def _composite_links(
    name: str, columns: Mapping[str, Mapping[str, _Column]], tables: Tables, own: dict[str, Names]
) -> Iterator[ForeignKey]:
    """Link to a table with no single key by the like-named columns that together are its key."""
    for parent, parent_columns in columns.items():
        if parent == name or len(own[parent]) == 1:
            continue
        leading = list(parent_columns)[:MOST_KEY_COLUMNS]
        pairs = [
            (column, to)
            for to in own[parent] or [c for c in parent_columns if c in leading or is_key_name(c)]
            if (column := match(to, columns[name]))
        ][:6]
        if len(pairs) < 2:
            continue
        pairs = [
            (c, to) for c, to in pairs if columns[name][c].sample and parent_columns[to].sample
        ]
        sizes = [len(own[parent])] if own[parent] else range(2, MOST_KEY_COLUMNS + 1)
        for chosen in (each for size in sizes for each in combinations(pairs, size)):
            child_names, parent_names = zip(*chosen, strict=True)
            if _is_composite_link(
                tables[name], child_names, tables[parent], parent_names, name > parent
            ):
                own[parent] = parent_names
                yield foreign_key(child_names, parent, parent_names)
                break


def _is_composite_link(
    child: RawTable, columns: Names, parent: RawTable, to: Names, wins_ties: bool
) -> bool:
    sample = [parent.columns[column].sample.key for column in to]
    if not child.size or len(repeated_rows(sample)) or len(repeated_rows(parent.keys(to))):
        return False
    if any(not len(part.repeated) for part in sample):
        return False
    key = [child.columns[column].sample.key for column in columns]
    if not len(repeated_rows(key)) and (child.size, not wins_ties) > (parent.size, False):
        return False
    return bool(np.mean(join(key, parent.keys(to)) >= 0) >= NEEDED_SHARE[Hint.SAME])
