"""Time scenarios on flat maps beside FCMpy, and measure the memory of a large sparse map.

    python benchmarks/scenarios.py --fcmpy PATH/TO/FCMPY/bin/python

Both tools run the same random maps from the same starts, with the modified rule and the logistic
function, on one thread. mrfcm is timed under its `fcmpy` preset, where the results must agree, and
under its defaults, which run on to a tolerance 10,000 times smaller. Times are CPU times, the best
of several rounds, and leave out imports and compiling.
"""

import argparse
import contextlib
import io
import json
import os
import subprocess
import sys
import time
import tracemalloc
import warnings

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

SIZES, SCENARIOS, DENSITY = (10, 100), 1000, 0.3
TARGETS = {(10, 1): 20, (10, SCENARIOS): 500, (100, SCENARIOS): 100}


def problem(size):
    random = np.random.default_rng(size)
    weights = random.uniform(-1, 1, (size, size)) * (random.random((size, size)) < DENSITY)
    np.fill_diagonal(weights, 0)
    return weights, random.random((SCENARIOS, size))


def timed(work, rounds, repeats=1):
    """The least CPU time that one call took, and its result."""
    times = []
    for _ in range(rounds):
        began = time.process_time()
        for _ in range(repeats):
            result = work()
        times.append((time.process_time() - began) / repeats)
    return min(times), result


def time_fcmpy(size, count):
    """Runs in FCMpy's interpreter."""
    from fcmpy import FcmSimulator

    weights, starts = problem(size)
    states = [{f"C{at}": value for at, value in enumerate(row)} for row in starts[:count]]

    def work():
        runs = (FcmSimulator.simulate(each, weights, "sigmoid", "mKosko", l=1) for each in states)
        return [run.iloc[-1].tolist() for run in runs]

    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        return timed(work, rounds=20 if count == 1 else 1)


def compare(python, size, count):
    from mrfcm import Map

    command = [python, __file__, "--as-fcmpy", str(size), str(count)]
    theirs, finals = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    weights, starts = problem(size)
    start, repeats = (starts[0], 200) if count == 1 else (starts, 3)
    default = Map(weights)
    preset = default.with_inference("fcmpy")
    ours, run = timed(lambda: preset.simulate(start), 5, repeats)
    precise, _ = timed(lambda: default.simulate(start), 5, repeats)
    np.testing.assert_allclose(np.atleast_2d(run.final), finals, atol=1e-9)
    target = f"{TARGETS[size, count]}x" if (size, count) in TARGETS else ""
    print(
        f"| {size} | {count:,} | {theirs * 1e3:,.1f} ms | {ours * 1e3:.3f} ms "
        f"| {theirs / ours:,.0f}x | {theirs / precise:,.0f}x | {target} |"
    )


def measure_sparse(size, edges):
    from scipy.sparse import csr_array

    from mrfcm import Map

    random = np.random.default_rng(0)
    places = np.divmod(random.choice(size * size, edges, replace=False), size)
    weights = csr_array((random.uniform(-1, 1, edges), places), (size, size))
    seconds, run = timed(lambda: Map(weights).simulate(), 1)
    tracemalloc.start()
    Map(weights).simulate()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(
        f"| {size:,} | {edges:,} | {seconds:.2f} s | {peak / 1e6:.0f} MB | {peak / edges:.0f} "
        f"| {run.ending} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--fcmpy", metavar="PYTHON", help="an interpreter that has FCMpy 0.0.21")
    parser.add_argument("--as-fcmpy", nargs=2, type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_fcmpy:
        json.dump(time_fcmpy(*options.as_fcmpy), sys.stdout)
        return
    if not options.fcmpy:
        parser.error("--fcmpy is required")
    print("| concepts | scenarios | FCMpy | mrfcm | same settings | our defaults | target |")
    print("|---|---|---|---|---|---|---|")
    for size in SIZES:
        for count in (1, SCENARIOS):
            compare(options.fcmpy, size, count)
    print("\n| concepts | edges | build and simulate | peak memory | bytes an edge | ending |")
    print("|---|---|---|---|---|---|")
    for edges in (300_000, 1_000_000, 3_000_000):
        measure_sparse(100_000, edges)


if __name__ == "__main__":
    main()
