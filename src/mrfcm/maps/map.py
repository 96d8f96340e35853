"""A flat fuzzy cognitive map and its settings."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from mrfcm.errors import DataError, SettingError, UnknownNameError
from mrfcm.maps import goal_seek, groups, lags, scenarios, simulation, structure, uncertainty
from mrfcm.maps.concepts import Positions, Scaling, checked_names, is_labelled
from mrfcm.maps.conventions import SETTINGS, Conventions, preset_named
from mrfcm.maps.edges import (
    Edges,
    Pair,
    check_weights,
    checked_edges,
    edges_from,
    frame_in_order,
    labelled_matrix,
    matrix_from,
    square_matrix,
)
from mrfcm.maps.engine import Simulator
from mrfcm.maps.record import Drawing, MapRecord, to_record
from mrfcm.maps.rules import Matrix, rule_name
from mrfcm.maps.transfer import transfer_name
from mrfcm.maps.uncertainty import Spread
from mrfcm.progress import notes

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

EXTRAS = ("conventions", "scaling", "confidence", "spread", "drawing", "order")
FIELDS = ("weights", "concepts", *SETTINGS, *EXTRAS)


class Map:
    """A flat fuzzy cognitive map: concepts joined by weights from -1 to 1.

    A step gives each concept the state `transfer(gain * input + bias)`, where its rule says what
    the input is. Each of those four is one value, or one a concept: a list, or {name: value}.
    A map never changes: `replace` and the `with_` methods give changed copies.

    Args:
        weights: A square array, labelled frame or sparse matrix, with a row a source.
        concepts: Their names. By default a frame's labels, or C1, C2 and so on.
        rule: "kosko" (the weighted sum of the sources), "modified" (plus the concept's own state)
            or "rescaled" (the same, on states stretched from [0, 1] to [-1, 1]).
        transfer: "logistic", "tanh", "bipolar", "bivalent", "trivalent", "sign", "linear" or
            "identity".
        gain: The factor on the input.
        bias: What is added after the gain.
        conventions: How a run starts and ends. `with_inference` sets them.
        scaling: The raw values at which each state is 0 and 1. `learn_map` sets it.
        confidence: A matrix of the support for each edge.
        spread: The weights' uncertainty. `combine`, `with_intervals` and `with_margin` set it.
        drawing: The layout, notes and scenarios of a Mental Modeler file.
        order: How many steps back the map looks. `learn_map` sets it, and adds a concept such as
            "rain (lag 2)" for each earlier state. `measured` lists the others.

    >>> m = Map([[0, 0.8], [0, 0]], ["rain", "harvest"])
    >>> m.simulate(clamp={"rain": 0})["harvest"].round(3).item()
    0.659
    >>> m.scenario({"rain": 1}).change.round(2).tolist()
    [0.34, 0.05]
    >>> m.with_edges({("harvest", "rain"): -0.2}).loops()[0].kind
    'balancing'
    """

    def __init__(
        self,
        weights: Matrix,
        concepts: Iterable[object] | None = None,
        rule: str | Sequence[str] = "modified",
        transfer: str | Sequence[str] = "logistic",
        gain: ArrayLike = 1.0,
        bias: ArrayLike = 0.0,
        *,
        conventions: Conventions | None = None,
        scaling: Scaling | None = None,
        confidence: Matrix = None,
        spread: Spread | None = None,
        drawing: Drawing | None = None,
        order: int = 1,
    ) -> None:
        if isinstance(weights, Edges):
            # The matrix waits until it is asked for: hundreds of thin maps then take little room.
            self.concepts = checked_names(concepts, weights.size)
            check_weights(weights, self.concepts)
            vars(self)["edge_arrays"] = weights
        else:
            vars(self)["weights"], self.concepts = labelled_matrix(weights, concepts)
        size, at = len(self.concepts), self.position
        self.order, self.measured = order, lags.measured(self.concepts, order)
        self.rule, self.transfer, self.gain, self.bias = lags.with_copying(
            self,
            _words("rule", rule, at, "modified", rule_name),
            _words("transfer", transfer, at, "logistic", transfer_name),
            _numbers("gain", gain, at, 1.0),
            _numbers("bias", bias, at, 0.0),
        )
        self.conventions = conventions or Conventions()
        if self.conventions.start is not None:
            _check_length("start", self.conventions.start, size)
        self.scaling, self.spread, self.drawing = scaling, spread, drawing
        if hasattr(confidence, "columns"):
            confidence, _ = frame_in_order(confidence, self.concepts)
        self.confidence = None if confidence is None else square_matrix(confidence, "confidence")
        if scaling is not None:
            _check_length("scaling", scaling.low, size)
        if self.confidence is not None:
            _check_length("confidence", range(self.confidence.shape[0]), size)
            if not np.isfinite(self.confidence.sum()):
                raise DataError("Each edge's confidence must be a finite number.")
        for edge in spread.edges if spread else ():
            self.position(edge.source), self.position(edge.target)

    def __setattr__(self, name: str, value: object) -> None:
        if name == "weights" or (name in FIELDS and name in vars(self)):
            raise AttributeError(f"A map never changes. Use m.replace({name}=...) for a copy.")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.describe()}>"

    def describe(self) -> str:
        """The map's size and how it runs, in a line."""
        values = {name: lags.own_setting(self, name) for name in SETTINGS}
        parts = [f"{name} {'by concept' if np.ndim(v) else v}" for name, v in values.items()]
        parts += ["drivers held"] * self.conventions.hold_drivers
        parts += [f"order {self.order}"] * (self.order > 1)
        copies = len(self.concepts) - len(self.measured)
        counts = {"concept": len(self.measured), "edge": len(self.edge_arrays) - copies}
        sizes = [f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items()]
        return f"{', '.join(sizes)}; {', '.join(parts)}"

    @cached_property
    def position(self) -> Positions:
        """`m.position(name)` is where that concept is in a state."""
        return Positions(self.concepts)

    @cached_property
    def weights(self) -> Matrix:
        return square_matrix(self.edge_arrays.matrix(), "weights")

    @cached_property
    def edge_arrays(self) -> Edges:
        return Edges.of(self.weights)

    @cached_property
    def simulator(self) -> Simulator:
        return Simulator.of(self)

    @property
    def edges(self) -> dict[Pair, float]:
        """The weight of each (source, target) that has one."""
        return self.edge_arrays.named(self.concepts)

    def replace(self, **changes: Any) -> "Map":
        """A copy with other values for some of the constructor's arguments."""
        for name in changes.keys() - set(FIELDS):
            raise UnknownNameError.among("argument", name, FIELDS, "Map")
        fields = {name: getattr(self, name) for name in FIELDS if name != "weights"}
        fields["weights"] = self.weights if "weights" in vars(self) else self.edge_arrays
        # What describes the old weights or names must not outlive them.
        if "weights" in changes:
            fields |= {"spread": None, "confidence": None}
        if "concepts" in changes:
            fields |= {"spread": None, "drawing": None}
        return Map(**fields | changes)

    def with_edges(self, edges: Mapping[Pair, float]) -> "Map":
        """A copy with these weights for some (source, target). A weight of 0 removes an edge."""
        names, at = self.concepts, self.position
        changed = {
            (names[at(a)], names[at(b)]): weight for (a, b), weight in checked_edges(edges).items()
        }
        return self.replace(weights=matrix_from(self.edges | changed, at))

    def with_inference(
        self,
        preset: str | None = None,
        *,
        rule: str | None = None,
        transfer: str | None = None,
        gain: float | None = None,
        hold_drivers: bool | None = None,
        steps: int | None = None,
        tolerance: float | None = None,
    ) -> "Map":
        """A copy that runs as another tool does, or with some settings changed, or both.

        `preset` is "fcmpy", "r-fcm", "fcmapper" or "mental-modeler". With one, `rule` and
        `transfer` may be given in that tool's words. `hold_drivers` keeps concepts with no inputs
        at their start. A run takes at most `steps`, and is at a fixed point once no concept moves
        by more than `tolerance`.
        """
        changes: dict[str, Any] = {"rule": rule, "transfer": transfer, "gain": gain}
        conventions = self.conventions
        if preset is not None:
            tool = preset_named(preset)
            conventions = tool.conventions
            changes["rule"] = tool.our_word(rule or tool.rule)
            changes["transfer"] = transfer and tool.our_word(transfer)
            if rule is None and self.rule not in ("modified", tool.rule):
                notes.warning(
                    "The preset sets the rule to %s. To use another, name it too.", tool.rule
                )
        given = {name: value for name, value in changes.items() if value is not None}
        return self.replace(conventions=conventions.but(steps, tolerance, hold_drivers), **given)

    @staticmethod
    def from_edges(
        edges: Mapping[Pair, float] | Iterable[tuple[str, str, float]],
        concepts: Iterable[str] | None = None,
    ) -> "Map":
        """A map from {(source, target): weight}, or from (source, target, weight) triples.

        `concepts` gives their order, and may add some that have no edges.
        """
        edges = checked_edges(edges)
        ends = (end for pair in edges for end in pair)
        names = [str(name) for name in (dict.fromkeys(ends) if concepts is None else concepts)]
        return Map(edges_from(edges, Positions(names)), names)

    @staticmethod
    def from_networkx(graph: Any, weight: str = "weight") -> "Map":
        """A map from a directed graph whose edges all have the attribute `weight`."""
        if not (hasattr(graph, "is_directed") and graph.is_directed()):
            raise DataError(
                "A map needs a directed graph. Use graph.to_directed() for two-way edges."
            )
        triples = list(graph.edges(data=weight))
        for source, target, value in triples:
            if isinstance(value, str) or value is None:
                raise DataError(
                    f"The edge from {source!r} to {target!r} has no number as {weight!r}."
                )
        m = Map.from_edges(triples, graph.nodes)
        changes: dict[str, Any] = {}
        for name in SETTINGS:
            values = [value for _, value in graph.nodes(data=name, default=getattr(m, name))]
            changes[name] = values[0] if len(set(values)) == 1 else values
        sure = {
            (a, b): value for a, b, value in graph.edges(data="confidence") if value is not None
        }
        return m.replace(confidence=matrix_from(sure, m.position) if sure else None, **changes)

    @staticmethod
    def from_record(record: MapRecord) -> "Map":
        """The map that `to_record` described."""
        positions = Positions(record.concepts)
        weights = {(edge.source, edge.target): edge.weight for edge in record.edges}
        if len(weights) < len(record.edges):
            raise DataError("An edge is listed twice.")
        sure = {
            (e.source, e.target): e.confidence for e in record.edges if e.confidence is not None
        }
        return Map(
            edges_from(weights, positions),
            record.concepts,
            record.rule,
            record.transfer,
            record.gain,
            record.bias,
            conventions=record.conventions,
            scaling=record.scaling,
            confidence=matrix_from(sure, positions) if sure else None,
            spread=record.spread,
            drawing=record.drawing,
            order=record.order,
        )

    @staticmethod
    def combine(
        maps: "Mapping[str, Map] | Iterable[Map | str | os.PathLike[str]] | str | os.PathLike[str]",
        *,
        aliases: Mapping[str, str] | None = None,
        credibility: groups.Credibility = None,
        missing: str = "zero",
        average: str = "mean",
    ) -> "Map":
        """Average maps, or those in a workbook or folder, keeping every opinion as `spread`.

        `aliases` gives {a participant's name for a concept: the shared name}. `credibility` weighs
        the participants; one who is not named has 1. `missing` says what an undrawn edge means:
        "zero" (no influence), "skip" (no opinion), or "zero-if-known" (zero if the map has both
        concepts). `average` is "mean" or "median". A map with no edge is left out.
        """
        return Map(**groups.combine(_by_participant(maps), aliases, credibility, missing, average))

    @staticmethod
    def read(
        path: str | os.PathLike[str],
        sheet: str | None = None,
        *,
        scale: float | Mapping[str, float] | None = None,
        columns: Mapping[str, str] | None = None,
        ignore: Sequence[str] | None = None,
        unset: float | None = None,
    ) -> "Map":
        """Open a matrix or edge list (CSV, Excel), a .mmp file, GraphML or our JSON.

        `sheet` chooses a sheet or a participant, where the file holds several maps. `scale` is the
        number that stands for a weight of 1, such as 3 for strengths of 1 to 3, or {word: weight}.
        `columns` gives {role: heading}, such as {"source": "Ursache"}, and `ignore` lists columns
        to leave out. `unset` is the weight of an edge that was drawn without one.
        """
        from mrfcm.maps.files.options import ReadOptions
        from mrfcm.maps.files.read import read

        return read(path, sheet, ReadOptions.of(scale, columns, ignore, unset))

    @staticmethod
    def read_all(
        path: str | os.PathLike[str],
        *,
        scale: float | Mapping[str, float] | None = None,
        columns: Mapping[str, str] | None = None,
        ignore: Sequence[str] | None = None,
        unset: float | None = None,
    ) -> dict[str, "Map"]:
        """Open each participant's map in a workbook, an edge list or a folder, as `read` does."""
        from mrfcm.maps.files.options import ReadOptions
        from mrfcm.maps.files.read import read_many

        return read_many([Path(path)], ReadOptions.of(scale, columns, ignore, unset))

    def write(self, path: str | os.PathLike[str], *, edge_list: bool = False) -> None:
        """Save in the format that the suffix names. Only .json keeps everything.

        The others are .csv, .tsv, .xlsx, .mmp, .graphml and .dot. With `edge_list`, a table has a
        row an edge in place of the matrix.
        """
        from mrfcm.maps.files.write import write

        write(self, path, edge_list)

    @staticmethod
    def write_all(maps: Mapping[str, "Map"], path: str | os.PathLike[str]) -> None:
        """Save a workbook with a sheet a participant."""
        from mrfcm.maps.files.write import write_all

        write_all(maps, path)

    def to_frame(self) -> "pd.DataFrame":
        """The weights, with a row a source and a column a target."""
        import pandas as pd

        if isinstance(self.weights, np.ndarray):
            return pd.DataFrame(self.weights, self.concepts, self.concepts, copy=True)
        return pd.DataFrame(self.weights.toarray(), self.concepts, self.concepts)

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the map with Matplotlib, on `ax` if that is given."""
        from mrfcm.report.figures import plot_map

        return plot_map(self, ax)

    def report(self, path: str | os.PathLike[str], *, title: str | None = None) -> None:
        """Write one HTML page that works offline: the graph, its measures and a live scenario."""
        from mrfcm.report.page import write_report

        write_report(self, path, title=title)

    def _repr_html_(self) -> str:
        from mrfcm.report.notebook import map_html

        return map_html(self)

    step = simulation.step
    simulate = simulation.simulate
    forecast = simulation.forecast
    to_states = simulation.to_states
    guarantee = simulation.guarantee

    scenario = scenarios.scenario
    edge_sensitivity = scenarios.edge_sensitivity
    sensitivity = scenarios.sensitivity
    seek = goal_seek.seek

    agreement = groups.agreement
    compare = groups.compare
    with_intervals = uncertainty.with_intervals
    with_margin = uncertainty.with_margin
    uncertainty = uncertainty.uncertainty

    centrality = structure.centrality
    loops = structure.loops

    to_networkx = structure.to_networkx
    to_record = to_record
    structure = structure.structure


def _words(
    what: str, given: Any, positions: Positions, default: str, our_name: Callable[[object], str]
) -> str | tuple[str, ...]:
    """A name, or a tuple of one a concept."""
    listed = _in_order(what, given, positions, default)
    if listed is None:
        return our_name(given)
    names = {word: our_name(word) for word in set(map(str, listed))}
    return tuple(names[str(word)] for word in listed)


def _numbers(what: str, given: Any, positions: Positions, default: float) -> Any:
    """A float, or a read-only array of one a concept."""
    listed = _in_order(what, given, positions, default)
    try:
        values = np.array(given if listed is None else listed, dtype=float)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.ndim > 1 or not np.isfinite(values).all():
        raise SettingError(f"The {what} must be a finite number, or one a concept, not {given!r}.")
    values.flags.writeable = False
    return values if values.ndim else float(values)


def _check_length(what: str, values: Sized, size: int) -> None:
    if len(values) != size:
        raise SettingError(f"The {what} has {len(values)} values, but there are {size} concepts.")


def _in_order(what: str, given: Any, positions: Positions, default: object) -> Any:
    """A value a concept, or None if `given` is one for all. Unnamed concepts get `default`."""
    if is_labelled(given, positions.concepts):
        values = [default] * len(positions.concepts)
        for name, value in given.items():
            values[positions(name)] = value
        return values
    if not (isinstance(given, list | tuple) or np.ndim(given)):
        return None
    _check_length(what, given, len(positions.concepts))
    return given


def _by_participant(maps: Any) -> Mapping[str, Map]:
    if isinstance(maps, str | os.PathLike):
        return Map.read_all(maps)
    if not isinstance(maps, Mapping):
        listed = list(maps) if isinstance(maps, Iterable) else []
        if listed and all(isinstance(each, str | os.PathLike) for each in listed):
            from mrfcm.maps.files.read import read_many

            return read_many(map(Path, listed))
        maps = {f"map {number}": m for number, m in enumerate(listed, 1)}
    if not maps or not all(isinstance(m, Map) for m in maps.values()):
        raise DataError("Give a list of maps or of files to combine, or a workbook or folder.")
    return cast(Mapping[str, Map], maps)
