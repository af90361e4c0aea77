"""The boosted pool: its solver against direct computations, and its detection of witnesses."""

import numpy as np
import pytest
from scipy.special import expit, logsumexp, softmax
from sklearn.metrics import average_precision_score, roc_auc_score

import mil
from mil.solvers import pool_boosting
from tests.samples import make_baseline_bags

OFFSETS = np.array([0, 3, 8, 10, 16])
POSITIVE = np.array([True, False, True, False])


def test_sample_derivatives_approximate_gradient_of_pooled_loss():
    scores, weights, intercept = np.random.default_rng(0).normal(size=16), np.array([1, 2, 0.5, 0]), 0.3
    by_bag = np.split(scores, OFFSETS[1:-1])
    errors = weights * (expit([logsumexp(part) - np.log(len(part)) + intercept for part in by_bag]) - POSITIVE)
    expected = np.concatenate([error * softmax(part) for error, part in zip(errors, by_bag, strict=True)])
    cumulative = np.concatenate([np.exp(part).cumsum() for part in by_bag])
    rows, derivatives = pool_boosting._sample_instances((OFFSETS, 1.0 * POSITIVE, weights, intercept), cumulative, 0.5)
    assert rows.tolist() == list(range(10))  # the bag of weight 0 is not sampled
    np.testing.assert_allclose(derivatives[:10, 0], expected[:10], atol=0.003)


def test_scores_equal_direct_evaluation_of_trees():
    rng = np.random.default_rng(0)
    codes = rng.integers(-500, 500, (3, 16), np.int16)
    trees, scores = pool_boosting.fit_boosted_trees(codes, OFFSETS, POSITIVE, np.ones(4), np.arange(3), rng)
    leaves = np.einsum("tli,l->ti", codes[trees.features] > trees.thresholds[..., None], [8, 4, 2, 1])
    expected = np.take_along_axis(trees.values, leaves, axis=1).sum(axis=0)
    np.testing.assert_allclose(scores, expected, atol=1e-9)
    np.testing.assert_allclose(pool_boosting.sum_leaf_values(codes, trees), expected, atol=1e-9)
    assert (np.maximum.reduceat(scores, OFFSETS[:-1]) > 0).tolist() == POSITIVE.tolist()


@pytest.mark.parametrize(
    ("baseline", "center_bags", "is_found"), [(0, False, True), (8, False, False), (8, True, True)]
)
@pytest.mark.filterwarnings("ignore::mil.ChanceWarning")
def test_finds_witnesses_in_any_direction_unless_baselines_hide_them(baseline, center_bags, is_found):
    model = mil.BoostedPoolClassifier(center_bags=center_bags, cv=2).fit(*make_baseline_bags(0, baseline)[:2])
    bags, y, flags = make_baseline_bags(1, baseline)
    precision = average_precision_score(np.concatenate(flags), np.concatenate(model.instance_scores(bags)))
    assert (roc_auc_score(y, model.decision_function(bags)) > 0.95 and precision > 0.9) == is_found


def test_wide_features_are_projected():
    bags, y, _ = make_baseline_bags(0, 0, bag_count=40, size=20)
    mixing = np.random.default_rng(0).normal(size=(5, 120))
    model = mil.BoostedPoolClassifier(cv=2).fit([bag @ mixing for bag in bags], y)
    assert model.quantizer_.projection.shape == (120, 5) and model.held_out_auc_ > 0.9
