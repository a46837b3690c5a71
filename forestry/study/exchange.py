"""Permuting clustered rows: each cluster takes its values from one other, so that they stay as alike as they were."""

import numpy as np

from forestry.runtime.kernels import Array
from forestry.runtime.tasks import BLOCK_CELLS, blocks

_FEWEST_PEERS = 6  # clusters that exchange with each other, so that few keep their own values


def exchange_clusters(clusters: Array, columns: Array, rng: np.random.Generator, jointly: bool) -> Array:
    """The (columns, rows) permuted, with one donor cluster for all columns or one for each.

    Where every column is constant within clusters, any cluster can stand for any other. Otherwise donors are of
    similar size. A donor's rows are read round and round from a random one, so that no trend over visits survives.
    """
    by_cluster = np.argsort(clusters, kind="stable")
    sizes = np.bincount(clusters)
    starts = np.cumsum(sizes) - sizes
    places = np.argsort(by_cluster) - starts[clusters]  # of each row within its cluster
    is_constant = (columns == columns.take(by_cluster[starts][clusters], axis=1)).all()
    peers = np.zeros(len(sizes), int) if is_constant else _peer_groups(sizes)

    def donor_rows(lists: int) -> Array:
        donors = np.empty((lists, len(sizes)), int)
        donors[:, np.argsort(peers)] = np.argsort(peers + rng.random(donors.shape), axis=1)
        offsets = rng.integers(sizes[donors])
        donor_places = (places + offsets[:, clusters]) % sizes[donors][:, clusters]
        return by_cluster[starts[donors][:, clusters] + donor_places]

    if jointly:
        return columns.take(donor_rows(1)[0], axis=1)
    parts = (columns[block] for block in blocks(len(columns), BLOCK_CELLS / len(clusters)))
    return np.vstack([np.take_along_axis(part, donor_rows(len(part)), axis=1) for part in parts])


def _peer_groups(sizes: Array) -> Array:
    """Clusters of one size are peers. A rare size joins the next, and the largest few join those before."""
    _, size_ranks, counts = np.unique(sizes, return_inverse=True, return_counts=True)
    groups = np.zeros(len(counts), int)
    group = members = 0
    remaining = len(sizes)
    for rank, count in enumerate(counts.tolist()):
        if min(members, remaining) >= _FEWEST_PEERS:
            group += 1
            members = 0
        groups[rank] = group
        members += count
        remaining -= count
    return groups[size_ranks]
