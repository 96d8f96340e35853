"""Tell numbers, dates, categories and free text apart."""

import re
from collections.abc import Callable
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from mrfcm.arrays import Floats, Ints
from mrfcm.cells.dates import COUNTED, ORDERS, style_of_numbers
from mrfcm.cells.text import MISSING, spell
from mrfcm.tables.encoded import MIN_SHARING
from mrfcm.tables.names import fold, words
from mrfcm.tables.raw import Cells

Role = Literal["numeric", "categorical", "dates", "text"]

PROBED_VALUES = 60
FEW_CATEGORIES = 20
# Text is a category when this share of the rows hold a value that occurs more than once.
REPEATED_SHARE = 1 / 3
# With fewer odd cells than this among numbers or dates, those cells are mistakes.
ODD_SHARE = 0.05
MAX_EXACT = 2**53
# In a shorter table, 1, 2, 3 in order may well be levels or sizes.
MIN_COUNTED = 20
# So many different numbers do not all spell a date by chance.
MIN_PACKED_DATES = 5
LAST_YEAR = 2100
# Statuses and types are few. More values than this, with hardly a gap, are a quantity's.
MAX_STATUSES = 60
EPOCH_SECONDS = (3e8, 4.1e9)  # from 1979 to 2099

_CODE_WORDS = {"code", "type", "category", "zip", "zipcode", "postcode", "postalcode", "status"}
_CONTACT_WORDS = {"phone", "fax", "telephone", "ssn", "iban"}
_IDENTIFIER_WORDS = {"id", "uuid", "guid", "key", *_CONTACT_WORDS}
_SERIAL_WORDS = {"no", "nr", "num", "number", "nummer", "ref", "reference", "serial", "seq"}
_COUNT_WORDS = {"n", "nb", "num", "count", "total", "sum", "avg", "mean", "max", "min", "pct"}
_PREPOSITIONS = {"in", "on", "of", "per", "since", "at", "with", "to", "from", "by", "until"}
_DATE_WORDS = {"date", "datetime", "timestamp", "dob", "birthdate", "datum", "fecha"}
_TIME_WORDS = {"day", "time", "month", "period", "ts", "dt", "epoch", "unix", "stamp", "yyyymm"}
_SPAN_WORDS = {"to", "since", "until", "day", "count", "amount", "total"}  # as in sales_to_date
_CUTOFF_NAMES = {"asof", "asat", "cutoff", "snapshot"}
_EVENT_NAMES = {
    *("created", "updated", "modified", "joined", "registered", "signup", "opened", "closed"),
    *("placed", "issued", "shipped", "delivered", "born", "hired", "started", "ended", "when"),
}
_ROW_NUMBER = re.compile(r"unnamed.*|index|idx|row|rowid|rownumber|rownum|indexlevel\d+|#|no\.?|nr")
_PERSONAL = re.compile(
    r"(e?mail|phone|mobile|passport|^ip)(number|no)?$|address(line)?\d?$|^ssn$|iban$|surname"
    r"|(first|last|full|given|family|user|customer|client|patient|contact|person|employee)name"
)
_LIKE_CONTACT = re.compile(r"[^@\s]@[^@\s]+\.[^\W\d]{2}|^\+\d{1,3}[ (-][\d ()-]{7,}$")
_LIKE_DATE = re.compile(
    r"\d{1,4}([-/.]) ?\d\d?\1 ?\d|^(19|20)\d\d[-/]\d\d$|^\d{6,8}[ T]\d\d|\d[年년]"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/., ]*\d\d",
    re.I,
)
_LIKE_NUMBER = re.compile(
    r"[-+(\u2212\u2013]?([A-Z]{0,2}[^\w\s] ?|[A-Z]{3} )?-?\d[^-/:_]*([eE]-\d+)?"
)
_LIKE_CODE = re.compile(r"[A-Z] ?\d|\d ?[A-Z]")  # V45 among 250.01 and 401.9
_LEADING_ZERO = re.compile(r"0\d+")


def role_of(name: str, cells: Cells, find_codes: bool = True) -> Role:
    """Choose a column's role. Odd cells among numbers or dates are refused later, by name.

    With `find_codes`, a name such as "type" makes whole numbers a category.
    """
    if cells.kind == "other" or cells.given.null_count == len(cells):
        return "text"
    if cells.kind == "time":
        return "dates"
    if cells.kind == "truth":
        return "categorical"
    if cells.is_text and holds_contacts(cells):
        return "text"
    if cells.kind == "category":
        is_dated = holds_dates(cells) or (
            cells.holds_numbers and _are_times(name, cells.sample.numbers().values)
        )
        return "dates" if is_dated else _role_of_words(name, cells)
    if not cells.is_text:
        return _role_of_numbers(name, cells, find_codes)
    probe = probe_of(cells)
    if not probe:
        return "categorical" if len(cells.sample.categories.labels) > 1 else "text"
    if _are_dates(cells, probe):
        return "dates"
    if cells.holds_durations and _are_durations(cells):
        return "numeric"
    if _most(_LIKE_NUMBER.fullmatch, probe) and _are_numbers(name, cells):
        padded = any(map(_LEADING_ZERO.fullmatch, probe))
        is_dated = is_date_name(name) or _are_times(name, cells.sample.numbers().values)
        if padded and not is_dated and len(max(probe, key=len)) > 2:
            return _role_of_words(name, cells)
        return _role_of_numbers(name, cells, find_codes)
    return _role_of_words(name, cells)


