"""The earth mover's distance between all pairs of bags, by the network simplex of POT."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mil.bags import Matrix
from mil.exceptions import InputError
from mil.kernels import compute_squared_distances
from mil.utils.extras import import_extra

MAX_PIVOTS = 100_000_000
_OPTIMAL = 1


def import_network_simplex() -> Callable[..., Any]:
    """Return POT's compiled solver. On small bags, the input checks of `ot.emd2` take longer than solving."""
    return import_extra("ot", "emd", "The EMD kernel").lp.emd_wrap.emd_c


def compute_emd_matrix(A: Matrix, a_masses: Matrix, B: Matrix, b_masses: Matrix) -> np.ndarray:
    """Return the distances between the bags of `A` (rows) and `B` (columns), with Euclidean ground distance.

    The masses have shape (n_vectors, n_bags), with columns that sum to 1. For identical arguments, only one triangle is
    computed.
    """
    solve, is_symmetric = import_network_simplex(), A is B and a_masses is b_masses
    a_masses, b_masses = a_masses.tocsc(), b_masses.tocsc()
    starts, masses = a_masses.indptr.tolist(), np.split(a_masses.data, a_masses.indptr[1:-1])
    stacked, out = A[a_masses.indices], np.zeros((a_masses.shape[1], b_masses.shape[1]))
    for j in range(out.shape[1]):
        span, count = slice(*b_masses.indptr[j : j + 2]), j if is_symmetric else len(out)
        mass = b_masses.data[span]
        costs = compute_squared_distances(stacked[: starts[count]], B[b_masses.indices[span]])
        scale = np.sqrt(costs, out=costs).max(initial=0) or 1.0
        costs /= scale  # the solver adds costs to values above 1, which would absorb small costs
        for i in range(count):
            _, out[i, j], _, _, status = solve(masses[i], mass, costs[starts[i] : starts[i + 1]], MAX_PIVOTS, 1)
            if status != _OPTIMAL:
                raise InputError(
                    f"POT found no optimal transport between bags of {len(masses[i]):,} and {len(mass):,} instances "
                    f"(status {status}). Scale the features, or use fewer instances."
                )
        out[:, j] *= scale
    return out + out.T if is_symmetric else out
