"""Fit and predict Parquet tables of growing size, each in a process with a cap on its memory.

The default sizes take about a minute. The figures in docs/large-data.md come from

    python benchmarks/large.py --millions 25 50 100
    python benchmarks/large.py --millions 100 --hard
    python benchmarks/large.py --accuracy
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb
from sklearn.metrics import r2_score, roc_auc_score

import mrfcm
from mrfcm.memory import Memory

ORDERS_A_CUSTOMER = 50
ROWS_A_FILE = 5_000_000
SECONDS_BETWEEN_LOOKS = 0.5


def write_shop(
    folder: Path, orders: int, customers: int, seed: int = 0, text_keys: bool = True
) -> Path:
    """Orders lie in no order, and there is no schema.toml: keys and cut-offs must be inferred."""

    def key(of: str, prefix: str) -> str:
        return (
            f"printf('{prefix}-%08X', {of}::BIGINT * 2654435761 % 4294967296)" if text_keys else of
        )

    def uniform(of: str, salt: int) -> str:
        return f"(hash(hash({of}) + {salt + 100 * seed}) % 1000000 / 1e6)"

    habit, taste = uniform("who", 1), uniform("who", 2)
    odds = f"3 * ({habit} - 0.5) - 3 * ({taste} - 0.5) + 2 * ({uniform('who', 3)} - 0.5)"
    queries = {
        "customers.parquet": f"""
            SELECT {key("who", "C")} AS customer_id, 18 + floor(60 * {uniform("who", 3)}) AS age,
                DATE '2024-06-01' + (200 * {uniform("who", 4)})::INT AS as_of,
                ({uniform("who", 5)} < 1 / (1 + exp({odds})))::INT AS churned
            FROM range({customers}) t(who)""",
        "products.parquet": f"""
            SELECT {key("i", "P")} AS product_id, round(100 * {uniform("i", 6)}, 2) AS price
            FROM range(5000) t(i)""",
    }
    (folder / "orders").mkdir(parents=True)
    for first in range(0, orders, ROWS_A_FILE):
        queries[f"orders/part-{first // ROWS_A_FILE:04}.parquet"] = f"""
            SELECT {key("who", "C")} AS customer_id, {key("what", "P")} AS product_id,
                TIMESTAMP '2023-01-01' + to_seconds((6.3e7 * {uniform("i", 8)})::BIGINT) AS placed,
                round(40 * {habit} + 100 * {uniform("i", 9)}, 2) AS total,
                CASE WHEN {uniform("i", 10)} < {taste} THEN 'web' ELSE 'shop' END AS channel
            FROM (
                SELECT i, (hash(i) % {customers})::BIGINT AS who, (hash(i, 7) % 5000)::INT AS what
                FROM range({first}, {min(first + ROWS_A_FILE, orders)}) t(i)
            )"""
    for name, query in queries.items():
        duckdb.sql(query).write_parquet(str(folder / name))
    return folder


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu: float
    peak: float  # resident bytes
    disk: float  # the most temporary bytes seen


def run(cap: str, is_hard: bool, scratch: Path, *arguments: object) -> Cost:
    """Run `mrfcm` and fail if it ever held more than `cap`. If `is_hard`, the kernel sees to it."""
    limit = Memory.of(cap).total
    started, disk = time.perf_counter(), 0
    process = subprocess.Popen(
        [sys.executable, "-m", "mrfcm", *map(str, arguments), "--memory", cap],
        stdout=subprocess.DEVNULL,
        env={**os.environ, "TMPDIR": str(scratch)},
        preexec_fn=partial(resource.setrlimit, resource.RLIMIT_AS, (limit, limit))
        if is_hard
        else None,
    )
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        counted = subprocess.run(["du", "-sk", scratch], capture_output=True, check=False)
        disk = max(disk, 1024 * int(counted.stdout.split()[0]))
        time.sleep(SECONDS_BETWEEN_LOOKS)
    _, status, usage = ended
    if status or usage.ru_maxrss * 1024 > limit:
        sys.exit(f"mrfcm {arguments[0]} failed under a cap of {cap}.")
    cpu = usage.ru_utime + usage.ru_stime
    return Cost(time.perf_counter() - started, cpu, usage.ru_maxrss * 1024, disk)


def scaling(millions: list[float], cap: str, is_hard: bool) -> None:
    print("| child rows | step | seconds | CPU seconds | CPU µs a row | peak GB | disk GB |")
    print("|---|---|---|---|---|---|---|")
    for size in (int(each * 1e6) for each in millions):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            shop = write_shop(folder / "shop", size, size // ORDERS_A_CUSTOMER)
            model, out, scratch = folder / "model.json", folder / "out.parquet", folder / "scratch"
            scratch.mkdir()
            steps = {
                "fit": (shop, "--target", "customers.churned", "--out", model),
                "predict": (model, shop, "--out", out),
            }
            for step, arguments in steps.items():
                cost = run(cap, is_hard, scratch, step, *arguments)
                print(
                    f"| {size:,} | {step} | {cost.seconds:.0f} | {cost.cpu:.0f} | "
                    f"{1e6 * cost.cpu / size:.2f} | {cost.peak / 1e9:.2f} | "
                    f"{cost.disk / 1e9:.1f} |",
                    flush=True,
                )
            assert len(duckdb.read_parquet(str(out))) == size // ORDERS_A_CUSTOMER


def accuracy() -> None:
    """What a sample costs, on entities that neither fit has seen."""
    print("| data | memory | entities learned from | dimensions | held-out score |")
    print("|---|---|---|---|---|")

    def compare(name: str, folder: Path, target: str, memories: list[str], score) -> None:
        for memory in memories:
            db = mrfcm.Database.open(folder, target=target, memory=memory)
            model = mrfcm.fit(db)
            shown = "all in memory" if db.is_whole else memory
            row = f"{model.trained_on:,} | {len(model.dimensions)} | {score(model)}"
            print(f"| {name} | {shown} | {row} |", flush=True)

    with tempfile.TemporaryDirectory() as name:
        shop = write_shop(Path(name, "shop"), 20_000_000, 400_000)
        other = mrfcm.Database.open(write_shop(Path(name, "other"), 5_000_000, 100_000, seed=1))
        truth = other.frames["customers"]["churned"].to_numpy()
        compare(
            "shop, 20 million orders",
            shop,
            "customers.churned",
            ["100GB", "4GB", "1GB"],
            lambda model: f"ROC AUC {roc_auc_score(truth, model.predict(other)['p_1']):.4f}",
        )
        if "MRFCM_DATA" in os.environ:
            flights, late, truth = hide_last_months(Path(name, "flights"))
            compare(
                "nycflights13",
                flights,
                "flights.arr_delay",
                ["100GB", "400MB"],
                lambda m: f"R² {r2_score(truth, m.predict(flights)['prediction'][late]):.4f}",
            )


def hide_last_months(folder: Path):
    """Copy the flights to Parquet without the labels of November and December."""
    db = mrfcm.Database.open(Path(os.environ["MRFCM_DATA"], "relational", "nycflights13"))
    frames = {name: frame.to_pandas() for name, frame in db.frames.items()}
    delays = db.target.values.values
    late = (frames["flights"]["month"].astype(int) > 10).to_numpy() & (delays == delays)
    frames["flights"]["arr_delay"] = delays
    frames["flights"].loc[late, "arr_delay"] = None
    folder.mkdir()
    for name, frame in frames.items():
        frame.to_parquet(folder / f"{name}.parquet")
    db.schema.write(folder / "schema.toml")
    return folder, late, delays[late]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=float, nargs="+", default=[20])
    parser.add_argument("--cap", default="4GB")
    parser.add_argument("--hard", action="store_true", help="cap addresses too, as ulimit -v does")
    parser.add_argument("--accuracy", action="store_true", help="compare samples with whole fits")
    options = parser.parse_args()
    accuracy() if options.accuracy else scaling(options.millions, options.cap, options.hard)
