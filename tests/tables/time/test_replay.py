"""A database that changes is dumped at a cut-off and at the end. Inputs must not tell which."""

import re

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

import mrfcm
from mrfcm.dimensions.bags import by_blocks, collect_bags
from mrfcm.dimensions.candidates import propose
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.paths import find_dimensions
from mrfcm.dimensions.pooling import Pooler
from mrfcm.tables.time.cutoffs import with_cutoffs

CUSTOMERS, CUTOFFS, END = 400, (300, 450), 700
TIMES = {"questions": "cutoff", "orders": "order_date", "invoices": "created_at"}
TIMES |= {"plans": "valid_from"}
HONEST = {"customers": ["segment", "height"], "orders": ["amount"], "invoices": ["fee"]}


def day(numbers):
    return pd.Timestamp("2023-01-01") + pd.to_timedelta(np.floor(np.asarray(numbers, float)), "D")


def dump(seed, now):
    """The tables as they stand when day `now` begins. One seed always gives one history."""
    random, size = np.random.default_rng(seed), CUSTOMERS
    joined, segment = random.integers(250, size=size), random.choice(["home", "trade"], size)
    left = joined + 30 + random.exponential(np.where(segment == "home", 300, 700))
    stay = np.minimum(left, END) - joined

    def events(gap):
        owner = np.arange(size).repeat(random.poisson(stay / gap) + 1)
        return owner, np.floor(joined[owner] + random.random(len(owner)) * stay[owner])

    def once_past(times):
        return day(np.where(times < now, times, np.nan))

    buyer, placed = events(random.integers(25, 60))
    shipped = placed + random.integers(1, random.integers(20, 80), len(buyer))
    orders = pd.DataFrame({"customer_id": buyer, "order_date": day(placed)})
    orders["amount"] = random.lognormal(4, 0.5, len(buyer)).round(2)
    orders["promised_date"] = day(placed + random.integers(5, 30, len(buyer)))
    orders["shipped_date"] = once_past(shipped)
    orders["freight"] = np.where(shipped < now, random.gamma(2, 5, len(buyer)).round(2), 0)
    orders["stage"] = np.where(shipped < now, random.choice(["sent", "lost"], len(buyer)), "open")
    orders = orders[placed < now]

    payer, made = events(70)
    edited, deleted = (
        np.where(
            random.random(len(payer)) < 0.2, made + random.integers(1, 400, len(payer)), np.inf
        )
        for _ in range(2)
    )
    invoices = pd.DataFrame({"customer_id": payer, "created_at": day(made)})
    invoices["fee"] = random.gamma(3, 9, len(payer)).round(2)
    invoices["updated_at"] = day(np.where(edited < now, edited, made))
    invoices["state"] = np.where(edited < now, "disputed", "ok")
    invoices["deleted_at"], invoices["is_deleted"] = once_past(deleted), deleted < now

    holder, begun = events(200)
    order = np.lexsort((begun, holder))
    holder, begun = holder[order], begun[order]
    replaced = np.where(np.roll(holder, -1) == holder, np.roll(begun, -1), np.inf)
    plans = pd.DataFrame({"customer_id": holder, "valid_from": day(begun)})
    plans["valid_to"], plans["is_current"] = once_past(replaced), replaced >= now
    plans["price"] = random.choice([9.5, 19.5, 49.5], len(holder))

    bought = orders.groupby("customer_id")
    customers = pd.DataFrame({"customer_id": range(size), "signup_date": day(joined)})
    customers["segment"], customers["height"] = segment, random.normal(170, 9, size).round(1)
    customers["last_order_date"] = bought.order_date.max()
    customers["n_orders"] = bought.size().reindex(range(size), fill_value=0)
    customers["points"] = (bought.amount.sum() // 10).reindex(range(size), fill_value=0)
    customers["last_amount"] = orders.sort_values("order_date").groupby("customer_id").amount.last()
    customers["is_active"] = left >= now
    last_seen = np.minimum(left, now - 1) - random.integers(20, size=size)
    customers["last_login"] = day(np.maximum(last_seen, joined))

    asked = pd.DataFrame({"customer_id": np.tile(np.arange(size), len(CUTOFFS))})
    asked["cutoff"] = day(np.repeat(CUTOFFS, size))
    asked["gone"] = (left[asked.customer_id] < np.repeat(CUTOFFS, size) + 90) * 1
    return {
        "questions": asked,
        "customers": customers,
        "orders": orders,
        "invoices": invoices[made < now],
        "plans": plans[begun < now],
    }


def settled(frames, name):
    """Answer each question truthfully. `name` gives a table's column as it is called."""
    key = [{"from": "customer_id", "to": "customers.customer_id"}]
    tables = {table: {"foreign_keys": key} for table in TIMES}
    db = mrfcm.Database.open(frames, {"target": "questions.gone", "tables": tables})
    answers = []
    while True:
        try:
            return with_cutoffs(db, answers)
        except mrfcm.InputError as question:
            table = re.search(r'time="(\w+)\.', str(question))[1]
            answer = f"{table}.{name(table, TIMES[table])}"
            assert answer not in answers
            answers.append(answer)


def differing(now, then, rows):
    """The fields of each family of measures, of all that a learner may choose, that differs."""
    graphs = Graph.of(now), Graph.of(then)
    for dimension in find_dimensions(now).kept:
        for family in propose(Pooler(collect_bags(graphs[0], dimension, rows))):
            one, other = (by_blocks(g, dimension, rows, 1, Pooler.of([family])) for g in graphs)
            if not np.allclose(one, other, 1e-4, 1e-4, equal_nan=True):
                yield from (field.column for field in family.fields or [dimension.table])


@pytest.mark.parametrize("is_renamed", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_every_input_is_the_same_from_a_dump_made_at_the_cut_off(seed, is_renamed):
    cutoff, last = CUTOFFS[seed % 2], dump(seed, END)

    def name(table, column):
        is_kept = not is_renamed or column in ("customer_id", "gone")
        return column if is_kept else f"c{list(last[table]).index(column)}"

    def renamed(frames):
        return {t: f.rename(columns={c: name(t, c) for c in f}) for t, f in frames.items()}

    now = settled(renamed(last), name)
    then = mrfcm.Database.open(renamed(dump(seed, cutoff)), now.schema)
    rows = np.flatnonzero(last["questions"].cutoff == day([cutoff])[0])[:120]
    assert not set(differing(now, then, rows))
    for table, columns in HONEST.items():
        known = now.schema.tables[table].known
        assert is_renamed or known.keys().isdisjoint(columns)
    assert is_renamed or now.schema.tables["orders"].known["promised_date"] is True


def test_a_replay_notices_what_is_wrongly_stated_to_be_known():
    schema = settled(dump(0, END), lambda _, column: column).schema
    for table, column in ("customers", "n_orders"), ("orders", "freight"):
        known = schema.tables[table].known | {column: True}
        schema = schema.with_table(table, replace(schema.tables[table], known=known))
    now, then = (mrfcm.Database.open(dump(0, each), schema) for each in (END, CUTOFFS[0]))
    assert {"n_orders", "freight"} <= set(differing(now, then, np.arange(120)))
