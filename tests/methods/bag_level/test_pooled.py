"""The wrapper for reference scikit-learn classifiers."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multiclass import OutputCodeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import mil
from mil.bags import as_bags
from mil.methods.bag_level.row_models import PenalizedLogisticRegression
from mil.model_selection.grid_search import predict_out_of_fold
from tests.samples import planted

BAGS, Y, _ = planted(0, shift=1.0)
NEW, _, _ = planted(1, shift=1.0)


def pool_rows(bags, *statistics):
    return np.array([np.concatenate([f(bag, axis=0) for f in statistics]) for bag in bags])


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_scores_equal_classifier_on_pooled_rows(convert):
    statistics = np.mean, np.min, np.max, np.std, np.sum
    model = mil.PooledClassifier(SVC(), pooling="mean+minmax+std+sum").fit([convert(bag) for bag in BAGS], Y)
    expected = SVC().fit(pool_rows(BAGS, *statistics), Y).decision_function(pool_rows(NEW, *statistics))
    np.testing.assert_allclose(model.decision_function([convert(bag) for bag in NEW]), expected, atol=1e-8)


@pytest.mark.parametrize(
    "estimator",
    [
        KNeighborsClassifier(4),
        make_pipeline(StandardScaler(), KNeighborsClassifier()),
        OutputCodeClassifier(SVC(), random_state=0),
    ],
)
def test_classifier_without_decision_function_or_weights(estimator):
    model = mil.PooledClassifier(estimator, pooling="mean").fit(BAGS, Y)
    expected = clone(estimator).fit(pool_rows(BAGS, np.mean), Y).predict(pool_rows(NEW, np.mean))
    assert model.predict(NEW).tolist() == expected.tolist()
    with pytest.raises(mil.InputError, match="takes no sample_weight"):
        model.fit(BAGS, Y, sample_weight=1 + Y)


@pytest.mark.parametrize("estimator", [None, PenalizedLogisticRegression()])
def test_search_sets_nested_parameters(estimator):
    model, points = (
        mil.PooledClassifier(estimator),
        [{"estimator__C": C, "pooling": "max"} for C in (0.01, 9)],
    )
    before, folds = repr(model), [(np.arange(20), np.arange(20, 40))]
    scores, _ = predict_out_of_fold(model, points, as_bags(BAGS), Y, folds)
    for row, C in zip(scores, (0.01, 9), strict=True):
        reference = LogisticRegression(alpha=1 / C, solver="lbfgs", max_iter=1000).fit(
            pool_rows(BAGS[:20], np.max), Y[:20]
        )
        np.testing.assert_allclose(row[20:], reference.decision_function(pool_rows(BAGS[20:], np.max)))
    assert repr(model) == before
    with pytest.raises(mil.InputError, match="depth"):
        predict_out_of_fold(model, [{"estimator__depth": 1}], as_bags(BAGS), Y, folds)


def test_unseeded_classifier_gets_random_state():
    a, b, c = (
        mil.PooledClassifier(ExtraTreesClassifier(5), random_state=seed).fit(BAGS, Y).decision_function(NEW)
        for seed in (0, 0, 1)
    )
    assert a.tolist() == b.tolist() != c.tolist()


@pytest.mark.parametrize("estimator", [SVC, LinearRegression(), StandardScaler(), mil.MaxNorm()])
def test_non_row_classifier_raises(estimator):
    with pytest.raises(mil.InputError, match="scikit-learn classifier"):
        mil.PooledClassifier(estimator).fit(BAGS, Y)
