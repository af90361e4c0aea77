"""Diverse Density: the point that is near every positive bag and far from every negative instance."""

from typing import Any

import numpy as np

from mil.methods.diverse_density._concept import ConceptClassifier
from mil.solvers.diverse_density import DensityProblem, LocalOptimum, compute_noisy_or_loss, maximise_density


class DiverseDensity(ConceptClassifier):
    """The point that is near every positive bag and far from every negative instance.

    From Maron & Lozano-Perez 1998, "A framework for multiple-instance learning". With
    q(x) = exp(-sum_k s_k^2 (x_k - t_k)^2), L-BFGS maximises over the point t and the scales s::

        prod_{positive B} [1 - prod_{x in B} (1 - q(x))]  prod_{negative B} prod_{x in B} (1 - q(x))

    An instance's score is log q. The threshold on a bag's maximum score maximises the training accuracy.

    Parameters
    ----------
    n_starts : int, default=10
        The number of local searches. The result with the highest likelihood is kept.
    n_candidates : int, default=300
        The number of sampled instances of positive bags from which the starting points are selected by likelihood.
    scale : float or None, default=None
        The initial s of every feature. None uses 1 / sqrt(total feature variance), which is the customary 0.1 for 100
        standardised features.
    tol : float, default=0.001
        The relative increase of the log-likelihood below which L-BFGS stops.
    max_iter : int, default=1000
        The maximum number of iterations per L-BFGS run.
    class_weight : None, "balanced" or dict, default=None
        Class weights, which multiply a bag's log-likelihood and its error.
    pos_label : label or None, default=None
        The label of the bags that contain witnesses. None infers it from the label names, or takes the last sorted.
    random_state : int, default=0
        The seed for sampling the candidates.

    Attributes
    ----------
    point_ : ndarray of shape (n_features_in_,)
        The point t.
    scales_ : ndarray of shape (n_features_in_,)
        The scales s. A constant feature has 0.
    loss_ : float or None
        Their negative log-likelihood; None if no feature varies.
    n_iter_ : int
        The number of iterations of the best search.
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
    The objective follows Li & Yeung 2009 (equations 5 and 6), and was not checked against the original paper. The paper
    starts from every instance of the positive bags; this starts from those with the highest initial likelihood.

    Examples
    --------
    >>> import mil
    >>> bags = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[0, 0], [3, 3]], [[3, 4], [1, 0]]]  # witnesses near (3, 3)
    >>> model = mil.DiverseDensity().fit(bags, [0, 0, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[0, 1], [3, 3]]]).tolist()
    [0, 1]
    """

    def __init__(
        self,
        *,
        n_starts: int = 10,
        n_candidates: int = 300,
        scale: float | None = None,
        tol: float = 1e-3,
        max_iter: int = 1000,
        class_weight: Any = None,
        pos_label: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.n_starts = n_starts
        self.n_candidates = n_candidates
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.random_state = random_state

    def _compute_loss(self, d: np.ndarray, problem: DensityProblem) -> float:
        return compute_noisy_or_loss(d, problem.offsets, problem.positive, problem.weights)[0]

    def _optimise_concept(self, start: np.ndarray, problem: DensityProblem) -> LocalOptimum:
        return maximise_density(start, problem, self.tol, self.max_iter)
