import numpy as np
import pytest
from scipy import sparse

from mil.bags import as_bags, centring, subtract_bag_medians
from tests.on_disk import file_bags, stream_everything

SIZES = (1, 2, 7, 130, 64)
SUBSET = [3, 0, 3, 1, 2]


def make_bags(density=1.0):
    generator = np.random.default_rng(0)
    return [generator.normal(size, 50, (size, 9)) * (generator.random((size, 9)) < density) for size in SIZES]


def centre_with_numpy(bags):
    return [bag - np.median(bag, axis=0) for bag in bags]


def test_dense_bags_match_numpy():
    bags = make_bags()
    centred = subtract_bag_medians(as_bags(bags).take(SUBSET))
    np.testing.assert_array_equal(centred.X, np.vstack(centre_with_numpy(bags[index] for index in SUBSET)))


@pytest.mark.parametrize("density", [0.0, 0.1, 0.5, 0.9])
def test_sparse_bags_match_numpy_and_stay_sparse(density):
    bags = make_bags(density)
    original = as_bags([sparse.csr_array(bag) for bag in bags]).take(SUBSET)
    centred = subtract_bag_medians(original)
    np.testing.assert_array_equal(centred.X.toarray(), np.vstack(centre_with_numpy(bags[index] for index in SUBSET)))
    assert centred.X.nnz <= 2 * original.X.nnz


@pytest.mark.parametrize("max_values", [300, 2**24])
def test_streamed_bags_match_numpy_and_stay_streamed(max_values, tmp_path, monkeypatch):
    stream_everything(monkeypatch)
    monkeypatch.setattr(centring, "LARGE_VALUES", max_values)
    bags = make_bags()
    centred = subtract_bag_medians(as_bags(file_bags(tmp_path, bags, 1)).take(SUBSET))
    expected = centre_with_numpy(bags[index] for index in SUBSET)
    assert centred.streamed and centred.on_disk
    np.testing.assert_array_equal(np.vstack([block for _, block in centred.blocks(37)]), np.vstack(expected))
    np.testing.assert_array_equal(centred.take([4, 0]).detach().X, np.vstack([expected[4], expected[0]]))
    np.testing.assert_array_equal(centred.instances(2, [129, 3]), expected[2][[129, 3]])
