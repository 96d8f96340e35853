"""The page of a model, with its inventory of the data."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from mrfcm.dimensions.wording import number
from mrfcm.evaluation import results
from mrfcm.evaluation.results import Interval
from mrfcm.explain.curves import Curve
from mrfcm.levels.learners import name_of
from mrfcm.memory import MemoryLike
from mrfcm.model.model import Model
from mrfcm.report.commands import Commands
from mrfcm.report.decisions import Decisions
from mrfcm.report.examples import Example, worked_examples
from mrfcm.report.measures import FULL_CARDS, Card, Product, scale_of, starting_points
from mrfcm.report.overview import MAX_DIMENSIONS, Associations, Node, Outline, classes_by_size
from mrfcm.report.refits import completed, has_intervals
from mrfcm.report.rendering import render_page
from mrfcm.report.result_charts import LineChart, calibration_chart
from mrfcm.report.style import Scale, decimals_for
from mrfcm.report.verdict import in_plain_words
from mrfcm.tables.database import Database
from mrfcm.tables.schema import as_names
from mrfcm.tables.time import summary

MAX_CLASSES = 20
_PREDICTED = {
    "binary": "predicted probability",
    "multiclass": "probability of the predicted class",
    "regression": "predicted",
}


@dataclass(frozen=True)
class TableEntry:
    name: str
    rows: int | None
    key: tuple[str, ...]
    links: list[str]
    time: str | None
    inputs: tuple[str, ...]


def table_entries(model: Model, db: Database | None) -> list[TableEntry]:
    unused = {model.schema.target, *summary.overwritten(model.schema)}
    return [
        TableEntry(
            name,
            db.row_count(name) if db and name in db.schema.tables else None,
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


@dataclass(frozen=True)
class ModelView:
    """What the templates say of a model."""

    model: Model
    db: Database | None = None
    rows: bool = False
    named: str | None = None
    offered: Commands | None = None
    obstacles: dict[str, str] = field(default_factory=dict)  # to the refits that it lacks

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
    def commands(self) -> Commands:
        return self.offered or Commands(self.model)

    @property
    def in_plain_words(self) -> str:
        return in_plain_words(self.model.evaluation) if self.model.evaluation else ""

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
    def pairs(self) -> list[tuple[int, int, float]]:
        return [] if self.several else self.matrices[0].pairs(MAX_DIMENSIONS)

    @cached_property
    def map_nodes(self) -> list[Node]:
        """A short model is in the map whole."""
        is_short = self.outline.additive and not self.further
        return self.outline.dimensions if is_short else self.outline.shortened()

    @property
    def cards(self) -> list[Card]:
        return self.outline.cards

    @property
    def leading(self) -> list[Card]:
        return self.cards[:FULL_CARDS]

    @cached_property
    def further(self) -> dict[str, list[Card]]:
        """The measures that get no full card, by dimension."""
        found: dict[str, list[Card]] = {}
        for card in self.cards[FULL_CARDS:]:
            found.setdefault(card.curve.dimension, []).append(card)
        return found

    @cached_property
    def places(self) -> dict[str, int]:
        """Each dimension's, from 1, by which the page's script picks out its measures."""
        return {node.name: at + 1 for at, node in enumerate(self.outline.dimensions)}

    @property
    def products(self) -> list[Product]:
        return self.outline.products

    @property
    def is_joined(self) -> bool:
        return any(card.curve.is_joined for card in self.cards)

    @property
    def scale(self) -> Scale:
        return scale_of(self.model.levels)

    @property
    def starts(self) -> list[tuple[str, str]]:
        return starting_points(self.model.levels)

    @property
    def limits(self) -> str:
        """Those that the link does not keep by itself."""
        link = self.model.levels.link
        lowest = None if self.scale.multiplies and not link.lowest else link.lowest
        sides = {"below": lowest, "above": link.highest}
        said = [f"{side} {number(at, 7)}" for side, at in sides.items() if at is not None]
        return f"No prediction goes {' or '.join(said)}." if said else ""

    def other_classes(self, card: Card) -> list[tuple[str, list[float]]]:
        curves = ((name, each[card.number - 1]) for name, each in self._by_class.items())
        return [(name, card.points_of(curve)) for name, curve in curves if name != card.target]

    @cached_property
    def _by_class(self) -> dict[str, list[Curve]]:
        names = self.model.map.concepts[-self.model.levels.outputs :]
        pairs = zip(names, self.model.classes, strict=True)
        return {name: self.model.curves(FULL_CARDS, label=label) for name, label in pairs}

    @property
    def has_intervals(self) -> bool:
        return has_intervals(self.model)

    @property
    def intervals(self) -> list[tuple[str, Interval]]:
        """Of the leading measures, or for the paper's learner of the edges into the target."""
        nodes = self.outline.leading
        return [(node.name, node.interval.holding_weight) for node in nodes if node.interval]

    @cached_property
    def calibration(self) -> LineChart | None:
        evaluation = self.model.evaluation
        if not (evaluation and evaluation.calibration):
            return None
        chart = calibration_chart({"this model": evaluation.calibration}, bool(self.model.classes))
        return replace(chart, x_title=_PREDICTED[evaluation.task])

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


def model_page(
    model: Model,
    source: Any,
    rows: bool,
    refit: bool | None,
    title: str | None,
    page: Path,
    model_file: Path | None,
    memory: MemoryLike = None,
) -> str:
    db = None if source is None else Database.open(source, model.schema, memory=memory)
    obstacles: dict[str, str] = {}
    if db is not None and refit is not False:
        found = completed(model, db, in_full=bool(refit))
        model, obstacles = found.model, found.obstacles
    view = ModelView(
        model, db, rows, title, Commands.of(model, source, model_file, page), obstacles
    )
    data = {"pairs": view.pairs, "products": view.outline.products_among(view.map_nodes)}
    return render_page("model.html", view, data, "dagre", ["two_level", "model_page"])
