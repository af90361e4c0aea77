"""Directories with one file per bag."""

import gzip
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from mil.data import read
from mil.exceptions import DataError, DataWarning

pytestmark = pytest.mark.filterwarnings("error::mil.exceptions.DataWarning")

IDS = ["007", "7", "A.1", "TCGA-02.DX1.9f", "s2", "s10"]
Y = [1, 0, 1, 0, 0, 1]
BAGS = [np.random.default_rng(k).normal(size=(3 + k, 4)).astype(np.float32) for k in range(6)]
COORDS = [np.arange(2 * len(bag)).reshape(-1, 2) * 256 for bag in BAGS]


def save_h5(path, **arrays):
    with pytest.importorskip("h5py").File(path, "w") as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values, chunks=True, compression="gzip")


def save_pt(path, value):
    pytest.importorskip("torch").save(value, path)


def make_tensor(values):
    return pytest.importorskip("torch").as_tensor(values)


WRITERS = {
    "plain.npy": lambda path, bag, xy: np.save(path, bag),
    "batch.npy": lambda path, bag, xy: np.save(path, np.asfortranarray(bag[None].astype(">f4"))),
    "unnamed.npz": lambda path, bag, xy: np.savez(path, bag),
    "coords.npz": lambda path, bag, xy: np.savez_compressed(path, embeddings=bag, coords=xy),
    "coords.h5": lambda path, bag, xy: save_h5(path, features=bag, coords=xy),
    "batch_coords.h5": lambda path, bag, xy: save_h5(path, features=bag[None], coords=xy[None]),
    "plain.pt": lambda path, bag, xy: save_pt(path, make_tensor(bag).requires_grad_()),
    "coords.pt": lambda path, bag, xy: save_pt(path, {"features": make_tensor(bag), "coords": make_tensor(xy)}),
    "headerless.csv": lambda path, bag, xy: np.savetxt(path, bag, delimiter=","),
    "numbered.csv": lambda path, bag, xy: pd.DataFrame(bag).to_csv(path),
    "named.csv.gz": lambda path, bag, xy: pd.DataFrame(bag, columns=list("abcd")).to_csv(path),
    "named.parquet": lambda path, bag, xy: pd.DataFrame(bag, columns=list("abcd")).to_parquet(path),
}


def write_bags(directory, variant="plain.npy"):
    directory.mkdir(exist_ok=True)
    for name, bag, xy in zip(IDS, BAGS, COORDS, strict=True):
        WRITERS[variant](directory / f"{name}.{variant.partition('.')[2]}", bag, xy)
    return directory


@pytest.fixture
def labels(tmp_path):
    pd.DataFrame({"slide_id": IDS, "label": Y})[::-1].to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


def assert_expected_bags(data):
    assert (data.bag_ids.tolist(), data.y.tolist()) == (IDS, Y)
    np.testing.assert_allclose(np.vstack(data.bags), np.vstack(BAGS), rtol=1e-6)


@pytest.mark.parametrize("variant", [pytest.param(k, marks=[pytest.mark.torch] * k.endswith(".pt")) for k in WRITERS])
def test_all_file_formats_give_same_bags(variant, labels, tmp_path):
    steps = []
    data = read(write_bags(tmp_path / "slides", variant), labels=labels, progress=lambda *step: steps.append(step))
    assert_expected_bags(data)
    assert (data.name, steps) == ("slides", [(k, 6) for k in range(7)])
    assert {bag.dtype for bag in data.bags} == {np.dtype("f8" if "csv" in variant or "parquet" in variant else "f4")}
    if "coords" in variant:
        np.testing.assert_array_equal(np.vstack(data.coords), np.vstack(COORDS))
    else:
        assert data.coords is None


def test_unrelated_files_are_ignored(labels, tmp_path):
    directory = write_bags(tmp_path / "slides")
    for name in (".DS_Store", "._007.npy", "README.txt", "thumb.png", "Thumbs.db", "clinical.csv"):
        (directory / name).write_bytes(b"\0\5")
    write_bags(directory / "old")
    labels.rename(directory / "labels.csv")
    assert_expected_bags(data := read(directory))
    assert "Not read: README.txt, old/, thumb.png." in data.notes
    assert_expected_bags(read(directory, labels="labels.csv"))
    assert_expected_bags(read(directory / "*.npy", labels=directory / "labels.csv"))


