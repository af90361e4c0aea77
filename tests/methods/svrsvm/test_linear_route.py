"""The linear route of SVR-SVM+ and `auto`."""

from functools import cache

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel

import mil
from mil.bags import as_bags
from mil.base import Training
from mil.methods.base import approximation, budget
from mil.methods.base.sampling import sample_bags
from mil.methods.svrsvm import _fold_functions, _fold_ratios, _shortlist, svrsvm_plus
from mil.model_selection.splitters import make_inner_splits
from tests.samples import planted

parametrize_estimators = pytest.mark.parametrize("cls", [mil.SVRSVMPlus, mil.BagEnsemble])


def make_large_bags(seed, rate, n_bags=40):
    """Return float32 bags of 100 to 300 instances, with two clusters of witnesses."""
    rng, y = np.random.default_rng(seed), np.arange(n_bags) % 2
    bags, flags = [], []
    for label in y:
        bags.append(rng.standard_normal((size := rng.integers(100, 300), 6), np.float32))
        flags.append(rng.permutation(size) < label * rate * size)
        bags[-1][flags[-1], rng.integers(2)] += 6
    return bags, y, flags


@pytest.fixture(autouse=True)
def reduce_budget(monkeypatch):
    monkeypatch.setattr(budget, "SHORTLIST_SIZE", 1500)
    monkeypatch.setattr(budget, "get_kernel_sample_length", lambda bags: 10)
    monkeypatch.setattr(budget, "get_tree_sample_length", lambda bags: 20)


@cache
def fit_linear_route(cls, rate=0.02):
    return cls(route="linear").fit(*make_large_bags(0, rate)[:2])


@parametrize_estimators
@pytest.mark.parametrize("rate", [0.02, 0.7])
def test_linear_route_predicts_bags_instances_and_rate(cls, rate):
    model, (bags, y, flags) = fit_linear_route(cls, rate), make_large_bags(1, rate)
    truth = np.concatenate(flags)
    assert model.route_ == "linear" and roc_auc_score(y, model.predict_proba(bags)[:, 1]) > 0.98
    assert model.score(bags, y) >= 0.95 and brier_score_loss(y, model.predict_proba(bags)[:, 1]) < 0.05
    assert average_precision_score(truth, np.concatenate(model.instance_scores(bags))) > 0.9
    assert np.mean(np.concatenate(model.predict_instances(bags)) != truth) < rate / 6
    true_rate, (low, high) = np.concatenate(make_large_bags(0, rate)[2][1::2]).mean(), model.witness_rate_interval_
    assert model.witness_rate_ == pytest.approx(true_rate, rel=0.15) and low <= true_rate <= high


@parametrize_estimators
def test_route_depends_on_size_unless_set(cls, monkeypatch):
    bags, y, _ = planted(n_bags=20)
    assert cls().fit(bags, y).route_ == "exact"
    monkeypatch.setattr(approximation, "LINEAR_ROUTE_THRESHOLD", 10)
    assert [cls(route=route).fit(bags, y).route_ for route in ("auto", "exact")] == ["linear", "exact"]


@parametrize_estimators
def test_scores_are_invariant_to_order_batch_dtype_and_sparsity(cls):
    model, bags = fit_linear_route(cls), make_large_bags(1, 0.02, 6)[0]
    separate = [model.decision_function([sparse.csr_array(bag[::-1].astype(float))])[0] for bag in bags]
    np.testing.assert_allclose(separate, model.decision_function(bags), atol=1e-6)


@parametrize_estimators
def test_model_file_preserves_route(cls, tmp_path):
    model, bags = fit_linear_route(cls), make_large_bags(1, 0.02, 6)[0]
    mil.save_model(model, tmp_path / "model.mil")
    loaded = mil.load_model(tmp_path / "model.mil")
    assert loaded.estimator.route_ == "linear"
    np.testing.assert_allclose(*(np.concatenate(m.instance_scores(bags)) for m in (loaded, model)))


def test_exact_route_converts_float32_to_float64():
    bags, y, _ = planted()
    single = [bag.astype(np.float32) for bag in bags]
    models = (mil.SVRSVMPlus().fit(args, y) for args in (single, [bag.astype(float) for bag in single]))
    np.testing.assert_array_equal(*(model.decision_function(bags) for model in models))


def test_small_bags_give_exact_route_scores():
    bags, y, _ = planted(shift=1.5)
    models = (mil.SVRSVMPlus(route=route, gamma=0.3, feature_transform="sqrt") for route in ("exact", "linear"))
    np.testing.assert_allclose(*(np.concatenate(m.fit(bags, y).instance_scores(bags)) for m in models), atol=1e-6)


def test_streamed_scores_match_kernel_expansion():
    model, bags = fit_linear_route(mil.SVRSVMPlus), make_large_bags(1, 0.02, 4)[0]
    X, f = np.vstack(bags).astype(float), model.ratio_
    X = np.sign(X) * np.abs(X) ** 0.5 if model.transform_ == "sqrt" else X
    expected = rbf_kernel(X, f.vectors, gamma=f.kernel.gamma) @ f.coef + f.intercept
    np.testing.assert_allclose(np.concatenate(model.instance_scores(bags)), expected, atol=1e-8)


def test_centres_approximate_support_vectors(monkeypatch):
    monkeypatch.setattr(_fold_ratios, "CENTRE_COUNT", 40)
    monkeypatch.setattr(budget, "MAX_SCORING_OPERATIONS", 0)
    bags, y, _ = make_large_bags(0, 0.02)
    model, uncondensed = mil.SVRSVMPlus(route="linear").fit(bags, y), mil.SVRSVMPlus(route="linear")
    monkeypatch.setattr(budget, "MAX_SCORING_OPERATIONS", np.inf)
    assert len(model.ratio_.coef) <= 40 < len(uncondensed.fit(bags, y).ratio_.coef)
    assert np.corrcoef(*(np.concatenate(m.instance_scores(bags)) for m in (model, uncondensed)))[0, 1] > 0.9


