"""One run's settings and data, and the ways in which it times mrfcm."""

import os
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from benchmarks.speed import shapes
from benchmarks.speed.cost import Clock, Cost
from benchmarks.speed.peers import Peers
from benchmarks.speed.processes import Ended, run

MRFCM = Path(sys.executable).with_name("mrfcm")
WARM_UP_SIZE = 0.001
SECONDS_OF_REPEATS = 2.0
MAX_REPEATS = 7


@dataclass(frozen=True)
class Data:
    title: str
    folder: Path
    small: Path  # data of the same shape, to warm up on

    @classmethod
    def public(cls, name: str) -> "Data":
        folder = Path(os.environ["MRFCM_DATA"], "relational", name).resolve()
        return cls(name, folder, folder)


@dataclass(frozen=True)
class Bench:
    scratch: Path
    peers: Peers | None
    shapes: Sequence[str]
    sets: Sequence[str]
    scale: float
    seed: int
    clock: Clock
    limit: float
    peer_limit: float

    def generated(self, shape: str, size: float, suffix: str = "parquet") -> Data:
        """Write a shape at a share of its full size, times this run's scale."""
        size *= self.scale
        title = f"{shape} at {size * 100:g}%"
        if shape == "mutagenesis":
            title = f"mutagenesis x{max(1, round(size * 1000))}"
        folders = (self._written(shape, each, suffix) for each in (size, min(size, WARM_UP_SIZE)))
        return Data(title, *folders)

    def _written(self, shape: str, size: float, suffix: str) -> Path:
        folder = self.scratch / f"{shape}-{size:g}-{suffix}"
        if not folder.exists():
            shapes.make(shape, size, self.seed).write(folder, suffix)
        return folder

    def model_file(self, data: Data) -> Path:
        """Where the call "fit" saves its model of this data, and the other calls find it."""
        return self.scratch / f"{data.folder.name}.json"

    def call(self, name: str, data: Data, threads: int = 1) -> Cost:
        """Time one of `calls.CALLS`, warm and from loaded frames."""
        worker = [sys.executable, "-m", "benchmarks.speed.worker", name]
        ended = run([*worker, data.folder, data.small, self.model_file(data)], self.limit, threads)
        return ended.cost if ended.cost.failure else msgspec.json.decode(ended.out, type=Cost)

    def once(self, command: Sequence[object], cache: Path | None = None) -> Ended:
        """Time a whole process, with Numba's cache in another folder if one is given."""
        return run(command, self.limit, settings={"NUMBA_CACHE_DIR": str(cache)} if cache else {})

    def warm(self, command: Sequence[object]) -> Cost:
        """Time a whole process: the median of several runs, after one that fills the caches."""
        self.once(command)
        runs = [self.once(command).cost]
        while sum(each.wall for each in runs) < SECONDS_OF_REPEATS and len(runs) < MAX_REPEATS:
            if runs[-1].failure:
                return runs[-1]
            runs.append(self.once(command).cost)
        middle = statistics.median_low(map(self.seconds, runs))
        return next(each for each in runs if self.seconds(each) == middle)

    def seconds(self, cost: Cost) -> float:
        return cost.wall if self.clock == "wall" else cost.cpu

    def ratio(self, top: Cost, bottom: Cost) -> float | None:
        """A lower bound if `top` was stopped, and None if either has no figures."""
        if top.failure or not bottom.is_whole:
            return None
        return self.seconds(top) / self.seconds(bottom)
