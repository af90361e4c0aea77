"""Read a file with a single array: one array of a flat layout, or the coordinates or labels of one bag."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from mil.data.layouts.discovery import FLAT_ARRAY_NAMES
from mil.data.readers.arrays import Arrays, find_key
from mil.data.readers.delimited import read_delimited
from mil.data.readers.dispatch import convert_to_arrays, open_file
from mil.data.readers.flat_arrays import COORDINATE_KEYS, ROLE_KEYS
from mil.data.source import Source
from mil.data.tables.cells import format_cells, is_number, parse_ids
from mil.data.tables.names import normalize_name
from mil.data.tables.numeric import convert_columns
from mil.data.tables.table import Table
from mil.utils.formatting import format_values

_NAMES = FLAT_ARRAY_NAMES | ROLE_KEYS | {"coords": COORDINATE_KEYS}


def read_array_file(path: Path, key: str, source: Source) -> Arrays:
    """Return the file's array under `key`. A table of features also yields `feature_names`."""
    is_matrix = key in ("features", "coords")
    opened = open_file(path, source, read_text=read_delimited if is_matrix else _read_value_list)
    if isinstance(opened, Table):
        if opened.frame.empty:
            raise source.make_error("has no data rows.")
        return _convert_matrix(opened, key, source) if is_matrix else {key: _convert_vector(opened, key, source)}
    arrays = convert_to_arrays(opened)
    name = next(iter(arrays)) if len(arrays) == 1 else find_key(arrays, _NAMES[key])
    if name is None:
        raise source.make_error(f"must hold one array, the {key}. It holds {format_values(arrays) or 'none'}.")
    values = arrays[name]
    if not is_matrix and values.dtype.kind == "f" and np.isfinite(values).all() and not (values % 1).any():
        values = values.astype(np.int64)  # MATLAB stores every number as a float.
    return {key: values}


def _convert_matrix(table: Table, key: str, source: Source) -> Arrays:
    start = 1 if table.names and not table.names[0] else 0  # Skip pandas' index column.
    names = {"feature_names": np.array(table.names[start:])} if table.names and key == "features" else {}
    return {key: convert_columns(table, list(range(start, table.width)), source), **names}


def _read_value_list(text: bytes, source: Source) -> Table:
    """Read one value per line, or all values on one line."""
    values = [line.strip() for line in text.decode().split("\n") if line.strip()]
    if len(values) == 1:
        values = re.split(r"\s*[,;\t]\s*" if re.search("[,;\t]", values[0]) else r"\s+", values[0])
    return Table(pd.DataFrame([value.strip('"') for value in values], dtype=object))


def _convert_vector(table: Table, key: str, source: Source) -> np.ndarray:
    texts = table.get_texts(0)
    delimited = [text for text in texts if re.search("[,;\t]", text) and not is_number(text)]
    if delimited or table.width > 1:
        actual = repr(delimited[0][:40]) if delimited else f"{table.width} columns"
        advice = " If it is a table of bag ids and labels, set dataset.labels to it." if key == "labels" else ""
        raise source.make_error(f"must hold one value per line, but has {actual}.{advice}")
    if normalize_name(texts[0]) in _NAMES[key] and texts[0] not in texts[1:]:
        texts = texts[1:]
    if all(map(is_number, texts)) and not any(map(str.isdecimal, texts)):
        numbers = pd.to_numeric(texts, errors="coerce")  # numpy.savetxt writes the id 1 as 1.000000000000000000e+00.
        texts = format_cells(numbers) if np.isfinite(numbers).all() else texts
    return parse_ids(texts) if len(texts) else texts
