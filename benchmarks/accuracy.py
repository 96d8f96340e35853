"""The default learner beside the peers' published scores, with one set of defaults.

    python benchmarks/accuracy.py PEERS_SCORES_JSON [--seed 0] [--only NAME ...]

Each set is a folder of $MRFCM_DATA/relational. Scores follow the peers' protocol: ROC AUC and
accuracy are means over ten shuffled folds, R² is pooled over them, and a set whose split is
"column" trains on its `train` rows and is scored on its `test` rows.
"""

import argparse
import json
import logging
import os
from pathlib import Path
from statistics import mean

import mrfcm
from mrfcm.progress import notes


def score(folder: Path, metric: str, split: str, seed: int) -> float:
    by = "split" if split == "column" else "random"
    result = mrfcm.evaluate(folder, split=by, folds=10, seed=seed, baselines=False)
    if metric == "r2":
        return result.metrics[metric].value
    return mean(fold.metrics[metric] for fold in result.folds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scores", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+")
    options = parser.parse_args()
    notes.setLevel(logging.ERROR)
    sets = json.loads(options.scores.read_text())
    print("| data | metric | mrfcm | best peer | which | lead |\n|---|---|---|---|---|---|")
    pairs = []
    for name in options.only or sets:
        metric, split, peers = (sets[name][key] for key in ("metric", "split", "peers"))
        folder = Path(os.environ["MRFCM_DATA"], "relational", name)
        ours, best = score(folder, metric, split, options.seed), max(peers, key=peers.get)
        pairs.append((ours, peers[best]))
        lead = f"{ours - peers[best]:+.3f}"
        print(
            f"| {name} | {metric} | {ours:.3f} | {peers[best]:.3f} | {best} | {lead} |", flush=True
        )
    ours, theirs = map(mean, zip(*pairs, strict=True))
    print(f"| **mean** | | **{ours:.3f}** | **{theirs:.3f}** | | {ours - theirs:+.3f} |")


if __name__ == "__main__":
    main()
