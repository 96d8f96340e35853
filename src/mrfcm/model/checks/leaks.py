"""Columns that give the target away by themselves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.fields import list_fields
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.steps import Dimension, Field
from mrfcm.dimensions.wording import source_column
from mrfcm.errors import DataError
from mrfcm.model.checks.glimpses import LastRows, is_near, spread_sample
from mrfcm.model.checks.telling import FEWEST_ENTITIES, Answers, rough_skills, skill
from mrfcm.model.examples import Examples
from mrfcm.progress import notes
from mrfcm.tables.database import Database

# Shares of the target explained, for classes and for numbers. For two even classes, 0.95 is about
# one entity wrong in 80.
GIVES_AWAY = {True: 0.95, False: 0.99}
SUSPECT = {True: 0.85, False: 0.97}
WORTH_A_LOOK = 0.6
SCREENED, CONFIRMED = 400, 50_000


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


def refuse_leaks(db: Database, examples: Examples, dimensions: Sequence[Dimension]) -> None:
    """Stop at inputs that give the target away, unless accepted; note those that come close."""
    are_classes, target = bool(examples.classes), f"{db.target_table}.{examples.name}"
    accepted = set(db.schema.accept or ())
    found = find_leaks(Graph.of(db), examples, dimensions)
    found = [each for each in found if accepted.isdisjoint((each.name, each.accept_as))]
    if leaks := [each for each in found if each.skill >= GIVES_AWAY[are_classes]]:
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
    if len(examples) < FEWEST_ENTITIES:
        return []
    near = {each: _fields(graph, each) for each in dimensions if is_near(graph, each)}
    tried = sum(map(len, near.values())) + len(near)
    few = examples.take(_screened(examples))
    many = examples.take(spread_sample(len(examples), CONFIRMED))
    answers = Answers.of(few.labels, bool(few.classes))
    worst: dict[str, Leak] = {}
    for dimension, fields in near.items():
        last = LastRows(graph, dimension, few.entities)
        columns = np.array([last.sizes > 0, *(each.values for each in last.read(fields))], float)
        stands_out = rough_skills(columns, answers) >= WORTH_A_LOOK
        if stands_out.any():
            chosen = [field for field, high in zip(fields, stands_out[1:], strict=True) if high]
            for leak in _measured(graph, dimension, chosen, many, tried):
                if leak.skill > worst.get(leak.name, Leak("", SUSPECT[answers.are_classes])).skill:
                    worst[leak.name] = leak
    return sorted(worst.values(), key=lambda leak: (-round(leak.skill, 3), leak.name))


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
    graph: Graph, dimension: Dimension, fields: Sequence[Field], examples: Examples, tried: int
) -> Iterator[Leak]:
    last = LastRows(graph, dimension, examples.entities)
    answers = Answers.of(examples.labels, bool(examples.classes))
    has_rows: Floats = (last.sizes > 0).astype(float)
    by_rows = skill(has_rows, answers, None, tried) if dimension.steps else 0.0
    if by_rows >= SUSPECT[answers.are_classes]:
        step = dimension.steps[-1]
        key = f"{step.child}.{step.key[0]}"
        # Every column of such a table is missing for one class, and none of them is to blame.
        yield Leak(step.child, by_rows, True, key) if step.down else Leak(key, by_rows)
        return
    for each in last.read(fields):
        sources = None if each.labels is None else len(np.unique(each.rows))
        yield Leak(
            source_column(each.field, dimension), skill(each.values, answers, sources, tried)
        )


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


def _ways(setting: str, names: Sequence[str]) -> str:
    import shlex

    import msgspec

    options = " ".join(f"--{setting} {shlex.quote(name)}" for name in names)
    line = f"{setting} = {msgspec.json.encode(names).decode()}"
    return f"give {options} (or put {line} at the top of schema.toml)"
