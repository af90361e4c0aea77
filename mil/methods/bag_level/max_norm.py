"""A baseline that uses only the Euclidean norm of each instance."""

from typing import Any

import numpy as np

from mil.bags import Bags
from mil.kernels import check_norm_overflow, compute_squared_norms
from mil.methods.base import InstanceClassifier, Training
from mil.methods.base.threshold import find_best_threshold


class MaxNorm(InstanceClassifier):
    """A baseline that predicts a bag as positive if its maximum instance norm exceeds a threshold.

    An instance's score is its Euclidean norm. Only the threshold is learned, by maximising training accuracy. High
    accuracy indicates a benchmark whose labels are predictable from feature magnitudes. Scaling changes the norms.

    Parameters
    ----------
    class_weight : None, "balanced" or dict, default=None
        The cost of a misclassified bag of each class.
    pos_label : label or None, default=None
        The label of the bags that contain witnesses. None infers it from the label names, or takes the last sorted.

    Attributes
    ----------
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

    Examples
    --------
    >>> import mil
    >>> bags = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[0, 0], [3, 3]], [[3, 4], [1, 0]]]  # witnesses near (3, 3)
    >>> model = mil.MaxNorm().fit(bags, [0, 0, 1, 1])
    >>> round(model.instance_threshold_, 2)
    2.83
    >>> model.predict([[[1, 1], [0, 0]], [[0, 1], [3, 3]]]).tolist()
    [0, 1]
    """

    def __init__(self, *, class_weight: Any = None, pos_label: Any = None) -> None:
        self.class_weight = class_weight
        self.pos_label = pos_label

    @property
    def streams(self) -> bool:
        return True

    def memory_needed(self, bags: Bags) -> float:
        if not bags.streamed:
            return super().memory_needed(bags)
        return 32.0 * bags.n_instances  # the norms and derived arrays

    def _fit(self, data: Training) -> None:
        norms = self._instance_scores(data.bags)
        max_norms = data.bags.max(norms)
        self._warn_if_constant(max_norms)
        self._set_threshold(data, norms, find_best_threshold(max_norms, data.positive, data.weights))

    def _instance_scores(self, bags: Bags) -> np.ndarray:
        norms = np.sqrt(np.concatenate([compute_squared_norms(block) for _, block in bags.blocks(dtype=np.float64)]))
        check_norm_overflow(norms)
        return norms
