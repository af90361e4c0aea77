"""A MATLAB cell array of bags, with labels and ids in further cells or in other variables."""

import re
from collections import Counter
from typing import Any

import numpy as np

from mil.data.dataset_builder import DatasetBuilder
from mil.data.options import ReadOptions
from mil.data.readers.matlab_values import convert_matrix, convert_variables, convert_vector, is_numeric, is_vector
from mil.data.source import Source
from mil.data.tables.names import normalize_name
from mil.exceptions import DataError
from mil.utils.formatting import format_values

_LABEL_NAME = re.compile(r"label|class|target|^y(tr|te|val|$)|(train|test|val)y$")
_ID_NAME = re.compile(r"(bag)?(id|name)s?")
_PART_NAME = re.compile(r"train|test|val")


def read_cell_array(name: str, cells: np.ndarray, other_variables: dict[str, Any], source: Source) -> DatasetBuilder:
    """Read one bag per row or column of `cells`: its matrix, then optionally its label and its instance labels."""
    is_transposed = _has_bag_per_column(cells, other_variables)
    cells = cells.T if is_transposed else cells

    def locate_cell(index: int, column: int) -> str:
        subscripts = f"{column},{index + 1}" if is_transposed else f"{index + 1},{column}"
        return f"{source.name}: {name}{{{subscripts}}} (bag {index + 1})"

    if cells.shape[1] > 3:
        raise source.make_error(
            f"{name} is a {cells.shape[0]} x {cells.shape[1]} cell array. Expected one row per bag: "
            "its matrix, then optionally its label and instance labels."
        )
    axis_name = "column" if is_transposed else "row"
    source.notes.append(f"Read as the MATLAB cell array {name}: one {axis_name} per bag, numbered from 1.")
    bags = [convert_matrix(locate_cell(index, 1), cell) for index, cell in enumerate(cells[:, 0])]
    if _has_instance_per_column(bags, source.options):
        bags = [bag.T for bag in bags]
        source.notes.append("The instances are the columns of the matrices.")
    for index, bag in enumerate(bags):
        if bag.shape[1] != bags[0].shape[1]:
            raise DataError(
                f"{locate_cell(index, 1)} has {bag.shape[1]} columns, but bag 1 has {bags[0].shape[1]}. All bags need "
                "the same features. If instances are columns, set dataset.transpose=true."
            )
    row_numbers = [np.arange(1, bag.shape[0] + 1) for bag in bags]
    builder = DatasetBuilder(bags, np.arange(1, len(bags) + 1), source_rows=row_numbers)
    if cells.shape[1] == 1 or source.options.label_variable:
        _assign_ids_and_labels(builder, name, other_variables, source)
        return builder

    labels = []
    for index, (cell, rows) in enumerate(zip(cells[:, 1], row_numbers, strict=True)):
        values = convert_vector(locate_cell(index, 2), cell)
        if len(values) not in (1, len(rows)):
            raise DataError(f"{locate_cell(index, 2)} has {len(values)} values; expected the bag label.")
        labels.append(get_bag_label(locate_cell(index, 2), values, rows))
    builder.labels = np.array(labels)

    if cells.shape[1] == 3 and all(map(is_numeric, cells[:, 2])):
        instance_labels = [
            convert_vector(locate_cell(index, 3), cell, bags[index].shape[0]) for index, cell in enumerate(cells[:, 2])
        ]
        if not any(np.isin(np.concatenate(instance_labels), pair).all() for pair in ((0, 1), (-1, 1))):
            raise source.make_error(f"column 3 of {name} must contain instance labels: 0 and 1, or -1 and 1.")
        builder.instance_labels = [(values == 1).astype(np.int64) for values in instance_labels]
        source.notes.append("Its third column contains the instance labels.")
    elif cells.shape[1] == 3:
        source.notes.append("Its third column is not numeric and is ignored.")
    return builder


def get_bag_label(location: str, labels: np.ndarray, row_numbers: np.ndarray) -> Any:
    """Return the label that all rows of a bag share."""
    index = int(np.argmax(labels != labels[0]))
    if index:
        raise DataError(
            f"{location} has labels that disagree: {labels[0]} in row {row_numbers[0]} and {labels[index]} in row "
            f"{row_numbers[index]}. Every row needs the label of its bag. If these are instance labels, save a cell "
            "array with one row (matrix, bag label, instance labels) per bag."
        )
    return labels[0]


def _has_bag_per_column(cells: np.ndarray, other_variables: dict[str, Any]) -> bool:
    """A single row of up to three cells is ambiguous: it can also be one bag with its labels."""
    row_count, column_count = cells.shape
    if row_count > 1 or column_count > 3:
        return row_count <= 3 < column_count
    has_several_matrices = any(is_numeric(cell) and min(cell.shape) > 1 for cell in cells[0, 1:])
    return column_count > 1 and (has_several_matrices or bool(_find_vectors(other_variables, column_count)))


def _has_instance_per_column(bags: list[Any], options: ReadOptions) -> bool:
    """Whether the bags have equal heights and varying widths. A few deviating widths are an error instead."""
    if options.transpose is not None:
        return options.transpose
    heights, widths = (Counter(bag.shape[axis] for bag in bags) for axis in (0, 1))
    if len(heights) > 1:
        return False
    expected = options.n_features
    if expected and expected in heights and set(widths) != {expected}:
        return len(widths) > 1 or expected + 1 not in widths  # one extra column can be the instance labels
    return len(bags) > 3 and 4 * max(widths.values()) < 3 * len(bags)


def _assign_ids_and_labels(builder: DatasetBuilder, name: str, variables: dict[str, Any], source: Source) -> None:
    options = source.options
    bag_count = len(builder.bags)
    vectors = _find_vectors(variables, bag_count)
    unique_keys = [key for key, values in vectors.items() if len(set(values)) == bag_count]
    if id_key := next((key for key in unique_keys if _ID_NAME.fullmatch(normalize_name(key))), None):
        builder.bag_ids = vectors.pop(id_key)
        source.notes.append(f"The bag ids are {id_key}.")
    if options.label_variable:
        if len(options.label_variable) != max(len(options.variable), 1):
            raise source.make_error("dataset.label_variable needs one name for each in dataset.variable.")
        keys = [options.label_variable[options.variable.index(name) if options.variable else 0]]
    else:
        keys = [key for key in vectors if _LABEL_NAME.search(normalize_name(key))]
        keys = keys or [key for key in vectors if key not in unique_keys]
        keys = [key for key in keys if _PART_NAME.findall(key.lower()) == _PART_NAME.findall(name.lower())] or keys
    if len(keys) == 1:
        builder.labels = convert_vector(f"{source.name}: {keys[0]}", variables.get(keys[0]), bag_count)
        source.notes.append(f"The labels of {name} are {keys[0]}.")
    elif options.require_labels and not options.has_label_table and variables:
        raise source.make_error(
            f"cannot determine which of {format_values(keys or variables)} holds one label for each of the "
            f"{bag_count:,} bags of {name}. Set dataset.label_variable=NAME, or pass a table as dataset.labels."
        )


def _find_vectors(variables: dict[str, Any], length: int) -> dict[str, np.ndarray]:
    vectors = convert_variables({name: value for name, value in variables.items() if is_vector(value)})
    return {name: values for name, values in vectors.items() if len(values) == length}
