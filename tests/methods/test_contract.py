"""The estimator contract. It covers every class that a file in conf/method names."""

import inspect
import pickle
from copy import deepcopy
from functools import cache

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import mil
from mil.bags import as_bags
from mil.model_selection.grid_search import fit_grid, iter_held_out_fits
from tests.methods.estimators import CLASSES
from tests.released.write_fixtures import compute_predictions
from tests.samples import planted

BAGS, Y, _ = planted(0)
NEW, NEW_Y, NEW_TRUTH = planted(1)

pytestmark = pytest.mark.parametrize("cls", CLASSES, ids=lambda cls: cls.__name__)


@cache
def get_fitted(cls):
    return cls().fit(BAGS, Y)


def get_tolerance(cls):
    """The rounding error of a score. PyTorch modules compute in float32."""
    return 1e-4 if issubclass(cls, mil.NeuralMIL) else 1e-7


def reorder_instances(cls, rows):
    """TransMIL is defined to depend on the instances' order."""
    return rows if cls.__name__ == "transmil" else rows[::-1]


def assert_same_scores(a, b, bags=NEW):
    np.testing.assert_allclose(a.decision_function(bags), b.decision_function(bags), rtol=1e-7, atol=1e-7)


def test_fit_learns_planted_witnesses(cls):
    model = get_fitted(cls)
    assert is_classifier(model)
    assert model.score(NEW, NEW_Y) >= 0.85
    scores = model.decision_function(NEW)
    assert roc_auc_score(NEW_Y, scores) >= 0.9
    assert (model.predict(NEW) == (scores > 0)).all()
    if hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(NEW)
        assert (probabilities.argmax(axis=1) == model.predict(NEW)).all()
        assert brier_score_loss(NEW_Y, probabilities[:, 1]) < 0.12


def test_instance_scores_rank_witnesses(cls):
    model = get_fitted(cls)
    availability = {hasattr(model, name) for name in ("instance_scores", "predict_instances", "witness_rate_")}
    assert len(availability) == 1
    if availability == {True}:
        scores = model.instance_scores(NEW)
        assert [s.shape for s in scores] == [(len(bag),) for bag in NEW]
        min_auc = 0.85 if cls is mil.MILES else 0.9  # MILES scores 0 for a witness that is nearest to no prototype
        assert roc_auc_score(np.concatenate(NEW_TRUTH), np.concatenate(scores)) >= min_auc
        [reversed_scores] = model.instance_scores([reorder_instances(cls, NEW[3])])
        np.testing.assert_allclose(reversed_scores, reorder_instances(cls, scores[3]), atol=get_tolerance(cls))
        predicted_instances = model.predict_instances([bag for bag, label in zip(BAGS, Y, strict=True) if label])
        assert model.witness_rate_ == pytest.approx(np.concatenate(predicted_instances).mean(), abs=0.02)


def test_fit_accepts_string_labels(cls):
    names = np.array(["no", "yes"])
    model = cls().fit(BAGS, list(names[Y]))
    assert list(model.classes_) == ["no", "yes"]
    assert (model.predict(NEW) == names[get_fitted(cls).predict(NEW)]).all()
    if hasattr(model, "predict_instances"):
        assert set(np.concatenate(model.predict_instances(NEW))) == {"no", "yes"}


def test_prediction_ignores_instance_order_and_other_bags(cls):
    model = get_fitted(cls)
    bags = [*NEW[:6], np.vstack(NEW[:12]), NEW[0][:1]]  # with one longer and one shorter than any in training
    separate = [model.decision_function([reorder_instances(cls, bag)])[0] for bag in bags]
    np.testing.assert_allclose(separate, model.decision_function(bags), rtol=1e-7, atol=get_tolerance(cls))


def test_clone_refit_and_pickle(cls):
    bags = [bag.copy() for bag in BAGS]
    model = clone(get_fitted(cls))
    with pytest.raises(NotFittedError):
        model.predict(NEW)
    assert model.fit(NEW[:20], NEW_Y[:20]).fit(bags, Y) is model
    assert repr(model.get_params()) == repr(cls().get_params())
    assert all((a == b).all() for a, b in zip(bags, BAGS, strict=True))
    for bag in bags:
        bag[:] = 0
    assert_same_scores(pickle.loads(pickle.dumps(model)), get_fitted(cls))


def test_fit_accepts_sparse_bags(cls):
    as_sparse = [sparse.csr_matrix(bag) for bag in NEW]
    np.testing.assert_allclose(
        get_fitted(cls).decision_function(as_sparse), get_fitted(cls).decision_function(NEW), rtol=1e-6, atol=1e-6
    )
    model = cls().fit([sparse.csr_array(bag) for bag in BAGS], Y)
    assert model.score(as_sparse, NEW_Y) >= 0.85
    assert (model.predict(NEW) == model.predict(as_sparse)).all()


def test_pipeline_in_grid_search(cls):
    pipeline = make_pipeline(mil.BagScaler(), cls())
    grid = {"bagscaler__method": ["standard", "none"]}
    search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=2, error_score="raise").fit(BAGS, Y)
    assert search.best_score_ >= 0.85
    assert search.best_estimator_.score(NEW, NEW_Y) >= 0.8


