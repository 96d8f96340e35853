"""Entities that repeat one subject, as the scans of a patient do, and share its label."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Ints
from mrfcm.evaluation.univariate import RankedTarget
from mrfcm.levels.examples import Examples
from mrfcm.tables.database import Database
from mrfcm.tables.roles import is_identifier

# How much less the labels differ within a subject than between any two entities. For two even
# classes, this is about one label in twelve unlike its subject's.
NEARLY_CONSTANT = 0.7
MIN_SUBJECTS = 10
MIN_SHARE_REPEATED = 0.05
# Labels that agree mean nothing unless chance would have made this many pairs differ.
MIN_CHANCES = 10


@dataclass(frozen=True, eq=False)
class Subjects:
    column: str
    groups: Ints  # of each example
    agreement: float


def repeated_subjects(db: Database, examples: Examples) -> Subjects | None:
    """The key within which the label is nearly constant; of several, the one with fewest values."""
    target = RankedTarget.of(examples.labels, bool(examples.classes))
    found = []
    for column, codes in _keys(db):
        groups = missing_as_singletons(codes[examples.entities])
        if (agreement := _agreement(groups, target)) >= NEARLY_CONSTANT:
            found.append(Subjects(column, groups, agreement))
    return min(found, key=lambda each: each.groups.max(), default=None)


def missing_as_singletons(codes: Ints) -> Ints:
    """Number the groups from 0. An example that belongs to none is a group by itself."""
    return np.unique(np.where(codes < 0, -1 - np.arange(len(codes)), codes), return_inverse=True)[1]


def _keys(db: Database) -> Iterator[tuple[str, Ints]]:
    """Foreign keys, and columns that are named like one, even if they are ignored."""
    name = db.target_table
    links = [link for link in db.links if link.child == name]
    yield from ((", ".join(link.columns), link.parent_rows) for link in links)
    done = {db.schema.tables[name].key, (db.target_column,), *(link.columns for link in links)}
    for column in db.column_names(name):
        if (column,) not in done and is_identifier(column):
            yield column, db.categories(name, column).codes


def _agreement(groups: Ints, target: RankedTarget) -> float:
    sizes = np.bincount(groups)
    repeats = len(groups) - len(sizes)
    chances = repeats * (target.usual_disagreement if target.are_classes else 1)
    is_rare = repeats < MIN_SHARE_REPEATED * len(groups)
    if len(sizes) < MIN_SUBJECTS or is_rare or chances < MIN_CHANCES:
        return 0.0
    # Over all pairs of a group, so that the order of the rows has no say.
    if target.are_classes:
        cells, counts = np.unique(target.values * len(sizes) + groups, return_counts=True)
        within = len(groups) - (counts**2 / sizes[cells.astype(int) % len(sizes)]).sum()
    else:
        means = np.bincount(groups, target.values) / sizes
        within = 2 * ((target.values - means[groups]) ** 2).sum()
    return float(1 - within / repeats / target.usual_disagreement)
