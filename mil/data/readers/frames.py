"""pandas DataFrames and Parquet files. Their columns keep their dtypes."""

from pathlib import Path

import numpy as np
import pandas as pd

from mil.data.source import Source
from mil.data.tables.cells import format_cell
from mil.data.tables.limits import check_size
from mil.data.tables.table import Table
from mil.exceptions import DataError
from mil.utils.extras import import_extra

_BYTES_PER_VALUE = 16  # float64 in Arrow and in pandas
_VECTOR_TYPES = (list, tuple, np.ndarray)


def read_frame(frame: pd.DataFrame, source: Source) -> Table:
    """Expand each column of vectors. Named index levels can supply ids and labels, but no features."""
    source.formats.add("frame")
    if frame.empty:
        raise source.make_error("has no data rows.")
    levels = [level for level, name in enumerate(frame.index.names) if name not in (None, *frame.columns)]
    index_columns = [pd.Series(frame.index.get_level_values(level)) for level in levels]
    frame = frame.reset_index(drop=True)
    parts = []
    start = 0
    for column in np.flatnonzero(frame.dtypes == np.dtype(object)).tolist():
        if isinstance(frame.iloc[0, column], _VECTOR_TYPES):
            parts += [frame.iloc[:, start:column], _expand_vectors(frame.iloc[:, column], source)]
            start = column + 1
    parts += [frame.iloc[:, start:], *map(pd.Series.to_frame, index_columns)]
    names = [format_cell(name) for part in parts for name in part.columns]
    cells = pd.concat(parts, axis=1, ignore_index=True).set_axis(pd.RangeIndex(1, len(frame) + 1))
    has_names = names != list(map(str, range(len(names))))
    excluded = range(len(names) - len(levels), len(names))
    return Table(cells, names if has_names else None, excluded_columns=excluded, typed=True)


def read_parquet(path: Path, source: Source) -> Table:
    """Check the sizes in the footer against the limits, and then read the columns."""
    import_extra("pyarrow", "parquet", f"Reading {path}", DataError)
    parquet = import_extra("pyarrow.parquet", "parquet", f"Reading {path}", DataError)
    with path.open("rb") as stream:
        file = parquet.ParquetFile(stream, page_checksum_verification=True)
        metadata = file.metadata
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        chunks = [group.column(column) for group in groups for column in range(group.num_columns)]
        value_count = max(metadata.num_rows * metadata.num_columns, sum(chunk.num_values for chunk in chunks))
        byte_count = sum(chunk.total_uncompressed_size for chunk in chunks)
        check_size(source, value_count, max(_BYTES_PER_VALUE * value_count, byte_count))
        return read_frame(file.read().to_pandas(), source)


def _expand_vectors(column: pd.Series, source: Source) -> pd.DataFrame:
    vectors = [cell if isinstance(cell, np.ndarray) else np.asarray(cell, dtype=object) for cell in column]
    size = vectors[0].size
    for row, vector in enumerate(vectors, 1):
        if vector.shape != (size,):
            message = f"expected a flat list of {size} values. Give each instance its own row."
            raise source.make_error(message, row, f"column {column.name}")
    return pd.DataFrame(np.stack(vectors)).infer_objects().add_prefix(f"{column.name}_")
