"""A baseline that uses only the number of instances in a bag."""

from typing import Any

import numpy as np

from mil.bags import Bags
from mil.methods.base import BagClassifier, Training
from mil.methods.calibration import fit_calibration
from mil.objectives import BINARY


class BagSize(BagClassifier):
    """A baseline: logistic regression on the logarithm of a bag's size. It reads no feature.

    A method that does no better may have learned only the amount of tissue, or the length of a text.

    Parameters
    ----------
    class_weight : "balanced", dict or None, default=None
        A weight for each label, which multiplies the loss terms of its bags.
    pos_label : label or None, default=None
        The label of the bags with witnesses. None infers it, such as "active" over "inactive", or takes the label
        that sorts last.

    Attributes
    ----------
    calibration_
        The map from the logarithm of the size to the log-odds of `pos_label`.
    classes_, pos_label_
        The two labels, sorted, and that of the bags with witnesses.

    Examples
    --------
    >>> import mil
    >>> bags = [[[0.0]] * size for size in (1, 2, 8, 9)]
    >>> mil.BagSize().fit(bags, [0, 0, 1, 1]).predict([[[0.0]] * 7]).tolist()
    [1]
    """

    streams = True

    def __init__(self, *, class_weight: Any = None, pos_label: Any = None) -> None:
        self.class_weight = class_weight
        self.pos_label = pos_label

    def predict_proba(self, bags: Any) -> np.ndarray:
        """Return probabilities, with one row per bag and one column for each of `classes_`."""
        return BINARY.apply_link(self.decision_function(bags))

    def memory_needed(self, bags: Bags) -> float:
        return 0.0

    def _fit(self, data: Training) -> None:
        self.calibration_ = fit_calibration(BINARY, np.log(data.bags.sizes)[:, None], data.y, data.weights, -np.inf)

    def _decision(self, bags: Bags) -> np.ndarray:
        return self.calibration_(np.log(bags.sizes)[:, None])

    def _warn_if_one_class(self, data: Training, training_scores: np.ndarray) -> None:
        """Do not warn: an uninformative size is the expected result."""
