"""Part the entities by a column or by period, and score each part."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.cells.dates import DAY
from mrfcm.dimensions.hashing import scramble
from mrfcm.dimensions.wording import number
from mrfcm.errors import DataError, SettingError, UnknownNameError, setting
from mrfcm.evaluation.decisions import predicted_values
from mrfcm.evaluation.metrics import Figures, estimates, resample, scorer
from mrfcm.evaluation.results import Segment
from mrfcm.levels.examples import Examples
from mrfcm.tables.database import Database
from mrfcm.tables.durations import show_moment
from mrfcm.tables.encoded import MIN_SHARING, Categories
from mrfcm.tables.encoding import read_numbers, read_times
from mrfcm.tables.gather import take
from mrfcm.tables.names import ColumnRef, match
from mrfcm.tables.raw import RawTable
from mrfcm.tables.schema import Names, TableSchema
from mrfcm.tables.schema_edits import parent_of

MAX_SEGMENTS, MAX_PERIODS, BANDS = 30, 12, 5
# A number with more values than this is cut into bands.
MAX_NUMBERS = 12
MAX_RESAMPLED = 50_000
OTHERS, EMPTY = "(others)", "(empty)"

Climb = tuple[tuple[str, Names], ...]  # each foreign key on the way, as its table and columns


@dataclass(frozen=True)
class SegmentColumn:
    """A column of the entities' table, or of a table that its foreign keys lead up to."""

    ref: ColumnRef
    climb: Climb

    @classmethod
    def find(cls, db: Database, name: str) -> "SegmentColumn":
        """A bare name is that of the nearest table that has it."""
        if not isinstance(name, str):
            raise SettingError(f"{setting('by')} names one column, unlike {name!r}.")
        columns = {table: db.column_names(table) for table in db.schema.tables}
        climbs: dict[str, Climb] = {db.target_table: ()}
        for table in (waiting := [db.target_table]):
            for key in db.schema.tables[table].foreign_keys or ():
                if (parent := parent_of(key, columns)[0]) not in climbs:
                    climbs[parent] = (*climbs[table], (table, key.columns))
                    waiting.append(parent)
        bare = (ColumnRef(t, c) for t in climbs if (c := match(name, columns[t])))
        ref = next(bare, None) or (db.split_name(name) if "." in name else None)
        if ref is None:
            known = dict.fromkeys(column for table in climbs for column in columns[table])
            raise UnknownNameError.among("column", name, known, f"{' or '.join(climbs)}")
        if ref.table not in climbs or ref == db.target_ref:
            what = "is the target" if ref == db.target_ref else "has no one value for an entity"
            raise SettingError(
                f"{ref} {what}, so it cannot mark segments. Give {setting('by')} another column of "
                f"{' or '.join(climbs)}."
            )
        return cls(ref, climbs[ref.table])

    def of_entities(self, db: Database) -> Categories:
        rows: Ints = np.arange(db.raw(db.target_table).size)
        for step in self.climb:
            link = next(each for each in db.links if (each.child, each.columns) == step)
            rows = take(link.parent_rows, rows)
        return self.parts(db.raw(self.ref.table), db.schema.tables[self.ref.table], rows)

    def parts(self, raw: RawTable, section: TableSchema, rows: Ints) -> Categories:
        """The segment of some of the column's rows. Dates give periods, and amounts bands."""
        table, column = self.ref
        cells = raw.columns[column].without(section.missing_in(column))
        is_code = column in (*(section.categorical or ()), *section.key) or any(
            column in key.columns for key in section.foreign_keys or ()
        )
        if column in (section.dates or ()) or cells.kind == "time":
            times = read_times(table, column, raw, section).on_the_clock
            found = periods(_at(times, rows), section.format_of(column))
        elif not is_code and cells.holds_numbers:
            found = _bands(_at(read_numbers(table, column, raw, section).values, rows))
        else:
            found = Categories(take(cells.categories.codes, rows), cells.categories.labels)
        if len(rows) and (found.codes < 0).all():
            raise DataError(f"{self.ref} is empty for every entity. Give another {setting('by')}.")
        return found


def _at(values: Floats, rows: Ints) -> Floats:
    return np.append(values, np.nan)[np.maximum(rows, -1)]


def _coded(values: Floats, starts: Floats, labels: Sequence[str]) -> Categories:
    codes = np.searchsorted(starts, values, side="right") - 1
    return Categories(np.where(np.isnan(values), -1, codes), labels)


def _bands(values: Floats) -> Categories:
    filled = values[~np.isnan(values)]
    if len(distinct := np.unique(filled)) <= MAX_NUMBERS:
        return _coded(values, distinct, [number(each, 12) for each in distinct])
    cuts = np.quantile(filled, np.arange(1, BANDS) / BANDS, method="lower")
    cuts = np.unique(np.maximum(cuts, distinct[1]))
    for digits in range(2, 18):  # as round as leaves the bands about their size
        edges = np.array([float(f"{each:.{digits}g}") for each in cuts])
        if np.abs(edges - cuts).max() <= np.diff(np.r_[distinct[0], cuts]).min() / 10:
            break
    words = [number(each, digits) for each in edges]
    between = (f"{low} to under {high}" for low, high in pairwise(words))
    labels = [f"under {words[0]}", *between, f"{words[-1]} or more"]
    return _coded(values, np.r_[-np.inf, edges], labels)


