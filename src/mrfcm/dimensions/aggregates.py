"""The aggregates: each one's formula and properties, and the kernels that pool bags by them.

Pooling is three steps over one set of statistics. `accumulate` reads walks, `merge` joins the
statistics of a bag that comes in pieces, and `finish` applies the formulas. The table and the
kernels share this file, because Numba's cache notices a change in one file only.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import inlined, kernel, pasted, unsigned

# Rows of an array of statistics, which has a column for each slot. Moments are about the pivot.
STATISTICS = 7
COUNT, TOTAL, LOWEST, HIGHEST, PIVOT, OFFSETS, SQUARES = range(STATISTICS)
NO_WALKS = np.array([0, 0, np.inf, -np.inf, 0, 0, 0])
SMALLEST_SCALE = 1e-100
SPARE_COUNTS = 4  # a power of two
ENTITIES_AT_ONCE = 64  # that are finished together, so that their statistics stay in the cache
LARGEST = 1e38  # that a value or a measure can be, so that it is finite in single precision too
# A sum this small beside its largest term is rounding, whose sign would depend on row order.
ROUNDING = 1e-11


class Statistics(NamedTuple):
    """What a formula knows of the rows that meet a measure's conditions and have its field."""

    rows: float  # their number, or their total weight where weights decay
    share: float  # of the rows that have every field
    filled: float  # the share of the whole bag that has every field
    days: float  # observed: since the bag's first row, or those of its window if fewer
    mean: float  # NaN without rows, as are the rest
    lowest: float
    highest: float
    variance: float


# Each entity's bag size, days observed, decay and origin; each measure's slot and code; the result.
Finishing = tuple[Ints, Floats, Floats, Floats, Ints, Ints, Floats]
Moments = tuple[float, float, float, float, float, float, float]  # the statistics of one slot
Formula = Callable[[Statistics], float]


@dataclass(frozen=True)
class Aggregate:
    """One way to make a number from a bag."""

    name: str  # as stored in model files
    formula: Formula
    # What is accumulated: rows, a field's numbers, or the first row of each of its categories.
    takes: Literal["rows", "numbers", "categories"]
    unit: Literal["count", "share", "rate", "field", "difference"]  # the last: of two values
    phrase: str  # with {field} and {rows}, or {bag} where the table's name may do for them
    sql: str  # the formula again, with each statistic in braces and NULL for NaN
    if_empty: float = np.nan
    monotonic: bool = False  # it never falls when a value rises
    decays: bool = False  # it may take a half-life
    extreme: Callable[[Floats], float] | None = None  # picks the value of the rows behind it
    date_phrase: str = ""  # in place of `phrase`, where the field is a date
    age_phrase: str = ""  # likewise for the days since a date, whose name is then the {field}
    day_phrase: str = ""  # likewise for the day on which a row falls