def test_clam_h5_files_take_priority_over_pt_files(labels, tmp_path):
    write_bags(tmp_path / "h5_files", "coords.h5")
    (tmp_path / "pt_files").mkdir()
    for name in IDS:
        (tmp_path / "pt_files" / f"{name}.pt").write_bytes(b"never opened")
    assert_expected_bags(data := read(tmp_path, labels=labels))
    assert data.coords is not None
    write_bags(tmp_path / "other_model", "coords.h5")
    with pytest.raises(DataError, match=r"h5_files.007\.h5 and .*other_model.007\.h5 would both be the bag '007'"):
        read(tmp_path, labels=labels)


def test_extensions_may_be_mixed(labels, tmp_path):
    directory = write_bags(tmp_path / "slides")
    for k, variant in ((0, "coords.h5"), (1, "headerless.csv")):
        (directory / f"{IDS[k]}.npy").unlink()
        WRITERS[variant](directory / f"{IDS[k]}.{variant.partition('.')[2]}", BAGS[k], COORDS[k])
    with pytest.warns(DataWarning, match="coordinates are not used, because some bags have none: 7, A.1"):
        assert_expected_bags(read(directory, labels=labels))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.empty((0, 4)), "is an empty bag"),
        (np.ones((3, 5)), "has 5 features, but .*7.npy has 4"),
        (np.ones(5), "has 5 features"),
        (np.ones((2, 3, 4)), r"has the shape \(2, 3, 4\)"),
        (np.array([["a", "b"]]), "not real numbers"),
        (np.array([{}], dtype=object), "pickled"),
        (np.array([[1, 2, np.inf, 4]]), "row 1, column 3: inf is not a finite number"),
        (np.array([[1, 2, 3, 4], [1, np.nan, 3, 4]]), "row 2, column 2: .*Missing values: 1 in column 2"),
    ],
)
def test_invalid_bag_error_names_file(array, message, labels, tmp_path):
    np.save(write_bags(tmp_path / "slides") / "007.npy", array)
    with pytest.raises(DataError, match=rf"007\.npy.*{message}"):
        read(tmp_path / "slides", labels=labels)


@pytest.mark.parametrize(
    "variant",
    ["plain.npy", "coords.npz", "coords.h5", "named.csv.gz", pytest.param("plain.pt", marks=pytest.mark.torch)],
)
def test_truncated_files_are_reported_together(variant, labels, tmp_path):
    files = sorted(write_bags(tmp_path / "slides", variant).iterdir())
    for path, fraction in zip(files, (0.0, 0.1, 0.5, 0.95), strict=False):
        path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(DataError, match="4 bags cannot be read") as caught:
        read(tmp_path / "slides", labels=labels)
    assert [path.name in str(caught.value) for path in files[2:]] == [True, True, False, False]


class FileCreatingPickle:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.torch
def test_torch_file_executes_no_code(tmp_path):
    save_pt(tmp_path / "a.pt", FileCreatingPickle(tmp_path / "created"))
    with pytest.raises(DataError, match="could run code"):
        read(tmp_path / "a.pt", require_labels=False)
    assert not (tmp_path / "created").exists()


@pytest.mark.parametrize(("suffix", "module", "extra"), [("h5", "h5py", "hdf5"), ("pt", "torch", "torch")])
def test_missing_extra_is_reported_once(suffix, module, extra, tmp_path, monkeypatch):
    for name in IDS:
        (tmp_path / f"{name}.{suffix}").write_bytes(b"x")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(DataError) as caught:
        read(tmp_path, require_labels=False)
    assert str(caught.value).count(f'pip install ".[{extra}]"') == 1


