"""What made a model: the version, the period, and a fingerprint of the data."""

import hashlib
import re
import zlib
from collections.abc import Iterable
from importlib.metadata import version

import numpy as np
from msgspec import Struct

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.hashing import Hashes, hash_rows, mix_into, scramble
from mrfcm.evaluation.population import Histograms, fits, histograms
from mrfcm.large.keys import as_numbers
from mrfcm.levels.examples import Examples
from mrfcm.levels.levels import Levels
from mrfcm.levels.training import Sampling
from mrfcm.tables.database import Database
from mrfcm.tables.durations import show_moment
from mrfcm.tables.encoded import Column, Numbers, Times
from mrfcm.tables.encoding import encode_table
from mrfcm.tables.raw import Cells, RawTable
from mrfcm.tables.schema import Names, Schema, TableSchema
from mrfcm.tables.time.dates import cutoffs_of, time_format

# One new entity in 2 ** this passes for one that was trained on.
SPARE_BITS = 20
MAX_DATED_MEMBERS = 250_000
MIN_IN_HISTOGRAMS, MAX_IN_HISTOGRAMS, MAX_CELLS_IN_HISTOGRAMS = 1_000, 5_000, 1_000_000
FINGERPRINT_DIGITS = 32
MAX_SECONDS = 1e15

_LIKE_A_DATE = re.compile(r"\s*(\d|[^\W\d]{3}).*\d\d")


class Members(Struct, frozen=True):
    """Some entities, as the gaps between their sorted checksums. No key can be read from them."""

    salt: int
    bits: int
    packed: bytes
    outcomes: int  # one checksum of them all, each with its label

    def __post_init__(self) -> None:
        if not (0 <= self.salt < 2**63 and SPARE_BITS <= self.bits < 64 and len(self._checksums())):
            raise ValueError("the checksums of the training entities are damaged")

    @classmethod
    def of(cls, identities: Hashes, labels: Floats, salt: int) -> "Members":
        bits = SPARE_BITS + len(identities).bit_length()
        gaps = np.diff(np.sort(_checksums(identities, salt, bits)), prepend=np.uint64(0))
        by_place = gaps.astype("<u8").view(np.uint8).reshape(-1, 8).T
        return cls(salt, bits, zlib.compress(by_place.tobytes(), 1), _total(identities, labels))

    def holds(self, identities: Hashes) -> Bools:
        return np.isin(_checksums(identities, self.salt, self.bits), self._checksums())

    def had(self, identities: Hashes, labels: Floats) -> bool:
        """Whether these are the very entities, with the very labels."""
        return _total(identities, labels) == self.outcomes

    def _checksums(self) -> Hashes:
        most = 8 << min(self.bits - SPARE_BITS, 32)
        try:
            by_place = np.frombuffer(zlib.decompressobj().decompress(self.packed, most), np.uint8)
        except zlib.error:
            return np.empty(0, np.uint64)
        return np.ascontiguousarray(by_place.reshape(8, -1).T).view("<u8").cumsum()


def _total(identities: Hashes, labels: Floats) -> int:
    return int(scramble(identities + hash_rows([Numbers(labels)], len(labels))).sum()) >> 16


def _checksums(identities: Hashes, salt: int, bits: int) -> Hashes:
    return scramble(identities ^ np.uint64(salt)) >> np.uint64(64 - bits)


class Provenance(Struct, frozen=True):
    """The settings are in the model's `schema`, `learner`, `seed` and `settings`."""

    version: str  # of mrfcm
    fingerprint: str
    rows: dict[str, int]  # of each table
    period: tuple[float, float] | None  # the first and last cut-off trained on, in seconds
    sampling: Sampling
    members: Members | None  # None where the period alone tells who was trained on
    histograms: Histograms  # of the score and each measure

    def is_consistent(self, levels: Levels, schema: Schema) -> bool:
        is_dated = self.period is not None and schema.has_cutoffs
        is_possible = self.period is None or (is_dated and max(map(abs, self.period)) < MAX_SECONDS)
        return is_possible and (is_dated or bool(self.members)) and fits(levels, self.histograms)

    def period_in_words(self, schema: Schema) -> str | None:
        ends = (show_moment(each, time_format(schema)) for each in self.period or ())
        return " to ".join(dict.fromkeys(ends)) or None


def row_hashes(db: Database) -> dict[str, Hashes]:
    """One for each row of the target table. Of any other table, only their sum."""
    return {
        table: hashes if table == db.target_table else hashes.sum(keepdims=True)
        for table in db.schema.tables
        for hashes in [_row_hashes(db, table)]
    }


