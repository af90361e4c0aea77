"""Sequences of squared-hinge SVMs compared with scikit-learn's SVC, and their cached kernel block."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from mil.solvers.kernel import squared_path
from mil.solvers.kernel.centred_block import CentredBlock
from mil.solvers.kernel.dual import find_smallest
from mil.solvers.kernel.rows import RowCache
from mil.solvers.kernel.squared_path import SquaredPath
from tests.reference_svm import reference_scores

TRACKED = np.arange(40)


@pytest.fixture(autouse=True)
def reduce_spare_members(monkeypatch):
    """Force small problems to rebuild their working sets, as large problems do."""
    monkeypatch.setattr(squared_path, "MIN_SPARE", 4)


class SVMSequence:
    """200 examples in 230 columns. The beliefs of the first 40 converge to 0 or 1, as in annealing."""

    def __init__(self, seed, C=2.0, linear=False):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(230, 4))
        self.columns = rng.permutation(230)[:200]
        X[self.columns[:20]] += 2
        self.K = X @ X.T / 8 if linear else rbf_kernel(X, gamma=0.2)
        self.cost, self.side = C * rng.uniform(0.5, 2, 200), np.where(TRACKED < 20, 1, -1)

    def iter_costs(self):
        for progress in np.linspace(0, 1, 8):
            p = np.zeros(200)
            p[TRACKED] = (1 + progress * self.side) / 2
            yield self.cost * p, self.cost * (1 - p)

    def create_path(self, **options):
        return SquaredPath(RowCache.holding(self.K), self.columns, TRACKED, **options)

    def check_path(self, path):
        for costs in self.iter_costs():
            scores, solution = path.solve(*costs, 1e-6), path.solution
            assert solution.converged
            assert abs(solution.coef.sum()) < 1e-9
            np.testing.assert_allclose(solution.scores, self.K @ solution.coef + solution.intercept, atol=1e-8)
            np.testing.assert_allclose(scores, solution.scores[self.columns[TRACKED]])
            np.testing.assert_allclose(solution.scores, reference_scores(self.K, self.columns, *costs, True), atol=1e-3)


@pytest.mark.parametrize(("seed", "C", "linear"), [(0, 2.0, False), (1, 0.01, False), (2, 0.5, True), (3, 1.0, False)])
def test_scores_match_svc(seed, C, linear):
    sequence = SVMSequence(seed, C, linear)
    sequence.check_path(path := sequence.create_path())
    assert not path.uses_smo


@pytest.mark.parametrize("seed", range(3))
def test_unchecked_steps_converge_to_optimum(seed):
    sequence = SVMSequence(seed)
    path = sequence.create_path()
    for costs in sequence.iter_costs():
        expected = reference_scores(sequence.K, sequence.columns, *costs, True)
        np.testing.assert_allclose(
            path.solve(*costs, 1e-3, check=False), expected[sequence.columns[TRACKED]], atol=5e-3
        )
    path.solve(*costs, 1e-6)
    np.testing.assert_allclose(path.solution.scores, expected, atol=1e-3)
    assert not path.uses_smo


@pytest.mark.parametrize(("limit", "value"), [("MAX_BLOCK_SIZE", 50), ("SWEEPS_PER_DIGIT", 1), ("MAX_CONDITION", 0.1)])
def test_falls_back_to_smo(monkeypatch, limit, value):
    monkeypatch.setattr(squared_path, limit, value)
    sequence = SVMSequence(0)
    sequence.check_path(path := sequence.create_path())
    assert path.uses_smo


def test_constant_kernel_gives_optimal_intercept():
    path = SquaredPath(RowCache.holding(np.ones((4, 4))), np.arange(4), np.arange(1))
    assert path.solve(np.array([1.0, 0, 0, 0]), np.array([0.0, 1, 1, 1]), 1e-6) == pytest.approx(-0.5, abs=1e-5)


def test_max_iter_stops_solver():
    sequence = SVMSequence(0)
    path = sequence.create_path(max_iter=3)
    path.solve(*next(sequence.iter_costs()), 1e-3)
    assert not path.solution.converged


def test_scores_are_stable_under_kernel_rounding():
    sequence, results = SVMSequence(0), []
    noise = 1e-8 * np.random.default_rng(0).normal(size=sequence.K.shape)
    for K in (sequence.K, sequence.K + noise + noise.T):
        path = SquaredPath(RowCache.holding(K), sequence.columns, TRACKED)
        results.append([path.solve(*costs, 0.03, check=False) for costs in sequence.iter_costs()])
    np.testing.assert_allclose(*results, atol=1e-5)


def test_block_updates_with_members():
    sequence, rng = SVMSequence(0), np.random.default_rng(0)
    block = CentredBlock(RowCache.holding(sequence.K), sequence.columns, np.arange(30), 70, 0.0)
    for size in (70, 41, 43, 2, 65):
        indices = np.sort(rng.choice(90, size, replace=False))
        block.set_members(indices)
        np.testing.assert_array_equal(block.members[block.position[indices]], indices)
        assert np.count_nonzero(block.position >= 0) == size
        K, first = sequence.K, sequence.columns[:30]
        centred = K - K[first].mean(axis=0) - K[:, first].mean(axis=1)[:, None] + K[np.ix_(first, first)].mean()
        columns = sequence.columns[block.members]
        np.testing.assert_allclose(block.Q[:size, :size], centred[np.ix_(columns, columns)] + block.penalty, atol=1e-12)


def test_tied_slopes_are_selected_by_index():
    slopes = np.random.default_rng(0).choice([-1.0, 0.0, 1.0, np.inf], 500)
    for count in (1, 100, 200, 499):
        expected = np.argsort(slopes, kind="stable")[: min(count, np.isfinite(slopes).sum())]
        assert set(find_smallest(slopes, count)) == set(expected)
