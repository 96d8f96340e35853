"""`mrfcm explain`, `what-if`, `report`, `scorecard` and `to-map`: show what a model does."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mrfcm.cli import options
from mrfcm.cli.model_output import print_if_guessing
from mrfcm.cli.options import SOURCE_HELP, Complete, MemoryLimit, Source
from mrfcm.cli.output import AsJson, print_json, print_table
from mrfcm.errors import SettingError
from mrfcm.progress import notes

if TYPE_CHECKING:
    import pandas as pd

    from mrfcm.explain.explanation import Explanation
    from mrfcm.maps.map import Map
    from mrfcm.model.model import Model

ROWS_SHOWN = 10

app = typer.Typer()

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `fit` wrote.")]
Key = Annotated[
    str | None,
    typer.Option("--id", metavar="KEY", help="One entity. Put commas between a key's parts."),
]
Class = Annotated[str | None, typer.Option("--class", metavar="CLASS", help="The class to follow.")]
At = Annotated[
    str | None, typer.Option("--at", metavar="DATE", help="As of this date, as in `predict`.")
]
Out = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write a table: .csv, .parquet or .xlsx.")
]


OptionalSource = Annotated[str | None, typer.Argument(metavar="[SOURCE]", help=SOURCE_HELP)]


@app.command(rich_help_panel="Models from tables")
def explain(
    model_file: ModelFile,
    source: Source,
    key: Key = None,
    at: At = None,
    complete: Complete = False,
    label: Class = None,
    top: Annotated[
        int | None, typer.Option(min=0, help="Reasons to give: 8 for one entity, 3 each for all.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="LEVEL", help="List by column, measure or concept.")
    ] = None,
    rows: Annotated[bool, typer.Option("--rows", help="Show the rows behind each reason.")] = False,
    out: Out = None,
    memory: MemoryLimit = None,
    as_json: AsJson = False,
) -> None:
    """Split a prediction into its reasons. Without --id, write every entity's to --out."""
    from mrfcm.cells.write import write_table
    from mrfcm.explain.contributions import REASONS_EACH
    from mrfcm.model.model import load
    from mrfcm.tables.overwriting import refuse_overwriting

    if key is None and (out is None or by or rows or as_json):
        raise SettingError("Give --id KEY to explain one entity, or just --out FILE for all.")
    model = load(model_file)
    refuse_overwriting(out, source, model_file, schema=model.schema)
    if key is None:
        count = REASONS_EACH if top is None else top
        table = model.explain_all(
            source, reasons=count, label=label, at=at, complete=complete, memory=memory
        )
    else:
        found = model.explain(source, key, label=label, at=at, complete=complete, memory=memory)
        table = found.by(by, top) if by else found.contributions
        if not as_json:
            print_if_guessing(model)
        (_print_json if as_json else _print_explanation)(found, top, by, rows)
    if out is not None:
        write_table(table, out)
        notes.info("Wrote %s rows to %s.", f"{len(table):,}", out)


def _print_json(found: "Explanation", top: int | None, by: str | None, rows: bool) -> None:
    facts = ("key", "prediction", "label", "probability", "meaning", "base", "score", "note")
    reasons = _records(found.reasons() if top is None else found.reasons(top))
    for at, reason in enumerate(reasons if rows else ()):
        reason["rows"] = _records(found.rows(at)) if reason["dimension"] else []
    print_json(
        {name: getattr(found, name) for name in facts}
        | {"dimensions": _records(found.by("dimension")), "reasons": reasons}
        | {"contributions": _records(found.by(by) if by else found.contributions)}
    )


def _print_explanation(found: "Explanation", top: int | None, by: str | None, rows: bool) -> None:
    from mrfcm.explain.explanation import REASONS

    top = REASONS if top is None else top
    reasons = found.reasons(top)
    listed = found.by(by, top) if by else reasons[["reason", "code", "contribution"]]
    typer.echo(f"{found.headline}\n")
    _print_points(found.by("dimension", max(top, REASONS)), "By dimension", found)
    _print_points(listed, f"By {by}" if by else "Reasons", found)
    for at, reason in enumerate(reasons.itertuples() if rows else ()):
        if reason.dimension and len(behind := found.rows(at)):
            more = f"first {ROWS_SHOWN} of " if len(behind) > ROWS_SHOWN else ""
            title = f"Behind {reason.measure} ({more}{len(behind):,})"
            cells = behind[:ROWS_SHOWN].astype(str).fillna("").itertuples(index=False)
            print_table(list(behind), cells, title)
    typer.echo(found.note)


def _print_points(table: "pd.DataFrame", title: str, found: "Explanation | None" = None) -> None:
    from mrfcm.explain.explanation import as_factor, as_points

    scale, is_log = table["contribution"].abs().max(), bool(found and found.is_log)
    names = [n for n in table if n not in ("contribution", "factor", "dimension")] or ["dimension"]
    is_log, cells = is_log or "factor" in table, table[names].to_numpy().tolist()
    lines = [
        [as_factor(points) if is_log else as_points(points, scale), *own]
        for points, own in zip(table["contribution"], cells, strict=True)
    ]
    if found is not None:
        first, *_, last = found.written((points, "") for points in table["contribution"])
        blank = [""] * (len(names) - 1)
        lines = [[*first, *blank], *lines, [*last, *blank]]
    width = max((len(line[0]) for line in lines), default=0)
    header = ["factor" if is_log else "points", *names]
    print_table(header, ([line[0].rjust(width), *line[1:]] for line in lines), title)


def _records(table: "pd.DataFrame") -> list[dict[str, Any]]:
    import pyarrow as pa

    records: list[dict[str, Any]] = pa.Table.from_pandas(table, preserve_index=False).to_pylist()
    return records


