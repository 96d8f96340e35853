"""A table's dates, and how they lie against the entities' cut-offs and the rows that follow."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.cells.dates import DAY, YEAR
from mrfcm.compiled import kernel, read_only
from mrfcm.errors import setting
from mrfcm.tables import date_names
from mrfcm.tables.database import Database, times_of
from mrfcm.tables.durations import read_moment
from mrfcm.tables.encoded import Link, Times
from mrfcm.tables.gather import take_floats
from mrfcm.tables.roles import role_of
from mrfcm.tables.schema import Schema
from mrfcm.tables.schema_edits import connected

SLIPS = 0.05  # A smaller share of rows on the wrong side of a date may be mistakes in the data.
# A parent with more entities than this, on average, has rows that are no one entity's own.
MAX_SHARING = 3
MAX_COMPARED = 20_000
NEVER = 200 * YEAR  # after 1970. A later date, such as 9999-12-31, stands for "not yet".


def time_format(schema: Schema) -> str | None:
    """How a cut-off is written: as the entities' time is, or in plain numbers if all times are."""
    styles = {
        name: table.format_of(table.time_column or "") for name, table in schema.tables.items()
    }
    return "days" if "days" in styles.values() else styles[schema.target_ref.table]


def cutoffs_of(db: Database) -> Floats | None:
    """Each entity's cut-off, its own or the common one. An empty one is NaN."""
    own = times_of(db, db.target_table)
    if own is not None or not db.schema.cutoff:
        return own
    moment = read_moment(db.schema.cutoff, time_format(db.schema), setting("cutoff"))
    return np.full(db.tables[db.target_table].size, moment)


def input_dates(db: Database, name: str) -> dict[str, Floats]:
    columns = db.tables[name].columns if db.schema.tables[name].dates else {}
    return _filled({n: c.values for n, c in columns.items() if isinstance(c, Times)})


def ignored_dates(db: Database, name: str) -> dict[str, Floats]:
    """To ignore a date does not stop it from dating rows, or the values that are set with it."""
    section, raw = db.schema.tables[name], db.raw(name)
    found = {}
    for column in section.ignore or ():
        if column in raw.columns and not date_names.is_birth(column):
            cells = raw.columns[column].without(section.missing_in(column))
            if role_of(column, cells) == "dates":
                parsed = cells.times(section.format_of(column))
                if parsed.failed is None and parsed.doubt is None:
                    found[column] = parsed.values
    return _filled(found)


def _filled(dates: dict[str, Floats]) -> dict[str, Floats]:
    return {column: values for column, values in dates.items() if not np.isnan(values).all()}


def possible_times(db: Database, name: str) -> dict[str, Floats]:
    """The dates that could be a table's time, which a birth cannot."""
    kept = {c: v for c, v in input_dates(db, name).items() if not date_names.is_birth(c)}
    is_settled = db.schema.tables[name].time is not None
    if is_settled or any(date_names.dates_the_row(name, c) for c in kept):
        return kept
    ignored = {c: v for c, v in ignored_dates(db, name).items() if date_names.may_reveal(c)}
    events = {c: v for c, v in ignored.items() if date_names.dates_an_event(name, c)}
    return events or kept or {c: v for c, v in ignored.items() if is_complete(v)}


def is_complete(dates: Floats) -> bool:
    """Whether every row has the date, but for slips."""
    return share(~(dates < NEVER)) <= SLIPS / 5


def share(flags: Bools) -> float:
    return float(flags.mean()) if len(flags) else 0.0


def lags(dates: Floats, since: Floats) -> Floats:
    """The time from one date to another. A date without a time of day ties with all that day."""
    if not all((each[:1000] % DAY > 0).any() for each in (dates, since)):
        in_days = all(np.nanmax(np.abs(each), initial=0) >= DAY for each in (dates, since))
        if in_days:
            return np.asarray((np.floor(dates / DAY) - np.floor(since / DAY)) * DAY)
    return dates - since


def of_parents(link: Link, values: Floats) -> Floats:
    return take_floats(values, link.parent_rows)


def latest_of_children(link: Link, values: Floats, size: int) -> Floats:
    latest = np.full(size + 2, np.nan)
    np.fmax.at(latest, link.parent_rows, values)
    return latest[:size]


def share_before(db: Database, name: str, dates: Floats) -> float | None:
    """The share of the dated rows below a table that precede a date of their parent's."""
    before = compared = 0
    for link in db.links:
        if link.parent == name and (times := event_times(db, link.child)) is not None:
            gaps = lags(times, of_parents(link, dates))
            before += int((gaps < 0).sum())
            compared += int((~np.isnan(gaps)).sum())
    return before / compared if compared else None


