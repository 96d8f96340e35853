"""Match a value that another export writes in another way, and refuse what is another thing."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mrfcm.tables.encoded import Categories

UNTICKED = "(empty)"
# So many rows, with none of a short list of known values among them, are no chance.
MIN_ROWS, MAX_KNOWN = 20, 20

TRUTHS = dict.fromkeys(
    ("true", "t", "yes", "y", "1", "-1", "on", "x", "✓", "ja", "j", "wahr", "oui", "vrai", "sí"),
    True,
) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "off", "nein", "falsch", "non", "faux", UNTICKED), False
)
_CODE = re.compile(r"0*(\d+?)(?:\.0+)?")
_SAME_UNITS = {
    "usd": "$", "us$": "$", "eur": "€", "gbp": "£", "jpy": "¥", "inr": "₹",
    "kgs": "kg", "lbs": "lb", "hrs": "h", "hr": "h",
}  # fmt: skip


def truth_of(label: str) -> bool | None:
    return TRUTHS.get(label.casefold())


def truth_order(labels: Sequence[str]) -> tuple[str, ...]:
    """The labels as false and then true, if that is what they are."""
    by_truth = {truth_of(label): label for label in labels}
    is_pair = len(labels) == 2 and by_truth.keys() == {False, True}
    return (by_truth[False], by_truth[True]) if is_pair else ()


def plain_form(label: str) -> str:
    """Drop what exports vary: letter case, the kind of spacing, and zeros before a code."""
    text = unicodedata.normalize("NFKC", label).casefold()
    code = _CODE.fullmatch(text)
    return code[1] if code else re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", text)


def same_unit(one: str, other: str) -> bool:
    units = (unit.casefold().rstrip(".") for unit in (one, other))
    return len({_SAME_UNITS.get(unit, unit) for unit in units}) == 1


def respelled(column: Categories, known: Sequence[str]) -> Categories:
    """Give each label the known spelling, where just one is the same value."""
    exact = set(known)
    if not known or exact.issuperset(column.labels):
        return column
    forms = Counter(map(plain_form, known))
    by_form = {form: label for label in known if forms[form := plain_form(label)] == 1}
    pair = truth_order([label for label in known if truth_of(label) is not None])

    def spelling(label: str) -> str:
        truth = truth_of(label)
        other = pair[truth] if pair and truth is not None else label
        return label if label in exact else by_form.get(plain_form(label), other)

    return _relabelled(column, [*map(spelling, column.labels)], None)


def with_unticked(column: Categories) -> Categories:
    """Make the empty cells a category."""
    return _relabelled(column, column.labels, UNTICKED) if (column.codes < 0).any() else column


def _relabelled(column: Categories, names: Sequence[str], if_missing: str | None) -> Categories:
    labels = sorted({*names, *filter(None, [if_missing])})
    code_of: dict[str | None, int] = {label: code for code, label in enumerate(labels)}
    codes = np.array([code_of.get(name, -1) for name in (*names, if_missing)], np.int32)
    return replace(column, codes=codes[column.codes], labels=tuple(labels))


def is_recoded(column: Categories, known: Sequence[str]) -> bool:
    """Whether a column holds other values altogether, as 1 and 2 for basic and premium.

    New values of a known pattern, such as 2025-Q1 after 2024-Q4, are only new.
    """
    if not 0 < len(known) <= MAX_KNOWN or len(column.labels) < 2:
        return False
    is_other = set(map(_pattern, known)).isdisjoint(map(_pattern, column.labels))
    return is_other and int(np.count_nonzero(column.codes >= 0)) >= MIN_ROWS


def _pattern(label: str) -> str:
    return re.sub(r"\d", "0", label)