def holds_dates(cells: Cells) -> bool:
    return cells.kind == "time" or (cells.is_text and _are_dates(cells, probe_of(cells)))


def is_date_key(name: str, cells: Cells) -> bool:
    """Whether a key tells the time, as a date does or a date_key of 20240131."""
    if holds_dates(cells):
        return True
    is_named = not (_DATE_WORDS | _TIME_WORDS).isdisjoint(words(name))
    return is_named and cells.holds_numbers and _are_packed_dates(cells.sample.numbers().values)


def is_personal(name: str) -> bool:
    return _PERSONAL.search(fold(name)) is not None


def holds_contacts(cells: Cells) -> bool:
    """E-mail addresses and telephone numbers, which as categories would reach the model's file."""
    return bool(probe := probe_of(cells)) and _most(_LIKE_CONTACT.search, probe)


def is_serial_number(name: str, cells: Cells, origin: Ints | None) -> bool:
    """Whether whole numbers are dealt out one to a row. `origin` gives a sample's row numbers."""
    numbers = cells.numbers().values
    head = numbers[:MIN_COUNTED]
    if (
        len(numbers) < MIN_COUNTED
        or len(np.unique(head)) < len(head)
        or (head != np.floor(head)).any()
    ):
        return False
    places = np.arange(len(numbers)) if origin is None else origin
    if numbers[0] in (0, 1) and np.array_equal(numbers - numbers[0], places):
        return True
    named, low, span = words(name), numbers.min(), np.ptp(numbers)
    is_named = not _SERIAL_WORDS.isdisjoint(named[-1:]) and not _is_measure_name(name)
    is_rising = bool((numbers[1:] > numbers[:-1]).all())
    is_far = low > max(span, LAST_YEAR) or (low > 100 and is_rising and span == np.ptp(places))
    is_far = is_far and style_of_numbers(numbers) != "year"
    # With no name to tell, they start far from zero and leave few gaps.
    is_run = is_far and span <= (20 if is_rising else 2) * places.max()
    is_run = is_run and (_PREPOSITIONS | _COUNT_WORDS | _SPAN_WORDS | _TIME_WORDS).isdisjoint(named)
    if not (is_named or is_run) or not _are_whole(numbers):
        return False
    return is_rising or len(np.unique(numbers)) == len(numbers)


def is_row_number(name: str) -> bool:
    return _ROW_NUMBER.fullmatch(fold(name)) is not None


def is_identifier(name: str) -> bool:
    named = [word for word in words(name) if not word.isdigit()]
    if not named or named[-1] not in _IDENTIFIER_WORDS:
        return False
    return named[-1] in ("id", "uuid", "guid") or not _is_measure_name(name)


def _is_measure_name(name: str) -> bool:
    """Whether a name's last word only says what is measured: n_types, days_in_status."""
    named = words(name)
    if len(named) < 2 or named[0] in _COUNT_WORDS:
        return len(named) > 1
    is_plural = not fold(name).startswith(named[0] + named[1]) and named[0] != "sale"
    is_span = is_plural or named[0] in ("time", "number", "age", "distance")
    is_last_object = named[-2] in _PREPOSITIONS - {"to", "from", "by"}
    return is_last_object or (is_span and not _PREPOSITIONS.isdisjoint(named[1:-1]))


def probe_of(cells: Cells) -> list[str]:
    """Pick a few cells from all along a column, leaving out spellings of "missing"."""
    column = cells.sample.plain
    rows = np.linspace(0, len(column) - 1, min(len(column), PROBED_VALUES)).astype(int)
    found = _present(column.take(rows).to_pylist())
    if len(found) < len(rows) / 2:
        found = _present(cells.coded.dictionary[: 2 * PROBED_VALUES].to_pylist())
    return found


def _present(cells: list[object]) -> list[str]:
    texts = dict.fromkeys(spell(cell).strip() for cell in cells)
    return [text for text in texts if text.lower() not in MISSING]


def _most(test: Callable[[str], object], probe: list[str]) -> bool:
    return 2 * sum(bool(test(text)) for text in probe) >= len(probe)


def _are_dates(cells: Cells, probe: list[str]) -> bool:
    if not probe or not _most(_LIKE_DATE.search, probe):
        return False
    parsed = cells.times()
    return parsed.failed is None or parsed.failed.sum() <= np.isfinite(parsed.values).sum()


def _are_durations(cells: Cells) -> bool:
    failed = cells.numbers().failed
    return failed is None or failed.mean() <= ODD_SHARE


