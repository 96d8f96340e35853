"""`mrfcm label`: make a target from events."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mrfcm.cli.output import print_table
from mrfcm.cli.source import Ignore, SchemaFile, Source, open_database
from mrfcm.progress import notes

if TYPE_CHECKING:
    from mrfcm.tables.database import Database

QUESTION, WHEN = "The question (give one of the first four)", "When, and of whom"
MOST_CUTOFFS_SHOWN = 12

app = typer.Typer()


def _option(metavar: str, panel: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel)


@app.command(rich_help_panel="Models from tables")
def label(
    source: Source,
    entity: Annotated[str, typer.Option(metavar="TABLE", help="Whom to ask about: customers.")],
    event: Annotated[str, typer.Option(metavar="TABLE", help="What they do: orders.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, for `fit` to read.")],
    none_within: Annotated[
        str | None,
        _option("SPAN", QUESTION, "1 if no event follows within this time, such as 90d."),
    ] = None,
    any_within: Annotated[str | None, _option("SPAN", QUESTION, "1 if an event does.")] = None,
    count_within: Annotated[str | None, _option("SPAN", QUESTION, "The number of events.")] = None,
    sum_within: Annotated[str | None, _option("SPAN", QUESTION, "Their total of --of.")] = None,
    of: Annotated[str | None, _option("COLUMN", QUESTION, "The column to add up.")] = None,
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
) -> None:
    """Make a target from events, such as "no order in the next 90 days"."""
    from mrfcm.tables import labels
    from mrfcm.tables.labels_folder import check_free

    check_free(out, source)
    db = labels.label(
        open_database(source, None, schema, ignore),
        entity,
        event,
        none_within=none_within,
        any_within=any_within,
        count_within=count_within,
        sum_within=sum_within,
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
    )
    _print_cutoffs(db)
    notes.info("Wrote %s. Next: mrfcm fit %s --out model.json", out, shlex.quote(str(out)))


def _print_cutoffs(db: "Database") -> None:
    from mrfcm.tables.labels_calendar import by_cutoff

    found = by_cutoff(db)
    is_binary = db.schema.task == "binary"
    rows: list[tuple[str, ...]] = [
        (cutoff, f"{count:,}", f"{total:,.0f}" if is_binary else f"{total / count:,.2f}")
        for cutoff, count, total in found
    ]
    if len(rows) > MOST_CUTOFFS_SHOWN:
        rows[MOST_CUTOFFS_SHOWN // 2 : -MOST_CUTOFFS_SHOWN // 2] = [("...",)]
    title = f"{db.schema.target}: {sum(n for _, n, _ in found):,} labels at {len(found):,} cut-offs"
    print_table(("cut-off", "entities", "with label 1" if is_binary else "mean label"), rows, title)