_TABLE = (
    Aggregate(
        "count",
        lambda s: s.rows,
        takes="rows",
        unit="count",
        phrase="number of {rows}",
        sql="{rows}",
        if_empty=0.0,
        decays=True,
    ),
    Aggregate(
        "share",
        lambda s: s.share,
        takes="rows",
        unit="share",
        phrase="share of {rows}",
        sql="{share}",
        decays=True,
    ),
    Aggregate(
        "filled",
        lambda s: s.filled,
        takes="numbers",
        unit="share",
        phrase="share of {rows} that have {field}",
        sql="{filled}",
    ),
    Aggregate(
        "sum",
        lambda s: s.mean * s.rows if s.rows else 0.0,
        takes="numbers",
        unit="field",
        phrase="total {field} in {bag}",
        sql="COALESCE({mean} * {rows}, 0)",
        if_empty=0.0,
        monotonic=True,
        decays=True,
    ),
    Aggregate(
        "mean",
        lambda s: s.mean,
        takes="numbers",
        unit="field",
        phrase="average {field} in {bag}",
        sql="{mean}",
        monotonic=True,
        decays=True,
    ),
    Aggregate(
        "lowest",
        lambda s: s.lowest,
        takes="numbers",
        unit="field",
        phrase="lowest {field} in {bag}",
        sql="{lowest}",
        monotonic=True,
        extreme=np.min,
        date_phrase="earliest {field} in {bag}",
        age_phrase="days since the latest {field} in {bag}",
    ),
    Aggregate(
        "highest",
        lambda s: s.highest,
        takes="numbers",
        unit="field",
        phrase="highest {field} in {bag}",
        sql="{highest}",
        monotonic=True,
        extreme=np.max,
        date_phrase="latest {field} in {bag}",
        age_phrase="days since the earliest {field} in {bag}",
    ),
    Aggregate(
        "spread",
        lambda s: np.sqrt(s.variance),
        takes="numbers",
        unit="difference",
        phrase="spread of {field} in {bag}",
        sql="SQRT({variance})",
    ),
    Aggregate(
        "rate",
        lambda s: s.rows / s.days,
        takes="rows",
        unit="rate",
        phrase="number of {rows} a day",
        sql="{rows} / {days}",
    ),
    Aggregate(
        "daily",
        lambda s: (s.mean * s.rows if s.rows else 0.0) / s.days,
        takes="numbers",
        unit="field",
        phrase="total {field} a day in {bag}",
        sql="COALESCE({mean} * {rows}, 0) / {days}",
        monotonic=True,
    ),
    Aggregate(
        "gap",
        lambda s: (s.highest - s.lowest) / (s.rows - 1) if s.rows > 1 else np.nan,
        takes="numbers",
        unit="difference",
        phrase="average gap in {field} in {bag}",
        sql="({highest} - {lowest}) / NULLIF({rows} - 1, 0)",
        age_phrase="average days from one {field} to the next in {bag}",
    ),
    Aggregate(
        "distinct_rate",
        lambda s: s.rows / s.days,
        takes="categories",
        unit="rate",
        phrase="number of different {field} values a day in {bag}",
        sql="{rows} / {days}",
        day_phrase="share of days with {rows}",
    ),
    Aggregate(
        "distinct",
        lambda s: s.rows,
        takes="categories",
        unit="count",
        phrase="number of different {field} values in {bag}",
        sql="{rows}",
        day_phrase="number of days with {rows}",
        if_empty=0.0,
    ),
)
AGGREGATES = {each.name: each for each in _TABLE}
CODES = {each.name: code for code, each in enumerate(_TABLE)}
_COUNT, _SHARE = CODES["count"], CODES["share"]


def _dispatcher(aggregates: Sequence[Aggregate]) -> Callable[[int, Statistics], float]:
    """Compile the choice of a formula by its code."""
    formula, code = pasted(aggregates[-1].formula), len(aggregates) - 1
    if not code:
        return pasted(lambda _, statistics: formula(statistics))
    others = _dispatcher(aggregates[:-1])
    return pasted(lambda wanted, s: formula(s) if wanted == code else others(wanted, s))


_apply_formula = _dispatcher(_TABLE)


@pasted
def _statistics(sums: Floats, bags: Floats, e: int, slot: int) -> Statistics:
    present, size, days, decay, origin = bags[0, e], bags[1, e], bags[2, e], bags[3, e], bags[4, e]
    count = sums[e, COUNT, slot]
    mean = lowest = highest = variance = np.nan
    if sums.shape[1] > 1 and count:
        lowest, highest = sums[e, LOWEST, slot], sums[e, HIGHEST, slot]
        mean = sums[e, TOTAL, slot] / count + origin
        if lowest < 0 < highest and abs(mean) < ROUNDING * highest:
            mean = 0.0
        variance = sums[e, SQUARES, slot] / count - (sums[e, OFFSETS, slot] / count) ** 2
        lowest, highest, variance = lowest + origin, highest + origin, max(variance, 0.0)
    return Statistics(
        count * decay, count / present, present / size, days, mean, lowest, highest, variance
    )


@inlined
def _fill(code: int, sums: Floats, bags: Floats, slot: int, out: Floats) -> None:
    for entity in range(len(out)):
        result = _apply_formula(code, _statistics(sums, bags, entity, slot))
        out[entity] = LARGEST * np.sign(result) if abs(result) > LARGEST else result


