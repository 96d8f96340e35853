"""Inputs that give the target away, and labels so far from the rest that they decide the fit."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import collect_bags
from mrfcm.dimensions.fields import list_fields
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.steps import Dimension, Field
from mrfcm.dimensions.wording import source_column
from mrfcm.errors import DataError, setting
from mrfcm.evaluation.drift import is_near, spread_sample
from mrfcm.evaluation.pairs import explained_by_pair, telling_pairs
from mrfcm.evaluation.univariate import (
    MAX_KINDS,
    MIN_ENTITIES_FOR_LEAK_CHECK,
    Contents,
    RankedTarget,
    Walks,
    explained_share,
    rough_shares,
)
from mrfcm.levels.examples import Examples
from mrfcm.progress import notes
from mrfcm.tables.database import Database

# Shares of the target explained, for classes and for numbers. For two even classes, 0.95 is about
# one entity wrong in 80.
GIVES_AWAY = {True: 0.95, False: 0.99}
SUSPECT = {True: 0.85, False: 0.97}
WORTH_A_LOOK = 0.6
SCREENED, CONFIRMED = 400, 50_000
MAX_WALKS = 1_000_000  # that are read at once, or else those of `MIN_READ` entities
MIN_READ = 100
# Of several classes, so many of the largest are each set against the rest: in the entity's own row
# and its parents, and in bags.
MAX_CLASSES_APART, MAX_CLASSES_APART_IN_BAGS = 20, 6
SMALL_TABLE = 300  # entities, among which a measurement may well set one class apart
MIN_READINGS, MAX_SHARE_OF_A_READING = 10, 0.25

MIN_LABELS_FOR_OUTLIERS = 20
# A label is wild at this many times the distance from the median that holds nearly all of them.
WILD, NEARLY_ALL = 20, 0.97


class LeakError(DataError):
    """An input gives the target away. `leaks` lists every such input."""

    leaks: Sequence["Leak"] = ()


@dataclass(frozen=True)
class Leak:
    """`name` is a "table.column", or a table whose having rows at all tells the target."""

    name: str
    skill: float
    is_table: bool = False
    accept_as: str = ""  # a table is accepted by the name of its key
    is_rule: bool = False  # a threshold that one may well want to learn, which is only noted
    is_measurement: bool = False  # a number of many values, with no common code or blank
    of_class: str = ""  # the one class that it tells from the rest
    partner: str = ""  # the other column of a pair


def refuse_leaks(db: Database, examples: Examples, dimensions: Sequence[Dimension]) -> None:
    """Stop at inputs that give the target away, unless accepted; note those that come close."""
    are_classes, target = bool(examples.classes), f"{db.target_table}.{examples.name}"
    accepted = set(db.schema.accept or ())
    every = find_leaks(Graph.of(db), examples, dimensions)
    found = [e for e in every if accepted.isdisjoint((e.name, e.accept_as, e.partner))]
    leaks = [each for each in found if _stops(each, are_classes)]
    if any(each.is_measurement and _stops(each, are_classes) for each in set(every) - set(found)):
        # The user says that measurements do part the classes, so it is no news that others do.
        leaks = [each for each in leaks if not each.is_measurement]
    if leaks:
        error = LeakError(_refusal(leaks, target))
        error.leaks = leaks
        raise error
    for each in found:
        notes.warning(
            f"{_subject(each)} {'together explain' if each.partner else 'alone explains'} "
            f"{each.skill:.0%} of {_told(each, target)}. Check that it is known before the outcome."
        )


def find_leaks(graph: Graph, examples: Examples, dimensions: Sequence[Dimension]) -> list[Leak]:
    """The inputs that explain a suspect share of the target or of a class, the worst first.

    Every column is screened on a few entities, and those that stand out are measured on many. If
    none gives the target away, pairs are tried.
    """
    if len(examples) < MIN_ENTITIES_FOR_LEAK_CHECK:
        return []
    near = {each: _fields(graph, each) for each in dimensions if is_near(graph, each)}
    tried = sum(map(len, near.values())) + len(near)
    few = examples.take(_screened(examples))
    many = examples.take(spread_sample(len(examples), CONFIRMED))
    are_classes = bool(examples.classes)
    found: list[Leak] = []
    for dimension, fields in near.items():
        walks, target = _read(graph, dimension, few)
        for code in (None, *_classes_apart(examples, dimension)):
            if (chosen := _standing_out(walks, _against(target, code), fields)) is None:
                continue
            all_walks, whole = _read(graph, dimension, many)
            for leak in _measured(all_walks, _against(whole, code), chosen, tried):
                if code is not None:
                    is_rule = leak.is_rule or (leak.is_measurement and len(many) < SMALL_TABLE)
                    leak = replace(leak, of_class=str(examples.classes[code]), is_rule=is_rule)
                found.append(leak)
    if not any(_stops(leak, are_classes) for leak in found):
        found += (each for each in _pairs(graph, near, few, many) if _stops(each, are_classes))
    found.sort(
        key=lambda e: (not _stops(e, are_classes), bool(e.of_class), -round(e.skill, 3), e.name)
    )
    worst: dict[str, Leak] = {}
    for leak in found:
        if leak.skill > SUSPECT[are_classes]:
            worst.setdefault(leak.name, leak)
    return list(worst.values())


def _classes_apart(examples: Examples, dimension: Dimension) -> list[int]:
    if examples.task != "multiclass":
        return []
    counts = np.bincount(examples.labels.astype(int))
    most = MAX_CLASSES_APART_IN_BAGS if dimension.descent else MAX_CLASSES_APART
    return [int(at) for at in np.argsort(-counts, kind="stable")[:most] if counts[at]]


def _against(target: RankedTarget, code: int | None) -> RankedTarget:
    return target if code is None else RankedTarget((target.values == code) * 1.0, True)


def _standing_out(walks: Walks, target: RankedTarget, fields: list[Field]) -> list[Field] | None:
    """The fields that are worth measuring; None if neither they nor having rows at all are."""
    read = (walks.read(field, target.numeric_target).columns for field in fields)
    columns = [[(walks.sizes > 0) * 1.0], *read]
    firsts = np.cumsum([0, *map(len, columns[:-1])])
    shares = rough_shares(np.array([column for some in columns for column in some]), target)
    is_high = np.maximum.reduceat(shares, firsts) >= WORTH_A_LOOK
    chosen = [field for field, high in zip(fields, is_high[1:], strict=True) if high]
    return chosen if is_high.any() and len(target.shares) > 1 else None


def _pairs(
    graph: Graph, near: dict[Dimension, list[Field]], few: Examples, many: Examples
) -> Iterator[Leak]:
    """Among the columns of the entity's own row and of its parents."""
    fields = {
        source_column(field, dimension): (dimension, field)
        for dimension, some in near.items()
        for field in some
        if not (dimension.descent or field.over) and field.part in ("", "days", "age")
    }
    categories: set[str] = set()

    def read(names: Sequence[str], examples: Examples) -> tuple[dict[str, Floats], RankedTarget]:
        target, columns = RankedTarget.of(examples.labels, bool(examples.classes)), {}
        dimensions = {fields[name][0] for name in names}
        walks = {each: Walks(collect_bags(graph, each, examples.entities)) for each in dimensions}
        for name in names:
            held = walks[fields[name][0]].read(fields[name][1], target.numeric_target)
            columns[name] = held.ends[0]
            categories.update([] if held.sources is None else [name])
        return columns, target

    screened, target = read(list(fields), few)
    for first, second in telling_pairs(screened, categories, target):
        columns, whole = read([first, second], many)
        skill = explained_by_pair(columns, categories, whole, 2 * len(fields) ** 2)
        yield Leak(first, skill, is_measurement=True, partner=second)


