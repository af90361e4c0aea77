"""Mergeable per-feature statistics."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np


@dataclass(frozen=True)
class Summary:
    """Statistics of `size` instances, each as one float64 per feature.

    `count` is the number of non-missing values. A feature without any has mean 0, and NaN for `low` and `high`.
    `squares` is the sum of squared deviations from the mean.
    """

    size: int
    count: np.ndarray
    mean: np.ndarray
    squares: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, block: np.ndarray) -> Summary:
        """Compute the statistics of a dense block."""
        from mil.bags import _compiled  # deferred: importing numba is slow

        return cls(len(block), *_compiled.compute_statistics(block))

    @classmethod
    def of_small(cls, block: np.ndarray) -> Summary:
        """Equivalent to `of`, in NumPy, for data so small that importing numba would dominate."""
        values = block.astype(np.float64, copy=False)
        is_present = ~np.isnan(values)
        count = is_present.sum(axis=0, dtype=np.float64)
        mean = values.sum(axis=0, where=is_present) / np.maximum(count, 1)
        squares = np.square(values - mean).sum(axis=0, where=is_present)
        return cls(len(block), count, mean, squares, np.fmin.reduce(values), np.fmax.reduce(values))

    @classmethod
    def merged(cls, parts: Iterable[Summary]) -> Summary:
        """Return the statistics of the union of `parts`."""
        return reduce(cls._merge, parts)

    @property
    def deviation(self) -> np.ndarray:
        """The population standard deviation."""
        return np.sqrt(self.squares / np.maximum(self.count, 1))

    def _merge(self, other: Summary) -> Summary:
        """Apply the numerically stable pairwise update of Chan, Golub and LeVeque."""
        count = self.count + other.count
        fraction = other.count / np.maximum(count, 1)
        delta = other.mean - self.mean
        mean = self.mean + fraction * delta
        squares = self.squares + other.squares + self.count * fraction * delta**2
        low = np.fmin(self.low, other.low)
        high = np.fmax(self.high, other.high)
        return Summary(self.size + other.size, count, mean, squares, low, high)
