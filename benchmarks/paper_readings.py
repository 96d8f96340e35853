"""Accuracy of the paper's learner on Mutagenesis under each reading of what the paper leaves open.

MRFCM_DATA=... python benchmarks/paper_readings.py
"""

import os
from pathlib import Path

from mrfcm.datasets.molecules import BACKGROUNDS, mutagenesis
from mrfcm.evaluation.splits import random_splits
from mrfcm.levels.examples import Examples
from mrfcm.levels.nhl_rcga import NhlRcga
from mrfcm.paper.experiment import FOLDS, SEEDS, cross_validated

# Each reading's learner, and whether atom and bond types are numbers.
READINGS = {
    '`pooling="mean"`': (NhlRcga(pooling="mean"), True),
    "`derivative=True`": (NhlRcga(derivative=True), True),
    "`passes=5`": (NhlRcga(passes=5), True),
    "`steps=3`": (NhlRcga(steps=3), True),
    '`search="pso"`': (NhlRcga(search="pso"), True),
    "types as categories": (NhlRcga(), False),
}


def main() -> None:
    path = Path(os.environ["MRFCM_DATA"], "mutagenesis.json")
    examples = Examples.of(mutagenesis(path=path))
    splits = [random_splits(examples, FOLDS, seed) for seed in range(SEEDS)]
    print(f"| reading | {' | '.join(BACKGROUNDS)} |\n|---|---|---|---|")
    for name, (learner, as_numbers) in READINGS.items():
        each = (mutagenesis(bk, path, types_as_numbers=as_numbers) for bk in BACKGROUNDS)
        scores = (cross_validated(db, examples, learner, splits) for db in each)
        print(f"| {name} | {' | '.join(f'{100 * score.mean:.1f}' for score in scores)} |")


if __name__ == "__main__":
    main()
