"""A Gaussian mixture with diagonal covariances, fitted by EM, and its Fisher vectors.

scikit-learn's `GaussianMixture` supports neither sparse rows nor counts, and uses one variance floor for all features
regardless of their scale.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import logsumexp
from sklearn.cluster import kmeans_plusplus

from mil.bags import Matrix, to_dense
from mil.kernels import compute_squared_distances


@dataclass
class Mixture:
    """`means` and `variances` have one row per component. Input rows must be sparse, or dense and centred."""

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    def compute_posteriors(self, X: Matrix, squares: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's component probabilities and its log-likelihood. `squares` is X * X."""
        scaled = self.means / self.variances
        constant = (self.means * scaled + np.log(2 * np.pi * self.variances)).sum(axis=1)
        logs = X @ scaled.T - (squares @ (1 / self.variances).T + constant) / 2 + np.log(self.weights)
        total = logsumexp(logs, axis=1)
        return np.exp(logs - total[:, None]), total

    def compute_fisher_vectors(self, X: Matrix, masses: Matrix, mixing: bool) -> np.ndarray:
        """Return, for each column of `masses`, the whitened gradient of the mean log-likelihood of its rows.

        For each component, it contains the gradients for the means, the deviations and, with `mixing`, the weight.
        """
        squares, parts = X * X, []
        posteriors = self.compute_posteriors(X, squares)[0].T
        for posterior, weight, mean, variance in zip(posteriors, self.weights, self.means, self.variances, strict=True):
            weighted = sparse.csr_array(masses.T * posterior)
            mass, moment1, moment2 = weighted.sum(axis=1)[:, None], to_dense(weighted @ X), to_dense(weighted @ squares)
            parts.append((moment1 - mass * mean) / np.sqrt(weight * variance))
            parts.append(((moment2 - 2 * mean * moment1 + mass * mean**2) / variance - mass) / np.sqrt(2 * weight))
            if mixing:
                parts.append((mass - weight) / np.sqrt(weight))
        return np.hstack(parts)


def init_posteriors(X: Matrix, counts: np.ndarray, n_components: int, seed: int | None) -> np.ndarray:
    """Assign each row to the nearest k-means++ seed."""
    seeds, _ = kmeans_plusplus(X, n_components, sample_weight=counts, random_state=seed)
    return np.eye(n_components)[compute_squared_distances(X, seeds).argmin(axis=1)]


def fit_mixture(
    X: Matrix, counts: np.ndarray, posteriors: np.ndarray, floor: float, tol: float, max_iter: int
) -> tuple[Mixture, bool]:
    """Run EM until the mean log-likelihood increases by less than `tol`. Return the mixture and convergence.

    Each variance is at least `floor` times the total variance of its feature. No feature may be constant.
    """
    squares, fractions, previous = X * X, counts / counts.sum(), -np.inf
    min_variance = floor * (fractions @ squares - (fractions @ X) ** 2)
    for _ in range(max_iter):
        weighted = posteriors.T * fractions
        weights = weighted.sum(axis=1, keepdims=True) + 1e-15  # a component may be empty
        means = weighted @ X / weights
        mixture = Mixture(weights.ravel(), means, np.maximum(weighted @ squares / weights - means**2, min_variance))
        posteriors, likelihoods = mixture.compute_posteriors(X, squares)
        if (likelihood := fractions @ likelihoods) - previous < tol:
            return mixture, True
        previous = likelihood
    return mixture, False
