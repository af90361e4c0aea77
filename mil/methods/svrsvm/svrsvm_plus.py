"""SVR-SVM with a bag classifier that is fitted on out-of-fold ratios."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mil.bags import Bags
from mil.base import Training
from mil.kernels import Kernel
from mil.methods.base import InstanceClassifier, resolve_gamma
from mil.methods.base.approximation import ROUTE, select_route
from mil.methods.base.budget import iter_batches
from mil.methods.base.held_out import HeldOutClassifier, TrainingScores
from mil.methods.base.kernel_machine import CACHE_SIZE, estimate_cache_bytes
from mil.methods.base.parameter_checks import GAMMA
from mil.methods.base.rate_interval import estimate_witness_rate
from mil.methods.base.sampling import transform_bags
from mil.methods.base.witnesses import find_witness_threshold, flag_witnesses
from mil.methods.svrsvm._bag_rule import BagRule
from mil.methods.svrsvm._fold_functions import evaluate_streamed
from mil.methods.svrsvm._fold_ratios import FoldRatios, extend_ratios, fit_fold_ratios
from mil.methods.svrsvm._shortlist import compute_squared_radius, estimate_shortlist_memory, select_shortlist
from mil.methods.svrsvm.svrsvm import warn_if_degenerate
from mil.theory import bag_bound
from mil.utils.cache import CacheSlot
from mil.utils.parameters import COUNT, FLAG, NON_NEGATIVE, POSITIVE, SEED, Rule, one_of, optional

WIDTHS = (0.25, 1.0, 4.0)  # gamma times the squared radius of a typical bag, from the widest kernel to the narrowest
MIN_LOSS_DIFFERENCE = 2.0  # smallest significant difference in held-out log-likelihood

_RATIOS: CacheSlot[tuple[Any, np.ndarray]] = CacheSlot("a model's ratios", latest_only=True)


@dataclass
class _Candidate:
    """A feature transform and a kernel width, with the loss of the bag classifier on their out-of-fold ratios."""

    transform: str
    width: float
    ratios: FoldRatios
    loss: float


class SVRSVMPlus(HeldOutClassifier, InstanceClassifier):
    """Our extension of `SVRSVM`: the same convex ratio estimator, without parameters to tune.

    The paper fits its bag classifier to the training ratios, which are much better separated than those of new bags.
    Here problem (4) is solved on each of `cv` folds. The out-of-fold ratios select the RBF width and the feature
    transform, and fit a logistic bag classifier and the instance threshold. The final ratio is the mean over the folds.

    Parameters
    ----------
    C : float, default=3.0
        The weight of the loss.
    epsilon : float, default=0.03
        The half-width of the insensitive zone of the loss. Values below 1/8 never make the optimum constant.
    gamma : float, str or None, default=None
        The RBF coefficient on the transformed features: a number or a rule such as "scale/4". None selects it.
    feature_transform : {"auto", "sqrt", "none"}, default="auto"
        "sqrt" takes the signed square root of each feature, which compresses heavy tails. "auto" does so unless the
        untransformed features have a significantly higher held-out likelihood.
    use_mean : bool, default=True
        Whether the bag classifier uses the mean ratio in addition to the maximum. Both weights are non-negative.
    consistent : bool, default=True
        Whether instance labels agree with the bag label: a predicted negative bag has no witness, and a predicted
        positive bag has at least its top-scoring instance.
    route : {"auto", "exact", "linear"}, default="auto"
        "exact" takes quadratic time in the number of instances. "linear" solves the problem on a shortlist of each
        bag's instances, and then scores all of them. "auto" uses "linear" above 15,000 instances.
    cv : int, default=5
        The number of inner folds. With 1, the bag classifier is fitted to training ratios, as in the paper.
    random_state : int or None, default=0
        The seed of the inner folds, the bootstrap and the landmarks.
    tol : float, default=0.001
        The optimality violation at which SMO stops.
    class_weight : "balanced", dict or None, default=None
        Class weights, which multiply the loss terms of each bag.
    pos_label : label or None, default=None
        The label of the bags that contain witnesses. None infers it from the label names, or takes the last sorted.
    cache_size : float, default=1024.0
        The kernel cache size in MB.

    Attributes
    ----------
    route_ : {"exact", "linear"}
        The selected route.
    transform_, ratio_
        The selected transform, and the fitted f on the transformed features.
    bag_rule_, instance_threshold_
        The bag classifier, and the ratio above which an instance is a witness.
    witness_rate_, witness_rate_interval_
        The estimated fraction of witnesses in positive training bags, with a 95 % interval. Both account for witnesses
        below the threshold, and the interval is wide if the classes overlap.
    may_miss_witnesses_ : bool
        Whether an even sample with the length of a bag's shortlist has fewer than one expected witness.
    held_out_scores_, held_out_auc_
        The out-of-fold log-odds of the training bags, with the sign of `decision_function`, and their AUC. It is
        slightly optimistic, since model selection uses the same scores. Absent if no bag was held out.
    classes_, pos_label_
        The sorted class labels, and the label of the bags that contain witnesses.

    Examples
    --------
    >>> import mil
    >>> bags = [[[k / 10], [5 + k / 10 if k % 2 else 1]] for k in range(12)]  # odd bags have a witness near 5
    >>> model = mil.SVRSVMPlus().fit(bags, ["inactive", "active"] * 6)
    >>> model.predict([[[0.3], [5.4]], [[0.3], [0.8]]]).tolist()
    ['active', 'inactive']
    >>> model.predict_instances([[[0.3], [5.4]]])[0].tolist()
    ['inactive', 'active']
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "C": POSITIVE,
        "epsilon": NON_NEGATIVE,
        "gamma": optional(GAMMA),
        "feature_transform": one_of("auto", "sqrt", "none"),
        "use_mean": FLAG,
        "consistent": FLAG,
        "route": ROUTE,
        "cv": COUNT,
        "random_state": SEED,
        "tol": POSITIVE,
        "cache_size": POSITIVE,
    }
    search_shortcuts: ClassVar[bool] = True

    def __init__(
        self,
        *,
        C: float = 3.0,
        epsilon: float = 0.03,
        gamma: float | str | None = None,
        feature_transform: str = "auto",
        use_mean: bool = True,
        consistent: bool = True,
        route: str = "auto",
        cv: int = 5,
        random_state: int | None = 0,
        tol: float = 1e-3,
        class_weight: Any = None,
        pos_label: Any = None,
        cache_size: float = CACHE_SIZE,
    ) -> None:
        self.C = C
        self.epsilon = epsilon
        self.gamma = gamma
        self.feature_transform = feature_transform
        self.use_mean = use_mean
        self.consistent = consistent
        self.route = route
        self.cv = cv
        self.random_state = random_state
        self.tol = tol
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.cache_size = cache_size

    def memory_needed(self, bags: Bags) -> float:
        if select_route(self.route, bags) == "exact":
            return 6.0 * bags.nbytes + estimate_cache_bytes(bags, self.cache_size)
        # Per instance: two ratios and their copies. Per bag: the counts above each threshold, and the resamples.
        classifier_bytes = 32.0 * bags.n_instances + 12_000.0 * len(bags)
        return max(estimate_shortlist_memory(bags, self.cv, self.cache_size), classifier_bytes)

    def predict_instances(self, bags: Any) -> list[np.ndarray]:
        """Predict one array of labels per bag. By default, they are consistent with the bag's label."""
        bags = self._check_bags(bags)
        return bags.split(self._label_instances(self._find_witnesses(bags, self._instance_scores(bags))))

    def _fit_folded(self, data: Training) -> TrainingScores:
        best, solved_sizes = self._select_candidate(data)
        ratios = best.ratios
        if self.route_ == "linear":
            ratios = extend_ratios(ratios, data, best.transform)
        self.transform_ = best.transform
        self.ratio_ = ratios.mean
        self.bag_rule_ = BagRule.fit(data, ratios.held_out, self.use_mean, use_tail=self.route_ == "linear")
        self._fit_witnesses(data, ratios, solved_sizes.max())

        if not ratios.converged:
            self._warn_unconverged("increase tol, decrease C, or scale the features.")
        if not warn_if_degenerate(self.epsilon, bag_bound(solved_sizes), solved_sizes):
            self._warn_if_constant(ratios.fitted)
        held_out = self.bag_rule_(data.bags, ratios.held_out)
        fitted = self.bag_rule_(data.bags, ratios.fitted)
        return TrainingScores(held_out, fitted, ratios.held_out, ratios.fitted)

    def _select_candidate(self, data: Training) -> tuple[_Candidate, np.ndarray]:
        """Select the transform and the width. Also return the sizes of the positive bags in the solved problem."""
        transform = "none" if self.feature_transform == "none" else "sqrt"
        widths: tuple[float, ...] = WIDTHS
        if self.route_ == "linear":
            data = select_shortlist(data, transform, self.random_state)
            widths = WIDTHS[:-1]
        if self.gamma is not None:
            widths = WIDTHS[:1]
        best = self._select_width(data, transform, widths)
        if self.feature_transform == "auto":
            untransformed = self._select_width(data, "none", (best.width,))
            if untransformed.loss < best.loss - MIN_LOSS_DIFFERENCE:
                best = untransformed
        return best, data.positive_bags.sizes

    def _select_width(self, data: Training, transform: str, widths: tuple[float, ...]) -> _Candidate:
        """Try narrower kernels, which take longer to solve, until the loss increases significantly."""
        data = data.with_bags(transform_bags(data.bags, transform).detach())
        best = self._fit_candidate(data, transform, widths[0])
        for width in widths[1:]:
            candidate = self._fit_candidate(data, transform, width)
            if candidate.loss > best.loss + MIN_LOSS_DIFFERENCE:
                break
            if candidate.loss < best.loss:
                best = candidate
        return best

    def _fit_candidate(self, data: Training, transform: str, width: float) -> _Candidate:
        bags = data.bags
        gamma = width / compute_squared_radius(bags) if self.gamma is None else resolve_gamma(self.gamma, bags)
        ratios = fit_fold_ratios(data, Kernel("rbf", gamma), self.C, self.epsilon, self.tol, self.cache_size)
        rule = BagRule.fit(data, ratios.held_out, self.use_mean)
        return _Candidate(transform, width, ratios, rule.logistic.loss)

    def _fit_witnesses(self, data: Training, ratios: FoldRatios, solved_length: int) -> None:
        """Set the instance threshold and the witness rate. `solved_length` is the maximum shortlist length."""
        self.instance_threshold_, spread = find_witness_threshold(
            data.bags, ratios.held_out, ratios.fitted, data.positive, data.weights, self.random_state
        )
        flags = self._find_witnesses(data.bags, ratios.fitted)
        self.witness_rate_, self.witness_rate_interval_ = estimate_witness_rate(data, ratios.held_out, flags, spread)
        is_subsampled = solved_length < data.positive_bags.sizes.max()
        highest_rate = self.witness_rate_interval_[1]
        self.may_miss_witnesses_ = bool(is_subsampled and solved_length * highest_rate < 1)

    def _instance_scores(self, bags: Bags) -> np.ndarray:
        return bags.get_cached(_RATIOS, self.ratio_, lambda: self._compute_ratios(bags)).copy()

    def _compute_ratios(self, bags: Bags) -> np.ndarray:
        if self.route_ == "linear":
            return evaluate_streamed(self.ratio_, bags, self.transform_)
        return np.concatenate([self.ratio_(transform_bags(batch, self.transform_)) for batch in iter_batches(bags)])

    def _aggregate_scores(self, bags: Bags, instance_scores: np.ndarray) -> np.ndarray:
        return self.bag_rule_(bags, instance_scores)

    def _find_witnesses(self, bags: Bags, ratios: np.ndarray) -> np.ndarray:
        if not self.consistent:
            return ratios > self.instance_threshold_
        return flag_witnesses(bags, ratios, self.instance_threshold_, self.bag_rule_(bags, ratios) > 0)
