"""What each column of an edge list is. Those that are not read are named, or refused."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from mrfcm.errors import DataError, FileError, setting
from mrfcm.maps.concepts import folded, listed
from mrfcm.maps.files.options import ReadOptions, naming
from mrfcm.maps.files.weights import MARKS, NO_EDGE, NOT_MARKS
from mrfcm.progress import notes

HEADINGS = {
    "source": ("source", "from", "cause", "origin", "src"),
    "target": ("target", "to", "effect", "destination", "dst"),
    "weight": ("weight", "value", "influence", "strength", "rating", "term"),
    "sign": ("sign", "polarity"),
    "low": ("low", "lower", "min", "l"),
    "mode": ("mode", "mid", "middle", "peak", "likely", "most likely", "m"),
    "high": ("high", "upper", "max", "u"),
    "confidence": ("confidence",),
    "participant": (
        *("participant", "expert", "respondent", "user", "person", "interviewee", "informant"),
        *("stakeholder", "rater", "who"),
    ),
    "notes": ("notes", "note", "comment", "comments", "remark", "remarks", "description"),
    # These two are never read as such. They say how to judge a column's values.
    "type": ("type", "direction", "relation", "relationship", "kind"),
    "lag": ("lag", "lags", "delay", "delays"),
}
_ROLES = {word: role for role, words in HEADINGS.items() for word in words}
# "source concept", "edge_weight" and "UserID" are headings too.
_FILLERS = frozenset(["concept", "node", "component", "variable", "factor", "edge", "link"])
_OF_A_KEY = frozenset(["id", "name", "no", "nr", "number", "code"])

_RAISES = "+ 1 +1 pos positive plus same s increase increases raises promotes"
_LOWERS = "- \u2212 \u2013 -1 neg negative minus opposite o decrease decreases lowers inhibits"
SIGNS = dict.fromkeys(_RAISES.split(), 1) | dict.fromkeys(_LOWERS.split(), -1)
NO_SIGN = frozenset(["", "directed", "causal"])

# Scattered rows are taken for several people's only if this share of them repeats an edge.
MIN_REPEATED = 0.2
MAX_WORDS_IN_A_SIGN = 2


def words_of(heading: str) -> list[str]:
    return re.findall(r"[^\W_]+", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)))


def role_of(heading: str, options: ReadOptions) -> str | None:
    """The role that was given to a heading, or else the one that its words suggest."""
    for role, given in options.columns.items():
        if role != "label" and folded(given) == folded(heading):
            return role
    if heading.startswith(("+", "-", "\u2212", "\u2013")) or _is_ignored(heading, options):
        return None  # "+M" is a term of a rating.
    words = [word for word in words_of(heading) if word not in _FILLERS]
    found = _ROLES.get(" ".join(words))
    keyed = _ROLES.get(" ".join(word for word in words if word not in _OF_A_KEY))
    found = found or (keyed if keyed in ("source", "target", "participant") else None)
    if found is None and any(_ROLES.get(word) == "lag" for word in words):
        return "lag"
    return None if found in options.columns else found


def is_key(heading: str) -> bool:
    return not _OF_A_KEY.isdisjoint(words_of(heading)[-1:])


def _is_ignored(heading: str, options: ReadOptions) -> bool:
    return folded(heading) in map(folded, options.ignore)


def sign_of(cell: str) -> int | None:
    return SIGNS.get(folded(cell).strip("()").removesuffix(".0"))


def holds_signs(cells: Sequence[str]) -> bool:
    """Whether the values can only be signs. A lone dash, 1 or letter may stand for anything."""
    values = {cell for cell in set(cells) if folded(cell) not in NO_SIGN}
    signs = set(map(sign_of, values))
    is_plain = signs == {1, -1} or any(c == "+" or (c.isalpha() and len(c) > 2) for c in values)
    return None not in signs and is_plain


@dataclass(frozen=True)
class Column:
    at: int
    heading: str
    role: str | None
    cells: list[str]


def assign_roles(columns: list[Column], options: ReadOptions, where: str) -> dict[str, Column]:
    """The column that plays each role, by its heading and its values."""
    columns = [each for each in columns if not _is_ignored(each.heading, options)]
    named = {role: [each for each in columns if each.role == role] for role in HEADINGS}
    for role in ("target", "weight"):
        # "Effect" or "Influence" may head the signs, beside "To" or "Strength".
        signs = [each for each in named[role] if holds_signs(each.cells)]
        if len(signs) == 1 < len(named[role]):
            named[role].remove(signs[0])
            named["sign"] += signs
    for role in ("source", "target"):
        # Beside "Source", "Source ID" is only its number.
        named[role] = [each for each in named[role] if not is_key(each.heading)] or named[role]
    types, _ = named.pop("type"), named.pop("lag")
    named["notes"] = named["notes"][:1]
    # Of "stakeholder" and "participant", the one with fewer values is a kind of people.
    named["participant"] = sorted(named["participant"], key=lambda c: len(set(c.cells)))[-1:]
    for role, found in named.items():
        if len(found) > 1:
            raise FileError(
                f"{where} has two columns for the {role}. "
                f"Choose one, as in {naming(role, found[0].heading)}."
            )
    roles = {role: found[0] for role, found in named.items() if found}
    if not {"low", "high"} <= roles.keys():
        roles = {role: each for role, each in roles.items() if role not in ("low", "mode", "high")}
    others = [each for each in columns if each.role is None]
    fitting = [c for c in others + named["notes"] if holds_signs(c.cells) and _fits(c, roles)]
    signs = [each for each in types if holds_signs(each.cells)] or fitting
    if "sign" not in roles and len(signs) == 1:
        roles = {role: each for role, each in roles.items() if each is not signs[0]}
        roles["sign"] = signs[0]
    others = [each for each in others if each not in roles.values()]
    if "participant" not in roles and (people := _participants(others, roles)):
        roles["participant"] = people
    return roles


def _negative_rows(roles: dict[str, Column]) -> list[int] | None:
    """The rows whose strength has a minus, or None if the table has no strengths."""
    if (strengths := roles.get("weight") or roles.get("low")) is None:
        return None
    minus = {c for c in set(strengths.cells) - NO_EDGE if re.search(r"(?<!\w)[-\u2212\u2013]", c)}
    return [at for at, cell in enumerate(strengths.cells) if cell in minus]


def _fits(signs: Column, roles: dict[str, Column]) -> bool:
    """Whether these could be the edges' signs: none is a plus beside a negative weight."""
    rows = _negative_rows(roles)
    return rows is not None and all(sign_of(signs.cells[at]) != 1 for at in rows)


