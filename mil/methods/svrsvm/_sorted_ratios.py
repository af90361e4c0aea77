"""Section 4 of Li & Sminchisescu 2010: from instance ratios to bag labels and an instance threshold."""

import numpy as np

from mil.bags import Bags


def sort_ratios(bags: Bags, ratios: np.ndarray, width: int) -> np.ndarray:
    """Return one row per bag: its ratios in descending order, truncated or zero-padded to `width`."""
    order = np.argsort(-ratios)
    # A stable sort of small integers is a radix sort, which is several times faster than lexsort.
    order = order[np.argsort(bags.owner[order].astype(np.min_scalar_type(len(bags))), kind="stable")]
    vectors = np.zeros((len(bags), width))
    mask = bags.index_in_bag < width if width < bags.sizes.max() else slice(None)
    vectors[bags.owner[mask], bags.index_in_bag[mask]] = ratios[order][mask]
    return vectors


def find_instance_threshold(
    bags: Bags, ratios: np.ndarray, positive: np.ndarray, predicted_positive: np.ndarray
) -> float:
    """Return the midpoint of the maximum ratio in predicted negative bags and the next higher one in a positive bag.

    If no bag is predicted negative, the true negative bags are used. If no positive bag has a higher ratio, the
    threshold is that maximum, so no training instance is a witness.
    """
    negative = ~positive if predicted_positive.all() else ~predicted_positive
    max_negative = bags.max(ratios)[negative].max()
    higher = ratios[bags.repeat_per_instance(positive) & (ratios > max_negative)]
    return float((max_negative + higher.min()) / 2 if len(higher) else max_negative)
