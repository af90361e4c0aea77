"""Feature transforms and per-bag sampling, for classifiers with the parameters `feature_transform` and `route`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mil.bags import Bags
from mil.bags.transforms import signed_root
from mil.base import Training
from mil.methods.base.approximation import ROUTE
from mil.methods.base.budget import iter_batches
from mil.preprocessing import compute_feature_statistics
from mil.utils.cache import CacheSlot
from mil.utils.parameters import COUNT, SEED, one_of, optional

SAMPLING_RULES = {
    "feature_transform": optional(one_of("none", "sqrt")),
    "route": ROUTE,
    "cv": COUNT,
    "random_state": SEED,
}

_STATISTICS: CacheSlot[tuple[np.ndarray, ...]] = CacheSlot("feature statistics", latest_only=True)
_ROOTS: CacheSlot[Bags] = CacheSlot("signed square roots")
_ORDERS: CacheSlot[list[np.ndarray]] = CacheSlot("instance order along a fixed direction", latest_only=True)
_SAMPLE: CacheSlot[Bags] = CacheSlot("instance sample", latest_only=True)


def fit_sampling(model: Any, data: Training, sample_length: int | None) -> Training:
    """Set the model's `transform_` and `sample_length_`, and return the data after applying them."""
    model.transform_ = model.feature_transform or "none"
    model.sample_length_ = sample_length
    return data.with_bags(_apply_sampling(model, data.bags))


def score_samples(model: Any, bags: Bags, scorer: Callable[[Bags], np.ndarray]) -> np.ndarray:
    """Apply `scorer` to the bags in batches, after the model's fitted transform and sampling."""
    return np.concatenate([scorer(_apply_sampling(model, batch)) for batch in iter_batches(bags)])


def _apply_sampling(model: Any, bags: Bags) -> Bags:
    if model.sample_length_ is not None:
        return sample_bags(bags, model.sample_length_, model.transform_)
    return transform_bags(bags.in_memory() if model.route_ == "exact" else bags, model.transform_)


def count_sampled_instances(bags: Bags, sample_length: int | None) -> int:
    return bags.n_instances if sample_length is None else int(np.minimum(bags.sizes, sample_length).sum())


def get_feature_statistics(bags: Bags) -> tuple[np.ndarray, ...]:
    """Return `feature_statistics(bags)`, cached so that the members of an ensemble share one pass over the bags."""
    return bags.pool.shared.fetch(_STATISTICS, lambda: compute_feature_statistics(bags), bags.members.tobytes())


def transform_bags(bags: Bags, transform: str) -> Bags:
    """Return the bags unchanged for "none", and their signed square roots for "sqrt"."""
    if transform == "none":
        return bags
    return bags.pool.shared.fetch(_ROOTS, lambda: bags.transformed(signed_root), bags.members.tobytes())


def sample_bags(bags: Bags, length: int, transform: str = "none") -> Bags:
    """Return at most `length` instances per bag, transformed and in float64.

    They are evenly spaced in rank along a fixed direction, so the sample depends on neither the instance order nor the
    other bags. The ranks are cached, so that a second sample needs no pass over the bags.
    """
    members = bags.members.tobytes()

    def draw_sample() -> Bags:
        orders = bags.pool.shared.fetch(_ORDERS, lambda: _sort_instances(bags), members)
        sample = bags.select_instances([select_evenly(order, length).astype(np.int64) for order in orders])
        return sample.transformed(signed_root) if transform == "sqrt" else sample

    return bags.pool.shared.fetch(_SAMPLE, draw_sample, (members, length, transform))


def select_evenly(items: np.ndarray, count: int) -> np.ndarray:
    """Return at most `count` evenly spaced items."""
    if len(items) <= count:
        return items
    return items[(2 * np.arange(count) + 1) * len(items) // (2 * count)]


def _sort_instances(bags: Bags) -> list[np.ndarray]:
    direction = np.cos(np.arange(1, bags.n_features + 1))
    orders = []
    for index, size in enumerate(bags.sizes):
        projections = np.concatenate([block @ direction for _, block in bags.take([index]).blocks()])
        orders.append(np.argsort(projections, kind="stable").astype(np.min_scalar_type(size)))
    return orders
