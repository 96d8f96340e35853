"""`mrfcm fit`, `evaluate` and `predict`: learn a model, see how far to trust it, and use it."""

from pathlib import Path
from typing import Annotated

import typer

from mrfcm.cli.model_output import print_evaluation, print_model
from mrfcm.cli.options import (
    SPLITS,
    By,
    Complete,
    Folds,
    Group,
    MemoryLimit,
    SchemaFile,
    Source,
    SplitBy,
    with_fit_options,
)
from mrfcm.cli.output import AsJson, print_json, print_table
from mrfcm.model.options import FitOptions
from mrfcm.progress import notes

app = typer.Typer()

ROWS_SHOWN = 20


@app.command(rich_help_panel="Models from tables")
@with_fit_options
def fit(
    source: Source,
    options: FitOptions,
    out: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Save the model here, as JSON.")
    ] = None,
    schema: SchemaFile = None,
    evaluate: Annotated[
        bool | None,
        typer.Option(
            "--evaluate/--no-evaluate",
            help="Cross-validate and keep the result in the model; by default, on small data.",
            rich_help_panel=SPLITS,
        ),
    ] = None,
    folds: Folds = 10,
    split: SplitBy = None,
    group: Group = None,
    by: By = None,
    bootstrap: Annotated[
        int,
        typer.Option(
            min=0,
            metavar="N",
            help="Refit N times, for intervals on the weights.",
            rich_help_panel=SPLITS,
        ),
    ] = 0,
) -> None:
    """Learn a two-level map from related tables, evaluate it and save it."""
    from mrfcm.evaluation.splits import Splitting
    from mrfcm.model.fit import fit_with
    from mrfcm.model.problem import opened
    from mrfcm.tables.overwriting import refuse_overwriting

    refuse_overwriting(out, source, schema=schema)
    db = opened(source, options, schema)
    model = fit_with(db, options, Splitting(split, folds, group, by), evaluate, bootstrap, schema)
    if out is not None:
        model.save(out)
    print_model(model)
    if model.evaluation is not None:
        print_evaluation(model.evaluation, brief=True)
    notes.info(f"Wrote {out}." if out else "The model is not saved. --out MODEL saves it.")


@app.command(rich_help_panel="Models from tables")
@with_fit_options
def evaluate(
    source: Source,
    options: FitOptions,
    schema: SchemaFile = None,
    folds: Folds = 10,
    split: SplitBy = None,
    group: Group = None,
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Score a learner on held-out entities, beside simple baselines."""
    from mrfcm.evaluation.splits import Splitting
    from mrfcm.model.fit import evaluate_with
    from mrfcm.model.problem import opened

    db = opened(source, options, schema)
    evaluation = evaluate_with(db, options, Splitting(split, folds, group, by))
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
        int, typer.Option(min=0, max=100, metavar="N", help="Add the reasons for each decision.")
    ] = 0,
    memory: MemoryLimit = None,
    complete: Complete = False,
) -> None:
    """Score entities with a saved model. Without --out, show the first few."""
    from mrfcm.cells.write import write_parts
    from mrfcm.model.model import load
    from mrfcm.model.predict import predictions
    from mrfcm.tables.overwriting import refuse_overwriting

    fitted = load(model)
    refuse_overwriting(out, source, model, schema=fitted.schema)
    options = at, unlabelled, threshold, reasons, memory, complete
    with predictions(fitted, source, *options) as parts:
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
