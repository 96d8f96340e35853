"""The two-level model."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Floats, Ints
from mrfcm.cells.write import write_parts
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.paths import LeftOut
from mrfcm.dimensions.steps import Dimension
from mrfcm.errors import SettingError
from mrfcm.evaluation.cross_validation import count_rows
from mrfcm.evaluation.drift import Profile, profile, with_categories
from mrfcm.evaluation.results import Evaluation, Stability
from mrfcm.explain import importance
from mrfcm.explain.changes import Changes
from mrfcm.explain.contributions import explain_all
from mrfcm.explain.curves import Curve, response_curves
from mrfcm.explain.explanation import Explanation, explain
from mrfcm.explain.scorecard import scorecard, write_scorecard
from mrfcm.explain.to_map import ModelMap, to_map
from mrfcm.explain.what_if import WhatIf, what_if
from mrfcm.large.database import LargeDatabase
from mrfcm.large.extract import own_inputs
from mrfcm.large.neighbourhood import around_keys
from mrfcm.levels.learners import Learner
from mrfcm.levels.levels import Levels
from mrfcm.levels.losses import Label
from mrfcm.levels.training import TrainingProblem
from mrfcm.maps.map import Map
from mrfcm.memory import MemoryLike
from mrfcm.model.predict import predictions
from mrfcm.model.provenance import Provenance, provenance, row_hashes
from mrfcm.model.scoring import blanks_undated, emptied, fresh, fresh_for, refuse_undated, undated
from mrfcm.model.settings import Settings
from mrfcm.model.storage import FORMAT, VERSION, ModelFile, read_model, write_model
from mrfcm.parallel import MIN_ROWS_SHARED_OUT, meanwhile
from mrfcm.sql.scoring import scoring_query
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Task
from mrfcm.tables.overwriting import refuse_overwriting
from mrfcm.tables.schema import Schema
from mrfcm.tables.sources.sizing import is_spark
from mrfcm.tables.time.derived import without_unread
from mrfcm.tables.time.feeds import Feed, feeds_of
from mrfcm.tables.time.summary import Hidden, count_hidden

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


NO_GAIN = "dropped: no gain on held-out data"


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A low-level map for each dimension, a high-level map over their states, and a link.

    Wherever a method takes a `source`, it is a `Database` or anything that one can be opened from.

    >>> import mrfcm
    >>> from mrfcm.datasets import make_planted
    >>> db = make_planted(300).database
    >>> model = mrfcm.fit(db)
    >>> list(model.predict(db))
    ['customer_id', 'prediction', 'p_no', 'p_yes']
    >>> why = model.explain(db, 7)
    >>> bool(abs(why.base + why.contributions["contribution"].sum() - why.score) < 1e-9)
    True
    """

    schema: Schema
    learner: Learner
    seed: int
    trained_on: int  # entities
    levels: Levels
    left_out: tuple[LeftOut, ...]
    evaluation: Evaluation | None = None
    stability: Stability | None = None
    profile: Profile | None = None  # of the training inputs, to tell when new ones differ
    hidden: tuple[Hidden, ...] = ()  # what the cut-offs hid in training
    feeds: tuple[Feed, ...] = ()  # how far the training data ran, to tell when new data is stale
    provenance: Provenance | None = None  # the version, period and fingerprint of its training
    settings: Settings | None = None  # those given to the fit, for a command that repeats it

    @classmethod
    def trained(cls, problem: TrainingProblem) -> "Model":
        """Train on a prepared problem. `mrfcm.fit` and the estimators both end here."""
        db, paths, entities = problem.db, problem.paths, problem.examples.entities
        is_large = count_rows(db) >= MIN_ROWS_SHARED_OUT
        with meanwhile(lambda: (row_hashes(db), count_hidden(db)), is_large) as surveyed:
            levels = problem.train()
            rows, hidden = surveyed()
        idle = [
            LeftOut(each.route, NO_GAIN) for each in paths.kept if each not in levels.dimensions
        ]
        schema = with_categories(Graph.of(db), levels.low, entities)
        feeds = feeds_of(db, {s.table for d in levels.dimensions for s in d.descent})
        read = own_inputs(db, levels.low) | {feed.column for feed in feeds}
        return cls(
            without_unread(schema, read),
            problem.learner,
            problem.seed,
            len(entities),
            levels,
            (*idle, *paths.left_out),
            profile=profile(Graph.of(db), levels.low, entities),
            hidden=hidden,
            feeds=feeds,
            provenance=provenance(db, rows, problem.examples, levels, problem.sampling),
        )

    @property
    def map(self) -> Map:
        """The high-level map: the coarse concepts, then the target's."""
        return self.levels.high

    @property
    def dimensions(self) -> list[Dimension]:
        """The paths that the model reads."""
        return self.levels.dimensions

    @property
    def task(self) -> Task:
        """One of "binary", "multiclass" and "regression"."""
        return self.levels.link.task

    @property
    def classes(self) -> tuple[Label, ...]:
        """In sorted order, except that the event is the second of two."""
        return self.levels.link.classes

    @property
    def event(self) -> Label | None:
        """Of two classes, the one whose log-odds is the score."""
        return self.classes[1] if self.task == "binary" else None

    def open(self, source: Any) -> Database:
        """Read tables as the training tables were read. The target column may be absent."""
        return Database.open(source, self.schema)

    def states(
        self, source: Any, rows: Ints | None = None, *, at: object = None, complete: bool = False
    ) -> Floats:
        """The coarse states of all entities, or of some rows of their table. No cut-off is NaN."""
        dated = fresh(self, source, at, complete)
        rows = dated.rows if rows is None else rows
        states = self.levels.states(Graph.of(dated.db), rows)
        return np.where(undated(self, dated.db, rows)[:, None], np.nan, states)

    def scores(
        self, source: Any, rows: Ints | None = None, *, at: object = None, complete: bool = False
    ) -> Floats:
        """Predictions before the link: a column for each of the target's concepts."""
        dated = fresh(self, source, at, complete)
        rows = dated.rows if rows is None else rows
        scores = self.levels.scores(self.levels.states(Graph.of(dated.db), rows))
        return np.where(undated(self, dated.db, rows)[:, None], np.nan, scores)

    def predict(
        self,
        source: Any,
        *,
        at: object = None,
        unlabelled: bool = False,
        threshold: float | None = None,
        reasons: int = 0,
        memory: MemoryLike = None,
        complete: bool = False,
    ) -> "pd.DataFrame":
        """A row for each entity in table order: its key, `prediction`, and `p_<class>` columns.

        Tables on Spark give a Spark data frame. Unseen categories and shifts are noted.

        Args:
            source: A `Database`, or anything that one can be opened from.
            at: A date to use as every entity's cut-off.
            unlabelled: Keep only the entities whose target is empty.
            threshold: Of two classes, predict the event from this probability up. Of more, leave
                the prediction empty below it. For a number, add `decision`: whether it gets there.
            reasons: How many reasons for each entity's decision to add: `code_1`, `reason_1`,
                `contribution_1` and so on. None that speaks against the decision is given.
            memory: The most that the process may use, such as "4GB".
            complete: No row is missing before the cut-offs, even if a table ends long before them.
        """
        options = at, unlabelled, threshold, reasons, memory, complete
        with predictions(self, source, *options) as found:
            return pa.concat_tables(found).to_pandas() if isinstance(found, Iterator) else found

    def write_predictions(
        self,
        source: Any,
        path: str | os.PathLike[str],
        *,
        at: object = None,
        unlabelled: bool = False,
        threshold: float | None = None,
        reasons: int = 0,
        memory: MemoryLike = None,
        complete: bool = False,
    ) -> int:
        """Stream what `predict` gives to a file, which appears whole or not at all."""
        if is_spark(source) or (isinstance(source, Database) and source.is_on_spark):
            raise SettingError("On Spark, use model.predict(...).write to save the predictions.")
        refuse_overwriting(path, source, schema=self.schema)
        options = at, unlabelled, threshold, reasons, memory, complete
        with predictions(self, source, *options) as parts:
            return write_parts(parts, path)

    def to_sql(self, dialect: str = "duckdb", *, at: object = None, reasons: int = 0) -> str:
        """One SELECT over the source's own tables that gives `predict`'s columns.

        Args:
            dialect: "duckdb", "sqlite", "postgres", "mariadb" or "spark". "bigquery" and
                "snowflake" are written too, but have not been run.
            at: A date to use as every entity's cut-off.
            reasons: How many of each entity's leading reasons to add, as codes.
        """
        return scoring_query(self.schema, self.levels, dialect, at, reasons, blanks_undated(self))

    def explain(
        self,
        source: Any,
        key: object,
        *,
        label: Label | None = None,
        at: object = None,
        complete: bool = False,
        memory: MemoryLike = None,
    ) -> Explanation:
        """Split one entity's score exactly into its dimensions and fine concepts.

        With two classes the score is the log-odds of the event, and with more it is the
        predicted class's. `label` names another class, and `at` a cut-off date as in `predict`.
        Of tables that do not fit `memory`, only the rows that the entity reaches are held.
        """
        dated = fresh_for(self, source, [key], at, complete, memory)
        key = dated.key(key)
        refuse_undated(self, dated.db, rows := dated.asked.find([key]), key)
        return explain(self.levels, dated.db, key, label, rows)

    def explain_all(
        self,
        source: Any,
        keys: Iterable[object] | None = None,
        *,
        reasons: int = 3,
        label: Label | None = None,
        at: object = None,
        complete: bool = False,
        memory: MemoryLike = None,
    ) -> "pd.DataFrame":
        """A row for each entity: its score, its leading reasons, and each dimension's part."""
        if keys is not None and (isinstance(keys, str) or not isinstance(keys, Iterable)):
            keys = [keys]
        keys = list(keys) if isinstance(keys, Iterator) else keys
        dated = fresh_for(self, source, keys, at, complete, memory)
        if keys is not None and at is not None:
            keys = [dated.key(each) for each in keys]
        rows = dated.rows if keys is None else dated.asked.find(keys)
        found = explain_all(self.levels, dated.db, rows, reasons=reasons, label=label)
        table = found.table(dated.asked.keys().take(rows))
        return emptied(self, table, dated, undated(self, dated.db, rows)).to_pandas()

    def what_if(
        self,
        source: Any,
        key: object,
        changes: Changes,
        *,
        label: Label | None = None,
        at: object = None,
        complete: bool = False,
        memory: MemoryLike = None,
    ) -> WhatIf:
        """Predict again after some changes to one entity's rows, or with `key=None` to all.

        `{"amount": 5000}` sets a column, and `{"trans.balance": {"times": 2}}` scales one ("plus"
        shifts it, and "where" narrows it). `{"trans": {"add": rows}}` and
        `{"trans": {"remove": "amount > 100"}}` change which rows there are. `source` is untouched.
        """
        dated = fresh_for(
            self, source, None if key is None else [key], at, complete, memory, changes
        )
        found = what_if(self.levels, dated, key, changes, label)
        versions = found.original, found.changed
        for db in versions if key is not None else ():
            refuse_undated(self, db, found.rows, key)
        is_undated = np.any([undated(self, db, found.rows) for db in versions], axis=0)
        return replace(found, results=emptied(self, found.results, dated, is_undated))

    def to_map(self, concepts: int = 12) -> ModelMap:
        """A flat map of the leading fine concepts and the target. `kept` says how close it is."""
        return to_map(self.levels, concepts)

    def scorecard(
        self,
        path: str | os.PathLike[str] | None = None,
        source: Any = None,
        key: object = None,
        *,
        memory: MemoryLike = None,
    ) -> "pd.DataFrame":
        """Each measure's points by its value, also written to a CSV file or workbook if named.

        With a `source` and a `key`, that entity's values are filled in.
        """
        refuse_overwriting(path, source, schema=self.schema)
        db = None if source is None else Database.open(source, self.schema, memory=memory)
        if db is not None and key is not None:
            if isinstance(db, LargeDatabase):
                db = around_keys(db, self.schema, self.levels, [key], None).db
            refuse_undated(self, db, db.find([key]), key)
        card = scorecard(self.levels, db, key)
        if path is not None:
            write_scorecard(self.levels, card, path)
        return card.to_pandas()

    def curves(self, top: int | None = 8, *, label: Label | None = None) -> list[Curve]:
        """The strongest measures, or all with `top=None`: each one's curve, bins and shape."""
        return response_curves(self.levels, top, label)

    def influence(self) -> "pd.DataFrame":
        """The dimensions, strongest first."""
        return importance.dimension_table(self.levels)

    def measures(self) -> "pd.DataFrame":
        """Every measure with its code, unit and shape in words, strongest first."""
        return importance.measure_table(self.levels)

    def concepts(self) -> "pd.DataFrame":
        """The fine concepts in words, strongest first."""
        return importance.concept_table(self.levels)

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """A Matplotlib figure of the two levels. `mrfcm.report.figures` has more settings."""
        from mrfcm.report.figures import plot_model

        return plot_model(self, ax)

    def report(
        self,
        path: str | os.PathLike[str],
        source: Any = None,
        *,
        rows: bool = False,
        refit: bool | None = None,
        title: str | None = None,
        memory: MemoryLike = None,
    ) -> None:
        """Write one HTML page that works offline. It shows single entities only with `rows`."""
        from mrfcm.report.page import write_report

        refuse_overwriting(path, source, schema=self.schema)
        write_report(self, path, source, rows=rows, refit=refit, title=title, memory=memory)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write versioned JSON, which `mrfcm.load` opens. The file appears whole or not at all."""
        levels = self.levels
        stored = ModelFile(
            format=FORMAT,
            version=VERSION,
            schema=self.schema,
            learner=self.learner,
            seed=self.seed,
            trained_on=self.trained_on,
            link=levels.link,
            steps=levels.steps,
            figures=dict(levels.figures),
            high_level=levels.high.to_record(),
            low_level=cast(Any, levels.low),
            digest=levels.moments,
            left_out=self.left_out,
            evaluation=self.evaluation,
            stability=self.stability,
            profile=self.profile,
            hidden=self.hidden,
            feeds=self.feeds,
            settings=self.settings,
            products=levels.products,
            provenance=self.provenance,
        )
        write_model(stored, path)

    def _repr_html_(self) -> str:
        from mrfcm.report.notebook import model_html

        return model_html(self)

    def __repr__(self) -> str:
        names = ", ".join(dimension.name for dimension in self.dimensions) or "nothing"
        return f"<Model of {self.schema.target} ({self.task}) from {names}>"


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model that `Model.save` wrote. A damaged file raises an `InputError`."""
    stored, levels = read_model(path)
    return Model(
        stored.schema,
        stored.learner,
        stored.seed,
        stored.trained_on,
        levels,
        stored.left_out,
        stored.evaluation,
        stored.stability,
        stored.profile,
        provenance=stored.provenance,
        hidden=stored.hidden,
        feeds=stored.feeds,
        settings=stored.settings,
    )
