"""`mrfcm fit` and `mrfcm evaluate`: learn a model, and see how far to trust it."""

from pathlib import Path
from typing import Annotated

import typer

from mrfcm.cli import model_options as shared
from mrfcm.cli.model_output import print_evaluation, print_model
from mrfcm.cli.output import AsJson, Seed, print_json
from mrfcm.cli.overwriting import check_apart
from mrfcm.cli.source import Ignore, MemoryLimit, SchemaFile, Source, Target, open_database
from mrfcm.progress import notes

app = typer.Typer()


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
    from mrfcm.model import fitting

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
    from mrfcm.model import evaluating

    evaluation = evaluating.evaluate(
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
