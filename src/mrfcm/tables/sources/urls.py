"""A server's URL, split so that no part of a password or an option is ever taken for the host."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote

from mrfcm.errors import SettingError

KINDS = {"postgresql": "postgres", "postgres": "postgres", "mysql": "mysql", "mariadb": "mysql"}

_QUERY = re.compile(r"\?(?=[\w-]+=|$)")
_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:\[\]?#]*))(?::(\d{0,5}))?")
# A slash before the @ belongs to a password only where it cannot be the end of "host:port".
_LOGIN = re.compile(r"[^/]*|[^:/@]*:(?!\d*/)[^@]*", re.S)


@dataclass(frozen=True)
class Address:
    kind: str  # "postgres" or "mysql", which is also the name of its extra
    host: str  # several, for PostgreSQL, have commas between them, as have their ports
    port: str
    database: str
    user: str
    password: str = field(repr=False)
    options: Mapping[str, str] = field(repr=False)

    @property
    def secrets(self) -> list[str]:
        given = [value for name, value in self.options.items() if "passw" in name]
        return [each for each in (self.password, *given) if each]


def parse_url(text: str) -> Address:
    """Options are set apart first, so an @ among them is only a character.

    >>> parse_url("postgresql://db:5432/shop?application_name=ann@home").host
    'db'
    """
    scheme, _, rest = text.partition("://")
    kind = KINDS.get(scheme.partition("+")[0].lower())
    if kind is None:
        raise SettingError(
            "A URL must start with postgresql://, mysql://, mariadb:// or sqlite:///."
        )
    rest, *query = _QUERY.split(rest, maxsplit=1)
    login, _, rest = rest.rpartition("@")
    place, _, database = rest.partition("/")
    hosts = [found for each in place.split(",") if (found := _HOST.fullmatch(each))]
    pairs = [each.partition("=") for each in "".join(query).split("&") if each]
    is_clear = _LOGIN.fullmatch(login) and len(hosts) == place.count(",") + 1
    if not is_clear or not all(equals for _, equals, _ in pairs):
        raise SettingError(
            "The URL is not like postgresql://user:password@host:port/name. In a password or a "
            "name, write @ as %40, / as %2F and ? as %3F."
        )
    user, _, password = login.partition(":")
    options = {unquote(name): unquote(value) for name, _, value in pairs}
    ports = [each[3] or "" for each in hosts]
    return Address(
        kind,
        options.pop("host", ",".join(unquote(each[1] or each[2]) for each in hosts)),
        options.pop("port", ",".join(ports) if any(ports) else ""),
        options.pop("dbname", unquote(database)),
        options.pop("user", unquote(user)),
        options.pop("password", unquote(password)),
        options,
    )
