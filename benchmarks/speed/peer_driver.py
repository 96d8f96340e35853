"""Run the peers' script, with a time limit on the fit and timings of getML's predictions.

This runs in a peer's own environment, with the script's arguments and these in SPEED_DRIVER as
JSON: `script`, `limit`, `clock`, `predictions` and `figures`, a file for what it measures.
The script's `main` stays in charge, so it still moves getML and Khiops to a network with only
loopback: it does so by starting this file again there.
"""

import contextlib
import json
import os
import runpy
import statistics
import sys
import threading
from pathlib import Path

ENTITIES_TIMED = 21


def timed(peer_class: type, script: dict, settings: dict) -> type:
    def record(work: str, wall: float, cpu: float, megabytes: float, finished: bool) -> None:
        cost = {"wall": wall, "cpu": cpu, "megabytes": megabytes, "finished": finished}
        with Path(settings["figures"]).open("a") as file:
            print(json.dumps({work: cost}), file=file)

    meter = next(each for each in threading.enumerate() if isinstance(each, script["Meter"]))

    def watch(began, is_done: threading.Event) -> None:
        clock = ("wall", "cpu").index(settings["clock"])
        while (left := settings["limit"] - (meter.now() - began)[clock]) > 0:
            if is_done.wait(max(left, 0.1)):
                return
        record("fit", *(meter.now() - began), meter.peak_mb(), finished=False)
        for engine in meter.me.children(recursive=True):
            with contextlib.suppress(script["psutil"].Error):
                engine.kill()
        os._exit(0)

    class Timed(peer_class):
        def fit(self, rows) -> None:
            is_done = threading.Event()
            threading.Thread(target=watch, args=(meter.now(), is_done)).start()
            try:
                super().fit(rows)
            finally:
                is_done.set()
            self.is_fitted = True

        def close(self) -> None:
            try:
                if settings["predictions"] and getattr(self, "is_fitted", False):
                    self.time_predictions()
            finally:
                if hasattr(peer_class, "close"):
                    super().close()

        def time_predictions(self) -> None:
            entities = self.d.pop
            record("predict", *self.predict_anew(entities, {}), meter.peak_mb(), finished=True)
            runs = [self.predict_anew([e], self.rows_of(e)) for e in entities[:ENTITIES_TIMED]]
            medians = map(statistics.median, zip(*runs, strict=True))
            record("predict_one", *medians, meter.peak_mb(), finished=True)

        def rows_of(self, entity: int) -> dict:
            return {
                node.name: self.copy_of(node).iloc[node.rows.row[node.rows.root == entity].unique()]
                for node in self.nodes[1:]
            }

        def predict_anew(self, entities, frames: dict):
            """Hand the engine new frames and predict, as mrfcm is timed too."""
            began = meter.now()
            self.tables = {
                node.name: self.frame(
                    node.name, node.table, frames[node.name] if frames else self.copy_of(node)
                )
                for node in self.nodes[1:]
            }
            self.predict(entities)
            return meter.now() - began

    return Timed


def main() -> None:
    settings = json.loads(os.environ["SPEED_DRIVER"])
    script = runpy.run_path(settings["script"])
    name = sys.argv[1]
    peer_class = script["PEERS"][name]
    script["PEERS"][name] = lambda *given: timed(peer_class, script, settings)(*given)
    script["main"]()


if __name__ == "__main__":
    main()
