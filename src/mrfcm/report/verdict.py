"""A held-out score in plain words."""

from statistics import fmean, stdev

from mrfcm.evaluation.results import LOWER_IS_BETTER, OWN_TABLE_BASELINE, Baseline, Evaluation
from mrfcm.report.style import decimals_for, fixed, percent

WARNING = "This model predicts no better than guessing."
MIN_PERIODS = 3
# The score of a guess, where no baseline was run.
_OF_A_GUESS = {"roc_auc": 0.5, "r2": 0.0}


def is_no_better_than_guessing(evaluation: Evaluation | None) -> bool:
    """Whether the interval of its gain over the majority or the mean reaches zero."""
    if evaluation is None or _within_periods(evaluation):
        return False
    name = evaluation.headline
    if guess := _guess(evaluation):
        return guess.gain.high >= 0 if name in LOWER_IS_BETTER else guess.gain.low <= 0
    return name in _OF_A_GUESS and evaluation.metrics[name].low <= _OF_A_GUESS[name]


def in_plain_words(evaluation: Evaluation) -> str:
    name, guess = evaluation.headline, _guess(evaluation)
    column = evaluation.target.partition(".")[2]
    if name == "roc_auc":
        within = _within_periods(evaluation)
        return (
            f"Shown one case with {column} = {evaluation.event} and one without, it tells which "
            f"is which {percent(evaluation.score)} of the time"
            + (f", and {percent(within)} within one period" if within else "")
            + ". A coin gets 50%."
        )
    if name == "accuracy":
        text = f"It names the right class {percent(evaluation.score)} of the time."
        if guess:
            text += f" Always naming the commonest gets {percent(guess.metrics[name].value)}."
        return text
    miss = evaluation.metrics["mae"].value
    decimals = decimals_for([miss])
    text = f"Its predictions of {column} miss by {fixed(miss, decimals)} on average."
    if guess:
        text += f" Guessing the mean misses by {fixed(guess.metrics['mae'].value, decimals)}."
    if name == "r2" and evaluation.score > 0:
        text = f"It accounts for {percent(evaluation.score)} of the variation. {text}"
    return text


def _within_periods(evaluation: Evaluation) -> float | None:
    """The periods' mean ROC AUC, if it is clearly above chance and the pooled one is not.

    Ranked together, periods hide a model's skill where the rate of events moves between them.
    """
    areas = [area for fold in evaluation.folds if (area := fold.metrics.get("roc_auc")) is not None]
    if evaluation.split != "time" or evaluation.headline != "roc_auc" or len(areas) < MIN_PERIODS:
        return None
    from scipy.special import stdtrit

    margin = stdtrit(len(areas) - 1, 0.975) * stdev(areas) / len(areas) ** 0.5
    return (
        fmean(areas) if evaluation.metrics["roc_auc"].low <= 0.5 < fmean(areas) - margin else None
    )


def _guess(evaluation: Evaluation) -> Baseline | None:
    return next((each for each in evaluation.baselines if each.name != OWN_TABLE_BASELINE), None)
