"""Single-instance learning against scikit-learn on the stacked instances."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

import mil
from tests.methods.sharing import assert_search_equals_separate_fits
from tests.samples import shifted

(BAGS, Y), (NEW, _) = shifted(0, 8, 8), shifted(1, 3, 3)
X, SIZES = np.vstack(BAGS), [len(bag) for bag in BAGS]

pytestmark = pytest.mark.filterwarnings("ignore::mil.ConstantModelWarning")


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_builtin_svm_matches_svc(kernel):
    params, weights = {"C": 3, "kernel": kernel, "tol": 1e-8}, np.linspace(0.5, 2, len(Y))
    reference = SVC(**params).fit(X, np.repeat(Y, SIZES), np.repeat(weights, SIZES))
    expected = [reference.decision_function(bag) for bag in NEW]
    for options in (params, {"estimator": SVC(**params)}):
        model = mil.SingleInstanceClassifier(threshold=0.5, **options).fit(BAGS, Y, weights)
        np.testing.assert_allclose(np.hstack(model.instance_scores(NEW)), np.hstack(expected), atol=1e-3)
        np.testing.assert_allclose(model.decision_function(NEW), [f.max() - 0.5 for f in expected], atol=1e-3)


def test_forest_scores_are_shifted_probabilities():
    reference = ExtraTreesClassifier(5, random_state=4).fit(X, np.repeat(Y, SIZES))
    model = mil.SingleInstanceClassifier(ExtraTreesClassifier(5), random_state=4).fit(BAGS, Y)
    assert (np.hstack(model.instance_scores(NEW)) == reference.predict_proba(np.vstack(NEW))[:, 1] - 0.5).all()


@pytest.mark.parametrize(("estimator", "is_sparse"), [(ExtraTreesClassifier(3), True), (GaussianNB(), False)])
def test_wide_bags_stay_sparse_if_supported(estimator, is_sparse, monkeypatch):
    monkeypatch.setattr("mil.methods.instance_svm.sil.is_cheap_as_dense", lambda X: False)
    bags = [sparse.csr_array(bag * (bag > 1)) for bag in BAGS]
    model = mil.SingleInstanceClassifier(estimator).fit(bags, Y)
    assert model.sparse_ == is_sparse
    assert (model.decision_function(bags) == model.decision_function([bag.toarray() for bag in bags])).all()


def test_svm_parameter_with_other_estimator_raises():
    with pytest.raises(mil.InputError, match=r"C of .* has no effect on GaussianNB"):
        mil.SingleInstanceClassifier(GaussianNB(), C=10).fit(BAGS, Y)


def test_search_matches_separate_fits():
    svm, forest = mil.SingleInstanceClassifier(tol=1e-9), mil.SingleInstanceClassifier(ExtraTreesClassifier(3))
    assert_search_equals_separate_fits(svm, {"gamma": [0.3], "C": [1, 5], "threshold": [0, 1]})
    assert_search_equals_separate_fits(forest, {"estimator__max_depth": [1, 4], "threshold": [0, 0.2]})
