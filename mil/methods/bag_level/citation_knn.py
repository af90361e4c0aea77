"""Citation-kNN: a vote among a bag's nearest training bags and the training bags that have it as a neighbour."""

from typing import Any, ClassVar

import numpy as np

from mil.bags import Bags, Pool
from mil.kernels import compute_squared_norms
from mil.methods.bag_level._bag_sets import BagSet
from mil.methods.base import BagClassifier, PoolScorer, Training
from mil.solvers.bag_pairs import iter_distance_strips, reduce_pair_minima
from mil.solvers.kernel.distinct import DistinctInstances
from mil.utils.cache import CacheSlot
from mil.utils.parameters import COUNT, Rule, optional

TIE_TOL = 1e-12  # squared distances within this fraction of the largest squared norm are tied

_DISTANCES: CacheSlot[np.ndarray] = CacheSlot("minimum squared distances between bags")
_NEIGHBOURS: CacheSlot[tuple[BagSet, float, np.ndarray]] = CacheSlot("the training bags, and their sorted distances")
_NEW_DISTANCES: CacheSlot[tuple[BagSet, np.ndarray]] = CacheSlot("distances to a model's bags", latest_only=True)


class CitationKNN(BagClassifier):
    """A vote of a bag's references and citers among the training bags. It has no instance scores.

    From Wang & Zucker 2000, "Solving the multiple-instance problem: a lazy learning approach". The distance between two
    bags is the minimum distance between their instances. A bag's references are its nearest training bags, and its
    citers are the training bags that would have it among their nearest. The score is (positive - negative votes) / all
    votes, so a tie is negative.

    Parameters
    ----------
    n_references : int, default=2
        R, the number of references.
    n_citers : int or None, default=None
        C: a training bag cites its C nearest bags. None is R + 2.
    class_weight : None, "balanced" or dict, default=None
        Class weights, which multiply a bag's votes.
    pos_label : label or None, default=None
        The label of the bags that contain witnesses. None infers it from the label names, or takes the last sorted.

    Attributes
    ----------
    bags_ : BagSet
        The training bags.
    votes_ : ndarray of shape (n_bags,)
        The weight of each training bag, with a negative sign for negative bags.
    reach_ : ndarray of shape (n_bags,)
        The squared distance within which each training bag cites.
    tied_share_ : ndarray of shape (n_bags,)
        The fraction of its vote that it gives to a bag at exactly that distance.
    slack_ : float
        The tolerance within which squared distances are tied.
    converged_ : bool
        False if `fit` raised a ConvergenceWarning.
    classes_ : ndarray of shape (2,)
        The sorted class labels.
    n_features_in_ : int
        The number of features per instance.

    Notes
    -----
    The implementation follows secondary descriptions of the paper, with one addition: bags tied at the last ranks
    divide those votes, so the result depends on neither order nor rounding. Bags with a common instance have distance
    0.

    Examples
    --------
    >>> import mil
    >>> bags = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[0, 0], [3, 3]], [[3, 4], [1, 0]]]  # witnesses near (3, 3)
    >>> model = mil.CitationKNN(n_references=1, n_citers=1).fit(bags, [0, 0, 1, 1])
    >>> model.predict([[[1, 1], [0, 2]], [[5, 0], [3, 3]]]).tolist()
    [0, 1]
    """

    _rules: ClassVar[dict[str, Rule]] = {"n_references": COUNT, "n_citers": optional(COUNT)}

    def __init__(
        self, *, n_references: int = 2, n_citers: int | None = None, class_weight: Any = None, pos_label: Any = None
    ) -> None:
        self.n_references = n_references
        self.n_citers = n_citers
        self.class_weight = class_weight
        self.pos_label = pos_label

    def memory_needed(self, bags: Bags) -> float:
        return super().memory_needed(bags) + 5 * 8.0 * len(bags) ** 2

    def _fit(self, data: Training) -> PoolScorer:
        members, distances = data.bags.members, _get_pool_distances(data.bags.pool)
        neighbours = data.carry.fetch(_NEIGHBOURS, lambda: _find_neighbours(data.bags, distances))
        self.bags_, self.slack_, sorted_distances = neighbours
        self.votes_ = np.where(data.positive, data.weights, -data.weights)
        k = self.n_references + 2 if self.n_citers is None else self.n_citers
        self.reach_ = sorted_distances[:, min(k, len(members)) - 1].copy()
        nearer, tied = self._compare_distances(sorted_distances, self.reach_[:, None])
        self.tied_share_ = (k - nearer.sum(axis=1)) / (tied.sum(axis=1) + 1)  # plus one for the query bag
        if not sorted_distances[:, -2].max() > self.slack_:
            self._warn_if_constant(np.zeros(1))
        return lambda bags: self._compute_votes(distances[np.ix_(bags.members, members)])

    def _decision(self, bags: Bags) -> np.ndarray:
        def compute_distances() -> np.ndarray:
            new = BagSet.from_bags(bags)
            strips = iter_distance_strips(*self.bags_.align_vectors(new))
            return reduce_pair_minima(strips, self.bags_.masses, new.masses, "min")

        return self._compute_votes(bags.get_cached(_NEW_DISTANCES, self.bags_, compute_distances))

    def _compute_votes(self, distances: np.ndarray) -> np.ndarray:
        """Compute the scores from `distances`, which has one row per query bag and one column per training bag."""
        k = min(self.n_references, distances.shape[1])
        nearer, tied = self._compare_distances(distances, np.partition(distances, k - 1)[:, [k - 1]])
        fractions = nearer + tied * ((k - nearer.sum(axis=1)) / tied.sum(axis=1))[:, None]
        nearer, tied = self._compare_distances(distances, self.reach_)
        fractions += nearer + tied * self.tied_share_
        scores = fractions @ self.votes_ / (fractions @ np.abs(self.votes_))
        return np.round(scores, 12)  # rounding makes ties exactly 0

    def _compare_distances(self, distances: np.ndarray, limit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return masks of the distances that are below `limit`, and of those tied with it."""
        nearer = distances < limit - self.slack_
        return nearer, ~nearer & (distances <= limit + self.slack_)


def _get_pool_distances(pool: Pool) -> np.ndarray:
    def compute_distances() -> np.ndarray:
        X, masses = DistinctInstances.from_pool(pool).centred, BagSet.from_pool(pool).masses
        return reduce_pair_minima(iter_distance_strips(X, X), masses, masses, "min")

    return pool.shared.fetch(_DISTANCES, compute_distances)


def _find_neighbours(bags: Bags, distances: np.ndarray) -> tuple[BagSet, float, np.ndarray]:
    """Return the bags, the tie tolerance, and each bag's sorted distances, with infinity for itself."""
    bag_set, pairwise = BagSet.from_bags(bags), distances[np.ix_(bags.members, bags.members)]
    np.fill_diagonal(pairwise, np.inf)
    max_norm = float(compute_squared_norms(bag_set.align_vectors(bag_set)[0]).max())
    return bag_set, TIE_TOL * max_norm, np.sort(pairwise, axis=1)
