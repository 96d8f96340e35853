"""`Study`: participants' maps, with their attributes and a codebook."""

import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mrfcm.cells.text import spell
from mrfcm.errors import (
    DataError,
    SettingError,
    UnknownNameError,
    check_between,
    check_count,
    setting,
)
from mrfcm.maps.alignment import Aligned, align
from mrfcm.maps.concepts import chosen_word, listed, matching_key
from mrfcm.maps.conventions import SETTINGS
from mrfcm.maps.edges import Pair
from mrfcm.maps.files.options import ReadOptions
from mrfcm.maps.files.read import leave_out, map_files, read_contents
from mrfcm.maps.groups import (
    MEANINGS,
    Credibility,
    credibilities,
    filled_in,
    group_of,
    shared_settings,
    weights_of,
)
from mrfcm.maps.map import Map
from mrfcm.maps.record import Drawing
from mrfcm.progress import notes
from mrfcm.report.style import counted
from mrfcm.study import figures, measures, results
from mrfcm.study.codebook import Codebook, Coding, near_matches
from mrfcm.study.measures import mean_with_interval, named_in
from mrfcm.study.participants import (
    Attributes,
    attribute_named,
    grouped,
    on_a_sheet,
    read_attributes,
    sheet_attributes,
)
from mrfcm.study.permutation import (
    PERMUTATIONS,
    Groups,
    anova,
    check_testable,
    permanova,
    with_holm,
)
from mrfcm.study.scenario import StudyScenario

EVERYONE = "all"


