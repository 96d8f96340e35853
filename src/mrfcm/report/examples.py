"""Worked examples, and the waterfalls that show them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.graph import Graph
from mrfcm.explain.attribution import Output, State, base_scores, output_for
from mrfcm.explain.contributions import explain_all, explained_measures
from mrfcm.explain.explanation import REST, Explanation, explain
from mrfcm.large.database import LargeDatabase
from mrfcm.large.neighbourhood import TooManyRowsError, around_random
from mrfcm.levels.shown import Shown
from mrfcm.model.model import Model
from mrfcm.model.scoring import undated
from mrfcm.progress import notes
from mrfcm.report.measures import scale_of
from mrfcm.report.style import Scale, counted, decimals_for, fixed, percent
from mrfcm.tables.database import Database

EXAMPLES, STEPS, STEPS_WITH_ROWS, ROWS_SHOWN = 3, 6, 3, 8
# An average of fewer entities would give too much of one away.
SMALLEST_GROUP, LARGEST_GROUP = 5, 200
MAX_SCORED, FEWEST_SCORED = 5_000, 100


@dataclass(frozen=True)
class Step:
    words: str
    points: float
    value: str = ""  # in a group, what earned most of the points

    @property
    def sign(self) -> int:
        return 0 if self.words == REST else int(np.sign(self.points))


@dataclass(frozen=True)
class Waterfall:
    title: str
    verdict: str
    meaning: str  # of the score
    base: float
    steps: tuple[Step, ...]
    scale: Scale

    @classmethod
    def of(cls, explanation: Explanation, top: int) -> "Waterfall":
        reasons = explanation.reasons(top)
        steps = tuple(map(Step, reasons["reason"], reasons["contribution"]))
        verdict = f"Predicted class: {explanation.prediction}."
        if explanation.probability is None:
            number = float(explanation.prediction)
            verdict = f"Predicted: {fixed(number, decimals_for([number]))}."
        else:
            chance = percent(explanation.probability)
            verdict += f" The probability of class {explanation.label} is {chance}."
        meaning = explanation.target if explanation.is_log else explanation.meaning
        scale = Scale(explanation.is_log)
        return cls(str(explanation.key), verdict, meaning, explanation.base, steps, scale)

    @property
    def totals(self) -> list[float]:
        """The base, then the score after each step."""
        totals: list[float] = np.cumsum([self.base, *(step.points for step in self.steps)]).tolist()
        return totals

    @property
    def places(self) -> list[float]:
        """`totals`, from 0 at the lowest to 1 at the highest."""
        totals = self.totals
        low, span = min(totals), max(totals) - min(totals)
        return [(total - low) / span if span else 0.5 for total in totals]

    @property
    def decimals(self) -> int:
        return decimals_for(step.points for step in self.steps)

    def written(self, step: Step) -> str:
        return self.scale.effect(step.points, self.decimals)

    @property
    def written_base(self) -> str:
        return self.scale.level(self.base, self.decimals)

    @property
    def written_total(self) -> str:
        return self.scale.level(self.totals[-1], self.decimals)


@dataclass(frozen=True)
class Evidence:
    """The first rows behind one step."""

    words: str
    count: int
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Example:
    waterfall: Waterfall
    evidence: tuple[Evidence, ...] = ()


@dataclass(frozen=True, eq=False)
class _Group:
    title: str
    output: Output
    rows: Ints  # in order of score
    scores: Floats


def worked_examples(model: Model, db: Database, rows: bool) -> list[Example]:
    try:
        db, some = _drawn(model, db)
    except TooManyRowsError:
        notes.warning(
            "The report has no worked examples: their related rows exceed the memory limit."
        )
        return []
    if rows:
        return [_individual(model, db, group) for group in _groups(model, db, some, smallest=1)]
    return [Example(_average(model, db, each)) for each in _groups(model, db, some, SMALLEST_GROUP)]


def _drawn(model: Model, db: Database) -> tuple[Database, Ints]:
    """Some entities at random, in tables that are in memory."""
    if not isinstance(db, LargeDatabase):
        count = db.row_count(db.target_table)
        return db, np.sort(np.random.default_rng(model.seed).permutation(count)[:MAX_SCORED])
    try:
        return around_random(db, model.levels, MAX_SCORED, model.seed)
    except TooManyRowsError:
        return around_random(db, model.levels, FEWEST_SCORED, model.seed)


def _groups(model: Model, db: Database, rows: Ints, smallest: int) -> list[_Group]:
    """The highest, middle and lowest scores, or the surest of the commonest predicted classes."""
    rows = rows[~undated(model, db, rows)]
    scores = model.levels.scores(model.levels.states(Graph.of(db), rows))
    size = int(np.clip(len(rows) // 10, smallest, LARGEST_GROUP))
    chosen = []
    if model.task == "multiclass":
        predicted = scores.argmax(axis=1)
        for at in np.argsort(-np.bincount(predicted), kind="stable")[:EXAMPLES]:
            own, label = np.flatnonzero(predicted == at), model.classes[at]
            surest = own[np.argsort(-scores[own, at], kind="stable")[:size]]
            chosen.append((f"Predicted as {label}", output_for(model.levels, label), surest))
    elif len(rows) >= EXAMPLES * size:
        order, output = np.argsort(-scores[:, 0], kind="stable"), output_for(model.levels)
        firsts = {"High": 0, "Middle": (len(rows) - size) // 2, "Low": len(rows) - size}
        chosen = [(f"{name} scores", output, order[at : at + size]) for name, at in firsts.items()]
    return [
        _Group(title, output, rows[some], scores[some])
        for title, output, some in chosen
        if len(some) >= smallest
    ]


def _individual(model: Model, db: Database, group: _Group) -> Example:
    keys = db.keys().take([group.rows[len(group.rows) // 2]]).to_pylist()[0]
    values = tuple(keys.values())
    explanation = explain(
        model.levels, db, values[0] if len(values) == 1 else values, group.output.label
    )
    named = ", ".join(f"{name} {value}" for name, value in keys.items())
    waterfall = replace(Waterfall.of(explanation, STEPS), title=f"{group.title}: {named}")
    steps = enumerate(waterfall.steps[:STEPS_WITH_ROWS])
    return Example(waterfall, tuple(_evidence(explanation, *each) for each in steps))


def _evidence(explanation: Explanation, position: int, step: Step) -> Evidence:
    found = explanation.rows(position)
    first = found.head(ROWS_SHOWN).astype(object)
    cells = first.where(first.notna(), "").to_numpy().tolist()
    written = [[f"{c:.10g}" if isinstance(c, float) else str(c) for c in row] for row in cells]
    return Evidence(step.words, len(found), list(found.columns), written)


def _average(model: Model, db: Database, group: _Group) -> Waterfall:
    levels, output, scale = model.levels, group.output, scale_of(model.levels)
    steps = sorted(_measures(model, db, group), key=lambda step: -abs(step.points))
    if len(steps) > STEPS:
        steps[STEPS:] = [Step(REST, sum(step.points for step in steps[STEPS:]))]
    if output.label is None:
        mean = float(levels.link.numbers(group.scores).mean())
        outcome = f"prediction is {fixed(mean, decimals_for([mean]))}"
    else:
        chances = levels.link.probabilities(group.scores)[:, model.classes.index(output.label)]
        outcome = f"probability of class {output.label} is {percent(chances.mean())}"
    members = counted(len(group.rows), f"{db.target_table} row")
    verdict = f"The average of {members}. Their mean {outcome}."
    base = float(output.of(base_scores(levels)))
    meaning = f"{db.target_ref.column} (geometric mean)" if scale.multiplies else output.meaning
    return Waterfall(group.title, verdict, meaning, base, tuple(steps), scale)


def _measures(model: Model, db: Database, group: _Group) -> Iterator[Step]:
    """Each measure's mean contribution."""
    measures, rows = explained_measures(model.levels), np.sort(group.rows)
    found = explain_all(model.levels, db, rows, reasons=len(measures), label=group.output.label)
    sums = np.bincount(found.chosen.ravel() + 1, found.points.ravel(), len(measures) + 1)[1:]
    for rank, at in enumerate(np.argsort(-np.abs(sums), kind="stable")[: np.count_nonzero(sums)]):
        fact = ""
        if rank < STEPS:
            own = found.chosen == at
            fact = _fact(measures[at], found.values[own], found.points[own])
        yield Step(measures[at].name, float(sums[at]) / len(rows), fact)


def _fact(measure: Shown | State, values: Floats, points: Floats) -> str:
    """The range or category whose entities earned most of a group's points, if there are enough."""
    if isinstance(measure, State):
        names, places = ["below average", "above average"], (values > 0).astype(int)
    elif measure.kind in ("curve", "category"):
        names, places = measure.row_names, measure.places(values)
    else:
        return ""
    counts, earned = np.bincount(places), np.bincount(places, points * points.sum())
    best = int(earned.argmax())
    if counts[best] < SMALLEST_GROUP:
        return ""
    return f"{names[best]} for {counts[best]} of the {len(values)}"
