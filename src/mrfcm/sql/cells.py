"""From a cell of any SQL type to a number, a time or a category, as the schema says to read it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

from mrfcm.cells.dates import COUNTED, DAY, JULIAN_OF_1970, SERIAL_OF_1970
from mrfcm.cells.text import MISSING, NEVER_A_VALUE, spell
from mrfcm.sql.steps import all_of, constant_cases, listed, literal, number, remainder, when
from mrfcm.tables.schema import TableSchema
from mrfcm.tables.spellings import TRUTHS, UNTICKED, plain_form, truth_of, truth_order

_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def read_number(
    cell: str, text: str, column: str, schema: TableSchema, is_truth: bool = False
) -> str:
    """`text` is the cell as a label. NaN, infinity and words such as NA have no digit."""
    stated = [spell(value) for value in schema.missing_in(column)]
    is_flag = is_truth or column in (schema.categories or {})
    words = [each for each in stated if not _NUMBER.fullmatch(each)]
    is_filled = all_of([f"HAS_DIGIT({text})", _none_of(text, words)])
    found = when(is_filled, f"AS_NUMBER({text if is_flag else cell})")
    if is_flag:
        found = f"COALESCE({found}, {read_truth(text, '1', '0')})"
    for code in filter(_NUMBER.fullmatch, stated):
        found = f"NULLIF({found}, {number(float(code))})"
    return found


def read_truth(text: str, yes: str = "TRUE", no: str = "FALSE") -> str:
    cases = (
        f"WHEN LOWER({text}) IN {listed(w for w in TRUTHS if TRUTHS[w] is truth)} THEN {result}"
        for truth, result in ((True, yes), (False, no))
    )
    return f"CASE {' '.join(cases)} END"


def read_seconds(
    cell: str, text: str, column: str, schema: TableSchema, on_the_clock: bool = False
) -> str:
    """A column that training read as numbers may be a real date in the database.

    Other text is cast to a number so as to stop the query: engines would each guess at its order.
    """
    stated = [spell(value) for value in schema.missing_in(column)]
    counted = _counted(f"AS_NUMBER({text})", column, schema)
    date = f"SUBSTRING({text}, 1, 19)" if on_the_clock else text if counted else cell
    read = when(f"{text} LIKE '____-__-__%'", f"AS_SECONDS({date})")
    otherwise = counted or f"AS_NUMBER(('Not a date like 2024-01-31: ' || {text}))"
    is_date = [f"HAS_DIGIT({text})", f"{text} NOT LIKE '0000-%'", _none_of(text, stated)]
    return when(all_of(is_date), f"COALESCE({read}, {otherwise})")


def _counted(count: str, column: str, schema: TableSchema) -> str | None:
    """The seconds of a time that is written as a number."""
    style = schema.format_of(column)
    if style in COUNTED:
        return f"{count} * {number(COUNTED[style])}"
    hundreds, year = f"FLOOR({count} / 100)", f"FLOOR({count} / 10000)"
    if first := (schema.first_year or {}).get(column):
        in_century = f"{first} + {remainder(f'({year} - {first})', 100)}"
        year = f"CASE WHEN {year} < 100 THEN {in_century} ELSE {year} END"

    def month(year: str, of_year: str) -> str:
        return f"MONTHS_LATER(0, (({year} - 1970) * 12 + {of_year} - 1))"

    noon = f"CASE WHEN {count} = FLOOR({count}) THEN 0.5e0 ELSE 0 END"  # a whole number is a day
    days = {
        "days": count,
        "serial": f"ROUND(({count} - {number(SERIAL_OF_1970)}) * 86400) / 86400e0",
        "julian": f"ROUND(({count} - {number(JULIAN_OF_1970)} - {noon}) * 86400) / 86400e0",
        "year": f"{month(f'FLOOR({count})', '1')} + {remainder(count, 1)} * 365",
        "ym": month(hundreds, remainder(count, 100)),
        "ymd": f"{month(year, remainder(hundreds, 100))} + {remainder(count, 100)} - 1",
    }.get(style or "")
    return days and f"({days}) * {number(DAY)}"


def _none_of(text: str, values: Sequence[str]) -> str:
    return f"{text} NOT IN {listed(values)}" if values else ""


def read_label(text: str, column: str, schema: TableSchema) -> str:
    """The text of a category: NULL where it is missing, and 7 for 7.0."""
    known = _known(column, schema)
    stated = [spell(value) for value in schema.missing_in(column)]
    label = text
    if not known or any(map(_NUMBER.fullmatch, (*known, *stated))):
        versions = [each for each in known if "." in each and each.endswith("0")]
        short = f"TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM {text}))"
        is_long = all_of([f"IS_DECIMAL({text})", _none_of(text, versions)])
        label = f"CASE WHEN {is_long} THEN {short} ELSE {text} END"
    found = when(_none_of(label, [*NEVER_A_VALUE, *stated]), label)
    return f"COALESCE({found}, {literal(UNTICKED)})" if column in (schema.ticks or ()) else found


def _known(column: str, schema: TableSchema) -> Sequence[str]:
    return (schema.categories or {}).get(column) or (schema.ordered or {}).get(column, ())


def folded(label: str) -> str:
    """`plain_form`, as far as every engine can go. `_forms` gives what this makes of a label."""
    spaced = f"REPLACE(REPLACE(LOWER({label}), '_', ' '), '-', ' ')"
    return f"REPLACE(REPLACE({spaced}, '  ', ' '), '  ', ' ')"


def _forms(label: str) -> set[str]:
    """Some engines lower the letters of ASCII alone, so the usual cases are all listed."""
    cased = {label, label.upper(), label.lower(), label.title(), label.capitalize()}
    cased |= {unicodedata.normalize("NFD", each) for each in cased}
    lowered = {form for each in cased for form in (each.lower(), each.encode().lower().decode())}
    return {re.sub("[_-]", " ", each).replace("  ", " ").replace("  ", " ") for each in lowered}


def respelled(
    label: str,
    form: str,
    column: str,
    schema: TableSchema,
    wanted: Collection[str] | None = None,
    look_up: Callable[[str, Mapping[str, str]], str] = constant_cases,
) -> str:
    """Give a label the model's spelling. Unless it is None, only those `wanted` matter."""
    known = _known(column, schema) or ("False", "True")
    owners: dict[str, set[str]] = defaultdict(set)
    for each in known:
        for own in _forms(each):
            owners[own].add(each)
    pair = truth_order([each for each in _known(column, schema) if truth_of(each) is not None])
    for word, truth in TRUTHS.items() if pair else ():
        for own in _forms(word) - owners.keys():
            owners[own].add(pair[truth])
    forms = {
        own: first
        for own, (first, *others) in sorted(owners.items())
        if not others and (wanted is None or first in wanted)
    }
    alike: dict[str, list[str]] = defaultdict(list)
    for each in known:
        if (code := plain_form(each)).isdigit():
            alike[code.lstrip("0")].append(each)
    kept = set(forms.values())
    codes = {code: own[0] for code, own in alike.items() if len(own) == 1 and own[0] in kept}
    ways = (form, forms), (f"TRIM(LEADING '0' FROM {label})", codes)
    found = [look_up(value, spellings) for value, spellings in ways if spellings]
    return f"COALESCE({', '.join(found)}, {label})" if found else label


def is_class(label: str, level: str) -> str:
    """1 where an earlier outcome is the class, 0 where it is another, and NULL if it is none."""
    same = f"{label} = {literal(level)}"
    if level.lower() in ("true", "false"):  # some engines keep a truth value as 1 or 0
        same = f"LOWER({label}) IN {listed([level.lower(), str(int(level.lower() == 'true'))])}"
    other = f"{label} IS NOT NULL"
    if level.lstrip("-").isdigit():
        absent = [each for each in MISSING if each not in ("none", "nil", "unknown")]
        other = f"LOWER({label}) NOT IN {listed(absent)}"
    return f"CASE WHEN {same} THEN 1e0 WHEN {other} THEN 0e0 END"