def _edge_keys(roles: dict[str, Column]) -> list[tuple[str, ...]]:
    parts = [roles[role].cells for role in ("participant", "source", "target") if role in roles]
    keys = {cell: folded(cell) for part in parts for cell in set(part)}
    return list(zip(*([keys[cell] for cell in part] for part in parts), strict=True))


def _participants(others: list[Column], roles: dict[str, Column]) -> Column | None:
    """The column that tells repeated edges apart, as a column of participants would."""
    rows = len(roles["source"].cells)
    possible = [c for c in others if all(c.cells) and 1 < len(set(c.cells)) < rows]
    if "weight" not in roles:
        possible = [c for c in possible if not set(map(folded, c.cells)) <= MARKS | NOT_MARKS]
    if not possible:
        return None
    edges = _edge_keys(roles)
    repeated = rows - len(set(edges))

    def tells_apart(column: Column) -> bool:
        left = rows - len(set(zip(column.cells, edges, strict=True)))
        in_runs = len(list(groupby(column.cells))) == len(set(column.cells))
        is_enough = repeated >= MIN_REPEATED * rows or (in_runs and repeated > 0)
        return is_enough and left <= repeated / 10

    found = [each for each in possible if tells_apart(each)]
    # A name and a number may both stand for the same people. Anything else is left to the user.
    together = set(zip(*(each.cells for each in found), strict=True))
    return found[0] if {len(set(each.cells)) for each in found} == {len(together)} else None


