"""The contract of an `Objective`, for every target type."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

import mil
from mil.objectives import OBJECTIVES, infer_objective

RNG = np.random.default_rng(0)
SIGNAL = RNG.normal(size=(200, 3))
# For each target type: a raw target, and scores that predict it perfectly.
CASES = {
    "binary": (np.where(SIGNAL[:, 0] > 0, "active", "inactive"), SIGNAL[:, 0]),
    "multiclass": (np.array(list("abc"))[SIGNAL.argmax(axis=1)], SIGNAL),
    "multilabel": (SIGNAL > 0, SIGNAL),
    "continuous": (SIGNAL[:, 0], SIGNAL[:, 0]),
    "survival": (np.column_stack((np.exp(-SIGNAL[:, 0]), SIGNAL[:, 1] < 1)), SIGNAL[:, 0]),
}


@pytest.fixture(params=OBJECTIVES)
def case(request):
    objective = OBJECTIVES[request.param]
    y, scores = CASES[request.param]
    return objective, objective.encode_target(y, len(y))[0], scores


def test_loss_gradient_matches_finite_differences(case):
    objective, y, scores = case[0], case[1][:12], case[2][12:24]
    weights = np.linspace(0.5, 2, 12)
    expected = approx_fprime(scores.ravel(), lambda x: objective.compute_loss(x.reshape(scores.shape), y, weights)[0])
    np.testing.assert_allclose(objective.compute_loss(scores, y, weights)[1].ravel(), expected, atol=1e-4)


def test_chance_test_separates_signal_from_noise(case):
    objective, y, scores = case
    assert objective.beats_chance(y, scores) and not objective.is_at_chance(y, scores)
    assert objective.is_at_chance(y, scores[::-1]) and not objective.beats_chance(y, scores[::-1])


def test_folds_partition_bags_and_keep_groups_together(case):
    objective, y, _ = case
    groups = np.arange(200) // 4
    folds = objective.make_folds(y, groups, 4, 0)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(200)) and len(folds) == 4
    assert not any(set(groups[train]) & set(groups[test]) for train, test in folds)
    assert objective.make_folds(y, np.zeros(200), 4, 0) == []


def test_infer_objective_distinguishes_classification_targets():
    kinds = ("binary", "multiclass", "multilabel")
    assert [infer_objective(CASES[kind][0], 200, kinds).kind for kind in kinds] == list(kinds)
    with pytest.raises(mil.InputError, match="y must hold classes"):
        infer_objective(SIGNAL[:, 0], 200, kinds)
