"""The base class of all bag estimators, and the validated training data that it passes to them."""

import inspect
import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from mil.bags import Bags, as_bags, check_fitted_bags, check_memory_to_load, record_features
from mil.exceptions import ChanceWarning, ConstantModelWarning, DataWarning, InputError
from mil.model_selection.splitters import Split
from mil.objectives import BINARY, MULTILABEL, Objective, infer_objective
from mil.solvers.concordance import compute_concordance
from mil.utils.cache import Cache
from mil.utils.memory import check_available_memory
from mil.utils.parameters import Rule
from mil.utils.targets import TARGET_DESCRIPTIONS, check_per_bag, check_sample_weight, check_survival, check_weights


@dataclass
class Training:
    """Validated training data, with one encoded target and one positive weight per bag.

    Attributes
    ----------
    labels
        The label of each class code; for two classes, the negative and the positive label. None for other targets.
    folds
        Inner folds, which hold out each bag once. If no bag can be held out, one fold trains and tests on all.
    rng
        A generator that several fits on these data share.
    searching
        True if only the predictions of the fit are used.
    carry
        Warm starts, shared by the fits of a grid search that have the same bags and `_shares` parameters.
    """

    bags: Bags
    y: np.ndarray
    weights: np.ndarray
    objective: Objective = BINARY
    labels: np.ndarray | None = None
    folds: tuple[Split, ...] = ()
    groups: np.ndarray | None = None
    rng: np.random.Generator | None = None
    searching: bool = False
    carry: Cache = field(default_factory=Cache)

    @property
    def positive(self) -> np.ndarray:
        """The mask of positive bags, which is `y` for two classes."""
        return self.y

    @property
    def has_held_out(self) -> bool:
        return len(self.folds) > 1

    @cached_property
    def in_positive_bag(self) -> np.ndarray:
        return self.bags.repeat_per_instance(self.positive)

    @cached_property
    def instance_weights(self) -> np.ndarray:
        return self.bags.repeat_per_instance(self.weights)

    @cached_property
    def positive_bags(self) -> Bags:
        return self.bags.take(self.positive)

    @cached_property
    def fold_indices(self) -> np.ndarray:
        """The fold in which each bag is held out."""
        indices = np.empty(len(self.bags), int)
        for index, (_, test) in enumerate(self.folds):
            indices[test] = index
        return indices

    @cached_property
    def instance_folds(self) -> np.ndarray:
        """The fold in which each instance is held out."""
        return self.bags.repeat_per_instance(self.fold_indices.astype(np.min_scalar_type(len(self.folds))))

    def take(self, indices: np.ndarray) -> Training:
        """Return a subset without folds, for an inner fit."""
        return Training(self.bags.take(indices), self.y[indices], self.weights[indices], self.objective, searching=True)

    def select(self, mask: np.ndarray) -> Training:
        """Return the bags of `mask`, each in its fold."""
        index = np.cumsum(mask) - 1
        folds = tuple((index[train[mask[train]]], index[test[mask[test]]]) for train, test in self.folds)
        groups = None if self.groups is None else np.asarray(self.groups)[mask]
        bags = self.bags.take(mask)
        return Training(bags, self.y[mask], self.weights[mask], self.objective, self.labels, folds, groups)

    def with_bags(self, bags: Bags) -> Training:
        """Return the same targets, weights and folds with other features."""
        return replace(self, bags=bags, carry=Cache())


