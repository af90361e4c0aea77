"""Any scikit-learn estimator as a bag estimator, by pooling each bag's features into one row."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier, is_regressor

from mil.bags import Bags
from mil.base import BaseBagEstimator, Training, convert_to_class, is_estimator
from mil.methods.bag_level._statistics import POOLING, estimate_pooling_bytes, pool_features
from mil.methods.bag_level.row_models import LINEAR_MODELS, convert_row_model
from mil.methods.base import PoolScorer
from mil.methods.base.held_out import TrainingScores
from mil.methods.base.outcome import BagRegressor, BagSurvival, OutcomeEstimator
from mil.methods.base.wrapper import RowClassifierWrapper, fit_clone, score_rows
from mil.solvers.losses import cox_loss
from mil.utils.parameters import COUNT, SEED, Rule, optional


class _BasePooled(BaseBagEstimator):
    estimator: Any
    pooling: str
    random_state: int | None
    streams = True

    def set_params(self, **params: Any) -> Self:
        """Set parameters as in scikit-learn. `estimator__C` also applies to the default model."""
        if params.get("estimator", self.estimator) is None and any("__" in name for name in params):
            params["estimator"] = LINEAR_MODELS[self.native_targets[0]]()
        return super().set_params(**params)

    def memory_needed(self, bags: Bags) -> float:
        return estimate_pooling_bytes(bags, self.pooling)

    def _fit_row_model(self, data: Training) -> Any:
        estimator = LINEAR_MODELS[self.native_targets[0]]() if self.estimator is None else self.estimator
        rows = pool_features(data.bags, self.pooling)
        return fit_clone(estimator, rows, self._convert_target(data, estimator), data.weights, self.random_state)

    def _convert_target(self, data: Training, estimator: Any) -> np.ndarray:
        return data.y


class PooledClassifier(_BasePooled, RowClassifierWrapper):
    """A scikit-learn classifier on one row of feature statistics per bag. It does not score instances.

    A bag's score is the classifier's `decision_function`, or else its probability or 0/1 prediction minus 0.5. The sign
    of that score gives the label.

    Parameters
    ----------
    estimator : classifier or None, default=None
        A scikit-learn classifier or pipeline, which is cloned. None is logistic regression, with the inverse of its
        penalty as `estimator__C`.
    pooling : str, default="minmax"
        The statistic of each feature: "mean", "sum", "max", "min", "minmax" (both) or "std"; or several, as "mean+max".
    class_weight : None, "balanced" or dict, default=None
        A weight for each label. The classifier must then accept `sample_weight`.
    pos_label : label or None, default=None
        The label of the bags with witnesses. None infers it, such as "active" over "inactive", or takes the label
        that sorts last.
    random_state : int, default=0
        The seed of the classifier's components that have none.

    Attributes
    ----------
    estimator_ : classifier
        The fitted classifier. Its class 1 is `pos_label`, and 0 the other.
    converged_ : bool
        False if the fit warned that it had not converged.
    classes_ : ndarray of shape (2,)
        The labels, sorted.
    n_features_in_ : int
        The number of features of an instance.

    Examples
    --------
    The positive bags contain an instance near (3, 3).

    >>> import mil
    >>> bags = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[0, 0], [3, 3]], [[3, 4], [1, 0]]]
    >>> model = mil.PooledClassifier(pooling="max").fit(bags, [0, 0, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[0, 1], [3, 3]]]).tolist()
    [0, 1]
    """

    _rules: ClassVar[dict[str, Rule]] = RowClassifierWrapper._rules | {"pooling": POOLING}

    def __init__(
        self,
        estimator: Any = None,
        *,
        pooling: str = "minmax",
        class_weight: Any = None,
        pos_label: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.pooling = pooling
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.random_state = random_state

    def for_target(self, kind: str) -> Any:
        """Return this method for "continuous" or "survival" if the classifier has a regressor, and otherwise None."""
        cls = {"continuous": PooledRegressor, "survival": PooledSurvival}.get(kind)
        model = None if cls is None else convert_row_model(self.estimator, kind)
        return None if model is None else convert_to_class(self, cls, estimator=model)

    def _convert_target(self, data: Training, estimator: Any) -> np.ndarray:
        return data.y.astype(int)

    def _fit(self, data: Training) -> PoolScorer:
        self.estimator_ = self._fit_row_model(data)
        scores = self._decision(data.bags)
        self._warn_if_constant(scores)
        return self._make_cached_scorer(data.bags, scores)

    def _decision(self, bags: Bags) -> np.ndarray:
        return score_rows(self.estimator_, pool_features(bags, self.pooling))


def _is_row_regressor(value: Any) -> bool:
    return is_estimator(value) and not isinstance(value, BaseBagEstimator) and not is_classifier(value)


class _PooledOutcome(_BasePooled, OutcomeEstimator):
    _rules: ClassVar[dict[str, Rule]] = {
        "estimator": optional(Rule(_is_row_regressor, "a scikit-learn regressor of single rows")),
        "pooling": POOLING,
        "cv": COUNT,
        "random_state": SEED,
    }

    def __init__(
        self, estimator: Any = None, *, pooling: str = "minmax", cv: int = 1, random_state: int | None = 0
    ) -> None:
        self.estimator = estimator
        self.pooling = pooling
        self.cv = cv
        self.random_state = random_state

    def _fit_folded(self, data: Training) -> TrainingScores:
        self.estimator_ = self._fit_row_model(data)
        rows = pool_features(data.bags, self.pooling)
        held_out = np.full(len(rows), np.nan)
        for train, test in data.folds if data.has_held_out else ():
            held_out[test] = self._fit_row_model(data.take(train)).predict(rows[test])
        return TrainingScores(held_out, self._decision(data.bags))

    def _decision(self, bags: Bags) -> np.ndarray:
        return np.asarray(self.estimator_.predict(pool_features(bags, self.pooling)), dtype=float).ravel()


class PooledRegressor(_PooledOutcome, BagRegressor):
    """A scikit-learn regressor on one row of feature statistics per bag. It does not score instances.

    Parameters
    ----------
    estimator : regressor or None, default=None
        A scikit-learn regressor or pipeline, which is cloned. None is ridge regression, with the inverse of its penalty
        as `estimator__C`.
    pooling : str, default="minmax"
        The statistic of each feature: "mean", "sum", "max", "min", "minmax" (both) or "std"; or several, as "mean+max".
    cv : int, default=1
        Above 1, the number of additional fits that give `held_out_scores_`.
    random_state : int or None, default=0
        The seed of the inner folds, and of the regressor's components that have none.

    Attributes
    ----------
    estimator_ : regressor
        The fitted regressor.

    Examples
    --------
    >>> import mil
    >>> model = mil.PooledRegressor(pooling="max").fit([[[0], [k]] for k in range(30)], range(30))
    >>> model.predict([[[12], [3]]]).round(1).tolist()
    [12.0]
    """


class PooledSurvival(_PooledOutcome, BagSurvival):
    """A survival model on one row of feature statistics per bag. It does not score instances.

    A regressor is fitted to the martingale residuals of the null model: a bag's event indicator minus its cumulative
    hazard. That is one step of gradient boosting on the Cox loss.

    Parameters
    ----------
    estimator : estimator or None, default=None
        A scikit-learn regressor, or a model that takes scikit-survival's `y`. None is Cox regression, with the inverse
        of its penalty as `estimator__C`.
    pooling : str, default="minmax"
        The statistic of each feature: "mean", "sum", "max", "min", "minmax" (both) or "std"; or several, as "mean+max".
    cv : int, default=1
        Above 1, the number of additional fits that give `held_out_scores_`.
    random_state : int or None, default=0
        The seed of the inner folds, and of the estimator's components that have none.

    Attributes
    ----------
    estimator_ : estimator
        The fitted estimator.

    Examples
    --------
    >>> import mil
    >>> bags = [[[k], [0]] for k in range(12)]
    >>> y = [(24 - 2 * k, k % 3 > 0) for k in range(12)]  # months, and whether the patient died then
    >>> mil.PooledSurvival(pooling="max").fit(bags, y).score(bags, y)
    1.0
    """

    def _convert_target(self, data: Training, estimator: Any) -> np.ndarray:
        if is_regressor(estimator):
            _, gradient = cox_loss(np.zeros(len(data.y)), data.y, data.weights)
            return -gradient / data.weights
        return np.rec.fromarrays([data.y[:, 1] > 0, data.y[:, 0]], dtype=[("event", bool), ("time", float)])
