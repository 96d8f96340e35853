"""`mrfcm forecast`: the next values of a series, in its own units."""

from pathlib import Path
from typing import Annotated

import typer

from mrfcm.cli import map_options as options
from mrfcm.cli.map_output import records
from mrfcm.cli.output import AsJson, print_json, print_table

app = typer.Typer()


@app.command(rich_help_panel=options.PANEL)
def forecast(
    path: options.MapFile,
    series: Annotated[Path, typer.Argument(help="A row a time and a column a concept.")],
    steps: Annotated[int, typer.Option(min=1, help="How many steps ahead.")] = 5,
    time: Annotated[str | None, typer.Option(help="The time column, if it is not found.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the table to .csv or .xlsx.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run a learned map on from the latest row of a series, in the series' units."""
    from mrfcm.maps.map import Map

    options.refuse_overwriting(out, path, series)
    table = Map.read(path).forecast(series, steps, time=time)
    table = table if table.index.name in table else table.reset_index()
    if out is not None:
        from mrfcm.cells.write import write_table

        write_table(table, out)
    if as_json:
        print_json(records(table))
    elif out is None:
        print_table(list(table), ([f"{value:.7g}" for value in row] for row in table.to_numpy()))
    else:
        typer.echo(f"Wrote {out}.")
