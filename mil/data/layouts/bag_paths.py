"""Assign the files of a directory to bags: one feature file each, and sidecar files with coordinates or labels."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from mil.data.layouts import discovery
from mil.data.layouts.discovery import InputFiles, is_table_file, split_extension
from mil.data.layouts.ids import strip_id
from mil.data.layouts.label_table import LabelTable
from mil.data.source import Source
from mil.utils.formatting import format_values

_SPLIT_TABLE = re.compile(r"(?i)splits?([\W_].*)?")
_CLAM_DIRECTORIES = ("h5_files", "pt_files")  # CLAM writes the same features to both.
# The contents of a file, by the suffix of its name or the prefix of its directory's name.
_CONTENT_PATTERNS = {
    "instance_label": r"(?:patch|tile|inst|instance)[\W_]?labels?",
    "label": r"(?:(?:bag|slide)[\W_]?)?labels?",
    "coords": r"coords?|coordinates|positions?|patches|index",
    "features": r"features?|feats?|embeddings?",
}


@dataclass
class BagPaths:
    """A bag's feature file and, by content, its sidecar files. Those outside `dataset.path` are `optional`."""

    features: Path
    sidecars: dict[str, Path] = field(default_factory=dict)
    optional: bool = False


def assign_files_to_bags(inputs: InputFiles, label_tables: list[LabelTable], source: Source) -> dict[str, BagPaths]:
    """Return each bag's files by id, in natural order."""
    root = discovery.get_root_directory(inputs.path)
    files, sidecars = _separate_sidecars(inputs.files, _find_common_directory(inputs.files, root))
    optional = not sidecars
    sidecars = sidecars or _find_sibling_sidecars(root, source)
    metadata = {path for path in files if discovery.is_label_table(path) or _is_split_table(path, root)}
    if metadata:
        source.notes.append(f"Not read as bags, by their names: {format_values(sorted({f.name for f in metadata}))}.")
    files = [path for path in files if path not in metadata]
    if not files:
        raise source.make_error("has labels, but no bag file. Check dataset.path.")
    by_id = defaultdict(list)
    for path in sorted(_drop_metadata_tables(files, label_tables, source), key=_get_preference):
        by_id[path.parent.name if _is_in_bag_directory(path, root) else split_extension(path)[0]].append(path)
    if "folder" in source.options.columns.values() and any(len(paths) > 1 for paths in by_id.values()):
        by_id = defaultdict(list, {f"{path.parent.name}/{name}": [path] for name in by_id for path in by_id[name]})
    _check_duplicate_ids({name: paths for name, paths in by_id.items() if len(paths) > 1}, label_tables, source)
    ids = sorted(by_id, key=discovery.get_natural_sort_key)
    return {name: BagPaths(by_id[name][0], sidecars.get(strip_id(name), {}), optional) for name in ids}


def _match_content(name: str, template: str = "{}") -> tuple[str, re.Match[str]] | None:
    """Return the first content whose pattern, inserted into `template`, matches all of `name`."""
    for content, pattern in _CONTENT_PATTERNS.items():
        if match := re.fullmatch(template.format(f"(?:{pattern})"), name, re.IGNORECASE):
            return content, match
    return None


def _get_directory_content(name: str) -> str | None:
    match = _match_content(name, r"{}([\W_].*)?")
    return match[0] if match else "features" if name in _CLAM_DIRECTORIES else None


def _get_subdirectories(root: Path, path: Path) -> tuple[str, ...]:
    return path.parts[len(root.parts) : -1]


def _find_common_directory(files: list[Path], root: Path) -> Path:
    """Return the deepest directory above those of all arrays. Its name, such as `patches_512`, is uninformative."""
    parents = [Path(*_get_subdirectories(root, path)[:-1]) for path in files if not is_table_file(path)]
    return root / os.path.commonpath(parents or [Path()])


def _is_in_bag_directory(path: Path, root: Path) -> bool:
    """Whether the file is named after its content alone, as in `s1/features.h5`, so that its directory is the id."""
    return bool(_get_subdirectories(root, path) and _match_content(split_extension(path)[0]))


def _is_split_table(path: Path, root: Path) -> bool:
    has_split_name = _SPLIT_TABLE.fullmatch(split_extension(path)[0]) or "splits" in _get_subdirectories(root, path)
    return is_table_file(path) and bool(has_split_name)


