"""npz, HDF5, Zarr and PyTorch files: layouts, unsupported content and limits."""

import gzip
import json
import zipfile
from compression import zstd

import numpy as np
import pytest
from scipy.io import savemat

from mil.data import read
from mil.data.readers.arrays import ReadBudget
from mil.data.readers.bag_matrices import convert_to_bag
from mil.data.readers.zarr_stores import load_zarr
from mil.data.source import Source
from mil.exceptions import DataError, InputError

BAGS = np.random.default_rng(0).normal(size=(8, 2, 3))
LABELS = np.array([0, 1, 1, 0, 0, 1, 1, 0])
PARTS = {"train": slice(4), "val": slice(4, 6), "test": slice(6, 8)}
CSV = b"bag,label,size\na,0,0.5\na,0,1.5\nb,1,2.5\nb,1,0.25\n"


def save_arrays(path, arrays):
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    elif path.suffix == ".zarr":
        group = pytest.importorskip("zarr").open_group(path, mode="w")
        for name, values in arrays.items():
            group[name] = np.asarray(values)
    else:
        with pytest.importorskip("h5py").File(path, "w") as file:
            file.update(arrays)
    return path


def test_read_npz_layouts(tmp_path):
    path, bags = tmp_path / "a.npz", BAGS[:3]
    for arrays in ({"bags": bags}, {"X": bags.reshape(6, 3), "bag_sizes": [2, 2, 2]}):
        data = read(save_arrays(path, {"labels": [1, 0, 1], "groups": ["p", "p", "q"], **arrays}))
        np.testing.assert_array_equal(data.bags, bags)
        assert (data.y.tolist(), data.groups.tolist(), data.feature_names) == ([1, 0, 1], list("ppq"), None)
    with pytest.raises(DataError, match="order is unclear"):
        read(save_arrays(path, {"X": bags.reshape(6, 3), "bag_ids": [3, 3, 1, 1, 2, 2], "y": [1, 0, 0]}))
    with pytest.raises(DataError, match="pickled"):
        read(save_arrays(path, {"bags": np.array([bags[0], bags[1, :1]], dtype=object)}))


@pytest.mark.parametrize(
    ("suffix", "template"),
    [
        ("npz", "{key}_{part}"),
        ("npz", "{part}{key}"),
        ("h5", "{key}_{part}"),
        ("h5", "{part}/{key}"),
        ("zarr", "{part}_{key}"),
    ],
)
@pytest.mark.parametrize("layout", ["stacked", "one_hot", "local_ids", "global_ids"])
def test_read_named_parts_as_predefined_split(suffix, template, layout, tmp_path):
    arrays = {}
    for part, rows in PARTS.items():
        values = {"X": BAGS[rows], "y": LABELS[rows]}
        if layout == "one_hot":
            values["y"] = np.eye(3)[LABELS[rows]]
        if layout.endswith("ids"):
            ids = np.arange(8)[rows] if layout == "global_ids" else np.arange(len(LABELS[rows]))
            values |= {"X": BAGS[rows].reshape(-1, 3), "bag_ids": ids.repeat(2)}
        arrays |= {template.format(key=key, part=part): array for key, array in values.items()}
    data = read(save_arrays(tmp_path / f"study.{suffix}", arrays))
    np.testing.assert_array_equal(data.bags, BAGS)
    assert data.y.tolist() == LABELS.tolist()
    assert data.split.tolist() == ["train"] * 4 + ["validation"] * 2 + ["test"] * 2
    assert (data.bag_ids.tolist() == list(range(8))) == (layout == "global_ids")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X_test": np.ones((2, 2))}, "2 features of the test part differ from the 3"),
        ({"y_test": [0, 1, 1]}, "test part: y has 3 values"),
        ({"ids_test": ["b", "c"]}, "bag 'b' has the split"),
        ({"groups_test": ["p", "q"]}, "only one of the train and test parts has an array for: group"),
    ],
)
def test_read_rejects_inconsistent_parts(changes, message, tmp_path):
    train = {"X_train": BAGS[0], "y_train": [1, 0], "ids_train": ["a", "b"]}
    test = {"X_test": BAGS[1], "y_test": [0, 1], "ids_test": ["c", "d"]}
    with pytest.raises(DataError, match=message):
        read(save_arrays(tmp_path / "study.npz", train | test | changes))


def test_bag_names_that_start_with_part_names_are_not_a_split(tmp_path):
    path = save_arrays(tmp_path / "study.npz", {"train_001": BAGS[0], "test_001": BAGS[1]})
    data = read(path, require_labels=False)
    assert (sorted(data.bag_ids), data.split) == (["test_001", "train_001"], None)


def test_large_zarr_array_stays_on_disk(tmp_path):
    path = save_arrays(tmp_path / "slide.zarr", {"features": BAGS[:, 0]})
    source = Source(str(path))
    stored = load_zarr(path, ReadBudget(source, 0))["features"]
    np.testing.assert_array_equal(convert_to_bag(stored, False, source).load(), BAGS[:, 0])
    with stored.opener(path, stored.name) as array:
        np.testing.assert_array_equal(array[np.array([1, 6])], BAGS[[1, 6], 0])


