"""Padded arrays of shape (bag, instance, feature)."""

import numpy as np
import pytest

from mil.data import read
from mil.exceptions import DataError, DataWarning
from tests.data.tables.samples import BAG, BAG_COUNT, BAG_SIZE, X, Y

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("fill", [0, -1, np.nan])
@pytest.mark.parametrize("pad_left", [False, True])
def test_padding_rows_are_removed(fill, pad_left, tmp_path):
    lengths = 1 + np.arange(BAG_COUNT) % BAG_SIZE
    mask = (np.arange(BAG_SIZE) < lengths[:, None])[:, :: -1 if pad_left else 1]
    padded = np.where(mask[..., None], X.reshape(BAG_COUNT, BAG_SIZE, 2), fill)
    ids, path = np.arange(len(BAG)).reshape(mask.shape), tmp_path / "a.npz"
    for arrays in ({"lengths": lengths}, {"mask": mask}, {"mask": ~mask}, {"padding_mask": 1 - mask}, {}):
        np.savez(path, X=padded, y=Y, instance_ids=ids, **arrays)
        if arrays:
            data = read(path)
        else:
            with pytest.warns(DataWarning, match="padding"):
                data = read(path)
        assert [len(bag) for bag in data.bags] == lengths.tolist()
        np.testing.assert_array_equal(np.vstack(data.bags), X[mask.ravel()])
        np.testing.assert_array_equal(np.concatenate(data.instance_ids), ids[mask])
    for arrays in ({"lengths": lengths + 1}, {"mask": mask[:, 1:]}, {"lengths": lengths[::-1], "mask": mask}):
        np.savez(path, X=padded, y=Y, **arrays)
        with pytest.raises(DataError, match=list(arrays)[-1]):
            read(path)
