"""Work out, from labelled tables, the evidence that a model was saved without."""

from dataclasses import replace

from mrfcm.errors import InputError
from mrfcm.model.evaluating import evaluate
from mrfcm.model.model import Model
from mrfcm.progress import notes
from mrfcm.tables.database import Database


def completed(model: Model, db: Database) -> Model:
    """Tables that cannot support a refit still get their report, which says what it lacks."""
    try:
        if model.evaluation is None:
            model = replace(model, evaluation=evaluate(db, learner=model.learner, seed=model.seed))
    except InputError as error:
        notes.warning("The report has no held-out scores: %s", error)
    return model
