"""Alignment of new data's features with those of a model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mil.bags import Bags
from mil.bags.transforms import Columns
from mil.data.dataset import Dataset
from mil.exceptions import DataError
from mil.utils.formatting import format_values


def align_features(
    data: Dataset, expected_names: list[str] | None, expected_count: int | None, dropped: Mapping[int, str]
) -> Dataset:
    """Return `data` with the model's features in the model's order: by name, or by position if a side has no names.

    `dropped` maps the index of each feature that was removed from the training data to its name.
    """
    names = data.feature_names
    is_by_name = expected_names is not None and names is not None
    if not is_by_name and data.dropped_features and data.dropped_features.keys() != dropped.keys():
        raise DataError(
            f"Other features were dropped from {data.name} than from the training data, so they cannot be matched by "
            "position. Read it with require_labels=False."
        )
    count = data.bags.n_features if isinstance(data.bags, Bags) else np.shape(data.bags[0])[1]
    indices = _find_feature_indices(names, count, expected_names, expected_count, dropped, data.name)
    if is_by_name:
        note = "The features are matched to the model's by name."
        return data if indices is None else _select_features(data, indices, expected_names, note)
    if indices is not None:
        note = f"As in training, these features are dropped: {format_values(index + 1 for index in dropped)}."
        return _select_features(data, indices, names and [names[index] for index in indices], note)
    if expected_count not in (None, count):
        raise DataError(
            f"{data.name} has {count} features, and the model was fitted on {expected_count}. "
            "Give the training data's features, in the same order."
        )
    if expected_names is None and names is None:
        return data
    unnamed = data.name if expected_names else "The model"
    note = f"{unnamed} has no feature names, so the features are matched by position."
    return replace(data, notes=[*data.notes, note])


def align_bags(
    bags: Bags, expected_names: list[str] | None, expected_count: int | None, dropped: Mapping[int, str]
) -> Bags:
    """Select the model's features from bags without a `Dataset`, by the rules of `align_features`."""
    names = bags.pool.names
    indices = _find_feature_indices(names, bags.n_features, expected_names, expected_count, dropped, "the bags")
    return bags if indices is None else bags.transformed(Columns(indices))


def _find_feature_indices(
    names: Sequence[str] | None,
    count: int,
    expected_names: list[str] | None,
    expected_count: int | None,
    dropped: Mapping[int, str],
    data_name: str,
) -> np.ndarray | None:
    """Return the indices of the model's features among `count` features, or None if there is nothing to select."""
    if expected_names is not None and names is not None:
        if list(names) == expected_names:
            return None
        return _match_feature_names(expected_names, names, dropped, data_name)
    if dropped and count - len(dropped) == expected_count:
        return np.delete(np.arange(count), list(dropped))
    return None


def _match_feature_names(
    expected: Sequence[str], actual: Sequence[str], dropped: Mapping[int, str], data_name: str
) -> np.ndarray:
    """Return the index in `actual` of each expected name. Case is ignored unless it distinguishes two columns."""
    is_case_sensitive = any(len({name.casefold() for name in names}) < len(names) for names in (expected, actual))
    normalize = str if is_case_sensitive else str.casefold
    index_by_name = {normalize(name): index for index, name in enumerate(actual)}
    known = set(map(normalize, [*expected, *dropped.values()]))
    problems = []
    if missing := [name for name in expected if normalize(name) not in index_by_name]:
        problems.append(f"Missing: {format_values(missing)}. Add or rename such columns.")
    if extra := [name for name in actual if normalize(name) not in known]:
        problems.append(f"Not in the model: {format_values(extra)}. Exclude them with 'dataset.ignore_columns=[NAME]'.")
    if problems:
        raise DataError(f"The features of {data_name} are not the model's. {' '.join(problems)}")
    return np.array([index_by_name[normalize(name)] for name in expected])


def _select_features(data: Dataset, indices: np.ndarray, names: list[str] | None, note: str) -> Dataset:
    if isinstance(data.bags, Bags):
        bags: Sequence[np.ndarray] = data.bags.transformed(Columns(indices))
    else:
        bags = [bag[:, indices] for bag in data.bags]
    return replace(data, bags=bags, feature_names=names, notes=[*data.notes, note])
