"""What one piece of work took."""

from typing import Literal

from msgspec import Struct

Clock = Literal["wall", "cpu"]

PATIENCE = {"wall": 1, "cpu": 10}  # wall seconds to wait for each second of a limit
METRICS = {"binary": "roc_auc", "multiclass": "accuracy", "regression": "r2"}


class Cost(Struct, frozen=True):
    wall: float = 0.0
    cpu: float = 0.0
    megabytes: float = 0.0  # the peak of the whole process, with its loaded frames
    finished: bool = True  # if not, the figures are those at which the work was stopped
    failure: str = ""  # why there are no figures
    score: str = ""  # on entities that the fit did not see
    digest: str = ""  # of the predictions

    @property
    def is_whole(self) -> bool:
        return self.finished and not self.failure

    def __str__(self) -> str:
        if self.failure:
            return f"failed: {self.failure}"
        figures = f"{_seconds(self.wall)} / {_seconds(self.cpu)} / {self.megabytes:,.0f} MB"
        return figures if self.finished else f"stopped at {figures}"


def rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def _seconds(seconds: float) -> str:
    return f"{rounded(seconds * 1000)} ms" if seconds < 1 else f"{rounded(seconds)} s"
