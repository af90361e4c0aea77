"""Detect how the input stores its bags: as rows of a table, as named arrays, or as one file each."""

from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from mil.data.dataset_builder import DatasetBuilder
from mil.data.layouts.array_file import read_array_file
from mil.data.layouts.bag_file import find_matrices, read_range_header_width
from mil.data.layouts.bag_paths import BagPaths, assign_files_to_bags
from mil.data.layouts.directory import SeparateBags
from mil.data.layouts.discovery import InputFiles, get_root_directory
from mil.data.layouts.label_table import LabelTable
from mil.data.options import ReadOptions
from mil.data.readers.anndata import read_anndata
from mil.data.readers.archives import get_unpacked_path
from mil.data.readers.arrays import FEATURE_KEYS, Arrays, find_key, load_array
from mil.data.readers.detection import FORMATS
from mil.data.readers.dispatch import open_file
from mil.data.readers.flat_arrays import COORDINATE_KEYS, has_flat_layout, read_flat_arrays
from mil.data.readers.frames import read_frame
from mil.data.readers.matfile import MatlabVariables
from mil.data.readers.matlab import extract_plain_arrays, read_matlab_bags
from mil.data.source import Source
from mil.data.tables.assembly import assemble_table
from mil.data.tables.cells import format_cell
from mil.data.tables.names import ROLE_NAMES, contains_bag_name, normalize_name
from mil.data.tables.numbered import reject_fixed_roles
from mil.data.tables.table import Table
from mil.utils.formatting import format_values

_MAX_LOADED_VALUES = 2**20  # A larger array in a file of many arrays stays on disk.
_ONE_BAG_FORMATS = ("csv", "excel", "parquet", "anndata")


def locate_bags(data: Any, tables: list[LabelTable], source: Source) -> DatasetBuilder | SeparateBags:
    """`data` is `InputFiles`, a DataFrame or an AnnData object."""
    if not isinstance(data, InputFiles):
        table = read_frame(data, source) if isinstance(data, pd.DataFrame) else read_anndata(data, source)
        return assemble_table(table, source.name, source)
    if not data.is_directory:
        return _locate_in_file(data.path, source)
    name = get_root_directory(data.path).resolve().name or "bags"
    if data.flat_arrays:
        return _read_flat_directory(data, name, source)
    return SeparateBags(name, assign_files_to_bags(data, tables, source), {})


def _read_flat_directory(inputs: InputFiles, name: str, source: Source) -> DatasetBuilder:
    origins = format_values((f"{key} from {path.name}" for key, path in inputs.flat_arrays.items()), 8, 99)
    source.notes.insert(0, f"Read as one file per array: {origins}.")
    if others := [file.name for file in inputs.files if file not in inputs.flat_arrays.values()]:
        source.notes.append(f"Not read: {format_values(others)}.")
    arrays: Arrays = {}
    for key, path in inputs.flat_arrays.items():
        child = source.create_child(path)
        arrays |= read_array_file(path, key, child)
        if child.warnings or key == "features":
            source.merge_notes(child)
    source.unit = "row"
    return assemble_table(read_flat_arrays(arrays, source), name, source)


def _locate_in_file(path: Path, source: Source) -> DatasetBuilder | SeparateBags:
    name = get_unpacked_path(path).stem
    note_count = len(source.notes)
    opened = open_file(path, source, max_loaded_size=_MAX_LOADED_VALUES)
    if isinstance(opened, MatlabVariables):
        return _locate_in_matlab(path, opened, source)
    if isinstance(opened, Table) and source.format in _ONE_BAG_FORMATS and _is_one_bag(path, opened, source.options):
        source.notes[note_count:] = ["No column names the bags, so the whole file is one bag."]
        return SeparateBags(name, {name: BagPaths(path)}, {})
    source.notes.insert(0, f"Read {path.name} as {FORMATS[str(source.format)]}.")
    if not isinstance(opened, Table):
        return _locate_in_arrays(opened, name, source)
    if source.options.transpose:  # Otherwise the error would be about missing columns.
        message = "dataset.transpose applies to arrays only. Save this table with one row per instance."
        raise source.make_option_error("transpose", True, message)
    return assemble_table(opened, name, source)


