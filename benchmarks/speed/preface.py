"""What the table was measured on, and how to read it."""

import os
import platform
from importlib.metadata import version
from pathlib import Path

from benchmarks.speed.bench import Bench
from benchmarks.speed.peers import PEERS

PACKAGES = ("mrfcm", "numpy", "numba", "duckdb", "pyarrow", "pandas")


def preface(bench: Bench) -> str:
    ours = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    peers = "; ".join(map(bench.peers.versions, PEERS)) if bench.peers else "not run"
    clock = "wall" if bench.clock == "wall" else "CPU"
    return (
        f"- Hardware: {_hardware()}.\n"
        f"- Software: {platform.system()}, Python {platform.python_version()}, {ours}.\n"
        f"- Peers: {peers}.\n"
        f"- Figures are wall time / CPU time / peak memory, on one thread unless a row says "
        f"otherwise. Ratios are of {clock} time. Generated data has seed {bench.seed}.\n"
    )


def _hardware() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    cores = len(os.sched_getaffinity(0))
    return f"{next(models, platform.machine())}, {cores} cores, {memory:.0f} GB"
