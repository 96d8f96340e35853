"""From a cell of any SQL type to a number or a time, as the schema says that it is written.

Text that does not fit is cast to a number, so as to stop the query: engines would each guess.
"""

from dataclasses import dataclass, field

from mrfcm.cells.clocks import MINUTES_FIRST
from mrfcm.cells.dates import (
    COUNTED,
    DAY,
    FIRST_YEAR_OF_1900S,
    JULIAN_OF_1970,
    ORDERS,
    SERIAL_OF_1970,
)
from mrfcm.cells.text import spell
from mrfcm.sql.cells import NUMBER, none_of, read_truth
from mrfcm.sql.steps import Layers, all_of, literal, number, remainder, when
from mrfcm.tables.schema import TableSchema

_SIGNS = {"\u2212": "-", "(": "-"} | dict.fromkeys(") '\u2019\u00a0\u202f", "")
_SEPARATORS = {"AM": "", "PM": "", "T": " ", ",": " ", "  ": " ", "/ ": "/", ":": "/"}


def _replaced(text: str, changes: dict[str, str]) -> str:
    for old, new in changes.items():
        text = f"REPLACE({text}, {literal(old)}, {literal(new)})"
    return text


def _month(year: str, of_year: str) -> str:
    """Its first day, counted from 1970."""
    return f"MONTHS_LATER(0, (({year} - 1970) * 12 + {of_year} - 1))"


