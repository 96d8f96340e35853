"""The report of a flat map: its graph, its metrics, and a scenario that runs in the browser."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import product
from math import inf
from typing import Any

import msgspec
import numpy as np

from mrfcm.cells.text import FORMULA
from mrfcm.errors import SettingError
from mrfcm.maps import stepping
from mrfcm.maps.conventions import PRESETS, SETTINGS
from mrfcm.maps.map import Map
from mrfcm.maps.rules import RULES
from mrfcm.maps.simulation import Guarantee
from mrfcm.maps.structure import Loops, Structure, degrees
from mrfcm.maps.transfer import ROUNDING, TRANSFERS
from mrfcm.report.layout import Sketch, leaders, place
from mrfcm.report.rendering import render_page

# The page holds every edge, because a scenario runs on the whole map.
MAX_EDGES = 500_000
MAX_CONCEPTS_LISTED, LONGEST_LOOP = 400, 6


@dataclass(frozen=True)
class Concept:
    position: int
    name: str
    role: str
    edges_out: int
    indegree: float
    outdegree: float
    centrality: float


@dataclass(frozen=True)
class MapSource:
    """How `mrfcm simulate` opens the same map: a file's name, and its options by their names."""

    file: str = "map.json"
    options: Mapping[str, str | float | bool | None] = field(default_factory=dict)
    is_assumed: bool = True  # The map came from no file, so the reader must be sent one.


@dataclass(frozen=True)
class MapView:
    """What the templates say of a map."""

    map: Map
    title: str
    source: MapSource

    rules, transfers, presets, longest_loop = RULES, TRANSFERS, PRESETS, LONGEST_LOOP

    @property
    def size(self) -> str:
        order = f", of order {self.map.order}" * (self.map.order > 1)
        return self.map.describe().partition("; ")[0] + order

    @property
    def settings(self) -> str:
        return self.map.describe().partition("; ")[2]

    @cached_property
    def structure(self) -> Structure:
        return self.map.structure()

    @cached_property
    def loops(self) -> Loops:
        return self.map.loops(LONGEST_LOOP)

    @cached_property
    def sketch(self) -> Sketch:
        return Sketch.of(self.map)

    @cached_property
    def concepts(self) -> list[Concept]:
        """Those with the most influence on others come first."""
        central = np.argsort(-self._degrees["centrality"], kind="stable")[:MAX_CONCEPTS_LISTED]
        return sorted(map(self._concept, central.tolist()), key=lambda each: -each.outdegree)

    @property
    def leaders(self) -> list[Concept]:
        return [self._concept(at) for at in leaders(self.map)]

    def strongest_edges(self, concept: Concept, count: int) -> list[tuple[str, float]]:
        edges = self.map.edge_arrays
        own = np.flatnonzero(edges.sources == concept.position)
        own = own[np.argsort(-np.abs(edges.weights[own]), kind="stable")[:count]]
        return [(self.map.concepts[edges.targets[at]], float(edges.weights[at])) for at in own]

    @cached_property
    def _degrees(self) -> dict[str, Any]:
        return degrees(self.map)

    def _concept(self, at: int) -> Concept:
        names = "role", "edges_out", "indegree", "outdegree", "centrality"
        return Concept(at, self.map.concepts[at], *(self._degrees[name].item(at) for name in names))


def map_page(m: Map, title: str | None, source: MapSource | None = None) -> str:
    if len(m.edge_arrays) > MAX_EDGES:
        raise SettingError(
            f"This map has {len(m.edge_arrays):,} edges, and a report holds at most "
            f"{MAX_EDGES:,}. `mrfcm structure` describes a map of any size."
        )
    title = title or (m.drawing and m.drawing.info.get("name")) or "Fuzzy cognitive map"
    view = MapView(m, title, source or MapSource())
    data = {
        "map": _runnable(m),
        "graph": _graph(view.sketch),
        "saved": _saved_scenarios(m),
        "guarantees": _guarantees(m),
        "source": view.source,
        "formula": FORMULA,
    }
    scripts = "simulation", "flat_graph", "levers", "scenario", "sharing", "map_page"
    return render_page("map.html", view, data, "cytoscape", scripts)


def _runnable(m: Map) -> dict[str, object]:
    """All that static/simulation.js needs to end where `Map.scenario` does."""
    return {
        "concepts": m.concepts,
        "measured": len(m.measured),
        "edges": m.edge_arrays,
        **{name: np.broadcast_to(getattr(m, name), len(m.concepts)) for name in SETTINGS},
        "conventions": msgspec.structs.asdict(m.conventions),
        "presets": {
            name: {"rule": each.rule, "conventions": msgspec.structs.asdict(each.conventions)}
            for name, each in PRESETS.items()
        },
        "ranges": {name: np.clip([t.low, t.high], -1, 1) for name, t in TRANSFERS.items()},
        "scaling": m.scaling,
        "limits": {
            "rounding": ROUNDING,
            "returned": stepping.RETURNED,
            "nearlyReturned": stepping.NEARLY_RETURNED,
            "exploded": stepping.EXPLODED,
        },
    }


def _guarantees(m: Map) -> dict[str, object]:
    """What may be promised under each choice of preset, rule and transfer. "" is as saved."""
    has_drivers = bool(m.simulator.without_inputs.any())

    @cache
    def guarantee(rule: str, transfer: str, hold_drivers: bool) -> Guarantee:
        slope = TRANSFERS[transfer].slope if transfer else inf
        if m.order == 1 and transfer != "identity" and slope < inf:
            # A transfer function counts only by its steepest slope, and large maps are slow.
            return guarantee(rule, "identity", hold_drivers).steeper(slope)
        conventions = m.conventions.but(hold_drivers=hold_drivers)
        changed = {"rule": rule or m.rule, "transfer": transfer or m.transfer}
        return m.replace(conventions=conventions, **changed).guarantee()

    texts: dict[str, int] = {}
    chosen = {}
    for preset, rule, transfer in product(["", *PRESETS], ["", *RULES], ["", *TRANSFERS]):
        tool = PRESETS.get(preset)
        held = (tool or m).conventions.hold_drivers and has_drivers
        text = str(guarantee(rule or (tool.rule if tool else ""), transfer, held))
        chosen[f"{preset} {rule} {transfer}"] = texts.setdefault(text, len(texts))
    return {"texts": list(texts), "chosen": chosen}


def _graph(sketch: Sketch) -> dict[str, object]:
    return {
        "concepts": sketch.concepts,
        "edges": sketch.edges,
        "unstable": sketch.unstable,
        "leaders": sketch.leaders,
        "wide": place(sketch),
        "narrow": place(sketch, narrow=True),
    }


def _saved_scenarios(m: Map) -> list[list[tuple[int, float]]]:
    saved = m.drawing.scenarios if m.drawing else []
    return [[(m.position(name), value) for name, value in each.clamp.items()] for each in saved]