@inlined
def _clear(sums: Floats, valued: bool) -> None:
    for slot in range(sums.shape[1]):
        sums[COUNT, slot] = 0.0
    for slot in range(sums.shape[1] if valued else 0):
        sums[TOTAL, slot] = sums[OFFSETS, slot] = sums[SQUARES, slot] = 0.0
        sums[LOWEST, slot], sums[HIGHEST, slot] = np.inf, -np.inf


@inlined
def _with_value(moments: Moments, value: float, weight: float) -> Moments:
    count, total, lowest, highest, pivot, offsets, squares = moments
    value = min(max(value, -LARGEST), LARGEST)
    pivot = value if lowest == np.inf else pivot
    return (
        count + weight, total + weight * value, min(lowest, value), max(highest, value), pivot,
        offsets + (value - pivot), squares + (value - pivot) ** 2,
    )  # fmt: skip


@inlined
def _moments(sums: Floats, slot: int) -> Moments:
    return (
        sums[COUNT, slot], sums[TOTAL, slot], sums[LOWEST, slot], sums[HIGHEST, slot],
        sums[PIVOT, slot], sums[OFFSETS, slot], sums[SQUARES, slot],
    )  # fmt: skip


@inlined
def _keep(sums: Floats, slot: int, moments: Moments) -> None:
    for row in range(STATISTICS):
        sums[row, slot] = moments[row]


@inlined
def _add_values(
    sums: Floats, values: Floats, factors: Floats, first: int, end: int, pending: float, last: int
) -> tuple[float, int]:
    """Add walks to slot 0, with its sums in registers. Gives the new `pending` and `last`."""
    moments = _moments(sums, 0)
    for i in range(first, end):
        value = values[unsigned(i)]
        if len(factors):
            pending *= factors[unsigned(i)]
        if value == value:
            if len(factors):
                moments = (moments[0] * pending, moments[1] * pending) + moments[2:]  # noqa: RUF005
            moments, pending, last = _with_value(moments, value, 1.0), 1.0, i
    _keep(sums, 0, moments)
    return pending, last


@inlined
def _add_by_slot(
    sums: Floats, cells: Ints, slot_of_cell: Ints, values: Floats, first: int, end: int, room: Ints
) -> None:
    """Walks that no measure asks for are only counted, which spares them a trip to memory."""
    known = wanted = 0
    for i in range(first, end):
        cell = cells[unsigned(i)]
        takes_part = (cell >= 0) & (values[unsigned(i)] == values[unsigned(i)])
        room[unsigned(wanted)], known = i, known + takes_part
        wanted += takes_part & (slot_of_cell[unsigned(max(cell, 0))] > 0)
    sums[COUNT, 0] += known - wanted
    for at in range(wanted):
        walk = unsigned(room[at])
        slot = unsigned(slot_of_cell[unsigned(cells[walk])])
        _keep(sums, slot, _with_value(_moments(sums, slot), values[walk], 1.0))


@inlined
def _count(
    order: Ints,
    firsts: Ints,
    ends: Ints,
    cells: Ints,
    slot_of_cell: Ints,
    statistics: Floats,
    counts: Ints,
) -> None:
    """Most walks may be of slot 0. They take turns in spare counts, so as not to wait for one."""
    first, position, slots = -1, 0, statistics.shape[2]
    for entity in order:
        if firsts[entity] != first:
            first = position = firsts[entity]
            for slot in range(len(counts)):
                counts[slot] = 0
        for i in range(position, ends[entity] if len(cells) else 0):
            cell = cells[unsigned(i)]
            if cell >= 0:
                slot = slot_of_cell[unsigned(cell)]
                counts[unsigned(slot + (slot == 0) * (slots + (i & SPARE_COUNTS - 1)))] += 1
        position, rest = ends[entity], 0 if len(cells) else ends[entity] - first
        for slot in range(slots):
            statistics[unsigned(entity), COUNT, slot] = counts[slot]
        for spare in range(SPARE_COUNTS):
            rest += counts[unsigned(slots + spare)]
        statistics[unsigned(entity), COUNT, 0] = rest


