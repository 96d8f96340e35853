"""Parse an expression, and refuse anything but what is on a list. It is data, and not code."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

from mrfcm.errors import SchemaError
from mrfcm.tables.names import match

if TYPE_CHECKING:
    from sqlglot.expressions import Expr

DIALECT = "duckdb"
MAX_LENGTH, MAX_DEPTH, MAX_SHOWN = 10_000, 100, 60

# Each of sqlglot's nodes that is allowed, with the parts that it may have beside its operands.
_NODES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("Column", "Paren", "Null", "Boolean", "Var", "DataTypeParam"), ()),
    **dict.fromkeys(("EQ", "NEQ", "GT", "GTE", "LT", "LTE", "NullSafeEQ", "NullSafeNEQ"), ()),
    **dict.fromkeys(("And", "Or", "Not", "Nullif", "Extract", "Date"), ()),
    **dict.fromkeys(("Add", "Sub", "Mul", "Div", "Mod", "Neg", "Pow"), ()),
    **dict.fromkeys(("Abs", "Sign", "Floor", "Ceil", "Sqrt", "Exp", "Ln", "Log"), ()),
    **dict.fromkeys(("Lower", "Upper", "Trim", "Length", "Left", "Right"), ()),
    **dict.fromkeys(("Contains", "StartsWith", "EndsWith"), ()),
    **dict.fromkeys(("Year", "Quarter", "Month", "Week", "Day", "DayOfYear"), ()),
    **dict.fromkeys(("DayOfWeekIso", "Hour", "Minute"), ()),
    **dict.fromkeys(("Is", "Like", "ILike"), ("negate",)),
    **dict.fromkeys(("Greatest", "Least"), ("expressions", "ignore_nulls")),
    **dict.fromkeys(("Cast", "TryCast"), ("to", "safe", "requires_string")),
    **dict.fromkeys(("Interval", "TimestampTrunc", "DateTrunc"), ("unit",)),
    "Identifier": ("quoted",),
    "Literal": ("is_string",),
    "DataType": ("expressions",),
    "In": ("expressions",),
    "Between": ("low", "high"),
    "Case": ("ifs", "default"),
    "If": ("true", "false"),
    "Coalesce": ("expressions",),
    "Round": ("decimals",),
    "Substring": ("start", "length"),
    "DPipe": ("safe",),
    "Concat": ("expressions", "safe", "coalesce"),
    "DayOfWeek": ("zero_based",),
    "DateFromParts": ("year", "month", "day"),
    "DateDiff": ("unit", "date_part_boundary"),
}
_OPERATORS = re.compile(r"[<>=(*/%|+]|\s(-|is|in|not|like|ilike|between|and|or|when)\s", re.I)


class ExpressionError(SchemaError):
    """An expression is not SQL, reaches outside its row, or does not fit its columns."""

    @classmethod
    def of(cls, place: str, text: str, problem: str) -> "ExpressionError":
        return cls(f"{place}, {shown(text)!r}: {problem}")


def shown(text: str) -> str:
    """Short enough for a message, and on one line."""
    text = " ".join(text.split())
    return text if len(text) <= MAX_SHOWN else f"{text[: MAX_SHOWN - 3]}..."


def looks_like_expression(text: str) -> bool:
    """Tell "delivered > promised" from a misspelt name."""
    return _OPERATORS.search(text) is not None


def parse(text: str, place: str = "An expression") -> "Expr":
    """Give an expression's tree, which reads nothing but columns of its own row.

    >>> columns_in(parse('''"net amount" > 100 and status <> 'void' '''))
    ('net amount', 'status')
    >>> parse("getenv('HOME') = x", "orders.odd")
    Traceback (most recent call last):
    mrfcm.tables.expressions.syntax.ExpressionError: orders.odd, "getenv('HOME') = x": ...
    """
    return _parsed(text, place).copy()


def columns_in(tree: "Expr") -> tuple[str, ...]:
    """The columns that a tree reads, as it spells them."""
    return tuple(dict.fromkeys(node.name for node in tree.dfs() if node.key == "column"))


def conjuncts(text: str, place: str = "An expression") -> list[str]:
    """Split a condition at each AND that is not inside something else."""
    tree = parse(text, place).unnest()
    parts = tree.flatten() if tree.key == "and" else ()
    return [part.sql(DIALECT) for part in parts] or [text]


def all_of(*conditions: str | None) -> str | None:
    """Join conditions with AND. Each is checked, so that none can close another's bracket."""
    given = list(dict.fromkeys(filter(None, conditions)))
    if len(given) < 2:
        return next(iter(given), None)
    trees = [parse(part) for each in given for part in conjuncts(each)]
    parts = [f"({t.sql(DIALECT)})" if t.key == "or" else t.sql(DIALECT) for t in trees]
    is_new = len(set(parts)) > len(conjuncts(given[0]))
    return " AND ".join(dict.fromkeys(parts)) if is_new else given[0]


