"""HDF5 files. Only the given file is read: links to other files are never followed."""

import math
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mil.data.readers.arrays import FEATURE_KEYS, Arrays, ReadBudget, StoredArray, find_key, translate_errors
from mil.data.source import Source
from mil.data.tables.limits import MAX_DEPTH, check_depth
from mil.exceptions import DataError
from mil.utils.extras import import_extra


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    """Yield the `h5py.File`. It is opened on a stream, because network drives often refuse HDF5's file locks."""
    h5py = import_extra("h5py", "hdf5", "Reading HDF5, which includes MATLAB 7.3 files,", DataError)
    with path.open("rb") as stream, translate_errors(path, "HDF5"), h5py.File(stream) as file:
        yield file


def load_hdf5(path: Path, budget: ReadBudget) -> Arrays:
    source = budget.source
    variable = source.options.variable
    arrays: Arrays = {}
    with open_hdf5(path) as file:
        external_links = find_external_links(file, source)
        for name, dataset in list_datasets(file, source).items():
            stored = StoredArray(path, "hdf5", name, dataset.shape or (), dataset.dtype, _open_dataset)
            arrays[name] = budget.load_if_small(stored, read_dataset, dataset)
    for name, link in external_links.items():
        siblings = [posixpath.basename(key) for key in arrays if posixpath.dirname(key) == posixpath.dirname(name)]
        # A link is ignored only if it cannot be the features, because they are next to it.
        if not find_key([*siblings, *(arrays if variable else ())], variable or FEATURE_KEYS):
            raise make_link_error(name, link, source)
        source.notes.append(f"Not read: {name}, an external link to {link.filename}.")
    return arrays


def find_external_links(group: Any, source: Source) -> dict[str, Any]:
    """Return the external links below `group` by name, and check the nesting depth on the way."""
    import h5py

    links = {}

    def visit_link(name: str, link: Any) -> int | None:
        if isinstance(link, h5py.ExternalLink):
            links[name] = link
        return name.count("/") if name.count("/") > MAX_DEPTH else None  # any value but None ends the traversal

    check_depth(source.name, group.visititems_links(visit_link) or 0)
    return links


def make_link_error(name: str, link: Any, source: Source) -> DataError:
    return source.make_error(
        f"{name} is an HDF5 external link to {link.path} in {link.filename}. Links to other files are not followed. "
        f"Pass that file as dataset.path, or save a copy with h5py: file.copy({name!r}, new_file, expand_external=True)"
    )


def list_datasets(root: Any, source: Source) -> dict[str, Any]:
    """Return the checked datasets at or below `root` by relative name."""
    import h5py

    nodes = {"": root}
    if isinstance(root, h5py.Group):
        root.visititems(nodes.__setitem__)
    if any("pandas_type" in node.attrs for node in nodes.values() if isinstance(node, h5py.Group)):
        raise source.make_error("is a pandas HDFStore, which uses pickle. Save the table with to_parquet or to_csv.")
    return {name: check_dataset(node, source) for name, node in nodes.items() if isinstance(node, h5py.Dataset)}


def check_dataset(dataset: Any, source: Source) -> Any:
    """Return `dataset` after checking that it is stored in this file and that its chunks can be decompressed."""
    import h5py

    if dataset.is_virtual or dataset.external:
        raise source.make_error(
            f"{dataset.name} is a virtual or external dataset, whose values are in other files. Load it with h5py, as "
            f"file[{dataset.name!r}][()], and save the values in one file."
        )
    if dataset.chunks:  # A chunk can be larger than its dataset.
        source.check_memory(math.prod(dataset.chunks) * dataset.dtype.itemsize)
    properties = dataset.id.get_create_plist()
    for filter_id, *_ in map(properties.get_filter, range(properties.get_nfilters())):
        if not h5py.h5z.filter_avail(filter_id):
            import_extra("hdf5plugin", "hdf5", f"The compression of {source.name}", DataError)
        if not h5py.h5z.filter_avail(filter_id):
            raise source.make_error(f"{dataset.name} uses the unsupported HDF5 filter {filter_id}. Save it with gzip.")
    return dataset


def read_dataset(dataset: Any) -> np.ndarray:
    return np.empty(0) if dataset.shape is None else np.asarray(dataset[()])


@contextmanager
def _open_dataset(path: Path, name: str) -> Iterator[Any]:
    with open_hdf5(path) as file:
        yield check_dataset(file[name], Source(str(path)))  # a worker process has to register the filters too
