"""The direct learner: a sparse, bounded fit through the inverted transfer function."""

from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import SettingError
from mrfcm.learning.bounds import Bounds
from mrfcm.learning.form import Wish
from mrfcm.learning.learned import Fit
from mrfcm.learning.link import INVERTIBLE
from mrfcm.learning.map_fit import MapFit
from mrfcm.learning.units import Units
from mrfcm.limits import check_count

BLOCKS = 20
# The other half keeps a little weight, so that what only its steps show is not forgotten.
MAIN_HALF, OTHER_HALF = 0.95, 0.05


@dataclass(frozen=True)
class Direct:
    """Settings. `refits` is the number of half-samples behind each weight and its confidence."""

    refits: int = 20

    def __post_init__(self) -> None:
        check_count("refits", self.refits, 2)

    def learn(self, units: Units, edges: Bounds, wish: Wish, seed: int) -> Fit:
        if units.link.name not in INVERTIBLE:
            raise SettingError(
                f"The direct learner cannot invert the {units.link.name} transfer function. "
                f"Use the learner rcga or pso."
            )
        fit = MapFit(units, edges, wish)
        try:
            fit.run(_halves(self.refits, np.random.default_rng(seed)))
        except KeyboardInterrupt:
            return fit.result("interrupted")
        return fit.result("finished")


def _halves(refits: int, random: np.random.Generator) -> Floats:
    """A row a refit, with a weight for each block of steps. Rows come in complementary pairs."""
    first = random.permuted(np.tile(np.arange(BLOCKS) % 2 == 0, (-(-refits // 2), 1)), axis=1)
    return np.where(np.vstack([first, ~first])[:refits], MAIN_HALF, OTHER_HALF)
