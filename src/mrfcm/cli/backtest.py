"""`mrfcm backtest`: test one or two saved models on new data."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mrfcm.cli.options import SOURCE_HELP, Complete, MemoryLimit
from mrfcm.cli.output import AsJson, print_figures, print_json
from mrfcm.errors import SettingError
from mrfcm.progress import notes

if TYPE_CHECKING:
    from mrfcm.model.backtest_results import Backtest

app = typer.Typer()

MEASURES_SHOWN = 10


def _text(metavar: str, text: str) -> object:
    return typer.Option(metavar=metavar, help=text)


@app.command(rich_help_panel="Models from tables")
def backtest(
    given: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL [MODEL] SOURCE",
            help=f"One or two files that `fit` wrote, and then the new data. {SOURCE_HELP}",
        ),
    ],
    by: Annotated[str | None, _text("COLUMN", "Also score by this column's values.")] = None,
    out: Annotated[Path | None, _text("FILE.html", "Write a page with charts.")] = None,
    end: Annotated[
        str | None, _text("DATE", "The last day that the data covers; else its latest row's.")
    ] = None,
    at: Annotated[
        str | None, _text("DATE", "The new cut-off, for a model that was fitted with --cutoff.")
    ] = None,
    threshold: Annotated[
        float | None, _text("P", "Compare two models' decisions from this prediction up.")
    ] = None,
    changes: Annotated[
        Path | None, _text("FILE", "Save the entities whose decision changes, with their keys.")
    ] = None,
    trained_on: Annotated[
        str | None, _text("SOURCE", "The training data, if the model's file has no record of it.")
    ] = None,
    complete: Complete = False,
    memory: MemoryLimit = None,
    as_json: AsJson = False,
) -> None:
    """Score saved models on new outcomes, by period and segment, and see what has shifted."""
    from mrfcm.cells.write import write_table
    from mrfcm.model.backtest import backtest as run
    from mrfcm.model.model import load
    from mrfcm.report.page import check_page_name
    from mrfcm.tables.overwriting import refuse_overwriting

    *models, source = given
    if len(models) not in (1, 2):
        raise SettingError("Give one or two models and then the data: MODEL [MODEL] SOURCE.")
    if changes is not None and len(models) < 2:
        raise SettingError("--changes needs two models, whose decisions it compares.")
    if changes is not None and out is not None and changes.resolve() == out.resolve():
        raise SettingError("--changes and --out name the same file. Give each its own.")
    if out is not None:
        check_page_name(out)
    for path in filter(None, (out, changes)):
        for model in models:
            refuse_overwriting(path, source, trained_on, *models, schema=load(model).schema)
    result = run(
        models,
        source,
        by,
        end=end,
        at=at,
        threshold=threshold,
        trained_on=trained_on,
        complete=complete,
        memory=memory,
    )
    if out is not None:
        result.report(out)
    if changes is not None:
        write_table(result.changed, changes)
    if as_json:
        print_json(result.to_dict())
    else:
        print_backtest(result)
    for path in filter(None, (out, changes)):
        notes.info(f"Wrote {path}.")


def print_backtest(result: "Backtest") -> None:
    from mrfcm.model.backtest_tables import BacktestTables, stability_in_words

    tables, compared = BacktestTables(result), result.comparison
    typer.echo(f"Backtest of {result.target}\n{tables.population}\n")
    print_figures(tables.training, tables.scores)
    if tables.level:
        typer.echo(f"{tables.level}\n")
    print_figures(tables.periods, tables.segments)
    if compared:
        typer.echo(f"{compared.verdict(result.headline)}\n{tables.changed(compared)}\n")
        print_figures(tables.changes(compared), tables.measures(compared, MEASURES_SHOWN))
    print_figures(*tables.calibration(), *tables.thresholds(brief=True))
    for model, shifts in zip(result.models, tables.shifts(MEASURES_SHOWN), strict=True):
        print_figures(shifts)
        if model.score_shift:
            typer.echo(f"{stability_in_words(model)}\n")
    for caution in result.cautions:
        typer.echo(f"Caution: {caution}")
