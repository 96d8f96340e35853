"""Pooling many entities a block at a time, so that memory does not grow with their number."""

from collections.abc import Callable

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import Bags, collect_bags, find_anchors
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.steps import Dimension
from mrfcm.parallel import in_threads

CELLS_A_BLOCK = 4_000_000
MOST_ENTITIES_A_BLOCK = 8_192


def by_blocks(
    graph: Graph, dimension: Dimension, entities: Ints, width: int, work: Callable[[Bags], Floats]
) -> Floats:
    """Join what `work` gives for the bags of each block: a column for each entity.

    `width` is how many numbers `work` holds at once for one entity.
    """
    size = max(1, min(MOST_ENTITIES_A_BLOCK, CELLS_A_BLOCK // max(width, 1)))
    if len(entities) <= size:
        return work(collect_bags(graph, dimension, entities))
    # Entities that share an anchor share a block, so that its walks are listed once.
    order = np.argsort(find_anchors(graph, dimension.climb, entities), kind="stable")
    blocks = np.array_split(order, -(-len(order) // size))
    parts = in_threads(lambda block: work(collect_bags(graph, dimension, entities[block])), blocks)
    out = np.empty((len(parts[0]), len(entities)), parts[0].dtype)
    for block, part in zip(blocks, parts, strict=True):
        out[:, block] = part
    return out
