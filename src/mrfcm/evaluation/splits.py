"""Choose how to hold examples out, and make the folds."""

from dataclasses import dataclass, replace

import numpy as np

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.errors import DataError, SettingError, UnknownNameError, setting
from mrfcm.evaluation.groups import Subjects, missing_as_singletons, repeated_subjects
from mrfcm.evaluation.results import SplitKind
from mrfcm.levels.examples import MIN_LABELLED_ENTITIES, Examples
from mrfcm.tables.database import Database, column_of
from mrfcm.tables.durations import Span, show_moment
from mrfcm.tables.encoded import Categories, Link, Times
from mrfcm.tables.time.dates import cutoffs_of, time_format

# The earliest examples are only trained on, so that the first model has something to learn from.
WARM_UP = 0.4

_TRAIN = {"train", "training"}
_TESTS = ({"test", "testing", "holdout"}, {"val", "valid", "validation", "dev"})

KINDS = ("time", "random", "group")
# A column with more values than this names groups to deal into folds, not the folds themselves.
MAX_NAMED_FOLDS = 20


@dataclass(frozen=True, eq=False)
class Split:
    """Positions among the examples."""

    train: Ints
    test: Ints
    name: str = ""


def can_learn(examples: Examples, positions: Ints) -> bool:
    return len(positions) >= MIN_LABELLED_ENTITIES and bool(np.ptp(examples.labels[positions]) > 0)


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


class TooFewError(DataError):
    """No fold has enough examples to train on."""


@dataclass(frozen=True, eq=False)
class Plan:
    kind: SplitKind
    method: str
    splits: list[Split]
    clusters: Ints | None = None  # examples that are not independent of each other share a number
    cautions: tuple[str, ...] = ()

    @property
    def ranked_within(self) -> Ints | None:
        """Each held-out example's fold. Periods are not trained on each other, and rank as one."""
        sizes = [len(split.test) for split in self.splits]
        return None if self.kind == "time" else np.repeat(np.arange(len(sizes)), sizes)


@dataclass(frozen=True)
class Splitting:
    """How to hold examples out. `by` is one of KINDS or a column; None chooses by the data."""

    by: str | None = None
    folds: int = 10
    group: str | None = None
    segments: str | None = None  # a column by whose values the results are also given

    def column(self, db: Database) -> str | None:
        """The column that `by` names, if it does."""
        if self.by is None or self.by in KINDS:
            return None
        try:
            return column_of(db, db.target_table, self.by)
        except UnknownNameError:
            choices = [*KINDS, *db.column_names(db.target_table)]
            raise UnknownNameError.among("split or column", self.by, choices) from None

    def non_inputs(self, db: Database) -> list[str]:
        """A column that marks the folds is no input. A key or a date keeps its other uses."""
        column, table = self.column(db), db.schema.tables[db.target_table]
        is_input = column in (*(table.numeric or ()), *(table.categorical or ()))
        return [f"{db.target_table}.{column}"] if is_input else []

    def plan(self, db: Database, examples: Examples, seed: int) -> Plan:
        if self.group is not None and self.by not in (None, "group"):
            raise SettingError(f"A group column goes with the split 'group', not {self.by!r}.")
        is_timed = db.schema.has_cutoffs
        by = self.by or ("group" if self.group else "time" if is_timed else "random")
        repeated = repeated_subjects(db, examples) if by in ("random", "time") else None
        if repeated and self.by is None and not is_timed:
            plan = _dealt(examples, repeated.column, repeated.groups, self.folds, seed)
        elif by == "random":
            plan = _random_plan(db, examples, self.folds, seed)
        elif by == "group":
            column = self.group and column_of(db, db.target_table, self.group)
            plan = _group_plan(db, examples, column, self.folds, seed)
        elif by == "time":
            plan = _time_plan(db, examples, cutoffs_of(db), self.folds)
        else:
            plan = _column_plan(db, examples, self.column(db) or by, self.folds, seed)
        if self.by is None and by == "time" and not plan.splits:
            plan = _untimed_plan(db, examples, repeated, self.folds, seed)
        if not any(can_learn(examples, split.train) for split in plan.splits):
            raise TooFewError(
                f"No fold of this split ({plan.method}) leaves enough to learn from. "
                f"Label more entities, or choose another {setting('split')}."
            )
        return replace(plan, cautions=(*plan.cautions, *_on_repeats(repeated, plan.kind)))


def _on_repeats(repeated: Subjects | None, kind: SplitKind) -> list[str]:
    if repeated is None:
        return []
    fact = f"The label is nearly the same for all rows of one {repeated.column}"
    if kind == "group":
        other = setting("split", "random")
        return [f"{fact}, so the score is for new ones. {other} scores known ones."]
    other = setting("split", "group")
    return [f"{fact}, and this split lets the model recognise them. {other} scores new ones."]


def _fewer_folds(examples: Examples, groups: Ints, folds: int) -> int:
    """Two classes are compared within a fold, so each fold needs some of both."""
    if examples.task != "binary" or not isinstance(folds, int | np.integer):
        return folds
    fewest = min(len(np.unique(groups[examples.labels == each])) for each in (0, 1))
    return min(folds, max(fewest, 2))


def _random_plan(db: Database, examples: Examples, folds: int, seed: int) -> Plan:
    folds = _fewer_folds(examples, np.arange(len(examples)), folds)
    made = random_splits(examples, folds, seed)
    caution = "Random folds let the model train on entities later than those it is scored on."
    cautions = (caution,) if db.tables[db.target_table].time else ()
    method = f"{len(made)} random folds{', stratified' if examples.classes else ''}"
    return Plan("random", method, made, _subjects(db, examples), cautions)