def _is_one_bag(path: Path, table: Table, options: ReadOptions) -> bool:
    """Whether `one_bag` is set and no column could name the bags. A model's features cannot."""
    if not options.one_bag or "bag" in (*options.columns, *table.roles) or table.frame.empty:
        return False
    if options.n_features is None or table.matrix is not None:
        return not contains_bag_name(table.names or [], options)
    assigned = {normalize_name(column) for column in (*options.ignore_columns, *options.columns.values())}
    if table.names is None or all(name.isdecimal() for name in table.names[1:]):
        return options.n_features in (table.width - sum(map(str.isdecimal, assigned)), read_range_header_width(path))
    assigned = assigned.union(*(names for role, tiers in ROLE_NAMES.items() if role != "bag" for names in tiers))
    remaining = [normalize_name(name) for name in table.names if name and normalize_name(name) not in assigned]
    if options.feature_names is not None:
        return set(remaining) <= set(map(normalize_name, options.feature_names))
    return len(remaining) == options.n_features and not contains_bag_name(table.names, options)


def _locate_in_arrays(arrays: Arrays, name: str, source: Source) -> DatasetBuilder | SeparateBags:
    """The arrays hold all bags in one matrix, or one bag, or one array or group per bag.

    A matrix without bag ids is one bag. It is a table without a header if `bag_column` is set, or if it is a MATLAB
    matrix whose width differs from `n_features`.
    """
    options = source.options
    if len(options.variable) > 1:
        raise source.make_error("dataset.variable takes several names only for MATLAB's cell arrays. Give one.")
    if has_flat_layout(arrays, options):
        return assemble_table(read_flat_arrays(arrays, source), name, source)
    matrices = find_matrices(arrays)
    key = find_key(arrays, options.variable or FEATURE_KEYS)
    if key is None and len(matrices) == 1 and not options.variable:
        key = matrices[0]
    if key and arrays[key].ndim == 2 and not find_key(arrays, COORDINATE_KEYS):
        width = arrays[key].shape[0 if options.transpose else 1]
        if "bag" in options.columns or (source.format == "matlab" and width != options.n_features):
            matrix = load_array(arrays[key], source)
            frame = pd.DataFrame(matrix.T if options.transpose else matrix)
            return assemble_table(Table(frame.set_axis(frame.index + 1)), name, source)
    return SeparateBags(name, {}, {name: arrays} if key or len(matrices) < 2 else _group_by_bag(arrays, source))


def _group_by_bag(arrays: Arrays, source: Source) -> dict[str, Arrays]:
    """A bag is each HDF5 group that holds features, or else each matrix."""
    feature_keys = source.options.variable or FEATURE_KEYS
    matrices = set(find_matrices(arrays))
    has_groups = find_key((PurePosixPath(key).name for key in matrices), feature_keys) is not None
    bags: dict[str, Arrays] = defaultdict(dict)
    for key, values in arrays.items():
        group, _, name = key.rpartition("/")
        if has_groups and group:
            bags[group][name] = values
        elif not has_groups and key in matrices:
            bags[key][feature_keys[0]] = values
        else:
            source.notes.append(f"Array not used: {key}.")
    by_short_id = {format_cell(PurePosixPath(bag_id).name): members for bag_id, members in bags.items()}
    return by_short_id if len(by_short_id) == len(bags) else bags


def _locate_in_matlab(path: Path, variables: MatlabVariables, source: Source) -> DatasetBuilder | SeparateBags:
    options = source.options
    if arrays := extract_plain_arrays(variables.values, options):
        source.notes.append(f"Read {path.name} as MATLAB matrices.")
        if not options.variable and len(find_matrices(arrays)) == 1:
            source = source.with_options(variable=find_matrices(arrays))
        return _locate_in_arrays(arrays, path.stem, source)
    reject_fixed_roles(options.columns, source)
    return read_matlab_bags(variables, source)
