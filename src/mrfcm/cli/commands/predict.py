"""`mrfcm predict`: score entities with a saved model."""

from pathlib import Path
from typing import Annotated

import typer

from mrfcm.cli.output import print_table
from mrfcm.cli.overwriting import check_apart
from mrfcm.cli.source import Source
from mrfcm.progress import notes

ROWS_SHOWN = 20

app = typer.Typer()


@app.command(rich_help_panel="Models from tables")
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `fit` wrote.")],
    source: Source,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save as .csv, .tsv, .parquet or .xlsx."),
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="DATE", help="Score every entity as of this date.")
    ] = None,
    unlabelled: Annotated[
        bool,
        typer.Option("--unlabelled", "--unlabeled", help="Only entities whose target is empty."),
    ] = False,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="P", help="Predict the event from this probability up."),
    ] = None,
    reasons: Annotated[
        int, typer.Option(min=0, max=100, metavar="N", help="Add each entity's leading reasons.")
    ] = 0,
) -> None:
    """Score entities with a saved model. Without --out, show the first few."""
    from mrfcm.cells.write import write_table
    from mrfcm.model import predicting
    from mrfcm.model.storage import load

    if out is not None:
        check_apart(out, source, model)
    table = predicting.predict(
        load(model), source, at=at, unlabelled=unlabelled, threshold=threshold, reasons=reasons
    )
    if out is not None:
        write_table(table, out)
        notes.info(f"Wrote {len(table):,} predictions to {out}.")
        return
    rows = table.slice(0, ROWS_SHOWN).to_pylist()
    print_table(table.column_names, (["" if c is None else c for c in r.values()] for r in rows))
    if len(table) > ROWS_SHOWN:
        notes.info(
            f"These are the first {ROWS_SHOWN} of {len(table):,}. --out FILE saves them all."
        )
