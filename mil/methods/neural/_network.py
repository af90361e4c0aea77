"""The base class of `AttentionMIL` and `MINet`, which train in PyTorch and predict in NumPy."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from mil.bags import Bags, as_bags
from mil.kernels import iter_row_slices
from mil.methods.base import InstanceClassifier, PoolScorer, Training
from mil.methods.neural._layers import Array, Segments, Weights, apply_linear, embed_instances
from mil.methods.neural._settings import TRAINING_RULES, UNCONVERGED_ADVICE, parse_learning_rates
from mil.objectives import BINARY
from mil.utils.extras import import_extra
from mil.utils.parameters import COUNT, FLAG, NON_NEGATIVE, Rule, optional


class NumpyNetworkClassifier(InstanceClassifier):
    """ReLU layers embed each instance as h, and a pooling with the layer "output" gives the bag's log-odds.

    An instance's score is the log-odds of a bag that contains only this instance.
    """

    layers: tuple[int, ...]
    dropout: float
    learning_rate: float | Sequence[float]
    weight_decay: float
    batch_size: int | None
    max_epochs: int
    patience: int
    wait_for_learning: bool
    tol: float
    refit: bool
    device: str
    n_threads: int
    random_state: int | None

    streams = True
    search_shortcuts: ClassVar[bool] = True
    _rules: ClassVar[dict[str, Rule]] = TRAINING_RULES | {
        "layers": Rule(
            lambda v: isinstance(v, tuple | list) and len(v) > 0 and all(map(COUNT.accepts, v)),
            "one or more widths, such as (256, 64), or [[256, 64]] in a config",
        ),
        "dropout": Rule(lambda v: NON_NEGATIVE.accepts(v) and v < 1, "a number of at least 0 and under 1"),
        "batch_size": optional(COUNT),
        "patience": COUNT,
        "wait_for_learning": FLAG,
    }

    @abstractmethod
    def _compute_log_odds(self, weights: Weights, h: Array, bags: Segments, xp: Any) -> Array:
        """Return an array of shape (bags, 1)."""

    def _get_layer_shapes(self, n_features: int) -> dict[str, tuple[int, int]]:
        """Return each layer's input and output width."""
        shapes = {f"layer{depth}": shape for depth, shape in enumerate(pairwise((n_features, *self.layers)))}
        return shapes | {"output": (self.layers[-1], 1)}

    def fit(self, bags: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit as in `BagClassifier`. Bags of one group are all inside or all outside the validation set."""
        data = self._check_fit_input(self._prepare_bags(bags).detach(), y, sample_weight, groups)
        self._warn_if_one_class(data, self._fit_checked(data)(data.bags))
        return self

    def predict_proba(self, bags: Any) -> np.ndarray:
        """Return probabilities, with one row per bag and one column for each of `classes_`."""
        return BINARY.apply_link(self.decision_function(bags))

    def check_parameters(self) -> None:
        super().check_parameters()
        import_extra("torch", "torch", f"Training {type(self).__name__}")
        from mil.methods.neural.runtime import check_device

        check_device(self.device)

    def bags_a_step(self, n_bags: int) -> int:
        """Return `batch_size`, or its default for `n_bags` bags."""
        return self.batch_size or int(np.clip(math.ceil(n_bags / 10), 8, 128))

    def memory_needed(self, bags: Bags) -> float:
        weights = sum(inputs * outputs for inputs, outputs in self._get_layer_shapes(bags.n_features).values())
        batch = np.sort(bags.sizes)[-self.bags_a_step(len(bags)) :].sum()
        training = 24.0 * weights * len(parse_learning_rates(self.learning_rate)) + 12.0 * batch * sum(self.layers)
        if bags.streamed:
            return training + 12.0 * batch * bags.n_features
        return training + super().memory_needed(bags) + 32.0 * bags.n_instances * self.layers[-1]

    def _fit(self, data: Training) -> PoolScorer:
        from mil.methods.neural._training import train

        result = train(self, self._add_folds(data))
        self.weights_ = result.weights
        self.learning_rate_ = result.learning_rate
        self.validation_loss_ = result.errors_by_rate[result.learning_rate]
        self.n_iter_ = len(self.validation_loss_)
        if not result.converged:
            self._warn_unconverged(UNCONVERGED_ADVICE.format(self.max_epochs))
        log_odds, scores = self._compute_scores(data.bags)
        self._warn_if_constant(scores)
        self._set_threshold(data, scores)
        return self._make_cached_scorer(data.bags, log_odds)

    def _iter_embeddings(self, bags: Bags) -> Iterator[tuple[Bags, np.ndarray]]:
        """Yield bags with their embeddings: all at once, or one at a time if they are streamed.

        They are computed in float64, because in float32 a row would depend on the other rows of the product.
        """
        chunks = (as_bags([bag]).in_memory() for bag in bags) if bags.streamed else [bags]
        for chunk in chunks:
            yield (
                chunk,
                np.vstack(
                    [
                        embed_instances(self.weights_, chunk.X[rows], np)
                        for rows in iter_row_slices(chunk.n_instances, 256)
                    ]
                ),
            )

    def _compute_scores(self, bags: Bags) -> tuple[np.ndarray, np.ndarray]:
        """Return the log-odds of the bags and of the instances."""
        log_odds = []
        scores = []
        for chunk, h in self._iter_embeddings(bags):
            log_odds.append(self._compute_log_odds(self.weights_, h, chunk, np)[:, 0])
            scores.append(apply_linear(self.weights_, "output", h)[:, 0])
        return np.concatenate(log_odds), np.concatenate(scores)

    def _decision(self, bags: Bags) -> np.ndarray:
        return self._compute_scores(bags)[0]

    def _instance_scores(self, bags: Bags) -> np.ndarray:
        return self._compute_scores(bags)[1]
