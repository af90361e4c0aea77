"""The loaders on small synthetic files with the layout of the real ones."""

import numpy as np
import pytest
import yaml
from scipy import sparse
from scipy.io import savemat

from mil.data import catalogue, load, members, names
from mil.data.benchmarks import _common
from mil.data.duplicates import find_first_duplicates
from mil.exceptions import InputError
from mil.report.metadata.datasets import get_suite
from mil.utils.files import get_resource_path


@pytest.fixture
def write_file(tmp_path, monkeypatch):
    """Write text, or a MAT-file's variables, as a substitute for a catalogue file."""
    monkeypatch.setattr(_common, "fetch", lambda resource: tmp_path / resource.name)

    def write(name, text=None, **variables):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(text) if text else savemat(path, variables)

    return write


def to_lists(arrays):
    return [array.tolist() for array in arrays]


def make_labelled_cells(bags, labels):
    cells = np.empty((len(bags), 2), dtype=object)
    for row, (bag, label) in enumerate(zip(bags, labels, strict=True)):
        cells[row, 0], cells[row, 1] = np.c_[bag, np.full(len(bag), label)], label
    return cells


def test_unlabelled_bird_segments_are_not_negative(write_file):
    write_file(
        "birds/hja_birdsong_features.txt", "bag_id, [segment features]\n1,.1,1\n1,.2,2\n2,.3,3\n2,.4,4\n3,.5,5\n"
    )
    write_file("birds/hja_birdsong_instance_labels.txt", "bag_id, instance_label\n1,1\n1,-1\n2,-1\n2,11\n3,11\n")
    write_file("birds/hja_birdsong_bag_labels.txt", "bag_id, [labels]\n1,1\n2,11,1\n3,11\n")
    data = load("birds", species="brown_creeper")
    assert to_lists(data.bags) == [[[0.1, 1], [0.2, 2]], [[0.3, 3], [0.4, 4]], [[0.5, 5]]]
    assert data.y.tolist() == [1, 1, 0] and to_lists(data.instance_labels) == [[1, -1], [-1, 0], [0]]
    assert data.notes == ["2 of 5 instances have no label."]
    carbonneau = load("birds", form="carbonneau")
    assert carbonneau.y.tolist() == [1, 0, 0] and to_lists(carbonneau.instance_labels) == [[1, 0], [0, 0], [0]]
    assert (
        carbonneau.name == "birds/Brown Creeper/carbonneau"
        and load(carbonneau.name).checksum() == carbonneau.checksum()
    )
    assert load("birds/11").y.tolist() == [0, 1, 1]
    assert not load("birds/3").y.any()  # the recording id is not read as a species


def test_corel_is_transposed_and_has_zero_based_classes(write_file):
    images = np.empty((1, 3), dtype=object)
    images[0, 0], images[0, 1], images[0, 2] = [[1.0, 2], [3, 4]], [[5.0], [6]], [[7.0], [8]]
    write_file("corel/imagefeatures.mat", D=images, L=np.array([[0], [19], [1]], dtype=np.uint8))
    full = load("corel_multiclass")
    assert to_lists(full.bags) == [[[1, 3], [2, 4]], [[5, 6]], [[7, 8]]]
    assert full.multiclass and full.labels.tolist() == ["African", "desserts", "beach"]
    assert load("corel", target=20).y.tolist() == [0, 1, 0] and load("corel/Beach").name == "corel/beach"


def test_sival_bag_ids_restart_in_each_file(write_file):
    for number in range(1, 9):
        write_file(f"sival/SIVAL{number}.mat", data=[[1, 0.1, number], [2, 0.2, 25], [1, 0.3, number]])
    full = load("sival_multiclass")
    assert to_lists(full.bags[:2]) == [[[0.1], [0.3]], [[0.2]]] and full.bag_ids[2] == "2-1"
    assert full.labels[:3].tolist() == ["AjaxOrange", "WoodRollingPin", "Apple"] and len(full.classes) == 9
    assert load("sival", target=25).y.tolist() == [0, 1] * 8


def test_web_restores_word_counts(write_file):
    words = [np.array([[1.0, 0, k + 2], [0, 3, 0]]) for k in range(80)]
    words[79] = words[0][::-1]  # a duplicate, hidden by the two scales of the file
    labels = np.arange(80) % 2
    write_file(
        "web/web3.mat", data=make_labelled_cells([bag / (76 if k < 75 else 80) for k, bag in enumerate(words)], labels)
    )
    data = load("web", user=3)
    assert to_lists(bag.toarray() for bag in data.bags) == to_lists(words) and np.array_equal(data.y, labels)
    assert data.groups.tolist() == [*range(1, 80), 1]


def test_biocreative_drops_label_column_and_selects_part(write_file):
    bags = [np.array([[k % 719, 0.5]]) for k in range(720)]
    write_file("biocreative/component.mat", data=make_labelled_cells(bags, np.arange(720) % 2))
    full, first = load("biocreative"), load("biocreative", part="first718")
    assert to_lists(full.bags) == to_lists(bags) and full.groups[[0, 718, 719]].tolist() == [1, 719, 1]
    assert to_lists(first.bags) == to_lists(bags[:718]) and first.y.sum() == 359 and first.groups is None


