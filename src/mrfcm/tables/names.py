"""Names of tables and columns: how they are compared, split into words and looked up."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

from mrfcm.errors import SchemaError, UnknownNameError

_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z]?[^\W\dA-Z_]+|[A-Z]|\d+")


class ColumnRef(NamedTuple):
    """A column of a table, written "table.column". Either name may hold dots."""

    table: str
    column: str

    def __str__(self) -> str:
        return f"{self.table}.{self.column}"

    @classmethod
    def parse(cls, text: str, tables: Collection[str] = ()) -> "ColumnRef":
        """Split after the longest of `tables` that starts the text, or else at its last dot.

        This is for names as a schema spells them. `split_name` resolves what a user typed.

        >>> ColumnRef.parse("sales.net.total", ["sales"])
        ColumnRef(table='sales', column='net.total')
        >>> ColumnRef.parse("total")
        ColumnRef(table='', column='total')
        """
        cuts = [at for at, character in enumerate(text) if character == "."]
        at = max([at for at in cuts if text[:at] in tables] or cuts, default=None)
        return cls("", text) if at is None else cls(text[:at], text[at + 1 :])


@lru_cache(maxsize=1 << 16)
def fold(name: str) -> str:
    """Give one form to "Order ID", "order_id" and "OrderId"."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


@lru_cache(maxsize=1 << 16)
def words(name: str) -> tuple[str, ...]:
    """Split a name into lower-case words in the singular.

    >>> words("ParentCategoriesID2")
    ('parent', 'category', 'id', '2')
    """
    return tuple(singular(word.casefold()) for word in _WORD.findall(name))


def singular(word: str) -> str:
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    if word.endswith(("sses", "xes", "ches", "shes", "tuses")):
        return word[:-2]
    if word.endswith("s") and not word.endswith(("ss", "us")) and len(word) > 2:
        return word[:-1]
    return {"people": "person", "children": "child"}.get(word, word)


def match(name: str, known: Collection[str]) -> str | None:
    """Find a name as written, or else the one name that differs only in case and spacing."""
    if name in known:
        return name
    alike = [each for each in known if fold(each) == fold(name)]
    return alike[0] if len(alike) == 1 else None


def find(kind: str, name: str, known: Collection[str], where: str = "") -> str:
    """Match a name, or raise an error that offers the nearest ones."""
    found = match(name, known)
    if found is None:
        raise UnknownNameError.among(kind, name, known, where)
    return found


def split_name(
    text: str, columns: Mapping[str, Collection[str]], must_exist: bool = True
) -> ColumnRef:
    """Resolve "table.column", where either name may hold dots. A unique column may stand alone.

    `columns` gives each table's column names. Without `must_exist`, only the table has to.

    >>> split_name("sales.2024.net.total", {"sales.2024": ["net.total"], "sales": ["id"]})
    ColumnRef(table='sales.2024', column='net.total')
    """
    cuts = [(match(text[:at], columns), text[at + 1 :]) for at, c in enumerate(text) if c == "."]
    tables = [(table, rest) for table, rest in cuts if table is not None]
    for candidates in (tables, [(table, text) for table in columns]):
        found = [
            ColumnRef(table, name)
            for table, rest in candidates
            if (name := match(rest, columns[table]))
        ]
        if len(found) == 1:
            return found[0]
        if found:
            choices = " or ".join(f"column {name!r} of table {table!r}" for table, name in found)
            raise SchemaError(f"{text!r} could be {choices}. Write it as table.column.")
    if tables:
        table, rest = tables[-1]
        if must_exist:
            raise UnknownNameError.among("column", rest, columns[table], f"table {table!r}")
        return ColumnRef(table, rest)
    if "." in text:
        raise UnknownNameError.among("table", ColumnRef.parse(text).table, columns)
    every = [str(ColumnRef(table, name)) for table, names in columns.items() for name in names]
    raise UnknownNameError.among("column", text, every)
