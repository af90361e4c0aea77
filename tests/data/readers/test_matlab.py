import io
import struct
import zlib

import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat
from scipy.io.matlab import MatlabObject

from mil.data import load, read
from mil.exceptions import DataError

LAYOUTS = ["cells", "andrews", "prtools"]


def make_cells(*columns):
    table = np.empty((len(columns[0]), len(columns)), dtype=object)
    for i, j in np.ndindex(table.shape):
        table[i, j] = columns[j][i]
    return table


def make_variables(layout, bags, y, to_storage=np.asarray):
    if layout == "cells":
        return {"data": make_cells([to_storage(bag) for bag in bags], y)}
    sizes = [len(bag) for bag in bags]
    features, ids = to_storage(np.vstack(bags)), np.repeat(np.arange(len(bags), 0, -1), sizes)
    if layout == "andrews":
        return {"features": features, "bag_ids": ids, "labels": to_storage(np.repeat(2.0 * y - 1, sizes)[None])}
    record = np.empty((1, 1), dtype=[(field, object) for field in ("data", "nlab", "ident")])
    record[0, 0] = features, np.repeat(y + 1, sizes), {"milbag": np.array([f"00{i}" for i in ids])}
    return {"x": MatlabObject(record, "dataset")}


def encode_variables(contents, compress=False):
    buffer = io.BytesIO()
    savemat(buffer, contents, do_compression=compress)
    return buffer.getvalue()


def make_random_bags(rng):
    count, width = rng.integers(2, 12), rng.integers(1, 5)
    return [rng.normal(size=(rng.integers(1, 5), width)) for _ in range(count)], rng.integers(0, 2, count)


@pytest.fixture
def read_contents(tmp_path):
    def write_and_read(contents):
        path = tmp_path / "bags.mat"
        path.write_bytes(contents if isinstance(contents, bytes) else encode_variables(contents))
        return read(path, require_labels=False)

    return write_and_read


@pytest.mark.parametrize("layout", LAYOUTS)
def test_read_returns_written_bags(layout, read_contents):
    for seed in range(16):
        bags, y = make_random_bags(np.random.default_rng(seed))
        to_storage = sparse.csc_matrix if seed % 2 else np.asarray
        data = read_contents(encode_variables(make_variables(layout, bags, y, to_storage), compress=seed % 4 > 1))
        assert [bag.tolist() for bag in data.bags] == [bag.tolist() for bag in bags]
        assert np.array_equal(data.y, y) and data.instance_labels is None


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("compress", [False, True])
def test_corrupt_file_raises_data_error_or_gives_valid_bags(layout, compress, read_contents):
    rng = np.random.default_rng(0)
    bags, y = [np.eye(2), np.full((1, 2), 3.0)], np.array([1, 0])
    rejected_count = 0
    for trial in range(300):
        to_storage = sparse.csc_matrix if trial % 2 else np.asarray
        corrupted = bytearray(encode_variables(make_variables(layout, bags, y, to_storage), compress))
        for offset in rng.integers(124, len(corrupted), rng.integers(1, 4)):
            corrupted[offset] = rng.choice([0, 1, 14, 127, 255, rng.integers(256)])
        try:
            data = read_contents(bytes(corrupted))
        except DataError:
            rejected_count += 1
        else:
            assert all(bag.size and np.isfinite(bag).all() for bag in data.bags)
            assert not compress or np.array_equal(np.vstack(data.bags), np.vstack(bags))
    assert rejected_count > 100


@pytest.mark.parametrize("compress", [False, True])
def test_read_rejects_every_truncation(compress, read_contents):
    content = encode_variables({"data": make_cells([np.eye(2)], [1])}, compress)
    for length in range(len(content)):
        with pytest.raises(DataError, match="no bags" if length == 128 else "truncated" if length else "is empty"):
            read_contents(content[:length])


def test_published_files_contain_musk1(mirror):
    musk = load("musk1")
    prtools = read(mirror / "formats/musk1_prtools.mat")
    andrews = read(mirror / "formats/musk1norm_matlab.mat")
    points = np.vstack(musk.bags)
    assert np.array_equal(np.vstack(prtools.bags), points)
    assert np.allclose(np.vstack(andrews.bags), (points - points.mean(0)) / points.std(0), atol=0.02)
    for data in (prtools, andrews):
        assert np.array_equal(data.y, musk.y)
        assert list(map(len, data.bags)) == list(map(len, musk.bags))


def test_bag_rows_need_not_be_adjacent(read_contents):
    data = read_contents({"features": np.eye(3), "bag_ids": ["007", "b", "007"], "labels": [2, 1, 2]})
    assert data.bag_ids.tolist() == ["007", "b"] and data.labels.tolist() == [2, 1]
    assert [rows.tolist() for rows in data.source_rows] == [[1, 3], [2]]
    assert data.positive_label is None


def test_labels_are_optional(read_contents):
    assert read_contents({"features": np.eye(2), "bag_ids": [1, 2]}).labels is None
    assert read_contents({"data": make_cells([np.eye(2), np.eye(2)])}).labels is None


