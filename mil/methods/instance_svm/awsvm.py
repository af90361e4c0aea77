"""AW-SVM: annealing over the choice of each positive bag's witness."""

from typing import Any

import numpy as np

from mil.bags import Bags
from mil.methods.base.kernel_machine import CACHE_SIZE
from mil.methods.instance_svm._alternation import SVMSequence
from mil.methods.instance_svm._annealing import AnnealedSVM, compute_squared_hinge
from mil.solvers.beliefs import compute_witness_beliefs
from mil.solvers.kernel.dual import MAX_ITER

MIN_RELATIVE_BELIEF = 1e-3  # relative to the maximum belief in the bag


class AWSVM(AnnealedSVM):
    """AW-SVM of Gehler & Chapelle 2007, "Deterministic annealing for multiple-instance learning".

        minimise  |w|^2 / 2 + C sum_j p_j l(Y_j f(x_j)) + T sum_j p_j ln p_j

    where Y is the bag label, p = 1 in negative bags, and p sums to 1 in each positive bag, starting from uniform.
    A final SVM uses every instance with a non-negligible p at the full cost C.

    The default is T = 0, the variant that Li & Sminchisescu's Table 1 quotes.
    The paper's "quadratic loss" is implemented as l(t) = max(1 - t, 0)^2. The tolerance on p is not from the paper.

    Parameters
    ----------
    C : float, default=5.0
        The weight of the loss. Gehler & Chapelle penalise |w|^2 instead of |w|^2 / 2, so their C = 10 is 5 here.
    annealing : bool, default=False
        If True, T starts at 10 C and is divided by 1.5 whenever p converges. If False, T is 1e-8 C throughout.
    kernel : {"rbf", "linear", "poly", "scaled_linear"}, default="rbf"
        The instance kernel, as in scikit-learn. "scaled_linear" is the linear kernel times `gamma`.
    gamma : float or str, default="scale"
        The kernel coefficient: a number; "scale" or "auto", as in scikit-learn; "median", for 1 / (2 x the median
        squared distance between training instances); or a multiple such as "scale/4".
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=0.0
        The constant term of the polynomial kernel.
    max_rounds : int, default=500
        The maximum number of alternation rounds per temperature.
    tol : float, default=0.001
        The optimality violation at which an SVM stops.
    max_iter : int, default=10000000
        The maximum number of solver iterations per SVM.
    class_weight : "balanced", dict or None, default=None
        Class weights, which multiply the loss terms of each bag.
    pos_label : label or None, default=None
        The label of the bags that contain witnesses. None infers it from the label names, or takes the last sorted.
    cache_size : float, default=1024.0
        The kernel cache size in MB.

    Attributes
    ----------
    function_ : KernelExpansion
        The fitted f, with `vectors`, `coef` and `intercept`. A bag's score is its maximum instance score.
    n_iter_, converged_
        The number of SVMs solved, and whether the stopping criteria were met.
    witness_rate_ : float
        The fraction of instances in positive training bags with f > 0.
    classes_, pos_label_
        The sorted class labels, and the label of the bags that contain witnesses.

    Examples
    --------
    >>> import mil
    >>> bags = [[[k / 10], [5 + k / 10 if k % 2 else 1]] for k in range(12)]  # odd bags have a witness near 5
    >>> model = mil.AWSVM().fit(bags, ["inactive", "active"] * 6)
    >>> model.predict([[[0.3], [5.4]], [[0.3], [0.8]]]).tolist()
    ['active', 'inactive']
    >>> model.predict_instances([[[0.3], [5.4]]])[0].tolist()
    ['inactive', 'active']
    """

    def __init__(
        self,
        *,
        C: float = 5.0,
        annealing: bool = False,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        max_rounds: int = 500,
        tol: float = 1e-3,
        max_iter: int = MAX_ITER,
        class_weight: Any = None,
        pos_label: Any = None,
        cache_size: float = CACHE_SIZE,
    ) -> None:
        self.C = C
        self.annealing = annealing
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.max_rounds = max_rounds
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.cache_size = cache_size

    def _init_beliefs(self, bags: Bags) -> np.ndarray:
        return bags.repeat_per_instance(1 / bags.sizes)

    def _fit_svm_step(self, svms: SVMSequence, p: np.ndarray) -> np.ndarray:
        return svms.fit(p)

    def _update_beliefs(self, svms: SVMSequence, scores: np.ndarray, T: float) -> np.ndarray:
        return compute_witness_beliefs(compute_squared_hinge(scores), svms.bags.offsets, T)

    def _finalise_svm(self, svms: SVMSequence, p: np.ndarray) -> None:
        svms.fit(p > MIN_RELATIVE_BELIEF * svms.bags.repeat_per_instance(svms.bags.max(p)))
