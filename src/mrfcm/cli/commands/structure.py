"""`mrfcm structure` and `mrfcm convert`: what is in a map file, and the same map in another."""

from pathlib import Path
from typing import Annotated

import typer

from mrfcm.cli import map_options as options
from mrfcm.cli.map_output import print_columns, records
from mrfcm.cli.output import AsJson, print_json

app = typer.Typer()


@app.command(rich_help_panel=options.PANEL)
def structure(
    path: options.MapFile,
    sheet: options.Sheet = None,
    paths: Annotated[bool, typer.Option("--paths", help="Add betweenness and closeness.")] = False,
    longest: Annotated[int, typer.Option(min=1, help="The most concepts in a loop.")] = 6,
    most_loops: Annotated[int, typer.Option(min=1, help="The most loops to find.")] = 1000,
    top: Annotated[int, typer.Option(min=1, help="How many concepts and loops to show.")] = 15,
    as_json: AsJson = False,
) -> None:
    """Describe a flat map: density, centrality, drivers, receivers and feedback loops."""
    from mrfcm.maps.map import Map

    m = Map.read(path, sheet)
    whole, loops = m.structure(), m.loops(longest, most_loops)
    concepts = m.centrality(paths=paths).reset_index()
    if as_json:
        print_json(vars(whole) | {"centrality": records(concepts), "loops": loops})
        return
    sizes = ("concepts", "edges", "density", "hierarchy", "complexity")
    roles = ("drivers", "receivers", "isolated")
    print_columns(
        {name: [getattr(whole, name)] for name in sizes}
        | {name: [len(getattr(whole, name))] for name in roles}
    )
    ranked = concepts.sort_values("centrality", ascending=False, kind="stable")
    print_columns(ranked, "Most central concepts", top)
    reinforcing = sum(loop.sign > 0 for loop in loops)
    typer.echo(
        f"Loops of up to {longest} concepts: {reinforcing:,} reinforcing and "
        f"{len(loops) - reinforcing:,} balancing"
        + (".\n" if loops.complete else ", among the shortest; the search stopped there.\n")
    )
    if loops:
        columns = {
            "kind": [loop.kind for loop in loops],
            "strength": [loop.strength for loop in loops],
            "loop": [str(loop) for loop in loops],
        }
        print_columns(columns, "Strongest loops", top)


@app.command(rich_help_panel=options.PANEL)
def convert(
    path: options.MapFile,
    out: Annotated[Path, typer.Option(help="A .json, .csv, .xlsx, .mmp, .graphml or .dot file.")],
    edge_list: Annotated[
        bool, typer.Option("--edge-list", help="In .csv or .xlsx, write a row an edge.")
    ] = False,
    sheet: options.Sheet = None,
    preset: options.Preset = None,
    rule: options.Rule = None,
    transfer: options.Transfer = None,
    gain: options.Gain = None,
    hold_drivers: options.HoldDrivers = None,
) -> None:
    """Save a flat map in another format, or as .json with the way it should run."""
    from mrfcm.maps.map import Map

    options.refuse_overwriting(out, path)
    m = Map.read(path, sheet).with_inference(
        preset, rule=rule, transfer=transfer, gain=gain, hold_drivers=hold_drivers
    )
    m.write(out, edge_list=edge_list)
    typer.echo(f"Wrote {out}: {m.describe()}.")
