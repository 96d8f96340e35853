"""MySQL's and MariaDB's options, catalog and types."""

import re
import ssl
from collections import defaultdict
from collections.abc import Mapping
from itertools import groupby
from typing import Any

from mrfcm.errors import SettingError, UnknownNameError
from mrfcm.tables.schema import Names
from mrfcm.tables.sources.catalog import Entry, Reference
from mrfcm.tables.sources.spool import Spool, Spooled
from mrfcm.tables.sources.sql import CONNECT_SECONDS, qualified, quoted, spooled_rows
from mrfcm.tables.sources.urls import Address

_BULKY = re.compile(r".*blob|.*binary|json|geometry.*|(multi)?(point|linestring|polygon)")
_TEXTS = (
    "charset",
    "collation",
    "unix_socket",
    "read_default_file",
    "read_default_group",
    "bind_address",
    "program_name",
    "init_command",
)
_NUMBERS = ("connect_timeout", "read_timeout", "write_timeout", "max_allowed_packet")
_TLS_FILES = ("ssl_ca", "ssl_capath", "ssl_cert", "ssl_key", "ssl_key_password", "ssl_cipher")
_TLS_SWITCHES = (
    "ssl",
    "ssl_disabled",
    "ssl_verify_cert",
    "ssl_verify_identity",
    "ssl_check_hostname",
)
_TLS_MODES = {
    "disabled": {"ssl_disabled": "1"},
    "preferred": {},
    "required": {"ssl": "1"},
    "verify_ca": {"ssl_verify_cert": "1", "ssl_verify_identity": "0"},
    "verify_identity": {"ssl_verify_identity": "1"},
}
_TRUTHS = dict.fromkeys(("1", "true", "yes", "on"), True)
_TRUTHS |= dict.fromkeys(("0", "false", "no", "off"), False)

# SHOW CREATE, which would say it all at once, is closed to a user who may only SELECT from a view.
_KEYS = """
SELECT table_schema, table_name, constraint_name, column_name,
    referenced_table_schema, referenced_table_name, referenced_column_name
FROM information_schema.key_column_usage
WHERE constraint_name = 'PRIMARY' OR referenced_table_name IS NOT NULL
ORDER BY BINARY table_schema, BINARY table_name, constraint_name, ordinal_position"""
_TABLES = """
SELECT table_name, table_type LIKE '%%VIEW' FROM information_schema.tables
WHERE table_schema = %s AND table_type <> 'SEQUENCE'"""
_COLUMNS = """
SELECT table_name, column_name, data_type FROM information_schema.columns
WHERE table_schema = %s AND privileges LIKE '%%select%%' ORDER BY ordinal_position"""


def connection_settings(address: Address) -> dict[str, Any]:
    """What PyMySQL is given. An option may be spelled ssl-ca, as for MySQL's own client."""
    if not address.database:
        raise SettingError("The URL names no database. End it in /name.")
    given = {name.replace("-", "_").lower(): value for name, value in address.options.items()}
    mode = given.pop("ssl_mode", given.pop("sslmode", "preferred")).lower()
    if mode not in _TLS_MODES:
        raise UnknownNameError.among("ssl-mode", mode, _TLS_MODES, "the URL")
    given = _TLS_MODES[mode] | given
    known = (*_TEXTS, *_NUMBERS, *_TLS_FILES, *_TLS_SWITCHES, "ssl_mode")
    for name in given.keys() - known:
        raise UnknownNameError.among("option", name, known, "the URL")
    try:
        numbers = {name: int(given[name]) for name in _NUMBERS if name in given}
        switches = {name: _TRUTHS[given[name].lower()] for name in _TLS_SWITCHES if name in given}
        port = int(address.port or 0)
        if min(numbers.values(), default=1) < 1:
            raise ValueError
    except (ValueError, KeyError):
        raise SettingError(
            "In the URL, a port or a timeout is a number above 0, and a switch is true or false."
        ) from None
    return {
        "host": address.host or None,
        "port": port,
        "database": address.database,
        "user": address.user or None,
        "password": address.password.encode(),  # As text, it would be sent in Latin-1.
        "connect_timeout": CONNECT_SECONDS,
        **{name: given[name] for name in _TEXTS if name in given},
        **numbers,
        **_tls(given, switches),
    }


