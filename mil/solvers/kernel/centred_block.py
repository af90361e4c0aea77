"""The kernel block of a slowly changing working set, for `coordinate.run_sweeps`.

The kernel is centred on a sample of the initial members. Since sum a = 0, this preserves the solution, and the smaller
diagonal allows longer steps. A constant is added as the quadratic penalty on sum a.
"""

import numpy as np
from numba import njit

from mil.solvers.kernel.rows import RowCache

RELATIVE_PENALTY = 0.05  # relative to the mean diagonal of the centred kernel
CENTRING_SAMPLE_SIZE = 64
TILE_SIZE = 16  # float32 values in a cache line


class CentredBlock:
    """Stores up to `capacity` of the examples at `columns` of the kernel.

    Example `members[k]` has row and column k of `Q`. `position` maps each example to its k, or to -1.
    """

    def __init__(
        self, rows: RowCache, columns: np.ndarray, members: np.ndarray, capacity: int, min_penalty: float
    ) -> None:
        self.rows, self.columns, self.capacity = rows, columns, capacity
        self.members, self.position = members[:0], np.full(len(columns), -1)
        # A power-of-two row stride would cause cache conflict misses.
        self.Q: np.ndarray = np.empty((capacity, (capacity // TILE_SIZE + 1 | 1) * TILE_SIZE), rows.values.dtype)
        sample = columns[members[:: len(members) // CENTRING_SAMPLE_SIZE + 1]]
        slots = rows.fetch(sample)
        centre = rows.values[slots].mean(axis=0, dtype=np.float64)
        grand_mean = centre[sample].mean()
        self.mean_diagonal = float(rows.values[slots, sample].mean() - grand_mean)
        self.penalty = max(RELATIVE_PENALTY * self.mean_diagonal, min_penalty)
        self._shift = (centre[columns] - (grand_mean + self.penalty) / 2).astype(self.Q.dtype)
        self.set_members(members)

    def set_members(self, members: np.ndarray) -> None:
        """Replace the members. Existing members keep their position and kernel values where possible."""
        size, position = len(members), self.position[members]
        is_retained = (position >= 0) & (position < size)
        self.members = np.full(size, -1)
        self.members[position[is_retained]] = members[is_retained]
        changed = np.flatnonzero(self.members < 0)
        self.members[changed] = members[~is_retained]
        self.position[:] = -1
        self.position[self.members] = np.arange(size)
        columns = self.columns[self.members]
        slots = self.rows.fetch(columns[changed])
        _fill_rows(self.Q, changed, self.rows.values, slots, columns.astype(np.uint32), self._shift[self.members])
        _mirror_rows(self.Q, changed, np.sort(position[is_retained]))


@njit(cache=True)
def _fill_rows(
    Q: np.ndarray, changed: np.ndarray, values: np.ndarray, slots: np.ndarray, columns: np.ndarray, shift: np.ndarray
) -> None:
    """`columns` is unsigned, which removes the negative-index check."""
    n, last = len(columns), len(changed) - 1
    for k in range(0, len(changed), 4):  # four rows share each column lookup; the last row may repeat
        k1, k2, k3 = min(k + 1, last), min(k + 2, last), min(k + 3, last)
        s0, s1, s2, s3 = values[slots[k]], values[slots[k1]], values[slots[k2]], values[slots[k3]]
        t0, t1, t2, t3 = Q[changed[k]], Q[changed[k1]], Q[changed[k2]], Q[changed[k3]]
        for c in range(n):
            column = columns[c]
            t0[c], t1[c], t2[c], t3[c] = s0[column], s1[column], s2[column], s3[column]
        for r in changed[k : k3 + 1]:
            row, row_shift = Q[r], shift[r]
            for c in range(n):
                row[c] -= row_shift + shift[c]


@njit(cache=True)
def _mirror_rows(Q: np.ndarray, changed: np.ndarray, retained: np.ndarray) -> None:
    for first in range(0, len(retained), TILE_SIZE):
        tile = retained[first : first + TILE_SIZE]
        for c in changed:
            for r in tile:
                Q[r, c] = Q[c, r]
