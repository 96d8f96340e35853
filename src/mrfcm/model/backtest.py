"""Test one or two saved models on new data."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.cells.dates import DAY
from mrfcm.errors import DataError, SettingError, setting
from mrfcm.evaluation import comparison, population
from mrfcm.evaluation.cross_validation import small_sample_cautions
from mrfcm.evaluation.decisions import predicted_values, thresholds
from mrfcm.evaluation.metrics import Figures, calibration, estimate, estimates
from mrfcm.evaluation.population import Histogram, Watched
from mrfcm.evaluation.results import Segment
from mrfcm.evaluation.segments import SegmentColumn, means, periods, pooled, resampled, segments
from mrfcm.explain.contributions import beside_keys
from mrfcm.levels.examples import Examples
from mrfcm.levels.losses import default_loss
from mrfcm.memory import MemoryLike
from mrfcm.model.backtest_results import Backtest, Bin, ModelBacktest, Period, Shift
from mrfcm.model.held_out import NewData, Training, class_place
from mrfcm.model.model import Model, load
from mrfcm.model.predict import check_threshold
from mrfcm.tables.durations import show_moment
from mrfcm.tables.encoded import MIN_SHARING, Categories
from mrfcm.tables.entities import ROW, keys_of
from mrfcm.tables.time.dates import time_format

ModelLike = Model | str | os.PathLike[str]

SEED = 0
MIN_COMPARED = 20  # entities, for a stability index
IMPOSSIBLE = -1e3  # the score of a class that a model has never seen
NAMES = ("first model", "second model")


def backtest(
    models: ModelLike | Sequence[ModelLike],
    source: Any,
    by: str | None = None,
    *,
    end: object = None,
    at: object = None,
    threshold: float | None = None,
    trained_on: Any = None,
    complete: bool = False,
    memory: MemoryLike = None,
) -> Backtest:
    """Score saved models on the matured outcomes of entities that they were not trained on.

    The result has the metrics in all, by period and by segment, calibration, and the stability
    index of the score and of each measure. Two models are compared on the same entities.
    `to_dict()` gives it all as plain containers, and `report(path)` writes a page.

    >>> import mrfcm
    >>> from mrfcm.datasets import make_planted
    >>> shop = make_planted(400).database
    >>> model = mrfcm.fit(shop, weights=[1] * 300 + [0] * 100)
    >>> result = backtest(model, shop, by="region_id")
    >>> result.scored, result.roc_auc > 0.7
    (100, True)

    Args:
        models: A model or its file, or a list of two.
        source: A `Database`, or anything that one can be opened from. It may hold the training
            entities too, and must where the model reads earlier outcomes.
        by: A column, of the target table or of a parent, that marks the segments.
        end: The last day that the data covers. By default, that of its latest row.
        at: The new cut-off of a model that has one for all entities, unless the source's schema
            states it.
        threshold: From where an entity is flagged, when two models' decisions are compared.
        trained_on: The training data of a model whose file holds no record of it.
        complete: Take the tables as up to date, as in `predict`.
        memory: The most that the process may use, such as "4GB".
    """
    named = _named(models)
    check_threshold(named[0][1].levels.link, threshold)
    data = [NewData.open(model, source, at, memory, complete) for _, model in named]
    first, examples = data[0], _same_question(data)
    column = None if by is None else SegmentColumn.find(first.db, by)
    trainings = [each.training(trained_on) for each in data]
    last = first.end(end)
    is_held_out, is_scored, set_aside = _sorted_out(data, trainings, examples, last)
    rows = np.flatnonzero(is_held_out)
    weights = _weights(data, trainings, examples, is_held_out)
    held_out = replace(
        examples, labels=np.where(is_scored, examples.labels, np.nan), weights=weights
    )
    trial = _Trial.of(first, held_out.take(rows), column)
    runs = [trial.run(*each) for each in zip(data, trainings, strict=True)]
    figures = trial.figures(runs)
    results = tuple(
        trial.result(name, model, run, own)
        for (name, model), run, own in zip(named, runs, figures, strict=True)
    )
    compared, changed = _compared(first, trial, runs, figures, threshold)
    wanted = default_loss(examples.task).metrics
    files = (Path(each) for each in _listed(models) if not isinstance(each, Model))
    return Backtest(
        target=str(first.db.target_ref),
        task=examples.task,
        event=None if first.model.event is None else str(first.model.event),
        end=None if last is None else _last_moment(first, last),
        entities=len(examples),
        set_aside=set_aside,
        held_out=len(rows),
        scored=len(trial.scored),
        headline=next((name for name in wanted if name in results[0].metrics), None),
        by=str(column.ref) if column else None,
        periods=trial.period_list,
        models=results,
        comparison=compared,
        cautions=tuple(dict.fromkeys(_cautions(data, trainings, trial, set_aside))),
        _changed=changed,
        _read_from=(*first.db.read_from, *files),
    )


def _listed(models: ModelLike | Sequence[ModelLike]) -> list[ModelLike]:
    given = list(models) if isinstance(models, list | tuple) else [models]
    if not 1 <= len(given) <= 2 or not all(isinstance(m, Model | str | os.PathLike) for m in given):
        raise SettingError("A backtest takes a model or its file, or a list of two.")
    return given  # type: ignore[return-value]


def _named(models: ModelLike | Sequence[ModelLike]) -> list[tuple[str, Model]]:
    given = _listed(models)
    names = [NAMES[at] if isinstance(m, Model) else Path(m).name for at, m in enumerate(given)]
    names = ["model"] if names == [NAMES[0]] else names
    loaded = [each if isinstance(each, Model) else load(each) for each in given]
    asked = [(m.schema.target, m.task, m.schema.has_cutoffs) for m in loaded]
    if asked[0] != asked[-1]:
        words = (f"{name} ({task}, {'with' if t else 'no'} cut-offs)" for name, task, t in asked)
        raise SettingError(
            f"The models predict different things: {' and '.join(words)}. Test each by itself."
        )
    return list(zip(names if len(set(names)) == len(names) else NAMES, loaded, strict=False))


def _same_question(data: Sequence[NewData]) -> Examples:
    """The entities and their labels, with every class that either model knows."""
    first, other = data[0], data[-1]
    examples, theirs = first.examples(other.model.classes), other.examples(())
    places = [class_place(str(each), list(examples.classes)) for each in theirs.classes]
    labels = theirs.labels
    if places:
        labels = np.array([*places, np.nan])[np.nan_to_num(labels, nan=-1).astype(int)]
    cutoffs = [np.zeros(0) if each.cutoffs is None else each.cutoffs for each in (first, other)]
    pairs = {
        "entities": (first.raw.places, other.raw.places),
        "cut-offs": cutoffs,
        "outcomes": (examples.labels, labels),
    }
    differing = [what for what, (a, b) in pairs.items() if not np.array_equal(a, b, equal_nan=True)]
    differing += ["horizons"] * (len({each.horizon.length for each in data if each.horizon}) > 1)
    if differing:
        raise SettingError(
            f"The models have different {differing[0]}, so their predictions cannot be paired. "
            "Test each by itself."
        )
    return examples


def _sorted_out(
    data: Sequence[NewData], trainings: Sequence[Training], examples: Examples, end: float | None
) -> tuple[Bools, Bools, dict[str, int]]:
    """The held-out entities, those of them that are scored, and why the others are not."""
    first, left, counts = data[0], np.ones(len(examples), bool), dict[str, int]()

    def without(reason: str, marked: Bools) -> Bools:
        if count := int(np.count_nonzero(left & marked)):
            counts[reason] = counts.get(reason, 0) + count
        return left & ~marked

    if first.cutoffs is not None:
        left = without("no cut-off", np.isnan(first.cutoffs))
        left = without("made after the cut-off", first.too_new())
    for each, training in zip(data, trainings, strict=True):
        reason = "in the training period" if training.members is None else "trained on"
        left = without(reason, each.seen(training))
        if not left.any():
            raise _nothing_new(each, training)
    held_out = left
    left = without("not yet matured", ~np.logical_and.reduce([d.matured(end) for d in data]))
    return held_out, without("no outcome", np.isnan(examples.labels)), counts


def _nothing_new(data: NewData, training: Training) -> DataError:
    name, schema = data.db.target_table, data.model.schema
    if not data.raw.size:
        return DataError(f"Table {name!r} has no rows, so there is nothing to test the model on.")
    if training.last is not None:
        horizon = data.horizon if data.repeats_subjects or schema.cutoff else None
        last = show_moment(training.last, time_format(schema))
        later = f"at least {horizon.text} later" if horizon else "later"
        how = f", as {setting('at', 'DATE')}" if schema.cutoff else ""
        return DataError(
            f"No row of {name} is held out: the model was trained on cut-offs up to {last}. Give "
            f"data with a cut-off that is {later}{how}, and its own outcomes."
        )
    told = f"their {' and '.join(data.section.key) or 'values'}"
    return DataError(
        f"No row of {name} is held out: by {told}, the model was trained on them all. Give new "
        "entities, with keys of their own. `evaluate` scores a learner on the training data."
    )


def _weights(
    data: Sequence[NewData], trainings: Sequence[Training], examples: Examples, held_out: Bools
) -> Floats:
    """A sample that favoured a rare class leaves too few of it, so the classes' mix is restored."""
    if not any(map(_thinned_a_class, data, trainings)):
        return examples.weights
    labels = np.nan_to_num(examples.labels, nan=len(examples.classes)).astype(int)
    return np.asarray((np.bincount(labels) / np.bincount(labels, held_out).clip(1))[labels])


