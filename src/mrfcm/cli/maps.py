"""`mrfcm structure`, `convert`, `combine`, `ratings` and `compare`: work on flat maps."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from mrfcm.cli import options
from mrfcm.cli.map_output import print_columns, records
from mrfcm.cli.options import named, number
from mrfcm.cli.output import AsJson, print_json

app = typer.Typer()


Out = Annotated[Path, typer.Option(help="The map to write. Only .json keeps each one's opinions.")]
Credibility = Annotated[
    list[str] | None,
    typer.Option(metavar="WHO=VALUE", help="A participant's say. Others have 1; 0 leaves one out."),
]
Top = Annotated[int, typer.Option(min=1, help="How many edges to show.")]
Missing = Annotated[
    str, typer.Option(help="What an undrawn edge means: zero, zero-if-known or skip.")
]
Average = Annotated[str, typer.Option(help="mean or median.")]


def _reading(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="Reading")


Scale = Annotated[
    list[str] | None,
    _reading(
        "--scale", "TOP|WORD=WEIGHT", "The number that means 1, such as 3; or a word's weight."
    ),
]
Columns = Annotated[
    list[str] | None,
    _reading("--column", "ROLE=HEADING", "The column of the source, target, weight, sign, ..."),
]
Ignore = Annotated[list[str] | None, _reading("--ignore", "HEADING", "A column to leave out.")]
Unset = Annotated[
    float | None, _reading("--unset", "WEIGHT", "The weight of edges that were drawn without one.")
]


def reading(scale: Scale, column: Columns, ignore: Ignore, unset: Unset) -> dict[str, Any]:
    """The keywords of `Map.read`."""
    top: float | None = None
    if scale and len(scale) == 1:
        with suppress(ValueError):
            top = number(scale[0].removeprefix("\N{PLUS-MINUS SIGN}"))
    words = None if top is not None else named("--scale", scale, number, "WEIGHT or one number")
    columns = named("--column", column, str, "HEADING")
    return {"scale": words or top, "columns": columns, "ignore": ignore, "unset": unset}


@app.command(rich_help_panel=options.PANEL)
def structure(
    path: options.MapFile,
    sheet: options.Sheet = None,
    paths: Annotated[bool, typer.Option("--paths", help="Add betweenness and closeness.")] = False,
    longest: Annotated[int, typer.Option(min=1, help="The most concepts in a loop.")] = 6,
    most_loops: Annotated[int, typer.Option(min=1, help="The most loops to find.")] = 1000,
    top: Annotated[int, typer.Option(min=1, help="How many concepts and loops to show.")] = 15,
    as_json: AsJson = False,
    scale: Scale = None,
    column: Columns = None,
    ignore: Ignore = None,
    unset: Unset = None,
) -> None:
    """Describe a flat map: density, centrality, drivers, receivers and feedback loops."""
    from mrfcm.maps.map import Map

    m = Map.read(path, sheet, **reading(scale, column, ignore, unset))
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
    scale: Scale = None,
    column: Columns = None,
    ignore: Ignore = None,
    unset: Unset = None,
) -> None:
    """Save a flat map in another format, or as .json with the way it should run."""
    from mrfcm.maps.map import Map
    from mrfcm.tables.overwriting import refuse_overwriting

    refuse_overwriting(out, path)
    m = Map.read(path, sheet, **reading(scale, column, ignore, unset)).with_inference(
        preset, rule=rule, transfer=transfer, gain=gain, hold_drivers=hold_drivers
    )
    m.write(out, edge_list=edge_list)
    typer.echo(f"Wrote {out}: {m.describe()}.")


@app.command(rich_help_panel=options.PANEL)
def combine(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="MAPS...", help="Map files, workbooks of maps, or a folder."),
    ],
    out: Out,
    alias: options.Aliases = None,
    credibility: Credibility = None,
    missing: Missing = "zero",
    average: Average = "mean",
    top: Top = 10,
    as_json: AsJson = False,
    scale: Scale = None,
    column: Columns = None,
    ignore: Ignore = None,
    unset: Unset = None,
) -> None:
    """Merge participants' maps into one that remembers how far they disagree."""
    from mrfcm.maps.concepts import chosen_word
    from mrfcm.maps.files.options import ReadOptions
    from mrfcm.maps.files.read import read_many
    from mrfcm.maps.groups import MEANINGS
    from mrfcm.maps.map import Map
    from mrfcm.tables.overwriting import refuse_overwriting

    refuse_overwriting(out, *paths)
    maps = read_many(paths, ReadOptions.of(**reading(scale, column, ignore, unset)), out)
    m = Map.combine(
        maps,
        aliases=named("--alias", alias, str, "SHARED"),
        credibility=named("--credibility", credibility, number),
        missing=missing,
        average=average,
    )
    m.write(out)
    heard = [who for who, own in maps.items() if len(own.edge_arrays)]
    edges = m.agreement().sort_values("deviation", ascending=False, kind="stable")
    if as_json:
        print_json({"participants": heard, "concepts": m.concepts, "edges": records(edges)})
        return
    typer.echo(f"Wrote the {average} of {len(heard)} maps to {out}: {m.describe()}.")
    typer.echo(f"{MEANINGS[chosen_word('meaning', missing, MEANINGS)]}\n")
    print_columns(edges, "Most disputed edges", top)


