"""The report of a two-level model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mrfcm.model import held_out
from mrfcm.model.explaining.outputs import output_for
from mrfcm.model.learners import name_of
from mrfcm.model.link import Label
from mrfcm.model.model import Model
from mrfcm.model.stability import Interval
from mrfcm.report import charts
from mrfcm.report.associations import Associations, classes_by_size
from mrfcm.report.inventory import TableEntry, left_out, table_entries
from mrfcm.report.outline import MOST_DIMENSIONS, Node, Outline, signs_of_class
from mrfcm.report.rendering import render_page
from mrfcm.report.waterfall import decimals_for
from mrfcm.report.worked import Example, worked_examples
from mrfcm.tables.database import Database

CURVES, MOST_CLASSES, CONCEPTS_LISTED = 6, 20, 8


@dataclass(frozen=True)
class ModelView:
    """What the templates say of a model."""

    model: Model
    db: Database | None = None
    rows: bool = False
    named: str | None = None

    metric_titles, lower_is_better = held_out.METRIC_TITLES, held_out.LOWER_IS_BETTER
    level, most_classes = held_out.LEVEL, MOST_CLASSES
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
    def outline(self) -> Outline:
        return Outline.of(self.model)

    @cached_property
    def matrices(self) -> list[Associations]:
        labels = classes_by_size(self.model)[:MOST_CLASSES] if self.several else [None]
        return [Associations.of(self.model, self.outline, label) for label in labels]

    @cached_property
    def class_signs(self) -> dict[Label, list[str]]:
        if not (self.several and self.outline.additive):
            return {}
        return {label: signs_of_class(self.model, label) for label in classes_by_size(self.model)}

    @cached_property
    def pairs(self) -> list[tuple[int, int, float]]:
        return [] if self.several else self.matrices[0].pairs(MOST_DIMENSIONS)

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
        columns = self.outline.columns
        curves = {(each.dimension, each.column): each for each in self.model.curves(len(columns))}
        return charts.curve_charts([curves[each.part.name, each.name] for each in columns[:CURVES]])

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

    @cached_property
    def left_out(self) -> dict[str, list[str]]:
        return left_out(self.model)


def model_page(model: Model, source: Any, rows: bool, refit: bool | None, title: str | None) -> str:
    db = None if source is None else model.open(source)
    if db is not None and refit is not False:
        from mrfcm.report.completing import completed

        model = completed(model, db, in_full=bool(refit))
    view = ModelView(model, db, rows, title)
    return render_page("model.html", view, {"pairs": view.pairs}, "dagre", ["two_level"])
