"""One database gives the same predictions in whichever form it is written, or is refused."""

import contextlib
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pytest

import mrfcm
from mrfcm import InputError


def shop(size=160):
    random = np.random.default_rng(0)
    customers = pd.DataFrame(
        {
            "customer_id": range(1, size + 1),
            "as_of": pd.Timestamp("2023-06-01")
            + pd.to_timedelta(random.integers(40, size=size), "D"),
            "plan": random.choice(["basic plan", "premium plan"], size),
            "vip": random.random(size) < 0.5,
            "zip": random.choice(["01234", "04567", "75001"], size),
            "weight": random.normal(80, 12, size).round(1),
        }
    )
    buyer, wealth = random.integers(size, size=6 * size), random.normal(size=size)
    orders = pd.DataFrame(
        {
            "order_id": range(1, len(buyer) + 1),
            "customer_id": buyer + 1,
            "date": pd.Timestamp("2023-01-01")
            + pd.to_timedelta(random.integers(200, size=len(buyer)), "D"),
            "amount": (1500 + 300 * wealth[buyer] + random.normal(0, 50, len(buyer))).round(2),
        }
    )
    customers["spend"] = (
        2 * (customers.plan == "premium plan") + 2 * customers.vip + 2 * (customers.zip == "01234")
    ) + (customers.weight / 12 + wealth + random.normal(0, 0.1, size))
    return {"customers": customers, "orders": orders}


def written(style):
    return lambda dates: dates.dt.strftime(style)


DATES = [
    *map(written, ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d-%b-%y", "%Y%m%d", "%d%m%Y"]),
    lambda dates: (dates - pd.Timestamp("1899-12-30")).dt.days,
    lambda dates: (dates - pd.Timestamp(0)).dt.total_seconds().astype(int),
    lambda dates: (dates - pd.Timestamp(0)).dt.total_seconds().astype(int) * 1000,
]
SPELLINGS = {
    "as_of": DATES,
    "date": DATES,
    "plan": [
        lambda c: c.str.title(),
        lambda c: c.str.upper().str.replace(" ", "_"),
        pd.Categorical,
    ],
    "vip": [
        lambda c, pair=pair: np.where(c, *pair)
        for pair in [(1, 0), (1.0, 0.0), ("t", "f"), ("Yes", "No"), ("TRUE", "FALSE")]
    ],
    "zip": [lambda c: c.astype(int), lambda c: c.astype(float)],
    "weight": [lambda c: c.map("{} kg".format), lambda c: c.map("{}kg".format)],
    "amount": [
        lambda c: c.map("${:,.2f}".format),
        lambda c: c.map("{:.2f}".format).str.replace(".", ","),
    ],
}


def respelled(tables, random):
    def spelled(cells):
        ways = [lambda same: same, *SPELLINGS.get(cells.name, [])]
        return ways[random.integers(len(ways))](cells)

    return {n: pd.DataFrame({c: spelled(t[c]) for c in t}) for n, t in tables.items()}


def frames(tables, folder):
    return tables


def csv(tables, folder, **options):
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False, **options)
    return folder


def european_csv(tables, folder):
    return csv(tables, folder, sep=";", decimal=",", encoding="utf-16")


def parquet(tables, folder):
    for name, table in tables.items():
        table.to_parquet(folder / f"{name}.parquet")
    return folder


def workbook(tables, folder):
    with pd.ExcelWriter(folder / "shop.xlsx", engine="xlsxwriter") as book:
        for name, table in tables.items():
            table.to_excel(book, sheet_name=name, index=False)
    return folder / "shop.xlsx"


def sqlite(tables, folder):
    with contextlib.closing(sqlite3.connect(folder / "shop.sqlite")) as connection:
        for name, table in tables.items():
            table.to_sql(name, connection, index=False)
    return folder / "shop.sqlite"


def duck(tables, folder):
    with duckdb.connect(folder / "shop.duckdb") as connection:
        for name, table in tables.items():
            connection.from_df(table).create(name)
    return folder / "shop.duckdb"


FORMS = [frames, csv, european_csv, parquet, workbook, sqlite, duck]


