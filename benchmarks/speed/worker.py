"""Time one call in this process, and print its cost as JSON.

Arguments: the call's name, the folder of its data, that of small data of the same shape to warm
up on, and a model file, which a fit writes and the other calls read.
"""

import hashlib
import logging
import resource
import statistics
import sys
import time
from pathlib import Path

import msgspec
import pandas as pd
from msgspec.structs import replace
from numba.core import event

import mrfcm
from benchmarks.speed.calls import CALLS, Work
from benchmarks.speed.cost import METRICS, Cost
from benchmarks.speed.sample import Sample
from mrfcm.evaluation.results import Evaluation

MIN_SECONDS, MAX_SECONDS, RUNS = 1.0, 4.0, 3


def timed(work: Work) -> tuple[Cost, object]:
    """Give the median of three runs, or of as many as suit their length, and the last result.

    A run in which anything was compiled does not count.
    """
    runs: list[Cost] = []
    while sum(run.wall for run in runs) < (MIN_SECONDS if len(runs) >= RUNS else MAX_SECONDS):
        with event.install_recorder("numba:compile") as compiled:
            wall, cpu = time.perf_counter(), time.process_time()
            result = work()
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        if not compiled.buffer:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
            runs.append(Cost(wall, cpu, peak))
    wall, cpu = statistics.median(r.wall for r in runs), statistics.median(r.cpu for r in runs)
    return Cost(wall, cpu, runs[0].megabytes), result


def scored(cost: Cost, model: "mrfcm.Model", sample: Sample) -> Cost:
    """Add the score on the test entities, and a digest that any change in a prediction changes."""
    from sklearn import metrics

    table, column = sample.target
    actual = sample.frames[table][column][sample.is_test].dropna()
    predicted = model.predict(sample.frames).loc[actual.index]
    if model.task == "binary":
        event_class = model.classes[1]
        score = metrics.roc_auc_score(actual == event_class, predicted[f"p_{event_class}"])
    else:
        measure = metrics.r2_score if model.task == "regression" else metrics.accuracy_score
        score = measure(actual, predicted["prediction"])
    digest = hashlib.sha256(pd.util.hash_pandas_object(predicted).to_numpy()).hexdigest()
    return replace(cost, score=f"{METRICS[model.task]} {score:.3f}", digest=digest)


def main() -> None:
    logging.disable()
    name, (folder, small, model_file) = sys.argv[1], map(Path, sys.argv[2:])
    CALLS[name](Sample.read(small), model_file)()
    sample = Sample.read(folder)
    cost, result = timed(CALLS[name](sample, model_file))
    if name == "holdout":
        cost = scored(cost, result, sample)
    elif name == "fit":
        result.save(model_file)
    elif isinstance(result, Evaluation):
        metric = METRICS[result.task]
        cost = replace(cost, score=f"{metric} {result.metrics[metric].value:.3f}")
    print(msgspec.json.encode(cost).decode())


if __name__ == "__main__":
    main()
