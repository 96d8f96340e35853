"""A study's tables, maps and figures, written to a folder."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from mrfcm.atomic import replacing
from mrfcm.cells.write import write_table
from mrfcm.errors import FileError
from mrfcm.maps.concepts import listed
from mrfcm.maps.map import Map
from mrfcm.progress import counted_notes, notes
from mrfcm.study.figures import MAX_GROUPS
from mrfcm.study.permutation import PERMUTATIONS, can_be_tested
from mrfcm.tables.overwriting import refuse_overwriting

if TYPE_CHECKING:
    from mrfcm.study.study import Study

PICTURES, DOTS_AN_INCH = (".png", ".pdf"), 300
# What only some runs write, and an earlier one may have left.
OCCASIONAL = ("tests.csv", "notes.csv", "scenario*.*", "trajectories.*", "map_*.json")


@dataclass(frozen=True)
class Results:
    """Everything that `Study.write` wrote, each under its file's stem."""

    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    maps: dict[str, Map] = field(default_factory=dict)
    figures: dict[str, Figure] = field(default_factory=dict)

    @property
    def files(self) -> list[str]:
        pictures = [name + suffix for name in self.figures for suffix in PICTURES]
        return [*(f"{n}.csv" for n in self.tables), *(f"{n}.json" for n in self.maps), *pictures]


@counted_notes()
def write(
    study: "Study",
    folder: str | os.PathLike[str],
    by: str | None = None,
    *,
    clamp: Mapping[str, float] | None = None,
    push: Mapping[str, float] | None = None,
    missing: str = "zero",
    average: str = "mean",
    distance: str = "weights",
    permutations: int = PERMUTATIONS,
    seed: int = 0,
) -> Results:
    """Write each table as CSV, each map as JSON, and each figure as PNG and PDF, and give them all.

    `by` adds the groups' maps and the tests between them, and `clamp` or `push` a scenario.
    """
    out = Path(folder)
    if out.exists() and not out.is_dir():
        raise FileError(f"{out} is a file. Name a folder to write to.")
    if any(Path(each).resolve() == out.resolve() for each in study.sources):
        raise FileError(f"Write the results outside {out}, or they will be read as maps too.")
    results, groups = Results(), study.groups(by)
    tables, maps, figures = results.tables, results.maps, results.figures
    is_tested, is_drawn = by is not None and can_be_tested(groups), len(groups) <= MAX_GROUPS
    if by is not None and not is_tested:
        notes.warning("No test is made: %r needs two groups, and more people than groups.", by)
    if not is_drawn:
        notes.warning("With over %d groups, the figures show everyone together.", MAX_GROUPS)
    tables["metrics"], tables["summary"] = study.metrics(), study.summary(by)
    tables["centrality"] = study.centrality(by)
    tables["accumulation"] = study.accumulation(seed=seed)
    tables["distances"] = study.distances(distance)
    if by is not None and is_tested:
        tables["tests"] = study.test(by, distance=distance, permutations=permutations, seed=seed)
    by_group = study.group_maps(by, missing=missing, average=average)
    tables["edges"] = _edges(by_group)
    maps["map"] = study.aggregate(missing=missing, average=average)
    if by is not None:
        maps["map_two_stage"] = study.aggregate(by, missing=missing, average=average)
        maps |= {f"map_{at}_{_stem(k)}": m for at, (k, m) in enumerate(by_group.items(), 1)}
    tables["suggested_codebook"] = study.suggested_codebook()
    if len(written := study.notes()):
        tables["notes"] = written
    if clamp or push:
        run = study.scenario(clamp, push=push, by=by, missing=missing, average=average)
        tables["scenario"] = run.to_frame()
        tables["scenario_participants"] = run.by_participant()
        tables["trajectories"] = run.trajectories[run.largest()].stack().to_frame("change")
        if is_tested:
            tables["scenario_tests"] = run.test(permutations, seed)
        if not is_drawn:
            run = study.scenario(clamp, push=push, missing=missing, average=average)
        figures["scenario"], figures["trajectories"] = run.plot(), run.plot_trajectories()
    figures["centrality"] = study.plot_centrality(by if is_drawn else None)
    figures["accumulation"] = study.plot_accumulation(seed)
    figures["map"] = maps["map"].plot()
    for figure in figures.values():
        plt.close(figure)
    for name in results.files:
        refuse_overwriting(out / name, *(each for each in study.sources if Path(each).is_file()))
    _save(results, out)
    return results


def _edges(maps: Mapping[str, Map]) -> pd.DataFrame:
    """Each group's edges, those that most people drew first."""
    parts = {name: m.agreement() for name, m in maps.items()}
    table = pd.concat(parts, names=["group", None]).reset_index("group")
    table["all"] = table.groupby(["source", "target"])["drawn_by"].transform("sum")
    table = table.sort_values(["all", "source", "target"], ascending=[False, True, True])
    return table.drop(columns="all").reset_index(drop=True)


def _stem(group: str) -> str:
    """A group's name is users' text, and must not lead to another folder."""
    return re.sub(r"\W+", "_", group).strip("_")[:40]


def _save(results: Results, out: Path) -> None:
    for name, table in results.tables.items():
        write_table(table, out / f"{name}.csv")
    for name, m in results.maps.items():
        m.write(out / f"{name}.json")
    # Journals ask for TrueType fonts, which stay text in an editor.
    with plt.rc_context({"pdf.fonttype": 42}):
        for name, figure in results.figures.items():
            for suffix in PICTURES:
                with replacing(out / f"{name}{suffix}") as draft:
                    figure.savefig(draft, dpi=DOTS_AN_INCH)
    found = {path.name for pattern in OCCASIONAL for path in out.glob(pattern)}
    if stale := sorted(found - set(results.files)):
        notes.warning("%s also holds %s, which this run did not write.", out, listed(stale))
