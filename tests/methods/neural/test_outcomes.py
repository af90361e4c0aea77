"""`NeuralMIL` for regression, multilabel and survival targets."""

import numpy as np
import pytest

import mil
from mil.evaluation.targets import Target
from mil.objectives import MULTILABEL, SURVIVAL
from tests.outcome_samples import KINDS, MAIN_METRIC, make_outcome_dataset

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")]
SMALL = {"module_options": {"width": 16, "attention_width": 8}, "learning_rate": 0.02, "batch_size": 8, "patience": 5}


@pytest.mark.parametrize("kind", KINDS)
def test_network_learns_and_round_trips(kind, tmp_path):
    train = make_outcome_dataset(kind, 80)
    if kind == "multilabel":
        train.labels[::5, 0] = np.nan
    mil.save_model(mil.fit(train, mil.NeuralMIL(**SMALL, max_epochs=25)), tmp_path / "model.mil")
    model = mil.load_model(tmp_path / "model.mil")
    assert model.estimator.native_targets == (kind,)
    test = make_outcome_dataset(kind, seed=1)
    metrics = Target.from_dataset(test).compute_metrics(test.y, model.apply(test).outputs)
    assert metrics[MAIN_METRIC[kind]] > 0.8 and metrics.get("hamming_loss", 0) < 0.05
    assert len(model.instances(test)) == 180


@pytest.mark.parametrize("module", ["dsmil", "transmil", "dtfd"])
@pytest.mark.filterwarnings("ignore::mil.ChanceWarning")
def test_other_networks_support_every_target(module):
    for kind in KINDS:
        data = make_outcome_dataset(kind, 10)
        model = mil.NeuralMIL(module, learning_rate=1e-4, max_epochs=1, batch_size=5, refit=False).for_target(kind)
        predicted = model.fit(data.bags, data.y).predict(data.bags)
        assert predicted.shape == ((10, 2) if kind == "multilabel" else (10,)) and np.isfinite(predicted).all()


def test_clam_requires_classes():
    assert mil.NeuralMIL("clam").for_target("survival") is None
    assert isinstance(
        Target.from_dataset(make_outcome_dataset("multilabel")).adapt_estimator(mil.NeuralMIL("clam")),
        mil.BinaryRelevance,
    )


def test_cox_batch_loss_has_partial_likelihood_gradient():
    logits = torch.tensor([[0.3], [-1.0], [0.5], [2.0]], requires_grad=True)
    y = torch.tensor([[1.0, 1], [2, 0], [3, 1], [4, 1]])
    expected = sum(logits[k:].logsumexp(0) - logits[k] for k in (0, 2, 3)).sum() / 4
    loss = SURVIVAL.compute_batch_loss(logits, y, torch.ones(4))
    assert loss.item() == pytest.approx(expected.item())
    assert torch.allclose(*(torch.autograd.grad(value, logits)[0] for value in (loss, expected)), atol=1e-6)


def test_missing_label_has_zero_gradient():
    logits = torch.zeros((1, 3), requires_grad=True)
    MULTILABEL.compute_batch_loss(logits, torch.tensor([[1, np.nan, 0]]), torch.ones(1)).backward()
    assert logits.grad.sign().tolist() == [[-1, 0, 1]]
