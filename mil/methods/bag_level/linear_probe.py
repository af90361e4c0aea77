"""A penalized linear model on the mean instance of a bag, for every target type."""

from typing import Any, ClassVar

import numpy as np

from mil.bags import Bags
from mil.base import Training, convert_to_class
from mil.methods.bag_level._statistics import estimate_pooling_bytes, pool_features
from mil.methods.base import InstanceClassifier
from mil.methods.base.held_out import HeldOutClassifier, HeldOutEstimator, TrainingScores
from mil.methods.base.outcome import BagRegressor, BagSurvival
from mil.methods.base.threshold import find_best_threshold
from mil.solvers.ridge_path import C_GRID, fit_ridge
from mil.utils.parameters import COUNT, POSITIVE, SEED, Rule, optional

DEFAULT_C = 1.0  # used if no bag is held out


class _BaseLinearProbe(HeldOutEstimator):
    _rules: ClassVar[dict[str, Rule]] = {"C": optional(POSITIVE), "cv": COUNT, "random_state": SEED}
    streams = True

    def __init__(self, *, C: float | None = None, cv: int = 5, random_state: int | None = 0) -> None:
        self.C = C
        self.cv = cv
        self.random_state = random_state

    def memory_needed(self, bags: Bags) -> float:
        svd_bytes = 32.0 * len(bags) * bags.n_features
        return estimate_pooling_bytes(bags, "mean") + svd_bytes + 16.0 * bags.n_instances

    def _fit_folded(self, data: Training) -> TrainingScores:
        means = pool_features(data.bags, "mean")
        varies = np.ptp(means, axis=0) > 1e-12 * np.abs(means).max(axis=0)
        feature_scale = np.where(varies, means.std(axis=0), np.inf)
        offset, scale = data.objective.compute_standardization(data.y)
        y = (data.y - offset) / scale
        folds = data.folds if data.has_held_out else ()
        C_values = C_GRID if self.C is None and folds else [self.C or DEFAULT_C]
        fit = fit_ridge(means / feature_scale, y, data.weights, data.objective.compute_loss, C_values, folds)
        if not fit.converged:
            self._warn_unconverged("decrease C.")
        self.coef_ = scale * (fit.coef / feature_scale)
        self.intercept_ = scale * fit.intercept + offset
        self.C_ = fit.C
        fitted = self._decision(data.bags)
        return TrainingScores(scale * fit.held_out + offset if folds else fitted, fitted)

    def _decision(self, bags: Bags) -> np.ndarray:
        return pool_features(bags, "mean") @ self.coef_ + self.intercept_

    def _instance_scores(self, bags: Bags) -> np.ndarray:
        return np.concatenate([block @ self.coef_ for _, block in bags.blocks(dtype=np.float64)]) + self.intercept_


