"""MICA: multiple-instance classification by successive linear programs."""

from typing import Any, ClassVar

import numpy as np

from mil.bags import Bags, Matrix, to_dense
from mil.kernels import Kernel
from mil.methods.base import Training
from mil.methods.base.kernel_machine import KernelExpansion
from mil.methods.base.parameter_checks import Dependencies
from mil.methods.convex_hull._reduced_kernel import ReducedKernelMachine, compute_kernel_features
from mil.solvers.linear.one_norm import solve_one_norm_svm
from mil.utils.cache import CacheSlot
from mil.utils.parameters import COUNT, FLAG, POSITIVE, Rule

_FEATURES: CacheSlot[tuple[Matrix | None, np.ndarray]] = CacheSlot("the basis, and kernel values with it")


class MICA(ReducedKernelMachine):
    """A 1-norm SVM in which each positive bag is represented by a convex combination of its instances.

    From Mangasarian & Wild 2008, "Multiple instance classification via successive linear programming". With v those
    combinations and f(x) = sum_j u_j k(z_j, x) + b::

        minimise  |u|_1 + C sum_B max(1 - sum_{x in B} v_x f(x), 0) + C sum_{x negative} max(1 + f(x), 0)

    alternating between (u, b) and v, starting from uniform v. With the linear kernel, u contains the feature weights,
    most of which are 0. A bag's score is its maximum instance score.

    Parameters
    ----------
    C : float, default=10.0
        The penalty for margin violations.
    kernel : {"rbf", "linear", "poly", "scaled_linear"}, default="rbf"
        The instance kernel, as in scikit-learn. "scaled_linear" is the linear kernel times `gamma`.
    gamma : float or str, default="scale"
        The kernel coefficient: a number; "scale" or "auto", as in scikit-learn; "median", for 1 / (2 x the median
        squared distance between training instances); or a multiple such as "scale/4".
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=0.0
        The constant term of the polynomial kernel.
    n_basis : int or None, default=200
        The number of training instances in the kernel expansion. None uses all.
    tol : float, default=0.01
        The relative decrease of the objective below which the alternation stops.
    max_rounds : int, default=50
        The maximum number of alternation rounds.
    balance : bool, default=True
        Whether to divide the cost of a negative instance by the mean size of the negative bags.
    class_weight : None, "balanced" or dict, default=None
        Class weights, which multiply C.
    pos_label : label or None, default=None
        The label of the bags that contain witnesses. None infers it from the label names, or takes the last sorted.
    random_state : int, default=0
        The seed for sampling the basis.

    Attributes
    ----------
    function_ : KernelExpansion
        The fitted f.
    objective_path_ : ndarray of shape (n_iter_,)
        The objective after each round.
    n_iter_ : int
        The number of rounds.
    instance_threshold_ : float
        The score above which an instance is a witness.
    witness_rate_ : float
        The fraction of instances in positive training bags that are predicted to be witnesses.
    converged_ : bool
        False if `fit` raised a ConvergenceWarning.
    classes_ : ndarray of shape (2,)
        The sorted class labels.
    n_features_in_ : int
        The number of features per instance.

    Notes
    -----
    Only the abstract of the paper was available; the formulation follows secondary descriptions. Possible differences:

    - The z_j are `n_basis` sampled training instances (a reduced kernel). Every instance is a constraint.
    - The linear program in v has many solutions. The one used is optimal for every b: all weight on each bag's
      top-scoring instance.
    - `balance` is an extension. Without it, the many negative instances can make f = -1 optimal.
    - The stopping criterion is not from the paper.

    Examples
    --------
    >>> import mil
    >>> bags = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[0, 0], [3, 3]], [[3, 4], [1, 0]]]  # witnesses near (3, 3)
    >>> model = mil.MICA().fit(bags, [0, 0, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[0, 1], [3, 3]]]).tolist()
    [0, 1]
    """

    _rules: ClassVar[dict[str, Rule]] = ReducedKernelMachine._rules | {
        "C": POSITIVE,
        "balance": FLAG,
        "max_rounds": COUNT,
    }
    _dependencies: ClassVar[Dependencies] = ReducedKernelMachine._dependencies | {
        "n_basis": ("kernel", ("rbf", "poly", "scaled_linear"))
    }

    def __init__(
        self,
        *,
        C: float = 10.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        n_basis: int | None = 200,
        tol: float = 1e-2,
        max_rounds: int = 50,
        balance: bool = True,
        class_weight: Any = None,
        pos_label: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.n_basis = n_basis
        self.tol = tol
        self.max_rounds = max_rounds
        self.balance = balance
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.random_state = random_state

    def _get_basis_size(self, bags: Bags) -> int:
        return bags.n_features if self.kernel == "linear" else super()._get_basis_size(bags)

    def _fit(self, data: Training) -> None:
        kernel = self._make_kernel(data.bags)
        basis, features = data.carry.fetch(_FEATURES, lambda: self._compute_features(kernel, data.bags))
        coef, intercept = self._run_alternation(data, features)
        if basis is None:
            self.function_ = KernelExpansion(kernel, coef[None], np.ones(1), intercept)
        else:
            support = np.flatnonzero(coef)
            self.function_ = KernelExpansion(kernel, basis[support], coef[support], intercept)
        scores = features @ coef + intercept
        self._warn_if_constant(scores)
        self._set_threshold(data, scores)

    def _compute_features(self, kernel: Kernel, bags: Bags) -> tuple[Matrix | None, np.ndarray]:
        if self.kernel == "linear":
            return None, to_dense(bags.X)
        basis = bags.X[self._sample_basis(bags)]
        return basis, compute_kernel_features(kernel, bags.X, basis)

    def _run_alternation(self, data: Training, features: np.ndarray) -> tuple[np.ndarray, float]:
        bags, is_positive = data.positive_bags, data.in_positive_bag
        candidates, p = features[is_positive], len(bags)
        examples = np.vstack((bags.sum(candidates) / bags.sizes[:, None], features[~is_positive]))
        sign = np.where(np.arange(len(examples)) < p, 1.0, -1.0)
        cost = self.C * np.concatenate((data.weights[data.positive], data.instance_weights[~is_positive]))
        if self.balance:
            cost[p:] /= data.bags.sizes[~data.positive].mean()
        solution, path = None, []
        for _ in range(self.max_rounds):
            solution = solve_one_norm_svm(examples, sign, cost, solution)
            path.append(solution.objective)
            witnesses = candidates[bags.argmax(candidates @ solution.coef)]
            if np.array_equal(witnesses, examples[:p]) or (len(path) > 1 and path[-1] >= (1 - self.tol) * path[-2]):
                break
            examples[:p] = witnesses
        else:
            self._warn_unconverged(f"max_rounds={self.max_rounds} was reached. Increase max_rounds or tol.")
        assert solution is not None
        if not solution.converged:
            self._warn_unconverged("the simplex method stalled on rounding errors. Scale the features, or decrease C.")
        self.objective_path_, self.n_iter_ = np.array(path), len(path)
        return solution.coef, solution.intercept
