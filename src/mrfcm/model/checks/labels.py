"""Labels so far from the rest that they decide the fit."""

import numpy as np

from mrfcm.model.examples import Examples
from mrfcm.progress import notes
from mrfcm.tables.database import Database

FEWEST_ENTITIES = 20
# A label is wild at this many times the distance from the median that holds nearly all of them.
WILD, NEARLY_ALL = 20, 0.97


def note_wild_labels(db: Database, examples: Examples) -> None:
    """A code such as 99999 for "unknown" outweighs every true label under a squared error."""
    if examples.classes or len(examples) < FEWEST_ENTITIES:
        return
    distances = np.abs(examples.labels - np.median(examples.labels))
    usual = np.quantile(distances, NEARLY_ALL, method="lower")
    is_wild, squares = distances > WILD * usual, (distances / distances.max()) ** 2
    if usual == 0 or squares[is_wild].sum() < squares.sum() / 2:
        return
    name, worst, rest = db.target_table, distances.argmax(), examples.labels[~is_wild]
    others = f" and {is_wild.sum() - 1:,} more like it" if is_wild.sum() > 1 else ""
    notes.warning(
        f"{name}.{examples.name}, data row {db.raw(name).data_row(examples.entities[worst])}: "
        f"the label {examples.labels[worst]:g}{others} will dominate the fit, as the rest run from "
        f"{rest.min():.4g} to {rest.max():.4g}. Correct it or, if it means unknown, list it as "
        f"missing under [tables.{name}] in schema.toml."
    )
