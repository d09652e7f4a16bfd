import numpy as np
import pytest

from dupwatch.models.base import graphs
from dupwatch.models.base.vectors import pair_cosines, quantise, unit
from dupwatch.models.search import index
from dupwatch.models.search.index import NEIGHBOURS, Index, assign_cells, cell_count, fit_centroids, nearest_within


def clustered(count, seed=0):
    """Groups of about five near copies, within broad topics."""
    random = np.random.default_rng(seed)
    groups = random.normal(size=(40, 48))[random.integers(40, size=count // 5 + 1)]
    groups += random.normal(size=groups.shape)
    return quantise(groups[random.integers(len(groups), size=count)] + random.normal(0, 0.5, (count, 48)))


def same(one, other):
    return all(np.array_equal(a, b, equal_nan=True) for a, b in zip(one, other, strict=True))


@pytest.fixture
def small_cells(monkeypatch):
    monkeypatch.setattr(index, "_LARGEST_EXACT_SCOPE", 500)
    monkeypatch.setattr(index, "_ROWS_TO_SCAN", 200)
    monkeypatch.setattr(index, "_FEWEST_PROBES", 4)


def test_quantising_keeps_cosines():
    rows = np.random.default_rng(0).normal(size=(3000, 96)) * np.logspace(-6, 6, 3000)[:, None]
    rows[0] = 0
    vectors, left, right = quantise(rows), np.arange(3000), np.arange(3000)[::-1]
    assert list(np.abs(vectors).max(axis=1)) == [0] + [127] * 2999
    expected = (unit(rows)[left] * unit(rows)[right]).sum(axis=1)
    assert pair_cosines(vectors, left, right) == pytest.approx(expected, abs=0.005)
    assert np.array_equal(pair_cosines(vectors, left, right), pair_cosines(vectors, right, left))


@pytest.mark.parametrize("seed", range(8))
def test_exact_search_equals_brute_force_within_scopes_of_any_size(seed):
    random = np.random.default_rng(seed)
    sizes = random.choice([1, 2, 10, 63, 64, 65, 200], size=12)
    scopes = random.permutation(np.repeat(random.integers(-(2**62), 2**62, 13), [*sizes, 1100]))
    vectors = clustered(len(scopes), seed)
    vectors[0] = 0
    cosines = np.where(scopes[:, None] == scopes, unit(vectors) @ unit(vectors).T, np.nan)
    np.fill_diagonal(cosines, np.nan)

    found = nearest_within(vectors, scopes, threads=2)
    assert found.similarities == pytest.approx(-np.sort(-cosines)[:, :NEIGHBOURS], abs=1e-5, nan_ok=True)
    of_rows = np.where(found.rows < 0, np.nan, np.take_along_axis(cosines, found.rows, axis=1))
    assert found.similarities == pytest.approx(of_rows, abs=1e-5, nan_ok=True)


def test_nothing_to_find():
    vectors, scopes = clustered(3), np.array([5, 5, 5])
    assert nearest_within(vectors[:0]).rows.shape == (0, NEIGHBOURS)
    assert (nearest_within(vectors[:1]).rows == -1).all()
    assert (Index(vectors[:0], scopes[:0]).search(vectors, scopes, 2, 1).rows == -1).all()
    assert Index(vectors, scopes).search(vectors, np.array([4, 5, 6]), 1, 1).rows.tolist() == [[-1], [1], [-1]]


def test_ties_go_to_the_lowest_rows():
    found = nearest_within(np.repeat(clustered(1), 1500, axis=0))
    assert found.rows[3].tolist() == [0, 1, 2, *range(4, NEIGHBOURS + 1)]
    assert found.rows[-1].tolist() == list(range(NEIGHBOURS))


def test_processors_without_vnni_get_the_same_neighbours(monkeypatch):
    vectors = np.sign(clustered(300)) * np.int8(127)
    native = nearest_within(vectors)
    monkeypatch.setattr(graphs, "signed_products_are_exact", lambda: False)
    assert same(nearest_within(vectors), native)


def test_cells_keep_near_neighbours_in_large_and_middling_scopes(small_cells):
    vectors = clustered(8000)
    scopes = np.random.default_rng(1).choice(3, size=8000, p=[0.88, 0.1, 0.02])
    centroids = fit_centroids(vectors, cell_count(7000), 2)
    index = Index(vectors, scopes, centroids, assign_cells(vectors, centroids, 2))
    found, exact = (each.search(vectors, scopes, 10, 2) for each in (index, Index(vectors, scopes)))

    assert list(found.rows[:, 0]) == list(range(8000))
    assert (scopes[found.rows] == scopes[:, None]).all()
    hits = (exact.rows[:, :, None] == found.rows[:, None]).any(axis=2)
    assert not hits.all()
    near = (exact.similarities > 0.75) & (np.arange(10) > 0)
    assert all(hits[near & (scopes == scope)[:, None]].mean() > 0.95 for scope in (0, 1))
    assert hits[scopes == 2].all()


def test_a_result_ignores_the_other_queries_and_the_threads(small_cells):
    vectors, scopes = clustered(3000), np.arange(3000) % 2
    centroids = fit_centroids(vectors, 60, 1)
    assert np.array_equal(centroids, fit_centroids(vectors, 60, 3))
    index = Index(vectors, scopes, centroids)
    together = index.search(vectors, scopes, 5, 3)
    for row in range(0, 3000, 150):
        alone = index.search(vectors[[row]], scopes[[row]], 5, 1)
        assert same(alone, [column[[row]] for column in together])


def test_cells_survive_identical_vectors_and_a_short_sample(small_cells):
    found = nearest_within(np.repeat(clustered(2), 400, axis=0))
    assert found.similarities == pytest.approx(np.ones((800, NEIGHBOURS)), abs=1e-5)
    assert len(fit_centroids(clustered(5), 100, 1)) == 5
    assert cell_count(500) == 0 < cell_count(501)


def test_vectors_with_a_common_component_probe_more_cells(small_cells, monkeypatch):
    vectors = quantise(np.random.default_rng(0).normal(1.2, 1, size=(3000, 96)))
    vectors[0] = 0
    scopes = np.zeros(3000, dtype=np.int64)
    exact = Index(vectors, scopes).search(vectors, scopes, 5, 1).rows
    index = Index(vectors, scopes, fit_centroids(vectors, 100, 1))

    def recall():
        return (exact[:, :, None] == index.search(vectors, scopes, 5, 1).rows[:, None]).any(axis=2).mean()

    widened = recall()
    monkeypatch.setattr("dupwatch.models.search.index._PROBES_IF_UNDECIDED", 1)
    assert widened > recall() + 0.1
