"""What a what-if may ask for, read from plain dicts."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from mrfcm.cells.frames import is_frame, to_arrow
from mrfcm.errors import SettingError, UnknownNameError
from mrfcm.model.explaining.reach import Place, Places

Changes = Mapping[str, Any] | Iterable[Mapping[str, Any]]
Action = Literal["set", "times", "plus", "add", "remove"]

COLUMN_ACTIONS: tuple[Action, ...] = ("set", "times", "plus")
_COMPARISON = re.compile(r"\s*(.+?)\s*(<=|>=|!=|<>|==|=|<|>)\s*(.*?)\s*", re.DOTALL)
_SPELLINGS = {"==": "=", "<>": "!="}
# Before another comparison and outside quotes, so that "genre = rock and roll" stays whole.
_AND = re.compile(
    r"""(=\s*"[^"]*"|=\s*'[^']*')|(?:\s+and\s+|\s*&&?\s*)(?=(?:(?!\sand\s)[^&<>=])+[<>=])""", re.I
)


@dataclass(frozen=True)
class Comparison:
    """With "=" and "!=", a row's cell is compared with any of `values`."""

    column: str
    operator: str
    values: tuple[object, ...]


@dataclass(frozen=True)
class Change:
    place: Place
    action: Action
    column: str = ""
    value: Any = None  # for "add", a list of {column: value}
    where: tuple[Comparison, ...] = ()


def read_changes(changes: Changes, places: Places) -> list[Change]:
    """A list of dicts is carried out in order, and so are each dict's entries."""
    listed = list(changes) if isinstance(changes, list | tuple) else [changes]
    if not all(isinstance(each, Mapping) for each in listed):
        raise SettingError(f"Give the changes as a dict like {{'amount': 5000}}, not {changes!r}.")
    return [
        change
        for each in listed
        for name, asked in each.items()  # type: ignore[union-attr]
        for change in _entry(str(name), asked, places)
    ]


def _entry(name: str, asked: Any, places: Places) -> Iterator[Change]:
    if not isinstance(asked, Mapping):
        asked = {"set": asked}
    where = _comparisons(asked.get("where", ()))
    wishes = {word: value for word, value in asked.items() if word != "where"}
    if not wishes:
        raise SettingError(f"Say what to do with {name!r}: set, times, plus, add or remove.")
    for word, value in wishes.items():
        if word in COLUMN_ACTIONS:
            place, column = places.column(name)
            yield Change(place, word, column, value, where)
        elif not places.has(name) and word in ("add", "remove"):
            places.column(name) if "." in name or places.has_column(name) else places.named(name)
            raise SettingError(
                f"{word!r} is for a table's rows, and {name!r} is a column. "
                "Use 'plus' to raise or lower it, or None to empty it."
            )
        elif not places.has(name):
            raise UnknownNameError.among("action", word, [*COLUMN_ACTIONS, "where"])
        elif word == "add":
            yield Change(places.named(name), "add", value=_new_rows(value, name))
        elif word == "remove":
            some = () if isinstance(value, bool) else _comparisons(value)
            if some or value is True:  # An empty list picks no row.
                yield Change(places.named(name), "remove", where=where + some)
        else:
            inner = value if isinstance(value, Mapping) else {"set": value}
            yield from _entry(f"{name}.{word}", {"where": where, **inner}, places)


def _new_rows(rows: Any, name: str) -> list[Mapping[str, object]]:
    listed = to_arrow(rows).to_pylist() if is_frame(rows) else rows
    listed = list(listed) if isinstance(listed, list | tuple) else [listed]
    if not all(isinstance(row, Mapping) for row in listed):
        raise SettingError(f"Give the rows to add to {name} as dicts or a frame, not {rows!r}.")
    return listed


def _comparisons(where: Any) -> tuple[Comparison, ...]:
    """From {"type": "credit"}, {"type": ["a", "b"]}, "a > 1 and b = 0", or a list of those."""
    if isinstance(where, Comparison):
        return (where,)
    if isinstance(where, Mapping):
        listed = (v if isinstance(v, list | tuple | set) else [v] for v in where.values())
        return tuple(Comparison(c, "=", tuple(v)) for c, v in zip(where, listed, strict=True))
    if isinstance(where, list | tuple):
        return tuple(found for each in where for found in _comparisons(each))
    for joint in _AND.finditer(where) if isinstance(where, str) else ():
        if not joint[1] and _COMPARISON.fullmatch(first := where[: joint.start()]):
            return _comparisons([first, where[joint.end() :]])
    if isinstance(where, str) and (parts := _COMPARISON.fullmatch(where)):
        return (Comparison(parts[1], _SPELLINGS.get(parts[2], parts[2]), (unquoted(parts[3]),)),)
    raise SettingError(f"Write a condition like 'amount > 100' or 'type = credit', not {where!r}.")


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def from_options(
    options: Mapping[str, list[str] | None], where: list[str]
) -> list[Mapping[str, Any]]:
    """From the command line's "amount=5000", "trans" and "trans:amount=5,type=credit"."""
    if where and not any(texts for action, texts in options.items() if action != "add"):
        raise SettingError("--where narrows --set, --times, --plus or --remove. Give one of them.")
    changes: list[Mapping[str, Any]] = []
    for action, texts in options.items():
        for text in texts or ():
            if action == "remove":
                changes.append({text: {"remove": where or True}})
            elif action == "add":
                table, _, row = text.partition(":")
                cells = re.split(r",(?=[^,=]+=)", row) if row.strip() else []
                changes.append({table.strip(): {"add": dict(map(_assignment, cells))}})
            else:
                name, value = _assignment(text)
                changes.append({name: {action: value, "where": where}})
    return changes


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise SettingError(f"Write {text!r} as column=value.")
    return name.strip(), unquoted(value.strip())
