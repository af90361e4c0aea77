"""Attention MIL: a network that learns the weight of each instance in its bag."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from mil.methods.neural._layers import Array, Segments, Weights, apply_linear, sigmoid
from mil.methods.neural._network import NumpyNetworkClassifier
from mil.utils.parameters import COUNT, FLAG, Rule


class AttentionMIL(NumpyNetworkClassifier):
    """A network that pools a bag by learned weights. Training needs the extra `torch`.

    From Ilse, Tomczak & Welling 2018, "Attention-based deep multiple instance learning". ReLU layers map each instance
    to h. A bag scores the log-odds c . sum(a h) + b, where::

        a = softmax over the bag of w . tanh(V h),   or, gated, of w . (tanh(V h) * sigmoid(U h))

    An instance scores c . h + b, like a bag that contains only it; a bag's score is their mean, weighted by a. The
    weights a are unsigned and relative to their bag, so `attention_weights` returns them separately.

    Parameters
    ----------
    gated : bool, default=False
        Whether the attention has the gate sigmoid(U h).
    attention_width : int, default=64
        The number of rows of V and U.
    layers : tuple of int, default=(256, 128, 64)
        The widths of the ReLU layers that compute h.
    dropout : float, default=0.5
        The dropout probability of h.
    learning_rate : float or tuple of float, default=0.001
        Adam's learning rate. Of several, the validation set selects one, as in `NeuralMIL`.
    weight_decay : float, default=0.0001
        The L2 penalty on the weight matrices.
    batch_size : int or None, default=None
        The number of bags per step. None means a tenth of the bags, limited to 8 to 128.
    max_epochs : int, default=200
        The maximum number of epochs. Reaching it gives a warning.
    patience : int, default=10
        Training stops after this many epochs in which the validation loss has not decreased by `tol`.
    wait_for_learning : bool, default=False
        Whether those epochs count only once the network has begun to learn, as in `NeuralMIL`.
    tol : float, default=0.001
        The minimum decrease of that loss, a Brier score.
    refit : bool, default=True
        Whether training continues from the best epoch on all bags, for half as many epochs.
    cv : int, default=5
        The validation set is one of this many stratified folds. With 1, it is the training set.
    device : str, default="cpu"
        The PyTorch device for training, such as "cuda" or "mps". Prediction needs only NumPy.
    n_threads : int, default=1
        The number of PyTorch threads during a fit. It affects rounding, and so the model.
    class_weight : "balanced", dict or None, default=None
        A weight for each label, which multiplies the loss terms of its bags.
    pos_label : label or None, default=None
        The label of the bags with witnesses. None infers it, such as "active" over "inactive", or takes the label
        that sorts last.
    random_state : int or None, default=0
        The seed of the validation set, the initial weights, the batches and the dropout.

    Attributes
    ----------
    weights_ : dict of ndarray
        The trained network.
    learning_rate_ : float
        The selected learning rate.
    validation_loss_ : ndarray
        The Brier score of the validation set after each epoch.
    n_iter_ : int
        The number of epochs, excluding the refit.
    instance_threshold_ : float
        An instance that scores above it is a witness.
    witness_rate_ : float
        The fraction of instances in positive training bags that are classified as witnesses.
    converged_ : bool
        False if the fit warned that it had not converged.
    classes_ : ndarray of shape (2,)
        The labels, sorted.
    n_features_in_ : int
        The number of features of an instance.

    Notes
    -----
    The attention is that of its authors' code for images, in which V and U have biases. Their settings for feature
    vectors were not checked: the layers are MI-Net's. They use one bag per step, and this class uses batches.

    Examples
    --------
    >>> import mil
    >>> data = mil.data.load("synthetic", n_bags=60, witness_rate=1)
    >>> model = mil.AttentionMIL(gated=True).fit(data.bags, data.y)
    >>> model.score(data.bags, data.y) > 0.8
    True
    >>> round(float(model.attention_weights(data.bags)[0].sum()), 6)
    1.0
    """

    _rules: ClassVar[dict[str, Rule]] = NumpyNetworkClassifier._rules | {"gated": FLAG, "attention_width": COUNT}

    def __init__(
        self,
        *,
        gated: bool = False,
        attention_width: int = 64,
        layers: tuple[int, ...] = (256, 128, 64),
        dropout: float = 0.5,
        learning_rate: float | Sequence[float] = 1e-3,
        weight_decay: float = 1e-4,
        batch_size: int | None = None,
        max_epochs: int = 200,
        patience: int = 10,
        wait_for_learning: bool = False,
        tol: float = 1e-3,
        refit: bool = True,
        cv: int = 5,
        device: str = "cpu",
        n_threads: int = 1,
        class_weight: Any = None,
        pos_label: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.gated = gated
        self.attention_width = attention_width
        self.layers = layers
        self.dropout = dropout
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.patience = patience
        self.wait_for_learning = wait_for_learning
        self.tol = tol
        self.refit = refit
        self.cv = cv
        self.device = device
        self.n_threads = n_threads
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.random_state = random_state

    def attention_weights(self, bags: Any) -> list[np.ndarray]:
        """Return one array per bag, which sums to 1."""
        weights = []
        for chunk, h in self._iter_embeddings(self._check_bags(bags)):
            weights += chunk.split(self._compute_attention(self.weights_, h, chunk, np)[:, 0])
        return weights

    def _get_layer_shapes(self, n_features: int) -> dict[str, tuple[int, int]]:
        inner = dict.fromkeys("VU" if self.gated else "V", (self.layers[-1], self.attention_width))
        return super()._get_layer_shapes(n_features) | inner | {"w": (self.attention_width, 1)}

    def _compute_attention(self, weights: Weights, h: Array, bags: Segments, xp: Any) -> Array:
        hidden = xp.tanh(apply_linear(weights, "V", h))
        if self.gated:
            hidden = hidden * sigmoid(apply_linear(weights, "U", h), xp)
        logits = hidden @ weights["w.weight"]  # a softmax ignores a bias
        exponentials = xp.exp(logits - bags.repeat_per_instance(bags.max(logits)))
        return exponentials / bags.repeat_per_instance(bags.sum(exponentials))

    def _compute_log_odds(self, weights: Weights, h: Array, bags: Segments, xp: Any) -> Array:
        return bags.sum(self._compute_attention(weights, h, bags, xp) * apply_linear(weights, "output", h))
