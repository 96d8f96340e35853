"""`mrfcm predict`: score entities with a saved model."""

from pathlib import Path
from typing import Annotated

import typer

from mrfcm.cli.output import print_table
from mrfcm.cli.overwriting import check_apart
from mrfcm.cli.source import MemoryLimit, Source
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
    memory: MemoryLimit = None,
) -> None:
    """Score entities with a saved model. Without --out, show the first few."""
    from mrfcm.cells.write import write_parts
    from mrfcm.model import predicting
    from mrfcm.model.storage import load

    if out is not None:
        check_apart(out, source, model)
    options = at, unlabelled, threshold, reasons, memory
    with predicting.predictions(load(model), source, *options) as parts:
        if out is not None:
            notes.info(f"Wrote {write_parts(parts, out):,} predictions to {out}.")
            return
        first = next(parts)
        rows, count = first.slice(0, ROWS_SHOWN).to_pylist(), len(first)
        for part in parts:
            rows += part.slice(0, ROWS_SHOWN - len(rows)).to_pylist()
            count += len(part)
    print_table(first.column_names, (["" if c is None else c for c in r.values()] for r in rows))
    if count > ROWS_SHOWN:
        notes.info(f"These are the first {ROWS_SHOWN} of {count:,}. --out FILE saves them all.")
