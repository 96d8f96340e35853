"""Two columns of an entity that give the target away together, as "repaid < amount" does."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.evaluation.univariate import RankedTarget, explained_share, rough_shares

MAX_PAIRS, MAX_MEASURED = 300, 10
FEW_LEVELS = 12
WORTH_A_LOOK = 0.8


def telling_pairs(
    columns: Mapping[str, Floats], categories: set[str], target: RankedTarget
) -> list[tuple[str, str]]:
    """The few pairs that seem to tell most. Of many columns, the most correlated are tried."""
    names = list(columns)
    pairs = np.array(list(combinations(range(len(names)), 2)), int).reshape(-1, 2)
    if len(pairs) > MAX_PAIRS:
        rows = np.nan_to_num([*columns.values(), target.numeric_target]).argsort(kind="stable")
        alike = np.abs(np.corrcoef(rows.argsort()))
        first, second = pairs.T
        promise = alike[first, second] + alike[first, -1] + alike[second, -1]
        pairs = pairs[np.argsort(-promise, kind="stable")[:MAX_PAIRS]]
    few = {name for name, each in columns.items() if len(np.unique(each)) <= FEW_LEVELS}
    named = [(names[first], names[second]) for first, second in pairs]
    made = [(p, each) for p in named for each, _ in _combined(p, columns, categories, few)]
    if not made:
        return []
    shares = rough_shares(np.array([each for _, each in made]), target)
    best = (made[at][0] for at in np.argsort(-shares) if shares[at] >= WORTH_A_LOOK)
    return list(dict.fromkeys(best))[:MAX_MEASURED]


def explained_by_pair(
    columns: Mapping[str, Floats], categories: set[str], target: RankedTarget, tried: float
) -> float:
    first, second = columns
    few = {name for name, each in columns.items() if len(np.unique(each)) <= FEW_LEVELS}
    return max(
        (
            explained_share(each, target, len(each) if is_code else None, tried)
            for each, is_code in _combined((first, second), columns, categories, few)
        ),
        default=0.0,
    )


def _combined(
    pair: tuple[str, str], columns: Mapping[str, Floats], categories: set[str], few: set[str]
) -> Iterator[tuple[Floats, bool]]:
    """What a definition would make of two columns, and whether the result is a code."""
    first, second = (columns[name] for name in pair)
    if few.issuperset(pair):
        codes = [np.unique(each, return_inverse=True)[1] for each in (first, second)]
        yield (codes[0] * FEW_LEVELS + codes[1]).astype(float), True
    elif categories.isdisjoint(pair):
        with np.errstate(all="ignore"):
            made = first - second, first + second, first * second, first / second
        yield from ((np.where(np.isfinite(each), each, np.nan), False) for each in made)
