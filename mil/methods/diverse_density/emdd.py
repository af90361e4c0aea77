"""EM-DD: Diverse Density on one instance per bag, which is reselected in each round."""

from typing import Any, ClassVar

import numpy as np

from mil.bags import Bags, Pool
from mil.methods.diverse_density._concept import ConceptClassifier
from mil.solvers.diverse_density import (
    DensityProblem,
    LocalOptimum,
    compute_distances,
    compute_noisy_or_loss,
    maximise_density,
)
from mil.utils.parameters import COUNT, Rule, one_of

ROUND_TOL = 0.01  # relative change at which the rounds stop


class EMDD(ConceptClassifier):
    """Diverse Density on one instance per bag, which is reselected in each round.

    From Zhang & Goldman 2001, "EM-DD: an improved multiple-instance learning technique". With q(x) = exp(-sum_k s_k^2
    (x_k - t_k)^2), it searches for the point t and the scales s that maximise::

        prod_{positive B} max_{x in B} q(x)  prod_{negative B} (1 - max_{x in B} q(x))

    Each round selects the instance of maximum q in each bag, and maximises over these instances by L-BFGS.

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
    max_rounds : int, default=10
        The maximum number of rounds per start. Reaching it is part of the method, and raises no warning.
    stop_on : {"loss", "likelihood"}, default="loss"
        The rounds stop when this quantity changes by less than 1 %. "likelihood" is the criterion of Tax's MIL toolbox.
        "loss", its negative logarithm, usually stops earlier.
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
        The round that produced the result.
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
    The implementation follows secondary descriptions of the paper. No selection uses test bags. Differences from Tax's
    toolbox:

    - The starting points are selected by likelihood, not at random.
    - A round can decrease the likelihood of the whole bags, so the best round is kept, not the last.
    - The threshold maximises the training accuracy, instead of coming from logistic regression.

    Examples
    --------
    >>> import mil
    >>> bags = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[0, 0], [3, 3]], [[3, 4], [1, 0]]]  # witnesses near (3, 3)
    >>> model = mil.EMDD(stop_on="likelihood").fit(bags, [0, 0, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[0, 1], [3, 3]]]).tolist()
    [0, 1]
    """

    _rules: ClassVar[dict[str, Rule]] = ConceptClassifier._rules | {
        "max_rounds": COUNT,
        "stop_on": one_of("loss", "likelihood"),
    }

    def __init__(
        self,
        *,
        n_starts: int = 10,
        n_candidates: int = 300,
        scale: float | None = None,
        max_rounds: int = 10,
        stop_on: str = "loss",
        tol: float = 1e-3,
        max_iter: int = 1000,
        class_weight: Any = None,
        pos_label: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.n_starts = n_starts
        self.n_candidates = n_candidates
        self.scale = scale
        self.max_rounds = max_rounds
        self.stop_on = stop_on
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.random_state = random_state

    def _compute_loss(self, d: np.ndarray, problem: DensityProblem) -> float:
        nearest = np.minimum.reduceat(d, problem.offsets[:-1])
        return compute_noisy_or_loss(nearest, np.arange(len(nearest) + 1), problem.positive, problem.weights)[0]

    def _optimise_concept(self, start: np.ndarray, problem: DensityProblem) -> LocalOptimum:
        bags, singleton_offsets = Bags(Pool(problem.X, problem.offsets)), np.arange(len(problem.offsets))
        concept, d = start, compute_distances(start, problem.X)
        previous, rounds = self._compute_loss(d, problem), []
        for count in range(1, self.max_rounds + 1):
            nearest = problem._replace(X=problem.X[bags.argmax(-d)], offsets=singleton_offsets)
            concept, _, _, converged = maximise_density(concept, nearest, self.tol, self.max_iter)
            d = compute_distances(concept, problem.X)
            loss = self._compute_loss(d, problem)
            rounds.append(LocalOptimum(concept, loss, count, converged))
            if self._has_converged(previous, loss):
                break
            previous = loss
        return min(rounds, key=lambda result: result.loss)

    def _has_converged(self, previous: float, loss: float) -> bool:
        if self.stop_on == "loss":
            return abs(loss - previous) <= ROUND_TOL * previous
        return bool(np.log1p(-ROUND_TOL) < previous - loss < np.log1p(ROUND_TOL))
