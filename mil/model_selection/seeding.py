"""Seeding of nested estimators, for reproducible results."""

from collections.abc import Iterator
from typing import Any

from mil.model_selection.splitters import derive_seed

_STREAM = 2  # separates these seeds from those of the splits


def set_missing_seeds(estimator: Any, *entropy: int) -> None:
    """Set each `random_state` that is None, at any depth, to a distinct seed derived from `entropy`."""
    for index, component in enumerate(list(_iter_unseeded(estimator))):
        seed = derive_seed(*entropy, _STREAM, index) % 2**31  # some libraries accept only signed 32-bit seeds
        if hasattr(component, "set_params"):
            component.set_params(random_state=seed)
        else:
            component.random_state = seed


def _iter_unseeded(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _iter_unseeded(item)
    elif isinstance(value, type):
        return
    elif hasattr(value, "get_params"):
        parameters = value.get_params(deep=False)
        if parameters.get("random_state", 0) is None:
            yield value
        elif "random_state" in parameters and type(value).__module__.startswith("mil."):
            return  # built-in estimators pass their seed to their components
        yield from _iter_unseeded([parameters[name] for name in sorted(parameters)])
    elif getattr(value, "random_state", 0) is None:  # for example, a splitter
        yield value
