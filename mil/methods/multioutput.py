"""Multiclass and multilabel estimators that fit one binary classifier per output."""

import warnings
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mil.bags import Bags, as_bags, supports_streaming
from mil.base import BagClassifierMixin, BaseBagEstimator, Training
from mil.exceptions import ChanceWarning, ConstantModelWarning, DataWarning, InputError
from mil.methods.calibration import Calibration, fit_calibration
from mil.model_selection.grid_search import (
    compute_macro_auc,
    compute_scores,
    fit_subset,
    iter_held_out_fits,
    predict_out_of_fold,
    to_model_input,
)
from mil.model_selection.splitters import Split
from mil.objectives import MULTICLASS, MULTILABEL, compute_margins
from mil.utils.targets import check_per_bag

CALIBRATION_FOLDS = 3  # for an estimator without held-out scores; they triple the cost of its fit
_NO_SIGNAL_WARNINGS = (ConstantModelWarning, ChanceWarning)  # expected from a class without witnesses

type RecordedWarnings = list[warnings.WarningMessage]


def _estimator_has(name: str) -> Callable[[Any], bool]:
    return lambda model: hasattr(getattr(model, "estimators_", [model.estimator])[0], name)


class _BaseMultiOutput(MetaEstimatorMixin, BagClassifierMixin, BaseBagEstimator, ABC):
    """Fits a clone of `estimator` to each column of the binarized target, on the bags where that is not missing."""

    search_shortcuts = True  # see `mil.model_selection.grid_search`
    _objective: ClassVar[Any]

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    @property
    def streams(self) -> bool:
        """Whether large bags are read on demand."""
        return supports_streaming(self.estimator)

    def check_parameters(self) -> None:
        """Raise InputError if a parameter of `estimator` has an invalid value."""
        if hasattr(self.estimator, "check_parameters"):
            self.estimator.check_parameters()

    def memory_needed(self, bags: Bags) -> float:
        """Estimate the bytes that the fit of one output needs, excluding the bags themselves."""
        if hasattr(self.estimator, "memory_needed"):
            return self.estimator.memory_needed(bags)
        return 0.0 if self.streams else bags.nbytes

    def fit(self, bags: Any, y: Any, groups: Any = None, validation: Any = None) -> Self:
        """Fit one clone per output. `groups` and the bag mask `validation` are passed on if its `fit` names them."""
        data = self._make_training(as_bags(bags), y, None, groups)
        per_bag = {"groups": data.groups, "validation": check_per_bag("validation", validation, len(data.bags))}
        fits = (
            fit_subset(clone(self.estimator), data.bags, labels, np.flatnonzero(known), **per_bag)
            for labels, known in self._split_outputs(data.y)
        )
        estimators, recorded = zip(*_record_warnings(fits), strict=True)
        self._reissue_warnings(recorded)
        return self._assemble(estimators, data, is_final=True)

    def score_grid(
        self,
        points: Sequence[Mapping[str, Any]],
        bags: Bags,
        y: np.ndarray,
        folds: Sequence[Split],
        groups: np.ndarray | None = None,
    ) -> Iterator[tuple[int, int, Self, np.ndarray]]:
        """Search all outputs in lockstep, so that they share each kernel matrix while it is cached."""
        data = self._make_training(bags, y, None, groups)
        inner_points = [{name.removeprefix("estimator__"): value for name, value in point.items()} for point in points]
        searches = []
        for labels, known in self._split_outputs(data.y):
            known_folds = [(train[known[train]], test) for train, test in folds]
            searches.append(iter_held_out_fits(self.estimator, inner_points, bags, labels, known_folds, groups))
        pending: dict[tuple[int, int], dict[int, tuple[Any, np.ndarray, RecordedWarnings]]] = defaultdict(dict)
        for step in zip(*map(_record_warnings, searches), strict=True):
            for output, ((point, fold, fitted, scores, _), recorded) in enumerate(step):
                pending[point, fold][output] = fitted, scores, recorded
            for point, fold in [key for key, fits in pending.items() if len(fits) == len(searches)]:
                fits = pending.pop((point, fold))
                estimators, columns, all_recorded = zip(*(fits[output] for output in sorted(fits)), strict=True)
                self._reissue_warnings(all_recorded)
                train, test = folds[fold]
                train_data = replace(
                    data.take(train), labels=data.labels, groups=None if groups is None else groups[train]
                )
                model = clone(self).set_params(**points[point])._assemble(estimators, train_data, not len(test))
                yield point, fold, model, model._combine_scores(np.column_stack(columns))

    @abstractmethod
    def _combine_scores(self, scores: np.ndarray) -> np.ndarray:
        """Map the estimators' scores, of shape (bags, outputs), to the decision function."""

    @abstractmethod
    def _reissue_warnings(self, by_output: Sequence[RecordedWarnings]) -> None: ...

    def _assemble(self, estimators: Sequence[Any], data: Training, is_final: bool) -> Self:
        """Set the fitted attributes. `is_final` is False for a model that only ranks a grid point."""
        self.estimators_ = list(estimators)
        self.converged_ = all(getattr(estimator, "converged_", True) for estimator in estimators)
        self._record_training(data)
        return self

    def _split_outputs(self, y: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each output's 0/1 labels, and the mask of the bags for which they are known."""
        return [((column == 1).astype(np.int64), ~np.isnan(column)) for column in self._objective.binarize(y).T]

    def _check_bags(self, bags: Any) -> Bags:
        check_is_fitted(self, "estimators_")
        # An estimator that gets plain arrays cannot check the feature names itself.
        if hasattr(self, "feature_names_in_") and not hasattr(self.estimators_[0], "feature_names_in_"):
            return super()._check_bags(bags)
        return as_bags(bags)

    def _score_outputs(self, bags: Bags) -> np.ndarray:
        return np.column_stack([compute_scores(estimator, bags) for estimator in self.estimators_])

    def _call_estimators(self, method: str, bags: Bags) -> list[Any]:
        return [getattr(estimator, method)(to_model_input(estimator, bags)) for estimator in self.estimators_]

    def _predict_output_probabilities(self, bags: Bags) -> np.ndarray:
        return np.column_stack([np.asarray(result)[:, 1] for result in self._call_estimators("predict_proba", bags)])

    def _stack_per_instance(self, method: str, bags: Bags) -> list[np.ndarray]:
        return [np.column_stack(columns) for columns in zip(*self._call_estimators(method, bags), strict=True)]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimators_")


class OneVsRest(_BaseMultiOutput):
    """Multiclass classification with one binary classifier per class. The highest score wins.

    If the classifier has probabilities, a multinomial logistic model on its held-out scores calibrates the classes
    jointly. That matters most for a class without witnesses, such as normal tissue, whose own scores are nearly
    constant. Unlike scikit-learn's `OneVsRestClassifier`, this supports groups and instance scores, and the classes
    share kernel matrices.

    Parameters
    ----------
    estimator : classifier over bags
        It is fitted with the label 1 for one class, and 0 for the rest.

    Attributes
    ----------
    classes_, estimators_
        The sorted labels, and the fitted clone for each.
    calibration_ : Calibration or None
        None for a classifier without probabilities.
    held_out_scores_, held_out_auc_
        With a calibration: the out-of-fold scores of the training bags, and their mean AUC over the classes.
    witness_rate_ : float or None
        The mean of the classes' rates, weighted by their instance counts.

    Examples
    --------
    >>> import mil
    >>> witnesses = {"normal": [0, 0], "ductal": [5, 0], "lobular": [0, 5]}
    >>> labels = list(witnesses) * 4
    >>> bags = [[[k / 20, 0], witnesses[label]] for k, label in enumerate(labels)]
    >>> mil.OneVsRest(mil.MIKernelSVM()).fit(bags, labels).predict([[[0.2, 0], [0, 5]]]).tolist()
    ['lobular']
    """

    native_targets = ("multiclass",)
    _objective = MULTICLASS
    calibration_: Calibration | None

    @classmethod
    def of(cls, estimators: Sequence[Any], calibration: Calibration | None = None) -> Self:
        """Build a fitted model from fitted binary classifiers. Its classes are numbered from 0."""
        model = cls(estimators[0])
        model.classes_ = np.arange(len(estimators))
        model.estimators_ = list(estimators)
        model.calibration_ = calibration
        return model

    def decision_function(self, bags: Any) -> np.ndarray:
        """Return each class's margin over the best other class, of shape (bags, classes)."""
        return self._combine_scores(self._score_outputs(self._check_bags(bags)))

    def predict(self, bags: Any) -> np.ndarray:
        """Return one label per bag."""
        codes = self.decision_function(bags).argmax(axis=1)
        return self.classes_[codes]

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, bags: Any) -> np.ndarray:
        """Return probabilities of shape (bags, classes)."""
        bags = self._check_bags(bags)
        if self.calibration_ is not None:
            return MULTICLASS.apply_link(self.calibration_(self._score_outputs(bags)))
        probabilities = self._predict_output_probabilities(bags)
        probabilities[~probabilities.any(axis=1)] = 1.0
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    @available_if(_estimator_has("instance_scores"))
    def instance_scores(self, bags: Any) -> list[np.ndarray]:
        """Return one array per bag, high for the witnesses of its predicted class."""
        return self._select_predicted_class("instance_scores", self._check_bags(bags))

    @available_if(_estimator_has("instance_scores"))
    def class_instance_scores(self, bags: Any) -> list[np.ndarray]:
        """Return one array per bag, of shape (instances, classes)."""
        return self._stack_per_instance("instance_scores", self._check_bags(bags))

    @available_if(_estimator_has("predict_instances"))
    def predict_instances(self, bags: Any) -> list[np.ndarray]:
        """Return one array per bag: 1 for a witness of its predicted class, otherwise 0."""
        return self._select_predicted_class("predict_instances", self._check_bags(bags))

    def _make_training(self, bags: Bags, y: Any, sample_weight: Any, groups: Any = None) -> Training:
        data = super()._make_training(bags, y, sample_weight, groups)
        if data.y.max() < 2:
            raise InputError("OneVsRest is for three classes or more, and y has 2. Use the estimator directly.")
        return data

    def _assemble(
        self, estimators: Sequence[Any], data: Training, is_final: bool, held_out: np.ndarray | None = None
    ) -> Self:
        super()._assemble(estimators, data, is_final)
        rates = [getattr(estimator, "witness_rate_", None) for estimator in estimators]
        instance_counts = np.bincount(data.y, weights=data.bags.sizes)
        self.witness_rate_ = None if None in rates else float(np.average(np.array(rates), weights=instance_counts))
        self.calibration_ = None
        if held_out is None and all(hasattr(estimator, "held_out_scores_") for estimator in estimators):
            held_out = np.column_stack([estimator.held_out_scores_ for estimator in estimators])
        if held_out is None and is_final and hasattr(self, "predict_proba"):
            held_out = self._cross_fit(data)
        if held_out is not None:
            # The calibration must not undo a class_weight="balanced" of the estimator.
            settings = [value for name, value in self.get_params().items() if name.endswith("class_weight")]
            weights = data.weights * compute_sample_weight("balanced" if "balanced" in settings else None, data.y)
            self.calibration_ = fit_calibration(MULTICLASS, held_out, data.y, weights)
            self.held_out_scores_ = self._combine_scores(held_out)
            self.held_out_auc_ = float(compute_macro_auc(data.y, self.held_out_scores_))
        return self

    def _cross_fit(self, data: Training) -> np.ndarray | None:
        folds = MULTICLASS.make_folds(data.y, data.groups, CALIBRATION_FOLDS, 0)
        if not folds:
            warnings.warn("A class has only one bag or group, so the probabilities are not calibrated.", DataWarning, 4)
            return None
        with warnings.catch_warnings():
            for category in _NO_SIGNAL_WARNINGS:  # the fits on all bags have issued these
                warnings.simplefilter("ignore", category)
            columns = [
                predict_out_of_fold(self.estimator, [{}], data.bags, labels, folds, data.groups)[0][0]
                for labels, _ in self._split_outputs(data.y)
            ]
        return np.column_stack(columns)

    def _combine_scores(self, scores: np.ndarray) -> np.ndarray:
        return compute_margins(scores if self.calibration_ is None else self.calibration_(scores))

    def _select_predicted_class(self, method: str, bags: Bags) -> list[np.ndarray]:
        by_class = self._call_estimators(method, bags)
        codes = self._combine_scores(self._score_outputs(bags)).argmax(axis=1)
        return [np.asarray(by_class[code][index]) for index, code in enumerate(codes)]

    def _reissue_warnings(self, by_output: Sequence[RecordedWarnings]) -> None:
        """One class may lack witnesses, so a missing signal is reported only if it affects several."""
        no_signal_count = sum(any(issubclass(w.category, _NO_SIGNAL_WARNINGS) for w in ws) for ws in by_output)
        for message, category in _group_warnings(by_output):
            if not issubclass(category, _NO_SIGNAL_WARNINGS):
                warnings.warn(message, category, stacklevel=3)
            elif no_signal_count > 1:
                warnings.warn(f"For one class against the rest: {message}", category, stacklevel=3)


