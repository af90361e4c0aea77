"""Corrupted files raise `DataError` instead of giving other bags."""

import numpy as np
import pytest
from scipy.io import savemat

from mil.data import read
from mil.exceptions import DataError
from tests.data.file_samples import TEXT_FORMATTERS, make_random_frame, write_sample
from tests.data.tables.samples import BAG, X, Y

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("name", TEXT_FORMATTERS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_text_with_overwritten_block_is_rejected(name, encoding, tmp_path):
    intact, rng = TEXT_FORMATTERS[name](make_random_frame(1)).encode(encoding), np.random.default_rng(0)
    for trial in range(30):
        offset, size = rng.integers(8, len(intact) - 8), rng.integers(4, 200)
        block = [bytes(size), b"\xff" * size, rng.bytes(200)][trial % 3 if encoding == "utf-8" else 0]
        (tmp_path / name).write_bytes(intact[:offset] + block + intact[offset + len(block) :])
        with pytest.raises(DataError, match=r"line \d+: .*damaged"):
            read(tmp_path / name)


@pytest.mark.parametrize("name", ["book.xlsx", "arrays.npz", "table.parquet", "bags.mat"])
def test_corrupted_checksummed_file_gives_same_bags_or_data_error(name, tmp_path):
    frame, path = make_random_frame(1), tmp_path / name
    if name == "bags.mat":
        savemat(path, {"features": X, "bag_ids": BAG, "labels": Y[BAG]}, do_compression=True)
    elif name == "table.parquet":
        frame.to_parquet(path, write_page_checksum=True)
    else:
        write_sample(frame, path)
    intact, expected, rng, rejected_count = path.read_bytes(), read(path), np.random.default_rng(0), 0
    # The Parquet footer, which contains the column names, has no checksum.
    end = len(intact) - int.from_bytes(intact[-8:-4], "little") - 48 if name == "table.parquet" else len(intact)
    for trial in range(60):
        offset, size = rng.integers(8, end), rng.integers(1, 40)
        path.write_bytes(intact[:offset] + [bytes(size), rng.bytes(size), b""][trial % 3] + intact[offset + size :])
        try:
            data = read(path)
            assert (data.checksum(), data.feature_names) == (expected.checksum(), expected.feature_names)
        except DataError:
            rejected_count += 1
    assert rejected_count > 20
