import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

import mil
from mil.preprocessing import SCALINGS
from tests.samples import planted

BAGS, NEW = planted(0)[0], planted(1)[0]


@pytest.mark.parametrize(
    ("method", "scaler"), [("standard", StandardScaler), ("minmax", MinMaxScaler), ("maxabs", MaxAbsScaler)]
)
def test_matches_scikit_learn(method, scaler):
    expected = scaler().fit(np.vstack(BAGS)).transform(np.vstack(NEW))
    np.testing.assert_allclose(np.vstack(mil.BagScaler(method).fit(BAGS).transform(NEW)), expected, atol=1e-12)


@pytest.mark.parametrize("method", SCALINGS)
def test_sparse_bags_get_the_values_of_their_dense_copies(method):
    bags = [np.maximum(bag, 0) + np.array([0, 0, 0, 2020]) for bag in BAGS]
    scaled = sparse.vstack(mil.BagScaler(method).fit_transform([sparse.csr_matrix(bag) for bag in bags]))
    np.testing.assert_array_equal(scaled.toarray(), np.vstack(mil.BagScaler(method).fit_transform(bags)))


def test_large_sparse_bags_stay_sparse_with_the_same_distances():
    words = sparse.random(50, 100_000, density=1e-3, random_state=0)
    bag = sparse.csr_array(sparse.hstack((words, 2000 + np.arange(50.0)[:, None])))
    with pytest.warns(mil.DataWarning, match="maxabs"):
        [scaled] = mil.BagScaler().fit_transform([bag])
    assert scaled.nnz == bag.nnz
    assert abs(scaled[:, [-1]].sum()) < 1e-9
    np.testing.assert_allclose(pdist(scaled.toarray()), pdist(mil.BagScaler().fit_transform([bag.toarray()])[0]))


def test_sqrt_takes_signed_roots_of_z_scores():
    scaler = mil.BagScaler("sqrt").fit([[[1.0], [5.0]]])
    assert scaler.transform([[[-5.0], [3.0], [21.0]]])[0].ravel().tolist() == [-2, 0, 3]


@pytest.mark.parametrize(
    ("method", "expected"),
    [("none+sqrt", [-3, 0, 4]), ("maxabs+sqrt", [-0.75, 0, 1]), ("minmax+sqrt", [0, 0.6, 1])],
)
def test_sqrt_follows_any_scaling(method, expected):
    [scaled] = mil.BagScaler(method).fit_transform([[[-9.0], [0.0], [16.0]]])
    assert scaled.ravel() == pytest.approx(expected)


def test_constant_training_feature_is_ignored():
    scaler = mil.BagScaler().fit([np.array([[0.1, 1.0], [0.1, 3.0]])] * 7)
    assert scaler.transform([np.array([[1e6, 3.0]])])[0].tolist() == [[0, 1]]


def test_unknown_method_lists_the_valid_ones():
    with pytest.raises(mil.InputError, match="standard, minmax"):
        mil.BagScaler("z").fit(BAGS)


def test_bag_median_scaling_matches_numpy():
    deviation = np.vstack([bag - np.median(bag, axis=0) for bag in BAGS]).std(axis=0)
    scaled = mil.BagScaler("standard+bag_median").fit(BAGS).transform(NEW)
    np.testing.assert_allclose(np.vstack(scaled), np.vstack([bag - np.median(bag, axis=0) for bag in NEW]) / deviation)


def test_stored_model_with_bag_median_scaling_ignores_bag_offsets(tmp_path):
    generator = np.random.default_rng(0)
    labels = np.arange(60) % 2
    bags = generator.normal(size=(60, 12, 3))
    bags[labels == 1, 0, 0] += 10
    shifted = bags + generator.normal(scale=100, size=(60, 1, 3))
    data = mil.data.Dataset(list(shifted[:40]), labels[:40], np.arange(40))
    mil.save_model(mil.fit(data, "softpool", scaling="standard+bag_median"), tmp_path / "model.mil")
    model = mil.load_model(tmp_path / "model.mil")
    np.testing.assert_allclose(model.decision_function(shifted[40:]), model.decision_function(bags[40:]), atol=1e-4)
    assert model.predict(shifted[40:]).tolist() == labels[40:].tolist()
