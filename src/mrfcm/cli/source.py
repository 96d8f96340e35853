"""The arguments by which commands are given a database."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from mrfcm.tables.database import Database

SOURCE_HELP = "A folder of tables, a workbook, a SQLite or DuckDB file, or a server's URL."

Source = Annotated[str, typer.Argument(metavar="SOURCE", help=SOURCE_HELP, show_default=False)]
Target = Annotated[
    str | None, typer.Option("--target", metavar="TABLE.COLUMN", help="The column to predict.")
]
SchemaFile = Annotated[
    Path | None,
    typer.Option("--schema", metavar="FILE", help="A schema to use in place of the folder's own."),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option("--ignore", metavar="TABLE[.COLUMN]", help="Leave this out. May be repeated."),
]
MemoryLimit = Annotated[
    str | None,
    typer.Option(
        "--memory",
        metavar="SIZE",
        help="Stay within this, such as 4GB. By default, half of the machine's memory.",
    ),
]


def open_database(
    source: str,
    target: str | None = None,
    schema: Path | None = None,
    ignore: list[str] | None = None,
    memory: str | None = None,
) -> "Database":
    from mrfcm.tables.database import Database

    return Database.open(source, schema, target=target, ignore=ignore or (), memory=memory)
