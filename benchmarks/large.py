"""Fit and predict Parquet tables of growing size, each in a process with a cap on its memory.

Predicting is compared with DuckDB running the model's own SQL on the same files, under the same
limit. The default size takes a few minutes. The figures in docs/large-data.md come from

    python benchmarks/large.py --millions 100
    python benchmarks/large.py --accuracy
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb
from sklearn.metrics import r2_score, roc_auc_score

import mrfcm
from mrfcm.memory import Memory
from mrfcm.parallel import thread_count

ORDERS_A_CUSTOMER = 50
ROWS_A_FILE = 5_000_000
SECONDS_BETWEEN_LOOKS = 0.5

SQL = "the model's SQL in DuckDB"
RUN_SQL = """
import sys, duckdb
query, shop, out, limit, threads, scratch = sys.argv[1:]
config = {"memory_limit": limit, "threads": threads, "temp_directory": scratch}
connection = duckdb.connect(config=config | {"preserve_insertion_order": False})
for name, files in ("customers", ".parquet"), ("products", ".parquet"), ("orders", "/*.parquet"):
    connection.read_parquet(f"{shop}/{name}{files}").create_view(name)
connection.sql(open(query, encoding="utf-8").read()).write_parquet(out)
"""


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


def run(scratch: Path, addresses: int | None, *arguments: object) -> Cost:
    """Run Python. With `addresses`, the kernel refuses it more bytes than that."""
    started, disk, limits = time.perf_counter(), 0, (addresses, addresses)
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        env={**os.environ, "TMPDIR": str(scratch)},
        preexec_fn=addresses and partial(resource.setrlimit, resource.RLIMIT_AS, limits),
    )
    with ThreadPoolExecutor(1) as pool:
        ended = pool.submit(lambda: (*os.wait4(process.pid, 0), time.perf_counter() - started))
        while not wait([ended], SECONDS_BETWEEN_LOOKS).done:
            counted = subprocess.run(["du", "-sk", scratch], capture_output=True, check=False)
            disk = max(disk, 1024 * int(counted.stdout.split()[0]))
    _, status, usage, seconds = ended.result()
    if status:
        sys.exit(f"This failed: {process.args}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, disk)


def costs(folder: Path, size: int, cap: str, is_hard: bool, text_keys: bool) -> dict[str, Cost]:
    """Of each step on one shop. It fails if mrfcm exceeds `cap`, or if its SQL disagrees."""
    shop = write_shop(folder / "shop", size, size // ORDERS_A_CUSTOMER, text_keys=text_keys)
    model, query, scratch = folder / "model.json", folder / "model.sql", folder / "scratch"
    ours, theirs = folder / "ours.parquet", folder / "theirs.parquet"
    scratch.mkdir()
    limit, found = Memory.of(cap).total, {}
    for step, arguments in (
        ("fit", (shop, "--target", "customers.churned", "--out", model)),
        ("predict", (model, shop, "--out", ours)),
    ):
        command = "-m", "mrfcm", step, *arguments, "--memory", cap
        found[step] = run(scratch, limit if is_hard else None, *command)
        if found[step].peak > limit:
            sys.exit(f"mrfcm {step} took {found[step].peak / 1e9:.2f} GB under a cap of {cap}.")
    query.write_text(mrfcm.load(model).to_sql("duckdb"), encoding="utf-8")
    settings = f"{limit}B", thread_count(), scratch
    found[SQL] = run(scratch, None, "-c", RUN_SQL, query, shop, theirs, *settings)
    agreeing = duckdb.execute(
        "SELECT count(*) FROM read_parquet(?) a JOIN read_parquet(?) b USING (customer_id) "
        "WHERE abs(a.p_1 - b.p_1) < 1e-5",
        [str(ours), str(theirs)],
    ).fetchone()
    assert agreeing == (size // ORDERS_A_CUSTOMER,)
    return found


def scaling(millions: list[float], cap: str, is_hard: bool, text_keys: bool) -> None:
    print("| child rows | step | seconds | CPU seconds | CPU µs a row | peak GB | disk GB |")
    print("|---|---|---|---|---|---|---|")
    ratios = []
    for size in (int(each * 1e6) for each in millions):
        with tempfile.TemporaryDirectory() as name:
            found = costs(Path(name), size, cap, is_hard, text_keys)
        for step, cost in found.items():
            print(
                f"| {size:,} | {step} | {cost.seconds:.0f} | {cost.cpu:.0f} | "
                f"{1e6 * cost.cpu / size:.2f} | {cost.peak / 1e9:.2f} | {cost.disk / 1e9:.1f} |",
                flush=True,
            )
        ours, theirs = found["predict"], found[SQL]
        ratios.append(
            f"On {size:,} rows, predict takes {ours.seconds / theirs.seconds:.2f} times the "
            f"seconds of {SQL}, and {ours.cpu / theirs.cpu:.2f} times its CPU."
        )
    print("", *ratios, sep="\n")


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
        shop = write_shop(Path(name, "shop"), 20_000_000, 400_000, text_keys=False)
        other = mrfcm.Database.open(write_shop(Path(name, "other"), 5_000_000, 100_000, 1, False))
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
    parser.add_argument("--integer-keys", action="store_true", help="in place of text keys")
    parser.add_argument("--accuracy", action="store_true", help="compare samples with whole fits")
    options = parser.parse_args()
    if options.accuracy:
        accuracy()
    else:
        scaling(options.millions, options.cap, options.hard, not options.integer_keys)
