"""Held-out results as rows of text, which the terminal and the pages both show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mrfcm.dimensions.wording import number
from mrfcm.evaluation.results import METRIC_TITLES, Estimate, Segment, Threshold
from mrfcm.tables.encoded import Task

SEGMENT_METRICS = {
    "binary": ("roc_auc", "ks"),
    "multiclass": ("accuracy", "log_loss"),
    "regression": ("r2", "mae"),
}


@dataclass(frozen=True)
class Figures:
    """The first `words` columns hold words, and the rest figures."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int = 1


def figure(value: float | None, sign: str = "") -> str:
    if value is None:
        return ""
    if abs(value) >= 1_000:
        return f"{value:{sign},.0f}"
    return f"{value:{sign}.2e}" if 1e-9 < value < 0.001 and not sign else f"{value:{sign}z.3f}"


def with_interval(found: Estimate | None, sign: str = "") -> str:
    if found is None:
        return ""
    return f"{figure(found.value, sign)} ({figure(found.low, sign)} to {figure(found.high, sign)})"


def rate(value: float | None, task: Task) -> str:
    """A share of events, or a mean number."""
    return figure(value) if value is None or task == "regression" else f"{value:.1%}"


def rate_name(task: Task) -> str:
    return "mean" if task == "regression" else "event rate"


def of_model(words: str, model: str) -> str:
    return f"{words}, {model}" if model else words


def threshold_table(
    thresholds: Sequence[Threshold], task: Task, model: str = "", brief: bool = False
) -> Figures:
    """If `brief`, the lowest few shares and then each tenth."""
    kept, shown = [], 0
    for each in thresholds:
        if not brief or each.flagged < 0.1 or int(each.flagged * 10 + 1e-6) > shown:
            kept.append(each)
            shown = int(each.flagged * 10 + 1e-6)
    name = rate_name(task)
    header = ("threshold", "flagged", f"their {name}", "gain", "lift", "approved", f"their {name}")
    rows = [
        (
            number(each.threshold, 4),
            f"{each.flagged:.1%}",
            rate(each.flagged_rate, task),
            f"{each.gain:.1%}",
            f"{each.lift:.2f}",
            f"{each.approved:.1%}",
            rate(each.approved_rate, task),
        )
        for each in kept
    ]
    return Figures(of_model("Thresholds", model), header, rows)


def segment_table(by: str, models: Mapping[str, Sequence[Segment]], task: Task) -> Figures:
    """Each named model has the same segments. Two are shown by their first metric alone."""
    metrics, has_means = SEGMENT_METRICS[task][: 3 - len(models)], task != "multiclass"
    header = [by, "scored", *[rate_name(task)] * has_means]
    header += [of_model("predicted", name) for name in models if has_means]
    header += [of_model(METRIC_TITLES[metric], name) for metric in metrics for name in models]
    rows = [
        (
            own[0].name,
            f"{own[0].scored:,}",
            *[rate(own[0].observed, task)] * has_means,
            *(rate(each.predicted, task) for each in own if has_means),
            *(with_interval(each.metrics.get(metric)) for metric in metrics for each in own),
        )
        for own in zip(*models.values(), strict=True)
    ]
    return Figures(f"By {by}", header, rows)
