"""Columns that sum up a row's children as of the end of the data, such as a count of orders.

Rows are sorted by a summary of their children. If a column follows it, neighbours agree. An honest
column can do that too, as a shop's size follows its sales; but then it follows the summary at the
cut-off, or that of half of the children, nearly as well.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.tables.database import Database, times_of
from mrfcm.tables.encoded import Categories, Numbers
from mrfcm.tables.gather import take, take_floats
from mrfcm.tables.time.companions import LUCKY_DEVIATIONS, MIN_ASSOCIATION, levels_of, ranks
from mrfcm.tables.time.dates import Reached, event_times, lags, of_parents, share

MIN_PARENTS, MAX_PARENTS, MAX_CHILDREN = 30, 2_000, 50_000
ENOUGH_PARENTS, ENOUGH_CHILDREN = 50 * MIN_PARENTS, 10 * MAX_CHILDREN  # to choose those from
MAX_SUMMED = 16  # columns of one child table
FEW_VALUES = 5
# How much neighbours disagree, as a share of how much any two rows do.
EXACT, CLOSE, LOOSE = 0.01, 0.2, 0.75
CLOSER, SOMEWHAT_CLOSER = 0.3, 0.8  # than by a summary that holds nothing from later


@dataclass(frozen=True, eq=False)
class Children:
    """The rows of `table` below another's, with their values."""

    table: str
    parents: Ints
    times: Floats
    columns: Mapping[str, Floats | Bools]

    def thinned(self, parents: int) -> "Children":
        """Where they are very many, all those of some random parents."""
        if len(self.times) < 2 * ENOUGH_CHILDREN:
            return self
        seen = np.count_nonzero(
            np.bincount(self.parents[:: len(self.times) // ENOUGH_CHILDREN] + 2)
        )
        kept = max(ENOUGH_CHILDREN / len(self.times), ENOUGH_PARENTS / int(seen))
        if kept > 0.5:
            return self
        is_kept = (np.random.default_rng(0).random(parents) < kept).astype(np.int32)
        rows = np.flatnonzero(take(is_kept, self.parents) > 0)
        columns = {name: each[rows] for name, each in self.columns.items()}
        return Children(self.table, self.parents[rows], self.times[rows], columns)


def following_children(db: Database, at: Reached, names: list[str]) -> dict[str, str]:
    """Those of a table's columns that follow rows after the cut-off, each with the reason."""
    found: dict[str, str] = {}
    made = times_of(db, at.table)
    seen = at.usual if made is None else np.maximum(at.usual, made)
    for children in _children(db, at.table) if names else ():
        if sample := _Sample.of(children, seen):
            columns = {name: db.tables[at.table].columns[name] for name in names}
            values = {n: c for n, c in columns.items() if isinstance(c, Numbers | Categories)}
            found = dict(sample.followers(values)) | found
            if at.is_own and db.schema.tables[at.table].time is not False:
                found = dict(sample.filled_in_later(values)) | found
    return found


def _children(db: Database, name: str) -> Iterator[Children]:
    """Dated children, and their own children, as the lines of a customer's orders are."""
    for link in db.links:
        if link.parent != name or link.child == name:
            continue
        times = event_times(db, link.child)
        if times is not None:
            yield Children(link.child, link.parent_rows, times, _numbers(db, link.child))
        for other in db.links:
            if other.parent == link.child and other.child not in (name, link.child):
                below = event_times(db, other.child)
                below = of_parents(other, times) if below is None and times is not None else below
                if below is not None:
                    owners = take(link.parent_rows, other.parent_rows)
                    yield Children(other.child, owners, below, _numbers(db, other.child))
            elif times is None and other.child == link.child and other.parent != name:
                above = event_times(db, other.parent)
                for dated in [] if above is None else [of_parents(other, above)]:
                    yield Children(link.child, link.parent_rows, dated, _numbers(db, link.child))


def _numbers(db: Database, name: str) -> dict[str, Floats | Bools]:
    """What could be added up: numbers, and whether a row is of each of a few kinds."""
    columns = dict(db.tables[name].columns)
    if name == db.target_table and db.target_ref.column in db.column_names(name):
        columns = {db.target.column: db.target.values, **columns}
    found: dict[str, Floats | Bools]
    found = {n: c.values for n, c in columns.items() if isinstance(c, Numbers)}
    for column, each in columns.items():
        if isinstance(each, Categories) and len(each.labels) <= FEW_VALUES:
            for code, label in enumerate(each.labels[: max(MAX_SUMMED - len(found), 0)]):
                found[f"{column} = {label}"] = each.codes == code
    return dict(list(found.items())[:MAX_SUMMED])


@dataclass(frozen=True, eq=False)
class _Sample:
    """Some parents in random order, with all their children in order of time."""

    table: str
    parents: Ints
    owners: Ints  # places among `parents`
    times: Floats
    columns: Mapping[str, Floats]
    is_early: Bools
    has_past: bool  # Otherwise nearly all children follow their parent's cut-off.

    @classmethod
    def of(cls, children: Children, cutoffs: Floats) -> "_Sample | None":
        size, children = len(cutoffs), children.thinned(len(cutoffs))
        waits = lags(children.times, take_floats(cutoffs, children.parents))
        early, late, every = (
            np.bincount(children.parents[side], minlength=size)
            for side in (waits <= 0, waits > 0, ~np.isnan(waits))
        )
        has_past = len(early.nonzero()[0]) >= max(MIN_PARENTS, len(every.nonzero()[0]) / 5)
        parents = np.flatnonzero(early if has_past else every)
        if len(parents) < MIN_PARENTS or not late[parents].any():
            return None
        parents = np.random.default_rng(0).permutation(parents)[:MAX_PARENTS]
        affordable = int(np.searchsorted(every[parents].cumsum(), MAX_CHILDREN))
        parents = parents[: max(affordable, 10 * MIN_PARENTS)]
        places = np.full(size + 2, -1)
        places[parents] = np.arange(len(parents))
        rows = np.flatnonzero((places[children.parents] >= 0) & ~np.isnan(waits))
        rows = rows[np.argsort(children.times[rows], kind="stable")]
        columns = {
            name: np.nan_to_num(each[rows].astype(float)) for name, each in children.columns.items()
        }
        owners, times = places[children.parents[rows]], children.times[rows]
        return cls(children.table, parents, owners, times, columns, waits[rows] <= 0, has_past)

    def _total(self, rows: Bools, values: Floats | None = None) -> Floats:
        weights = rows if values is None else rows * values
        return np.bincount(self.owners, weights, len(self.parents)).astype(float)

    def _last(self, rows: Bools, values: Floats) -> Floats:
        places = np.full(len(self.parents), -1)
        np.maximum.at(places, self.owners[rows], np.flatnonzero(rows))
        return np.where(places < 0, -np.inf, values[places])

    def _highest(self, rows: Bools, values: Floats) -> Floats:
        highest = np.full(len(self.parents), -np.inf)
        np.maximum.at(highest, self.owners[rows], values[rows])
        return highest

    def _summaries(self, rows: Bools) -> Iterator[tuple[str, Floats]]:
        count = self._total(rows)
        yield f"the number of {self.table}", count
        for name, values in self.columns.items():
            total, column = self._total(rows, values), f"{self.table}.{name}"
            yield f"the total of {column}", total
            yield f"the mean of {column}", total / np.maximum(count, 1)
            yield f"the highest {column}", self._highest(rows, values)
            yield f"the last {column}", self._last(rows, values)

    def followers(self, columns: Mapping[str, Numbers | Categories]) -> Iterator[tuple[str, str]]:
        compared = _Compared.of(columns, self.parents)
        everything = np.ones(len(self.times), bool)
        half = np.random.default_rng(0).random(len(self.times)) < 0.5
        about, at_end = zip(*self._summaries(everything), strict=True)
        errors = np.array([compared.errors(each) for each in at_end])
        limit = CLOSE if self.has_past else EXACT
        best, flagged = errors.min(axis=0), set()
        if (best <= limit).any():
            honest = (each for rows in (self.is_early, half) for _, each in self._summaries(rows))
            rivals = np.min([compared.errors(each) for each in honest], axis=0)
            for at in np.flatnonzero((best <= limit) & (best < CLOSER * rivals)):
                flagged.add(at)
                yield compared.names[at], f"follows {about[errors[:, at].argmin()]} as of today"
        last = self._last(everything, self.times)
        first = -self._highest(everything, -self.times)
        error = compared.errors(last)
        rivals = np.minimum(*map(compared.errors, (first, self._last(self.is_early, self.times))))
        for at in np.flatnonzero((error <= LOOSE) & (error < SOMEWHAT_CLOSER * rivals)):
            name = compared.names[at]
            is_close = error[at] <= limit and error[at] < CLOSER * rivals[at]
            if at not in flagged and (is_close or self._marks_the_living(columns[name], last)):
                yield name, f"follows the date of the last of {self.table} as of today"

    def _marks_the_living(self, column: Numbers | Categories, last: Floats) -> bool:
        """Whether a value that most of the lately active hold is unknown among the long silent."""
        levels = levels_of(column, self.parents)[np.argsort(last, kind="stable")]
        quarter = len(levels) // 4
        lately = np.bincount(levels[-quarter:])
        is_usual = self.has_past and lately.max() >= quarter / 2
        return is_usual and share(levels[:quarter] == lately.argmax()) <= 2 * EXACT

    def filled_in_later(
        self, columns: Mapping[str, Numbers | Categories]
    ) -> Iterator[tuple[str, str]]:
        """Those who keep coming back have more chances to give a detail, such as their income."""
        later = ranks(self._total(~self.is_early))
        for name, column in columns.items() if self.has_past and np.ptp(later) else ():
            is_filled = levels_of(column, self.parents) > 0
            if MIN_PARENTS <= is_filled.sum() <= len(is_filled) - MIN_PARENTS:
                by_luck = LUCKY_DEVIATIONS / np.sqrt(len(later))
                if np.corrcoef(is_filled, later)[0, 1] > max(by_luck, MIN_ASSOCIATION):
                    yield name, f"is filled in more often where more {self.table} came later"


@dataclass(frozen=True, eq=False)
class _Compared:
    """Columns as a row each: categories by their codes, and numbers by their ranks."""

    names: list[str]
    values: Floats
    are_categories: Bools
    usual: Floats  # how much any two rows disagree

    @classmethod
    def of(cls, columns: Mapping[str, Numbers | Categories], rows: Ints) -> "_Compared":
        values: list[Floats] = []
        usual: list[float] = []
        for column in columns.values():
            if isinstance(column, Categories):
                values.append(column.codes[rows].astype(float))
                shares = np.bincount(column.codes[rows] + 1) / len(rows)
                usual.append(float(1 - shares @ shares))
            else:
                values.append(ranks(np.nan_to_num(column.values[rows], nan=-np.inf)))
                usual.append(float(2 * values[-1].var()))
            # A value that only a few rows lack can match anything by luck.
            if len(rows) - np.unique(values[-1], return_counts=True)[1].max() < MIN_PARENTS / 3:
                usual[-1] = 0
        kinds = np.array([isinstance(column, Categories) for column in columns.values()])
        return cls(list(columns), np.array(values), kinds, np.array(usual))

    def errors(self, summary: Floats) -> Floats:
        steps = np.diff(self.values[:, np.argsort(summary, kind="stable")], axis=1) ** 2
        steps[self.are_categories] = steps[self.are_categories] > 0
        errors = np.ones(len(steps))
        np.divide(steps.mean(axis=1), self.usual, out=errors, where=self.usual > 0)
        return errors
