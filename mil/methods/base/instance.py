"""The base class of classifiers that also score instances."""

from abc import abstractmethod
from typing import Any

import numpy as np

from mil.bags import Bags
from mil.base import Training
from mil.methods.base.classifier import BagClassifier


class InstanceClassifier(BagClassifier):
    """A classifier that also scores instances. By default, a bag's score is the maximum of its instances' scores.

    A subclass implements `_instance_scores`, and calls `_set_threshold` at the end of `_fit`.
    """

    @abstractmethod
    def _instance_scores(self, bags: Bags) -> np.ndarray:
        """Return one score per instance, concatenated over the bags."""

    def instance_scores(self, bags: Any) -> list[np.ndarray]:
        """Return one array per bag. A score above `instance_threshold_` marks a witness."""
        bags = self._check_bags(bags)
        return bags.split(self._instance_scores(bags))

    def predict_instances(self, bags: Any) -> list[np.ndarray]:
        """Return one array of labels per bag."""
        return [self._label_instances(scores > self.instance_threshold_) for scores in self.instance_scores(bags)]

    def _decision(self, bags: Bags) -> np.ndarray:
        return self._aggregate_scores(bags, self._instance_scores(bags))

    def _aggregate_scores(self, bags: Bags, instance_scores: np.ndarray) -> np.ndarray:
        return bags.max(instance_scores) - self.instance_threshold_

    def _set_threshold(self, data: Training, training_scores: np.ndarray, threshold: float = 0.0) -> None:
        self.instance_threshold_ = float(threshold)
        self.witness_rate_ = float(np.mean(training_scores[data.in_positive_bag] > threshold))
