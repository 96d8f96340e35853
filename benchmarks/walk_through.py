"""Run the commands of docs/churn.md on one file of orders, each with a cap on its memory.

The default size takes a few minutes. The figures in docs/large-data.md come from

    python -m benchmarks.walk_through 100
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import duckdb

from benchmarks.large import run
from mrfcm.memory import VARIABLE, Memory

DAYS = 730
DRAWS_AN_ORDER = 4  # About a third of the draws fall while their customer is one.
AT = "2025-01-01"


def write_orders(path: Path, orders: int, customers: int) -> str:
    """The walk-through's shop, with text keys and in no order. Give one customer's key."""

    def uniform(of: str, salt: int) -> str:
        return f"((hash(hash({of}) + {salt}) % 1000000 + 0.5) / 1e6)"

    lateness = f"(1 - pow({uniform('who', 1)}, 1 / 3))"
    joined = f"(600 * {uniform('who', 2)})"
    stays = f"(30 - 900 * exp(-4 * {lateness}) * ln({uniform('who', 3)}))"
    query = f"""
        SELECT 'C-' || hex(hash(who)) AS customer_id, DATE '2023-01-01' + day AS order_date,
            round(exp(3 + 2 * {uniform("i", 4)}), 2) AS amount,
            CASE WHEN {uniform("i", 5)} < {lateness} THEN 'late' ELSE 'on time' END AS delivery
        FROM (
            SELECT i, hash(i) % {customers} AS who, floor({DAYS} * {uniform("i", 6)})::INT AS day
            FROM range({DRAWS_AN_ORDER * orders}) t(i)
        )
        WHERE day - {joined} BETWEEN 0 AND {stays} LIMIT {orders}"""
    duckdb.sql("SET enable_progress_bar = false")
    duckdb.sql(f"COPY ({query}) TO '{path}'")
    return duckdb.sql(f"SELECT customer_id FROM '{path}' LIMIT 1").fetchall()[0][0]


def commands(orders: str, customer: str) -> list[str]:
    one = f"churn.json {orders} --id {customer} --at {AT}"
    return [
        f"label {orders} --entity customer_id --none-within 90d --active-within 180d --out churn",
        "fit churn --until 2024-06-01 --evaluate --folds 3 --out churn.json",
        "report churn.json churn --out churn.html",
        "backtest churn.json churn --out backtest.html",
        f"sql churn.json --dialect postgres --at {AT} --out churn.sql",
        f"predict churn.json {orders} --at {AT} --threshold 0.4 --reasons 2 --out at-risk.csv",
        f"explain {one}",
        f"what-if {one} --set delivery=late",
    ]


def walk_through(size: int, orders_each: int, suffix: str, cap: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        os.chdir(name)
        os.environ[VARIABLE] = cap
        orders, scratch = Path(f"orders.{suffix}"), Path("scratch").absolute()
        customer = write_orders(orders, size, size // orders_each)
        scratch.mkdir()
        print("| command | seconds | CPU seconds | peak memory, GB | temporary disk, GB |")
        print("|---|---|---|---|---|")
        for command in commands(orders.name, customer):
            cost = run(scratch, None, "-m", "mrfcm", *command.split())
            print(
                f"| `{command.split()[0]}` | {cost.seconds:.0f} | {cost.cpu:.0f} | "
                f"{cost.peak / 1e9:.2f} | {cost.disk / 1e9:.1f} |",
                flush=True,
            )
            if cost.peak > Memory.of(cap).total:
                sys.exit(f"mrfcm {command} took more than {cap}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("millions", type=float, nargs="?", default=20)
    parser.add_argument("--orders-each", type=int, default=20, help="for a customer, on average")
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--cap", default="4GB")
    options = parser.parse_args()
    walk_through(int(options.millions * 1e6), options.orders_each, options.format, options.cap)
