"""The lasso that predicts held-out rows best: its penalty, and whether it needs rules on several variables."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from forestry.runtime.kernels import Array
from forestry.statistics.rules.folds import Folds, beats
from forestry.statistics.rules.lasso import Lasso, PathPoint

_SHARES = 0.6 ** np.arange(1, 19)  # of the penalty that lets no term in, down to 1e-4 as in glmnet
_PATIENCE = 2  # steps along the path that gain nothing
_SHORTEST_PATH = 30  # terms that the lasso may hold, however small the cap
_SPARE_TERMS = 1.5  # and otherwise this multiple of the cap, since shortening drops many
_BEYOND_ADDITIVE = 1.0  # standard errors that rules on several variables must gain


@dataclass(frozen=True)
class Tuned:
    """The lassos of all folds, followed to the penalty with the least held-out loss."""

    lassos: list[Lasso]
    fold_paths: list[list[PathPoint]]  # as far as the best penalty
    losses: Array  # held out, by unit

    @cached_property
    def paths(self) -> list[list[PathPoint]]:
        """The folds' lasso paths, and then the path on all rows."""
        return [*self.fold_paths, list(self.lassos[-1].path(_SHARES[: len(self.fold_paths[0])]))]

    @cached_property
    def noise(self) -> float:
        lasso = self.lassos[-1]
        return lasso.family.assumed_dispersion(lasso.mean(self.paths[-1][-1].fit))


def tune(folds: Folds) -> Tuned:
    """The best lasso: an additive one, unless rules on several variables clearly do better."""
    full = _best_penalty(folds, folds.lassos)
    has_conjunctions = any(len(rule.conditions) > 1 for lasso in folds.lassos for rule in lasso.candidates.rules)
    if not has_conjunctions or folds.problem.settings.terms == "leaves":
        return full
    additive = _best_penalty(folds, [replace(lasso, candidates=lasso.candidates.additive()) for lasso in folds.lassos])
    return full if beats(full.losses, additive.losses, _BEYOND_ADDITIVE) else additive


def _best_penalty(folds: Folds, lassos: list[Lasso]) -> Tuned:
    """Follow the folds' paths together, until the held-out loss stops falling."""
    paths = [lasso.path(_SHARES) for lasso in lassos[:-1]]
    longest = max(_SHORTEST_PATH, _SPARE_TERMS * folds.problem.settings.max_terms)
    points: list[list[PathPoint]] = []
    losses: list[Array] = []
    best = 0
    for place in range(len(_SHARES)):
        points.append(folds.each(next, paths))
        fits = [point.fit for point in points[-1]]
        losses.append(folds.losses(lassos, fits))
        if losses[-1].mean() < losses[best].mean():
            best = place
        if place - best >= _PATIENCE or np.mean([fit.size for fit in fits]) > longest:
            break
    return Tuned(lassos, [list(path) for path in zip(*points[: best + 1], strict=True)], losses[best])