def attributes(columns: list[Column], roles: dict[str, Column]) -> list[Column]:
    """The unread columns that have one value for each participant, such as their group."""
    if "participant" not in roles:
        return []
    people = [folded(cell) for cell in roles["participant"].cells]

    def is_constant(column: Column) -> bool:
        given = {pair for pair in zip(people, column.cells, strict=True) if pair[1]}
        return len(given) == len({who for who, _ in given}) and (
            all(column.cells) or len(given) == len(set(people))
        )

    unread = (each for each in columns if each.role != "lag" and each not in roles.values())
    return [each for each in unread if each.heading and is_constant(each)]


def account_for(
    columns: list[Column],
    roles: dict[str, Column],
    options: ReadOptions,
    place: str,
    where: Callable[[int, int], str],
) -> None:
    """Say what was guessed and what is left out. Refuse a column that may change the map."""
    for role, column in roles.items():
        if column.role != role:
            notes.warning("%s: the column %r is read as the %s.", place, column.heading, role)
    of_people = attributes(columns, roles)
    unread = [c for c in columns if c not in roles.values() and not _is_ignored(c.heading, options)]
    for column in (each for each in unread if any(each.cells)):
        name = f"the column {column.heading!r}" if column.heading else f"column {column.at + 1}"
        if column in of_people and not (column.role == "type" and _may_be_signs(column, roles)):
            notes.warning("%s: %s is read as an attribute of the participants.", place, name)
            continue
        for at, cell in enumerate(column.cells if column.role == "type" else ()):
            if folded(cell) in ("undirected", "mutual"):
                raise DataError(
                    f"{where(at, column.at)}: an edge needs a direction. Give a row for each way."
                )
        if doubt := _doubt(column, roles):
            leave = setting("ignore", [column.heading]) if column.heading else "a heading"
            raise DataError(f"{place}: {name} {doubt} To leave it out, give {leave}.")
        notes.warning("%s: %s is left out.", place, name)


def _doubt(column: Column, roles: dict[str, Column]) -> str | None:
    values = list(dict.fromkeys(filter(None, column.cells)))
    if column.role == "lag" and not {folded(each) for each in values} <= {"1", "1.0"}:
        return f"gives lags ({listed(values, 3)}), but each edge of a map acts after one step."
    if column.role == "notes":
        return None
    if _may_be_signs(column, roles):
        return (
            f"may hold the signs ({listed(values, 3)}). "
            f"If so, write + and - in it, and give {naming('sign', column.heading)}."
        )
    edges = _edge_keys(roles)
    if len(set(zip(edges, column.cells, strict=True))) > len(set(edges)):
        return (
            "differs between rows of the same edge. If it tells maps apart, give "
            f"{naming('participant', column.heading)}."
        )
    return None


def _may_be_signs(column: Column, roles: dict[str, Column]) -> bool:
    """Signs in any language are two values, or three with one for doubt, or a mark on some rows."""
    values = {folded(cell) for cell in set(column.cells)} - NO_SIGN
    if not values or ("sign" in roles and any(roles["sign"].cells)):
        return False
    if column.role == "type" and {1, -1} <= set(map(sign_of, values)):
        return True
    if _negative_rows(roles) != [] or is_key(column.heading):
        return False
    if any(sign_of(each) == -1 for each in values - NO_EDGE):
        return True
    if column.role == "type":
        return len(values) > 1 or not all(column.cells) or sign_of(*values) == -1
    filled = sum(map(bool, column.cells))
    if len(values) == 1:
        return filled < len(column.cells) and values <= MARKS
    is_short = all(len(each.split()) <= MAX_WORDS_IN_A_SIGN for each in values)
    return is_short and (len(values) == 2 or len(values) == 3 < filled / 2)


def refuse_pooling(
    columns: list[Column], roles: dict[str, Column], options: ReadOptions, place: str
) -> None:
    """Where several maps are wanted and one was found, a column of repeated names may be why."""
    for each in columns if "participant" not in roles else ():
        is_unread = each.role is None and each not in roles.values()
        repeats = all(each.cells) and 1 < len(set(each.cells)) < len(each.cells)
        if is_unread and repeats and not _is_ignored(each.heading, options):
            raise DataError(
                f"{place} is read as one map. If the column {each.heading!r} names the "
                f"participants, give {naming('participant', each.heading)}; if not, give "
                f"{setting('ignore', [each.heading])}."
            )
