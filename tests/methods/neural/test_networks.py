"""The networks against their papers' formulas, implemented per bag with PyTorch functions."""

import sys

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import brier_score_loss

import mil
from mil.methods.neural._layers import initialize_weights
from mil.model_selection.splitters import make_inner_splits
from tests.methods.estimators import NEEDS_TORCH
from tests.samples import shifted

(BAGS, Y), (NEW, _) = shifted(0, 10, 10), shifted(1, 3, 3)
VARIANTS = [(mil.AttentionMIL, {"gated": gated, "attention_width": 3}) for gated in (False, True)] + [
    (mil.MINet, {"level": level, "pooling": pooling})
    for level in ("embedding", "instance")
    for pooling in ("max", "mean", "lse")
]

pytestmark = NEEDS_TORCH


def compute_probability(model, weights, bag):
    import torch

    def apply_layer(name, rows):
        return rows @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    h = apply_layer("layer1", apply_layer("layer0", torch.tensor(bag)).relu()).relu()
    if isinstance(model, mil.AttentionMIL):
        hidden = apply_layer("V", h).tanh() * (apply_layer("U", h).sigmoid() if model.gated else 1)
        return apply_layer("output", apply_layer("w", hidden).softmax(0).T @ h).sigmoid().sum()
    pool = {"max": torch.amax, "mean": torch.mean, "lse": lambda v, axis: v.exp().mean(axis).log()}[model.pooling]
    if model.level == "instance":
        return pool(apply_layer("output", h).sigmoid(), 0).sum()
    return apply_layer("output", pool(h, 0)).sigmoid().sum()


@pytest.mark.parametrize(("cls", "settings"), VARIANTS)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore::mil.ConstantModelWarning")
def test_batched_training_equals_loop_over_bags(cls, settings):
    import torch

    sample_weight = np.linspace(0.5, 1.5, len(Y))
    model = cls(layers=(6, 5), dropout=0, learning_rate=0.01, batch_size=20, max_epochs=4, cv=1, **settings)
    model.fit(BAGS, Y, sample_weight)
    assert model.validation_loss_.argmin() == 3

    initial_weights = initialize_weights(model._get_layer_shapes(4), np.random.default_rng(0))
    weights = {
        name: torch.tensor(value, dtype=torch.float64, requires_grad=True) for name, value in initial_weights.items()
    }
    optimizer = torch.optim.Adam(weights.values(), 0.01)
    for _ in range(4):
        p = torch.stack([compute_probability(model, weights, bag) for bag in BAGS])
        loss = torch.nn.functional.binary_cross_entropy(p, torch.tensor(1.0 * Y), torch.tensor(sample_weight))
        optimizer.zero_grad()
        (loss + model.weight_decay / 2 * sum(w.square().sum() for w in weights.values() if w.ndim == 2)).backward()
        optimizer.step()
    with torch.no_grad():
        expected = [float(compute_probability(model, weights, bag)) for bag in NEW]
    np.testing.assert_allclose(model.predict_proba(NEW)[:, 1], expected, atol=1e-4)
    np.testing.assert_allclose(model.instance_scores(NEW)[0], model.decision_function(list(NEW[0][:, None])))


def make_small_model(**settings):
    return mil.AttentionMIL(**{"layers": (16,), "attention_width": 4, "learning_rate": 0.03, "patience": 3} | settings)


def test_bag_score_is_attention_weighted_mean():
    model = make_small_model().fit(BAGS, Y)
    means = [a @ f for a, f in zip(model.attention_weights(NEW), model.instance_scores(NEW), strict=True)]
    np.testing.assert_allclose(means, model.decision_function(NEW))


def test_best_epoch_is_selected_on_held_out_groups():
    bags, y = shifted(2, 15, 15, 1)
    groups = np.arange(30) // 2
    model, held_out = (
        make_small_model(refit=False).fit(bags, y, groups=groups),
        make_inner_splits(y, groups, 5, 0)[0][1],
    )
    assert model.validation_loss_.argmin() + 1 < model.n_iter_ < model.max_epochs
    loss = brier_score_loss(y[held_out], model.predict_proba(bags)[held_out, 1])
    assert loss == pytest.approx(model.validation_loss_.min(), abs=1e-5)

    refitted = make_small_model().fit(bags, y, groups=groups)
    assert (refitted.validation_loss_ == model.validation_loss_).all()
    assert brier_score_loss(y[held_out], refitted.predict_proba(bags)[held_out, 1]) < loss


def test_seed_is_reproducible_and_preserves_torch_state():
    import torch

    state, threads = torch.get_rng_state(), torch.get_num_threads()
    a, b, c = (make_small_model(random_state=seed).fit(BAGS, Y).decision_function(NEW).tolist() for seed in (1, 1, 2))
    assert a == b != c
    assert torch.equal(state, torch.get_rng_state()) and threads == torch.get_num_threads()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore::mil.ConstantModelWarning")
def test_sparse_and_dense_training_are_equal(monkeypatch):
    bags = [bag * (bag > 0.8) for bag in BAGS]  # some rows are empty

    def compute_scores(convert):
        monkeypatch.setattr("mil.solvers.kernel.distinct._convert_storage", lambda X, rows: convert(X[rows]))
        return make_small_model(max_epochs=3).fit(bags, Y).decision_function(NEW)

    np.testing.assert_allclose(compute_scores(sparse.csr_array), compute_scores(np.asarray), atol=1e-4)


@pytest.mark.filterwarnings("ignore::mil.ConstantModelWarning")
def test_training_failures_are_reported():
    with pytest.warns(ConvergenceWarning, match="max_epochs=2"):
        make_small_model(max_epochs=2).fit(BAGS, Y)
    with pytest.raises(mil.InputError, match="device='cuda:99'"):
        make_small_model(device="cuda:99").fit(BAGS, Y)
    with pytest.raises(mil.InputError, match="overflows"):
        make_small_model().fit([1e40 * bag for bag in BAGS], Y)


def test_saved_network_predicts_without_torch(tmp_path, monkeypatch):
    model = make_small_model().fit(BAGS, Y)
    mil.save_model(model, tmp_path / "net.mil")
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "mil.methods.neural._training")
    monkeypatch.delattr("mil.methods.neural._training")
    assert (mil.load_model(tmp_path / "net.mil").decision_function(NEW) == model.decision_function(NEW)).all()