class LinearProbeClassifier(_BaseLinearProbe, HeldOutClassifier, InstanceClassifier):
    """Logistic regression on each bag's mean instance: the standard baseline on embeddings.

    It minimizes the summed cross-entropy plus |w|² / (2 C), on standardized means. An instance's score is that of a bag
    that contains only this instance, so a bag's log-odds is the mean of its instances' scores.

    Parameters
    ----------
    C : float or None, default=None
        The inverse of the penalty. None selects the value from 0.00001 to 100 with the lowest held-out loss.
    cv : int, default=5
        The number of inner folds. With 1, no bag is held out, and `C=None` means 1.
    random_state : int or None, default=0
        The seed of the inner folds.
    class_weight : "balanced", dict or None, default=None
        A weight for each label, which multiplies the loss terms of its bags.
    pos_label : label or None, default=None
        The label of the bags with witnesses. None infers it, such as "active" over "inactive", or takes the label
        that sorts last.

    Attributes
    ----------
    coef_, intercept_, C_
        The log-odds of `pos_label` as a linear function of the unscaled features, and the `C` that was used.
    held_out_scores_, held_out_auc_
        The out-of-fold log-odds of the training bags, and their AUC.
    instance_threshold_, witness_rate_ : float
        The best threshold on the training bags' top scores, and the fraction of positive bags' instances above it.
    classes_, pos_label_
        The two labels, sorted, and that of the bags with witnesses.

    Examples
    --------
    >>> import mil
    >>> bags = [[[k / 10], [5 + k / 10 if k % 2 else 1]] for k in range(12)]  # odd bags have a witness near 5
    >>> model = mil.LinearProbeClassifier().fit(bags, ["inactive", "active"] * 6)
    >>> model.predict([[[0.3], [5.4]], [[0.3], [0.8]]]).tolist()
    ['active', 'inactive']
    """

    def __init__(
        self,
        *,
        C: float | None = None,
        cv: int = 5,
        random_state: int | None = 0,
        class_weight: Any = None,
        pos_label: Any = None,
    ) -> None:
        super().__init__(C=C, cv=cv, random_state=random_state)
        self.class_weight = class_weight
        self.pos_label = pos_label

    def for_target(self, kind: str) -> Any:
        """Return this method for "continuous" or "survival", and otherwise None."""
        return convert_to_class(self, {"continuous": LinearProbeRegressor, "survival": LinearProbeSurvival}.get(kind))

    def _fit_folded(self, data: Training) -> TrainingScores:
        scores = super()._fit_folded(data)
        self._warn_if_constant(scores.fitted)
        instance_scores = self._instance_scores(data.bags)
        threshold = find_best_threshold(data.bags.max(instance_scores), data.positive, data.weights)
        self._set_threshold(data, instance_scores, threshold)
        return scores


class LinearProbeRegressor(_BaseLinearProbe, BagRegressor):
    """Ridge regression on each bag's standardized mean instance.

    It minimizes half the summed squared error plus |w|² / (2 C). A bag's prediction is its instances' mean score.

    Parameters
    ----------
    C : float or None, default=None
        The inverse of the penalty. None selects the value from 0.00001 to 100 with the lowest held-out loss.
    cv : int, default=5
        The number of inner folds. With 1, no bag is held out, and `C=None` means 1.
    random_state : int or None, default=0
        The seed of the inner folds.

    Attributes
    ----------
    coef_, intercept_, C_
        The linear function of the unscaled features, and the `C` that was used.
    held_out_scores_ : ndarray
        The out-of-fold predictions of the training bags.

    Examples
    --------
    >>> import mil
    >>> model = mil.LinearProbeRegressor().fit([[[k], [k + 2]] for k in range(12)], range(12))
    >>> model.predict([[[4], [6]]]).round(1).tolist()
    [4.0]
    """


class LinearProbeSurvival(_BaseLinearProbe, BagSurvival):
    """Cox regression on each bag's standardized mean instance.

    It minimizes the negative log partial likelihood, with Efron's rule for ties, plus |w|² / (2 C). A bag's risk is
    its log hazard relative to the mean training bag, and the mean of its instances' scores.

    Parameters
    ----------
    C : float or None, default=None
        The inverse of the penalty. None selects the value from 0.00001 to 100 with the lowest held-out loss.
    cv : int, default=5
        The number of inner folds. With 1, no bag is held out, and `C=None` means 1.
    random_state : int or None, default=0
        The seed of the inner folds.

    Attributes
    ----------
    coef_, intercept_, C_
        The linear function of the unscaled features, and the `C` that was used.
    held_out_scores_ : ndarray
        The out-of-fold risks of the training bags.

    Examples
    --------
    >>> import mil
    >>> bags = [[[k], [0]] for k in range(12)]
    >>> y = [(24 - 2 * k, k % 3 > 0) for k in range(12)]  # months, and whether the patient died then
    >>> mil.LinearProbeSurvival().fit(bags, y).score(bags, y)
    1.0
    """
