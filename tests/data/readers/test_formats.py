"""The same eight bags in the file formats of other tools."""

import bz2
import gzip
import lzma
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from scipy import sparse
from scipy.io import savemat

from mil.data import read
from mil.data.readers.matfile import load_variables
from mil.exceptions import DataError, DataWarning

pytestmark = pytest.mark.filterwarnings("error::mil.exceptions.DataWarning")

SIZES, Y = [2, 3, 2, 3, 4, 2, 3, 5], np.array([1, 0, 0, 1, 1, 0, 1, 0])
X = np.random.default_rng(1).normal(size=(sum(SIZES), 3)).round(2)
X[::3, 1] = 0
BAGS, BAG_IDS = np.split(X, np.cumsum(SIZES)[:-1]), np.repeat(np.arange(1, 9), SIZES)
CSV = "bag,label,u,v,w\n" + "".join(f"{b},{Y[b - 1]},{u},{v},{w}\n" for b, (u, v, w) in zip(BAG_IDS, X, strict=True))


def make_cell_array(*rows):
    table = np.empty((len(rows), len(rows[0])), object)
    for i, j in np.ndindex(table.shape):
        table[i, j] = rows[i][j]
    return table


def save_matlab_73(path, variables):
    """Write the MATLAB 7.3 layout: transposed, with cells as references and text as UTF-16."""
    h5py = pytest.importorskip("h5py")

    def write_node(group, name, value):
        if sparse.issparse(value):
            node, kind = group.create_group(name), "double"
            node.update({"data": value.data, "ir": value.indices, "jc": value.indptr})
            node.attrs["MATLAB_sparse"] = value.shape[0]
        elif isinstance(value, str):
            node, kind = group.create_dataset(name, data=np.array([[ord(c)] for c in value], "u2")), "char"
        elif (value := np.atleast_2d(value)).dtype == object:
            node, kind = group.create_dataset(name, value.T.shape, h5py.ref_dtype), "cell"
            for (i, j), item in np.ndenumerate(value):
                node[j, i] = write_node(file.require_group("#refs#"), f"{name} {i} {j}", item).ref
        else:
            node, kind = group.create_dataset(name, data=value.T.astype(float)), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            write_node(file, name, value)
    with open(path, "r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def assert_expected_bags(data):
    assert ([bag.tolist() for bag in data.bags], data.y.tolist()) == ([bag.tolist() for bag in BAGS], Y.tolist())


MATLAB = {
    "column of cells": {"bag": make_cell_array(BAGS).T, "labels": Y, "weights": Y + 0.5},
    "row of cells": {
        "bag": make_cell_array(BAGS),
        "y": make_cell_array([["no", "yes"][k] for k in Y]),
        "names": make_cell_array(list("abcdefgh")),
    },
    "labels in cells": {"bag": make_cell_array(BAGS), "y": make_cell_array(Y)},
    "features in rows": {"D": make_cell_array([bag.T for bag in BAGS]), "L": Y[:, None]},
    "two rows of cells": {"data": make_cell_array(BAGS, Y)},
    "sparse": {"features": sparse.csc_array(X), "bag_ids": BAG_IDS, "labels": Y[BAG_IDS - 1]},
    "other names": {"inst": X, "bag": BAG_IDS, "y": Y},
    "flat": {"table": np.c_[BAG_IDS, X, Y[BAG_IDS - 1]]},
}


@pytest.mark.parametrize("save", [savemat, save_matlab_73])
@pytest.mark.parametrize("layout", MATLAB)
def test_matlab_layouts_give_same_bags(layout, save, tmp_path):
    save(tmp_path / "bags.mat", MATLAB[layout])
    assert_expected_bags(read(tmp_path / "bags.mat"))


def test_matlab_hdf5_file_equals_version_5_file():
    pytest.importorskip("h5py")
    directory = Path(scipy.io.matlab.__file__).parent / "tests" / "data"
    if not (directory / "testhdf5_7.4_GLNX86.mat").exists():
        pytest.skip("SciPy is installed without its sample files")
    new, old = (load_variables(directory / f"test{kind}_7.4_GLNX86.mat")[0] for kind in ("hdf5", "double"))
    np.testing.assert_array_equal(new["testdouble"], old["testdouble"], strict=True)


def test_self_referencing_cells_are_rejected(tmp_path):
    save_matlab_73(tmp_path / "bags.mat", {"bag": make_cell_array(BAGS)})
    with pytest.importorskip("h5py").File(tmp_path / "bags.mat", "r+") as file:
        file["bag"][0, 0] = file["bag"].ref
    with pytest.raises(DataError, match=r"bags\.mat.*32 deep"):
        read(tmp_path / "bags.mat")


def test_variable_options_select_matlab_variables(tmp_path):
    path = tmp_path / "bags.mat"
    savemat(path, {"a": make_cell_array(BAGS[:4]), "b": make_cell_array(BAGS[4:]), "p": Y[:4], "q": Y[4:]})
    for options, message in [
        ({}, r"may hold bags: a, b\. .*dataset\.variable=a"),
        ({"variable": "a"}, "which of p, q holds one label"),
        ({"variable": "c"}, "no variable 'c'.* a, b, p, q"),
        ({"variable": ["a", "b"], "label_variable": "p"}, "one name for each"),
    ]:
        with pytest.raises(DataError, match=message):
            read(path, **options)
    assert read(path, variable="b", label_variable="q").y.tolist() == Y[4:].tolist()
    assert_expected_bags(data := read(path, variable=["a", "b"], label_variable=["p", "q"]))
    assert data.split.tolist() == ["train"] * 4 + ["test"] * 4
    savemat(
        path, {"train": make_cell_array(BAGS[:4]), "test": make_cell_array(BAGS[4:]), "test_y": Y[4:], "train_y": Y[:4]}
    )
    assert_expected_bags(read(path, variable=["train", "test"]))
    savemat(path, {"bag": make_cell_array([bag[:2].T for bag in BAGS]), "y": Y})
    assert read(path, transpose=True).bags[1].tolist() == BAGS[1][:2].tolist()


def test_matlab_missing_values_are_counted_or_imputed(tmp_path):
    savemat(tmp_path / "bags.mat", {"data": make_cell_array([np.where(bag == 0, np.nan, bag) for bag in BAGS], Y).T})
    with pytest.raises(DataError, match=r"bags\.mat, bag 1, row 1, column 2: .* 8 in column 2"):
        read(tmp_path / "bags.mat")
    assert np.isnan(np.vstack(read(tmp_path / "bags.mat", impute="mean").bags)).sum() == 8


def test_flat_array_is_table_with_bag_column(tmp_path):
    np.save(tmp_path / "bags.npy", np.c_[X, BAG_IDS, Y[BAG_IDS - 1]])
    assert_expected_bags(read(tmp_path / "bags.npy", bag_column=4, label_column=5))


@pytest.mark.parametrize("suffix", ["csv", "npy", "mat"])
def test_flat_layout_with_one_file_per_array(suffix, tmp_path):
    for name, values in {"data": X, "bag_ids": BAG_IDS, "labels": Y}.items():
        path = tmp_path / f"{name}.{suffix}"
        {"csv": np.savetxt, "npy": np.save, "mat": lambda p, v: savemat(p, {"v": v})}[suffix](path, values)
    assert_expected_bags(read(tmp_path))


@pytest.mark.parametrize("indexed", [False, True])
def test_mill_format_gives_same_bags(indexed, tmp_path):
    cells = [[f"{j}:{v}" for j, v in enumerate(row, 1) if v] if indexed else map(str, row) for row in X]
    lines = [f"i{k},B{b},{Y[b - 1]},{','.join(row)}\n" for k, (b, row) in enumerate(zip(BAG_IDS, cells, strict=True))]
    (tmp_path / "bags.data").write_text("".join(lines))
    assert_expected_bags(read(tmp_path / "bags.data"))


FEATURES = "".join(f"@attribute {name} numeric\n" for name in "uvw")
FLAT = f"@relation r\n@attribute bag {{'b 1',b2}}\n{FEATURES}@attribute class {{ no, yes }}\n@data\n"
NESTED = f"@relation r\n@attribute id string\n@attribute b relational\n{FEATURES}@end b\n@attribute c {{0,1}}\n@data\n"


def test_sparse_arff_omitted_values_use_defaults(tmp_path):
    (tmp_path / "a.arff").write_text(FLAT + "{1 2.5,4 yes}\n{0 'b 1', 3 -1, 4 'yes'} % a\n{0 b2},{1}\n{0 b2,2 7}\n")
    data = read(tmp_path / "a.arff")
    assert [bag.tolist() for bag in data.bags] == [[[2.5, 0, 0], [0, 0, -1]], [[0, 0, 0], [0, 7, 0]]]
    assert (data.bag_ids.tolist(), data.labels.tolist()) == (["b 1", "b2"], ["yes", "no"])
    for row in ("{1 2.5,4", "{1 2.5,4}", "{5 1}", "{2 1,1 1}"):
        (tmp_path / "a.arff").write_text(f"{FLAT}{row}\n")
        with pytest.raises(DataError, match=r"a\.arff, line 8: (a sparse row|the indices)"):
            read(tmp_path / "a.arff")


@pytest.mark.parametrize(
    ("row", "inner"),
    [('{} "{}" {}', ","), ("{}\t'{}'\t{}", " "), ('{},"{}",{},{{2}}', ","), ('{{0 {},1 "{}",2 {}}}', ",")],
)
def test_arff_accepts_spaces_and_weights(row, inner, tmp_path):
    rows = [row.format(k, "\\n".join(inner.join(map(str, x)) for x in bag), Y[k]) for k, bag in enumerate(BAGS)]
    (tmp_path / "a.arff").write_text(NESTED + "\n".join(rows))
    assert_expected_bags(data := read(tmp_path / "a.arff"))
    assert any("weights" in note for note in data.notes) == ("{{2}}" in row)
    (tmp_path / "a.arff").write_text(NESTED + "\n".join(rows).removesuffix(",{2}") + ", {0.5}")
    with pytest.warns(DataWarning, match="weights, which are not used"):
        assert_expected_bags(read(tmp_path / "a.arff"))


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip"])
def test_compressed_text_gives_same_bags(suffix, tmp_path):
    path = tmp_path / f"bags.csv.{suffix}"
    if suffix == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name in ("export/bags.csv", "__MACOSX/export/._bags.csv", "README.txt"):
                archive.writestr(name, CSV)
    else:
        path.write_bytes({"gz": gzip, "bz2": bz2, "xz": lzma}[suffix].compress(CSV.encode()))
    assert_expected_bags(data := read(path))
    assert data.name == "bags"
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(DataError, match=r"bags\.csv.* truncated"):
        read(path)


@pytest.mark.parametrize("name", ["frame.rda", "frame.gz"])
def test_r_data_is_rejected_with_export_command(name, tmp_path):
    (tmp_path / name).write_bytes(gzip.compress(b"RDX3\nX\n\0\0\0\3"))
    with pytest.raises(DataError, match=r"is R data.*write\.csv"):
        read(tmp_path / name)
