"""What holds for every measure, and the published simulations."""

import numpy as np
import pytest
from helpers import FORMULAS, value, with_signal
from scipy import stats

import forestry
from benchmarks.calibration.published import SIMULATIONS
from forestry import ForestryError
from forestry.statistics.importance.measures import MEASURES

pytestmark = pytest.mark.filterwarnings("ignore:In most of their trees")


@pytest.mark.parametrize("simulation", SIMULATIONS)
def test_published_simulations(simulation):
    assert [words for words, _, holds in simulation(np.random.default_rng(0), 100) if not holds] == []


@pytest.mark.parametrize("response", FORMULAS)
@pytest.mark.parametrize("measure", MEASURES)
def test_every_measure_finds_the_signal_or_refuses(rng, response, measure):
    frame = with_signal(rng, response)
    one, two = (forestry.fit(FORMULAS[response], frame, trees=150, min_leaf=5, threads=threads) for threads in (1, 2))
    if one.task not in MEASURES[measure].tasks:
        with pytest.raises(ForestryError, match="use 'permutation'"):
            one.importance(measure)
    else:
        assert one.importance(measure)["term"][0] == "signal"
        assert one.importance(measure).equals(two.importance(measure))


def test_measures_side_by_side(heart_forest):
    table, agreement = heart_forest.compare_importance(["permutation", "splits"])
    assert value(agreement, "permutation", "splits") == pytest.approx(
        stats.spearmanr(table["permutation"], table["splits"])[0]
    )
