"""Permutations that keep clusters."""

import numpy as np
import pytest

from forestry.study.design import Design


def clustered(rng, sizes):
    clusters = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return Design(np.ones(len(clusters)), clusters)


@pytest.mark.parametrize("jointly", [True, False])
def test_a_clusters_value_goes_whole_to_a_cluster_of_any_size(rng, jointly):
    design = clustered(rng, np.arange(1, 31))
    first, second = design.permuted(np.array([design.clusters] * 2), rng, jointly)
    donors = dict(zip(design.clusters, first, strict=True))
    assert sorted(donors.values()) == list(range(30)) and [donors[c] for c in design.clusters] == first.tolist()
    assert abs(np.corrcoef(list(donors), list(donors.values()))[0, 1]) < 0.5
    assert (first == second).all() == jointly


@pytest.mark.parametrize("jointly", [True, False])
def test_rows_that_differ_move_together_to_a_cluster_of_their_size(rng, jointly):
    design = clustered(rng, [1, 3, 4] * 10)
    (donors,) = design.permuted(np.arange(80)[None], rng, jointly)
    assert sorted(donors) == list(range(80))
    assert len(set(zip(design.clusters, design.clusters[donors], strict=True))) == 30
    assert (design.clusters[donors] == design.clusters).mean() < 0.3


def test_no_trend_over_visits_survives(rng):
    visits = np.tile(np.arange(4), 300)
    (shadow,) = Design(np.ones(1200), np.arange(1200) // 4).permuted(visits[None], rng)
    assert abs(np.corrcoef(visits, shadow)[0, 1]) < 0.1
