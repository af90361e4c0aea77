"""Coordinates, splits, multiclass labels and missing values in `from_frame`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from mil.data import from_frame
from mil.exceptions import DataError


def make_frame(labels=(0, 1, 0, 1, 0, 1), **columns):
    table = pd.DataFrame({"bag": np.repeat(np.arange(len(labels)), 2), "label": np.repeat(labels, 2)})
    table[["u", "v"]] = np.random.default_rng(0).normal(size=(len(table), 2))
    return table.assign(**{name: np.repeat(values, len(table) // len(values)) for name, values in columns.items()})


def test_coordinate_columns_are_separated_only_when_named():
    table = make_frame(x=np.arange(12)[::-1] / 2, y=np.arange(12) % 5 / 4)
    data = from_frame(table, coordinate_columns=["x", "y"])
    assert data.feature_names == ["u", "v"]
    assert data.coords[1].tolist() == [[4.5, 0.5], [4.0, 0.75]]
    assert data.checksum() != replace(data, coords=None).checksum() == from_frame(make_frame()).checksum()
    assert from_frame(table).coords is None
    with pytest.raises(DataError, match="takes two columns"):
        from_frame(table, coordinate_columns=["x"])
    with pytest.raises(DataError, match="an x and a y for each instance"):
        replace(data, coords=data.coords[1:])


@pytest.mark.parametrize(
    ("texts", "expected"),
    [(["Training", "val", "TEST "], ["train", "validation", "test"]), (["fold 1", "2.0", "03"], [1, 2, 3])],
)
def test_split_spellings_are_normalized(texts, expected):
    data = from_frame(make_frame(part=texts), split_column="part")
    assert data.split.tolist() == np.repeat(expected, 2).tolist()
    assert data.checksum() != replace(data, split=None).checksum() == from_frame(make_frame()).checksum()


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (["train", "test"] * 6, "row 2, .* bag '0' has the split 'test' here and 'train' in row 1"),
        (["train", "extra"], "row 7, .* the split is 'extra'"),
        (["train", "1"], "the split is '1'"),
    ],
)
def test_invalid_split_error_names_row(parts, message):
    with pytest.raises(DataError, match=message):
        from_frame(make_frame(part=parts), split_column="part")


def test_multiclass_labels_are_encoded_in_sorted_order():
    data = from_frame(make_frame(list("cabbac")))
    assert (data.y.tolist(), data.classes, data.positive_label) == ([2, 0, 1, 1, 0, 2], ["a", "b", "c"], None)
    assert any(note.startswith("3 classes") for note in data.notes)
    assert from_frame(make_frame(list("cabbac")), positive_label="b").classes == ["not b", "b"]
    assert from_frame(make_frame(list("abbaab")), positive_label="a").classes == ["b", "a"]


@pytest.mark.parametrize("labels", [[0.5, 1.25, 3.0, 0.5], np.arange(40, 70) // 2])
def test_continuous_labels_are_rejected_as_classes(labels):
    with pytest.raises(DataError, match="label_threshold"):
        from_frame(make_frame(labels))


def test_missing_values_are_counted_or_imputed():
    table = make_frame()
    table.loc[[2, 5], "v"] = table.loc[7, "u"] = np.nan
    with pytest.raises(DataError, match=r"row 3, .* 2 in column 4 \(v\), 1 in column 3 \(u\)\. .*dataset.impute"):
        from_frame(table)
    data = from_frame(table, impute="median")
    np.testing.assert_array_equal(np.vstack(data.bags), table[["u", "v"]])
    assert data.impute == "median"
    assert data.checksum() != from_frame(table, impute="mean").checksum()
    with pytest.raises(DataError, match="'inf' is not a finite number"):
        from_frame(table.fillna(np.inf), impute="mean")
