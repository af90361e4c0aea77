"""MI-Kernel, miGraph and MInD compared with naive implementations on scikit-learn's SVC."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

import mil
from mil.bags import as_bags
from mil.methods.bag_level import _bag_sets
from mil.methods.bag_level import _set_kernel as bag_kernel
from mil.model_selection.grid_search import predict_out_of_fold
from mil.model_selection.parameter_grid import expand_grid
from tests.samples import planted

GAMMA = 0.2


def make_edge_case_bags(seed, padded=False):
    """Return more instances than fit in one strip, with duplicates within and across bags, and a singleton bag."""
    bags, y, _ = planted(seed, n_bags=24, sizes=(2, 14), shift=1.0)
    bags = [np.vstack((bag, bag[: i % 3], np.zeros((i % 4, 4)))) for i, bag in enumerate(bags)]
    bags[0] = bags[0][:1]
    return [np.pad(bag, ((0, 0), (0, 200))) for bag in bags] if padded else bags, y


def compute_link_weights(bag, distance="gaussian", threshold=None):
    d = cdist(bag, bag, "sqeuclidean")
    d = {"gaussian": 1 - np.exp(-GAMMA * d), "squared": d, "euclidean": np.sqrt(d)}[distance]
    return 1 / ((d < (threshold or d.mean())) | (d == 0)).sum(axis=1)


def compute_set_kernel(left, right, get_weights, normalisation):
    def S(A, B):
        return get_weights(A) @ np.exp(-GAMMA * cdist(A, B, "sqeuclidean")) @ get_weights(B)

    def compute_norm(A):
        return np.sqrt(S(A, A)) if normalisation == "cosine" else get_weights(A).sum()

    return np.array([[S(A, B) for B in right] for A in left]) / np.outer(
        [compute_norm(A) for A in left], [compute_norm(B) for B in right]
    )


@pytest.mark.parametrize(
    ("links", "normalisation", "padded"),
    [
        (None, "cosine", False),
        (None, "mean", True),
        ({}, "cosine", True),
        ({"distance": "squared"}, "mean", False),
        ({"distance": "euclidean", "threshold": 2.0}, "cosine", False),
    ],
)
def test_set_kernels_match_definition(links, normalisation, padded):
    (bags, y), (new, _) = make_edge_case_bags(0, padded), make_edge_case_bags(1, padded)
    cls = mil.MIKernelSVM if links is None else mil.MIGraph

    def get_weights(bag):
        return np.ones(len(bag)) if links is None else compute_link_weights(bag, **links)

    svc = SVC(C=5, kernel="precomputed", tol=1e-9).fit(compute_set_kernel(bags, bags, get_weights, normalisation), y)
    expected = svc.decision_function(compute_set_kernel(new, bags, get_weights, normalisation))
    for tol, error in [(1e-9, 1e-5), (1e-3, 1e-2)]:
        model = cls(C=5, gamma=GAMMA, normalisation=normalisation, tol=tol, **(links or {})).fit(bags, y)
        np.testing.assert_allclose(model.decision_function(new), expected, atol=error)


@pytest.mark.parametrize(
    ("dissimilarity", "direction", "squared", "kernel"),
    [
        ("meanmin", "mean", True, "linear"),
        ("meanmin", "to", False, "rbf"),
        ("maxmin", "from", True, "linear"),
        ("maxmin", "both", False, "rbf"),
        ("minmin", "to", True, "linear"),
        ("meanmean", "from", False, "linear"),
    ],
)
def test_mind_matches_definition(dissimilarity, direction, squared, kernel):
    (bags, y), (new, _) = make_edge_case_bags(0), make_edge_case_bags(1)
    outer, inner = getattr(np, dissimilarity[:-3] if "min" in dissimilarity else "mean"), np.min
    if dissimilarity == "meanmean":
        inner = np.mean

    def d(A, B):
        return outer(inner(cdist(A, B, "sqeuclidean" if squared else "euclidean"), axis=1))

    def compute_features(query_bags):
        forward, backward = np.moveaxis([[(d(B, P), d(P, B)) for P in bags] for B in query_bags], 2, 0)
        return {
            "to": forward,
            "from": backward,
            "mean": (forward + backward) / 2,
            "both": np.hstack((forward, backward)),
        }[direction]

    F = compute_features(bags)
    centre, unit = F.mean(axis=0), np.sqrt(F.var(axis=0).sum())
    svc = SVC(C=5, kernel=kernel, tol=1e-9).fit((F - centre) / unit, y)
    model = mil.MInD(
        C=5, dissimilarity=dissimilarity, direction=direction, squared=squared, kernel=kernel, tol=1e-9
    ).fit(bags, y)
    expected = svc.decision_function((compute_features(new) - centre) / unit)
    np.testing.assert_allclose(model.decision_function(new), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (mil.MIKernelSVM(tol=1e-9), {"gamma": [0.1, 0.5]}),
        (mil.MIGraph(tol=1e-9), {"gamma": [0.1, 0.5], "threshold": [None, 0.3], "distance": ["gaussian", "squared"]}),
        (mil.MInD(tol=1e-9), {"squared": [True, False], "direction": ["to", "both"]}),
    ],
)
@pytest.mark.filterwarnings("ignore:.* classifies every training bag")  # at C = 1, on twelve bags
def test_search_matches_separate_fits(model, grid):
    bags, y = make_edge_case_bags(2)
    order = np.random.default_rng(0).permutation(len(y))
    folds = [(order[:12], order[12:]), (order[12:], order[:12])]
    # Unequal costs leave some coefficient strictly within its bounds, so the intercept is unique.
    points = expand_grid(grid | {"class_weight": [{0: 1.37}], "C": [1, 10]})
    scores, _ = predict_out_of_fold(model, points, as_bags(bags), y, folds)
    for point, row in zip(points, scores, strict=True):
        for train, test in folds:
            separate = type(model)(tol=1e-9, **point).fit([bags[i] for i in train], y[train])
            np.testing.assert_allclose(row[test], separate.decision_function([bags[i] for i in test]), atol=1e-5)


@pytest.mark.parametrize("cls", [mil.MIKernelSVM, mil.MIGraph, mil.MInD])
def test_searched_model_is_independent_of_pool(cls):
    bags, y = make_edge_case_bags(3, padded=True)
    pool = as_bags([sparse.csr_array(bag) for bag in bags])
    [(_, _, model)] = cls().fit_grid([{}], pool, y, [np.arange(16)[::-1]])
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(copy.decision_function(bags), model.decision_function(pool), atol=1e-4)


@pytest.mark.parametrize("cls", [mil.MIKernelSVM, mil.MIGraph, mil.MInD])
def test_scores_are_invariant_to_shift_and_scale(cls):
    (bags, y), (new, _) = make_edge_case_bags(0), make_edge_case_bags(1)
    transformed = cls(tol=1e-9).fit([1e3 * bag + 1e9 for bag in bags], y)
    np.testing.assert_allclose(
        transformed.decision_function([1e3 * bag + 1e9 for bag in new]),
        cls(tol=1e-9).fit(bags, y).decision_function(new),
        atol=1e-4,
    )


def test_median_threshold_is_relative_to_median_squared_distance():
    (bags, y), (new, _) = make_edge_case_bags(0), make_edge_case_bags(1)
    squared = pdist(np.vstack(bags), "sqeuclidean")
    expected = mil.MIGraph(distance="squared", threshold=np.median(squared[squared > 0]) / 3, tol=1e-9).fit(bags, y)
    model = mil.MIGraph(threshold="median/3", tol=1e-9)
    [(_, _, searched)] = model.fit_grid([{}], as_bags(bags), y, [np.arange(len(y))])
    for fitted in (model.fit(bags, y), searched):
        assert fitted.threshold_ == pytest.approx(expected.threshold)
        np.testing.assert_allclose(fitted.decision_function(new), expected.decision_function(new), atol=1e-6)
    with pytest.raises(mil.InputError, match=r"threshold of MIGraph must be .* 'median/4'"):
        mil.MIGraph(threshold="scale").fit(bags, y)


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (mil.MIKernelSVM(), {"gamma": [0.1, 0.5], "normalisation": ["cosine", "mean"]}),
        (mil.MIGraph(), {"gamma": [0.1, 0.5], "threshold": [None, "median/4", 0.3]}),
        (mil.MInD(), {"squared": [True, False], "direction": ["to", "from"]}),
    ],
)
def test_prediction_cache_is_specific_to_model(model, grid):
    (bags, y), (new, _) = make_edge_case_bags(0), make_edge_case_bags(1)
    shared, subsets = as_bags(new), [np.arange(16), np.arange(8, 24)]
    for _, _, fitted in model.fit_grid(expand_grid(grid | {"C": [1, 10]}), as_bags(bags), y, subsets):
        for part in (slice(8, 16), slice(8), slice(8, 16)):
            np.testing.assert_allclose(fitted.decision_function(shared[part]), fitted.decision_function(new[part]))


def test_small_blocks_and_cache_give_same_scores(monkeypatch):
    bags, y = make_edge_case_bags(0)
    expected = mil.MIGraph().fit(bags, y).decision_function(bags)
    monkeypatch.setattr(_bag_sets, "BLOCK_SIZE", 1)
    monkeypatch.setattr("mil.kernels.BLOCK_SIZE", 1)
    pool = as_bags(bags)
    np.testing.assert_allclose(mil.MIGraph(cache_size=1e-6).fit(pool, y).decision_function(bags), expected)
    assert bag_kernel.STRIPS not in pool.pool.shared


def test_max_iter_warns():
    with pytest.warns(ConvergenceWarning):
        assert not mil.MIKernelSVM(max_iter=1).fit(*make_edge_case_bags(0)).converged_
