"""MI-SVM: an SVM on one witness for each positive bag."""

import numpy as np
from scipy import sparse

from mil.bags import Bags, Pool
from mil.methods.base import PoolScorer, Training
from mil.methods.instance_svm._alternation import AlternatingSVM, SVMSequence
from mil.utils.cache import CacheSlot

_WITH_MEANS: CacheSlot[Pool] = CacheSlot("the pool with its bags' means")


class BagMISVM(AlternatingSVM):
    """MI-SVM of Andrews et al. 2002, "Support vector machines for multiple-instance learning".

        minimise  |w|^2 / 2 + C sum_{B positive} max(1 - max_{x in B} f(x), 0)
                  + C sum_{x negative} max(1 + f(x), 0)

    Each positive bag is first represented by its mean in input space (not in the kernel's feature space), and then by
    its top-scoring instance under the previous SVM, until these witnesses repeat. The result is a local optimum.

    The implementation follows secondary descriptions of the paper. Every negative instance has its own slack variable.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the loss.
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
        The maximum number of alternation rounds.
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
    >>> model = mil.BagMISVM().fit(bags, ["inactive", "active"] * 6)
    >>> model.predict([[[0.3], [5.4]], [[0.3], [0.8]]]).tolist()
    ['active', 'inactive']
    >>> model.predict_instances([[[0.3], [5.4]]])[0].tolist()
    ['inactive', 'active']
    """

    def _fit(self, data: Training) -> PoolScorer:
        pool = data.bags.pool.shared.fetch(_WITH_MEANS, lambda: _append_means(data.bags.pool))
        gram = self._make_gram(Bags(pool, data.bags.members))
        svms = SVMSequence(self, data, gram)
        means = Bags(pool, len(data.bags.pool.offsets) - 1 + svms.bags.members)
        cost = self.C * data.weights[data.positive]

        def select_witnesses(witnesses: np.ndarray) -> np.ndarray:
            return svms.columns[svms.bags.argmax(svms.fit_columns(witnesses, cost, np.zeros_like(cost)))]

        return self._store_solution(data, svms, svms.iterate_until_repeat(gram.get_columns(means), select_witnesses))


def _append_means(pool: Pool) -> Pool:
    """Append each bag's mean to the pool as a singleton bag, so that one kernel matrix covers both.

    The original instances keep their rows, so the matrix is also valid for bags of the original pool.
    """
    n, sizes = pool.X.shape[0], np.diff(pool.offsets)
    means = sparse.csr_array((np.repeat(1 / sizes, sizes), np.arange(n), pool.offsets)) @ pool.X
    X = sparse.csr_array(sparse.vstack((pool.X, means))) if sparse.issparse(pool.X) else np.vstack((pool.X, means))
    return Pool(X, np.concatenate((pool.offsets, n + 1 + np.arange(len(sizes)))))
