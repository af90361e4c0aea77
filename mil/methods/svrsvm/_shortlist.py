"""The first stage of the linear route: selecting a few thousand instances on which to solve problem (4).

The instances of each bag are ranked by their out-of-fold soft pooling score, and by their distance to the nearest
sampled negative instance. The second ranking finds witnesses that are not linearly separable. Both classes are ranked
in the same way, so negative bags contribute their hardest instances.
"""

import numpy as np
from scipy import sparse

from mil.bags import Bags, to_dense
from mil.base import Training
from mil.methods.base import budget
from mil.methods.base.sampling import select_evenly
from mil.methods.softpool._cross_fit import estimate_soft_pool_bytes, fit_pool
from mil.methods.svrsvm._fold_functions import compute_nearest_distances
from mil.solvers.kernel.distinct import DistinctInstances

LANDMARK_COUNT = 256  # sampled negative instances to which distances are computed
TOP_QUOTA = 0.7  # fraction of a bag's shortlist drawn from its top ranks; the rest is an even sample
TOP_RATE_FACTOR = 3.0  # the top ranks cover this multiple of the estimated witness rate


def select_shortlist(data: Training, transform: str, seed: int | None) -> Training:
    """Select instances of each bag, in float64. If there are too many bags, sample the bags first."""
    rng = np.random.default_rng(seed)
    data = _sample_bags(data, rng)
    bags = data.bags
    length = budget.get_shortlist_length(len(bags))
    if bags.sizes.max() <= length:
        return data.with_bags(bags.select_instances([np.arange(size) for size in bags.sizes]))
    scores = np.asarray(fit_pool(data, seed).scores.held_out_instances)
    novelty = compute_nearest_distances(bags, transform, _sample_landmarks(bags.take(~data.positive), rng))
    top_fraction = TOP_RATE_FACTOR * _estimate_witness_rate(scores, data.in_positive_bag)
    rankings = zip(bags.split(scores), bags.split(novelty), strict=True)
    selected = [_select_instances(*ranking, length, top_fraction) for ranking in rankings]
    return data.with_bags(bags.select_instances(selected))


def estimate_shortlist_memory(bags: Bags, n_folds: int, cache_size: float) -> float:
    """Estimate the peak memory in bytes for selecting the shortlist and solving the problem on it."""
    n_bags = min(len(bags), budget.MAX_SHORTLIST_BAGS)
    n_selected = min(bags.n_instances, n_bags * budget.get_shortlist_length(n_bags))
    return estimate_soft_pool_bytes(bags, n_folds) + min(8.0 * n_selected**2, cache_size * 2**20)


def compute_squared_radius(bags: Bags) -> float:
    """Return the median over the bags of the maximum squared distance of an instance from the mean.

    Unlike the variance, this is dominated neither by a few outliers nor by many instances near 0.
    """
    distinct = DistinctInstances.from_pool(bags.pool)
    centre = to_dense(bags.X.mean(axis=0)).ravel()
    if sparse.issparse(distinct.X):
        distances = distinct.norms - 2 * (distinct.X @ centre) + centre @ centre
    else:
        distances = np.square(distinct.X - centre).sum(axis=1)
    radii = bags.max(distances[distinct.column[bags.rows]])
    for radius in (np.median(radii), radii.max()):
        if radius > 0:
            return float(radius)
    return 1.0


def _sample_bags(data: Training, rng: np.random.Generator) -> Training:
    """Sample equally from each class in each fold, which preserves a rare class. Bags keep their folds."""
    if len(data.bags) <= budget.MAX_SHORTLIST_BAGS:
        return data
    strata = 2 * data.fold_indices + data.positive
    quota = budget.MAX_SHORTLIST_BAGS // (2 * len(data.folds)) + 1
    samples = [rng.permutation(np.flatnonzero(strata == stratum))[:quota] for stratum in np.unique(strata)]
    return data.select(np.isin(np.arange(len(data.bags)), np.concatenate(samples)))


def _sample_landmarks(bags: Bags, rng: np.random.Generator) -> Bags:
    """Sample instances at random, with an equal number from each bag."""
    owners = rng.permutation(max(len(bags), LANDMARK_COUNT))[:LANDMARK_COUNT] % len(bags)
    counts = np.bincount(owners, minlength=len(bags))
    sampled = bags.take(counts > 0)
    pairs = zip(sampled.sizes, counts[counts > 0], strict=True)
    return sampled.select_instances([rng.choice(size, min(count, size), replace=False) for size, count in pairs])


def _estimate_witness_rate(scores: np.ndarray, in_positive_bag: np.ndarray) -> float:
    """Estimate the witness rate from the relative frequency of low scores in positive and negative bags."""
    negative_cdf = np.linspace(0.3, 0.97, 15)
    thresholds = np.quantile(scores[~in_positive_bag], negative_cdf)
    positive_scores = np.sort(scores[in_positive_bag])
    positive_cdf = np.searchsorted(positive_scores, thresholds, "right") / len(positive_scores)
    return float(np.median(1 - positive_cdf / negative_cdf))


def _select_instances(scores: np.ndarray, novelty: np.ndarray, length: int, top_fraction: float) -> np.ndarray:
    """Select one bag's shortlist. The larger `top_fraction` is, the closer the result is to an even sample."""
    size = len(scores)
    if size <= length:
        return np.arange(size)
    by_score = np.argsort(-scores, kind="stable")
    if top_fraction >= TOP_QUOTA:
        return select_evenly(by_score, length)
    by_novelty = np.argsort(-novelty, kind="stable")
    interleaved = np.column_stack((by_score, by_novelty)).ravel()
    _, first_indices = np.unique(interleaved, return_index=True)
    ranking = interleaved[np.sort(first_indices)]
    n_from_top = round(TOP_QUOTA * length)
    top = max(int(top_fraction * size), n_from_top)
    n_first = (n_from_top + 1) // 2  # always included, since `top_fraction` may be a large overestimate
    top_sample = select_evenly(ranking[n_first:top], n_from_top - n_first)
    return np.concatenate((ranking[:n_first], top_sample, select_evenly(ranking[top:], length - n_from_top)))
