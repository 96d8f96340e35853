"""From examples to a model. Folds, bootstraps and `fit` all come through here."""

from mrfcm.dimensions.paths import LeftOut, Paths, find_dimensions
from mrfcm.errors import DataError
from mrfcm.levels.examples import Examples
from mrfcm.levels.learners import Learner
from mrfcm.model.model import Model
from mrfcm.parallel import serial_blas
from mrfcm.tables.database import Database


def train(
    db: Database, examples: Examples, learner: Learner, seed: int, paths: Paths | None = None
) -> Model:
    """Learn from `examples` alone. `paths` do not depend on them, so folds can share theirs."""
    examples.check()
    paths = paths or find_dimensions(db)
    if not paths.kept:
        raise DataError(
            f"Table {db.target_table!r} has no column to learn from, and no foreign key leads to "
            "one. `mrfcm inspect` shows the roles and links that were found."
        )
    with serial_blas:
        levels = learner.learn(db, paths.kept, examples, seed)
    used = {low.dimension for low in levels.low}
    idle = (LeftOut(each.route, "no use in this fit") for each in paths.kept if each not in used)
    return Model(db.schema, learner, seed, len(examples), levels, (*idle, *paths.left_out))
