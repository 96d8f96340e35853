"""Pooling many entities a block at a time, so that memory does not grow with their number."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from mrfcm.arrays import Ints
from mrfcm.dimensions.bags import Bags, collect_bags, find_anchors
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.steps import Dimension
from mrfcm.parallel import in_threads, serial_blas

Result = TypeVar("Result", bound=NDArray[Any])

CELLS_A_BLOCK = 4_000_000
MOST_ENTITIES_A_BLOCK = 2_048
PARTS_OF_A_HUB = 2


def by_blocks(
    graph: Graph,
    dimension: Dimension,
    entities: Ints,
    width: int,
    work: Callable[[Bags], Result],
    out: Result | None = None,
) -> Result:
    """Join what `work` gives for the bags of each block: a column for each entity.

    `width` is how many numbers `work` holds at once for one entity.
    """
    blocks = _blocks(graph, dimension, entities, width)

    def run(block: Ints | slice) -> Result:
        part = work(collect_bags(graph, dimension, entities[block]))
        if out is not None:
            out[:, block] = part
        return part if out is None else out

    with serial_blas if len(blocks) > 1 else nullcontext():
        parts = in_threads(run, blocks)
    if out is not None or len(parts) == 1:
        return parts[0]
    joined: Any = np.empty((len(parts[0]), len(entities)), parts[0].dtype)
    for block, part in zip(blocks, parts, strict=True):
        joined[:, block] = part
    return cast(Result, joined)


def _blocks(
    graph: Graph, dimension: Dimension, entities: Ints, width: int
) -> Sequence[Ints | slice]:
    size = max(1, min(MOST_ENTITIES_A_BLOCK, CELLS_A_BLOCK // max(width, 1)))
    if len(entities) <= size or not dimension.climb:
        return [slice(first, first + size) for first in range(0, len(entities) or 1, size)]
    # Entities that share an anchor share a block, so that its walks are listed once. A block with
    # a hub's many entities grows, or each of its parts would go through the hub's walks again.
    anchors = find_anchors(graph, dimension.climb, entities)
    order = np.argsort(anchors, kind="stable")
    cuts = np.arange(size, len(order), size)
    if dimension.descent:
        ranked = anchors[order]
        firsts, ends = (np.searchsorted(ranked, ranked[cuts], side) for side in ("left", "right"))
        stride = np.maximum(ends - firsts, size) // PARTS_OF_A_HUB + size
        cuts = np.unique(firsts + (cuts - firsts) // stride * stride)
    return np.split(order, cuts[cuts > 0])
