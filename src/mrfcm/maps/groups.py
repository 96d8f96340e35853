"""Several people's maps: align their concepts, combine them and compare them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import nan
from statistics import fmean
from typing import TYPE_CHECKING, Any, cast, get_args

import numpy as np

from mrfcm.errors import DataError, SettingError, UnknownNameError, check_between
from mrfcm.maps.concepts import Positions, chosen_word, is_labelled, matching_key
from mrfcm.maps.conventions import SETTINGS
from mrfcm.maps.edges import Pair, matrix_from
from mrfcm.maps.uncertainty import Average, Group, Opinions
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


@dataclass(frozen=True)
class Aligned:
    """One map in the names that all the maps share."""

    names: list[str]
    """For each of the map's own concepts. Aliases may give several of them one name."""
    edges: dict[Pair, float]


def align(maps: Sequence["Map"], aliases: Mapping[str, str] | None) -> list[Aligned]:
    """Rename by `aliases`, and match names that differ only in spacing or letter case."""
    key = matching_key(*(m.concepts for m in maps))
    known = {key(name): name for m in reversed(maps) for name in m.concepts}
    renames = {}
    for old, new in (aliases or {}).items():
        if not isinstance(new, str):
            raise SettingError(
                f"aliases must be {{a name: the shared name}}, but {old!r} has {new}."
            )
        if key(old) not in known:
            raise UnknownNameError.among("concept", old, known.values(), "any of the maps")
        renames[key(old)] = new
    for new in renames.values():
        if key(renames.get(key(new), new)) != key(new):
            raise SettingError(
                f"{new!r} is an alias of {renames[key(new)]!r} and has aliases of its own. "
                "Point every alias at the final name."
            )
    known |= {key(new): new for new in renames.values()}
    return [
        _renamed(m, [known[key(renames.get(key(name), name))] for name in m.concepts]) for m in maps
    ]


def _renamed(m: "Map", names: list[str]) -> Aligned:
    """Edges that come to join the same concepts are averaged."""
    new_name = dict(zip(m.concepts, names, strict=True))
    weights = defaultdict(list)
    for (source, target), weight in m.edges.items():
        if new_name[source] == new_name[target] and source != target:
            notes.warning(
                "The edge from %r to %r is dropped: they are one concept.", source, target
            )
        else:
            weights[new_name[source], new_name[target]].append(weight)
    means = {pair: fmean(each) for pair, each in weights.items()}
    return Aligned(names, {pair: weight for pair, weight in means.items() if weight})


def combine(
    maps: Mapping[str, "Map"],
    aliases: Mapping[str, str] | None,
    credibility: Credibility,
    missing: str,
    average: str,
) -> dict[str, Any]:
    """The arguments of `Map` for the average of these participants' maps."""
    missing = chosen_word("meaning for a missing edge", missing, MEANINGS)
    average = chosen_word("average", average, get_args(Average))
    members = list(maps.values())
    aligned = align(members, aliases)
    pairs = list(dict.fromkeys(pair for each in aligned for pair in each.edges))
    columns = [_opinions(each, pairs, missing) for each in aligned]
    edges = [Opinions(*pair, [each[at] for each in columns]) for at, pair in enumerate(pairs)]
    names = [str(name) for name in maps]
    group = Group(names, credibilities(credibility, names), edges, cast(Average, average))
    concepts = list(dict.fromkeys(name for each in aligned for name in each.names))
    weights = matrix_from(dict(zip(pairs, group.weights(), strict=True)), Positions(concepts))
    settings = _shared_settings(members, aligned, concepts)
    return {"weights": weights, "concepts": concepts, "spread": group, **settings}


def agreement(m: "Map") -> "pd.DataFrame":
    """A row for each edge that any participant drew.

    `drawn_by` counts them, `positive` and `negative` split that count by sign, and `low`, `high`
    and `deviation` describe the opinions that went into the average. Participants of
    credibility 0 are left out, and the others count equally.
    """
    import pandas as pd

    if not isinstance(m.spread, Group):
        raise SettingError("Only a combined map has participants who agree or disagree.")
    opinions, weights = pd.DataFrame(m.spread.opinions()), m.edges
    opinions = opinions.loc[:, np.array(m.spread.credibility) > 0]
    pairs = [(edge.source, edge.target) for edge in m.spread.edges]
    positive, negative = (opinions > 0).sum(axis=1), (opinions < 0).sum(axis=1)
    return pd.DataFrame(pairs, columns=["source", "target"]).assign(
        weight=[weights.get(pair, 0.0) for pair in pairs],
        drawn_by=positive + negative,
        positive=positive,
        negative=negative,
        low=opinions.min(axis=1),
        high=opinions.max(axis=1),
        deviation=opinions.std(axis=1, ddof=0),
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


def _opinions(member: Aligned, pairs: list[Pair], missing: str) -> list[float | None]:
    known = set(member.names)

    def undrawn(pair: Pair) -> float | None:
        counts = missing == "zero" or (missing == "zero-if-known" and known.issuperset(pair))
        return 0.0 if counts else None

    return [member.edges.get(pair) or undrawn(pair) for pair in pairs]


def _shared_settings(
    members: list["Map"], aligned: list[Aligned], concepts: list[str]
) -> dict[str, Any]:
    """Each concept's rule, transfer, gain and bias, on which the maps must agree."""
    if len({m.conventions for m in members}) > 1 or len({m.scaling for m in members}) > 1:
        raise DataError("The maps differ in their conventions or scaling. Give them the same ones.")
    first = members[0]
    if first.scaling is not None and any(each.names != concepts for each in aligned):
        raise DataError("Maps with a scaling must have the same concepts in the same order.")
    settings: dict[str, Any] = {"conventions": first.conventions, "scaling": first.scaling}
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
    first, second = align([m, other], aliases)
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
