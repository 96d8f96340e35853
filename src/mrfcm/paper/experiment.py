"""The paper's experiment: its table and its figures."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from mrfcm.arrays import Floats
from mrfcm.atomic import replacing
from mrfcm.datasets.molecules import BACKGROUNDS, download, mutagenesis
from mrfcm.dimensions.paths import find_dimensions
from mrfcm.evaluation.cross_validation import constant_scores, held_out_scores
from mrfcm.evaluation.splits import Split, random_splits
from mrfcm.levels.examples import Examples
from mrfcm.levels.learners import Learner, as_learner
from mrfcm.levels.nhl_rcga import NhlRcga, fit_link
from mrfcm.levels.training import TrainingProblem
from mrfcm.model.model import Model
from mrfcm.progress import progress
from mrfcm.report.figures import plot_associations, plot_model
from mrfcm.report.style import INK, MUTED, NEGATIVE, POSITIVE
from mrfcm.tables.database import Database
from mrfcm.tables.encoded import Numbers

FOLDS = 10
SEEDS = 5
THRESHOLDS = tuple(percent / 100 for percent in range(60, 91, 2))
# Table 3 as printed. The paper does not say how its molecules were split, or what was timed.
PUBLISHED_ACCURACY = {"BK0": 0.823, "BK1": 0.829, "BK2": 0.827}
PUBLISHED_SECONDS = {"BK0": 0.78, "BK1": 0.8, "BK2": 0.8}

STYLES = ((INK, "o"), (POSITIVE, "s"), (NEGATIVE, "^"))


@dataclass(frozen=True)
class Score:
    """Held-out accuracy for each seed, and the median time of one cross-validation."""

    by_seed: tuple[float, ...]
    seconds: float = 0.0

    @property
    def mean(self) -> float:
        return float(np.mean(self.by_seed))

    @property
    def spread(self) -> float:
        """The standard deviation over the seeds."""
        return float(np.std(self.by_seed))


@dataclass(frozen=True)
class Stop:
    """Fits on all molecules that may stop at `threshold`. Each figure is a median over seeds."""

    threshold: float
    seconds: float
    generations: float
    fitness: float


@dataclass(frozen=True)
class Experiment:
    molecules: int
    seeds: int
    scores: Mapping[str, Mapping[str, Score]]  # by learner, then background
    unevolved: Mapping[str, Score]  # the best chromosome of generation 0, by background
    baselines: Mapping[str, Score]
    stops: Mapping[str, Sequence[Stop]]  # by background
    models: Mapping[str, Model]  # the paper's learner on all molecules, by background

    def to_dict(self) -> dict[str, object]:
        def each(figure: str) -> dict[str, dict[str, object]]:
            return {
                learner: {name: getattr(score, figure) for name, score in scores.items()}
                for learner, scores in self.scores.items()
            }

        maps = {name: model.map for name, model in self.models.items()}
        return {
            "molecules": self.molecules,
            "folds": FOLDS,
            "seeds": list(range(self.seeds)),
            "accuracy": each("mean"),
            "spread": each("spread"),
            "by_seed": each("by_seed"),
            "seconds": each("seconds"),
            "generation_0": {name: score.mean for name, score in self.unevolved.items()},
            "baselines": {name: score.mean for name, score in self.baselines.items()},
            "published": {"accuracy": PUBLISHED_ACCURACY, "seconds": PUBLISHED_SECONDS},
            "thresholds": self.stops,
            "maps": {n: {"concepts": m.concepts, "weights": m.weights} for n, m in maps.items()},
            "fits": {name: dict(model.levels.figures) for name, model in self.models.items()},
        }


def run_experiment(path: str | os.PathLike[str] | None = None, seeds: int = SEEDS) -> Experiment:
    """Cross-validate both learners on each background, with seeds from 0."""
    path = download() if path is None else path
    numbered = {name: mutagenesis(name, path, types_as_numbers=True) for name in BACKGROUNDS}
    data = {
        "nhl-rcga": numbered,
        "supervised": {name: mutagenesis(name, path) for name in BACKGROUNDS},
    }
    examples = Examples.of(numbered["BK2"])
    # Fitted first, so that no timing includes loading the compiled loops.
    models = {
        name: Model.trained(_problem(db, examples, NhlRcga(), 0)) for name, db in numbered.items()
    }
    stops = {name: _stops(db, examples, seeds) for name, db in numbered.items()}
    splits = [random_splits(examples, FOLDS, seed) for seed in range(seeds)]
    runs = [(learner, name) for learner in data for name in BACKGROUNDS]
    scores: dict[str, dict[str, Score]] = {learner: {} for learner in data}
    with progress("Table 3", len(runs)) as report:
        for done, (learner, name) in enumerate(runs, 1):
            db = data[learner][name]
            scores[learner][name] = cross_validated(db, examples, as_learner(learner), splits)
            report(done)
    at_once = NhlRcga(max_fitness=0.0)
    unevolved = {n: cross_validated(db, examples, at_once, splits) for n, db in numbered.items()}
    baselines = _baselines(numbered["BK2"], examples, splits)
    return Experiment(len(examples), seeds, scores, unevolved, baselines, stops, models)


def cross_validated(
    db: Database, examples: Examples, learner: Learner, by_seed: Sequence[Sequence[Split]]
) -> Score:
    """`by_seed` holds the folds of seed 0, of seed 1, and so on."""
    accuracies, seconds = [], []
    for seed, splits in enumerate(by_seed):
        started = time.perf_counter()
        scores = held_out_scores(_problem(db, examples, learner, seed), splits)
        seconds.append(time.perf_counter() - started)
        accuracies.append(_accuracy(examples, splits, scores))
    return Score(tuple(accuracies), float(np.median(seconds)))


def _accuracy(examples: Examples, splits: Sequence[Split], scores: Sequence[Floats]) -> float:
    held_out = np.concatenate([split.test for split in splits])
    return float(np.mean((np.vstack(scores)[:, 0] > 0) == examples.labels[held_out]))


def _baselines(
    db: Database, examples: Examples, by_seed: Sequence[Sequence[Split]]
) -> dict[str, Score]:
    """The commoner class, and a logistic regression on each of two columns, on the same folds."""
    owners = next(link.parent_rows for link in db.links if link.child == "Atom")
    ind1 = db.tables["Mole"].columns["ind1"]
    assert isinstance(ind1, Numbers)

    def predicted(column: Floats | None, split: Split) -> Floats:
        if column is None:
            return constant_scores(examples, split)
        link = fit_link(column[split.train, None], examples.take(split.train))
        return link.scores(column[split.test, None])

    def score(column: Floats | None) -> Score:
        runs = ((splits, [predicted(column, split) for split in splits]) for splits in by_seed)
        return Score(tuple(_accuracy(examples, *run) for run in runs))

    return {
        "majority class": score(None),
        "number of atoms": score(np.bincount(owners).astype(float)),
        "ind1": score(ind1.values),
    }


def _stops(db: Database, examples: Examples, seeds: int) -> list[Stop]:
    """Equation 13 as printed never nears these thresholds, so this takes its mean and a = 1."""
    paths = find_dimensions(db)

    def run(threshold: float, seed: int) -> tuple[float, float, float]:
        learner = NhlRcga(max_fitness=threshold, mean_error=True, scale=1.0)
        started = time.perf_counter()
        figures = TrainingProblem(db, examples, learner, paths, seed).train().figures
        return time.perf_counter() - started, figures["generations"], figures["fitness"]

    medians = (np.median([run(each, seed) for seed in range(seeds)], axis=0) for each in THRESHOLDS)
    return [Stop(each, *row.tolist()) for each, row in zip(THRESHOLDS, medians, strict=True)]


def write_pictures(experiment: Experiment, folder: str | os.PathLike[str]) -> list[Path]:
    """Write a PNG file for each figure, and give their paths."""
    written = []
    for name, figure in _figures(experiment):
        written.append(Path(folder, f"{name}.png"))
        try:
            with replacing(written[-1]) as draft:
                figure.savefig(draft)
        finally:
            plt.close(figure)
    return written


def plot_stops(stops: Mapping[str, Sequence[Stop]]) -> Figure:
    """Draw the generations and the time of a fit against its fitness threshold (Figure 6)."""
    figure = Figure(figsize=(6.4, 6), dpi=144, layout="constrained")
    above, below = figure.subplots(2, sharex=True)
    for (name, each), (colour, marker) in zip(stops.items(), STYLES, strict=True):
        thresholds = [s.threshold for s in each]
        fills = [colour if s.fitness >= s.threshold else "white" for s in each]
        generations, times = [s.generations for s in each], [1000 * s.seconds for s in each]
        for ax, values in (above, generations), (below, times):
            ax.plot(thresholds, values, color=colour, marker=marker, markersize=4, label=name)
            ax.scatter(thresholds, values, 36, fills, marker=marker, edgecolors=colour, zorder=3)
    above.set_yscale("symlog", linthresh=1, linscale=0.5)
    above.yaxis.set_major_formatter("{x:,.0f}")
    above.set(ylabel="generations", ylim=(-0.3, 2 * max(above.get_ylim()[1], 1)))
    above.set_title("Hollow: not reached, so the search ended on a stall.", size=9, color=MUTED)
    above.legend(frameon=False, loc="upper left")
    below.set(xlabel="fitness threshold (mean error, a = 1)", ylabel="time of one fit (ms)")
    below.set_ylim(bottom=0)
    below.set_title("Where no generation is needed, times differ by noise.", size=9, color=MUTED)
    for ax in above, below:
        ax.spines[["top", "right"]].set_visible(False)
    return figure


def _figures(experiment: Experiment) -> Iterator[tuple[str, Figure]]:
    for number, (name, model) in enumerate(experiment.models.items(), 3):
        yield f"figure-{number}-structure-{name}", plot_model(model)
    yield "figure-6-time", plot_stops(experiment.stops)
    yield "figure-7-matrix-BK2", plot_associations(experiment.models["BK2"])


def _problem(db: Database, examples: Examples, learner: Learner, seed: int) -> TrainingProblem:
    return TrainingProblem(db, examples, learner, find_dimensions(db), seed)
