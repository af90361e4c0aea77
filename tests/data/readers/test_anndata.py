"""AnnData as an object, and in each form that the anndata library writes."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from mil.data import read
from mil.exceptions import DataError, InputError

pytestmark = pytest.mark.filterwarnings("error::mil.exceptions.DataWarning")

RNG = np.random.default_rng(0)
DONORS = np.tile(np.arange(6), 4)
OBS = pd.DataFrame(
    {
        "donor_id": pd.Categorical([f"D{donor}" for donor in DONORS]),
        "disease": pd.Categorical(np.array(["normal", "flu"])[DONORS % 2]),
        "cell_type": pd.Categorical(["T", "B", "NK", None] * 6),
        "n_genes": RNG.integers(100, 900, 24),
    },
    index=[str(number) for number in range(24)],
)
GENES = ["CD3", "CD19", "NKG7"]
X = RNG.random((24, 3), dtype=np.float32)
OBSM = {"X_pca": RNG.random((24, 2)), "spatial": RNG.random((24, 2))}


def make_anndata(matrix):
    return pytest.importorskip("anndata").AnnData(matrix, OBS.copy(), pd.DataFrame(index=GENES), obsm=OBSM)


@pytest.fixture(
    scope="module", params=["attributes", "object", "h5ad", "compat", "zstd", "zarr", "backed", "backed_dense"]
)
def cells(request, tmp_path_factory):
    form = request.param
    if form == "attributes":
        return SimpleNamespace(X=sparse.csr_matrix(X), obs=OBS, var_names=GENES, obsm=OBSM, layers={})
    adata = make_anndata(X if form == "backed_dense" else sparse.csr_matrix(X))
    path = tmp_path_factory.mktemp("anndata") / ("cells.zarr" if form == "zarr" else "cells.h5ad")
    if form == "zarr":
        adata.write_zarr(path)
    elif form == "zstd":
        adata.write_h5ad(path, compression=pytest.importorskip("hdf5plugin").FILTERS["zstd"])
    else:
        adata.write_h5ad(path, **({"compat": "0.14"} if form == "compat" else {}))
    if form.startswith("backed"):
        return pytest.importorskip("anndata").read_h5ad(path, backed="r")
    return adata if form == "object" else path


def test_read_groups_cells_by_donor_and_keeps_obs_columns(cells):
    data = read(cells, label_column="disease")
    assert (data.bag_ids.tolist(), data.y.tolist()) == ([f"D{number}" for number in range(6)], [0, 1] * 3)
    assert data.feature_names == GENES and data.bags[1].dtype == np.float32
    np.testing.assert_array_equal(data.bags[1], X[1::6])
    np.testing.assert_array_equal(data.coords[1], OBSM["spatial"][1::6])
    assert data.instance_ids[1].tolist() == ["1", "7", "13", "19"]
    assert data.instance_columns["cell_type"][1].tolist() == ["B", None, "B", None]
    assert data.instance_columns["n_genes"][1].tolist() == OBS.n_genes[1::6].tolist()


def test_variable_selects_obsm_entry(cells):
    np.testing.assert_array_equal(read(cells, label_column="disease", variable="X_pca").bags[2], OBSM["X_pca"][2::6])
    with pytest.raises(DataError, match=r"has no matrix 'X_umap'\. It has X, obsm/X_pca"):
        read(cells, label_column="disease", variable="X_umap")


def test_read_joins_label_table(cells):
    labels = pd.DataFrame({"donor": [f"D{number}" for number in range(6)], "label": [1, 1, 1, 0, 0, 0]})
    assert read(cells, labels=labels[::-1]).y.tolist() == labels.label.tolist()


def test_read_checks_size_of_selected_matrix_only(tmp_path):
    make_anndata(None).write_h5ad(path := tmp_path / "cells.h5ad")
    with pytest.importorskip("h5py").File(path, "r+") as file:
        file.create_dataset("obsm/huge", (24, 10**7), "f4", chunks=(1, 1000))
    assert read(path, label_column="disease", variable="X_pca", memory_gb=0.1).bags[0].shape == (4, 2)
    with pytest.raises(InputError, match="GB of memory"):
        read(path, label_column="disease", variable="huge", memory_gb=0.1)


def test_read_published_study_without_warning(mirror):
    pytest.importorskip("anndata")
    data = read(mirror / "biopsies", label_column="status", positive_label=">60")
    assert (len(data.bags), data.y.sum(), sum(map(len, data.bags)), len(data.feature_names)) == (634, 400, 24_227, 14)
    assert list(data.bag_columns) == ["sex", "Age"]
