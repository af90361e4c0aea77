"""The part of the estimator contract that guards against silently wrong results."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags

import mil
from mil.bags import as_bags
from mil.model_selection.grid_search import iter_held_out_fits
from tests.methods.estimators import CLASSES, NETWORKS
from tests.samples import shifted

(BAGS, Y), (NEW, _) = shifted(0, 12, 12), shifted(1, 10, 10)

# All of NETWORKS use one estimator class, so one of them suffices for these properties.
ESTIMATORS = [case for case in CLASSES if case.values[0] not in NETWORKS[1:]]

pytestmark = pytest.mark.parametrize("cls", ESTIMATORS, ids=lambda cls: cls.__name__)


@cache
def get_fitted(cls):
    return cls().fit(BAGS, Y)


@pytest.mark.parametrize(
    ("negative", "positive", "pos_label"), [("inactive", "active", None), ("normal", "ill", "ill"), (1, 0, 0)]
)
@pytest.mark.filterwarnings("error", "ignore::mil.ChanceWarning")  # the means of so few bags are uninformative
def test_positive_label_may_sort_first(cls, negative, positive, pos_label, tmp_path):
    names, reference = np.array([negative, positive]), get_fitted(cls)
    model = cls(pos_label=pos_label).fit(BAGS, names[Y])
    assert (model.classes_.tolist(), model.pos_label_) == ([positive, negative], positive)
    np.testing.assert_allclose(model.decision_function(NEW), -reference.decision_function(NEW), atol=1e-12)
    mil.save_model(model, tmp_path / "model.mil")
    loaded = mil.load_model(tmp_path / "model.mil", trusted=NETWORKS)
    assert loaded.positive_label == positive
    np.testing.assert_allclose(loaded.decision_function(NEW), reference.decision_function(NEW), atol=1e-12)
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(model.predict_proba(NEW), reference.predict_proba(NEW)[:, ::-1])
        np.testing.assert_allclose(loaded.predict_proba(NEW), reference.predict_proba(NEW))
    for estimator in (model, loaded):
        assert (estimator.predict(NEW) == names[reference.predict(NEW)]).all()
        if hasattr(model, "instance_scores"):
            assert (np.hstack(estimator.instance_scores(NEW)) == np.hstack(reference.instance_scores(NEW))).all()
            assert (
                np.hstack(estimator.predict_instances(NEW)) == names[np.hstack(reference.predict_instances(NEW))]
            ).all()


def test_weights_and_search_follow_positive_label(cls):
    folds = [(np.arange(18), np.arange(18, 24))]
    [(*_, reference, _)] = iter_held_out_fits(cls(class_weight={1: 0.2}), [{}], as_bags(BAGS), Y, folds)
    [(*_, flipped, _)] = iter_held_out_fits(cls(class_weight={0: 0.2}, pos_label=0), [{}], as_bags(BAGS), 1 - Y, folds)
    np.testing.assert_allclose(flipped, -reference, atol=1e-12)


def test_ambiguous_positive_label_warns_and_unknown_raises(cls):
    with pytest.warns(mil.DataWarning, match="'pear'.*pos_label"):
        cls().fit(BAGS, np.array(["apple", "pear"])[Y])
    with pytest.raises(mil.InputError, match=r"pos_label=2 .*\[0, 1\]"):
        cls(pos_label=2).fit(BAGS, Y)


@pytest.mark.parametrize("scaling", ["standard", "none"])
@pytest.mark.filterwarnings("ignore::mil.ConstantModelWarning")
def test_sparse_and_dense_bags_give_same_model(cls, scaling):
    def compute_scores(convert):
        train, new = ([convert(np.c_[bag * (bag > 0.5), 2020 + bag[:, 3].round()]) for bag in b] for b in (BAGS, NEW))
        return make_pipeline(mil.BagScaler(scaling), cls()).fit(train, Y).decision_function(new)

    np.testing.assert_allclose(compute_scores(sparse.csr_array), compute_scores(np.array), rtol=1e-4, atol=1e-4)


def test_dataframe_columns_are_checked_by_name(cls):
    def make_frames(bags, order="abcd"):
        return [pd.DataFrame(bag, columns=list("abcd"))[list(order)] for bag in bags]

    with pytest.raises(mil.InputError, match="bag 3 are not those of bag 0"):
        cls().fit(make_frames(BAGS[:3]) + make_frames(BAGS[3:], "abdc"), Y)
    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", mil.ChanceWarning)
        model = cls().fit(make_frames(BAGS), Y)
        assert (model.decision_function(make_frames(NEW)) == get_fitted(cls).decision_function(NEW)).all()
    assert model.feature_names_in_.tolist() == list("abcd")
    with pytest.raises(mil.InputError, match="order differs"):
        model.predict(make_frames(NEW, "dcba"))
    with pytest.raises(mil.InputError, match=r"lacks \['d'\]"):
        model.predict(make_frames(NEW, "abc"))
    with pytest.warns(mil.DataWarning, match="by position"):
        model.predict(NEW)


@pytest.mark.parametrize(("seed", "positive", "negative", "shift"), [(104, 4, 4, 3.5), (1, 10, 20, 3.5), (2, 4, 20, 0)])
def test_one_class_warning_matches_training_predictions(cls, seed, positive, negative, shift):
    bags, y = shifted(seed, positive, negative, shift)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = make_pipeline(mil.BagScaler(), cls()).fit(bags, y)
    assert any("classifies every training bag" in str(w.message) for w in caught) == (np.ptp(model.predict(bags)) == 0)
    assert model.score(bags, y) >= 0.5


@pytest.mark.parametrize(("minority", "counts"), [(1, (10, 60)), (0, (60, 10))])
@pytest.mark.filterwarnings("ignore::mil.ConstantModelWarning")
def test_balanced_weights_raise_minority_recall(cls, minority, counts):
    new = shifted(99, 80 * minority, 80 * (1 - minority), 2)[0]

    def compute_recall(class_weight):
        models = (cls(class_weight=class_weight).fit(*shifted(seed, *counts, 2)) for seed in range(3))
        return np.mean([model.predict(new) == minority for model in models])

    assert compute_recall("balanced") > compute_recall(None)


def test_instance_labels_as_y_raise(cls):
    by_instance = [np.full(len(bag), label) for bag, label in zip(BAGS, Y, strict=True)]
    for y in (by_instance, pd.Series(by_instance)):
        with pytest.raises(mil.InputError, match="one label for each of the 24 bags"):
            cls().fit(BAGS, y)


@pytest.mark.parametrize("scale", [1e20, 1e-20])
@pytest.mark.filterwarnings("ignore::mil.ConstantModelWarning", "ignore::sklearn.exceptions.ConvergenceWarning")
def test_extreme_feature_scales_give_finite_scores(cls, scale):
    if cls.__name__ == "transmil" and scale > 1:  # its layer norm squares them in float32
        with pytest.raises(mil.InputError, match="Scale the features"):
            cls().fit([scale * bag for bag in BAGS], Y)
        return
    model = cls().fit([scale * bag for bag in BAGS], Y)
    scores = model.decision_function([scale * bag for bag in NEW])
    assert np.isfinite(scores).all()
    if "gamma" in model.get_params():  # by default the width adapts to the scale
        assert np.mean((scores > 0) == get_fitted(cls).predict(NEW)) >= 0.9


def test_sklearn_tags_and_conventions(cls):
    tags = get_tags(cls())
    assert tags.input_tags.sparse
    assert tags.classifier_tags.multi_class == ("multiclass" in getattr(cls, "native_targets", ()))
    if "random_state" in cls().get_params():
        assert cls(random_state=None).fit(BAGS, Y).score(BAGS, Y) > 0.7
    if hasattr(cls, "fit_grid"):
        with pytest.raises(mil.InputError, match="gama"):
            list(cls().fit_grid([{"gama": 1}], as_bags(BAGS), Y, [np.arange(24)]))
