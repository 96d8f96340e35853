"""Commands in fresh processes, with a set number of threads and a time limit."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.speed.cost import Cost

HERE = Path(__file__).parent
THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass(frozen=True)
class Ended:
    cost: Cost
    out: str = ""
    err: str = ""


def run(
    command: Sequence[object],
    limit: float,
    threads: int | None = 1,
    settings: Mapping[str, str] | None = None,
) -> Ended:
    """Run a command to its end. Past `limit` seconds, end it and all that it started."""
    environment = {**os.environ, **(settings or {})}
    if threads is not None:
        environment |= dict.fromkeys(THREAD_SETTINGS, str(threads))
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    with subprocess.Popen(
        [sys.executable, "-S", HERE / "stopwatch.py", *map(str, command)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        cwd=HERE.parents[1],
        env=environment,
        process_group=0,
    ) as process:
        try:
            out, err = process.communicate(timeout=limit)
        except subprocess.TimeoutExpired:
            return Ended(Cost(failure=f"not done in {limit:.0f} s"))
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        return Ended(Cost(failure=(err.strip() or "killed").splitlines()[-1][:200]), out, err)
    out, _, figures = out.rstrip().rpartition("\n")
    return Ended(Cost(*map(float, figures.split())), out, err)
