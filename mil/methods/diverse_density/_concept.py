"""The base of DD and EM-DD: a multi-start search for a point with one scale per feature."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from scipy import sparse

from mil.bags import Bags, to_dense
from mil.exceptions import InputError
from mil.kernels import iter_distance_blocks, iter_row_slices
from mil.methods.base import InstanceClassifier, Training
from mil.methods.base.threshold import find_best_threshold
from mil.solvers.diverse_density import DensityProblem, LocalOptimum, compute_distances
from mil.utils.parameters import COUNT, POSITIVE, SEED, Rule, optional

MAX_DENSE_SIZE = 2**28  # entries: 2 GB


class ConceptClassifier(InstanceClassifier):
    """An instance's score is log q = -sum_k scales_k^2 (x_k - point_k)^2. Subclasses define the local search."""

    n_starts: int
    n_candidates: int
    scale: float | None
    tol: float
    max_iter: int
    random_state: int | None

    _rules: ClassVar[dict[str, Rule]] = {
        "n_starts": COUNT,
        "n_candidates": COUNT,
        "scale": optional(POSITIVE),
        "tol": POSITIVE,
        "max_iter": COUNT,
        "random_state": SEED,
    }

    @abstractmethod
    def _compute_loss(self, d: np.ndarray, problem: DensityProblem) -> float:
        """Return the negative log-likelihood of a concept, given the distances `d` of the instances from it."""

    @abstractmethod
    def _optimise_concept(self, start: np.ndarray, problem: DensityProblem) -> LocalOptimum: ...

    def _fit(self, data: Training) -> None:
        varies, X = _drop_constant_features(data.bags)
        self.point_, self.scales_ = to_dense(data.bags.X[:1])[0].copy(), np.zeros(len(varies))
        self.loss_, self.n_iter_ = None, 0
        if varies.any():
            # A common shift and scale preserve the order of distances, and make `tol` independent of the unit.
            centre = X.mean(axis=0)
            X -= centre
            unit = np.sqrt(np.vdot(X, X) / X.size)
            if not 0 < unit < np.inf:
                raise InputError("The squared features overflow or underflow. Scale the features.")
            X /= unit
            problem = DensityProblem(X, data.bags.offsets, data.positive, data.weights / data.weights.mean())
            scale = 1 / np.sqrt(X.shape[1]) if self.scale is None else self.scale * unit
            optima = (self._optimise_concept(start, problem) for start in self._select_starts(data, problem, scale))
            best = min(optima, key=lambda optimum: optimum.loss)
            if not best.converged:
                self._warn_unconverged("increase max_iter or tol, or scale the features.")
            point, scales = np.split(best.concept, 2)
            self.point_[varies], self.scales_[varies] = centre + unit * point, np.abs(scales) / unit
            self.loss_, self.n_iter_ = best.loss, best.n_iter
        scores = self._instance_scores(data.bags)
        self._warn_if_constant(scores)
        self._set_threshold(data, scores, find_best_threshold(data.bags.max(scores), data.positive, data.weights))

    def _select_starts(self, data: Training, problem: DensityProblem, scale: float) -> list[np.ndarray]:
        """Select the candidates with the highest likelihood, in round-robin order over the positive bags."""
        candidates = np.flatnonzero(data.in_positive_bag)
        if len(candidates) > (count := max(self.n_candidates, self.n_starts)):
            probability = 1 / data.bags.repeat_per_instance(data.bags.sizes)[candidates]  # equal for each bag
            rng = np.random.default_rng(self.random_state)
            candidates = rng.choice(candidates, count, replace=False, p=probability / probability.sum())
        blocks = iter_distance_blocks(problem.X[candidates], problem.X)
        losses = [self._compute_loss(scale**2 * d, problem) for _, block in blocks for d in block]
        candidates = candidates[np.argsort(losses, kind="stable")]
        owner = data.bags.owner[candidates]
        rank = [np.count_nonzero(owner[:i] == bag) for i, bag in enumerate(owner)]
        selected = candidates[np.argsort(rank, kind="stable")[: self.n_starts]]
        return [np.concatenate((x, np.full(len(x), scale))) for x in problem.X[selected]]

    def _instance_scores(self, bags: Bags) -> np.ndarray:
        concept, X = np.concatenate((self.point_, self.scales_)), bags.X
        return -np.concatenate([compute_distances(concept, to_dense(X[rows])) for rows in iter_row_slices(*X.shape)])


def _drop_constant_features(bags: Bags) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask of non-constant features and a dense copy of them. Constant features get the scale 0."""
    X = bags.X
    varies = to_dense(X.max(axis=0)).ravel() > to_dense(X.min(axis=0)).ravel()
    if sparse.issparse(X) and X.shape[0] * varies.sum() > MAX_DENSE_SIZE:
        raise InputError(
            f"DD and EM-DD require dense instances, and shape ({X.shape[0]}, {varies.sum()}) is too large. "
            "Reduce the number of features, or use a kernel method."
        )
    return varies, np.ascontiguousarray(to_dense(X[:, np.flatnonzero(varies)]))
