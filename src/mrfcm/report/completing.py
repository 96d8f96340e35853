"""Work out, from labelled tables, the evidence that a model was saved without."""

from dataclasses import replace
from functools import partial

from msgspec import structs

from mrfcm.dimensions.paths import find_dimensions
from mrfcm.errors import DataError, InputError
from mrfcm.model.evaluating import evaluate
from mrfcm.model.examples import Examples
from mrfcm.model.model import Model
from mrfcm.model.stability import ROUNDS, bootstrap
from mrfcm.model.term_map import TermMap
from mrfcm.model.validation.folds import count_rows
from mrfcm.progress import notes
from mrfcm.tables.database import Database

FOLDS, FEWER_FOLDS, FEWEST_FOLDS = 10, 5, 3
FEWEST_ROUNDS = 10
# Over the public sets, a fit's time goes as the root of its size, and this is some ten seconds.
BUDGET = 60_000
SIZE_OF_A_ROW, LEAST_MEASURES_A_DIMENSION = 20, 200
_HOW = "--refit works them out now, and `mrfcm fit {}` stores them in the model."


def completed(model: Model, db: Database, in_full: bool = False) -> Model:
    """Tables that cannot support a refit still get their report, which says what it lacks."""
    fits = FOLDS + ROUNDS if in_full else affordable_fits(model, db)
    lacking = {}
    if model.evaluation is None:
        folds = FOLDS if fits >= FOLDS + ROUNDS else min(fits, FEWER_FOLDS)
        lacking["held-out scores"] = partial(_evaluated, folds=folds)
        fits -= folds
    if model.stability is None:
        lacking["intervals"] = partial(_bootstrapped, rounds=min(fits, ROUNDS))
    for what, add in lacking.items():
        try:
            model = add(model, db, _count_labelled(db))
        except InputError as error:
            notes.warning("The report has no %s. %s", what, error)
    return model


def affordable_fits(model: Model, db: Database) -> int:
    """Judged by size and not by the clock, so that a report is the same on every machine."""
    kept = (len(low.measures) if isinstance(low, TermMap) else 0 for low in model.levels.low)
    measures = max(sum(kept), LEAST_MEASURES_A_DIMENSION * len(find_dimensions(db).kept))
    entities = db.tables[db.target_table].size
    size = entities * measures * model.levels.outputs + SIZE_OF_A_ROW * count_rows(db)
    return int(BUDGET / max(size, 1) ** 0.5)


def _count_labelled(db: Database) -> int:
    try:
        count = len(Examples.of(db))
    except InputError:
        count = 0
    if not count:
        raise DataError("These tables have no labels.")
    return count


def _evaluated(model: Model, db: Database, labelled: int, folds: int) -> Model:
    if folds < FEWEST_FOLDS:
        raise DataError(f"Refits are slow at this size. {_HOW.format('--evaluate')}")
    notes.info("Refitting for held-out scores. --no-refit skips this.")
    evaluation = evaluate(
        db, learner=model.learner, seed=model.seed, folds=folds, event=model.event
    )
    if labelled != model.trained_on:
        caution = (
            f"These scores are of the same learner, fitted again on the report's {labelled:,} "
            f"labelled entities. The model itself was trained on {model.trained_on:,}."
        )
        evaluation = structs.replace(evaluation, cautions=(*evaluation.cautions, caution))
    return replace(model, evaluation=evaluation)


def _bootstrapped(model: Model, db: Database, labelled: int, rounds: int) -> Model:
    if labelled != model.trained_on:
        raise DataError(
            f"They need the {model.trained_on:,} training entities, and these tables have "
            f"{labelled:,} labelled ones."
        )
    if rounds < FEWEST_ROUNDS:
        raise DataError(f"Refits are slow at this size. {_HOW.format(f'--bootstrap {ROUNDS}')}")
    notes.info("Refitting %s times for intervals. --no-refit skips this.", rounds)
    return bootstrap(model, db, rounds)
