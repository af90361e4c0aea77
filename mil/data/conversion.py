"""Conversion and validation of the arguments of `Dataset`. pandas objects are recognised without importing pandas."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from mil.bags import Bags, FileBag, NamedBags
from mil.exceptions import DataError

_MAX_FIXED_WIDTH = 100


def convert_bags(bags: Any, feature_names: Any) -> tuple[Any, list[str] | None]:
    """Return the bags as matrices of equal width, and the feature names. No array or file is read or copied."""
    names = None if feature_names is None else list(map(str, feature_names))
    if isinstance(bags, Bags):
        return bags, names
    if isinstance(bags, str | Mapping) or hasattr(bags, "columns") or not hasattr(bags, "__iter__"):
        raise DataError(
            f"bags must be a sequence of 2-D arrays; got {type(bags).__name__}. Convert a table with "
            "mil.data.from_frame."
        )
    bags = list(bags)
    columns = next((list(bag.columns) for bag in bags if hasattr(bag, "columns")), [])
    if names is not None and set(names) == set(columns):
        columns = names
    elif names is None and columns and all(isinstance(column, str) for column in columns):
        names = columns
    matrices = [_convert_matrix(bag, index, columns) for index, bag in enumerate(bags)]
    for index, matrix in enumerate(matrices):
        width = matrix.shape[1]
        if width != matrices[0].shape[1]:
            raise DataError(f"bag {index} has {width} features, but bag 0 has {matrices[0].shape[1]}.")
        if names is not None and len(names) != width:
            raise DataError(f"feature_names has {len(names)} names, but the bags have {width} features.")
    return NamedBags(matrices, names), names


def _convert_matrix(bag: Any, index: int, columns: list[Any]) -> Any:
    if hasattr(bag, "columns") and list(bag.columns) != columns:
        if different := set(bag.columns) ^ set(columns):
            raise DataError(f"bag {index} and the first bag differ in the columns {sorted(map(str, different))}.")
        bag = bag[columns]
    if sparse.issparse(bag):
        bag = bag.tocsr()
    elif not isinstance(bag, FileBag):
        try:
            bag = np.asarray(bag.astype(float) if hasattr(bag, "iloc") else bag)
            if bag.dtype.kind not in "biufc":
                bag = bag.astype(float)
        except (TypeError, ValueError) as error:
            raise DataError(f"bag {index} is not a numeric matrix: {error}") from error
    if len(bag.shape) != 2 or not bag.shape[0]:
        raise DataError(f"bag {index} has shape {bag.shape}; expected (n_instances, n_features) with n_instances > 0.")
    return bag


def convert_vector(values: Any, name: str, bag_count: int, allow_missing: bool = False) -> np.ndarray:
    """Return one value per bag as a 1-D array, by position."""
    array = np.asarray(values, dtype=None if isinstance(values, np.ndarray) else object)
    if array.shape not in ((bag_count,), (bag_count, 1)):
        raise DataError(f"{name} must hold one value for each of the {bag_count} bags; got shape {array.shape}.")
    array = array.ravel()
    if array.dtype.kind not in "Of" or (allow_missing and isinstance(values, np.ndarray)):
        return array
    items = array.tolist()
    if not all(isinstance(item, str) or np.ndim(item) == 0 for item in items):
        raise DataError(f"{name} must hold one scalar per bag; got a sequence.")
    is_missing = np.array([item is None or str(item == item) != "True" for item in items], dtype=bool)  # NaN, pd.NA
    if is_missing.any() and not allow_missing:
        raise DataError(f"{name} has a missing value for bag {is_missing.argmax()}. Fill it in, or remove the bag.")
    are_strings = {isinstance(item, str) for item in array[~is_missing]}
    if len(are_strings) > 1 and not allow_missing:
        raise DataError(f"{name} mixes strings and numbers. Convert the values to one type.")
    if True not in are_strings and array.dtype.kind == "O":
        return np.array([np.nan if missing else item for item, missing in zip(items, is_missing, strict=True)])
    if is_missing.any():
        return np.where(is_missing, np.array(None), array)
    # A fixed-width array pads every string to the longest one.
    return array.astype(str) if are_strings == {True} and max(map(len, items)) <= _MAX_FIXED_WIDTH else array


def convert_instance_arrays(arrays: Any, name: str, sizes: np.ndarray, is_xy: bool = False) -> list[np.ndarray]:
    """Return one array per bag, with one value, or one (x, y) pair, per instance."""
    converted = [np.asarray(array) for array in arrays]
    if [array.shape for array in converted] != [(size, 2) if is_xy else (size,) for size in sizes.tolist()]:
        content = "an x and a y" if is_xy else "a value"
        raise DataError(f"{name} must hold one array per bag, with {content} for each instance.")
    return converted
