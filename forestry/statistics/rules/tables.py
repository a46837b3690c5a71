"""The tables that a tuned lasso can be shortened to, and the choice among them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from forestry.runtime.kernels import Array
from forestry.statistics.rules.folds import Folds
from forestry.statistics.rules.newton import Fit, dispersion
from forestry.statistics.rules.shortening import shorten
from forestry.statistics.rules.tuning import Tuned
from forestry.study.terms import RuleModel

_SIZES = 1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 65, 80, 100, 130, 160, 200, 250, 300, 400

# These were chosen on the ordinary sets of docs/benchmarks.md.
_CHI_SQUARE_PER_TERM = 4  # what a plain term must gain
_NEGLIGIBLE = 0.001  # and this share of the loss besides, which matters with many rows
_TERMS_PER_EFFORT = 0.5  # a cut, a bend or a further condition makes a term dearer
_MOST_CONCEDED = 0.04  # the share of the loss that a shorter table may cost in all


class Table(NamedTuple):
    fits: Sequence[Fit]
    model: RuleModel  # on all rows
    losses: Array  # held out, by unit
    risk: float  # the loss expected on new rows
    length: float  # in plain terms; 0 if none was chosen


def empty_table(folds: Folds, tuned: Tuned) -> Table:
    """With only the forced terms."""
    return _table(folds, tuned, [lasso.first_fit for lasso in tuned.lassos])


def shortened_tables(folds: Folds, tuned: Tuned) -> list[Table]:
    """For each size, a shrunken table and a relaxed one."""
    paths = tuned.paths()
    longest = paths[-1][-1].fit.size
    room = folds.problem.settings.max_terms - int((tuned.lassos[-1].first_fit.terms >= 0).sum())
    sizes = sorted({size for size in (*_SIZES, room, longest) if 0 < size <= longest})
    ladders = folds.each(lambda job: list(shorten(*job, sizes)), list(zip(tuned.lassos, paths, strict=True)))
    tables = []
    for rung in range(len(ladders[-1])):
        shortened = [ladder[min(rung, len(ladder) - 1)] for ladder in ladders]
        shrunken = _table(folds, tuned, [each.shrunken for each in shortened])
        relaxed = _table(folds, tuned, [each.relaxed for each in shortened])
        # What shortening costs has two estimates, one held out but noisy and one steady but trusting the lasso.
        held_out_cost = shrunken.risk - tuned.losses.mean()
        steady_cost = np.mean([each.distance for each in shortened[:-1]])
        to_their_mean = (steady_cost - held_out_cost) / 2
        tables += [table._replace(risk=table.risk + to_their_mean) for table in (shrunken, relaxed)]
    return tables


def _table(folds: Folds, tuned: Tuned, fits: list[Fit]) -> Table:
    lasso = tuned.lassos[-1]
    model = folds.model(lasso, fits[-1])
    chosen = fits[-1].terms[fits[-1].is_active & (fits[-1].penalties > 0)]
    length = len(model.terms) + _TERMS_PER_EFFORT * lasso.candidates.efforts[chosen].sum() if len(chosen) else 0
    losses = folds.losses(tuned.lassos, fits)
    return Table(fits, model, losses, losses.mean(), length)


def best_table(folds: Folds, tuned: Tuned, tables: list[Table]) -> Table:
    """The least risk once the terms are paid for. The first table, which is empty, is only a last resort."""
    eligible = [table for table in tables if table.length]
    if not eligible:
        return tables[0]
    safest = min(eligible, key=lambda table: table.risk)
    lasso = tuned.lassos[-1]
    noise = dispersion(lasso.loss, lasso.mean(safest.fits[-1]))
    loss = min(abs(safest.risk), noise / 2)  # without the constant that a partial likelihood carries
    weights = folds.design.weights
    rows = weights.sum() ** 2 / (weights @ weights)  # Kish's effective number
    price = _CHI_SQUARE_PER_TERM * noise / (2 * rows) + _NEGLIGIBLE * loss
    close = [table for table in eligible if table.risk <= safest.risk + _MOST_CONCEDED * loss]
    return min(close, key=lambda table: table.risk + price * table.length)


def best_within(tables: list[Table], max_terms: int) -> Table:
    """The least risk among those short enough, for a cap that the best table breaks."""
    eligible = [table for table in tables if table.length and len(table.model.terms) <= max_terms]
    return min(eligible, key=lambda table: table.risk, default=tables[0])
