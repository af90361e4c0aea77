"""A row cache for a matrix that is too large or too expensive to compute in full."""

from collections.abc import Callable, Iterator

import numpy as np
from numba import njit


class RowCache:
    """Computes rows on demand, in batches, and evicts the least recently used ones.

    `fill(ids, values, slots)` must write row `ids[k]` into `values[slots[k]]`. Rows from index `first_costly_row` are
    much more expensive to compute, and are evicted last. Memory pages of the buffer are committed on first use.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        capacity: int,
        dtype: type,
        fill: Callable[[np.ndarray, np.ndarray, np.ndarray], None],
        first_costly_row: int | None = None,
    ) -> None:
        self.capacity = min(capacity, shape[0])
        self.values: np.ndarray = np.empty((self.capacity, shape[1]), dtype)
        self._fill = fill
        self._first_costly_row = shape[0] if first_costly_row is None else first_costly_row
        self._slot = np.full(shape[0], -1)
        self._row_in_slot = np.full(self.capacity, -1)
        self._last_use = np.zeros(self.capacity, np.int64)
        self._clock = 0
        self._used_count = 0

    @classmethod
    def holding(cls, matrix: np.ndarray) -> RowCache:
        """Wrap a precomputed matrix."""

        def fill(ids: np.ndarray, values: np.ndarray, slots: np.ndarray) -> None:
            values[slots] = matrix[ids]

        return cls((matrix.shape[0], matrix.shape[1]), len(matrix), np.float64, fill)

    def fetch(self, ids: np.ndarray) -> np.ndarray:
        """Return the slots of `values` that contain the rows `ids`. They are valid until the next call."""
        self._clock += 1
        missing = _mark_used(np.ravel(ids), self._slot, self._last_use, self._clock)
        if len(missing):
            free = self._allocate_slots(len(missing))
            self._fill(missing, self.values, free)
            self._slot[missing], self._row_in_slot[free], self._last_use[free] = free, missing, self._clock
        return self._slot[ids]

    def fetch_batches(self, ids: np.ndarray, max_size: int | None = None) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield slices of `ids` that fit in the cache, each with its slots."""
        step = min(self.capacity, max_size or self.capacity)
        for start in range(0, len(ids), step):
            batch = slice(start, min(start + step, len(ids)))
            yield batch, self.fetch(ids[batch])

    def _allocate_slots(self, count: int) -> np.ndarray:
        if self._used_count + count <= self.capacity:
            self._used_count += count
            return np.arange(self._used_count - count, self._used_count)
        idle = np.flatnonzero(self._last_use < self._clock)
        if len(idle) < count:
            self._grow_capacity(count - len(idle))
            idle = np.flatnonzero(self._last_use < self._clock)
        free = idle[np.lexsort((self._last_use[idle], self._row_in_slot[idle] >= self._first_costly_row))[:count]]
        evicted = self._row_in_slot[free]
        self._slot[evicted[evicted >= 0]] = -1
        self._used_count = self.capacity
        return free

    def _grow_capacity(self, extra: int) -> None:
        """Add slots, for a single request that exceeds the capacity, such as all rows of a very large bag."""
        self.values = np.concatenate((self.values, np.empty((extra, self.values.shape[1]), self.values.dtype)))
        self._row_in_slot = np.concatenate((self._row_in_slot, np.full(extra, -1)))
        self._last_use = np.concatenate((self._last_use, np.zeros(extra, np.int64)))
        self.capacity += extra


@njit(cache=True, boundscheck=True)
def _mark_used(ids: np.ndarray, slot: np.ndarray, last_use: np.ndarray, clock: int) -> np.ndarray:
    """Update the last use of the cached rows. Return the missing rows, sorted and unique."""
    is_missing = np.zeros(len(slot), np.bool_)
    for i in ids:
        if slot[i] < 0:
            is_missing[i] = True
        else:
            last_use[slot[i]] = clock
    return np.flatnonzero(is_missing)