def _are_numbers(name: str, cells: Cells) -> bool:
    """Tell measurements with mistakes among them from codes such as 1 to 22, X and Y."""
    parsed = cells.numbers()
    if parsed.failed is None:
        return True
    if is_identifier(name) or _is_code(name):
        return False
    numbers = parsed.values[np.isfinite(parsed.values)]
    odd = cells.plain.filter(parsed.failed)
    if len(odd) > len(numbers):
        return False
    if len(odd) == 1:
        return len(numbers) >= FEW_CATEGORIES or not _are_whole(numbers) or _vary(numbers, 4)
    is_rare = len(odd) <= ODD_SHARE * len(cells)
    spellings = pc.unique(odd)[:PROBED_VALUES].to_pylist()
    if _are_whole(numbers):
        return _vary(numbers, 1.5 * FEW_CATEGORIES) and (is_rare or len(spellings) <= 3)
    return is_rare or _vary(numbers, len(numbers) / 10) or not _most(_LIKE_CODE.search, spellings)


def _vary(numbers: Floats, more_than: float) -> bool:
    return len(np.unique(numbers)) > more_than


def _is_code(name: str) -> bool:
    is_named = not _CODE_WORDS.isdisjoint(words(name)[-1:]) or fold(name).endswith("type")
    return is_named and not _is_measure_name(name)


def _belie_the_name(name: str, numbers: Floats) -> bool:
    """Whether whole numbers are too short to be telephone numbers, or too many to be statuses."""
    last, distinct = words(name)[-1], np.unique(numbers[np.isfinite(numbers)])
    if last in _CONTACT_WORDS:
        return len(distinct) > 2 and distinct[-1] < 100_000
    is_dense = len(distinct) > MAX_STATUSES and np.ptp(distinct) < 2 * len(distinct)
    return last == "status" and bool(is_dense)


def is_date_name(name: str) -> bool:
    named = words(name)
    if fold(name) in _CUTOFF_NAMES:
        return True
    if _DATE_WORDS.intersection(named):
        return _SPAN_WORDS.isdisjoint(named)
    return fold(name) in _EVENT_NAMES or (len(named) > 1 and named[-1] in ("at", "on", "dt"))


def _role_of_numbers(name: str, cells: Cells, find_codes: bool) -> Role:
    numbers = cells.sample.numbers().values
    if _are_times(name, numbers):
        return "dates"
    if is_row_number(name) and _are_whole(numbers):
        return "text" if len(np.unique(numbers)) == len(numbers) else "numeric"
    is_long = cells.kind != "float" and np.fmin.reduce(np.abs(numbers)) > MAX_EXACT
    if (is_identifier(name) or _is_code(name)) and _belie_the_name(name, numbers):
        return "numeric"
    if (is_identifier(name) or is_long) and _are_whole(numbers):
        return _role_of_words(name, cells) if find_codes else "text"
    if find_codes and _is_code(name) and _are_whole(numbers):
        return _role_of_words(name, cells)
    return "numeric"


def _are_times(name: str, numbers: Floats) -> bool:
    """The less that the name says, the more the numbers must look like times."""
    style = style_of_numbers(numbers)
    if style in ("days", "year"):
        return False
    if is_date_name(name):
        return True
    if _TIME_WORDS.isdisjoint(words(name)):
        is_packed = _are_packed_dates(numbers) and _vary(numbers, MIN_PACKED_DATES - 1)
        return is_packed and not is_identifier(name)
    if style in COUNTED:
        first, last = np.divide(EPOCH_SECONDS, COUNTED[style])
        return not ((numbers < first) | (numbers > last)).any()
    if style in ORDERS[:2]:
        return _vary(numbers, MIN_PACKED_DATES - 1)
    return style == "julian" or (style != "serial" and _are_whole(numbers))


def _are_packed_dates(numbers: Floats) -> bool:
    """Whether numbers spell dates with a year of four digits."""
    style = style_of_numbers(numbers)
    if style != "ymd":
        return style in ORDERS and not (numbers <= 999_999).any()
    return not ((numbers < 19_000_101) | ((numbers > 21_001_231) & (numbers < 1e11))).any()


def _are_whole(numbers: Floats) -> bool:
    return not (numbers > np.floor(numbers)).any()


def _role_of_words(name: str, cells: Cells) -> Role:
    coded = cells.sample.coded
    is_short = len(coded.dictionary) <= 2 * FEW_CATEGORIES  # and so worth tidying first
    codes = cells.sample.categories.codes if is_short else coded.indices.drop_null().to_numpy()
    counts = np.bincount(codes[codes >= 0])
    rows, distinct = counts.sum(), np.count_nonzero(counts)
    if distinct == 1 and rows == len(cells) >= FEW_CATEGORIES:
        return "text"  # One value throughout says nothing.
    if distinct > FEW_CATEGORIES and is_personal(name):
        return "text"  # With fewer values it may be a flag, as `phone` with yes and no is.
    if is_identifier(name):
        is_shared = counts[counts >= MIN_SHARING].sum() >= REPEATED_SHARE * rows
        return "categorical" if is_shared else "text"
    repeated = counts[counts > 1].sum()
    few = distinct <= FEW_CATEGORIES and (repeated > 0 or len(cells) < 8)
    return "categorical" if few or repeated >= REPEATED_SHARE * rows else "text"
