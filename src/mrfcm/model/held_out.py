"""The entities of new data: which a model was trained on, and whose outcomes have matured."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from msgspec import structs

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.cells.dates import DAY
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.hashing import Hashes
from mrfcm.errors import DataError, InputError, SettingError, setting
from mrfcm.evaluation.population import Histograms, histograms, read_entities
from mrfcm.evaluation.segments import SegmentColumn
from mrfcm.large.backtest import LargeEntities
from mrfcm.large.database import LargeDatabase
from mrfcm.levels.examples import Examples
from mrfcm.levels.levels import Levels
from mrfcm.levels.losses import Label
from mrfcm.memory import MemoryLike
from mrfcm.model.model import Model
from mrfcm.model.provenance import (
    MAX_IN_HISTOGRAMS,
    Members,
    identities,
    naming_columns,
    provenance,
    row_hashes,
)
from mrfcm.tables import date_names
from mrfcm.tables.database import Database
from mrfcm.tables.durations import Span, read_moment
from mrfcm.tables.encoded import Categories
from mrfcm.tables.encoding import encode_target, read_times, same_class
from mrfcm.tables.raw import RawTable
from mrfcm.tables.schema import Schema, TableSchema, as_names
from mrfcm.tables.sources.open import own_schema
from mrfcm.tables.time.cutoffs import made_on
from mrfcm.tables.time.dates import NEVER, lags, time_format
from mrfcm.tables.time.feeds import HOUR, Hours, ReadHours, check_feeds, hours_in, hours_of

CELLS_AT_ONCE = 20_000_000
# Of a table's hours, at most this share are strays: those far later than the rest.
STRAY_SHARE, MIN_HOURS = 0.01, 20
STRAY_PAUSES, STRAY_SPAN = 10, 0.05
_TRUTHS = {"true": "1", "false": "0"}


@dataclass(frozen=True, eq=False)
class WholeEntities:
    """The same as `LargeEntities`, for tables in memory."""

    db: Database
    one_in = 1

    def cells(self, columns: Collection[str]) -> RawTable:
        return self.db.raw(self.db.target_table)

    def hours(self, table: str, column: str) -> Hours:
        return hours_in(self.db, table, column)

    def segments(self, by: SegmentColumn) -> Categories:
        return by.of_entities(self.db)

    def read(self, levels: Levels, places: Ints) -> Iterator[tuple[Ints, Floats, Floats]]:
        size = CELLS_AT_ONCE // (1 + sum(low.width for low in levels.low))
        for at in np.array_split(np.arange(len(places)), len(places) // size + 1):
            yield at, *read_entities(levels, Graph.of(self.db), places[at])


@dataclass(frozen=True, eq=False)
class Training:
    """What is known of the entities that a model was trained on."""

    last: float | None  # cut-off
    members: Members | None
    histograms: Histograms | None


@dataclass(frozen=True, eq=False)
class NewData:
    """A source as one model reads it. Arrays have a place for each entity that is held."""

    model: Model
    entities: WholeEntities | LargeEntities
    raw: RawTable
    hours: ReadHours
    cutoffs: Floats | None

    @classmethod
    def open(
        cls, model: Model, source: Any, at: object, memory: MemoryLike, complete: bool
    ) -> "NewData":
        schema, at = model.schema, _common_cutoff(model.schema, source, at)
        moment = None if at is None else read_moment(at, time_format(schema), setting("at"))
        dated = schema if at is None else structs.replace(schema, cutoff=str(at))
        db = Database.open(source, dated, memory=memory)
        entities = LargeEntities(db) if isinstance(db, LargeDatabase) else WholeEntities(db)
        name, column = db.target_ref
        section, hours = db.schema.tables[name], cache(entities.hours)
        raw = entities.cells(
            {column, *_identifying(section), *(section.dates or ()), *section.known_dates}
        )
        if model.feeds:
            check_feeds(model.feeds, schema, hours, raw.size, moment, complete, may_move=False)
        cutoffs = None
        if section.time_column:
            cutoffs = read_times(name, section.time_column, raw, section).values
        elif dated.cutoff:
            cutoffs = np.full(raw.size, read_moment(dated.cutoff, time_format(schema), "cutoff"))
        return cls(model, entities, raw, hours, cutoffs)

    @property
    def db(self) -> Database:
        return self.entities.db

    @property
    def section(self) -> TableSchema:
        return self.db.schema.tables[self.db.target_table]

    @property
    def places(self) -> Ints:
        """Each entity's row, as `entities` counts them."""
        return np.arange(self.raw.size) if self.db.is_whole else self.raw.places

    @property
    def horizon(self) -> Span | None:
        horizon = self.model.schema.horizon
        return Span.of(horizon, setting("horizon")) if horizon else None

    @property
    def repeats_subjects(self) -> bool:
        """Whether one subject is asked about at several cut-offs."""
        return bool(self.section.subject_key) or self.section.time_column in self.section.key

    def identities(self) -> Hashes:
        return identities(self.db.target_table, self.raw, self.section)

    def examples(self, more: Collection[Label]) -> Examples:
        """Every entity, with NaN for no label. The model's classes come first, and then `more`."""
        (name, column), model, size = self.db.target_ref, self.model, self.raw.size
        classes, labels = list(model.classes), np.full(size, np.nan)
        for each in more:
            class_place(str(each), classes)
        if column in self.raw.columns:
            found = encode_target(name, column, self.raw, self.section, model.task).values
            if isinstance(found, Categories):
                places = [class_place(label, classes) for label in found.labels]
                labels = np.array([*places, np.nan])[found.codes]
            else:
                labels = found.values
        if model.task == "binary" and len(classes) > 2:
            raise DataError(
                f"{name}.{column}: {classes[2]!r} is neither of the model's classes, "
                f"{classes[0]!r} and {classes[1]!r}. Write the outcomes as they were in training."
            )
        return Examples(column, model.task, tuple(classes), np.arange(size), labels, np.ones(size))

    def too_new(self) -> Bools:
        """Under one cut-off for all, the entities that did not exist by then."""
        db, name = self.db, self.db.target_table
        if self.cutoffs is not None and db.schema.cutoff:
            column = made_on(db.preview() if isinstance(db, LargeDatabase) else db, name)
            if column in (self.section.dates or ()):
                return (
                    lags(read_times(name, column, self.raw, self.section).values, self.cutoffs) > 0
                )
        return np.zeros(self.raw.size, bool)

    def end(self, stated: object) -> float | None:
        """The moment until which the data is complete: that of its latest row, unless stated."""
        schema, name = self.db.schema, self.db.target_table
        if self.cutoffs is None:
            if stated is not None:
                raise SettingError(f"{setting('end')} needs a model with cut-offs.")
            return None
        if stated is not None:
            return _closing(np.array([read_moment(stated, time_format(schema), setting("end"))]))
        # A calendar runs into the future, and so may a table of bare cut-offs.
        asks = self.section.subject_key is not None
        dated = [
            self.hours(each, table.time_column).starts
            for each, table in schema.tables.items()
            if table.time_column
            and not date_names.is_calendar(each)
            and not (asks and each == name)
        ]
        dated += [] if (known := self._known()) is None else [hours_of(known).starts]
        dated = [each for each in dated if len(each)] or [hours_of(self.cutoffs).starts]
        return max((_closing(_without_strays(each)) for each in dated if len(each)), default=None)

    def matured(self, end: float | None) -> Bools:
        """All of a horizon must pass, because the first outcomes in are the quick ones."""
        found = np.ones(self.raw.size, bool)
        if self.cutoffs is None or end is None:
            return found
        known = self._known()
        if self.horizon is not None:
            found = self.horizon.added(np.nan_to_num(self.cutoffs)) <= end
            return found if known is None else found & ~((known >= end) & (known < NEVER))
        return found if known is None else known < end

    @property
    def dates_outcomes(self) -> bool:
        return self._known() is not None

    def _known(self) -> Floats | None:
        name, column = self.db.target_ref
        date = (self.section.known or {}).get(column)
        if not isinstance(date, str) or date == self.section.time or date not in self.raw.columns:
            return None
        return read_times(name, date, self.raw, self.section).values

    def training(self, trained_on: Any) -> Training:
        """From the model's own record, or else from its training data, or its evaluation."""
        model, made = self.model, self.model.provenance
        if made is None and trained_on is not None:
            db = model.open(trained_on)
            examples = Examples.of(db, event=model.event)
            if len(examples) < model.trained_on:
                raise DataError(
                    f"The model was trained on {model.trained_on:,} entities, and "
                    f"{setting('trained_on')} has {len(examples):,} with a label. Give all the "
                    "data that it was fitted to."
                )
            made = provenance(db, row_hashes(db), examples, model.levels)
        if made is not None:
            return Training(made.period[1] if made.period else None, made.members, made.histograms)
        last = _last_evaluated(model)
        if last is None or self.cutoffs is None:
            raise DataError(
                "This model was saved without a record of the entities that it was trained on, so "
                f"none can be taken as held out. Give {setting('trained_on', 'SOURCE')} with the "
                "data that it was fitted to, or fit it again."
            )
        # Unless the source holds that period whole, there is nothing to compare new entities with.
        then = np.flatnonzero(self.cutoffs <= last)
        if not self.db.is_whole or len(then) < model.trained_on:
            return Training(last, None, None)
        some = np.random.default_rng(0).permutation(then)[:MAX_IN_HISTOGRAMS]
        return Training(last, None, histograms(model.levels, Graph.of(self.db), np.sort(some)))

    def seen(self, training: Training) -> Bools:
        """Those trained on, and the same subjects while a trained outcome's horizon still runs."""
        last, members = training.last, training.members
        if self.cutoffs is None or last is None:
            return (
                np.ones(self.raw.size, bool)
                if members is None
                else members.holds(self.identities())
            )
        within = self.cutoffs <= last
        if self.horizon is not None and (members is not None or self.repeats_subjects):
            within |= self.cutoffs < self.horizon.added(last)
        if members is None:
            return within
        own, labels = self.identities(), self.examples(()).labels
        held = members.holds(own)
        # The very outcomes of training are not made new by another cut-off.
        return held if members.had(own[held], labels[held]) else held & within