def _tls(given: Mapping[str, str], switches: Mapping[str, bool]) -> dict[str, Any]:
    """Whoever names an authority has the server checked against it, unless they say otherwise."""
    if switches.get("ssl_disabled") or switches.get("ssl") is False:
        return {"ssl_disabled": True}
    if not any(switches.values()) and given.keys().isdisjoint(_TLS_FILES):
        return {}
    is_checked = switches.get("ssl_verify_cert", "ssl_ca" in given or "ssl_capath" in given)
    by_name = switches.get("ssl_verify_identity", switches.get("ssl_check_hostname", is_checked))
    try:
        context = ssl.create_default_context(
            cafile=given.get("ssl_ca"), capath=given.get("ssl_capath")
        )
        if "ssl_cert" in given:
            key = given.get("ssl_key"), given.get("ssl_key_password")
            context.load_cert_chain(given["ssl_cert"], *key)
        if "ssl_cipher" in given:
            context.set_ciphers(given["ssl_cipher"])
    except OSError as error:
        raise SettingError(f"Cannot use the URL's ssl_ca, ssl_cert or ssl_key: {error}") from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # which MySQL's own certificates fail
    context.check_hostname = by_name
    context.verify_mode = ssl.CERT_REQUIRED if is_checked or by_name else ssl.CERT_NONE
    return {"ssl": context}


class MySql:
    DRIVER = "pymysql"
    AS_BYTES = "CAST({} AS BINARY)"

    def __init__(self, address: Address) -> None:
        import pymysql
        from pymysql.charset import charset_by_name

        if not charset_by_name(charset := address.options.get("charset", "utf8mb4")):
            raise SettingError(f"The URL's charset {charset!r} is unknown. Leave it out.")
        self.connection = pymysql.connect(**connection_settings(address))
        self._types: dict[str, dict[str, str]] = defaultdict(dict)

    def rows(self, query: str, *values: str) -> list[Any]:
        with self.connection.cursor() as cursor:
            cursor.execute(query, values or None)
            return list(cursor.fetchall())

    def begin(self) -> dict[str, Entry]:
        """Take the snapshot, and describe its tables and those of databases linked to it."""
        self.rows("SET time_zone = '+00:00', sql_mode = 'ANSI_QUOTES'")
        self.rows("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        self.rows("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
        ((own,),) = self.rows("SELECT database()")

        def name_of(home: str, table: str) -> str:
            return table if home == own else f"{home}.{table}"

        homes, keys, links = {own}, {}, defaultdict(list)
        for (home, table, _), parts in groupby(self.rows(_KEYS), lambda part: part[:3]):
            *_, columns, far_homes, parents, to = zip(*parts, strict=True)
            if parents[0] is None:
                keys[home, table] = columns
            else:
                links[home, table].append(Reference(columns, name_of(far_homes[0], parents[0]), to))
                homes |= {home, far_homes[0]} if own in (home, far_homes[0]) else set()
        catalog = {}
        for home in sorted(homes):
            for table, column, kind in self.rows(_COLUMNS, home):
                self._types[name_of(home, table)][column] = kind.lower()
            for table, is_view in self.rows(_TABLES, home):
                types, key = self._types[name_of(home, table)], keys.get((home, table), ())
                catalog[name_of(home, table)] = Entry(
                    qualified(home, table),
                    tuple(types),
                    key if set(key) <= set(types) else (),
                    links[home, table],
                    bool(is_view),
                    bulky=tuple(c for c, kind in types.items() if _BULKY.fullmatch(kind)),
                    is_elsewhere=home != own,
                )
        return catalog

    def fetch(self, spool: Spool, name: str, columns: Names, rest: str) -> Spooled:
        from pymysql.cursors import SSCursor

        selected = ", ".join(quoted(c) + " + 0" * (self._types[name][c] == "bit") for c in columns)
        with self.connection.cursor(SSCursor) as cursor:
            cursor.execute(f"SELECT {selected} {rest}")
            try:
                return spooled_rows(spool, cursor, columns)
            finally:  # If it stopped early, the driver would read the rest before it closes.
                cursor._result.unbuffered_active = False
