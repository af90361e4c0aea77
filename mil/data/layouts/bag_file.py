"""Read one bag from one file: arrays, or a table with one row per instance."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from mil.bags import BagFile, FileBag
from mil.data.layouts.array_file import read_array_file
from mil.data.layouts.bag_paths import BagPaths
from mil.data.options import BAG_ROLES, COORDINATE_ROLES, ReadOptions, get_role_kind
from mil.data.readers.arrays import FEATURE_KEYS, Arrays, find_key, load_array
from mil.data.readers.bag_matrices import convert_to_bag, get_bag_shape
from mil.data.readers.decoding import read_utf8
from mil.data.readers.delimited import read_delimited
from mil.data.readers.dispatch import convert_to_arrays, open_file
from mil.data.readers.flat_arrays import COORDINATE_KEYS, ROLE_KEYS
from mil.data.source import Source
from mil.data.tables.assembly import Instances, reduce_to_bags
from mil.data.tables.cells import format_cells
from mil.data.tables.names import ROLE_NAMES, normalize_name
from mil.data.tables.table import Table
from mil.exceptions import DataError
from mil.utils.formatting import format_values

_MIN_RANGE_HEADER = 4  # A shorter first line 0,1,2 may be an instance, unless every file starts with it.
_EMPTY_MESSAGE = "is an empty bag. Remove the file, or its row in the label table."


@dataclass
class BagContents:
    """The contents of one bag's files.

    Attributes
    ----------
    matrix, rows
        The features or a `FileBag`, and each instance's line or row number.
    role_texts, unused_texts
        By role, one text for the bag or one per instance; and by name, one per instance for the other columns.
    string_columns
        The roles and other columns that the format stores as strings.
    is_table
        Whether the column options are already applied, as they are to a table but not to an array.
    """

    matrix: Any
    rows: np.ndarray
    role_texts: dict[str, np.ndarray] = field(default_factory=dict)
    unused_texts: dict[str, np.ndarray] = field(default_factory=dict)
    coords: np.ndarray | None = None
    feature_names: list[str] | None = None
    is_table: bool = False
    string_columns: set[str] = field(default_factory=set)
    coordinate_file: Path | None = None

    def get_expected_length(self, role: str) -> int:
        return 1 if get_role_kind(role) in BAG_ROLES else len(self.rows)

    def set_role(self, role: str, name: str, values: np.ndarray, source: Source) -> None:
        if values.size != self.get_expected_length(role):
            raise source.make_error(f"{name} has {values.size} values; {role} needs {self.get_expected_length(role)}.")
        self.role_texts[role] = format_cells(values.ravel())

    def set_coordinates(self, name: str, coords: np.ndarray, source: Source) -> None:
        shape = get_bag_shape(coords.shape, False)
        if coords.dtype.kind not in "iuf" or len(shape) != 2 or shape[0] != len(self.rows) or shape[1] < 2:
            raise source.make_error(
                f"{name} has the shape {coords.shape}, and needs an x and a y for {len(self.rows)} instances."
            )
        if not np.isfinite(coords).all():
            raise source.make_error(f"{name} has missing values. Every instance needs its coordinates.")
        if shape[1] > 2:
            source.notes.append(f"The first two columns of {name} are taken as x and y.")
        self.coords = coords.reshape(shape)[:, :2]


def read_bag(paths: BagPaths, source: Source, has_range_header: bool, max_values: float = math.inf) -> BagContents:
    """An array with more than `max_values` values stays on disk."""
    read_text = partial(_read_text, has_range_header=has_range_header)
    opened = open_file(paths.features, source, read_text=read_text, max_loaded_size=max_values)
    bag = convert_bag(opened if isinstance(opened, Table) else convert_to_arrays(opened), source)
    bag.coordinate_file = None if bag.coords is None else paths.features
    for content, path in paths.sidecars.items():
        if content in bag.role_texts or (content == "coords" and bag.coords is not None):
            continue
        child = source.create_child(path).with_options(format=None)
        try:
            values = read_array_file(path, content, child)[content]
            if content == "coords":
                bag.set_coordinates("its array", values, child)
                bag.coordinate_file = path
            else:
                bag.set_role(content, "its array", values, child)
        except DataError:
            if not paths.optional:
                raise
            source.warn(f"The files in {path.parent} are not used, because they do not fit the features.")
    return bag


def release_features(bag: BagContents, path: Path, options: ReadOptions, has_range_header: bool) -> None:
    """Replace dense features by a `FileBag` that reads the file again on each access."""
    if not isinstance(bag.matrix, FileBag) and not sparse.issparse(bag.matrix):
        picklable = replace(options, labels=(), split_file=(), progress=None, on_open=None)
        opener = partial(_reopen_features, picklable, has_range_header)
        bag.matrix = FileBag([BagFile(path, bag.matrix.shape, bag.matrix.dtype, opener)])


@contextmanager
def _reopen_features(options: ReadOptions, has_range_header: bool, path: Path) -> Iterator[np.ndarray]:
    yield read_bag(BagPaths(path), Source(str(path), quiet=True, options=options), has_range_header).matrix


def read_range_header_width(path: Path) -> int:
    """Return the width of the header 0,1,2,... that pandas writes for unnamed columns, or 0 if there is none."""
    if not {".csv", ".tsv", ".txt"} & {suffix.lower() for suffix in path.suffixes[-2:]}:
        return 0
    try:
        return _count_range_header(read_utf8(path, Source(str(path), quiet=True)))
    except DataError, OSError:
        return 0  # `read_bag` reports the error, together with those of the other files.


def _count_range_header(text: bytes) -> int:
    cells = re.findall(rb'[^,;\t "]+', text.partition(b"\n")[0])
    return len(cells) if cells == [b"%d" % index for index in range(len(cells))] else 0


def _read_text(text: bytes, source: Source, has_range_header: bool) -> Table:
    if not has_range_header and (source.options.header is not None or _count_range_header(text) < _MIN_RANGE_HEADER):
        return read_delimited(text, source)
    source.notes.append("The first line only numbers the columns. If it is an instance, set dataset.header=false.")
    table = read_delimited(b"\n" + text.partition(b"\n")[2], source.with_options(header=False))
    table.excluded_columns = [] if text.lstrip(b'" ').startswith(b"0") else [0]  # pandas' index has a blank header.
    return table


def convert_bag(arrays: Arrays | Table, source: Source) -> BagContents:
    """The features of arrays keep their precision and are not copied."""
    if isinstance(arrays, Table):
        return _convert_table(arrays, source)
    options = source.options
    others = dict(arrays)
    name = _find_feature_key(arrays, source)
    features = others.pop(name)
    shape = get_bag_shape(features.shape, bool(options.transpose))
    if features.dtype.kind not in "biuf":
        raise source.make_error(f"{name} holds {features.dtype} values, not real numbers.")
    if not features.size:
        raise source.make_error(_EMPTY_MESSAGE)
    if len(shape) != 2:
        raise source.make_error(f"{name} has the shape {features.shape}. A bag is a matrix with one row per instance.")
    rows = _get_row_numbers(2 ** int(shape[0]).bit_length())[: shape[0]]
    bag = BagContents(convert_to_bag(features, bool(options.transpose), source), rows)
    # A slide-level vector may be stored with the coordinates of all its patches.
    if features.ndim > 1 and (key := find_key(others, COORDINATE_KEYS)):
        bag.set_coordinates(key, load_array(others.pop(key), source), source)
    requested = options.columns | ({"label": options.label_variable[0]} if options.label_variable else {})
    for role in [role for role in ROLE_KEYS | requested if role not in ("bag", *COORDINATE_ROLES)]:
        key = find_key(others, [requested[role]] if role in requested else ROLE_KEYS[role])
        if key and role not in requested and others[key].size != bag.get_expected_length(role):
            source.notes.append(f"Not used, because of its length: {key}.")
        elif key:
            bag.set_role(role, key, load_array(others.pop(key), source), source)
    for key, values in others.items():
        if values.ndim <= 1 and values.size in (1, shape[0]):
            bag.unused_texts[key] = np.resize(format_cells(load_array(values, source).ravel()), shape[0])
    return bag


@cache
def _get_row_numbers(count: int) -> np.ndarray:
    """Bags share slices of these read-only arrays, so that opening a bag on disk allocates nothing per instance."""
    return np.broadcast_to(np.arange(1, count + 1), count)


def find_matrices(arrays: Arrays) -> list[str]:
    return [key for key, values in arrays.items() if values.ndim > 1 and normalize_name(key) not in COORDINATE_KEYS]


def _find_feature_key(arrays: Arrays, source: Source) -> str:
    contents = f"It holds {format_values(arrays) or 'no arrays'}."
    for variable in source.options.variable:
        if name := find_key(arrays, [variable]):
            return name
        message = f"has no array {variable!r} for dataset.variable. {contents}"
        raise source.make_option_error("variable", variable, message)
    candidates = [name for name in arrays if normalize_name(name) not in COORDINATE_KEYS]
    matrices = find_matrices(arrays)
    named = [name for name in candidates if name in matrices or normalize_name(name) != "x"]  # A vector x is an axis.
    if name := find_key(named, FEATURE_KEYS):
        return name
    if len(matrices or candidates) == 1:
        return (matrices or candidates)[0]
    advice = "Name them with dataset.variable=NAME." if candidates else "Give the files that hold the features."
    raise source.make_error(f"has no array called features. {contents} {advice}")


def _convert_table(table: Table, source: Source) -> BagContents:
    if table.frame.empty:
        raise source.make_error(_EMPTY_MESSAGE)
    assigned = set(map(normalize_name, (*source.options.ignore_columns, *source.options.columns.values())))
    bag_names = set().union(*ROLE_NAMES["bag"]) - assigned
    for column, name in enumerate(table.names or ()):
        if normalize_name(name) in bag_names and 1 < len(set(table.get_texts(column))) < len(table.frame):
            raise source.make_error(
                f"{table.describe_column(column)} names several bags, but each file of a directory is one bag. "
                f"Give this file alone, concatenate the files, or set 'dataset.ignore_columns=[{name}]'."
            )
    instances = Instances(table, source.with_options(require_labels=False), single_bag=True)
    columns = instances.columns
    codes = np.zeros(len(instances.rows), dtype=np.int64)
    for role in [role for role in columns if get_role_kind(role) in BAG_ROLES]:
        columns[role] = reduce_to_bags(instances, role, columns[role], codes, source).texts
    bag = BagContents(instances.matrix, instances.rows, columns, instances.unused, instances.coords, is_table=True)
    bag.feature_names = instances.feature_names
    bag.string_columns = instances.string_roles | instances.string_columns
    return bag
