import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from dupwatch.models.base.vectors import pair_cosines, quantise
from dupwatch.models.clustering.clusters import Links, cluster
from dupwatch.models.clustering.linkage import average_linkage
from dupwatch.models.search.index import nearest_within

THRESHOLD = 0.5


def links_of(table):
    left, right = np.nonzero(np.triu(table, 1))
    return Links(left, right, table[left, right])


def clustered(table):
    vectors = quantise(np.random.default_rng(0).normal(size=(len(table), 8)))
    scopes = np.zeros(len(table), np.int64)
    return cluster(len(table), links_of(table), THRESHOLD, lambda a, b: table[a, b], vectors, scopes)


def table_of(size, links):
    table = np.zeros((size, size), np.float32)
    for (one, other), probability in links.items():
        table[one, other] = table[other, one] = probability
    return table


def random_table(random, size):
    groups = random.integers(random.integers(1, 8), size=size)
    table = random.random((size, size)) ** np.where(groups[:, None] == groups, 0.4, 6)
    table = np.triu(table * (random.random((size, size)) < 0.9), 1).astype(np.float32)
    return table + table.T


def test_a_chain_does_not_become_one_cluster():
    canonical = clustered(table_of(200, {(row, row + 1): 0.9 for row in range(199)})).canonical
    assert np.bincount(canonical).max() == 2


def test_members_that_do_not_duplicate_the_canonical_leave_and_regroup():
    strong = dict.fromkeys([(0, 1), (0, 2), (1, 2), (1, 3), (1, 4), (2, 3), (2, 4), (3, 4)], 0.9)
    found = clustered(table_of(5, strong | {(0, 3): 0.4, (0, 4): 0.4}))
    assert found.canonical.tolist() == [0, 0, 0, 3, 3]


def test_large_groups_stay_whole_across_islands_and_within_their_scope():
    random = np.random.default_rng(0)
    group, island, scopes = random.integers(2, size=2000), random.integers(12, size=2000), np.arange(2000) % 2
    points = random.normal(size=(2, 64))[group] + 0.2 * random.normal(size=(12, 64))[island]
    vectors = quantise(points + 0.01 * random.normal(size=points.shape))
    rows = nearest_within(vectors, scopes).rows
    left, right = np.unique(np.sort([np.repeat(np.arange(2000), rows.shape[1]), rows.ravel()], axis=0), axis=1)
    assert (island[left] == island[right]).all()

    def score(left, right):
        return pair_cosines(vectors, left, right)

    found = cluster(2000, Links(left, right, score(left, right)), 0.8, score, vectors, scopes)
    _, first, expected = np.unique(2 * group + scopes, return_index=True, return_inverse=True)
    np.testing.assert_array_equal(found.canonical, first[expected])


@pytest.mark.parametrize("seed", range(20))
def test_linkage_equals_scipy(seed):
    table = random_table(np.random.default_rng(seed), 40)
    labels = fcluster(linkage(squareform(1 - table, checks=False), "average"), 1 - THRESHOLD, "distance")
    heads = average_linkage(np.arange(40), links_of(table), THRESHOLD)
    np.testing.assert_array_equal(heads[:, None] == heads, labels[:, None] == labels)


@pytest.mark.parametrize("seed", range(60))
def test_invariants(seed):
    random = np.random.default_rng(seed)
    size = random.integers(8, 70)
    table = random_table(random, size)
    table = table.round(1) if seed % 2 else table  # With ties, and without.
    canonical, probability = clustered(table)

    rows = np.arange(size)
    members = rows[canonical != rows]
    assert (canonical <= rows).all()
    assert (canonical[canonical] == canonical).all()
    np.testing.assert_array_equal(probability[members], table[members, canonical[members]])
    assert (probability >= THRESHOLD).all()