class Study:
    """Many participants' maps, to be measured, compared between groups and run.

    A study never changes: `where`, `pruned`, `condensed` and `with_inference` give copies. Wherever
    a method takes `by`, it names an attribute whose values are the groups.

    Args:
        maps: {participant: Map}. A map with no edge is left out.
        participants: Their attributes: a file or frame with a row each, or {participant:
            {attribute: value}}.
        codebook: A file with the columns name, concept, sign and category, or {name: concept}.

    >>> ann = Map.from_edges({("rain", "crops"): 0.8})
    >>> bo = Map.from_edges({("showers", "crops"): 1})
    >>> Study({"Ann": ann, "Bo": bo}, codebook={"showers": "rain"}).aggregate().edges
    {('rain', 'crops'): 0.9}
    """

    def __init__(
        self,
        maps: Mapping[str, Map],
        participants: Any = None,
        codebook: str | os.PathLike[str] | Mapping[str, str] | None = None,
    ) -> None:
        if not (maps and isinstance(maps, Mapping)) or not all(
            isinstance(m, Map) for m in maps.values()
        ):
            raise DataError("A study needs {participant: Map}. Open files with Study.read.")
        self.drawn = filled_in({str(who): m for who, m in maps.items()})
        self.sources: list[str | os.PathLike[str]] = [
            each for each in (participants, codebook) if _is_path(each)
        ]
        if isinstance(codebook, str | os.PathLike):
            self.codebook = Codebook.read(codebook)
        else:
            self.codebook = Codebook(Coding(dict(codebook or {})))
        self._attributes: Attributes = {}
        if participants is not None:
            self._attributes = read_attributes(participants, list(self.drawn), list(map(str, maps)))
        self._code(self.drawn, self.codebook.concepts)
        # A codebook is for the whole study, whatever is later chosen, condensed or pruned.
        self._coded = self._members

    def _code(self, maps: Mapping[str, Map], coding: Coding) -> None:
        self._members = align(maps, coding.names, coding.opposites)
        members, concepts = list(self._members.values()), self.concepts
        # A map with no edges, which says how each concept runs.
        settings = shared_settings(list(maps.values()), members, concepts) | {"scaling": None}
        self._settings = Map.from_edges({}, concepts).replace(**settings)

    @staticmethod
    def read(
        path: str | os.PathLike[str],
        participants: Any = None,
        codebook: str | os.PathLike[str] | Mapping[str, str] | None = None,
        *,
        scale: float | Mapping[str, float] | None = None,
        columns: Mapping[str, str] | None = None,
        ignore: Sequence[str] | None = None,
        unset: float | None = None,
    ) -> "Study":
        """Open a workbook, an edge list or a folder of maps. The keywords are those of `Map.read`.

        Attributes are also taken from a sheet that lists the participants, and from the columns of
        an edge list that have one value for each.
        """
        beside = [Path(each).resolve() for each in (participants, codebook) if _is_path(each)]
        files = map_files(Path(path))
        if Path(path).is_dir():
            files = [file for file in files if file.resolve() not in beside]
        contents = read_contents(files, ReadOptions.of(scale, columns, ignore, unset))
        study = Study(contents.maps, participants, codebook)
        people, found = list(study.drawn), dict(contents.attributes)
        sheet = on_a_sheet(contents.sheets, people) if participants is None else None
        if sheet is not None:
            notes.info("%s is read as the table of participants.", sheet.place)
            found |= sheet_attributes(sheet, people, list(contents.maps))
        if Path(path).resolve() not in beside:
            leave_out([grid for grid in contents.sheets if grid is not sheet])
        own = {name: {who: each.get(who, "") for who in people} for name, each in found.items()}
        study._attributes = own | study._attributes
        study.sources += [path, *files]
        return study

    def __repr__(self) -> str:
        return f"<Study: {self.describe()}>"

    def describe(self) -> str:
        """The study's size, in a line."""
        edges = {pair for each in self._members.values() for pair in each.edges}
        counts = {"participant": self._members, "concept": self.concepts, "distinct edge": edges}
        return ", ".join(counted(len(each), noun) for noun, each in counts.items())

    @property
    def concepts(self) -> list[str]:
        """The concepts of all the maps, after coding."""
        return list(dict.fromkeys(name for each in self._members.values() for name in each.names))

    @property
    def maps(self) -> dict[str, Map]:
        """Each participant's map after coding, unless pruning has left it no concept."""
        return {
            who: self._map(each.edges, each.names)
            for who, each in self._members.items()
            if each.names
        }

    @property
    def participants(self) -> pd.DataFrame:
        """A row a participant and a column an attribute, as text."""
        return pd.DataFrame(self._attributes, pd.Index(list(self._members), name="participant"))

    def groups(self, by: str | None = None) -> Groups:
        """The participants with each value of an attribute. Those with none are in no group."""
        if by is None:
            return {EVERYONE: list(self._members)}
        values = attribute_named(self._attributes, by)
        if not (groups := grouped({who: values[who] for who in self._members})):
            raise DataError(f"No participant has a value for {by!r}.")
        if blank := [who for who in self._members if not values[who]]:
            notes.warning("With no value for %r, these are in no group: %s.", by, listed(blank))
        return groups

    def where(self, by: str, *values: object) -> "Study":
        """The participants whose attribute has one of these values: `where("role", "farmer")`."""
        groups = self.groups(by)
        chosen = {who for v in values or [""] for who in groups[_among("value", spell(v), groups)]}
        return self._with({who: each for who, each in self._members.items() if who in chosen})

    def condensed(self) -> "Study":
        """Put each concept's category in its place. Edges between two categories are averaged."""
        if not self.codebook.categories.names:
            raise SettingError(f"Condensing needs a {setting('codebook')} with a column category.")
        coding, key = self.codebook.categories, matching_key(self.concepts)
        written = {key(name): name for name in coding.names}
        found = {name: written[key(name)] for name in self.concepts if key(name) in written}
        if alone := [name for name in self.concepts if name not in found]:
            notes.warning("These have no category, and stay as they are: %s.", listed(alone))
        names = {name: coding.names[row] for name, row in found.items()}
        opposites = {name for name, row in found.items() if row in coding.opposites}
        study = copy(self)
        study._code(self.maps, Coding(names, opposites))
        study._members = {who: study._members.get(who, old) for who, old in self._members.items()}
        return study

    def pruned(
        self, mentions: int = 0, edge_mentions: int = 0, weight: float = 0, isolated: bool = True
    ) -> "Study":
        """Drop from every map what is rare or weak in the study as a whole.

        That is each concept named by fewer than `mentions` participants, each edge drawn by fewer
        than `edge_mentions`, and each edge whose weight in `aggregate()` is smaller than `weight`.
        With `isolated`, each map also loses the concepts that then have no edge in it.
        """
        check_count("mentions", mentions, 0)
        check_count("edge_mentions", edge_mentions, 0)
        check_between("weight", weight, 0, 1)
        named = measures.named_by(self._members)
        rare = {name for name in self.concepts if len(named.get(name, ())) < mentions}
        drawn = Counter(pair for each in self._members.values() for pair in each.edges)
        means = self.aggregate().edges if weight else {}
        kept = {
            pair
            for pair, count in drawn.items()
            if count >= edge_mentions and rare.isdisjoint(pair)
            if abs(means.get(pair, 0)) >= weight - 1e-12
        }
        if not kept:
            raise SettingError("Pruning would leave no edge. Lower its thresholds.")
        members = {}
        for who, each in self._members.items():
            edges = {pair: value for pair, value in each.edges.items() if pair in kept}
            stay = {end for pair in edges for end in pair} if isolated else set(each.names) - rare
            members[who] = Aligned([name for name in each.names if name in stay], edges)
        return self._with(members)

    def with_inference(self, preset: str | None = None, **settings: Any) -> "Study":
        """A copy whose maps all run in another way. It takes what `Map.with_inference` takes."""
        study = copy(self)
        study._settings = self._settings.with_inference(preset, **settings)
        return study

    def suggestions(self) -> pd.DataFrame:
        """Names that look like a commoner one, or like its opposite. None is applied by itself."""
        named = measures.named_by(self._coded)
        chosen = {*self.codebook.concepts.names.values(), *self.codebook.categories.names}
        rows = [
            (m.name, m.concept, "+" if m.sign > 0 else "-", m.similarity, len(named[m.name]))
            for m in near_matches(named, chosen)
        ]
        return pd.DataFrame(rows, columns=["name", "concept", "sign", "similarity", "mentions"])

    def suggested_codebook(self) -> pd.DataFrame:
        """The codebook with the suggestions on top and a row for every other concept, to edit."""
        return self.codebook.table(self.suggestions(), measures.named_by(self._coded))

    def notes(self) -> pd.DataFrame:
        """What participants wrote on concepts and edges, under the names that they used."""
        rows = []
        for who in self._members:
            drawing = self.drawn[who].drawing or Drawing()
            rows += [(who, name, "", each.get("notes")) for name, each in drawing.concepts.items()]
            for source, targets in drawing.edges.items():
                rows += [(who, source, name, each.get("notes")) for name, each in targets.items()]
        written = [row for row in rows if (row[-1] or "").strip()]
        return pd.DataFrame(written, columns=["participant", "concept", "target", "notes"])

    def metrics(self) -> pd.DataFrame:
        """A row a participant: their attributes, and the size and structure of their map."""
        metrics = self._metrics()
        clashes = {name: f"{name} (attribute)" for name in ("participant", *metrics.columns)}
        return self.participants.rename(columns=clashes).join(metrics)

    def summary(self, by: str | None = None) -> pd.DataFrame:
        """The mean and standard deviation of each metric in each group."""
        metrics = self._metrics()
        parts = {
            name: metrics.loc[members].agg(["count", "mean", "std"]).T
            for name, members in self.groups(by).items()
        }
        table = pd.concat(parts, names=["group", "measure"]).swaplevel().loc[metrics.columns]
        return table.rename(columns={"std": "deviation"}).astype({"count": int}).reset_index()

    def centrality(self, by: str | None = None) -> pd.DataFrame:
        """A row for each concept and group, the most central first.

        `mentions` counts who gave the concept an edge. Degrees are means over the group's maps,
        with 0 where it is absent, and `low` to `high` is the 95% interval of the mean centrality.
        """
        inward, outward = measures.degrees_of(self._members, self.concepts)
        total, parts = inward + outward, []
        for name, members in self.groups(by).items():
            mean, low, high = mean_with_interval(total.loc[members])
            columns = {"group": name, "mentions": (total.loc[members] > 0).sum()}
            columns["indegree"] = inward.loc[members].mean()
            columns["outdegree"] = outward.loc[members].mean()
            columns |= {"centrality": mean, "low": low.clip(lower=0), "high": high}
            parts.append(pd.DataFrame(columns))
        order = total.mean().sort_values(ascending=False, kind="stable").index
        return pd.concat(parts).loc[order].reset_index()

    def accumulation(self, orders: int = 500, seed: int = 0) -> pd.DataFrame:
        """The distinct concepts and edges in 1, 2, ... maps, and how many the last one added.

        The means are exact, over every order of the maps. `_low` to `_high` holds 95% of `orders`.
        """
        check_count("orders", orders, 1)
        check_count("seed", seed, 0)
        return measures.accumulation(list(self._members.values()), orders, seed)

    def aggregate(
        self,
        by: str | None = None,
        *,
        missing: str = "zero",
        average: str = "mean",
        credibility: Credibility = None,
    ) -> Map:
        """One map of everyone. The keywords are those of `Map.combine`.

        With `by` it is made in two stages, as the average of the groups' maps, so that a large
        group has no more say than a small one. `credibility` then weighs the groups.
        """
        members = self._members
        if by is not None:
            maps = self.group_maps(by, missing=missing, average=average)
            members = {name: Aligned(m.concepts, m.edges) for name, m in maps.items()}
        return self._combined(members, credibility, missing, average)

    def group_maps(
        self, by: str | None = None, *, missing: str = "zero", average: str = "mean"
    ) -> dict[str, Map]:
        """The average map of each group, with its members' opinions as `spread`."""
        return {
            name: self._combined({who: self._members[who] for who in each}, None, missing, average)
            for name, each in self.groups(by).items()
        }

    def distances(self, measure: str = "weights") -> pd.DataFrame:
        """The distance between each two participants' maps.

        "weights" is the mean absolute difference over the edges in either, as in `Map.compare`.
        "edges" and "concepts" are the share of those in either map that are not in both.
        """
        people = pd.Index(list(self._members), name="participant")
        values = measures.distances(list(self._members.values()), measure)
        return pd.DataFrame(values, people, list(people))

    def test(
        self, by: str, *, distance: str = "weights", permutations: int = PERMUTATIONS, seed: int = 0
    ) -> pd.DataFrame:
        """Test whether groups differ, in their whole maps and in each metric, by shuffling people.

        `r_squared` is the share of the variation that lies between groups. Read `p_adjusted`, which
        allows for the number of rows.
        """
        check_testable(groups := self.groups(by))
        whole = permanova(self.distances(distance), groups, permutations, seed)
        metrics = anova(self._metrics(), groups, permutations, seed)
        return with_holm(pd.concat([whole, metrics], ignore_index=True))

    def scenario(
        self,
        clamp: Mapping[str, float] | None = None,
        *,
        push: Mapping[str, float] | None = None,
        by: str | None = None,
        missing: str = "zero",
        average: str = "mean",
    ) -> StudyScenario:
        """Run one scenario on each participant's own map, and on each group's average map.

        Someone who never named an outcome, or nothing that the scenario sets, counts as expecting
        no change in it. With `missing` as "skip" or "zero-if-known", they are left out of its mean.
        """
        averaged = self.group_maps(by, missing=missing, average=average)
        drawn = {who: each for who, each in self._members.items() if each.edges}
        maps = ((who, self._map(each.edges, named_in(each))) for who, each in drawn.items())
        skip = chosen_word("meaning for a missing edge", missing, MEANINGS) != "zero"
        levers = self._levers(clamp, "clamp"), self._levers(push, "push")
        return StudyScenario.of(maps, averaged, self.groups(by), *levers, skip)

    def plot_centrality(self, by: str | None = None, top: int = 10) -> Figure:
        """Bars of each group's mean centrality with its 95% interval, for the `top` concepts."""
        table = self.centrality(by)
        table = table[table["concept"].isin(table["concept"].unique()[:top])]
        label = "Mean centrality (sum of absolute weights), with 95% interval"
        return figures.bars(table, "centrality", self.groups(by), label)

    def plot_accumulation(self, seed: int = 0) -> Figure:
        """Curves of distinct concepts and edges, which level off once more maps add little."""
        return figures.accumulation(self.accumulation(seed=seed))

    write = results.write

    def _with(self, members: dict[str, Aligned]) -> "Study":
        study = copy(self)
        study._members = members
        return study

    def _metrics(self) -> pd.DataFrame:
        rows = [measures.metrics_of(each) for each in self._members.values()]
        return pd.DataFrame(rows, pd.Index(list(self._members), name="participant"))

    def _map(self, edges: Mapping[Pair, float], names: Sequence[str], **more: Any) -> Map:
        """A map of some of the concepts, each of which runs as it does in the study."""
        names, whole = list(dict.fromkeys(names)), self._settings
        for setting_name in SETTINGS:
            value = getattr(whole, setting_name)
            more[setting_name] = (
                [value[whole.position(n)] for n in names] if np.ndim(value) else value
            )
        return Map.from_edges(edges, names).replace(conventions=whole.conventions, **more)

    def _combined(
        self, members: Mapping[str, Aligned], credibility: Credibility, missing: str, average: str
    ) -> Map:
        group = group_of(members, credibilities(credibility, list(members)), missing, average)
        names = [name for each in members.values() for name in each.names]
        return self._map(weights_of(group), names or self.concepts, spread=group)

    def _levers(self, values: Mapping[str, float] | None, what: str) -> dict[str, float]:
        if not isinstance(values, Mapping | None):
            raise SettingError(f"{what} must be {{concept: value}}, not {values!r}.")
        for name, value in (values or {}).items():
            check_between(f"The {what} of {name!r}", value, -1e6, 1e6)
        concepts = self.concepts
        return {_among("concept", k, concepts): float(v) for k, v in (values or {}).items()}


def _is_path(value: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(value, str | os.PathLike)


def _among(kind: str, name: str, known: Collection[str]) -> str:
    """One of the known names, in any letter case."""
    key = matching_key(known)
    for each in known:
        if key(each) == key(str(name)):
            return each
    raise UnknownNameError.among(kind, name, known, "the study")
