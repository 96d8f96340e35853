"""The cut-offs whose horizons the events cover in full."""

from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.cells.times import DAY
from mrfcm.errors import DataError, SettingError
from mrfcm.progress import notes
from mrfcm.tables.columns import numbers_of, time_style, times_of
from mrfcm.tables.database import Database
from mrfcm.tables.events import Events
from mrfcm.tables.spans import Span, read_moment, show_moment

MOST_CUTOFFS = 10_000
STRAY_SHARE = 0.01


@dataclass(frozen=True)
class Calendar:
    events: Events
    horizon: Span
    start: float | None  # the first cut-off, if the user gave one
    end: float  # the events are complete until this

    @classmethod
    def covering(cls, events: Events, horizon: Span, start: object, end: object) -> "Calendar":
        """Without `end`, the data is taken to be complete until its last event."""
        times, style = events.sorted_times, events.style
        if not len(times):
            raise DataError(f"No row of {events.table} has both a time and an entity.")
        if undated := int(np.isnan(events.times[events.owners >= 0]).sum()):
            notes.warning(f"{events.table}: rows without a time count for no label: {undated:,}.")
        few = int(np.ceil(STRAY_SHARE * (len(times) - 1) / 2))
        early, late = times[few], times[-1 - few]
        reach = max(late - early, 2 * horizon.length)
        if start is None and early - times[0] > reach:
            raise _stray(events, times[0], "before", "--start")
        if end is None and times[-1] - late > reach:
            raise _stray(events, times[-1], "after", "--end")
        first = None if start is None else read_moment(start, style, "--start")
        last = times[-1] if end is None else read_moment(end, style, "--end")
        if last > horizon.added(times[-1]):
            raise SettingError(
                f"--end is more than a horizon after the last row of {events.table}, "
                f"{show_moment(times[-1], style)}, so some windows would hold no data."
            )
        return cls(events, horizon, first, float(last))

    def cutoffs(self, every: Span) -> Floats:
        """Count forward from `start`, or else back from the latest that the data allows."""
        first = self.events.sorted_times[0]
        origin = self._latest(every) if self.start is None else self.start
        length = origin - first if self.start is None else self.end - origin
        if not every.length or length / every.length > MOST_CUTOFFS:
            raise SettingError(
                f"--every {every.text} gives over {MOST_CUTOFFS:,} cut-offs. Give a longer one."
            )
        steps = np.arange(length / every.length + 2)
        cutoffs = every.added(np.array([origin]), -steps[::-1] if self.start is None else steps)
        cutoffs = cutoffs[(cutoffs > first) & (self.horizon.added(cutoffs) <= self.end)]
        if not len(cutoffs):
            since, until = (show_moment(each, self.events.style) for each in (first, self.end))
            raise DataError(
                f"{self.events.table} runs from {since} to {until}, which leaves no cut-off with "
                f"rows before it and {self.horizon.text} after it. Give a shorter horizon"
                f"{'' if self.start is None else ', or another --start'}."
            )
        return np.asarray(cutoffs)

    def _latest(self, every: Span) -> float:
        """On a round time: the first of a month, midnight, or a multiple of a shorter step."""
        latest = float(self.horizon.added(self.end, -1))
        if every.months:
            return float(
                np.datetime64(int(latest), "s").astype("M8[M]").astype("M8[s]").astype(int)
            )
        return latest - latest % (min(every.seconds, DAY) or DAY)


def _stray(events: Events, moment: float, side: str, option: str) -> DataError:
    return DataError(
        f"{events.table} has a row dated {show_moment(moment, events.style)}, long {side} the "
        f"rest, so it is unclear what time the data covers. Correct it, or give {option} DATE."
    )


def by_cutoff(db: Database) -> list[tuple[str, int, float]]:
    """Each cut-off of a table that `label` made, with the number of its labels and their total."""
    name = db.target_table
    cutoffs, places = np.unique(np.asarray(times_of(db, name)), return_inverse=True)
    totals = np.bincount(places, numbers_of(db, name, db.target.column))
    shown = (show_moment(cutoff, time_style(db, name)) for cutoff in cutoffs)
    return list(zip(shown, np.bincount(places).tolist(), totals.tolist(), strict=True))
