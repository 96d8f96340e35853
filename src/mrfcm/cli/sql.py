"""`mrfcm sql`: write a model as one query."""

from pathlib import Path
from typing import Annotated

import typer

from mrfcm.cli.explain import At, ModelFile

app = typer.Typer()


@app.command(rich_help_panel="Models from tables")
def sql(
    model_file: ModelFile,
    dialect: Annotated[
        str,
        typer.Option(
            metavar="D",
            help="duckdb, sqlite, postgres, mariadb or spark. Not run: bigquery and snowflake.",
        ),
    ] = "duckdb",
    at: At = None,
    reasons: Annotated[
        int, typer.Option(min=0, metavar="N", help="Add the codes of so many reasons.")
    ] = 0,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write it to a file.")] = None,
) -> None:
    """Write one SELECT that scores the tables inside their own database."""
    from mrfcm.atomic import replacing
    from mrfcm.model.model import load
    from mrfcm.tables.overwriting import refuse_overwriting

    model = load(model_file)
    refuse_overwriting(out, model_file, schema=model.schema, guess_source=True)
    query = model.to_sql(dialect, at=at, reasons=reasons)
    if out is None:
        print(query, end="")
        return
    with replacing(out) as draft:
        draft.write_text(query, encoding="utf-8", newline="")
