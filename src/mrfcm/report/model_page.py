"""The page of a model, with its inventory of the data and its refits."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from msgspec import structs

from mrfcm.dimensions.paths import find_dimensions
from mrfcm.errors import DataError, InputError, setting
from mrfcm.evaluation import results
from mrfcm.evaluation.cross_validation import count_rows
from mrfcm.evaluation.results import Interval
from mrfcm.explain.attribution import output_for
from mrfcm.levels.examples import Examples
from mrfcm.levels.learners import name_of
from mrfcm.levels.losses import Label
from mrfcm.levels.term_map import TermMap
from mrfcm.model.fit import evaluate
from mrfcm.model.model import Model
from mrfcm.model.stability import ROUNDS, bootstrap
from mrfcm.progress import notes
from mrfcm.report import charts
from mrfcm.report.decisions import Decisions
from mrfcm.report.examples import Example, decimals_for, worked_examples
from mrfcm.report.overview import (
    MAX_DIMENSIONS,
    Associations,
    Node,
    Outline,
    classes_by_size,
    signs_of_class,
)
from mrfcm.report.rendering import render_page
from mrfcm.tables.database import Database
from mrfcm.tables.schema import as_names
from mrfcm.tables.time import summary

FOLDS, FEWER_FOLDS, MIN_FOLDS = 10, 5, 3
MIN_ROUNDS = 10
# Over the public sets, a fit's time goes as the root of its size, and this is some ten seconds.
BUDGET = 60_000
SIZE_OF_A_ROW, MIN_MEASURES_A_DIMENSION = 20, 200

CURVES, MAX_CLASSES, CONCEPTS_LISTED = 6, 20, 8


@dataclass(frozen=True)
class TableEntry:
    name: str
    rows: int | None
    key: tuple[str, ...]
    links: list[str]
    time: str | None
    inputs: tuple[str, ...]


def table_entries(model: Model, db: Database | None) -> list[TableEntry]:
    frames = db.frames if db else {}
    unused = {model.schema.target, *summary.overwritten(model.schema)}
    return [
        TableEntry(
            name,
            frames[name].num_rows if name in frames else None,
            table.key,
            [
                f"{', '.join(key.columns)} \N{RIGHTWARDS ARROW} {', '.join(as_names(key.to))}"
                for key in table.foreign_keys or ()
            ],
            table.time_column,
            tuple(each for each in table.inputs if f"{name}.{each}" not in unused),
        )
        for name, table in model.schema.tables.items()
    ]


def left_out(model: Model) -> dict[str, list[str]]:
    """Columns, tables and paths, by the reason that they play no part."""
    schema = model.schema
    tables = schema.tables.items()
    ignored = (f"{name}.{column}" for name, table in tables for column in table.ignore or ())
    found = {
        "ignored": list(dict.fromkeys([*(schema.ignore or ()), *ignored])),
        "only today's value is stored": summary.overwritten(schema),
        "free text or identifiers": [f"{name}.{c}" for name, t in tables for c in t.text or ()],
    }
    for path in model.left_out:
        found.setdefault(path.reason, []).append(path.route)
    return {reason: names for reason, names in found.items() if names}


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
    measures = max(sum(kept), MIN_MEASURES_A_DIMENSION * len(find_dimensions(db).kept))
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


def _too_slow(at_fit: str) -> DataError:
    return DataError(
        f"Refits are slow at this size. {setting('refit', True)} works them out now, and a fit "
        f"with {at_fit} stores them in the model."
    )


def _evaluated(model: Model, db: Database, labelled: int, folds: int) -> Model:
    if folds < MIN_FOLDS:
        raise _too_slow(setting("evaluate", True))
    notes.info("Refitting for held-out scores. %s skips this.", setting("refit", False))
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
    if rounds < MIN_ROUNDS:
        raise _too_slow(setting("bootstrap", ROUNDS))
    notes.info("Refitting %s times for intervals. %s skips this.", rounds, setting("refit", False))
    return bootstrap(model, db, rounds)


@dataclass(frozen=True)
class ModelView:
    """What the templates say of a model."""

    model: Model
    db: Database | None = None
    rows: bool = False
    named: str | None = None

    metric_titles, lower_is_better = results.METRIC_TITLES, results.LOWER_IS_BETTER
    level, most_classes = results.LEVEL, MAX_CLASSES
    decimals_for = staticmethod(decimals_for)

    @property
    def title(self) -> str:
        return self.named or f"What influences {self.model.schema.target}"

    @property
    def learner(self) -> str:
        return name_of(self.model.learner)

    @property
    def several(self) -> bool:
        return self.model.task == "multiclass"

    @property
    def meaning(self) -> str:
        """What a point is a unit of."""
        return "a class's score" if self.several else output_for(self.model.levels).meaning

    @cached_property
    def decisions(self) -> Decisions | None:
        return Decisions.of(self.model.evaluation)

    @cached_property
    def outline(self) -> Outline:
        return Outline.of(self.model)

    @cached_property
    def matrices(self) -> list[Associations]:
        labels = classes_by_size(self.model)[:MAX_CLASSES] if self.several else [None]
        return [Associations.of(self.model, self.outline, label) for label in labels]

    @cached_property
    def class_signs(self) -> dict[Label, list[str]]:
        if not (self.several and self.outline.additive):
            return {}
        return {label: signs_of_class(self.model, label) for label in classes_by_size(self.model)}

    @cached_property
    def pairs(self) -> list[tuple[int, int, float]]:
        return [] if self.several else self.matrices[0].pairs(MAX_DIMENSIONS)

    @cached_property
    def concepts(self) -> list[Node]:
        """The leading concept of each of the strongest columns."""
        parts = (part for node in self.outline.dimensions for part in node.parts)
        return sorted(parts, key=lambda part: -part.size)[:CONCEPTS_LISTED]

    @property
    def intervals(self) -> list[Interval]:
        """Of the leading concepts, or for the paper's learner of the edges into the target."""
        if self.outline.additive:
            return list(self.model.stability.concepts if self.model.stability else ())
        return [node.interval for node in self.outline.dimensions if node.interval]

    @cached_property
    def curves(self) -> list[charts.CurveChart]:
        curves = [each for each in self.outline.columns if each.kind == "curve"]
        return charts.curve_charts(curves[:CURVES])

    @cached_property
    def calibration(self) -> charts.CalibrationChart | None:
        evaluation = self.model.evaluation
        return (
            charts.calibration_chart(evaluation) if evaluation and evaluation.calibration else None
        )

    @cached_property
    def examples(self) -> list[Example]:
        return [] if self.db is None else worked_examples(self.model, self.db, self.rows)

    @cached_property
    def tables(self) -> list[TableEntry]:
        return table_entries(self.model, self.db)

    @property
    def known_when(self) -> list[tuple[str, tuple[str, ...], list[tuple[str, ...]]]]:
        """The name, the header and the lines of each table on time that has any."""
        schema, hidden = self.model.schema, self.model.hidden
        tables = (
            ("Times of tables", summary.TABLE_HEADER, list(summary.table_lines(schema, hidden))),
            ("Times of columns", summary.COLUMN_HEADER, list(summary.column_lines(schema))),
        )
        return [each for each in tables if each[2]]

    @cached_property
    def left_out(self) -> dict[str, list[str]]:
        return left_out(self.model)


def model_page(model: Model, source: Any, rows: bool, refit: bool | None, title: str | None) -> str:
    db = None if source is None else model.open(source)
    if db is not None and refit is not False:
        model = completed(model, db, in_full=bool(refit))
    view = ModelView(model, db, rows, title)
    return render_page("model.html", view, {"pairs": view.pairs}, "dagre", ["two_level"])
