"""Explicit feature maps for the linear solver, and the conversion of their weights to a kernel expansion."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from mil.bags import Matrix
from mil.kernels import Kernel, check_kernel_overflow
from mil.methods.base.kernel_machine import KernelExpansion

MIN_RELATIVE_EIGENVALUE = 1e-11  # eigenvalues below this fraction of the largest are dominated by rounding error
BATCH_SIZE = 512  # rows per batch, small enough for the CPU cache


class IdentityMap:
    """The feature map of the linear kernel."""

    def __call__(self, X: Matrix, dtype: type = np.float32) -> Matrix:
        return X

    def to_expansion(self, w: np.ndarray, intercept: float) -> KernelExpansion:
        return KernelExpansion(Kernel("linear"), w[None, :], np.ones(1), intercept)


@dataclass(frozen=True)
class NystroemMap:
    """Coordinates in an orthonormal basis of the landmarks' span in feature space (Williams & Seeger 2001).

    A linear fit on these features equals the kernel fit restricted to expansions over the landmarks.
    """

    kernel: Kernel
    landmarks: Matrix
    basis: np.ndarray

    @classmethod
    def fit(cls, X: Matrix, kernel: Kernel, n_components: int, random_state: int | None) -> NystroemMap:
        """Sample up to `n_components` landmarks uniformly from the rows of `X`."""
        n = X.shape[0]
        landmarks = X[np.sort(np.random.default_rng(random_state).choice(n, min(n_components, n), False))]
        with np.errstate(over="ignore", invalid="ignore"):
            values, vectors = np.linalg.eigh(check_kernel_overflow(kernel(landmarks, landmarks)))
        is_significant = values > MIN_RELATIVE_EIGENVALUE * np.abs(values).max()
        # The basis is unique up to rotation, and a lower triangular one halves the cost of applying it.
        basis = np.linalg.qr((vectors[:, is_significant] / np.sqrt(values[is_significant])).T)[1].T
        return cls(kernel, landmarks, basis)

    def __call__(self, X: Matrix, dtype: type = np.float32) -> np.ndarray:
        """Compute the features in float64, since the basis amplifies rounding errors, and store them as `dtype`."""
        m, rank = self.basis.shape
        features = np.empty((X.shape[0], rank), dtype)
        triangle = np.asfortranarray(np.pad(self.basis, ((0, 0), (0, m - rank))).T)
        for start in range(0, len(features), BATCH_SIZE):
            rows = slice(start, start + BATCH_SIZE)
            with np.errstate(over="ignore", invalid="ignore"):
                values = self.kernel(X[rows], self.landmarks)
                features[rows] = blas.dtrmm(1.0, triangle, values.T, overwrite_b=True)[:rank].T
            check_kernel_overflow(features[rows])
        return features

    def to_expansion(self, w: np.ndarray, intercept: float) -> KernelExpansion:
        return KernelExpansion(self.kernel, self.landmarks, self.basis @ w, intercept)


def fit_feature_map(
    X: Matrix, kernel: Kernel, n_components: int, random_state: int | None
) -> IdentityMap | NystroemMap:
    return IdentityMap() if kernel.name == "linear" else NystroemMap.fit(X, kernel, n_components, random_state)
