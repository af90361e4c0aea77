"""`boosted_pool`: gradient-boosted trees on instances, trained through a soft pool."""

from typing import Any, ClassVar

import numpy as np

from mil.bags import Bags
from mil.base import Training
from mil.methods.base import InstanceClassifier, budget
from mil.methods.base.baselines import get_centered_bags, refine_witness_estimate
from mil.methods.base.components import estimate_sample_bytes
from mil.methods.base.held_out import HeldOutClassifier, TrainingScores
from mil.methods.base.rate_interval import estimate_witness_rate
from mil.methods.base.witnesses import find_witness_threshold, flag_witnesses
from mil.methods.calibration import fit_calibration
from mil.methods.trees._quantizer import Quantizer
from mil.solvers.pool_boosting import ObliviousTrees, fit_boosted_trees, sum_leaf_values
from mil.utils.cache import CacheSlot
from mil.utils.parameters import COUNT, FLAG, SEED, Rule

_SCORES: CacheSlot[tuple[Any, tuple[np.ndarray, np.ndarray]]] = CacheSlot("boosted pool scores", latest_only=True)


class BoostedPoolClassifier(HeldOutClassifier, InstanceClassifier):
    """Gradient-boosted trees that score instances, after MILBoost (Viola, Platt & Zhang 2005), with no tuning.

    A bag's score is the log mean exp of its instances' scores. Each inner fold has its own 150 oblivious trees, and
    the held-out bags calibrate their mean. Time is linear in the number of instances. Of more than 96 features, at most
    64 principal components are used, so `SoftPoolClassifier` is usually better on embeddings.

    Parameters
    ----------
    center_bags : bool, default=False
        Whether each instance is compared with its own bag: the trees get its difference from the bag's median, and that
        difference divided by the bag's spread. It removes the baseline of a patient or a camera, and also any signal
        that most instances of a bag share.
    cv : int, default=5
        The number of inner folds. With 1, the calibration uses training scores, and is overconfident.
    random_state : int or None, default=0
        The seed of the inner folds, the trees and the bootstrap.
    class_weight : "balanced", dict or None, default=None
        A weight for each label, which multiplies the loss terms of its bags.
    pos_label : label or None, default=None
        The label of the bags with witnesses. None infers it, such as "active" over "inactive", or takes the label
        that sorts last.

    Attributes
    ----------
    quantizer_, trees_, calibration_
        The map from instances to integer features, the trees of each fold, and the map from bag scores to log-odds.
    instance_threshold_ : float
        The score above which an instance is a witness.
    witness_rate_, witness_rate_interval_
        The estimated fraction of witnesses in positive training bags, or None if the data do not determine it; and its
        95 % interval.
    held_out_scores_, held_out_auc_
        The out-of-fold log-odds of the training bags, and their AUC. They are absent if no bag was held out.
    classes_, pos_label_
        The two labels, sorted, and that of the bags with witnesses.

    Examples
    --------
    >>> import mil
    >>> bags = [[[10 * k], [10 * k + 1], [10 * k + (9 if k % 2 else 2)]] for k in range(24)]  # each has a baseline
    >>> model = mil.BoostedPoolClassifier(center_bags=True).fit(bags, ["normal", "abnormal"] * 12)
    >>> model.predict_instances([[[500], [509], [501]]])[0].tolist()
    ['normal', 'abnormal', 'normal']
    """

    _rules: ClassVar[dict[str, Rule]] = {"center_bags": FLAG, "cv": COUNT, "random_state": SEED}
    search_shortcuts: ClassVar[bool] = True

    def __init__(
        self,
        *,
        center_bags: bool = False,
        cv: int = 5,
        random_state: int | None = 0,
        class_weight: Any = None,
        pos_label: Any = None,
    ) -> None:
        self.center_bags = center_bags
        self.cv = cv
        self.random_state = random_state
        self.class_weight = class_weight
        self.pos_label = pos_label

    @property
    def streams(self) -> bool:
        """True: large bags are read on demand, and only their codes are kept."""
        return True

    def memory_needed(self, bags: Bags) -> float:
        copies = 0.0 if bags.streamed else (2.0 + self.center_bags) * bags.nbytes
        code_count = min(bags.n_features, budget.get_boosted_feature_count(bags)) * (1 + self.center_bags)
        training = (2.0 * code_count + 48) * bags.n_instances
        return copies + max(estimate_sample_bytes(bags), training) + 12_000.0 * len(bags)

    def predict_instances(self, bags: Any) -> list[np.ndarray]:
        """Return one array of labels per bag, consistent with the bag's label."""
        bags = self._check_bags(bags)
        log_odds, scores = self._get_scores(bags)
        return bags.split(self._label_instances(flag_witnesses(bags, scores, self.instance_threshold_, log_odds > 0)))

    def _fit_folded(self, data: Training) -> TrainingScores:
        bags = get_centered_bags(data.bags) if self.center_bags else data.bags
        self.quantizer_ = Quantizer.fit(bags, self.center_bags)
        codes = self.quantizer_(bags)
        rng = np.random.default_rng(self.random_state)
        self.trees_: list[ObliviousTrees] = []
        held_out_instances, fitted_instances = np.zeros((2, bags.n_instances))
        pooled = np.empty((len(data.folds), len(bags)))
        for fold, (train, _) in enumerate(data.folds):
            weights = np.isin(np.arange(len(bags)), train) * data.weights / data.weights.mean()
            pool = self.quantizer_.feature_pool
            trees, scores = fit_boosted_trees(codes, bags.offsets, data.positive, weights, pool, rng)
            self.trees_.append(trees)
            np.copyto(held_out_instances, scores, where=data.instance_folds == fold)
            fitted_instances += scores / len(data.folds)
            pooled[fold] = _log_mean_exp(bags, scores)
            del scores  # before the next fold allocates its own
        del codes
        held_out = pooled[data.fold_indices, np.arange(len(bags)), None]
        self.calibration_ = fit_calibration(data.objective, held_out, data.y, data.weights)
        fitted = self.calibration_(pooled.mean(axis=0)[:, None])
        self._warn_if_constant(fitted)
        self._fit_witnesses(data, held_out_instances, fitted_instances, fitted > 0)
        return TrainingScores(self.calibration_(held_out), fitted, held_out_instances, fitted_instances)

    def _fit_witnesses(self, data: Training, held_out: np.ndarray, fitted: np.ndarray, predicted: np.ndarray) -> None:
        threshold, error = find_witness_threshold(
            data.bags, held_out, fitted, data.positive, data.weights, self.random_state
        )
        flags = flag_witnesses(data.bags, fitted, threshold, predicted)
        # The scores of trees are far from normal, so the binormal mixture gives only the interval.
        _, interval = estimate_witness_rate(data, held_out, flags, error)
        self.instance_threshold_, rate, self.witness_rate_interval_ = refine_witness_estimate(
            data, held_out, threshold, float(flags[data.in_positive_bag].mean()), interval
        )
        self.witness_rate_ = rate  # type: ignore[assignment]

    def _decision(self, bags: Bags) -> np.ndarray:
        return self._get_scores(bags)[0].copy()

    def _instance_scores(self, bags: Bags) -> np.ndarray:
        return self._get_scores(bags)[1].copy()

    def _get_scores(self, bags: Bags) -> tuple[np.ndarray, np.ndarray]:
        """Return the bags' log-odds and the instance scores, which are cached."""

        def compute_scores() -> tuple[np.ndarray, np.ndarray]:
            pooled, scores = zip(*map(self._score_batch, budget.iter_batches(bags)), strict=True)
            return self.calibration_(np.concatenate(pooled)[:, None]), np.concatenate(scores)

        return bags.get_cached(_SCORES, self.calibration_, compute_scores)

    def _score_batch(self, bags: Bags) -> tuple[np.ndarray, np.ndarray]:
        codes = self.quantizer_(get_centered_bags(bags) if self.quantizer_.has_bag_scale else bags)
        by_fold = [sum_leaf_values(codes, trees) for trees in self.trees_]
        return np.mean([_log_mean_exp(bags, scores) for scores in by_fold], axis=0), np.mean(by_fold, axis=0)


def _log_mean_exp(bags: Bags, scores: np.ndarray) -> np.ndarray:
    """The leaf values are bounded, so the exponentials cannot overflow."""
    return np.log(bags.sum(np.exp(scores)) / bags.sizes)
