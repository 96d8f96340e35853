"""Permutation tests between groups of participants."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
import pandas as pd

from mrfcm.arrays import Floats, Ints
from mrfcm.errors import DataError, check_between, check_count
from mrfcm.maps.engine import batches

PERMUTATIONS, MAX_PERMUTATIONS = 9999, 1_000_000
MAX_GROUPS_PAIRED = 8

Groups = dict[str, list[str]]
Statistic = Callable[[Ints], Floats]  # from a row of labels a shuffle, to a row of values a shuffle


def permanova(
    distances: pd.DataFrame, groups: Groups, permutations: int, seed: int
) -> pd.DataFrame:
    """PERMANOVA (Anderson 2001) of all the groups, and of each pair if there are several."""
    sets = {"all": groups}
    if 2 < len(groups) <= MAX_GROUPS_PAIRED:
        pairs = combinations(groups, 2)
        sets |= {f"{a} / {b}": {a: groups[a], b: groups[b]} for a, b in pairs}
    rows = []
    for name, compared in sets.items():
        people, labels = _labelled(compared)
        squares = distances.loc[people, people].to_numpy() ** 2
        statistic = _distance_explained(squares)
        explained, p = _shuffled(statistic, labels, len(labels), permutations, seed)
        rows.append(("map", name, explained[0], p[0]))
    return pd.DataFrame(rows, columns=["measure", "groups", "r_squared", "p"])


def anova(table: pd.DataFrame, groups: Groups, permutations: int, seed: int) -> pd.DataFrame:
    """One-way analysis of variance of each column that varies. Empty cells are passed over."""
    people, labels = _labelled(groups)
    table = table.loc[people].astype(float)
    table = table.loc[:, table.max() - table.min() > 1e-12]
    statistic, width = _variance_explained(table.to_numpy()), len(labels) + table.shape[1]
    explained, p = _shuffled(statistic, labels, width, permutations, seed)
    return pd.DataFrame({"measure": table.columns, "groups": "all", "r_squared": explained, "p": p})


def with_holm(tests: pd.DataFrame) -> pd.DataFrame:
    """Add p-values that hold the chance of any false finding among these rows (Holm 1979)."""
    p = tests["p"].to_numpy()
    order, adjusted = np.argsort(p, kind="stable"), np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return tests.assign(p_adjusted=np.minimum(adjusted, 1))


def can_be_tested(groups: Groups) -> bool:
    return 1 < len(groups) < sum(map(len, groups.values()))


def check_testable(groups: Groups) -> None:
    if not can_be_tested(groups):
        raise DataError(
            "A test needs two groups or more, and more participants than groups. Here there are "
            f"{sum(map(len, groups.values()))} participants in {len(groups)}."
        )


def _labelled(groups: Groups) -> tuple[list[str], Ints]:
    people = [who for members in groups.values() for who in members]
    return people, np.repeat(np.arange(len(groups)), list(map(len, groups.values())))


def _shuffled(
    statistic: Statistic, labels: Ints, width: int, permutations: int, seed: int
) -> tuple[Floats, Floats]:
    """The statistic, and the share of shuffles that reach it. The real labels count as one."""
    check_count("permutations", permutations, 1)
    check_between("permutations", permutations, 1, MAX_PERMUTATIONS)
    check_count("seed", seed, 0)
    observed, random = statistic(labels[None])[0], np.random.default_rng(seed)
    reached = np.ones(len(observed))
    for part in batches(permutations, width):
        shuffles = random.permuted(np.tile(labels, (part.stop - part.start, 1)), axis=1)
        # The same groups in another order must count as a tie, whatever the rounding.
        reached += (statistic(shuffles) >= observed - 1e-10).sum(axis=0)
    return observed, reached / (permutations + 1)


def _distance_explained(squares: Floats) -> Statistic:
    total = squares.sum() / len(squares)

    def explained(labels: Ints) -> Floats:
        within = np.zeros(len(labels))
        for group in np.unique(labels[0]):
            inside = (labels == group).astype(float)
            within += (inside @ squares * inside).sum(axis=1) / inside[0].sum()
        return np.asarray((total - within) / (total or 1))[:, None]

    return explained


def _variance_explained(values: Floats) -> Statistic:
    present = (~np.isnan(values)).astype(float)
    centred = np.nan_to_num(values - np.nanmean(values, axis=0))
    total = (centred**2).sum(axis=0)

    def explained(labels: Ints) -> Floats:
        between = np.zeros((len(labels), len(total)))
        for group in np.unique(labels[0]):
            inside = (labels == group).astype(float)
            between += (inside @ centred) ** 2 / np.maximum(inside @ present, 1)
        return np.asarray(between / total)

    return explained
