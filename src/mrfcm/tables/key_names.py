"""What names alone say about keys."""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from mrfcm.tables.names import fold, words


class Hint(IntEnum):
    """How strongly a column's name points at a table."""

    NONE = 0
    VAGUE = 1  # it points at something: src, owner_id
    ROLE = 2  # it suits this table: manager for employees, cust_no for customers
    SAME = 3  # the parent's column has the same name
    NAMED = 4  # it names the table: customer_id, from_account


class Likeness(IntEnum):
    """How much a column's name is like that of its own table's key."""

    NONE = 0
    SOME_KEY = 1  # any_id
    FIRST = 2  # any_id or any_code, as the first column
    CODE = 3  # code
    NEAR = 4  # customer_no or cust_id, in customers
    ID = 5  # id
    OWN_ID = 6  # customer_id, in customers


_ID_WORDS = {"id", "uuid", "guid", "pk"}
_KEY_WORDS = _ID_WORDS | {"key", "code", "cd", "no", "nr", "num", "number", "ref", "fk", "sk"}
_COUNT_WORDS = {"n", "nb", "num", "number", "count", "total"}
_TABLE_PREFIXES = {"tbl", "tb", "t", "dim", "fact", "fct", "stg", "raw", "dbo", "public", "lu"}
_TABLE_SUFFIXES = {"table", "tbl", "data", "dataset", "dim", "master", "list", "info", "export"}
_POINTERS = {
    *("src", "dst", "source", "target", "from", "to", "origin", "dest", "destination", "head"),
    *("tail", "via", "by", "parent", "child", "sender", "receiver", "recipient", "owner", "u", "v"),
    *("home", "away", "winner", "loser", "follower", "followee", "citing", "cited", "start", "end"),
}
_OWN_TABLE_ROLES = {"parent", "manager", "supervisor", "report", "boss", "mgr", "referrer"}
_STAFF = {"rep", "manager", "agent", "salesperson", "supervisor", "assignee", "clerk", "mgr"}
_MEMBERS = {"author", "owner", "sender", "receiver", "recipient", "buyer", "creator", "by"}
_ROLES = (
    dict.fromkeys(("employee", "staff", "emp"), _STAFF)
    | dict.fromkeys(("user", "person", "member"), _STAFF | _MEMBERS)
    | dict.fromkeys(("node", "vertex", "vertice"), _POINTERS)
    | {"customer": {"client", "buyer"}, "client": {"customer"}, "product": {"item", "sku"}}
)


@dataclass(frozen=True)
class _Name:
    words: tuple[str, ...]  # without digits, and without "id" and its like
    stems: frozenset[str]  # what it is about: "atom" for atom_id, atomid_2 and id_atom
    is_key: bool
    is_id: bool


@lru_cache(maxsize=1 << 16)
def _parsed(column: str) -> _Name:
    named = [word for word in words(column) if not word.isdigit()] or [""]
    kept = tuple(word for word in named if word not in _KEY_WORDS)
    stem = "".join(kept)
    is_key = named[-1] in _KEY_WORDS or named[0] in ("id", "fk", "pk")
    stems = {stem} if is_key else {stem, re.sub(r"(id|key|code|no|num)$", "", stem)}
    is_id = bool(_ID_WORDS.intersection(named)) or stem.endswith("id")
    return _Name(kept, frozenset(stems), is_key, is_id)


@lru_cache(maxsize=1 << 16)
def _subjects(table: str) -> frozenset[str]:
    """What a table's name is about: "customer" for tbl_Customers_2024."""
    named = [word for word in words(table.rpartition(".")[2]) if not word.isdigit()]
    core = [
        w for at, w in enumerate(named) if w not in (_TABLE_SUFFIXES if at else _TABLE_PREFIXES)
    ]
    subjects = {"".join(named), "".join(core)} - {""}
    # The singular of "movies" is not "movy".
    return frozenset(subjects | {each[:-1] + "ie" for each in subjects if each.endswith("y")})


