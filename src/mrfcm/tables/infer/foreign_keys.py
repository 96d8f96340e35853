"""Find the links of one column or several between tables."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from mrfcm.tables.encoded import NO_KEY
from mrfcm.tables.infer.candidates import NEARLY_UNIQUE, Candidate, Candidates
from mrfcm.tables.key_names import Hint, Likeness, hint_for, is_key_name, may_be_key_name
from mrfcm.tables.keys import join, repeated_rows
from mrfcm.tables.names import fold, match
from mrfcm.tables.roles import is_row_number
from mrfcm.tables.schema import Names

# The share of a column's keys that its parent must hold, by how much its name says.
NEEDED_OF_TEXT = {Hint.NAMED: 0.2, Hint.SAME: 0.5, Hint.ROLE: 0.5, Hint.VAGUE: 0.7, Hint.NONE: 0.9}
NEEDED_OF_INTEGERS = {Hint.NAMED: 0.2, Hint.SAME: 0.5, Hint.ROLE: 0.9, Hint.VAGUE: 0.98}

MAX_KEY_COLUMNS = 3
MAX_COLUMNS_TRIED = 6
NEEDED_SHARE = 0.8

Pair = tuple[Candidate, Candidate]


@dataclass(frozen=True)
class Match:
    child: Candidate
    parent: Candidate
    hint: Hint
    share: float  # of the child's keys that the parent holds
    reached: int  # the parent's rows that some child points at
    coverage: float  # `reached`, as a share of the most that it could be

    @property
    def strength(self) -> tuple[float, ...]:
        same_name = fold(self.child.name) == fold(self.parent.name)
        return self.share > 0, self.hint, round(self.share, 1), same_name, self.parent.likeness


def find_matches(
    children: Iterable[Candidate],
    candidates: Candidates,
    own: Mapping[str, Names],
    weakest: Hint,
    target_table: str | None,
) -> list[Match]:
    """`own` gives each table's primary key as far as it is known."""
    every = [column for table in candidates.values() for column in table.values()]
    namesakes = defaultdict(list)
    for column in every:
        namesakes[fold(column.name)].append(column)
    likely = [column for column in every if _is_likely_parent(column, own[column.table])]
    matches = []
    for child in children:
        parents = dict.fromkeys([*likely, *namesakes[fold(child.name)]])
        matches += _matches_of(child, parents, own, weakest)

    def rank(match: Match) -> tuple[float, ...]:
        is_target = match.parent.table == target_table
        return *match.strength, is_target, match.coverage, len(match.parent.cells)

    return _best_without_circles(sorted(matches, key=rank, reverse=True))


def _matches_of(
    child: Candidate, parents: Iterable[Candidate], own: Mapping[str, Names], weakest: Hint
) -> list[Match]:
    """Try the parents that the name suggests most, and weaker ones only if those fail."""
    if child.cells.kind in ("truth", "other", "float") and child.sample is None:
        return []
    by_hint = defaultdict(list)
    for parent in parents:
        by_hint[hint_for(child.table, child.name, parent.table, parent.name)].append(parent)
    matches: list[Match] = []
    for hint in sorted(by_hint, reverse=True):
        is_settled = any(match.share > 0 for match in matches)
        if hint < weakest or (is_settled and (hint < Hint.SAME or not child.is_unique)):
            break
        matches += filter(None, (_judge(child, parent, own, hint) for parent in by_hint[hint]))
    return matches


def _is_likely_parent(column: Candidate, own: Names) -> bool:
    if own == (column.name,) or column.likeness >= Likeness.CODE:
        return True
    return not own and (column.is_first or is_key_name(column.name))


def _best_without_circles(ranked: Iterable[Match]) -> list[Match]:
    """Give each child its best parent. Of columns that match one to one, one stays the parent."""
    chosen: dict[Candidate, Match] = {}
    for pair in ranked:
        top = pair.parent
        while top in chosen:
            top = chosen[top].parent
        if pair.child not in chosen and top is not pair.child:
            chosen[pair.child] = pair
    return list(chosen.values())


def _judge(
    child: Candidate, parent: Candidate, own: Mapping[str, Names], hint: Hint
) -> Match | None:
    is_own_key, is_parent_key = (own[each.table] == (each.name,) for each in (child, parent))
    if not _may_link(child, parent, hint, is_own_key, is_parent_key):
        return None
    assert child.sample is not None
    if hint == Hint.VAGUE and not parent.is_text and not _ends_agree(child, parent):
        return None
    rows = join([child.sample], [parent.cells.key])
    keyed, found = np.count_nonzero(rows != NO_KEY), rows[rows >= 0]
    reached = int(np.count_nonzero(np.bincount(found)))
    most = max(min(len(parent.cells), int(keyed)), 1)
    match = Match(child, parent, hint, len(found) / max(int(keyed), 1), reached, reached / most)
    if not keyed or not len(parent.cells):
        return (
            match if hint >= Hint.SAME and is_parent_key and child.likeness < Likeness.ID else None
        )
    # Such a link is kept even if no value matches, so that the user hears of it.
    is_plain = hint == Hint.NAMED and is_parent_key and parent.likeness >= Likeness.ID
    is_plain = is_plain and fold(child.name).endswith("id") and not is_own_key
    return match if is_plain or _is_borne_out(match) else None


