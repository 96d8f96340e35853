"""The forward tasks, beside the analyst's script: whole processes that read, fit and predict."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed.bench import Bench
from benchmarks.speed.peers import FEATURETOOLS
from benchmarks.speed.rows import Row, at_least, named

WORK = "read, fit and predict"


def rows(bench: Bench) -> Iterator[Row]:
    scores = Path(os.environ["MRFCM_DATA"], "forward", "scores.json")
    tasks, ours = (
        sorted(json.loads(scores.read_text())),
        [sys.executable, "-m", "benchmarks.forward"],
    )
    bench.once([*ours, "--only", tasks[0]])  # fills the compiler's cache
    for task in tasks:
        cost = bench.once([*ours, "--only", task]).cost
        if bench.peers is None:
            yield Row(WORK, task, cost)
            continue
        script = bench.peers.script.with_name("expert.py")
        theirs = bench.once([bench.peers.python(FEATURETOOLS.environment), script, task]).cost
        outcome = at_least(bench.ratio(theirs, cost), 1, is_bound=not theirs.finished)
        yield Row(WORK, task, cost, named(script.name, theirs), outcome)
