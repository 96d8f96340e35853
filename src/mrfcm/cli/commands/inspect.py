"""`mrfcm inspect`: how a database is read."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mrfcm.cli.output import AsJson, print_json, print_table
from mrfcm.cli.source import Ignore, MemoryLimit, SchemaFile, Source, Target, open_database
from mrfcm.progress import notes

if TYPE_CHECKING:
    from mrfcm.tables.database import Database

LEFT_OUT_SHOWN = 10

app = typer.Typer()


@app.command(rich_help_panel="Models from tables")
def inspect(
    source: Source,
    target: Target = None,
    schema: SchemaFile = None,
    ignore: Ignore = None,
    write: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the schema as TOML, to edit.")
    ] = None,
    as_json: AsJson = False,
    memory: MemoryLimit = None,
) -> None:
    """Show the tables, the role of each column, the links and the dimensions."""
    db = open_database(source, target, schema, ignore, memory)
    if write is not None:
        db.schema.write(write)
        notes.info("Wrote %s.", write)
    if as_json:
        print_json(db.checked().schema)
        return
    if not db.is_whole:
        _print_large(db.checked())
        return
    _print_tables(db.checked())
    if db.schema.target is None:
        typer.echo("Give --target table.column to see the dimensions.")
    else:
        _print_dimensions(db)


def _print_large(db: "Database") -> None:
    from mrfcm.tables.large.database import LargeDatabase
    from mrfcm.tables.overview import summarise_links

    assert isinstance(db, LargeDatabase)
    part = db.preview()
    for name, table in part.tables.items():
        shown = f"{name}: {db.layouts[name].size:,} rows, of which {table.size:,} are summarised"
        _print_columns(part, name, shown)
    print_table(("from", "to"), [(link.source, link.to) for link in summarise_links(part)], "Links")
    typer.echo("The dimensions are chosen by `fit`, which knows how many rows they reach.")


def _print_columns(db: "Database", name: str, title: str) -> None:
    from mrfcm.tables.overview import summarise_columns

    columns = [
        (each.name, each.role, f"{each.missing:,}" if each.missing else "", each.values)
        for each in summarise_columns(db, name)
    ]
    print_table(("column", "role", "missing", "values"), columns, title)


def _print_tables(db: "Database") -> None:
    from mrfcm.tables.overview import summarise_links

    for name, table in db.tables.items():
        _print_columns(db, name, f"{name}: {table.size:,} rows")
    links = [
        (link.source, link.to, *(f"{count:,}" for count in (link.rows, link.empty, link.orphans)))
        for link in summarise_links(db)
    ]
    if links:
        print_table(("from", "to", "rows", "empty", "orphans"), links, "Links")
    elif len(db.tables) > 1:
        typer.echo("No links were found. Name them under foreign_keys in schema.toml.\n")


def _print_dimensions(db: "Database") -> None:
    from mrfcm.dimensions.paths import find_dimensions

    paths = find_dimensions(db)
    print_table(("name", "route"), [(each.name, each.route) for each in paths.kept], "Dimensions")
    left_out = [(each.route, each.reason) for each in paths.left_out[:LEFT_OUT_SHOWN]]
    if more := len(paths.left_out) - len(left_out):
        left_out.append((f"and {more} more", ""))
    if left_out:
        print_table(("route", "reason"), left_out, "Paths left out")
