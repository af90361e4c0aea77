"""Discover the data files and the label tables of a path, a directory or a glob."""

import glob
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mil.data.readers.archives import COMPRESSION_SUFFIXES, is_system_file
from mil.data.readers.arrays import FEATURE_KEYS
from mil.data.readers.detection import is_zarr_store
from mil.data.readers.flat_arrays import ROLE_KEYS, SIZE_KEYS
from mil.data.source import Source
from mil.data.tables.cells import format_cell
from mil.data.tables.names import normalize_name
from mil.utils.formatting import format_values

# In order of preference among files with one id: the first formats can hold coordinates and need no torch.
ARRAY_EXTENSIONS = (".h5", ".hdf5", ".h5ad", ".zarr", ".npz", ".npy", ".pt", ".pth", ".mat")
TABLE_EXTENSIONS = (".parquet", ".csv", ".tsv", ".xlsx", ".txt")
EXTENSIONS = (*ARRAY_EXTENSIONS, *TABLE_EXTENSIONS)
MAX_METADATA_TABLES = 3  # Up to this many tables beside arrays or subdirectories are metadata, not bags.
# The accepted file names of a flat layout with one file per array, by npz key.
FLAT_ARRAY_NAMES = {"features": FEATURE_KEYS, "bag_sizes": SIZE_KEYS, "bag_ids": ROLE_KEYS["bag"]}
FLAT_ARRAY_NAMES |= {f"{role}s": ROLE_KEYS[role] for role in ("label", "instance_label", "instance_id", "group")}
_MAX_FLAT_FILES = 2 * len(FLAT_ARRAY_NAMES)
_DOCUMENTATION = re.compile(r"(?i)(readme|licen[cs]e|changelog|notes|(md5|sha\d+)sums?|process_list\w*|_logs?_.*)$")
_LABEL_TABLE = re.compile(r"(?i)(.*[\W_])?(bag|slide)?labels?")
_BAG_INDEX = re.compile(r"(?i)(?!.*label).*(index|indices|idx|ids?|names?|(bag|slide|patient|case)s?)")


@dataclass
class InputFiles:
    """A path with its data `files`, its `label_tables`, and by npz key the `flat_arrays` among the files."""

    path: Path
    is_directory: bool
    files: list[Path]
    label_tables: list[Any]
    flat_arrays: dict[str, Path] = field(default_factory=dict)


def discover_files(path: Path, source: Source) -> InputFiles:
    """If `labels` is not set and a directory has exactly one label table, that table is used."""
    options = source.options
    if not _is_directory(path) and not is_glob(path):
        if not path.is_file() and not path.is_dir():
            raise source.make_error("no such file. Check dataset.path.")
        if path.suffix == ".npy" and options.require_labels and "bag" not in options.columns:
            _reject_parallel_arrays([path], sorted(path.parent.glob("*.npy")), source)
        return InputFiles(path, False, [path], list(options.labels))
    tables = [_resolve_table_path(path, table) for table in options.labels]
    named = [name for name in (*tables, *options.split_file) if isinstance(name, str | Path)]
    excluded = {file.resolve(): file.name for name in named for file in expand_path(name)}
    files = [f for f in list_data_files(path, source) if f.name not in excluded.values() or f.resolve() not in excluded]
    if len(files) == 1 and (options.require_labels or split_extension(files[0])[1] == ".h5ad"):
        return InputFiles(files[0], False, files, tables)  # Training needs several bags, so this file holds them all.
    flat_arrays = _find_flat_arrays(files)
    if not flat_arrays:
        _reject_parallel_arrays(files, files, source)
        if not tables and sum(map(is_label_table, files)) == 1:
            tables = list(filter(is_label_table, files))
            files.remove(tables[0])
    return InputFiles(path, True, files, tables, flat_arrays)


def list_data_files(path: Path, source: Source) -> list[Path]:
    """List the files with a supported extension. A directory without bags is searched three levels down."""
    entries = _list_glob(path) if is_glob(path) else _list_directory(path)
    entries = sorted(entry for entry in entries if not is_system_file(entry.name))
    files = list(filter(is_data_file, entries))
    others = [f"{entry.name}/" if entry.is_dir() else entry.name for entry in sorted(set(entries) - set(files))]
    if not files:
        contents = f"It holds only {format_values(others)}." if others else "Check dataset.path."
        raise source.make_error(f"has no bag file ({', '.join(EXTENSIONS)}). {contents}")
    if others:
        source.notes.append(f"Not read: {format_values(others)}.")
    return files


def expand_path(name: str | Path) -> list[Path]:
    """Return the files of a glob, the tables of a directory, or else the path itself."""
    path = Path(name).expanduser()
    if is_glob(path):
        files = [Path(match) for match in glob.glob(str(path), recursive=True)]
    elif path.is_dir():
        files = [file for file in path.iterdir() if is_data_file(file) and is_table_file(file)]
        files = files or [file for file in path.glob("*.json") if not is_system_file(file.name)]
    else:
        return [path]
    return sorted((file for file in files if not _is_directory(file)), key=get_natural_sort_key)


