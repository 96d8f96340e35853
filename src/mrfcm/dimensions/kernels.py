"""Compiled loops that list walks, look up their values and cut them at a time."""

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.compiled import kernel, unsigned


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
def cut_bags(times: Floats, order: Ints, firsts: Ints, ends: Ints, cutoffs: Floats) -> None:
    """Move each end back to the first walk that is not earlier than the entity's cut-off.

    In `order`, an anchor's cut-offs rise, so each search gallops on from the one before.
    """
    first = low = -1
    for entity in order:
        cutoff, high, stride = cutoffs[entity], ends[entity], 1
        if firsts[entity] != first:
            first = low = firsts[entity]
        else:
            while low + stride < high and times[unsigned(low + stride)] < cutoff:
                low, stride = low + stride, 2 * stride
            high = min(high, low + stride)
        while low < high:
            middle = (low + high) // 2
            is_earlier = times[unsigned(middle)] < cutoff
            low, high = middle + 1 if is_earlier else low, high if is_earlier else middle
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
def mark_first_sightings(starts: Ints, codes: Ints, last_seen: Ints, cells: Ints) -> None:
    """Give 0 to the first walk of each code under each anchor, and -1 to all the others."""
    for anchor in range(len(starts) - 1):
        for i in range(starts[anchor], starts[anchor + 1]):
            cells[i] = -1
            if codes[i] >= 0:
                cells[i] += last_seen[codes[i]] < starts[anchor]
                last_seen[codes[i]] = i
