"""`mrfcm learn` and `forecast`: flat maps from time series."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mrfcm.cli import options
from mrfcm.cli.map_output import records
from mrfcm.cli.options import interval, named, number
from mrfcm.cli.output import AsJson, Seed, print_json, print_table
from mrfcm.errors import SettingError

if TYPE_CHECKING:
    import pandas as pd

    from mrfcm.learning.backtest import HeldOut
    from mrfcm.learning.result import LearnedMap

app = typer.Typer()

MAX_ROWS_SHOWN, MAX_BACKTEST_ROWS = 20, 60
CONFIDENT = 0.8
INTERRUPTED = 130


def _option(panel: str, text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


COLUMNS, FORM, EDGES, SEARCH, HEBBIAN = (
    "Columns",
    "Form",
    "Edges",
    "rcga and pso",
    "Hebbian learners",
)
Texts = list[str] | None


@app.command(rich_help_panel="Flat maps")
def learn(
    out: Annotated[Path, typer.Option(help="The map to write. A .json file keeps all of it.")],
    series: Annotated[
        list[Path] | None, typer.Argument(help="Files with a row a time and a column a concept.")
    ] = None,
    learner: Annotated[str, typer.Option(help="direct, rcga, pso, nhl, ahl or dd-nhl.")] = "direct",
    time: Annotated[str | None, _option(COLUMNS, "The time column, if it is not found.")] = None,
    no_time: Annotated[
        bool, typer.Option("--no-time", help="No column is the time.", rich_help_panel=COLUMNS)
    ] = False,
    by: Annotated[str | None, _option(COLUMNS, "The column that tells series apart.")] = None,
    ignore: Annotated[Texts, _option(COLUMNS, "A column to leave out.")] = None,
    order: Annotated[
        str, _option(FORM, "The most steps to look back, or auto. Held-out steps choose.", "N")
    ] = "1",
    rule: Annotated[str | None, _option(FORM, "kosko, modified or rescaled.")] = None,
    transfer: Annotated[str | None, _option(FORM, "logistic, tanh, linear, ...")] = None,
    gain: Annotated[float | None, _option(FORM, "What a weight of 1 is worth.")] = None,
    scale: Annotated[
        bool | None, _option(FORM, "Scale the values, or take them as states.")
    ] = None,
    allow: Annotated[Texts, _option(EDGES, "Allow only these edges. * is any.", "'A->B'")] = None,
    forbid: Annotated[Texts, _option(EDGES, "An edge that may not exist.", "'A->B'")] = None,
    positive: Annotated[Texts, _option(EDGES, "An edge that is not negative.", "'A->B'")] = None,
    negative: Annotated[Texts, _option(EDGES, "An edge that is not positive.", "'A->B'")] = None,
    expert: Annotated[Path | None, _option(EDGES, "A map whose edges and signs are kept.")] = None,
    error: Annotated[str | None, _option(SEARCH, "one-step or free-running.")] = None,
    population: Annotated[int | None, _option(SEARCH, "Maps in each generation.")] = None,
    generations: Annotated[int | None, _option(SEARCH, "The most generations.")] = None,
    target: Annotated[Texts, _option(HEBBIAN, "A range to reach.", "NAME=LOW:HIGH")] = None,
    start: Annotated[Texts, _option(HEBBIAN, "A concept's first value.", "NAME=VALUE")] = None,
    setting: Annotated[
        Texts, typer.Option("--set", help="Any other setting of the learner.", metavar="NAME=VALUE")
    ] = None,
    held_out: Annotated[bool, typer.Option(help="Fit again, to score on unseen steps.")] = True,
    backtest: Annotated[
        int | None,
        typer.Option(min=1, metavar="STEPS", help="Score rolling forecasts up to this far ahead."),
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Learn a flat map from time series, or adjust an expert's map."""
    from mrfcm.learning.learn import learn_map
    from mrfcm.maps.files.write import checked_suffix
    from mrfcm.tables.overwriting import refuse_overwriting

    refuse_overwriting(out, expert, *series or ())
    checked_suffix(out)  # Writing would refuse it too, but only after the learning.
    given = {"population": population, "generations": generations}
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    settings["order"] = int(order) if order.isdecimal() else order
    learned = learn_map(
        series,
        learner,
        seed=seed,
        time=False if no_time else time,
        by=by,
        ignore=ignore or (),
        rule=rule,
        transfer=transfer,
        gain=gain,
        scale=scale,
        allowed=_edges(allow) or None,
        forbidden=_edges(forbid),
        signs=_signs(_edges(positive), _edges(negative)),
        error=error,
        expert=expert,
        targets=named("--target", target, interval, "LOW:HIGH") or None,
        start=named("--start", start, number) or None,
        **settings | _settings(setting),
    )
    learned.write(out)
    interrupted = learned.stopped == "interrupted"
    scores = learned.held_out if held_out and not interrupted else None
    rolled = learned.backtest(backtest) if backtest and not interrupted else None
    if as_json:
        _print_json(learned, scores, rolled)
    else:
        _print_text(learned, scores, rolled, out)
    if interrupted:
        raise typer.Exit(INTERRUPTED)


