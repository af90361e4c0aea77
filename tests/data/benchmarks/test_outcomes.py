"""The benchmarks whose target is not a class."""

import numpy as np
import pytest

from mil.data import catalogue, load

pytestmark = pytest.mark.usefixtures("mirror")


@pytest.mark.parametrize("name", ["scene", "reuters", "birds_multilabel", "lj/16.30.2", "lj/80.166.1", "lj/160.166.1"])
def test_sizes_and_checksums_match_catalogue(name):
    data = load(name)
    family, _, member = name.partition("/")
    metadata = catalogue.get_entry(family)["members"][member] if member else catalogue.get_entry(family)
    instances = np.vstack(data.bags)
    assert (len(data.bags), *instances.shape) == (metadata["bags"], metadata["instances"], metadata["features"])
    assert data.checksum().startswith(catalogue.load_catalogue()["checksums"][name])


def test_birds_multilabel_has_positive_count_of_each_species():
    data = load("birds_multilabel")
    counts = {name: metadata["positive_bags"] for name, metadata in catalogue.get_entry("birds")["members"].items()}
    assert dict(zip(data.label_names, data.y.sum(axis=0), strict=True)) == counts


def test_tcga_censorship_of_zero_is_an_event():
    data = load("tcga", cohort="kidney", target="survival")
    assert (len(data.y), data.y[:, 1].sum(), len(set(data.groups))) == (905, 222, 866)
