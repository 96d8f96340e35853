"""How far a map's response is from the actual one (Equations 5, 6, 13 and 14)."""

from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import UnknownNameError, check_between

NORMS = ("l1", "l2", "max")


@dataclass(frozen=True)
class Fitness:
    """The error to minimise. The defaults are Equation 13 with Table 1's `a`, called `scale`.

    "l1" adds up absolute differences and "l2" squared ones; `mean` divides by their number.
    "max" (L-infinity) is the largest difference.
    """

    norm: str = "l2"
    mean: bool = False
    scale: float = 1000.0

    def __post_init__(self) -> None:
        if self.norm not in NORMS:
            raise UnknownNameError.among("norm", self.norm, NORMS)
        check_between("scale", self.scale, 1e-12, 1e12)

    def error(self, differences: Floats) -> float:
        """Equation 5, on the differences between simulated and actual states."""
        if self.norm == "max":
            return float(np.abs(differences).max())
        terms = np.abs(differences) if self.norm == "l1" else differences**2
        return float(terms.mean() if self.mean else terms.sum())

    def of(self, error: float) -> float:
        """Turn an error into a score in (0, 1] (Equation 6)."""
        return 1 / (self.scale * error + 1)


def mean_absolute_error(differences: Floats) -> float:
    """Equation 14, averaged over the rows too."""
    return Fitness("l1", mean=True).error(differences)


def one_step_fitness(predicted: Floats, actual: Floats) -> float:
    """Equation 6 on the mean squared error of known states, for learners without a fitness."""
    fitness = Fitness(mean=True)
    return fitness.of(fitness.error((predicted - actual)[~np.isnan(actual)]))
