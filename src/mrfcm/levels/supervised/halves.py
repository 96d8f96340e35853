"""Refits on random halves of the entities, which vary as much as those of a bootstrap do.

The two halves of one split are the learner's inner folds: each is fitted once, and tunes the other.
That gives two refits for a fraction of one fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mrfcm.arrays import Bools, Floats, Ints
from mrfcm.dimensions.steps import Dimension
from mrfcm.levels.supervised.design import Design, Fit
from mrfcm.levels.supervised.level import Level, newton
from mrfcm.levels.supervised.stacking import full_fit


@dataclass(frozen=True, eq=False)
class Half:
    """A full model's scores on the scale of its link, for the entities that are read."""

    parts: Floats  # dimension, output, entity; centred
    scores: Floats  # entity, output
    unseen: Bools


@dataclass(frozen=True, eq=False)
class Halves:
    level: Level
    groups: Ints  # of each of the design's entities. A group stays together.
    read: Ints  # places among those entities
    dimensions: Sequence[Dimension]  # whose parts are wanted
    products: Floats  # a row for each of the model's: what it adds to each entity's score

    def refit(self, seed: int) -> list[Half]:
        sides = np.random.default_rng(seed).permutation(self.groups.max() + 1) % 2
        design = replace(self.level.design, folds=sides[self.groups], times=None)
        fit, scores = full_fit(design, seed)
        parts, (shift, unit) = (
            self._parts(design, fit),
            design.loss.restored(design.centre, design.unit),
        )
        lines = self.level.fit
        measures = lines.terms.measures[lines.concepts[:, 0]]
        fixed = [design.part_of(lines, measures == m)[0, 0] for m in lines.measures]
        basis = np.array([np.ones(len(design)), *fixed, *self.products / unit])
        found = []
        for unseen in range(2):
            whole, own = scores[unseen].T + design.offset, parts[:, unseen]
            whole += design.intercept(whole)
            if len(basis) > 1:  # Lines and products stay, and only their slopes are fitted again.
                slopes = newton(design, basis, design.folds != unseen, whole)
                whole += basis.T @ slopes
                for m, line, slope in zip(lines.measures, fixed, slopes[1:], strict=False):
                    own[self._is_of(design.candidates.owners[m])] += (1 + slope) * line[self.read]
            is_unseen = design.folds[self.read] == unseen
            found.append(Half(own * unit, whole[self.read] * unit + shift, is_unseen))
        return found

    def _is_of(self, owner: int) -> Bools:
        dimension = self.level.design.candidates.dimensions[owner]
        return np.array([each == dimension for each in self.dimensions], bool)

    def _parts(self, design: Design, fit: Fit) -> Floats:
        found = np.zeros((len(self.dimensions), 2, design.outputs.shape[1], len(self.read)))
        owners = design.owners_of(fit)
        for owner in np.unique(owners).tolist():
            if (wanted := self._is_of(owner)).any():
                found[wanted] = design.part_of(fit, owners == owner)[:2, :, self.read]
        return found
