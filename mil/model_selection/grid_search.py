"""Evaluation of a parameter grid on held-out bags, for any scikit-learn estimator over bags.

An estimator can accelerate the search in two ways:

- `fit_grid(points, bags, y, subsets)` shares work between fits.
- `search_shortcuts = True` declares that it accepts `Bags`, that its labels follow from its scores, and that its
  `score_grid` yields each fit with its held-out scores. `search_shortcuts = False` disables both.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from mil.bags import Bags, supports_streaming
from mil.exceptions import InputError
from mil.model_selection.parameter_grid import GridPoint
from mil.model_selection.splitters import Split
from mil.model_selection.target_types import SCALAR_TARGETS, get_native_targets


def iter_held_out_fits(
    estimator: Any,
    points: Sequence[GridPoint],
    bags: Bags,
    y: np.ndarray,
    folds: Sequence[Split],
    groups: np.ndarray | None = None,
) -> Iterator[tuple[int, int, Any, np.ndarray, np.ndarray]]:
    """Yield (point index, fold index, fitted model, held-out scores, held-out predictions) for every pair.

    The order is the one that shares most work. A fold's test part may be empty.
    """
    if _has_shortcuts(estimator):
        for point, fold, model, scores in estimator.score_grid(points, bags, y, folds, groups):
            scores = _check_scores(model, scores, len(folds[fold][1]))
            yield point, fold, model, scores, _to_class_codes(model, scores)
        return
    for point, fold, model in fit_grid(estimator, points, bags, y, [train for train, _ in folds], groups):
        test = folds[fold][1]
        scores, predicted = score_bags(model, bags.take(test)) if len(test) else (np.empty(0), np.empty(0, np.int64))
        yield point, fold, model, scores, predicted


def fit_grid(
    estimator: Any,
    points: Sequence[GridPoint],
    bags: Bags,
    y: np.ndarray,
    subsets: Sequence[np.ndarray],
    groups: np.ndarray | None = None,
) -> Iterator[tuple[int, int, Any]]:
    """Yield (point index, subset index, fitted model) for every pair."""
    if _has_shortcuts(estimator):
        folds = [(subset, subset[:0]) for subset in subsets]
        yield from (fit[:3] for fit in estimator.score_grid(points, bags, y, folds, groups))
    elif _has_fit_grid(estimator):
        yield from estimator.fit_grid(points, bags, y, subsets)
    else:
        for (point, parameters), (subset, indices) in product(enumerate(points), enumerate(subsets)):
            yield point, subset, fit_subset(clone(estimator).set_params(**parameters), bags, y, indices, groups=groups)


def iter_independent_fits(
    estimator: Any,
    points: Sequence[Mapping[str, Any]],
    bags: Bags,
    y: np.ndarray,
    folds: Sequence[Split],
    **per_bag: Any,
) -> Iterator[tuple[int, int, Any, np.ndarray]]:
    """Yield (point index, fold index, fitted clone, held-out scores) for every pair, without sharing work."""
    for (point, parameters), (fold, (train, test)) in product(enumerate(points), enumerate(folds)):
        model = fit_subset(clone_with_params(estimator, parameters), bags, y, train, **per_bag)
        yield point, fold, model, compute_scores(model, bags.take(test)) if len(test) else np.empty(0)


def clone_with_params(estimator: Any, parameters: Mapping[str, Any]) -> Any:
    """Return an unfitted copy with these parameters, which may be nested."""
    try:
        return clone(estimator).set_params(**clone(dict(parameters), safe=False))
    except ValueError as error:
        raise InputError(str(error)) from error


def fit_point(
    estimator: Any,
    point: GridPoint,
    bags: Bags,
    y: np.ndarray,
    groups: np.ndarray | None = None,
    validation: np.ndarray | None = None,
) -> Any:
    """Fit a clone at one grid point. `validation` is the mask of a predefined split's validation bags."""
    return fit_subset(clone(estimator).set_params(**point), bags, y, None, groups=groups, validation=validation)


def fit_subset(model: Any, bags: Bags, y: np.ndarray, indices: np.ndarray | None, **per_bag: Any) -> Any:
    """Fit `model` on the bags `indices`, or on all for None. It gets the `per_bag` arguments that its `fit` names."""
    arguments = {name: value for name, value in per_bag.items() if value is not None and has_fit_parameter(model, name)}
    if indices is not None:
        bags = bags.take(indices)
        y = y[indices]
        arguments = {name: np.asarray(value)[indices] for name, value in arguments.items()}
    model.fit(to_model_input(model, bags), y, **arguments)
    return model


