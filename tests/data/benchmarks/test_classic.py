"""The benchmarks beyond those of the paper, compared with known properties of their files."""

import numpy as np
import pytest
from scipy import sparse
from scipy.io import loadmat

from mil.data import catalogue, load, members
from mil.evaluation import Protocol
from mil.evaluation.splits import make_class_splits
from mil.model_selection.splitters import make_inner_splits

pytestmark = pytest.mark.usefixtures("mirror")

COUNTS = {  # bags, positive bags, instances, features, duplicate bags
    "birds/Brown Creeper": (548, 197, 10232, 38, 0),
    "birds/Hermit Thrush": (548, 15, 10232, 38, 0),
    "corel/African": (2000, 100, 7947, 9, 0),
    "web/1": (113, 21, 3423, 5863, 0),
    "web/4": (113, 88, 3423, 6059, 0),
    "biocreative/whole": (3130, 423, 36894, 200, 18),
    "biocreative/first718": (718, 359, 13129, 200, 0),
    "mutagenesis/1": (188, 125, 10486, 7, 62),
    "mutagenesis/2": (42, 13, 2132, 7, 6),
    "protein": (193, 25, 26611, 8, 0),
    "ucsb": (58, 26, 2002, 708, 0),
    "spam/210": (308, 154, 3080, 57, 0),
    "spam/25": (696, 348, 3480, 57, 0),
    "adult/210": (2746, 1373, 27460, 14, 0),
    "adult/25": (6180, 3090, 30900, 14, 0),
    "adult/210/600": (600, 300, 6000, 14, 0),
}


def compute_counts(data):
    duplicate_count = 0 if data.groups is None else len(data.groups) - len(set(data.groups))
    return len(data.bags), data.y.sum(), sum(bag.shape[0] for bag in data.bags), data.bags[0].shape[1], duplicate_count


def assert_matches_catalogue(data):
    family, *rest = data.name.split("/")
    metadata = catalogue.get_entry(family)
    if rest and isinstance(metadata["members"], dict):
        metadata = metadata | metadata["members"][rest[0]]
    if len(rest) < 2:
        assert compute_counts(data)[:4] == tuple(
            metadata[key] for key in ("bags", "positive_bags", "instances", "features")
        )
    assert data.checksum()[:16] == catalogue.load_catalogue()["checksums"][data.name]


@pytest.mark.parametrize("name", COUNTS)
def test_counts_match_and_features_exclude_label(name):
    data = load(name)
    assert compute_counts(data) == COUNTS[name] and data.name == name and data.benchmark
    assert_matches_catalogue(data)
    assert all(sparse.issparse(bag) == name.startswith("web") and bag.dtype == np.float64 for bag in data.bags)
    assert (data.instance_labels is not None) == name.startswith(("birds", "spam", "adult"))
    bags = (bag.toarray() if sparse.issparse(bag) else bag for bag in data.bags)
    extremes = np.array([np.r_[bag.max(axis=0), -bag.min(axis=0)] for bag in bags])
    assert not (extremes[data.y == 1].min(axis=0) > extremes[data.y == 0].max(axis=0)).any()


@pytest.mark.parametrize("name", ["web/2", "web/9", "corel/desserts", "birds/Western Tanager"])
def test_other_members_match_catalogue(name):
    assert_matches_catalogue(load(name))


def test_birds_forms_are_consistent(mirror):
    original, carbonneau = load("birds", species=1), load("birds", species=1, form="carbonneau")
    instance_labels = np.concatenate(original.instance_labels)
    assert (instance_labels >= 0).sum() == 4998
    has_witness = np.array([(labels == 1).any() for labels in original.instance_labels])
    assert (original.y - has_witness).min() == 0 and (original.y - has_witness).sum() == 35
    assert np.array_equal(carbonneau.y, has_witness) and np.array_equal(
        np.concatenate(carbonneau.instance_labels), instance_labels == 1
    )
    assert_matches_catalogue(carbonneau)
    lines = (mirror / "birds/hja_birdsong_class_names.txt").read_text().splitlines()
    assert [name[:7] for name in members("birds")[1]] == [line.split(" - ")[1][:7] for line in lines]


def test_web_counts_are_proportional_to_file_values(mirror):
    bags, cells = load("web", user=1).bags, loadmat(mirror / "web/web1.mat")["data"][:, 0]
    for part, largest in ((slice(75), 250), (slice(75, None), 178)):
        words, raw = sparse.vstack(bags[part]), sparse.vstack([sparse.csr_matrix(c[:, :-1]) for c in cells[part]])
        assert (words.data.min(), words.max()) == (1, largest) and abs(words / largest - raw).max() < 1e-12


@pytest.mark.parametrize(("variant", "mixed_group_count"), [(1, 5), (2, 1)])
def test_mutagenesis_splits_never_separate_duplicates(variant, mixed_group_count):
    data = load("mutagenesis", variant=variant)
    contents = np.array([repr(sorted((bag + 0.0).tolist())) for bag in data.bags])
    for train, test in make_class_splits(data.y, data.groups, Protocol(), 0):
        assert not set(contents[train]) & set(contents[test])
        for fit, held_out in make_inner_splits(data.y[train], data.groups[train], 3, 0):
            assert not set(contents[train][fit]) & set(contents[train][held_out])
    assert sum(len(set(data.y[data.groups == group])) == 2 for group in set(data.groups)) == mixed_group_count


def test_ucsb_has_constant_features():
    assert (np.ptp(np.vstack(load("ucsb").bags), axis=0) == 0).sum() == 30


@pytest.mark.parametrize(("family", "classes", "sizes"), [("corel", 20, {100}), ("sival", 25, {59, 60, 61})])
def test_multiclass_data_set_matches_one_vs_rest(family, classes, sizes):
    multiclass, third = load(f"{family}_multiclass"), load(family, target=3)
    assert (
        multiclass.multiclass
        and multiclass.classes == sorted(members(family)[1])
        and len(multiclass.classes) == classes
    )
    assert set(np.bincount(multiclass.y)) == sizes and not catalogue.is_changed(multiclass.name, multiclass.checksum())
    assert np.array_equal(multiclass.labels == members(family)[1][2], third.y)
