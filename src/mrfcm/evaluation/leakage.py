"""Inputs that give the target away, and labels so far from the rest that they decide the fit."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import collect_bags
from mrfcm.dimensions.fields import list_fields
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.steps import Dimension, Field
from mrfcm.dimensions.wording import source_column
from mrfcm.errors import DataError, setting
from mrfcm.evaluation.drift import is_near, spread_sample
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
    is_rule: bool = False  # a threshold on a bag's lowest or highest number, which is only noted


def refuse_leaks(db: Database, examples: Examples, dimensions: Sequence[Dimension]) -> None:
    """Stop at inputs that give the target away, unless accepted; note those that come close."""
    are_classes, target = bool(examples.classes), f"{db.target_table}.{examples.name}"
    accepted = set(db.schema.accept or ())
    found = find_leaks(Graph.of(db), examples, dimensions)
    found = [each for each in found if accepted.isdisjoint((each.name, each.accept_as))]
    if leaks := [each for each in found if _stops(each, are_classes)]:
        error = LeakError(_refusal(leaks, target))
        error.leaks = leaks
        raise error
    for each in found:
        notes.warning(
            f"{_subject(each)} alone explains {each.skill:.0%} of {target}. "
            "Check that it is known before the outcome."
        )


def find_leaks(graph: Graph, examples: Examples, dimensions: Sequence[Dimension]) -> list[Leak]:
    """The inputs that alone explain a suspect share of the target, the worst first.

    Every column is screened on a few entities, and those that stand out are measured on many.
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
        columns = [
            [(walks.sizes > 0) * 1.0],
            *(walks.read(f, target.numeric_target).columns for f in fields),
        ]
        firsts = np.cumsum([0, *map(len, columns[:-1])])
        shares = rough_shares(np.array([column for some in columns for column in some]), target)
        stands_out = np.maximum.reduceat(shares, firsts) >= WORTH_A_LOOK
        if stands_out.any():
            chosen = [field for field, high in zip(fields, stands_out[1:], strict=True) if high]
            found += _measured(*_read(graph, dimension, many), chosen, tried)
    found.sort(key=lambda leak: (not _stops(leak, are_classes), -round(leak.skill, 3), leak.name))
    worst: dict[str, Leak] = {}
    for leak in found:
        if leak.skill > SUSPECT[are_classes]:
            worst.setdefault(leak.name, leak)
    return list(worst.values())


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
    yield Leak(name, max([min(ends), *latest, *marks]))
    yield Leak(name, max(ends), is_rule=True)


def _subject(leak: Leak) -> str:
    return f"Having rows in {leak.name}" if leak.is_table else leak.name


def _refusal(leaks: Sequence[Leak], target: str) -> str:
    first, *others = leaks
    also = f", and so does {', '.join(each.name for each in others)}" if others else ""
    ignored = [each.name for each in leaks]
    accepted = [each.accept_as or each.name for each in leaks]
    return (
        f"{_subject(first)} gives {target} away: alone it explains {first.skill:.0%} of it{also}. "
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
