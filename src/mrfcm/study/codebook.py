"""A study's codebook: which names are one concept, which are opposites, and their categories."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pandas as pd

from mrfcm.cells.read import read_grids
from mrfcm.cells.sheet import Grid
from mrfcm.errors import DataError, FileError
from mrfcm.maps.concepts import folded, plain
from mrfcm.maps.files.columns import sign_of, words_of
from mrfcm.maps.files.weights import MARKS, MAX_TITLE_ROWS, NOT_MARKS, SHEET_ERRORS
from mrfcm.progress import notes

HEADINGS = {
    "name": ("name", "alias", "original", "raw", "variant", "synonym", "term", "from", "old"),
    "concept": ("concept", "code", "shared", "standard", "canonical", "to", "new"),
    "sign": ("sign", "polarity"),
    "reverse": ("reverse", "reversed", "opposite", "flip", "invert", "inverted"),
    "category": ("category", "theme"),
}
# The suggested codebook has these too.
FOR_THE_READER = ("mentions", "similarity")

MIN_SIMILARITY = 0.8
NEGATIONS = ("un", "non", "dis", "in", "im", "il", "ir", "no ", "not ", "non ", "lack of ")


@dataclass(frozen=True)
class Coding:
    """Names for concepts, and those of them that mean the opposite of their new name."""

    names: dict[str, str] = field(default_factory=dict)
    opposites: set[str] = field(default_factory=set)

    def add(self, name: str, new: str, sign: int, where: str) -> None:
        name = plain(name)
        before = self.names.get(name), -1 if name in self.opposites else 1
        if before[0] is not None and (folded(before[0]), before[1]) != (folded(new), sign):
            raise DataError(f"{where}: an earlier row says otherwise of {name!r}. Keep one.")
        self.names.setdefault(name, new)
        self.opposites.update([name] * (sign < 0))


@dataclass(frozen=True)
class Codebook:
    concepts: Coding = field(default_factory=Coding)
    """From the names that people wrote to the study's concepts."""
    categories: Coding = field(default_factory=Coding)
    """From the study's concepts to their categories."""

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Codebook":
        book, grids = cls(), list(read_grids(path).values())
        found = [(grid, top) for grid in grids if (top := header_row(grid)) is not None]
        if not found:
            raise FileError(
                f"{Path(path).name} is not a codebook. Give it the columns name and concept, "
                "and perhaps sign and category."
            )
        for grid, top in found:
            book._add_rows(grid, top)
        return book

    def _add_rows(self, grid: Grid, top: int) -> None:
        columns = _columns(grid.rows[top])
        _account_for_others(grid, top, set(columns.values()))
        for at, row in enumerate(grid.rows[top + 1 :], top + 1):
            if row == grid.rows[top]:
                continue
            cells, where = {role: row[c] for role, c in columns.items()}, grid.address(at)
            for cell in SHEET_ERRORS.intersection(cells.values()):
                raise DataError(f"{where}: {cell} is not a name.")
            name = cells.get("name") or cells.get("concept", "")
            concept, category = cells.get("concept") or name, cells.get("category", "")
            sign = _sign(cells, where)
            if not name and any(cells.values()):
                raise DataError(f"{where}: this row has no name.")
            # A row's sign belongs to the first step that it takes.
            if plain(concept) != plain(name):
                self.concepts.add(name, concept, sign, where)
                self._categorise(concept, category, 1, where)
            elif category:
                self._categorise(concept, category, sign, where)
            elif sign < 0:
                raise DataError(f"{where}: give the concept of which {name!r} is the opposite.")

    def _categorise(self, concept: str, category: str, sign: int, where: str) -> None:
        if not category:
            return
        first = self.categories.names.setdefault(plain(concept), category)
        if folded(first) != folded(category):
            raise DataError(f"{where}: {concept!r} is in both {first!r} and {category!r}.")
        self.categories.opposites.update([plain(concept)] * (sign < 0))

    def table(self, suggestions: pd.DataFrame, named_by: Mapping[str, set[str]]) -> pd.DataFrame:
        """A codebook that also has these suggestions, and a row for each other concept."""
        aliases, categories = self.concepts, self.categories
        rows: list[tuple[str, str, str, str, int | None]] = [
            (name, concept, "-" * (name in aliases.opposites), "", None)
            for name, concept in aliases.names.items()
        ]
        written, suggested = set(map(folded, categories.names)), set(suggestions["name"])
        others = [
            name for name in named_by if folded(name) not in written and name not in suggested
        ]
        mentions = {folded(name): len(people) for name, people in named_by.items()}
        for name in sorted([*categories.names, *others], key=folded):
            sign, category = "-" * (name in categories.opposites), categories.names.get(name, "")
            rows.append((name, "", sign, category, mentions.get(folded(name), 0)))
        columns = ["name", "concept", "sign", "category", "mentions"]
        table = pd.concat([suggestions, pd.DataFrame(rows, columns=columns)], ignore_index=True)
        # A spreadsheet takes a bare sign for the start of a formula.
        table["sign"] = table["sign"].map({"-": "opposite"})
        return table[[*columns, "similarity"]].astype({"mentions": "Int64", "similarity": float})


