"""Work out the held-out scores and the intervals that a model lacks, as far as that is quick."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from msgspec import structs

from mrfcm.dimensions.paths import find_dimensions
from mrfcm.errors import DataError, InputError, setting
from mrfcm.evaluation.cross_validation import assess, count_rows
from mrfcm.evaluation.splits import Splitting
from mrfcm.levels.examples import Examples
from mrfcm.levels.term_map import TermMap
from mrfcm.levels.training import TrainingProblem
from mrfcm.model.fit import with_intervals
from mrfcm.model.model import Model
from mrfcm.model.options import FitOptions
from mrfcm.model.problem import prepare
from mrfcm.model.settings import Settings
from mrfcm.model.stability import ROUNDS
from mrfcm.progress import notes
from mrfcm.tables.database import Database

SCORES, INTERVALS = "held-out scores", "intervals"
# Folds may overdraw the budget, and so may the default learner's refits on halves, which are cheap.
MIN_FITS, MIN_ROUNDS, HALVES_A_FIT = 3, 10, 8
# Over the public sets, a fit's time goes as the root of its size, and this is some ten seconds.
BUDGET = 60_000
SIZE_OF_A_ROW, MIN_MEASURES_A_DIMENSION = 20, 200


class _TooSlowError(DataError):
    def __init__(self, at_fit: str) -> None:
        super().__init__(
            f"Refits are slow at this size. {setting('refit', True)} works them out now, and a fit "
            f"with {at_fit} stores them in the model."
        )


@dataclass(frozen=True)
class Completed:
    model: Model
    # For SCORES and INTERVALS, why these tables cannot give them, however long one waits.
    obstacles: dict[str, str] = field(default_factory=dict)


def completed(model: Model, db: Database, in_full: bool = False) -> Completed:
    """Tables that cannot support a refit still get their report, which says what it lacks."""
    fits = Splitting.folds + ROUNDS if in_full else affordable_fits(model, db)
    problem = cache(lambda: _problem(model, db))
    lacking: dict[str, tuple[Callable[..., Model], int]] = {}
    if model.evaluation is None:
        lacking[SCORES] = _evaluated, fits
    if not has_intervals(model):
        left = fits - Splitting.folds * (model.evaluation is None)
        rounds = fits * HALVES_A_FIT if model.levels.is_additive and fits >= MIN_FITS else left
        lacking[INTERVALS] = _bootstrapped, min(rounds, ROUNDS)
    obstacles = {}
    for what, (add, allowed) in lacking.items():
        try:
            _check_labels(db.preview())
            model = add(model, problem, allowed)
        except InputError as error:
            notes.warning("The report has no %s. %s", what, error)
            if not isinstance(error, _TooSlowError):
                obstacles[what] = str(error)
    return Completed(model, obstacles)


def has_intervals(model: Model) -> bool:
    """A model that was saved before its measures had intervals lacks those that a page shows."""
    has_measures = model.levels.is_additive and bool(model.levels.low)
    return model.stability is not None and bool(model.stability.measures or not has_measures)


def affordable_fits(model: Model, db: Database) -> int:
    """Judged by size and not by the clock, so that a report is the same on every machine."""
    if not db.is_whole:
        return 0
    kept = (len(low.measures) if isinstance(low, TermMap) else 0 for low in model.levels.low)
    measures = max(sum(kept), MIN_MEASURES_A_DIMENSION * len(find_dimensions(db).kept))
    entities = db.tables[db.target_table].size
    size = entities * measures * model.levels.outputs + SIZE_OF_A_ROW * count_rows(db)
    return int(BUDGET / max(size, 1) ** 0.5)


def _check_labels(db: Database) -> None:
    try:
        count = len(Examples.of(db))
    except InputError:
        count = 0
    if not count:
        raise DataError("These tables have no labels.")


def _problem(model: Model, db: Database) -> TrainingProblem:
    """The model's schema holds all of the fit's settings but these."""
    given: dict[str, Any] = model.settings or {}
    own = {"learner": model.learner, "seed": model.seed, "event": model.event}
    own |= {name: given.get(name) for name in ("weights", "until", "memory")}
    return prepare(db, FitOptions.among(own))


def _evaluated(model: Model, problem_of: Callable[[], TrainingProblem], fits: int) -> Model:
    if fits < MIN_FITS:
        raise _TooSlowError(setting("evaluate", True))
    notes.info("Refitting for held-out scores. %s skips this.", setting("refit", False))
    problem, given = problem_of(), model.settings or {}
    splitting = Splitting(folds=int(str(given.get("folds", Splitting.folds))))
    evaluation = assess(problem, splitting.plan(problem.db, problem.examples, problem.seed))
    if (labelled := len(problem.examples)) != model.trained_on:
        caution = (
            f"These scores are of the same learner, fitted again on the report's {labelled:,} "
            f"labelled entities. The model itself was trained on {model.trained_on:,}."
        )
        evaluation = structs.replace(evaluation, cautions=(*evaluation.cautions, caution))
    # Weights that were given as numbers are not kept, so these scores do without them.
    used: Settings = {n: value for n, value in given.items() if (n, value) != ("weights", None)}
    return replace(model, evaluation=evaluation, settings=used)


def _bootstrapped(model: Model, problem_of: Callable[[], TrainingProblem], rounds: int) -> Model:
    if rounds < MIN_ROUNDS:
        raise _TooSlowError(setting("bootstrap", ROUNDS))
    if (labelled := len(problem_of().examples)) != model.trained_on:
        raise DataError(
            f"They need the {model.trained_on:,} training entities, and these tables have "
            f"{labelled:,} labelled ones."
        )
    notes.info("Refitting %s times for intervals. %s skips this.", rounds, setting("refit", False))
    group = (model.settings or {}).get("group")
    return with_intervals(model, problem_of(), rounds, None if group is None else str(group))
