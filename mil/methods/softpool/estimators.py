"""The `softpool` estimators."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if

from mil.bags import Bags
from mil.base import Training, convert_to_class
from mil.exceptions import InputError
from mil.methods.base import InstanceClassifier
from mil.methods.base.held_out import HeldOutClassifier, HeldOutEstimator, TrainingScores
from mil.methods.base.outcome import BagRegressor, BagSurvival
from mil.methods.base.rate_interval import estimate_witness_rate
from mil.methods.base.witnesses import find_witness_threshold, flag_witnesses
from mil.methods.multioutput import BinaryRelevance, OneVsRest
from mil.methods.softpool._cross_fit import SoftPoolFit, estimate_soft_pool_bytes, fit_pool, fit_pools
from mil.objectives import BINARY, MULTICLASS, MULTILABEL, infer_objective
from mil.utils.parameters import COUNT, SEED, Rule
from mil.utils.targets import check_per_bag, check_sample_weight, check_weights


class _BaseSoftPool(HeldOutEstimator):
    _rules: ClassVar[dict[str, Rule]] = {"cv": COUNT, "random_state": SEED}
    streams = True

    def __init__(self, *, cv: int = 5, random_state: int | None = 0) -> None:
        self.cv = cv
        self.random_state = random_state

    @property
    def coef_(self) -> np.ndarray:
        return self.pool_.direction

    def memory_needed(self, bags: Bags) -> float:
        return estimate_soft_pool_bytes(bags, self.cv)

    def _fit_folded(self, data: Training) -> TrainingScores:
        return self._set_pool(data, fit_pool(data, self.random_state))

    def _set_pool(self, data: Training, fit: SoftPoolFit) -> TrainingScores:
        self.pool_ = fit.model
        self.weights_ = fit.weights
        return fit.scores

    def _decision(self, bags: Bags) -> np.ndarray:
        return self.pool_(bags)

    def _instance_scores(self, bags: Bags) -> np.ndarray:
        return self.pool_.score_instances(bags)


class SoftPoolClassifier(_BaseSoftPool, HeldOutClassifier, InstanceClassifier):
    """A linear instance score, softly pooled over the bag: the recommended method for embeddings, with no tuning.

    A bag's score is b + (1/r) log mean exp(r w.x), as in mi-Net (Wang et al. 2018). Near r = 0 that is the mean of its
    instances' scores, and for a large r their maximum. Six pairs of r and a penalty on w are trained on each inner
    fold, in the same passes over the bags. Each setting is calibrated on the held-out bags, and weighted by their
    likelihood. It cannot find witnesses that are not linearly separable from the other instances.

    `y` may have more than two classes, or one column per label with 1, 0 or NaN for missing. The outputs are then those
    of `OneVsRest` or `BinaryRelevance`.

    Parameters
    ----------
    cv : int, default=5
        The number of inner folds. With 1, the settings are calibrated on training scores, and are overconfident.
    random_state : int or None, default=0
        The seed of the inner folds, the batch order and the bootstrap.
    class_weight : "balanced", dict or None, default=None
        A weight for each label, which multiplies its bags' terms in the calibration. Training balances the classes.
    pos_label : label or None, default=None
        The label of the bags with witnesses. None infers it, such as "active" over "inactive", or takes the label
        that sorts last.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weights of the instance score, for the unscaled features.
    weights_ : dict
        The weight of each setting, by its sharpness r and its penalty. They sum to 1.
    pool_
        The fitted function of bags.
    instance_threshold_ : float
        The instance score with the fewest expected errors.
    witness_rate_, witness_rate_interval_
        The estimated fraction of witnesses in positive training bags, with a 95 % interval, as in `SVRSVMPlus`.
    held_out_scores_, held_out_auc_
        The out-of-fold log-odds of the training bags, signed as `decision_function`, and their AUC. That is slightly
        optimistic, since the same scores weight the settings. They are absent if no bag was held out.
    estimators_, joint_
        With several classes or labels: a fitted model for each, which has the attributes above; and the `OneVsRest` or
        `BinaryRelevance` that combines them. All are trained in the same passes.
    classes_, pos_label_
        The labels, sorted, and for two classes that of the bags with witnesses.

    Examples
    --------
    >>> import mil
    >>> bags = [[[k / 10], [5 + k / 10 if k % 2 else 1]] for k in range(12)]  # odd bags have a witness near 5
    >>> model = mil.SoftPoolClassifier().fit(bags, ["inactive", "active"] * 6)
    >>> model.predict([[[0.3], [5.4]], [[0.3], [0.8]]]).tolist()
    ['active', 'inactive']
    >>> model.predict_instances([[[0.3], [5.4]]])[0].tolist()
    ['inactive', 'active']
    """

    search_shortcuts: ClassVar[bool] = True
    native_targets = ("binary", "multiclass", "multilabel")
    joint_: Any = None

    def __init__(
        self, *, cv: int = 5, random_state: int | None = 0, class_weight: Any = None, pos_label: Any = None
    ) -> None:
        super().__init__(cv=cv, random_state=random_state)
        self.class_weight = class_weight
        self.pos_label = pos_label

    def for_target(self, kind: str) -> Any:
        """Return this method for "continuous" or "survival", and otherwise None."""
        return convert_to_class(self, {"continuous": SoftPoolRegressor, "survival": SoftPoolSurvival}.get(kind))

    def memory_needed(self, bags: Bags) -> float:
        return super().memory_needed(bags) + 12_000.0 * len(bags)  # threshold counts and bootstrap samples

    def decision_function(self, bags: Any) -> np.ndarray:
        """Return the log-odds of `classes_[1]`. With more classes, return each one's margin over the best other."""
        return self._dispatch("decision_function", bags)

    def predict(self, bags: Any) -> np.ndarray:
        """Return one label per bag."""
        return self._dispatch("predict", bags)

    def predict_proba(self, bags: Any) -> np.ndarray:
        """Return probabilities, with one row per bag and one column for each of `classes_`."""
        return self._dispatch("predict_proba", bags)

    def instance_scores(self, bags: Any) -> list[np.ndarray]:
        """Return one array per bag, high for witnesses: with more than two classes, those of its predicted class."""
        return self._dispatch("instance_scores", bags)

    @available_if(lambda model: hasattr(model.joint_, "class_instance_scores"))
    def class_instance_scores(self, bags: Any) -> list[np.ndarray]:
        """With more than two classes, return one array per bag, of shape (instances, classes)."""
        return self._dispatch("class_instance_scores", bags)

    def predict_instances(self, bags: Any) -> list[np.ndarray]:
        """Return instance labels that are consistent with the bag's. With more than two classes, 1 marks a witness."""
        if self.joint_ is not None:
            return self._dispatch("predict_instances", bags)
        bags = self._check_bags(bags)
        flags = flag_witnesses(bags, self._instance_scores(bags), self.instance_threshold_, self._decision(bags) > 0)
        return bags.split(self._label_instances(flags))

    def _dispatch(self, method: str, bags: Any) -> Any:
        if self.joint_ is None:
            return getattr(super(), method)(bags)
        return getattr(self.joint_, method)(self._apply_fitted_names(self._check_bags(bags)))

    def _make_training(self, bags: Bags, y: Any, sample_weight: Any, groups: Any = None) -> Training:
        """With more than two classes, drop the bags of weight 0 first, so that they may remove a whole class."""
        weights = check_sample_weight(sample_weight, len(bags))
        if weights.all() or infer_objective(y, len(bags), self.native_targets) is not MULTICLASS:
            return super()._make_training(bags, y, sample_weight, groups)
        used = weights > 0
        if len(classes := np.unique(np.ravel(y)[used])) < 3:
            raise InputError(f"The weights leave only the classes {classes.tolist()}. Remove the other classes' bags.")
        groups = None if groups is None else np.asarray(check_per_bag("groups", groups, len(bags)))[used]
        return super()._make_training(bags.take(used).detach(), np.ravel(y)[used], weights[used], groups)

    def _fit_folded(self, data: Training) -> TrainingScores:
        self._clear_fitted_attributes()  # another target type sets other attributes
        self.converged_ = True
        if data.objective is not BINARY:
            return self._fit_outputs(data)
        scores = super()._fit_folded(data)
        self._warn_if_constant(scores.fitted)
        return scores

    def _set_pool(self, data: Training, fit: SoftPoolFit) -> TrainingScores:
        held_out = np.asarray(fit.scores.held_out_instances)
        fitted = np.asarray(fit.scores.fitted_instances)
        self.instance_threshold_, sampling_error = find_witness_threshold(
            data.bags, held_out, fitted, data.positive, data.weights, self.random_state
        )
        flags = flag_witnesses(data.bags, fitted, self.instance_threshold_, fit.scores.fitted > 0)
        self.witness_rate_, self.witness_rate_interval_ = estimate_witness_rate(data, held_out, flags, sampling_error)
        return super()._set_pool(data, fit)

    def _fit_outputs(self, data: Training) -> TrainingScores:
        """Train all classes or labels in the same passes, and combine them as binary models."""
        targets = MULTICLASS.binarize(data.y) if data.objective is MULTICLASS else data.y
        self._check_memory(estimate_soft_pool_bytes(data.bags, self.cv, targets.shape[1]))
        class_weight = None if data.objective is MULTICLASS else self.class_weight  # else part of data.weights
        weights = np.zeros(targets.shape)
        for output, column in enumerate(targets.T):
            known = ~np.isnan(column)
            weights[known, output] = check_weights(data.weights[known], class_weight, np.arange(2), column[known])
        fits = fit_pools(replace(data, y=targets == 1, weights=weights, objective=MULTILABEL), self.random_state)

        self.estimators_ = []
        for fit, column, column_weights in zip(fits, targets.T, weights.T, strict=True):
            known = column_weights > 0
            binary = replace(data, y=column == 1, weights=column_weights, objective=BINARY, labels=np.arange(2))
            binary = binary.select(known)
            estimator = clone(self).set_params(class_weight=None, pos_label=None)
            scores = estimator._set_pool(binary, replace(fit, scores=_select_scores(fit.scores, data.bags, known)))
            estimator._record_scores(binary, scores)
            self.estimators_.append(estimator)

        held_out = np.column_stack([fit.scores.held_out for fit in fits])
        template = clone(self.estimators_[0])
        if data.objective is MULTICLASS:
            self.joint_ = OneVsRest(template)._assemble(self.estimators_, data, True, held_out)
            self.witness_rate_ = self.joint_.witness_rate_
        else:
            self.joint_ = BinaryRelevance(template)._assemble(self.estimators_, data, True)
        if data.has_held_out:
            self.held_out_auc_ = self.joint_.held_out_auc_
            tests = MULTILABEL.compute_rank_tests(targets, held_out, data.groups)
            at_chance = [str(output + 1) for output, test in tests.items() if test.is_at_chance]
            if data.objective is MULTILABEL and at_chance:
                self._warn_at_chance(f" for label {', '.join(at_chance)} of {len(fits)}")
            elif len(at_chance) > 1:  # one class may lack witnesses
                self._warn_at_chance(" for more than one class")
        fitted = np.column_stack([fit.scores.fitted for fit in fits])
        return TrainingScores(self.joint_._combine_scores(held_out), self.joint_._combine_scores(fitted))


