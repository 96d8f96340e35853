"""What the training inputs looked like, and how new ones differ from them."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from msgspec import Struct, structs

from mrfcm.arrays import Floats, Ints
from mrfcm.dimensions.bags import Bags, Slices, collect_bags
from mrfcm.dimensions.fields import Rows
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.sharing import most_repeats, shared_labels
from mrfcm.dimensions.steps import Dimension, Field
from mrfcm.dimensions.wording import number, source_column
from mrfcm.levels.levels import LowLevelMap
from mrfcm.levels.supervised.deciles import safe_deciles
from mrfcm.tables.encoded import MIN_SHARING, Categories, Column, Numbers
from mrfcm.tables.schema import Schema

# Bags under a parent that more entities share than this say little of any one, and can be vast.
MAX_SHARING = 50

SAMPLED = 1_000
MAX_LABELS = 2_000
COMMON_LABELS = 10
MAX_NOTES = 5
# A share of the entities must move by this much, beyond what sampling would give once in 1,000.
MIN_SHIFT, KS_CRITICAL_VALUE = 0.1, 1.95
# A value further out than this many times the training range is likely in another unit.
FAR = 3

_PLACES = np.linspace(0, 1, 11)


@dataclass(frozen=True, eq=False)
class LatestValues:
    """One field of one dimension, with a value for each entity: NaN where it has none."""

    field: Field
    values: Floats  # numbers, or positions in `labels`
    labels: Sequence[str] | None
    rows: Ints  # that the values were read from


def is_near(graph: Graph, dimension: Dimension) -> bool:
    """Whether a dimension's rows are the entities' own, or their parents'."""
    if not dimension.descent:
        return True
    if dimension.is_peer_group or dimension.match:
        return False
    anchors = graph.tables[dimension.descent[0].parent].size
    is_sideways = any(step.table == graph.target.name for step in dimension.descent)
    is_shared = graph.target.size > MAX_SHARING * anchors
    return len(dimension.descent) <= 2 and not is_shared and not is_sideways


class LastRows:
    """The latest row of each bag or, where rows have no time, the last in table order."""

    def __init__(self, graph: Graph, dimension: Dimension, entities: Ints) -> None:
        bags = collect_bags(graph, dimension, entities)
        self.sizes = bags.slices.sizes
        self._filled = np.flatnonzero(self.sizes)
        last, own = bags.slices.ends[self._filled] - 1, np.arange(len(self._filled) + 1)
        slices = Slices(own[:-1], own[1:], _at(bags.slices.times, last))
        cutoffs = _at(bags.cutoffs, self._filled)
        self._rows = Rows(Bags(graph, dimension, bags.rows[last], own, own[:-1], cutoffs, slices))

    def read(self, fields: Sequence[Field]) -> Iterator[LatestValues]:
        for field in fields:
            column = self._rows.read(field)
            values, labels = np.full(len(self.sizes), np.nan), None
            if isinstance(column, Categories):
                values[self._filled] = np.where(column.codes < 0, np.nan, column.codes)
                labels = column.labels
            else:
                values[self._filled] = column.values
            if (known := self._rows.known(field)) is not None:
                values[self._filled[known >= self._rows.bags.horizons]] = np.nan
            yield LatestValues(field, values, labels, self._rows.reach(field.via)[1])


def _at(values: Floats | None, positions: Ints) -> Floats | None:
    return None if values is None else values[positions]


def spread_sample(size: int, most: int) -> Ints:
    """Up to `most` positions in random order, the same on every run."""
    return np.random.default_rng(0).choice(size, min(size, most), replace=False)


class Distribution(Struct, frozen=True, omit_defaults=True):
    """One input over the training entities. Without a field, it is the size of their bags."""

    dimension: int  # its place among the model's
    field: Field | None
    empty: float  # the share of entities without a value
    # The share at or under each of a number's deciles, or that of each common category.
    shares: tuple[float, ...]
    deciles: tuple[float, ...] = ()
    labels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        is_whole = len(self.deciles) in (0, len(_PLACES)) and not (self.deciles and self.labels)
        if not is_whole or len(self.shares) != len(self.deciles or self.labels):
            raise ValueError("a distribution needs a share for each decile or category")


