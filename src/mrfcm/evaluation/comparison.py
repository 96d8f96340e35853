"""Two models on the same entities: the paired differences, and the decisions that change."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.wording import number
from mrfcm.evaluation.decisions import predicted_values
from mrfcm.evaluation.population import Watched
from mrfcm.evaluation.results import LOWER_IS_BETTER, METRIC_TITLES, Estimate
from mrfcm.levels.examples import Examples
from mrfcm.tables.encoded import MIN_SHARING

HIGHEST_SHARES = (0.1, 0.2, 0.5)
MIN_FLAGGED = 0.01
DECISIONS = ("approved", "flagged")


class Swap(Struct, frozen=True):
    """The entities that get one decision from the first model and another from the second."""

    first: str
    second: str
    count: int
    scored: int  # those of them whose outcome has matured
    # Their share of events or their mean; with several classes, the share that is `second`.
    observed: float | None


class Changes(Struct, frozen=True):
    rule: str  # by which both models decide
    changed: int
    share: float
    swaps: tuple[Swap, ...]


class MeasureUse(Struct, frozen=True):
    """A measure's share of each model's influence, or None where the model does without it."""

    measure: str
    code: str
    first: float | None
    second: float | None


class Comparison(Struct, frozen=True):
    differences: dict[str, Estimate]  # the second model's metrics less the first's, paired
    changes: tuple[Changes, ...]
    measures: tuple[MeasureUse, ...]  # those that differ most come first

    def verdict(self, metric: str | None) -> str:
        if metric is None or metric not in self.differences:
            return "There are no matured outcomes by which to tell the models apart."
        gain, title = self.differences[metric], METRIC_TITLES[metric]
        figures = f"{title} differs by {gain.value:+.3f} ({gain.low:+.3f} to {gain.high:+.3f})"
        if gain.low <= 0 <= gain.high:
            return f"Neither model is clearly better: the second's {figures}."
        is_better = (gain.value > 0) != (metric in LOWER_IS_BETTER)
        return f"The second model is {'better' if is_better else 'worse'}: its {figures}."


def decisions(
    examples: Examples, scores: Sequence[Floats], threshold: float | None
) -> Iterator[tuple[str, Sequence[str], Sequence[Ints]]]:
    """Each rule in words, the decisions that it can make, and those of each model.

    Flagging the same share shows a change of ranking, whatever the models' levels.
    """
    if examples.task == "multiclass":
        chosen = [each.argmax(axis=1) for each in scores]
        yield "the predicted class", [*map(str, examples.classes)], chosen
        return
    values = [predicted_values(examples, each) for each in scores]
    cut = 0.5 if threshold is None else threshold
    flags = [1 * (each >= cut) for each in values]
    # Of a rare event, 0.5 flags next to no one, and so would compare nothing.
    is_usable = examples.task == "binary" and np.max(np.mean(flags, axis=1)) >= MIN_FLAGGED
    if threshold is not None or is_usable:
        yield f"flag from {number(cut, 6)} up", DECISIONS, flags
    lots = np.random.default_rng(0).random(len(examples))  # the same for both, to break ties
    ranks = [np.lexsort((lots, -each)).argsort() for each in values]
    for share in HIGHEST_SHARES:
        flags = [1 * (each < round(share * len(each))) for each in ranks]
        yield f"flag the highest {share:.0%}", DECISIONS, flags


def changes(examples: Examples, rule: str, names: Sequence[str], made: Sequence[Ints]) -> Changes:
    """A label is NaN where the outcome has not matured."""
    first, second = made
    moved = np.flatnonzero(first != second)
    pairs, kinds, counts = np.unique(
        first[moved] * len(names) + second[moved], return_inverse=True, return_counts=True
    )
    labels = examples.labels[moved]
    values = labels == second[moved] if examples.task == "multiclass" else np.nan_to_num(labels)
    scored, totals = (np.bincount(kinds, each, len(pairs)) for each in (labels == labels, values))
    swaps = tuple(
        Swap(
            names[pairs[at] // len(names)],
            names[pairs[at] % len(names)],
            int(counts[at]),
            int(scored[at]),
            float(totals[at] / scored[at]) if scored[at] >= MIN_SHARING else None,
        )
        for at in np.argsort(-counts, kind="stable")
    )
    return Changes(rule, len(moved), len(moved) / len(first), swaps)


def measure_uses(first: Sequence[Watched], second: Sequence[Watched]) -> tuple[MeasureUse, ...]:
    ours, theirs = _shares(first), _shares(second)
    names = {each.code: each.name for each in (*first, *second) if each.shown}
    uses = (
        MeasureUse(name, code, ours.get(code), theirs.get(code)) for code, name in names.items()
    )
    return tuple(sorted(uses, key=lambda each: -abs((each.first or 0) - (each.second or 0))))


def _shares(measures: Sequence[Watched]) -> dict[str, float]:
    """A measure may earn points in two low-level maps."""
    found: dict[str, float] = {}
    for each in measures:
        if each.influence is not None:
            found[each.code] = float(np.hypot(found.get(each.code, 0), each.influence))
    total = sum(found.values()) or 1
    return {code: influence / total for code, influence in found.items()}
