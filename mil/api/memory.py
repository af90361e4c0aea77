"""The memory check of a prediction."""

from scipy import sparse

from mil.bags import Bags, are_streamed, get_bag_sizes
from mil.bags.streaming import INSTANCE_BYTES
from mil.data import Dataset
from mil.evaluation.execution.plan import WORKER_BYTES
from mil.methods.base import budget
from mil.persistence.model import Model
from mil.utils.memory import check_available_memory

_COPIES = 3  # float64 copies of in-memory bags: as read, stacked and scaled
_BATCH_VALUE_BYTES = 16  # one float64 value, and as much again for intermediate results


def check_prediction_memory(model: Model, data: Dataset, memory_gb: float | None) -> None:
    """Raise InputError if applying `model` to `data` would exceed the memory limit. Reads no file."""
    sizes = get_bag_sizes(data.bags)
    n_instances = int(sizes.sum())
    if are_streamed(data.bags):
        n_features = data.bags.n_features if isinstance(data.bags, Bags) else data.bags[0].shape[1]
        needed = _BATCH_VALUE_BYTES * max(int(sizes.max()) * n_features, budget.BATCH_VALUES)
        advice = f"allow more memory, or subsample the largest bag, which has {sizes.max():,} instances"
    else:
        needed = _COPIES * sum(12 * bag.nnz if sparse.issparse(bag) else 8 * bag.size for bag in data.bags)
        advice = "allow more memory, or predict fewer bags at a time"
    needed += WORKER_BYTES + INSTANCE_BYTES * n_instances
    check_available_memory(needed, f"Applying {model.name} to {n_instances:,} instances", advice, memory_gb)