@app.command(rich_help_panel=options.PANEL)
def ratings(
    path: Annotated[
        Path, typer.Argument(metavar="RATINGS", help="A sheet an expert, or an expert column.")
    ],
    out: Out,
    term: Annotated[
        list[str] | None,
        typer.Option(metavar="TERM=A:B:C", help="Your own scale: each term's corners."),
    ] = None,
    implication: Annotated[str, typer.Option(help="mamdani or larsen.")] = "mamdani",
    aggregation: Annotated[str, typer.Option(help="max, algebraic, einstein or hamacher.")] = "max",
    defuzzification: Annotated[
        str, typer.Option(help="centroid, bisector, mom, som or lom.")
    ] = "centroid",
    resolution: Annotated[float, typer.Option(help="The step of the grid of weights.")] = 0.001,
    credibility: Credibility = None,
    top: Top = 10,
    as_json: AsJson = False,
) -> None:
    """Turn experts' linguistic ratings, such as +H or -VL, into a map."""
    from mrfcm.maps.ratings import Ratings
    from mrfcm.tables.overwriting import refuse_overwriting

    refuse_overwriting(out, path)
    terms = named("--term", term, lambda text: [number(x) for x in text.split(":")], "A:B:C")
    rated = Ratings.read(path, terms or None)
    m = rated.to_map(
        implication,
        aggregation,
        defuzzification,
        resolution=resolution,
        credibility=named("--credibility", credibility, number),
    )
    m.write(out)
    edges, weights = rated.agreement(), m.edges
    pairs = zip(edges["source"], edges["target"], strict=True)
    edges.insert(2, "weight", [weights.get(pair, 0.0) for pair in pairs])
    edges = edges.sort_values("entropy", ascending=False, kind="stable")
    if as_json:
        print_json({"experts": list(rated.votes), "concepts": m.concepts, "edges": records(edges)})
        return
    typer.echo(f"Wrote the map of {len(rated.votes)} experts to {out}: {m.describe()}.\n")
    print_columns(edges, "Most disputed edges", top)


@app.command(rich_help_panel=options.PANEL)
def compare(
    first: Annotated[Path, typer.Argument(metavar="FIRST", help="A map file.")],
    second: Annotated[
        Path, typer.Argument(metavar="SECOND", help="Another, or the same workbook.")
    ],
    first_sheet: options.Sheet = None,
    second_sheet: options.Sheet = None,
    alias: options.Aliases = None,
    top: Top = 10,
    as_json: AsJson = False,
    scale: Scale = None,
    column: Columns = None,
    ignore: Ignore = None,
    unset: Unset = None,
) -> None:
    """Show where two maps agree and differ."""
    from mrfcm.maps.concepts import listed
    from mrfcm.maps.map import Map

    aliases = named("--alias", alias, str, "SHARED")
    how = reading(scale, column, ignore, unset)
    other = Map.read(second, second_sheet, **how)
    result = Map.read(first, first_sheet, **how).compare(other, aliases)
    if as_json:
        print_json(result)
        return
    for label, names in [("first", result.only_first), ("second", result.only_second)]:
        if names:
            typer.echo(
                f"Only in the {label} map: {listed(sorted(names, key=str.casefold), top)}.\n"
            )
    measures: dict[str, Any] = {
        "shared concepts": len(result.shared),
        "concept overlap": result.concept_overlap,
        "edge overlap": result.edge_overlap,
        "sign agreement": result.sign_agreement,
        "mean difference": result.distance,
    }
    print_columns({name: [value] for name, value in measures.items()})
    edges = result.to_frame().query("kind != 'same'")
    if len(edges):
        print_columns(edges, "Edges that differ", top)
    else:
        typer.echo("No edge differs.")