@pytest.mark.parametrize("seed", range(len(FORMS)))
def test_any_form_scores_as_any_other_or_names_the_column(seed, tmp_path_factory):
    random, tables = np.random.default_rng(seed), shop()
    trained = FORMS[seed](respelled(tables, random), tmp_path_factory.mktemp("trained"))
    model = mrfcm.fit(trained, "customers.spend")
    expected = model.predict(trained).prediction.to_numpy()
    assert np.corrcoef(expected, tables["customers"].spend)[0, 1] > 0.95
    scored, refusals = 0, []
    for form in (FORMS * 2)[seed + 1 : seed + 5]:
        batch = form(respelled(tables, random), tmp_path_factory.mktemp("batch"))
        try:
            found = model.predict(batch).prediction.to_numpy()
        except InputError as refusal:
            assert any(f"{n}.{c}" in str(refusal) for n in tables for c in SPELLINGS), refusal
            refusals.append(str(refusal)[:110])
        else:
            assert found == pytest.approx(expected, abs=1e-6)
            scored += 1
    assert scored, refusals


@pytest.fixture(scope="module")
def fitted():
    tables = shop(400)
    customers = tables["customers"]
    trained = customers.assign(
        weight=customers.weight.map("{} kg".format), as_of=customers.as_of.dt.strftime("%d/%m/%Y")
    )
    model = mrfcm.fit({**tables, "customers": trained}, "customers.spend")
    return tables, model, model.predict(tables).prediction.to_numpy()


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_overlapping_exports_and_other_spellings_change_nothing(fitted, memory, tmp_path):
    tables, model, expected = fitted
    customers, orders = tables.values()
    batch = {
        "customers": customers.assign(plan=customers.plan.str.upper(), vip=customers.vip * 1),
        "orders": pd.concat([orders, *[orders[orders.date > "2023-02-01"]] * 8]),
    }
    db = mrfcm.Database.open(csv(batch, tmp_path), model.schema, memory=memory)
    assert db.is_whole == (memory is None)
    assert model.predict(db).prediction.to_numpy() == pytest.approx(expected, abs=1e-5)
    batch["orders"].iloc[-1, -1] += 1
    with pytest.raises(InputError, match=r"orders\.order_id"):
        model.predict(csv(batch, tmp_path), memory=memory)


@pytest.mark.parametrize(
    ("column", "cells", "message"),
    [
        ("weight", "176 lb", "weight is in lb, but was in kg"),
        ("plan", [1, 2] * 200, "plan holds values such as '1', '2', and none that the model"),
        ("as_of", 17, "as_of, data row 1: '17' is not a date"),
    ],
)
def test_what_is_plainly_different_is_refused(fitted, column, cells, message):
    tables, model, _ = fitted
    with pytest.raises(InputError, match=message):
        model.predict({**tables, "customers": tables["customers"].assign(**{column: cells})})


def test_an_open_date_is_not_read_against_the_order_that_the_batch_shows(fitted, tmp_path):
    tables, model, _ = fitted
    customers, orders = tables.values()
    expected = model.predict({**tables, "customers": customers.assign(as_of="2023-06-01")})
    batch = {
        "customers": customers.assign(as_of="06/01/2023"),
        "orders": orders.assign(date=orders.date.dt.strftime("%m/%d/%Y")),
    }
    with pytest.raises(InputError, match=r"customers\.as_of was written as dmy, but orders\.date"):
        model.predict(csv(batch, tmp_path))
    (tmp_path / "schema.toml").write_text('date_format = "mdy"')
    for source in tmp_path, mrfcm.Database.open(tmp_path):
        assert model.predict(source).prediction.tolist() == pytest.approx(expected.prediction)


def test_a_third_value_lies_between_the_two_that_training_saw(fitted):
    tables, model, _ = fitted
    basic, premium, trial = (
        model.predict({**tables, "customers": tables["customers"].assign(plan=plan)}).prediction
        for plan in ("basic plan", "premium plan", "trial")
    )
    assert (premium - basic).mean() > 1.5
    assert trial.tolist() == pytest.approx((basic + premium) / 2, abs=0.05)


def test_a_missing_table_is_reported_with_the_names_that_are_needed(fitted, tmp_path):
    tables, model, _ = fitted
    with pytest.raises(InputError, match="as the schema does: customers, orders"):
        model.predict(csv({f"new{name}": table for name, table in tables.items()}, tmp_path))
