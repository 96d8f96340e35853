"""Each table's keys: declared, taken from the source, or found in the values."""

from collections.abc import Collection, Iterator, Mapping
from itertools import product

import numpy as np
from msgspec.structs import replace

from mrfcm.errors import SchemaError, setting
from mrfcm.tables.infer.candidates import NEARLY_UNIQUE, Candidate, Candidates, candidates_of
from mrfcm.tables.infer.foreign_keys import NEEDED_SHARE, composite_link, find_matches
from mrfcm.tables.key_names import Hint, Likeness, is_key_name, may_be_key_name
from mrfcm.tables.keys import join, repeated_rows
from mrfcm.tables.links import exact_copies
from mrfcm.tables.names import match, split_name
from mrfcm.tables.raw import RawTable
from mrfcm.tables.schema import ForeignKey, Names, Schema, TableSchema, one_or_many
from mrfcm.tables.schema_edits import Columns, Tables, foreign_key, parent_of, points_at

# A name such as customer_id in customer_details is the key only with this share of distinct rows.
MOSTLY_UNIQUE = 0.9


def with_source_keys(
    name: str, table: TableSchema, columns: Columns, source_schema: Schema
) -> TableSchema:
    """Fill in what the schema leaves open from what the source states."""
    own = source_schema.tables.get(match(name, source_schema.tables) or "", TableSchema())
    if table.primary_key is None and (key := _present(own.key, columns[name])):
        table = replace(table, primary_key=one_or_many(key))
    if table.foreign_keys is None and own.foreign_keys:
        keys = (_respelled(key, name, columns, source_schema) for key in own.foreign_keys)
        kept = [key for key in keys if key and set(key.columns).isdisjoint(table.ignore or ())]
        table = replace(table, foreign_keys=tuple(dict.fromkeys(kept)))
    return replace(table, file=table.file or own.file)


def _respelled(
    key: ForeignKey, name: str, columns: Columns, source_schema: Schema
) -> ForeignKey | None:
    ends = key.ends(source_schema.tables)
    parent = match(ends[0].table, columns)
    if parent is None:
        return None
    to = _present(tuple(end.column for end in ends), columns[parent])
    own = _present(key.columns, columns[name])
    return foreign_key(own, parent, to) if own and to else None


def _present(names: Names, known: Collection[str]) -> Names:
    found = tuple(filter(None, (match(name, known) for name in names)))
    return found if len(found) == len(names) else ()


def with_keys(schema: Schema, tables: Tables, source_schema: Schema) -> Schema:
    columns = {name: tables[name].columns for name in schema.tables}
    sections = {n: with_source_keys(n, t, columns, source_schema) for n, t in schema.tables.items()}
    if all(t.primary_key is not None and t.foreign_keys is not None for t in sections.values()):
        return replace(schema, tables=sections)
    entities, label = split_name(schema.target, columns, False) if schema.target else (None, "")
    candidates = {name: candidates_of(name, tables[name]) for name in sections}
    if entities is not None:
        candidates[entities].pop(label, None)
    own = {
        name: _own_key(table, candidates[name], tables[name]) for name, table in sections.items()
    }
    # Where a database declares links, only a name that leaves no doubt adds one.
    weakest = (
        Hint.NAMED if any(t.foreign_keys for t in source_schema.tables.values()) else Hint.NONE
    )
    found = _links(sections, candidates, own, weakest, entities)
    links = {name: table.foreign_keys or found[name] for name, table in sections.items()}
    pointed_at = dict(parent_of(key, columns) for keys in links.values() for key in keys)
    for name, table in sections.items():
        key = table.primary_key
        if key is None:
            key = one_or_many(
                _primary_key(
                    table,
                    candidates[name],
                    own[name],
                    pointed_at.get(name),
                    name == entities,
                    tables[name],
                )
            )
        sections[name] = replace(table, primary_key=key, foreign_keys=links[name])
    if entities is not None:
        _refuse_partial_links(entities, schema.tables, sections, candidates)
    return replace(schema, tables=sections)


def _refuse_partial_links(
    entities: str,
    stated: Mapping[str, TableSchema],
    sections: Mapping[str, TableSchema],
    candidates: Candidates,
) -> None:
    """A table that says whom its rows are about, but lacks the rest of the key, would be lost."""
    key = sections[entities].key
    linked = {c for each in sections[entities].foreign_keys or () for c in each.columns}
    parts = [candidates[entities][c] for c in key if len(key) > 1 and c not in linked]
    for part, (name, table) in product(parts, sections.items()):
        column = match(part.name, _without_roles(stated[name], candidates[name]))
        keys = table.foreign_keys or ()
        is_linked = any(column in each.columns or points_at(each, [entities]) for each in keys)
        is_parent = any(points_at(each, [name]) for each in sections[entities].foreign_keys or ())
        if name == entities or is_linked or is_parent or stated[name].foreign_keys is not None:
            continue
        if column and may_be_key_name(column) and not part.is_time:
            found = join([candidates[name][column].cells.sample.key], [part.cells.key])
            if len(found) and np.mean(found >= 0) >= NEEDED_SHARE:
                rest = " and ".join(c for c in key if c != part.name)
                raise SchemaError(
                    f"{name}.{column} holds only part of the key of {entities}, so its rows cannot "
                    f"be linked to them. Add {rest} to {name}, or add a table with one row for "
                    f"each {column}. To do without, give {setting('ignore', f'{name}.{column}')}."
                )


