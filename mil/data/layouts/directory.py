"""Read bags that are stored separately, such as the files of a directory. Large ones stay on disk."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mil.bags import FileBag, is_large
from mil.bags.storage import LARGE_VALUES
from mil.data.dataset_builder import BagColumn, DatasetBuilder
from mil.data.layouts.bag_file import BagContents, convert_bag, read_bag, read_range_header_width, release_features
from mil.data.layouts.bag_paths import BagPaths
from mil.data.layouts.collation import collate_bags, make_missing_role_error
from mil.data.layouts.joining import JoinResult
from mil.data.options import BAG_ROLES, get_role_kind
from mil.data.readers.arrays import Arrays
from mil.data.source import InapplicableOptionError, Source
from mil.data.tables.cells import parse_column
from mil.data.tables.splits import parse_part
from mil.data.tables.table import format_ids
from mil.exceptions import DataError
from mil.utils.formatting import format_values
from mil.utils.labels import normalize_label

_MAX_ERRORS = 10
_SHORT_ARRAY = 2**16  # Reading this many values at once is faster than opening their file again.


@dataclass
class SeparateBags:
    """Bags that are not read yet: by id, the `files` of each, or its `arrays` within one file."""

    name: str
    files: Mapping[str, BagPaths]
    arrays: Mapping[str, Arrays]

    @property
    def id_texts(self) -> np.ndarray:
        return np.array([*self.files, *self.arrays], dtype=object)

    def parse_directories(self, ids: np.ndarray) -> dict[str, np.ndarray]:
        """Return `split` from directories such as train and test, and `folder` from the other distinct directories."""
        parents = [self.files[bag_id].features.parent.parts if self.files else () for bag_id in ids]
        shared = set.intersection(*map(set, parents))
        distinct = [[name for name in names if name not in shared] for names in parents]
        columns = {
            "split": [next(filter(parse_part, names), "") for names in distinct],
            "folder": ["/".join(name for name in names if not parse_part(name)) for names in distinct],
        }
        return {name: np.array(values, dtype=object) for name, values in columns.items() if all(values)}

    def get_group_column(self, source: Source) -> BagColumn | None:
        """Return each bag's directory if `folder` is the `bag_column` or the `group_column`."""
        directories = self.parse_directories(self.id_texts).get("folder")
        if directories is None or "folder" not in source.options.get_columns("bag", "group").values():
            return None
        return BagColumn.from_values(directories, self.id_texts, "folder", source)


def read_separate_bags(bags: SeparateBags, joined: JoinResult, source: Source) -> DatasetBuilder:
    """Read the bags that the join keeps. The files of the others are not opened."""
    ids = joined.ids[joined.indices]
    roles = {"parent" if role == "bag" else role: column for role, column in source.options.columns.items()}
    roles = {role: column for role, column in roles.items() if role not in joined.role_columns}
    directories = bags.parse_directories(ids)
    directory_roles = {role: roles.pop(role) for role in list(roles) if roles[role] in directories}
    source = source.with_options(columns=roles)
    if bags.files:
        locations = {bag_id: str(bags.files[bag_id].features) for bag_id in ids}
        read = _make_file_reader(bags.name, {bag_id: bags.files[bag_id] for bag_id in ids}, source)
    else:
        locations = {bag_id: f"{source.name}, {bag_id}" if len(bags.arrays) > 1 else source.name for bag_id in ids}
        read = lambda bag_id, child: convert_bag(bags.arrays[bag_id], child)  # noqa: E731
    contents, errors = _read_all(locations, read, source)
    if errors:
        _report_errors(errors, len(contents), source)
    builder = collate_bags(contents, locations, bags.name, source)
    builder.unreadable = {bag_id: str(error) for bag_id, error in errors.items()}
    _add_directory_columns(builder, bags.parse_directories(builder.id_texts), directory_roles, source)
    return builder


def _make_file_reader(name: str, files: dict[str, BagPaths], source: Source) -> Callable[[str, Source], BagContents]:
    """The reader loads bags until their total size is large, and from then on keeps all of them on disk."""
    paths = [bag_paths.features for bag_paths in files.values()]
    counts = format_values(f"{count:,} {suffix}" for suffix, count in Counter(path.suffix for path in paths).items())
    source.notes.insert(0, f"Read {name} as one file per bag: {counts}.")
    examples = {content: path for bag_paths in reversed(files.values()) for content, path in bag_paths.sidecars.items()}
    source.notes += [f"Joined by name: {content}, from files such as {path}." for content, path in examples.items()]
    has_range_header = source.options.header is None and len(paths) > 1 and all(map(read_range_header_width, paths))
    loaded = []
    value_count = 0

    def read(bag_id: str, child: Source) -> BagContents:
        nonlocal value_count
        bag = read_bag(files[bag_id], child, has_range_header, max(LARGE_VALUES - value_count, _SHORT_ARRAY))
        value_count += bag.matrix.shape[0] * bag.matrix.shape[1]
        loaded.append((bag, files[bag_id].features, child.options))
        while loaded and is_large(value_count, 1):
            release_features(*loaded.pop(), has_range_header)
        return bag

    return read