def test_unpacked_size_is_limited(tmp_path, monkeypatch):
    with pytest.importorskip("h5py").File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("features", shape=(10**6, 10**6), dtype="f4", chunks=(10, 10))
    with pytest.raises(DataError, match="the limit is"):
        read(tmp_path / "a.h5")
    monkeypatch.setattr("mil.data.tables.limits.MAX_BYTES", 10_000)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 10_000))
    with pytest.raises(DataError, match="when unpacked"):
        read(tmp_path / "a.csv.gz")


def test_missing_values_can_be_imputed_or_ignored(labels, tmp_path):
    np.save(write_bags(tmp_path / "slides") / "7.npy", np.where([0, 1, 0, 0], np.nan, BAGS[1]))
    data = read(tmp_path / "slides", labels=labels, impute="mean")
    assert (np.isnan(np.vstack(data.bags)).sum(axis=0).tolist(), data.impute) == ([0, 4, 0, 0], "mean")
    data = read(tmp_path / "slides", labels=labels, ignore_columns=2, coordinate_columns=[3, 4])
    np.testing.assert_array_equal(np.hstack([data.bags[0], data.coords[0]]), BAGS[0][:, [0, 2, 3]])


def test_table_columns_keep_roles_and_are_aligned_by_name(tmp_path):
    for k, (name, bag, xy) in enumerate(zip(IDS, BAGS, COORDS, strict=True)):
        table = pd.DataFrame(bag, columns=list("abcd")).assign(label=Y[k], x=xy[:, 0], y=xy[:, 1])
        table["tile_id"] = [f"t{row}" for row in range(len(bag))]
        saved = table[table.columns[::-1]].rename(columns=str.upper) if k == 0 else table
        saved.to_csv(tmp_path / f"{name}.csv", index=False)
    assert_expected_bags(data := read(tmp_path, coordinate_columns=["x", "y"]))
    assert (data.feature_names, data.instance_ids[0].tolist()) == (list("abcd"), ["t0", "t1", "t2"])
    np.testing.assert_array_equal(data.coords[0], COORDS[0])
    table.assign(bag=np.arange(len(table)) // 4).to_csv(tmp_path / "s10.csv", index=False)
    with pytest.raises(DataError, match=r"s10\.csv: .* names several bags"):
        read(tmp_path)


def test_single_file_holds_one_bag_or_one_group_per_bag(labels, tmp_path):
    save_h5(tmp_path / "one.h5", features=BAGS[0], coords=COORDS[0])
    assert read(tmp_path / "one.h5", require_labels=False).bag_ids.tolist() == ["one"]
    with pytest.raises(DataError, match="is one bag, and has no labels"):
        read(tmp_path / "one.h5")
    save_h5(tmp_path / "all.h5", **{f"{name}/features": bag for name, bag in zip(IDS, BAGS, strict=True)})
    assert read(tmp_path / "all.h5", labels=labels).y.sum() == 3
    np.savez(tmp_path / "all.npz", **dict(zip(IDS, BAGS, strict=True)))
    assert_expected_bags(read(tmp_path / "all.npz", labels=labels))


def test_peak_memory_is_close_to_bag_size(tmp_path):
    rng = np.random.default_rng(0)
    for k in range(40):
        np.save(tmp_path / f"s{k}.npy", rng.random((400, 384), dtype=np.float32))
    table = pd.DataFrame({"bag": [f"s{k}" for k in range(40)], "label": np.arange(40) % 2})
    read(tmp_path, labels=table)  # Lazy imports must not count.
    tracemalloc.start()
    try:
        read(tmp_path, labels=table).checksum()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 1 < peak / (40 * 400 * 384 * 4) < 1.5


def test_ids_stored_as_strings_stay_strings(tmp_path):
    table = pd.DataFrame({"tile_id": ["1", "2"], "cell": ["3", "4"], "u": [0.5, 0.25]})
    table.to_parquet(tmp_path / "a.parquet")
    data = read(tmp_path, ignore_columns="cell", require_labels=False)
    assert (data.instance_ids[0].tolist(), data.instance_columns["cell"][0].tolist()) == (["1", "2"], ["3", "4"])
