"""Expansion of a parameter grid. It imports no numerical library, so that looking up a stored run is fast."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

GridPoint = dict[str, Any]


def expand_grid(grid: Mapping[str, Sequence[Any]]) -> list[GridPoint]:
    """Return every combination, with the last parameter changing fastest. An empty grid has one point."""
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
