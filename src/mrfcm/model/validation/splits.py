"""Which examples are held out, and which may be trained on meanwhile."""

from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.errors import DataError, SettingError
from mrfcm.model.examples import FEWEST_ENTITIES, Examples
from mrfcm.tables.encoded import Categories
from mrfcm.tables.spans import Span, show_moment

# The earliest examples are only trained on, so that the first model has something to learn from.
WARM_UP = 0.4

_TRAIN = {"train", "training"}
_TESTS = ({"test", "testing", "holdout"}, {"val", "valid", "validation", "dev"})


@dataclass(frozen=True, eq=False)
class Split:
    """Positions among the examples."""

    train: Ints
    test: Ints
    name: str = ""


def can_learn(examples: Examples, positions: Ints) -> bool:
    return len(positions) >= FEWEST_ENTITIES and bool(np.ptp(examples.labels[positions]) > 0)


def random_splits(examples: Examples, folds: int, seed: int) -> list[Split]:
    """Exactly scikit-learn's shuffled folds, stratified for classes, without its slow import.

    Too few examples give fewer folds. A class rarer than the folds is absent from some.
    """
    _check_folds(folds)
    size, generator = len(examples), np.random.RandomState(seed)
    _, firsts, classes, counts = np.unique_all(examples.labels)
    dealt = np.empty(size, int)
    if examples.classes and counts.max() > 1:
        folds = min(folds, int(counts.max()))
        turn = 0
        for each in np.argsort(firsts):
            places = np.sort((turn + np.arange(counts[each])) % folds)
            dealt[classes == each] = generator.permutation(places)
            turn += counts[each]
    else:
        folds = min(folds, size)
        dealt[generator.permutation(size)] = np.sort(np.arange(size) % folds)
    return [_apart(dealt == fold, str(fold + 1)) for fold in range(folds)]


def group_splits(groups: Ints, folds: int, seed: int, events: Floats | None = None) -> list[Split]:
    """Deal whole groups into folds of about one size, the largest groups first.

    Given which examples are `events`, groups of events alone, of both classes and of no events are
    each dealt in a run, so that the folds share both classes.
    """
    _check_folds(folds)
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    folds = min(folds, len(sizes))
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    turns = np.empty(len(sizes), int)
    shares = np.zeros(len(sizes)) if events is None else np.bincount(groups, events) / sizes
    kinds = np.ceil(shares) + np.floor(shares)
    turns[shuffled[np.lexsort((-sizes[shuffled], kinds[shuffled]))]] = np.arange(len(sizes))
    # There and back evens out the sizes, but only going round takes each run to every fold.
    order = np.r_[:folds] if np.ptp(kinds) else np.r_[:folds, folds - 1 : -1 : -1]
    dealt = order[turns % len(order)][groups]
    return [_apart(dealt == fold, str(fold + 1)) for fold in range(folds)]


def time_splits(times: Floats, folds: int, gap: Span | None, style: str | None) -> list[Split]:
    """Score each of some later periods from the examples whose outcome was known when it began."""
    _check_folds(folds, fewest=1)
    dated = np.flatnonzero(~np.isnan(times))
    if not len(dated):
        return []
    times = times[dated]
    known = times if gap is None else gap.added(times)
    shares = np.linspace(WARM_UP, 1, folds, endpoint=False)
    starts = np.unique(np.quantile(times, shares, method="lower"))
    if starts[0] == times.min() < times.max():
        starts = np.union1d(starts[1:], times[times > starts[0]].min())
    splits = []
    for start, end in zip(starts, [*starts[1:], np.inf], strict=True):
        scored = (times >= start) & (times < end)
        period = dict.fromkeys(show_moment(each, style) for each in (start, times[scored].max()))
        train = dated[(times < start) & (known <= start)]
        splits.append(Split(train, dated[scored], " to ".join(period)))
    return splits


def holdout_split(parts: Categories, column: str) -> Split | None:
    """Train on "train" and score "test", or else "val". None if a column is not of that kind."""
    names = [label.strip().lower() for label in parts.labels]
    if not _TRAIN.union(*_TESTS).intersection(names):
        return None

    def marked(words: set[str]) -> Ints:
        return np.flatnonzero(np.isin(parts.codes, [i for i, n in enumerate(names) if n in words]))

    train, test = marked(_TRAIN), next((found for w in _TESTS if len(found := marked(w))), None)
    if test is None or not len(train):
        raise DataError(
            f"{column} marks no labelled entity as {'test' if len(train) else 'train'!r}. "
            "Fill in the target for some, or choose another split."
        )
    return Split(train, test, parts.labels[parts.codes[test[0]]])


def value_splits(parts: Categories) -> list[Split]:
    """Hold out each value of a column in turn."""
    codes = np.unique(parts.codes[parts.codes >= 0])
    return [_apart(parts.codes == code, parts.labels[code]) for code in codes]


def _apart(held_out: Bools, name: str) -> Split:
    return Split(np.flatnonzero(~held_out), np.flatnonzero(held_out), name)


def _check_folds(folds: int, fewest: int = 2) -> None:
    if not isinstance(folds, int | np.integer) or folds < fewest:
        raise SettingError(f"folds must be a whole number of at least {fewest}, not {folds!r}.")
