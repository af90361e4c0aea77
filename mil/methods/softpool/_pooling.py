"""Soft pooling of linear instance scores, for many models at once.

A model with weights w and sharpness r gives a bag the score (1/r) log mean exp(r w.x). Near r = 0 that is the mean of
w.x, and for a large r the maximum. Its gradient is a weighted mean of the instances, with weights exp(r w.x).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

from mil.bags import Bags
from mil.bags.transforms import Clip
from mil.methods.base.budget import iter_bag_slices
from mil.utils.cache import CacheSlot
from mil.utils.numba_cache import ensure_cache_for

ensure_cache_for(lambda: None)

CHUNK_VALUES = 2**20  # features and scores of the bags in one chunk; a larger bag is a chunk by itself
MIN_EXPONENT = -30.0  # smaller terms vanish in the sum, and much smaller ones are slow denormal numbers

# With these caches, all predictions on the same bags take two passes over them.
_POOLED: CacheSlot[tuple[Any, np.ndarray]] = CacheSlot("soft pool bag scores")
_PRODUCTS: CacheSlot[tuple[Any, np.ndarray]] = CacheSlot("soft pool instance scores", latest_only=True)


class PooledChunk:
    """A chunk of bags, read once and scored by the models whose weights are the columns of `coef`.

    `scores` has the shape (bags, models).
    """

    def __init__(self, bags: Bags, coef: np.ndarray, sharpness: np.ndarray, dtype: Any = None) -> None:
        dtype = dtype or bags.dtype
        self._scaling = None
        offset = 0.0
        if bags.streamed:  # scaling the instances would add half the time of the products
            bags, self._scaling = bags.split_scaling()
            coef = self._scaling.factor[:, None] * coef
            offset = self._scaling.shift @ coef
        scaled_coef = (coef * sharpness).astype(dtype)
        self._offsets = bags.offsets
        self._blocks = []
        exponents = np.empty((bags.n_instances, len(sharpness)), dtype)
        for rows, block in bags.blocks(None if bags.streamed else bags.n_instances, dtype):
            exponents[rows] = block @ scaled_coef
            self._blocks.append((rows, block))
        maxima = np.full((len(bags), len(sharpness)), -np.inf, dtype)
        _subtract_maxima(exponents, bags.offsets, maxima)
        self._exponentials = np.exp(exponents, out=exponents)
        self._totals = np.zeros(maxima.shape)
        _add_rows(self._exponentials, bags.offsets, self._totals)
        self.scores = (maxima + np.log(self._totals / bags.sizes[:, None])) / sharpness - offset

    def compute_gradient(self, residuals: np.ndarray) -> np.ndarray:
        """Return the gradient of `(residuals * scores).sum()` with respect to `coef`."""
        factors = self._exponentials.copy()
        _multiply_rows(factors, self._offsets, (residuals / self._totals).astype(factors.dtype))
        gradient: Any = sum(block.T @ factors[rows] for rows, block in self._blocks)
        if self._scaling is None:
            return gradient
        return self._scaling.factor[:, None] * (gradient - np.outer(self._scaling.shift, residuals.sum(axis=0)))


def iter_chunks(bags: Bags, model_count: int) -> Iterator[slice]:
    """Yield slices of bags that fit in one `PooledChunk`."""
    values_per_instance = bags.nbytes / 8 / bags.n_instances + model_count
    return iter_bag_slices(bags, int(CHUNK_VALUES / values_per_instance))


def compute_pooled_scores(bags: Bags, coef: np.ndarray, sharpness: np.ndarray, dtype: Any = None) -> np.ndarray:
    """Return `PooledChunk.scores` for any number of bags."""
    chunks = iter_chunks(bags, len(sharpness))
    return np.concatenate([PooledChunk(bags.take(chunk), coef, sharpness, dtype).scores for chunk in chunks])


@dataclass
class SoftPool:
    """A fitted model of one output: a weighted sum of soft pools, which are the columns of `coef`, and an intercept.

    Feature values are clipped to the range from `low` to `high`. A feature with a tiny training variance has a large
    weight, and could otherwise dominate the score.
    """

    coef: np.ndarray
    sharpness: np.ndarray
    center: np.ndarray
    low: np.ndarray
    high: np.ndarray
    column_weights: np.ndarray
    intercept: float

    @property
    def direction(self) -> np.ndarray:
        """The weights of the instance score: the weighted sum of the columns of `coef`."""
        return self.coef @ self.column_weights

    def __call__(self, bags: Bags) -> np.ndarray:
        def compute_scores() -> np.ndarray:
            return compute_pooled_scores(self._clip_features(bags), self.coef, self.sharpness, np.float64)

        pooled = bags.get_cached(_POOLED, self, compute_scores)
        return (pooled - self.center @ self.coef) @ self.column_weights + self.intercept

    def score_instances(self, bags: Bags) -> np.ndarray:
        """Return one score per instance. The mean training instance scores 0."""
        direction = self.direction

        def compute_scores() -> np.ndarray:
            return np.concatenate(
                [block @ direction for _, block in self._clip_features(bags).blocks(dtype=np.float64)]
            )

        return bags.get_cached(_PRODUCTS, self, compute_scores) - self.center @ direction

    def _clip_features(self, bags: Bags) -> Bags:
        return bags.transformed(Clip(np.minimum(self.low, 0), np.maximum(self.high, 0)))


# These loops replace NumPy's reduceat, which along the rows of a matrix is slower than the matrix products.
# A bag has one row of `per_bag`, and the rows `offsets[bag]` to `offsets[bag + 1]` of `values`.


@njit(cache=True)
def _subtract_maxima(values: np.ndarray, offsets: np.ndarray, per_bag: np.ndarray) -> None:
    """Store each bag's column maxima in `per_bag`, and subtract them from its rows."""
    floor = np.float32(MIN_EXPONENT)
    for bag in range(len(per_bag)):
        maximum = per_bag[bag]
        for i in range(offsets[bag], offsets[bag + 1]):
            row = values[i]
            for j in range(len(maximum)):
                maximum[j] = row[j] if row[j] > maximum[j] else maximum[j]
        for i in range(offsets[bag], offsets[bag + 1]):
            row = values[i]
            for j in range(len(maximum)):
                difference = row[j] - maximum[j]
                row[j] = floor if difference < floor else difference


@njit(cache=True)
def _add_rows(values: np.ndarray, offsets: np.ndarray, per_bag: np.ndarray) -> None:
    for bag in range(len(per_bag)):
        total = per_bag[bag]
        for i in range(offsets[bag], offsets[bag + 1]):
            row = values[i]
            for j in range(len(total)):
                total[j] += row[j]


@njit(cache=True)
def _multiply_rows(values: np.ndarray, offsets: np.ndarray, per_bag: np.ndarray) -> None:
    for bag in range(len(per_bag)):
        factor = per_bag[bag]
        for i in range(offsets[bag], offsets[bag + 1]):
            row = values[i]
            for j in range(len(factor)):
                row[j] *= factor[j]
