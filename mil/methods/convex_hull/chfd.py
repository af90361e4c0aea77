"""CH-FD: Fisher's discriminant on convex-hull representatives of bags."""

from typing import Any, ClassVar

import numpy as np

from mil.methods.base import Training
from mil.methods.base.kernel_machine import KernelExpansion
from mil.methods.base.threshold import find_best_threshold
from mil.methods.convex_hull._reduced_kernel import ReducedKernelMachine, compute_kernel_features
from mil.solvers.linear.hull_fisher import solve_hull_fisher
from mil.utils.cache import CacheSlot
from mil.utils.parameters import COUNT, POSITIVE, Rule

_FEATURES: CacheSlot[np.ndarray] = CacheSlot("kernel values with the basis")


class CHFD(ReducedKernelMachine):
    """Fisher's discriminant, with each positive bag represented by one point of its convex hull.

    From Fung, Dundar, Krishnapuram & Rao 2006, "Multiple instance learning for computer aided diagnosis". With lambda
    the convex combinations in the kernel's feature space::

        minimise  var(f on those points) + var(f on negative instances) + ridge (|w|^2 + |lambda|^2)

    subject to a difference of 2 between the class means of f. Starting from uniform lambda, it alternates between a
    linear system for w and a quadratic program for lambda.

    Parameters
    ----------
    ridge : float, default=0.01
        The weight of both penalties.
    kernel : {"rbf", "linear", "poly", "scaled_linear"}, default="rbf"
        The instance kernel, as in scikit-learn. "scaled_linear" is the linear kernel times `gamma`.
    gamma : float or str, default="scale"
        The kernel coefficient: a number; "scale" or "auto", as in scikit-learn; "median", for 1 / (2 x the median
        squared distance between training instances); or a multiple such as "scale/4".
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=0.0
        The constant term of the polynomial kernel.
    n_basis : int or None, default=400
        The number of training instances in the kernel expansion. None uses all.
    tol : float, default=0.001
        The relative decrease of the objective below which the alternation stops.
    max_rounds : int, default=200
        The maximum number of alternation rounds.
    class_weight : None, "balanced" or dict, default=None
        Class weights, which multiply squared deviations and errors.
    pos_label : label or None, default=None
        The label of the bags that contain witnesses. None infers it from the label names, or takes the last sorted.
    random_state : int, default=0
        The seed for sampling the basis.

    Attributes
    ----------
    function_ : KernelExpansion
        The fitted f, shifted so that the threshold is 0.
    mixture_ : ndarray
        lambda, for the instances of the positive training bags.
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
    Only the abstract and introduction of the paper were available, so this is a reconstruction. Possible differences:

    - Every negative instance is a singleton bag, and a new bag's score is its maximum instance score.
    - Both penalties use the same `ridge`, and w is measured in the norm of the kernel's feature space.
    - w lies in the span of `n_basis` sampled instances (a reduced kernel). The variances use all instances.
    - Fisher's criterion defines no threshold. It is placed in the gap between training scores with the fewest errors,
      which is divided in proportion to the mean class weights.

    Examples
    --------
    >>> import mil
    >>> bags = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[0, 0], [3, 3]], [[3, 4], [1, 0]]]  # witnesses near (3, 3)
    >>> model = mil.CHFD().fit(bags, [0, 0, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[0, 1], [3, 3]]]).tolist()
    [0, 1]
    """

    _rules: ClassVar[dict[str, Rule]] = ReducedKernelMachine._rules | {"ridge": POSITIVE, "max_rounds": COUNT}

    def __init__(
        self,
        *,
        ridge: float = 0.01,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        n_basis: int | None = 400,
        tol: float = 1e-3,
        max_rounds: int = 200,
        class_weight: Any = None,
        pos_label: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.ridge = ridge
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.n_basis = n_basis
        self.tol = tol
        self.max_rounds = max_rounds
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.random_state = random_state

    def _fit(self, data: Training) -> None:
        kernel, basis, is_positive = self._make_kernel(data.bags), self._sample_basis(data.bags), data.in_positive_bag
        vectors = data.bags.X[basis]
        features = data.carry.fetch(_FEATURES, lambda: compute_kernel_features(kernel, data.bags.X, vectors))
        fit = solve_hull_fisher(
            features[is_positive],
            data.positive_bags.offsets,
            data.weights[data.positive] / data.positive.sum(),
            features[~is_positive],
            data.instance_weights[~is_positive] / (~is_positive).sum(),
            features[basis],
            self.ridge,
            self.tol,
            self.max_rounds,
        )
        if not fit.converged:
            self._warn_unconverged(f"max_rounds={self.max_rounds} was reached. Increase max_rounds or tol.")
        scores = features @ fit.w
        self._warn_if_constant(scores)
        threshold = self._find_threshold(data, data.bags.max(scores))
        self.function_ = KernelExpansion(kernel, vectors, fit.w, -threshold)
        self.mixture_, self.objective_path_ = fit.mixture, fit.objective_path
        self.n_iter_ = len(fit.objective_path)
        self._set_threshold(data, scores - threshold)

    def _find_threshold(self, data: Training, maxima: np.ndarray) -> float:
        """Training bags are often separable. Class weights can then only shift the threshold within the gap."""
        threshold = find_best_threshold(maxima, data.positive, data.weights, ties="middle")
        below, above = maxima[maxima <= threshold], maxima[maxima > threshold]
        negative, positive = data.weights[~data.positive].mean(), data.weights[data.positive].mean()
        if negative == positive or not (len(below) and len(above)):
            return threshold
        return float(below.max() + (above.min() - below.max()) * negative / (negative + positive))
