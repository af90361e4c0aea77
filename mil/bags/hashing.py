"""Fast, non-cryptographic checksums of a bag's values."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse

from mil.bags.matrices import Matrix


@dataclass(frozen=True)
class Digest:
    """Checksums that are independent of dtype and sparsity. `unordered` is also independent of instance order.

    Model files store them, so their definition must not change.
    """

    ordered: str
    unordered: str

    @classmethod
    def of(cls, hashes: Iterable[np.ndarray]) -> Digest:
        """Combine the `hash_rows` of a bag's blocks."""
        rows = np.concatenate(list(hashes)).astype("<u8")
        return cls(hashlib.sha256(rows.data).hexdigest(), hashlib.sha256(np.sort(rows).data).hexdigest())


def hash_rows(block: Matrix) -> np.ndarray:
    """Return a 64-bit hash per instance."""
    from mil.bags import _compiled  # deferred: importing numba is slow

    keys = _generate_keys(block.shape[1])
    if sparse.issparse(block):
        return _compiled.hash_sparse_rows(block.data, block.indices, block.indptr, keys)
    return _compiled.hash_dense_rows(block, keys)


@cache
def _generate_keys(n_features: int) -> np.ndarray:
    """Return one odd key per feature. Unlike NumPy's generators, SHAKE is stable across versions."""
    stream = hashlib.shake_128(f"{n_features} features".encode()).digest(8 * n_features)
    return np.frombuffer(stream, "<u8") | np.uint64(1)
