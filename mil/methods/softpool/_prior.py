"""The prior covariance of the weights, which defines both the penalty and the preconditioner.

On z-scores it is (R + I)^-1, for the features' correlations R. A few directions hold most of an embedding's variance,
and differ widely from bag to bag. They would mask the weak signal of rare witnesses, so they are damped. Full
whitening, R^-1, would amplify the noise of the weakest directions instead.
"""

from dataclasses import dataclass

import numpy as np

from mil.bags import Bags
from mil.methods.base.components import compute_principal_components, sample_standardized
from mil.methods.base.sampling import get_feature_statistics


@dataclass
class Prior:
    """The covariance diag(diagonal) + basis diag(correction) basis' of the weights, with feature means and ranges."""

    center: np.ndarray
    low: np.ndarray
    high: np.ndarray
    diagonal: np.ndarray
    basis: np.ndarray
    correction: np.ndarray

    @classmethod
    def fit(cls, bags: Bags) -> Prior:
        low, high, center, _ = get_feature_statistics(bags)
        factor, sample = sample_standardized(bags)
        variances, basis = compute_principal_components(sample)
        residual_count = np.count_nonzero(factor) - len(variances)
        residual_variance = (np.square(sample).sum() / len(sample) - variances.sum()) / max(residual_count, 1)
        residual_prior = 1 / (residual_variance + 1)
        return cls(
            center, low, high, residual_prior * factor**2, factor[:, None] * basis, 1 / (variances + 1) - residual_prior
        )

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        """Multiply the covariance by `columns`."""
        product = self.basis @ (self.correction[:, None] * (self.basis.T @ columns))
        product += self.diagonal[:, None] * columns
        return product
