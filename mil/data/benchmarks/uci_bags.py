"""Artificial bags of UCI's Spambase and Adult records (Vanwinckelen et al. 2016), with true instance labels."""

import numpy as np

from mil.data import catalogue
from mil.data.benchmarks._common import fetch_file, group_duplicates, group_rows_by_bag, resolve_member
from mil.data.dataset import Dataset
from mil.exceptions import InputError


def load_uci_bags(family: str, variant: str | int = 210, n_bags: int | str | None = None) -> Dataset:
    """Load bags of 10 (`variant=210`) or 5 (`variant=25`) instances. A positive bag has 2 witnesses.

    `n_bags` keeps half that number of each class, evenly spaced in the file's order.
    """
    variant = resolve_member(family, variant)
    metadata = catalogue.get_entry(family)["members"][variant]
    count = metadata["bags"] if n_bags is None else _parse_bag_count(n_bags, metadata["bags"])
    # The columns are bag, bag label, the word "none", instance label and the features.
    table = np.loadtxt(fetch_file(metadata["file"]), comments="%", converters={2: lambda _: 0})
    # The files put the witnesses last, which would bias a method that breaks ties by position.
    # Unlike Generator, RandomState gives the same stream in every NumPy version.
    rng = np.random.RandomState(0)
    rows = [rng.permutation(bag) for bag in group_rows_by_bag(table[:, 0])]
    ids, labels = table[[bag[0] for bag in rows], :2].astype(np.int64).T
    selected = np.arange(len(rows)) if n_bags is None else _select_evenly_spaced(labels, count // 2)
    data = Dataset(
        bags=[np.ascontiguousarray(table[rows[index], 4:]) for index in selected],
        labels=labels[selected],
        bag_ids=ids[selected],
        instance_labels=[table[rows[index], 3].astype(np.int64) for index in selected],
        name=f"{family}/{variant}" + f"/{count}" * (count < metadata["bags"]),
        source_rows=[rows[index] + 1 for index in selected],
    )
    return group_duplicates(data)


def _parse_bag_count(value: object, maximum: int) -> int:
    count = int(str(value)) if str(value).isdecimal() else 0
    if count not in range(2, maximum + 1, 2):
        raise InputError(f"n_bags must be an even number from 2 to {maximum}, as half are positive; got {value!r}.")
    return count


def _select_evenly_spaced(labels: np.ndarray, count_per_class: int) -> np.ndarray:
    classes = (np.flatnonzero(labels == label) for label in (0, 1))
    return np.sort(
        np.concatenate([bags[np.arange(count_per_class) * len(bags) // count_per_class] for bags in classes])
    )
