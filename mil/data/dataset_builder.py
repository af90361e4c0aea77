"""The mutable value that the reading stages pass on. Every format and layout is converted to it."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mil.data.dataset import Dataset
from mil.data.source import Source
from mil.data.tables.cells import format_cells, is_missing, parse_column
from mil.exceptions import DataError

NO_ROW = 0  # Row numbers start at 1.


@dataclass(frozen=True)
class BagColumn:
    """One text per bag, with its row number in `source`. `title` identifies the column in messages."""

    texts: np.ndarray
    rows: np.ndarray
    name: str
    title: str
    source: Source

    @classmethod
    def from_values(cls, values: np.ndarray, ids: np.ndarray, name: str, source: Source) -> BagColumn:
        """Wrap values that come from no table. Their errors are located by bag id."""
        return cls(format_cells(values), np.asarray(ids), name, name, replace(source, unit="bag"))

    def __getitem__(self, indices: np.ndarray) -> BagColumn:
        return replace(self, texts=self.texts[indices], rows=self.rows[indices])

    def make_error(self, message: str, bag_index: int) -> DataError:
        row = self.rows[bag_index]
        has_row = self.source.unit == "bag" or row != NO_ROW
        return self.source.make_error(message, row if has_row else None, self.title)


@dataclass
class DatasetBuilder(Dataset):
    """A `Dataset` that is not yet checked, with the raw columns that the later stages convert.

    Attributes
    ----------
    feature_numbers
        The features' 1-based column numbers in the file. By default, consecutive.
    role_columns
        By role, the unconverted columns with one value per bag: label, group, split and so on.
    instance_label_texts
        The unconverted instance labels, one array per bag.
    format_positive_label
        The positive label, if the file format defines one.
    bag_locations
        By bag id, the file or member of each bag that is stored separately.
    pending_roles
        The roles whose columns are still among the unnamed features. None if the column options are already applied.
    excluded_ids
        The ids of the bags that were excluded by their label.
    may_end_with_instance_labels
        Whether the last feature is binary, in a format that often stores the instance labels there.
    """

    labels: np.ndarray | None = field(default=None, kw_only=True)
    positive_label: Any = 1
    feature_numbers: np.ndarray = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    role_columns: dict[str, BagColumn] = field(default_factory=dict)
    instance_label_texts: list[np.ndarray] | None = None
    format_positive_label: Any = None
    bag_locations: dict[str, str] = field(default_factory=dict)
    pending_roles: dict[str, str | int] | None = None
    excluded_ids: list[str] = field(default_factory=list)
    may_end_with_instance_labels: bool = False

    _instance_fields = (*Dataset._instance_fields, "instance_label_texts")
    _bag_fields = (*Dataset._bag_fields, "role_columns")

    def __post_init__(self) -> None:
        if not len(self.feature_numbers):
            self.feature_numbers = np.arange(self.bags[0].shape[1]) + 1

    @property
    def id_texts(self) -> np.ndarray:
        return format_cells(self.bag_ids)

    def map_instance_arrays(self, function: Callable[[list[np.ndarray]], list[np.ndarray]]) -> dict[str, Any]:
        """Apply `function` to all metadata with one value per instance. Return the new values by field name."""
        values = {name: function(arrays) for name in self._instance_fields if (arrays := getattr(self, name))}
        return values | {"instance_columns": {name: function(arrays) for name, arrays in self.instance_columns.items()}}

    def add_columns(self, columns: Mapping[str, list[np.ndarray]], string_columns: Container[str] = ()) -> None:
        """Store text columns without a role: as bag columns if constant in each bag, else as instance columns."""
        for name, parts in columns.items():
            values = np.concatenate(parts)
            sizes = np.array([len(part) for part in parts])
            first_values = values[np.cumsum(sizes) - sizes]
            if (values != np.repeat(first_values, sizes)).any():
                # Ids that are stored as strings stay strings, so that users can join on them.
                values = np.where(is_missing(values), None, values) if name in string_columns else parse_column(values)  # type: ignore[call-overload]
                self.instance_columns[name] = np.split(values, np.cumsum(sizes)[:-1])
            elif any(first_values):
                self.bag_columns[name] = parse_column(first_values)