def _read_all(
    locations: dict[str, str], read: Callable[[str, Source], BagContents], source: Source
) -> tuple[dict[str, BagContents], dict[str, DataError]]:
    """Continue after an error, so that one message names several files. A repeated note is kept once."""
    options = source.options
    report_progress = options.progress or (lambda done, total: None)
    bags: dict[str, BagContents] = {}
    errors: dict[str, DataError] = {}
    seen_notes: set[str] = set()
    for index, (bag_id, location) in enumerate(locations.items()):
        if len(errors) == _MAX_ERRORS and not options.skip_unreadable:
            break
        report_progress(index, len(locations))
        child = source.create_child(location)
        try:
            bag = read(bag_id, child)
            if options.skip_unreadable:
                _check_values(bag, child)
        except DataError as error:
            if isinstance(error, InapplicableOptionError) or "pip install" in str(error):
                raise
            errors[bag_id] = error
            continue
        bags[bag_id] = bag
        child.notes = [note for note in child.notes if note not in seen_notes and (note in child.warnings or not index)]
        seen_notes.update(child.notes)
        source.merge_notes(child)
        if len(bags) == 1 and bag.feature_names and options.feature_names is None:
            # A few rows are too little to infer column roles consistently, so the first file decides.
            source = source.with_options(feature_names=bag.feature_names)
    report_progress(len(locations), len(locations))
    return bags, errors


def _check_values(bag: BagContents, source: Source) -> None:
    """Read all values, since a file can be skipped only before its first use."""
    allow_nan = source.options.impute is not None or bool(source.options.ignore_columns)
    if isinstance(bag.matrix, FileBag):
        for _ in bag.matrix.iterate_chunks(allow_nan):
            pass
    elif isinstance(bag.matrix, np.ndarray) and (np.isinf(bag.matrix) if allow_nan else ~np.isfinite(bag.matrix)).any():
        raise source.make_error("holds values that are missing or infinite.")


def _report_errors(by_id: dict[str, DataError], read_count: int, source: Source) -> None:
    errors = list(by_id.values())
    details = "\n".join(map(str, errors[:_MAX_ERRORS]))
    advice = " To skip such files, set dataset.skip_unreadable=true." if read_count else ""
    if source.options.skip_unreadable and read_count:
        source.warn(f"Left out, since they cannot be read ({len(errors):,}): {format_ids(by_id)}.\n{details}")
    elif len(errors) == 1:
        raise DataError(f"{errors[0]}{advice}") from errors[0]
    else:
        count = f"at least {len(errors)}" if len(errors) == _MAX_ERRORS else len(errors)
        raise source.make_error(f"{count} bags cannot be read.{advice}\n{details}") from errors[0]


def _add_directory_columns(
    builder: DatasetBuilder, columns: dict[str, np.ndarray], roles: dict[str, Any], source: Source
) -> None:
    """Assign the user's `roles` to the directory columns. Without other labels, `folder` is the label."""
    options = source.options
    has_labels = options.has_label_table or options.outcome or builder.instance_label_texts is not None
    is_unassigned = "folder" in columns.keys() - roles.values() and "label" not in (*builder.role_columns, *roles)
    # At prediction, directories are labels only if one is named after the model's positive label.
    names_positive_label = normalize_label(options.positive_label) in map(normalize_label, columns.get("folder", ()))
    if is_unassigned and not has_labels and (options.require_labels or names_positive_label):
        roles = roles | {"label": "folder"}
        source.notes.append("The directory names are the labels.")
    for role, name in roles.items():
        if get_role_kind(role) not in BAG_ROLES or name not in columns:
            raise make_missing_role_error(role, name, source)
        builder.role_columns[role] = BagColumn.from_values(columns[name], builder.id_texts, name, source)
    for name in sorted(columns.keys() - roles.values()):
        builder.bag_columns[name] = parse_column(columns[name])
        if name == "split" and options.require_labels and not options.split_file:
            source.notes.append("To evaluate on the split of the directories, set dataset.split_column=split.")
