import re
import subprocess
import sys

import numpy as np
import pytest
from scipy.io import loadmat

from mil.data import catalogue, load, members, names
from mil.exceptions import InputError


def assert_counts(data, bags, positive, instances, features):
    points = np.vstack(data.bags)
    assert (len(data.bags), data.labels.sum(), *points.shape) == (bags, positive, instances, features)
    assert all(type(bag) is np.ndarray and bag.dtype == np.float64 for bag in data.bags)
    assert data.labels.dtype == np.int64 and np.array_equal(data.labels, data.y)
    assert len(set(data.bag_ids)) == bags
    # A label column, of bags or of instances, would let one feature's maximum separate the classes.
    extremes = np.array([np.r_[bag.max(axis=0), -bag.min(axis=0)] for bag in data.bags])
    assert not (extremes[data.y == 1].min(axis=0) > extremes[data.y == 0].max(axis=0)).any()


@pytest.mark.parametrize(
    ("name", "counts", "sizes"),
    [
        ("musk1", (92, 47, 476, 166), (2, 40)),
        ("musk2", (102, 39, 6598, 166), (1, 1044)),
        ("elephant", (200, 100, 1391, 230), (2, 13)),
        ("fox", (200, 100, 1320, 230), (2, 13)),
        ("tiger", (200, 100, 1220, 230), (1, 13)),
    ],
)
def test_data_sets_have_published_counts(name, counts, sizes, request):
    if not name.startswith("musk"):
        request.getfixturevalue("mirror")
    data = load(name)
    assert_counts(data, *counts)
    assert data.name == name and data.instance_labels is None
    assert (min(map(len, data.bags)), max(map(len, data.bags))) == sizes
    assert tuple(catalogue.get_entry(name)[k] for k in ("bags", "positive_bags", "instances", "features")) == counts


def test_bundled_musk1_equals_uci_file(mirror):
    uci = np.loadtxt(mirror / "formats/musk1.data", delimiter=",", usecols=range(2, 169))
    data = load("musk1")
    assert np.array_equal(np.vstack(data.bags), uci[:, :-1])
    assert np.array_equal(np.repeat(data.labels, [len(bag) for bag in data.bags]), uci[:, -1])


def test_newsgroups_exclude_instance_labels_from_features(mirror):
    option, groups = members("newsgroups")
    assert option == "group" and len(groups) == 20
    positives, instances = [], []
    for group in groups:
        data, entry = load("newsgroups", group=group), catalogue.get_entry("newsgroups")["members"][group]
        assert_counts(data, 100, entry["positive_bags"], entry["instances"], 200)
        assert data.name == f"newsgroups/{group}"
        assert [labels.max() for labels in data.instance_labels] == data.labels.tolist()
        positives.append(data.labels.sum())
        instances.append(sum(map(len, data.bags)))
    assert sorted(positives) == [47] + [49] * 4 + [50] * 15
    assert (min(instances), max(instances)) == (1982, 5443)


def test_name_can_include_member(mirror):
    data = load("newsgroups/soc.religion.christian")
    raw = np.vstack(loadmat(mirror / "newsgroups/sci_religion_christian.mat", spmatrix=False)["data"][:, 0])
    assert np.array_equal(np.c_[np.vstack(data.bags), np.concatenate(data.instance_labels)], raw)
    assert load("newsgroups").name == "newsgroups/alt.atheism"


def test_sival_is_one_vs_rest(mirror):
    first, last = load("sival"), load("sival", target=25)
    assert_counts(first, 1500, 60, 47355, 30)
    assert (first.name, last.name) == ("sival/AjaxOrange", "sival/WoodRollingPin")
    assert "approximate" in first.notes[0]
    assert load("sival/WOODrollingpin").checksum() == last.checksum()
    raw = loadmat(mirror / "sival/SIVAL2.mat", spmatrix=False)["data"]
    positive = np.vstack([bag for bag, label in zip(last.bags, last.y, strict=True) if label])
    assert np.array_equal(positive, raw[raw[:, -1] == 25, 1:-1])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("musk3", {}, "musk1, musk2, elephant, fox, tiger, newsgroups, sival, synthetic"),
        ("musk1", {"group": "x"}, "takes no options"),
        ("musk1/x", {}, "no variants"),
        ("newsgroups", {"group": "sci.fi"}, "sci.space"),
        ("newsgroups/sci.med", {"group": "sci.space"}, "already sets group"),
        ("sival", {"target": 0}, "AjaxOrange.*1 to 25"),
        ("sival", {"target": True}, "Unknown target"),
        ("synthetic", {"rate": 0.1}, "witness_rate, n_bags"),
    ],
)
def test_invalid_option_error_lists_choices(name, options, message):
    with pytest.raises(InputError, match=message):
        load(name, **options)


def test_every_download_is_pinned():
    entries = [catalogue.get_entry(name) for name in names() if not name.startswith("musk")]
    entries += [m for entry in entries if isinstance(entry.get("members"), dict) for m in entry["members"].values()]
    files = [file for entry in entries for file in ([entry["file"]] if "file" in entry else entry.get("files", []))]
    assert len(set(files)) == len(files) == 78
    for data_file in map(catalogue.get_data_file, files):
        match = re.fullmatch(r"https://.+/[0-9a-f]{40}/(?:.+/)?([^/]+)", data_file.url)
        assert match and data_file.name.endswith(match[1])
        assert re.fullmatch("[0-9a-f]{64}", data_file.sha256)


def test_musk_loads_without_slow_imports():
    code = "import sys, mil.data; mil.data.load('musk1'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"pandas", "sklearn", "requests", "scipy.io"} & set(loaded.split())