class CategoryChecksums(Struct, frozen=True):
    """A column's categories as checksums, which tell a new one. Rare ones are left out."""

    table: str
    column: str
    checksums: tuple[int, ...]
    rare: float = 0.0  # the share of the rows whose category is left out


class Profile(Struct, frozen=True):
    """The inputs that a model uses, as they were in training."""

    sampled: int
    spreads: tuple[Distribution, ...]
    vocabularies: tuple[CategoryChecksums, ...]

    def is_consistent(self, lows: Sequence[LowLevelMap], schema: Schema) -> bool:
        def is_category(table: str, column: str) -> bool:
            return table in schema.tables and column in (schema.tables[table].categorical or ())

        def fits(each: Distribution) -> bool:
            if not 0 <= each.dimension < len(lows):
                return False
            if each.field is None:
                return bool(each.deciles)
            low = lows[each.dimension]
            has_labels = is_category(low.dimension.table_at(each.field.via), each.field.column)
            has_labels = has_labels and not each.field.order
            return each.field in low.fields and not (each.deciles if has_labels else each.labels)

        known = all(is_category(each.table, each.column) for each in self.vocabularies)
        return self.sampled > 0 and known and all(map(fits, self.spreads))


def profile(graph: Graph, lows: Sequence[LowLevelMap], entities: Ints) -> Profile:
    sample = entities[spread_sample(len(entities), SAMPLED)]
    spreads: list[Distribution] = []
    repeats = most_repeats(graph, sample)
    for at, low in enumerate(lows):
        dimension, fields = low.dimension, _used_fields(low)
        if is_near(graph, dimension):
            last = LastRows(graph, dimension, sample)
            sizes = last.sizes.astype(float)
            spreads += [_of_numbers(at, None, sizes, repeats)] if dimension.steps else []
            spreads += [_spread(graph, at, dimension, each, repeats) for each in last.read(fields)]
    vocabularies = (
        CategoryChecksums(*ref, tuple(sorted(map(_checksum, labels))), rare)
        for ref, labels, rare in _vocabularies(graph, lows, entities)
        if len(labels) <= MAX_LABELS
    )
    return Profile(len(sample), tuple(spreads), tuple(vocabularies))


def with_categories(graph: Graph, lows: Sequence[LowLevelMap], entities: Ints) -> Schema:
    """The schema with the categories that a model knows, by which new data is then spelled."""
    known = {ref: labels for ref, labels, _ in _vocabularies(graph, lows, entities) if labels}
    for table, column in _used_columns(lows):
        cells = graph.tables[table].columns.get(column)
        if isinstance(cells, Numbers) and _is_flag(cells.values):
            known[table, column] = ("0", "1")
    schema = graph.schema
    for name, section in schema.tables.items():
        own = {column: labels for (table, column), labels in known.items() if table == name}
        ordered = {
            column: tuple(label for label in order if label in shared)
            for column, order in (section.ordered or {}).items()
            if (shared := _shared(graph, name, column))
        }
        section = structs.replace(section, categories=own or None, ordered=ordered or None)
        schema = schema.with_table(name, section)
    return schema


def _is_flag(values: Floats) -> bool:
    return not ((values > 1) | (values < 0)).any() and not (values % 1 > 0).any()


def _shared(graph: Graph, table: str, column: str) -> set[str]:
    cells = graph.tables[table].columns.get(column)
    if not isinstance(cells, Categories):
        return set()
    return set(compress(cells.labels, shared_labels(graph, table, column)))


def _used_columns(lows: Sequence[LowLevelMap]) -> list[tuple[str, str]]:
    used = ((low.dimension.table_at(f.via), f.column) for low in lows for f in _used_fields(low))
    return sorted(set(used))


