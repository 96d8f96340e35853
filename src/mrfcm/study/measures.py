"""Measures of each participant's map, of how concepts accumulate, and of how far maps lie apart."""

from collections.abc import Collection, Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from mrfcm.arrays import Floats, Ints
from mrfcm.maps.alignment import Aligned
from mrfcm.maps.concepts import chosen_word
from mrfcm.maps.map import Map

COUNTS = ("concepts", "edges", "drivers", "receivers", "ordinary", "isolated")
RATIOS = ("density", "edges_per_concept", "complexity", "hierarchy")
DISTANCES = ("weights", "edges", "concepts")
BAND = (0.025, 0.975)


def named_in(member: Aligned) -> list[str]:
    """The concepts that a participant gave an edge. A template may list others too."""
    return list(dict.fromkeys(end for pair in member.edges for end in pair))


def named_by(members: Mapping[str, Aligned]) -> dict[str, set[str]]:
    """The participants who named each concept."""
    named: dict[str, set[str]] = {}
    for who, member in members.items():
        for name in named_in(member):
            named.setdefault(name, set()).add(who)
    return named


def metrics_of(member: Aligned) -> dict[str, float]:
    """The indices of `Map.structure`, and the balance and strength of the edges."""
    row: dict[str, float] = dict.fromkeys(COUNTS, 0) | dict.fromkeys(RATIOS, np.nan)
    if member.names:
        whole = vars(Map.from_edges(member.edges, dict.fromkeys(member.names)).structure())
        row = {name: len(v) if isinstance(v := whole[name], list) else v for name in row}
    weights = np.array(list(member.edges.values()) or [np.nan])
    negative = float((weights < 0).mean()) if member.edges else np.nan
    return row | {"negative_share": negative, "mean_strength": float(np.abs(weights).mean())}


def degrees_of(members: Mapping[str, Aligned], concepts: Sequence[str]) -> list[pd.DataFrame]:
    """Sums of |weight| in and out: a row a participant and a column a concept."""
    at = {name: position for position, name in enumerate(concepts)}
    inward, outward = np.zeros((2, len(members), len(concepts)))
    for row, member in enumerate(members.values()):
        for (source, target), weight in member.edges.items():
            inward[row, at[target]] += abs(weight)
            outward[row, at[source]] += abs(weight)
    columns = pd.Index(concepts, name="concept")
    return [pd.DataFrame(each, list(members), columns) for each in (inward, outward)]


def mean_with_interval(table: pd.DataFrame, level: float = 0.95) -> tuple[pd.Series, ...]:
    """Each column's mean, and the two ends of Student's interval for it."""
    count, mean = table.count(), table.mean()
    reach = stdtrit(count - 1, (1 + level) / 2) * table.std() / np.sqrt(count)
    return mean, mean - reach, mean + reach


def accumulation(members: Sequence[Aligned], orders: int, seed: int) -> pd.DataFrame:
    """How many distinct concepts and edges the first n maps hold, over random orders of them."""
    size, random = len(members), np.random.default_rng(seed)
    turns = random.permuted(np.tile(np.arange(size), (orders, 1)), axis=1)
    columns: dict[str, Floats] = {}
    for kind in ("concepts", "edges"):
        owners, numbers = _numbered(members, kind)
        order = np.argsort(numbers, kind="stable")
        owners, starts = owners[order], np.flatnonzero(np.diff(numbers[order], prepend=-1))
        firsts = (np.minimum.reduceat(turn[owners], starts) for turn in turns)
        curves = np.array([np.bincount(first, minlength=size).cumsum() for first in firsts])
        mean = _expected_distinct(np.bincount(numbers), size)
        low, high = np.quantile(curves, BAND, axis=0)
        columns |= {kind: mean, f"{kind}_low": low, f"{kind}_high": high}
        columns[f"new_{kind}"] = np.diff(mean, prepend=0)
    return pd.DataFrame(columns, pd.RangeIndex(1, size + 1, name="maps"))


def _expected_distinct(mentions: Ints, size: int) -> Floats:
    """The exact mean over all orders: an item is missed if each map so far is one without it."""
    values, counts = np.unique(mentions, return_counts=True)
    left = size - np.arange(size)
    missed = np.cumprod(np.maximum(left - values[:, None], 0) / left, axis=1)
    return np.asarray(counts @ (1 - missed))


def _numbered(members: Sequence[Aligned], kind: str) -> tuple[Ints, Ints]:
    """For each concept, or else edge, of each map: its owner, and a number that equals share."""
    items: list[Collection[Hashable]]
    items = [named_in(each) if kind == "concepts" else each.edges for each in members]
    seen: dict[Hashable, int] = {}
    numbers = [seen.setdefault(item, len(seen)) for own in items for item in own]
    return np.repeat(np.arange(len(items)), list(map(len, items))), np.array(numbers, np.int64)


def distances(members: Sequence[Aligned], measure: str) -> Floats:
    """The mean difference of two maps over what either has. Of presence, that is Jaccard's."""
    measure, size = chosen_word("distance", measure, DISTANCES), len(members)
    owners, numbers = _numbered(members, measure)
    values = np.ones(len(numbers))
    if measure == "weights":
        values = np.array([weight for each in members for weight in each.edges.values()])
    counts, result = np.bincount(owners, minlength=size), np.empty((size, size))
    for at, row in enumerate(result):
        own = np.zeros(numbers.max(initial=0) + 1)
        own[numbers[owners == at]] = values[owners == at]
        mine = own[numbers]
        gaps = np.bincount(owners, np.abs(values - mine) - np.abs(mine), size) + np.abs(own).sum()
        either = counts + counts[at] - np.bincount(owners, mine != 0, size)
        row[:] = gaps / np.maximum(either, 1)
    return np.abs((result + result.T) / 2).round(12)
