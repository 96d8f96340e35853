"""Several people's maps: combine them and compare them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import nan
from typing import TYPE_CHECKING, Any, cast, get_args

import numpy as np

from mrfcm.arrays import Floats
from mrfcm.errors import DataError, SettingError, UnknownNameError, check_between
from mrfcm.maps.alignment import Aligned, align
from mrfcm.maps.concepts import Positions, chosen_word, is_labelled, listed
from mrfcm.maps.conventions import SETTINGS
from mrfcm.maps.edges import Pair, edges_from
from mrfcm.maps.opinions import Average, Group, Missing, Opinions
from mrfcm.progress import notes

if TYPE_CHECKING:
    import pandas as pd

    from mrfcm.maps.map import Map


Credibility = Mapping[str, float] | Sequence[float] | None

MEANINGS: dict[str, str] = {
    "zero": "An edge that a participant did not draw counts as 0.",
    "zero-if-known": "An edge that a participant did not draw counts as 0 if their map has both "
    "of its concepts, and as no opinion otherwise.",
    "skip": "An edge that a participant did not draw counts as no opinion.",
}


def combine(
    maps: Mapping[str, "Map"],
    aliases: Mapping[str, str] | None,
    credibility: Credibility,
    missing: str,
    average: str,
) -> dict[str, Any]:
    """The arguments of `Map` for the average of these participants' maps."""
    maps = {str(who): m for who, m in maps.items()}
    say = dict(zip(maps, credibilities(credibility, list(maps)), strict=True))
    maps = filled_in(maps)
    aligned = align(maps, aliases)
    concepts = list(dict.fromkeys(name for each in aligned.values() for name in each.names))
    group = group_of(aligned, [say[who] for who in maps], missing, average)
    weights = edges_from(weights_of(group), Positions(concepts))
    settings = shared_settings(list(maps.values()), list(aligned.values()), concepts)
    return {"weights": weights, "concepts": concepts, "spread": group, **settings}


def filled_in(maps: Mapping[str, "Map"]) -> dict[str, "Map"]:
    """Leave out the maps with no edge: a template that nobody filled in is not an opinion."""
    blank = [who for who, m in maps.items() if not len(m.edge_arrays)]
    if len(blank) == len(maps):
        raise DataError(f"None of the maps has an edge: {listed(blank)}.")
    if blank:
        notes.warning("Left out as blank, with no edge: %s.", listed(blank))
    return {who: m for who, m in maps.items() if len(m.edge_arrays)}


def group_of(
    members: Mapping[str, Aligned], credibility: list[float], missing: str, average: str
) -> Group:
    """Gather what each participant said of each edge."""
    missing = chosen_word("meaning for a missing edge", missing, MEANINGS)
    average = chosen_word("average", average, get_args(Average))
    said: dict[Pair, dict[int, float]] = defaultdict(dict)
    known_to = defaultdict(list)
    for at, member in enumerate(members.values()):
        for pair, weight in member.edges.items():
            said[pair][at] = weight
        for name in dict.fromkeys(member.names) if missing == "zero-if-known" else ():
            known_to[name].append(at)
    edges = [Opinions(*pair, list(each.values()), list(each)) for pair, each in said.items()]
    how = cast(Average, average), cast(Missing, missing)
    return Group(list(members), credibility, edges, *how, dict(known_to))


def weights_of(group: Group) -> dict[Pair, float]:
    """The group's weight for each edge that anyone drew. It may be 0."""
    pairs = ((edge.source, edge.target) for edge in group.edges)
    return dict(zip(pairs, group.weights().tolist(), strict=True))


def agreement(m: "Map") -> "pd.DataFrame":
    """A row for each edge that any participant drew.

    `drawn_by` counts them, `positive` and `negative` split that count by sign, and `low`, `high`
    and `deviation` describe the opinions that went into the average. Participants of
    credibility 0 are left out, and the others count equally.
    """
    import pandas as pd

    if not isinstance(m.spread, Group):
        raise SettingError("Only a combined map has participants who agree or disagree.")
    heard, weights = np.array(m.spread.credibility) > 0, m.edges
    pairs = [(edge.source, edge.target) for edge in m.spread.edges]
    edges = pd.DataFrame(pairs, columns=["source", "target"])
    edges["weight"] = [weights.get(pair, 0.0) for pair in pairs]
    parts = [_described(block[:, heard]) for block in m.spread.blocks()]
    return edges.join(pd.concat(parts, ignore_index=True))


def _described(block: Floats) -> "pd.DataFrame":
    import pandas as pd

    opinions, positive, negative = pd.DataFrame(block), (block > 0).sum(1), (block < 0).sum(1)
    counts = {"drawn_by": positive + negative, "positive": positive, "negative": negative}
    return pd.DataFrame(counts).assign(
        low=opinions.min(axis=1), high=opinions.max(axis=1), deviation=opinions.std(axis=1, ddof=0)
    )


