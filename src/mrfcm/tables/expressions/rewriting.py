"""Give each part of an expression its type, and rewrite it as SQL that every engine reads alike.

In the result a date is a number of seconds since 1970, as everywhere in the package. Two dates
differ by a number of days, and a number that is added to a date counts days. What has no value,
such as a division by zero, is NULL.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from mrfcm.cells.dates import DAY, to_times
from mrfcm.errors import InputError
from mrfcm.lazy import LazyModule
from mrfcm.tables.expressions.syntax import DIALECT, ExpressionError, parse, shown
from mrfcm.tables.names import find
from mrfcm.tables.schema import ValueType
from mrfcm.tables.spellings import truth_of

if TYPE_CHECKING:
    from sqlglot import exp
else:
    exp = LazyModule("sqlglot.expressions")

ON_THE_CLOCK = "on_the_clock"  # in a column's `meta`: its hour and day are wanted, as written
MAX_NODES = 10_000

_SECONDS = {"SECOND": 1, "MINUTE": 60, "HOUR": 3600, "DAY": DAY, "WEEK": 7 * DAY}
_MONTHS = {"MONTH": 1, "QUARTER": 3, "YEAR": 12}
_PARTS = {"DOW": "dayofweek", "ISODOW": "dayofweekiso", "DOY": "dayofyear"}
_CALENDAR = {
    name.lower(): name for name in ("Year", "Quarter", "Month", "Week", "Day", "DayOfYear")
}
_WORDS = {"number": "a number", "date": "a date", "text": "text", "truth": "true or false"}

# What a node takes as its first operand and as any other, and what it gives.
_PLAIN: dict[str, tuple[ValueType, ValueType, ValueType]] = {
    **dict.fromkeys(("and", "or", "not"), ("truth", "truth", "truth")),
    **dict.fromkeys(
        ("mul", "neg", "pow", "abs", "sign", "floor", "ceil", "exp"), ("number", "number", "number")
    ),
    **dict.fromkeys(("lower", "upper", "trim", "dpipe", "concat"), ("text", "text", "text")),
    **dict.fromkeys(
        ("like", "ilike", "contains", "startswith", "endswith"), ("text", "text", "truth")
    ),
    **dict.fromkeys(("left", "right", "substring"), ("text", "number", "text")),
    "length": ("text", "text", "number"),
    "round": ("number", "number", "number"),
}
_COUNTING = ("left", "right", "substring", "round")  # Their other operands are whole numbers.
_COMPARING = ("eq", "neq", "gt", "gte", "lt", "lte", "nullsafeeq", "nullsafeneq", "in", "between")
_CHOOSING = ("coalesce", "nullif", "greatest", "least")


class Typed(NamedTuple):
    tree: Any  # sqlglot's
    type: ValueType | None  # None for NULL


def typed(text: str, types: Mapping[str, ValueType], place: str = "An expression") -> Typed:
    """Check and rewrite an expression. Its columns come out spelled as in `types`.

    >>> found = typed("Delivered - promised > 2", {"delivered": "date", "promised": "date"})
    >>> found.type, found.tree.sql()
    ('truth', '(("delivered" - "promised") / 86400) > 2')
    """
    return _Typing(text, types, place).of(parse(text, place))


def typed_condition(text: str, types: Mapping[str, ValueType], place: str = "A condition") -> Typed:
    """As `typed`, for an expression that must be true or false."""
    return Typed(_Typing(text, types, place).taken(parse(text, place), "truth"), "truth")


def _number(value: float) -> Any:
    return exp.Literal.number(int(value) if value == int(value) and abs(value) < 2**53 else value)


def _sql(template: str, *operands: Any) -> Any:
    """Put operands in the place of the columns a, b and c, in SQL of our own."""
    given = dict(zip("abc", operands, strict=False))
    tree: Any = exp.maybe_parse(f"({template})", dialect=DIALECT)
    for place in list(tree.find_all(exp.Column)):
        place.replace(given[place.name].copy())
    return tree


def _timestamp(seconds: Any) -> Any:
    micros = _sql("CAST(a * 1000000 AS BIGINT)", seconds)
    return exp.UnixToTime(this=micros, scale=exp.UnixToTime.MICROS)


class _Typing:
    def __init__(self, text: str, types: Mapping[str, ValueType], place: str) -> None:
        self.text, self.types, self.place = text, types, place

    def refused(self, node: Any, problem: str) -> ExpressionError:
        return ExpressionError.of(self.place, self.text, f"{shown(node.sql(DIALECT))} {problem}")

    def of(self, node: Any) -> Typed:
        if node.key in _PLAIN:
            found = self._plain(node)
        elif node.key in _COMPARING or node.key in _CHOOSING:
            found = self._among_alike(node)
        else:
            found = getattr(self, f"_{node.key}", self._date_part)(node)
        if sum(1 for _ in found.tree.walk()) > MAX_NODES:
            raise self.refused(node, "is nested too deeply. Split it into derived columns.")
        return found

    def taken(self, node: Any, wanted: ValueType) -> Any:
        return self._as(node, self.of(node), wanted)

    def _as(self, node: Any, found: Typed, wanted: ValueType | None) -> Any:
        tree, kind = found
        if kind in (None, wanted):
            return tree
        if isinstance(tree, exp.Literal) and (read := _literal_as(tree.this, kind, wanted)):
            return read
        if (kind, wanted) == ("truth", "number"):
            return _sql("CASE a WHEN TRUE THEN 1 WHEN FALSE THEN 0 END", tree)
        if (kind, wanted) == ("number", "truth"):
            return _sql("a <> 0", tree)
        if (kind, wanted) == ("text", "truth") and not isinstance(tree, exp.Literal):
            yes, no = "'yes', 'y', 'true', 't', '1'", "'no', 'n', 'false', 'f', '0'"
            is_column = isinstance(tree, exp.Column)
            cases = f"WHEN lower(a) IN ({yes}) THEN TRUE WHEN lower(a) IN ({no}) THEN FALSE"
            if is_column and node.parent is not None and node.parent.key in _COMPARING:
                return _sql(f"CASE {cases} END", tree)
        if (kind, wanted) == ("number", "text"):
            whole = "WHEN a = floor(a) AND abs(a) < 1e18 THEN CAST(CAST(a AS BIGINT) AS TEXT)"
            return _sql(f"CASE {whole} ELSE CAST(a AS TEXT) END", tree)
        advice = " Write a date like '2024-01-31'." if wanted == "date" else ""
        advice = " Compare it with something." if wanted == "truth" else advice
        needed = f"is {_WORDS[str(kind)]}, where {_WORDS[str(wanted)]} is needed.{advice}"
        raise self.refused(node, needed)

    def _alike(self, nodes: Sequence[Any]) -> tuple[list[Any], ValueType | None]:
        """Bring operands to one type. A literal follows the others."""
        found = [self.of(each) for each in nodes]
        kinds = {each.type for each in found if not isinstance(each.tree, exp.Literal)} - {None}
        kinds = kinds or {each.type for each in found}
        order: tuple[ValueType, ...] = ("date", "number", "truth", "text")
        kind = next((each for each in order if each in kinds), None)
        return [self._as(*pair, kind) for pair in zip(nodes, found, strict=True)], kind

    def _plain(self, node: Any) -> Typed:
        first, others, gives = _PLAIN[node.key]
        operands = list(node.iter_expressions())
        trees = [self.taken(each, first if each.arg_key == "this" else others) for each in operands]
        for at, each in enumerate(operands):
            if node.key in _COUNTING and each.arg_key != "this" and not each.is_int:
                trees[at] = _sql("CAST(a AS INT)", trees[at])
        return Typed(_with(node, trees), gives)

    def _among_alike(self, node: Any) -> Typed:
        trees, kind = self._alike(list(node.iter_expressions()))
        return Typed(_with(node, trees), "truth" if node.key in _COMPARING else kind)

    def _column(self, node: Any) -> Typed:
        name = find("column", node.name, self.types, self.place)
        return Typed(exp.column(name, quoted=True), self.types[name])

    def _paren(self, node: Any) -> Typed:
        return self.of(node.this)

    def _null(self, node: Any) -> Typed:
        return Typed(node.copy(), None)

    def _boolean(self, node: Any) -> Typed:
        return Typed(node.copy(), "truth")

    def _literal(self, node: Any) -> Typed:
        if node.is_string:
            return Typed(node.copy(), "text")
        if (number := _literal_as(node.this, "text", "number")) is None:
            raise self.refused(node, "is not a number.")
        return Typed(number, "number")

    def _is(self, node: Any) -> Typed:
        if node.expression.key not in ("null", "boolean"):
            raise self.refused(node, "needs NULL, TRUE or FALSE after IS. Use = for a value.")
        is_null = node.expression.key == "null"
        tree = self.of(node.this).tree if is_null else self.taken(node.this, "truth")
        return Typed(_with(node, [tree, node.expression.copy()]), "truth")

    def _if(self, node: Any) -> Typed:
        branch = exp.If(this=node.this, true=node.args["true"])
        return self._case(exp.Case(ifs=[branch], default=node.args.get("false")))

    def _case(self, node: Any) -> Typed:
        branches, subject = node.args["ifs"], node.this
        tests = [
            exp.EQ(this=subject.copy(), expression=each.this) if subject else each.this
            for each in branches
        ]
        results = [*(each.args["true"] for each in branches), node.args.get("default")]
        (*values, default), kind = self._alike([each or exp.Null() for each in results])
        pairs = zip(tests, values, strict=True)
        ifs = [exp.If(this=self.taken(test, "truth"), true=value) for test, value in pairs]
        return Typed(exp.Case(ifs=ifs, default=default), kind)

    def _numbers(self, template: str, *nodes: Any) -> Typed:
        return Typed(_sql(template, *(self.taken(each, "number") for each in nodes)), "number")

    def _div(self, node: Any) -> Typed:
        return self._numbers("a / nullif(b, 0)", node.this, node.expression)

    def _mod(self, node: Any) -> Typed:
        return self._numbers("a % nullif(b, 0)", node.this, node.expression)

    def _sqrt(self, node: Any) -> Typed:
        return self._numbers("CASE WHEN a >= 0 THEN sqrt(a) END", node.this)

    def _ln(self, node: Any) -> Typed:
        return self._numbers("CASE WHEN a > 0 THEN ln(a) END", node.this)

    def _log(self, node: Any) -> Typed:
        base, value = (node.this, node.expression) if node.expression else (_number(10), node.this)
        template = "CASE WHEN a > 0 AND b > 0 THEN ln(b) / nullif(ln(a), 0) END"
        return self._numbers(template, base, value)

    def _add(self, node: Any) -> Typed:
        sign, left, right = "+" if node.key == "add" else "-", node.this, node.expression
        if sign == "+" and left.unnest().key == "interval":
            left, right = right, left
        if (span := right.unnest()).key == "interval" and self._unit(span) in _MONTHS:
            months = _number(round(self._count(span) * _MONTHS[self._unit(span)]))
            later = (exp.DateAdd if sign == "+" else exp.DateSub)(
                this=_timestamp(self.taken(left, "date")), expression=months, unit=exp.var("MONTH")
            )
            return Typed(exp.TimeToUnix(this=later), "date")
        one, other = self.of(left), self.of(right)
        if sign == "-" and "date" in (one.type, other.type) and other.type != "number":
            dates = self._as(left, one, "date"), self._as(right, other, "date")
            return Typed(_sql(f"(a - b) / {DAY:.0f}", *dates), "number")
        if sign == "+" and other.type == "date":
            (left, one), (right, other) = (right, other), (left, one)
        amount = self._as(right, other, "number")
        if one.type == "date":
            return Typed(_sql(f"a {sign} round(b * {DAY:.0f}e0, 6)", one.tree, amount), "date")
        return Typed(_sql(f"a {sign} b", self._as(left, one, "number"), amount), "number")

    _sub = _add

    def _interval(self, node: Any) -> Typed:
        if self._unit(node) in _MONTHS:
            raise self.refused(node, "has no fixed length. Add it to a date, or count in days.")
        count = node.this
        count = _number(self._count(node)) if isinstance(count, exp.Literal) else count
        return self._numbers(f"a * {_SECONDS[self._unit(node)]:.0f}e0 / {DAY:.0f}", count)

    def _count(self, span: Any) -> float:
        is_literal = isinstance(span.this, exp.Literal)
        if not is_literal or _literal_as(span.this.this, "text", "number") is None:
            raise self.refused(span, "needs a plain number, as in INTERVAL 3 MONTH.")
        return float(span.this.this)

    def _unit(self, node: Any) -> str:
        unit: str = node.text("unit").upper().removesuffix("S")
        if unit not in _SECONDS and unit not in _MONTHS:
            units = ", ".join((*_SECONDS, *_MONTHS)).lower()
            raise self.refused(node, f"needs one of these units: {units}.")
        return unit

    def _clock(self, node: Any) -> Any:
        tree = self.taken(node, "date")
        if isinstance(tree, exp.Column):
            tree.meta[ON_THE_CLOCK] = True
        return tree

    def _date(self, node: Any) -> Typed:
        return Typed(self._start("DAY", node.this), "date")

    def _datefromparts(self, node: Any) -> Typed:
        """Years are counted from March, so that a leap day comes last. 30 February is NULL."""
        if None in (parts := [node.args.get(each) for each in ("year", "month", "day")]):
            raise self.refused(node, "needs a year, a month and a day.")
        march = "(a + floor((b - 3) / 12))"
        days = f"365 * {march} + floor({march} / 4) - floor({march} / 100) + floor({march} / 400)"
        days += " + floor((153 * ((b + 9) % 12) + 2) / 5) + c - 719469"
        is_leap = "a % 4 = 0 AND (a % 100 <> 0 OR a % 400 = 0)"
        length = f"WHEN b IN (4, 6, 9, 11) THEN 30 WHEN b <> 2 THEN 31 WHEN {is_leap} THEN 29"
        is_date = f"b BETWEEN 1 AND 12 AND c BETWEEN 1 AND CASE {length} ELSE 28 END"
        seconds = f"CASE WHEN {is_date} THEN ({days}) * {DAY:.0f}e0 END"
        return Typed(_sql(seconds, *(self.taken(each, "number") for each in parts)), "date")

    def _timestamptrunc(self, node: Any) -> Typed:
        return Typed(self._start(self._unit(node), node.this), "date")

    _datetrunc = _timestamptrunc

    def _start(self, unit: str, node: Any) -> Any:
        time = self._clock(node)
        if unit in _MONTHS:
            start = exp.TimestampTrunc(this=_timestamp(time), unit=exp.var(unit))
            return exp.TimeToUnix(this=start)
        length, monday = f"{_SECONDS[unit]:.0f}", f"{3 * DAY * (unit == 'WEEK'):.0f}"
        return _sql(f"floor((a + {monday}) / {length}) * {length} - {monday}", time)

    def _datediff(self, node: Any) -> Typed:
        """How many starts of the unit lie between two dates."""
        unit, ends = self._unit(node), (node.this, node.expression)
        if unit in _SECONDS:
            starts = (self._start(unit, each) for each in ends)
            return Typed(_sql(f"(a - b) / {_SECONDS[unit]:.0f}", *starts), "number")
        counted = f"floor((year(a) * 12 + month(a) - 1) / {_MONTHS[unit]})"
        counts = (_sql(counted, _timestamp(self._clock(each))) for each in ends)
        return Typed(_sql("a - b", *counts), "number")

    def _extract(self, node: Any) -> Typed:
        part = node.this.name.upper()
        return self._part(node, _PARTS.get(part, part.lower()), node.expression)

    def _date_part(self, node: Any) -> Typed:
        return self._part(node, node.key, node.this)

    def _part(self, node: Any, part: str, date: Any) -> Typed:
        days = f"floor(a / {DAY:.0f})"
        by_arithmetic = {
            "hour": f"floor(a / 3600) - 24 * {days}",
            "minute": "floor(a / 60) - 60 * floor(a / 3600)",
            "dayofweek": f"{days} + 4 - 7 * floor(({days} + 4) / 7)",
            "dayofweekiso": f"{days} + 4 - 7 * floor(({days} + 3) / 7)",
        }
        if part in by_arithmetic:
            return Typed(_sql(by_arithmetic[part], self._clock(date)), "number")
        if part not in _CALENDAR:
            raise self.refused(node, "is not allowed. docs/schema.md lists what is.")
        return Typed(getattr(exp, _CALENDAR[part])(this=_timestamp(self._clock(date))), "number")

    def _cast(self, node: Any) -> Typed:
        to, found = node.args["to"], self.of(node.this)
        if to.is_type("date"):
            return self._date(node)
        if to.is_type("timestamp", "timestampntz", "timestamptz", "datetime"):
            return Typed(self._as(node.this, found, "date"), "date")
        if to.is_type("boolean"):
            return Typed(self._as(node.this, found, "truth"), "truth")
        if to.is_type(*exp.DataType.TEXT_TYPES):
            return Typed(self._as(node.this, found, "text"), "text")
        if not to.is_type(*exp.DataType.NUMERIC_TYPES):
            raise self.refused(node, "can give only a number, a date, text, or true or false.")
        if found.type == "text":
            found = Typed(_sql("TRY_CAST(a AS DOUBLE)", found.tree), "number")
        number = self._as(node.this, found, "number")
        is_whole = to.is_type(*exp.DataType.INTEGER_TYPES)
        return Typed(_sql("round(a)", number) if is_whole else number, "number")

    _trycast = _cast


def _with(node: Any, operands: Sequence[Any]) -> Any:
    """A node with other operands, each in brackets if it needs them."""
    result = node.copy()
    for old, new in zip(list(result.iter_expressions()), operands, strict=True):
        is_loose = isinstance(new, exp.Binary | exp.Predicate | exp.Not | exp.Neg)
        old.replace(exp.Paren(this=new) if is_loose else new)
    is_loose = isinstance(result, exp.Binary | exp.Neg) and not isinstance(result, exp.Predicate)
    return exp.Paren(this=result) if is_loose else result


def _literal_as(text: str, kind: ValueType | None, wanted: ValueType | None) -> Any:
    """Read a literal as another type, if it is one of that type."""
    if wanted == "text":
        return exp.Literal.string(text)
    if wanted == "truth":
        return None if (truth := truth_of(text)) is None else exp.Boolean(this=bool(truth))
    read: Callable[[str], float] = float if wanted == "number" else lambda t: to_times([t])[0]
    try:
        value = float(read(text)) if kind == "text" else math.nan
    except (InputError, ValueError):
        return None
    return _number(value) if math.isfinite(value) else None
