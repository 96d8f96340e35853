"""Turn cells into the learners' arrays, by the roles that a resolved schema gives them."""

from collections.abc import Callable

import numpy as np

from mrfcm.cells.values import CellError, refuse_failed
from mrfcm.progress import notes
from mrfcm.tables.encoded import Column, Numbers, Table, Times
from mrfcm.tables.names import fold
from mrfcm.tables.raw import Cells, RawTable
from mrfcm.tables.schema import TableSchema


def encode_table(name: str, raw: RawTable, schema: TableSchema) -> Table:
    """Encode the inputs in the order of their names, so that a file's column order is nothing."""

    def encode(column: str) -> Column:
        if column == schema.time_column or column in (schema.dates or ()):
            return read_times(name, column, raw, schema)
        if column in (schema.numeric or ()):
            return read_numbers(name, column, raw, schema)
        return raw.columns[column].without(schema.missing).categories

    names = {*schema.inputs, *filter(None, [schema.time_column])}
    inputs = sorted(names, key=lambda column: (fold(column), column))
    columns = dict(zip(inputs, raw.each(encode, inputs), strict=True))
    return Table(name, raw.size, columns, schema.time_column, schema.undirected)


def read_numbers(name: str, column: str, raw: RawTable, schema: TableSchema) -> Numbers:
    cells = raw.columns[column].without(schema.missing)
    parsed = cells.numbers()
    if parsed.doubt is not None:
        parsed = cells.numbers(_decimal_mark(name, column, raw, schema, cells, parsed.doubt))
    if parsed.failed is not None:
        problem = (
            f"is not a number. Correct it or, under [tables.{name}] in schema.toml, list the "
            "value in `missing` or the column in `categorical`."
        )
        refuse_failed(cells.plain, parsed, _where(name, column, raw), problem)
    values = parsed.values
    if cells.kind != "integer" and (endless := np.isinf(values)).any():
        notes.warning("%s.%s: %d infinite values count as missing.", name, column, endless.sum())
        values = np.where(endless, np.nan, values)
    return Numbers(values)


def read_times(name: str, column: str, raw: RawTable, schema: TableSchema) -> Times:
    cells = raw.columns[column].without(schema.missing)
    parsed = cells.times(schema.format_of(column))
    section = f"under [tables.{name}] in schema.toml"
    if parsed.failed is not None:
        style = f" in the format {schema.format_of(column)}" if schema.format_of(column) else ""
        problem = f"is not a date{style}. Correct it, or set `missing` or `date_format` {section}."
        refuse_failed(cells.plain, parsed, _where(name, column, raw), problem)
    if parsed.doubt is not None:
        problem = (
            "may have the day or the month first. "
            f'Set date_format = "dmy" or "mdy" (or "ymd") {section}.'
        )
        raise CellError.at(cells.plain, parsed.doubt, _where(name, column, raw), problem)
    return Times(parsed.values)


def proven_mark(raw: RawTable, schema: TableSchema) -> str | None:
    """Give the decimal mark that a table's numbers prove, if they agree."""
    columns = (raw.columns[name].without(schema.missing) for name in schema.numeric or ())
    marks = {cells.numbers().style for cells in columns} - {None}
    return marks.pop() if len(marks) == 1 else None


def _decimal_mark(
    name: str, column: str, raw: RawTable, schema: TableSchema, cells: Cells, row: int
) -> str:
    """Settle 1,234 or 1.234 by the table's other numbers, and then by its setting."""
    mark = proven_mark(raw, schema) or schema.decimal
    if mark is None and ("," in cells.plain[row].as_py() or raw.separator == ";"):
        problem = (
            "may have a decimal mark or a thousands mark. "
            f'Set decimal = "." or "," under [tables.{name}] in schema.toml.'
        )
        raise CellError.at(cells.plain, row, _where(name, column, raw), problem)
    return mark or "."


def _where(name: str, column: str, raw: RawTable) -> Callable[[int], str]:
    return lambda row: f"{name}.{column}, data row {raw.data_row(row)}"
