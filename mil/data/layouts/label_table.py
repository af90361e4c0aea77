"""Read the tables of `dataset.labels` and `dataset.split_file`, which have one row per bag or group."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mil.data.dataset import PARTS
from mil.data.layouts.discovery import ARRAY_EXTENSIONS, InputFiles, expand_path, is_glob, split_extension
from mil.data.layouts.ids import IdIndex, IdMatches
from mil.data.options import TARGET_ROLES, Column, ReadOptions
from mil.data.readers.dispatch import convert_to_arrays, open_file
from mil.data.readers.frames import read_frame
from mil.data.source import Source
from mil.data.tables.cells import is_missing
from mil.data.tables.names import GROUP_NAMES, ID_NAMES, ROW_NUMBER_PATTERN, normalize_name
from mil.data.tables.roles import find_column
from mil.data.tables.splits import parse_part_header
from mil.data.tables.table import Table
from mil.data.tables.text_tables import find_label_header, find_split_header, read_split_text
from mil.exceptions import DataError
from mil.utils.formatting import format_values

_MAX_NUMERIC_ID_COLUMN = 20  # A numeric column after this index is an id candidate only if its name is an id's.
_NUMERIC_TEXT = re.compile(r"(?:[-+.,\deE]|NaN|nan|NA)*+")


@dataclass(eq=False)
class LabelTable:
    """A table with the source and the row labels that its error messages name."""

    table: Table
    rows: np.ndarray
    source: Source

    @property
    def name(self) -> str:
        return Path(self.source.name).name

    @cached_property
    def keys(self) -> list[str]:
        """The normalized column names."""
        return [normalize_name(name) for name in self.table.names or [""] * self.table.width]

    def __getitem__(self, column: int) -> np.ndarray:
        return self.table.get_texts(column)

    def has_column(self, column: Column) -> bool:
        return normalize_name(column) in self.keys or (str(column).isdecimal() and 1 <= int(column) <= len(self.keys))

    def find_column(self, column: Column, option: str) -> int:
        return find_column(column, option, self.table.names or [], len(self.keys), self.source)

    @cached_property
    def id_candidates(self) -> list[int]:
        """The column of `labels_bag_column`, or else those that may hold ids, with the usual names first."""
        if (column := self.source.options.labels_bag_column) is not None:
            return [self.find_column(column, "labels_bag_column")]
        named = [index for names in (*ID_NAMES, GROUP_NAMES) for index, key in enumerate(self.keys) if key in names]
        columns = range(len(self.keys))
        others = [c for c in columns if c < _MAX_NUMERIC_ID_COLUMN or not _NUMERIC_TEXT.fullmatch("".join(self[c]))]
        return list(dict.fromkeys(named + others))

    def find_id_column(self, index: IdIndex) -> tuple[int, IdMatches] | None:
        """Find the column that matches the most ids. Usual names take priority, since row numbers match by chance."""
        matches = {column: index.match(self[column]) for column in sorted(self.id_candidates)}
        counts = {column: len(set().union(*match.values())) for column, match in matches.items() if match}
        if not counts:
            return None
        frequent = [column for column in counts if 2 * counts[column] >= max(counts.values())]
        named = [
            [c for c in (counts if names is ID_NAMES[0] else frequent) if self.keys[c] in names] for names in ID_NAMES
        ]
        unnumbered = [column for column in frequent if not ROW_NUMBER_PATTERN.fullmatch(self.keys[column])]
        candidates = next(filter(None, named), None) or unnumbered or frequent
        best = max(candidates, key=counts.__getitem__)
        for other in candidates:
            pairs = zip(map(matches[best].get, self[best]), map(matches[other].get, self[other]), strict=True)
            if counts[other] > 2 and any(a and b and a != b for a, b in pairs):
                raise self.source.make_error(
                    f"{self.table.describe_column(best)} and {self.table.describe_column(other)} could both name the "
                    "bags. Choose with dataset.labels_bag_column."
                )
        return best, matches[best]

    def make_unmatched_error(self, ids: Iterable[str], advice: str = "") -> DataError:
        column = self.id_candidates[0]
        return self.source.make_error(
            f"none of its ids names a bag. Its {self.table.describe_column(column)} holds "
            f"{format_values(filter(None, self[column]), 4, 120) or 'nothing'}; the bags are "
            f"{format_values(ids, 4, 120)}.{advice}"
        )


def read_label_tables(inputs: InputFiles | None, source: Source) -> list[LabelTable]:
    """The format options that do not apply to the data files apply to the label tables."""
    options = source.options
    extensions = {split_extension(file)[1] for file in inputs.files} if inputs else set()
    workbooks = {extension for extension in extensions if extension.startswith(".xls")}
    texts = extensions - workbooks - {*ARRAY_EXTENSIONS, ".parquet", ".jld2"}
    table_options: dict[str, Any] = {
        "sheet": options.sheet if options.labels_sheet is None and not workbooks else options.labels_sheet,
        "separator": None if texts else options.separator,
        "header": None if texts or workbooks else options.header,
        "decimal": options.decimal,
    }
    entries = []
    for entry in inputs.label_tables if inputs else options.labels:
        is_pattern = isinstance(entry, str | Path) and is_glob(Path(entry).expanduser())
        entries += (expand_path(entry) if is_pattern else []) or [entry]
    by_header = defaultdict(list)
    for entry in entries:
        table = _unpivot_parts(read_table(entry, "labels", source, **table_options))
        by_header[tuple(sorted(table.keys))].append(table)
    tables = [same[0] if len(same) == 1 else _concatenate_tables(same) for same in by_header.values()]
    column = options.labels_bag_column
    for table in [table for table in tables if column is not None and table.has_column(column)] or tables[:1]:
        table.source = table.source.with_options(labels_bag_column=column)
    return tables


def _unpivot_parts(table: LabelTable) -> LabelTable:
    """Convert columns such as train, train_label, test and test_label to the columns id, label and split."""
    ids = {parse_part_header(key): column for column, key in enumerate(table.keys) if "label" not in key}
    labels = {parse_part_header(m[1]): c for c, key in enumerate(table.keys) if (m := re.fullmatch("(.*)labels?", key))}
    parts = [part for part in PARTS if part in ids and part in labels]
    if len(parts) < 2:
        return table
    frames = [pd.DataFrame({0: table[ids[part]], 1: table[labels[part]], 2: part}, table.rows) for part in parts]
    frame = pd.concat(frames)
    frame = frame[~is_missing(frame[0].to_numpy())]
    table.source.notes.append("Its parts are side by side, and are read as the columns id, label and split.")
    return LabelTable(Table(frame, ["id", "label", "split"]), frame.index.to_numpy(), table.source)


def _concatenate_tables(tables: list[LabelTable]) -> LabelTable:
    """Concatenate tables with the same columns in any order, such as train.csv and test.csv."""
    first = tables[0]
    ranks = np.argsort(np.argsort(first.keys, kind="stable"))
    texts = [table.table.get_text_matrix()[:, np.argsort(table.keys, kind="stable")[ranks]] for table in tables]
    rows = np.array([f"{row} of {table.name}" for table in tables for row in table.rows], dtype=object)
    source = first.source.create_child(" + ".join(table.name for table in tables), first.source.unit)
    for table in tables:
        source.formats |= table.source.formats
        source.merge_notes(table.source)
    return LabelTable(Table(pd.DataFrame(np.concatenate(texts), dtype=object), first.table.names), rows, source)


def get_table_roles(tables: list[LabelTable], options: ReadOptions) -> dict[str, Column]:
    """Return the user's columns that belong to the label tables: the target, and a group or split that they have."""
    optional = options.get_columns("group") if options.split_file else options.get_columns("group", "split")
    present = {role: column for role, column in optional.items() if any(table.has_column(column) for table in tables)}
    return options.get_columns(*TARGET_ROLES) | present if tables else {}


