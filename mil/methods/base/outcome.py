"""Base classes of the regression and survival estimators."""

from abc import abstractmethod
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from mil.bags import Bags
from mil.base import SurvivalMixin, Training
from mil.methods.base.held_out import HeldOutEstimator, TrainingScores
from mil.solvers.losses import cox_loss, squared_loss


class OutcomeEstimator(HeldOutEstimator):
    """An estimator that predicts one number per bag. A subclass may implement `_instance_scores`."""

    @abstractmethod
    def _decision(self, bags: Bags) -> np.ndarray: ...

    def cross_fit(self, data: Training) -> np.ndarray | None:
        """Fit on validated data with folds, as a member of an ensemble. Return the held-out predictions, if any."""
        scores = self._fit_with_scores(data)
        return scores.held_out if data.has_held_out else None

    def predict(self, bags: Any) -> np.ndarray:
        """Return one number per bag. For survival it is a risk: the higher, the earlier the expected event."""
        return self._decision(self._check_bags(bags))

    @available_if(lambda model: model._has_instance_scores())
    def instance_scores(self, bags: Any) -> list[np.ndarray]:
        """Return one array per bag, high for the instances that increase its prediction."""
        bags = self._check_bags(bags)
        return bags.split(self._instance_scores(bags))

    def _has_instance_scores(self) -> bool:
        return hasattr(self, "_instance_scores")

    def _warn_if_uninformative(self, data: Training, scores: TrainingScores) -> None:
        if self._warn_if_constant(scores.fitted) or not data.has_held_out:
            return
        if data.objective.is_at_chance(data.y, scores.held_out, data.groups):
            self._warn_at_chance()


class BagRegressor(RegressorMixin, OutcomeEstimator):
    """A scikit-learn regressor over bags. Its `score` is R²."""

    native_targets = ("continuous",)
    loss = staticmethod(squared_loss)


class BagSurvival(SurvivalMixin, OutcomeEstimator):
    """An estimator over bags of the risk of a possibly censored event. It predicts as scikit-survival's do."""

    loss = staticmethod(cox_loss)
