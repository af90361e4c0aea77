"""Any PyTorch module as a classifier over bags."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from mil.base import BagClassifierMixin, Training, convert_to_class
from mil.exceptions import ConstantModelWarning
from mil.methods.neural._estimator import BaseNeuralMIL, find_instance_thresholds, has_instance_scores
from mil.methods.neural.outcomes import NeuralMILMultilabel, NeuralMILRegressor, NeuralMILSurvival
from mil.objectives import BINARY, MULTICLASS, compute_margins


class NeuralMIL(BagClassifierMixin, BaseNeuralMIL):
    """Trains a PyTorch module to classify bags into two or more classes. This needs the extra `torch`.

    The module is built as `module(n_features, n_outputs, **module_options)`. Two classes have one output, the log-odds,
    and more have one each. `forward(X, mask)` gets padded bags, as float32 of shape (bags, instances, features), and a
    boolean mask of shape (bags, instances) that is False on the padding. A parameter `coords` gets the instances' x and
    y. A parameter `y` gets the class codes in training, and otherwise None. `forward` returns the logits, of shape
    (bags, outputs), or a dict of `logits` and any of:

    - `instance_scores`, of shape (bags, instances) or (bags, instances, outputs), high for witnesses;
    - `loss`, a scalar or one value per bag, which is added to the cross-entropy;
    - `auxiliary_logits`, of shape (bags, parts, outputs): further predictions of the labels, whose mean loss is added.

    Parameters
    ----------
    module : str or callable, default="abmil"
        "abmil", "clam", "dsmil", "transmil" or "dtfd"; a custom class, or its import path. The method configs of those
        five names also set their authors' optimizers.
    module_options : dict, optional
        Keyword arguments of the module, such as `{"width": 256}`.
    learning_rate : float or tuple of float, default=(0.0001, 0.0003, 0.001)
        Several values train in lockstep, and the validation set selects one. Once one beats chance there, the worst is
        pruned every `patience / 2` epochs.
    optimizer : {"adam", "adamw", "lookahead_radam"}, default="adam"
        Adam adds the weight decay to the gradient; the others decouple it.
    betas : tuple of float, default=(0.9, 0.999)
        The decay rates of the optimizer's moment estimates.
    weight_decay : float, default=0.00001
        Applies to all parameters.
    schedule : {"constant", "cosine"}, default="constant"
        "cosine" decays the learning rate to 0 at `max_epochs`.
    max_grad_norm : float, optional
        The gradient norm is clipped to this value.
    batch_size : int, default=1
        The maximum number of bags per step.
    max_instances : int, optional
        Each step draws a new random sample of this size from a larger bag. Predictions use all instances.
    max_epochs : int, default=100
        The maximum number of epochs. Reaching it gives a warning.
    patience : int, optional
        Training stops after this many epochs in which the validation error has not decreased by `tol`. They count once
        the network beats chance on the validation set or fits its training bags; with under 50 validation bags, no
        earlier epoch is selected. None means the epochs of 1,000 steps, limited to 5 to 20.
    tol : float, default=0.001
        The minimum decrease of that error, a Brier score.
    refit : bool, default=True
        Whether training continues from the best epoch on all bags, for half as many epochs.
    cv : int, default=5
        The validation set is one of this many stratified folds, unless `fit` gets one. With 1, it is the training set.
    device : str, default="cpu"
        The PyTorch device, such as "cuda". A machine without that device predicts on the CPU.
    n_threads : int, default=1
        The number of PyTorch threads. It affects rounding, and so the model.
    class_weight : "balanced", dict or None, default=None
        A weight for each label, which multiplies the loss terms of its bags.
    pos_label : label or None, default=None
        The label of the bags with witnesses. None infers it, such as "active" over "inactive", or takes the label
        that sorts last.
    random_state : int or None, default=0
        The seed of the validation set, the batches, and the module's draws from PyTorch, NumPy or `random`.

    Attributes
    ----------
    weights_ : dict of ndarray
        The trained module's `state_dict`.
    learning_rate_ : float
        The selected learning rate.
    validation_errors_ : dict of ndarray
        For each learning rate, the Brier score of the validation set after each epoch.
    n_iter_ : int
        The number of epochs at the selected learning rate, excluding the refit.
    instance_threshold_ : float or ndarray
        The witness threshold that best separates the training bags by their top instance score; one per class if there
        are more than two. This attribute and the next exist only if the module scores instances.
    witness_rate_ : float
        The fraction of instances in positive training bags that are classified as witnesses.
    converged_ : bool
        False if the fit warned that it had not converged.
    classes_ : ndarray
        The labels, sorted.
    n_features_in_ : int
        The number of features of an instance.

    Examples
    --------
    >>> import mil
    >>> data = mil.data.load("synthetic", n_bags=60, witness_rate=1)
    >>> small = {"width": 32, "attention_width": 8}
    >>> model = mil.NeuralMIL("clam", module_options=small, learning_rate=0.01, patience=5).fit(data.bags, data.y)
    >>> model.score(data.bags, data.y) > 0.8
    True
    """

    native_targets = ("binary", "multiclass")

    def __init__(
        self,
        module: str | Callable[..., Any] = "abmil",
        *,
        module_options: dict[str, Any] | None = None,
        learning_rate: float | Sequence[float] = (1e-4, 3e-4, 1e-3),
        optimizer: str = "adam",
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 1e-5,
        schedule: str = "constant",
        max_grad_norm: float | None = None,
        batch_size: int = 1,
        max_instances: int | None = None,
        max_epochs: int = 100,
        patience: int | None = None,
        tol: float = 1e-3,
        refit: bool = True,
        cv: int = 5,
        device: str = "cpu",
        n_threads: int = 1,
        class_weight: Any = None,
        pos_label: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.module = module
        self.module_options = module_options
        self.learning_rate = learning_rate
        self.optimizer = optimizer
        self.betas = betas
        self.weight_decay = weight_decay
        self.schedule = schedule
        self.max_grad_norm = max_grad_norm
        self.batch_size = batch_size
        self.max_instances = max_instances
        self.max_epochs = max_epochs
        self.patience = patience
        self.tol = tol
        self.refit = refit
        self.cv = cv
        self.device = device
        self.n_threads = n_threads
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.random_state = random_state

    def decision_function(self, bags: Any) -> np.ndarray:
        """Return the log-odds of `classes_[1]`. With more classes, return each logit's margin over the best other."""
        logits = self._compute_logits(bags)
        if len(self.classes_) > 2:
            return compute_margins(logits)
        return -logits[:, 0] if self._is_positive_first else logits[:, 0]

    def predict(self, bags: Any) -> np.ndarray:
        """Return one label per bag."""
        codes = self.predict_proba(bags).argmax(axis=1)
        return self.classes_[codes]

    def predict_proba(self, bags: Any) -> np.ndarray:
        """Return probabilities, with one row per bag and one column for each of `classes_`."""
        logits = self._compute_logits(bags)
        if len(self.classes_) > 2:
            return MULTICLASS.apply_link(logits)
        return BINARY.apply_link(-logits if self._is_positive_first else logits)

    @available_if(has_instance_scores)
    def instance_scores(self, bags: Any) -> list[np.ndarray]:
        """Return one array per bag, high for witnesses: with more than two classes, those of its predicted class."""
        return [scores[:, output] for scores, output in self._score_with_top_output(bags)]

    @available_if(has_instance_scores)
    def class_instance_scores(self, bags: Any) -> list[np.ndarray]:
        """Return one array per bag, of shape (instances, classes). Of two classes, only the positive has a column."""
        return self._compute_instance_scores(self._check_bags(bags))

    @available_if(has_instance_scores)
    def predict_instances(self, bags: Any) -> list[np.ndarray]:
        """Return one array of labels per bag. With more than two classes, 1 marks a witness of its predicted class."""
        scored = self._score_with_top_output(bags)
        thresholds = np.atleast_1d(self.instance_threshold_)
        flags = [scores[:, output] > thresholds[output] for scores, output in scored]
        return [flag.astype(np.int64) if len(self.classes_) > 2 else self._label_instances(flag) for flag in flags]

    def for_target(self, kind: str) -> Any:
        """Return this network for "continuous", "multilabel" or "survival". CLAM needs classes, and returns None."""
        name = str(getattr(self.module, "__name__", self.module))
        if name.lower().rpartition(".")[2] == "clam":
            return None
        classes = {"continuous": NeuralMILRegressor, "multilabel": NeuralMILMultilabel, "survival": NeuralMILSurvival}
        return convert_to_class(self, classes.get(kind), batch_size=None if self.batch_size == 1 else self.batch_size)

    def _score_with_top_output(self, bags: Any) -> list[tuple[np.ndarray, int]]:
        """Return each bag's instance scores, and the index of its largest logit."""
        bags = self._check_bags(bags)
        outputs = self._get_predictions(bags)[0].argmax(axis=1).tolist()
        return list(zip(self._compute_instance_scores(bags), outputs, strict=True))

    def _finish_fit(self, data: Training, logits: np.ndarray, instance_scores: np.ndarray | None) -> None:
        if instance_scores is not None:
            targets = (BINARY if data.objective is BINARY else MULTICLASS).binarize(data.y)
            thresholds = find_instance_thresholds(data.bags, instance_scores, targets)
            self.instance_threshold_ = float(thresholds[0]) if len(thresholds) == 1 else thresholds
            self.witness_rate_ = float(
                (instance_scores > thresholds)[data.bags.repeat_per_instance(targets == 1)].mean()
            )
        if np.ptp(data.objective.apply_link(logits).argmax(axis=1)) == 0:
            message = "classifies every training bag as the same class. Check that the features vary, and are scaled."
            warnings.warn(f"NeuralMIL {message}", ConstantModelWarning, stacklevel=3)
