"""`mrfcm inspect` and `mrfcm label`: see how a database is read, and make a target from events."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mrfcm.cli.model_output import print_known
from mrfcm.cli.options import (
    Ignore,
    MemoryLimit,
    SchemaFile,
    Source,
    open_database,
    with_fit_options,
)
from mrfcm.cli.output import AsJson, print_json, print_table
from mrfcm.model.options import FitOptions
from mrfcm.progress import notes

if TYPE_CHECKING:
    from mrfcm.tables.database import Database

LEFT_OUT_SHOWN = 10

app = typer.Typer()

QUESTION, WHEN = "The question (give one of the first four)", "When, and of whom"
MAX_CUTOFFS_SHOWN = 12


@app.command(rich_help_panel="Models from tables")
@with_fit_options
def inspect(
    source: Source,
    options: FitOptions,
    schema: SchemaFile = None,
    write: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the schema as TOML, to edit.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the tables, each column's role, the links, what the cut-offs hide and the dimensions."""
    from mrfcm.model.problem import as_fitted, opened
    from mrfcm.tables.overwriting import is_written_schema, refuse_overwriting
    from mrfcm.tables.time.row_times import OpenQuestionError

    if write is not None and not is_written_schema(write):
        refuse_overwriting(write, source, schema=schema)
    db = opened(source, options, schema)
    rows, question = None, None
    if db.checked().schema.target is not None:
        try:
            db, rows = as_fitted(db, options)
        except OpenQuestionError as error:
            question = error  # The tables are shown all the same: they help to answer it.
    if write is not None:
        db.schema.write(write)
        notes.info("Wrote %s.", write)
    if as_json:
        print_json(db.schema)
    else:
        _print_database(db, rows)
    if question is not None:
        notes.warning("`fit` would stop here. %s", question)


def _print_database(db: "Database", rows: "Database | None") -> None:
    """`rows` are those that a fit would learn from."""
    from mrfcm.tables.time.summary import count_hidden

    (_print_tables if db.is_whole else _print_large)(db)
    if rows is not None:
        print_known(db.schema, count_hidden(rows), "" if db.is_whole else " of a sample")
    if db.schema.target is None:
        typer.echo("Give --target table.column to see the dimensions.")
    elif db.is_whole and rows is not None:
        _print_dimensions(rows)


def _print_large(db: "Database") -> None:
    from mrfcm.large.database import LargeDatabase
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
    from mrfcm.dimensions.coverage import not_used
    from mrfcm.dimensions.paths import find_dimensions

    paths = find_dimensions(db)
    print_table(("name", "route"), [(each.name, each.route) for each in paths.kept], "Dimensions")
    left_out = [(each.route, each.reason) for each in paths.left_out[:LEFT_OUT_SHOWN]]
    if more := len(paths.left_out) - len(left_out):
        left_out.append((f"and {more} more", ""))
    if left_out:
        print_table(("route", "reason"), left_out, "Paths left out")
    if unused := not_used(db, paths):
        print_table(("table or column", "reason"), list(unused.items()), "Not used")


def _option(metavar: str, panel: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel)


@app.command(rich_help_panel="Models from tables")
def label(
    source: Source,
    entity: Annotated[
        str, typer.Option(metavar="TABLE|KEY", help="Whom to ask about: customers, or customer_id.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, for `fit` to read.")],
    event: Annotated[
        str | None, typer.Option(metavar="TABLE", help="What they do, of several tables: orders.")
    ] = None,
    none_within: Annotated[
        str | None,
        _option("SPAN", QUESTION, "1 if no event follows within this time, such as 90d."),
    ] = None,
    any_within: Annotated[str | None, _option("SPAN", QUESTION, "1 if an event does.")] = None,
    count_within: Annotated[str | None, _option("SPAN", QUESTION, "The number of events.")] = None,
    sum_within: Annotated[str | None, _option("SPAN", QUESTION, "Their total of --of.")] = None,
    mean_within: Annotated[str | None, _option("SPAN", QUESTION, "Their mean of --of.")] = None,
    lowest_within: Annotated[str | None, _option("SPAN", QUESTION, "Their lowest.")] = None,
    highest_within: Annotated[str | None, _option("SPAN", QUESTION, "Their highest.")] = None,
    of: Annotated[str | None, _option("COLUMN", QUESTION, "The column to sum up.")] = None,
    where: Annotated[
        list[str] | None,
        _option("CONDITION", QUESTION, "Count only such events: status=paid or 'amount>100'."),
    ] = None,
    name: Annotated[str | None, _option("COLUMN", QUESTION, "What to call the label.")] = None,
    every: Annotated[
        str | None, _option("SPAN", WHEN, "The time between cut-offs; by default, the horizon.")
    ] = None,
    active_within: Annotated[
        str | None, _option("SPAN", WHEN, "Only entities with an event in this time before.")
    ] = None,
    active_in: Annotated[
        str | None, _option("TABLE", WHEN, "Judge activity by this table instead.")
    ] = None,
    start: Annotated[str | None, _option("DATE", WHEN, "The first cut-off.")] = None,
    end: Annotated[
        str | None, _option("DATE", WHEN, "The data is complete until then; by default, its end.")
    ] = None,
    via: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The key to follow, if events have several."),
    ] = None,
    time: Annotated[
        list[str] | None,
        typer.Option(metavar="TABLE.COLUMN", help="When a table's rows became known."),
    ] = None,
    schema: SchemaFile = None,
    ignore: Ignore = None,
    memory: MemoryLimit = None,
) -> None:
    """Make a target from events, such as "no order in the next 90 days"."""
    from mrfcm.tables import labels
    from mrfcm.tables.label_table import check_free

    check_free(out, source, schema)
    db = labels.label(
        open_database(source, None, schema, ignore, memory),
        entity,
        event,
        none_within=none_within,
        any_within=any_within,
        count_within=count_within,
        sum_within=sum_within,
        mean_within=mean_within,
        lowest_within=lowest_within,
        highest_within=highest_within,
        of=of,
        where=where or (),
        every=every,
        active_within=active_within,
        active_in=active_in,
        start=start,
        end=end,
        via=via,
        time=time or (),
        name=name,
        out=out,
        memory=memory,
    )
    _print_cutoffs(db)
    notes.info("Wrote %s. Next: mrfcm fit %s --out model.json", out, shlex.quote(str(out)))


def _print_cutoffs(db: "Database") -> None:
    from mrfcm.tables.labels import by_cutoff

    found = by_cutoff(db)
    is_binary = db.schema.task == "binary"
    rows: list[tuple[str, ...]] = [
        (cutoff, f"{count:,}", f"{total:,.0f}" if is_binary else f"{total / count:,.2f}")
        for cutoff, count, total in found
    ]
    if len(rows) > MAX_CUTOFFS_SHOWN:
        rows[MAX_CUTOFFS_SHOWN // 2 : -MAX_CUTOFFS_SHOWN // 2] = [("...",)]
    title = f"{db.schema.target}: {sum(n for _, n, _ in found):,} labels at {len(found):,} cut-offs"
    print_table(("cut-off", "entities", "with label 1" if is_binary else "mean label"), rows, title)
