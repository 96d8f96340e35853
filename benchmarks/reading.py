"""Opening a large CSV file, against DuckDB's own read of it; and opening data frames."""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from mrfcm import Database

BYTES_A_ROW = 69
ROWS_A_CUSTOMER = 50


def write_files(folder: Path, rows: int) -> None:
    """Write customers, and orders with keys, a time, numbers (some missing) and categories."""
    customers = rows // ROWS_A_CUSTOMER
    queries = {
        "customers": f"SELECT i AS customer_id, i % 2 AS churned FROM range({customers}) t(i)",
        "orders": f"""
            SELECT i AS order_id, hash(i, 1) % {customers} AS customer_id,
                TIMESTAMP '2020-01-01' + to_seconds((hash(i, 2) % 100000000)::BIGINT) AS placed,
                (hash(i, 3) % 100000) / 100 AS total, hash(i, 4) % 20 AS quantity,
                CASE WHEN hash(i, 5) % 10 > 0 THEN (hash(i, 6) % 10000) / 10000 END AS discount,
                ['web', 'shop', 'telephone'][(1 + hash(i, 7) % 3)::INT] AS channel,
                'product ' || hash(i, 8) % 5000 AS product
            FROM range({rows}) t(i)""",
    }
    for name, query in queries.items():
        duckdb.sql(query).write_csv(str(folder / f"{name}.csv"))


def duckdb_read(path: Path) -> None:
    with duckdb.connect() as connection:
        connection.execute("CREATE TABLE t AS FROM read_csv(?)", [str(path)])


def make_frames(rows: int) -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(0)
    size = max(rows // ROWS_A_CUSTOMER, 1)
    customers = {"customer_id": np.arange(size), "age": rng.integers(18, 90, size)}
    orders = {
        "customer_id": rng.integers(size, size=rows),
        "placed": pd.to_datetime(rng.integers(10**8, size=rows), unit="s"),
        "total": rng.random(rows),
        "channel": pd.array(["web", "shop", "telephone"]).take(rng.integers(3, size=rows)),
    }
    customers["churned"] = np.arange(size) % 2
    return {"customers": pd.DataFrame(customers), "orders": pd.DataFrame(orders)}


def seconds(work: Callable[[], object], repeats: int) -> tuple[float, float]:
    """Give the least wall time and the least CPU time."""
    runs = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        runs.append((time.perf_counter() - wall, time.process_time() - cpu))
    return min(wall for wall, _ in runs), min(cpu for _, cpu in runs)


def compare_files(gigabytes: float) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_files(folder, int(gigabytes * 1e9 / BYTES_A_ROW))
        size = (folder / "orders.csv").stat().st_size / 1e9
        works: dict[str, Callable[[], object]] = {
            "DuckDB's read_csv into a table": lambda: duckdb_read(folder / "orders.csv"),
            "Database.open": lambda: Database.open(folder),
            "and keys, roles and arrays": lambda: Database.open(folder).checked(),
        }
        times = {label: seconds(work, 2) for label, work in works.items()}
    base_wall, base_cpu = next(iter(times.values()))
    print(
        f"| {size:.2f} GB of CSV | seconds | ratio | CPU seconds | ratio |\n|---|---|---|---|---|"
    )
    for label, (wall, cpu) in times.items():
        print(
            f"| {label} | {wall:.2f} | {wall / base_wall:.2f} | {cpu:.2f} | {cpu / base_cpu:.2f} |"
        )


def compare_frames() -> None:
    print("\n| rows in frames | ms, all inferred | ms, by a saved schema |\n|---|---|---|")
    schema = Database.open(make_frames(5000), target="customers.churned").schema
    for rows, repeats in ((10, 50), (5000, 20), (20_000_000, 1)):
        frames = make_frames(rows)
        walls = [
            seconds(
                lambda f=frames, s=s: Database.open(f, s, target=schema.target).checked(), repeats
            )
            for s in (None, schema)
        ]
        print(f"| {rows:,} |", " | ".join(f"{wall * 1000:,.1f}" for wall, _ in walls), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1.0)
    compare_files(parser.parse_args().gigabytes)
    compare_frames()
