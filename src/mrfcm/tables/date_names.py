"""The few plain names of dates. Any other name says nothing, and leaves the values to decide."""

from mrfcm.tables.names import fold, words

_FILLERS = {"date", "time", "datetime", "timestamp", "ts", "dt", "at", "on", "of", "day", "utc"}
_FILLERS |= {"hour", "minute", "local", "epoch", "unix", "id", "key"}
_UNITS = {"week", "month", "year", "period"}
_BIRTHS = {"dob", "born", "bday", "geburtsdatum", "geburtstag", "naissance", "nacimiento"}
_JOININGS = {
    *("signup", "up", "join", "joined", "joining", "since", "member", "first", "seen"),
    *("register", "registered", "registration", "enrolled", "enrollment", "enrolment"),
    *("hire", "hired", "founded", "release", "released", "launch", "launched", "acquired"),
}
# The start of something that may last, so that its own rows follow it.
_BEGINNINGS = _JOININGS | {
    *("sign", "signed", "open", "opened", "opening", "created", "creation", "create"),
    *("start", "started", "added", "valid", "effective", "from"),
}
_RECORDINGS = {
    *("placed", "ordered", "issued", "issue", "booked", "submitted", "recorded", "logged"),
    *("occurred", "event", "posted", "inserted", "purchase", "purchased", "transaction"),
}
_PLANS = {"due", "required", "planned", "scheduled", "expected", "promised", "maturity"}
_PLANS |= {"deadline", "estimated", "limit"}
_EDITS = {"updated", "update", "modified", "changed", "edited"}
_ENDINGS = {
    *("end", "ended", "closed", "close", "to", "until", "left", "deleted", "withdrawn", "death"),
    *("cancelled", "canceled", "cancel", "cancellation", "churn", "churned", "terminated"),
    *("completed", "finished", "resolved", "decided", "decision", "paid", "repaid", "settled"),
    *("shipped", "delivered", "delivery", "returned", "discharged", "discontinued"),
}
_LASTING = {
    *("customer", "client", "user", "member", "subscriber", "account", "person", "patient"),
    *("employee", "student", "player", "driver", "donor", "seller", "supplier", "vendor"),
    *("merchant", "company", "store", "shop", "product", "item", "device", "subscription"),
}


def is_birth(column: str) -> bool:
    return "birth" in fold(column) or not _BIRTHS.isdisjoint(words(column))


def is_cutoff(column: str) -> bool:
    return any(word in fold(column) for word in ("asof", "cutoff", "snapshot"))


def is_joining(table: str, column: str) -> bool:
    """The start of what surely lasts: signup_date, or created_at in customers but not in loans."""
    if _LASTING.intersection(words(table)[-1:]):
        return dates_the_row(table, column) and bool(set(words(column)) - _FILLERS - _RECORDINGS)
    rest = _telling_words(table, column)
    return rest <= _BEGINNINGS and not _JOININGS.isdisjoint(rest)


def dates_the_row(table: str, column: str) -> bool:
    """Such as date, created_at, or order_date in orders; not shipped_date or last_login."""
    return _telling_words(table, column) <= _BEGINNINGS | _RECORDINGS


def dates_an_event(table: str, column: str) -> bool:
    """Such as date, issued, or loan_date in loans: the row is something that happened then."""
    return _telling_words(table, column) <= _RECORDINGS and not is_joining(table, column)


def is_plan(column: str) -> bool:
    """A date that is known before it comes, such as due_date."""
    return not _PLANS.isdisjoint(words(column)) and not is_moving(column)


def is_ending(column: str) -> bool:
    """A date that is set once, when it comes, such as closed_on."""
    return not _ENDINGS.isdisjoint(words(column)) and not is_moving(column)


def is_moving(column: str) -> bool:
    """A date that is kept up to date, such as updated_at or last_login."""
    return not (_EDITS | {"last", "latest", "next"}).isdisjoint(words(column))


def is_last_activity(column: str) -> bool:
    """Such as last_login, which moves without the rest of its row."""
    return is_moving(column) and _EDITS.isdisjoint(words(column))


def may_reveal(column: str) -> bool:
    """Whether a row could have become known at this date: not at a birth, a plan or an edit."""
    return not (is_birth(column) or is_plan(column) or is_moving(column))


def name_one_event(table: str, date: str, column: str) -> bool:
    """As close_date and close_value do."""
    stems = ({word[:5] for word in _telling_words(table, each)} for each in (date, column))
    return any(len(stem) > 2 and stem.isalpha() for stem in set.intersection(*stems) - {"col"})


def counted_unit(column: str) -> str | None:
    """The unit in which a column of numbers would tell the time: day for date_submitted or day."""
    named = set(words(column))
    if named & {"per", "since", "to", "of", "late"} and not is_cutoff(column):
        return None
    units = [unit for unit in (*sorted(_UNITS), "day") if unit in named]
    if any(f"{unit}s" in fold(column) and fold(column) != f"{unit}s" for unit in units):
        return None  # a length of time, such as days_open
    is_bare = is_cutoff(column) and named - _FILLERS <= {"as", "asof", "cut", "off", "cutoff"}
    return units[0] if units else "day" if "date" in named or is_bare else None


def sounds_like_time(table: str, column: str) -> bool:
    """Whether an ignored column, which is otherwise left unread, may date its table's rows."""
    named = words(column)
    is_dated = not (_FILLERS - {"id", "key", "of", "local"}).isdisjoint(named)
    is_participle = len(named) == 1 and named[0].endswith("ed")
    is_named = bool(set(named) & (_BEGINNINGS | _RECORDINGS)) and dates_the_row(table, column)
    return may_reveal(column) and (is_dated or is_participle or is_named or is_cutoff(column))


def is_calendar(table: str) -> bool:
    """Such as calendar or dim_date: a row for each day, which other rows point at."""
    return set(words(table)) - {"dim", "dimension", "d", "tbl"} in (
        {"calendar"},
        {"date"},
        {"day"},
        {"time"},
    )


def holds_lines(table: str) -> bool:
    """Such as order_items or invoice_lines: rows that are made with their parent."""
    return not {"line", "item", "detail", "lineitem"}.isdisjoint(words(table)[-1:])


def _telling_words(table: str, column: str) -> set[str]:
    own = {"".join(words(table)) + filler for filler in _FILLERS}
    return set(words(column)) - _FILLERS - set(words(table)) - own