def _vocabularies(
    graph: Graph, lows: Sequence[LowLevelMap], entities: Ints
) -> Iterator[tuple[tuple[str, str], tuple[str, ...], float]]:
    """Each column of categories in use, its shared labels, and the share of rows with others."""
    for table, column in _used_columns(lows):
        cells = graph.tables[table].columns.get(column)
        if isinstance(cells, Categories):
            codes = cells.codes[entities] if table == graph.target.name else cells.codes
            counts = np.bincount(codes + 1, minlength=len(cells.labels) + 1)[1:]
            kept = (counts > 0) & shared_labels(graph, table, column)
            if counts.any():
                rare = float(counts[~kept].sum() / len(codes))
                yield (table, column), tuple(compress(cells.labels, kept)), rare


def drift_notes(
    graph: Graph, dimensions: Sequence[Dimension], trained: Profile, entities: Ints
) -> list[str]:
    """Describe the categories that training never saw, and the inputs that moved most."""
    if not len(entities):
        return []
    unseen = cut_unseen([_unseen(graph, each, entities) for each in trained.vocabularies])
    sample = entities[spread_sample(len(entities), SAMPLED)]
    least = MIN_SHIFT + KS_CRITICAL_VALUE * np.sqrt(1 / len(sample) + 1 / trained.sampled)
    shifts: dict[str, str] = {}
    found = (each for each in _shifts(graph, dimensions, trained, sample) if each[0] > least)
    for _, name, words in sorted(found, reverse=True):
        shifts.setdefault(name, f"Shifted: {name} {words}.")
    return unseen + _cut([*shifts.values()], "have shifted")


def _used_fields(low: LowLevelMap) -> list[Field]:
    """Dates are left out: they move on by their nature."""
    return [field for field in low.fields if field.column and not field.part]


def _spread(
    graph: Graph, at: int, dimension: Dimension, latest: LatestValues, repeats: int
) -> Distribution:
    if latest.labels is None:
        return _of_numbers(at, latest.field, latest.values, repeats)
    filled = _filled(latest.values)
    codes, counts = np.unique(filled.astype(int), return_counts=True)
    common = np.argsort(-counts, kind="stable")[:COMMON_LABELS]
    is_shared = shared_labels(graph, dimension.table_at(latest.field.via), latest.field.column)
    common = common[(counts[common] >= MIN_SHARING) & is_shared[codes[common]]]
    shares = tuple((counts[common] / len(filled)).round(4).tolist())
    labels = tuple(latest.labels[code] for code in codes[common])
    return Distribution(at, latest.field, _empty(latest.values), shares, labels=labels)


def _of_numbers(at: int, field: Field | None, values: Floats, repeats: int) -> Distribution:
    filled = np.sort(_filled(values))
    is_rare = field is not None and len(filled) < MIN_SHARING
    deciles = filled[:0] if is_rare else safe_deciles(values[None], repeats)[0]
    shares = tuple(_at_or_under(filled, deciles).round(4).tolist())
    return Distribution(at, field, _empty(values), shares, tuple(deciles.tolist()))


def _shifts(
    graph: Graph, dimensions: Sequence[Dimension], trained: Profile, sample: Ints
) -> Iterator[tuple[float, str, str]]:
    """The share of entities by which each input has moved, its name, and the move in words."""
    for at, dimension in enumerate(dimensions):
        spreads = {each.field: each for each in trained.spreads if each.dimension == at}
        if not spreads:
            continue
        last = LastRows(graph, dimension, sample)
        # Under a cut-off, bags grow as time passes. Only their shrinking is news.
        if (sizes := spreads.get(None)) and not (
            graph.cutoffs is not None and np.median(last.sizes) > sizes.deciles[5]
        ):
            gap, words = _number_shift(sizes, last.sizes.astype(float))
            yield gap, f"the number of {dimension.name} rows", words
        for each in last.read([field for field in spreads if field] if last.sizes.any() else []):
            name, then = source_column(each.field, dimension), spreads[each.field]
            empty = _empty(each.values)
            words = f"is empty for {empty:.0%} of entities, against {then.empty:.0%} in training"
            yield abs(empty - then.empty), name, words
            if empty < 1 and then.shares:
                gap, words = (
                    _label_shift(then, each) if then.labels else _number_shift(then, each.values)
                )
                # Fewer values are less evidence.
                yield gap * np.sqrt(1 - max(empty, then.empty)), name, words


