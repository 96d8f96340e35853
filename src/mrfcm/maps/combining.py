"""One map from many participants' maps."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast, get_args

import numpy as np

from mrfcm.errors import DataError, SettingError, UnknownNameError
from mrfcm.limits import check_between
from mrfcm.maps.aligning import Aligned, align
from mrfcm.maps.conventions import SETTINGS
from mrfcm.maps.edges import Pair
from mrfcm.maps.names import chosen_word, is_labelled
from mrfcm.maps.spread import Average, Group, Opinions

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
    maps: "Mapping[str, Map] | Iterable[Map | str | os.PathLike[str]] | str | os.PathLike[str]",
    *,
    aliases: Mapping[str, str] | None = None,
    credibility: Credibility = None,
    missing: str = "zero",
    average: str = "mean",
) -> "Map":
    """Average maps, or those in a workbook or folder, keeping every opinion as `spread`.

    `aliases` gives {a participant's name for a concept: the shared name}. `credibility` weighs
    the participants; one who is not named has 1. `missing` says what an undrawn edge means: "zero"
    (no influence), "skip" (no opinion), or "zero-if-known" (zero if the map has both concepts).
    """
    from mrfcm.maps.map import Map

    missing = chosen_word("meaning for a missing edge", missing, MEANINGS)
    average = chosen_word("average", average, get_args(Average))
    maps = _by_participant(maps)
    members = list(maps.values())
    aligned = align(members, aliases)
    pairs = list(dict.fromkeys(pair for each in aligned for pair in each.edges))
    columns = [_opinions(each, pairs, missing) for each in aligned]
    edges = [Opinions(*pair, [each[at] for each in columns]) for at, pair in enumerate(pairs)]
    names = [str(name) for name in maps]
    group = Group(names, credibilities(credibility, names), edges, cast(Average, average))
    concepts = list(dict.fromkeys(name for each in aligned for name in each.names))
    combined = Map.from_edges(dict(zip(pairs, group.weights(), strict=True)), concepts)
    return combined.replace(spread=group, **_shared_settings(members, aligned, concepts))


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


def _by_participant(maps: Any) -> Mapping[str, "Map"]:
    from mrfcm.maps.map import Map

    if isinstance(maps, str | os.PathLike):
        return Map.read_all(maps)
    if not isinstance(maps, Mapping):
        listed = list(maps) if isinstance(maps, Iterable) else []
        if listed and all(isinstance(each, str | os.PathLike) for each in listed):
            from mrfcm.maps.files.reading import read_many

            return read_many(map(Path, listed))
        maps = {f"map {number}": m for number, m in enumerate(listed, 1)}
    if not maps or not all(isinstance(m, Map) for m in maps.values()):
        raise DataError("Give a list of maps or of files to combine, or a workbook or folder.")
    return cast(Mapping[str, Map], maps)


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
