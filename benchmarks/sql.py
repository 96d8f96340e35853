"""How far a model's SQL, run by DuckDB, lies from `predict` on each public set.

    python benchmarks/sql.py [--only NAME ...] [--max-measures N|all] [--models FOLDER]

The sets are the folders of $MRFCM_DATA/relational and forward. DuckDB gets each table's cells as
they are in its file: those of a CSV file as text. The difference is the largest over all entities:
of a probability, or of a number over the largest prediction. It exits with 1 if one passes 1e-6.
"""

import argparse
import logging
import os
import sys
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

import mrfcm
from mrfcm.progress import notes

TOLERANCE = 1e-6


def scored_by_duckdb(query: str, db: mrfcm.Database) -> pd.DataFrame:
    with duckdb.connect() as connection:
        for name, stored in db.stored.items():
            connection.register(name, stored.frame)
        return connection.execute(query).df()


def difference(found: pd.DataFrame, expected: pd.DataFrame) -> float:
    """Infinite unless both have the same entities, columns, empty cells and predicted classes."""
    keys = list(expected)[: list(expected).index("prediction")]
    found, expected = (
        each.astype(dict.fromkeys(keys, str)).sort_values(keys, ignore_index=True)
        for each in (found, expected)
    )
    numbers = [name for name in expected if name.startswith("p_")] or ["prediction"]
    others = [name for name in expected if name not in numbers]
    is_alike = list(found) == list(expected) and found.isna().equals(expected.isna())
    if not is_alike or not found[others].astype(str).equals(expected[others].astype(str)):
        return np.inf
    scale = expected["prediction"].abs().max() if numbers == ["prediction"] else 1
    return float((found[numbers] - expected[numbers]).abs().max().max() / scale)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--max-measures", type=lambda text: text if text == "all" else int(text))
    parser.add_argument("--models", type=Path, help="Keep each model here, and fit it only once.")
    options = parser.parse_args()
    notes.setLevel(logging.ERROR)
    root = Path(os.environ["MRFCM_DATA"])
    found = (
        path.parent
        for kind in ("relational", "forward")
        for path in root.glob(f"{kind}/*/schema.toml")
    )
    folders = {folder.name: folder for folder in found}
    print("| set | entities | measures | difference | kB | CPU seconds to write | to run |")
    print("|---" * 7 + "|")
    worst = 0.0
    for name in options.only or sorted(folders):
        saved = options.models and options.models / f"{name}.json"
        if saved and saved.exists():
            model = mrfcm.load(saved)
        else:
            model = mrfcm.fit(folders[name], max_measures=options.max_measures)
            if saved:
                saved.parent.mkdir(parents=True, exist_ok=True)
                model.save(saved)
        db, started = model.open(folders[name]), time.process_time()
        query, written = model.to_sql("duckdb"), time.process_time()
        scored, ended = scored_by_duckdb(query, db), time.process_time()
        worst = max(worst, gap := difference(scored, model.predict(db)))
        sizes = (f"{each:,}" for each in (len(scored), len(model.measures())))
        seconds = (f"{each:.1f}" for each in (written - started, ended - written))
        cells = name, *sizes, f"{gap:.0e}", f"{len(query.encode()) // 1000:,}", *seconds
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    sys.exit(worst > TOLERANCE)


if __name__ == "__main__":
    main()
