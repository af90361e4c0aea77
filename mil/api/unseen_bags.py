"""Selection of the bags on which a saved model may be evaluated, excluding its training bags and groups."""

import warnings
from collections.abc import Callable

import numpy as np

from mil.data import Dataset
from mil.evaluation import predefined_splits
from mil.evaluation.execution.fold import get_checked_bags
from mil.exceptions import DataWarning
from mil.persistence.model import Model


def find_seen_bags(model: Model, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return two masks: the model's training bags, and the other bags of their groups."""
    no_bags = np.zeros(len(data.bags), dtype=bool)
    if model.training is None:
        return no_bags, no_bags
    is_training_bag = model.training.has_bags(get_checked_bags(model.aligned(data)))
    if data.groups is None:
        return is_training_bag, no_bags
    return is_training_bag, model.training.has_groups(data.groups, is_training_bag) & ~is_training_bag


def get_unseen_indices(model: Model, data: Dataset, log: Callable[[str], None] = lambda _: None) -> np.ndarray:
    """Return the bags that the model has not seen, restricted to the test part of a predefined split."""
    parts = predefined_splits.get_single_split(data.split)
    has_test_part = parts is not None and "test" in parts
    is_candidate = np.asarray(parts == "test") if has_test_part else np.ones(len(data.bags), dtype=bool)
    is_training_bag, is_of_training_group = find_seen_bags(model, data)
    indices = np.flatnonzero(is_candidate & ~is_training_bag & ~is_of_training_group)
    if len(indices) < is_candidate.sum():
        candidates = f"{is_candidate.sum():,} bags{' marked test' if has_test_part else ''}"
        _warn_of_seen_bags(
            candidates, is_training_bag[is_candidate].sum(), is_of_training_group[is_candidate].sum(), len(indices)
        )
    elif has_test_part:
        log(f"The metrics are computed on the {len(indices):,} bags marked test.")
    if model.training is None:
        log("This model has no record of its training bags. The metrics are optimistic if this data contains any.")
    return indices


def _warn_of_seen_bags(
    candidates: str, training_bag_count: int, training_group_count: int, remaining_count: int
) -> None:
    kinds = []
    if training_bag_count:
        kinds.append(f"{training_bag_count:,} are the model's training bags")
    if training_group_count:
        kinds.append(f"{training_group_count:,} belong to a group, such as a patient, that it was trained on")
    if remaining_count:
        outcome = f"The metrics use only the other {remaining_count:,}."
    else:
        outcome = "No metrics are computed. To evaluate the method, use task=evaluate."
    advice = ""
    if training_group_count and not training_bag_count:
        advice = " If these groups only share their ids with the training data's, add dataset.group_column=false."
    message = (
        f"Of the {candidates}, {' and '.join(kinds)}. They get predictions, but are not a valid test. {outcome}{advice}"
    )
    warnings.warn(message, DataWarning, stacklevel=4)