@inlined
def _decay(sums: Floats, factor: float, valued: bool) -> None:
    for slot in range(sums.shape[1]):
        sums[COUNT, slot] *= factor
        if valued:
            sums[TOTAL, slot] *= factor


@kernel
def accumulate(
    order: Ints,
    firsts: Ints,
    ends: Ints,
    cells: Ints,
    slot_of_cell: Ints,
    values: Floats,
    decay_factors: Floats,
    statistics: Floats,
    last_walks: Ints,
) -> None:
    """Gather the statistics of each entity's bag, the walks `firsts[e]:ends[e]`, by slot.

    Entities of one anchor share their first walk. Visited in `order` of their ends, each carries
    on from the one before, which is why a hub costs no more than its rows.

    An empty `cells` puts every walk in slot 0, and an empty `values` only counts. A walk with a
    missing cell or value takes no part. `decay_factors[i]` is what remains of a weight from walk
    i - 1 to walk i; it is empty when nothing decays.

    Each entity's `statistics` have its last walk at weight 1, and `last_walks` says which that is.
    """
    bags, slots = (order, firsts, ends, cells, slot_of_cell), statistics.shape[2]
    if len(values) or len(decay_factors):
        sums, room = np.zeros((statistics.shape[1], slots)), np.empty(len(cells) + 1, np.int32)
        _add_up(*bags, values, decay_factors, statistics, last_walks, sums, room)
    else:
        _count(*bags, statistics, np.zeros(slots + SPARE_COUNTS, np.int32))


@inlined
def _add_up(
    order: Ints,
    firsts: Ints,
    ends: Ints,
    cells: Ints,
    slot_of_cell: Ints,
    values: Floats,
    decay_factors: Floats,
    statistics: Floats,
    last_walks: Ints,
    sums: Floats,
    room: Ints,
) -> None:
    split, valued, decays = len(cells) > 0, len(values) > 0, len(decay_factors) > 0
    first, position, last = -1, 0, -1
    # Decay is kept in one `scale` for all slots, and in `pending` while walks take no part.
    scale = pending = 1.0
    for entity in order:
        end = ends[entity]
        if firsts[entity] != first:
            first = position = firsts[entity]
            scale, pending, last = 1.0, 1.0, -1
            _clear(sums, valued)
        if valued and not split:
            pending, last = _add_values(sums, values, decay_factors, position, end, pending, last)
        elif not decays:
            _add_by_slot(sums, cells, slot_of_cell, values, position, end, room)
        else:
            for i in range(position, end):
                walk = unsigned(i)
                pending *= decay_factors[walk]
                if (split and cells[walk] < 0) or (valued and values[walk] != values[walk]):
                    continue
                scale, pending, last = scale * pending, 1.0, i
                if scale < SMALLEST_SCALE:
                    _decay(sums, scale, valued)
                    scale = 1.0
                at = unsigned(slot_of_cell[unsigned(cells[walk])] if split else 0)
                if valued:
                    _keep(sums, at, _with_value(_moments(sums, at), values[walk], 1 / scale))
                else:
                    sums[COUNT, at] += 1 / scale
        position, last_walks[entity] = end, last
        for row in range(len(sums)):
            for slot in range(sums.shape[1]):
                statistics[unsigned(entity), row, slot] = sums[row, slot] * (
                    scale if row < 2 else 1
                )


@inlined
def _merge_bag(sums: Floats, other: Floats) -> None:
    for slot in range(sums.shape[1]):
        count = other[COUNT, slot]
        if len(sums) > 1 and other[LOWEST, slot] < np.inf:
            if sums[LOWEST, slot] == np.inf:
                sums[PIVOT, slot] = other[PIVOT, slot]
            shift, offsets = other[PIVOT, slot] - sums[PIVOT, slot], other[OFFSETS, slot]
            sums[OFFSETS, slot] += offsets + count * shift
            sums[SQUARES, slot] += other[SQUARES, slot] + shift * (2 * offsets + count * shift)
            sums[TOTAL, slot] += other[TOTAL, slot]
            sums[LOWEST, slot] = min(sums[LOWEST, slot], other[LOWEST, slot])
            sums[HIGHEST, slot] = max(sums[HIGHEST, slot], other[HIGHEST, slot])
        sums[COUNT, slot] += count


