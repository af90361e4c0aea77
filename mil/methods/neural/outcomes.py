"""`NeuralMIL` for regression, survival and multilabel targets."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from mil.base import BagClassifierMixin, SurvivalMixin, Training
from mil.methods.neural._estimator import BaseNeuralMIL, find_instance_thresholds, has_instance_scores
from mil.objectives import MULTILABEL
from mil.utils.parameters import Rule, integer_at_least, optional


class _ScalarNeuralMIL(BaseNeuralMIL):
    def predict(self, bags: Any) -> np.ndarray:
        """Return one number per bag. For survival it is the log hazard, relative to the mean training bag."""
        logits = self._compute_logits(bags)[:, 0]
        return self.target_offset_ + self.target_scale_ * logits

    @available_if(has_instance_scores)
    def instance_scores(self, bags: Any) -> list[np.ndarray]:
        """Return one array per bag, of the module's instance scores."""
        return [scores[:, 0] for scores in self._compute_instance_scores(self._check_bags(bags))]


class NeuralMILRegressor(RegressorMixin, _ScalarNeuralMIL):
    """`NeuralMIL` for one number per bag. The module has one output, and learns the z-score by least squares.

    Parameters
    ----------
    module, module_options, learning_rate, optimizer, betas, weight_decay, schedule, max_grad_norm, max_instances
        As in `NeuralMIL`. A `forward` with the parameter `y` gets this target.
    max_epochs, patience, tol, refit, cv, device, n_threads, random_state
        As in `NeuralMIL`.
    batch_size : int, optional
        The maximum number of bags per step. None means 1.

    Examples
    --------
    >>> import mil
    >>> bags = [[[k / 20], [0]] for k in range(40)]
    >>> model = mil.NeuralMILRegressor(module_options={"width": 32}, learning_rate=0.01, patience=5)
    >>> model.fit(bags, range(40)).score(bags, range(40)) > 0.8
    True
    """

    native_targets = ("continuous",)


class NeuralMILSurvival(SurvivalMixin, _ScalarNeuralMIL):
    """`NeuralMIL` for survival. `y` has one row per bag: its time, and 1 for an event or 0 if it is censored.

    The module has one output, a log hazard. It minimizes the Cox loss within each batch, and stops on the concordance.

    Parameters
    ----------
    module, module_options, learning_rate, optimizer, betas, weight_decay, schedule, max_grad_norm, max_instances
        As in `NeuralMIL`. A `forward` with the parameter `y` gets this target.
    max_epochs, patience, tol, refit, cv, device, n_threads, random_state
        As in `NeuralMIL`.
    batch_size : int, optional
        The maximum number of bags per step. None means 32. A batch is the risk set, so it needs at least 2.

    Examples
    --------
    >>> import mil
    >>> bags = [[[k / 20], [0]] for k in range(40)]
    >>> y = [(80 - 2 * k, k % 3 > 0) for k in range(40)]  # months, and whether the patient died then
    >>> mil.NeuralMILSurvival(module_options={"width": 32}, learning_rate=0.01).fit(bags, y).score(bags, y) > 0.9
    True
    """

    _default_batch_size = 32
    _rules: ClassVar[dict[str, Rule]] = BaseNeuralMIL._rules | {"batch_size": optional(integer_at_least(2))}

    def _finish_fit(self, data: Training, logits: np.ndarray, instance_scores: np.ndarray | None) -> None:
        self.target_offset_ = -float(logits.mean())  # the loss does not determine it, and folds' risks are compared


class NeuralMILMultilabel(BagClassifierMixin, BaseNeuralMIL):
    """`NeuralMIL` for several labels per bag, in one network. `y` has one column per label: 1, 0, or NaN if missing.

    The module has one output per label, its log-odds. Every prediction has one column per label.

    Parameters
    ----------
    module, module_options, learning_rate, optimizer, betas, weight_decay, schedule, max_grad_norm, max_instances
        As in `NeuralMIL`. A `forward` with the parameter `y` gets this target.
    max_epochs, patience, tol, refit, cv, device, n_threads, random_state
        As in `NeuralMIL`.
    batch_size : int, optional
        The maximum number of bags per step. None means 1.

    Examples
    --------
    >>> import mil
    >>> y = [[k % 2, k // 2 % 2] for k in range(40)]
    >>> bags = [[[3 * first, 0], [0, 3 * second]] for first, second in y]
    >>> model = mil.NeuralMILMultilabel(module_options={"width": 32}, learning_rate=0.01, patience=5).fit(bags, y)
    >>> model.predict([[[0, 0], [0, 3]]]).tolist()
    [[0, 1]]
    """

    native_targets = ("multilabel",)

    def decision_function(self, bags: Any) -> np.ndarray:
        """Return log-odds of shape (bags, labels)."""
        return self._compute_logits(bags)

    def predict(self, bags: Any) -> np.ndarray:
        """Return a 0/1 matrix of shape (bags, labels)."""
        return (self._compute_logits(bags) > 0).astype(np.int64)

    def predict_proba(self, bags: Any) -> np.ndarray:
        """Return probabilities of shape (bags, labels)."""
        return MULTILABEL.apply_link(self._compute_logits(bags))

    @available_if(has_instance_scores)
    def instance_scores(self, bags: Any) -> list[np.ndarray]:
        """Return one array per bag, of shape (instances, labels)."""
        return self._compute_instance_scores(self._check_bags(bags))

    @available_if(has_instance_scores)
    def predict_instances(self, bags: Any) -> list[np.ndarray]:
        """Return one array per bag, of shape (instances, labels): 1 for a witness, otherwise 0."""
        return [(scores > self.instance_threshold_).astype(np.int64) for scores in self.instance_scores(bags)]

    def _finish_fit(self, data: Training, logits: np.ndarray, instance_scores: np.ndarray | None) -> None:
        if instance_scores is not None:
            self.instance_threshold_ = find_instance_thresholds(data.bags, instance_scores, data.y)