class BaseBagEstimator(BaseEstimator):
    """A scikit-learn estimator over bags: parameter and input validation, inner folds, warnings and tags.

    A subclass lists its parameter constraints in `_rules`, and the target types of its `fit` in `native_targets`.
    """

    native_targets: ClassVar[tuple[str, ...]] = ("binary",)
    _rules: ClassVar[dict[str, Rule]] = {}
    memory_advice: ClassVar[str] = "use fewer instances or features"

    @property
    def streams(self) -> bool:
        """Whether large bags are read on demand. Otherwise they are loaded into one float64 matrix."""
        return False

    def check_parameters(self) -> None:
        """Raise InputError if a parameter has an invalid value."""
        for name, rule in self._rules.items():
            if not rule.accepts(value := getattr(self, name)):
                raise InputError(f"{name} of {type(self).__name__} must be {rule.description}; got {value!r}.")

    def memory_needed(self, bags: Bags) -> float:
        """Estimate the bytes that a fit on these bags needs, excluding the bags themselves."""
        return 2.0 * bags.nbytes

    def _prepare_bags(self, bags: Any) -> Bags:
        """Validate training bags, and load them unless the estimator streams."""
        bags = as_bags(bags)
        check_memory_to_load(self, bags)
        return bags if self.streams else bags.in_memory()

    def _check_bags(self, bags: Any) -> Bags:
        """Validate bags for prediction against the fitted features."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        bags = check_fitted_bags(self, bags)
        return bags if self.streams else bags.in_memory()

    def _apply_fitted_names(self, bags: Bags) -> Bags:
        """Give validated bags the fitted feature names, so that sub-estimators do not repeat a warning about them."""
        names = getattr(self, "feature_names_in_", None)
        return bags.with_feature_names(None if names is None else tuple(names))

    def _check_fit_input(self, bags: Bags, y: Any, sample_weight: Any, groups: Any = None) -> Training:
        self.check_parameters()
        data = self._make_training(bags, y, sample_weight, groups)
        self._check_memory(self.memory_needed(bags))
        return data

    def _check_memory(self, byte_count: float) -> None:
        check_available_memory(byte_count, f"Fitting {type(self).__name__}", self.memory_advice)

    def _make_training(self, bags: Bags, y: Any, sample_weight: Any, groups: Any = None) -> Training:
        """Validate and encode the per-bag arguments, and drop the bags of weight 0."""
        objective = infer_objective(y, len(bags), self.native_targets)
        y, labels = objective.encode_target(y, len(bags), getattr(self, "pos_label", None))
        if labels is None:
            weights = check_sample_weight(sample_weight, len(bags))
        else:
            weights = check_weights(sample_weight, getattr(self, "class_weight", None), labels, y)
        data = Training(bags, y, weights, objective, labels, groups=check_per_bag("groups", groups, len(bags)))
        if not weights.all():
            data = data.select(weights > 0)
            data.bags = data.bags.detach()
        objective.check_learnable(data.y)
        return data

    def _add_folds(self, data: Training) -> Training:
        """Add `cv` inner folds, seeded by `random_state`, unless `data` has folds."""
        if data.folds:
            return data
        seed = np.random.randint(2**31) if self.random_state is None else self.random_state
        folds = data.objective.make_folds(data.y, data.groups, self.cv, seed)
        if self.cv > 1 and not folds:
            warnings.warn(
                f"{type(self).__name__} cannot hold out any bag, because the data or a class has only one bag or "
                "group. It is tuned and calibrated on its training bags, and is overconfident.",
                DataWarning,
                stacklevel=3,
            )
        indices = np.arange(len(data.bags))
        return replace(data, folds=tuple(folds or [(indices, indices)]), searching=False, carry=Cache())

    def _record_training(self, data: Training) -> None:
        """Set the fitted attributes that describe the features and the classes."""
        record_features(self, data.bags)
        if data.objective is MULTILABEL:
            self.classes_ = np.arange(data.y.shape[1])
            self.multilabel_ = True
        elif data.labels is not None:
            self.classes_ = np.sort(data.labels)
            if data.objective is BINARY:
                self.pos_label_ = data.labels.tolist()[1]

    def _clear_fitted_attributes(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_")]:
            del self.__dict__[name]

    @property
    def _is_positive_first(self) -> bool:
        return hasattr(self, "pos_label_") and bool(self.pos_label_ == self.classes_[0])

    def _label_instances(self, is_witness: np.ndarray) -> np.ndarray:
        return self.classes_[(is_witness != self._is_positive_first).astype(int)]

    def _warn_unconverged(self, advice: str) -> None:
        self.converged_ = False
        warnings.warn(f"{type(self).__name__} has not converged: {advice}", ConvergenceWarning, stacklevel=2)

    def _warn_if_constant(self, training_scores: np.ndarray) -> bool:
        is_constant = bool(np.ptp(training_scores) <= 1e-9 * np.abs(training_scores).max())
        if is_constant:
            warnings.warn(
                f"{type(self).__name__} is a constant model: all its training data get the same score. "
                "Check that the features vary, and try other parameters or another scaling.",
                ConstantModelWarning,
                stacklevel=2,
            )
        return is_constant

    def _warn_at_chance(self, scope: str = "") -> None:
        # The message holds no statistic, so that the folds of a run produce one distinct warning.
        warnings.warn(
            f"{type(self).__name__} ranks its held-out training bags no better than chance{scope}, so its predictions "
            "are unreliable. The features may be uninformative, the witnesses too rare, or the bags too few.",
            ChanceWarning,
            stacklevel=4,
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = True
        tags.input_tags.three_d_array = True
        return tags


class BagClassifierMixin(ClassifierMixin):
    """scikit-learn's `ClassifierMixin`, with tags that follow `native_targets`."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.native_targets != ("binary",)
        tags.classifier_tags.multi_label = "multilabel" in self.native_targets
        return tags


class SurvivalMixin:
    """The target type and the `score` method of a survival estimator."""

    native_targets: ClassVar[tuple[str, ...]] = ("survival",)
    predict: Any

    def score(self, bags: Any, y: Any) -> float:
        """Return Harrell's concordance of the predicted risks."""
        risk = self.predict(bags)
        return compute_concordance(check_survival(y, len(risk)), risk)


def is_estimator(value: Any) -> bool:
    """Return whether `value` is an estimator instance that predicts."""
    return not isinstance(value, type) and all(hasattr(value, name) for name in ("get_params", "fit", "predict"))


def convert_to_class(estimator: Any, cls: Any, /, **overrides: Any) -> Any:
    """Return an unfitted `cls` with the estimator's parameters, or None if `cls` is None.

    A parameter that `cls` lacks must have its default value, so that no setting is lost.
    """
    if cls is None:
        return None
    accepted = inspect.signature(cls).parameters
    defaults = inspect.signature(type(estimator)).parameters
    parameters = estimator.get_params(deep=False)
    for name, value in parameters.items():
        if name not in accepted and value is not defaults[name].default and value != defaults[name].default:
            raise InputError(
                f"{name}={value!r} does not apply to {TARGET_DESCRIPTIONS[cls.native_targets[0]]}. Remove it."
            )
    return cls(**{name: value for name, value in parameters.items() if name in accepted} | overrides)
