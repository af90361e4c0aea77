"""The parameters, `fit` and inference of `NeuralMIL`, for every target type."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from mil.bags import Bags
from mil.base import BaseBagEstimator, Training
from mil.exceptions import InputError
from mil.methods.base.threshold import find_best_threshold
from mil.methods.neural._settings import TRAINING_RULES, UNCONVERGED_ADVICE, parse_learning_rates
from mil.utils.cache import CacheSlot
from mil.utils.extras import import_extra
from mil.utils.parameters import COUNT, NON_NEGATIVE, POSITIVE, Rule, one_of, optional
from mil.utils.targets import check_per_bag, check_sample_weight

if TYPE_CHECKING:
    from mil.methods.neural.trainer import TrainingResult

type Predictions = tuple[np.ndarray, np.ndarray | None]  # bag logits and instance scores, with one column per output
_PREDICTIONS: CacheSlot[tuple[Any, Predictions]] = CacheSlot("network predictions", latest_only=True)

# The default patience is measured in steps, since an epoch of few bags is too short to show a trend.
PATIENCE_STEPS = 1000
PATIENCE_EPOCHS = (5, 20)  # minimum and maximum; CLAM uses 20
ACTIVATIONS_PER_INSTANCE = 4096  # floats in a training step of the built-in attention networks, gradients included


def has_instance_scores(model: BaseNeuralMIL) -> bool:
    return getattr(model, "scores_instances_", True)


class BaseNeuralMIL(BaseBagEstimator):
    """A subclass maps the logits to its predictions. `NeuralMIL` documents the parameters."""

    streams = True
    memory_advice = "set max_instances, or lower batch_size"
    _default_batch_size: ClassVar[int] = 1
    _rules: ClassVar[dict[str, Rule]] = TRAINING_RULES | {
        "module": Rule(lambda v: isinstance(v, str) or callable(v), "a network's name, a class, or its import path"),
        "module_options": optional(Rule(lambda v: isinstance(v, dict), "a dict of the module's arguments")),
        "optimizer": one_of("adam", "adamw", "lookahead_radam"),
        "betas": Rule(
            lambda v: isinstance(v, tuple | list) and len(v) == 2 and all(NON_NEGATIVE.accepts(b) and b < 1 for b in v),
            "two numbers of at least 0 and under 1, such as (0.9, 0.999), or [[0.9, 0.999]] in a config",
        ),
        "schedule": one_of("constant", "cosine"),
        "max_grad_norm": optional(POSITIVE),
        "batch_size": optional(COUNT),
        "max_instances": optional(COUNT),
        "patience": optional(COUNT),
    }

    def __init__(
        self,
        module: str | Callable[..., Any] = "abmil",
        *,
        module_options: dict[str, Any] | None = None,
        learning_rate: float | Sequence[float] = (1e-4, 3e-4, 1e-3),
        optimizer: str = "adam",
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 1e-5,
        schedule: str = "constant",
        max_grad_norm: float | None = None,
        batch_size: int | None = None,
        max_instances: int | None = None,
        max_epochs: int = 100,
        patience: int | None = None,
        tol: float = 1e-3,
        refit: bool = True,
        cv: int = 5,
        device: str = "cpu",
        n_threads: int = 1,
        random_state: int | None = 0,
    ) -> None:
        self.module = module
        self.module_options = module_options
        self.learning_rate = learning_rate
        self.optimizer = optimizer
        self.betas = betas
        self.weight_decay = weight_decay
        self.schedule = schedule
        self.max_grad_norm = max_grad_norm
        self.batch_size = batch_size
        self.max_instances = max_instances
        self.max_epochs = max_epochs
        self.patience = patience
        self.tol = tol
        self.refit = refit
        self.cv = cv
        self.device = device
        self.n_threads = n_threads
        self.random_state = random_state

    def set_params(self, **params: Any) -> Self:
        """Set parameters as in scikit-learn. `module__width` sets the key `width` of `module_options`."""
        nested = [name for name in params if name.startswith("module__")]
        options = {name.removeprefix("module__"): params.pop(name) for name in nested}
        super().set_params(**params)
        if options:
            self.module_options = (self.module_options or {}) | options
        return self

    def check_parameters(self) -> None:
        super().check_parameters()
        import_extra("torch", "torch", "NeuralMIL")
        from mil.methods.neural import module_registry, runtime

        module_registry.serialize_module_spec(self.module, self.module_options)
        runtime.check_device(self.device)

    def memory_needed(self, bags: Bags) -> float:
        """Estimate the bytes that a fit needs, excluding the bags themselves. A custom module may need far more."""
        longest = int(bags.sizes.max())
        batch_instances = min(self._batch_size, len(bags)) * min(longest, self.max_instances or longest)
        floats_per_instance = 3 * bags.n_features + ACTIVATIONS_PER_INSTANCE
        return 4.0 * max(batch_instances, longest) * floats_per_instance + 24.0 * bags.n_instances

    def fit(self, bags: Any, y: Any, sample_weight: Any = None, groups: Any = None, validation: Any = None) -> Self:
        """Train the module.

        Parameters
        ----------
        bags : sequence of 2-D arrays
            One array of shape (instances, features) per bag. Bags on disk are read one batch at a time.
        y : array-like
            The target, as the class describes it.
        sample_weight : array-like of shape (n_bags,), optional
            Multiplies each bag's loss. A bag of weight 0 is excluded.
        groups : array-like of shape (n_bags,), optional
            Bags with the same value are all inside or all outside the validation set.
        validation : array-like of bool, of shape (n_bags,), optional
            The mask of the validation set.

        Returns
        -------
        self
        """
        bags = self._prepare_bags(bags).detach()
        data = self._check_fit_input(bags, y, sample_weight, groups)
        validation = check_per_bag("validation", validation, len(bags))
        if validation is not None:
            _set_validation_split(data, validation[check_sample_weight(sample_weight, len(bags)) > 0])
        data = self._add_folds(data)

        self._clear_fitted_attributes()
        self.target_offset_, self.target_scale_ = data.objective.compute_standardization(data.y)
        y = (data.y - self.target_offset_) / self.target_scale_ if data.labels is None else data.y.astype(np.int64)
        result = self._train(replace(data, y=y))
        self.weights_ = result.weights
        self.learning_rate_ = result.learning_rate
        self.validation_errors_ = result.errors_by_rate
        self.n_iter_ = len(result.errors_by_rate[result.learning_rate])
        self.converged_ = True
        if not result.converged:
            self._warn_unconverged(UNCONVERGED_ADVICE.format(self.max_epochs))

        self._record_training(data)
        logits, instance_scores = self._get_predictions(data.bags)
        self.scores_instances_ = instance_scores is not None
        self._finish_fit(data, logits, instance_scores)
        if data.objective.is_at_chance(y[data.folds[0][1]], result.validation_logits):
            self._warn_at_chance()
        return self

    def _finish_fit(self, data: Training, logits: np.ndarray, instance_scores: np.ndarray | None) -> None:
        """Set the attributes that depend on the trained network's predictions for the training bags."""

    @property
    def _batch_size(self) -> int:
        return self.batch_size or self._default_batch_size

    def _train(self, data: Training) -> TrainingResult:
        from mil.methods.neural import module_registry, runtime, trainer
        from mil.methods.neural.modules._initialization import build_with_default_weights
        from mil.methods.neural.optimizers import OptimizerSettings
        from mil.methods.neural.padded import PaddedModule, PaddedNetwork

        self.module_, self.module_options_ = module_registry.serialize_module_spec(self.module, self.module_options)
        factory = module_registry.make_factory(self.module_, self.module_options_)
        if data.labels is None and isinstance(self.module_, str):
            factory = partial(build_with_default_weights, factory)
        settings = OptimizerSettings(self.optimizer, tuple(self.betas), self.weight_decay, self.max_grad_norm)
        output_count = len(data.objective.fit_constant(data.y, data.weights))

        def create_network() -> PaddedNetwork:
            module = PaddedModule(factory, data.bags.n_features, output_count, self.device)
            return PaddedNetwork(module, data.bags, data.y, self.max_instances, settings)

        steps_per_epoch = math.ceil(len(data.folds[0][0]) / self._batch_size)
        config = trainer.TrainingConfig(
            learning_rates=parse_learning_rates(self.learning_rate),
            batch_size=self._batch_size,
            max_epochs=self.max_epochs,
            patience=self.patience or int(np.clip(math.ceil(PATIENCE_STEPS / steps_per_epoch), *PATIENCE_EPOCHS)),
            tol=self.tol,
            refit=self.refit,
            device=self.device,
            schedule=self.schedule,
        )
        with runtime.preserve_torch_state(self.device, self.n_threads):
            return trainer.train(create_network, data, config, np.random.default_rng(self.random_state), "NeuralMIL")

    def _compute_logits(self, bags: Any) -> np.ndarray:
        return self._get_predictions(self._check_bags(bags))[0].copy()

    def _compute_instance_scores(self, bags: Bags) -> list[np.ndarray]:
        """Return one array of shape (instances, outputs) per bag."""
        return bags.split(np.array(self._get_predictions(bags)[1]))

    def _get_predictions(self, bags: Bags) -> Predictions:
        """The result is cached, so that labels, probabilities and witnesses take one forward pass."""
        return bags.get_cached(_PREDICTIONS, self.weights_, lambda: self._run_module(bags))

    def _run_module(self, bags: Bags) -> Predictions:
        import_extra("torch", "torch", "NeuralMIL")
        from mil.methods.neural import module_registry, runtime
        from mil.methods.neural.padded import PaddedModule

        output_count = 1 if hasattr(self, "pos_label_") or not hasattr(self, "classes_") else len(self.classes_)
        device = runtime.select_available_device(self.device)
        with runtime.preserve_torch_state(device, self.n_threads):
            runtime.seed_everything(0, device)
            factory = module_registry.make_factory(self.module_, self.module_options_)
            module = PaddedModule(factory, bags.n_features, output_count, device)
            module.load_weights(self.weights_)
            return module.predict(bags)

    def __getstate__(self) -> dict[str, Any]:
        """A fitted model stores only the serialized module spec, so that loading needs to trust nothing else."""
        state = dict(super().__getstate__())
        if "module_" in state and not isinstance(self.module, str):
            state["module"] = self.module_
            state["module_options"] = self.module_options_ or None
        return state


def find_instance_thresholds(bags: Bags, instance_scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return, for each column of binarized targets, the class-balanced threshold on the bags' top instance scores."""
    thresholds = []
    for top_scores, column in zip(bags.max(instance_scores).T, targets.T, strict=True):
        known = ~np.isnan(column)
        positive = column[known] == 1
        weights = np.where(positive, 1 / positive.sum(), 1 / (~positive).sum())
        thresholds.append(find_best_threshold(top_scores[known], positive, weights))
    return np.array(thresholds)


def _set_validation_split(data: Training, mask: np.ndarray) -> None:
    if mask.dtype != bool:
        raise InputError(f"validation must hold True or False for each bag; got {mask.dtype}.")
    if mask.all():
        raise InputError("The validation set contains every bag, which leaves none for training.")
    if data.labels is not None and len(missing := np.setdiff1d(data.y, data.y[~mask]).astype(int)):
        labels = data.labels[missing].tolist()
        raise InputError(f"The validation set contains every bag of {labels}, which leaves none for training.")
    if mask.any():
        data.folds = ((np.flatnonzero(~mask), np.flatnonzero(mask)),)