def _number_shift(then: Distribution, values: Floats) -> tuple[float, str]:
    filled, (low, *_, high) = np.sort(_filled(values)), then.deciles
    median, reach = filled[(len(filled) - 1) // 2], FAR * (high - low)
    words = f"has a median of {number(median)}, against {number(then.deciles[5])} in training"
    is_varied = then.deciles[1] < then.deciles[-2]
    if then.field and is_varied and not low - reach <= median <= high + reach:
        return np.inf, words
    gaps = _at_or_under(filled, np.array(then.deciles)) - then.shares
    worst = int(np.abs(gaps).argmax())
    if number(median) == number(then.deciles[5]):
        before = 1 - then.shares[worst]
        words = (
            f"is over {number(then.deciles[worst])} for {before - gaps[worst]:.0%} of entities, "
            f"against {before:.0%} in training"
        )
    return float(abs(gaps[worst])), words


def _label_shift(then: Distribution, latest: LatestValues) -> tuple[float, str]:
    codes, counts = np.unique(_filled(latest.values).astype(int), return_counts=True)
    labels = latest.labels or ()
    now = {labels[code]: count / counts.sum() for code, count in zip(codes, counts, strict=True)}
    pairs = zip(then.labels, then.shares, strict=True)
    label, share = max(pairs, key=lambda pair: abs(now.get(pair[0], 0) - pair[1]))
    words = f"is {label!r} for {now.get(label, 0):.0%} of entities, against {share:.0%} in training"
    return abs(now.get(label, 0) - share), words


def _unseen(graph: Graph, trained: CategoryChecksums, entities: Ints) -> str | None:
    cells = graph.tables[trained.table].columns[trained.column]
    is_target = trained.table == graph.target.name
    size = graph.target.size
    return unseen_note(trained, cells, np.bincount(entities, minlength=size) if is_target else None)


def cut_unseen(found: Sequence[str | None]) -> list[str]:
    return _cut([note for note in found if note], "columns have unseen categories")


def unseen_note(trained: CategoryChecksums, cells: Column, repeats: Ints | None) -> str | None:
    """Name the categories that training never saw. Each row counts as often as `repeats` says."""
    if not isinstance(cells, Categories):
        return None
    is_known = np.isin([_checksum(label) for label in cells.labels], trained.checksums)
    if is_known.all():
        return None
    counts = np.bincount(cells.codes + 1, repeats, len(cells.labels) + 1).astype(np.int64)
    rows, counts = counts.sum(), counts[1:]
    counts[is_known] = 0
    # The values that were too rare to keep come again.
    usual = trained.rare and MIN_SHIFT + trained.rare + np.sqrt(1 / max(rows, 1))
    if counts.sum() <= usual * rows:
        return None
    seen = "seldom or never" if trained.rare else "never"
    commonest = np.argsort(-counts, kind="stable")[: min(3, np.count_nonzero(counts))]
    return (
        f"Unseen categories: {trained.table}.{trained.column} has values that training {seen} saw, "
        f"such as {', '.join(repr(cells.labels[code]) for code in commonest)}, "
        f"in {counts.sum():,} of {rows:,} rows."
    )


def _checksum(label: str) -> int:
    return zlib.crc32(label.encode())


def _cut(found: list[str], rest: str) -> list[str]:
    more = len(found) - MAX_NOTES
    return found if more <= 1 else [*found[:MAX_NOTES], f"{more} more {rest}."]


def _filled(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def _empty(values: Floats) -> float:
    return round(float(np.count_nonzero(np.isnan(values)) / len(values)), 4)


def _at_or_under(ordered: Floats, edges: Floats) -> Floats:
    return np.searchsorted(ordered, edges, side="right") / max(len(ordered), 1)
