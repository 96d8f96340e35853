"""From a cell of any SQL type to a category, as the schema says to read it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

from mrfcm.cells.text import MISSING, NEVER_A_VALUE, spell
from mrfcm.sql.steps import all_of, constant_cases, listed, literal, when
from mrfcm.tables.schema import TableSchema
from mrfcm.tables.spellings import TRUTHS, UNTICKED, plain_form, truth_of, truth_order

NUMBER = re.compile(r"-?\d+(\.\d+)?")


def read_truth(text: str, yes: str = "TRUE", no: str = "FALSE") -> str:
    cases = (
        f"WHEN LOWER({text}) IN {listed(w for w in TRUTHS if TRUTHS[w] is truth)} THEN {result}"
        for truth, result in ((True, yes), (False, no))
    )
    return f"CASE {' '.join(cases)} END"


def none_of(text: str, values: Sequence[str]) -> str:
    return f"{text} NOT IN {listed(values)}" if values else ""


def read_label(text: str, column: str, schema: TableSchema) -> str:
    """The text of a category: NULL where it is missing, and 7 for 7.0."""
    known = _known(column, schema)
    stated = [spell(value) for value in schema.missing_in(column)]
    label = text
    if not known or any(map(NUMBER.fullmatch, (*known, *stated))):
        versions = [each for each in known if "." in each and each.endswith("0")]
        short = f"TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM {text}))"
        is_long = all_of([f"IS_DECIMAL({text})", none_of(text, versions)])
        label = f"CASE WHEN {is_long} THEN {short} ELSE {text} END"
    found = when(none_of(label, [*NEVER_A_VALUE, *stated]), label)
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