def _stops(leak: Leak, are_classes: bool) -> bool:
    return leak.skill >= GIVES_AWAY[are_classes] and not leak.is_rule


def _read(graph: Graph, dimension: Dimension, examples: Examples) -> tuple[Walks, RankedTarget]:
    bags = collect_bags(graph, dimension, examples.entities)
    count = max(int(np.searchsorted(bags.slices.sizes.cumsum(), MAX_WALKS)), MIN_READ)
    if count < len(examples):
        examples = examples.take(np.arange(count))
        bags = collect_bags(graph, dimension, examples.entities)
    return Walks(bags), RankedTarget.of(examples.labels, bool(examples.classes))


def _fields(graph: Graph, dimension: Dimension) -> list[Field]:
    """Under a cut-off, a row's own time is known by definition, however much it tells."""
    dated = () if graph.cutoffs is None else graph.tables.values()
    times = {f"{table.name}.{table.time}" for table in dated if table.time}
    return [f for f in list_fields(graph, dimension) if source_column(f, dimension) not in times]


def _screened(examples: Examples) -> Ints:
    """A sample in which a rare class is as well seen as a common one."""
    drawn = spread_sample(len(examples), CONFIRMED)
    if examples.task != "binary":
        return drawn[: max(SCREENED, 20 * len(examples.classes))]
    is_event = examples.labels[drawn] > 0
    places = np.where(is_event, is_event.cumsum(), (~is_event).cumsum())
    chosen = drawn[places <= SCREENED // 2]
    return chosen[spread_sample(len(chosen), SCREENED)]


def _measured(
    walks: Walks, target: RankedTarget, fields: Sequence[Field], tried: int
) -> Iterator[Leak]:
    dimension = walks.bags.dimension
    has_rows: Floats = (walks.sizes > 0).astype(float)
    by_rows = explained_share(has_rows, target, None, tried) if dimension.steps else 0.0
    if by_rows >= SUSPECT[target.are_classes]:
        step = dimension.steps[-1]
        key = f"{step.child}.{step.key[0]}"
        # Every column of such a table is missing for one class, and none of them is to blame.
        yield Leak(step.child, by_rows, True, key) if step.down else Leak(key, by_rows)
        return
    for field in fields:
        name = source_column(field, dimension)
        yield from _judged(name, walks.read(field, target.numeric_target), target, tried)


def _judged(name: str, held: Contents, target: RankedTarget, tried: int) -> Iterator[Leak]:
    """An outcome is recorded on every row, on the latest, or by a row of its own kind.

    "Some row's number passes a threshold" is instead what learning from bags is for.
    """
    ends = [explained_share(each, target, held.sources, tried) for each in held.ends]
    latest = [explained_share(each, target, held.sources, tried) for each in held.latest]
    choices = tried * float(held.choices) ** MAX_KINDS
    marks = [explained_share(each.astype(float), target, None, choices) for each in held.marks]
    is_measurement = held.sources is None and len(ends) == 1 and _is_measurement(held.ends[0])
    yield Leak(name, max([min(ends), *latest, *marks]), is_measurement=is_measurement)
    yield Leak(name, max(ends), is_rule=True)


def _is_measurement(values: Floats) -> bool:
    counts = np.unique(values, return_counts=True)[1]
    is_spread = len(counts) >= MIN_READINGS and counts.max() <= MAX_SHARE_OF_A_READING * len(values)
    return bool(is_spread and np.isnan(values).mean() < 1 - NEARLY_ALL)


def _subject(leak: Leak) -> str:
    if leak.partner:
        return f"{leak.name} and {leak.partner}"
    return f"Having rows in {leak.name}" if leak.is_table else leak.name


def _told(leak: Leak, target: str) -> str:
    return f"{target} = {leak.of_class}" if leak.of_class else target


def _refusal(leaks: Sequence[Leak], target: str) -> str:
    first, *others = leaks
    if first.partner:
        return (
            f"{_subject(first)} give {target} away: together they explain {first.skill:.0%} of it. "
            f"If one is not known when a prediction is due, give {setting('ignore', [first.name])} "
            f"or {setting('ignore', [first.partner])}. "
            f"If both are, {_ways('accept', [first.name])}."
        )
    also = f", and so does {', '.join(each.name for each in others)}" if others else ""
    ignored = [each.name for each in leaks]
    measured = [each for each in leaks if each.is_measurement]
    accepted = [each.accept_as or each.name for each in leaks if each not in measured[1:]]
    return (
        f"{_subject(first)} gives {_told(first, target)} away: alone it explains "
        f"{first.skill:.0%} of it{also}. "
        f"If that is not known when a prediction is due, {_ways('ignore', ignored)}. "
        f"If it is, {_ways('accept', accepted)}."
    )


def _ways(name: str, columns: list[str]) -> str:
    line = f"{name} = {json.dumps(columns, ensure_ascii=False)}"
    return f"give {setting(name, columns)} (or put {line} at the top of schema.toml)"


def note_wild_labels(db: Database, examples: Examples) -> None:
    """A code such as 99999 for "unknown" outweighs every true label under a squared error."""
    if examples.classes or len(examples) < MIN_LABELS_FOR_OUTLIERS:
        return
    distances = np.abs(examples.labels - np.median(examples.labels))
    usual = np.quantile(distances, NEARLY_ALL, method="lower")
    is_wild, squares = distances > WILD * usual, (distances / distances.max()) ** 2
    if usual == 0 or squares[is_wild].sum() < squares.sum() / 2:
        return
    name, worst, rest = db.target_table, distances.argmax(), examples.labels[~is_wild]
    others = f" and {is_wild.sum() - 1:,} more like it" if is_wild.sum() > 1 else ""
    notes.warning(
        f"{name}.{examples.name}, data row {db.raw(name).data_row(examples.entities[worst])}: "
        f"the label {examples.labels[worst]:g}{others} will dominate the fit, as the rest run from "
        f"{rest.min():.4g} to {rest.max():.4g}. Correct it or, if it means unknown, list it as "
        f"missing under [tables.{name}] in schema.toml."
    )
