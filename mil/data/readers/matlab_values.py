"""Conversion of MATLAB values to validated matrices and vectors. `location` identifies a value in errors."""

from typing import Any

import numpy as np
from scipy import sparse

from mil.bags import to_dense
from mil.exceptions import DataError


def get_field_names(value: Any) -> set[str]:
    """Return the field names of a scalar struct or object."""
    return set(value.dtype.names or ()) if isinstance(value, np.ndarray) and value.size == 1 else set()


def is_cell_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 2 and value.size > 0


def is_numeric(value: Any) -> bool:
    return (sparse.issparse(value) or isinstance(value, np.ndarray)) and value.dtype.kind in "biuf"


def is_vector(value: Any) -> bool:
    """Whether `value` is one row or column of numbers or strings, possibly with one cell per entry."""
    if is_cell_array(value):
        return 1 in value.shape and all(_get_length(cell) == 1 for cell in value.flat)
    return _get_length(value) > 0


def convert_matrix(location: str, value: Any) -> Any:
    """Return a float64 matrix, dense or CSR."""
    if not is_numeric(value) or value.ndim != 2:
        raise DataError(f"{location} is not a matrix of real numbers.")
    if 0 in value.shape:
        raise DataError(f"{location} is empty. Fill or remove it.")
    if not sparse.issparse(value):
        return np.ascontiguousarray(value, dtype=np.float64)
    _check_sparse_indices(location, value)
    matrix = sparse.csr_matrix(value, dtype=np.float64)
    matrix.sum_duplicates()
    return matrix


def convert_vector(location: str, value: Any, length: int | None = None) -> np.ndarray:
    """Return ids or labels from a row, a column, a character matrix or a cell array. Integral floats become int64."""
    if is_cell_array(value) and not any(map(is_cell_array, value.flat)):
        entries = [convert_vector(f"{location}{{{number}}}", cell, 1) for number, cell in enumerate(value.flat, 1)]
        vector = np.concatenate(entries)
    elif isinstance(value, np.ndarray) and value.dtype.kind == "U":
        vector = np.char.strip(value.ravel())
        if not vector.size or (vector == "").any():
            raise DataError(f"{location} has an empty entry. Fill it in.")
    elif is_numeric(value) and min(value.shape, default=0) > 1:
        raise DataError(f"{location} must be one row or column; its shape is {value.shape}.")
    elif isinstance(value, np.ndarray) and value.dtype.kind in "iu" and value.size:
        vector = value.ravel().astype(np.int64)  # a conversion to float64 would merge long ids
    else:
        vector = to_dense(convert_matrix(location, value)).ravel()
        if not np.isfinite(vector).all():
            raise DataError(f"{location} has no finite value in row {np.isfinite(vector).argmin() + 1}. Fill it in.")
        if (np.abs(vector) < 2**63).all() and (vector == np.round(vector)).all():
            vector = vector.astype(np.int64)
    if length is not None and len(vector) != length:
        raise DataError(f"{location} has {len(vector):,} values; expected {length:,}.")
    return vector


def convert_variables(variables: dict[str, Any]) -> dict[str, np.ndarray]:
    """Return the vectors as 1-D arrays and the matrices as dense arrays. Missing values are kept."""
    arrays = {}
    for name, value in variables.items():
        if sparse.issparse(value):
            _check_sparse_indices(name, value)
        if is_vector(value) and value.dtype.kind == "U":
            arrays[name] = np.char.strip(value.ravel())
        elif is_vector(value):
            has_missing = is_numeric(value) and not np.isfinite(to_dense(value)).all()
            arrays[name] = to_dense(value).ravel() if has_missing else convert_vector(name, value)
        elif is_numeric(value):
            arrays[name] = to_dense(value)
    return arrays


def _check_sparse_indices(location: str, value: Any) -> None:
    """SciPy's compiled routines do not check the indices of a CSC matrix."""
    if (np.diff(value.indptr) < 0).any() or (value.indices < 0).any() or (value.indices >= value.shape[0]).any():
        raise DataError(f"{location} is a corrupt sparse matrix. Copy or save the file again.")


def _get_length(value: Any) -> int:
    if isinstance(value, np.ndarray) and value.dtype.kind == "U":
        return value.size
    return max(value.shape) if is_numeric(value) and value.ndim == 2 and min(value.shape) == 1 else 0
