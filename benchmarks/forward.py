"""The default learner beside an analyst's own features, on questions about the future.

    python benchmarks/forward.py [--seed 0] [--only NAME ...] [--max-measures N|all]

Each task is a folder of $MRFCM_DATA/forward. The model is fitted on the `train` rows, and then
predicts the `test` rows with every label present: it may read an earlier outcome once that is
known. The other scores are those recorded in scores.json there.
"""

import argparse
import json
import logging
import os
import time
from pathlib import Path
from statistics import mean

import numpy as np
from sklearn.metrics import r2_score, roc_auc_score

import mrfcm
from mrfcm.progress import notes


def fitted(folder: Path, **settings: object) -> tuple[mrfcm.Model, float, float]:
    """The model, its score on the test rows, and the seconds that its fit took."""
    db = mrfcm.Database.open(folder).checked()
    rows = db.frames[db.target_table].to_pandas()
    started = time.perf_counter()
    model = mrfcm.fit(db, weights=(rows["split"] == "train").to_numpy(), **settings)
    seconds = time.perf_counter() - started
    is_test = (rows["split"] == "test").to_numpy()
    actual, found = rows[db.target_column][is_test], model.predict(db)[is_test]
    if model.task == "regression":
        return model, r2_score(actual, found["prediction"]), seconds
    is_event = np.asarray(actual == model.event)
    return model, roc_auc_score(is_event, found[f"p_{model.event}"]), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--max-measures", type=lambda text: text if text == "all" else int(text))
    options = parser.parse_args()
    notes.setLevel(logging.ERROR)
    root = Path(os.environ["MRFCM_DATA"], "forward")
    tasks = json.loads((root / "scores.json").read_text())
    print("| task | metric | mrfcm | analyst | naive | lead | measures | seconds |")
    print("|---|---|---|---|---|---|---|---|")
    found = []
    for name in options.only or sorted(tasks):
        metric, expert, naive = (tasks[name][key] for key in ("metric", "expert", "naive"))
        model, ours, seconds = fitted(
            root / name, seed=options.seed, max_measures=options.max_measures
        )
        found.append((ours, expert, naive))
        figures = f"{ours:.3f} | {expert:.3f} | {naive:.3f} | {ours - expert:+.3f}"
        cost = f"{len(model.measures())} | {seconds:.1f}"
        print(f"| {name} | {metric} | {figures} | {cost} |", flush=True)
    ours, expert, naive = map(mean, zip(*found, strict=True))
    figures = f"**{ours:.3f}** | **{expert:.3f}** | {naive:.3f} | {ours - expert:+.3f}"
    print(f"| **mean** | | {figures} | | |")


if __name__ == "__main__":
    main()