def split_extension(path: Path) -> tuple[str, str]:
    """Split `a.1.csv.gz` into `a.1` and `.csv`."""
    if path.suffix.lower() in COMPRESSION_SUFFIXES:
        path = path.with_suffix("")
    return format_cell(path.stem), path.suffix.lower()


def get_root_directory(path: Path) -> Path:
    """Return a directory itself, or the last directory before a glob's first wildcard."""
    return get_root_directory(path.parent) if is_glob(path) else path


def get_natural_sort_key(name: str | Path) -> tuple[list[int | str], str]:
    parts = re.split(r"([0-9]+)", str(name))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(name)


def is_glob(path: Path) -> bool:
    return not path.exists() and any(wildcard in str(path) for wildcard in "*?[")


def is_data_file(path: Path) -> bool:
    name, extension = split_extension(path)
    return extension in EXTENSIONS and not (
        is_system_file(path.name) or _DOCUMENTATION.match(name) or _is_directory(path)
    )


def is_table_file(path: Path) -> bool:
    return split_extension(path)[1] in TABLE_EXTENSIONS


def is_label_table(path: Path) -> bool:
    return is_table_file(path) and bool(_LABEL_TABLE.fullmatch(split_extension(path)[0]))


def _is_directory(path: Path) -> bool:
    return path.is_dir() and not is_zarr_store(path)


def _resolve_table_path(directory: Path, table: Any) -> Any:
    """The path of a label table may be relative to the data directory."""
    if not isinstance(table, str | Path):
        return table
    path = Path(table).expanduser()
    return directory / path if not path.exists() and (directory / path).is_file() else path


def _list_glob(pattern: Path) -> list[Path]:
    """List the matching files, or else the contents of the matching directories."""
    files = expand_path(pattern)
    if any(map(is_data_file, files)):
        return files
    directories = filter(_is_directory, map(Path, glob.glob(str(pattern), recursive=True)))
    return list({*files, *(entry for directory in directories for entry in _list_directory(directory))})


def _list_directory(directory: Path) -> list[Path]:
    entries = list(directory.iterdir())
    files = [entry for entry in entries if is_data_file(entry) and not is_label_table(entry)]
    if not all(map(is_table_file, files)):
        return entries
    nested = [entry for depth in (2, 3, 4) for entry in directory.glob("/".join("*" * depth)) if is_data_file(entry)]
    nested = [entry for entry in nested if not is_system_file(entry.relative_to(directory).as_posix())]
    array_count = len(nested) - sum(map(is_table_file, nested))
    if not nested or len(files) > max(MAX_METADATA_TABLES, array_count // 2):
        return entries
    return [entry for entry in entries if not entry.is_dir()] + nested


def _find_flat_arrays(files: list[Path]) -> dict[str, Path]:
    arrays: dict[str, Path] = {}
    for path in files if len(files) <= _MAX_FLAT_FILES else ():
        words = re.split(r"[\W_]+", split_extension(path)[0])
        suffixes = [normalize_name("".join(words[start:])) for start in range(len(words))]  # As in musk_bag_ids.
        key = next((key for suffix in suffixes for key, names in FLAT_ARRAY_NAMES.items() if suffix in names), None)
        if key in arrays:
            return {}
        if key:
            arrays[key] = path
    return arrays if "features" in arrays and arrays.keys() & {"bag_ids", "bag_sizes"} else {}


def _reject_parallel_arrays(candidates: list[Path], files: list[Path], source: Source) -> None:
    """Raise an error if a candidate is a matrix of all instances, and another file has each row's bag id."""
    if len(files) > _MAX_FLAT_FILES or not any(_BAG_INDEX.fullmatch(file.stem) for file in files):
        return
    shapes = {file: _read_npy_shape(file) for file in files}
    for matrix in (file for file in candidates if len(shapes[file]) == 2 and shapes[file][1] > 1):
        vectors = [file for file in files if shapes[file] in ((shapes[matrix][0],), (shapes[matrix][0], 1))]
        vectors.sort(key=lambda file: -len(set(file.stem.split("_")) & set(matrix.stem.split("_"))))
        ids = [file for file in vectors if _BAG_INDEX.fullmatch(file.stem)]
        if ids and 1 < len(np.unique(np.load(ids[0]))) < shapes[matrix][0]:
            labels = [file for file in vectors if re.search(r"(?i)label|target|(^|_)y($|_)", file.stem)]
            arrays = zip(("X", "bag_ids", "labels"), (matrix, ids[0], *labels[:1]), strict=False)
            arguments = ", ".join(f"{key}=np.load({str(file)!r})" for key, file in arrays)
            raise source.make_error(
                f"holds parallel arrays with one row per instance, not one file per bag: {matrix.name} has the "
                f"features of all bags, and {ids[0].name} the bag of each row. Combine them with "
                f"np.savez('bags.npz', {arguments}) and set dataset.path=bags.npz."
            )


def _read_npy_shape(path: Path) -> tuple[int, ...]:
    try:
        return np.lib.format.open_memmap(path, "r").shape
    except ValueError, OSError:  # Another format, or an error that the reader reports.
        return ()
