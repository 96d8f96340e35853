"""One scenario, run on the map that each participant drew."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mrfcm.arrays import Bools, Floats
from mrfcm.errors import SettingError, check_between, setting
from mrfcm.maps.concepts import listed
from mrfcm.maps.map import Map
from mrfcm.maps.scenarios import Intervention
from mrfcm.maps.simulation import Simulation, run
from mrfcm.progress import notes
from mrfcm.study import figures
from mrfcm.study.measures import mean_with_interval
from mrfcm.study.permutation import PERMUTATIONS, Groups, anova, check_testable, with_holm

STEPS_KEPT = 30
CONCEPTS_TESTED = 20


@dataclass(frozen=True)
class Response:
    """What a scenario does to one map."""

    change: dict[str, float]
    path: Floats
    """The change from the baseline's end: a row for each of the first steps."""
    settled: bool


def respond(m: Map, clamp: Mapping[str, float], push: Mapping[str, float]) -> Response:
    """Run as much of the scenario as the map has concepts for."""
    own = set(m.concepts)
    clamp, push = ({k: v for k, v in each.items() if k in own} for each in (clamp, push))
    if not (clamp or push):
        return Response(dict.fromkeys(m.concepts, 0.0), np.zeros((STEPS_KEPT + 1, len(own))), True)
    action, start = Intervention.of(m, clamp, push, None), np.ones(len(own))
    baseline = run(m, m.conventions, start)

    def scenario(steps: int) -> Simulation:
        beginning = action.beginning(m, start, baseline.final)
        return run(m, m.conventions.but(steps), beginning, action.clamps, action.pushes)

    result, path = scenario(m.conventions.steps), scenario(min(STEPS_KEPT, m.conventions.steps))
    steps = np.minimum(np.arange(STEPS_KEPT + 1), path.steps)
    change = result.final - baseline.final
    # What no path leads to has only moved by what was left over when the baseline stopped.
    change[~_reached(m, [*clamp, *push])] = 0
    return Response(
        dict(zip(m.concepts, change.tolist(), strict=True)),
        path.trajectory[steps] - baseline.final,
        baseline.period == 1 and result.period == 1,
    )


def _reached(m: Map, levers: list[str]) -> Bools:
    edges, reached = m.edge_arrays, np.isin(m.concepts, levers)
    while not reached[following := edges.targets[reached[edges.sources]]].all():
        reached[following] = True
    return reached


