"""Which columns a table's expressions read."""

from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from mrfcm.errors import UnknownNameError
from mrfcm.tables.expressions.syntax import ExpressionError, columns_in, parse
from mrfcm.tables.names import match
from mrfcm.tables.schema import EVERY_COLUMN, Names, Schema, TableSchema, by_column


def has_expressions(table: TableSchema) -> bool:
    return bool(table.derived) or table.where is not None or table.labelled_where is not None


def any_expressions(schema: Schema) -> bool:
    return any(map(has_expressions, schema.tables.values()))


def place_of(name: str, column: str | None = None) -> str:
    """How a message names a derived column, or else a table's filter."""
    return f"The filter of {name}" if column is None else f"A derived column of {name}"


def conditions_of(table: TableSchema) -> list[str]:
    return [text for text in (table.where, table.labelled_where) if text is not None]


def named_in(name: str, table: TableSchema) -> Iterator[str]:
    """Every column that a table's expressions read, as they spell it."""
    for column, text in (table.derived or {}).items():
        yield from columns_in(parse(text, place_of(name, column)))
    for text in conditions_of(table):
        yield from columns_in(parse(text, place_of(name)))


def check_expressions(schema: Schema) -> None:
    """Refuse an expression that reaches outside its row, in a schema that may be anyone's."""
    for name, table in schema.tables.items():
        for column, text in (table.derived or {}).items():
            read_by(name, table, text, column)
        for text in conditions_of(table):
            read_by(name, table, text)


def operands(text: str, place: str, columns: Collection[str]) -> Names:
    """The columns that an expression reads, spelled as in `columns`."""
    found = {each: match(each, columns) for each in columns_in(parse(text, place))}
    for each in (each for each, column in found.items() if column is None):
        advice = " Text goes in single quotes." if f'"{each}"' in text else ""
        unknown = UnknownNameError.among("column", each, columns)
        raise ExpressionError.of(place, text, f"n{str(unknown)[1:]}{advice}")
    return tuple(dict.fromkeys(filter(None, found.values())))


def read_by(name: str, table: TableSchema, text: str, column: str | None = None) -> Names:
    """As `operands`, for a table whose `types` are filled in. `column` is the one it defines."""
    place, derived = place_of(name, column), list(table.derived or ())
    found = operands(text, place, table.types or ())
    for each in derived[derived.index(column) :] if column is not None else ():
        if each in found:
            problem = (
                f"it reads its own name, {each!r}. Give it another."
                if each == column
                else f"it reads {each!r}, which is derived after it. Put that one first."
            )
            raise ExpressionError.of(place, text, problem)
    return found


def behind(name: str, table: TableSchema, columns: Iterable[str]) -> set[str]:
    """Some columns, with all that they are derived from, however indirectly."""
    found = set(columns)
    for column, text in reversed((table.derived or {}).items()):
        found.update(read_by(name, table, text, column) if column in found else ())
    return found


def following(name: str, table: TableSchema, columns: Iterable[str]) -> set[str]:
    """Some columns, with all that is derived from them, however indirectly."""
    found = set(columns)
    for column, text in (table.derived or {}).items():
        found.update(() if found.isdisjoint(read_by(name, table, text, column)) else [column])
    return found


def reading_of(table: TableSchema) -> TableSchema:
    """Only what bears on the values of a table's expressions."""
    types = table.types or {}

    def typed_only(stated: dict[str, object] | None) -> dict[str, object] | None:
        kept = (c for c in sorted(stated or ()) if c == EVERY_COLUMN or c in types)
        return {c: (stated or {})[c] for c in kept if c not in (table.derived or ())} or None

    formats = {c: style for c in types if types[c] == "date" and (style := table.format_of(c))}
    settings = {
        "missing": by_column(table.missing),
        "date_format": formats,
        **{key: getattr(table, key) for key in ("first_year", "units", "categories")},
    }
    return replace(
        TableSchema(derived=table.derived, where=table.where, labelled_where=table.labelled_where),
        types=dict(sorted(types.items())),
        decimal=table.decimal,
        dates=tuple(sorted(c for c in types if types[c] == "date")),
        local_times=tuple(sorted(c for c in table.local_times or () if c in types)),
        **{key: typed_only(stated) for key, stated in settings.items()},
    )
