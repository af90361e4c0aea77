"""PyTorch files, loaded with `weights_only` so that they cannot run code."""

import pickle
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mil.data.readers.archives import open_zip
from mil.data.readers.arrays import Arrays, ReadBudget, StoredArray, translate_errors
from mil.data.source import Source
from mil.data.tables.limits import check_depth
from mil.exceptions import DataError
from mil.utils.extras import import_extra

_MAX_ENTRIES = 200_000  # containers can share items, so a small file can expand exponentially


def load_torch(path: Path, budget: ReadBudget) -> Arrays:
    arrays = _load_entries(path, budget.source, use_mmap=path.stat().st_size > budget.max_loaded_size)
    for name, value in arrays.items():
        if not isinstance(value, np.ndarray):
            dtype = _convert_tensor(value.new_empty(0)).dtype
            stored = StoredArray(path, "torch", name, tuple(value.shape), dtype, _open_tensor)
            # The copy outlives the memory map.
            arrays[name] = budget.load_if_small(stored, lambda tensor: _convert_tensor(tensor).copy(), value)
    return arrays


@contextmanager
def _open_tensor(path: Path, name: str) -> Iterator[np.ndarray]:
    with translate_errors(path, "PyTorch"):
        yield _convert_tensor(_load_entries(path, Source(str(path)), use_mmap=True)[name])


def _load_entries(path: Path, source: Source, use_mmap: bool) -> dict[str, Any]:
    """Return the tensors by name, and scalars or lists of scalars as ndarrays."""
    torch = import_extra("torch", "torch", "Reading a PyTorch file", DataError)
    if torch.__version__ < "2.6":
        raise source.make_error("torch before 2.6 can run code from a file. Run: pip install --upgrade torch")
    members = []
    if zipfile.is_zipfile(path):
        with open_zip(path) as archive:
            members = archive.infolist()
    use_mmap = use_mmap and {member.compress_type for member in members} == {zipfile.ZIP_STORED}
    if not use_mmap:
        source.check_memory(sum(member.file_size for member in members) or path.stat().st_size)
    try:
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=use_mmap)
    except pickle.UnpicklingError as error:
        description = "contains pickled objects other than tensors"
        if "GLOBAL numpy" in str(error):
            description = "contains a pickled NumPy array"
        elif not members:
            description = "has the format of PyTorch before 1.6, or is a plain pickle (for pickle.load)"
        raise source.make_error(
            f"{description}, and loading it could run code. If you trust the file, load it with torch.load(path, "
            "weights_only=False), and save each array as a tensor: torch.save(torch.as_tensor(features), path)."
        ) from error

    entries = {}
    pending = [("", content)]
    visited_count = 0
    while pending:
        name, value = pending.pop()
        check_depth(path, name.count("/"))
        elements = value if isinstance(value, list | tuple) else [value]
        if isinstance(value, torch.Tensor):
            entries[name or "features"] = value
        elif all(isinstance(item, int | float | str) for item in elements):
            entries[name] = np.array(value)
        elif isinstance(value, dict | list | tuple):
            items = value.items() if isinstance(value, dict) else enumerate(value, 1)
            pending += reversed([(f"{name}/{key}" if name else str(key), item) for key, item in items])
            visited_count += len(value)
        if visited_count > _MAX_ENTRIES:
            raise source.make_error(f"has more entries than the limit of {_MAX_ENTRIES:,}. Stack them into one tensor.")
    return entries


def _convert_tensor(tensor: Any) -> np.ndarray:
    tensor = tensor.detach().to_dense()
    return (tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor).numpy()  # NumPy has no bfloat16