def _thinned_a_class(data: NewData, training: Training) -> bool:
    made = data.model.provenance
    return bool(made and made.sampling == "by class" and training.members is not None)


@dataclass(frozen=True, eq=False)
class _Run:
    """One model over the held-out entities."""

    scores: Floats
    watched: list[Watched]
    shifts: list[Shift]


@dataclass(frozen=True, eq=False)
class _Trial:
    """The held-out entities. Their labels are NaN unless they have matured."""

    held_out: Examples
    scored: Ints  # positions among them
    periods: Categories
    parts: Categories | None  # the segments of those scored
    clusters: Ints | None  # of those scored

    @classmethod
    def of(cls, data: NewData, held_out: Examples, by: SegmentColumn | None) -> "_Trial":
        scored = np.flatnonzero(~np.isnan(held_out.labels))
        rows, parts, clusters = held_out.entities[scored], None, None
        if data.repeats_subjects:
            clusters = np.unique(data.identities()[rows], return_inverse=True)[1]
        if by is not None:
            every = data.entities.segments(by)
            parts = pooled(Categories(every.codes[rows], every.labels), clusters)
        spans = Categories(np.zeros(len(held_out), int), ())
        if data.cutoffs is not None:
            spans = periods(data.cutoffs[held_out.entities], time_format(data.model.schema))
        return cls(held_out, scored, spans, parts, clusters)

    @property
    def tested(self) -> Examples:
        return self.held_out.take(self.scored)

    @property
    def period_list(self) -> tuple[Period, ...]:
        sizes = np.bincount(self.periods.codes, minlength=len(self.periods.labels)).tolist()
        return tuple(map(Period, self.periods.labels, sizes))

    def run(self, data: NewData, training: Training) -> _Run:
        levels, size = data.model.levels, max(len(self.periods.labels), 1)
        watched, scores = population.watched(levels), np.empty((len(self.held_out), levels.outputs))
        stored = training.histograms if training.histograms and len(scores) >= MIN_COMPARED else ()
        then = {each.code: histogram for each, histogram in zip(watched, stored, strict=False)}
        rows = {each.code: row for row, each in enumerate(watched) if each.code in then}
        counts = {code: np.zeros((size, len(then[code].counts)), int) for code in rows}
        for at, own, values in data.entities.read(levels, data.places[self.held_out.entities]):
            scores[at] = own
            for code, row in rows.items():
                counts[code] += then[code].count(values[row], self.periods.codes[at], size)
        has_periods = bool(self.periods.labels)
        shifts = [_shift(watched[row], then[c], counts[c], has_periods) for c, row in rows.items()]
        return _Run(_for_classes(scores, data.model, self.held_out), watched, shifts)

    def figures(self, runs: Sequence[_Run]) -> list[Figures]:
        if len(self.scored) < MIN_SHARING:
            return [{} for _ in runs]
        return resampled(
            self.tested, [run.scores[self.scored] for run in runs], self.clusters, SEED
        )

    def result(self, name: str, model: Model, run: _Run, figures: Figures) -> ModelBacktest:
        tested, scores, made = self.tested, run.scores[self.scored], model.provenance
        observed, predicted = means(tested, scores) if figures else (None, None)

        def by(parts: Categories | None) -> tuple[Segment, ...]:
            if parts is None or not parts.labels:
                return ()
            return segments(parts, tested, scores, self.clusters, SEED)

        spans = Categories(self.periods.codes[self.scored], self.periods.labels)
        by_period = {each.name: each for each in by(spans)}
        return ModelBacktest(
            name=name,
            trained_on=model.trained_on,
            version=made.version if made else None,
            training_period=made.period_in_words(model.schema) if made else None,
            fingerprint=made.fingerprint if made else None,
            expected=model.evaluation.metrics if model.evaluation else {},
            metrics=estimates(figures, tested),
            observed=observed,
            predicted=predicted,
            calibration=calibration(tested, scores) if figures else (),
            thresholds=thresholds(tested, scores) if figures else (),
            periods=tuple(by_period.get(each, Segment(each, 0)) for each in spans.labels),
            segments=by(self.parts),
            score_shift=run.shifts[0] if run.shifts else None,
            measure_shifts=tuple(sorted(run.shifts[1:], key=lambda each: -each.psi)),
        )


