"""`auto` for regression and survival."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.utils.validation import has_fit_parameter

from mil.bags import Bags
from mil.base import Training, convert_to_class
from mil.exceptions import InputError
from mil.methods.bag_level.pooled import PooledRegressor, PooledSurvival
from mil.methods.bag_level.row_models import SURVIVAL_FOREST
from mil.methods.base.held_out import TrainingScores
from mil.methods.base.kernel_machine import CACHE_SIZE
from mil.methods.base.outcome import BagRegressor, BagSurvival, OutcomeEstimator
from mil.methods.calibration import fit_calibration
from mil.methods.ensemble._members import create_default_members, resolve_members
from mil.methods.ensemble._stacking import BaseStacking
from mil.methods.trees.forests import BagForest
from mil.model_selection.grid_search import compute_raw_scores, fit_subset, iter_independent_fits, to_model_input
from mil.model_selection.target_types import convert_estimator
from mil.utils.parameters import SEED, Rule, integer_at_least
from mil.utils.targets import TARGET_DESCRIPTIONS

CALIBRATION_PENALTY = 1e-2  # keeps a slope finite if the order of the events is predicted perfectly
# Standard random forest settings for each target type.
_FORESTS: dict[str, tuple[Any, dict[str, Any]]] = {
    "continuous": (PooledRegressor, {"max_features": 1 / 3}),
    "survival": (PooledSurvival, SURVIVAL_FOREST),
}


class _OutcomeEnsemble(BaseStacking, OutcomeEstimator):
    _rules: ClassVar[dict[str, Rule]] = {"cv": integer_at_least(2), "random_state": SEED}
    _inherited_defaults: ClassVar[dict[str, Any]] = {"random_state": 0}

    def __init__(self, *, members: Sequence[Any] | None = None, cv: int = 5, random_state: int | None = 0) -> None:
        self.members = members
        self.cv = cv
        self.random_state = random_state

    def _resolve_members(self) -> dict[str, Any]:
        kind = self.native_targets[0]
        defaults = create_default_members(CACHE_SIZE)
        converted = {
            name: _convert_member(item, kind) for name, item in resolve_members(self.members, defaults).items()
        }
        members = {name: member for name, member in converted.items() if member is not None}
        if not members:
            raise InputError(f"None of the members can predict {TARGET_DESCRIPTIONS[kind]}: {', '.join(converted)}.")
        return members

    def _fit_folded(self, data: Training) -> TrainingScores:
        if not data.has_held_out:
            raise InputError(f"{type(self).__name__} weights its members on held-out bags, and all are of one group.")
        return self._fit_stack(data)[0]

    def _fit_members(self, data: Training) -> dict[str, TrainingScores]:
        return {
            name: TrainingScores(_cross_fit_member(member, data), compute_raw_scores(member, data.bags))
            for name, member in self.named_members_.items()
        }

    def _fit_combination(self, data: Training, held_out: np.ndarray) -> None:
        offset, scale = data.objective.compute_standardization(data.y)
        if data.objective.has_free_scale:  # in units of the best member's error, the loss is a log-likelihood
            best_error = np.sqrt(np.square(held_out - data.y[:, None]).mean(axis=0).min())
            scale = float(np.clip(best_error, 0.05 * scale, scale))
        data = replace(data, y=(data.y - offset) / scale, weights=data.weights / data.weights.mean())
        mean = held_out.mean(axis=0)
        scores = (held_out - mean) / scale
        slopes = np.concatenate(
            [
                fit_calibration(data.objective, column[:, None], data.y, data.weights, penalty=CALIBRATION_PENALTY).coef
                for column in scores.T
            ]
        )
        calibration = self._fit_weights(data, scores * slopes, CALIBRATION_PENALTY)
        self.coef_ = calibration.coef * slopes * list(self.weights_.values())
        self.intercept_ = float(offset + scale * calibration.intercept - mean @ self.coef_)

    def _combine(self, scores: dict[str, np.ndarray]) -> np.ndarray:
        return np.column_stack(list(scores.values())) @ self.coef_ + self.intercept_

    def _decision(self, bags: Bags) -> np.ndarray:
        bags = self._apply_fitted_names(bags)
        return self._combine({name: compute_raw_scores(member, bags) for name, member in self.named_members_.items()})

    def _has_instance_scores(self) -> bool:
        members = getattr(self, "named_members_", None) or self._create_members()
        return any(hasattr(member, "instance_scores") for member in members.values())

    def _instance_scores(self, bags: Bags) -> np.ndarray:
        names = [name for name, member in self.named_members_.items() if hasattr(member, "instance_scores")]
        member = self.named_members_[max(names, key=self.weights_.__getitem__)]
        return np.concatenate(member.instance_scores(to_model_input(member, self._apply_fitted_names(bags))))


def _convert_member(member: Any, kind: str) -> Any:
    """`BagForest` supports only two classes, so scikit-learn's extra trees replace it on pooled features."""
    if isinstance(member, BagForest) and member.view == "pooled":
        cls, settings = _FORESTS[kind]
        forest = clone(member).set_params(view=BagForest().view)  # any other non-default parameter is an error
        return convert_to_class(forest, cls, estimator=ExtraTreesRegressor(**settings), pooling="mean+minmax", cv=1)
    return convert_estimator(member, kind)


