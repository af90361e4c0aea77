"""The fold functions of the linear route, evaluated on more instances than they were fitted to."""

import numpy as np
import pytest
from scipy import sparse

import mil
from mil.bags import as_bags
from mil.base import Training
from mil.kernels import Kernel
from mil.methods.base import budget
from mil.methods.svrsvm import _fold_ratios, _shortlist
from mil.model_selection.splitters import make_inner_splits

GAMMA = 0.1


def make_overlapping_bags(seed, y, size, n_rows):
    """Sample bags from a common set of rows. Each positive bag has 3 witnesses."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(n_rows, 16))
    bags = [rows[rng.choice(n_rows, size, replace=False)] for _ in y]
    for bag, label in zip(bags, y, strict=True):
        bag[: 3 * label] = rng.normal(size=(3 * label, 16)) + 1.2
    return bags


def compute_streamed_and_reference_ratios(seed, storage):
    """Fit on the first 12 instances of each bag, by the linear route and by one SVR-SVM per fold. Score all."""
    y = np.arange(24) % 2
    bags = [bag[:, :2] for bag in make_overlapping_bags(seed, y, 30, 100 if seed % 2 else 10_000)]
    truncated = [bag[:12] for bag in bags]
    weights = np.random.default_rng(seed).choice([0.5, 1, 2], 24)
    folds = tuple(make_inner_splits(y, None, 3, seed))
    data = Training(as_bags([storage(bag) for bag in bags], keep_float32=True), y == 1, weights, folds=folds)
    shortlist = data.with_bags(as_bags([storage(bag) for bag in truncated]))
    ratios = _fold_ratios.fit_fold_ratios(shortlist, Kernel("rbf", GAMMA), 3.0, 0.03, 1e-7, 64)
    has_cancelled = len(ratios.mean.coef) < ratios.functions.vectors.shape[0]
    ratios = _fold_ratios.extend_ratios(ratios, data, "none")
    expected = []
    for train, _ in folds:
        model = mil.SVRSVM(C=3, epsilon=0.03, gamma=GAMMA, tol=1e-7)
        expected.append(
            np.concatenate(model.fit([truncated[i] for i in train], y[train], weights[train]).instance_scores(bags))
        )
    return data, ratios, np.array(expected), has_cancelled


@pytest.mark.filterwarnings("ignore::mil.ConstantModelWarning")
@pytest.mark.parametrize("storage", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("centres", [None, 60])
def test_streamed_ratios_match_separate_fold_fits(storage, centres, monkeypatch):
    if centres:
        monkeypatch.setattr(_fold_ratios, "CENTRE_COUNT", centres)
        monkeypatch.setattr(budget, "MAX_SCORING_OPERATIONS", 0)
    cancellations = 0
    for seed in range(6):
        data, ratios, expected, has_cancelled = compute_streamed_and_reference_ratios(seed, storage)
        cancellations += has_cancelled
        tolerance = 0.05 if centres else 1e-3
        assert not centres or ratios.functions.vectors.shape[0] <= centres
        for fold, (_, test) in enumerate(data.folds):
            rows = data.bags.take(test).rows
            np.testing.assert_allclose(ratios.held_out[rows], expected[fold, rows], atol=tolerance)
        np.testing.assert_allclose(ratios.fitted, expected.mean(axis=0), atol=tolerance)
        np.testing.assert_allclose(ratios.fitted, ratios.mean(data.bags), atol=1e-3)
    assert cancellations  # ensures that some vector is absent from the mean ratio


def test_bag_sampling_preserves_folds(monkeypatch):
    monkeypatch.setattr(budget, "MAX_SHORTLIST_BAGS", 30)
    y = (np.arange(100) % 3 == 0).astype(int)
    numbered = as_bags([np.full((2, 1), float(k)) for k in range(100)])
    data = Training(numbered, y == 1, 1 + np.arange(100.0), folds=tuple(make_inner_splits(y, None, 5, 0)))
    sampled = _shortlist.select_shortlist(data, "none", 0)
    indices = np.array([int(bag[0, 0]) for bag in sampled.bags])
    assert len(indices) < 100
    assert (sampled.positive == data.positive[indices]).all() and (sampled.weights == data.weights[indices]).all()
    for sampled_fold, fold_split in zip(sampled.folds, data.folds, strict=True):
        assert [set(indices[side]) for side in sampled_fold] == [set(side) & set(indices) for side in fold_split]


@pytest.mark.filterwarnings("error")
def test_bags_with_common_rows_are_classified_correctly():
    y = np.arange(100) % 2
    model = mil.SVRSVMPlus().fit(make_overlapping_bags(0, y, 200, 3000), y)
    new = make_overlapping_bags(1, y, 200, 3000)
    assert model.route_ == "linear" and model.score(new, y) >= 0.95
    assert np.abs(model.predict_proba(new)[:, 1] - y).mean() < 0.1
    assert model.witness_rate_ == pytest.approx(3 / 200, rel=0.2)
