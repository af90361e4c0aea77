"""An adapter that gives a fitted classifier integer class codes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from mil.bags import Bags
from mil.model_selection.grid_search import to_model_input


def is_positive_first(estimator: Any) -> bool:
    """Return whether the positive label sorts first, in an estimator or in the one that it wraps."""
    if isinstance(estimator, Pipeline):
        return is_positive_first(estimator[-1])
    if hasattr(estimator, "best_estimator_"):
        return is_positive_first(estimator.best_estimator_)
    label = getattr(estimator, "pos_label_", None)
    return label is not None and bool(label == estimator.classes_[0])


def _estimator_has(name: str) -> Callable[[EncodedClassifier], bool]:
    return lambda adapter: hasattr(adapter.estimator, name)


class EncodedClassifier:
    """Predicts class codes: indices into the sorted labels, except that the positive one of two labels is 1."""

    streams = True  # `to_model_input` converts the bags for the estimator

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        self._is_reversed = is_positive_first(estimator)
        self._step = -1 if self._is_reversed else 1
        self._labels = np.asarray(getattr(estimator, "classes_", (0, 1)))[:: self._step]
        self.classes_ = np.arange(len(self._labels))

    def predict(self, bags: Bags) -> np.ndarray:
        return self._encode(self._call_estimator("predict", bags))

    @available_if(_estimator_has("decision_function"))
    def decision_function(self, bags: Bags) -> np.ndarray:
        scores = np.asarray(self._call_estimator("decision_function", bags), dtype=float)
        return -scores if self._is_reversed else scores

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, bags: Bags) -> np.ndarray:
        return np.asarray(self._call_estimator("predict_proba", bags))[:, :: self._step]

    @available_if(_estimator_has("instance_scores"))
    def instance_scores(self, bags: Bags) -> list[np.ndarray]:
        return self._call_estimator("instance_scores", bags)

    @available_if(_estimator_has("class_instance_scores"))
    def class_instance_scores(self, bags: Bags) -> list[np.ndarray]:
        return self._call_estimator("class_instance_scores", bags)

    @available_if(_estimator_has("predict_instances"))
    def predict_instances(self, bags: Bags) -> list[np.ndarray]:
        """Return 1 for a witness. A binary classifier returns labels, and a multiclass one 0 and 1."""
        predictions = self._call_estimator("predict_instances", bags)
        return [self._encode(labels) for labels in predictions] if len(self._labels) == 2 else predictions

    def _call_estimator(self, name: str, bags: Bags) -> Any:
        return getattr(self.estimator, name)(to_model_input(self.estimator, bags))

    def _encode(self, labels: Any) -> np.ndarray:
        return (np.asarray(labels)[..., None] == self._labels).argmax(axis=-1)