def _columns(header: Sequence[str]) -> dict[str, int]:
    """In "original concept" and "concept category", the word other than "concept" decides."""
    roles = {word: role for role, words in HEADINGS.items() for word in words}
    columns: dict[str, int] = {}
    for at, heading in enumerate(header):
        words = [word for word in words_of(heading) if word in roles]
        telling = [word for word in words if word not in ("concept", "name")] or words
        if telling and len(words) == len(words_of(heading)):
            columns.setdefault(roles[telling[0]], at)
    return columns


def header_row(grid: Grid) -> int | None:
    """The row of a codebook's headings."""
    for at, row in enumerate(grid.rows[:MAX_TITLE_ROWS]):
        if len(_columns(row).keys() & {"name", "concept", "category"}) > 1:
            return at
    return None


def _account_for_others(grid: Grid, top: int, used: set[int]) -> None:
    for at, heading in enumerate(grid.rows[top]):
        values = {folded(row[at]) for row in grid.rows[top + 1 :]} - {""}
        if at in used or not values or folded(heading) in FOR_THE_READER:
            continue
        if all(map(sign_of, values)) or values <= MARKS | NOT_MARKS:
            raise DataError(
                f"{grid.address(top, at)}: the column {heading!r} may say which names are "
                "opposites. If so, call it sign (+ or -) or reverse (yes or no); if not, remove it."
            )
        notes.warning("%s: the column %r is left out.", grid.place, heading)


def _sign(cells: Mapping[str, str], where: str) -> int:
    sign, mark = cells.get("sign", ""), folded(cells.get("reverse", ""))
    if sign and sign_of(sign) is None:
        raise DataError(f"{where}: {sign!r} is not a sign. Write same or opposite, or + or -.")
    if mark not in MARKS | NOT_MARKS:
        raise DataError(f"{where}: write yes or no for whether it is reversed, not {mark!r}.")
    return -1 if sign_of(sign) == -1 or mark in MARKS else 1


@dataclass(frozen=True)
class NearMatch:
    name: str
    concept: str
    sign: int
    similarity: float


def near_matches(named_by: Mapping[str, set[str]], settled: set[str]) -> list[NearMatch]:
    """For each rarer name, the commoner one that it most resembles.

    Two names that one person used, or that differ in a number, are two concepts. The `settled`
    names are those that the codebook chose, and are never matched away.
    """
    names = sorted(named_by, key=lambda name: (name not in settled, -len(named_by[name])))
    texts = [" ".join(words_of(name)) for name in names]
    letters = {letter: at for at, letter in enumerate(sorted(set("".join(texts))))}
    counts = np.zeros((len(names), len(letters)), np.int32)
    for row, text in zip(counts, texts, strict=True):
        for letter, count in Counter(text).items():
            row[letters[letter]] = count
    lengths, is_kept, found = counts.sum(axis=1), np.ones(len(names), bool), []
    position = {text: at for at, text in reversed(list(enumerate(texts)))}
    for at, (name, text) in enumerate(zip(names, texts, strict=True)):
        # Shared letters bound the similarity, and rule out nearly every pair at once.
        shared = np.minimum(counts[:at], counts[at]).sum(axis=1)
        close = np.flatnonzero(2 * shared >= MIN_SIMILARITY * (lengths[:at] + lengths[at]))
        opposites = {position.get(other, at) for other in _negations(text)} - {at}
        possible = [
            NearMatch(name, names[to], -1 if to in opposites else 1, _similarity(text, texts[to]))
            for to in sorted({*close.tolist(), *opposites})
            if to < at and is_kept[to] and name not in settled
            if named_by[name].isdisjoint(named_by[names[to]])
            if re.findall(r"\d+", text) == re.findall(r"\d+", texts[to])
        ]
        if possible := [m for m in possible if m.sign < 0 or m.similarity >= MIN_SIMILARITY]:
            found.append(max(possible, key=lambda match: match.similarity))
            is_kept[at] = False
    return sorted(found, key=lambda match: -match.similarity)


def _negations(text: str) -> list[str]:
    shorter = [text.removeprefix(each) for each in NEGATIONS if text.startswith(each)]
    return [*shorter, *(each + text for each in NEGATIONS)]


def _similarity(first: str, second: str) -> float:
    """The share of letters that match in order, with the words as written or sorted."""
    in_order = (" ".join(sorted(text.split())) for text in (first, second))
    return max(SequenceMatcher(None, *pair).ratio() for pair in ((first, second), in_order))
