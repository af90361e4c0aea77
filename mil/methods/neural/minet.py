"""mi-Net and MI-Net: a network with a fixed pooling, of instance probabilities or of instance embeddings."""

from collections.abc import Sequence
from typing import Any, ClassVar

from mil.methods.neural._layers import Array, Segments, Weights, apply_linear, pool_mean, sigmoid
from mil.methods.neural._network import NumpyNetworkClassifier
from mil.utils.parameters import Rule, one_of

EPSILON = 1e-30  # keeps the logarithm of a probability finite


class MINet(NumpyNetworkClassifier):
    """A network that pools over a bag's instances. Training needs the extra `torch`.

    From Wang, Yan, Tang, Bai & Liu 2018, "Revisiting multiple instance neural networks". ReLU layers map each instance
    to h. A bag is positive with the probability::

        MI-Net: sigmoid(w . pool(h) + b)        mi-Net: pool(sigmoid(w . h + b))

    A bag scores the log-odds of that, and an instance w . h + b, like a bag that contains only it.

    Parameters
    ----------
    level : {"embedding", "instance"}, default="embedding"
        What is pooled: h, as in MI-Net, or the instances' probabilities, as in mi-Net.
    pooling : {"max", "mean", "lse"}, default="max"
        The maximum, the mean, or the log-mean-exp.
    layers : tuple of int, default=(256, 128, 64)
        The widths of the ReLU layers that compute h.
    dropout : float, default=0.5
        The dropout probability of h.
    learning_rate : float or tuple of float, default=0.001
        Adam's learning rate. Of several, the validation set selects one, as in `NeuralMIL`.
    weight_decay : float, default=0.01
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
    The network is that of its authors' code, without deep supervision or residual connections. They use one bag per
    step, with SGD for 50 epochs and settings for each data set. This class uses batches, with Adam and early stopping.

    Examples
    --------
    >>> import mil
    >>> data = mil.data.load("synthetic", n_bags=60, witness_rate=1)
    >>> model = mil.MINet(pooling="mean").fit(data.bags, data.y)
    >>> model.score(data.bags, data.y) > 0.8
    True
    """

    _rules: ClassVar[dict[str, Rule]] = NumpyNetworkClassifier._rules | {
        "level": one_of("embedding", "instance"),
        "pooling": one_of("max", "mean", "lse"),
    }

    def __init__(
        self,
        *,
        level: str = "embedding",
        pooling: str = "max",
        layers: tuple[int, ...] = (256, 128, 64),
        dropout: float = 0.5,
        learning_rate: float | Sequence[float] = 1e-3,
        weight_decay: float = 1e-2,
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
        self.level = level
        self.pooling = pooling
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

    def _compute_log_odds(self, weights: Weights, h: Array, bags: Segments, xp: Any) -> Array:
        if self.level == "embedding":
            return apply_linear(weights, "output", self._pool_embeddings(h, bags, xp))
        z = apply_linear(weights, "output", h)
        if self.pooling == "max":
            return bags.max(z)
        # The probability and its complement are pooled separately, since 1 - p loses all precision where p is near 1.
        p, q = sigmoid(z, xp), sigmoid(-z, xp)
        if self.pooling == "mean":
            p, q = pool_mean(p, bags), pool_mean(q, bags)
        else:
            p, q = xp.log1p(pool_mean(xp.expm1(p), bags)), -xp.log1p(pool_mean(xp.expm1(-q), bags))
        return xp.log(p + EPSILON) - xp.log(q + EPSILON)

    def _pool_embeddings(self, h: Array, bags: Segments, xp: Any) -> Array:
        if self.pooling == "mean":
            return pool_mean(h, bags)
        maxima = bags.max(h)
        return (
            maxima
            if self.pooling == "max"
            else maxima + xp.log(pool_mean(xp.exp(h - bags.repeat_per_instance(maxima)), bags))
        )