def event_times(db: Database, name: str) -> Floats | None:
    """A table's times, unless it is a table of cut-offs, whose rows are questions and no events."""
    return None if db.schema.holds_target(name) and asks_about_subjects(db) else times_of(db, name)


def asks_about_subjects(db: Database) -> bool:
    """Whether each entity is one subject at one cut-off, as in the table that `label` makes."""
    section = db.schema.tables[db.target_table]
    links = [link for link in db.links if link.child == db.target_table]
    if section.subject_key or len(links) != 1 or not date_names.is_cutoff(str(section.time)):
        return section.subject_key is not None
    pairs = (links[0].parent_rows + 1j * np.asarray(times_of(db, db.target_table)))[:MAX_COMPARED]
    return len(np.unique(pairs)) == len(pairs)


def repeats_last_child(link: Link, dates: Floats, times: Floats) -> float:
    """Among parents with children of several times, the share whose date is that of the last."""
    last, first = (sign * latest_of_children(link, sign * times, len(dates)) for sign in (1, -1))
    return share(lags(dates, last)[last > first] == 0)


@dataclass(frozen=True, eq=False)
class Reached:
    """A table on the way out from the entities, with a cut-off for each of its rows."""

    table: str
    earliest: Floats  # of the entities that reach the row
    usual: Floats  # their mean
    is_own: bool  # Its rows belong to one entity, or to the subject that a few ask about.
    is_below: bool  # The way to it has a step down.
    came_by: Link | None


def reach(db: Database, cutoffs: Floats) -> dict[str, Reached]:
    """Carry the cut-offs along the links: by an entity's own rows, where there is such a way."""
    name = db.target_table
    found: dict[str, Reached] = {}
    frontier = [Reached(name, cutoffs, cutoffs, True, False, None)]
    while frontier:
        frontier.remove(at := max(frontier, key=lambda each: (each.is_own, not each.is_below)))
        if at.table in found:
            continue
        found[at.table] = at
        for link in db.links:
            if link.parent == at.table and link.child not in found:
                usual = of_parents(link, at.usual)
                earliest = usual if at.earliest is at.usual else of_parents(link, at.earliest)
                frontier.append(Reached(link.child, earliest, usual, at.is_own, True, link))
            elif link.child == at.table and link.parent not in found:
                frontier.append(_climbed(db, link, at))
    return found


def _climbed(db: Database, link: Link, at: Reached) -> Reached:
    times = read_only(at.usual, float), read_only(at.earliest, float)
    parents, size = read_only(link.parent_rows, np.int32), db.tables[link.parent].size
    counts, usual, earliest = np.zeros(size), np.zeros(size), np.full(size, np.nan)
    _sum_up(parents, *times, counts, usual, earliest)
    usual /= np.where(counts, counts, np.nan)
    is_own = bool(counts.sum() <= MAX_SHARING * np.count_nonzero(counts))
    is_own |= at.came_by is None and asks_about_subjects(db)
    is_own &= at.is_own and not date_names.is_calendar(link.parent)
    return Reached(link.parent, earliest, usual, is_own, at.is_below, link)


@kernel
def _sum_up(
    parents: Ints, usual: Floats, earliest: Floats, counts: Floats, totals: Floats, least: Floats
) -> None:
    """For each parent: its children that have a cut-off, their total, and their earliest."""
    for child, parent in enumerate(parents):
        if parent >= 0 and usual[child] == usual[child]:
            counts[parent] += 1
            totals[parent] += usual[child]
            least[parent] = np.fmin(least[parent], earliest[child])


def related(db: Database, name: str) -> list[str]:
    reached = connected([name], [(link.child, link.parent) for link in db.links])
    return [table for table in db.schema.tables if table in reached]


def tables_below(db: Database, name: str) -> set[str]:
    """The tables that hang from `name` or from an ancestor of it, and are no ancestor."""
    above = _closure({name}, [(link.child, link.parent) for link in db.links])
    return _closure(above, [(link.parent, link.child) for link in db.links]) - above


def _closure(tables: set[str], steps: list[tuple[str, str]]) -> set[str]:
    while more := {far for near, far in steps if near in tables} - tables:
        tables = tables | more
    return tables


def listed(items: Iterable[str], last_word: str = "and") -> str:
    *rest, last = dict.fromkeys(items)
    return f"{', '.join(rest)} {last_word} {last}" if rest else last
