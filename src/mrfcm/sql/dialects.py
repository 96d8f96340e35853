"""sqlglot writes each dialect. Here are the few functions that it has no exact word for."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, cast

from mrfcm.errors import SettingError, UnknownNameError
from mrfcm.sql.steps import Constants, Query, literal

if TYPE_CHECKING:
    from sqlglot import exp

_ZONE = "':[0-9.]+ ?(Z|[-+][0-9:]+)$'"
_DIGIT, _DECIMAL = "'^[^#]*[0-9].*'", "'^-?[0-9]+[.][0-9]+$'"
WIDTH, LINE = 100, 160  # A bracket or a CASE that is shorter than a line is not broken.


@dataclass(frozen=True)
class Dialect:
    """Steps call each template by its name in capitals."""

    as_label: str  # any cell as text without padding, which is compared letter for letter
    has_digit: str  # as numbers and dates do, and NaN, NA, #DIV/0! and their like do not
    is_decimal: str  # such as 1.50
    as_seconds: str  # since 1970, of a date, a time or ISO text; UTC unless it has a zone
    months_of: str  # the months from 1970 to a day, which is counted from 1970
    months_later: str  # the day so many months after a day, or that month's last
    is_number: str  # whether a cell has a numeric type
    part: str = "SPLIT_PART({0}, '/', {1})"  # of some text, counted from 1
    # A short way with a date or time type. Without `is_time`, its branch of a CASE is left out.
    is_time: str = ""
    time_as_seconds: str = ""
    as_number: str = "CAST({0} AS DOUBLE)"  # which must stop the query at any other text
    is_like: str = r"{0} LIKE REPLACE({1}, '\\', '\\\\')"  # by letter case, and with no escape
    as_key: str = "{0}"  # text that equals no other text
    is_tested: bool = True
    # Whether it must be told to work each step out once, and not again for each row that reads it.
    materializes: bool = False
    limit: int | None = (
        None  # on every step: no real limit, but the same hint where that is the way
    )
    max_steps: int = 1_000_000  # in one WITH
    # A table of constants. Its columns are given as {names}, as {blanks}, or as {typed}.
    values: str = "(VALUES {rows}) AS t({names})"
    row: str = "({0})"


_TEMPLATES = {each.name for each in fields(Dialect) if each.type is str}

DIALECTS = {
    "duckdb": Dialect(
        r"TRIM(CAST({0} AS TEXT), E' \t\r\n')",
        r"REGEXP_MATCHES({0}, '^[^#]*\pN')",  # of any script, so that none passes for missing
        f"REGEXP_MATCHES({{0}}, {_DECIMAL})",
        f"CASE WHEN REGEXP_MATCHES(CAST({{0}} AS TEXT), {_ZONE}) "
        "THEN EPOCH(CAST({0} AS TIMESTAMPTZ)) ELSE EPOCH(CAST({0} AS TIMESTAMP)) END",
        "DATE_DIFF('month', DATE '1970-01-01', DATE '1970-01-01' + CAST({0} AS INT))",
        "EPOCH(DATE '1970-01-01' + CAST({0} AS INT) + TO_MONTHS(CAST({1} AS INT))) / 86400",
        "REGEXP_MATCHES(TYPEOF({0}), '^(U?[A-Z]*INT(EGER)?$|FLOAT|DOUBLE|DECIMAL)')",
        is_time="REGEXP_MATCHES(TYPEOF({0}), '^(DATE|TIMESTAMP)')",
        time_as_seconds="CASE WHEN TYPEOF({0}) LIKE '%ZONE' THEN EPOCH(CAST({0} AS TIMESTAMPTZ)) "
        "ELSE EPOCH(CAST({0} AS TIMESTAMP)) END",
        is_like="{0} LIKE {1}",
        max_steps=200,  # Each counts towards its limit on depth.
    ),
    "sqlite": Dialect(
        "TRIM(CAST({0} AS TEXT), CHAR(32, 9, 13, 10)) COLLATE BINARY",
        "({0} GLOB '*[0-9]*' AND {0} NOT GLOB '#*')",
        "({0} GLOB '*[0-9].[0-9]*' AND {0} NOT GLOB '*[^0-9.-]*' AND {0} NOT GLOB '*.*.*')",
        "(STRFTIME('%s', {0}) + (STRFTIME('%f', {0}) - STRFTIME('%S', {0})))",
        "(STRFTIME('%Y', {0} * 86400, 'unixepoch') * 12 "
        "+ STRFTIME('%m', {0} * 86400, 'unixepoch') - 23641)",
        "(MIN(JULIANDAY({0} * 86400, 'unixepoch', {1} || ' months'), JULIANDAY({0} * 86400, "
        "'unixepoch', 'start of month', ({1} + 1) || ' months', '-1 day')) - 2440587.5)",
        "TYPEOF({0}) IN ('integer', 'real')",
        """CAST(JSON_EXTRACT('[0,' || REPLACE(JSON_QUOTE({0}), '/', '","') || ']', '$[{1}]') """
        "AS TEXT)",
        # SQLite cannot raise an error, but a bad JSON path does, and is quoted in it.
        as_number="CASE WHEN {0} = CAST({0} AS NUMERIC) THEN CAST({0} AS REAL) "
        "ELSE JSON_EXTRACT('0', 'Cannot read: ' || {0}) END",
        is_like="{0} GLOB REPLACE(REPLACE(REPLACE(REPLACE(REPLACE({1}, '[', '[[]'), '*', '[*]'), "
        "'?', '[?]'), '%', '*'), '_', '?')",
        materializes=True,
        values="(SELECT {blanks} WHERE 1 = 0 UNION ALL VALUES {rows}) AS t",
    ),
    "postgres": Dialect(
        r"BTRIM(CAST({0} AS TEXT), E' \t\r\n')",
        f"{{0}} ~ {_DIGIT}",
        f"{{0}} ~ {_DECIMAL}",
        f"CAST(CASE WHEN CAST({{0}} AS TEXT) ~ {_ZONE} "
        "THEN EXTRACT(EPOCH FROM CAST(CAST({0} AS TEXT) AS TIMESTAMPTZ)) "
        "ELSE EXTRACT(EPOCH FROM CAST(CAST({0} AS TEXT) AS TIMESTAMP)) END AS DOUBLE PRECISION)",
        "(DATE_PART('year', DATE '1970-01-01' + CAST({0} AS INT)) * 12 "
        "+ DATE_PART('month', DATE '1970-01-01' + CAST({0} AS INT)) - 23641)",
        "(DATE_PART('epoch', DATE '1970-01-01' + CAST({0} AS INT) "
        "+ MAKE_INTERVAL(months => CAST({1} AS INT))) / 86400)",
        "PG_TYPEOF({0}) = ANY('{{int2, int4, int8, float4, float8, numeric}}'::regtype[])",
        as_number="CAST({0} AS DOUBLE PRECISION)",
        is_like="{0} LIKE {1} ESCAPE ''",
        materializes=True,
    ),
    "mysql": Dialect(
        "REGEXP_REPLACE(CAST({0} AS CHAR CHARACTER SET utf8mb4), "
        "'^[[:space:]]+|[[:space:]]+$', '') COLLATE utf8mb4_bin",
        f"{{0}} REGEXP {_DIGIT}",
        f"{{0}} REGEXP {_DECIMAL}",
        "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {0}) / 1e6 - CASE WHEN {0} REGEXP "
        "':[0-9.]+[-+][0-9][0-9]:[0-9][0-9]$' THEN TIME_TO_SEC(REPLACE(RIGHT({0}, 6), '+', '')) "
        "ELSE 0 END)",
        "(YEAR(FROM_DAYS({0} + 719528)) * 12 + MONTH(FROM_DAYS({0} + 719528)) - 23641)",
        "(TO_DAYS(FROM_DAYS({0} + 719528) + INTERVAL ({1}) MONTH) - 719528e0)",
        "CHARSET({0}) = 'binary'",
        "SUBSTRING_INDEX(SUBSTRING_INDEX({0}, '/', {1}), '/', -1)",
        # A bad cast only warns, but an overflow is an error that names the column.
        as_number="CASE WHEN {0} REGEXP '^ *[-+]?[0-9]*[.]?[0-9]*([eE][-+]?[0-9]+)? *$' "
        "THEN CAST({0} AS DOUBLE) ELSE EXP(1000 + LENGTH({0})) END",
        limit=2**64 - 1,
        max_steps=64,
        as_key="CAST(CONVERT({0} USING utf8mb4) AS BINARY)",  # Text is equal despite padding.
        values="(SELECT {blanks} FROM DUAL WHERE 1 = 0 UNION ALL VALUES {rows}) AS t",
        row="/*!80019 ROW*/({0})",  # MySQL needs the word, and MariaDB passes over it.
    ),
    "spark": Dialect(
        r"BTRIM(CAST({0} AS STRING), ' \t\r\n')",
        f"{{0}} RLIKE {_DIGIT}",
        f"{{0}} RLIKE {_DECIMAL}",
        f"CASE WHEN TYPEOF({{0}}) = 'timestamp' OR CAST({{0}} AS STRING) RLIKE {_ZONE} "
        "THEN UNIX_MICROS(CAST({0} AS TIMESTAMP)) ELSE TIMESTAMPDIFF(MICROSECOND, "
        "TIMESTAMP_NTZ '1970-01-01', CAST(CAST({0} AS STRING) AS TIMESTAMP_NTZ)) END / 1e6",
        "(YEAR(DATE_FROM_UNIX_DATE(CAST({0} AS INT))) * 12 "
        "+ MONTH(DATE_FROM_UNIX_DATE(CAST({0} AS INT))) - 23641)",
        "CAST(UNIX_DATE(ADD_MONTHS(DATE_FROM_UNIX_DATE(CAST({0} AS INT)), CAST({1} AS INT))) "
        "AS DOUBLE)",
        "TYPEOF({0}) RLIKE 'int$|float|double|decimal'",
    ),
    "bigquery": Dialect(
        "TRIM(CAST({0} AS STRING))",
        f"REGEXP_CONTAINS({{0}}, {_DIGIT})",
        f"REGEXP_CONTAINS({{0}}, {_DECIMAL})",
        "UNIX_MICROS(CAST(CAST({0} AS STRING) AS TIMESTAMP)) / 1e6",
        "DATE_DIFF(DATE_FROM_UNIX_DATE(CAST({0} AS INT64)), DATE '1970-01-01', MONTH)",
        "UNIX_DATE(DATE_ADD(DATE_FROM_UNIX_DATE(CAST({0} AS INT64)), "
        "INTERVAL CAST({1} AS INT64) MONTH))",
        "TYPEOF({0}) != 'STRING'",
        "SPLIT({0}, '/')[SAFE_ORDINAL({1})]",
        as_number="CAST({0} AS FLOAT64)",
        values="UNNEST(ARRAY<STRUCT<{typed}>>[{rows}]) AS t",
        is_tested=False,
    ),
    "snowflake": Dialect(
        r"TRIM(CAST({0} AS VARCHAR), ' \t\r\n')",
        f"REGEXP_LIKE({{0}}, {_DIGIT})",
        f"REGEXP_LIKE({{0}}, {_DECIMAL})",
        "CAST(DATE_PART(EPOCH_MICROSECOND, CAST(TO_VARIANT({0}) AS TIMESTAMP_TZ)) AS DOUBLE) / 1e6",
        "DATEDIFF(MONTH, DATE '1970-01-01', DATEADD(DAY, {0}, DATE '1970-01-01'))",
        "DATEDIFF(DAY, DATE '1970-01-01', "
        "DATEADD(MONTH, {1}, DATEADD(DAY, {0}, DATE '1970-01-01')))",
        "TYPEOF(TO_VARIANT({0})) IN ('INTEGER', 'DECIMAL', 'DOUBLE')",
        is_like="{0} LIKE {1}",
        is_tested=False,
    ),
}
SYNONYMS = {"postgresql": "postgres", "mariadb": "mysql"}


def dialect_named(word: str) -> str:
    name = SYNONYMS.get(str(word).lower(), str(word).lower())
    if name not in DIALECTS:
        raise UnknownNameError.among("dialect", str(word), [*DIALECTS, *SYNONYMS])
    return name


def written(query: Query, last: str, name: str) -> str:
    """The whole statement."""
    dialect, steps = DIALECTS[name], query.steps()
    trees = {step: _translated(text, name) for step, _, text in [*steps, ("", "", last)]}
    for step, _, _ in steps if dialect.limit else ():
        trees[step] = cast("exp.Query", trees[step]).limit(dialect.limit or 0, copy=False)
    _inline(trees, len(steps) - dialect.max_steps)
    for tree in trees.values():
        _fill_in(tree, query.tables_of_constants, name)
    texts = {
        step: tree.sql(name, copy=False, pretty=True, max_text_width=WIDTH)
        for step, tree in trees.items()
    }
    word = "AS MATERIALIZED" if dialect.materializes else "AS"
    named = (
        f"{about}\n{step} {word} (\n{texts[step]}\n)".lstrip()
        for step, about, _ in steps
        if step in texts
    )
    return "WITH\n" + ",\n\n".join(named) + f"\n\n{texts['']}"


def _translated(text: str, name: str) -> "exp.Expr":
    import sqlglot  # It is slow to import, and a model is opened for much else.
    from sqlglot import exp

    tree, target = sqlglot.parse_one(text), sqlglot.Dialect.get_or_raise(name)
    flat = target.generator()

    def keep(node: exp.Expr, text: str) -> None:
        # A line break in a name or a value must not be indented.
        node.replace(exp.var(text.replace("\n", flat.SENTINEL_LINE_BREAK)))

    for node in reversed(list(tree.walk())):
        if isinstance(node, exp.Div):
            # One side is always a float, so no dialect needs a cast.
            node.set("typed", target.TYPED_DIVISION)
        elif isinstance(node, exp.Identifier):
            _check_name(node.name, name)
        elif isinstance(node, exp.Anonymous) and node.name.lower() in _TEMPLATES:
            arguments = map(flat.generate, node.expressions)
            if template := getattr(DIALECTS[name], node.name.lower()):
                keep(node, template.format(*arguments))
        elif isinstance(node, exp.If) and _has_no_template(node.this):
            node.pop()
        elif isinstance(node, exp.Paren | exp.Case) and len(line := flat.generate(node)) < LINE:
            keep(node, line)
    return tree


def _has_no_template(condition: "exp.Expr") -> bool:
    return condition.key == "anonymous" and condition.name.lower() in _TEMPLATES


def _fill_in(tree: "exp.Expr", constants: Mapping[str, Constants], name: str) -> None:
    """Put each table of constants in place of its name."""
    import sqlglot
    from sqlglot import exp

    dialect, flat = DIALECTS[name], sqlglot.Dialect.get_or_raise(name).generator()

    def cell(value: str | float) -> str:
        if not isinstance(value, str):
            return literal(value)
        tree = sqlglot.parse_one(literal(value)) if "${" in value else exp.Literal.string(value)
        text = flat.generate(tree)
        return text.replace("\n", flat.SENTINEL_LINE_BREAK)

    for table in list(tree.find_all(exp.Table)):
        if not table.this.quoted and (found := constants.get(table.name)):
            rows = (dialect.row.format(", ".join(map(cell, row))) for row in found.rows)
            kinds = ({int: "INT64", float: "FLOAT64", str: "STRING"}[t] for t in found.types)
            text = dialect.values.format(
                rows="\n  " + ",\n  ".join(rows) + "\n",
                names=", ".join(found.names),
                blanks=", ".join(f"NULL AS {each}" for each in found.names),
                typed=", ".join(map("{} {}".format, found.names, kinds)),
            )
            table.replace(exp.var(text))


def _inline(trees: dict[str, "exp.Expr"], count: int) -> None:
    """Write so many steps where they are used: those with the fewest uses, and the earliest."""
    from sqlglot import exp

    def reads(tree: exp.Expr) -> list[exp.Table]:
        return [each for each in tree.find_all(exp.Table) if not each.this.quoted]

    if count <= 0:
        return
    uses = Counter(table.name for tree in trees.values() for table in reads(tree))
    inlined = set(sorted(filter(None, trees), key=lambda step: uses[step])[:count])
    for tree in trees.values():
        for table in reads(tree):
            if table.name in inlined:
                alias = exp.TableAlias(this=exp.to_identifier(table.alias_or_name))
                inner = trees[table.name]
                inner = inner.copy() if uses[table.name] > 1 else inner
                table.replace(exp.Subquery(this=inner, alias=alias))
    for step in inlined:
        del trees[step]


def _check_name(name: str, dialect: str) -> None:
    """Some characters are not text in a name, however it is quoted."""
    for mark in "\0", *{"spark": ["${"], "bigquery": ["\\", "`"]}.get(dialect, []):
        if mark in name:
            raise SettingError(f"{dialect} cannot have {mark!r} in a name. Rename {name!r}.")
