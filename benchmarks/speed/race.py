"""Find the fastest peer on some data without waiting for the slowest."""

from benchmarks.speed.bench import Bench, Data
from benchmarks.speed.cost import Cost
from benchmarks.speed.peers import PEERS


def fastest_peer(bench: Bench, data: Data, limit: float, option: str) -> tuple[str, Cost]:
    """Each peer is stopped once it has taken longer than the best so far.

    A stopped peer still counts at the time that it had reached, so the result is never too slow.
    """
    assert bench.peers is not None
    costs = {}
    for peer in PEERS:
        cost = costs[peer.title] = bench.peers.measure(peer, data.folder, limit, option)["fit"]
        if cost.is_whole:
            limit = min(limit, bench.seconds(cost))
    return min(costs.items(), key=lambda each: (bool(each[1].failure), bench.seconds(each[1])))
