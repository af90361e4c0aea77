"""Layers that work on PyTorch tensors, for training, and on NumPy arrays, for prediction.

`xp` is the module `torch` or `numpy`. A layer `name` has the weights `name.weight` (inputs by outputs) and `name.bias`.
"""

from typing import Any, Protocol

import numpy as np

type Array = Any
type Weights = dict[str, Array]


class Segments(Protocol):
    """Reductions from instances to bags, and the reverse broadcast. `Bags` implements them for NumPy."""

    sizes: Array

    def sum(self, values: Array) -> Array: ...

    def max(self, values: Array) -> Array: ...

    def repeat_per_instance(self, per_bag: Array) -> Array: ...


def initialize_weights(shapes: dict[str, tuple[int, int]], rng: np.random.Generator) -> Weights:
    """Return Glorot uniform weights and zero biases for layers of these shapes."""
    weights = {}
    for name, shape in shapes.items():
        weights[f"{name}.weight"] = (rng.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape))).astype(np.float32)
        weights[f"{name}.bias"] = np.zeros(shape[1], np.float32)
    return weights


def apply_linear(weights: Weights, name: str, rows: Array) -> Array:
    return rows @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def embed_instances(weights: Weights, rows: Array, xp: Any) -> Array:
    """Return each instance's embedding h."""
    depth = 0
    while f"layer{depth}.weight" in weights:
        rows = apply_linear(weights, f"layer{depth}", rows)
        rows = rows.clip(0) if xp is np else rows.relu()
        depth += 1
    return rows


def sigmoid(z: Array, xp: Any) -> Array:
    return xp.exp(-xp.logaddexp(xp.zeros_like(z), -z))


def pool_mean(values: Array, bags: Segments) -> Array:
    return bags.sum(values) / bags.sizes[:, None]
