import json
import re
import tomllib

import pytest


@pytest.fixture
def folder(shop, tmp_path):
    shop["orders"].loc[:2, "customer_id"] = 99
    for name, frame in shop.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    return tmp_path


def test_it_shows_roles_links_orphans_and_dimensions(cli, folder, shop):
    run = cli("inspect", folder, "--target", "customers.left", "--ignore", "customers.member")
    lines = {re.sub(" +", " ", line).strip() for line in run.out.splitlines()}
    empty = shop["orders"].customer_id.isna().sum()
    assert run.status == 0
    assert {"orders: 90 rows", "order_id primary key", "member ignored"} <= lines
    assert f"orders.customer_id customers.customer_id 90 {empty} 3" in lines
    assert "orders customers > orders" in lines


def test_the_written_schema_is_the_printed_one_and_is_read_again(cli, folder):
    path = folder / "schema.toml"
    run = cli("inspect", folder, "--target", "customers.left", "--json", "--write", path)
    printed = json.loads(run.out)
    assert (
        printed
        == tomllib.loads(path.read_text())
        == json.loads(cli("inspect", folder, "--json").out)
    )
    assert printed["tables"]["orders"]["primary_key"] == "order_id"
    assert printed["tables"]["orders"]["foreign_keys"] == [
        {"from": "customer_id", "to": "customers.customer_id"}
    ]


def test_a_damaged_schema_is_one_line_and_status_2(cli, folder):
    (folder / "schema.toml").write_text("target = customers.left")
    run = cli("inspect", folder)
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    assert "line 1" in run.err