def _ends_agree(child: Candidate, parent: Candidate) -> bool:
    """A quick way to rule out most parents of an integer column with a vague name."""
    assert child.sample is not None
    if child.is_text:
        return False
    low, high = parent.cells.key.bounds
    return low <= child.sample.bounds[1] <= high + 0.02 * (high - low)


def _may_link(
    child: Candidate, parent: Candidate, hint: Hint, is_own_key: bool, is_parent_key: bool
) -> bool:
    if child is parent or (
        hint == Hint.NONE and not (child.cells.is_text and parent.is_text and child.is_text)
    ):
        return False
    is_about_itself = child.table == parent.table or child.likeness == Likeness.OWN_ID
    if is_own_key and is_about_itself and fold(child.name) != fold(parent.name):
        return False
    is_meant = is_parent_key and hint == Hint.NAMED and parent.distinct_share >= NEARLY_UNIQUE
    if not (is_meant or parent.is_unique) or child.sample is None:
        return False
    if child.table == parent.table and child.is_unique and hint != Hint.ROLE:
        return False
    return not parent.is_time or (hint >= Hint.SAME and parent.is_first and not child.is_unique)


def _is_borne_out(match: Match) -> bool:
    child, parent, hint = match.child, match.parent, match.hint
    if not parent.is_text and not parent.is_time:
        return match.share >= NEEDED_OF_INTEGERS.get(hint, 2) and _integers_tell(match)
    if match.share < NEEDED_OF_TEXT[hint]:
        return False
    if hint == Hint.SAME and not may_be_key_name(child.name) and not parent.is_first:
        return not child.is_unique and match.share > 0.9 and match.reached >= 5
    return hint > Hint.VAGUE or match.reached >= 3


def _integers_tell(match: Match) -> bool:
    """Small integers are found in any run of row numbers, so that alone says nothing."""
    child, parent = match.child, match.parent
    low, high = parent.cells.key.bounds
    is_sparse = match.reached >= 5 and max(high - low, low) > 4 * len(parent.cells)
    if match.hint == Hint.SAME and fold(child.name) == "id":
        return is_sparse or (child.distinct_share < NEARLY_UNIQUE and match.share > 0.9)
    if match.hint == Hint.SAME and is_row_number(child.name):
        return False
    if match.hint >= Hint.SAME:
        is_plain_key = match.hint == Hint.NAMED or (parent.is_first and not child.is_unique)
        covers = match.coverage >= 0.5 and match.share > 0.8
        return may_be_key_name(child.name) or (is_plain_key and (covers or is_sparse))
    if child.likeness >= Likeness.NEAR and child.is_unique:
        return False
    if match.hint == Hint.ROLE or is_sparse:
        return True
    assert child.sample is not None
    spans = child.sample.bounds[1] >= high - 0.02 * (high - low)
    return spans and match.coverage >= 0.6 and len(parent.cells) >= 15 and not child.is_unique


def composite_link(
    child: Mapping[str, Candidate], parent: Mapping[str, Candidate], key: Names
) -> tuple[Names, Names] | None:
    """Find like-named columns that together are the parent's `key`, or could be if it has none."""
    leading = list(parent)[:MAX_KEY_COLUMNS]
    names = key or [name for name in parent if name in leading or may_be_key_name(name)]
    pairs = [(child[own], parent[name]) for name in names if (own := match(name, child))]
    if len(pairs) < 2:
        return None
    pairs = [pair for pair in pairs[:MAX_COLUMNS_TRIED] if pair[0].sample and pair[1].sample]
    for size in [len(key)] if key else range(2, MAX_KEY_COLUMNS + 1):
        for chosen in combinations(pairs, size):
            if _is_link(chosen):
                return tuple(c.name for c, _ in chosen), tuple(p.name for _, p in chosen)
    return None


def _is_link(pairs: tuple[Pair, ...]) -> bool:
    child, parent = pairs[0]
    if not len(child.cells) or any(to.is_unique for _, to in pairs):
        return False
    if len(repeated_rows([to.cells.sample.key for _, to in pairs])):
        return False
    key, sample = [to.cells.key for _, to in pairs], [own.cells.sample.key for own, _ in pairs]
    # Where both sides are unique, the longer table is the parent.
    is_longer = (len(child.cells), parent.table) > (len(parent.cells), child.table)
    if len(repeated_rows(key)) or (is_longer and not len(repeated_rows(sample))):
        return False
    return bool(np.mean(join(sample, key) >= 0) >= NEEDED_SHARE)