def credibilities(given: Credibility, participants: list[str]) -> list[float]:
    """One credibility for each participant."""
    values: Any = [1.0] * len(participants) if given is None else given
    if is_labelled(values, participants):
        named = {str(name): value for name, value in values.items()}
        for name in named.keys() - set(participants):
            raise UnknownNameError.among("participant", name, participants)
        values = [named.get(name, 1.0) for name in participants]
    if np.shape(values) != (len(participants),):
        raise SettingError(
            f"There are {np.size(values)} credibilities for {len(participants)} maps."
        )
    for value in values:
        check_between("Each credibility", value, 0, 1e12)
    return [float(each) for each in values]


def shared_settings(
    members: list["Map"], aligned: list[Aligned], concepts: list[str]
) -> dict[str, Any]:
    """Each concept's rule, transfer, gain and bias, on which the maps must agree."""
    if len({m.conventions for m in members}) > 1 or len({m.scaling for m in members}) > 1:
        raise DataError("The maps differ in their conventions or scaling. Give them the same ones.")
    first = members[0]
    if (first.scaling is not None or first.order > 1) and any(
        each.names != concepts for each in aligned
    ):
        raise DataError(
            "Maps with a scaling or lags must have the same concepts in the same order."
        )
    settings: dict[str, Any] = {"conventions": first.conventions, "scaling": first.scaling}
    settings["order"] = first.order
    for setting in SETTINGS:
        chosen: dict[str, Any] = {}
        for m, each in zip(members, aligned, strict=True):
            values = np.broadcast_to(getattr(m, setting), len(each.names)).tolist()
            for name, value in zip(each.names, values, strict=True):
                if chosen.setdefault(name, value) != value:
                    raise DataError(
                        f"The maps give {name!r} both {chosen[name]!r} and {value!r} as its "
                        f"{setting}. Give them the same {setting} before combining."
                    )
        values = [chosen[name] for name in concepts]
        settings[setting] = values[0] if len(set(values)) == 1 else values
    return settings


@dataclass(frozen=True)
class EdgeDifference:
    source: str
    target: str
    first: float
    second: float
    difference: float
    kind: str
    """One of "same", "same sign", "opposite sign", "only first" and "only second"."""


@dataclass(frozen=True)
class Comparison:
    shared: list[str]
    only_first: list[str]
    only_second: list[str]
    concept_overlap: float
    """Concepts in both maps / concepts in either."""
    edge_overlap: float
    sign_agreement: float
    """The share of the edges in both maps that have the same sign in both."""
    distance: float
    """The mean |difference| over the edges in either map, a missing edge being 0."""
    edges: list[EdgeDifference] = field(repr=False)
    """The largest difference first."""

    def to_frame(self) -> "pd.DataFrame":
        """A row for each edge in either map."""
        import pandas as pd

        return pd.DataFrame(map(vars, self.edges), columns=list(EdgeDifference.__annotations__))


def compare(m: "Map", other: "Map", aliases: Mapping[str, str] | None = None) -> Comparison:
    """Match the concepts of two maps by name, or by `aliases`, and compare their edges."""
    if not hasattr(other, "edge_arrays"):
        raise DataError("A map is compared with another Map. Open a file with Map.read first.")
    first, second = align({"The first map": m, "The second map": other}, aliases).values()
    ours, theirs = dict.fromkeys(first.names), dict.fromkeys(second.names)
    edges = []
    for pair in first.edges | second.edges:
        before, after = first.edges.get(pair, 0.0), second.edges.get(pair, 0.0)
        edges.append(EdgeDifference(*pair, before, after, after - before, _kind(before, after)))
    shared = [name for name in ours if name in theirs]
    both = [edge for edge in edges if edge.first and edge.second]
    return Comparison(
        shared=shared,
        only_first=[name for name in ours if name not in theirs],
        only_second=[name for name in theirs if name not in ours],
        concept_overlap=len(shared) / len(ours | theirs),
        edge_overlap=_share(len(both), len(edges)),
        sign_agreement=_share(sum(edge.kind != "opposite sign" for edge in both), len(both)),
        distance=sum(abs(edge.difference) for edge in edges) / max(len(edges), 1),
        edges=sorted(edges, key=lambda edge: -abs(edge.difference)),
    )


def _kind(first: float, second: float) -> str:
    if not (first and second):
        return "only first" if first else "only second"
    if first == second:
        return "same"
    return "same sign" if (first > 0) == (second > 0) else "opposite sign"


def _share(part: int, whole: int) -> float:
    return part / whole if whole else nan
