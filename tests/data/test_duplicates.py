"""Duplicate bags share a fold."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from mil import DataWarning
from mil.data import Dataset, from_frame
from mil.data.duplicates import group_duplicate_bags

BAGS = np.random.default_rng(0).normal(size=(12, 3, 2))
BAGS[7] = BAGS[2, ::-1]
BAGS[9] = BAGS[6]
Y = np.arange(12) % 2


def test_read_groups_duplicates_unless_disabled():
    frame = pd.DataFrame(np.vstack(BAGS), columns=["u", "v"]).assign(bag=np.arange(36) // 3, label=Y.repeat(3))
    with pytest.warns(DataWarning, match="2 = 7, 6 = 9.*group_duplicates=false"):
        assert from_frame(frame).groups.tolist() == [0, 1, 2, 3, 4, 5, 6, 2, 8, 6, 10, 11]
    for options in ({"group_duplicates": False}, {"group_column": False}):
        assert group_duplicate_bags(from_frame(frame, **options)).groups is None
    frame.loc[[21, 27], "v"] += 1e-6
    assert from_frame(frame).groups is None


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_groups_are_merged_transitively(convert):
    data = Dataset(list(map(convert, BAGS)), Y, range(12), groups=np.arange(12) // 2)
    grouped = group_duplicate_bags(data)
    assert grouped.groups.tolist() == [0, 0, 1, 1, 2, 2, 1, 1, 1, 1, 5, 5]
    assert grouped.merged_groups == {3: 1, 4: 1}
    assert group_duplicate_bags(grouped) is grouped
    assert not group_duplicate_bags(replace(data, benchmark=True)).notes


def test_small_integer_bags_are_not_duplicates():
    assert group_duplicate_bags(Dataset([[[1, 0]]] * 12, Y, range(12))).groups is None


def test_copy_of_test_bag_is_excluded_from_training():
    split = group_duplicate_bags(Dataset(BAGS, Y, range(12), split=["train"] * 8 + ["test"] * 4)).split
    assert split.tolist() == ["train"] * 6 + ["", "train"] + ["test"] * 4
    folds = np.arange(12) // 4
    split = group_duplicate_bags(Dataset(BAGS, Y, range(12), split=folds)).split
    assert (split == "test").argmax(axis=1).tolist() == folds.tolist()
    assert np.argwhere(split == "").tolist() == [[2, 1], [6, 2], [7, 0], [9, 1]]


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_float32_copy_is_duplicate(convert):
    bags = [BAGS[0], BAGS[1], BAGS[0, ::-1].astype(np.float32), 1e-60 * BAGS[2], 1e-60 * BAGS[3]]
    assert group_duplicate_bags(Dataset(list(map(convert, bags)), Y[:5], range(5))).groups.tolist() == [0, 1, 0, 3, 4]
