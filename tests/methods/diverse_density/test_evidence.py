"""Evidence confidence and EC-SVM compared with naive implementations."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.svm import SVC

import mil
from mil import kernels
from mil.bags import as_bags
from tests.samples import planted

BAGS, Y, TRUTH = planted(0, n_bags=16)
NEW = planted(1, n_bags=10)[0]


def compute_naive_confidence(points, sigma, weights=(1,) * 16):
    confidence = np.ones(len(points))
    for bag, label, weight in zip(BAGS, Y, weights, strict=True):
        p_negative = np.prod(1 - np.exp(-cdist(points, bag, "sqeuclidean") / sigma**2), axis=1)
        confidence *= (1 - p_negative if label else p_negative) ** weight
    return confidence


@pytest.fixture(params=[1, kernels.BLOCK_SIZE], ids=["small blocks", "one block"])
def vary_block_size(request, monkeypatch):
    monkeypatch.setattr(kernels, "BLOCK_SIZE", request.param)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_confidence_and_selection_match_formula(storage, vary_block_size):
    bags = [storage(bag) for bag in BAGS]
    confidence, selected = mil.evidence_confidence(bags, Y, sigma=2), mil.select_evidence(bags, Y, m=3, sigma=2)
    for bag, label, logs, rows in zip(BAGS, Y, confidence, selected, strict=True):
        np.testing.assert_allclose(np.exp(logs), compute_naive_confidence(bag, 2), rtol=1e-6)
        assert rows.tolist() == np.argsort(-compute_naive_confidence(bag, 2))[: 3 * label].tolist()


def test_default_sigma_is_invariant_to_scale():
    selected = mil.select_evidence(BAGS, Y, m=1)
    assert all(truth[rows].all() for truth, rows in zip(TRUTH, selected, strict=True))
    transformed = mil.evidence_confidence([1000 * bag + 5 for bag in BAGS], Y)
    np.testing.assert_allclose(np.concatenate(transformed), np.concatenate(mil.evidence_confidence(BAGS, Y)), 1e-6)


def test_confidence_is_finite_for_distant_and_duplicate_instances():
    bags = [np.array([[0.0], [1.0]]), np.array([[100.0], [100.001]]), np.zeros((40, 1))]
    logs = mil.evidence_confidence(bags, [1, 1, 0], sigma=1)[0]
    assert logs[1] == pytest.approx(logsumexp([-(99.0**2), -(99.001**2)]) + 40 * np.log(1 - np.exp(-1)))
    assert -np.inf < logs[0] < -(100.0**2) - 1000


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(kernels, "BLOCK_SIZE", 2**15)
    bags = list(np.random.default_rng(0).normal(size=(100, 30, 2)))
    mil.evidence_confidence(BAGS, Y)  # excludes compilation from the measurement
    tracemalloc.start()
    mil.evidence_confidence(bags, np.arange(100) % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1500 * 3000 * 8 / 10


@pytest.mark.parametrize("params", [{"m": 0}, {"sigma": -1}, {"sigma": "auto"}, {"sigma": 1e-200}])
def test_invalid_parameter_is_named(params):
    with pytest.raises(mil.InputError, match=next(iter(params))):
        mil.select_evidence(BAGS, Y, **params)


def test_ecsvm_matches_reference(vary_block_size):
    weights = np.linspace(0.5, 2, 16)
    model = mil.ECSVM(m=2, sigma=2, C=3, gamma=1 / 16, tol=1e-7).fit(BAGS, Y, weights)
    evidence = np.vstack([bag[np.argsort(-compute_naive_confidence(bag, 2, weights))[:2]] for bag in BAGS[1::2]])
    np.testing.assert_array_equal(model.evidence_, evidence)
    np.testing.assert_array_equal([BAGS[b][row] for b, row in model.evidence_index_], evidence)
    np.testing.assert_allclose(np.exp(model.confidence_[1]), compute_naive_confidence(BAGS[1], 2, weights), rtol=1e-6)
    np.testing.assert_allclose(
        np.exp(model.instance_scores(NEW)[1]), compute_naive_confidence(NEW[1], 2, weights), rtol=1e-6
    )
    assert all(labels.any() for labels in model.predict_instances(BAGS[1::2]))

    def compute_features(bags):
        return [cdist(bag, evidence).min(axis=0) for bag in bags]

    svc = SVC(C=3, gamma=1 / 16, tol=1e-7).fit(compute_features(BAGS), Y, sample_weight=weights)
    np.testing.assert_allclose(model.decision_function(NEW), svc.decision_function(compute_features(NEW)), atol=1e-4)


def test_cached_factors_match_separate_folds():
    points, subsets = [{"sigma": 1.0}, {"sigma": 3.0}], [np.arange(10), np.arange(5, 16)]
    for i, s, model in mil.ECSVM().fit_grid(points, as_bags(BAGS), Y, subsets):
        separate = mil.evidence_confidence([BAGS[b] for b in subsets[s]], Y[subsets[s]], **points[i])
        np.testing.assert_allclose(np.concatenate(model.confidence_), np.concatenate(separate), rtol=1e-9)