@dataclass
class Reader:
    """`text` is the cell as a label. NaN, infinity and words such as NA have no digit."""

    cell: str
    text: str
    column: str
    schema: TableSchema
    layers: Layers
    _named: list[str] = field(default_factory=list)

    def named(self, value: str) -> str:
        """A column for a value, which may read those that were named before it."""
        read = (name for name in self._named if name in value)
        self._named.append(self.layers.add(value, self.column, self.text, *read))
        return self._named[-1]

    @property
    def _stated(self) -> list[str]:
        return [spell(value) for value in self.schema.missing_in(self.column)]

    def number(self, is_truth: bool = False) -> str:
        text, cast = self.text, f"AS_NUMBER({self.cell})"
        words = [each for each in self._stated if not NUMBER.fullmatch(each)]
        is_filled = all_of([f"HAS_DIGIT({text})", none_of(text, words)])
        if is_truth or self.column in (self.schema.categories or {}):
            digits = when(is_filled, f"AS_NUMBER({text})")
            found = f"COALESCE({digits}, {read_truth(text, '1', '0')})"
        else:
            found = (
                f"CASE WHEN IS_NUMBER({self.cell}) THEN {when(f'ABS({cast}) < 1e308', cast)} "
                f"WHEN {is_filled} THEN {self._written_number()} END"
            )
        for code in filter(NUMBER.fullmatch, self._stated):
            found = f"NULLIF({found}, {number(float(code))})"
        return found

    def _written_number(self) -> str:
        """Such as 1.234,5 or $1,234, where the model knows a decimal mark or a unit."""
        text, unit = self.text, self.schema.unit_of(self.column)
        if unit == MINUTES_FIRST:
            clock = self.named(f"REPLACE({text}, ':', '/')")
            a, b, c = (f"AS_NUMBER(PART({clock}, {at}))" for at in (1, 2, 3))
            return (
                f"CASE WHEN {text} LIKE '%:%:%' THEN ({a} * 60 + {b}) * 60 + {c} "
                f"WHEN {text} LIKE '%:%' THEN {a} * 60 + {b} ELSE AS_NUMBER({text}) END"
            )
        if not (unit or self.schema.decimal):
            return f"AS_NUMBER({text})"
        units = [unit + "s" * (unit.isalpha() and len(unit) > 2), unit] if unit else []
        bare = self.named(_replaced(text, dict.fromkeys(units, "") | _SIGNS))
        point, group = ",." if self.schema.decimal == "," else ".,"
        unsigned = f"REPLACE({bare}, '-', '')"
        is_grouped = (
            f"({bare} || '{point}') LIKE '%{group}___{point}%' AND {unsigned} NOT LIKE '0%' "
            f"AND STR_POSITION({unsigned}, '{group}') BETWEEN 2 AND 4"
        )
        plain = f"CASE WHEN {is_grouped} THEN REPLACE({bare}, '{group}', '') ELSE {bare} END"
        plain = f"REPLACE({plain}, ',', '.')" if point == "," else plain
        if unit == "%":
            plain += f" || CASE WHEN STR_POSITION({text}, '%') > 0 THEN 'e-2' ELSE '' END"
        return f"AS_NUMBER({self.named(plain)})"

    def seconds(self, on_the_clock: bool = False) -> str:
        """A column that training read as numbers may be a real date in the database."""
        text, style = self.text, self.schema.format_of(self.column)
        is_date = [f"HAS_DIGIT({text})", f"{text} NOT LIKE '0000-%'", none_of(text, self._stated)]
        is_standard, is_slashed = (f"{text} LIKE '____{c}__{c}__%'" for c in "-/")
        date = f"SUBSTRING({text}, 1, 19)" if on_the_clock else self.cell
        ways = [when(is_standard, f"AS_SECONDS({date})")]
        if style is None and not on_the_clock:
            ways.append(when(is_slashed, f"AS_SECONDS(REPLACE({text}, '/', '-'))"))
        if style in ORDERS:
            ways.append(self._in_order(style, all_of([*is_date, f"NOT {is_standard}"])))
        if style and style not in ORDERS:
            ways.append(self._counted(style))
        else:
            like = {"dmy": "31/01/2024", "mdy": "01/31/2024"}.get(style or "", "2024-01-31")
            said = literal(f"{self.column} is not a date like {like}: ")
            ways.append(f"AS_NUMBER(({said} || {text}))")
        typed = f"WHEN IS_TIME({self.cell}) THEN TIME_AS_SECONDS({self.cell}) "
        if on_the_clock or any(map(str.isdigit, "".join(self._stated))):
            typed = ""
        return f"CASE {typed}WHEN {all_of(is_date)} THEN COALESCE({', '.join(ways)}) END"

    def _counted(self, style: str) -> str:
        """The seconds of a time that is written as a number."""
        count = f"AS_NUMBER({self.text})"
        if style in COUNTED:
            return f"{count} * {number(COUNTED[style])}"
        noon = f"CASE WHEN {count} = FLOOR({count}) THEN 0.5e0 ELSE 0 END"  # whole ones are days
        days = {
            "days": count,
            "serial": f"ROUND(({count} - {number(SERIAL_OF_1970)}) * 86400) / 86400e0",
            "julian": f"ROUND(({count} - {number(JULIAN_OF_1970)} - {noon}) * 86400) / 86400e0",
            "year": f"{_month(f'FLOOR({count})', '1')} + {remainder(count, 1)} * 365",
            "ym": _month(f"FLOOR({count} / 100)", remainder(count, 100)),
        }[style]
        return f"({days}) * {number(DAY)}"

    def _in_order(self, order: str, only: str) -> str:
        """The seconds of 31/01/2024 9:30 PM or of 31012024; NULL where there is no such time."""
        text = self.text
        # Further on, a point starts a fraction of a second, and a hyphen a zone.
        head = _replaced(f"SUBSTRING({text}, 1, 8)", {".": "/", "-": "/"})
        date = self.named(when(only, f"UPPER({head} || SUBSTRING({text}, 9))"))
        parts = f"REPLACE(TRIM({_replaced(date, _SEPARATORS)}), ' ', '/') || '/0/0/0/0'"
        parts = self.named(when(f"{date} LIKE '%/%/%'", parts))
        digits = self._digits(order, when(f"{date} NOT LIKE '%/%/%'", f"AS_NUMBER({text})"))
        *day_parts, hour, minute, second = (
            self.named(
                f"CASE WHEN {parts} IS NULL THEN {each} ELSE AS_NUMBER(PART({parts}, {at})) END"
            )
            for at, each in enumerate(digits, 1)
        )
        year, month, day = (day_parts[order.index(unit)] for unit in "ymd")
        first = (self.schema.first_year or {}).get(self.column, 1900 + FIRST_YEAR_OF_1900S)
        in_century = f"{first} + {remainder(f'({year} - {first})', 100)}"
        year = self.named(f"CASE WHEN {year} < 100 THEN {in_century} ELSE {year} END")
        is_month = f"{year} BETWEEN 1000 AND 9999 AND {month} BETWEEN 1 AND 12"
        start, end = (self.named(when(is_month, _month(year, m))) for m in (month, f"{month} + 1"))
        hours = (
            f"CASE WHEN {date} LIKE '%PM' AND {hour} < 12 THEN {hour} + 12 "
            f"WHEN {date} LIKE '%AM' AND {hour} = 12 THEN 0 ELSE {hour} END"
        )
        exists = (
            f"{day} BETWEEN 1 AND {end} - {start} AND {hour} <= 24 AND {minute} < 60 "
            f"AND {second} < 61 AND COALESCE(PART({parts}, 7), '0') = '0'"
        )
        days = f"({start} + {day} - 1)"
        return when(exists, f"(({days} * 24 + {hours}) * 60 + {minute}) * 60 + {second}")

    def _digits(self, order: str, count: str) -> list[str]:
        """The three parts of a date that is one number, then its hour, minute and second."""
        count = self.named(count)
        if order == "ymd":
            scale = f"CASE WHEN {count} > 1e13 THEN 1 WHEN {count} > 1e11 THEN 100 ELSE 1e6 END"
            whole = self.named(f"{count} * {scale}")
            first, *rest = (f"FLOOR({whole} / 1e{power})" for power in range(10, -1, -2))
            return [first, *(remainder(each, 100) for each in rest)]
        years = self.named(f"CASE WHEN {count} > 999999 THEN 1e4 ELSE 1e2 END")
        front = f"FLOOR({count} / {years})"
        year = f"{count} - {years} * {front}"
        return [f"FLOOR({front} / 100e0)", remainder(front, 100), year, "0", "0", "0"]
