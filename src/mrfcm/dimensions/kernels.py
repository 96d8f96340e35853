"""Compiled passes over walks. An entity's bag is the slice `firsts[e]:ends[e]` of the walks.

Entities that share an anchor share their first walk, and differ only in how far their cut-off lets
them see. Visiting them in order of their ends lets one running total serve them all, which is why
a hub costs no more than its rows.
"""

import numpy as np

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.compiled import kernel

COUNT, SHARE, FILLED, SUM, MEAN, LOWEST, HIGHEST, SPREAD = range(8)
SMALLEST_SCALE = 1e-100
LARGEST = 1e38  # that a measure can be, so that it is finite in single precision too
# A sum this small beside its largest term is rounding, whose sign would depend on row order.
ROUNDING = 1e-11


@kernel
def group_rows(groups: Ints, starts: Ints, members: Ints) -> None:
    """List the rows of each group, in their order. Rows of a negative group are left out."""
    for group in groups:
        if group >= 0:
            starts[group + 2] += 1
    for group in range(2, len(starts)):
        starts[group] += starts[group - 1]
    for row, group in enumerate(groups):
        if group >= 0:
            members[starts[group + 1]] = row
            starts[group + 1] += 1


@kernel
def spread_down(rows: Ints, starts: Ints, members: Ints, children: Ints) -> None:
    """Replace each row by its children."""
    filled = 0
    for row in rows:
        for i in range(starts[row], starts[row + 1]):
            children[filled] = members[i]
            filled += 1


@kernel
def gather(values: Floats | Ints, rows: Ints, absent: float, out: Floats | Ints) -> None:
    for i, row in enumerate(rows):
        out[i] = values[np.uint32(row)] if row >= 0 else absent


@kernel
def cut_bags(times: Floats, firsts: Ints, ends: Ints, cutoffs: Floats) -> None:
    """Move each end back to the first walk that is not earlier than the entity's cut-off."""
    for entity, cutoff in enumerate(cutoffs):
        low, high = firsts[entity], ends[entity]
        while low < high:
            middle = (low + high) // 2
            if times[middle] < cutoff:
                low = middle + 1
            else:
                high = middle
        ends[entity] = low


@kernel
def bin_numbers(values: Floats, edges: Floats, codes: Ints) -> None:
    """Count the edges below each value. A missing value gets -1."""
    for i, value in enumerate(values):
        codes[i] = (value == value) - 1
    for edge in edges:
        for i in range(len(values)):
            codes[i] += values[i] > edge


@kernel
def join_codes(left: Ints, right: Ints, width: int, cells: Ints) -> None:
    """Number the combinations of two codes. A combination is missing if either part is."""
    for i in range(len(cells)):
        cells[i] = left[i] * width + right[i] if (left[i] | right[i]) >= 0 else -1


@kernel
def count_codes(codes: Ints, seen: Bools, counts: Ints) -> None:
    for i, code in enumerate(codes):
        if code >= 0 and seen[i]:
            counts[code] += 1


@kernel
def count_distinct(
    order: Ints, firsts: Ints, ends: Ints, codes: Ints, last_seen: Ints, out: Floats
) -> None:
    first, position, distinct = -1, 0, 0
    for entity in order:
        if firsts[entity] != first:
            first = position = firsts[entity]
            distinct = 0
        for i in range(position, ends[entity]):
            if codes[i] >= 0:
                distinct += last_seen[codes[i]] < first
                last_seen[codes[i]] = i
        position = ends[entity]
        out[entity] = distinct


@kernel
def pool_family(
    order: Ints,
    firsts: Ints,
    ends: Ints,
    sizes: Ints,
    cells: Ints,
    slot_of_cell: Ints,
    width: int,
    values: Floats,
    decay_factors: Floats,
    last_decay_factors: Floats,
    origins: Floats,
    slots: Ints,
    aggregates: Ints,
    out: Floats,
) -> None:
    """Fill `out[m, entity]` with `aggregates[m]` of the walks whose cell has slot `slots[m]`.

    An empty `cells` puts every walk in slot 0, and an empty `values` only counts.
    `decay_factors[i]` is what remains of a weight between walk i - 1 and walk i, and
    `last_decay_factors` between an entity's
    last walk and its cut-off; both are empty when nothing decay_factors. `origins` is added to each
    entity's values. Walks with a missing cell or value take no part.
    """
    split, valued, decays = len(cells) > 0, len(values) > 0, len(decay_factors) > 0
    count, total = np.empty(width), np.empty(width)
    lowest, highest = np.empty(width), np.empty(width)
    first, position = -1, 0
    # Fading is kept in one `scale` for all slots, and in `pending` while walks take no part.
    scale = pending = weight = 1.0
    present = pivot = offsets = squares = 0.0
    for entity in order:
        if firsts[entity] != first:
            first = position = firsts[entity]
            scale = pending = weight = 1.0
            present = offsets = squares = 0.0
            for slot in range(width):
                count[slot] = total[slot] = 0.0
                lowest[slot], highest[slot] = np.inf, -np.inf
        if split and not (valued or decays):  # most families only count
            known = 0
            for i in range(position, ends[entity]):
                if cells[i] >= 0:
                    count[np.uint32(slot_of_cell[np.uint32(cells[i])])] += 1
                    known += 1
            present, position = present + known, ends[entity]
        for i in range(position, ends[entity]):
            if decays:
                pending *= decay_factors[i]
            if (split and cells[i] < 0) or (valued and values[i] != values[i]):
                continue
            if decays:
                scale, pending = scale * pending, 1.0
                if scale < SMALLEST_SCALE:
                    for slot in range(width):
                        count[slot] *= scale
                        total[slot] *= scale
                    present, scale = present * scale, 1.0
                weight = 1 / scale
            slot = slot_of_cell[cells[i]] if split else 0
            if valued:
                value = values[i]
                if present == 0:
                    pivot = value
                total[slot] += weight * value
                lowest[slot], highest[slot] = min(lowest[slot], value), max(highest[slot], value)
                offsets += value - pivot
                squares += (value - pivot) ** 2
            count[slot] += weight
            present += weight
        position = ends[entity]
        left = scale * pending * last_decay_factors[entity] if decays else 1.0
        origin = origins[entity] if len(origins) else 0.0
        for m, aggregate in enumerate(aggregates):
            slot = slots[m]
            if aggregate == COUNT:
                result = count[slot] * left
            elif aggregate == SHARE:
                result = count[slot] / present
            elif aggregate == FILLED:
                result = present / sizes[entity]
            elif count[slot] == 0:
                result = 0.0 if aggregate == SUM else np.nan
            elif aggregate == LOWEST:
                result = lowest[slot] + origin
            elif aggregate == HIGHEST:
                result = highest[slot] + origin
            elif aggregate == SPREAD:
                result = np.sqrt(max(squares / present - (offsets / present) ** 2, 0.0))
            else:
                mean = total[slot] / count[slot] + origin
                if lowest[slot] < 0 < highest[slot] and abs(mean) < ROUNDING * highest[slot]:
                    mean = 0.0
                result = mean * count[slot] * left if aggregate == SUM else mean
            out[m, entity] = LARGEST * np.sign(result) if abs(result) > LARGEST else result
