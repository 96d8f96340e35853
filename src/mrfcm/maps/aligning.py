"""Deciding which concepts of different maps are the same concept."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING

from mrfcm.errors import SettingError, UnknownNameError
from mrfcm.maps.edges import Pair
from mrfcm.maps.names import matching_key
from mrfcm.progress import notes

if TYPE_CHECKING:
    from mrfcm.maps.map import Map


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