def _untimed_plan(
    db: Database, examples: Examples, repeated: Subjects | None, folds: int, seed: int
) -> Plan:
    """For entities whose times leave no earlier and later part, as with a single snapshot."""
    subjects = _subjects(db, examples)
    if repeated:
        plan = _dealt(examples, repeated.column, repeated.groups, folds, seed)
    elif subjects is not None and 1 < len(np.unique(subjects)) < len(subjects):
        plan = _group_plan(db, examples, None, folds, seed)
    else:
        plan = _random_plan(db, examples, folds, seed)
    caution = "The cut-offs are too close together to split by time, so later periods are untested."
    return replace(plan, cautions=(caution,))


def _group_plan(
    db: Database, examples: Examples, column: str | None, folds: int, seed: int
) -> Plan:
    if column is None and (repeated := repeated_subjects(db, examples)):
        return _dealt(examples, repeated.column, repeated.groups, folds, seed)
    if column is None:
        link = _only_shared_key(db)
        column, groups = ", ".join(link.columns), link.parent_rows
    else:
        groups = db.categories(db.target_table, column).codes
    return _dealt(examples, column, missing_as_singletons(groups[examples.entities]), folds, seed)


def _dealt(examples: Examples, column: str, groups: Ints, folds: int, seed: int) -> Plan:
    events = examples.labels if examples.task == "binary" else None
    made = group_splits(groups, _fewer_folds(examples, groups, folds), seed, events)
    return Plan("group", f"{len(made)} folds that keep each {column} whole", made, groups)


def _time_plan(db: Database, examples: Examples, times: Floats | None, folds: int) -> Plan:
    name = db.target_table
    if times is None:
        raise SettingError(
            f"Table {name!r} has no time to split by. Give {setting('time', 'COLUMN')}, or set "
            f"time under [tables.{name}] in schema.toml."
        )
    times = times[examples.entities]
    gap = Span.of(db.schema.horizon, "horizon") if db.schema.horizon else None
    every = time_splits(times, folds, gap, time_format(db.schema))
    made = [split for split in every if can_learn(examples, split.train)]
    if gap and not made and any(can_learn(examples, each.train) for each in _gapless(times, folds)):
        raise TooFewError(
            f"With a horizon of {gap.text}, too few outcomes are known before the last cut-offs, "
            "so no later period can be scored. Add earlier entities, or give "
            f"{setting('split', 'group' if _shared_keys(db) else 'random')}, whose score may be "
            "higher than that of any forecast."
        )
    cautions = []
    if gap is None:
        cautions.append(
            "No horizon is set, so each outcome is taken as known at once. If outcomes take time "
            f"to show, give {setting('horizon', '90d')} or the like."
        )
    if skipped := len(every) - len(made):
        cautions.append(f"Early periods with too little before them are not scored: {skipped}.")
    if undated := int(np.isnan(times).sum()):
        cautions.append(f"Entities without a time are neither trained on nor scored: {undated:,}.")
    periods = "the last period" if len(made) == 1 else f"{len(made)} rolling periods, each"
    method = f"{periods} predicted from earlier entities"
    method += f", with a gap of {gap.text}" if gap else ""
    return Plan("time", method, made, _subjects(db, examples), tuple(cautions))


def _gapless(times: Floats, folds: int) -> list[Split]:
    return time_splits(times, folds, None, None)


def _column_plan(db: Database, examples: Examples, column: str, folds: int, seed: int) -> Plan:
    name = db.target_table
    if column == db.target.column:
        raise SettingError(f"{name}.{column} is the target, so it cannot mark the folds.")
    if isinstance(dates := db.tables[name].columns.get(column), Times):
        return _time_plan(db, examples, dates.values, folds)
    every = db.categories(name, column)
    parts = Categories(every.codes[examples.entities], every.labels)
    if holdout := holdout_split(parts, f"{name}.{column}"):
        method = f"trained on {column} = train, scored on {holdout.name}"
        return Plan("column", method, [holdout], _subjects(db, examples))
    if len(every.labels) > MAX_NAMED_FOLDS:
        return replace(_group_plan(db, examples, column, folds, seed), kind="column")
    made = value_splits(parts)
    method = f"{len(made)} folds, one for each value of {column}"
    return Plan("column", method, made, _subjects(db, examples))


def _shared_keys(db: Database) -> list[Link]:
    """The target table's foreign keys that lead several entities to one parent."""
    own = (link for link in db.links if link.child == db.target_table)
    return [k for k in own if np.bincount(k.parent_rows[k.parent_rows >= 0]).max(initial=0) > 1]


def _only_shared_key(db: Database) -> Link:
    links = _shared_keys(db)
    if len(links) != 1:
        columns = [link.columns[0] for link in links] or ["COLUMN"]
        choices = " or ".join(setting("group", column) for column in columns)
        raise SettingError(f"Which rows of {db.target_table} belong together? Give {choices}.")
    return links[0]


def _subjects(db: Database, examples: Examples) -> Ints | None:
    """A table of cut-offs asks about each subject again and again, and those answers are alike."""
    links = _shared_keys(db) if db.schema.tables[db.target_table].subject_key else []
    return missing_as_singletons(links[0].parent_rows[examples.entities]) if links else None
