"""mi-SVM: an SVM that also optimises the labels of the instances in positive bags."""

import numpy as np

from mil.bags import Bags
from mil.methods.base import PoolScorer, Training
from mil.methods.instance_svm._alternation import AlternatingSVM, SVMSequence

TOL_FACTORS = (10.0, 1.0, 0.1, 0.01)  # multiples of tol


class InstanceMISVM(AlternatingSVM):
    """mi-SVM of Andrews et al. 2002, "Support vector machines for multiple-instance learning".

        minimise  |w|^2 / 2 + C sum_j max(1 - y_j f(x_j), 0)

    over f and the labels y, which are -1 in negative bags and +1 at least once in each positive bag. Starting from the
    bag labels, it fits an SVM and relabels the instances of positive bags by the sign of f, with each bag's top-scoring
    instance fixed at +1, until the labels repeat. The result is a local optimum, often with too many witnesses.

    The implementation follows secondary descriptions of the paper.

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
    >>> model = mil.InstanceMISVM().fit(bags, ["inactive", "active"] * 6)
    >>> model.predict([[[0.3], [5.4]], [[0.3], [0.8]]]).tolist()
    ['active', 'inactive']
    >>> model.predict_instances([[[0.3], [5.4]]])[0].tolist()
    ['inactive', 'active']
    """

    def _fit(self, data: Training) -> PoolScorer:
        svms = SVMSequence(self, data, self._make_gram(data.bags))

        def relabel(labels: np.ndarray) -> np.ndarray:
            # Refine the SVM until its error cannot change a label. The final SVM must reach tol in any case.
            for factor in TOL_FACTORS:
                svms.tol = factor * self.tol
                scores = svms.fit(labels, ~labels)
                proposed = scores > 0
                proposed[svms.bags.argmax(scores)] = True
                may_stop = factor <= 1 or not np.array_equal(proposed, labels)
                if may_stop and not _is_ambiguous(svms.bags, scores, svms.tol):
                    break
            return proposed

        converged = svms.iterate_until_repeat(np.ones(svms.bags.n_instances, bool), relabel)
        return self._store_solution(data, svms, converged)


def _is_ambiguous(bags: Bags, scores: np.ndarray, error: float) -> bool:
    """Return whether `error` could change a sign, or the top instance of a bag without a positive score."""
    top = bags.repeat_per_instance(bags.max(scores))
    return bool((np.abs(scores) < error).any() or ((top < 0) & (scores < top) & (scores > top - error)).any())
