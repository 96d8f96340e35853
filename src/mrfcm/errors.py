"""Mistakes in the input, which the command line prints in one line, and checks of settings."""

import errno
import json
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Integral, Real

MAX_NAMES_LISTED = 12
NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


_in_shell = False


@contextmanager
def spelled_for_the_shell() -> Iterator[None]:
    """While inside, on any thread, messages name settings as command-line options."""
    global _in_shell
    before, _in_shell = _in_shell, True
    try:
        yield
    finally:
        _in_shell = before


def setting(name: str, value: object = None, *, option: str | None = None) -> str:
    """Name a setting in a message as its reader would type it.

    `option` is its name in the shell, where that is not `name` with hyphens.

    >>> setting("time"), setting("ignore", ["a.b", "c d"])
    ('time=', 'ignore=["a.b", "c d"]')
    >>> with spelled_for_the_shell():
    ...     setting("time"), setting("ignore", ["a.b", "c d"]), setting("refit", False)
    ('--time', "--ignore a.b --ignore 'c d'", '--no-refit')
    """
    if not _in_shell:
        is_text = isinstance(value, str | list)
        typed = json.dumps(value, ensure_ascii=False) if is_text else repr(value)
        return f"{name}={'' if value is None else typed}"
    option = option or name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return f"--{'no-' if value is False else ''}{option}"
    values = value if isinstance(value, list) else [value]
    return " ".join(f"--{option} {shlex.quote(str(each))}" for each in values)


class InputError(ValueError):
    """Something that the user gave is wrong. The message says what, where, and what to do."""


class FileError(InputError):
    """A file or server cannot be read or written, or is damaged."""


class SchemaError(InputError):
    """The description of the tables is wrong, ambiguous, or does not fit them."""


class DataError(InputError):
    """The values cannot be used as they are."""


class SettingError(InputError):
    """An argument is outside what is allowed."""


class UnknownNameError(InputError):
    """A name is not among those known. The message offers the nearest ones."""

    @classmethod
    def among(
        cls, kind: str, name: object, known: Iterable[str], where: str = ""
    ) -> "UnknownNameError":
        """Describe a `kind` of thing, such as "column", that is missing from `where`."""
        names = list(known)
        by_folded = {each.casefold(): each for each in names}
        near = [by_folded[each] for each in get_close_matches(str(name).casefold(), by_folded)]
        if near:
            advice = f"Did you mean {' or '.join(map(repr, near))}?"
        elif names:
            more = ", ..." if len(names) > MAX_NAMES_LISTED else "."
            advice = f"Choose from {', '.join(map(repr, names[:MAX_NAMES_LISTED]))}{more}"
        else:
            advice = ""
        return cls(f"No {kind} {name!r}{f' in {where}' if where else ''}. {advice}".strip())


class NoCutoffsError(UnknownNameError):
    """The data lacks the table of cut-offs that a model was fitted to."""


def check_between(name: str, value: object, low: float, high: float) -> None:
    """Refuse anything but a number from `low` to `high`."""
    if not isinstance(value, Real) or not low <= float(value) <= high:
        raise SettingError(
            f"{_subject(name)} must be a number from {low:g} to {high:g}, not {value!r}."
        )


def check_count(name: str, value: object, least: int) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if not isinstance(value, Integral) or int(value) < least:
        raise SettingError(
            f"{_subject(name)} must be a whole number of at least {least}, not {value!r}."
        )


def _subject(name: str) -> str:
    """A setting as the subject of a sentence. Words that describe a value stay as they are."""
    return setting(name).removesuffix("=") if name.isidentifier() else name