def _for_classes(scores: Floats, model: Model, examples: Examples) -> Floats:
    """A model's scores, for the classes in the examples' order."""
    if model.classes == examples.classes:
        return scores
    places = [class_place(str(each), list(examples.classes)) for each in model.classes]
    if model.task == "binary":
        return scores if places[1] else -scores
    found = np.full((len(scores), len(examples.classes)), IMPOSSIBLE)
    found[:, np.array(places, int)] = scores
    return found


def _shift(watched: Watched, then: Histogram, counts: Ints, has_periods: bool) -> Shift:
    now, each_period = counts.sum(axis=0), counts if has_periods else counts[:0]
    shares = zip(np.divide(then.counts, sum(then.counts)), now / now.sum(), strict=True)
    bins = (
        Bin(name, float(old), float(new))
        for name, (old, new) in zip(watched.bin_names(then.edges), shares, strict=True)
        if old or new
    )
    by_period = [row if row.sum() >= MIN_COMPARED else None for row in each_period]
    return Shift(
        watched.name,
        watched.code,
        population.stability_index(then.counts, now),
        population.by_chance(then.counts, now),
        population.verdict(then.counts, now),
        tuple(bins),
        tuple(None if r is None else population.stability_index(then.counts, r) for r in by_period),
        tuple(None if r is None else population.verdict(then.counts, r) for r in by_period),
    )


