"""The reduced kernel: a function expanded on a sample of the training instances and fitted to all of them."""

from typing import ClassVar

import numpy as np

from mil.bags import Bags, Matrix
from mil.kernels import Kernel, check_kernel_overflow, iter_row_slices
from mil.methods.base import InstanceClassifier
from mil.methods.base.kernel_machine import KernelExpansion, KernelMachine
from mil.utils.parameters import COUNT, SEED, Rule, optional


class ReducedKernelMachine(InstanceClassifier, KernelMachine):
    """A kernel machine with at most `n_basis` basis instances (None for all). It needs no kernel cache."""

    n_basis: int | None
    random_state: int | None
    function_: KernelExpansion

    _rules: ClassVar[dict[str, Rule]] = {
        name: rule for name, rule in KernelMachine._rules.items() if name != "cache_size"
    } | {"n_basis": optional(COUNT), "random_state": SEED}
    _shares: ClassVar[tuple[str, ...]] = ("kernel", "gamma", "degree", "coef0", "n_basis", "random_state")
    memory_advice: ClassVar[str] = "decrease the method's n_basis"

    def memory_needed(self, bags: Bags) -> float:
        return 2.0 * bags.nbytes + 32.0 * bags.n_instances * self._get_basis_size(bags)  # four copies of the features

    def _get_basis_size(self, bags: Bags) -> int:
        return min(self.n_basis or bags.n_instances, bags.n_instances)

    def _sample_basis(self, bags: Bags) -> np.ndarray:
        """Sample instance indices from the bags in round-robin order, so that large bags do not dominate."""
        noise = np.random.default_rng(self.random_state).random(bags.n_instances)
        rank = np.empty(bags.n_instances)
        rank[np.lexsort((noise, bags.owner))] = bags.index_in_bag
        return np.sort(np.argsort(rank + noise)[: self.n_basis])

    def _instance_scores(self, bags: Bags) -> np.ndarray:
        return self.function_(bags)


def compute_kernel_features(kernel: Kernel, X: Matrix, basis: Matrix) -> np.ndarray:
    """Return the kernel values between the rows of `X` and `basis`."""
    features = np.empty((X.shape[0], basis.shape[0]))
    with np.errstate(over="ignore", invalid="ignore"):
        for rows in iter_row_slices(*features.shape):
            features[rows] = kernel(X[rows], basis)
    return check_kernel_overflow(features)
