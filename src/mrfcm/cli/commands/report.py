"""`mrfcm report`: one HTML file to hand to someone who has no Python."""

from pathlib import Path
from typing import Annotated

import typer

from mrfcm.cli import map_options as options
from mrfcm.cli.source import SOURCE_HELP
from mrfcm.errors import SettingError

app = typer.Typer()


@app.command(rich_help_panel="Models from tables")
def report(
    path: Annotated[
        Path, typer.Argument(metavar="MODEL_OR_MAP", help="A model, or a flat map in any format.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write.")],
    source: Annotated[
        str | None, typer.Argument(metavar="[SOURCE]", help=f"For worked examples. {SOURCE_HELP}")
    ] = None,
    rows: Annotated[
        bool, typer.Option("--rows", help="Show individuals, with their keys and rows.")
    ] = False,
    refit: Annotated[
        bool | None,
        typer.Option(
            "--refit/--no-refit",
            help="Work out the scores and intervals that a model lacks; by default, if quick.",
        ),
    ] = None,
    title: Annotated[str | None, typer.Option(help="The page's heading.")] = None,
    sheet: options.Sheet = None,
    preset: options.Preset = None,
    rule: options.Rule = None,
    transfer: options.Transfer = None,
    gain: options.Gain = None,
    hold_drivers: options.HoldDrivers = None,
) -> None:
    """Write a report of a model or a flat map, as one HTML file that works offline."""
    from mrfcm.maps.map import Map
    from mrfcm.report.page import write_report
    from mrfcm.report.subject import read_subject

    options.refuse_overwriting(out, path)
    subject = read_subject(path, sheet)
    if isinstance(subject, Map):
        subject = subject.with_inference(
            preset, rule=rule, transfer=transfer, gain=gain, hold_drivers=hold_drivers
        )
        title = title or sheet or path.stem
    elif any(each is not None for each in (sheet, preset, rule, transfer, gain, hold_drivers)):
        raise SettingError(
            f"{path} is a model. --sheet and the inference options are for flat maps."
        )
    write_report(subject, out, source, rows=rows, refit=refit, title=title)
    typer.echo(f"Wrote {out}." + " It shows individual rows." * rows)