def _own_key(table: TableSchema, columns: Mapping[str, Candidate], raw: RawTable) -> Names:
    """Choose the column whose name is most like that of the table's key, and whose values agree."""
    if table.primary_key is not None:
        return table.key
    named = [
        column for column in columns.values() if column.likeness and column.name not in table.inputs
    ]
    for column in sorted(named, key=lambda column: (-column.likeness, column.name)):
        is_meant = column.likeness >= Likeness.ID and column.distinct_share >= NEARLY_UNIQUE
        is_copied = not column.is_unique and _is_copied(column, raw)
        if is_meant or is_copied or (column.likeness > Likeness.SOME_KEY and column.is_unique):
            return (column.name,)
    return ()


def _primary_key(
    table: TableSchema,
    columns: Mapping[str, Candidate],
    own: Names,
    pointed_at: Names | None,
    holds_entities: bool,
    raw: RawTable,
) -> Names:
    """Only a table that is pointed at, or holds the entities, needs a key that is in any doubt."""
    if own:
        column = columns[own[0]]
        is_sure = column.likeness > Likeness.FIRST and column.is_unique
        if (
            is_sure
            or holds_entities
            or pointed_at == own
            or (not pointed_at and _is_copied(column, raw))
        ):
            return own
    if pointed_at or not holds_entities:
        return pointed_at or ()
    free = [column for column in columns.values() if column.name not in table.inputs]
    named = [c for c in free if c.likeness or (c.is_first and c.is_text and not c.is_time)]
    for column in named:
        if column.is_unique:
            return (column.name,)
    # Questions asked again and again are told apart by who and when.
    times = [column for column in columns.values() if named and column.is_time]
    for who, when in product(named[:1], times):
        if not len(repeated_rows([who.cells.key, when.cells.key])):
            return who.name, when.name
    return ()


def _is_copied(column: Candidate, raw: RawTable) -> bool:
    """Whether a key repeats only where its whole row does, as when exports overlap."""
    if column.likeness <= Likeness.FIRST or all(map(is_key_name, raw.columns)):
        return False
    is_own = column.likeness >= Likeness.ID
    is_meant = column.distinct_share >= (1 / 3 if is_own else MOSTLY_UNIQUE)
    return is_meant and exact_copies(raw, (column.name,)) is not None


def _links(
    sections: Mapping[str, TableSchema],
    candidates: Candidates,
    own: Mapping[str, Names],
    weakest: Hint,
    entities: str | None,
) -> dict[str, tuple[ForeignKey, ...]]:
    open_tables = [name for name, table in sections.items() if table.foreign_keys is None]
    children = {name: _without_roles(sections[name], candidates[name]) for name in open_tables}
    every = [column for columns in children.values() for column in columns.values()]
    links: dict[str, list[ForeignKey]] = {name: [] for name in sections}
    for pair in find_matches(every, candidates, own, weakest, entities):
        key = foreign_key((pair.child.name,), pair.parent.table, [pair.parent.name])
        back = foreign_key((pair.parent.name,), pair.child.table, [pair.child.name])
        if back not in (sections[pair.parent.table].foreign_keys or ()):  # declared the other way
            links[pair.child.table].append(key)
    for name in open_tables if weakest == Hint.NONE else ():
        links[name].extend(_composite_links(name, children[name], candidates, own))
    return {name: tuple(sorted(keys, key=lambda k: k.columns)) for name, keys in links.items()}


def _without_roles(table: TableSchema, columns: Mapping[str, Candidate]) -> dict[str, Candidate]:
    """A column that the schema gives a role, or ignores, is no link."""
    taken = {*table.inputs, *(table.text or ()), *(table.ignore or ())}
    return {name: column for name, column in columns.items() if name not in taken}


def _composite_links(
    name: str, child: Mapping[str, Candidate], candidates: Candidates, own: Mapping[str, Names]
) -> Iterator[ForeignKey]:
    for parent, columns in candidates.items():
        may_be_parent = parent != name and len(own[parent]) != 1
        if may_be_parent and (found := composite_link(child, columns, own[parent])):
            yield foreign_key(found[0], parent, found[1])
