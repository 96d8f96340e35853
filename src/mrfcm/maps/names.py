"""Concepts' names: checking them, and finding a concept by the name that a user typed."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from mrfcm.errors import DataError, UnknownNameError


def plain(name: object) -> str:
    """A name without the differences that nobody can see: spacing and the coding of accents."""
    return unicodedata.normalize("NFC", " ".join(str(name).split()))


def folded(name: str) -> str:
    """A name without the differences between two typings of it: also case and a last full stop."""
    return unicodedata.normalize("NFKC", plain(name)).casefold().removesuffix(".")


def matching_key(*lists: Iterable[str]) -> Callable[[str], str]:
    """How to match names across lists: folded, unless that would confuse two in one list."""
    distinct = ({plain(name) for name in names} for names in lists)
    return folded if all(len(set(map(folded, each))) == len(each) for each in distinct) else plain


def chosen_word(
    kind: str, given: object, known: Iterable[str], synonyms: Mapping[str, str] | None = None
) -> str:
    """One of the `known` words for a setting, from any letter case or a synonym."""
    word = "-".join(str(given).casefold().replace("_", " ").split())
    word = (synonyms or {}).get(word, word)
    if word not in known:
        raise UnknownNameError.among(kind, given, known)
    return word


def numbered(count: int) -> list[str]:
    """Names for concepts that have none."""
    return [f"C{number}" for number in range(1, count + 1)]


def is_labelled(values: Any, names: Sequence[str]) -> bool:
    """Whether values go by name: those of a mapping do, and those that pandas has not numbered."""
    if isinstance(values, Mapping) or not (hasattr(values, "columns") or hasattr(values, "items")):
        return isinstance(values, Mapping)
    labels = list(values.columns if hasattr(values, "columns") else values.keys())
    return labels != list(range(len(labels))) or set(map(str, labels)) == set(names)


def repeated(names: Iterable[str]) -> str | None:
    """The first name that occurs more than once."""
    return next((name for name, count in Counter(names).items() if count > 1), None)


def checked_names(concepts: Iterable[object] | None, count: int) -> list[str]:
    """One distinct name for each of `count` concepts."""
    if concepts is None:
        return numbered(count)
    if not isinstance(concepts, Iterable) or isinstance(concepts, set | frozenset):
        raise DataError("The concepts must be a list of names, in the order of the weights.")
    names = [concepts] if isinstance(concepts, str) else [str(name) for name in concepts]
    if len(names) != count:
        raise DataError(f"There are {len(names)} names for {count} concepts.")
    if not all(map(str.strip, names)):
        raise DataError("A concept has a blank name. Give each its own name.")
    if (twice := repeated(names)) is not None:
        raise DataError(f"Two concepts are named {twice!r}. Give each its own name.")
    return names


class Positions:
    """Where each concept is in a state."""

    def __init__(self, concepts: Sequence[str]) -> None:
        self.concepts = concepts
        self._exact = {name: position for position, name in enumerate(concepts)}

    @cached_property
    def _plain(self) -> dict[str, int]:
        names = [plain(name) for name in self.concepts]
        counts = Counter(names)
        return {name: position for position, name in enumerate(names) if counts[name] == 1}

    def __call__(self, name: object) -> int:
        position = self._exact.get(str(name))
        if position is None:
            position = self._plain.get(plain(name))
        if position is None:
            raise UnknownNameError.among("concept", name, self.concepts)
        return position
