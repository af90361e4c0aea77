"""Opens any file as a table or as named arrays. This is the only mapping from formats to readers."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mil.bags import to_dense
from mil.data.readers.andrews import read_andrews
from mil.data.readers.anndata import read_anndata_file
from mil.data.readers.arff import read_arff
from mil.data.readers.arrays import Arrays, ReadBudget, translate_errors
from mil.data.readers.decoding import read_utf8
from mil.data.readers.delimited import read_c45, read_delimited, read_lamda
from mil.data.readers.detection import detect_binary_format, detect_text_format
from mil.data.readers.excel import read_excel
from mil.data.readers.frames import read_parquet
from mil.data.readers.hdf5 import load_hdf5
from mil.data.readers.matfile import MatlabVariables, load_variables
from mil.data.readers.matlab_values import convert_variables, is_numeric
from mil.data.readers.numpy_files import load_npy, load_npz
from mil.data.readers.torch_files import load_torch
from mil.data.readers.zarr_stores import is_anndata_store, load_zarr
from mil.data.source import Source
from mil.data.tables.header import HeaderFinder, find_header
from mil.data.tables.limits import check_byte_count
from mil.data.tables.table import Table

_ARRAY_LOADERS = {"npy": load_npy, "npz": load_npz, "hdf5": load_hdf5, "zarr": load_zarr, "torch": load_torch}
_BINARY_READERS: dict[str, Any] = {"matlab": load_variables, "anndata": read_anndata_file, "parquet": read_parquet}
_TEXT_READERS = {"arff": read_arff, "keel": read_arff, "andrews": read_andrews, "lamda": read_lamda}


def open_file(
    path: Path,
    source: Source,
    *,
    header_finder: HeaderFinder = find_header,
    read_text: Callable[[bytes, Source], Table] | None = None,
    max_loaded_size: float = math.inf,
) -> Table | Arrays | MatlabVariables:
    """Open a file or a Zarr store, and record its format in `source`.

    `header_finder` locates the table among the rows of delimited text or of a sheet. `read_text` replaces the reader of
    every text format, for a file whose layout is known. An array of more than `max_loaded_size` values stays on disk if
    it can.
    """
    with source.translate_os_errors():
        file_format = detect_binary_format(path, source)
        if file_format == "zarr" and is_anndata_store(path):
            file_format = "anndata"
        if file_format not in ("hdf5", "anndata"):  # their arrays are read and checked individually
            check_byte_count(path, path.stat().st_size)
        if file_format:
            source.unit = "row"
        else:
            text = read_utf8(path, source)
            file_format = "csv" if read_text else detect_text_format(path, text, source)
        source.format = file_format
        source.formats.add(file_format)

        with translate_errors(path, file_format):
            if file_format in _ARRAY_LOADERS:
                return _ARRAY_LOADERS[file_format](path, ReadBudget(source, max_loaded_size))
            if file_format in _BINARY_READERS:
                return _BINARY_READERS[file_format](path, source)
        if file_format in _TEXT_READERS:
            return _TEXT_READERS[file_format](text, source)
        if file_format == "excel":
            return read_excel(path, source, header_finder)
        if file_format == "c45":
            return read_c45(path, text, source)
        return read_text(text, source) if read_text else read_delimited(text, source, header_finder)


def convert_to_arrays(content: Arrays | MatlabVariables) -> Arrays:
    """Return the arrays of a file. Of MATLAB variables, these are the matrices and the vectors."""
    if not isinstance(content, MatlabVariables):
        return content
    arrays = convert_variables(content.values)
    # A 1 x n matrix keeps its shape and dtype.
    return arrays | {name: to_dense(value) for name, value in content.values.items() if is_numeric(value)}