def _compared(
    data: NewData,
    trial: _Trial,
    runs: Sequence[_Run],
    figures: Sequence[Figures],
    threshold: float | None,
) -> tuple[comparison.Comparison | None, pa.Table | None]:
    if len(runs) < 2:
        return None, None
    examples, scores, (ours, theirs) = trial.held_out, [run.scores for run in runs], figures
    differences = {n: estimate(theirs[n] - ours[n]) for n in estimates(ours, trial.tested)}
    rules = list(comparison.decisions(examples, scores, threshold))
    changes = tuple(comparison.changes(examples, *each) for each in rules)
    uses = comparison.measure_uses(runs[0].watched, runs[1].watched)
    _, names, made = rules[0]
    moved = np.flatnonzero(made[0] != made[1])
    columns: dict[str, object] = {}
    for side, own, decided in zip(("first", "second"), scores, made, strict=True):
        columns[f"{side}_decision"] = pa.array(names).take(decided[moved])
        if examples.task != "multiclass":
            columns[f"{side}_prediction"] = predicted_values(examples, own[moved])
    key = data.section.key
    keys = keys_of(data.db.target_table, data.raw, key) if key else pa.table({ROW: data.raw.places})
    changed = beside_keys(keys.take(examples.entities[moved]), columns)
    return comparison.Comparison(differences, changes, uses), changed