def is_key_name(column: str) -> bool:
    return _parsed(column).is_key


def may_be_key_name(column: str) -> bool:
    """Also true of "custid" and "tailnum", and so of "paid" and "casino"."""
    return _parsed(column).is_key or len(_parsed(column).stems) > 1


@lru_cache(maxsize=1 << 16)
def likeness(table: str, column: str, is_first: bool) -> Likeness:
    name, subjects = _parsed(column), _subjects(table)
    if fold(column) in _ID_WORDS:
        return Likeness.ID
    if may_be_key_name(column) and name.stems & subjects:
        return Likeness.OWN_ID if name.is_id else Likeness.NEAR
    if name.is_id and any(
        subject.startswith(stem) or subject.endswith(stem) or stem.startswith(subject)
        for stem in name.stems
        for subject in subjects
        if len(stem) >= 3
    ):
        return Likeness.NEAR
    if fold(column) in ("code", "key", "sku"):
        return Likeness.CODE
    if is_first and (name.is_key or name.stems & subjects):
        return Likeness.FIRST
    return Likeness.SOME_KEY if name.is_key and name.is_id else Likeness.NONE


@lru_cache(maxsize=1 << 18)
def hint_for(table: str, column: str, parent: str, key: str) -> Hint:
    """Judge by names whether `table.column` points at `parent.key`."""
    name = _parsed(column)
    is_count = any(word in _COUNT_WORDS for word in words(column)[:1])
    is_plural = fold(column).endswith("s") and not fold(column).endswith(("ss", "us"))
    # flights.flight is about its own row; flights.from_flight is about another.
    is_other = table != parent or name.is_key or _POINTERS.intersection(name.words)
    if is_other and not is_count and not is_plural and _names_table(column, parent):
        # atom_id names the table atom better than the table atom_1.
        digits = {word for word in words(parent) if word.isdigit() and len(word) < 3}
        return Hint.NAMED if digits <= set(words(column)) else Hint.ROLE
    if fold(column) == fold(key):
        return Hint.SAME
    if is_count:
        return Hint.NONE
    if _OWN_TABLE_ROLES.intersection(name.words) and table == parent:
        return Hint.ROLE
    if _suits(column, parent, key, table == parent):
        return Hint.ROLE
    return Hint.VAGUE if name.is_key or {*name.words} <= _POINTERS else Hint.NONE


def _about(column: str) -> set[str]:
    """A key's name may say more than its table: cited_paper_id, account_from."""
    name = _parsed(column)
    about = set(name.stems)
    if may_be_key_name(column):
        about |= {"".join(name.words[at:]) for at in range(1, len(name.words))}
    about.add("".join(word for word in name.words if word not in _POINTERS | {"a", "b"}))
    return about - {""}


def _names_table(column: str, table: str) -> bool:
    return not _about(column).isdisjoint(_subjects(table))


def _suits(column: str, parent: str, key: str, is_own_table: bool) -> bool:
    name, subjects = _parsed(column), _subjects(parent)
    is_pointer = may_be_key_name(column) or bool(_POINTERS.intersection(name.words))
    if is_pointer and is_key_name(key) and not _about(column).isdisjoint(_parsed(key).stems):
        return True
    roles = {role for subject in subjects for role in _ROLES.get(subject, ())}
    if roles.intersection(name.words[-1:]) and (is_pointer or len(name.words) == 1):
        return True
    if not is_pointer or is_own_table:
        return False
    # cust_no, ship_via and tid shorten a table's name; order_items.item_id keeps its end.
    short = [stem for stem in _about(column) if len(stem) >= 3 or (len(stem) == 1 and name.is_id)]
    return any(
        subject.startswith(stem) or (len(stem) > 3 and subject.endswith(stem))
        for stem in short
        for subject in subjects
    )
