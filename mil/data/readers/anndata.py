"""AnnData objects, h5ad files and Zarr stores. `obs` is the table; `X`, an `obsm` entry or a layer is the features.

Only those elements are read from a file, whereas `anndata.read_h5ad` loads every matrix, even in backed mode.
"""

import math
import warnings
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mil.bags import is_cheap_as_dense, to_dense
from mil.data.readers.arrays import ReadBudget, find_key
from mil.data.readers.hdf5 import find_external_links, list_datasets, make_link_error, open_hdf5
from mil.data.readers.zarr_stores import list_zarr_arrays, open_zarr
from mil.data.source import Source
from mil.data.tables.cells import format_cells
from mil.data.tables.names import build_id_names, contains_bag_name, normalize_name
from mil.data.tables.table import Table
from mil.exceptions import DataError
from mil.utils.extras import import_extra
from mil.utils.formatting import format_values

# The bag column is the donor, or else the sample.
_BAG_NAMES = [build_id_names("donor patient subject individual"), build_id_names("sample") | {"origident"}]
_COORDINATE_KEYS = ("obsm/spatial", "obsm/X_spatial")  # the conventions of Scanpy and Squidpy
_MATRIX_GROUPS = ("obsm", "layers")


def read_anndata(adata: Any, source: Source) -> Table:
    """Read an object with the attributes of AnnData, which may be backed or lazy."""
    source.formats.add("anndata")
    matrices = {} if adata.X is None else {"X": adata.X}
    for group in _MATRIX_GROUPS:
        matrices |= {f"{group}/{name}": item for name, item in getattr(adata, group, {}).items() if name is not None}

    def load_element(element: Any) -> Any:
        if hasattr(element, "to_memory"):  # a backed sparse matrix or a lazy table
            return element.to_memory()
        if sparse.issparse(element) or isinstance(element, pd.DataFrame | np.ndarray):
            return element
        source.check_memory(math.prod(element.shape) * element.dtype.itemsize)
        return element.compute() if hasattr(element, "compute") else np.asarray(element)

    return _build_table(load_element(adata.obs), adata.var_names, matrices, load_element, source)


def read_anndata_file(path: Path, source: Source) -> Table:
    """Read an h5ad file or a Zarr store that was written by anndata 0.7 or later."""
    anndata = import_extra("anndata", "anndata", "Reading an AnnData file", DataError)
    list_arrays = list_zarr_arrays if path.is_dir() else list_datasets
    budget = ReadBudget(source)

    def load_element(node: Any) -> Any:
        for array in list_arrays(node, source).values():
            budget.add(array.size or 0, (array.size or 0) * array.dtype.itemsize)
        try:
            element = anndata.io.read_elem(node)
        except Exception as error:  # anndata's own exception classes are private
            raise source.make_error(f"anndata cannot read {node.name} ({error}). Upgrade anndata.") from error
        if sparse.issparse(element):
            element.check_format()  # SciPy's compiled routines do not check the indices
        return element

    def defer_element(read: Callable[[Any], Any], name: str, node: Any, iospec: Any) -> Any:
        """Let anndata decode the keys of a mapping, and leave its matrices on disk."""
        if name.strip("/") in _MATRIX_GROUPS:
            return read(node)
        return load_element(node) if iospec.encoding_type == "string-array" and node.ndim == 1 else node

    with (
        open_zarr(path) if path.is_dir() else open_hdf5(path) as root,
        warnings.catch_warnings(action="ignore", category=anndata.OldFormatWarning),
    ):
        for name, link in {} if path.is_dir() else find_external_links(root, source).items():
            if name.partition("/")[0] in ("X", "obs", "var", *_MATRIX_GROUPS):
                raise make_link_error(name, link, source)
        if not all(hasattr(root.get(key), "keys") for key in ("obs", "var")):
            raise source.make_error("has no obs and var in the format of anndata 0.7 or later. Load and save it again.")
        matrices = {"X": root["X"]} if "X" in root else {}
        for group in filter(root.__contains__, _MATRIX_GROUPS):
            nodes = anndata.experimental.read_dispatched(root[group], defer_element)
            matrices |= {f"{group}/{name}": nodes[name] for name in sorted(nodes)}
        return _build_table(load_element(root["obs"]), load_element(root["var"]).index, matrices, load_element, source)


def _build_table(
    obs: pd.DataFrame, var_names: Iterable[Any], matrices: dict[str, Any], load: Callable[[Any], Any], source: Source
) -> Table:
    """`matrices` has keys such as `obsm/X_pca`, and `load` brings one of its values into memory."""
    feature_key = _select_feature_key(matrices, source)
    features = load(matrices[feature_key])
    names = None if feature_key.startswith("obsm/") else format_cells(var_names).tolist()
    if isinstance(features, pd.DataFrame):
        names = format_cells(features.columns).tolist()
        features = features.to_numpy()
    shape: tuple[int, ...] = getattr(features, "shape", ())
    if len(shape) != 2 or shape != (len(obs), len(names) if names else shape[1]) or features.dtype.kind not in "biuf":
        raise source.make_error(f"{feature_key} is not a numeric matrix with a row for each of the {len(obs):,} cells.")
    source.notes.append(f"Features: {feature_key}.")

    header = [*format_cells(obs.columns), str(obs.index.name or "obs_names")]
    frame = obs.set_axis(range(obs.shape[1]), axis=1).set_axis(pd.RangeIndex(1, len(obs) + 1))
    frame[obs.shape[1]] = obs.index.array
    table = Table(frame, header, {"instance_id": obs.shape[1]}, range(len(header)), typed=True)
    table.matrix = _convert_features(features, source)
    table.matrix_names = names or [f"{feature_key.removeprefix('obsm/')}_{index}" for index in range(shape[1])]
    bag_columns = [index for tier in _BAG_NAMES for index, name in enumerate(header) if normalize_name(name) in tier]
    if bag_columns and not contains_bag_name(header, source.options):
        table.roles["bag"] = bag_columns[0]
    for key in _COORDINATE_KEYS:
        if key in matrices and key != feature_key:
            coords = np.asarray(load(matrices[key]))
            has_xy = coords.ndim == 2 and len(coords) == len(obs) and coords.shape[1] >= 2
            if has_xy and coords.dtype.kind in "iuf" and np.isfinite(coords).all():
                table.coords = coords[:, :2]
            else:
                source.notes.append(f"Not used: {key}, which lacks x or y for some cells.")
    return table


def _select_feature_key(keys: Collection[str], source: Source) -> str:
    if len(source.options.variable) > 1:
        raise source.make_error("dataset.variable takes several names only for MATLAB cell arrays. Pass one.")
    name = source.options.variable[0] if source.options.variable else "X"
    key = find_key(keys, [name, f"obsm/{name}", f"layers/{name}"])
    if key is None:
        available = format_values(keys, 20) or "none"
        raise source.make_error(f"has no matrix {name!r}. It has {available}. Choose one with dataset.variable.")
    return key


def _convert_features(matrix: Any, source: Source) -> Any:
    """Keep a matrix sparse only where that saves much memory. float32 is not widened."""
    dtype = np.result_type(matrix.dtype, np.float32)
    if not is_cheap_as_dense(matrix):
        source.check_memory(2 * matrix.nnz * (8 + 4))  # float64 values with indices, and a copy sorted by bag
        return sparse.csr_matrix(matrix, dtype=np.float64)
    source.check_memory(2 * math.prod(matrix.shape) * dtype.itemsize)
    return np.ascontiguousarray(to_dense(matrix), dtype)