def _last_moment(data: NewData, end: float) -> str:
    return show_moment(end if end % DAY else end - DAY, time_format(data.model.schema))


def _cautions(
    data: Sequence[NewData], trainings: Sequence[Training], trial: _Trial, set_aside: dict[str, int]
) -> list[str]:
    first, tested, found = data[0], trial.tested, []
    if len(tested) >= MIN_SHARING:
        two = enumerate(tested.classes) if tested.task == "binary" else ()
        counts = {str(label): int((tested.labels == at).sum()) for at, label in two}
        found += small_sample_cautions(len(tested), counts)
    else:
        hint = f" If the data is complete to a later day, give {setting('end', 'DATE')}."
        found.append(
            "Too few held-out entities have a matured outcome, so there are no scores."
            + hint * ("not yet matured" in set_aside)
        )
    if len(trial.held_out) < MIN_COMPARED:
        found.append(f"A stability index needs {MIN_COMPARED} held-out entities.")
    if (one_in := first.entities.one_in) > 1:
        found.append(f"To fit the memory, every count and figure is of a random 1 in {one_in}.")
    if first.cutoffs is not None and first.horizon is None:
        if not first.dates_outcomes:
            found.append("The model has no horizon, so every outcome in the data counts as final.")
        elif "not yet matured" in set_aside:
            found.append(
                "With no horizon, recent periods hold only the outcomes that came quickly."
            )
    if np.ptp(trial.held_out.weights) > 0:
        found.append(
            "The training sample took more of a rare class, so the entities that it left are "
            "weighted to the data's own mix of classes."
        )
    for each, training in zip(data, trainings, strict=True):
        found += _on_training(each, training, tested)
    return found


def _on_training(data: NewData, training: Training, tested: Examples) -> list[str]:
    found = []
    if data.model.provenance is None and training.members is None and training.last is not None:
        last = show_moment(training.last - 0.25, time_format(data.model.schema))
        found.append(f"The model holds no record of its training, which is taken to end on {last}.")
    if training.histograms is None:
        given = setting("trained_on", "SOURCE")
        found.append(f"A stability index needs the training entities. Give {given}.")
    if data.cutoffs is not None and training.last is not None and not data.model.schema.cutoff:
        known = data.horizon.added(training.last) if data.horizon else training.last
        if early := np.count_nonzero(data.cutoffs[tested.entities] < known):
            found.append(
                f"Scored entities whose cut-off is before the last training outcome was sure to be "
                f"known: {early:,}. No model in use at the time could have learned as much."
            )
    if len(tested.classes) > len(data.model.classes):
        unknown = [c for c in tested.classes if str(c) not in map(str, data.model.classes)]
        found.append(f"A model never predicts {unknown[0]!r}, which it was not trained on.")
    return found
