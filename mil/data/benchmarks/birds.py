"""Birdsong (Briggs et al. 2012): a bag is a recording, and an instance a segment of its spectrogram."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mil.data import catalogue
from mil.data.benchmarks._common import build_from_rows, fetch_file, group_duplicates, group_rows_by_bag, resolve_member
from mil.data.dataset import Dataset
from mil.exceptions import InputError

FORMS = ("original", "carbonneau")
UNLABELLED = -1  # in the file and in `Dataset.instance_labels`


def load_birds(species: str | int = "Brown Creeper", form: str = "original") -> Dataset:
    """Load one species against the rest.

    In the original form, bags have the recordings' own labels and unlabelled segments are -1. In that of Carbonneau
    et al. (2018), unlabelled segments are negative, and a bag is positive only if it has a labelled witness.
    """
    species = resolve_member("birds", species, allow_number=True)
    if form not in FORMS:
        raise InputError(f"Unknown form {form!r} for birds. Choose from: {', '.join(FORMS)}.")
    entry = catalogue.get_entry("birds")
    number = list(entry["members"]).index(species) + 1
    features_file, segments_file, recordings_file = map(fetch_file, entry["files"])
    table = np.loadtxt(features_file, delimiter=",", skiprows=1)
    ids, segment_species = np.loadtxt(segments_file, delimiter=",", skiprows=1, dtype=np.int64, unpack=True)
    instance_labels = (segment_species == number).astype(np.int64)
    if form == "original":
        positive_ids = [bag_id for bag_id, numbers in _read_species(recordings_file).items() if number in numbers]
        instance_labels[segment_species == UNLABELLED] = UNLABELLED
        name = f"birds/{species}"
        note = f"{(instance_labels == UNLABELLED).sum():,} of {len(instance_labels):,} instances have no label."
    else:
        positive_ids = ids[instance_labels == 1].tolist()
        name = f"birds/{species}/{form}"
        note = (
            "Carbonneau et al.'s form: unlabelled instances are negative, and bag labels follow from instance labels."
        )
    data = build_from_rows(name, table[:, 1:], ids, np.isin(ids, positive_ids))
    labels_by_bag = [instance_labels[rows] for rows in group_rows_by_bag(ids)]
    return group_duplicates(replace(data, instance_labels=labels_by_bag, notes=[note]))


def load_birds_multilabel() -> Dataset:
    """Load all 13 species as a multilabel target, with the labels of the recordings."""
    entry = catalogue.get_entry("birds")
    data = load_birds()
    present_species = _read_species(fetch_file(entry["files"][-1]))
    species = range(1, len(entry["members"]) + 1)
    labels = np.array([np.isin(species, present_species[bag_id]) for bag_id in data.bag_ids.tolist()])
    return replace(
        data,
        labels=labels,
        instance_labels=None,
        name="birds_multilabel",
        notes=[],
        outcome="multilabel",
        label_names=list(entry["members"]),
    )


def _read_species(file: Path) -> dict[int, list[int]]:
    """Return the species numbers by recording id."""
    recordings = (map(int, line.split(",")) for line in file.read_text(encoding="ascii").splitlines()[1:])
    return {bag_id: present_species for bag_id, *present_species in recordings}
