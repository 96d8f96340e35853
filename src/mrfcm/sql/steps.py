"""The named steps of a query, in sqlglot's own dialect, and the only ways in for users' text.

A name goes through `quoted`, a value through `literal`, and words through `comment`. Whatever else
is made of a user's name is cut down to lower-case letters, digits and underscores.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

MAX_NAME = 40  # PostgreSQL cuts a name at 63 bytes
TERMS_A_BRACKET = 30  # engines limit the depth of an expression
MAX_CASES = 40  # past which a value is looked up in a table
# One SELECT stays within every engine's limits on columns and joins.
MAX_COLUMNS, MAX_JOINS = 400, 24
# Times stand for these, so that they can be compared and no engine meets an infinity.
ALWAYS, NEVER = "-1e18", "1e18"


def quoted(name: str) -> str:
    return _between('"', name)


def _between(quote: str, text: str) -> str:
    """The standard's one escape. sqlglot parses it, and then escapes as each dialect does."""
    return quote + text.replace(quote, quote * 2) + quote


def literal(value: str | float | bool) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, str):
        # Spark fills in ${...} before it parses, even between quotes.
        parts = [_between("'", part) for part in re.split(r"(?<=\$)(?=\{)", value)]
        return parts[0] if len(parts) == 1 else f"CONCAT({', '.join(parts)})"
    return str(value) if isinstance(value, int) else number(value)


def listed(values: Iterable[str | float]) -> str:
    return f"({', '.join(dict.fromkeys(map(literal, values)))})"


def number(value: float) -> str:
    """With an exponent, without which most engines would read a fraction as a decimal."""
    if float(value).is_integer() and abs(value) < 2**31:
        return str(int(value))
    text = repr(float(value)).removesuffix(".0")
    return text if "e" in text else f"{text}e0"


def comment(words: str) -> str:
    plain = re.sub(r"\*(?=/)|/(?=\*)|\$(?=\{)|sqlglot(?=\.)", r"\g<0> ", words).replace("\\", "|")
    return f"/* {''.join(c if c.isprintable() else ' ' for c in plain)} */" if words else ""


def total(terms: Sequence[str]) -> str:
    if len(terms) > TERMS_A_BRACKET:
        starts = range(0, len(terms), TERMS_A_BRACKET)
        return total([f"({total(terms[at : at + TERMS_A_BRACKET])})" for at in starts])
    return " + ".join(terms) or "0e0"


def minus(value: str, constant: float) -> str:
    return (
        f"({value} {'+' if constant < 0 else '-'} {number(abs(constant))})" if constant else value
    )


def latest(times: Iterable[str | None]) -> str | None:
    """Of some times, none of which is NULL on any row. None stands for no time at all."""
    found = list(dict.fromkeys(filter(None, times)))
    return f"GREATEST({', '.join(found)})" if len(found) > 1 else next(iter(found), None)


def all_of(conditions: Iterable[str]) -> str:
    return " AND ".join(dict.fromkeys(filter(None, conditions)))


def when(condition: str, value: str) -> str:
    return f"CASE WHEN {condition} THEN {value} END" if condition else value


def cases(value: str, results: Mapping[Any, str]) -> str:
    """NULL where the value is none of the keys."""
    listed = " ".join(f"WHEN {literal(key)} THEN {result}" for key, result in results.items())
    return f"CASE {value} {listed} END" if results else "NULL"


def constant_cases(value: str, results: Mapping[Any, str | int]) -> str:
    return cases(value, {key: literal(result) for key, result in results.items()})


def ratio(top: str, bottom: str, zero: float = 0) -> str:
    """Missing unless the divisor is above zero."""
    return when(f"{bottom} > {number(zero)}", f"{top} / {bottom}")


def remainder(value: str, divisor: int) -> str:
    """Never negative, unlike that of SQL."""
    return f"({value} - {divisor} * FLOOR({value} / {divisor}e0))"


def months_later(time: str, months: str) -> str:
    """The same time of day, so many calendar months on."""
    day = f"MONTHS_LATER(FLOOR({time} / 86400e0), {months})"
    return f"({day} * 86400e0 + {remainder(time, 86_400)})"


