"""A score as a run of steps from the average entity's."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import floor, log10

import numpy as np

from mrfcm.model.explaining.explanation import REST, Explanation
from mrfcm.report.text import fixed, percent

SELF_EVIDENT = ("yes", "no", "missing")


@dataclass(frozen=True)
class Step:
    words: str
    points: float
    value: str = ""  # of the measure that the words speak of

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

    @classmethod
    def of(cls, explanation: Explanation, top: int) -> "Waterfall":
        reasons = explanation.reasons(top)
        # A value is shown where the words speak of one measure and do not already give it.
        single = explanation.halves.groupby("concept")["measure"].nunique() == 1
        shown = reasons["reason"].isin(single.index[single]) & ~reasons["value"].isin(SELF_EVIDENT)
        values = reasons["value"].where(shown, "")
        steps = map(Step, reasons["reason"], reasons["contribution"], values)
        verdict = f"Predicted class: {explanation.prediction}."
        if explanation.probability is None:
            verdict = f"Predicted: {fixed(explanation.score, decimals_for([explanation.score]))}."
        else:
            chance = percent(explanation.probability)
            verdict += f" The probability of class {explanation.label} is {chance}."
        return cls(
            str(explanation.key), verdict, explanation.meaning, explanation.base, tuple(steps)
        )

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


def decimals_for(values: Iterable[float]) -> int:
    """Enough for three digits of the largest value, or for two of one under 1."""
    largest = max(map(abs, values), default=0.0) or 1.0
    return min(max(2 - floor(log10(largest)) - (largest < 1), 0), 12)
