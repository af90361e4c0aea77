"""Stacking for every target type: members are fitted on shared folds, and weighted by their held-out scores."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import softmax

from mil.bags import Bags, supports_streaming
from mil.base import Training, is_estimator
from mil.exceptions import InputError
from mil.methods.base import InstanceClassifier
from mil.methods.base.held_out import HeldOutEstimator, TrainingScores
from mil.methods.calibration import RIDGE, Calibration, fit_bounded_linear, fit_calibration
from mil.methods.ensemble._members import name_entries

PRIOR_STRENGTH = 10.0  # a few dozen bags hardly move the weights from their prior, and a few hundred do
TEMPERATURE = 5.0  # of the softmax over the members' held-out log-likelihoods, which gives that prior


def fit_stacking_weights(scores: np.ndarray, data: Training) -> np.ndarray:
    """Return non-negative weights that sum to 1, for calibrated scores of shape (bags, members).

    Before normalization, they minimize the loss plus PRIOR_STRENGTH / 2 times their squared distance from the prior.
    """
    bag_weights = data.weights / data.weights.mean()
    losses = np.array([data.objective.compute_loss(column, data.y, bag_weights)[0] for column in scores.T])
    prior = softmax(-losses / TEMPERATURE)
    centered = scores - scores.mean(axis=0)
    weights = fit_bounded_linear(data.objective, centered, data.y, bag_weights, 0.0, PRIOR_STRENGTH, prior).coef
    return weights / weights.sum() if weights.any() else prior


class BaseStacking(HeldOutEstimator):
    """A subclass chooses and fits the members, and stores the fitted combination."""

    members: Sequence[Any] | None
    _inherited_defaults: ClassVar[dict[str, Any]]  # a member that has one of these values gets the ensemble's

    @abstractmethod
    def _resolve_members(self) -> dict[str, Any]: ...

    @abstractmethod
    def _fit_members(self, data: Training) -> dict[str, TrainingScores]: ...

    @abstractmethod
    def _fit_combination(self, data: Training, held_out: np.ndarray) -> None:
        """Fit `_combine` on held-out scores of shape (bags, members), by means of `_fit_weights`."""

    @abstractmethod
    def _combine(self, scores: dict[str, np.ndarray]) -> np.ndarray: ...

    @property
    def streams(self) -> bool:
        """Whether large bags are read on demand, which all members must support."""
        return getattr(self, "route", None) != "exact" and all(map(supports_streaming, self._create_members().values()))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return parameters as in scikit-learn. `deep` includes those of the estimators in `members`."""
        parameters = super().get_params(deep)
        for name, member in self._get_explicit_members().items() if deep else ():
            parameters |= {f"{name}__{key}": value for key, value in member.get_params().items()}
        return parameters

    def set_params(self, **params: Any) -> Self:
        """Set parameters as in scikit-learn. `name__C` applies to the estimator of that name in `members`."""
        super().set_params(**{key: value for key, value in params.items() if "__" not in key})
        members = self._get_explicit_members()
        for key in [key for key in params if "__" in key]:
            name, _, parameter = key.partition("__")
            if name not in members:
                raise InputError(f"Cannot set {key}: the estimators in members are named {list(members)}.")
            members[name].set_params(**{parameter: params[key]})
        return self

    def check_parameters(self) -> None:
        super().check_parameters()
        for member in self._create_members().values():
            if hasattr(member, "check_parameters"):
                member.check_parameters()

    def memory_needed(self, bags: Bags) -> float:
        peak = 0.0
        retained = 0.0
        for member in self._select_members(bags).values():
            peak = max(peak, retained + (member.memory_needed(bags) if hasattr(member, "memory_needed") else 0.0))
            if isinstance(member, InstanceClassifier):
                retained += 16.0 * bags.n_instances  # its held-out and fitted instance scores
        return peak

    def _get_explicit_members(self) -> dict[str, Any]:
        return {name: entry for name, entry in name_entries(self.members) if is_estimator(entry)}

    def _create_members(self) -> dict[str, Any]:
        members = self._resolve_members()
        for member in members.values():
            for name, default in self._inherited_defaults.items():
                if getattr(member, name, None) == default:
                    setattr(member, name, getattr(self, name))
        return members

    def _select_members(self, bags: Bags) -> dict[str, Any]:
        """Return the unfitted members for these training bags."""
        return self._create_members()

    def _fit_stack(self, data: Training) -> tuple[TrainingScores, dict[str, TrainingScores]]:
        """Return the training scores of the ensemble, and of each member."""
        self.named_members_ = self._select_members(data.bags)
        by_member = self._fit_members(data)
        self.converged_ = all(getattr(member, "converged_", True) for member in self.named_members_.values())
        held_out = {name: scores.held_out for name, scores in by_member.items()}
        fitted = {name: scores.fitted for name, scores in by_member.items()}
        self._fit_combination(data, np.column_stack(list(held_out.values())))
        return TrainingScores(self._combine(held_out), self._combine(fitted)), by_member

    def _fit_weights(self, data: Training, calibrated: np.ndarray, penalty: float = RIDGE) -> Calibration:
        """Set `weights_`, and return the calibration of the members' weighted mean."""
        weights = fit_stacking_weights(calibrated, data)
        self.weights_ = dict(zip(self.named_members_, weights.tolist(), strict=True))
        return fit_calibration(data.objective, (calibrated @ weights)[:, None], data.y, data.weights, penalty=penalty)
