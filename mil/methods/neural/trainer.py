"""The training loop of all networks: learning rate selection and early stopping on a validation set.

A `TrainableNetwork` defines the batch format, and the data's `Objective` the loss. The first fold of the data gives
the training and the validation set.
"""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from mil.base import Training
from mil.exceptions import InputError
from mil.methods.neural.runtime import seed_everything

MIN_WEIGHT_MAGNITUDE = 1e-12  # weight decay drives unused weights to denormal numbers, which are many times slower
LEARNED_ERROR_FRACTION = 0.25  # early stopping starts once the training error is below this fraction of the baseline
MIN_RELIABLE_VALIDATION_BAGS = 50  # on fewer, a constant network may beat a useful one by chance


@dataclass
class NetworkOutput:
    """The result of a forward pass on a batch. `NeuralMIL` documents the fields."""

    logits: Tensor
    instance_scores: Tensor | None = None
    auxiliary_logits: Tensor | None = None
    loss: Tensor | None = None


class TrainableNetwork(ABC):
    """A module together with its training bags."""

    module: nn.Module

    @abstractmethod
    def forward(self, indices: np.ndarray, rng: np.random.Generator) -> NetworkOutput: ...

    @abstractmethod
    def create_optimizer(self, learning_rate: float) -> torch.optim.Optimizer: ...


@dataclass(frozen=True)
class TrainingConfig:
    """`NeuralMIL` documents the fields."""

    learning_rates: Sequence[float]
    batch_size: int
    max_epochs: int
    patience: int
    tol: float
    refit: bool
    device: str
    schedule: str = "constant"
    wait_for_learning: bool = True


