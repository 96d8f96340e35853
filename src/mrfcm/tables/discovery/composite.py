"""Links of several columns, to a table that has no key of one column."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from mrfcm.tables.discovery.candidates import Candidate
from mrfcm.tables.discovery.hints import may_be_key_name
from mrfcm.tables.keys import join, repeated_rows
from mrfcm.tables.names import match
from mrfcm.tables.schema import Names

MOST_KEY_COLUMNS = 3
MOST_COLUMNS_TRIED = 6
NEEDED_SHARE = 0.8

Pair = tuple[Candidate, Candidate]


def composite_link(
    child: Mapping[str, Candidate], parent: Mapping[str, Candidate], key: Names
) -> tuple[Names, Names] | None:
    """Find like-named columns that together are the parent's `key`, or could be if it has none."""
    leading = list(parent)[:MOST_KEY_COLUMNS]
    names = key or [name for name in parent if name in leading or may_be_key_name(name)]
    pairs = [(child[own], parent[name]) for name in names if (own := match(name, child))]
    if len(pairs) < 2:
        return None
    pairs = [pair for pair in pairs[:MOST_COLUMNS_TRIED] if pair[0].sample and pair[1].sample]
    for size in [len(key)] if key else range(2, MOST_KEY_COLUMNS + 1):
        for chosen in combinations(pairs, size):
            if _is_link(chosen):
                return tuple(c.name for c, _ in chosen), tuple(p.name for _, p in chosen)
    return None


def _is_link(pairs: tuple[Pair, ...]) -> bool:
    child, parent = pairs[0]
    if not len(child.cells) or any(to.is_unique for _, to in pairs):
        return False
    if len(repeated_rows([to.cells.sample.key for _, to in pairs])):
        return False
    key, sample = [to.cells.key for _, to in pairs], [own.cells.sample.key for own, _ in pairs]
    # Where both sides are unique, the longer table is the parent.
    is_longer = (len(child.cells), parent.table) > (len(parent.cells), child.table)
    if len(repeated_rows(key)) or (is_longer and not len(repeated_rows(sample))):
        return False
    return bool(np.mean(join(sample, key) >= 0) >= NEEDED_SHARE)