def _has_fit_grid(estimator: Any) -> bool:
    return hasattr(estimator, "fit_grid") and getattr(estimator, "search_shortcuts", True)


def _has_shortcuts(estimator: Any) -> bool:
    return getattr(estimator, "search_shortcuts", False)


def to_model_input(model: Any, bags: Bags) -> Any:
    """Return `bags` if the model accepts `Bags`, and otherwise a list of arrays."""
    return (
        bags if supports_streaming(model) or _has_fit_grid(model) or _has_shortcuts(model) else list(bags.in_memory())
    )


def score_bags(model: Any, bags: Bags) -> tuple[np.ndarray, np.ndarray]:
    """Return each bag's validated score and its prediction. For a scalar target, the two are equal."""
    scores = compute_scores(model, bags)
    if not hasattr(model, "classes_") and set(get_native_targets(model)) & set(SCALAR_TARGETS):
        return scores, scores
    if _has_shortcuts(model):
        return scores, _to_class_codes(model, scores)
    return scores, np.asarray(model.predict(to_model_input(model, bags))).astype(np.int64)


def compute_scores(model: Any, bags: Bags) -> np.ndarray:
    """Return `compute_raw_scores`, after checking their shape and that they are finite."""
    return _check_scores(model, compute_raw_scores(model, bags), len(bags))


def compute_raw_scores(model: Any, bags: Bags) -> np.ndarray:
    """Return the result of `decision_function`, `predict_proba` or `predict`, whichever exists first."""
    model_input = to_model_input(model, bags)
    if hasattr(model, "decision_function"):
        return np.asarray(model.decision_function(model_input), dtype=float)
    if hasattr(model, "predict_proba"):
        probabilities = np.asarray(model.predict_proba(model_input))
        return probabilities if _get_score_shape(model) else probabilities[:, 1]
    return np.asarray(model.predict(model_input), dtype=float)


def _get_score_shape(model: Any) -> tuple[int, ...]:
    """The shape of one bag's score: a scalar for two classes, and otherwise one value per class or label."""
    class_count = len(getattr(model, "classes_", ()))
    return (class_count,) if class_count > 2 or _is_multilabel(model) else ()


def _is_multilabel(model: Any) -> bool:
    return getattr(model, "multilabel_", False)


def _to_class_codes(model: Any, scores: np.ndarray) -> np.ndarray:
    return (scores > 0).astype(np.int64) if scores.ndim == 1 or _is_multilabel(model) else scores.argmax(axis=1)


def _check_scores(model: Any, scores: Any, bag_count: int) -> np.ndarray:
    scores = np.asarray(scores, dtype=float)
    shape = (bag_count, *_get_score_shape(model))
    if not bag_count:
        return np.empty(shape)
    if scores.shape != shape or not np.isfinite(scores).all():
        raise InputError(f"{type(model).__name__} must return one finite score per bag; got {scores!r:.200}.")
    return scores


def predict_out_of_fold(
    estimator: Any,
    points: Sequence[GridPoint],
    bags: Bags,
    y: np.ndarray,
    folds: Sequence[Split],
    groups: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the held-out scores and predictions, each of shape (points, bags)."""
    scores = np.zeros((len(points), len(bags)))
    predicted = np.zeros(scores.shape, np.int64)
    for point, fold, _, *held_out in iter_held_out_fits(estimator, points, bags, y, folds, groups):
        scores[point, folds[fold][1]], predicted[point, folds[fold][1]] = held_out
    return scores, predicted


def compute_auc(truth: np.ndarray, scores: np.ndarray) -> Any:
    """Return the area under the ROC curve of each row of `scores`."""
    positive = truth.astype(bool)
    positive_count = positive.sum()
    rank_sum = rankdata(scores, axis=-1)[..., positive].sum(axis=-1)
    return (rank_sum - positive_count * (positive_count + 1) / 2) / (positive_count * (len(truth) - positive_count))


def compute_macro_auc(y: np.ndarray, scores: np.ndarray) -> Any:
    """Return the mean one-vs-rest AUC of the classes in `y`. The last axis of `scores` is the class."""
    return np.mean([compute_auc(y == code, scores[..., code]) for code in np.unique(y)], axis=0)


def rank_points(
    y: np.ndarray, scores: np.ndarray, predicted: np.ndarray, auc: Callable[..., Any] = compute_auc
) -> np.ndarray:
    """Return the point indices, best first: by accuracy, then by AUC, then in grid order."""
    return np.lexsort((-auc(y, scores), -(predicted == y).sum(axis=1)))