def _edges(texts: Texts) -> list[tuple[str, str]]:
    parts = [text.partition("->") for text in texts or ()]
    for source, arrow, _ in parts:
        if not arrow:
            raise SettingError(
                f"{source!r} is not an edge. Write it in quotes, like 'rain->crops'."
            )
    return [(source.strip(), target.strip()) for source, _, target in parts]


def _signs(
    positive: list[tuple[str, str]], negative: list[tuple[str, str]]
) -> dict[tuple[str, str], int]:
    for source, target in set(positive) & set(negative):
        raise SettingError(f"The edge {source} -> {target} cannot be both positive and negative.")
    return dict.fromkeys(positive, 1) | dict.fromkeys(negative, -1)


def _settings(texts: Texts) -> dict[str, Any]:
    """Values are read as JSON, or else as words."""
    import json
    from inspect import signature

    from mrfcm.learning.learn import learn_map

    settings = {}
    for name, text in named("--set", texts, str, "VALUE").items():
        # For ahl, the order is that of its groups of concepts.
        if name in signature(learn_map).parameters and name != "order":
            raise SettingError(f"{name} has an option of its own. See mrfcm learn --help.")
        try:
            value = json.loads(text.lower() if text in ("True", "False") else text)
        except ValueError:
            value = text
        settings[name.replace("-", "_")] = value
    return settings


def _print_json(
    learned: "LearnedMap", scores: "HeldOut | None", rolled: "pd.DataFrame | None"
) -> None:
    names = ("learner", "concepts", "rule", "transfer", "gain", "bias", "weights", "confidence")
    more = ("order", "scaling", "fitness", "stopped", "reached", "missed", "history")
    tests = {"held_out": scores} | (
        {} if rolled is None else {"backtest": records(rolled.reset_index())}
    )
    print_json({name: getattr(learned, name) for name in names + more} | tests)


def _print_backtest(rolled: "pd.DataFrame") -> None:
    rows = [
        (name, str(ahead), *(f"{error:.4g}" for error in errors), f"{count:,}")
        for (name, ahead), *errors, count in rolled.head(MAX_BACKTEST_ROWS).itertuples(name=None)
    ]
    title = "Mean absolute error of rolling forecasts over the later half"
    if len(rolled) > len(rows):
        title += f" (the first {len(rows)} rows of {len(rolled):,}; --json has all)"
    print_table(
        ["concept", "ahead", "this learner", "no change", "linear", "forecasts"], rows, title
    )


def _print_text(
    learned: "LearnedMap", scores: "HeldOut | None", rolled: "pd.DataFrame | None", out: Path
) -> None:
    from mrfcm.maps.lags import own_setting

    edges = learned.edges_by_support()
    header = ["from", "to", "weight", "confidence"][: 3 if learned.confidence is None else 4]
    title = f"Edges: {len(edges):,}"
    if learned.confidence is not None:
        title += f", of which confident: {sum(edge[3] >= CONFIDENT for edge in edges):,}"
    if len(edges) > MAX_ROWS_SHOWN:
        title += f". The first {MAX_ROWS_SHOWN}:"
    print_table(header, [edge[: len(header)] for edge in edges[:MAX_ROWS_SHOWN]], title)
    if scores is not None:
        rows = [
            (name, f"{error:.4g}", f"{scores.no_change_by_concept[name]:.4g}")
            for name, error in scores.by_concept.items()
        ]
        overall = ("all, as a share of the range", f"{scores.error:.2%}", f"{scores.no_change:.2%}")
        print_table(
            ["concept", "this learner", "no change"],
            [*rows, overall] if len(rows) <= MAX_ROWS_SHOWN else [overall],
            f"Mean absolute error one step ahead, on {scores.steps:,} held-out steps",
        )
        if scores.error >= scores.no_change:
            typer.echo("The map forecasts no better than no change. Treat its edges with care.")
    if rolled is not None:
        _print_backtest(rolled)
    form = [own_setting(learned, name) for name in ("rule", "transfer", "gain")]
    if all(isinstance(part, str | float) for part in form):
        units = "taken as states" if learned.scaling is None else "scaled"
        typer.echo("Rule {}, transfer {}, gain {:.4g}; values {}.".format(*form, units))
    if learned.order > 1:
        typer.echo(f"Order {learned.order}. A source at lag 2 is its value two steps before.")
    if learned.reached is not None:
        typer.echo(f"The target ranges were {'reached' if learned.reached else 'not reached'}.")
    typer.echo(f"Fitness {learned.fitness:.6g} (stopped: {learned.stopped}). Wrote {out}.")


@app.command(rich_help_panel=options.PANEL)
def forecast(
    path: options.MapFile,
    series: Annotated[Path, typer.Argument(help="A row a time and a column a concept.")],
    steps: Annotated[int, typer.Option(min=1, help="How many steps ahead.")] = 5,
    time: Annotated[str | None, typer.Option(help="The time column, if it is not found.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the table to .csv or .xlsx.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run a learned map on from the latest rows of a series, in the series' units."""
    from mrfcm.maps.map import Map
    from mrfcm.tables.overwriting import refuse_overwriting

    refuse_overwriting(out, path, series)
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
