"""The default learner's settings and its stages."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import Struct

from mrfcm.arrays import Ints
from mrfcm.dimensions.graph import Graph
from mrfcm.dimensions.shuffle import shuffle_by_content
from mrfcm.dimensions.steps import Dimension
from mrfcm.errors import DataError, SettingError, check_count
from mrfcm.levels.examples import Examples
from mrfcm.levels.levels import Levels
from mrfcm.levels.supervised.assembly import assemble
from mrfcm.levels.supervised.bins import Bins
from mrfcm.levels.supervised.boosting import boost
from mrfcm.levels.supervised.design import Candidates, Design
from mrfcm.levels.supervised.monotonic import required_signs
from mrfcm.levels.supervised.ridge import ridge
from mrfcm.levels.supervised.screening import choose, screen
from mrfcm.levels.supervised.stacking import blend, split
from mrfcm.parallel import in_threads
from mrfcm.tables.database import Database

# With more entities than this, measures are screened on a sample, which grows with them.
MAX_UNSCREENED = 4_000
SAMPLE_SHARE = 1 / 16
SAMPLE_SIZES = (2_000, 8_000)
STEPS_WHEN_CAPPED = 8


class Supervised(Struct, frozen=True, tag="supervised", tag_field="name"):
    """Settings of the default learner. None needs tuning: they are for those who defend a model.

    `max_measures` caps the measures that the model uses, and gives each a curve of its own, with
    no pairs. Raising a "table.column" in `rising` never lowers a score, and raising one in
    `falling` never raises it.
    """

    max_measures: int | None = None
    rising: tuple[str, ...] = ()
    falling: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.max_measures is not None:
            check_count("max_measures", self.max_measures, 1)
        if isinstance(self.rising, str) or isinstance(self.falling, str):
            raise SettingError('rising and falling are lists, such as ["loan.amount"].')

    def learn(
        self, db: Database, dimensions: Sequence[Dimension], examples: Examples, seed: int
    ) -> Levels:
        graph = Graph.of(db)
        extras = examples.labels, examples.weights
        examples = examples.take(
            shuffle_by_content(graph, dimensions, examples.entities, extras, seed)
        )
        design = self._design(db, dimensions, examples, seed)
        fitters = [partial(boost, design, seed), partial(ridge, design)]
        fit = blend(design, in_threads(lambda fitter: fitter(), fitters, len(design) > 2_000))
        mean_scores = design.weights @ fit.held_out / len(design) * design.unit + design.centre
        return assemble(split(design, fit), mean_scores, examples)

    def _design(
        self, db: Database, dimensions: Sequence[Dimension], examples: Examples, seed: int
    ) -> Design:
        graph = Graph.of(db)

        def design(candidates: Candidates, some: Examples) -> Design:
            cutoffs = None if graph.cutoffs is None else graph.cutoffs[some.entities]
            return Design.of(candidates, some, cutoffs)

        signs = required_signs(db, self.rising, self.falling, examples.task)
        sample = examples if len(examples) <= MAX_UNSCREENED else examples.take(_sample(examples))
        candidates = Candidates.proposed(graph, dimensions, sample.entities, signs)
        if not candidates.priors.any():
            raise DataError(
                f"Nothing tells the entities of {graph.target.name!r} apart: every input is the "
                "same for all of them. `mrfcm inspect` shows the roles and links that were found."
            )
        if sample is examples:
            candidates = candidates.take(np.flatnonzero(candidates.priors))
        else:
            candidates = candidates.take(screen(design(candidates, sample), len(examples), seed))
            candidates = candidates.pooled_for(graph, examples.entities)
        whole = design(candidates, examples)
        if self.max_measures is None:
            return whole
        # A capped model is meant to be read in full, so it gets few steps and no pairs.
        few = candidates.take(choose(replace(whole, pairs=False), self.max_measures, seed))
        few = replace(few, bins=Bins.of(few.values, STEPS_WHEN_CAPPED))
        return replace(whole, candidates=few, pairs=False)


def _sample(examples: Examples) -> Ints:
    """The first of the shuffled examples, taking from each class in turn so that none is missed."""
    size = int(np.clip(len(examples) * SAMPLE_SHARE, *SAMPLE_SIZES))
    if not examples.classes:
        return np.arange(size)
    order = np.argsort(examples.labels, kind="stable")
    labels = examples.labels[order]
    turns = np.empty(len(order), np.int64)
    turns[order] = np.arange(len(order)) - np.searchsorted(labels, labels)
    return np.sort(np.argsort(turns, kind="stable")[:size])