def _cross_fit_member(member: Any, data: Training) -> Any:
    """Fit the member, and return its out-of-fold predictions."""
    if isinstance(member, OutcomeEstimator):
        return member.cross_fit(data)
    weights = data.weights if np.ptp(data.weights) else None
    if weights is not None and not has_fit_parameter(member, "sample_weight"):
        raise InputError(f"{type(member).__name__} takes no sample_weight. Remove the weights or this member.")
    per_bag = {"sample_weight": weights, "groups": data.groups}
    held_out = np.empty(len(data.bags))
    for _, fold, _, scores in iter_independent_fits(member, [{}], data.bags, data.y, data.folds, **per_bag):
        held_out[data.folds[fold][1]] = scores
    fit_subset(member, data.bags, data.y, None, **per_bag)
    return held_out


class BagEnsembleRegressor(_OutcomeEnsemble, BagRegressor):
    """`BagEnsemble` for regression: the members that support it, weighted on held-out bags.

    Each member's held-out predictions are calibrated linearly. Non-negative least squares then weights them, with a
    prior that favors the better members. Instance scores come from the highest-weighted member that has any.

    Parameters
    ----------
    members : list or None, default=None
        As in `BagEnsemble`; an entry may also be a regressor over bags. Members that do not support regression are
        omitted, and "default" includes the linear probe.
    cv : int, default=5
        The number of inner folds.
    random_state : int or None, default=0
        The seed of the inner folds and the members.

    Attributes
    ----------
    named_members_, weights_ : dict
        The fitted members and their weights, which sum to 1.
    coef_, intercept_
        The prediction, as a linear function of the members' predictions.
    held_out_scores_ : ndarray
        The prediction for each training bag, from the members' out-of-fold predictions.

    Examples
    --------
    >>> import mil
    >>> model = mil.BagEnsembleRegressor().fit([[[0], [k]] for k in range(30)], range(30))
    >>> model.predict([[[12], [0]]]).round().tolist()
    [12.0]
    """


class BagEnsembleSurvival(_OutcomeEnsemble, BagSurvival):
    """`BagEnsemble` for survival: the members that support it, weighted on held-out bags.

    Each member's held-out risks are scaled to log hazards. Non-negative Cox regression then weights them, with a prior
    that favors the better members. Instance scores come from the highest-weighted member that has any.

    Parameters
    ----------
    members : list or None, default=None
        As in `BagEnsemble`; an entry may also be a survival model over bags. Members that do not support survival are
        omitted, and "default" includes the linear probe.
    cv : int, default=5
        The number of inner folds.
    random_state : int or None, default=0
        The seed of the inner folds and the members.

    Attributes
    ----------
    named_members_, weights_ : dict
        The fitted members and their weights, which sum to 1.
    coef_, intercept_
        The relative log hazard, as a linear function of the members' risks.
    held_out_scores_ : ndarray
        The risk of each training bag, from the members' out-of-fold risks.

    Examples
    --------
    >>> import mil
    >>> bags = [[[k], [0]] for k in range(30)]
    >>> y = [(60 - 2 * k, k % 3 > 0) for k in range(30)]  # months, and whether the patient died then
    >>> mil.BagEnsembleSurvival().fit(bags, y).score(bags, y) > 0.9
    True
    """
