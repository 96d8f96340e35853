"""A table's derived columns and filters, worked out before anything else is read of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from mrfcm.cells.dates import DAY
from mrfcm.sql import cells
from mrfcm.sql.quantities import Reader
from mrfcm.sql.steps import Layers, literal, months_later, number, quoted, remainder, when
from mrfcm.tables.expressions.rewriting import ON_THE_CLOCK, Typed, typed, typed_condition
from mrfcm.tables.schema import TableSchema

_MONTHS = {"MONTH": 1, "QUARTER": 3, "YEAR": 12}


@dataclass(frozen=True)
class Stored:
    """A table of the source, or the step that adds a log's keys to it."""

    step: str
    renamed: Mapping[str, str] = field(default_factory=dict)

    def cell(self, column: str) -> str:
        return f"t.{quoted(self.renamed.get(column, column))}"


class Derived(Layers):
    """Layers over a stored table."""

    def __init__(self, stored: Stored, schema: TableSchema) -> None:
        super().__init__(stored.step)
        self._stored, self._schema = stored, replace(schema, ticks=None)

    def cell(self, column: str) -> str:
        """A column as a table would store it, except that a derived date is in seconds."""
        found = self._value(column)
        if self.type_of(column) == "truth":
            return self.add(
                f"CASE WHEN {found} THEN 'True' WHEN NOT {found} THEN 'False' END", column, found
            )
        return found

    def type_of(self, column: str) -> str | None:
        """Of a derived column."""
        return (self._schema.types or {}).get(column) if self._is_derived(column) else None

    def condition(self, text: str) -> str:
        return self._worked_out(typed_condition(text, self._schema.types or {}), "filter")

    def place(self) -> str:
        return self.add("ROW_NUMBER() OVER () - 1", "place")

    def _is_derived(self, column: str) -> bool:
        return column in (self._schema.derived or ())

    def _value(self, column: str) -> str:
        if not self._is_derived(column):
            return self.add(self._stored.cell(column), column)
        text = (self._schema.derived or {})[column]
        return self._worked_out(typed(text, self._schema.types or {}), column)

    def _operand(self, column: str, on_the_clock: bool) -> str:
        schema, cell = self._schema, self._value(column)
        if self._is_derived(column):
            return cell
        kind, text = (schema.types or {})[column], self.add(f"AS_LABEL({cell})", column, cell)
        if kind in ("number", "date"):
            reader = Reader(cell, text, column, schema, self)
            is_local = on_the_clock and column in (schema.local_times or ())
            return reader.named(reader.number() if kind == "number" else reader.seconds(is_local))
        label = self.add(cells.read_label(text, column, schema), column, text)
        if kind == "truth":
            return self.add(cells.read_truth(label), column, label)
        if column not in (schema.categories or ()):
            return label
        form = self.add(cells.folded(label), column, label)
        return self.add(cells.respelled(label, form, column, schema), column, form)

    def _worked_out(self, found: Typed, words: str) -> str:
        from sqlglot import exp

        tree, operands = exp.Paren(this=found.tree.copy()), []
        for node in reversed(list(tree.walk())):
            if isinstance(node, exp.Column):
                operands.append(self._operand(node.name, bool(node.meta.get(ON_THE_CLOCK))))
                node.replace(exp.var(operands[-1]))
            elif text := _portable(node):
                node.replace(exp.var(text))
        value = tree.this.sql()
        if found.type in ("number", "date", None):
            value = f"CAST({value} AS DOUBLE)"
        return self.add(value, words, *operands)


def _portable(node: Any) -> str | None:
    """Spell out a function on which engines disagree. A time stays a number of seconds."""
    if node.key == "literal":
        return literal(node.this if node.is_string else float(node.this))
    if node.key == "cast" and node.parent.parent and node.parent.parent.key == "unixtotime":
        return f"({node.this.sql()}) / 1e6"
    if node.key not in _SPELLED_OUT:
        return None
    others = (each for each in node.iter_expressions() if each.arg_key not in ("this", "unit"))
    operands = [f"({each.sql()})" for each in (node.this, *others) if each is not None]
    text = _SPELLED_OUT[node.key](node, *operands)
    return f"({'NOT ' * bool(node.args.get('negate'))}{text})"