def provenance(
    db: Database,
    rows: dict[str, Hashes],
    examples: Examples,
    levels: Levels,
    sampling: Sampling = "none",
) -> Provenance:
    """`rows` are the database's `row_hashes`."""
    name, entities, cutoffs = db.target_table, examples.entities, cutoffs_of(db)
    sizes = {table: db.tables[table].size for table in rows}
    digest = _fingerprint(rows, sizes, examples, rows[name][entities])
    period = None
    if cutoffs is not None and not np.isnan(cutoffs[entities]).all():
        period = float(np.nanmin(cutoffs[entities])), float(np.nanmax(cutoffs[entities]))
    members = None
    if _needs_members(db, entities, cutoffs, period, sampling):
        own = identities(name, db.raw(name), db.schema.tables[name])
        members = Members.of(own[entities], examples.labels, int(digest[:12], 16))
    width = sum(low.width for low in levels.low)
    most = int(
        np.clip(MAX_CELLS_IN_HISTOGRAMS // (width + 1), MIN_IN_HISTOGRAMS, MAX_IN_HISTOGRAMS)
    )
    some = _drawn(entities, rows[name][entities], examples.weights, most, sampling)
    spreads = histograms(levels, Graph.of(db), some)
    return Provenance(version("mrfcm"), digest, sizes, period, sampling, members, spreads)


def _needs_members(
    db: Database,
    entities: Ints,
    cutoffs: Floats | None,
    period: tuple[float, float] | None,
    sampling: Sampling,
) -> bool:
    """Checksums let a guessed key be confirmed, so they are kept only where the period is mute."""
    section = db.schema.tables[db.target_table]
    if cutoffs is None or period is None or not section.time:
        return True
    if sampling != "none" or len(entities) > MAX_DATED_MEMBERS or not naming_columns(section):
        return False
    return bool(np.count_nonzero(cutoffs <= period[1]) > len(entities))


def _drawn(entities: Ints, hashes: Hashes, weights: Floats, most: int, sampling: Sampling) -> Ints:
    """Up to `most`, whatever their order, and without the favour that a sample showed a class."""
    luck = scramble(hashes) / 2.0**64
    if sampling == "by class":
        luck = luck * weights.max() / weights
        most = min(most, max(int((luck <= 1).sum()), 1))
    return np.sort(entities[np.argpartition(luck, most)[:most]]) if most < len(luck) else entities


def naming_columns(section: TableSchema) -> Names:
    """The columns that say who an entity is, apart from when it is asked about."""
    if section.subject_key:
        return section.subject_key.columns
    return tuple(column for column in section.key if column != section.time_column)


def identities(name: str, raw: RawTable, section: TableSchema) -> Hashes:
    """A hash of each row's key or, in a table that has none, of its inputs and foreign keys."""
    if key := naming_columns(section):
        return _with_keys(np.ones(raw.size, np.uint64), (raw.columns[each] for each in key))
    return _contents(raw, section, encode_table(name, raw, section).columns.items())


def _row_hashes(db: Database, table: str) -> Hashes:
    return _contents(db.raw(table), db.schema.tables[table], db.tables[table].columns.items())


def _contents(raw: RawTable, section: TableSchema, inputs: Iterable[tuple[str, Column]]) -> Hashes:
    columns = [column for _, column in sorted(inputs, key=lambda pair: pair[0])]
    hashes = hash_rows((each for each in columns if not isinstance(each, Times)), raw.size)
    for times in (each.values for each in columns if isinstance(each, Times)):
        mix_into(hashes, np.nan_to_num(times, nan=0.5).round().astype(np.int64))
    keys = {*section.key, *(c for key in section.foreign_keys or () for c in key.columns)}
    return _with_keys(hashes, (raw.columns[each] for each in sorted(keys - {*section.inputs})))


def _with_keys(hashes: Hashes, keys: Iterable[Cells]) -> Hashes:
    for cells in keys:
        numbers = as_numbers(cells, _spells_dates(cells)).fill_null(np.iinfo(np.int64).min)
        mix_into(hashes, numbers.to_numpy().view(np.uint64))
    return hashes


def _spells_dates(cells: Cells) -> bool:
    """A text file spells the key that another source holds as a date."""
    if cells.key.labels is None:
        return False
    head = (cells.plain.drop_null() if cells.plain.null_count else cells.plain)[:1]
    if not _LIKE_A_DATE.match(str(head[0] if len(head) else "")):
        return False
    if (first := Cells(head).times()).failed is not None or np.isnan(first.values).all():
        return False
    return cells.times().failed is None and cells.times().doubt is None


def _fingerprint(
    rows: dict[str, Hashes], sizes: dict[str, int], examples: Examples, own: Hashes
) -> str:
    """Rows' hashes are added up, so their order has no say."""
    answers = hash_rows(map(Numbers, (examples.labels, examples.weights)), len(examples))
    totals = [(name, sizes[name], int(each.sum())) for name, each in sorted(rows.items())]
    text = repr([*totals, int(scramble(own + answers).sum())])
    return hashlib.sha256(text.encode()).hexdigest()[:FINGERPRINT_DIGITS]