def test_sklearn_one_vs_rest_wraps_estimator(cls):
    bags = BAGS + [-3 * bag for bag, label in zip(NEW, NEW_Y, strict=True) if label]
    y = np.concatenate((Y, np.full(len(bags) - len(Y), 2)))
    model = OneVsRestClassifier(cls()).fit(bags, y)
    assert set(model.predict(bags)) <= {0, 1, 2}
    assert roc_auc_score(y == 2, model.decision_function(bags)[:, 2]) >= 0.8
    assert model.estimators_[2].score(bags, y == 2) >= 0.75


def test_fit_accepts_duplicates_and_constant_feature(cls):
    bags = [np.column_stack((np.vstack((bag, bag)), np.full(2 * len(bag), 7.0))) for bag in BAGS]
    bags += [bags[0][:1], bags[1], bags[2]]
    model = cls().fit(bags, [*Y, 0, 1, 0])
    assert model.score(bags[: len(Y)], Y) >= 0.85


def test_fit_warns_on_constant_data(cls):
    with pytest.warns(mil.ConstantModelWarning):
        model = cls().fit([np.ones((3, 2))] * 20, Y[:20])
    assert np.isfinite(model.decision_function([np.ones((2, 2))])).all()


def test_fit_grid_uses_only_its_subset(cls):
    subset = np.arange(len(BAGS))
    [(_, _, model)] = fit_grid(cls(), [{}], as_bags(BAGS + NEW), np.concatenate((Y, 1 - NEW_Y)), [subset])
    assert np.mean(model.predict(NEW) == get_fitted(cls).predict(NEW)) >= 0.95


def test_predict_does_not_mutate_model(cls):
    model = cls().fit(BAGS, Y)
    before = deepcopy(model)
    compute_predictions(model, as_bags(NEW))
    assert pickle.dumps(deepcopy(model)) == pickle.dumps(before)


def test_search_scores_equal_model_scores(cls):
    folds = [(np.arange(30), np.arange(30, 40)), (np.arange(40), np.arange(0))]
    fits = list(iter_held_out_fits(cls(), [{}], as_bags(BAGS), Y, folds))
    (_, _, model, scores, predicted), (*_, empty, _) = sorted(fits, key=lambda fit: fit[1])
    np.testing.assert_allclose(scores, model.decision_function(BAGS[30:]), atol=1e-3)
    assert (predicted == model.predict(BAGS[30:])).all()
    assert empty.shape == (0,)


@pytest.mark.parametrize("method", ["_decision", "decision_function"])
def test_search_uses_overridden_scores(cls, method):
    if not hasattr(cls, method):
        pytest.skip(f"the class has no {method}")
    subclass = type("Subclass", (cls,), {method: lambda self, bags: np.full(len(bags), 7.0)})
    [(*_, scores, _)] = iter_held_out_fits(subclass(), [{}], as_bags(BAGS), Y, [(np.arange(30), np.arange(30, 40))])
    assert scores.tolist() == [7] * 10


def test_sample_and_class_weights_are_equivalent(cls):
    flipped = np.concatenate((Y, 1 - NEW_Y))
    model = cls().fit(BAGS + NEW, flipped, sample_weight=np.arange(len(flipped)) < len(Y))
    assert_same_scores(model, get_fitted(cls))
    if "class_weight" in inspect.signature(cls).parameters:
        bags, y, _ = planted(2, shift=0.5)
        by_class = cls(class_weight={0: 0.01}).fit(bags, y)
        assert_same_scores(by_class, cls().fit(bags, y, sample_weight=np.where(y, 1, 0.01)), bags)
        assert not np.allclose(by_class.decision_function(bags), cls().fit(bags, y).decision_function(bags))


@pytest.mark.parametrize(
    ("invalid", "message"),
    [
        (np.full((2, 4), np.nan), "Bag 5 holds NaN"),
        (sparse.csr_array([[0, 0, np.inf, 0]]), "Bag 5 holds infinity"),
        (np.empty((0, 4)), "Bag 5 is empty"),
        (np.ones((2, 3)), "bag 5 has 3 features"),
        (np.ones(4), "Bag 5 has shape"),
        ([["a"] * 4], "Bag 5 is not a table of numbers"),
    ],
)
def test_error_names_invalid_bag(cls, invalid, message):
    bags = [*BAGS[:5], invalid, *BAGS[6:]]
    with pytest.raises(mil.InputError, match=message):
        cls().fit(bags, Y)
    with pytest.raises(mil.InputError, match=message):
        get_fitted(cls).predict(bags)


def test_invalid_labels_and_feature_count_raise(cls):
    cases = [(Y * 0, "one class"), (Y[1:], "one label for each")]
    if "multiclass" not in getattr(cls, "native_targets", ()):
        cases.append((np.arange(len(Y)) % 3, "3 classes"))
    for y, message in cases:
        with pytest.raises(mil.InputError, match=message):
            cls().fit(BAGS, y)
    with pytest.raises(mil.InputError, match="fitted on 4"):
        get_fitted(cls).predict([np.ones((2, 5))])


def test_every_parameter_is_validated(cls):
    for name in cls().get_params(deep=False):
        with pytest.raises(mil.InputError, match=name):
            cls(**{name: "nonsense"}).fit(BAGS, Y)


def test_fit_raises_if_memory_is_insufficient(cls, monkeypatch):
    monkeypatch.setattr("mil.utils.memory.get_available_memory", lambda: 2**20)
    huge = np.zeros((40, 1000, 250))
    model = (
        cls(route="exact") if cls in (mil.BagForest, mil.InstanceForest) else cls()
    )  # a sample of these bags would fit
    with pytest.raises(mil.InputError, match=r"needs about .* GB of memory.*To make it fit"):
        model.fit(huge, Y)
