"""MATLAB 7.3 files, which are HDF5, converted to the values that SciPy returns for older versions.

mat73 and pymatreader allocate whatever a file declares, and squeeze the axes that distinguish instances from features.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from mil.data.readers.arrays import ReadBudget
from mil.data.readers.hdf5 import check_dataset, open_hdf5, read_dataset
from mil.data.source import Source
from mil.data.tables.limits import check_depth, check_value_count

_SUPPORTED_CLASS = re.compile(r"double|single|logical|u?int\d+|char|cell|struct|canonical empty|")
_MAX_CELLS = 1_000_000


def load_variables_73(path: Path, source: Source) -> tuple[dict[str, Any], bool]:
    """Return the variables by name, and whether the file also contains opaque objects."""
    converter = _NodeConverter(source)
    with open_hdf5(path) as file:
        values = {name: converter.convert(_get_child(file, name), 0) for name in file if not name.startswith("#")}
    return {name: value for name, value in values.items() if value is not None}, converter.has_opaque_objects


def _get_child(group: Any, name: str) -> Any:
    import h5py

    if not isinstance(group.get(name, getlink=True), h5py.HardLink):
        raise ValueError(f"{name} is missing, or is a link")
    return group[name]


class _NodeConverter:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.budget = ReadBudget(source)
        self.has_opaque_objects = False
        self.cell_count = 0
        self.cache: dict[int, tuple[Any, int, int]] = {}

    def convert(self, node: Any, depth: int) -> Any:
        """Convert a node once, but count every reference to it: shared cells can expand exponentially."""
        check_depth(self.source.name, depth)
        key = hash(node)
        if key in self.cache:
            self.budget.add(*self.cache[key][1:])
        else:
            value_count, byte_count = self.budget.value_count, self.budget.byte_count
            value = self._convert_uncached(node, depth)
            self.cache[key] = value, self.budget.value_count - value_count, self.budget.byte_count - byte_count
        return self.cache[key][0]

    def _convert_uncached(self, node: Any, depth: int) -> Any:
        import h5py

        class_name = node.attrs.get("MATLAB_class", "")
        class_name = class_name.decode() if isinstance(class_name, bytes) else str(class_name)
        if not _SUPPORTED_CLASS.fullmatch(class_name):
            self.has_opaque_objects = True
            return None
        if "MATLAB_sparse" in node.attrs:
            return self._convert_sparse(node)
        if isinstance(node, h5py.Group):
            record = np.empty((1, 1), [(name, object) for name in node])
            for name in node:
                record[name][0, 0] = self.convert(_get_child(node, name), depth + 1)
            return record
        if node.attrs.get("MATLAB_empty", 0):
            return np.empty((0, 0))
        values = np.atleast_2d(self._read(node)).T  # MATLAB stores arrays in column-major order
        if class_name == "char":
            return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in values])
        if not h5py.check_ref_dtype(node.dtype):
            return values
        cells = np.empty(values.shape, object)
        for index, reference in np.ndenumerate(values):
            cells[index] = self.convert(node.file[reference], depth + 1)
        return cells

    def _convert_sparse(self, group: Any) -> Any:
        # An all-zero matrix has neither data nor ir.
        values, indices, index_pointers = (
            self._read(_get_child(group, name)).ravel() if name in group else np.empty(0)
            for name in ("data", "ir", "jc")
        )
        shape = int(group.attrs["MATLAB_sparse"]), len(index_pointers) - 1
        check_value_count(self.source.name, shape[0] * max(shape[1], 1))
        matrix = sparse.csc_matrix((values, indices.astype(np.int64), index_pointers.astype(np.int64)), shape)
        matrix.check_format()
        return matrix

    def _read(self, dataset: Any) -> np.ndarray:
        size = check_dataset(dataset, self.source).size or 0
        self.cell_count += size if dataset.dtype.hasobject else 0
        if self.cell_count > _MAX_CELLS:
            raise self.source.make_error(f"has {self.cell_count:,} cells, and the limit is {_MAX_CELLS:,}.")
        self.budget.add(size, size * dataset.dtype.itemsize)
        return read_dataset(dataset)
