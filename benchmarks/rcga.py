"""RCGA beside the same generation in plain NumPy, and beside FCMpy.

MRFCM_DATA=... python benchmarks/rcga.py [--fcmpy PYTHON]
"""

import argparse
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
from series import table, timed

from mrfcm import Map
from mrfcm.learning.learn import learn_map
from mrfcm.learning.problem import Problem
from mrfcm.learning.rcga import Rcga

FCMPY = """
import json, sys, time
import numpy as np, pandas as pd
from fcmpy import RCGA
series, generations = json.load(sys.stdin)
np.random.seed(0)
search = RCGA(data=pd.DataFrame(series).rename(columns=str), population_size=100)
started = time.perf_counter()
search.run(n_iterations=generations, threshold=1.0)
print(json.dumps([time.perf_counter() - started, search.solution.values.tolist()]))
"""


def high_level_problem(states, labels):
    """The class is a last concept that starts at 0 and sends no edges."""
    starts = np.column_stack([states, np.zeros(len(states))])
    mask = np.ones((starts.shape[1],) * 2, bool)
    mask[-1] = False
    template = Map(np.zeros(mask.shape), transfer="bipolar")
    return Problem.from_pairs(template, starts, np.column_stack([states, labels]), mask=mask)


def mutagenesis_problem(data):
    """188 molecules, with a plain summary standing in for each of the three coarse concepts."""
    molecules = json.loads((data / "mutagenesis.json").read_text())
    table = np.array(
        [
            (len(m["atoms"]), sum(len(a["bonds"]) for a in m["atoms"]), m["logp"] - m["lumo"])
            for m in molecules
        ]
    )
    states = np.tanh((table - table.mean(axis=0)) / table.std(axis=0) / 2)
    return high_level_problem(states, [2 * m["mutagenic"] - 1 for m in molecules])


def large_problem(rows=5000, size=40):
    random = np.random.default_rng(0)
    states = np.tanh((random.normal(size=(rows, 1)) + random.normal(size=(rows, size))) / 2)
    return high_level_problem(states[:, :-1], np.sign(states[:, -1]))


def numpy_generations(problem, generations, dtype, members=50):
    """Table 1's generation with no loop over members or rows, and one matrix product."""
    random = np.random.default_rng(0)
    sources, targets = np.nonzero(problem.upper)
    size, count = len(problem.upper), len(sources)
    starts, actual = problem.starts.T.astype(dtype), problem.actual[:, 0].T.astype(dtype)
    genes = random.uniform(-1, 1, (members, count))
    weights = np.tile(np.eye(size, dtype=dtype), (members, 1, 1))
    for _ in range(generations):
        weights[:, targets, sources] = genes
        states = np.tanh(weights.reshape(-1, size) / 2 @ starts)
        residuals = (states.reshape(members, size, -1) - actual).reshape(members, -1)
        fitness = 1 / (1000 * np.einsum("ij,ij->i", residuals, residuals) + 1)
        best, wheel = genes[fitness.argmax()], fitness.cumsum()
        picks = np.searchsorted(wheel, random.random(members) * wheel[-1]).clip(max=members - 1)
        mothers, fathers = genes[picks].reshape(2, members // 2, count)
        cuts = np.where(
            random.random(members // 2) < 0.9, random.integers(1, count, members // 2), count
        )
        head = np.arange(count) < cuts[:, None]
        genes = np.vstack([np.where(head, mothers, fathers), np.where(head, fathers, mothers)])
        mutants = np.flatnonzero(random.random(members) < 0.5)
        genes[mutants, random.integers(count, size=len(mutants))] = random.uniform(
            -1, 1, len(mutants)
        )
        genes[0] = best


def beside_numpy(data):
    row = table(
        "problem", "generations", "RCGA, s", "a generation, µs", "NumPy / RCGA",
        "NumPy float32 / RCGA",
    )  # fmt: skip
    cases = [
        ("Mutagenesis, no early stop", mutagenesis_problem(data), Rcga(stall=None), 5000),
        ("40 concepts, 5,000 rows", large_problem(), Rcga(), 10),
    ]
    for name, problem, search, repeats in cases:
        Rcga(generations=2).learn(problem)
        seconds, found = timed(lambda: search.learn(problem))  # noqa: B023
        each = seconds / found.generations
        double, single = (
            timed(lambda: numpy_generations(problem, repeats, dtype))[0] / repeats / each  # noqa: B023
            for dtype in (np.float64, np.float32)
        )
        row(
            name, f"{found.generations:,}", f"{seconds:.1f}", f"{each * 1e6:.0f}", f"{double:.1f}",
            f"{single:.1f}",
        )  # fmt: skip


def held_out_error(candidate, truth, starts, steps=20):
    """The mean absolute difference between two maps' free runs from fresh states."""
    ours, theirs, residuals = starts, starts, []
    for _ in range(steps):
        ours, theirs = candidate.step(ours), truth.step(theirs)
        residuals.append(np.abs(ours - theirs))
    return np.mean(residuals), np.mean(residuals[0])


def beside_fcmpy(data, python, generations):
    row = table(
        "concepts", "error", "FCMpy / RCGA, a generation", "FCMpy / RCGA, in all",
        "held-out error, RCGA / FCMpy", "the same after one step",
    )  # fmt: skip
    for size in (10, 40):
        case = json.loads((data / f"reference/rcga_problem_n{size}.json").read_text())
        truth, starts = Map(case["W_true"]), np.array(case["holdout_initial_states"])
        count = generations * 10 // size
        output = subprocess.run(
            [python, "-c", FCMPY], input=json.dumps([case["series"], count]),
            capture_output=True, text=True, check=True,
        ).stdout  # fmt: skip
        peer_seconds, weights = json.loads(output.splitlines()[-1])
        peer_errors = held_out_error(Map(np.clip(weights, -1, 1)), truth, starts)
        series = [pd.DataFrame(case["series"])]
        for error in ("one-step", "free-running"):
            learn_map(series, "rcga", error=error, generations=2)
            seconds, learned = timed(
                lambda: learn_map(series, "rcga", error=error, population=100, generations=200)  # noqa: B023
            )
            each = peer_seconds / count / (seconds / (len(learned.history) - 1))
            run, step = np.divide(held_out_error(learned, truth, starts), peer_errors)
            ratios = f"{each:,.0f}", f"{peer_seconds / seconds:,.0f}", f"{run:.3f}", f"{step:.3f}"
            row(size, error, *ratios)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fcmpy", help="the Python of an environment that has FCMpy")
    parser.add_argument("--generations", type=int, default=100, help="FCMpy's, at 10 concepts")
    arguments = parser.parse_args()
    folder = Path(os.environ["MRFCM_DATA"])
    beside_numpy(folder)
    if arguments.fcmpy:
        beside_fcmpy(folder, arguments.fcmpy, arguments.generations)
