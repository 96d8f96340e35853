"""A model and an evaluation on the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import typer

from mrfcm.cli.output import print_figures, print_table

if TYPE_CHECKING:
    from mrfcm.evaluation.results import Estimate, Evaluation
    from mrfcm.model.model import Model
    from mrfcm.tables.schema import Schema
    from mrfcm.tables.time.summary import Hidden

MAX_DIMENSIONS, MAX_MEASURES, MAX_ASSOCIATIONS, MAX_LEFT_OUT, MAX_CLASSES = 12, 10, 5, 5, 20
BAR_WIDTH = 16


def print_if_guessing(model: "Model") -> bool:
    """Say so if a model is no better than guessing, and give whether it is."""
    from mrfcm.report.verdict import WARNING, is_no_better_than_guessing

    if not model.dimensions:
        typer.echo(f"{WARNING} No input helps, so every entity gets the same score.\n")
    elif is_no_better_than_guessing(model.evaluation):
        typer.echo(f"{WARNING} What it rests on may be chance.\n")
    else:
        return False
    return True


def print_model(model: "Model") -> None:
    """Print the high-level map, the leading measures, and what the model does without."""
    from mrfcm.levels.learners import name_of

    is_guessing = print_if_guessing(model)
    typer.echo(
        f"Model of {model.schema.target} ({model.task}): {name_of(model.learner)} learner, "
        f"trained on {model.trained_on:,} entities\n"
    )
    if not is_guessing:
        _print_map(model)
        if model.levels.is_additive:
            _print_measures(model)
    if figures := model.levels.figures:
        typer.echo(_fit_figures(dict(figures)))
    if model.left_out:
        rows = [(each.route, each.reason) for each in model.left_out]
        print_table(("route", "reason"), _cut(rows, MAX_LEFT_OUT), "Paths left out")
    print_known(model.schema, model.hidden)


def print_known(schema: "Schema", hidden: Sequence["Hidden"], of: str = "") -> None:
    """Print each table's time, what the cut-offs hide, and the columns that are known later."""
    from mrfcm.tables.time import summary

    if hidden:
        title = f"Known when: what the cut-offs hide from at least one entity{of}"
        print_table(summary.TABLE_HEADER, summary.table_lines(schema, hidden), title)
    if columns := list(summary.column_lines(schema)):
        print_table(summary.COLUMN_HEADER, columns)


def print_evaluation(evaluation: "Evaluation", brief: bool = False) -> None:
    """Print the metrics beside the baselines' and, unless `brief`, the folds and calibration."""
    from mrfcm.evaluation.results import METRIC_TITLES
    from mrfcm.evaluation.tables import segment_table, threshold_table
    from mrfcm.report.verdict import WARNING, is_no_better_than_guessing

    if not brief and is_no_better_than_guessing(evaluation):
        typer.echo(f"{WARNING}\n")
    typer.echo(f"Evaluation of {evaluation.target}, {evaluation.learner} learner")
    typer.echo(f"Split: {evaluation.method}")
    typer.echo(f"Held out: {_held_out(evaluation)}\n")
    rows = [
        (
            METRIC_TITLES[name],
            _figure(estimate.value),
            _interval(estimate),
            *(_figure(each.metrics[name].value) for each in evaluation.baselines),
        )
        for name, estimate in evaluation.metrics.items()
    ]
    print_table(("", "model", "95% interval", *(each.name for each in evaluation.baselines)), rows)
    if verdict := _verdict(evaluation, METRIC_TITLES[evaluation.headline]):
        typer.echo(f"{verdict}\n")
    if not brief:
        _print_folds(evaluation, METRIC_TITLES[evaluation.headline])
        _print_classes(evaluation)
        _print_calibration(evaluation)
        print_figures(threshold_table(evaluation.thresholds, evaluation.task, brief=True))
    print_figures(segment_table(str(evaluation.by), {"": evaluation.segments}, evaluation.task))
    for caution in evaluation.cautions:
        typer.echo(f"Caution: {caution}")


def _print_map(model: "Model") -> None:
    import numpy as np

    from mrfcm.explain.importance import dimension_table

    table = dimension_table(model.levels)
    largest = table["weight"].abs().max()
    rows = [
        (each.dimension, f"{each.weight:+.2f}", _bar(each.weight, largest), each.route)
        for each in table.itertuples()
    ]
    header = ("dimension", "weight", "", "route")
    print_table(header, _cut(rows, MAX_DIMENSIONS), "The map: edges into the target")
    names, coarse = model.map.concepts, len(model.map.concepts) - model.levels.outputs
    among = (model.map.weights[:coarse, :coarse] * (1 - np.eye(coarse))).round(2)
    order = np.argsort(-np.abs(among), axis=None, kind="stable")[: np.count_nonzero(among)]
    edges = [
        (names[source], names[target], f"{among[source, target]:+.2f}")
        for source, target in zip(*np.unravel_index(order, among.shape), strict=True)
    ]
    if edges:
        title = "The map: edges between dimensions"
        print_table(("from", "to", "weight"), _cut(edges, MAX_ASSOCIATIONS), title)


