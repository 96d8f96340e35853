"""An order of entities that comes from what they hold, never from their keys or places."""

from collections.abc import Sequence

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import Bags, by_blocks
from mrfcm.dimensions.fields import Rows, list_fields, may_be_late
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.hashing import Hashes, hash_rows, scramble
from mrfcm.dimensions.steps import Dimension
from mrfcm.tables.encoded import Numbers


def shuffle_by_content(
    graph: Graph,
    dimensions: Sequence[Dimension],
    entities: Ints,
    extras: Sequence[Floats],
    seed: int,
) -> Ints:
    """A seeded shuffle of `entities` that reordering rows or renaming keys does not change.

    `extras` are further numbers that tell entities apart, such as their labels.
    """
    prints = hash_rows(map(Numbers, extras), len(entities)) + np.uint64(seed % 2**64)
    repeats = np.zeros(len(entities), np.uint64)
    tied = np.arange(len(entities))
    for dimension in dimensions:
        found = by_blocks(graph, dimension, entities[tied], 1, _bag_hashes)[0]
        prints[tied] = scramble(prints[tied]) + found
        tied = tied[np.argsort(prints[tied])]
        same = prints[tied[1:]] == prints[tied[:-1]]
        tied = tied[np.append(same, False) | np.append(False, same)]
        if not len(tied):
            break
    # What still ties is interchangeable. Numbering the copies scatters them through the order.
    repeats[tied] = np.arange(len(tied)) - np.searchsorted(prints[tied], prints[tied])
    return np.argsort(scramble(scramble(prints) + repeats))


def _bag_hashes(bags: Bags) -> Hashes:
    rows, slices = Rows(bags), bags.slices
    fields = list_fields(bags.graph, bags.dimension)
    columns = [
        rows.read(field) for field in fields if not may_be_late(bags.graph, bags.dimension, field)
    ]
    if slices.times is not None:
        columns.append(Numbers(slices.times))
    running = np.append(np.uint64(0), np.cumsum(hash_rows(columns, len(bags.rows))))
    return (running[slices.ends] - running[slices.firsts])[None]
