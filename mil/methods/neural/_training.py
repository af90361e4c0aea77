"""The trainer's adapter for `NumpyNetworkClassifier`. All randomness comes from one NumPy generator."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import nn
from torch.nn.functional import embedding_bag

from mil.bags import Bags
from mil.base import Training
from mil.methods.neural import runtime, trainer
from mil.methods.neural._layers import Weights, embed_instances, initialize_weights
from mil.methods.neural._settings import parse_learning_rates
from mil.solvers.kernel.distinct import DistinctInstances


class _SparseRows:
    """Sparse instances, with the matrix product that the first layer needs."""

    def __init__(self, X: sparse.csr_array, device: str) -> None:
        self.values = torch.tensor(X.data, dtype=torch.float32, device=device)
        self.columns, self.starts = (torch.tensor(a, dtype=torch.int64, device=device) for a in (X.indices, X.indptr))

    def __matmul__(self, weight: torch.Tensor) -> torch.Tensor:
        return embedding_bag(self.columns, weight, self.starts[:-1], mode="sum", per_sample_weights=self.values)


class StackedBatch:
    """A batch of bags on the device, concatenated without padding.

    Sums over bags are products with an indicator matrix, because indexed addition is not deterministic on a GPU.
    """

    def __init__(self, bags: Bags, device: str) -> None:
        if bags.streamed:
            X = np.concatenate(list(bags))
        else:
            distinct = DistinctInstances.from_pool(bags.pool)
            X = distinct.X[distinct.column[bags.rows]]  # sparse or dense, depending on the values
        self.rows = _SparseRows(X, device) if sparse.issparse(X) else torch.tensor(X, dtype=torch.float32).to(device)
        self.sizes = torch.tensor(bags.sizes, dtype=torch.float32, device=device)
        self._owner = torch.tensor(bags.owner, device=device)
        self._indicator = (self._owner == torch.arange(len(bags), device=device)[:, None]).float()

    def sum(self, values: torch.Tensor) -> torch.Tensor:
        return self._indicator @ values

    def max(self, values: torch.Tensor) -> torch.Tensor:
        initial = values.new_full((len(self.sizes), values.shape[1]), -torch.inf)
        return initial.scatter_reduce(0, self._owner[:, None].expand_as(values), values, "amax")

    def repeat_per_instance(self, per_bag: torch.Tensor) -> torch.Tensor:
        return self._indicator.T @ per_bag


class StackedNetwork(trainer.TrainableNetwork):
    """A model's layers as a module that takes concatenated bags."""

    def __init__(self, model: Any, initial_weights: Weights, bags: Bags) -> None:
        self._model = model
        self._bags = bags
        self._weights = {
            name: nn.Parameter(torch.tensor(value, device=model.device)) for name, value in initial_weights.items()
        }
        self.module = nn.ParameterList(self._weights.values())

    def forward(self, indices: np.ndarray, rng: np.random.Generator) -> trainer.NetworkOutput:
        model = self._model
        stacked = StackedBatch(self._bags.take(indices), model.device)
        weights: Weights = self._weights
        h = embed_instances(weights, stacked.rows, torch)
        if self.module.training and model.dropout:
            dropout_mask = (rng.random(tuple(h.shape), np.float32) >= model.dropout) / np.float32(1 - model.dropout)
            h = h * torch.tensor(dropout_mask, dtype=h.dtype, device=h.device)
        return trainer.NetworkOutput(model._compute_log_odds(weights, h, stacked, torch))

    def create_optimizer(self, learning_rate: float) -> torch.optim.Optimizer:
        matrices = [weight for weight in self._weights.values() if weight.ndim == 2]
        biases = [weight for weight in self._weights.values() if weight.ndim == 1]
        groups: list[dict[str, Any]] = [
            {"params": matrices, "weight_decay": self._model.weight_decay},
            {"params": biases},
        ]
        return torch.optim.Adam(groups, learning_rate, fused=True)


def train(model: Any, data: Training) -> trainer.TrainingResult:
    """Train on the first inner fold. The result's weights are keyed by layer name."""
    config = trainer.TrainingConfig(
        learning_rates=parse_learning_rates(model.learning_rate),
        batch_size=model.bags_a_step(len(data.folds[0][0])),
        max_epochs=model.max_epochs,
        patience=model.patience,
        tol=model.tol,
        refit=model.refit,
        device=model.device,
        wait_for_learning=model.wait_for_learning,
    )
    rng = np.random.default_rng(model.random_state)
    initial_weights = initialize_weights(model._get_layer_shapes(data.bags.n_features), rng)
    name = type(model).__name__
    with runtime.preserve_torch_state(model.device, model.n_threads):
        result = trainer.train(lambda: StackedNetwork(model, initial_weights, data.bags), data, config, rng, name)
    result.weights = dict(zip(initial_weights, result.weights.values(), strict=True))
    return result
