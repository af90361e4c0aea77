"""miFV: a linear SVM on each bag's Fisher vector."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA

from mil.bags import Bags, Matrix, to_dense
from mil.bags.transforms import signed_root
from mil.methods.bag_level._bag_sets import BagSet, BagSVM
from mil.methods.base import Training
from mil.solvers.kernel.dual import MAX_ITER
from mil.solvers.kernel.rows import RowCache
from mil.solvers.mixture import Mixture, fit_mixture, init_posteriors
from mil.utils.cache import CacheSlot
from mil.utils.parameters import COUNT, FLAG, FRACTION, SEED, Rule, optional

EM_TOL, EM_MAX_ITER = 1e-3, 1000
MIN_MAGNITUDE = 1e-9  # smaller Fisher vector entries are rounding errors, which the square root would amplify

_ENCODED: CacheSlot[tuple[Encoder, bool, np.ndarray, RowCache]] = CacheSlot("the training bags' Fisher vectors")
_NEW_VECTORS: CacheSlot[tuple[Encoder, np.ndarray]] = CacheSlot("Fisher vectors of new bags", latest_only=True)


@dataclass
class Projection:
    """Selects the non-constant features, centres them unless they are sparse, and applies any PCA `axes`."""

    columns: np.ndarray
    centre: np.ndarray | None
    axes: np.ndarray | None = None

    def __call__(self, X: Matrix) -> Matrix:
        if self.centre is None:
            return sparse.csr_array(X[:, self.columns])
        X = to_dense(X[:, self.columns]) - self.centre
        return X if self.axes is None else X @ self.axes.T


@dataclass
class Encoder:
    """Maps bags to Fisher vectors, with signed square roots and unit norm."""

    projection: Projection
    mixture: Mixture
    mixing: bool

    def __call__(self, bags: BagSet) -> np.ndarray:
        X = self.projection(bags.vectors)
        vectors = self.mixture.compute_fisher_vectors(X, bags.normalise_masses(), self.mixing)
        vectors = signed_root(np.where(np.abs(vectors) > MIN_MAGNITUDE, vectors, 0.0))
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), MIN_MAGNITUDE)


class MIFV(BagSVM):
    """A linear SVM on one Fisher vector per bag. It has no instance scores.

    From Wei, Wu & Zhou 2014, "Scalable multi-instance learning". A Gaussian mixture with diagonal covariances is fitted
    to all training instances. A bag's Fisher vector is the gradient of its log-likelihood with respect to the mixture
    parameters. Each entry is replaced by its signed square root, and the vector is normalised to unit length.

    Parameters
    ----------
    C : float, default=1.0
        The penalty for margin violations.
    n_components : int, default=2
        The number of mixture components, limited to the number of distinct instances.
    mixing : bool, default=True
        Whether the vector includes the gradient for the mixing weights. Without it, witnesses that form a separate
        component are not detected.
    pca : float or None, default=None
        If set, first project onto the principal components that explain this fraction of the variance. This densifies
        sparse bags.
    variance_floor : float, default=0.01
        The minimum variance of a component, relative to the feature's variance over all instances.
    tol : float, default=0.001
        The SVM tolerance, as in scikit-learn.
    max_iter : int, default=10000000
        The maximum number of solver iterations.
    class_weight : None, "balanced" or dict, default=None
        Class weights, which multiply C.
    pos_label : label or None, default=None
        The label of the bags that contain witnesses. None infers it from the label names, or takes the last sorted.
    random_state : int or None, default=0
        The seed for initialising EM.

    Attributes
    ----------
    encoder_ : Encoder
        Has a `projection` of the instances, and a `mixture` with `weights`, `means` and `variances`.
    coef_ : ndarray
        The SVM's weight for each entry of a Fisher vector.
    intercept_ : float
        The intercept of the SVM.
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
    The implementation follows secondary descriptions of the paper, which correspond to `mixing=False`. The variance
    floor is not from the paper. Constant features are dropped, and bag weights affect only the SVM.

    Examples
    --------
    >>> import mil
    >>> bags = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[0, 0], [3, 3]], [[3, 4], [1, 0]]]  # witnesses near (3, 3)
    >>> model = mil.MIFV(n_components=1).fit(bags, [0, 0, 1, 1])
    >>> model.predict([[[1, 1], [0, 0]], [[0, 1], [3, 3]]]).tolist()
    [0, 1]
    """

    _rules: ClassVar[dict[str, Rule]] = BagSVM._rules | {
        "n_components": COUNT,
        "mixing": FLAG,
        "pca": optional(FRACTION),
        "variance_floor": FRACTION,
        "random_state": SEED,
    }
    _shares: ClassVar[tuple[str, ...]] = ("n_components", "mixing", "pca", "variance_floor", "random_state", "tol")

    def __init__(
        self,
        *,
        C: float = 1.0,
        n_components: int = 2,
        mixing: bool = True,
        pca: float | None = None,
        variance_floor: float = 0.01,
        tol: float = 1e-3,
        max_iter: int = MAX_ITER,
        class_weight: Any = None,
        pos_label: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.C = C
        self.n_components = n_components
        self.mixing = mixing
        self.pca = pca
        self.variance_floor = variance_floor
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.random_state = random_state

    def memory_needed(self, bags: Bags) -> float:
        rows = 6 * self.n_components * len(bags) + (0 if self.pca is None else 3 * bags.n_instances)
        return super().memory_needed(bags) + 2 * bags.nbytes + 8.0 * rows * bags.n_features

    def _fit(self, data: Training) -> None:
        self.encoder_, converged, vectors, rows = data.carry.fetch(_ENCODED, lambda: self._fit_encoder(data.bags))
        if not converged:
            self._warn_unconverged(f"EM for the mixture reached {EM_MAX_ITER} iterations. Decrease n_components.")
        self.coef_ = self._solve_svm(data, rows, np.arange(len(vectors))).coef @ vectors

    def _fit_encoder(self, bags: Bags) -> tuple[Encoder, bool, np.ndarray, RowCache]:
        """Compute everything that is independent of C."""
        bag_set = BagSet.from_bags(bags)
        projection, counts = self._fit_projection(bag_set), bag_set.masses.sum(axis=1)
        X = projection(bag_set.vectors)
        start = np.ones((len(counts), 1))
        if X.shape[1]:
            start = init_posteriors(X, counts, min(self.n_components, len(counts)), self.random_state)
        mixture, converged = fit_mixture(X, counts, start, self.variance_floor, EM_TOL, EM_MAX_ITER)
        encoder = Encoder(projection, mixture, bool(self.mixing))
        vectors = encoder(bag_set)
        return encoder, converged, vectors, RowCache.holding(vectors @ vectors.T)

    def _fit_projection(self, bags: BagSet) -> Projection:
        X, counts = bags.vectors, bags.masses.sum(axis=1)
        low, high = to_dense(X.min(axis=0)).ravel(), to_dense(X.max(axis=0)).ravel()
        # Sparse rows are not centred, so the variance of a near-constant feature would be lost to cancellation.
        columns = np.flatnonzero(high - low > (1e-5 if sparse.issparse(X) else 1e-15) * np.abs(high))
        if sparse.issparse(X) and self.pca is None:
            return Projection(columns, None)
        projection = Projection(columns, (counts @ X)[columns] / counts.sum())
        if self.pca is not None and len(columns):
            instances = np.repeat(projection(X), counts.astype(int), axis=0)
            # Even for pca=1, drop the components that contain only rounding error.
            projection.axes = PCA(min(self.pca, 1 - 1e-12), svd_solver="full").fit(instances).components_
        return projection

    def _decision(self, bags: Bags) -> np.ndarray:
        vectors = bags.get_cached(_NEW_VECTORS, self.encoder_, lambda: self.encoder_(BagSet.from_bags(bags)))
        return vectors @ self.coef_ + self.intercept_
