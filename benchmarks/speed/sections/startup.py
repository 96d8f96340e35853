"""Whole processes that do little: help, a small prediction, and the first run after an install."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.speed.bench import MRFCM, Bench, Data
from benchmarks.speed.rows import Outcome, Row, at_most, both, named
from mrfcm.compiled import COMPILING


def rows(bench: Bench) -> Iterator[Row]:
    data = Data.public("mutagenesis")
    model, out = bench.model_file(data), bench.scratch / "predictions.csv"
    fit = [MRFCM, "fit", data.folder, "--out", model]
    bench.once(fit)
    for work, title, arguments, target in (
        ("`mrfcm --help`", "", ["--help"], 5),
        ("`mrfcm predict`", data.title, ["predict", model, data.folder, "--out", out], 20),
    ):
        numpy, ours = (
            bench.warm([sys.executable, "-c", "import numpy"]),
            bench.warm([MRFCM, *arguments]),
        )
        outcome = at_most(bench.ratio(ours, numpy), target)
        yield Row(work, title, ours, named("`import numpy`", numpy), outcome)
    yield _first_run(bench, "fit", data.title, fit)
    yield _first_run(bench, "demo", "", [MRFCM, "demo", "--out", bench.scratch / "demo"])


def _first_run(bench: Bench, name: str, title: str, command: Sequence[object]) -> Row:
    cache = Path(bench.scratch, f"cache-{name}")
    first, second = bench.once(command, cache), bench.once(command, cache)
    is_whole = first.cost.is_whole and second.cost.is_whole
    compiling = bench.seconds(first.cost) - bench.seconds(second.cost) if is_whole else None
    lines = first.err.count(COMPILING), second.err.count(COMPILING)
    said = Outcome(f"said so {lines[0]} time, then {lines[1]}", "once", lines == (1, 0))
    outcome = both(at_most(compiling, 10, "s of compiling"), said)
    return Row(f"first `mrfcm {name}`", title, first.cost, named("second", second.cost), outcome)