def _select_scores(scores: TrainingScores, bags: Bags, mask: np.ndarray) -> TrainingScores:
    instances = slice(None) if mask.all() else bags.repeat_per_instance(mask)
    held_out_instances = np.asarray(scores.held_out_instances)[instances]
    fitted_instances = np.asarray(scores.fitted_instances)[instances]
    return TrainingScores(scores.held_out[mask], scores.fitted[mask], held_out_instances, fitted_instances)


class SoftPoolRegressor(_BaseSoftPool, BagRegressor):
    """A linear instance score, softly pooled over the bag, for regression. See `SoftPoolClassifier`.

    Its loss is the squared error. The held-out bags determine whether the target follows the mean or the maximum of a
    bag's scores, as a molecule's activity follows its key conformer. If it follows the minimum, negate it.

    Parameters
    ----------
    cv : int, default=5
        The number of inner folds. With 1, the settings are calibrated and weighted on training scores.
    random_state : int or None, default=0
        The seed of the inner folds and the batch order.

    Attributes
    ----------
    coef_, weights_, pool_
        The weights of the instance score; each setting's weight, by sharpness and penalty; and the fitted function.
    held_out_scores_ : ndarray
        The out-of-fold predictions of the training bags.

    Examples
    --------
    >>> import mil
    >>> bags = [[[k], [-(k * 7 % 10)]] for k in range(20)]  # the target is the larger of the two
    >>> mil.SoftPoolRegressor().fit(bags, range(20)).predict([[[-3], [12]]]).round().tolist()
    [12.0]
    """


class SoftPoolSurvival(_BaseSoftPool, BagSurvival):
    """A linear instance score, softly pooled over the bag, for survival. See `SoftPoolClassifier`.

    Its loss is Cox's partial likelihood, with Efron's rule for ties. A bag's risk is its log hazard relative to the
    mean training bag.

    Parameters
    ----------
    cv : int, default=5
        The number of inner folds. With 1, the settings are calibrated and weighted on training scores.
    random_state : int or None, default=0
        The seed of the inner folds and the batch order.

    Attributes
    ----------
    coef_, weights_, pool_
        The weights of the instance score; each setting's weight, by sharpness and penalty; and the fitted function.
    held_out_scores_ : ndarray
        The out-of-fold risks of the training bags.

    Examples
    --------
    >>> import mil
    >>> bags = [[[k], [0]] for k in range(12)]
    >>> y = [(24 - 2 * k, k % 3 > 0) for k in range(12)]  # months, and whether the patient died then
    >>> mil.SoftPoolSurvival().fit(bags, y).score(bags, y)
    1.0
    """
