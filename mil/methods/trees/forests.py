"""Calibrated forests without hyperparameters: on whole bags, and on their instances."""

from typing import Any, ClassVar

import numpy as np

from mil.bags import Bags
from mil.base import Training
from mil.methods.base import InstanceClassifier, budget
from mil.methods.base.approximation import select_route
from mil.methods.base.held_out import HeldOutClassifier, TrainingScores
from mil.methods.base.sampling import (
    SAMPLING_RULES,
    count_sampled_instances,
    fit_sampling,
    score_samples,
    transform_bags,
)
from mil.methods.base.threshold import find_best_threshold
from mil.methods.calibration import fit_calibration
from mil.methods.trees._forest import MAX_FEATURES, fit_forest
from mil.utils.cache import CacheSlot
from mil.utils.parameters import Rule, one_of

_VOTES: CacheSlot[tuple[Any, np.ndarray]] = CacheSlot("forest instance scores", latest_only=True)


def _get_sample_length(route: str | None, bags: Bags) -> int | None:
    return budget.get_tree_sample_length(bags) if select_route(route, bags) == "linear" else None


def _estimate_forest_bytes(route: str | None, bags: Bags) -> float:
    feature_count = bags.n_features if bags.streamed else min(bags.n_features, MAX_FEATURES)
    return 32.0 * count_sampled_instances(bags, _get_sample_length(route, bags)) * feature_count  # four dense copies


class BagForest(HeldOutClassifier):
    """Extremely randomized trees on whole bags, calibrated on held-out bags. It does not score instances.

    Parameters
    ----------
    view : {"quantiles", "pooled"}, default="quantiles"
        What a node splits on: any quantile of a feature in the bag, as in `BLRT`; or a feature's mean, minimum or
        maximum.
    feature_transform : {"none", "sqrt"} or None, default=None
        "sqrt" takes each feature's signed square root. None means "none" or, in a `BagEnsemble`, SVR-SVM+'s choice.
    route : {"auto", "exact", "linear"}, default="auto"
        On "linear", which "auto" selects above 15,000 instances, the trees use a sample of each bag.
    cv : int, default=5
        The number of inner folds, each of which has its own trees.
    random_state : int or None, default=0
        The seed of the inner folds and the trees.
    class_weight : "balanced", dict or None, default=None
        A weight for each label, which multiplies the loss terms of its bags.
    pos_label : label or None, default=None
        The label of the bags with witnesses. None infers it, such as "active" over "inactive", or takes the label
        that sorts last.

    Attributes
    ----------
    forest_, calibration_
        The trees of all folds, and the logistic model that maps their votes to log-odds.
    route_, transform_, sample_length_
        The route and the transform of the fit, and the maximum number of instances used per bag (None for all).
    held_out_scores_, held_out_auc_
        The out-of-fold log-odds of the training bags, and their AUC.
    classes_, pos_label_
        The two labels, sorted, and that of the bags with witnesses.

    Examples
    --------
    >>> import mil
    >>> bags = [[[k / 10], [5 + k / 10 if k % 2 else 1]] for k in range(12)]  # odd bags have a witness near 5
    >>> model = mil.BagForest("pooled").fit(bags, ["inactive", "active"] * 6)
    >>> model.predict([[[0.3], [5.4]], [[0.3], [0.8]]]).tolist()
    ['active', 'inactive']
    """

    _rules: ClassVar[dict[str, Rule]] = SAMPLING_RULES | {"view": one_of("quantiles", "pooled")}
    search_shortcuts: ClassVar[bool] = True

    def __init__(
        self,
        view: str = "quantiles",
        *,
        feature_transform: str | None = None,
        route: str = "auto",
        cv: int = 5,
        random_state: int | None = 0,
        class_weight: Any = None,
        pos_label: Any = None,
    ) -> None:
        self.view = view
        self.feature_transform = feature_transform
        self.route = route
        self.cv = cv
        self.random_state = random_state
        self.class_weight = class_weight
        self.pos_label = pos_label

    def memory_needed(self, bags: Bags) -> float:
        return _estimate_forest_bytes(self.route, bags)

    def _fit_folded(self, data: Training) -> TrainingScores:
        data = fit_sampling(self, data, _get_sample_length(self.route, data.bags))
        self.forest_, held_out = fit_forest(data, self.view, data.rng or np.random.default_rng(self.random_state))
        self.calibration_ = fit_calibration(data.objective, held_out[:, None], data.y, data.weights)
        return TrainingScores(self.calibration_(held_out[:, None]), self._compute_log_odds(data.bags))

    def _decision(self, bags: Bags) -> np.ndarray:
        return score_samples(self, bags, self._compute_log_odds)

    def _compute_log_odds(self, sample: Bags) -> np.ndarray:
        return self.calibration_(self.forest_(sample)[:, None])


