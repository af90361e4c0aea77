"""MI-Kernel: an SVM on the normalised sum of the instance kernel over two bags."""

from typing import Any

from mil.methods.bag_level._set_kernel import SetKernelSVM
from mil.methods.base.kernel_machine import CACHE_SIZE
from mil.solvers.kernel.dual import MAX_ITER


class MIKernelSVM(SetKernelSVM):
    """An SVM on the normalised sum of the instance kernel over two bags. It has no instance scores.

    From Gaertner, Flach, Kowalczyk & Smola 2002, "Multi-instance kernels". The kernel is::

        K(A, B) = S(A, B) / sqrt(S(A, A) S(B, B)),   S(A, B) = sum_{a in A, b in B} exp(-gamma |a - b|^2)

    Parameters
    ----------
    C : float, default=10.0
        The penalty for margin violations.
    gamma : float or str, default="scale"
        The kernel coefficient: a number; "scale" or "auto", as in scikit-learn; "median", for 1 / (2 x the median
        squared distance between training instances); or a multiple such as "scale/4".
    normalisation : {"cosine", "mean"}, default="cosine"
        "cosine" is the kernel above; "mean" divides S by the two bags' sizes.
    tol : float, default=0.001
        The SVM tolerance, as in scikit-learn. Below 1e-3, training uses float64 throughout.
    max_iter : int, default=10000000
        The maximum number of solver iterations.
    class_weight : None, "balanced" or dict, default=None
        Class weights, which multiply C.
    pos_label : label or None, default=None
        The label of the bags that contain witnesses. None infers it from the label names, or takes the last sorted.
    cache_size : float, default=1024.0
        The cache size in MB for distances between instances. It does not limit the kernel between bags.

    Attributes
    ----------
    support_ : BagSet
        The support bags, with normalised instance weights.
    dual_coef_ : ndarray
        Their dual coefficients.
    intercept_ : float
        The intercept of the SVM.
    gamma_ : float
        The numeric value of `gamma`.
    n_iter_ : int
        The number of solver iterations.
    converged_ : bool
        False if `fit` raised a ConvergenceWarning.
    classes_ : ndarray of shape (2,)
        The sorted class labels.
    n_features_in_ : int
        The number of features per instance.

    Notes
    -----
    The implementation follows secondary descriptions of the paper. The instance kernel is always the RBF. Its powers
    are RBF kernels too, so `gamma` also covers the paper's exponent.

    Examples
    --------
    >>> import mil
    >>> bags = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[0, 0], [3, 3]], [[3, 4], [1, 0]]]  # witnesses near (3, 3)
    >>> model = mil.MIKernelSVM().fit(bags, [0, 0, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[0, 1], [3, 3]]]).tolist()
    [0, 1]
    """

    def __init__(
        self,
        *,
        C: float = 10.0,
        gamma: float | str = "scale",
        normalisation: str = "cosine",
        tol: float = 1e-3,
        max_iter: int = MAX_ITER,
        class_weight: Any = None,
        pos_label: Any = None,
        cache_size: float = CACHE_SIZE,
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.normalisation = normalisation
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.cache_size = cache_size
