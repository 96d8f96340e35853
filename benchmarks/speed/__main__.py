"""Time everything that a user can call, beside the peers, and print one Markdown table.

Each case runs in a fresh process. Calls through Python are timed warm, from loaded frames, with
`Database.open` on the clock. Rows are written as they come, so a run that is cut off keeps them.
It needs Linux, and MRFCM_DATA for the public sets.
"""

import argparse
import os
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.speed import scripts
from benchmarks.speed.bench import Bench
from benchmarks.speed.cost import PATIENCE
from benchmarks.speed.peers import PEERS, Peers
from benchmarks.speed.preface import preface
from benchmarks.speed.rows import HEADER
from benchmarks.speed.sections import features, forward, large, scaling, shapes, small, startup
from benchmarks.speed.shapes import SHAPES

SECTIONS = {
    "startup": startup.rows,
    "large": large.rows,
    "small": small.rows,
    "forward": forward.rows,
    "features": features.rows,
    "scaling": scaling.rows,
    "shapes": shapes.rows,
}
SCRIPTS = "scripts"
ONLY_IF_ASKED = ("shapes", SCRIPTS)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    usual = [name for name in SECTIONS if name not in ONLY_IF_ASKED]
    add("--sections", nargs="+", choices=[*SECTIONS, SCRIPTS], default=usual, help=f"({usual})")
    add("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES), help="generated data (all)")
    add("--sets", nargs="+", metavar="SET", default=small.SETS, help="public sets (the 15 scored)")
    add("--scale", type=float, default=1.0, help="multiplies the size of all generated data (1)")
    add("--seed", type=int, default=0, help="another seed gives fresh data (0)")
    add("--clock", choices=["wall", "cpu"], default="wall", help="for ratios; cpu if busy (wall)")
    add("--limit", type=float, default=150, help="seconds for each process of mrfcm (150)")
    add("--peer-limit", type=float, default=120, help="seconds for each fit of a peer (120)")
    add("--peer-script", type=Path, metavar="FILE", help="peers.py, which runs the peers")
    add("--peer-environments", type=Path, metavar="DIR", help="holds getml/, featuretools/, ...")
    add("--no-peers", action="store_true", help="time mrfcm alone")
    add("--out", type=Path, metavar="FILE", default=Path(os.devnull), help="a copy of the table")
    options = parser.parse_args()
    if "MRFCM_DATA" not in os.environ:
        parser.error("set MRFCM_DATA to the folder of public data")
    os.environ["MRFCM_DATA"] = str(Path(os.environ["MRFCM_DATA"]).resolve())
    options.peers = None
    if not options.no_peers:
        if not (options.peer_script and options.peer_environments):
            parser.error("give --peer-script and --peer-environments, or --no-peers")
        peers = options.peers = Peers(
            options.peer_script.resolve(), options.peer_environments.resolve(), options.clock
        )
        for path in (peers.script, *(peers.python(peer.environment) for peer in PEERS)):
            if not path.exists():
                parser.error(f"{path} does not exist")
    return options


def lines(bench: Bench, sections: Sequence[str]) -> Iterator[str]:
    yield preface(bench)
    if tabled := [name for name in sections if name in SECTIONS]:
        yield HEADER
    for name in tabled:
        yield from map(str, SECTIONS[name](bench))
    if SCRIPTS in sections:
        yield from scripts.tables(bench)


def main() -> None:
    options = parse()
    # However the run is cut off, end the case in hand and remove the generated data.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch, options.out.open("w", encoding="utf-8") as out:
        bench = Bench(
            scratch=Path(scratch),
            peers=options.peers,
            shapes=options.shapes,
            sets=options.sets,
            scale=options.scale,
            seed=options.seed,
            clock=options.clock,
            limit=options.limit * PATIENCE[options.clock],
            peer_limit=options.peer_limit,
        )
        for line in lines(bench, options.sections):
            print(line, file=out, flush=True)
            print(line, flush=True)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("Stopped before the end.")
