"""`mrfcm simulate`, `sensitivity` and `seek`: run a flat map."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mrfcm.cli import options
from mrfcm.cli.map_output import Columns, ending, print_columns, print_largest, records
from mrfcm.cli.options import interval, named, number
from mrfcm.cli.output import AsJson, Seed, print_json
from mrfcm.errors import SettingError

if TYPE_CHECKING:
    from mrfcm.maps.map import Map
    from mrfcm.maps.simulation import Simulation
    from mrfcm.maps.uncertainty import Uncertainty

app = typer.Typer()

_SPREAD = "Intervals (for a combined map, interval weights or a margin)"


@dataclass(frozen=True)
class _Asked:
    start: dict[str, float] | None
    clamp: dict[str, float]
    push: dict[str, float]
    nudge: dict[str, float]

    @property
    def intervenes(self) -> bool:
        return bool(self.clamp or self.push or self.nudge)


@dataclass(frozen=True)
class _Answer:
    lines: list[str]  # for people
    facts: dict[str, Any]  # the same, for JSON
    table: Columns


def _values(text: str) -> Any:
    return typer.Option(metavar="NAME=VALUE", help=text)


@app.command(rich_help_panel=options.PANEL)
def simulate(
    path: options.MapFile,
    clamp: Annotated[list[str] | None, _values("Hold a concept at a value.")] = None,
    push: Annotated[list[str] | None, _values("Add to a concept's input at every step.")] = None,
    nudge: Annotated[list[str] | None, _values("Set a concept once, and let go.")] = None,
    saved: Annotated[str | None, typer.Option(help="A scenario saved in a .mmp file.")] = None,
    scenarios: Annotated[
        Path | None, typer.Option(help="A table: a row a scenario, a column a clamped concept.")
    ] = None,
    start: options.Start = None,
    raw: Annotated[
        bool, typer.Option("--raw", help="Starts, clamps and nudges are in a learned map's units.")
    ] = False,
    sheet: options.Sheet = None,
    out: Annotated[Path | None, typer.Option(help="Write the table to .csv or .xlsx.")] = None,
    as_json: AsJson = False,
    preset: options.Preset = None,
    rule: options.Rule = None,
    transfer: options.Transfer = None,
    gain: options.Gain = None,
    hold_drivers: options.HoldDrivers = None,
    steps: options.Steps = None,
    tolerance: options.Tolerance = None,
    margin: Annotated[
        float | None, typer.Option(help="How far each weight may be off.", rich_help_panel=_SPREAD)
    ] = None,
    draws: Annotated[
        int, typer.Option(min=0, help="Maps to draw; 0 for no intervals.", rich_help_panel=_SPREAD)
    ] = 1000,
    level: Annotated[
        float, typer.Option(help="The share of draws in an interval.", rich_help_panel=_SPREAD)
    ] = 0.9,
    bootstrap: Annotated[
        bool,
        typer.Option(
            "--bootstrap", help="Draw whole groups, not opinions.", rich_help_panel=_SPREAD
        ),
    ] = False,
    seed: Seed = 0,
) -> None:
    """Run a flat map until it settles, and show what an intervention changes."""
    from mrfcm.maps.map import Map
    from mrfcm.maps.record import Drawing
    from mrfcm.tables.overwriting import refuse_overwriting

    refuse_overwriting(out, path, scenarios)
    m = Map.read(path, sheet).with_inference(
        preset,
        rule=rule,
        transfer=transfer,
        gain=gain,
        hold_drivers=hold_drivers,
        steps=steps,
        tolerance=tolerance,
    )
    m = m if margin is None else m.with_margin(margin)
    saved_clamps = {} if saved is None else (m.drawing or Drawing()).clamp_of(saved)
    as_states: Callable[[Any], dict[str, Any]] = m.to_states if raw else dict
    asked = _Asked(
        as_states(named("--start", start, number)) or None,
        saved_clamps | as_states(named("--clamp", clamp, number)),
        named("--push", push, number),
        as_states(named("--nudge", nudge, number)),
    )
    if scenarios is not None:
        if margin is not None or bootstrap:
            raise SettingError("Intervals are for one scenario at a time, not for --scenarios.")
        answer = _many(m, asked, scenarios, raw)
    elif draws and (m.spread is not None or bootstrap):
        drawn = m.uncertainty(
            asked.clamp,
            push=asked.push,
            nudge=asked.nudge,
            start=asked.start,
            draws=draws,
            level=level,
            bootstrap=bootstrap,
            seed=seed,
        )
        answer = _with_intervals(m, asked, drawn, brief=not (out or as_json))
    elif asked.intervenes:
        one = m.scenario(asked.clamp, push=asked.push, nudge=asked.nudge, start=asked.start)
        answer = _one(m, asked, one.columns(), one.baseline, one.result)
    else:
        run = m.simulate(asked.start)
        answer = _one(m, asked, {"final": run.final}, run, run)
    _show(m, answer, out, as_json)


def _one(
    m: "Map", asked: _Asked, columns: Columns, baseline: "Simulation", result: "Simulation"
) -> _Answer:
    guarantee = m.guarantee()
    lines = [f"Baseline: {baseline.ending}."]
    facts = {"concepts": m.concepts, **ending(result), "guarantee": guarantee}
    if asked.intervenes:
        lines.append(f"Scenario: {result.ending}.")
        facts |= {"baseline": ending(baseline), "change": result.final - baseline.final}
    if m.scaling is not None:
        columns = {**columns, "final_in_units": m.scaling.to_raw(result.final)}
        if asked.intervenes:
            before = m.scaling.to_raw(baseline.final)
            columns["change_in_units"] = columns["final_in_units"] - before
    horizon = "The series trend, so runs start from their latest row. --steps sets the horizon."
    lines.append(horizon if m.conventions.has_horizon else str(guarantee))
    return _Answer(lines, facts, {"concept": m.concepts, **columns})


def _with_intervals(m: "Map", asked: _Asked, drawn: "Uncertainty", brief: bool) -> _Answer:
    columns = drawn.columns()
    if brief or not asked.intervenes:
        columns = {k: v for k, v in columns.items() if k.startswith("final") != asked.intervenes}
    answer = _one(m, asked, columns, drawn.scenario.baseline, drawn.scenario.result)
    draws, unsettled = len(drawn.settled), int((~drawn.settled).sum())
    answer.lines.append(f"Low to high holds {drawn.level * 100:g}% of {draws:,} drawn maps.")
    answer.facts.update(draws=draws, level=drawn.level, unsettled_draws=unsettled)
    return answer


def _many(m: "Map", asked: _Asked, path: Path, raw: bool) -> _Answer:
    from mrfcm.maps.files.scenarios import ScenarioTable

    table = ScenarioTable.read(path, m)
    table = replace(table, clamp=m.to_states(table.clamp)) if raw else table
    clamps = table.clamps_with(asked.clamp)
    many = m.scenario(clamps, push=asked.push, nudge=asked.nudge, start=asked.start)
    lines = [f"Baseline: {many.baseline.ending}.", f"Scenarios: {many.result.ending}."]
    return _Answer(lines, {"baseline": ending(many.baseline)}, table.results(many))


def _without_lags(m: "Map", table: Columns) -> Columns:
    """An earlier state only repeats what its concept did."""
    measured = set(m.measured)
    kept = [at for at, name in enumerate(table["concept"]) if name in measured]
    rows = records(table)
    return {column: [rows[at][column] for at in kept] for column in table}


def _show(m: "Map", answer: _Answer, out: Path | None, as_json: bool) -> None:
    if m.order > 1:
        answer = replace(answer, table=_without_lags(m, answer.table))
    if out is not None:
        from mrfcm.cells.write import write_table

        write_table(answer.table, out)
    if as_json:
        print_json(answer.facts | {"table": records(answer.table)})
        return
    typer.echo("\n".join([f"{m.describe()}.", *answer.lines, ""]))
    if out is None:
        print_largest(answer.table, "change" if "change" in answer.table else "final")
    else:
        typer.echo(f"Wrote {out}.")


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
