"""Feature values that are no measurements: missing or infinite values, and rows of padding."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import comb

from mil.bags import Bags, get_bag_sizes, to_dense
from mil.data.checks.ranges import FeatureRanges
from mil.data.dataset import SLIDE, Dataset
from mil.data.dataset_builder import DatasetBuilder
from mil.data.readers.padding import is_padding
from mil.data.source import Source
from mil.data.tables.numeric import report_missing_values

_MAX_P_VALUE = 0.01


def check_finite(data: Dataset, ranges: FeatureRanges, builder: DatasetBuilder, source: Source) -> None:
    """Raise an error for an infinite value, and for a missing value unless `impute` is set."""
    is_infinite = np.isinf(ranges.low) | np.isinf(ranges.high)
    is_reported = any(note.startswith("Missing values") for note in source.notes)  # by the table reader
    if not is_infinite.any() and (is_reported or not ranges.has_missing.any()):
        return
    mask, is_invalid = (is_infinite, np.isinf) if is_infinite.any() else (ranges.has_missing, np.isnan)
    bag, column = np.argwhere(mask)[0].tolist()
    values = to_dense(data.bags[bag][:, [ranges.features[column]]]).ravel()
    instance = int(is_invalid(values).argmax())
    slides = data.instance_columns.get(SLIDE)
    name = str(data.bag_ids[bag] if slides is None else slides[bag][instance])
    file = replace(source, name=builder.bag_locations.get(name, source.name), unit="row")
    row = instance + 1 if data.source_rows is None else data.source_rows[bag][instance]
    titles = np.array(data.feature_names or [f"column {number}" for number in builder.feature_numbers])[ranges.features]
    if is_infinite.any():
        message = f"{values[instance]} is not a finite number. Correct it, or remove the row."
        raise file.make_error(message, row, titles[column])
    counts = +Counter(dict(zip(titles, map(int, ranges.missing_counts), strict=True)))
    report_missing_values(counts, "NaN", row, titles[column], file)


def remove_padding(builder: DatasetBuilder, bags: Any, source: Source) -> DatasetBuilder | None:
    """Return the builder without padding rows, or None if it has none. `bags` are its opened bags."""
    size, *other_sizes = np.unique(get_bag_sizes(bags)).tolist()
    if other_sizes or builder.bags[0].shape[1] < 2 or source.options.keep_padding:
        return None
    ends = np.array([0, size - 1])
    end_rows = (bags.instances(k, ends) if isinstance(bags, Bags) else bags[k][ends] for k in range(len(bags)))
    if sum((_count_nonzero(rows) == 0).any() for rows in end_rows) < 2:
        return None
    counts = np.array([_count_nonzero(bag) for bag in bags])
    is_zero = counts == 0
    # Count data has zero rows too, and a few of them can be at the ends by chance.
    has_other_zeros = (counts[~is_zero] < builder.bags[0].shape[1]).any()
    p_value = 2 * np.prod(1 / comb(size, is_zero.sum(axis=1)))
    if not is_padding(is_zero) or (has_other_zeros and p_value > _MAX_P_VALUE):
        return None
    finding = f"All bags have {size} rows, and {is_zero.sum():,} rows at their ends hold only zeros"
    undo = "If they are instances, set dataset.keep_padding=true."
    if isinstance(bags, Bags):
        raise source.make_error(f"{finding}. If they are padding, remove them from the files. {undo}")
    source.warn(f"{finding}. They are removed as padding. {undo}")

    def select_rows(arrays: Any) -> list[Any]:
        return [array[np.flatnonzero(~mask)] for array, mask in zip(arrays, is_zero, strict=True)]

    return replace(builder, bags=select_rows(bags), **builder.map_instance_arrays(select_rows))


def _count_nonzero(matrix: Any) -> np.ndarray:
    return np.asarray((matrix != 0).sum(axis=1)).ravel()
