"""By parsing alone: nothing here connects."""

import pytest
from psycopg.conninfo import conninfo_to_dict

from mrfcm import InputError
from mrfcm.tables.sources.urls import parse_url


@pytest.mark.parametrize(
    "rest",
    [
        "db.invalid:5432/shop?application_name=ann@other.invalid",
        "ann:pw@db.invalid/shop?application_name=a@b:1/c&sslmode=require",
        "ann%40corp:p%40+%2F@[::1]:6000/my%20shop",
        "db.invalid/shop?user=ann@corp&password=a+b@c",
        "a.invalid:1,b.invalid:2/shop",
        "%2Ftmp%2Fnowhere/shop",
        "ann:p?w#@db.invalid/shop",
    ],
)
def test_a_url_is_split_as_the_driver_splits_it(rest):
    found = parse_url(f"postgresql://{rest}")
    ours = {"host": found.host, "port": found.port, "dbname": found.database, **found.options}
    ours |= {"user": found.user, "password": found.password}
    assert {k: v for k, v in ours.items() if v} == conninfo_to_dict(f"postgresql://{rest}")


@pytest.mark.parametrize("password", ["a@b", "a/b", "ab:c"])
def test_a_password_that_can_mean_nothing_else_needs_no_escapes(password):
    found = parse_url(f"mariadb+pymysql://ann:{password}@db.invalid/shop")
    assert (found.password, found.host) == (password, "db.invalid")


@pytest.mark.parametrize("rest", ["db:5432/a@b", "ann:pw@db/a@b", "db/a@b", "ann:pw?a=b@db/shop"])
def test_a_url_with_two_possible_hosts_is_refused(rest):
    with pytest.raises(InputError, match="%40"):
        parse_url(f"postgresql://{rest}")
