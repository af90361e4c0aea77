"""Ensembles with user-selected members."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import mil
from mil.evaluation.components import normalize_component
from mil.model_selection.splitters import make_inner_splits
from tests.samples import planted

BAGS, Y, _ = planted(0)
NEW, NEW_Y, _ = planted(1)


def pool_maxima(bags):
    return np.array([np.max(bag, axis=0) for bag in bags])


class OnMaxima(ClassifierMixin, BaseEstimator):
    """A user's classifier, with no `decision_function` and no weights."""

    def __init__(self, C=1.0):
        self.C = C

    def fit(self, bags, y):
        self.model_ = LogisticRegression(alpha=1 / self.C).fit(pool_maxima(bags), y)
        self.classes_ = self.model_.classes_
        return self

    def predict(self, bags):
        return self.model_.predict(pool_maxima(bags))

    def predict_proba(self, bags):
        return self.model_.predict_proba(pool_maxima(bags))


def make_max_pipeline():
    return make_pipeline(FunctionTransformer(pool_maxima), LogisticRegression())


@pytest.mark.parametrize(
    "member", [OnMaxima(), make_max_pipeline(), mil.MIKernelSVM(), mil.BagForest("pooled")], ids=type
)
def test_any_classifier_can_be_only_member(member):
    names = np.array(["ill", "well"])
    model = mil.BagEnsemble(members=[("mine", member)], pos_label="ill").fit(BAGS, names[1 - Y], 1 + np.arange(40) % 3)
    assert model.weights_ == {"mine": 1} and not hasattr(member, "classes_")
    assert model.score(NEW, names[1 - NEW_Y]) >= 0.85
    assert np.abs(model.predict_proba(NEW)[:, 0] - NEW_Y).mean() < 0.2
    assert not hasattr(model, "instance_scores") and not hasattr(model, "witness_rate_")


def test_calibrated_classifier_scores_are_out_of_fold():
    model = mil.CalibratedClassifier(make_max_pipeline()).fit(BAGS, Y)
    scores = cross_val_predict(
        make_max_pipeline(), BAGS, Y, cv=make_inner_splits(Y, None, 5, 0), method="decision_function"
    )
    np.testing.assert_allclose(model.held_out_scores_, model.calibration_(scores[:, None]))


def test_member_equals_separate_fit():
    ensemble = mil.BagEnsemble(members=["SVR-SVM+", OnMaxima()], cv=3, random_state=4).fit(BAGS, Y)
    separate = mil.SVRSVMPlus(cv=3, random_state=4).fit(BAGS, Y)
    assert list(ensemble.weights_) == ["SVR-SVM+", "onmaxima"]
    np.testing.assert_allclose(
        ensemble.named_members_["SVR-SVM+"].decision_function(NEW), separate.decision_function(NEW)
    )
    assert ensemble.witness_rate_ == separate.witness_rate_


def test_added_member_is_fitted_and_saved(tmp_path):
    model = mil.BagEnsemble(members=["default", mil.MIKernelSVM()]).fit(BAGS, Y)
    assert len(model.weights_) == 8 and model.score(NEW, NEW_Y) >= 0.9
    mil.save_model(model, tmp_path / "model.mil")
    np.testing.assert_allclose(mil.load_model(tmp_path / "model.mil").predict_proba(NEW), model.predict_proba(NEW))


def test_grid_search_sets_member_parameters():
    model = mil.BagEnsemble(members=[("mine", OnMaxima())], cv=2)
    search = GridSearchCV(model, {"mine__C": [0.5]}, cv=2, error_score="raise").fit(BAGS, Y)
    assert search.best_estimator_.named_members_["mine"].estimator_.C == 0.5
    assert clone(model).get_params()["mine__C"] == 1


def test_config_member_list_is_not_a_grid():
    def parse_members(entries):
        return normalize_component({"_target_": "mil.BagEnsemble", "members": entries})["members"]

    svm = {"_target_": "mil.MIKernelSVM"}
    assert parse_members(["default", svm]) == [["default", "default"], ["mikernelsvm", svm]]
    assert parse_members(["MInD", "miGraph"]) == [["MInD", "miGraph"]]


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([], "list of estimators"),
        (["mind"], "one of 'default', 'SVR-SVM\\+', 'boosted pool'"),
        ([mil.MInD], "estimator object"),
        (["default", "MInD"], "Two members are named 'MInD'"),
        ([mil.MIKernelSVM(C=-1)], "C of MIKernelSVM must be"),
    ],
)
def test_invalid_members_raise(members, message):
    with pytest.raises(mil.InputError, match=message):
        mil.BagEnsemble(members=members).fit(BAGS, Y)


def test_cross_fit_requires_folds_that_hold_out_each_bag():
    with pytest.raises(mil.InputError, match="hold each of the 40 bags out once"):
        mil.BagForest().cross_fit(BAGS, Y, folds=[(np.arange(30), np.arange(30, 40))])
