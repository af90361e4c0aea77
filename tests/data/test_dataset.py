"""The constructor of Dataset converts and validates its arguments."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from mil import DataError
from mil.data import Dataset, from_frame, load

BAGS = list(np.random.default_rng(0).random((6, 2, 3)))
ARGUMENTS = {"bags": BAGS, "labels": np.arange(6) % 2, "bag_ids": np.arange(6)}


def make_series(values, dtype=None):
    return pd.Series(values, index=[3, 0, 5, 1, 4, 2], dtype=dtype)


@pytest.mark.parametrize("convert", [list, tuple, make_series, pd.Categorical, pd.array, pd.DataFrame])
@pytest.mark.parametrize("labels", [[1, 1, 0, 0, 0, 1], ["yes", "yes", "no", "no", "no", "yes"]])
def test_vectors_are_converted_by_position(convert, labels):
    groups = list("aabbcc")
    data = Dataset(make_series(BAGS), convert(labels), convert(list(range(6))), groups=convert(groups))
    assert data.checksum() == Dataset(BAGS, np.array(labels), np.arange(6), groups=np.array(groups)).checksum()
    subset = data.take([5, 2])
    assert (subset.y.tolist(), subset.groups.tolist()) == ([1, 0], ["c", "b"])


def test_three_labels_are_three_classes_unless_one_is_positive():
    labels = [0, 1, 2] * 2
    assert Dataset(BAGS, labels, range(6)).y.tolist() == labels
    assert replace(Dataset(**ARGUMENTS), labels=labels).multiclass
    assert Dataset(BAGS, labels, range(6), positive_label=1).y.tolist() == [0, 1, 0] * 2


def test_ambiguous_pair_of_labels_requires_positive_label():
    with pytest.raises(DataError, match="positive_label='dog'"):
        Dataset(BAGS, ["cat", "dog"] * 3, range(6)).y  # noqa: B018


def test_dataframe_bags_are_aligned_by_column_name():
    frames = [pd.DataFrame(bag, columns=list("abc")) for bag in BAGS]
    data = Dataset(**ARGUMENTS | {"bags": [frames[0], *(frame[list("cab")] for frame in frames[1:])]})
    assert data.feature_names == list("abc") and np.array_equal(data.bags, BAGS)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": [0, 1, np.nan, 0, 1, 0]}, "missing value for bag 2"),
        ({"labels": [0, 1, -999, 0, 1, 0]}, "missing values .-999"),
        ({"labels": ["Yes", "no", "yes"] * 2}, "several spellings"),
        ({"labels": [0.2, 1.5, 3.1] * 2}, "outcome='continuous'"),
        ({"labels": make_series([0, 1, None, 0, 1, 0], "Int64")}, "missing value for bag 2"),
        ({"labels": ["yes", "no", "Pending"] * 2}, "Pending.*literal_labels"),
        ({"labels": [0, "yes"] * 3}, "mixes strings and numbers"),
        ({"labels": [0, 1]}, "each of the 6 bags"),
        ({"groups": [None, *"abcde"]}, "groups has a missing value"),
        ({"bags": [*BAGS[1:], np.ones((2, 4))]}, "bag 5 has 4 features"),
        ({"bags": [*BAGS[1:], np.ones(3)]}, "bag 5 has shape"),
        ({"feature_names": ["a"]}, "1 names"),
        ({"instance_labels": [[0, 1, 0]] * 6}, "a value for each instance"),
        ({"instance_labels": [[0, 2]] * 6}, "must be 0, 1"),
    ],
)
def test_invalid_argument_raises_error(changes, message):
    with pytest.raises(DataError, match=message):
        Dataset(**ARGUMENTS | changes)


def test_only_load_returns_a_benchmark():
    frame = pd.DataFrame({"bag": [1, 2], "label": [0, 1], "u": [0.3, 0.1]})
    assert load("musk1").benchmark and not from_frame(frame, name="musk1").benchmark
