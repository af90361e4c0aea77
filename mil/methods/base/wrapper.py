"""Helpers for methods that pass feature rows to a scikit-learn estimator."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone, is_regressor
from sklearn.utils.validation import has_fit_parameter

from mil.bags import Matrix
from mil.base import BaseBagEstimator, is_estimator
from mil.exceptions import InputError
from mil.methods.base.classifier import BagClassifier
from mil.utils.parameters import SEED, Rule, optional


def may_be_classifier(value: Any) -> bool:
    """Return whether `value` is an estimator that is not tagged as a regressor."""
    return is_estimator(value) and not (hasattr(value, "__sklearn_tags__") and is_regressor(value))


def _is_row_classifier(value: Any) -> bool:
    return may_be_classifier(value) and not isinstance(value, BaseBagEstimator)


class RowClassifierWrapper(BagClassifier):
    """A bag classifier built on an `estimator` that classifies feature rows."""

    estimator: Any
    random_state: int | None

    _rules: ClassVar[dict[str, Rule]] = {
        "estimator": optional(Rule(_is_row_classifier, "a scikit-learn classifier of single rows")),
        "random_state": SEED,
    }

    def _fit_rows(self, estimator: Any, rows: Matrix, positive: np.ndarray, weights: np.ndarray) -> Any:
        return fit_clone(estimator, rows, positive.astype(int), weights, self.random_state)


def fit_clone(estimator: Any, rows: Matrix, y: np.ndarray, weights: np.ndarray, seed: int | None) -> Any:
    """Fit a clone of a row estimator, in which each `random_state` of None is replaced by `seed`."""
    model = clone(estimator)
    unseeded = [name for name, value in model.get_params().items() if name.endswith("random_state") and value is None]
    model.set_params(**dict.fromkeys(unseeded, seed))
    arguments = {} if (weights == 1).all() else {"sample_weight": weights}
    if arguments and not has_fit_parameter(model, "sample_weight"):
        raise InputError(
            f"{type(model).__name__} takes no sample_weight. Remove class_weight and sample_weight, "
            "or set the classifier's own class_weight."
        )
    model.fit(rows, y, **arguments)
    return model


def score_rows(model: Any, rows: Matrix) -> np.ndarray:
    """Return the `decision_function` if there is one, and otherwise the probability or 0/1 prediction minus 0.5."""
    if hasattr(model, "decision_function"):
        return np.asarray(model.decision_function(rows), dtype=float).ravel()
    probabilities = model.predict_proba(rows)[:, 1] if hasattr(model, "predict_proba") else model.predict(rows)
    return np.asarray(probabilities, dtype=float) - 0.5