def periods(times: Floats, style: str | None) -> Categories:
    """A few times are each their own. More fall into days, weeks, months, quarters or years."""
    distinct = np.unique(times[~np.isnan(times)])
    if len(distinct) <= MAX_PERIODS:
        return _coded(times, distinct, [show_moment(each, style) for each in distinct])
    if style == "days":
        return _bands(times / DAY)
    days = np.unique(np.floor(distinct / DAY)).astype(np.int64)
    months = days.astype("M8[D]").astype("M8[M]").astype(np.int64)
    for starts, unit, write in (
        (days, "D", str),
        (days - (days + 3) % 7, "D", "week of {}".format),
        (months, "M", str),
        (months - months % 3, "M", _quarter),
        (months // 12, "Y", str),
    ):
        dates = np.unique(starts).astype(f"M8[{unit}]")
        labels = [write(each) for each in dates]
        if len(dates) <= MAX_PERIODS:
            break
    return _coded(times, dates.astype("M8[s]").astype(float), labels)


def _quarter(month: object) -> str:
    year, first = str(month).rsplit("-", 1)
    return f"{year} Q{int(first) // 3 + 1}"


def subjects_of(db: Database, entities: Ints) -> Ints | None:
    """Whom each entity asks about, where it is a row of a table of cut-offs."""
    key = db.schema.tables[db.target_table].subject_key
    links = (each for each in db.links if each.child == db.target_table)
    return next(links).parent_rows[entities].astype(np.int64) if key else None


def pooled(parts: Categories, subjects: Ints | None) -> Categories:
    """Name the empty ones, and join the segments that are so small that they could name someone."""
    labels = [*parts.labels, EMPTY]
    codes = np.where(parts.codes < 0, len(labels) - 1, parts.codes).astype(np.int64)
    once = codes if subjects is None else np.unique(subjects * len(labels) + codes) % len(labels)
    sizes = np.bincount(once, minlength=len(labels))
    largest = np.argsort(-sizes, kind="stable")[:MAX_SEGMENTS]
    kept = np.sort(largest[sizes[largest] >= MIN_SHARING])
    places = np.full(len(labels), len(kept))
    places[kept] = np.arange(len(kept))
    return Categories(places[codes], [*(labels[at] for at in kept), OTHERS])


def resampled(
    tested: Examples,
    scores: Sequence[Floats],
    clusters: Ints | None,
    seed: int,
    folds: Ints | None = None,
) -> list[Figures]:
    """As `resample`. Of very many entities a part is resampled, and its spread is scaled down."""
    scorers = [scorer(tested, each, folds=folds) for each in scores]
    units = np.arange(len(tested)) if clusters is None else clusters
    luck = scramble(units.astype(np.uint64)) / 2.0**64
    some = np.flatnonzero(luck * len(tested) < MAX_RESAMPLED)
    if len(some) in (0, len(tested)):
        return resample(scorers, tested.weights, clusters, seed)
    part, within = tested.take(some), None if folds is None else folds[some]
    own = [scorer(part, each[some], folds=within) for each in scores]
    scale, found = np.sqrt(len(some) / len(tested)), []
    for score, draws in zip(scorers, resample(own, part.weights, units[some], seed), strict=True):
        moves = {name: np.nan_to_num(each - each[0]) * scale for name, each in draws.items()}
        found.append({n: each + moves[n] for n, each in score(tested.weights[None]).items()})
    return found


def segment(
    name: str,
    tested: Examples,
    scores: Floats,
    clusters: Ints | None,
    seed: int,
    folds: Ints | None = None,
) -> Segment:
    """A part that is too small to hide one entity's outcome gets only its count."""
    if len(tested) < MIN_SHARING:
        return Segment(name, len(tested))
    (figures,) = resampled(tested, [scores], clusters, seed, folds)
    return Segment(name, len(tested), estimates(figures, tested), *means(tested, scores))


def means(tested: Examples, scores: Floats) -> tuple[float | None, float | None]:
    """The observed and the predicted share of events, or mean number."""
    if tested.task == "multiclass":
        return None, None
    both = [tested.labels, predicted_values(tested, scores)]
    observed, predicted = np.average(both, axis=1, weights=tested.weights).tolist()
    return observed, predicted


def segments(
    parts: Categories,
    tested: Examples,
    scores: Floats,
    clusters: Ints | None,
    seed: int,
    folds: Ints | None = None,
) -> tuple[Segment, ...]:
    """`parts` has a code for each example. Those that hold none are left out."""
    found = []
    for code in np.unique(parts.codes[parts.codes >= 0]):
        rows = np.flatnonzero(parts.codes == code)
        own, within = (None if each is None else each[rows] for each in (clusters, folds))
        found.append(
            segment(parts.labels[code], tested.take(rows), scores[rows], own, seed, within)
        )
    return tuple(found)
