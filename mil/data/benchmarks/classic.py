"""The classic image, molecule and text benchmarks beyond those of the paper."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from mil.data import catalogue
from mil.data.benchmarks._common import (
    build_from_rows,
    fetch_file,
    group_duplicates,
    load_labelled_cells,
    load_mat_variable,
    make_one_vs_rest,
    resolve_member,
)
from mil.data.dataset import Dataset

WEB_FIRST_PART_BAGS = 75


def load_corel(target: str | int = "African") -> Dataset:
    target = resolve_member("corel", target, allow_number=True)
    return make_one_vs_rest(load_corel_multiclass(), "corel", target)


def load_corel_multiclass() -> Dataset:
    """Load the Corel photographs (Chen & Wang 2004), as bags of regions."""
    entry = catalogue.get_entry("corel")
    # The file has one column per region, and numbers its classes from 0.
    bags = [np.ascontiguousarray(image.T, dtype=np.float64) for image in load_mat_variable(entry["file"], "D").ravel()]
    labels = np.array(entry["members"])[load_mat_variable(entry["file"], "L").ravel()]
    ids = np.arange(1, len(bags) + 1)
    return group_duplicates(Dataset(bags, labels, ids, name="corel_multiclass", positive_label=None))


def load_ucsb() -> Dataset:
    """Load the UCSB tissue images (Kandemir et al. 2014), as bags of patches."""
    table = np.loadtxt(fetch_file(catalogue.get_entry("ucsb")["file"]), delimiter=",")
    return group_duplicates(build_from_rows("ucsb", table[:, 2:], table[:, 1], table[:, 0]))


def load_mutagenesis(variant: str | int = 1) -> Dataset:
    """Load the molecules of Srinivasan et al. (1995)."""
    variant = resolve_member("mutagenesis", variant)
    features, ids, labels = _load_arrays(catalogue.get_entry("mutagenesis")["members"][variant]["files"])
    return group_duplicates(build_from_rows(f"mutagenesis/{variant}", features, ids, labels))


def load_protein() -> Dataset:
    """Load the protein sequences of Tao et al. (2004)."""
    features, ids, labels = _load_arrays(catalogue.get_entry("protein")["files"])
    # The first column is the index of the instance in its bag. It is not a measurement, and leaks the bag size.
    return group_duplicates(build_from_rows("protein", features[:, 1:], ids, labels))


def _load_arrays(files: Sequence[str]) -> list[np.ndarray]:
    """Return the features, bag ids and labels. The feature file has one column per instance."""
    return [np.loadtxt(fetch_file(file)).T for file in files]


def load_web(user: str | int = 1) -> Dataset:
    """Load the index pages of Zhou et al. (2005) with the labels of one user, as sparse word counts."""
    user = resolve_member("web", user)
    matrices, labels = load_labelled_cells(catalogue.get_entry("web")["members"][user]["file"])
    bags = [sparse.csr_matrix(matrix[:, :-1], dtype=np.float64) for matrix in matrices]  # the last column is the label
    # Each part was divided by its own largest count, so its smallest value corresponds to a count of 1.
    for part in (bags[:WEB_FIRST_PART_BAGS], bags[WEB_FIRST_PART_BAGS:]):
        unit = np.concatenate([bag.data for bag in part]).min()
        for bag in part:
            bag.data = np.rint(bag.data / unit)
    return _build_dataset(f"web/{user}", bags, labels)


def load_biocreative(part: str = "whole") -> Dataset:
    """Load the cellular component task of Ray & Craven (2005): all bags, or the balanced first 718."""
    part = resolve_member("biocreative", part)
    entry = catalogue.get_entry("biocreative")
    matrices, labels = load_labelled_cells(entry["file"])
    count = entry["members"][part]["bags"]
    bags = [np.ascontiguousarray(matrix[:, :-1], dtype=np.float64) for matrix in matrices[:count]]  # as for Web
    return _build_dataset(f"biocreative/{part}", bags, labels[:count])


def _build_dataset(name: str, bags: list[Any], labels: np.ndarray) -> Dataset:
    return group_duplicates(Dataset(bags, labels, np.arange(1, len(bags) + 1), name=name))
