"""The benchmarks that have a table of their own: reading, explaining and flat maps."""

import sys
from collections.abc import Iterator

from benchmarks.speed.bench import Bench
from benchmarks.speed.processes import run

SCRIPTS = ("reading", "explaining", "scenarios", "rcga", "series")
BESIDE_FCMPY = ("scenarios", "rcga")
SECONDS_EACH = 600


def tables(bench: Bench) -> Iterator[str]:
    for name in SCRIPTS:
        command = [sys.executable, f"benchmarks/{name}.py"]
        if bench.peers is not None and name in BESIDE_FCMPY:
            command += ["--fcmpy", str(bench.peers.python("fcmpy"))]
        ended = run(command, SECONDS_EACH, threads=None)
        body = ended.cost if ended.cost.failure else ended.out.strip()
        yield f"\n### `python benchmarks/{name}.py`\n\n{body}"
