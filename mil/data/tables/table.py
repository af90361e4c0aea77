"""A table of pandas columns, before roles are assigned."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mil.data.tables.cells import format_cells, resembles_number
from mil.utils.formatting import format_values


@dataclass(eq=False)
class Table:
    """One row per instance. Columns are addressed by their 0-based index.

    Attributes
    ----------
    frame
        The cells, indexed by 1-based line or row number.
    names, header_row
        The column names and their row number, if there is a header.
    roles
        The columns whose role the file format defines.
    excluded_columns, other_labels
        The columns that the format marks as non-inputs, and the subset that are further labels.
    match_names
        Whether further roles are inferred from column names.
    typed
        Whether the format stores dtypes, so that ids stored as strings stay strings.
    matrix, matrix_names, coords
        Features and coordinates that the format stores separately, with one row per row of `frame`.
    decimal, read_texts
        For text formats: the decimal mark with which the numeric columns of `frame` were parsed, and a function that
        parses the given columns again as text.
    """

    frame: pd.DataFrame
    names: list[str] | None = None
    roles: dict[str, int] = field(default_factory=dict)
    excluded_columns: Sequence[int] = ()
    _: KW_ONLY
    header_row: int | None = None
    other_labels: Sequence[int] = ()
    match_names: bool = True
    typed: bool = False
    matrix: Any = None
    matrix_names: list[str] | None = None
    coords: np.ndarray | None = None
    decimal: str | None = None
    read_texts: Callable[[list[int]], pd.DataFrame] | None = None
    _texts: dict[int, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    @property
    def width(self) -> int:
        return self.frame.shape[1]

    @cached_property
    def row_numbers(self) -> np.ndarray:
        return self.frame.index.to_numpy(dtype=np.int64)

    @cached_property
    def numeric_mask(self) -> np.ndarray:
        """For each column, whether it has a numeric dtype."""
        return np.array([dtype.kind in "biuf" for dtype in self.frame.dtypes], dtype=bool)

    def get_name(self, column: int) -> str:
        return (self.names[column] if self.names else "") or f"column {column + 1}"

    def describe_column(self, column: int) -> str:
        name = self.names[column] if self.names else ""
        return f"column {column + 1} ({name})" if name else f"column {column + 1}"

    def get_texts(self, column: int) -> np.ndarray:
        """Return the cells of a column as written in the file. The array is cached and must not be modified."""
        if column not in self._texts:
            is_parsed = self.read_texts is not None and self.numeric_mask[column]
            self._texts[column] = (
                self.get_text_matrix([column]).ravel() if is_parsed else format_cells(self.frame.iloc[:, column])
            )
        return self._texts[column]

    def get_text_matrix(self, columns: Iterable[int] | None = None) -> np.ndarray:
        """Return `get_texts` of several columns, by default all, with at most one pass over the file."""
        indices = list(range(self.width) if columns is None else columns)
        reparse = self.read_texts if self.numeric_mask[indices].any() else None
        cells = (reparse(indices) if reparse else self.frame.iloc[:, indices]).to_numpy(dtype=object)
        return format_cells(cells.flat).reshape(cells.shape)

    def contains_numbers(self, column: int) -> bool:
        """Return whether any cell is intended as a number."""
        return bool(self.numeric_mask[column]) or any(map(resembles_number, self.frame.iloc[:, column].astype(object)))

    def has_string_dtype(self, column: int) -> bool:
        """Return whether the format stores a column as strings, as opposed to having no dtypes."""
        cells = self.frame.iloc[:, column]
        values = cells.cat.categories if isinstance(cells.dtype, pd.CategoricalDtype) else cells
        return self.typed and pd.api.types.infer_dtype(values) in ("string", "bytes")


def format_ids(ids: Iterable[Any]) -> str:
    """Format as many distinct ids as fit in a few lines."""
    distinct = [str(value) for value in dict.fromkeys(ids)]
    max_length = max(map(len, distinct), default=1)
    return format_values(distinct, min(100, max(4, 400 // max_length)), width=120)
