"""Validation of the data and method arguments of the Python API."""

import warnings
from collections.abc import Mapping
from typing import Any

from mil.data import Dataset
from mil.evaluation import Method
from mil.evaluation.execution.estimator_spec import EstimatorMethod
from mil.exceptions import DataWarning, InputError


def validate_data(data: Any) -> str | Dataset:
    """Return a benchmark name, or a `Dataset` in which duplicate bags and detected patients share a group."""
    if isinstance(data, str):
        return data
    if isinstance(data, Dataset):
        from mil.data.checks.groups import group_related_bags  # imports pandas

        grouped = group_related_bags(data)
        for note in grouped.notes[len(data.notes) :]:
            warnings.warn(note, DataWarning, stacklevel=3)
        return grouped
    if hasattr(data, "columns") or hasattr(data, "obs"):
        advice = "Convert a DataFrame with mil.data.from_frame, and AnnData with mil.data.read."
    else:
        advice = "Read one with mil.data.read, or build one with mil.data.Dataset(bags, labels, bag_ids)."
    raise InputError(f"data must be a Dataset or a benchmark's name; got {type(data).__name__}. {advice}")


def validate_data_list(data: Any) -> list[str | Dataset]:
    sources = [validate_data(item) for item in (data if isinstance(data, list | tuple) else [data])]
    if not sources:
        raise InputError("There is no data set to compare the methods on.")
    return sources


def validate_method(method: Any, name: str | None = None) -> str | Method:
    """Return a built-in method name or a `Method`. An estimator is wrapped under `name` or its class name."""
    if isinstance(method, str | Method):
        return method
    return EstimatorMethod.from_estimator(name or type(method).__name__, method)


def validate_methods(methods: Any) -> dict[str, str | Method]:
    """Return one method, or a list or dict of methods, as a dict by display name."""
    if isinstance(methods, Mapping):
        named = {str(name): validate_method(method, str(name)) for name, method in methods.items()}
    else:
        named = {}
        for method in map(validate_method, methods if isinstance(methods, list | tuple) else [methods]):
            name = method if isinstance(method, str) else method.name
            if name in named:
                raise InputError(
                    f"Two methods are called {name}. Name them in a dict: {{'first': ..., 'second': ...}}."
                )
            named[name] = method
    if not named:
        raise InputError("There is no method to compare.")
    return named