def exclude_table_roles(tables: list[LabelTable], source: Source) -> Source:
    """Return the source with only those columns that belong to the data files."""
    options = source.options
    table_roles = get_table_roles(tables, options)
    excluded = table_roles | (options.get_columns("split") if options.split_file else {})
    columns = {role: column for role, column in options.columns.items() if role not in excluded}
    return source.with_options(columns=columns, has_label_table=bool(tables), table_columns=list(table_roles.values()))


def read_table(entry: Any, option: str, parent: Source, **table_options: Any) -> LabelTable:
    """Read the path or DataFrame `entry` of `option`. Only a split file may be a single column of ids."""
    inherited = {name: getattr(parent.options, name) for name in ("columns", "encoding", "memory_gb")}
    options = ReadOptions(require_labels=False, **inherited, **table_options)
    if isinstance(entry, pd.DataFrame):
        source = Source("the label table" if option == "labels" else "the split", "row", quiet=True, options=options)
        table = read_frame(entry, source)
    elif isinstance(entry, str | Path):
        source = Source(str(Path(entry).expanduser()), quiet=True, options=options)
        table = _read_table_file(Path(source.name), option, source)
    else:
        raise parent.make_error(f"dataset.{option} takes paths or DataFrames, not {entry!r}.")
    if table.frame.empty:
        header = f" Its only row is read as a header: {format_values(table.names)}." if table.names else ""
        raise source.make_error(f"has no data rows.{header}")
    return LabelTable(table, table.row_numbers, source)


def _read_table_file(path: Path, option: str, source: Source) -> Table:
    if not path.is_file():
        raise source.make_error(f"{'is a directory' if path.is_dir() else 'no such file'}. Check dataset.{option}.")
    if option == "labels":
        opened = open_file(path, source, header_finder=find_label_header)
    else:
        opened = open_file(path, source, header_finder=find_split_header, read_text=read_split_text)
    if isinstance(opened, Table):
        return opened
    arrays = convert_to_arrays(opened)
    if len(arrays) < 2 or len({values.size for values in arrays.values()}) > 1:
        raise source.make_error("is not a table: it needs arrays of equal length, one of them of bag ids.")
    return read_frame(pd.DataFrame({name: values.ravel() for name, values in arrays.items()}), source)
