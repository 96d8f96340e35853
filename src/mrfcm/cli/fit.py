"""`mrfcm fit`, `evaluate` and `predict`: learn a model, see how far to trust it, and use it."""

from pathlib import Path
from typing import Annotated

import typer

from mrfcm.cli import options as shared
from mrfcm.cli.model_output import print_evaluation, print_model
from mrfcm.cli.options import Ignore, MemoryLimit, SchemaFile, Source, Target, open_database
from mrfcm.cli.output import AsJson, Seed, print_json, print_table
from mrfcm.cli.overwriting import check_apart
from mrfcm.progress import notes

app = typer.Typer()

ROWS_SHOWN = 20


@app.command(rich_help_panel="Models from tables")
def fit(
    source: Source,
    out: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Save the model here, as JSON.")
    ] = None,
    target: Target = None,
    task: shared.TaskName = None,
    learner: shared.LearnerName = "supervised",
    schema: SchemaFile = None,
    ignore: Ignore = None,
    accept: shared.Accept = None,
    time: shared.Time = None,
    weights: shared.WeightColumn = None,
    depth: shared.Depth = None,
    max_measures: shared.MaxMeasures = None,
    rising: shared.Rising = None,
    falling: shared.Falling = None,
    event: shared.Event = None,
    evaluate: Annotated[
        bool | None,
        typer.Option(
            "--evaluate/--no-evaluate",
            help="Cross-validate and keep the result in the model; by default, on small data.",
            rich_help_panel=shared.SPLITS,
        ),
    ] = None,
    folds: shared.Folds = 5,
    split: shared.SplitBy = None,
    group: shared.Group = None,
    horizon: shared.Horizon = None,
    bootstrap: Annotated[
        int,
        typer.Option(
            min=0,
            metavar="N",
            help="Refit N times, for intervals on the weights.",
            rich_help_panel=shared.SPLITS,
        ),
    ] = 0,
    seed: Seed = 0,
    memory: MemoryLimit = None,
) -> None:
    """Learn a two-level map from related tables, evaluate it and save it."""
    from mrfcm.model import fit as fitting

    if out is not None:
        check_apart(out, source, schema)
    model = fitting.fit(
        open_database(source, target, schema, ignore, memory),
        learner=learner,
        seed=seed,
        weights=weights,
        task=task,
        accept=accept or (),
        time=time or (),
        horizon=horizon,
        depth=depth,
        max_measures=max_measures,
        rising=rising or (),
        falling=falling or (),
        event=event,
        evaluate=evaluate,
        folds=folds,
        split=split,
        group=group,
        bootstrap=bootstrap,
    )
    if out is not None:
        model.save(out)
    print_model(model)
    if model.evaluation is not None:
        print_evaluation(model.evaluation, brief=True)
    notes.info(f"Wrote {out}." if out else "The model is not saved. --out MODEL saves it.")


@app.command(rich_help_panel="Models from tables")
def evaluate(
    source: Source,
    target: Target = None,
    task: shared.TaskName = None,
    learner: shared.LearnerName = "supervised",
    schema: SchemaFile = None,
    ignore: Ignore = None,
    accept: shared.Accept = None,
    time: shared.Time = None,
    weights: shared.WeightColumn = None,
    depth: shared.Depth = None,
    max_measures: shared.MaxMeasures = None,
    rising: shared.Rising = None,
    falling: shared.Falling = None,
    event: shared.Event = None,
    folds: shared.Folds = 10,
    split: shared.SplitBy = None,
    group: shared.Group = None,
    horizon: shared.Horizon = None,
    seed: Seed = 0,
    memory: MemoryLimit = None,
    as_json: AsJson = False,
) -> None:
    """Score a learner on held-out entities, beside simple baselines."""
    from mrfcm.evaluation import cross_validation

    evaluation = cross_validation.evaluate(
        open_database(source, target, schema, ignore, memory),
        learner=learner,
        seed=seed,
        weights=weights,
        task=task,
        accept=accept or (),
        time=time or (),
        horizon=horizon,
        depth=depth,
        max_measures=max_measures,
        rising=rising or (),
        falling=falling or (),
        event=event,
        folds=folds,
        split=split,
        group=group,
    )
    if as_json:
        print_json(evaluation.to_dict())
    else:
        print_evaluation(evaluation)


@app.command(rich_help_panel="Models from tables")
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `fit` wrote.")],
    source: Source,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save as .csv, .tsv, .parquet or .xlsx."),
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="DATE", help="Score every entity as of this date.")
    ] = None,
    unlabelled: Annotated[
        bool,
        typer.Option("--unlabelled", "--unlabeled", help="Only entities whose target is empty."),
    ] = False,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="P", help="Predict the event from this probability up."),
    ] = None,
    reasons: Annotated[
        int, typer.Option(min=0, max=100, metavar="N", help="Add each entity's leading reasons.")
    ] = 0,
    memory: MemoryLimit = None,
) -> None:
    """Score entities with a saved model. Without --out, show the first few."""
    from mrfcm.cells.write import write_parts
    from mrfcm.model import predict as predicting
    from mrfcm.model.storage import load

    if out is not None:
        check_apart(out, source, model)
    options = at, unlabelled, threshold, reasons, memory
    with predicting.predictions(load(model), source, *options) as parts:
        if out is not None:
            notes.info(f"Wrote {write_parts(parts, out):,} predictions to {out}.")
            return
        first = next(parts)
        rows, count = first.slice(0, ROWS_SHOWN).to_pylist(), len(first)
        for part in parts:
            rows += part.slice(0, ROWS_SHOWN - len(rows)).to_pylist()
            count += len(part)
    print_table(first.column_names, (["" if c is None else c for c in r.values()] for r in rows))
    if count > ROWS_SHOWN:
        notes.info(f"These are the first {ROWS_SHOWN} of {count:,}. --out FILE saves them all.")
