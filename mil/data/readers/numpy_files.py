"""npy and npz files. Object arrays are rejected, so nothing is unpickled."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from mil.data.readers.archives import is_system_file, open_zip
from mil.data.readers.arrays import Arrays, ReadBudget, StoredArray, translate_errors
from mil.data.tables.limits import check_value_count


def load_npy(path: Path, budget: ReadBudget) -> Arrays:
    with path.open("rb") as stream:
        return {"features": _load_array(path, "npy", "features", stream, path.stat().st_size, budget)}


def load_npz(path: Path, budget: ReadBudget) -> Arrays:
    arrays: Arrays = {}
    with open_zip(path) as archive:
        for member in archive.infolist():
            if not member.is_dir() and not is_system_file(member.filename):
                name = member.filename.removesuffix(".npy")
                with archive.open(member) as stream:
                    arrays[name] = _load_array(path, "npz", name, stream, member.file_size, budget)
    return arrays


@contextmanager
def _open_array(path: Path, name: str) -> Iterator[np.ndarray]:
    with translate_errors(path, "NumPy"):
        content = np.load(path, mmap_mode="r")  # An NpzFile closes its file when it is released.
        yield content if isinstance(content, np.ndarray) else content[name]


def _load_array(path: Path, file_format: str, name: str, stream: IO[bytes], byte_count: int, budget: ReadBudget) -> Any:
    """Validate the header first, because NumPy allocates whatever it declares."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise budget.source.make_error(
            f"{name} contains pickled objects, which could run code. Save plain arrays: one file per bag, or "
            "X=np.vstack(bags), bag_sizes=[len(bag) for bag in bags], and text with astype(str)."
        )
    stored = StoredArray(path, file_format, name, shape, dtype, _open_array)
    check_value_count(path, stored.size)
    if max(stored.nbytes, stored.size) > byte_count - stream.tell():
        raise ValueError(f"{name} has fewer values than its shape {shape} requires")
    stream.seek(0)
    return budget.load_if_small(stored, npy.read_array, stream)
