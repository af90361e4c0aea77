"""Estimators that score each training bag out of fold during `fit`."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mil.bags import Bags, as_bags
from mil.base import BaseBagEstimator, Training
from mil.exceptions import ChanceWarning, InputError
from mil.methods.base.approximation import convert_for_route, select_route
from mil.methods.base.classifier import BagClassifier, PoolScorer
from mil.model_selection.grid_search import compute_auc, compute_raw_scores
from mil.model_selection.splitters import Split
from mil.objectives import BINARY

MIN_COMPLETE_AUC = 0.9  # above it, sampling cannot have removed the witnesses of many positive bags


@dataclass
class TrainingScores:
    """The scores of the training bags: out of fold, and from the final model. For two classes, they are log-odds.

    A method that has scored every instance adds those scores, concatenated over the bags.
    """

    held_out: np.ndarray
    fitted: np.ndarray
    held_out_instances: np.ndarray | None = None
    fitted_instances: np.ndarray | None = None


class HeldOutEstimator(BaseBagEstimator, ABC):
    """An estimator of any target type with `cv` inner folds. A subclass implements `_fit_folded` and `_decision`."""

    cv: int
    random_state: int | None

    @abstractmethod
    def _fit_folded(self, data: Training) -> TrainingScores: ...

    def fit(self, bags: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model. A `ChanceWarning` reports that it ranks the held-out bags no better than chance.

        Parameters
        ----------
        bags : sequence of 2-D arrays
            One array of shape (instances, features) per bag: dense, SciPy sparse or a DataFrame.
        y : array-like
            One label or number per bag. For survival, one row per bag: its time, and 1 for an event or 0 if it is
            censored; or scikit-survival's structured array.
        sample_weight : array-like of shape (n_bags,), optional
            Multiplies each bag's loss terms. A bag of weight 0 is excluded.
        groups : array-like of shape (n_bags,), optional
            Bags with the same value are in the same inner fold.

        Returns
        -------
        self
        """
        bags = self._prepare_bags(bags).detach()
        data = self._add_folds(self._check_fit_input(bags, y, sample_weight, groups))
        self._warn_if_uninformative(data, self._fit_with_scores(data))
        if data.has_held_out and len(data.bags) < len(bags):
            # No fit has used a bag of weight 0, so the final model gives its held-out score.
            is_used = np.asarray(sample_weight) > 0
            scores = np.empty((len(bags), *self.held_out_scores_.shape[1:]))
            scores[is_used] = self.held_out_scores_
            scores[~is_used] = compute_raw_scores(self, bags.take(~is_used))
            self.held_out_scores_: np.ndarray = scores
        return self

    def _fit_with_scores(self, data: Training) -> TrainingScores:
        self.converged_ = True
        self.__dict__.pop("held_out_scores_", None)
        self.__dict__.pop("held_out_auc_", None)
        scores = self._fit_folded(data)
        self._record_scores(data, scores)
        return scores

    def _record_scores(self, data: Training, scores: TrainingScores) -> None:
        self._record_training(data)
        if data.has_held_out:
            self.held_out_scores_ = scores.held_out

    @abstractmethod
    def _warn_if_uninformative(self, data: Training, scores: TrainingScores) -> None: ...


class HeldOutClassifier(HeldOutEstimator, BagClassifier):
    """A classifier that holds out each training bag once. A subclass implements `_fit_folded` instead of `_fit`.

    The fitted model has `held_out_scores_` and `held_out_auc_`, unless no bag was held out. A subclass with the
    parameter `route` gets `route_`, and its bags in the form that this route takes.
    """

    route: str | None = None
    may_miss_witnesses_ = False  # set by a fit whose sample of a bag is too small to contain a witness

    @property
    def streams(self) -> bool:
        """Whether large bags are read on demand. Otherwise they are loaded into one float64 matrix."""
        return self.route in ("auto", "linear")

    @property
    def memory_advice(self) -> str:  # type: ignore[override]
        advice = "set route=linear" if self.route == "exact" else BaseBagEstimator.memory_advice
        return f"lower the method's cache_size, or {advice}" if hasattr(self, "cache_size") else advice

    def cross_fit(
        self,
        bags: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        folds: Sequence[Split] | None = None,
        rng: np.random.Generator | None = None,
    ) -> TrainingScores:
        """Fit as a member of an ensemble, and return the scores of the training bags.

        Unlike `fit`, this does not warn of a weak model, since other members may compensate for it.

        Parameters
        ----------
        bags, y, sample_weight, groups
            As in `fit`, but no weight may be 0.
        folds : sequence of (train, test), optional
            Bag indices that replace the `cv` inner folds. They must hold out each bag once.
        rng : numpy.random.Generator, optional
            The generator of a forest, shared so that several forests do not repeat each other's draws.

        Returns
        -------
        TrainingScores
            Log-odds of `pos_label`, and the instance scores if the fit has computed them all.
        """
        bags = self._prepare_bags(bags)
        data = self._check_fit_input(bags, y, sample_weight, groups)
        if len(data.bags) < len(bags):
            raise InputError("cross_fit accepts no bag of weight 0. Remove such bags.")
        if folds is not None:
            if not np.array_equal(np.sort(np.concatenate([test for _, test in folds])), np.arange(len(bags))):
                raise InputError(f"The folds must hold each of the {len(bags)} bags out once.")
            data.folds = tuple(folds)
        return self._fit_with_scores(replace(self._add_folds(data), rng=rng))

    def is_affordable(self, bags: Bags) -> bool:
        """Return whether a fit on these bags is within the budget for large data. If not, an ensemble omits it."""
        return True

    def predict_proba(self, bags: Any) -> np.ndarray:
        """Return probabilities, with one row per bag and one column for each of `classes_`."""
        return BINARY.apply_link(self.decision_function(bags))

    def _prepare_bags(self, bags: Any) -> Bags:
        if self.route is None:
            return super()._prepare_bags(bags)
        return convert_for_route(self.route, super()._prepare_bags(as_bags(bags, keep_float32=True)))

    def _check_bags(self, bags: Any) -> Bags:
        return super()._check_bags(
            as_bags(bags, keep_float32=True) if getattr(self, "route_", None) == "linear" else bags
        )

    def _fit(self, data: Training) -> PoolScorer:
        return self._make_cached_scorer(data.bags, self._fit_with_scores(self._add_folds(data)).fitted)

    def _fit_with_scores(self, data: Training) -> TrainingScores:
        if self.route is not None:
            self.route_ = select_route(self.route, data.bags)
            data = data.with_bags(convert_for_route(self.route, data.bags))
        return super()._fit_with_scores(data)

    def _record_scores(self, data: Training, scores: TrainingScores) -> None:
        super()._record_scores(data, scores)
        if data.has_held_out and data.objective is BINARY:
            self.held_out_scores_ = self._orient_scores(scores.held_out)
            self.held_out_auc_ = float(compute_auc(data.positive, scores.held_out))

    def _warn_if_uninformative(self, data: Training, scores: TrainingScores) -> None:
        self._warn_if_one_class(data, scores.fitted)
        if not data.has_held_out or data.objective is not BINARY:
            return
        if BINARY.is_at_chance(data.y, scores.held_out, data.groups):
            self._warn_at_chance()
        elif self.may_miss_witnesses_ and self.held_out_auc_ < MIN_COMPLETE_AUC:
            warnings.warn(
                f"{type(self).__name__} has probably missed witnesses: they are rare, and route='linear' trains on "
                "few instances per bag. Compare held_out_auc_ for other values of random_state, or for fewer bags.",
                ChanceWarning,
                stacklevel=3,
            )
