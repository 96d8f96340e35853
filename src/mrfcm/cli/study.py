"""`mrfcm study`: from participants' maps to a folder of tables, tests and figures."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mrfcm.cli import maps, options
from mrfcm.cli.map_output import print_columns, records
from mrfcm.cli.options import named, number
from mrfcm.cli.output import AsJson, Seed, print_json

if TYPE_CHECKING:
    from mrfcm.study.results import Results

app = typer.Typer()

TOP, SIGNIFICANT = 8, 0.05
_PRUNING, _SCENARIO = "Condensing and pruning", "Scenario"


def _option(metavar: str | None, text: str, panel: str | None = None) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel)


@app.command(rich_help_panel=options.PANEL)
def study(
    path: Annotated[
        Path, typer.Argument(metavar="MAPS", help="A workbook, an edge list or a folder of maps.")
    ],
    out: Annotated[Path, _option("DIR", "The folder to write to.")],
    participants: Annotated[Path | None, _option("FILE", "A row a participant.")] = None,
    codebook: Annotated[Path | None, _option("FILE", "Name, concept, sign and category.")] = None,
    by: Annotated[str | None, _option("COLUMN", "The attribute whose groups to compare.")] = None,
    where: Annotated[
        list[str] | None, _option("COLUMN=VALUE", "Keep only these participants.")
    ] = None,
    missing: maps.Missing = "zero",
    average: maps.Average = "mean",
    distance: Annotated[str, _option(None, "Compare weights, edges or concepts.")] = "weights",
    permutations: Annotated[int, _option("N", "How many shuffles a test makes.")] = 9999,
    seed: Seed = 0,
    as_json: AsJson = False,
    condense: Annotated[
        bool,
        typer.Option("--condense", help="Use the codebook's categories.", rich_help_panel=_PRUNING),
    ] = False,
    mentions: Annotated[int, _option("N", "Drop concepts that fewer named.", _PRUNING)] = 0,
    edge_mentions: Annotated[int, _option("N", "Drop edges that fewer drew.", _PRUNING)] = 0,
    weight: Annotated[float, _option("W", "Drop edges of a smaller mean weight.", _PRUNING)] = 0,
    isolated: Annotated[
        bool | None,
        typer.Option(
            "--drop-isolated/--keep-isolated",
            help="Concepts with no edge. By default only pruning drops them.",
            rich_help_panel=_PRUNING,
        ),
    ] = None,
    clamp: Annotated[list[str] | None, _option("NAME=VALUE", "Hold a concept.", _SCENARIO)] = None,
    push: Annotated[
        list[str] | None, _option("NAME=VALUE", "Add to a concept's input.", _SCENARIO)
    ] = None,
    preset: options.Preset = None,
    rule: options.Rule = None,
    transfer: options.Transfer = None,
    gain: options.Gain = None,
    hold_drivers: options.HoldDrivers = None,
    scale: maps.Scale = None,
    column: maps.Columns = None,
    ignore: maps.Ignore = None,
    unset: maps.Unset = None,
) -> None:
    """Measure, compare and run participants' maps, and write the tables and figures."""
    from mrfcm.study.study import Study

    chosen = Study.read(path, participants, codebook, **maps.reading(scale, column, ignore, unset))
    for attribute, value in named("--where", where, str, "VALUE").items():
        chosen = chosen.where(attribute, value)
    chosen = chosen.condensed() if condense else chosen
    if mentions or edge_mentions or weight or isolated:
        chosen = chosen.pruned(mentions, edge_mentions, weight, isolated is not False)
    chosen = chosen.with_inference(
        preset, rule=rule, transfer=transfer, gain=gain, hold_drivers=hold_drivers
    )
    results = chosen.write(
        out,
        by,
        clamp=named("--clamp", clamp, number),
        push=named("--push", push, number),
        missing=missing,
        average=average,
        distance=distance,
        permutations=permutations,
        seed=seed,
    )
    if as_json:
        tables = {
            name: records(table.reset_index() if any(table.index.names) else table)
            for name, table in results.tables.items()
        }
        print_json({"concepts": chosen.concepts, "files": results.files, **tables})
        return
    typer.echo(f"{chosen.describe()}.")
    _print_findings(results)
    counts = len(results.tables), len(results.maps), len(results.figures)
    typer.echo("Wrote to {}: tables ({}), maps ({}) and figures ({}).".format(out, *counts))


def _print_findings(results: "Results") -> None:
    tables = results.tables
    new = tables["accumulation"].iloc[-1]
    typer.echo(
        f"On average, the last map adds {new['new_concepts']:.1f} concepts and "
        f"{new['new_edges']:.1f} edges.\n"
    )
    near = tables["suggested_codebook"].dropna(subset="similarity")
    if len(near):
        shown = near[["name", "concept", "sign", "mentions"]].fillna({"sign": ""})
        print_columns(shown, "Near matches, not merged: see suggested_codebook.csv", TOP)
    print_columns(_side_by_side(tables["centrality"], "centrality"), "Mean centrality", TOP)
    if "tests" in tables:
        tests = tables["tests"]
        shown = tests[(tests["measure"] == "map") | (tests["p_adjusted"] <= SIGNIFICANT)]
        shown = shown.assign(**{p: shown[p].map("{:.4f}".format) for p in ("p", "p_adjusted")})
        print_columns(shown, "Tests of whole maps, and metrics that differ", 2 * TOP)
    if "scenario" in tables and len(tables["scenario"]):
        print_columns(_side_by_side(tables["scenario"], "change"), "Mean change", TOP)


def _side_by_side(table: Any, value: str) -> Any:
    """A row a concept and a column for each of the first groups, both in the table's order."""
    wide = table.pivot(index="concept", columns="group", values=value)
    wide = wide.loc[table["concept"].unique(), table["group"].unique()[:TOP]]
    return wide.rename(columns={"concept": "concept (group)"}).reset_index()
