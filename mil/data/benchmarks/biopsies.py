"""Kidney biopsies of IgA nephropathy (Joodaki et al. 2024): an instance is the size and shape of one glomerulus."""

import numpy as np

from mil.data import catalogue
from mil.data.benchmarks._common import fetch_file, group_rows_by_bag, resolve_member
from mil.data.dataset import Dataset
from mil.utils.extras import import_extra


def load_biopsies(target: str = "reduced") -> Dataset:
    """Load one bag per patient, labelled by the kidney's filtration rate.

    `target` is `reduced`, for a rate of at most 60 against the others; or `grade`, for the source's three grades.
    """
    target = resolve_member("biopsies", target)
    h5py = import_extra("h5py", "hdf5", "The data set biopsies")
    with fetch_file(catalogue.get_entry("biopsies")["file"]).open("rb") as stream, h5py.File(stream) as file:

        def read_categorical(name: str) -> np.ndarray:
            categories = file[f"obs/{name}/categories"].asstr()[()].astype(str)
            return categories[file[f"obs/{name}/codes"][()]]

        features = file["X"][()].astype(np.float64)
        feature_names = file["var/_index"].asstr()[()].tolist()
        patients = read_categorical("sampleID")
        grades = read_categorical("status")

    rows = group_rows_by_bag(np.unique(patients, return_inverse=True)[1])
    first_rows = [bag[0] for bag in rows]
    labels = grades if target == "grade" else np.where(grades == ">60", "normal", "reduced")
    return Dataset(
        bags=[features[bag] for bag in rows],
        labels=labels[first_rows],
        bag_ids=patients[first_rows],
        name=f"biopsies/{target}",
        positive_label=None if target == "grade" else "reduced",
        feature_names=feature_names,
        source_rows=[bag + 1 for bag in rows],
    )
