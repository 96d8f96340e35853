"""What a date column's name says about it."""

from mrfcm.tables.names import fold, words

_FILLERS = {"date", "time", "datetime", "timestamp", "ts", "dt", "at", "on", "of", "day", "utc"}
_FILLERS |= {"hour", "minute", "local"}
_BIRTHS = {"dob", "born", "bday", "geburtsdatum", "geburtstag", "naissance", "nacimiento"}
# The start of something that lasts, whose own rows are expected to follow it.
_BEGINNINGS = {
    *("signup", "sign", "signed", "up", "join", "joined", "joining", "since", "member", "first"),
    *("register", "registered", "registration", "enrolled", "enrollment", "enrolment", "seen"),
    *("hire", "hired", "founded", "open", "opened", "opening", "created", "creation", "create"),
    *("start", "started", "release", "released", "launch", "launched", "added", "acquired"),
}
_RECORDINGS = {
    *("placed", "ordered", "issued", "issue", "booked", "submitted", "recorded", "logged"),
    *("occurred", "event", "posted", "inserted", "purchase", "purchased", "transaction"),
}


def is_birth(column: str) -> bool:
    return "birth" in fold(column) or not _BIRTHS.isdisjoint(words(column))


def is_cutoff(column: str) -> bool:
    return any(word in fold(column) for word in ("asof", "cutoff", "snapshot"))


def is_beginning(table: str, column: str) -> bool:
    """Such as signup_date, or customer_since in customers."""
    rest = _telling_words(table, column)
    return bool(rest) and rest <= _BEGINNINGS


def dates_the_row(table: str, column: str) -> bool:
    """Such as date, created_at, or order_date in orders; not shipped_date or last_login."""
    return _telling_words(table, column) <= _BEGINNINGS | _RECORDINGS


def _telling_words(table: str, column: str) -> set[str]:
    own = {"".join(words(table)) + filler for filler in _FILLERS}
    return set(words(column)) - _FILLERS - set(words(table)) - own
