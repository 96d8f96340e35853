"""How the score and each measure were spread in training, and the stability index of new data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from statistics import NormalDist

import numpy as np
from msgspec import Struct

from mrfcm.arrays import Floats, Ints
from mrfcm.compiled import kernel
from mrfcm.dimensions.bags import Bags, by_blocks
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.wording import DIGITS, is_whole, number, writer
from mrfcm.levels.contributions import DimensionContributions
from mrfcm.levels.levels import Levels, LowLevelMap
from mrfcm.levels.shown import Shown
from mrfcm.levels.term_map import TermMap
from mrfcm.tables.encoded import MIN_SHARING

BINS, MIN_A_BIN = 10, 10
EMPTY_BIN = 0.5  # entities, so that the logarithm is finite
# Credit scoring's rule of thumb (Siddiqi 2006).
MOVED, SHIFTED = 0.1, 0.25
CHANCE = 0.001
POINT_DECIMALS = 9
SCORE = "score"


class Histogram(Struct, frozen=True, gc=False):
    """Entities up to each edge in turn, then above the last, then without a value."""

    edges: tuple[float, ...]
    counts: tuple[int, ...]

    @property
    def is_whole(self) -> bool:
        has_counts = len(self.counts) == len(self.edges) + 2 and min(self.counts) >= 0
        return has_counts and any(self.counts) and all(a <= b for a, b in pairwise(self.edges))

    @classmethod
    def of_each(cls, rows: Floats, categories: Sequence[int]) -> "Histograms":
        """By decile or, where a row's values number some `categories`, one bin for each."""
        edges, counts = np.zeros((len(rows), BINS + 1)), np.empty((len(rows), BINS + 1), np.int64)
        sizes = np.empty(len(rows), np.int64)
        _by_decile(np.sort(rows, axis=1), sizes, edges, counts)
        every, counted = tuple(edges.ravel().tolist()), tuple(counts.ravel().tolist())
        found = [
            cls(every[first : first + size], counted[first : first + size + 2])
            for first, size in zip(range(0, counts.size, BINS + 1), sizes.tolist(), strict=True)
        ]
        for at in np.flatnonzero(categories).tolist():
            between = np.arange(categories[at] - 1) + 0.5
            own = np.bincount(_bins(between, rows[at]), minlength=len(between) + 2)
            found[at] = cls(tuple(between.tolist()), tuple(own.tolist()))
        return tuple(found)

    def count(self, values: Floats, groups: Ints, size: int) -> Ints:
        """Count other values in these bins: a row for each of `size` groups."""
        width, bins = len(self.counts), _bins(np.array(self.edges), values)
        return np.bincount(groups * width + bins, minlength=size * width).reshape(size, width)


Histograms = tuple[Histogram, ...]  # for each of `watched`


def _bins(edges: Floats, values: Floats) -> Ints:
    return np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))


