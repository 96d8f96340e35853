"""What a date column's name says about it."""

from mrfcm.tables.names import fold, words

_FILLERS = {"date", "time", "datetime", "timestamp", "ts", "dt", "at", "on", "of", "day", "utc"}
_FILLERS |= {"hour", "minute", "local", "epoch", "unix", "id", "key"}
_BIRTHS = {"dob", "born", "bday", "geburtsdatum", "geburtstag", "naissance", "nacimiento"}
_JOININGS = {
    *("signup", "up", "join", "joined", "joining", "since", "member", "first", "seen"),
    *("register", "registered", "registration", "enrolled", "enrollment", "enrolment"),
    *("hire", "hired", "founded", "release", "released", "launch", "launched", "acquired"),
}
# The start of something that may last, so that its own rows follow it.
_BEGINNINGS = _JOININGS | {
    *("sign", "signed", "open", "opened", "opening", "created", "creation", "create"),
    *("start", "started", "added"),
}
_RECORDINGS = {
    *("placed", "ordered", "issued", "issue", "booked", "submitted", "recorded", "logged"),
    *("occurred", "event", "posted", "inserted", "purchase", "purchased", "transaction"),
}
_PLANS = {"due", "required", "planned", "scheduled", "expected", "promised", "maturity", "next"}
_PLANS |= {"expiry", "expire", "expiration", "until", "deadline", "renewal", "estimated"}
_AFTERLIVES = {"last", "latest", "updated", "update", "modified", "end", "ended", "closed", "close"}
_AFTERLIVES |= {"cancelled", "canceled", "cancel", "cancellation", "churn", "churned", "left"}
_AFTERLIVES |= {"deleted", "withdrawn", "terminated", "termination", "discontinued", "death"}
_OUTCOMES = {"completed", "completion", "finished", "resolved", "decided", "decision", "paid"}
_OUTCOMES |= {"shipped", "delivered", "delivery", "returned", "repaid", "settled", "discharged"}
_LASTING = {
    *("customer", "client", "user", "member", "subscriber", "account", "person", "patient"),
    *("employee", "student", "player", "driver", "donor", "seller", "supplier", "vendor"),
    *("merchant", "company", "store", "shop", "product", "item", "device", "subscription"),
}


def is_birth(column: str) -> bool:
    return "birth" in fold(column) or not _BIRTHS.isdisjoint(words(column))


def is_cutoff(column: str) -> bool:
    return any(word in fold(column) for word in ("asof", "cutoff", "snapshot"))


def is_beginning(table: str, column: str) -> bool:
    """Such as signup_date or created_at."""
    rest = _telling_words(table, column)
    return bool(rest) and rest <= _BEGINNINGS


def is_joining(table: str, column: str) -> bool:
    """The start of what surely lasts: signup_date, or created_at in customers but not in loans."""
    if _LASTING.intersection(words(table)[-1:]):
        return dates_the_row(table, column) and bool(set(words(column)) - _FILLERS - _RECORDINGS)
    return is_beginning(table, column) and not _JOININGS.isdisjoint(words(column))


def dates_the_row(table: str, column: str) -> bool:
    """Such as date, created_at, or order_date in orders; not shipped_date or last_login."""
    return _telling_words(table, column) <= _BEGINNINGS | _RECORDINGS


def dates_an_event(table: str, column: str) -> bool:
    """Such as date, issued, or loan_date in loans: the row is something that happened then."""
    return _telling_words(table, column) <= _RECORDINGS and not is_joining(table, column)


def is_plan(column: str) -> bool:
    """A date that is known before it comes, such as due_date."""
    return not _PLANS.isdisjoint(words(column))


def is_outcome(column: str) -> bool:
    """A date that is filled in later, such as completed_on or last_login."""
    return not (_OUTCOMES | _AFTERLIVES).isdisjoint(words(column))


def may_reveal(column: str) -> bool:
    """Whether a row could have become known at this date: not at a birth, a plan or its end."""
    return not is_birth(column) and (_PLANS | _AFTERLIVES).isdisjoint(words(column))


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


def _telling_words(table: str, column: str) -> set[str]:
    own = {"".join(words(table)) + filler for filler in _FILLERS}
    return set(words(column)) - _FILLERS - set(words(table)) - own