@kernel
def merge(statistics: Floats, decays: Floats, others: Floats, other_decays: Floats) -> None:
    """Add each entity's `others` to its `statistics`, once both have decayed to a common time."""
    for entity in range(len(statistics)):
        _decay(statistics[entity], decays[entity], statistics.shape[1] > 1)
        _decay(others[entity], other_decays[entity], others.shape[1] > 1)
        _merge_bag(statistics[entity], others[entity])


@kernel
def finish(statistics: Floats, finishing: Finishing) -> None:
    """Fill `out[m, entity]` by formula `codes[m]` of slot `slots[m]`.

    `sizes` are those of the whole bags. Unless empty, `origins` is added to each entity's values,
    and `decays` turns its weights into those at its cut-off.
    """
    sizes, days, decays, origins, slots, codes, out = finishing
    bags = np.zeros((5, ENTITIES_AT_ONCE))
    for first in range(0, len(statistics), ENTITIES_AT_ONCE):
        sums = statistics[first : first + ENTITIES_AT_ONCE]
        for at in range(len(sums)):
            e, present = first + at, 0.0
            for slot in range(sums.shape[2]):
                present += sums[at, COUNT, slot]
            bags[0, at], bags[1, at], bags[2, at] = present, sizes[e], days[e]
            bags[3, at] = decays[e] if len(decays) else 1.0
            bags[4, at] = origins[e] if len(origins) else 0.0
        for m in range(len(codes)):
            slot, own = unsigned(slots[m]), out[m, first : first + len(sums)]
            # Most measures are of these two. A constant code compiles to a loop of its own.
            if codes[m] == _COUNT:
                _fill(unsigned(_COUNT), sums, bags, slot, own)
            elif codes[m] == _SHARE:
                _fill(unsigned(_SHARE), sums, bags, slot, own)
            else:
                _fill(unsigned(codes[m]), sums, bags, slot, own)


@kernel
def accumulate_windows(
    order: Ints, firsts: Ints, ends: Ints, cells: Ints, values: Floats, statistics: Floats
) -> None:
    """As `accumulate`, in one slot, for bags whose first walk moves on too.

    A bag is split at `middle`. Going back from there gives the statistics of each coming bag's
    earlier part, and going on gives those of the later. So each walk is read twice at most, and
    nothing is subtracted.
    """
    if len(values) or len(cells):
        sums = np.zeros((statistics.shape[1], 1))
        _add_up_windows(order, firsts, ends, cells, values, statistics, sums)
    else:
        for entity in order:
            statistics[entity, COUNT, 0] = ends[entity] - firsts[entity]


@inlined
def _add_up_windows(
    order: Ints,
    firsts: Ints,
    ends: Ints,
    cells: Ints,
    values: Floats,
    statistics: Floats,
    sums: Floats,
) -> None:
    at = 0
    while at < len(order):
        middle, stop = ends[order[at]], at + 1
        while stop < len(order) and firsts[order[stop]] < middle:
            stop += 1
        for forward in range(2):
            _clear(sums, len(values) > 0)
            position = middle
            for turn in range(stop - at):
                entity = unsigned(order[at + turn if forward else stop - 1 - turn])
                bound = ends[entity] if forward else firsts[entity]
                low, high, position = min(position, bound), max(position, bound), bound
                if len(values):
                    _add_values(sums, values, values[:0], low, high, 1.0, 0)
                for i in range(low, high if len(cells) else 0):
                    sums[COUNT, 0] += cells[unsigned(i)] >= 0
                if forward:
                    _merge_bag(statistics[entity], sums)
                for row in range(0 if forward else len(sums)):
                    statistics[entity, row, 0] = sums[row, 0]
        at = stop