class InstanceForest(HeldOutClassifier, InstanceClassifier):
    """Extremely randomized trees on single instances, each with its bag's label.

    A logistic model on a bag's maximum and mean score, fitted on held-out bags, gives the probability.

    Parameters
    ----------
    feature_transform : {"none", "sqrt"} or None, default=None
        "sqrt" takes each feature's signed square root. None means "none" or, in a `BagEnsemble`, SVR-SVM+'s choice.
    route : {"auto", "exact", "linear"}, default="auto"
        On "linear", which "auto" selects above 15,000 instances, the trees use a sample of each bag.
    cv : int, default=5
        The number of inner folds, each of which has its own trees.
    random_state : int or None, default=0
        The seed of the inner folds and the trees.
    class_weight : "balanced", dict or None, default=None
        A weight for each label, which multiplies the loss terms of its bags.
    pos_label : label or None, default=None
        The label of the bags with witnesses. None infers it, such as "active" over "inactive", or takes the label
        that sorts last.

    Attributes
    ----------
    forest_, calibration_
        The trees of all folds, and the logistic model that maps their votes to log-odds.
    route_, transform_, sample_length_
        The route and the transform of the fit, and the maximum number of instances used per bag (None for all).
    held_out_scores_, held_out_auc_
        The out-of-fold log-odds of the training bags, and their AUC.
    instance_threshold_, witness_rate_ : float
        The best threshold on the held-out bags' top scores, and the fraction of positive bags' instances above it.
    classes_, pos_label_
        The two labels, sorted, and that of the bags with witnesses.

    Examples
    --------
    >>> import mil
    >>> bags = [[[k / 10], [5 + k / 10 if k % 2 else 1]] for k in range(24)]  # odd bags have a witness above 5
    >>> model = mil.InstanceForest().fit(bags, ["inactive", "active"] * 12)
    >>> model.predict_instances([[[1.0], [6.4]]])[0].tolist()
    ['inactive', 'active']
    """

    _rules: ClassVar[dict[str, Rule]] = SAMPLING_RULES
    search_shortcuts: ClassVar[bool] = True

    def __init__(
        self,
        *,
        feature_transform: str | None = None,
        route: str = "auto",
        cv: int = 5,
        random_state: int | None = 0,
        class_weight: Any = None,
        pos_label: Any = None,
    ) -> None:
        self.feature_transform = feature_transform
        self.route = route
        self.cv = cv
        self.random_state = random_state
        self.class_weight = class_weight
        self.pos_label = pos_label

    def memory_needed(self, bags: Bags) -> float:
        return _estimate_forest_bytes(self.route, bags)

    def _fit_folded(self, data: Training) -> TrainingScores:
        data = fit_sampling(self, data, _get_sample_length(self.route, data.bags))
        self.forest_, held_out = fit_forest(data, "instances", data.rng or np.random.default_rng(self.random_state))
        fitted = self.forest_(data.bags)
        features = _pool_max_and_mean(data.bags, held_out)
        self.calibration_ = fit_calibration(data.objective, features, data.y, data.weights)
        self._set_threshold(data, fitted, find_best_threshold(data.bags.max(held_out), data.positive, data.weights))
        scores = TrainingScores(self.calibration_(features), self.calibration_(_pool_max_and_mean(data.bags, fitted)))
        if self.sample_length_ is None:
            scores.held_out_instances = held_out
            scores.fitted_instances = fitted
        return scores

    def _decision(self, bags: Bags) -> np.ndarray:
        return score_samples(self, bags, self._compute_log_odds)

    def _compute_log_odds(self, sample: Bags) -> np.ndarray:
        return self.calibration_(_pool_max_and_mean(sample, self._compute_votes(sample)))

    def _instance_scores(self, bags: Bags) -> np.ndarray:
        batches = (transform_bags(batch.in_memory(), self.transform_) for batch in budget.iter_batches(bags))
        return np.concatenate([self._compute_votes(batch) for batch in batches])

    def _compute_votes(self, bags: Bags) -> np.ndarray:
        return bags.get_cached(_VOTES, self.forest_, lambda: self.forest_(bags))


def _pool_max_and_mean(bags: Bags, scores: np.ndarray) -> np.ndarray:
    return np.column_stack((bags.max(scores), bags.sum(scores) / bags.sizes))
