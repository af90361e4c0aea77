"""One `Objective` per target type: validation, strata, loss, link function and chance test.

Estimators depend on the target only through this interface. `scores` has one row per bag, and one column per output
if there are several. `y` is the result of `encode_target`.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from mil.exceptions import InputError
from mil.model_selection.grid_search import compute_auc
from mil.model_selection.splitters import Split, count_smallest_class, derive_seed, make_inner_splits
from mil.model_selection.stratification import (
    compute_event_strata,
    compute_label_strata,
    compute_quantile_strata,
    count_units,
    split_strata,
)
from mil.solvers.concordance import compute_concordance
from mil.solvers.losses import Loss, cox_loss, logistic_loss, softmax_loss, squared_loss
from mil.utils.targets import check_classes, check_label_matrix, check_labels, check_numbers, check_survival

if TYPE_CHECKING:
    from torch import Tensor

# Selecting a kernel width or ensemble weights on held-out bags gains 1 to 1.5 standard errors on noise, rarely 3.
CHANCE_STANDARD_ERRORS = 3.0
MAX_CHANCE_AUC = 0.8  # without this cap, a small study could not pass the test whatever its signal


class RankTest(NamedTuple):
    """An AUC or a concordance, with its standard error under the null hypothesis."""

    statistic: float
    standard_error: float

    @property
    def critical_value(self) -> float:
        return 0.5 + CHANCE_STANDARD_ERRORS * self.standard_error

    @property
    def is_at_chance(self) -> bool:
        return bool(self.statistic < min(self.critical_value, MAX_CHANCE_AUC))


def _compute_auc_standard_error(positive: np.ndarray, groups: np.ndarray | None) -> float:
    units = np.arange(len(positive)) if groups is None else groups
    positive_count = len(np.unique(units[positive]))
    negative_count = len(np.unique(units[~positive]))
    return np.sqrt((positive_count + negative_count + 1) / (12 * positive_count * negative_count))  # Mann-Whitney


class Objective(ABC):
    """What an estimator needs to know about a target type."""

    kind: ClassVar[str]
    compute_loss: Loss
    couples_bags = False  # the loss compares bags with each other, and is invariant to a shift of all scores
    has_free_scale = False  # the loss is a negative log-likelihood only up to an unknown noise variance

    @abstractmethod
    def encode_target(self, y: Any, bag_count: int, pos_label: Any = None) -> tuple[np.ndarray, np.ndarray | None]:
        """Validate `y`. Return it as numbers, with the label of each class code if it holds classes."""

    def check_learnable(self, y: np.ndarray) -> None:  # noqa: B027
        """Raise InputError if `y` holds no information."""

    @abstractmethod
    def compute_strata(self, y: np.ndarray) -> np.ndarray:
        """Return one integer per bag, on which folds and batches are stratified."""

    def make_folds(self, y: np.ndarray, groups: np.ndarray | None, fold_count: int, seed: int) -> list[Split]:
        """Return at most `fold_count` inner folds, or none if no bag can be held out."""
        fold_count = min(fold_count, count_units(len(y), groups))
        return split_strata(self.compute_strata(y), groups, fold_count, derive_seed(seed, 1)) if fold_count > 1 else []

    def compute_standardization(self, y: np.ndarray, weights: np.ndarray | None = None) -> tuple[float, float]:
        """Return the offset and scale with which solvers fit `(y - offset) / scale`."""
        return 0.0, 1.0

    def balance_weights(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Rescale weights of shape (bags, outputs) so that the classes of each output have equal totals."""
        return weights

    def compute_batch_loss(self, scores: Tensor, y: Tensor, weights: Tensor) -> Tensor:
        """Return the mean loss of a batch as a differentiable tensor. This default evaluates `compute_loss`."""
        value, gradient = self.compute_loss(*(part.detach().cpu().double().numpy() for part in (scores, y, weights)))
        return (value + ((scores - scores.detach()) * scores.new_tensor(gradient)).sum()) / len(y)

    def apply_link(self, scores: np.ndarray) -> np.ndarray:
        """Map scores to probabilities. The identity for a target that has none."""
        return scores

    @abstractmethod
    def fit_constant(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the best constant score of each output."""

    @abstractmethod
    def compute_error(self, scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
        """Return the validation error for early stopping."""

    @abstractmethod
    def compute_rank_tests(self, y: np.ndarray, scores: np.ndarray, groups: np.ndarray | None) -> dict[int, RankTest]:
        """Return the test of each output, by index, for which `y` defines one."""

    def is_at_chance(self, y: np.ndarray, scores: np.ndarray, groups: np.ndarray | None = None) -> bool:
        """Return whether noise could explain how these held-out scores rank the bags, in every output."""
        tests = self.compute_rank_tests(y, scores, groups).values()
        return bool(tests) and all(test.is_at_chance for test in tests)

    def beats_chance(self, y: np.ndarray, scores: np.ndarray) -> bool:
        """Return whether some output has evidently learned, so that early stopping may begin."""
        return any(not test.is_at_chance for test in self.compute_rank_tests(y, scores, None).values())


class _ClassificationObjective(Objective):
    """Each output is a class or a label, and is tested by its AUC."""

    @abstractmethod
    def binarize(self, y: np.ndarray) -> np.ndarray:
        """Return a matrix with one column per output, of 1, 0, or NaN for a missing label."""

    def compute_strata(self, y: np.ndarray) -> np.ndarray:
        return compute_label_strata(self.binarize(y))

    def balance_weights(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        positive = weights * (self.binarize(y) == 1)
        negative = weights - positive
        return positive / positive.sum(axis=0) + negative / negative.sum(axis=0)

    def compute_rank_tests(self, y: np.ndarray, scores: np.ndarray, groups: np.ndarray | None) -> dict[int, RankTest]:
        tests = {}
        for output, column in enumerate(self.binarize(y).T):
            if 0 in column and 1 in column:
                known = ~np.isnan(column)
                positive = column[known] == 1
                auc = compute_auc(positive, scores.reshape(len(y), -1)[known, output])
                standard_error = _compute_auc_standard_error(positive, None if groups is None else groups[known])
                tests[output] = RankTest(auc, standard_error)
        return tests


class _SingleLabelObjective(_ClassificationObjective):
    """`y` holds one class code per bag."""

    def make_folds(self, y: np.ndarray, groups: np.ndarray | None, fold_count: int, seed: int) -> list[Split]:
        codes = y.astype(int)
        can_split = min(fold_count, count_smallest_class(codes, groups)) > 1
        return make_inner_splits(codes, groups, fold_count, seed) if can_split else []

    def compute_error(self, scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
        """The Brier score. On few bags, one confident mistake dominates the cross-entropy and stops training early."""
        probabilities = self.apply_link(scores)
        residuals = probabilities - np.eye(probabilities.shape[1])[y.astype(int)]
        return float(np.mean(weights * np.square(residuals).sum(axis=1) / 2))

    def beats_chance(self, y: np.ndarray, scores: np.ndarray) -> bool:
        return any(test.statistic > test.critical_value for test in self.compute_rank_tests(y, scores, None).values())


class BinaryObjective(_SingleLabelObjective):
    """`y` is True for a positive bag, and the score is its log-odds."""

    kind = "binary"
    compute_loss = staticmethod(logistic_loss)

    def encode_target(self, y: Any, bag_count: int, pos_label: Any = None) -> tuple[np.ndarray, np.ndarray]:
        labels, positive = check_labels(y, bag_count, pos_label)
        return positive, labels

    def binarize(self, y: np.ndarray) -> np.ndarray:
        return y[:, None].astype(float)

    def compute_batch_loss(self, scores: Tensor, y: Tensor, weights: Tensor) -> Tensor:
        from torch.nn.functional import binary_cross_entropy_with_logits

        return binary_cross_entropy_with_logits(scores.squeeze(1), y.float(), weights)

    def apply_link(self, scores: np.ndarray) -> np.ndarray:
        return np.column_stack((expit(-scores), expit(scores)))

    def fit_constant(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.diff(np.log(np.bincount(y, weights)))


class MulticlassObjective(_SingleLabelObjective):
    """`y` indexes the sorted labels, and the scores are the logits of a softmax."""

    kind = "multiclass"
    compute_loss = staticmethod(softmax_loss)

    def encode_target(self, y: Any, bag_count: int, pos_label: Any = None) -> tuple[np.ndarray, np.ndarray]:
        labels, codes = check_classes(y, bag_count)
        _reject_pos_label(pos_label)
        return codes, labels

    def binarize(self, y: np.ndarray) -> np.ndarray:
        return np.eye(y.max() + 1)[y]

    def compute_batch_loss(self, scores: Tensor, y: Tensor, weights: Tensor) -> Tensor:
        from torch.nn.functional import cross_entropy

        return (weights * cross_entropy(scores, y, reduction="none")).mean()

    def apply_link(self, scores: np.ndarray) -> np.ndarray:
        return softmax(scores, axis=1)

    def fit_constant(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.log(np.bincount(y, weights))

    def compute_rank_tests(self, y: np.ndarray, scores: np.ndarray, groups: np.ndarray | None) -> dict[int, RankTest]:
        return super().compute_rank_tests(y, self.apply_link(scores), groups)  # logits differ by a constant per bag


class MultilabelObjective(_ClassificationObjective):
    """`y` has one column per label, of 1, 0 or NaN, and each score is a label's log-odds."""

    kind = "multilabel"
    compute_loss = staticmethod(logistic_loss)

    def encode_target(self, y: Any, bag_count: int, pos_label: Any = None) -> tuple[np.ndarray, None]:
        _reject_pos_label(pos_label)
        return check_label_matrix(y, bag_count), None

    def check_learnable(self, y: np.ndarray) -> None:
        for value in (1, 0):
            if len(columns := np.flatnonzero(~(y == value).any(axis=0))):
                raise InputError(
                    f"Label {columns[0]} is {value} in no bag, so it cannot be learned. Remove its column."
                )

    def binarize(self, y: np.ndarray) -> np.ndarray:
        return y

    def compute_batch_loss(self, scores: Tensor, y: Tensor, weights: Tensor) -> Tensor:
        from torch.nn.functional import binary_cross_entropy_with_logits

        return binary_cross_entropy_with_logits(scores, y.nan_to_num().float(), weights[:, None] * ~y.isnan())

    def apply_link(self, scores: np.ndarray) -> np.ndarray:
        return expit(scores)

    def fit_constant(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return logit((weights @ (y == 1) + 0.5) / (weights @ ~np.isnan(y) + 1))

    def compute_error(self, scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
        """The sum of the labels' Brier scores. The mean over many rare labels would never decrease by `tol`."""
        return float(np.mean(weights * np.nansum(np.square(expit(scores) - y), axis=1)))


class RegressionObjective(Objective):
    """`y` holds one number per bag, which the score estimates."""

    kind = "continuous"
    compute_loss = staticmethod(squared_loss)
    has_free_scale = True

    def encode_target(self, y: Any, bag_count: int, pos_label: Any = None) -> tuple[np.ndarray, None]:
        return check_numbers(y, bag_count), None

    def check_learnable(self, y: np.ndarray) -> None:
        if np.ptp(y) == 0:
            raise InputError(f"All bags have the same value, {y[0]:g}, so there is nothing to learn.")

    def compute_strata(self, y: np.ndarray) -> np.ndarray:
        return compute_quantile_strata(y)

    def compute_standardization(self, y: np.ndarray, weights: np.ndarray | None = None) -> tuple[float, float]:
        mean = np.average(y, weights=weights)
        return float(mean), float(np.sqrt(np.average(np.square(y - mean), weights=weights))) or 1.0

    def compute_batch_loss(self, scores: Tensor, y: Tensor, weights: Tensor) -> Tensor:
        return (weights * (scores.squeeze(1) - y.float()).square()).mean() / 2

    def fit_constant(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.array([np.average(y, weights=weights)])

    def compute_error(self, scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
        return float(np.mean(weights * np.square(scores.ravel() - y)))

    def compute_rank_tests(self, y: np.ndarray, scores: np.ndarray, groups: np.ndarray | None) -> dict[int, RankTest]:
        return SURVIVAL.compute_rank_tests(np.column_stack((-y, np.ones(len(y)))), scores, groups)


class SurvivalObjective(Objective):
    """`y` has the columns time and event, and the score is a log hazard."""

    kind = "survival"
    compute_loss = staticmethod(cox_loss)
    couples_bags = True

    def encode_target(self, y: Any, bag_count: int, pos_label: Any = None) -> tuple[np.ndarray, None]:
        return check_survival(y, bag_count), None

    def check_learnable(self, y: np.ndarray) -> None:
        if not y[:, 1].any():
            raise InputError("No bag has an event: all are censored. The second column of y is 1 for an event.")

    def compute_strata(self, y: np.ndarray) -> np.ndarray:
        return compute_event_strata(y)

    def fit_constant(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.zeros(1)

    def compute_error(self, scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
        """The fraction of discordant pairs."""
        return float(np.nan_to_num(1 - compute_concordance(y, scores.ravel()), nan=0.5))

    def compute_rank_tests(self, y: np.ndarray, scores: np.ndarray, groups: np.ndarray | None) -> dict[int, RankTest]:
        concordance = compute_concordance(y, scores.ravel())
        if np.isnan(concordance):
            return {}
        is_event = y[:, 1] > 0
        event_count = count_units(int(is_event.sum()), None if groups is None else groups[is_event])
        return {0: RankTest(concordance, 1 / (3 * np.sqrt(event_count)))}  # half the standard error of Kendall's tau


def _reject_pos_label(pos_label: Any) -> None:
    if pos_label is not None:
        raise InputError(f"pos_label={pos_label!r} applies only to two classes. Remove it.")


def compute_margins(logits: np.ndarray) -> np.ndarray:
    """Return each class's logit minus the largest other logit, which is positive only for the predicted class."""
    ordered = np.sort(logits, axis=1)
    largest = ordered[:, -1:]
    return logits - np.where(logits == largest, ordered[:, -2:-1], largest)


BINARY = BinaryObjective()
MULTICLASS = MulticlassObjective()
MULTILABEL = MultilabelObjective()
REGRESSION = RegressionObjective()
SURVIVAL = SurvivalObjective()
OBJECTIVES = {objective.kind: objective for objective in (BINARY, MULTICLASS, MULTILABEL, REGRESSION, SURVIVAL)}


def infer_objective(y: Any, bag_count: int, kinds: tuple[str, ...]) -> Objective:
    """Return the objective among `kinds` that matches `y`. Only classification targets can be told apart."""
    if len(kinds) == 1:
        return OBJECTIVES[kinds[0]]
    shape = y.shape if hasattr(y, "shape") else np.array(y, dtype=object).shape
    if "multilabel" in kinds and len(shape) == 2 and shape[1] > 1:
        return MULTILABEL
    labels, _ = check_classes(y, bag_count)
    if len(labels) == 2 or "multiclass" not in kinds:
        return BINARY
    if labels.dtype.kind == "f" and (labels != labels.round()).any():
        raise InputError(f"y must hold classes; got {len(labels)} different numbers, such as {labels[:3].tolist()}.")
    return MULTICLASS
