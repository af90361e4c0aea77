"""Propagation of feature names from bags to fitted estimators."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mil.bags.container import Bags
from mil.exceptions import DataWarning, InputError


class DatasetNames(tuple[str, ...]):
    """Feature names that come from a `Dataset`.

    They are compared like a DataFrame's columns. Copying the bags into a new list drops them, so no warning is issued
    if only the training bags or only the new bags have them.
    """

    __slots__ = ()


class NamedBags(list[Any]):
    """A list of bags that carries `feature_names`, as do its slices."""

    def __init__(self, bags: Iterable[Any] = (), feature_names: Iterable[str] | None = None) -> None:
        super().__init__(bags)
        self.feature_names = None if feature_names is None else DatasetNames(feature_names)

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return NamedBags(item, self.feature_names) if isinstance(index, slice) else item


def get_column_names(bags: list[Any]) -> tuple[str, ...] | None:
    """Return the columns that all DataFrames in `bags` must share. As in scikit-learn, only string names count."""
    named = {i: tuple(bag.columns) for i, bag in enumerate(bags) if hasattr(bag, "columns")}
    named = {i: names for i, names in named.items() if all(isinstance(name, str) for name in names)}
    first = min(named, default=0)
    for i, names in named.items():
        check_feature_names(names, named[first], f"The feature names of bag {i} are not those of bag {first}")
    return named.get(first)


def check_feature_names(names: Sequence[str], expected: Sequence[str], message: str) -> None:
    """Raise InputError, describing the difference, unless `names` equals `expected` in content and order."""
    if list(names) != list(expected):
        extra = sorted({*names} - {*expected})
        missing = sorted({*expected} - {*names})
        cause = f"it has {extra[:5]} and lacks {missing[:5]}" if extra or missing else "their order differs"
        raise InputError(f"{message}: {cause}. Give every bag the same columns, in the same order.")


def record_features(estimator: Any, bags: Bags) -> None:
    """Set scikit-learn's `n_features_in_` and, for bags with column names, `feature_names_in_`."""
    estimator.n_features_in_ = bags.n_features
    vars(estimator).pop("feature_names_in_", None)
    vars(estimator).pop("_names_optional", None)
    if bags.pool.names is not None:
        estimator.feature_names_in_ = np.array(bags.pool.names, dtype=object)
    if isinstance(bags.pool.names, DatasetNames):
        estimator._names_optional = True


def check_fitted_names(estimator: Any, bags: Bags) -> None:
    """Compare the feature names of `bags` with those that `record_features` recorded."""
    names = bags.pool.names
    expected = getattr(estimator, "feature_names_in_", None)
    class_name = type(estimator).__name__
    if names is None and expected is None:
        return
    if names is not None and expected is not None:
        check_feature_names(names, expected, f"The feature names are not those that {class_name} was fitted on")
    elif not isinstance(names, DatasetNames) and not hasattr(estimator, "_names_optional"):
        warnings.warn(
            f"{class_name} was fitted {'without' if expected is None else 'with'} feature names, unlike these bags. "
            "Their columns are matched by position.",
            DataWarning,
            stacklevel=4,
        )