@dataclass(frozen=True, eq=False)
class StudyScenario:
    """The changes in each participant's map, and their means by group."""

    clamp: dict[str, float]
    push: dict[str, float]
    groups: Groups = field(repr=False)
    changes: pd.DataFrame = field(repr=False)
    """A row a participant and a column a concept, empty where the participant is not counted."""
    named: pd.DataFrame = field(repr=False)
    """Whether the participant named that concept, and one that the scenario sets."""
    settled: pd.Series = field(repr=False)
    group_maps: pd.DataFrame = field(repr=False)
    """The change in each group's average map."""
    trajectories: pd.DataFrame = field(repr=False)
    """The mean change at each of the first steps: a row for each group and step."""

    @classmethod
    def of(
        cls,
        maps: Iterable[tuple[str, Map]],
        group_maps: Mapping[str, Map],
        groups: Groups,
        clamp: dict[str, float],
        push: dict[str, float],
        skip: bool,
    ) -> "StudyScenario":
        """`maps` come one at a time, each with only the concepts that its participant named."""
        if not (clamp or push):
            raise SettingError(f"A scenario needs {setting('clamp')} or {setting('push')}.")
        people = pd.Index([who for each in groups.values() for who in each], name="participant")
        responses = {who: respond(m, clamp, push) for who, m in maps if who in people}
        levers = {*clamp, *push}
        reached = {who: r for who, r in responses.items() if not levers.isdisjoint(r.change)}
        concepts = dict.fromkeys(name for r in responses.values() for name in r.change)
        outcomes = pd.Index([name for name in concepts if name not in clamp], name="concept")
        rows = [reached[who].change if who in reached else {} for who in people]
        changes = pd.DataFrame(rows, people).reindex(columns=outcomes).astype(float)
        settled = pd.Series([who not in reached or reached[who].settled for who in people], people)
        averaged = {name: respond(m, clamp, push) for name, m in group_maps.items()}
        _note(
            [who for who in people if who not in reached],
            [*people[~settled], *(name for name, r in averaged.items() if not r.settled)],
            skip,
        )
        paths = {
            name: _mean_path([reached.get(who) for who in members], outcomes, skip)
            for name, members in groups.items()
        }
        return cls(
            clamp,
            push,
            groups,
            changes if skip else changes.fillna(0),
            changes.notna(),
            settled.rename("settled"),
            pd.DataFrame({name: r.change for name, r in averaged.items()}).T,
            pd.concat(paths, names=["group", "step"]),
        )

    @property
    def title(self) -> str:
        held = [f"{name} held at {value:g}" for name, value in self.clamp.items()]
        return ", ".join([*held, *(f"{name} pushed by {v:g}" for name, v in self.push.items())])

    def largest(self, count: int | None = None) -> list[str]:
        """The concepts that change, by the mean size of the change over all participants."""
        sizes = self.changes.fillna(0).abs().mean().sort_values(ascending=False, kind="stable")
        return list(sizes.index[sizes > 0][:count])

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each concept and group, the largest changes first.

        `low` to `high` is Student's interval for the mean, and `lowest` to `highest` the range of
        the participants' own results. `rises` and `falls` count participants.
        """
        check_between("level", level, 0.01, 0.9999)
        parts = []
        for name, members in self.groups.items():
            own = self.changes.loc[members]
            mean, low, high = mean_with_interval(own, level)
            columns = {"group": name, "counted": own.count()}
            columns["named"] = self.named.loc[members].sum()
            columns |= {"change": mean, "low": low, "high": high}
            columns |= {"lowest": own.min(), "highest": own.max()}
            columns |= {"rises": (own > 0).sum(), "falls": (own < 0).sum()}
            columns["group_map"] = self.group_maps.loc[name].reindex(own.columns)
            parts.append(pd.DataFrame(columns))
        order = dict.fromkeys([*self.largest(), *self.changes.columns])
        return pd.concat(parts).loc[list(order)].reset_index()

    def by_participant(self) -> pd.DataFrame:
        """A row for each participant and concept that they named."""
        table = self.changes.stack()[self.named.stack()].to_frame("change").reset_index()
        group_of = {who: name for name, members in self.groups.items() for who in members}
        table.insert(1, "group", table["participant"].map(group_of))
        return table.assign(settled=table["participant"].map(self.settled))

    def test(self, permutations: int = PERMUTATIONS, seed: int = 0) -> pd.DataFrame:
        """Test whether the groups differ, in each of the 20 concepts that change most."""
        check_testable(self.groups)
        changes = self.changes[self.largest(CONCEPTS_TESTED)]
        tests = with_holm(anova(changes, self.groups, permutations, seed))
        return tests.drop(columns="groups").rename(columns={"measure": "concept"})

    def plot(self, top: int = 10) -> Figure:
        """Bars of each group's mean change with its 95% interval, for the `top` concepts."""
        table = self.to_frame()
        table = table[table["concept"].isin(self.largest(top))]
        label = "Mean change from the baseline, with 95% interval"
        return figures.bars(table, "change", self.groups, label, self.title)

    def plot_trajectories(self, top: int = 6) -> Figure:
        """Each group's mean change step by step, with a panel for each of the `top` concepts."""
        return figures.trajectories(self.trajectories[self.largest(top)], self.groups, self.title)


def _mean_path(responses: list[Response | None], concepts: pd.Index, skip: bool) -> pd.DataFrame:
    sums, counts = np.zeros((STEPS_KEPT + 1, len(concepts))), np.zeros(len(concepts))
    for response in filter(None, responses):
        at = concepts.get_indexer(list(response.change))
        sums[:, at[at >= 0]] += response.path[:, at >= 0]
        counts[at[at >= 0]] += 1
    shares = np.where(counts > 0, counts, np.nan) if skip else len(responses)
    return pd.DataFrame(sums / shares, columns=concepts)


def _note(unreached: list[str], unsettled: list[str], skip: bool) -> None:
    if unreached:
        meaning = "are left out" if skip else "count as no change"
        names = listed(unreached)
        notes.info("These named nothing that the scenario sets, and %s: %s.", meaning, names)
    if unsettled:
        notes.warning(
            "The maps of %s reached no fixed point, so their changes depend on the step at which "
            "they stopped. A lower gain may settle them.",
            listed(unsettled),
        )