def test_bag_sampling_preserves_rare_class(monkeypatch):
    monkeypatch.setattr(budget, "MAX_SHORTLIST_BAGS", 60)
    monkeypatch.setattr(budget, "MAX_KERNEL_BAGS", 60)
    bags, y, _ = planted(n_bags=400)
    mask = (y == 0) | (np.arange(400) < 30)
    model = mil.BagEnsemble(route="linear").fit([bag for bag, k in zip(bags, mask, strict=True) if k], y[mask])
    assert "miGraph" not in model.weights_ and roc_auc_score(y[30:], model.decision_function(bags[30:])) > 0.98
    assert model.score(bags[30:], y[30:]) > 0.9


@pytest.mark.parametrize("n_bags", [500, 850, 1160, 1600, 5000])
def test_shortlist_size_is_bounded_for_many_bags(n_bags):
    bags = as_bags(list(np.random.default_rng(0).normal(size=(n_bags, 10 + 5000 // n_bags, 2))))
    indices = np.arange(n_bags)
    folds = tuple((indices[indices % 5 != k], indices[k::5]) for k in range(5))
    selected = _shortlist.select_shortlist(
        Training(bags, indices % 2 == 1, np.ones(n_bags), folds=folds), "none", 0
    ).bags
    assert 4000 <= selected.n_instances <= 7000 and selected.sizes.min() >= 4


@parametrize_estimators
def test_score_cache_is_reused_and_invalidated_by_refit(cls, monkeypatch):
    monkeypatch.setattr("mil.methods.ensemble._members.LARGE_BAG_SIZE", 300)  # keeps SVR-SVM+ in the ensemble
    bags, y, _ = make_large_bags(0, 0.05, 12)
    model, new, calls = cls(route="linear").fit(bags, y), as_bags(make_large_bags(1, 0.05, 4)[0]), []
    monkeypatch.setattr(
        svrsvm_plus, "evaluate_streamed", lambda *args: calls.append(1) or _fold_functions.evaluate_streamed(*args)
    )
    first = model.decision_function(new)
    model.instance_scores(new)[0][:] = 0  # must not modify the cached scores
    assert model.instance_scores(new)[0].any() and len(model.predict_instances(new)) == 4 and len(calls) == 1
    second = model.fit(bags[2:], y[2:]).decision_function(new)
    assert np.array_equal(second, model.decision_function(list(new))) and not np.array_equal(second, first)


def test_bag_sampling_does_not_copy_instances(monkeypatch):
    monkeypatch.setattr(budget, "MAX_SHORTLIST_BAGS", 20)
    bags, y, _ = make_large_bags(0, 0.05)
    samples, sample_bags = [], _shortlist._sample_bags
    monkeypatch.setattr(_shortlist, "_sample_bags", lambda *args: samples.append(sample_bags(*args)) or samples[0])
    mil.SVRSVMPlus(route="linear").fit(bags, y)
    assert len(samples[0].bags) < len(bags) and "X" not in vars(samples[0].bags)


@pytest.mark.parametrize("directions", [[1], [1, -1]], ids=["linearly separable", "not linearly separable"])
@pytest.mark.parametrize("seed", range(3))
def test_shortlist_retains_rare_witnesses(directions, seed, monkeypatch):
    monkeypatch.setattr(budget, "SHORTLIST_SIZE", 1)  # eight of each bag's 300 instances
    rng = np.random.default_rng(seed)
    y = np.arange(60) % 2
    bags = rng.normal(size=(60, 300, 8))
    bags[y == 1, 0, :4] += 4 * np.resize(directions, 30)[:, None]
    data = Training(as_bags(bags), y == 1, np.ones(60), folds=tuple(make_inner_splits(y, None, 5, seed)))
    selected = _shortlist.select_shortlist(data, "sqrt", seed).bags
    assert np.mean([bags[i, 0, 0] in selected[i][:, 0] for i in np.flatnonzero(y)]) >= 0.9


def test_sparse_bags_stay_sparse():
    bags, y, _ = make_large_bags(0, 0.05, 20)
    wide = [sparse.hstack((sparse.csr_array(bag), sparse.csr_array((len(bag), 5_000)))) for bag in bags]
    model = mil.SVRSVMPlus(route="linear").fit(wide, y)
    assert sparse.issparse(model.ratio_.vectors) and model.score(wide, y) > 0.9


@pytest.mark.filterwarnings("ignore::mil.ConstantModelWarning", "ignore::mil.ChanceWarning")
def test_rate_interval_starts_at_zero_on_noise():
    assert mil.SVRSVMPlus(route="linear").fit(*make_large_bags(0, 0)[:2]).witness_rate_interval_[0] == 0


@parametrize_estimators
def test_constant_data_warns(cls):
    with pytest.warns(mil.ConstantModelWarning):
        model = cls(route="linear").fit([np.ones((50, 2))] * 20, np.arange(20) % 2)
    assert np.isfinite(model.decision_function([np.ones((2, 2))])).all()


def test_even_sample_selects_quantiles():
    bags = as_bags([np.array([[8.0], [0], [4], [2], [6], [10]]), [[1.0]]])
    assert [bag.ravel().tolist() for bag in sample_bags(bags, 2)] == [[2, 8], [1]]