def write_molecules(write_file, stem):
    write_file(f"{stem}_data.csv", "0\t1\t0\t1\t0\n.5\t.25\t.75\t.25\t.5\n")
    write_file(f"{stem}_bagids.csv", "1\n1\n2\n3\n3\n")
    write_file(f"{stem}_labels.csv", "1\n1\n1\n0\n0\n")


def test_mutagenesis_duplicates_share_group_regardless_of_order_and_label(write_file):
    write_molecules(write_file, "mutagenesis/mutagenesis2")
    data = load("mutagenesis", variant=2)
    assert to_lists(data.bags) == [[[0, 0.5], [1, 0.25]], [[0, 0.75]], [[1, 0.25], [0, 0.5]]]
    assert data.y.tolist() == [1, 1, 0] and data.groups.tolist() == [1, 2, 1] and "1 of 3" in data.notes[0]


def test_protein_drops_index_column(write_file):
    write_molecules(write_file, "protein/protein")
    assert to_lists(load("protein").bags) == [[[0.5], [0.25]], [[0.75]], [[0.25], [0.5]]]


def test_ucsb_reads_label_from_first_column(write_file):
    write_file("ucsb/ucsb_breast_cancer.csv", "1,7,.5,2\n1,7,.25,3\n0,9,4,5\n")
    data = load("ucsb")
    assert to_lists(data.bags) == [[[0.5, 2], [0.25, 3]], [[4, 5]]]
    assert data.y.tolist() == [1, 0] and data.bag_ids.tolist() == [7, 9] and data.groups is None


def test_uci_bags_are_shuffled_and_subsampled_deterministically(write_file):
    rows = [(bag, int(bag <= 12), int(bag <= 12 and k > 2)) for bag in range(1, 25) for k in range(5)]
    lines = [
        f"{bag} {label} none {instance_label} {instance_label + 0.5} {n}\n"
        for n, (bag, label, instance_label) in enumerate(rows, 1)
    ]
    write_file("uci_bags/adult_25.txt", "% Each line corresponds to an instance\n" + "".join(lines))
    data = load("adult", variant=25)
    points = np.vstack(data.bags)
    assert data.y.tolist() == [1] * 12 + [0] * 12 and points.shape == (120, 2)
    assert np.array_equal(points[:, 0] - 0.5, np.concatenate(data.instance_labels))
    assert np.array_equal(points[:, 1], np.concatenate(data.source_rows))
    assert np.array_equal(np.sort(points[:, 1].reshape(24, 5)).ravel(), np.arange(1, 121))
    assert np.sum(data.instance_labels, axis=0).all()  # witnesses occur at every index
    subset = load("adult", variant=25, n_bags=6)
    assert subset.bag_ids.tolist() == [1, 5, 9, 13, 17, 21] and subset.y.tolist() == [1, 1, 1, 0, 0, 0]
    assert to_lists(subset.bags) == to_lists(data.bags[::4]) and to_lists(subset.instance_labels) == to_lists(
        data.instance_labels[::4]
    )
    assert subset.name == "adult/25/6" and load(subset.name).checksum() == subset.checksum()


@pytest.mark.parametrize("matrix_type", [np.array, sparse.csr_matrix])
def test_duplicates_are_equal_multisets_of_instances(matrix_type):
    bags = [[[1, 0], [0, 2]], [[0, 2], [1, -0.0]], [[1, 0]], [[0, 1]], [[1, 0], [1, 0]], [[1, 0]]]
    assert find_first_duplicates([matrix_type(np.array(bag, dtype=float)) for bag in bags]).tolist() == [
        0,
        0,
        2,
        3,
        4,
        2,
    ]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("birds", {"species": 14}, "Brown Creeper.*1 to 13"),
        ("birds/1/negative", {}, "original, carbonneau"),
        ("birds/1/carbonneau", {"form": "original"}, "already sets form"),
        ("corel", {"target": 0}, "African.*1 to 20.*corel_multiclass"),
        ("corel_multiclass/beach", {}, "no variants"),
        ("web", {"user": 10}, "Unknown user 10"),
        ("biocreative", {"part": 718}, "whole, first718"),
        ("spam", {"variant": 10}, "210, 25"),
        *(("spam", {"n_bags": n}, "even number from 2 to 308") for n in (0, 7, 310, -2, 2.5, True, "many")),
        ("raff_holt", {"n_test": 1}, "n_test must be an integer of at least 2"),
        ("raff_holt", {"n_train": 10**12}, "must be at most"),
    ],
)
def test_invalid_option_is_reported_before_reading_files(write_file, name, options, message):
    with pytest.raises(InputError, match=message):
        load(name, **options)


@pytest.mark.parametrize("name", names())
def test_every_data_set_has_config_suite_and_docs_row(name):
    config = yaml.safe_load((get_resource_path("conf") / "dataset" / f"{name}.yaml").read_text(encoding="utf-8"))
    config = config.get("dataset", config)
    assert config["name"] == name and (not members(name) or members(name)[0] in config)
    assert get_suite(name + "/member" * ("option" in catalogue.get_entry(name))) != "other"
    page = (get_resource_path("conf").parent / "docs" / "datasets.md").read_text(encoding="utf-8")
    assert f"| `{name}`" in page or f"| [`{name}`]" in page