class Trial:
    """The training state and validation history of a network at one learning rate."""

    def __init__(
        self,
        network: TrainableNetwork,
        data: Training,
        config: TrainingConfig,
        learning_rate: float,
        rng: np.random.Generator,
        seed: int,
    ) -> None:
        self.network = network
        self.data = data
        self.config = config
        self.learning_rate = learning_rate
        self.errors: list[float] = []
        self.best_weights: dict[str, Tensor] = {}
        self.best_logits = np.empty(0)
        self.best_epoch = 0
        self.has_diverged = False
        self.beats_chance = False
        self._train, self._validation = data.folds[0]
        self._has_learned = not config.wait_for_learning
        self._target_error = math.inf
        self._epochs_without_improvement = 0
        self._rng = rng
        self._seeds = np.random.default_rng([seed, 1])  # for the module's own randomness, such as dropout
        self._weights = data.weights / data.weights.mean()
        self._y_tensor = torch.as_tensor(data.y, device=config.device)
        self._weight_tensor = torch.tensor(self._weights, dtype=torch.float32, device=config.device)
        self._optimizer = network.create_optimizer(learning_rate)
        constant = data.objective.fit_constant(data.y[self._train], self._weights[self._train])
        self._baseline_error = self._compute_error(np.tile(constant, (len(self._train), 1)), self._train)

    @property
    def has_converged(self) -> bool:
        return self._epochs_without_improvement >= self.config.patience

    @property
    def is_finished(self) -> bool:
        return self.has_converged or len(self.errors) >= self.config.max_epochs

    @property
    def _is_eligible(self) -> bool:
        """Whether the latest epoch may be selected. On few bags, an untrained network often has the lowest error."""
        return self._has_learned or len(self._validation) >= MIN_RELIABLE_VALIDATION_BAGS

    def get_sort_key(self) -> tuple[bool, float]:
        return not self._is_eligible, self.errors[self.best_epoch]

    def advance(self) -> None:
        """Train for one epoch, and evaluate on the validation set."""
        training_error = self.train_epoch(self._train, len(self.errors) / self.config.max_epochs)
        logits = self._compute_validation_logits()
        if self.has_diverged or not np.isfinite(logits).all():
            self.has_diverged = True
            return
        error = self._compute_error(logits, self._validation)
        was_eligible = self._is_eligible
        is_best = not self.errors or error < self.errors[self.best_epoch]
        beats_chance = self.data.objective.beats_chance(self.data.y[self._validation], logits)

        # With rare witnesses, a network may stay at chance for many epochs and then learn within a few.
        fits_training_set = training_error < LEARNED_ERROR_FRACTION * self._baseline_error
        self._has_learned |= (is_best and beats_chance) or fits_training_set
        if self._is_eligible and not was_eligible:
            is_best = True
            self._target_error = math.inf
        if is_best:
            self.best_weights = copy.deepcopy(self.network.module.state_dict())
            self.best_logits = logits
            self.best_epoch = len(self.errors)
            self.beats_chance = beats_chance
        self.errors.append(error)

        if error < self._target_error:
            self._target_error = error - self.config.tol
            self._epochs_without_improvement = 0
        elif self._has_learned:
            self._epochs_without_improvement += 1

    def refit(self) -> None:
        """Continue from the best epoch on all bags, including the validation set, for half as many epochs."""
        self.network.module.load_state_dict(self.best_weights)
        self._optimizer = self.network.create_optimizer(self.learning_rate)
        for epoch in range(self.best_epoch, self.best_epoch + self.best_epoch // 2 + 1):
            self.train_epoch(np.arange(len(self.data.y)), min(epoch / self.config.max_epochs, 1))
        self.best_weights = self.network.module.state_dict()

    def train_epoch(self, indices: np.ndarray, progress: float = 0.0) -> float:
        """Make one pass over the bags `indices` in random order, and return their running error."""
        seed_everything(int(self._seeds.integers(2**32)), self.config.device)
        if self.config.schedule == "cosine":
            for group in self._optimizer.param_groups:
                group["lr"] = self.learning_rate * (1 + math.cos(math.pi * progress)) / 2
        order = self._rng.permutation(indices)
        batches = self._split_batches(order)
        sizes = [len(batch) for batch in batches]
        order_tensor = torch.as_tensor(order)
        targets = self._y_tensor[order_tensor].split(sizes)
        weights = self._weight_tensor[order_tensor].split(sizes)
        self.network.module.train()
        logits = [self._train_step(*batch) for batch in zip(batches, targets, weights, strict=True)]
        self._flush_small_weights()
        return self._compute_error(_to_numpy(logits), order)

    def _train_step(self, batch: np.ndarray, y: Tensor, weights: Tensor) -> Tensor:
        compute_loss = self.data.objective.compute_batch_loss
        self._optimizer.zero_grad()
        output = self.network.forward(batch, self._rng)
        loss = compute_loss(output.logits, y, weights)
        if output.auxiliary_logits is not None:
            parts = output.auxiliary_logits.unbind(dim=1)
            loss = loss + sum(compute_loss(part, y, weights) for part in parts) / len(parts)
        if output.loss is not None:
            loss = loss + (weights * output.loss).mean()
        loss.backward()
        self._optimizer.step()
        return output.logits.detach()

    def _compute_error(self, logits: np.ndarray, indices: np.ndarray) -> float:
        return self.data.objective.compute_error(logits, self.data.y[indices], self._weights[indices])

    @torch.no_grad()
    def _flush_small_weights(self) -> None:
        for weight in self.network.module.parameters():
            weight.copy_(weight.hardshrink(MIN_WEIGHT_MAGNITUDE))
            self.has_diverged |= not weight.isfinite().all()

    @torch.no_grad()
    def _compute_validation_logits(self) -> np.ndarray:
        self.network.module.eval()
        batches = self._split_batches(self._validation)
        return _to_numpy([self.network.forward(batch, self._rng).logits for batch in batches])

    def _split_batches(self, indices: np.ndarray) -> list[np.ndarray]:
        return np.array_split(indices, math.ceil(len(indices) / self.config.batch_size))


@dataclass
class TrainingResult:
    """The selected trial. `errors_by_rate` holds the validation error per epoch of every learning rate."""

    weights: dict[str, np.ndarray]
    learning_rate: float
    errors_by_rate: dict[float, np.ndarray]
    validation_logits: np.ndarray
    converged: bool


def train(
    create_network: Callable[[], TrainableNetwork],
    data: Training,
    config: TrainingConfig,
    rng: np.random.Generator,
    name: str,
) -> TrainingResult:
    """Train at each learning rate, with the same initial weights and batches, and select the best epoch overall."""
    seed = int(copy.deepcopy(rng).integers(2**32))
    trials = []
    for rate in dict.fromkeys(config.learning_rates):
        seed_everything(seed, config.device)
        trials.append(Trial(create_network(), data, config, float(rate), copy.deepcopy(rng), seed))
    best = _select_learning_rate(trials, config.patience)
    if best is not None and config.refit and len(data.folds[0][0]) < len(data.y):
        best.refit()
    if best is None or best.has_diverged:
        raise InputError(f"{name} overflows. Scale the features, or lower learning_rate.")
    return TrainingResult(
        weights={key: value.detach().cpu().numpy().copy() for key, value in best.best_weights.items()},
        learning_rate=best.learning_rate,
        errors_by_rate={trial.learning_rate: np.array(trial.errors) for trial in trials},
        validation_logits=best.best_logits,
        converged=best.has_converged,
    )


def _select_learning_rate(trials: list[Trial], patience: int) -> Trial | None:
    """Advance the trials in lockstep, and return the best, or None if all diverge.

    Once the best trial beats chance, the worst is pruned every `patience / 2` epochs. Until then their order is noise.
    """
    interval = max(patience // 2, 1)
    epochs_above_chance = 0
    while any(not trial.is_finished for trial in trials):
        for trial in trials:
            if not trial.is_finished:
                trial.advance()
        trials = sorted((trial for trial in trials if not trial.has_diverged), key=Trial.get_sort_key)
        if len(trials) > 1 and trials[0].beats_chance:
            epochs_above_chance += 1
            if epochs_above_chance % interval == 0:
                trials.pop()
    return trials[0] if trials else None


def _to_numpy(logits: list[Tensor]) -> np.ndarray:
    return torch.cat(logits).float().cpu().numpy().astype(np.float64)
