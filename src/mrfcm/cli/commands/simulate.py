"""`mrfcm simulate`: a flat map's baseline, a scenario with its intervals, or many scenarios."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mrfcm.cli import map_options as options
from mrfcm.cli.map_options import named, number
from mrfcm.cli.map_output import Columns, ending, print_columns, records
from mrfcm.cli.output import AsJson, Seed, print_json
from mrfcm.errors import SettingError

if TYPE_CHECKING:
    from mrfcm.maps.map import Map
    from mrfcm.maps.scenarios import Scenario

app = typer.Typer()

MOST_ROWS = 200
_SPREAD = "Intervals (for a combined map, interval weights or a margin)"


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
    from mrfcm.maps.drawing import Drawing
    from mrfcm.maps.map import Map

    options.refuse_overwriting(out, path, scenarios)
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
    first = named("--start", start, number) or None
    clamps = {} if saved is None else (m.drawing or Drawing()).clamp_of(saved)
    clamps |= named("--clamp", clamp, number)
    pushes, nudges = named("--push", push, number), named("--nudge", nudge, number)
    acts = bool(clamps or pushes or nudges)

    if scenarios is not None:
        if margin is not None or bootstrap:
            raise SettingError("Intervals are for one scenario at a time, not for --scenarios.")
        from mrfcm.maps.files.scenario_table import ScenarioTable

        table = ScenarioTable.read(scenarios, m)
        many = m.scenario(table.clamps_with(clamps), push=pushes, nudge=nudges, start=first)
        lines = [f"Baseline: {many.baseline.ending}.", f"Scenarios: {many.result.ending}."]
        _show(m, table.results(many), lines, {"baseline": ending(many.baseline)}, out, as_json)
    elif draws and (m.spread is not None or bootstrap):
        drawn = m.uncertainty(
            clamps,
            push=pushes,
            nudge=nudges,
            start=first,
            draws=draws,
            level=level,
            bootstrap=bootstrap,
            seed=seed,
        )
        lines, facts = _facts(m, drawn.scenario, clamps, acts)
        lines.append(f"Low to high holds {level * 100:g}% of {draws:,} drawn maps.")
        facts |= {"draws": draws, "level": level, "unsettled_draws": int((~drawn.settled).sum())}
        columns = drawn.columns()
        brief = ["baseline", "change", "change_low", "change_high", "rises", "falls"]
        finals = ["final", "final_low", "final_high"]
        kept = finals if not acts else columns if out or as_json else brief
        table_columns = {"concept": m.concepts} | {name: columns[name] for name in kept}
        _show(m, table_columns, lines, facts, out, as_json)
    else:
        if acts:
            one = m.scenario(clamps, push=pushes, nudge=nudges, start=first)
        else:
            from mrfcm.maps.scenarios import Scenario

            one = Scenario(*[m.simulate(first)] * 2)
        columns = one.columns() if acts else {"final": one.final}
        _show(m, {"concept": m.concepts} | columns, *_facts(m, one, clamps, acts), out, as_json)


def _facts(
    m: "Map", scenario: "Scenario", clamps: dict[str, float], acts: bool
) -> tuple[list[str], dict[str, Any]]:
    """How the runs ended, in words and for JSON."""
    guarantee = m.guarantee()
    lines = [f"Baseline: {scenario.baseline.ending}."]
    facts = {"concepts": m.concepts, **ending(scenario.result), "guarantee": guarantee}
    if acts:
        lines.append(f"Scenario: {scenario.result.ending}.")
        facts |= {"clamp": clamps, "baseline": ending(scenario.baseline), "change": scenario.change}
    return [*lines, str(guarantee)], facts


def _show(
    m: "Map",
    columns: Columns,
    lines: list[str],
    facts: dict[str, Any],
    out: Path | None,
    as_json: bool,
) -> None:
    if out is not None:
        from mrfcm.cells.write import write_table

        write_table(columns, out)
    if as_json:
        print_json(facts | {"table": records(columns)})
        return
    typer.echo("\n".join([f"{m.describe()}.", *lines, ""]))
    if out is None:
        print_columns(columns, most=MOST_ROWS)
    else:
        typer.echo(f"Wrote {out}.")