class Names:
    """Gives out names that differ. Each has an underscore, so that few could be keywords."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {name.casefold() for name in taken}

    def new(self, words: str, kind: str) -> str:
        stem = "_".join(re.findall("[a-z0-9]+", words.lower()))[:MAX_NAME].strip("_")
        stem = stem if stem[:1].isalpha() else f"x{stem}"
        name, count = f"{stem}_{kind}", 1
        while name in self._taken:
            name = f"{stem}_{kind}_{(count := count + 1)}"
        self._taken.add(name)
        return name


@dataclass
class Select:
    """A SELECT that gains its columns and joins as later steps ask for them."""

    source: str
    fixed: list[str] = field(default_factory=list)  # columns with names of their own
    where: str = ""
    _columns: dict[str, tuple[str, str]] = field(default_factory=dict)
    _joins: dict[object, tuple[str, str]] = field(default_factory=dict)
    _names: Names = field(default_factory=Names)

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self._columns.values()]

    @property
    def can_join(self) -> bool:
        return len(self._joins) < MAX_JOINS

    def column(self, value: str, words: str, kind: str, about: str = "") -> str:
        if value not in self._columns:
            self._columns[value] = self._names.new(words, kind), about
        return self._columns[value][0]

    def join(self, step: str, on: Callable[[str], str], kind: str = "LEFT JOIN") -> str:
        """Give the alias of a joined step. `on` makes the condition from that alias."""
        key = step, on("?"), kind
        if key not in self._joins:
            alias = f"t{len(self._joins) + 1}"
            self._joins[key] = alias, f"{kind} {step} AS {alias} ON {on(alias)}"
        return self._joins[key][0]

    def __str__(self) -> str:
        named = (f"{v} AS {name} {comment(about)}" for v, (name, about) in self._columns.items())
        columns = ", ".join([*self.fixed, *named]) or "1 AS is_row"
        joins = " ".join(text for _, text in self._joins.values())
        return f"SELECT {columns} FROM {self.source} {joins} {self.where and 'WHERE ' + self.where}"


class Layers:
    """Nested SELECTs that name values. Each lies one layer above the highest that it reads."""

    def __init__(self, source: str, keeps_source: bool = False) -> None:
        self._source, self._keeps_source, self._names = source, keeps_source, Names()
        self._columns: dict[str, str] = {}
        self._layers: dict[str, int] = {}

    @property
    def is_empty(self) -> bool:
        return not self._columns

    def add(self, value: str, words: str, *operands: str) -> str:
        if value not in self._columns:
            name = self._columns[value] = self._names.new(words, "value")
            self._layers[name] = 1 + max((self._layers.get(o, -1) for o in operands), default=-1)
        return self._columns[value]

    def __str__(self) -> str:
        text = ""
        for layer in range(max(self._layers.values(), default=0) + 1):
            own = ["t.*"] if layer or self._keeps_source else []
            own += (f"{v} AS {n}" for v, n in self._columns.items() if self._layers[n] == layer)
            source = f"({text})" if layer else self._source
            text = f"SELECT {', '.join(own) or '1 AS is_row'} FROM {source} AS t"
        return text


@dataclass(frozen=True)
class Constants:
    """A table that is written into the query. A column's first value gives its type."""

    names: Sequence[str]
    rows: Sequence[Sequence[str | float]]

    @property
    def types(self) -> list[type]:
        return list(map(type, self.rows[0]))


class Query:
    """Steps in order. Their text is made last, when all their columns are known."""

    def __init__(self, tables: Iterable[str]) -> None:
        self._names, self._shared = Names(tables), 0
        self.tables_of_constants: dict[str, Constants] = {}
        self._steps: list[tuple[str, str, Select | str | Callable[[], str]]] = []

    def add(
        self, words: str, kind: str, step: Select | str | Callable[[], str], about: str = ""
    ) -> str:
        self._steps.append((name := self._names.new(words, kind), about, step))
        return name

    def share(
        self, words: str, kind: str, step: Select | str | Callable[[], str], about: str = ""
    ) -> str:
        """Add a step ahead of those of all dimensions, which may come to need it at any time."""
        name = self.add(words, kind, step, about)
        self._steps.insert(self._shared, self._steps.pop())
        self._shared += 1
        return name

    def constants(self, names: str, rows: Sequence[Sequence[str | float]]) -> str:
        """A SELECT of two columns or more. Its rows are kept from sqlglot, which is slow."""
        name = self._names.new(f"constants {len(self.tables_of_constants)}", "rows")
        table = self.tables_of_constants[name] = Constants(names.split(), rows)
        columns = (
            f"CAST({each} AS DOUBLE) AS {each}" if kind is float else each
            for each, kind in zip(table.names, table.types, strict=True)
        )
        return f"SELECT {', '.join(columns)} FROM {name}"

    def looked_up(self, select: Select, value: str, results: Mapping[Any, str | int]) -> str:
        """As `constant_cases`, within `select`, but by a join where they are many."""
        if len(results) <= MAX_CASES or not select.can_join:
            return constant_cases(value, results)
        key = "AS_KEY({})" if isinstance(next(iter(results)), str) else "{}"
        rows = self.constants("sought found", list(results.items()))
        table = f"(SELECT {key.format('sought')} AS sought, found FROM ({rows}) AS t)"
        return f"{select.join(table, lambda t: f'{t}.sought = {key.format(value)}')}.found"

    def steps(self) -> list[tuple[str, str, str]]:
        """Each one's name, comment and text."""
        return [
            (name, comment(about), step() if callable(step) else str(step))
            for name, about, step in self._steps
        ]
