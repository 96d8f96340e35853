"""Entities that repeat one subject, as the scans of a patient do, and share its label."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mrfcm.arrays import Ints
from mrfcm.dimensions.hashing import hash_rows, scramble
from mrfcm.evaluation.univariate import RankedTarget
from mrfcm.levels.examples import Examples
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Categories, Column, Table
from mrfcm.tables.roles import is_identifier

# How much less the labels differ within a subject than between any two entities. For two even
# classes, this is about one label in twelve unlike its subject's.
NEARLY_CONSTANT = 0.7
CONSTANT = 0.9  # for equal measurements, which different subjects can have too
MIN_SUBJECTS, MIN_UNNAMED_SUBJECTS = 10, 30
MAX_SHARE_OF_ONE = 0.1  # of the rows, for a subject that no name marks as one
MAX_SHARE_EMPTY = 0.5
COPIES = "set of identical rows"
MIN_SHARE_REPEATED = 0.05
# Labels that agree mean nothing unless chance would have made this many pairs differ.
MIN_CHANCES = 10

Candidate = tuple[str, Ints, float]  # a name, its groups, and the agreement that they need


@dataclass(frozen=True, eq=False)
class Subjects:
    column: str
    groups: Ints  # of each example
    agreement: float


def repeated_subjects(db: Database, examples: Examples) -> Subjects | None:
    """What the label is nearly constant within; of several, that with the fewest values.

    A key, or a column that is named like one, comes before what only its values show to be one.
    """
    target = RankedTarget.of(examples.labels, bool(examples.classes))
    for candidates in _keys(db, examples), _other_columns(db, examples, target):
        found = []
        for column, groups, least in candidates:
            if (agreement := _agreement(groups, target)) >= least:
                found.append(Subjects(column, groups, agreement))
        if found:
            return min(found, key=lambda each: each.groups.max())
    return None


def missing_as_singletons(codes: Ints) -> Ints:
    """Number the groups from 0. An example that belongs to none is a group by itself."""
    return np.unique(np.where(codes < 0, -1 - np.arange(len(codes)), codes), return_inverse=True)[1]


def _keys(db: Database, examples: Examples) -> Iterator[Candidate]:
    """Foreign keys, and columns that are named like one, even if they are ignored."""
    name, rows = db.target_table, examples.entities
    links = [link for link in db.links if link.child == name]
    for link in links:
        yield (
            ", ".join(link.columns),
            missing_as_singletons(link.parent_rows[rows]),
            NEARLY_CONSTANT,
        )
    done = {db.schema.tables[name].key, (db.target_column,), *(link.columns for link in links)}
    for column in db.column_names(name):
        if (column,) not in done and is_identifier(column):
            yield (
                column,
                missing_as_singletons(db.categories(name, column).codes[rows]),
                NEARLY_CONSTANT,
            )


def _other_columns(db: Database, examples: Examples, target: RankedTarget) -> Iterator[Candidate]:
    """Columns whose many values each have a few rows, and rows that are copies of each other."""
    name, rows = db.target_table, examples.entities
    table, section = db.tables[name], db.schema.tables[name]
    unused = [c for c in (*(section.text or ()), *(section.ignore or ())) if c != db.target_column]
    columns: dict[str, Column] = {
        c: db.categories(name, c)
        for c in unused
        if c in db.column_names(name) and db.raw(name).columns[c].kind != "other"
    }
    for column, each in (columns | dict(table.columns)).items():
        if isinstance(each, Categories):
            codes = each.codes[rows]
        else:
            values = each.values[rows]
            codes = np.where(np.isnan(values), -1, np.unique(values, return_inverse=True)[1])
        groups = missing_as_singletons(codes)
        if (codes < 0).mean() > MAX_SHARE_EMPTY or not _are_small(groups[codes >= 0]):
            continue
        if isinstance(each, Categories):
            yield column, groups, NEARLY_CONSTANT
        elif not _is_smooth(codes, target):
            yield column, groups, CONSTANT if (values % 1 > 0).any() else NEARLY_CONSTANT
    copies = missing_as_singletons(
        np.unique(hash_rows(table.columns.values(), table.size)[rows], return_inverse=True)[1]
    )
    if _are_small(copies) and _outnumber_chance(copies, table, rows):
        yield COPIES, copies, CONSTANT


def _are_small(groups: Ints) -> bool:
    """Whether values are too many, and each too rare, to be kinds that new entities share."""
    sizes = np.bincount(groups)
    is_even = sizes.max(initial=0) <= MAX_SHARE_OF_ONE * len(groups)
    return bool(is_even and np.count_nonzero(sizes) >= MIN_UNNAMED_SUBJECTS)


def _is_smooth(codes: Ints, target: RankedTarget) -> bool:
    """Whether neighbouring values agree too, as those of a measurement do and of a name do not."""
    order = np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :]
    apart = target.disagreements(target.values[order])[np.diff(codes[order]) > 0]
    return bool(apart.mean() < target.usual_disagreement / 2)


def _outnumber_chance(copies: Ints, table: Table, rows: Ints) -> bool:
    """A few columns of few values repeat whole rows by chance, and so will new entities."""
    random, mixed = np.random.default_rng(0), np.zeros(len(rows), np.uint64)
    for column in table.columns.values():
        mixed = scramble(mixed + hash_rows([column], table.size)[random.permutation(rows)])
    return bool(len(rows) - copies.max() - 1 > 2 * (len(rows) - len(np.unique(mixed))))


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
