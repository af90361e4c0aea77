import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from mil import SVRSVM, InputError, kernels
from mil.bags import as_bags
from mil.methods.svrsvm import _feature_maps as feature_maps
from mil.methods.svrsvm._feature_maps import NystroemMap
from tests.samples import planted


def test_feature_products_equal_nystroem_approximation(monkeypatch):
    monkeypatch.setattr(feature_maps, "BATCH_SIZE", 16)
    X = np.random.default_rng(0).normal(size=(70, 5))
    nystroem = NystroemMap.fit(X, kernels.Kernel("rbf", 0.2), 20, 0)
    features, cross_kernel = nystroem(X), rbf_kernel(X, nystroem.landmarks, gamma=0.2)
    assert (features.shape, features.dtype) == ((70, 20), np.float32)
    expected = cross_kernel @ np.linalg.solve(rbf_kernel(nystroem.landmarks, gamma=0.2), cross_kernel.T)
    np.testing.assert_allclose(features @ features.T, expected, atol=1e-5)


@pytest.mark.parametrize("C", [0.3, 100])
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_fit_is_exact_with_all_instances_as_landmarks(kernel, C):
    (bags, y, _), unseen = planted(), planted(1)[0]
    bags[2] = bags[0]  # makes the landmarks' kernel singular
    exact, model = (
        SVRSVM(solver=solver, kernel=kernel, coef0=1, C=C, tol=1e-8, n_components=1000).fit(bags, y)
        for solver in ("smo", "nystroem")
    )
    assert model.objective_ == pytest.approx(exact.objective_, rel=1e-5)
    np.testing.assert_allclose(*(np.concatenate(m.instance_scores(unseen)) for m in (model, exact)), atol=2e-3)


def test_few_landmarks_increase_objective_and_depend_on_seed():
    bags, y, _ = planted()
    first, same, other = (
        SVRSVM(solver=solver, n_components=25, random_state=seed).fit(bags, y)
        for solver, seed in (("nystroem", 0), ("linear", 0), ("nystroem", 1))
    )
    assert first.support_vectors_.shape == (25, 4)
    assert first.objective_ == same.objective_ != other.objective_
    assert first.objective_ > SVRSVM().fit(bags, y).objective_
    assert first.score(*planted(1)[:2]) >= 0.9
    assert not hasattr(first, "coef_")


def test_grid_samples_landmarks_from_training_bags():
    bags, y, _ = planted()
    points = [{"n_components": m, "random_state": seed} for m in (10, 20) for seed in (0, 1)]
    model = SVRSVM(solver="nystroem", gamma=0.3)
    for i, _, fitted in model.fit_grid(points, as_bags(bags), y, [np.arange(20)]):
        separate = SVRSVM(solver="nystroem", gamma=0.3, **points[i]).fit(bags[:20], y[:20])
        np.testing.assert_array_equal(fitted.support_vectors_, separate.support_vectors_)


def test_kernel_overflow_raises():
    bags, y, _ = planted()
    with pytest.raises(InputError, match="overflow"):
        SVRSVM(solver="nystroem", kernel="poly", gamma=1e6, degree=99).fit(bags, y)
