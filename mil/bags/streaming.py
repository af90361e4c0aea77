"""Memory requirements of streamed bags, for estimators that do and do not stream."""

from typing import Any

from mil.bags.container import Bags
from mil.utils.memory import check_available_memory

# Suggested in the error message.
STREAMING_METHODS = ("softpool", "auto", "svrsvm_plus", "linear_probe", "pooled", "pooled_trees", "abmil", "clam")
INSTANCE_BYTES = 150  # retained per streamed instance: coordinates, source row, scores and output row


def supports_streaming(estimator: Any) -> bool:
    """Return whether `estimator` declares, by its attribute `streams`, that it never accesses `Bags.X`."""
    return bool(getattr(estimator, "streams", False))


def estimate_bag_memory(estimator: Any, bags: Bags) -> float:
    """Estimate the memory that one process uses for `bags` while `estimator` works on them."""
    if not bags.streamed:
        return 3 * bags.nbytes  # the bags, a fold's copy of them, and the scaled copy
    loaded_bytes = 0 if supports_streaming(estimator) else bags.nbytes
    return bags.pool.store.nbytes + INSTANCE_BYTES * bags.n_instances + loaded_bytes


def check_memory_to_load(estimator: Any, bags: Bags, name: str | None = None, limit_gb: float | None = None) -> None:
    """Raise InputError if a non-streaming estimator cannot load these streamed bags. Reads no file."""
    if supports_streaming(estimator) or not bags.streamed:
        return
    name = name or type(estimator).__name__
    working_bytes = estimator.memory_needed(bags) if hasattr(estimator, "memory_needed") else bags.nbytes
    check_available_memory(
        bags.nbytes + working_bytes,
        f"{name} cannot stream its bags. With all {bags.n_instances:,} instances loaded, it",
        f"use fewer instances, or a method that streams: {', '.join(STREAMING_METHODS)}",
        limit_gb,
    )