class BinaryRelevance(_BaseMultiOutput):
    """Multilabel classification with one binary classifier per label, fitted on the bags where that label is known.

    `y` has the shape (bags, labels), and holds 1, 0, or NaN for a missing label. Scores, predictions and probabilities
    have the same shape. Unlike scikit-learn's `OneVsRestClassifier`, this supports missing labels, groups and instance
    scores, and in a search the labels share kernel matrices.

    Parameters
    ----------
    estimator : classifier over bags
        It is fitted with the labels 0 and 1.

    Attributes
    ----------
    classes_, estimators_
        The column indices, and the fitted clone for each.
    held_out_auc_ : float
        The mean over the clones, if they have this attribute.

    Examples
    --------
    >>> import mil
    >>> y = [[k % 2, k // 2 % 2] for k in range(16)]
    >>> bags = [[[5 * first, 0], [0, 5 * second], [k / 20, 0]] for k, (first, second) in enumerate(y)]
    >>> mil.BinaryRelevance(mil.PooledClassifier()).fit(bags, y).predict([[[5, 0], [0, 5]], [[0, 5], [0, 0]]]).tolist()
    [[1, 1], [0, 1]]
    """

    native_targets = ("multilabel",)
    _objective = MULTILABEL

    def decision_function(self, bags: Any) -> np.ndarray:
        """Return scores of shape (bags, labels). A positive score predicts the label."""
        return self._combine_scores(self._score_outputs(self._check_bags(bags)))

    def predict(self, bags: Any) -> np.ndarray:
        """Return a 0/1 matrix of shape (bags, labels)."""
        return (self.decision_function(bags) > 0).astype(np.int64)

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, bags: Any) -> np.ndarray:
        """Return probabilities of shape (bags, labels)."""
        return self._predict_output_probabilities(self._check_bags(bags))

    @available_if(_estimator_has("instance_scores"))
    def instance_scores(self, bags: Any) -> list[np.ndarray]:
        """Return one array per bag, of shape (instances, labels)."""
        return self._stack_per_instance("instance_scores", self._check_bags(bags))

    @available_if(_estimator_has("predict_instances"))
    def predict_instances(self, bags: Any) -> list[np.ndarray]:
        """Return one array per bag, of shape (instances, labels): 1 for a witness, otherwise 0."""
        return self._stack_per_instance("predict_instances", self._check_bags(bags))

    def _assemble(self, estimators: Sequence[Any], data: Training, is_final: bool) -> Self:
        if all(hasattr(estimator, "held_out_auc_") for estimator in estimators):
            self.held_out_auc_ = float(np.mean([estimator.held_out_auc_ for estimator in estimators]))
        return super()._assemble(estimators, data, is_final)

    def _combine_scores(self, scores: np.ndarray) -> np.ndarray:
        """Without a `decision_function`, the scores are probabilities or labels, whose threshold is 0.5."""
        return scores if hasattr(self.estimators_[0], "decision_function") else scores - 0.5

    def _reissue_warnings(self, by_output: Sequence[RecordedWarnings]) -> None:
        for (message, category), outputs in _group_warnings(by_output).items():
            numbers = ", ".join(str(output + 1) for output in outputs)
            warnings.warn(f"For label {numbers} of {len(by_output)}: {message}", category, stacklevel=3)


def _record_warnings(fits: Iterator[Any]) -> Iterator[tuple[Any, RecordedWarnings]]:
    """Yield each item of `fits` with the warnings that producing it issued."""
    while True:
        with warnings.catch_warnings(record=True, action="always") as recorded:
            fit = next(fits, None)
        if fit is None:
            return
        yield fit, recorded


def _group_warnings(by_output: Sequence[RecordedWarnings]) -> dict[tuple[str, type[Warning]], list[int]]:
    """Map each distinct message and category to the outputs that issued it."""
    outputs = defaultdict(list)
    for output, recorded in enumerate(by_output):
        for key in dict.fromkeys((str(warning.message), warning.category) for warning in recorded):
            outputs[key].append(output)
    return outputs
