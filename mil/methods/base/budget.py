"""The size limits of the linear route.

Each step has a budget of instances, which is divided equally among the bags.
"""

import math
from collections.abc import Iterator

import numpy as np

from mil.bags import Bags

# SVR-SVM+ is solved on a shortlist of instances, in time and memory that are quadratic in its size.
SHORTLIST_SIZE = 4000  # solved in about a second
ENSEMBLE_SHORTLIST_THRESHOLD = 5000  # instances; above it, an exact SVR-SVM+ costs more than all other members
SHORTLIST_SIZE_PER_BAG = 8  # the top instances of two rankings, and a few sampled ones
MAX_SHORTLIST_SIZE = 6400  # its kernel matrix takes 0.33 GB
MAX_SHORTLIST_BAGS = 1600  # with more, each bag would get fewer than four instances
MAX_SCORING_OPERATIONS = 5e10  # multiplications for scoring every instance; a few seconds

MAX_KERNEL_OPERATIONS = 8e9  # multiplications for a bag kernel, which compares all pairs of instances
MAX_KERNEL_BAGS = 1500  # with more, a bag kernel is too large for any sample length

TREE_SAMPLE_VALUES = 2**21  # feature values, on which a forest is fitted in about a second
MIN_TREE_INSTANCES_PER_BAG = 16  # fewer give poor quantiles
MAX_SAMPLE_VALUES = 2**25  # feature values, or 256 MB, of which a forest holds three copies

LARGE_BAG_SIZE = 100  # mean instances per bag; above it, the kernel members of an ensemble are not worth their time

# The boosted pool keeps two bytes per feature of every training instance, or uses principal components instead.
MAX_BOOSTED_VALUES = 2**27
MAX_BOOSTED_FEATURES = 96
MIN_BOOSTED_FEATURES = 8

BATCH_VALUES = 2**24  # feature values of the streamed bags that are scored together: 128 MB if loaded


def get_shortlist_length(bag_count: int) -> int:
    """Return the instances per bag on which SVR-SVM+ is solved."""
    minimum = min(SHORTLIST_SIZE_PER_BAG, round(MAX_SHORTLIST_SIZE / bag_count))
    return _divide_budget(SHORTLIST_SIZE, bag_count, max(minimum, 1))


def get_kernel_sample_length(bags: Bags) -> int:
    """Return the instances per bag for a method that compares all pairs of instances."""
    # Data with more features is usually sparse. The overhead of a pair equals about 50 features.
    pair_cost = min(bags.n_features, 500) + 50
    return _divide_budget(math.sqrt(MAX_KERNEL_OPERATIONS / pair_cost), len(bags), 2)


def get_tree_sample_length(bags: Bags) -> int:
    """Return the instances per bag for a forest."""
    length = _divide_budget(TREE_SAMPLE_VALUES / bags.n_features, len(bags), MIN_TREE_INSTANCES_PER_BAG)
    if bags.streamed:
        return min(length, _divide_budget(MAX_SAMPLE_VALUES / bags.n_features, len(bags), 1))
    return length


def get_boosted_feature_count(bags: Bags) -> int:
    """Return the maximum number of features or principal components for the boosted pool."""
    return min(_divide_budget(MAX_BOOSTED_VALUES, bags.n_instances, MIN_BOOSTED_FEATURES), MAX_BOOSTED_FEATURES)


def can_score(bags: Bags, vector_count: int) -> bool:
    """Return whether every instance can be compared with `vector_count` vectors within the budget."""
    pair_cost = bags.n_features + 40  # an exponential costs about as much as 40 features
    return bags.n_instances * vector_count * pair_cost <= MAX_SCORING_OPERATIONS


def iter_batches(bags: Bags) -> Iterator[Bags]:
    """Yield streamed bags in batches, each in a separate pool. In-memory bags form one batch."""
    slices = list(iter_bag_slices(bags, BATCH_VALUES // bags.n_features)) if bags.streamed else []
    if len(slices) <= 1:
        yield bags
        return
    for bag_slice in slices:
        yield bags.take(bag_slice).detach()


def iter_bag_slices(bags: Bags, max_instances: int) -> Iterator[slice]:
    """Yield consecutive slices of bags, each with at most `max_instances` instances or with a single bag."""
    start = 0
    while start < len(bags):
        limit = int(np.searchsorted(bags.offsets, bags.offsets[start] + max_instances, side="right")) - 1
        stop = max(limit, start + 1)
        yield slice(start, stop)
        start = stop


def _divide_budget(instance_count: float, bag_count: int, minimum: int) -> int:
    return max(int(instance_count / bag_count), minimum)
