"""`mrfcm sensitivity` and `mrfcm seek`: what moves an outcome, and how to move it."""

from typing import Annotated

import typer

from mrfcm.cli import map_options as options
from mrfcm.cli.map_options import interval, named, number
from mrfcm.cli.map_output import print_columns, records
from mrfcm.cli.output import AsJson, print_json

app = typer.Typer()


@app.command(rich_help_panel=options.PANEL)
def sensitivity(
    path: options.MapFile,
    outcome: Annotated[str, typer.Option(help="The concept whose last state matters.")],
    top: Annotated[int, typer.Option(min=1, help="How many concepts and edges to show.")] = 10,
    start: options.Start = None,
    sheet: options.Sheet = None,
    as_json: AsJson = False,
    preset: options.Preset = None,
    rule: options.Rule = None,
    transfer: options.Transfer = None,
    gain: options.Gain = None,
    hold_drivers: options.HoldDrivers = None,
) -> None:
    """Rank the concepts and edges by how much they move an outcome."""
    from mrfcm.maps.map import Map

    m = Map.read(path, sheet).with_inference(
        preset, rule=rule, transfer=transfer, gain=gain, hold_drivers=hold_drivers
    )
    first = named("--start", start, number) or None
    edges = m.edge_sensitivity(outcome, first)
    concepts = m.sensitivity(outcome, first).reset_index()
    if as_json:
        print_json({"outcome": outcome, "concepts": records(concepts), "edges": records(edges)})
        return
    typer.echo(f"{m.describe()}.\n")
    print_columns(concepts, f"Change in {outcome} with each concept clamped", top)
    print_columns(edges, f"Change in {outcome} without each edge", top)


@app.command(rich_help_panel=options.PANEL)
def seek(
    path: options.MapFile,
    target: Annotated[
        list[str], typer.Option(metavar="NAME=VALUE", help="An outcome and the state wanted.")
    ],
    k: Annotated[int, typer.Option("-k", "--most", help="The most concepts to clamp.")] = 1,
    lever: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A concept that may be clamped.")
    ] = None,
    within: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=LOW:HIGH", help="One that may be clamped only in this range."),
    ] = None,
    start: options.Start = None,
    sheet: options.Sheet = None,
    as_json: AsJson = False,
    preset: options.Preset = None,
    rule: options.Rule = None,
    transfer: options.Transfer = None,
    gain: options.Gain = None,
    hold_drivers: options.HoldDrivers = None,
) -> None:
    """Find which concepts to clamp, and where, to bring outcomes nearest their targets."""
    from mrfcm.maps.map import Map

    m = Map.read(path, sheet).with_inference(
        preset, rule=rule, transfer=transfer, gain=gain, hold_drivers=hold_drivers
    )
    targets = named("--target", target, number)
    levers = dict.fromkeys(lever or ()) | named("--within", within, interval, "LOW:HIGH")
    plan = m.seek(targets, k, levers=levers or None, start=named("--start", start, number) or None)
    if as_json:
        print_json({"clamp": plan.clamp, "reached": plan.reached, "distance": plan.distance})
        return
    baseline, result = plan.scenario.baseline, plan.scenario.result
    typer.echo(f"{m.describe()}.\n")
    if plan.clamp:
        before = [float(baseline[name]) for name in plan.clamp]
        print_columns({"clamp": [*plan.clamp], "baseline": before, "to": [*plan.clamp.values()]})
    else:
        typer.echo("No clamp comes nearer than the baseline.\n")
    print_columns(
        {
            "outcome": list(targets),
            "baseline": [float(baseline[name]) for name in targets],
            "target": list(targets.values()),
            "reached": [float(result[name]) for name in targets],
        }
    )