def _day(time: str) -> str:
    return f"FLOOR({time} / {number(DAY)}e0)"


def _start(day: str, months: int) -> str:
    """The first day of a month, a quarter or a year."""
    return f"MONTHS_LATER(0, (FLOOR(MONTHS_OF({day}) / {months}e0) * {months}))"


def _week(_: Any, time: str) -> str:
    """ISO 8601: a week belongs to the year of its Thursday."""
    thursday = f"(FLOOR(({_day(time)} + 3) / 7e0) * 7)"
    return f"FLOOR(({thursday} - {_start(thursday, 12)}) / 7e0) + 1"


def _extreme(node: Any, *values: str) -> str:
    """Of those that are not NULL."""
    filled = (f"COALESCE({', '.join([each, *values])})" for each in values)
    return f"{node.key}({', '.join(filled)})" if len(values) > 1 else values[0]


def _round(_: Any, value: str, digits: str = "0") -> str:
    """Halves go away from zero."""
    scale = f"POWER(10, {digits})"
    return f"SIGN({value}) * FLOOR(ABS({value}) * {scale} + 0.5e0) / {scale}"


_SPELLED_OUT: dict[str, Callable[..., str]] = {
    "unixtotime": lambda _, time, *scale: time,
    "timetounix": lambda _, time: time,
    "dateadd": lambda _, time, months: months_later(time, months),
    "datesub": lambda _, time, months: months_later(time, f"(-{months})"),
    "timestamptrunc": lambda n, t: f"{_start(_day(t), _MONTHS[n.text('unit')])} * {number(DAY)}e0",
    "year": lambda _, time: f"FLOOR(MONTHS_OF({_day(time)}) / 12e0) + 1970",
    "quarter": lambda _, time: f"FLOOR({remainder(f'MONTHS_OF({_day(time)})', 12)} / 3e0) + 1",
    "month": lambda _, time: f"{remainder(f'MONTHS_OF({_day(time)})', 12)} + 1",
    "week": _week,
    "day": lambda _, time: f"{_day(time)} - {_start(_day(time), 1)} + 1",
    "dayofyear": lambda _, time: f"{_day(time)} - {_start(_day(time), 12)} + 1",
    "div": lambda _, a, b: f"CAST({a} AS DOUBLE) / {b}",
    "mod": lambda _, a, b: f"{a} - SIGN({a}) * ABS({b}) * FLOOR(ABS(CAST({a} AS DOUBLE) / {b}))",
    "round": _round,
    "greatest": _extreme,
    "least": _extreme,
    "trycast": lambda _, a, to: when(
        f"IS_DECIMAL({a}) OR IS_DECIMAL(({a} || '.0'))", f"CAST({a} AS DOUBLE)"
    ),
    "like": lambda _, text, pattern: f"IS_LIKE({text}, {pattern})",
    "ilike": lambda _, text, pattern: f"IS_LIKE(LOWER({text}), LOWER({pattern}))",
    "contains": lambda _, text, part: f"STR_POSITION({text}, {part}) > 0",
    "startswith": lambda _, text, part: f"STR_POSITION({text}, {part}) = 1",
    "endswith": lambda _, text, part: f"{_right(_, text, f'LENGTH({part})')} = {part}",
    "left": lambda _, text, count: f"SUBSTRING({text}, 1, {_kept(text, count)})",
    "right": lambda _, text, count: _right(_, text, count),
    "concat": lambda _, *parts: " || ".join(f"COALESCE({each}, '')" for each in parts),
}


def _kept(text: str, count: str) -> str:
    """A negative count says how many letters to drop."""
    length = f"LENGTH({text})"
    return (
        f"CASE WHEN {count} > {length} THEN {length} WHEN {count} >= 0 THEN {count} "
        f"WHEN {count} > -{length} THEN {length} + {count} WHEN {count} < 0 THEN 0 END"
    )


def _right(_: Any, text: str, count: str) -> str:
    return f"SUBSTRING({text}, LENGTH({text}) + 1 - {_kept(text, count)})"