def _classify_file(path: Path, root: Path) -> tuple[str, str]:
    """Return a file's content and bag id, from its name or else from the nearest directory with a known name."""
    name = split_extension(path)[0]
    directories = _get_subdirectories(root, path)
    if directories and (match := _match_content(name)):
        return match[0], strip_id(path.parent.name)
    if match := _match_content(name, "(.+?)[_.-]{}"):
        return match[0], strip_id(match[1][1])
    return next(filter(None, map(_get_directory_content, reversed(directories))), "features"), strip_id(name)


def _separate_sidecars(files: list[Path], root: Path) -> tuple[list[Path], dict[str, dict[str, Path]]]:
    """Return the feature files, and the sidecar files by bag id and content.

    A name such as `s1_patches` is ambiguous, so files are sidecars only if one of their kind has a feature file.
    """
    by_content = defaultdict(list)
    for path in files:
        content, bag_id = _classify_file(path, root)
        by_content[content].append((bag_id, path))
    features = by_content.pop("features", [])
    bag_ids = {bag_id for bag_id, _ in features}
    sidecars: dict[str, dict[str, Path]] = defaultdict(dict)
    for content, entries in by_content.items():
        if bag_ids.isdisjoint(bag_id for bag_id, _ in entries):
            features += entries
            continue
        for bag_id, path in entries:
            sidecars[bag_id].setdefault(content, path)
    return sorted(path for _, path in features), sidecars


def _find_sibling_sidecars(root: Path, source: Source) -> dict[str, dict[str, Path]]:
    """For `study/features` or `study/features/encoder`, find the sidecars in `study/labels`, `study/coords` etc."""
    sidecars: dict[str, dict[str, Path]] = defaultdict(dict)
    skipped = (None, "features", "label" if source.options.has_label_table else None)
    for directory in (root.resolve(), root.resolve().parent):
        if _get_directory_content(directory.name) != "features":
            continue
        siblings = [path for path in directory.parent.glob("*/") if _get_directory_content(path.name) not in skipped]
        for path in filter(discovery.is_data_file, sorted(file for sibling in siblings for file in sibling.glob("*"))):
            content, bag_id = _classify_file(path, directory.parent)
            if content not in skipped:
                sidecars[bag_id].setdefault(content, path)
    return sidecars


def _get_preference(path: Path) -> tuple[int, bool]:
    """Sort by extension, and then `features_uni/` before `slide_features_titan/`."""
    is_feature_directory = re.match(_CONTENT_PATTERNS["features"], path.parent.name, re.IGNORECASE)
    return discovery.EXTENSIONS.index(split_extension(path)[1]), not is_feature_directory


def _collect_ids(tables: list[LabelTable]) -> set[str]:
    return {strip_id(text) for table in tables for column in table.id_candidates for text in table[column]}


def _drop_metadata_tables(files: list[Path], label_tables: list[LabelTable], source: Source) -> list[Path]:
    """Among arrays, a table is a bag only if a label table lists it."""
    tables = set(filter(is_table_file, files))
    if len(tables) in (0, len(files)) or len(tables) > max(len(files) / 2, discovery.MAX_METADATA_TABLES):
        return files
    table_ids = _collect_ids(label_tables)
    if dropped := {path for path in tables if split_extension(path)[0] not in table_ids}:
        names = format_values(sorted(path.name for path in dropped))
        report = source.notes.append if table_ids else source.warn
        report(f"Tables among the arrays are not read as bags: {names}. List any label table in dataset.labels.")
    return [path for path in files if path not in dropped]


def _check_duplicate_ids(duplicates: dict[str, list[Path]], label_tables: list[LabelTable], source: Source) -> None:
    for name, (first, second, *_) in duplicates.items():
        if _get_preference(first) != _get_preference(second):
            continue
        is_listed = strip_id(name) in _collect_ids(label_tables)
        alternatives = (
            " If the directories are classes instead, set dataset.label_column=folder; if they are patients, "
            "dataset.bag_column=folder."
        )
        raise source.make_error(
            f"{first} and {second} would both be the bag {name!r}. The directories seem to hold versions of the same "
            "bags, such as two magnifications or two encoders, and a bag has one feature matrix. Choose one "
            f"directory, as in dataset.path={first.parent}.{'' if is_listed else alternatives}"
        )
    if not duplicates:
        return
    first, second, *_ = next(iter(duplicates.values()))
    message = f"{len(duplicates)} bags have several files. One is read, such as {first} and not {second}."
    if all(path.parent.name in _CLAM_DIRECTORIES for paths in duplicates.values() for path in paths):
        source.notes.append(message)
    else:
        source.warn(f"{message} Choose with a pattern, such as 'dataset.path={second.parent}/*{second.suffix}'.")
