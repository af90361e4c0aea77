"""One ratio function per inner fold, evaluated on instances that need not fit in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mil.bags import Bags, Matrix, Pool, compute_offsets, to_dense
from mil.bags.transforms import signed_root
from mil.base import Training
from mil.kernels import Kernel, compute_squared_norms
from mil.methods.base.kernel_machine import KernelExpansion

BLOCK_ROWS = 256  # their kernel values with a few hundred vectors fit in the CPU cache


@dataclass
class FoldFunctions:
    """RBF expansions over common vectors: f_k(x) = sum_j coef[j, k] kernel(vectors[j], x) + intercepts[k]."""

    kernel: Kernel
    vectors: Matrix
    coef: np.ndarray
    intercepts: np.ndarray

    def average(self) -> KernelExpansion:
        return KernelExpansion(self.kernel, self.vectors, self.coef.mean(axis=1), float(self.intercepts.mean()))

    def iter_values(self, bags: Bags, transform: str) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield slices of the instances, each with its values: one column per fold, in the dtype of `bags`."""
        coef = self.coef.astype(bags.dtype)
        for rows, exponents in _iter_exponents(bags, transform, self.vectors, self.kernel.gamma, bags.dtype):
            yield rows, np.exp(exponents, out=exponents) @ coef + self.intercepts

    def evaluate_folds(self, data: Training, transform: str) -> tuple[np.ndarray, np.ndarray]:
        """Return each instance's out-of-fold value, and its mean value over the folds."""
        held_out = np.empty(data.bags.n_instances)
        mean = np.empty(data.bags.n_instances)
        for rows, values in self.iter_values(data.bags, transform):
            held_out[rows] = values[np.arange(len(values)), data.instance_folds[rows]]
            mean[rows] = values.mean(axis=1)
        return held_out, mean

    def condense(self, n_centres: int) -> FoldFunctions:
        """Approximate the functions on k-means centres of the vectors, by least squares at the vectors.

        Centres average out noise, so they are more accurate than a sample of the vectors.
        """
        vectors = Bags(Pool(self.vectors, compute_offsets([self.vectors.shape[0]])))
        centres = _run_k_means(vectors, n_centres, self.kernel.gamma)
        targets = np.concatenate([values for _, values in self.iter_values(vectors, "none")])
        design = np.column_stack((self.kernel(self.vectors, centres), np.ones(len(targets))))
        products = design.T @ design
        ridge = 1e-9 * products.diagonal().mean() * np.eye(len(products))  # nearby centres make `products` singular
        solution = np.linalg.solve(products + ridge, design.T @ targets)
        return FoldFunctions(self.kernel, centres, solution[:-1], solution[-1])


def compute_nearest_distances(bags: Bags, transform: str, landmarks: Bags) -> np.ndarray:
    """Return each transformed instance's squared distance to the nearest transformed landmark, up to a factor."""
    vectors = signed_root(landmarks.X) if transform == "sqrt" else landmarks.X
    gamma = 1 / (compute_squared_norms(vectors).mean() or 1.0)
    blocks = _iter_exponents(bags, transform, vectors, gamma, bags.dtype)
    return np.concatenate([-exponents.max(axis=1) for _, exponents in blocks])


def evaluate_streamed(function: KernelExpansion, bags: Bags, transform: str) -> np.ndarray:
    """Evaluate an RBF expansion at the transformed instances, in float64 and without copying all of them."""
    values = np.empty(bags.n_instances)
    for rows, exponents in _iter_exponents(bags, transform, function.vectors, function.kernel.gamma, np.float64):
        values[rows] = np.exp(exponents, out=exponents) @ function.coef + function.intercept
    return values


def _run_k_means(points: Bags, n_centres: int, gamma: float) -> Matrix:
    """Run two Lloyd iterations from evenly spaced points. scikit-learn's k-means would densify sparse centres."""
    centres = points.X[np.linspace(0, points.n_instances - 1, n_centres).astype(int)]
    for _ in range(2):
        blocks = _iter_exponents(points, "none", centres, gamma, np.float64)
        nearest = np.concatenate([exponents.argmax(axis=1) for _, exponents in blocks])
        _, cluster, counts = np.unique(nearest, return_inverse=True, return_counts=True)
        averaging = sparse.csr_array((1 / counts[cluster], (cluster, np.arange(len(cluster)))))
        centres = averaging @ points.X
    return centres


def _iter_exponents(
    bags: Bags, transform: str, vectors: Matrix, gamma: float, dtype: Any
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield slices of the instances, each with -gamma |x - z|^2 for the transformed instances x and all vectors z."""
    scale = float(np.sqrt(gamma))  # scaling by the kernel width prevents float32 overflow
    centre = None
    if not sparse.issparse(vectors) and len(vectors):
        centre = vectors.mean(axis=0).astype(dtype)  # avoids cancellation in |x|^2 + |z|^2 - 2 x.z
        vectors = vectors - centre
    vectors = (scale * vectors).astype(dtype)
    doubled = 2 * vectors.T
    norms = compute_squared_norms(vectors)
    for rows, block in bags.blocks(BLOCK_ROWS, dtype):
        if transform == "sqrt":
            block = signed_root(block)
        if centre is not None:
            block = to_dense(block) - centre
        block = scale * block
        exponents = to_dense(block @ doubled)
        exponents -= norms
        exponents -= compute_squared_norms(block)[:, None]
        yield rows, exponents
