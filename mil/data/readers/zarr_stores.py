"""Zarr stores, which are directories of chunked arrays."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mil.data.readers.arrays import Arrays, ReadBudget, StoredArray, translate_errors
from mil.data.source import Source
from mil.data.tables.limits import check_depth
from mil.exceptions import DataError
from mil.utils.extras import import_extra


@contextmanager
def open_zarr(path: Path) -> Iterator[Any]:
    """Yield the root of a store: a `zarr.Group` or a `zarr.Array`."""
    zarr = import_extra("zarr", "zarr", "Reading a Zarr store", DataError)
    with translate_errors(path, "Zarr"):
        yield zarr.open(zarr.storage.LocalStore(path, read_only=True), mode="r")


def is_anndata_store(path: Path) -> bool:
    with open_zarr(path) as root:
        return root.attrs.get("encoding-type") == "anndata"


def load_zarr(path: Path, budget: ReadBudget) -> Arrays:
    arrays: Arrays = {}
    with open_zarr(path) as root:
        for name, array in list_zarr_arrays(root, budget.source).items():
            stored = StoredArray(path, "zarr", name, array.shape, array.dtype, _open_array)
            arrays[name or "features"] = budget.load_if_small(stored, np.asarray, array)
    return arrays


def list_zarr_arrays(node: Any, source: Source, name: str = "") -> dict[str, Any]:
    """Return the checked arrays at or below `node` by relative name."""
    check_depth(source.name, name.count("/"))
    if hasattr(node, "members"):
        subtrees = [list_zarr_arrays(node[key], source, f"{name}/{key}".lstrip("/")) for key in sorted(node.keys())]
        return {key: array for subtree in subtrees for key, array in subtree.items()}
    if "pickle" in repr((node.filters, node.compressors)).lower():
        raise source.make_error(f"{node.path} uses the pickle codec, which could run code. Save it as a numeric array.")
    source.check_memory(math.prod(node.chunks) * node.dtype.itemsize)  # a chunk can be larger than its array
    return {name: node}


@contextmanager
def _open_array(path: Path, name: str) -> Iterator[Any]:
    with open_zarr(path) as root:
        yield root[name] if name else root
