"""The attributes of SVR-SVM and SVR-SVM+ describe the returned model."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import mil
from mil.theory import bag_bound
from tests.samples import shifted


def compute_objective(model, bags, y):
    """Evaluate problem (4) from the public attributes of `model`."""
    vectors, a, epsilon = model.support_vectors_, model.dual_coef_, model.epsilon
    total = a @ np.exp(-model.gamma * cdist(vectors, vectors, "sqeuclidean")) @ a / 2
    for bag, label in zip(bags, y, strict=True):
        f = np.exp(-model.gamma * cdist(bag, vectors, "sqeuclidean")) @ a + model.intercept_
        if label:
            total += model.C * max(np.maximum(-f - epsilon, 0).sum(), bag_bound([len(bag)])[0] - (f + epsilon).sum())
        else:
            total += model.C * np.maximum(abs(f) - epsilon, 0).sum()
    return total


@pytest.mark.parametrize("solver", ["smo", "alternation", "nystroem"])
@pytest.mark.parametrize(("seed", "offset"), list(enumerate([0, 30, 38, 100, 3000])))
def test_objective_and_gap_match_fitted_model(solver, seed, offset):
    bags, y = shifted(seed, 12, 12)
    bags = [bag + np.array([0, 0, 0, offset * (k % 2)]) for k, bag in enumerate(bags)]
    model = mil.SVRSVM(C=100, gamma=0.25, solver=solver).fit(bags, y)
    assert model.converged_
    assert model.objective_ == pytest.approx(compute_objective(model, bags, y), rel=1e-5)
    optimum = mil.SVRSVM(C=100, gamma=0.25, tol=1e-7).fit(bags, y).objective_
    assert model.objective_ - model.duality_gap_ <= optimum * (1 + 1e-5)
    assert solver == "alternation" or model.duality_gap_ <= 1.01e-3 * model.objective_


@pytest.mark.parametrize("seed", range(100, 112))
@pytest.mark.filterwarnings("ignore::mil.ConstantModelWarning")
def test_calibration_coefficients_are_non_negative(seed):
    bags, y = shifted(seed, 4, 4, 3.5 * (seed % 2 == 0))
    model = mil.BagEnsemble().fit(bags, y)
    model.named_members_.pop("linear probe", None)  # its log-odds need no calibration
    assert (model.named_members_.pop("softpool").pool_.column_weights >= 0).all()
    rules = [model.witness_model_.bag_rule_.logistic, model.calibration_, *(m.calibration_ for m in model.members_)]
    assert all((rule.coef >= 0).all() for rule in rules)