def _common_cutoff(schema: Schema, source: Any, at: object) -> object:
    """A model of one cut-off is tested at another: that given, or that of the new data's schema."""
    if not schema.cutoff:
        if at is not None:
            raise SettingError(
                f"{setting('at')} is for a model that was fitted with one cut-off for all. "
                "An outcome belongs to its own entity's cut-off."
            )
        return None
    if at is None:
        at = (source.schema if isinstance(source, Database) else own_schema(source)).cutoff
    return at


def _identifying(section: TableSchema) -> set[str]:
    named = {*section.key, *naming_columns(section), *as_names(section.time_column)}
    if naming_columns(section):
        return named
    return {
        *named,
        *section.inputs,
        *(c for key in section.foreign_keys or () for c in key.columns),
    }


def class_place(label: str, classes: list[Label]) -> float:
    """A class that is not among `classes` is added to them."""
    for spell in str, _loosely:
        matches = [same_class(spell(label), spell(str(each))) for each in classes]
        if 1.0 in matches:
            return matches.index(1.0)
    if np.isnan(matches).all():
        return np.nan
    classes.append(label)
    return len(classes) - 1


def _loosely(label: str) -> str:
    return _TRUTHS.get(label.casefold(), label.casefold()).removesuffix(".0")


def _without_strays(hours: Floats) -> Floats:
    """One mistyped year must not make every outcome look mature."""
    if len(hours) < MIN_HOURS:
        return hours
    few = int(np.ceil(STRAY_SHARE * len(hours)))
    usual = hours[few:-few]
    longest = max(STRAY_PAUSES * float(np.diff(usual).mean()), STRAY_SPAN * float(np.ptp(usual)))
    breaks = np.flatnonzero(np.diff(hours[-few - 1 :]) > longest)
    return hours[: len(hours) - few + breaks[0]] if len(breaks) else hours


def _closing(moments: Floats) -> float:
    """The end of the last day or, where there are times of day, of the last hour."""
    return float(moments[-1] // HOUR * HOUR + (HOUR if (moments % DAY).any() else DAY))


def _last_evaluated(model: Model) -> float | None:
    """An evaluation by time ends at the last cut-off, unless it may have been by another date."""
    evaluation, section = model.evaluation, model.schema.tables[model.schema.target_ref.table]
    if not (evaluation and evaluation.split == "time" and evaluation.folds):
        return None
    if section.dates != (section.time_column,):
        return None
    try:
        last = evaluation.folds[-1].name.split(" to ")[-1]
        return read_moment(last, time_format(model.schema), "period") + 0.5  # It was rounded.
    except InputError:
        return None
