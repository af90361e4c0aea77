"""The base class of binary bag classifiers: label handling, and grid fitting with shared work."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from mil.bags import Bags
from mil.base import BagClassifierMixin, BaseBagEstimator, Training
from mil.exceptions import ConstantModelWarning, InputError
from mil.model_selection.grid_search import clone_with_params, iter_independent_fits
from mil.model_selection.splitters import Split
from mil.objectives import BINARY

# A solver that works on a pool's kernel matrix also scores the pool's held-out bags. `_fit` may return a function from
# bags of that pool to their `_decision`, which saves a search the prediction step.
PoolScorer = Callable[[Bags], np.ndarray]

MAJORITY_FRACTION = 0.6  # below it, class imbalance does not explain why a model always predicts one class


class BagClassifier(BagClassifierMixin, BaseBagEstimator, ABC):
    """A scikit-learn classifier over bags.

    A subclass stores its parameters in `__init__`, lists their `_rules`, and implements `_fit` and `_decision`. These
    two work with positive and negative bags; this class maps them to the labels.
    """

    _shares: ClassVar[tuple[str, ...]] = ()  # grid points with equal values of these are fitted consecutively
    pos_label: Any = None
    search_shortcuts: ClassVar[bool] = True  # see `mil.model_selection.grid_search`

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Disable the search shortcuts for a subclass that overrides a method that they bypass."""
        super().__init_subclass__(**kwargs)
        bypassed = {"fit", "fit_grid", "predict", "decision_function"}
        if "_fit" not in vars(cls) and not getattr(cls._fit, "__isabstractmethod__", False):
            bypassed |= {"_decision", "_instance_scores"}
        if bypassed & vars(cls).keys():
            cls.search_shortcuts = vars(cls).get("search_shortcuts", False)

    @abstractmethod
    def _fit(self, data: Training) -> PoolScorer | None: ...

    @abstractmethod
    def _decision(self, bags: Bags) -> np.ndarray: ...

    def fit(self, bags: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        bags : sequence of 2-D arrays
            One array of shape (instances, features) per bag: dense, SciPy sparse or a DataFrame.
        y : array-like of shape (n_bags,)
            Any two labels. `pos_label` is that of the bags with witnesses.
        sample_weight : array-like of shape (n_bags,), optional
            Multiplies each bag's loss terms. A bag of weight 0 is excluded.

        Returns
        -------
        self
        """
        data = self._check_fit_input(self._prepare_bags(bags), y, sample_weight)
        self._warn_if_one_class(data, self._fit_checked(data)(data.bags))
        return self

    def decision_function(self, bags: Any) -> np.ndarray:
        """Return one score per bag. A positive score predicts `classes_[1]`."""
        return self._orient_scores(self._decision(self._check_bags(bags)))

    def predict(self, bags: Any) -> np.ndarray:
        """Return one label per bag."""
        is_last_class = self.decision_function(bags) > 0
        return self.classes_[is_last_class.astype(int)]

    def fit_grid(
        self,
        points: Sequence[Mapping[str, Any]],
        bags: Bags,
        y: np.ndarray,
        subsets: Sequence[np.ndarray],
        sample_weight: np.ndarray | None = None,
    ) -> Iterator[tuple[int, int, Self]]:
        """Yield (point index, subset index, fitted copy) for every pair, in the order that shares most work.

        A kernel width such as "scale" is resolved once, on the union of the subsets, so that they share one kernel
        matrix. Bags outside the subsets have no influence.
        """
        folds = [(subset, subset[:0]) for subset in subsets]
        return (fit[:3] for fit in self._fit_folds(points, bags, y, folds, sample_weight, searching=False))

    def score_grid(
        self,
        points: Sequence[Mapping[str, Any]],
        bags: Bags,
        y: np.ndarray,
        folds: Sequence[Split],
        groups: np.ndarray | None = None,
        sample_weight: np.ndarray | None = None,
    ) -> Iterator[tuple[int, int, Self, np.ndarray]]:
        """Like `fit_grid` on the folds' training parts, with each fit's scores of the test part as a fourth item."""
        if has_fit_parameter(self, "groups"):  # each fit has its own inner folds, so no work can be shared
            return iter_independent_fits(self, points, bags, y, folds, groups=groups, sample_weight=sample_weight)
        return self._fit_folds(points, bags, y, folds, sample_weight, searching=True)

    def _fit_folds(
        self,
        points: Sequence[Mapping[str, Any]],
        bags: Bags,
        y: np.ndarray,
        folds: Sequence[Split],
        sample_weight: np.ndarray | None,
        searching: bool,
    ) -> Iterator[tuple[int, int, Self, np.ndarray]]:
        bags = self._prepare_bags(bags)
        training_bags = bags.take(np.unique(np.concatenate([train for train, _ in folds])))
        paths: dict[str, list[tuple[int, Self]]] = {}
        for point, parameters in enumerate(points):
            model = self._clone_with_params(parameters)
            model.check_parameters()
            model._resolve_widths(training_bags)
            paths.setdefault(repr([getattr(model, name) for name in self._shares]), []).append((point, model))
        fold_bags = [(train, bags.take(train), bags.take(test)) for train, test in folds]
        for path in paths.values():
            for fold, (train, train_bags, test_bags) in enumerate(fold_bags):
                data_by_weighting: dict[str, Training] = {}
                weights = None if sample_weight is None else sample_weight[train]
                for point, model in path:
                    key = repr((getattr(model, "class_weight", None), model.pos_label))
                    if key not in data_by_weighting:
                        data_by_weighting[key] = model._make_training(train_bags, y[train], weights)
                    data = data_by_weighting[key]
                    data.searching = searching
                    fitted = copy.copy(model)
                    scorer = fitted._fit_checked(data)
                    if len(test_bags):
                        scores = (scorer if data.bags.pool is bags.pool else fitted._decision)(test_bags)
                    else:  # a final model
                        fitted._warn_if_one_class(data, scorer(data.bags))
                        scores = np.empty(0)
                    yield point, fold, fitted, fitted._orient_scores(scores)

    def _clone_with_params(self, parameters: Mapping[str, Any]) -> Self:
        """Use a shallow copy where possible, as `clone` would dominate the time of a search of small fits."""
        if any("__" in name for name in parameters):
            return clone_with_params(self, parameters)
        model = copy.copy(self)
        valid = self._get_param_names()
        for name, value in parameters.items():
            if name not in valid:
                raise InputError(
                    f"Unknown parameter {name!r} of {type(self).__name__}. Valid ones: {', '.join(valid)}."
                )
            setattr(model, name, value)
        return model

    def _resolve_widths(self, bags: Bags) -> None:
        """Replace each data-dependent parameter, such as gamma="scale", by its value on `bags`."""

    def _fit_checked(self, data: Training) -> PoolScorer:
        self.converged_ = True
        scorer = self._fit(data)
        self._record_training(data)
        return scorer if callable(scorer) else self._decision

    def _make_cached_scorer(self, training_bags: Bags, training_scores: np.ndarray) -> PoolScorer:
        return lambda bags: training_scores if bags is training_bags else self._decision(bags)

    def _orient_scores(self, scores: np.ndarray) -> np.ndarray:
        """Convert scores of the positive class to scores of `classes_[1]`. A score of 0 remains a negative bag."""
        return np.where(scores == 0, np.finfo(float).tiny, -scores) if self._is_positive_first else scores

    def _warn_if_one_class(self, data: Training, training_scores: np.ndarray) -> None:
        predicted = training_scores > 0
        if data.objective is not BINARY or (predicted.any() and not predicted.all()):
            return
        advice = "other parameters or another scaling"
        class_fraction = np.average(data.positive == predicted[0], weights=data.weights)
        if class_fraction >= MAJORITY_FRACTION and getattr(self, "class_weight", "balanced") != "balanced":
            advice = f"class_weight='balanced', {advice}"
        message = f"classifies every training bag as {'positive' if predicted[0] else 'negative'}. Try {advice}."
        warnings.warn(f"{type(self).__name__} {message}", ConstantModelWarning, stacklevel=3)

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))  # faster than the default, which goes through __getstate__
        duplicate.__dict__.update(vars(self))
        return duplicate
