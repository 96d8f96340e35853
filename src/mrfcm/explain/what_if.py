"""Change the tables, pool again, and compare. Nothing runs through the associations."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.as_of import Dated
from mrfcm.dimensions.graph import Graph
from mrfcm.errors import SettingError
from mrfcm.explain.attribution import explained_output
from mrfcm.explain.changes import Changes, Places, read_changes
from mrfcm.explain.contributions import beside_keys
from mrfcm.explain.edits import apply
from mrfcm.explain.explanation import explain, with_rest
from mrfcm.levels.levels import Levels
from mrfcm.levels.losses import Label
from mrfcm.tables.database import Database
from mrfcm.tables.entities import show_key

if TYPE_CHECKING:
    import pandas as pd


MOVED = 6


@dataclass(frozen=True, eq=False, repr=False)
class WhatIf:
    """`before` and `after` are a class's probability, or the predicted number.

    They are floats for one entity, and arrays in table order for all.
    """

    levels: Levels
    key: object  # None for all entities
    label: Label | None
    done: tuple[str, ...]  # a sentence for each change
    original: Database
    changed: Database
    results: pa.Table
    rows: Ints  # of the entities, in both databases

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each entity: before, after and change, then predictions and scores."""
        return self.results.to_pandas()

    @property
    def before(self) -> Any:
        return self._column("before")

    @property
    def after(self) -> Any:
        return self._column("after")

    @property
    def change(self) -> Any:
        return self._column("change")

    @property
    def meaning(self) -> str:
        """What `before` and `after` are."""
        target = self.original.schema.target
        if self.levels.link.task == "regression":
            return f"predicted {target}"
        label = "the class first predicted" if self.label is None else self.label
        return f"probability that {target} is {label}"

    def moved(self, top: int | None = MOVED) -> "pd.DataFrame":
        """One entity's measures that changed, with what each adds to the change in its score."""
        if self.key is None:
            raise SettingError("The measures that moved are listed for one entity. Give its key.")
        before, after = (
            explain(self.levels, db, self.key, self.label, self.rows)
            for db in (self.original, self.changed)
        )
        both = before.measures.merge(after.measures, on="code", suffixes=("", "_after"))
        both["contribution"] = both["contribution_after"] - both["contribution"]
        both = both[both["contribution"] != 0]
        both = both.rename(columns={"value": "before", "value_after": "after"})
        names = ["dimension", "measure", "before", "after"]
        return with_rest(both, names, top, "measure", before.is_log)

    def __repr__(self) -> str:
        scored = self.results.filter(self.results["before"].is_valid())
        whom = f"on average over {len(scored):,}"
        whom = whom if self.key is None else f"for {show_key(self.key)}"
        before, after = (
            scored[name].to_numpy().mean() if len(scored) else np.nan
            for name in ("before", "after")
        )
        result = f"{self.meaning} {whom}: {before:.4g} -> {after:.4g} ({after - before:+.4g})"
        lines = [*self.done, result]
        if self.levels.link.classes and self.key is None:
            flips = pc.not_equal(
                self.results["prediction_before"], self.results["prediction_after"]
            )
            lines.append(f"the predicted class changes for {pc.sum(flips, min_count=0).as_py():,}")
        return "\n".join(lines)

    def _column(self, name: str) -> Any:
        values = self.results[name].to_numpy()
        return values if self.key is None else float(values[0])


def what_if(
    levels: Levels, dated: Dated, key: object, changes: Changes, label: Label | None = None
) -> WhatIf:
    db, key = dated.db, dated.key(key)
    keys, rows = dated.asked.keys(), dated.rows if key is None else dated.asked.find([key])
    changed, done = db, []
    for change in read_changes(changes, Places(db, levels.dimensions)):
        changed, sentence = apply(changed, change, rows, key is None, dated.again)
        done.append(sentence)
    before = _scores(levels, db, rows)
    after = before if changed is db else _scores(levels, changed, rows)
    if key is not None or label is not None or levels.link.task != "multiclass":
        label = explained_output(levels, before, label).label
    results = beside_keys(keys.take(rows), _compared(levels, before, after, label))
    return WhatIf(levels, key, label, tuple(done), db, changed, results, rows)


def _scores(levels: Levels, db: Database, rows: Ints) -> Floats:
    return levels.scores(levels.states(Graph.of(db), rows))


def _compared(levels: Levels, before: Floats, after: Floats, label: Label | None) -> dict[str, Any]:
    if levels.link.task == "regression":
        numbers = map(levels.link.numbers, (before, after))
        return _three("", *numbers) | _three("score_", before[:, 0], after[:, 0])
    classes, entities = pa.array(levels.link.classes), np.arange(len(before))
    old, new = (levels.link.probabilities(each) for each in (before, after))
    at = (
        old.argmax(axis=1) if label is None else np.full(len(old), levels.link.classes.index(label))
    )
    if levels.link.task == "binary":
        before, after = (np.hstack([-each, each]) for each in (before, after))
    return {
        "class": classes.take(at),
        **_three("", old[entities, at], new[entities, at]),
        "prediction_before": classes.take(old.argmax(axis=1)),
        "prediction_after": classes.take(new.argmax(axis=1)),
        **_three("score_", before[entities, at], after[entities, at]),
    }


def _three(prefix: str, before: Floats, after: Floats) -> dict[str, Any]:
    return {f"{prefix}before": before, f"{prefix}after": after, f"{prefix}change": after - before}