@pytest.mark.parametrize(
    ("positive", "negative", "is_removed"),
    [([0, 1], [0, 0], True), ([0, 1], [1, 0], False), ([0, 0], [0, 0], False), ([0, 2], [0, 0], False)],
)
def test_last_column_of_instance_labels_is_not_a_feature(positive, negative, is_removed, read_contents):
    data = read_contents({"data": make_cells([np.c_[[5, 6], positive], np.c_[[7, 8], negative]], [1, 0])})
    assert data.bags[0].shape[1] == 2 - is_removed
    assert any("used as instance labels" in note for note in data.notes) == is_removed
    if is_removed:
        assert [labels.tolist() for labels in data.instance_labels] == [positive, negative]


def test_third_cell_contains_instance_labels(read_contents):
    data = read_contents({"data": make_cells([np.eye(2), np.eye(2)], [1, -1], [[-1, 1], [-1, -1]])})
    assert [labels.tolist() for labels in data.instance_labels] == [[0, 1], [0, 0]]


def test_large_sparse_features_stay_sparse(read_contents):
    data = read_contents({"features": sparse.eye(200, 60_000, format="csc"), "bag_ids": np.arange(200) // 2})
    assert data.bags[1].format == "csr" and data.bags[1].indices.tolist() == [2, 3]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("to_storage", [np.asarray, sparse.csc_matrix])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_non_finite_value_is_located(layout, to_storage, value, read_contents):
    bags = [np.array([[0, 0, 0], [1, 0, value]]), np.ones((1, 3))]
    with pytest.raises(DataError, match=f"(?i){value} at row 2, column 3|row 2, column 3: .?{value}"):
        read_contents(make_variables(layout, bags, np.array([1, 0]), to_storage))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"features": np.eye(3), "bag_ids": [4, 5, 4], "labels": [1, 1, -1]}, "bag 4 .* row 1 .* row 3"),
        ({"features": np.eye(3), "bag_ids": [1, 2]}, "bag_ids has 2 values"),
        ({"features": np.eye(2) * 1j, "bag_ids": [1, 2]}, "real numbers"),
        ({"data": make_cells([np.eye(2), np.eye(3)], [1, 0])}, r"bag 2\) has 3 columns"),
        ({"data": make_cells([np.eye(2), np.empty((0, 2))], [1, 0])}, r"bag 2\) is empty"),
        ({"data": make_cells([np.eye(2)], [[1, 0]])}, "disagree"),
        ({"a": make_cells([np.eye(2)], [1]), "b": make_cells([np.eye(2)], [1])}, "several"),
        ({"weights": "text"}, "no bags.*weights"),
        (b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM", "not a readable HDF5 file"),
    ],
)
def test_read_reports_invalid_layout(contents, message, read_contents):
    if "HDF5" in message:
        pytest.importorskip("h5py")
    with pytest.raises(DataError, match=message):
        read_contents(contents)


def encode_element(type_code, payload):
    return struct.pack("<II", type_code, len(payload)) + payload + bytes(-len(payload) % 8)


def encode_array(array_class, shape, body=b""):
    header = encode_element(6, struct.pack("<II", array_class, 0)) + encode_element(5, struct.pack("<2i", *shape))
    return encode_element(14, header + encode_element(1, b"data") + body)


def encode_file(variable, compress=False):
    if compress:
        compressed = zlib.compress(variable)
        variable = struct.pack("<II", 15, len(compressed)) + compressed
    return b"MATLAB 5.0 MAT-file".ljust(124) + b"\x00\x01IM" + variable


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize(
    ("variable", "message"),
    [
        (encode_array(6, (10**6, 10**6)), "limit"),
        (encode_array(6, (10**4, 10**4), encode_element(9, bytes(8))), "corrupt"),
        (encode_array(5, (10**9, 10**3)), "limit"),
        (
            encode_array(5, (10**8, 1), encode_element(5, b"") + encode_element(5, bytes(8)) + encode_element(9, b"")),
            "limit",
        ),
        (encode_array(1, (10**8, 2)), "limit"),
        (encode_array(4, (10**8, 2), encode_element(16, b"")), "limit"),
        (encode_array(2, (10**8, 2), encode_element(5, struct.pack("<i", 32)) + encode_element(1, b"")), "limit"),
    ],
    ids=["dense", "unstored", "sparse", "empty rows", "cells", "text", "struct"],
)
def test_read_rejects_small_file_that_declares_huge_array(variable, message, compress, read_contents):
    with pytest.raises(DataError, match=message):
        read_contents(encode_file(variable, compress))


def test_read_rejects_plain_sparse_matrix_with_invalid_row_index(read_contents):
    body = encode_element(5, struct.pack("<i", 10**9)) + encode_element(5, struct.pack("<3i", 0, 1, 1))
    with pytest.raises(DataError, match="corrupt sparse matrix"):
        read_contents(encode_file(encode_array(5, (2, 2), body + encode_element(9, struct.pack("<d", 1)))))


def test_read_rejects_deep_nesting(read_contents):
    variable = encode_element(14, b"")
    for _ in range(100):
        variable = encode_array(1, (1, 1), variable)
    with pytest.raises(DataError, match="nested"):
        read_contents(encode_file(variable))


def test_opaque_object_is_reported_or_skipped(read_contents):
    strings = b"".join(encode_element(1, text) for text in (b"x", b"MCOS", b"prdataset"))
    opaque = encode_element(14, encode_element(6, struct.pack("<II", 17, 0)) + strings + encode_element(14, b""))
    with pytest.raises(DataError, match="opaque"):
        read_contents(encode_file(opaque))
    assert (
        len(read_contents(encode_file(opaque) + encode_variables({"data": make_cells([np.eye(2)], [1])})[128:]).bags)
        == 1
    )
