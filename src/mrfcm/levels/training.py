"""From examples to the two levels. Folds, bootstraps and `fit` all come through here."""

from dataclasses import dataclass, replace
from typing import Literal

from mrfcm.dimensions.paths import Paths
from mrfcm.errors import DataError
from mrfcm.levels.examples import Examples
from mrfcm.levels.learners import Learner
from mrfcm.levels.levels import Levels
from mrfcm.parallel import serial_blas
from mrfcm.tables.database import Database

# How the examples were drawn from a larger table: not at all, all alike, or favouring a rare class.
Sampling = Literal["none", "even", "by class"]


@dataclass(frozen=True, eq=False)
class TrainingProblem:
    """A database with its cut-offs settled, and examples that no column gives away."""

    db: Database
    examples: Examples
    learner: Learner
    paths: Paths
    seed: int
    sampling: Sampling = "none"

    def on(self, examples: Examples) -> "TrainingProblem":
        """The same problem with other examples. The paths do not depend on them."""
        return replace(self, examples=examples)

    def train(self) -> Levels:
        self.examples.check()
        if not self.paths.kept:
            raise DataError(
                f"Table {self.db.target_table!r} has no column to learn from, and no foreign key "
                "leads to one. `mrfcm inspect` shows the roles and links that were found."
            )
        with serial_blas:
            return self.learner.learn(self.db, self.paths.kept, self.examples, self.seed)
