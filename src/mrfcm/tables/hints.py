"""What names alone say about keys."""

import re
from enum import IntEnum
from functools import lru_cache

from mrfcm.tables.names import KEY_WORDS, fold, words


class Hint(IntEnum):
    """How strongly a column's name points at a table."""

    NONE = 0
    VAGUE = 1  # it points at something: src, owner_id
    ROLE = 2  # it suits this table: manager for employees, cust_no for customers
    SAME = 3  # the parent's column has the same name
    NAMED = 4  # it names the table: customer_id, from_account


_TABLE_PREFIXES = {"tbl", "tb", "t", "dim", "fact", "fct", "stg", "raw", "dbo", "public", "lu"}
_TABLE_SUFFIXES = {"table", "tbl", "data", "dataset", "dim", "master", "list", "info", "export"}
_POINTERS = {
    *("src", "dst", "source", "target", "from", "to", "origin", "dest", "destination", "head"),
    *("tail", "via", "by", "parent", "child", "sender", "receiver", "recipient", "owner", "u", "v"),
    *("home", "away", "winner", "loser", "follower", "followee", "citing", "cited"),
}
_SELF = {"parent", "manager", "supervisor", "report", "boss", "mgr", "referrer", "referred"}
_STAFF = {"rep", "manager", "agent", "salesperson", "supervisor", "assignee", "clerk", "mgr"}
_MEMBERS = {"author", "owner", "sender", "receiver", "recipient", "buyer", "creator", "by"}
_ROLES_OF = (
    dict.fromkeys(("employee", "staff", "emp"), _STAFF)
    | dict.fromkeys(("user", "person", "member"), _STAFF | _MEMBERS)
    | dict.fromkeys(("node", "vertex", "vertice"), _POINTERS)
    | {"customer": {"client", "buyer"}, "client": {"customer"}, "product": {"item", "sku"}}
)


@lru_cache(maxsize=1 << 16)
def is_key_name(name: str) -> bool:
    named = [word for word in words(name) if not word.isdigit()]
    return bool(named) and (named[-1] in KEY_WORDS or named[0] in ("id", "fk", "pk"))


@lru_cache(maxsize=1 << 16)
def _stems(name: str) -> tuple[str, ...]:
    """What a column's name is about: "atom" for atom_id, atomid_2 and id_atom."""
    kept = [word for word in words(name) if word not in KEY_WORDS and not word.isdigit()]
    stem = "".join(kept)
    run_together = re.sub(r"(id|key|code|no|num)$", "", stem) if not is_key_name(name) else stem
    return (
        stem,
        run_together,
        *("".join(kept[at:]) for at in range(1, len(kept))),
        *kept[:1] * (len(kept) == 2 and kept[1] in _POINTERS | {"a", "b"}),
    )


@lru_cache(maxsize=1 << 16)
def _subjects(table: str) -> tuple[str, ...]:
    """What a table's name is about: "customer" for tbl_Customers_2024."""
    named = [word for word in words(table) if not word.isdigit()]
    core = [
        word
        for at, word in enumerate(named)
        if not (at == 0 and word in _TABLE_PREFIXES) and not (at and word in _TABLE_SUFFIXES)
    ]
    subjects = {"".join(named), "".join(core)} - {""}
    # The singular of "movies" is not "movy".
    return tuple(sorted(subjects | {each[:-1] + "ie" for each in subjects if each.endswith("y")}))


def own_key_rank(table: str, column: str, is_first: bool) -> int | None:
    """Rank a column's name as its own table's key, best first; None if it is unlike one."""
    stem, run_together = _stems(column)[:2]
    keyed = is_key_name(column) or stem != run_together
    is_id = "id" in words(column) or fold(column).endswith("id")
    if fold(column) in ("id", "pk", "uuid"):
        return 1
    if keyed and run_together in _subjects(table):
        return 0 if is_id else 2
    if keyed and _abbreviates(run_together, table) and is_id:
        return 3
    if fold(column) in ("code", "key", "sku"):
        return 4
    return 5 if is_first and (is_key_name(column) or run_together in _subjects(table)) else None


def _abbreviates(stem: str, table: str) -> bool:
    return len(stem) >= 3 and any(
        subject.startswith(stem) or subject.endswith(stem) or stem.startswith(subject)
        for subject in _subjects(table)
    )


@lru_cache(maxsize=1 << 18)
def hint_for(table: str, column: str, parent: str, key: str) -> Hint:
    """Judge by names whether `table.column` points at `parent.key`."""
    stems, subjects = _stems(column), _subjects(parent)
    named = set(words(column))
    keyed = is_key_name(column) or stems[0] != stems[1]
    counts = bool(words(column)) and words(column)[0] in (
        "n",
        "num",
        "number",
        "count",
        "total",
        "nb",
    )
    plural = fold(column).endswith("s") and not fold(column).endswith(("ss", "us"))
    if not counts and not plural:
        about = stems if keyed or named & _POINTERS else stems[:2]
        if any(stem in subjects for stem in about):
            return Hint.NAMED if _digits_agree(column, parent) else Hint.SAME
    if fold(column) == fold(key):
        return Hint.SAME if table != parent else Hint.NONE
    if counts:
        return Hint.NONE
    if keyed and _stems(key)[1] and _stems(key)[1] in stems and is_key_name(key):
        return Hint.ROLE
    if table == parent and named & _SELF:
        return Hint.ROLE
    if (
        not keyed
        and not named & _POINTERS
        and not any(stems[0] in _ROLES_OF.get(s, ()) for s in subjects)
    ):
        return Hint.NONE
    if any(named & _ROLES_OF.get(subject, set()) for subject in subjects):
        return Hint.ROLE
    if table != parent:
        parts = [word for word in named - KEY_WORDS - _POINTERS if len(word) >= 3]
        initial = keyed and len(stems[1]) == 1 and any(s.startswith(stems[1]) for s in subjects)
        if initial or any(
            s.startswith(w) for w in [*parts, *[stems[1]] * (len(stems[1]) >= 3)] for s in subjects
        ):
            return Hint.ROLE
    return Hint.VAGUE if is_key_name(column) or named <= _POINTERS | KEY_WORDS else Hint.NONE


def _digits_agree(column: str, parent: str) -> bool:
    """atom_id names the table atom better than the table atom_1."""
    digits = {word for word in words(parent) if word.isdigit() and len(word) < 3}
    return digits <= set(words(column))