def _print_measures(model: "Model") -> None:
    curves = model.curves(None)
    rows = [
        (
            each.measure,
            _figure(each.influence),
            _bar(each.influence, curves[0].influence),
            each.shape,
        )
        for each in curves
    ]
    header = ("measure", "influence", "", "the score")
    print_table(header, _cut(rows, MAX_MEASURES), "Leading measures")


def _fit_figures(figures: dict[str, float]) -> str:
    names = {"error": "error on the training entities (Equation 14)"}
    listed = ", ".join(f"{names.get(name, name)} {value:,.4g}" for name, value in figures.items())
    return f"Fit: {listed}\n"


def _held_out(evaluation: "Evaluation") -> str:
    text = f"{evaluation.scored:,} entities"
    if evaluation.event is None:
        return text + (f" in {len(evaluation.counts)} classes" if evaluation.counts else "")
    events = evaluation.counts[evaluation.event]
    event = f"{evaluation.target} = {evaluation.event}"
    return f"{text}, with {events:,} events ({events / evaluation.scored:.1%} have {event})"


def _verdict(evaluation: "Evaluation", title: str) -> str:
    """Set the model against its best baseline: a poor one would flatter the other tables."""
    from mrfcm.evaluation.results import LOWER_IS_BETTER, OWN_TABLE_BASELINE

    sign = -1 if evaluation.headline in LOWER_IS_BETTER else 1
    rivals = [each for each in evaluation.baselines if each.gain.low < each.gain.high]
    if not rivals:
        return ""
    best = min(rivals, key=lambda each: sign * each.gain.value)
    gain = best.gain
    doubt = ", which chance could explain" if gain.low <= 0 <= gain.high else ""
    change = f"{title} by {gain.value:+.3f} ({_interval(gain)}){doubt}."
    if best.name == OWN_TABLE_BASELINE:
        return f"The other tables change {change}"
    return f"Against the {best.name}, the model changes {change}"


def _print_folds(evaluation: "Evaluation", title: str) -> None:
    """Random folds differ by chance alone, so only their mean is of interest."""
    name = evaluation.headline
    if evaluation.split in ("random", "group") or len(evaluation.folds) == 1:
        if len(evaluation.folds) > 1 and name in evaluation.fold_means:
            mean = _figure(evaluation.fold_means[name])
            typer.echo(f"Figures are pooled over the folds. The folds' mean {title} is {mean}.\n")
        return
    counted = ("events",) if evaluation.event else ()
    rows = [
        (
            fold.name,
            *(f"{n:,}" for n in (fold.trained_on, fold.scored, fold.events) if n is not None),
            _figure(fold.metrics[name]) if name in fold.metrics else "",
        )
        for fold in evaluation.folds
    ]
    print_table(("held out", "trained on", "scored", *counted, title), rows, "Folds")


def _print_classes(evaluation: "Evaluation") -> None:
    rows = []
    for at, (label, actual) in enumerate(evaluation.counts.items()):
        right, predicted = evaluation.confusion[at][at], sum(r[at] for r in evaluation.confusion)
        shares = (f"{right / whole:.3f}" if whole else "" for whole in (predicted, actual))
        rows.append((label, f"{actual:,}", f"{predicted:,}", *shares))
    rows = [row for row in rows if any(row[3:])]
    if rows:
        header = ("class", "actual", "predicted", "precision", "recall")
        print_table(header, _cut(rows, MAX_CLASSES), "Classes")


def _print_calibration(evaluation: "Evaluation") -> None:
    about = {
        "binary": f"the probability of {evaluation.event}",
        "multiclass": "the probability of the predicted class",
        "regression": "the predicted number",
    }
    rows = [
        (
            _figure(point.predicted),
            _figure(point.observed),
            f"{_figure(point.low)} to {_figure(point.high)}",
            f"{point.count:,}",
        )
        for point in evaluation.calibration
    ]
    header = ("predicted", "observed", "95% interval", "entities")
    print_table(header, rows, f"Calibration of {about[evaluation.task]}")


def _figure(value: float) -> str:
    from mrfcm.evaluation.tables import figure

    return figure(value)


def _interval(estimate: "Estimate") -> str:
    return f"{_figure(estimate.low)} to {_figure(estimate.high)}"


def _bar(value: float, largest: float) -> str:
    return "#" * round(BAR_WIDTH * abs(value) / (largest or 1))


def _cut(rows: Sequence[Sequence[str]], most: int) -> Sequence[Sequence[str]]:
    if len(rows) <= most + 1:
        return rows
    return [*rows[:most], (f"and {len(rows) - most:,} more",)]
