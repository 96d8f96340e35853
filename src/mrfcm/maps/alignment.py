"""Giving several people's maps the same names for the same concepts."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING

from mrfcm.errors import SettingError
from mrfcm.maps.concepts import folded, listed, plain, twins
from mrfcm.maps.edges import Pair
from mrfcm.progress import counted_notes, notes

if TYPE_CHECKING:
    from mrfcm.maps.map import Map


@dataclass(frozen=True)
class Aligned:
    """One map in the names that all the maps share."""

    names: list[str]
    """For each of the map's own concepts. Aliases may give several of them one name."""
    edges: dict[Pair, float]


def align(
    maps: Mapping[str, "Map"], aliases: Mapping[str, str] | None, opposites: Collection[str] = ()
) -> dict[str, Aligned]:
    """Rename by `aliases`, and match names that differ only in spacing or letter case.

    The aliases in `opposites` reverse their concept, and so the sign of each of its edges.
    """
    aliases = aliases or {}
    with counted_notes():
        apart = _kept_apart(maps)
        shared = _SharedNames(aliases, maps, apart)
        aligned = {}
        for who, m in maps.items():
            found = [shared.of(name, folded(name) in apart[who]) for name in m.concepts]
            signs = [-1 if alias in opposites else 1 for _, alias in found]
            aligned[who] = _renamed(who, m, [name for name, _ in found], signs)
            _note_twins(who, aligned[who].names)
    if unused := [name for name in aliases if name not in shared.used]:
        notes.warning("None of these maps has %s: no alias was needed.", listed(unused))
    return aligned


def _kept_apart(maps: Mapping[str, "Map"]) -> dict[str, set[str]]:
    """For each map, the folded names whose letter case matters there.

    It matters in a map that has both r and R, and in all maps if at least half of those with
    either have both. Otherwise it is one person's slip, which changes nothing for the rest.
    """
    own = {who: twins(m.concepts) for who, m in maps.items()}
    having = Counter(key for m in maps.values() for key in set(map(folded, m.concepts)))
    doubled = Counter(key for keys in own.values() for key in keys)
    usual = {key for key, count in doubled.items() if 2 * count >= having[key]}
    return {who: keys | usual for who, keys in own.items()}


class _SharedNames:
    """Each concept's shared name: its alias, or else the first spelling of it."""

    def __init__(
        self, aliases: Mapping[str, str], maps: Mapping[str, "Map"], apart: Mapping[str, set[str]]
    ) -> None:
        self.aliases, self.used = aliases, set[str]()
        self.exact = {plain(name): name for name in aliases}
        self.loose = {folded(name): name for name in aliases}
        self.twins = set[str]().union(*apart.values())
        self._check()
        # Where one map has two spellings, the others take one of those, and join that concept.
        names = [n for who, m in maps.items() for n in m.concepts if folded(n) in apart[who]]
        names = [*aliases.values(), *names, *(n for m in maps.values() for n in m.concepts)]
        self.by_plain = {plain(name): name for name in reversed(names)}
        self.by_folded = {folded(name): name for name in reversed(names)}

    def _check(self) -> None:
        for old, new in self.aliases.items():
            if not (isinstance(new, str) and new.strip()):
                raise SettingError(
                    f"aliases must be {{a name: the shared name}}, but {old!r} has {new!r}."
                )
            onward = self.aliases.get(self.exact.get(plain(new), self.loose.get(folded(new), "")))
            if onward is not None and folded(onward) != folded(new):
                raise SettingError(
                    f"{new!r} is an alias of {onward!r} and has aliases of its own. "
                    "Point every alias at the final name."
                )

    def of(self, name: str, case_matters: bool) -> tuple[str, str | None]:
        """The shared name, and the alias that led to it."""
        alias = self.exact.get(plain(name), None if case_matters else self.loose.get(folded(name)))
        if alias is not None:
            self.used.add(alias)
            name = self.aliases[alias]
            case_matters = folded(name) in self.twins
        return self.by_plain[plain(name)] if case_matters else self.by_folded[folded(name)], alias


def _note_twins(who: str, names: list[str]) -> None:
    for key in sorted(twins(names)):
        both = listed(dict.fromkeys(name for name in names if folded(name) == key))
        notes.warning("%s: %s are kept apart. If they are one concept, give an alias.", who, both)


def _renamed(who: str, m: "Map", names: list[str], signs: list[int]) -> Aligned:
    """Edges that come to join the same concepts are averaged."""
    weights, at = defaultdict(list), m.position
    for (source, target), weight in m.edges.items():
        i, j = at(source), at(target)
        if names[i] == names[j] and i != j:
            notes.warning(
                "%s: the edge from %r to %r is dropped: they are one concept.", who, source, target
            )
        else:
            weights[names[i], names[j]].append(signs[i] * signs[j] * weight)
    for pair, each in weights.items():
        if min(each) < 0 < max(each):
            notes.warning("%s: edges of both signs are averaged from %r to %r.", who, *pair)
    means = {pair: fmean(each) for pair, each in weights.items()}
    return Aligned(names, {pair: mean for pair, mean in means.items() if abs(mean) > 1e-14})
