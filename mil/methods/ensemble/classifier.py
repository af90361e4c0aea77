"""`auto` for two classes."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.metaestimators import available_if

from mil.bags import Bags
from mil.base import Training, convert_to_class
from mil.exceptions import InputError
from mil.methods.base import InstanceClassifier, budget
from mil.methods.base.approximation import ROUTE
from mil.methods.base.baselines import refine_witness_estimate
from mil.methods.base.held_out import HeldOutClassifier, TrainingScores
from mil.methods.base.kernel_machine import CACHE_SIZE
from mil.methods.base.witnesses import flag_witnesses
from mil.methods.ensemble._instances import InstanceBlend, compute_blend_weights, compute_information_gain, select_view
from mil.methods.ensemble._members import (
    AUXILIARY_MEMBERS,
    create_default_members,
    find_omitted_defaults,
    includes_defaults,
    is_rejected_view,
    resolve_members,
)
from mil.methods.ensemble._stacking import BaseStacking
from mil.methods.ensemble.calibrated import CalibratedClassifier
from mil.methods.ensemble.outcomes import BagEnsembleRegressor, BagEnsembleSurvival
from mil.methods.svrsvm.svrsvm_plus import SVRSVMPlus
from mil.utils.cache import CacheSlot
from mil.utils.parameters import COUNT, POSITIVE, SEED, Rule

_WITNESS_ATTRIBUTES = ("witness_rate_", "witness_rate_interval_", "may_miss_witnesses_")

_SCORES: CacheSlot[tuple[Any, tuple[np.ndarray, np.ndarray]]] = CacheSlot("ensemble scores", latest_only=True)


def _has_instance_scores(ensemble: BagEnsemble) -> bool:
    if ensemble.__sklearn_is_fitted__():
        return bool(ensemble.instance_members_)
    return any(isinstance(member, InstanceClassifier) for member in ensemble._create_members().values())


class BagEnsemble(BaseStacking, HeldOutClassifier, InstanceClassifier):
    """The recommended method when only accuracy matters: several classifiers, stacked on held-out bags.

    All members use the same inner folds, and a logistic regression on their out-of-fold log-odds weights them. The
    default members depend on the training bags:

    - All bags get "softpool" and "linear probe".
    - Bags of up to 100 instances on average get "SVR-SVM+", "MInD", "miGraph", "trees on pooled" and "trees on
      instances". Larger bags get "boosted pool" instead.
    - Bags with baselines of their own also get "centered boosted pool" and "centered softpool", which compare each
      instance with its bag's median.

    A soft pool is skipped if the members before it clearly prefer the other view, centered or not. The linear probe
    and the uncentered boosted pool are dropped if they are at chance.

    Instance scores blend those of the best members of the better view and, if the scores within a bag are correlated,
    the bag's probability. Instance labels are consistent with the bag's label.

    Parameters
    ----------
    members : list or None, default=None
        None means `["default"]`. An entry is a classifier over bags, or a pair of a name and a classifier; "default",
        for the default members; or one of the names above. A classifier without held-out scores is wrapped in a
        `CalibratedClassifier`. Its parameters are available as `name__C`. A member that has the default `route`, `cv`
        or `random_state` gets the ensemble's.
    route : {"auto", "exact", "linear"}, default="auto"
        "exact" takes time quadratic in the number of instances, and keeps the members for small bags at any bag size.
        On "linear", SVR-SVM+ uses its linear route, and the kernels and forests use a sample of each bag; the kernels
        are omitted above 1,500 bags. "auto" selects it above 15,000 instances, and for SVR-SVM+ above 5,000.
    cv : int, default=5
        The number of inner folds. With 1, the last step is fitted on training scores, as in the paper.
    random_state : int or None, default=0
        The seed of the inner folds, the trees and the bootstrap.
    class_weight : "balanced", dict or None, default=None
        A weight for each label, which multiplies the loss terms of its bags.
    pos_label : label or None, default=None
        The label of the bags with witnesses. None infers it, such as "active" over "inactive", or takes the label
        that sorts last.
    cache_size : float, default=1024.0
        MB for the kernel rows and distances of the default members.

    Attributes
    ----------
    named_members_ : dict
        The fitted members by name. Their class 1 is `pos_label`, and 0 the other.
    weights_ : dict
        The members' weights by name. They sum to 1.
    calibration_
        The map from the members' weighted mean to the ensemble's log-odds.
    instance_members_ : list
        The names of the members in the instance scores. The first gives the witness rate. If the list is empty, the
        ensemble does not score instances.
    witness_model_, members_
        The first member that scores instances, such as SVR-SVM+; and a list of all the others.
    route_ : {"exact", "linear"}
        The route of the fit.
    witness_rate_, witness_rate_interval_
        The estimated fraction of witnesses in positive training bags, and its 95 % interval. The estimate is None if
        the interval spans more than a factor of 8 or more than 0.5, since the data then do not determine the rate.
    held_out_scores_, held_out_auc_
        The out-of-fold log-odds of the training bags, signed as `decision_function`, and their AUC. That is slightly
        optimistic, since the same scores determine the weights. They are absent if no bag was held out.
    classes_, pos_label_
        The two labels, sorted, and that of the bags with witnesses.

    Examples
    --------
    >>> import mil
    >>> bags = [[[k / 10], [5 + k / 10 if k % 2 else 1]] for k in range(12)]  # odd bags have a witness near 5
    >>> model = mil.BagEnsemble().fit(bags, ["inactive", "active"] * 6)
    >>> model.predict([[[0.3], [5.4]], [[0.3], [0.8]]]).tolist()
    ['active', 'inactive']
    >>> model.predict_proba([[[0.3], [5.4]]]).round().tolist()  # columns as in classes_
    [[1.0, 0.0]]
    >>> model = mil.BagEnsemble(members=["SVR-SVM+", ("mine", mil.PooledClassifier())]).fit(bags, [0, 1] * 6)
    >>> list(model.weights_)
    ['SVR-SVM+', 'mine']
    """

    _rules: ClassVar[dict[str, Rule]] = {"route": ROUTE, "cv": COUNT, "random_state": SEED, "cache_size": POSITIVE}
    _inherited_defaults: ClassVar[dict[str, Any]] = {"route": "auto", "cv": 5, "random_state": 0}
    search_shortcuts: ClassVar[bool] = True

    def __init__(
        self,
        *,
        members: Sequence[Any] | None = None,
        route: str = "auto",
        cv: int = 5,
        random_state: int | None = 0,
        class_weight: Any = None,
        pos_label: Any = None,
        cache_size: float = CACHE_SIZE,
    ) -> None:
        self.members = members
        self.route = route
        self.cv = cv
        self.random_state = random_state
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.cache_size = cache_size

    @property
    def witness_model_(self) -> Any:
        members = (member for member in self.named_members_.values() if isinstance(member, InstanceClassifier))
        return next(members) if self.instance_members_ else None

    @property
    def members_(self) -> list[HeldOutClassifier]:
        return [member for member in self.named_members_.values() if member is not self.witness_model_]

    def for_target(self, kind: str) -> Any:
        """Return this method for "continuous" or "survival", with the members that support it; otherwise None."""
        return convert_to_class(self, {"continuous": BagEnsembleRegressor, "survival": BagEnsembleSurvival}.get(kind))

    @available_if(_has_instance_scores)
    def instance_scores(self, bags: Any) -> list[np.ndarray]:
        """Return one array per bag. A score above `instance_threshold_` marks a witness."""
        return super().instance_scores(bags)

    @available_if(_has_instance_scores)
    def predict_instances(self, bags: Any) -> list[np.ndarray]:
        """Return one array of labels per bag, consistent with the bag's label."""
        bags = self._check_bags(bags)
        log_odds, scores = self._get_scores(bags)
        return bags.split(self._label_instances(flag_witnesses(bags, scores, self.instance_threshold_, log_odds > 0)))

    def _resolve_members(self) -> dict[str, Any]:
        members = resolve_members(self.members, create_default_members(self.cache_size))
        for name, member in members.items():
            if not isinstance(member, HeldOutClassifier):
                members[name] = CalibratedClassifier(member, feature_transform="none")
        return members

    def _select_members(self, bags: Bags) -> dict[str, Any]:
        members = self._create_members()
        omitted = find_omitted_defaults(bags, self.route) if includes_defaults(self.members) else set()
        members = {
            name: member for name, member in members.items() if name not in omitted and member.is_affordable(bags)
        }
        if not members:
            raise InputError(f"{len(bags):,} bags are too many for a kernel between bags. Add other members.")
        is_large = bags.n_instances > budget.ENSEMBLE_SHORTLIST_THRESHOLD
        for member in members.values():
            if isinstance(member, SVRSVMPlus) and member.route == "auto" and is_large:
                member.route = "linear"
        return members

    def _fit_folded(self, data: Training) -> TrainingScores:
        data = data.with_bags(data.bags.detach())  # so that the members' caches are freed after the fit
        scores, by_member = self._fit_stack(data)
        self._fit_instance_blend(data, by_member, scores.fitted)
        return scores

    def _fit_members(self, data: Training) -> dict[str, TrainingScores]:
        """A member with `feature_transform=None` gets the transform of a preceding SVR-SVM+."""
        y = data.positive.astype(int)
        shared_rng = np.random.default_rng(self.random_state)
        has_defaults = includes_defaults(self.members)
        transform = None
        scores: dict[str, TrainingScores] = {}
        for name, member in list(self.named_members_.items()):
            if has_defaults and is_rejected_view(name, data, scores):
                del self.named_members_[name]
                continue
            if getattr(member, "feature_transform", "none") is None:
                member.set_params(feature_transform=transform)
            rng = shared_rng if member.random_state == self.random_state else None
            scores[name] = member.cross_fit(data.bags, y, data.weights, data.groups, folds=data.folds, rng=rng)
            if isinstance(member, SVRSVMPlus):
                transform = member.transform_
        for name in scores.keys() & AUXILIARY_MEMBERS if has_defaults else ():
            if data.objective.is_at_chance(data.y, scores[name].held_out, data.groups):
                del self.named_members_[name], scores[name]
        return scores

    def _fit_combination(self, data: Training, held_out: np.ndarray) -> None:
        self.calibration_ = self._fit_weights(data, held_out)

    def _combine(self, scores: dict[str, np.ndarray]) -> np.ndarray:
        mean = np.average(list(scores.values()), axis=0, weights=[self.weights_[name] for name in scores])
        return self.calibration_(mean[:, None])

    def _fit_instance_blend(self, data: Training, scores: dict[str, TrainingScores], log_odds: np.ndarray) -> None:
        """The blend ranks the instances, and its primary member determines how many are witnesses."""
        self.instance_members_: list[str] = []
        self.instance_blend_: InstanceBlend | None = None
        for attribute in _WITNESS_ATTRIBUTES:
            self.__dict__.pop(attribute, None)
        names = [name for name in scores if scores[name].held_out_instances is not None]
        if not names:
            return
        members = self.named_members_
        gains = {name: compute_information_gain(data, scores[name].held_out) for name in names}
        gains = select_view(
            gains, {name for name in names if getattr(members[name], "center_bags", False)}, len(data.bags)
        )
        # A member with an interval estimates the rate. The others only count the instances above their threshold.
        primary = max(gains, key=lambda name: (hasattr(members[name], "witness_rate_interval_"), gains[name]))
        weights = {primary: 0.0} | compute_blend_weights(gains)
        self.instance_members_ = list(weights)
        for attribute in _WITNESS_ATTRIBUTES:
            if hasattr(members[primary], attribute):
                setattr(self, attribute, getattr(members[primary], attribute))
        held_out = [np.asarray(scores[name].held_out_instances) for name in weights]
        threshold = members[primary].instance_threshold_
        rate, interval = getattr(self, "witness_rate_", None), getattr(self, "witness_rate_interval_", None)
        if rate is not None and interval is not None:
            threshold, rate, interval = refine_witness_estimate(data, held_out[0], threshold, rate, interval)
            self.witness_rate_, self.witness_rate_interval_ = rate, interval  # type: ignore[assignment]
        self.instance_blend_ = InstanceBlend.fit(data, held_out, np.array(list(weights.values())))
        fitted = [np.asarray(scores[name].fitted_instances)[data.in_positive_bag] for name in weights]
        blend = self.instance_blend_(data.positive_bags, fitted, log_odds[data.positive])
        self.instance_threshold_ = float(np.quantile(blend, np.mean(fitted[0] <= threshold), method="midpoint"))

    def _decision(self, bags: Bags) -> np.ndarray:
        return self._get_scores(bags)[0].copy()

    def _instance_scores(self, bags: Bags) -> np.ndarray:
        return self._get_scores(bags)[1].copy()

    def _get_scores(self, bags: Bags) -> tuple[np.ndarray, np.ndarray]:
        """Return the bags' log-odds and the instance scores, which are cached."""

        def compute_scores() -> tuple[np.ndarray, np.ndarray]:
            # All members score a batch before the next is read, so that its files stay in the page cache.
            log_odds, scores = zip(*map(self._score_batch, budget.iter_batches(bags)), strict=True)
            return np.concatenate(log_odds), np.concatenate(scores)

        return bags.get_cached(_SCORES, self.calibration_, compute_scores)

    def _score_batch(self, bags: Bags) -> tuple[np.ndarray, np.ndarray]:
        bags = self._apply_fitted_names(bags)
        members = self.named_members_
        active = [name for name, weight in self.weights_.items() if weight > 0]
        log_odds = self._combine({name: members[name].decision_function(bags) for name in active})
        scores = [np.concatenate(members[name].instance_scores(bags)) for name in self.instance_members_]
        if self.instance_blend_ is not None:
            return log_odds, self.instance_blend_(bags, scores, log_odds)
        return log_odds, scores[0] if scores else np.empty(0)