def _repeated(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


@app.command("what-if", rich_help_panel="Models from tables")
def what_if(
    model_file: ModelFile,
    source: Source,
    key: Key = None,
    at: At = None,
    complete: Complete = False,
    sets: Annotated[list[str] | None, _repeated("--set", "COLUMN=VALUE", "Set a column.")] = None,
    times: Annotated[list[str] | None, _repeated("--times", "COLUMN=N", "Multiply it.")] = None,
    plus: Annotated[
        list[str] | None, _repeated("--plus", "COLUMN=N", "Add to it; days for a date.")
    ] = None,
    remove: Annotated[list[str] | None, _repeated("--remove", "TABLE", "Remove its rows.")] = None,
    where: Annotated[
        list[str] | None,
        _repeated("--where", "CONDITION", "Change or remove only rows like 'amount > 100'."),
    ] = None,
    add: Annotated[
        list[str] | None,
        _repeated("--add", "TABLE:ROW", "Add a row, as in 'trans:amount=5,type=credit'."),
    ] = None,
    label: Class = None,
    out: Out = None,
    memory: MemoryLimit = None,
    as_json: AsJson = False,
) -> None:
    """Change columns or rows, for one entity or all, and compare the predictions."""
    from mrfcm.cells.write import write_table
    from mrfcm.explain.changes import from_options
    from mrfcm.model.model import load
    from mrfcm.tables.overwriting import refuse_overwriting

    options = {"set": sets, "times": times, "plus": plus, "remove": remove, "add": add}
    changes = from_options(options, where or [])
    model = load(model_file)
    refuse_overwriting(out, source, model_file, schema=model.schema)
    found = model.what_if(
        source, key, changes, label=label, at=at, complete=complete, memory=memory
    )
    if as_json:
        moved = {} if key is None else {"moved": _records(found.moved(None))}
        facts = {"done": found.done, "meaning": found.meaning}
        print_json(facts | {"entities": found.results.to_pylist()} | moved)
    else:
        typer.echo(f"{found!r}\n")
        if key is not None and len(moved_most := found.moved()):
            _print_points(moved_most, "What moved the score")
        typer.echo("This is how the model responds; observed data alone does not prove cause.")
    if out is not None:
        write_table(found.results, out)
        notes.info("Wrote %s rows to %s.", f"{len(found.results):,}", out)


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
    memory: MemoryLimit = None,
    sheet: options.Sheet = None,
    preset: options.Preset = None,
    rule: options.Rule = None,
    transfer: options.Transfer = None,
    gain: options.Gain = None,
    hold_drivers: options.HoldDrivers = None,
) -> None:
    """Write a report of a model or a flat map, as one HTML file that works offline."""
    from mrfcm.maps.map import Map
    from mrfcm.report.map_page import MapSource
    from mrfcm.report.page import write_report
    from mrfcm.tables.overwriting import refuse_overwriting

    refuse_overwriting(out, path, source)
    subject, opened = _read_subject(path, sheet), None
    if isinstance(subject, Map):
        subject = subject.with_inference(
            preset, rule=rule, transfer=transfer, gain=gain, hold_drivers=hold_drivers
        )
        title = title or sheet or path.stem
        given = {"sheet": sheet, "preset": preset, "rule": rule, "transfer": transfer, "gain": gain}
        opened = MapSource(path.name, given | {"hold-drivers": hold_drivers}, is_assumed=False)
    elif any(each is not None for each in (sheet, preset, rule, transfer, gain, hold_drivers)):
        raise SettingError(
            f"{path} is a model. --sheet and the inference options are for flat maps."
        )
    write_report(
        subject,
        out,
        source,
        rows=rows,
        refit=refit,
        title=title,
        opened=opened,
        model_file=path,
        memory=memory,
    )
    typer.echo(f"Wrote {out}." + " It shows individual rows." * rows)


@app.command(rich_help_panel="Models from tables")
def scorecard(
    model_file: ModelFile,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv file or an .xlsx workbook.")],
    source: OptionalSource = None,
    key: Key = None,
    memory: MemoryLimit = None,
) -> None:
    """Write the model as points. With SOURCE and --id, fill in one entity's values."""
    from mrfcm.model.model import load
    from mrfcm.tables.overwriting import refuse_overwriting

    model = load(model_file)
    refuse_overwriting(out, source, model_file, schema=model.schema, guess_source=not source)
    card = model.scorecard(out, source, key, memory=memory)
    notes.info("Wrote %s lines to %s.", f"{card['line'].max():,}", out)


@app.command("to-map", rich_help_panel="Models from tables")
def to_map(
    model_file: ModelFile,
    out: Annotated[Path, typer.Option(metavar="MAP", help="Such as map.json, .mmp or .csv.")],
    concepts: Annotated[int, typer.Option(min=1, help="How many fine concepts to keep.")] = 12,
) -> None:
    """Write a flat map of the leading concepts."""
    from mrfcm.model.model import load
    from mrfcm.tables.overwriting import refuse_overwriting

    model = load(model_file)
    refuse_overwriting(out, model_file, schema=model.schema, guess_source=True)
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


def _read_subject(path: Path, sheet: str | None) -> "Model | Map":
    """A model file may have any name, so it is known by the format that it states."""
    from mrfcm.maps.map import Map

    try:
        content = path.read_bytes()
    except OSError:
        content = b""  # The map reader says what is wrong with the path.
    if content.lstrip().startswith(b"{"):
        from mrfcm.model.model import load
        from mrfcm.model.storage import FORMAT

        if f'"{FORMAT}"'.encode() in content:
            return load(path)
    return Map.read(path, sheet)
