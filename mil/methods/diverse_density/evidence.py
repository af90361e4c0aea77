"""Evidence confidence (Li & Yeung 2009): a score of how likely an instance of a positive bag is a witness.

`evidence_confidence` states the formula. A bag's weight is an exponent on its factor.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from mil.bags import Bags, Matrix, as_bags
from mil.exceptions import InputError
from mil.kernels import iter_distance_blocks, iter_row_slices, parse_gamma
from mil.methods.base import Training
from mil.methods.base.parameter_checks import make_gamma_rule
from mil.solvers.noisy_or import compute_log_probabilities
from mil.utils.cache import CacheSlot
from mil.utils.parameters import COUNT
from mil.utils.targets import check_labels

DEFAULT_SIGMA = "scale/2"
MAX_TABLE_SIZE = 2**23  # maximum instances * bags for caching the factors across the folds of a search

_FACTORS: CacheSlot[tuple[np.ndarray, np.ndarray, np.ndarray]] = CacheSlot("noisy-OR factors", latest_only=True)


SIGMA_RULE = make_gamma_rule("scale")


def evidence_confidence(
    bags: Any, y: Any, *, sigma: float | str = DEFAULT_SIGMA, pos_label: Any = None
) -> list[np.ndarray]:
    """Compute the natural logarithm of each instance's evidence confidence, a score for being a witness.

    From Li & Yeung 2009. With s(e, x) = exp(-|e - x|^2 / sigma^2), the confidence of an instance e is::

        prod_{B positive} [1 - prod_{x in B} (1 - s(e, x))]  prod_{B negative} prod_{x in B} (1 - s(e, x))

    The logarithm avoids underflow. Intermediate distances are computed in blocks of bounded size.

    Parameters
    ----------
    bags : sequence of 2-D arrays
        One array of instances by features for each bag, dense or sparse.
    y : array-like of shape (n_bags,)
        The bag labels, with two classes.
    sigma : float or str, default="scale/2"
        The width of the similarity exp(-squared distance / sigma^2): a number, or "scale" or a multiple of it. "scale"
        is the root-mean-square distance of the training instances from their mean.
    pos_label : label or None, default=None
        The label of the bags that contain witnesses. None infers it from the label names, or takes the last sorted.

    Returns
    -------
    list of ndarray
        One array per bag. Instances of negative bags have confidence 0, so their value is -inf.

    Notes
    -----
    s follows the paper. The product is reconstructed from its description of the noisy-OR model, and could not be
    checked against its equations 1 to 3.

    Examples
    --------
    >>> import mil
    >>> bags = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[0, 0], [3, 3]], [[3, 4], [1, 0]]]
    >>> confidence = mil.evidence_confidence(bags, [0, 0, 1, 1])
    >>> [int(values.argmax()) for values in confidence[2:]]
    [1, 0]
    >>> confidence[0].tolist()
    [-inf, -inf]
    """
    data = _check_input(bags, y, sigma, pos_label)
    return data.bags.split(compute_training_confidence(data, resolve_sigma(sigma, data.bags)))


def select_evidence(
    bags: Any, y: Any, *, m: int = 5, sigma: float | str = DEFAULT_SIGMA, pos_label: Any = None
) -> list[np.ndarray]:
    """Select the instances of each positive bag with the highest `evidence_confidence`.

    This is Algorithm 1 of Li & Yeung 2009.

    Parameters
    ----------
    bags : sequence of 2-D arrays
        One array of instances by features for each bag, dense or sparse.
    y : array-like of shape (n_bags,)
        The bag labels, with two classes.
    m : int, default=5
        The number of instances to select per positive bag. A smaller bag contributes all of its instances.
    sigma : float or str, default="scale/2"
        The width of the similarity exp(-squared distance / sigma^2): a number, or "scale" or a multiple of it. "scale"
        is the root-mean-square distance of the training instances from their mean.
    pos_label : label or None, default=None
        The label of the bags that contain witnesses. None infers it from the label names, or takes the last sorted.

    Returns
    -------
    list of ndarray
        For each bag, the row indices of its selected instances, by decreasing confidence. Empty for a negative bag.

    Examples
    --------
    >>> import mil
    >>> bags = [[[0, 0], [1, 0]], [[0, 1], [1, 1]], [[0, 0], [3, 3]], [[3, 4], [1, 0]]]
    >>> [rows.tolist() for rows in mil.select_evidence(bags, [0, 0, 1, 1], m=1)]
    [[], [], [1], [0]]
    """
    if not COUNT.accepts(m):
        raise InputError(f"m must be {COUNT.description}; got {m!r}.")
    data = _check_input(bags, y, sigma, pos_label)
    selected = select_most_confident(data, compute_training_confidence(data, resolve_sigma(sigma, data.bags)), m)
    rows = selected - data.bags.offsets[data.bags.owner[selected]]
    return np.split(rows, np.cumsum(np.minimum(data.bags.sizes, m) * data.positive)[:-1])


def resolve_sigma(sigma: float | str, bags: Bags) -> float:
    """Return the numeric value of `sigma` on `bags`."""
    rule, factor = parse_gamma(sigma)
    if rule is None:
        return factor
    X = bags.X
    mean = np.asarray(X.mean(axis=0)).ravel()
    if sparse.issparse(X):
        variance = X.multiply(X).sum() / X.shape[0] - mean @ mean
    else:
        variance = sum(np.square(X[rows] - mean).sum() for rows in iter_row_slices(*X.shape)) / len(X)
    return factor * float(np.sqrt(variance)) if variance > 0 else factor


def compute_log_confidence(points: Matrix, data: Training, sigma: float) -> np.ndarray:
    """Return ln EC of `points`, given the training bags."""
    factors = _iter_log_factors(points, data.bags, sigma)
    return np.concatenate([np.where(data.positive, log_pos, log_neg) @ data.weights for _, log_pos, log_neg in factors])


def compute_training_confidence(data: Training, sigma: float) -> np.ndarray:
    """Return ln EC of the training instances as one flat array."""
    confidence, pool = np.full(data.bags.n_instances, -np.inf), data.bags.pool
    shape = pool.X.shape[0], len(pool.offsets) - 1
    if not data.searching or shape[0] * shape[1] > MAX_TABLE_SIZE:
        confidence[data.in_positive_bag] = compute_log_confidence(data.positive_bags.X, data, sigma)
        return confidence
    # A factor depends on one instance and one bag, but on no label, so all folds can share it.
    is_cached, pos_table, neg_table = pool.shared.fetch(
        _FACTORS, lambda: (np.zeros(shape[0], bool), np.empty(shape), np.empty(shape)), sigma
    )
    rows, members = data.positive_bags.rows, data.bags.members
    if len(missing := rows[~is_cached[rows]]):
        for batch, log_pos, log_neg in _iter_log_factors(pool.X[missing], Bags(pool), sigma):
            pos_table[missing[batch]], neg_table[missing[batch]] = log_pos, log_neg
        is_cached[missing] = True
    index = np.ix_(rows, members)
    confidence[data.in_positive_bag] = np.where(data.positive, pos_table[index], neg_table[index]) @ data.weights
    return confidence


def select_most_confident(data: Training, confidence: np.ndarray, m: int) -> np.ndarray:
    """Return the indices of the m most confident instances of each positive bag, by bag and decreasing confidence."""
    bags = data.bags
    return np.lexsort((-confidence, bags.owner))[(bags.index_in_bag < m) & data.in_positive_bag]


def _iter_log_factors(points: Matrix, bags: Bags, sigma: float) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Yield slices of `points`, each with the log factors of the bags as positive and as negative bags."""
    for rows, block in iter_distance_blocks(points, bags.X):
        with np.errstate(all="ignore"):
            block /= np.square(sigma)
        if not np.isfinite(block.max()):
            raise InputError(f"The distances overflow at sigma={sigma:g}. Scale the features, or increase sigma.")
        yield rows, *compute_log_probabilities(block, bags.offsets)


def _check_input(bags: Any, y: Any, sigma: Any, pos_label: Any) -> Training:
    if not SIGMA_RULE.accepts(sigma):
        raise InputError(f"sigma must be {SIGMA_RULE.description}; got {sigma!r}.")
    bags = as_bags(bags)
    return Training(bags, check_labels(y, len(bags), pos_label)[1], np.ones(len(bags)))
