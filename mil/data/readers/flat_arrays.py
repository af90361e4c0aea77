"""The flat layout: all bags in a few named arrays, with the features and the bag and label of each row."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mil.data.options import COORDINATE_ROLES, Column, ReadOptions
from mil.data.readers.arrays import FEATURE_KEYS, Arrays, find_key, load_array
from mil.data.readers.padding import NamedArray, find_instance_rows
from mil.data.source import Source
from mil.data.tables.cells import format_cells
from mil.data.tables.table import Table
from mil.utils.formatting import format_values

COORDINATE_KEYS = ("coords", "coordinates", "coord", "xy", "positions", "locations")
SIZE_KEYS = ("bagsizes", "sizes", "lengths", "baglengths", "length", "lens", "ninstances")
ROLE_KEYS = {
    "bag": ("bagids", "bagid", "bag", "bags", "ids"),
    "label": ("baglabels", "baglabel", "labels", "label", "y"),
    "instance_label": ("instancelabels", "instancelabel"),
    "instance_id": ("instanceids", "instanceid"),
    "group": ("groups", "group", "groupids"),
}
_MASK_KEYS = ("mask", "masks", "valid", "attentionmask", "paddingmask", "padmask")
_PART_PATTERNS = {
    "train": "train(?:ing)?|(?<=[xy_])tr$",
    "validation": "val(?:id(?:ation)?)?|dev",
    "test": "test(?:ing)?|(?<=[xy_])te$",
}
_FEATURE_COPIES = 3  # as float64: converted, concatenated, and sorted by bag


def has_flat_layout(arrays: Arrays, options: ReadOptions) -> bool:
    """Whether the arrays have this layout, as opposed to describing one bag, or one bag each."""
    bag_keys = (*SIZE_KEYS, *ROLE_KEYS["bag"], *ROLE_KEYS["label"])
    name = find_key(arrays, options.variable or FEATURE_KEYS)
    if name is None:
        return bool(find_key(arrays, bag_keys) or _group_by_part(arrays, options))
    if arrays[name].ndim == 3 and len(arrays[name]) > 1:
        return True
    others = [key for key, values in arrays.items() if key != name and values.size > 1]
    return bool(find_key(others, (*bag_keys, options.columns.get("bag", "bag"))))


def read_flat_arrays(arrays: Arrays, source: Source) -> Table:
    """Return a table of the features and the other arrays, each expanded to one value per instance.

    Arrays with names such as `X_train` and `X_test` are concatenated, and the table gets a split column.
    """
    parts = {
        part: _read_part(dict(values), replace(source, name=f"{source.name}, {part} part"))
        for part, values in _group_by_part(arrays, source.options).items()
    }
    return _concatenate_parts(parts, source) if parts else _read_part(dict(arrays), source)


def _group_by_part(arrays: Arrays, options: ReadOptions) -> dict[str, Arrays]:
    """Group arrays such as `X_train`, `train_labels` and `test/X` by part. Return {} unless they form a split."""
    feature_keys = options.variable or FEATURE_KEYS
    parts: dict[str, Arrays] = defaultdict(dict)
    for part, pattern in _PART_PATTERNS.items():
        for name, values in arrays.items():
            if match := re.fullmatch(rf"(?:{pattern})[\W_]*(.+)|(.+?)[\W_]*(?:{pattern})", name, re.IGNORECASE):
                parts[part][match[1] or match[2]] = values
    parts = {part: values for part, values in parts.items() if find_key(values, feature_keys)}
    if find_key(arrays, feature_keys) or "train" not in parts or len(parts) < 2:
        return {}
    assigned = {id(values) for part in parts.values() for values in part.values()}
    shared = {name: values for name, values in arrays.items() if id(values) not in assigned}
    return {part: shared | values for part, values in parts.items()}


def _concatenate_parts(parts: dict[str, Table], source: Source) -> Table:
    train = parts["train"]
    features = {name: list(map(part.get_name, range(min(part.roles.values())))) for name, part in parts.items()}
    # Ids that restart in every part are local to it. Other ids are global, so a bag in two parts is an error.
    id_sets = sorted((set(part.get_texts(part.roles["bag"])) for part in parts.values()), key=len)
    has_local_ids = all(ids <= id_sets[-1] and min(ids) == min(id_sets[-1]) for ids in id_sets)
    for name, part in parts.items():
        if features[name] != features["train"]:
            raise source.make_error(
                f"the {len(features[name])} features of the {name} part differ from the "
                f"{len(features['train'])} of the train part."
            )
        if roles := part.roles.keys() ^ train.roles.keys():
            raise source.make_error(f"only one of the train and {name} parts has an array for: {format_values(roles)}.")
        if has_local_ids:
            part.frame["bag"] = f"{name} " + part.get_texts(part.roles["bag"])
        part.frame["part"] = name
    frame = pd.concat([part.frame for part in parts.values()], ignore_index=True)[train.frame.columns]
    frame.index += 1
    names = [*(train.names or ()), "split"]
    excluded = [*train.excluded_columns, train.width - 1]
    return Table(frame, names, {"split": train.width - 1} | train.roles, excluded, match_names=False, typed=True)


def _read_part(arrays: Arrays, source: Source) -> Table:
    """Consume the arrays of a file or of one part. The frame labels each role column by its role."""
    inventory = f"It contains {format_values(arrays) or 'no arrays'}."
    feature_key, matrix = _pop_features(arrays, inventory, source)
    is_instance, bag_indices = _split_into_bags(matrix, arrays, source)
    matrix = matrix.reshape(len(is_instance), -1)
    frame = pd.DataFrame(matrix if is_instance.all() else matrix[is_instance], np.flatnonzero(is_instance) + 1)
    role_arrays = _pop_role_arrays(arrays, len(is_instance), inventory, source)
    is_bag_order_known = True
    if bag_indices is not None:
        role_arrays.setdefault("bag", ("bag number", bag_indices + 1))
    elif "bag" not in role_arrays:
        raise source.make_error(f"needs bag_ids, with one value per row of {feature_key}, or bag_sizes. {inventory}")
    else:
        name, ids = role_arrays["bag"][0], role_arrays["bag"][1].ravel()
        if ids.size != len(frame):
            raise source.make_error(f"{name} has {ids.size} values for {len(frame)} rows of {feature_key}.")
        bag_indices = pd.factorize(format_cells(ids))[0]
        is_bag_order_known = ids.dtype.kind not in "iuf" or np.array_equal(np.unique(ids)[bag_indices], ids)
    bag_count = bag_indices.max() + 1
    stored_names = _pop_array(arrays, ("featurenames", "columns"), source)
    header = format_cells(stored_names[1].ravel()).tolist() if stored_names else [""] * frame.shape[1]
    if len(header) != frame.shape[1]:
        raise source.make_error(f"has {len(header)} feature names for {frame.shape[1]} columns of {feature_key}.")

    columns = dict(role_arrays)
    for name, values in list(arrays.items()):
        if values.ndim == 1 and (values.size == len(frame) or (is_bag_order_known and values.size == bag_count)):
            columns[f"array {name}"] = name, load_array(arrays.pop(name), source)
    if arrays:
        source.notes.append(f"Arrays not used: {format_values(arrays)}.")
    for key, (name, stored) in columns.items():
        values = stored.ravel()
        if len(values) == len(is_instance):
            values = values[is_instance]
        elif len(values) != len(frame):
            if len(values) != bag_count or key.startswith("instance") or key in COORDINATE_ROLES:
                raise source.make_error(f"{name} has {len(values)} values for {len(frame)} rows in {bag_count} bags.")
            if not is_bag_order_known:
                raise source.make_error(
                    f"{name} has one value per bag, but the bag ids are not ascending, so its order is unclear. "
                    "Save one value per instance."
                )
            values = values[bag_indices]
        frame[key] = pd.Series(list(values), frame.index, dtype=object)
        header.append(name)
    roles = {role: index for index, role in enumerate(role_arrays, matrix.shape[1])}
    return Table(frame, header, roles, range(matrix.shape[1] + len(roles), len(header)), match_names=False, typed=True)


def _pop_array(arrays: Arrays, aliases: Sequence[Column], source: Source) -> NamedArray | None:
    name = find_key(arrays, aliases)
    return None if name is None else (name, load_array(arrays.pop(name), source))


def _pop_features(arrays: Arrays, inventory: str, source: Source) -> NamedArray:
    options = source.options
    name = find_key(arrays, options.variable or FEATURE_KEYS)
    stored = np.empty(0) if name is None else arrays.pop(name)
    if name is None or stored.ndim not in (2, 3) or stored.dtype.kind not in "biuf" or not stored.size:
        raise source.make_error(
            f"needs X, a numeric array with one row per instance. {inventory} Name it with dataset.variable."
        )
    source.check_memory(stored.nbytes + _FEATURE_COPIES * 8 * stored.size)
    matrix = load_array(stored, source)
    id_key = find_key(arrays, [options.columns["bag"]] if "bag" in options.columns else ROLE_KEYS["bag"])
    has_id_per_column = id_key and matrix.ndim == 2 and len(matrix) != arrays[id_key].size == matrix.shape[1]
    if (has_id_per_column and not find_key(arrays, SIZE_KEYS)) if options.transpose is None else options.transpose:
        source.notes.append(f"The instances are the columns of {name}.")
        return name, matrix.swapaxes(-1, -2)
    return name, matrix


def _split_into_bags(matrix: np.ndarray, arrays: Arrays, source: Source) -> tuple[np.ndarray, np.ndarray | None]:
    """Return which stored rows are not padding, and their bag indices if a third axis or bag sizes define them."""
    sizes = _pop_array(arrays, SIZE_KEYS, source)
    if matrix.ndim == 3:
        is_instance = find_instance_rows(matrix, sizes, _pop_array(arrays, _MASK_KEYS, source), source)
        return is_instance.ravel(), is_instance.nonzero()[0]
    is_instance = np.ones(len(matrix), dtype=bool)
    if not sizes:
        return is_instance, None
    counts = sizes[1].ravel()
    if counts.dtype.kind not in "iu" or sum(counts.tolist()) != len(matrix) or counts.min() < 1:
        raise source.make_error(f"bag_sizes must be positive integers that add up to the {len(matrix)} instances.")
    return is_instance, np.repeat(np.arange(len(counts)), counts.astype(np.int64))


def _pop_role_arrays(arrays: Arrays, row_count: int, inventory: str, source: Source) -> dict[str, NamedArray]:
    options = source.options
    aliases: dict[str, Sequence[Column]] = dict(ROLE_KEYS)
    aliases |= {role: [name] for role, name in options.columns.items() if role not in COORDINATE_ROLES}
    aliases["label"] = options.label_variable[:1] or aliases["label"]
    role_arrays = {role: array for role, names in aliases.items() if (array := _pop_array(arrays, names, source))}
    if "label" in role_arrays:
        name, labels = role_arrays["label"]
        is_matrix = labels.ndim == 2 and labels.shape[1] > 1 and labels.size != row_count
        if is_matrix and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():  # one-hot
            role_arrays["label"] = name, labels.argmax(axis=1)
    elif options.label_variable:
        raise source.make_error(f"has no array {options.label_variable[0]!r} for dataset.label_variable. {inventory}")
    coordinates = _pop_array(arrays, COORDINATE_KEYS, source)
    if coordinates and "x" not in options.columns:
        name, values = coordinates
        if values.shape[-1:] != (2,):
            raise source.make_error(f"{name} has the shape {values.shape}; expected x and y per instance.")
        role_arrays |= {axis: (f"{name} {axis}", values[..., index]) for index, axis in enumerate(COORDINATE_ROLES)}
    return role_arrays
