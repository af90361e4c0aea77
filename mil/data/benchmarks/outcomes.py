"""Regression and multilabel: LJ (Amar et al. 2001), Scene (Zhou & Zhang 2006), Reuters (Zhou et al. 2012)."""

import csv

import numpy as np

from mil.data import catalogue
from mil.data.benchmarks._common import fetch_file, group_duplicates, resolve_member
from mil.data.dataset import Dataset


def load_lj(variant: str = "160.166.1") -> Dataset:
    """Load the training and test files as a predefined split. `variant` starts with the relevant and total features."""
    variant = resolve_member("lj", variant)
    train, test = map(_read_molecules, catalogue.get_entry("lj")["members"][variant]["files"])
    bags, labels = zip(*train, *test, strict=True)
    return Dataset(
        bags=list(bags),
        labels=np.array(labels),
        bag_ids=np.arange(1, len(bags) + 1),
        name=f"lj/{variant}",
        split=np.repeat(["train", "test"], [len(train), len(test)]),
        outcome="continuous",
    )


def _read_molecules(file: str) -> list[tuple[np.ndarray, float]]:
    """Parse one number per line: the feature and molecule counts, then each molecule's size, values and label."""
    numbers = np.loadtxt(fetch_file(file))
    feature_count, molecule_count = numbers[:2].astype(int)
    molecules = []
    start = 2
    for _ in range(molecule_count):
        end = start + 1 + int(numbers[start]) * feature_count
        molecules.append((numbers[start + 1 : end].reshape(-1, feature_count), float(numbers[end])))
        start = end + 1
    return molecules


def load_miml(name: str) -> Dataset:
    """Each ARFF line has a bag id, the instances in one quoted cell, and the labels."""
    entry = catalogue.get_entry(name)
    (file,) = entry["files"]
    _, _, body = fetch_file(file).read_text(encoding="ascii").partition("@data")
    rows = list(csv.reader(body.split()))
    data = Dataset(
        bags=[np.loadtxt(row[1].split("\\n"), delimiter=",", ndmin=2) for row in rows],
        labels=np.array([row[2:] for row in rows], dtype=float),
        bag_ids=np.array([int(row[0]) for row in rows]),
        name=name,
        outcome="multilabel",
        label_names=entry["labels"],
    )
    return group_duplicates(data)
