"""AL-SVM: annealing over the labels of all instances in positive bags."""

from typing import Any

import numpy as np

from mil.bags import Bags
from mil.methods.base.kernel_machine import CACHE_SIZE
from mil.methods.instance_svm._alternation import Rounds
from mil.methods.instance_svm._annealing import AnnealedSVM, squared_hinge
from mil.solvers.beliefs import compute_label_beliefs
from mil.solvers.kernel.dual import MAX_ITER


class ALSVM(AnnealedSVM):
    """AL-SVM of Gehler & Chapelle 2007, "Deterministic annealing for multiple-instance learning".

        minimise  |w|^2 / 2 + C sum_j [p_j l(f_j) + (1 - p_j) l(-f_j)]
                  + T sum_j [p_j ln p_j + (1 - p_j) ln(1 - p_j)]

    where p_j is the belief that instance j is positive: 0 in negative bags, and at least 1 in sum over each
    positive bag. Annealing starts from p = 1/2, and tends to find too few witnesses. With `annealing=False`
    it starts from the bags' labels, which makes it mi-SVM with a squared loss, and tends to find too many.

    One departure: copies of an instance share its label, so a bag in which every instance occurs at least k
    times needs a sum of k. With a sum of 1 the copies would split one witness, and none would be called
    positive.

    The loss l is their "quadratic loss", read as l(t) = max(1 - t, 0)^2. The tolerance on p is ours.

    Parameters
    ----------
    C : float, default=5.0
        The cost of the loss. Gehler & Chapelle penalise |w|^2 and we half of it, so their C = 10 is 5 here.
    annealing : bool, default=True
        Whether T starts at 10 C and is divided by 1.5 whenever p has settled, or is 0 (1e-8 C) from the start.
    kernel : {"rbf", "linear", "poly", "scaled_linear"}, default="rbf"
        The kernel between instances, as in scikit-learn. "scaled_linear" is the linear one times gamma.
    gamma : float or str, default="scale"
        The kernel's width: a number; scikit-learn's "scale" or "auto"; "median", which sets sigma to the median
        distance between instances; or a multiple of a rule, such as "scale/4".
    degree : int, default=3
        The polynomial kernel's degree.
    coef0 : float, default=0.0
        The polynomial kernel's constant.
    max_rounds : int, default=500
        The cap on rounds of alternation at each temperature.
    tol : float, default=0.001
        The optimality violation at which an SVM stops.
    max_iter : int, default=10000000
        The cap on the solver's steps for each SVM.
    class_weight : "balanced", dict or None, default=None
        A weight for each label, which multiplies its bags' terms.
    pos_label : label or None, default=None
        The label of the bags that hold witnesses. None takes the evident one, such as "active" beside "inactive",
        or else the one that sorts last.
    cache_size : float, default=1024.0
        MB for kernel rows and distances.

    Attributes
    ----------
    function_ : Expansion
        The fitted f, with its `vectors`, `coef` and `intercept`. A bag scores as its top instance.
    n_iter_, converged_
        How many SVMs were solved, and whether the stopping rules were met.
    witness_rate_ : float
        The share of instances in positive training bags with f > 0.
    classes_, pos_label_
        The two labels, sorted, and the one that marks bags with witnesses.

    Examples
    --------
    >>> import mil
    >>> bags = [[[k / 10], [5 + k / 10 if k % 2 else 1]] for k in range(12)]  # odd bags have a witness near 5
    >>> model = mil.ALSVM().fit(bags, ["inactive", "active"] * 6)
    >>> model.predict([[[0.3], [5.4]], [[0.3], [0.8]]]).tolist()
    ['active', 'inactive']
    >>> model.predict_instances([[[0.3], [5.4]]])[0].tolist()
    ['inactive', 'active']
    """

    def __init__(
        self,
        *,
        C: float = 5.0,
        annealing: bool = True,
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

    def _prior(self) -> tuple[float, float]:
        """How hard each bag is pulled towards a witness rate, in units of C, and that rate."""
        return 0.0, 0.0

    def _first_beliefs(self, bags: Bags) -> np.ndarray:
        return np.full(bags.n_instances, 0.5 if self.annealing else 1.0)

    def _svm_step(self, rounds: Rounds, p: np.ndarray) -> np.ndarray:
        return rounds.fit(p, 1 - p)

    def _p_step(self, rounds: Rounds, scores: np.ndarray, T: float) -> np.ndarray:
        d = squared_hinge(scores) - squared_hinge(-scores)
        return compute_label_beliefs(d, rounds.bags.offsets, rounds.fewest_copies, T, *self._prior())
