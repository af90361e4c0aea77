import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import pairwise_kernels

from mil import kernels
from mil.bags import as_bags
from mil.kernels import Kernel
from mil.solvers.kernel import gram as gram_module
from mil.solvers.kernel.distinct import DistinctInstances
from mil.solvers.kernel.dual import DualSolution, find_smallest
from mil.solvers.kernel.gram import EagerGram, Gram


def read_rows(gram, ids):
    """Return the kernel rows `ids` in float64, with the offset added back."""
    rows = np.vstack([gram.rows.values[slots] for _, slots in gram.rows.fetch_batches(ids)])
    instance_counts = np.concatenate((np.ones(gram.n), np.diff(gram.distinct.offsets)))
    return rows + gram.offset * instance_counts[ids, None]


@pytest.mark.parametrize("name", kernels.KERNELS)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("cache_size", [1e-6, 10])
def test_rows_match_sklearn(name, storage, cache_size, monkeypatch):
    monkeypatch.setattr(kernels, "BLOCK_SIZE", 64)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 3)).round()
    bags, kernel = as_bags([storage(bag) for bag in np.split(X, 9)]), Kernel(name, 0.7, 2, 1.0)
    K = pairwise_kernels(X, metric=name, filter_params=True, gamma=0.7, degree=2, coef0=1.0)
    gram = Gram.from_bags(bags, kernel, cache_size)
    columns = gram.get_columns(bags)
    assert gram.n == len(np.unique(X, axis=0)) < len(X)
    for _ in range(5):
        indices = rng.integers(90, size=40)
        np.testing.assert_allclose(read_rows(gram, columns[indices])[:, columns], K[indices], atol=1e-6)
        np.testing.assert_allclose(read_rows(gram, gram.get_bag_rows(bags))[:, columns], bags.sum(K), atol=1e-5)
    np.testing.assert_allclose(kernel.dot(bags.X, bags.X, X[:, 0]), K @ X[:, 0], atol=1e-9)


def test_subsets_share_matrix_within_cache_size():
    bags = as_bags(np.random.default_rng(0).normal(size=(200, 10, 3)))
    gram = Gram.from_bags(bags.take([0, 1]), Kernel(), cache_size=1)
    assert Gram.from_bags(bags.take([5]), Kernel(), cache_size=1) is gram
    read_rows(gram, np.arange(gram.n))
    assert gram.rows.values.nbytes + gram.products.values.nbytes <= 2**20


@pytest.mark.parametrize("gamma", [1e-4, 0.3, 40])
@pytest.mark.parametrize(
    ("density", "cache_size", "precise"), [(1, 10, False), (1, 1e-6, False), (1, 10, True), (0.02, 10, False)]
)
def test_recomputed_scores_have_double_precision(gamma, density, cache_size, precise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 100)) * (rng.random((90, 100)) < density) / 5
    gram = Gram.from_bags(as_bags(np.split(X, 9)), Kernel("rbf", gamma), cache_size, precise)
    coef = rng.normal(size=gram.n) * (rng.random(gram.n) < 0.5)
    X = X[np.unique(gram.distinct.column, return_index=True)[1]]
    result = gram.recompute_scores(DualSolution(coef, np.full(gram.n, np.nan), coef, 0.0, 0.0, 0, True))
    np.testing.assert_allclose(result.Ka, np.exp(-gamma * cdist(X, X, "sqeuclidean")) @ coef, rtol=0, atol=1e-12)


def test_eager_matrix_equals_on_demand_rows(monkeypatch):
    X = np.random.default_rng(0).normal(size=(23, 7, 5))
    X[3, :2] = X[0, 0]
    eager = Gram.from_bags(as_bags(X), Kernel("rbf", 0.2), 10)
    monkeypatch.setattr(gram_module, "MAX_EAGER_SIZE", 0)
    on_demand = Gram.from_bags(as_bags(X), Kernel("rbf", 0.2), 10)
    assert isinstance(eager, EagerGram) and not isinstance(on_demand, EagerGram)
    ids = np.arange(eager.n + 23)[::-1]
    np.testing.assert_array_equal(read_rows(eager, ids), read_rows(on_demand, ids))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("density", [0, 0.02, 0.04, 1])
def test_distinct_storage_depends_on_density(storage, density):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 200)) * (rng.random((60, 200)) < density)
    X[40:] = X[:20]
    distinct = DistinctInstances.from_pool(as_bags([storage(bag) for bag in np.split(X, 6)]).pool)
    assert distinct.n == len(np.unique(X, axis=0)) and sparse.issparse(distinct.X) == (density < 0.03)
    np.testing.assert_array_equal(sparse.csr_array(distinct.X).toarray()[distinct.column], X)


@pytest.mark.parametrize("count", range(8))
def test_smallest_slopes_exclude_infinity_and_tie_by_index(count):
    slope = np.array([2, np.inf, 1, 2, -np.inf, 2])
    assert set(find_smallest(slope, count)) == set([4, 2, 0, 3, 5][:count])


def test_distances_are_invariant_to_large_offset():
    X = np.random.default_rng(0).normal(size=(20, 2))
    np.testing.assert_allclose(Kernel()(X + 1e9, X + 1e9), Kernel()(X, X), atol=1e-5)
