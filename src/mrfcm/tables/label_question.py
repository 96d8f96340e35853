"""What `label` asks of each entity at each cut-off, and the answers that its events give."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Floats, Ints
from mrfcm.tables.database import Database
from mrfcm.tables.durations import Span
from mrfcm.tables.events import EXTREMES, Events, Log, Outline
from mrfcm.tables.label_table import first_times, with_questions
from mrfcm.tables.schema import Schema

OF_A_COLUMN = ("sum", "mean", "lowest", "highest")


@dataclass(frozen=True, eq=False)
class Question:
    """A tally has a column for each entity: its recent events, those that count, and their sum.

    For the lowest or highest, that takes the place of the sum.
    """

    kind: str
    horizon: Span
    cutoffs: Floats
    lately: Span | None  # the time before a cut-off in which an entity must have been active

    def tallies(self, events: Events, activity: Events, size: int) -> Iterator[Floats]:
        """One for each cut-off in turn."""
        for cutoff, end in zip(self.cutoffs, self.horizon.added(self.cutoffs), strict=True):
            recent: Ints = np.ones(size, np.int64)
            if self.lately is not None:
                recent = activity.counts(float(self.lately.added(cutoff, -1)), cutoff, size)
            yield np.vstack([recent, events.summary(self.kind, cutoff, end, size)])

    def merged(self, one: Floats, other: Floats) -> Floats:
        """The tally of two parts of a log."""
        return np.vstack([one[:2] + other[:2], EXTREMES.get(self.kind, np.add)(one[2], other[2])])

    def answers(self, tallies: Iterable[Floats], since: Floats) -> tuple[Ints, Ints, Floats]:
        """The cut-off, the entity and NaN or a value, for those that are active and exist."""
        subjects, values = [], []
        for cutoff, (recent, counts, totals) in zip(self.cutoffs, tallies, strict=True):
            subjects.append(rows := np.flatnonzero((recent > 0) & ~(since > cutoff)))
            by = np.where(counts[rows], counts[rows], np.nan) if self.kind == "mean" else 1
            values.append(totals[rows] / by)
        places = np.repeat(np.arange(len(subjects)), list(map(len, subjects)))
        return places, np.concatenate(subjects), np.concatenate(values)

    def labels(self, values: Floats) -> pa.Array:
        if self.kind in OF_A_COLUMN:
            return pa.array(values)
        counts = values.astype(np.int64)
        if self.kind == "count":
            return pa.array(counts)
        return pa.array(((counts == 0) == (self.kind == "none")).astype(np.int64))


class Labeller(Protocol):
    """Entities with a log of their events, in memory or beyond it."""

    max_labels: int

    def outline(self) -> Outline: ...

    def has_undated_entities(self) -> bool: ...

    def labelled(self, question: Question, schema: Schema) -> tuple[int, Database]:
        """How many are asked about, and the database with the one table of `schema` added."""


@dataclass(eq=False)
class WholeLabeller:
    db: Database
    entity: str
    log: Log
    activity: Log
    max_labels = 100_000_000

    def outline(self) -> Outline:
        events = self.log.events
        undated = int(np.isnan(events.times[events.owners >= 0]).sum())
        return Outline(self.log.table, self.log.style, events.sorted_times, undated)

    def has_undated_entities(self) -> bool:
        return bool(np.isneginf(first_times(self.db, self.entity)).any())

    def labelled(self, question: Question, schema: Schema) -> tuple[int, Database]:
        since = first_times(self.db, self.entity)
        tallies = question.tallies(self.log.events, self.activity.events, len(since))
        places, subjects, values = question.answers(tallies, since)
        kept = ~np.isnan(values)
        answers = [(schema.target_ref.column, question.labels(values[kept]))]
        cutoffs = question.cutoffs[places[kept]]
        return len(values), with_questions(self.db, schema, subjects[kept], cutoffs, answers)
