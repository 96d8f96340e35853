"""`mrfcm scorecard` and `mrfcm to-map`: a model in forms that need no mrfcm to read."""

from pathlib import Path
from typing import Annotated

import typer

from mrfcm.cli.commands.explain import Key, ModelFile
from mrfcm.cli.output import print_table
from mrfcm.cli.overwriting import check_apart
from mrfcm.cli.source import SOURCE_HELP
from mrfcm.progress import notes

app = typer.Typer()

OptionalSource = Annotated[str | None, typer.Argument(metavar="[SOURCE]", help=SOURCE_HELP)]


@app.command(rich_help_panel="Models from tables")
def scorecard(
    model_file: ModelFile,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv file or an .xlsx workbook.")],
    source: OptionalSource = None,
    key: Key = None,
) -> None:
    """Write the model as points. With SOURCE and --id, fill in one entity's values."""
    from mrfcm.model.storage import load

    model = load(model_file)
    check_apart(out, source or "", model_file, tables=model.schema.tables)
    card = model.scorecard(out, source, key)
    notes.info("Wrote %s lines to %s.", f"{card['line'].max():,}", out)


@app.command("to-map", rich_help_panel="Models from tables")
def to_map(
    model_file: ModelFile,
    out: Annotated[Path, typer.Option(metavar="MAP", help="Such as map.json, .mmp or .csv.")],
    concepts: Annotated[int, typer.Option(min=1, help="How many fine concepts to keep.")] = 12,
) -> None:
    """Write a flat map of the leading concepts."""
    from mrfcm.model.storage import load

    model = load(model_file)
    check_apart(out, "", model_file, tables=model.schema.tables)
    flat = model.to_map(concepts)
    flat.write(out)
    strongest = {
        name: (target, weight)
        for (name, target), weight in sorted(flat.edges.items(), key=lambda edge: abs(edge[1]))
    }
    rows = [(name, *strongest[name]) for name in flat.concepts if name in strongest]
    print_table(("concept", "strongest edge to", "weight"), rows)
    typer.echo(flat.note)
    notes.info("Wrote %s.", out)
