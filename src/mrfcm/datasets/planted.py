"""Generated tables whose answer is known: a shop, its customers, and what makes them act."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.cells.write import write_table
from mrfcm.errors import UnknownNameError, check_between, check_count
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Task
from mrfcm.tables.schema import load_schema
from mrfcm.tables.sources.files import SCHEMA_FILE

if TYPE_CHECKING:
    import pandas as pd

Columns = dict[str, Any]

TARGETS = {"binary": "churned", "multiclass": "plan", "regression": "risk"}
PLANS = np.array(["basic", "family", "premium"])
# What each standardised cause adds to the score. With three classes, each favours one of them.
EFFECTS = {"customers.age": 1.0, "orders.amount": -2.0, "tickets.topic": 1.5}
FIRST_DAY = np.datetime64("2024-01-01", "s")
DAY = np.timedelta64(1, "D")
REGIONS = 12


@dataclass(frozen=True, eq=False)
class Planted:
    """Related tables, and the truth behind their target."""

    frames: Mapping[str, "pd.DataFrame"]
    schema: Mapping[str, Any]
    effects: Mapping[str, float]  # the only columns that matter
    noise_tables: tuple[str, ...]  # those with nothing to say of the target
    scores: Floats  # without noise: a row a customer, and a column a class if there are three

    @cached_property
    def database(self) -> Database:
        return Database.open(self.frames, self.schema)

    def write(self, folder: str | os.PathLike[str]) -> Path:
        """Save as CSV files with a schema.toml, and give the folder."""
        for name, frame in self.frames.items():
            write_table(frame, Path(folder, f"{name}.csv"))
        load_schema(self.schema).write(Path(folder, SCHEMA_FILE))
        return Path(folder)


def make_planted(
    size: int = 400,
    task: Task = "binary",
    *,
    timed: bool = False,
    noise: float = 0.5,
    seed: int = 0,
) -> Planted:
    """Generate `size` customers with their regions, orders, tickets and visits.

    The score rises with age, falls with the mean amount of orders, and rises with the number of
    tickets about billing. `noise` is the spread of what is added to it at random. The target is
    `churned` (no or yes), `plan` (three classes) or `risk` (a number). If `timed`, only rows before
    a customer's `as_of` count, and tickets after it give the answer away to anything that looks.

    >>> make_planted(100).database.schema.target
    'customers.churned'
    """
    import pandas as pd

    check_count("size", size, 10)
    check_between("noise", noise, 0, 1e6)
    if task not in TARGETS:
        raise UnknownNameError.among("task", task, get_args(Task))
    random = np.random.default_rng(seed)
    tables = _tables(size, random)
    if timed:
        _add_times(tables, random)
    parts = _causes(tables) * list(EFFECTS.values())
    scores = parts if task == "multiclass" else parts.sum(axis=1, keepdims=True)
    noisy = scores + noise * random.standard_normal(scores.shape)
    tables["customers"][TARGETS[task]] = _labels(noisy, task)
    if timed:
        _add_hindsight(tables, np.flatnonzero(noisy[:, 0] > 0))
    frames = {name: pd.DataFrame(columns) for name, columns in tables.items()}
    return Planted(frames, _schema(task, timed), dict(EFFECTS), ("regions", "visits"), scores)


def _tables(size: int, random: np.random.Generator) -> dict[str, Columns]:
    def owners(mean: float) -> Ints:
        ids: Ints = np.repeat(np.arange(size) + 1, random.poisson(mean, size))
        random.shuffle(ids)
        return ids

    buyers, callers, visitors = owners(6), owners(4), owners(5)
    habits = random.normal(4, 0.4, size)[buyers - 1]
    return {
        "customers": {
            "customer_id": np.arange(size) + 1,
            "region_id": random.integers(REGIONS, size=size) + 1,
            "age": random.integers(18, 80, size),
            "height": random.normal(170, 9, size).round(1),
        },
        "regions": {
            "region_id": np.arange(REGIONS) + 1,
            "rainfall": random.uniform(400, 1200, REGIONS).round(),
        },
        "orders": {
            "order_id": np.arange(len(buyers)) + 1,
            "customer_id": buyers,
            "amount": random.lognormal(habits, 0.2).round(2),
            "channel": random.choice(["app", "shop", "web"], len(buyers)),
        },
        "tickets": {
            "customer_id": callers,
            "topic": random.choice(["billing", "delivery", "returns"], len(callers)),
            "minutes": random.exponential(12, len(callers)).round(1),
        },
        "visits": {
            "customer_id": visitors,
            "page": random.choice(["help", "home", "offers", "search"], len(visitors)),
            "seconds": random.exponential(40, len(visitors)).round(1),
        },
    }


def _add_times(tables: dict[str, Columns], random: np.random.Generator) -> None:
    """Five rows in six fall in the year before their customer's cut-off, and the rest after it."""
    customers = tables["customers"]
    customers["as_of"] = FIRST_DAY + DAY * random.integers(365, size=len(customers["age"]))
    for name in "orders", "tickets", "visits":
        cutoffs = customers["as_of"][tables[name]["customer_id"] - 1]
        tables[name]["date"] = cutoffs + DAY * random.integers(-365, 73, len(cutoffs))


def _add_hindsight(tables: dict[str, Columns], customers: Ints) -> None:
    late = {
        "customer_id": customers + 1,
        "topic": np.full(len(customers), "leaving"),
        "minutes": np.full(len(customers), 30.0),
        "date": tables["customers"]["as_of"][customers] + DAY,
    }
    tables["tickets"] = {
        name: np.r_[cells, late[name]] for name, cells in tables["tickets"].items()
    }


def _causes(tables: dict[str, Columns]) -> Floats:
    """A standardised column for each of `EFFECTS`. No orders count as average ones."""
    customers, orders, tickets = tables["customers"], tables["orders"], tables["tickets"]

    def total(table: Columns, values: Floats | Bools | float) -> Floats:
        owners = table["customer_id"] - 1
        known = table["date"] < customers["as_of"][owners] if "date" in table else owners >= 0
        return np.bincount(owners, known * values, len(customers["age"])).astype(float)

    above_average = total(orders, orders["amount"] - orders["amount"].mean())
    amounts = above_average / np.maximum(total(orders, 1.0), 1)
    causes = np.column_stack(
        [customers["age"], amounts, total(tickets, tickets["topic"] == "billing")]
    )
    standard: Floats = (causes - causes.mean(axis=0)) / causes.std(axis=0)
    return standard


def _labels(scores: Floats, task: Task) -> Any:
    if task == "multiclass":
        return PLANS[scores.argmax(axis=1)]
    return np.where(scores[:, 0] > 0, "yes", "no") if task == "binary" else scores[:, 0].round(3)


def _schema(task: Task, timed: bool) -> dict[str, Any]:
    def table(key: str | list[str], time: str | bool, *parents: str) -> dict[str, Any]:
        keys = [{"from": f"{each}_id", "to": f"{each}s.{each}_id"} for each in parents]
        return {"primary_key": key, "time": timed and time, "foreign_keys": keys}

    return {
        "target": f"customers.{TARGETS[task]}",
        "task": task,
        "tables": {
            "customers": table("customer_id", "as_of", "region"),
            "regions": table("region_id", False),
            "orders": table("order_id", "date", "customer"),
            "tickets": table([], "date", "customer"),
            "visits": table([], "date", "customer"),
        },
    }
