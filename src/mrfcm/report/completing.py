"""Work out, from labelled tables, the evidence that a model was saved without."""

from dataclasses import replace

from msgspec import structs

from mrfcm.errors import DataError, InputError
from mrfcm.model.evaluating import evaluate
from mrfcm.model.examples import Examples
from mrfcm.model.model import Model
from mrfcm.model.stability import bootstrap
from mrfcm.progress import notes
from mrfcm.tables.database import Database


def completed(model: Model, db: Database) -> Model:
    """Tables that cannot support a refit still get their report, which says what it lacks."""
    lacking = {"held-out scores": _evaluated} if model.evaluation is None else {}
    lacking |= {"intervals": _bootstrapped} if model.stability is None else {}
    for what, add in lacking.items():
        try:
            model = add(model, db, _count_labelled(db))
        except InputError as error:
            notes.warning("The report has no %s. %s", what, error)
    return model


def _count_labelled(db: Database) -> int:
    try:
        count = len(Examples.of(db))
    except InputError:
        count = 0
    if not count:
        raise DataError("These tables have no labels.")
    return count


def _evaluated(model: Model, db: Database, labelled: int) -> Model:
    notes.info("Refitting for held-out scores. --no-refit skips this.")
    evaluation = evaluate(db, learner=model.learner, seed=model.seed)
    if labelled != model.trained_on:
        caution = (
            f"These scores are of the same learner, fitted again on the report's {labelled:,} "
            f"labelled entities. The model itself was trained on {model.trained_on:,}."
        )
        evaluation = structs.replace(evaluation, cautions=(*evaluation.cautions, caution))
    return replace(model, evaluation=evaluation)


def _bootstrapped(model: Model, db: Database, labelled: int) -> Model:
    if labelled != model.trained_on:
        raise DataError(
            f"They need the {model.trained_on:,} training entities, and these tables have "
            f"{labelled:,} labelled ones."
        )
    notes.info("Refitting for intervals. --no-refit skips this.")
    return bootstrap(model, db)
