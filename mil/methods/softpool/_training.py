"""Stochastic gradient descent on all candidate models at once, with one matrix product per bag.

A candidate has a sharpness r and a penalty p, and belongs to one output and one fold. With the prior covariance P and
centered instances x, it minimizes over w and b

    the mean over the fold's training bags of loss(b + (1/r) log mean exp(r w.x))  +  (p/2) w' P^-1 w.
"""

from collections.abc import Iterator

import numpy as np

from mil.base import Training
from mil.methods.softpool._pooling import PooledChunk, compute_pooled_scores, iter_chunks
from mil.methods.softpool._prior import Prior

EPOCHS = 8  # 12 gave no improvement on real embeddings
STEPS_PER_EPOCH = 15  # independent of the number of bags, so that a penalty has the same effect at any sample size
LEARNING_RATE = 0.25  # in standard deviations of the prior
INTERCEPT_LEARNING_RATE = 0.4
ADAM_BETA1 = 0.8
ADAM_BETA2 = 0.99


class Candidates:
    """The current `coef` and `intercept` of all candidates, ordered by fold, then output, then setting."""

    def __init__(self, data: Training, prior: Prior, settings: np.ndarray) -> None:
        self.data = data
        self.prior = prior
        bag_count = len(data.bags)
        # With balanced classes, one penalty suits rare and common labels. The calibration restores the base rate.
        weights = data.objective.balance_weights(data.y, data.weights.reshape(bag_count, -1))
        self.shape = (len(data.folds), weights.shape[1], len(settings))
        self.sharpness = np.broadcast_to(settings[:, 0], self.shape).ravel()
        self.penalty = np.broadcast_to(settings[:, 1], self.shape).ravel()
        self.coef = np.zeros((data.bags.n_features, len(self.penalty)))
        self.intercept = np.zeros(len(self.penalty))
        is_train = np.column_stack([np.isin(np.arange(bag_count), train) for train, _ in data.folds])
        weights = is_train[:, :, None] * weights[:, None, :]
        self.bag_weights = (weights / np.maximum(weights.sum(axis=0), np.finfo(float).tiny))[..., None]
        self.scores = np.zeros((bag_count, *self.shape))  # the most recent of each bag

    def compute_gradient(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Estimate the gradients of the mean losses with respect to `coef` and `intercept` on the bags `indices`."""
        offset = self.intercept - self.prior.center @ self.coef
        coef_gradient = np.zeros_like(self.coef)
        intercept_gradient = np.zeros_like(self.intercept)
        batch = self.data.bags.take(indices)
        for chunk in iter_chunks(batch, len(offset)):
            pooled = PooledChunk(batch.take(chunk), self.coef, self.sharpness)
            self.scores[indices[chunk]] = (pooled.scores + offset).reshape(-1, *self.shape)
            residuals = self._compute_residuals(indices[chunk]).reshape(pooled.scores.shape)
            residuals *= len(self.scores) / len(indices)
            coef_gradient += pooled.compute_gradient(residuals)
            intercept_gradient += residuals.sum(axis=0)
        coef_gradient -= np.outer(self.prior.center, intercept_gradient)
        return coef_gradient, intercept_gradient

    def _compute_residuals(self, indices: np.ndarray) -> np.ndarray:
        """Return the derivatives of each candidate's mean loss with respect to the scores of the bags `indices`."""
        objective, y = self.data.objective, self.data.y
        if objective.couples_bags:  # bags outside the batch contribute their most recent scores
            weights = np.broadcast_to(self.bag_weights, self.scores.shape).reshape(len(y), -1)
            return objective.compute_loss(self.scores.reshape(len(y), -1), y, weights)[1][indices]
        targets = y[indices].reshape(len(indices), 1, -1, 1)
        return objective.compute_loss(self.scores[indices], targets, self.bag_weights[indices])[1]

    def train(self, rng: np.random.Generator) -> None:
        """Run Adam with one second moment per candidate, which makes it invariant to rotations of the features.

        The learning rate decays to 0 over the second half. A final pass updates `scores`.
        """
        momentum = np.zeros_like(self.coef)
        second_moment = np.zeros_like(self.intercept)
        batches = list(_iter_stratified_batches(self.data.objective.compute_strata(self.data.y), rng))
        for step, indices in enumerate(batches, 1):
            gradient, intercept_gradient = self.compute_gradient(indices)
            direction = self.prior(gradient)
            second_moment = ADAM_BETA2 * second_moment + (1 - ADAM_BETA2) * np.einsum("ij,ij->j", gradient, direction)
            # The penalty term prevents a step from overshooting 0 where the loss is flat.
            norm = np.sqrt(np.abs(second_moment) / (1 - ADAM_BETA2**step)) + LEARNING_RATE * self.penalty
            direction += self.penalty * self.coef
            momentum *= ADAM_BETA1
            momentum += direction
            decay = min(1.0, 2 * (1 - (step - 1) / len(batches)))
            self.coef -= momentum * (decay * LEARNING_RATE * (1 - ADAM_BETA1) / (1 - ADAM_BETA1**step) / norm)
            self.intercept -= decay * INTERCEPT_LEARNING_RATE * intercept_gradient
        pooled = compute_pooled_scores(self.data.bags, self.coef, self.sharpness) - self.prior.center @ self.coef
        self.scores = (pooled + self.intercept).reshape(self.scores.shape)
        if self.data.objective.couples_bags:  # the loss does not determine the intercept, so center the scores
            mean_scores = (self.bag_weights * self.scores).sum(axis=0)
            self.intercept -= mean_scores.ravel()
            self.scores -= mean_scores


def _iter_stratified_batches(strata: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield the bag indices of each step. An epoch has each bag once, and distributes each stratum evenly."""
    members = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    step_count = min(STEPS_PER_EPOCH, len(strata))
    position = np.empty(len(strata))
    for _ in range(EPOCHS):
        for indices in members:
            position[indices] = (rng.permutation(len(indices)) + rng.random()) / len(indices)
        yield from np.array_split(np.argsort(position), step_count)
