"""The two-level model."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.paths import LeftOut
from mrfcm.dimensions.steps import Dimension
from mrfcm.maps.map import Map
from mrfcm.model import summary
from mrfcm.model.held_out import Evaluation
from mrfcm.model.learners import Learner
from mrfcm.model.levels import Levels
from mrfcm.model.link import Label
from mrfcm.model.stability import Stability
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Task
from mrfcm.tables.schema import Schema

if TYPE_CHECKING:
    import pandas as pd

    from mrfcm.model.explaining.curves import Curve
    from mrfcm.model.explaining.explanation import Explanation


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A low-level map for each dimension, a high-level map over their states, and a link.

    Wherever a method takes a `source`, it is a `Database` or anything that one can be opened from.
    """

    schema: Schema
    learner: Learner
    seed: int
    trained_on: int  # entities
    levels: Levels
    left_out: tuple[LeftOut, ...]
    evaluation: Evaluation | None = None
    stability: Stability | None = None

    @property
    def map(self) -> Map:
        """The high-level map: the coarse concepts, then the target's."""
        return self.levels.high

    @property
    def dimensions(self) -> list[Dimension]:
        return [low.dimension for low in self.levels.low]

    @property
    def task(self) -> Task:
        return self.levels.link.task

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.levels.link.classes

    def open(self, source: Any) -> Database:
        """Read tables as the training tables were read. The target column may be absent."""
        return Database.open(source, self.schema)

    def states(self, source: Any, rows: Ints | None = None) -> Floats:
        """The coarse states of all entities, or of some rows of their table."""
        graph = Graph.of(self.open(source))
        return self.levels.states(graph, np.arange(graph.target.size) if rows is None else rows)

    def scores(self, source: Any, rows: Ints | None = None) -> Floats:
        """Predictions before the link: a column for each of the target's concepts."""
        return self.levels.scores(self.states(source, rows))

    def predict(self, source: Any) -> "pd.DataFrame":
        """A row for each entity in table order: its key, `prediction`, and `p_<class>` columns."""
        from mrfcm.model.predicting import predict

        return predict(self, self.open(source)).to_pandas()

    def explain(self, source: Any, key: object, *, label: Label | None = None) -> "Explanation":
        """Split one entity's score exactly into its dimensions and fine concepts.

        With two classes the score is the log-odds of the second, and with more it is the
        predicted class's. `label` names another class.
        """
        from mrfcm.model.explaining.single import explain

        return explain(self, self.open(source), key, label)

    def explain_all(
        self,
        source: Any,
        keys: Iterable[object] | None = None,
        *,
        reasons: int = 3,
        label: Label | None = None,
    ) -> "pd.DataFrame":
        """A row for each entity: its score, its leading reasons, and each dimension's part."""
        from mrfcm.model.explaining.bulk import explanation_table

        return explanation_table(self, self.open(source), keys, reasons, label).to_pandas()

    def curves(self, top: int = 8, *, label: Label | None = None) -> list["Curve"]:
        """How the score responds to each of the leading measures."""
        from mrfcm.model.explaining.curves import response_curves

        return response_curves(self, top, label)

    def influence(self) -> "pd.DataFrame":
        """The dimensions, strongest first."""
        return summary.dimension_table(self.levels)

    def measures(self) -> "pd.DataFrame":
        """The measures in words, strongest first."""
        return summary.measure_table(self.levels)

    def concepts(self) -> "pd.DataFrame":
        """The fine concepts in words, strongest first."""
        return summary.concept_table(self.levels)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write versioned JSON. The file appears whole or not at all."""
        from mrfcm.model.storage import save

        save(self, path)

    def __repr__(self) -> str:
        names = ", ".join(dimension.name for dimension in self.dimensions) or "nothing"
        return f"<Model of {self.schema.target} ({self.task}) from {names}>"