def compared_texts(text: str) -> Iterator[tuple[str, str]]:
    """Each column, in quotes, with a text that it is said to equal, or not to."""
    for node in parse(text).walk():
        if node.key in ("eq", "neq", "in") and node.this.key == "column":
            values = (each.name for each in node.iter_expressions() if each.is_string)
            yield from ((quoted(node.this.name), value) for value in values)


def without_tables(text: str, tables: Collection[str]) -> tuple[set[str], str]:
    """The tables that stand before a dot in an expression, and the expression without them."""
    from sqlglot import errors, tokenize

    try:
        tokens = tokenize(text, DIALECT)
    except errors.SqlglotError:
        return set(), text
    named = set()
    for token, dot in reversed(list(pairwise(tokens))):
        if dot.token_type.name == "DOT" and (table := match(token.text, tables)):
            named.add(table)
            text = text[: token.start] + text[dot.end + 1 :]
    return named, text


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@lru_cache(maxsize=1024)
def _parsed(text: str, place: str) -> "Expr":
    from sqlglot import Dialect, errors, exp

    def refused(problem: str) -> ExpressionError:
        return ExpressionError.of(place, text, problem)

    if len(text) > MAX_LENGTH:
        raise refused(f"it has over {MAX_LENGTH:,} characters. Split it into derived columns.")
    too_deep = refused("it is nested too deeply. Split it into derived columns, or use IN.")
    advice = "Write SQL such as amount > 100, with 'text' and \"column name\" in those quotes."
    dialect = Dialect.get_or_raise(DIALECT)
    try:
        tokens = dialect.tokenize(text)
        if any(token.token_type.name in ("SELECT", "SEMICOLON") for token in tokens):
            raise refused("an expression reads only its own row, and cannot hold a query.")
        (tree,) = dialect.parser().parse_into(exp.Condition, tokens, text)
    except RecursionError:
        raise too_deep from None
    except ExpressionError:
        raise
    except (errors.SqlglotError, ValueError, LookupError, TypeError, AttributeError) as error:
        near = next((each.get("highlight") for each in getattr(error, "errors", ())), None)
        at = f" at {shown(near)!r}" if near else ""
        raise refused(f"it cannot be read{at}. {advice}") from None
    if tree is None:
        raise refused(f"it is empty. {advice}")
    for node in tree.walk():
        node.comments = None
        if problem := _problem(node):
            raise refused(problem)
        if node.depth > MAX_DEPTH:
            raise too_deep
    return tree


def _problem(node: "Expr") -> str | None:
    from sqlglot import ErrorLevel

    parts = {name for name, part in node.args.items() if part not in (None, False, [])}
    allowed = _NODES.get(type(node).__name__)
    if allowed is not None and parts <= {"this", "expression", *allowed}:
        return None
    written = shown(node.sql(DIALECT, unsupported_level=ErrorLevel.IGNORE))
    if node.key == "column":
        return (
            f"an expression reads only its own row, so write {written} without a table's name, or "
            "in double quotes if the dot is part of the column's name."
        )
    return (
        f"{written} is not allowed. An expression reads only its own row, with comparisons, "
        "arithmetic, CASE, and the functions that docs/schema.md lists."
    )
