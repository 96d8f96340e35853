"""Write into a schema the expressions that were given as settings, each under its table."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches

from msgspec.structs import replace

from mrfcm.errors import InputError, SettingError, setting
from mrfcm.tables.expressions.columns import operands
from mrfcm.tables.expressions.syntax import (
    ExpressionError,
    all_of,
    columns_in,
    looks_like_expression,
    parse,
    without_tables,
)
from mrfcm.tables.names import ColumnRef, find, match, split_name
from mrfcm.tables.schema import Schema, TableSchema, as_names

Columns = Mapping[str, Collection[str]]
Expressions = str | Sequence[str] | Mapping[str, str]

_DEFINITION = re.compile(r"\s*([^=<>!']+?)\s*=(?!=)(.*)", re.DOTALL)


def with_expressions(
    schema: Schema, columns: Columns, derived: Expressions, where: Expressions
) -> Schema:
    """Add "name = SQL" and conditions, or {name: SQL} and {table: condition}."""
    for label, text in _definitions(derived):
        names = _with_derived(columns, schema)
        ref = ColumnRef.parse(label, names)
        column = ref.column if (owner := match(ref.table, names)) else label
        name, text = _placed(text, setting("derived").rstrip("="), names, owner, _entities(schema))
        schema = _defining(schema, name, column.strip('"'), text)
    for owner, text in _conditions(where):
        names = _with_derived(columns, schema)
        owner = owner and find("table", owner, names)
        name, text = _placed(text, setting("where").rstrip("="), names, owner, _entities(schema))
        table = schema.tables.get(name, TableSchema())
        schema = schema.with_table(name, replace(table, where=all_of(table.where, text)))
    return schema


def with_derived_target(schema: Schema, columns: Columns) -> Schema:
    """A target that is an expression becomes a derived column, which is named as it is written."""
    text, names = schema.target, _with_derived(columns, schema)
    if not text or not looks_like_expression(text) or is_column(text, names):
        return schema
    if (own := schema.tables.get(_entities(schema) or "")) and own.derived == {}:
        return schema  # It is stated that nothing is derived.
    try:
        name, text = _placed(text, "The target", names, None, None)
    except ExpressionError:
        every = [f"{table}.{each}" for table in names for each in names[table]]
        if not re.search("[<>=]", text) and get_close_matches(text, every, cutoff=0.85):
            return schema  # a misspelt name, such as price (usd)
        raise
    column = " ".join(text.split())
    return replace(_defining(schema, name, column, text), target=str(ColumnRef(name, column)))


def is_column(text: str, columns: Columns) -> bool:
    """Names that differ in spaces and hyphens are one, but "a - b" is not the column "ab"."""
    try:
        name, column = split_name(text, columns)
    except InputError:
        return False
    return " - " not in text or " - " in f"{name}.{column}"


def _with_derived(columns: Columns, schema: Schema) -> Columns:
    sections = {name: schema.tables.get(name, TableSchema()) for name in columns}
    return {
        name: dict.fromkeys([*columns[name], *(table.derived or ())])
        for name, table in sections.items()
        if not match(name, schema.ignore or ())
    }


def _entities(schema: Schema) -> str | None:
    return ColumnRef.parse(schema.target or "", schema.tables).table or None


def _defining(schema: Schema, name: str, column: str, text: str) -> Schema:
    table = schema.tables.get(name, TableSchema())
    return schema.with_table(name, replace(table, derived={**(table.derived or {}), column: text}))


def _definitions(derived: Expressions) -> Iterator[tuple[str, str]]:
    if isinstance(derived, Mapping):
        yield from ((str(name), str(text)) for name, text in derived.items())
        return
    for each in as_names(derived):
        if not (parts := _DEFINITION.fullmatch(str(each))):
            example = setting("derived", "late = delivered > promised")
            raise SettingError(f"Name the derived column, as in {example}, not {each!r}.")
        yield parts[1], parts[2].strip()


def _conditions(where: Expressions) -> Iterator[tuple[str | None, str]]:
    if isinstance(where, Mapping):
        return ((str(name), str(text)) for name, text in where.items())
    return ((None, str(each)) for each in as_names(where))


def _placed(
    text: str, place: str, columns: Columns, owner: str | None, preferred: str | None
) -> tuple[str, str]:
    """The table that an expression is about, and its text without that table's name."""
    named, bare = without_tables(text, columns)
    if len(named := named | set(as_names(owner))) > 1:
        both = " and ".join(sorted(named))
        raise ExpressionError.of(place, text, f"an expression reads only its own row, not {both}.")
    read = columns_in(parse(bare, place))
    counts = {t: sum(bool(match(c, columns[t])) for c in read) for t in sorted(named or columns)}
    best = [name for name, count in counts.items() if count == max(counts.values())]
    name = match(preferred or "", best) or best[0]
    lacking = [each for each in read if not match(each, columns[name])]
    for other in columns if lacking else ():
        if match(lacking[0], columns[other]):
            problem = f"an expression reads only its own row, and {name} has no {lacking[0]!r}."
            raise ExpressionError.of(place, text, f"{problem} That is a column of {other}.")
    operands(bare, place, columns[name])
    if len(best) > 1 and not match(preferred or "", best):
        example = ColumnRef(best[0], read[0] if read else "column")
        problem = f"it could be about {' or '.join(best)}. Name the table, as in {example}."
        raise ExpressionError.of(place, text, problem)
    return name, bare.strip()
