"""The parameters, kernel matrix and fitted function of the kernel methods."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mil.bags import Bags, Matrix
from mil.kernels import KERNELS, Kernel
from mil.methods.base import BagClassifier, resolve_gamma
from mil.methods.base.parameter_checks import GAMMA, KERNEL_DEPENDENCIES, Dependencies
from mil.solvers.kernel.dual import DualSolution
from mil.solvers.kernel.gram import MEGABYTE, Gram
from mil.solvers.kernel.precision import needs_double
from mil.utils.cache import CacheSlot
from mil.utils.parameters import COUNT, NUMBER, POSITIVE, Rule, one_of

CACHE_SIZE = 1024.0  # MB

_LAST_SCORES: CacheSlot[tuple[KernelExpansion, np.ndarray]] = CacheSlot("instance scores", latest_only=True)


@dataclass
class KernelExpansion:
    """f(x) = sum_j coef_j k(vectors_j, x) + intercept."""

    kernel: Kernel
    vectors: Matrix
    coef: np.ndarray
    intercept: float

    @classmethod
    def from_solution(cls, solution: DualSolution, gram: Gram) -> KernelExpansion:
        """Build the function of a dual solution on this kernel matrix."""
        support = np.flatnonzero(solution.coef)
        return cls(gram.kernel, gram.distinct.X[support], solution.coef[support], solution.intercept)

    def __call__(self, bags: Bags) -> np.ndarray:
        """Return one score per instance. They are cached, since scores, labels and witnesses all need them."""
        return (
            bags.get_cached(_LAST_SCORES, self, lambda: self.kernel.dot(bags.X, self.vectors, self.coef))
            + self.intercept
        )


class KernelMachine(BagClassifier):
    """A classifier with scikit-learn's kernel parameters, a tolerance, and a cache of `cache_size` MB."""

    kernel: str
    gamma: float | str
    degree: int
    coef0: float
    tol: float
    cache_size: float

    _rules: ClassVar[dict[str, Rule]] = {
        "kernel": one_of(*KERNELS, "scaled_linear"),
        "gamma": GAMMA,
        "degree": COUNT,
        "coef0": NUMBER,
        "tol": POSITIVE,
        "cache_size": POSITIVE,
    }
    _dependencies: ClassVar[Dependencies] = KERNEL_DEPENDENCIES
    _shares: ClassVar[tuple[str, ...]] = ("kernel", "gamma", "degree", "coef0", "tol", "cache_size")
    memory_advice: ClassVar[str] = "lower the method's cache_size"

    def memory_needed(self, bags: Bags) -> float:
        return super().memory_needed(bags) + estimate_cache_bytes(bags, self.cache_size)

    def _resolve_widths(self, bags: Bags) -> None:
        self.gamma = self._make_kernel(bags).gamma

    def _make_kernel(self, bags: Bags) -> Kernel:
        if self.kernel == "linear":
            return Kernel("linear")
        if self.kernel == "scaled_linear":  # gamma x.z, so that it needs the same range of C as the RBF
            return Kernel("poly", resolve_gamma(self.gamma, bags), 1)
        return Kernel(self.kernel, resolve_gamma(self.gamma, bags), int(self.degree), float(self.coef0))

    def _make_gram(self, bags: Bags, cost: float = 0.0) -> Gram:
        """Build the kernel matrix, in the precision that `tol` and the largest `cost` require."""
        return Gram.from_bags(bags, self._make_kernel(bags), self.cache_size, needs_double(self.tol, cost))


def estimate_cache_bytes(bags: Bags, cache_size: float) -> float:
    """Return the maximum size of the kernel cache: its limit, or all distances and kernel values in float64."""
    return min(cache_size * MEGABYTE, 16.0 * bags.n_instances * (bags.n_instances + len(bags)))
