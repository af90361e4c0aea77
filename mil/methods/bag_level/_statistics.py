"""Pooling of each feature over the instances of a bag."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from mil.bags import Bags, Pool, Summary, to_dense
from mil.kernels import iter_row_slices
from mil.utils.cache import CacheSlot
from mil.utils.parameters import Rule

POOLINGS = ("mean", "sum", "max", "min", "minmax", "std")
POOLING = Rule(
    lambda v: isinstance(v, str) and set(v.split("+")) <= set(POOLINGS),
    f"one of {', '.join(map(repr, POOLINGS))}, or several joined by '+'",
)

_SUMMARY: CacheSlot[Summary] = CacheSlot("summary of a streamed bag")
_STATISTIC: CacheSlot[np.ndarray] = CacheSlot("pooled statistic")


def _parse_pooling(pooling: str) -> list[str]:
    return pooling.replace("minmax", "min+max").split("+")


def pool_features(bags: Bags, pooling: str) -> np.ndarray:
    """Return one row per bag, with the statistics that `pooling` names side by side."""
    names = _parse_pooling(pooling)
    if bags.streamed:
        return _pool_summaries(bags, names)
    return np.hstack([_compute_statistic(bags.pool, name)[bags.members] for name in names])


def estimate_pooling_bytes(bags: Bags, pooling: str) -> float:
    if not bags.streamed:
        return 2.0 * bags.nbytes
    # A summary has five rows. The pooled rows exist as a list, as a matrix, and in the estimator's copy.
    return 8.0 * len(bags) * bags.n_features * (5 + 3 * len(_parse_pooling(pooling)))


def _pool_summaries(bags: Bags, names: Sequence[str]) -> np.ndarray:
    """The summaries are cached, so that a search reads each streamed bag once."""
    rows = []
    for bag in bags.members.tolist():
        summary = bags.pool.shared.fetch(_SUMMARY, partial(bags.pool.store.summary, bag), bag)
        statistics = {
            "mean": summary.mean,
            "sum": summary.mean * summary.size,
            "max": summary.high,
            "min": summary.low,
            "std": summary.deviation,
        }
        rows.append(np.concatenate([statistics[name] for name in names]))
    return np.array(rows)


def _compute_statistic(pool: Pool, name: str) -> np.ndarray:
    """Return one row for each bag of the pool. Sparse instances are densified in blocks of features."""
    bags = Bags(pool)
    chunks = (to_dense(pool.X[:, columns]) for columns in iter_row_slices(bags.n_features, bags.n_instances))
    return pool.shared.fetch(_STATISTIC, lambda: np.hstack([_reduce_instances(bags, X, name) for X in chunks]), name)


def _reduce_instances(bags: Bags, X: np.ndarray, name: str) -> np.ndarray:
    if name == "mean":
        return bags.sum(X) / bags.sizes[:, None]
    if name == "std":
        return np.sqrt(
            _reduce_instances(bags, np.square(X - bags.repeat_per_instance(_reduce_instances(bags, X, "mean"))), "mean")
        )
    return {"sum": bags.sum, "max": bags.max, "min": bags.min}[name](X)
