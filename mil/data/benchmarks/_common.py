"""Helpers of the loaders. Their files have verified checksums, so the loaders do not validate the content."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mil.data import catalogue
from mil.data.dataset import Dataset
from mil.data.download import fetch
from mil.data.duplicates import find_first_duplicates
from mil.exceptions import InputError


def fetch_file(file: str) -> Path:
    """Return the path of a verified copy of a catalogue file."""
    return fetch(catalogue.get_data_file(file))


def load_mat_variable(file: str, name: str) -> np.ndarray:
    from scipy.io import loadmat  # slow to import, and not needed for Musk

    return loadmat(fetch_file(file), variable_names=[name], spmatrix=False)[name]


def load_labelled_cells(file: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrices and the 0/1 labels of the cell array `data`, which has one row per bag."""
    cells = load_mat_variable(file, "data")
    return cells[:, 0], np.array([label.item() == 1 for label in cells[:, 1]], dtype=np.int64)


def resolve_member(family: str, value: object, allow_number: bool = False) -> str:
    """Return the catalogue's spelling of a group or class. Case is ignored, and an underscore matches a space."""
    entry = catalogue.get_entry(family)
    choices = list(entry["members"])
    spellings = {choice.lower(): choice for choice in choices}
    if allow_number:
        spellings |= {str(number): choice for number, choice in enumerate(choices, 1)}
    member = spellings.get(str(value).strip().lower().replace("_", " "))
    if member is None:
        numbers = f", or a number from 1 to {len(choices)}" if allow_number else ""
        has_multiclass = f"{family}_multiclass" in catalogue.names()
        raise InputError(
            f"Unknown {entry['option']} {value!r} for {family}. Choose from: {', '.join(choices)}{numbers}."
            + (f" For all classes, use {family}_multiclass." if has_multiclass else "")
        )
    return member


def group_rows_by_bag(ids: np.ndarray) -> list[np.ndarray]:
    """Return the row indices of each bag, by ascending id. Rows need not be adjacent: two SIVAL bags interleave."""
    order = np.argsort(ids, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(ids[order])) + 1)


def build_from_rows(name: str, features: np.ndarray, ids: np.ndarray, labels: np.ndarray) -> Dataset:
    """Build bags from arrays with one row per instance. `labels` repeats each bag label, 0 or 1."""
    rows = group_rows_by_bag(ids)
    first_indices = [bag[0] for bag in rows]
    return Dataset(
        bags=[np.ascontiguousarray(features[bag], dtype=np.float64) for bag in rows],
        labels=labels[first_indices].astype(np.int64),
        bag_ids=ids[first_indices].astype(np.int64),
        name=name,
        source_rows=[bag + 1 for bag in rows],
    )


def make_one_vs_rest(multiclass: Dataset, family: str, target: str) -> Dataset:
    """Return the binary problem of the class `target` against all others."""
    labels = (np.asarray(multiclass.labels) == target).astype(np.int64)
    return replace(multiclass, labels=labels, positive_label=1, name=f"{family}/{target}")


def group_duplicates(data: Dataset) -> Dataset:
    """If there are duplicate bags, set each bag's group to the id of the first bag that equals it."""
    first_indices = find_first_duplicates(data.bags)
    duplicate_count = int((first_indices != np.arange(len(first_indices))).sum())
    if not duplicate_count:
        return data
    note = f"Duplicate bags: {duplicate_count} of {len(first_indices):,}. They share a fold with their originals."
    return replace(data, groups=data.bag_ids[first_indices], notes=[*data.notes, note])