@pytest.mark.filterwarnings("ignore:The Pickle codec is deprecated")
def test_read_rejects_zarr_pickle_codec(tmp_path):
    pytest.importorskip("zarr")
    metadata = {"zarr_format": 2, "shape": [2], "chunks": [2], "dtype": "|O", "fill_value": None, "order": "C"}
    metadata |= {"compressor": None, "filters": [{"id": "vlen-utf8"}, {"id": "pickle"}]}
    (tmp_path / "a.zarr").mkdir()
    (tmp_path / "a.zarr/.zarray").write_text(json.dumps(metadata))
    with pytest.raises(DataError, match="pickle codec"):
        read(tmp_path / "a.zarr", require_labels=False)


LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12345\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        *((name, LFS_POINTER, "Git LFS pointer.*git lfs pull") for name in ("a.pt", "a.h5", "a.csv", "a.csv.gz")),
        ("a.npz", b"/annex/objects/MD5E-s1--00.npz\n", "git-annex pointer"),
        ("a.mat", b"\n\n<!DOCTYPE html>\n<html>", "HTML page"),
        ("data.dat", b"<2> <3> 4 0 7 <2> 1 4\n<1> <4> 2 2 5 6\n", r"word ids by sentence.*\.svm"),
        ("a.xls", CSV, "is text, not an Excel workbook.*dataset.format=csv"),
        ("a.csv", gzip.compress(CSV), r"is compressed.*\.gz"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_identifies_intact_unsupported_file(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=message) as caught:
        read(tmp_path / name)
    assert not any(word in str(caught.value) for word in ("damaged", "corrupt", "truncated"))


def test_read_identifies_level_4_mat_file(tmp_path):
    savemat(tmp_path / "a.mat", {"features": BAGS[0]}, format="4")
    with pytest.raises(DataError, match=r"not a Level 5 MAT-file.*'-v7'"):
        read(tmp_path / "a.mat")


@pytest.mark.torch
@pytest.mark.parametrize("content", [BAGS[0], {"features": BAGS[0]}])
@pytest.mark.parametrize(("is_zip", "message"), [(True, "a pickled NumPy array"), (False, "PyTorch before 1.6")])
def test_read_identifies_pickled_content_of_torch_file(content, is_zip, message, tmp_path):
    pytest.importorskip("torch").save(content, tmp_path / "a.pt", _use_new_zipfile_serialization=is_zip)
    with pytest.raises(DataError, match=rf"{message}.*weights_only=False.*torch\.as_tensor"):
        read(tmp_path / "a.pt", require_labels=False)


def test_read_identifies_hdf5_external_link_and_remedy_works(tmp_path):
    h5py = pytest.importorskip("h5py")
    link = h5py.ExternalLink(save_arrays(tmp_path / "target.h5", {"x": BAGS[0]}).name, "/x")
    for arrays in ({"a/features": BAGS[1], "b": link}, {"features": link, "coords": np.eye(2)}):
        with pytest.raises(DataError, match=r"external link to /x in target\.h5"):
            read(save_arrays(tmp_path / "a.h5", arrays), require_labels=False)
    with h5py.File(tmp_path / "a.h5") as file, h5py.File(tmp_path / "copy.h5", "w") as new_file:
        file.copy("features", new_file, expand_external=True)
    for path in (tmp_path / "copy.h5", save_arrays(tmp_path / "a.h5", {"features": BAGS[0], "image": link})):
        np.testing.assert_array_equal(read(path, require_labels=False).bags, BAGS[:1])


@pytest.mark.parametrize(("suffix", "depth"), [("h5", 3000), ("zarr", 34)])
def test_read_rejects_deep_nesting(suffix, depth, tmp_path):
    with pytest.raises(DataError, match="nested more than 32 deep"):
        read(save_arrays(tmp_path / f"a.{suffix}", {"g/" * depth + "features": BAGS[0]}), require_labels=False)


@pytest.mark.torch
@pytest.mark.parametrize(("width", "depth", "message"), [(1, 40, "nested more than 32"), (1000, 4, "limit of 200,000")])
def test_read_rejects_nested_torch_containers(width, depth, message, tmp_path):
    content = None
    for _ in range(depth):
        content = [content] * width
    pytest.importorskip("torch").save(content, tmp_path / "a.pt")
    with pytest.raises(DataError, match=message):
        read(tmp_path / "a.pt", require_labels=False)


@pytest.mark.parametrize(("shape", "message"), [((10**6, 10**6), "limit"), ((10**4, 10**4), "truncated")])
def test_read_rejects_small_npz_that_declares_huge_array(shape, message, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("X.npy", "w") as stream:
        np.lib.format.write_array_header_1_0(stream, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with pytest.raises(DataError, match=message):
        read(tmp_path / "a.npz")


@pytest.mark.parametrize(("suffix", "codec"), [("gz", gzip), ("zst", zstd)])
def test_memory_limit_stops_decompression_early(suffix, codec, tmp_path):
    path = tmp_path / f"a.csv.{suffix}"
    path.write_bytes(codec.compress(CSV))
    assert read(path, memory_gb=0.01).y.tolist() == [0, 1]
    path.write_bytes(codec.compress(b"1" * 2**22) * 1000)  # unpacks to 4 GB
    with pytest.raises(InputError, match=r"needs about 0\.0\d* GB of memory"):
        read(path, memory_gb=0.01)