@kernel
def _by_decile(ranked: Floats, sizes: Ints, edges: Floats, counts: Ints) -> None:
    """Each edge is a round number between two values: it tells no one's own, and splits no tie."""
    steps = np.empty(ranked.shape[1], np.int64)
    for row, values in enumerate(ranked):
        known, found = len(values), 0
        while known and values[known - 1] != values[known - 1]:
            known -= 1
        for at in range(MIN_SHARING - 1, known - MIN_SHARING):
            steps[found] = at
            found += values[at + 1] - values[at] > 1e-12 * abs(values[at + 1])
        bins, size, last, at = min(BINS, max(known // MIN_A_BIN, 2)), 0, -1, 0
        for decile in range(1, bins if found else 0):
            while at < found - 1 and steps[at] < (known - 1) * decile // bins:
                at += 1
            cut = steps[at]
            if cut != last:
                low, high = np.float64(values[cut]), np.float64(values[cut + 1])
                unit = 10.0 ** np.floor(np.log10((high - low) / 2))
                edges[row, size] = np.rint((low / 2 + high / 2) / unit) * unit
                counts[row, size], size, last = cut - last, size + 1, cut
        sizes[row] = size
        counts[row, size], counts[row, size + 1] = known - 1 - last, len(values) - known


def stability_index(then: Sequence[int] | Ints, now: Sequence[int] | Ints) -> float:
    """The sum over bins of (new share - old share) * ln(new share / old share)."""
    counts = np.array([then, now], float)
    counts = counts[:, counts.any(axis=0)]
    old, new = np.maximum(counts, EMPTY_BIN) / counts.sum(axis=1, keepdims=True)
    return float((new - old) @ np.log(new / old))


def by_chance(then: Sequence[int] | Ints, now: Sequence[int] | Ints) -> float:
    """The index that two samples of one population pass once in 1,000 (Yurdakul 2018).

    It is a scaled chi-squared, whose quantile is Wilson and Hilferty's.
    """
    counts = np.array([then, now], float)
    freedom = max(int(counts.any(axis=0).sum()) - 1, 1)
    spread = 2 / (9 * freedom)
    quantile = freedom * (1 - spread + NormalDist().inv_cdf(1 - CHANCE) * spread**0.5) ** 3
    return float(quantile * (1 / counts.sum(axis=1)).sum())


def verdict(then: Sequence[int] | Ints, now: Sequence[int] | Ints) -> str:
    index = stability_index(then, now)
    if index < max(MOVED, by_chance(then, now)):
        return "stable"
    return "moved" if index < SHIFTED else "shifted"


@dataclass(frozen=True)
class Watched:
    """The score, or a measure as `model.measures()` lists it."""

    code: str
    name: str
    categories: Sequence[str] = ()  # that its values number
    shown: Shown | None = None

    @property
    def influence(self) -> float | None:
        shown = self.shown
        return float(np.linalg.norm(shown.low.influences[shown.members])) if shown else None

    def bin_names(self, edges: Sequence[float]) -> list[str]:
        if self.categories or not edges:
            return [*(self.categories or ["on file"]), "missing"]
        unit = self.shown.unit if self.shown else "number"
        if is_whole(unit):
            write, lasts = self._writer(DIGITS), np.floor(edges).tolist()
            spans = (dict.fromkeys((write(low + 1), write(high))) for low, high in pairwise(lasts))
            between = [" to ".join(each) for each in spans]
            return [f"up to {write(lasts[0])}", *between, f"from {write(lasts[-1] + 1)}", "missing"]
        for digits in range(3, 16):
            words = [*map(self._writer(digits), edges)]
            if len(set(words)) == len(words):
                break
        between = [f"{low} to {high}" for low, high in pairwise(words)]
        return [f"up to {words[0]}", *between, f"over {words[-1]}", "missing"]

    def _writer(self, digits: int) -> Callable[[float], str]:
        if self.shown and self.shown.kind == "curve":
            return writer(self.shown.measure, self.shown.dimension, digits)
        return lambda value: number(value, digits) + (" points" if self.shown else "")


def watched(levels: Levels) -> list[Watched]:
    """The score, and then what `readings` gives for each low-level map in turn."""
    pairs = zip(levels.low, parts_of(levels), strict=True)
    return [_of_the_score(levels), *(each for pair in pairs for each in watched_in(*pair))]


def _of_the_score(levels: Levels) -> Watched:
    classes = levels.link.classes
    return Watched(SCORE, SCORE, [*map(str, classes)] if len(classes) > 2 else ())


def watched_in(low: LowLevelMap, part: DimensionContributions | None) -> list[Watched]:
    """The paper's learner has no measures, so its coarse states stand in."""
    if part is not None:
        return [Watched(each.code, each.name, _categories(each), each) for each in part.shown]
    numbers = [f" {at + 1}" for at in range(low.state_count)] if low.state_count > 1 else [""]
    return [Watched(name, name) for name in (f"state{each} of {low.name}" for each in numbers)]


def _categories(shown: Shown) -> Sequence[str]:
    if shown.kind == "category":
        return shown.row_names[:-1]
    return ("no", "yes") if shown.unit == "yes/no" else ()


def readings(low: LowLevelMap, part: DimensionContributions | None, pooled: Floats) -> Floats:
    """The coarse states, and then a row for each of `watched_in`.

    A look-up is read as the entity's category or, where a bag has many, as the points it earns.
    """
    states = low.states(pooled)
    if part is None:
        return np.vstack([states, states])
    found = np.vstack([states, pooled[part.low.leaders]], dtype=float)
    by_measure = cache(lambda position: part.by_measure(pooled, position)[0])
    for at, shown in enumerate(() if _has_only_curves(part.low) else part.shown):
        if shown.kind in ("average", "total"):
            leading = int(np.abs(part.points[shown.concepts]).sum(axis=0).argmax())
            found[len(states) + at] = by_measure(leading)[at].round(POINT_DECIMALS)
        elif shown.kind == "category":
            values = shown.values(pooled)
            found[len(states) + at] = np.where(np.isnan(values), np.nan, shown.places(values))
    return found


def _has_only_curves(low: TermMap) -> bool:
    """Of numbers, that is. A full model has too many to ask each one."""
    return not low.dimension.single and len(low.leaders) == low.width


def parts_of(levels: Levels) -> Sequence[DimensionContributions | None]:
    return levels.parts if levels.is_additive else [None] * len(levels.low)


def scored(levels: Levels, found: Sequence[Floats], size: int) -> tuple[Floats, Floats]:
    """From each low-level map's `readings`: the scores, and a row for each of `watched`.

    A number's score is the number itself, as in an evaluation.
    """
    pairs = [(each, low.state_count) for each, low in zip(found, levels.low, strict=True)]
    states = np.vstack([np.empty((0, size)), *(each[:count] for each, count in pairs)]).T
    scores, link = levels.scores(levels.with_products(states)), levels.link
    if link.task == "regression":
        scores = link.numbers(scores)[:, None]
    own = link.probabilities(scores)[:, 1] if link.task == "binary" else scores[:, 0]
    own = scores.argmax(axis=1) if link.task == "multiclass" else own
    return scores, np.vstack([own, *(each[count:] for each, count in pairs)])


def read_entities(levels: Levels, graph: Graph, entities: Ints) -> tuple[Floats, Floats]:
    """As `scored`, from tables in memory."""
    found = [
        by_blocks(graph, low.dimension, entities, width_of(low), partial(_of_bags, low, part))
        for low, part in zip(levels.low, parts_of(levels), strict=True)
    ]
    return scored(levels, found, len(entities))


def width_of(low: LowLevelMap) -> int:
    """How many numbers `readings` holds at once for one entity."""
    return low.concept_width if isinstance(low, TermMap) else low.width


def _of_bags(low: LowLevelMap, part: DimensionContributions | None, bags: Bags) -> Floats:
    return readings(low, part, low.pool(bags))


def histograms(levels: Levels, graph: Graph, entities: Ints) -> Histograms:
    return Histogram.of_each(read_entities(levels, graph, entities)[1], _category_counts(levels))


def _category_counts(levels: Levels) -> list[int]:
    """How many categories each of `watched` has."""
    found = [len(_of_the_score(levels).categories)]
    for low, part in zip(levels.low, parts_of(levels), strict=True):
        if part is not None and _has_only_curves(part.low):
            found += [0] * low.width
        else:
            found += (len(each.categories) for each in watched_in(low, part))
    return found


def fits(levels: Levels, stored: Histograms) -> bool:
    listed = _category_counts(levels)
    return len(listed) == len(stored) and all(
        each.is_whole and count in (0, len(each.edges) + 1)
        for count, each in zip(listed, stored, strict=True)
    )
