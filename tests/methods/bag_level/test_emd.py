"""The EMD kernel against the assignment problem and scikit-learn's SVM."""

import sys

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

import mil
from tests.methods.sharing import assert_search_equals_separate_fits
from tests.samples import shifted

(BAGS, Y), (NEW, _) = shifted(0, 6, 6), shifted(1, 2, 2)


def solve_by_assignment(a, b):
    """With both bags repeated to equal sizes, optimal transport is an assignment problem."""
    costs = cdist(np.repeat(a, len(b), axis=0), np.repeat(b, len(a), axis=0))
    return costs[linear_sum_assignment(costs)].mean()


@pytest.mark.parametrize(("gamma", "average", "factor"), [("scale", np.mean, 1), ("median*2", np.median, 2)])
def test_scores_match_svc_on_assignment_distances(gamma, average, factor):
    pytest.importorskip("ot")
    bags = [np.vstack((BAGS[0], BAGS[0][:2], BAGS[1][:1])), *BAGS[1:]]  # duplicates increase an instance's mass
    old, new = (np.array([[solve_by_assignment(a, b) for b in bags] for a in query_bags]) for query_bags in (bags, NEW))
    width = factor / average(old[old > 0])
    expected = SVC(C=10, kernel="precomputed", tol=1e-9).fit(np.exp(-width * old), Y)
    model = mil.EMDKernelSVM(gamma=gamma, tol=1e-9).fit(bags, Y)
    assert model.gamma_ == pytest.approx(width)
    np.testing.assert_allclose(
        model.decision_function(NEW), expected.decision_function(np.exp(-width * new)), atol=1e-5
    )


def test_search_matches_separate_fits():
    pytest.importorskip("ot")
    assert_search_equals_separate_fits(mil.EMDKernelSVM(tol=1e-9), {"gamma": [0.2, 1], "C": [100, 1]})


def test_missing_pot_error_names_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "ot", None)
    with pytest.raises(mil.InputError, match=r'pip install ".\[emd\]"'):
        mil.EMDKernelSVM().check_parameters()
