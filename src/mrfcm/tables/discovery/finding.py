"""Give each table its keys: those declared, else those of its source, else those found."""

from collections.abc import Iterator, Mapping
from itertools import product

from msgspec.structs import replace

from mrfcm.tables.binding import Tables, foreign_key, parent_of
from mrfcm.tables.discovery.candidates import NEARLY_UNIQUE, Candidate, Candidates, candidates_of
from mrfcm.tables.discovery.composite import composite_link
from mrfcm.tables.discovery.hints import Hint, Likeness
from mrfcm.tables.discovery.matching import find_matches
from mrfcm.tables.discovery.stated import with_stated_keys
from mrfcm.tables.keys import repeated_rows
from mrfcm.tables.names import split_name
from mrfcm.tables.schema import ForeignKey, Names, Schema, TableSchema, one_or_many


def with_keys(schema: Schema, tables: Tables, stated: Schema) -> Schema:
    columns = {name: tables[name].columns for name in schema.tables}
    sections = {n: with_stated_keys(n, t, columns, stated) for n, t in schema.tables.items()}
    if all(t.primary_key is not None and t.foreign_keys is not None for t in sections.values()):
        return replace(schema, tables=sections)
    entities, label = split_name(schema.target, columns, False) if schema.target else (None, "")
    candidates = {name: candidates_of(name, tables[name]) for name in sections}
    if entities is not None:
        candidates[entities].pop(label, None)
    own = {name: _own_key(table, candidates[name]) for name, table in sections.items()}
    # Where a database declares links, only a name that leaves no doubt adds one.
    weakest = Hint.NAMED if any(t.foreign_keys for t in stated.tables.values()) else Hint.NONE
    found = _links(sections, candidates, own, weakest, entities)
    links = {name: table.foreign_keys or found[name] for name, table in sections.items()}
    pointed_at = dict(parent_of(key, columns) for keys in links.values() for key in keys)
    for name, table in sections.items():
        key = table.primary_key
        if key is None:
            key = one_or_many(
                _primary_key(
                    table, candidates[name], own[name], pointed_at.get(name), name == entities
                )
            )
        sections[name] = replace(table, primary_key=key, foreign_keys=links[name])
    return replace(schema, tables=sections)


def _own_key(table: TableSchema, columns: Mapping[str, Candidate]) -> Names:
    """Choose the column whose name is most like that of the table's key, and whose values agree."""
    if table.primary_key is not None:
        return table.key
    named = [
        column for column in columns.values() if column.likeness and column.name not in table.inputs
    ]
    for column in sorted(named, key=lambda column: (-column.likeness, column.name)):
        is_meant = column.likeness >= Likeness.ID and column.distinct_share >= NEARLY_UNIQUE
        if is_meant or (column.likeness > Likeness.SOME_KEY and column.is_unique):
            return (column.name,)
    return ()


def _primary_key(
    table: TableSchema,
    columns: Mapping[str, Candidate],
    own: Names,
    pointed_at: Names | None,
    holds_entities: bool,
) -> Names:
    """Only a table that is pointed at, or holds the entities, needs a key that is in any doubt."""
    if own:
        column = columns[own[0]]
        is_sure = column.likeness > Likeness.FIRST and column.is_unique
        if is_sure or holds_entities or pointed_at == own:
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
    for match in find_matches(every, candidates, own, weakest, entities):
        key = foreign_key((match.child.name,), match.parent.table, [match.parent.name])
        back = foreign_key((match.parent.name,), match.child.table, [match.child.name])
        if back not in (sections[match.parent.table].foreign_keys or ()):  # declared the other way
            links[match.child.table].append(key)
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
