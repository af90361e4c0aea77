"""Held-out scores and probabilities for any classifier over bags."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from mil.bags import Bags, supports_streaming
from mil.base import Training
from mil.methods.bag_level._bag_sets import BagSVM
from mil.methods.base import BagClassifier, budget
from mil.methods.base.approximation import select_route
from mil.methods.base.held_out import HeldOutClassifier, TrainingScores
from mil.methods.base.sampling import SAMPLING_RULES, count_sampled_instances, fit_sampling, score_samples
from mil.methods.base.wrapper import may_be_classifier
from mil.methods.calibration import fit_calibration
from mil.model_selection.grid_search import clone_with_params, compute_scores, iter_independent_fits
from mil.model_selection.parameter_grid import GridPoint, expand_grid
from mil.model_selection.seeding import set_missing_seeds
from mil.model_selection.splitters import Split
from mil.utils.parameters import Rule, optional


def _is_grid(value: Any) -> bool:
    if not isinstance(value, Mapping):
        return False
    return all(isinstance(values, list | tuple | np.ndarray) and len(values) > 0 for values in value.values())


class CalibratedClassifier(HeldOutClassifier):
    """Any classifier over bags, with its parameters selected and its scores calibrated on held-out bags.

    The classifier is fitted on each inner fold and on all bags, at each point of `grid`. A logistic model maps its
    held-out scores to log-odds, and the point with the highest likelihood is selected. It does not score instances.

    Parameters
    ----------
    estimator : classifier
        A scikit-learn classifier or pipeline over bags, which is cloned. Its scores are its `decision_function`, or
        else its probabilities or its labels. If its `fit` takes no `sample_weight`, weights apply only to the
        calibration.
    grid : dict or None, default=None
        Lists of candidate values for parameters of `estimator`.
    feature_transform : {"none", "sqrt"} or None, default=None
        "sqrt" takes each feature's signed square root. None means "none" or, in a `BagEnsemble`, SVR-SVM+'s choice.
    route : {"auto", "exact", "linear"}, default="auto"
        On "linear", which "auto" selects above 15,000 instances, a `BagClassifier` that cannot stream gets a sample of
        each bag. Any other classifier always gets whole bags.
    cv : int, default=5
        The number of inner folds.
    random_state : int or None, default=0
        The seed of the inner folds, and of the components of `estimator` that have none.
    class_weight : "balanced", dict or None, default=None
        A weight for each label, which multiplies the loss terms of its bags.
    pos_label : label or None, default=None
        The label of the bags with witnesses. None infers it, such as "active" over "inactive", or takes the label
        that sorts last.

    Attributes
    ----------
    estimator_, calibration_
        The classifier at the selected point, whose class 1 is `pos_label`; and the map from its score to log-odds.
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
    >>> model = mil.CalibratedClassifier(mil.MIKernelSVM(), {"C": [1, 10]}).fit(bags, [0, 1] * 6)
    >>> model.predict_proba([[[0.3], [5.4]]]).round().tolist()
    [[0.0, 1.0]]
    """

    _rules: ClassVar[dict[str, Rule]] = SAMPLING_RULES | {
        "estimator": Rule(may_be_classifier, "a scikit-learn classifier over bags"),
        "grid": optional(Rule(_is_grid, "a dict with a list of values for each parameter")),
    }
    search_shortcuts: ClassVar[bool] = True

    def __init__(
        self,
        estimator: Any,
        grid: Mapping[str, Sequence[Any]] | None = None,
        *,
        feature_transform: str | None = None,
        route: str = "auto",
        cv: int = 5,
        random_state: int | None = 0,
        class_weight: Any = None,
        pos_label: Any = None,
    ) -> None:
        self.estimator = estimator
        self.grid = grid
        self.feature_transform = feature_transform
        self.route = route
        self.cv = cv
        self.random_state = random_state
        self.class_weight = class_weight
        self.pos_label = pos_label

    @property
    def streams(self) -> bool:
        return super().streams and (isinstance(self.estimator, BagClassifier) or supports_streaming(self.estimator))

    def check_parameters(self) -> None:
        super().check_parameters()
        for point in expand_grid(self.grid or {}):
            model = clone_with_params(self.estimator, point)
            if isinstance(model, BagClassifier):
                model.check_parameters()

    def is_affordable(self, bags: Bags) -> bool:
        """Return False for a kernel between more than 1,500 bags on the linear route."""
        is_large = select_route(self.route, bags) == "linear" and len(bags) > budget.MAX_KERNEL_BAGS
        return not (is_large and isinstance(self.estimator, BagSVM))

    def memory_needed(self, bags: Bags) -> float:
        if (sample_length := self._get_sample_length(bags)) is not None:
            instance_count = count_sampled_instances(bags, sample_length)
            return 8.0 * instance_count * (instance_count + 4 * bags.n_features)  # distances, and copies of the sample
        if hasattr(self.estimator, "memory_needed"):
            return self.estimator.memory_needed(bags)
        return super().memory_needed(bags)

    def _get_sample_length(self, bags: Bags) -> int | None:
        loads_bags = isinstance(self.estimator, BagClassifier) and not self.estimator.streams
        return (
            budget.get_kernel_sample_length(bags) if loads_bags and select_route(self.route, bags) == "linear" else None
        )

    def _fit_folded(self, data: Training) -> TrainingScores:
        data = fit_sampling(self, data, self._get_sample_length(data.bags))
        points = expand_grid(self.grid or {})
        indices = np.arange(len(data.bags))
        folds = [*data.folds, (indices, indices)]
        held_out = np.empty((len(points), len(data.bags), 1))
        final_fits = {}
        for point, fold, model, scores in self._iter_fits(points, data, folds):
            if fold < len(data.folds):
                held_out[point, folds[fold][1], 0] = scores
            else:
                final_fits[point] = (model, scores[:, None])

        calibrations = [fit_calibration(data.objective, scores, data.y, data.weights) for scores in held_out]
        best = int(np.argmin([calibration.loss for calibration in calibrations]))
        self.estimator_, fitted = final_fits[best]
        self.calibration_ = calibrations[best]
        self.converged_ = getattr(self.estimator_, "converged_", True)
        return TrainingScores(self.calibration_(held_out[best]), self.calibration_(fitted))

    def _iter_fits(
        self, points: list[GridPoint], data: Training, folds: list[Split]
    ) -> Iterator[tuple[int, int, Any, np.ndarray]]:
        estimator = clone(self.estimator)
        if self.random_state is not None:
            set_missing_seeds(estimator, self.random_state)
        y = data.positive.astype(int)
        weights = None if (data.weights == 1).all() else data.weights
        if isinstance(estimator, BagClassifier) and estimator.search_shortcuts:
            return estimator.score_grid(points, data.bags, y, folds, data.groups, weights)
        return iter_independent_fits(estimator, points, data.bags, y, folds, groups=data.groups, sample_weight=weights)

    def _decision(self, bags: Bags) -> np.ndarray:
        scores = score_samples(self, bags, lambda sample: compute_scores(self.estimator_, sample))
        return self.calibration_(scores[:, None])
