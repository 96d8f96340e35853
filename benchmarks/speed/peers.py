"""getML, featuretools with LightGBM, and Khiops, each in its own environment."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import msgspec

from benchmarks.speed.cost import METRICS, PATIENCE, Clock, Cost
from benchmarks.speed.processes import HERE, run

LOADING_SECONDS = 180  # allowed beside the fit, for reading files and for predicting
FIT_ONLY = "--fit-only"  # one fit, on all entities
HOLDOUT = "--holdout"  # a fit on the entities marked "train", and a score on the others
EVERY_JOIN = "--cap=1000000000"  # by default the script leaves out joins of over 3 million rows


@dataclass(frozen=True)
class Peer:
    title: str
    argument: str  # its name to the script
    environment: str
    packages: tuple[str, ...]


GETML = Peer("getML", "getml", "getml", ("getml",))
FEATURETOOLS = Peer("featuretools", "ft-lgbm", "featuretools", ("featuretools", "lightgbm"))
KHIOPS = Peer("Khiops", "khiops", "khiops", ("khiops",))
PEERS = (GETML, FEATURETOOLS, KHIOPS)


@dataclass(frozen=True)
class Peers:
    script: Path
    environments: Path
    clock: Clock  # that limits are in

    def python(self, environment: str) -> Path:
        return self.environments / environment / "bin" / "python"

    def versions(self, peer: Peer) -> str:
        ask = f"import importlib.metadata as m; print(*map(m.version, {peer.packages}))"
        found = run([self.python(peer.environment), "-c", ask], LOADING_SECONDS).out.split()
        return ", ".join(map(" ".join, zip(peer.packages, found, strict=True)))

    def measure(
        self, peer: Peer, folder: Path, limit: float, *options: str, predict: bool = False
    ) -> dict[str, Cost]:
        """Give the cost of "fit" and, if asked of getML, of "predict" and "predict_one".

        `options` go to the script, such as FIT_ONLY or HOLDOUT.
        """
        command = [self.python(peer.environment), "-P", HERE / "peer_driver.py", peer.argument]
        with tempfile.TemporaryDirectory() as scratch:
            figures = Path(scratch, "figures")
            figures.touch()
            driver = {
                "script": self.script,
                "figures": figures,
                "limit": limit,
                "clock": self.clock,
            }
            ended = run(
                [*command, folder, *options],
                (limit + LOADING_SECONDS) * PATIENCE[self.clock],
                settings={
                    "SPEED_DRIVER": json.dumps(driver | {"predictions": predict}, default=str),
                    "TMPDIR": scratch,
                },
            )
            costs: dict[str, Cost] = {}
            for line in figures.read_text().splitlines():
                costs |= msgspec.json.decode(line, type=dict[str, Cost])
        missing = Cost(failure=ended.cost.failure or "no figure")
        if ended.out.startswith("{"):
            costs["fit"] = _fit_cost(json.loads(ended.out.splitlines()[0]))
        return dict.fromkeys(("fit", "predict", "predict_one"), missing) | costs


def _fit_cost(printed: dict) -> Cost:
    if "fit_s" not in printed:
        return Cost(failure=" ".join(printed["error"].split())[:100])
    task = {0: "regression", 2: "binary"}.get(printed["n_classes"], "multiclass")
    score = printed.get(METRICS[task])
    text = "" if score is None else f"{METRICS[task]} {score:.3f}"
    if left_out := printed.get("skipped_paths"):
        text += f" ({len(left_out)} large joins left out)"
    return Cost(printed["fit_s"], printed["fit_cpu_s"], printed["peak_mb"], score=text)
