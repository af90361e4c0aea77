"""Regression and survival estimators."""

import numpy as np
import pytest
from sklearn.base import clone, is_regressor
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR

import mil
from mil.model_selection.target_types import convert_estimator
from tests.outcome_samples import make_outcome_dataset

TREES = mil.PooledClassifier(ExtraTreesClassifier(20), pooling="max")
PIPELINE = make_pipeline(mil.BagScaler(), mil.LinearProbeClassifier(C=1, cv=1))


@pytest.mark.parametrize("kind", ["continuous", "survival"])
@pytest.mark.parametrize("classifier", [mil.PooledClassifier(), TREES, PIPELINE, mil.BagEnsemble(cv=2)], ids=repr)
def test_converted_estimator_learns_and_round_trips(classifier, kind, tmp_path):
    train = make_outcome_dataset(kind, 150)
    test = make_outcome_dataset(kind, seed=1)
    model = clone(convert_estimator(classifier, kind)).fit(train.bags, train.y)
    assert is_regressor(model) == (kind == "continuous")
    assert model.score(test.bags, test.y) > 0.8
    mil.save_model(model, tmp_path / "model.mil")
    assert np.array_equal(mil.load_model(tmp_path / "model.mil").predict(test.bags), model.predict(test.bags))


def test_cross_val_score_accepts_survival_model():
    data = make_outcome_dataset("survival")
    assert cross_val_score(mil.PooledSurvival(), list(data.bags), data.y, cv=2).min() > 0.8


def test_for_target_preserves_classifier_parameters():
    trees = TREES.for_target("continuous").estimator
    assert type(trees) is ExtraTreesRegressor and trees.n_estimators == 20
    assert TREES.for_target("survival").estimator.min_samples_leaf == 15
    assert mil.PooledClassifier(SVC(C=3)).for_target("continuous").estimator.get_params() == SVR(C=3).get_params()
    assert mil.PooledClassifier(GaussianNB()).for_target("continuous") is None
    with pytest.raises(mil.InputError, match="class_weight='balanced' does not apply to a number"):
        mil.PooledClassifier(class_weight="balanced").for_target("continuous")


def test_default_regressor_equals_ridge():
    data = make_outcome_dataset("continuous")
    means = np.mean(data.bags, axis=1)
    model = mil.PooledRegressor(pooling="mean").set_params(estimator__C=0.1).fit(data.bags, data.y)
    assert model.predict(data.bags) == pytest.approx(Ridge(alpha=10).fit(means, data.y).predict(means))


def test_survival_regressor_fits_martingale_residuals():
    """The cumulative hazard is 1/3 from the first event on, and 1/3 + 1 from the second."""
    bags = [[[0]], [[1]], [[2]]]
    model = mil.PooledSurvival(ExtraTreesRegressor(1)).fit(bags, [(1, 1), (2, 0), (3, 1)])
    assert model.predict(bags) == pytest.approx([1 - 1 / 3, -1 / 3, 1 - 4 / 3])


@pytest.mark.parametrize("kind", ["continuous", "survival"])
def test_ensemble_weights_supported_members(kind):
    data = make_outcome_dataset(kind, 150)
    members = ["MInD", ("weak", mil.PooledClassifier(pooling="min")), ("strong", mil.LinearProbeClassifier())]
    model = mil.BagEnsemble(members=members).for_target(kind).fit(data.bags, data.y)
    assert list(model.weights_) == ["weak", "strong"] and model.weights_["strong"] > 0.6
    assert np.corrcoef(model.held_out_scores_, model.predict(data.bags))[0, 1] > 0.95
    assert np.array_equal(model.instance_scores(data.bags), model.named_members_["strong"].instance_scores(data.bags))
    with pytest.raises(mil.InputError, match="None of the members can predict"):
        mil.BagEnsemble(members=["MInD"]).for_target(kind).fit(data.bags, data.y)


@pytest.mark.parametrize("kind", ["continuous", "survival"])
def test_for_target_converts_logistic_regression_penalty(kind):
    assert mil.PooledClassifier(LogisticRegression(alpha=4, max_iter=9)).for_target(kind).estimator.C == 0.25
    assert mil.PooledClassifier().set_params(estimator__C=3).for_target(kind).estimator.C == 3
    assert mil.PooledClassifier(LogisticRegression(l1_ratio=1)).for_target(kind) is None


def test_outcome_ensemble_applies_or_rejects_member_parameters():
    model = mil.BagEnsembleRegressor(members=[("probe", mil.LinearProbeRegressor())]).set_params(probe__C=0.5)
    data = make_outcome_dataset("continuous", 20)
    assert model.fit(data.bags, data.y).named_members_["probe"].C_ == 0.5
    with pytest.raises(mil.InputError, match="class_weight='balanced' does not apply to a number"):
        mil.BagEnsembleRegressor(members=[mil.BagForest("pooled", class_weight="balanced")]).fit(data.bags, data.y)


def test_ensemble_prediction_is_equivariant_to_target_scale():
    data = make_outcome_dataset("continuous", 30)
    model = mil.BagEnsembleRegressor(members=["linear probe", mil.PooledRegressor()], cv=2)
    expected = model.fit(data.bags, data.y).predict(data.bags)
    np.testing.assert_allclose(model.fit(data.bags, 1e-12 * data.y).predict(data.bags), 1e-12 * expected, rtol=1e-5)
