"""Rows that are read directly from the bytes of an HDF5 file, compared with h5py."""

import pickle

import numpy as np
import pytest

from mil.data.readers.arrays import ReadBudget
from mil.data.readers.hdf5 import load_hdf5
from mil.data.readers.hdf5_rows import Hdf5MatrixOpener
from mil.data.source import Source

h5py = pytest.importorskip("h5py")

ROW_COUNT, WIDTH = 41, 6
VALUES = np.random.default_rng(0).normal(size=(ROW_COUNT, WIDTH)) * 50


def write_and_compare(path, libver, userblock_size=0, written_rows=ROW_COUNT, **layout):
    """Assert that the opener returns h5py's values, and return whether it read them directly."""
    with h5py.File(path, "w", libver=libver, userblock_size=userblock_size) as file:
        features = file.create_dataset("features", VALUES.shape, fillvalue=9, **layout)
        for start in reversed(range(0, written_rows, 16)):  # out of order, and interleaved with other data
            rows = slice(start, min(start + 16, written_rows))
            features[rows] = VALUES[rows]
            file[f"coords_{start}"] = np.arange(99)
            file.flush()
    with h5py.File(path) as file:
        expected = file["features"][:]
    opener = Hdf5MatrixOpener(load_hdf5(path, ReadBudget(Source(str(path)), 0))["features"])
    for _ in range(2):
        with opener(path) as matrix:
            is_direct = not isinstance(matrix, h5py.Dataset)
            for rows in (slice(0, ROW_COUNT), slice(10, 35), np.array([0, 1, 2, 15, 16, 30, 40])):
                np.testing.assert_array_equal(matrix[rows], expected[rows], err_msg=f"{libver} {layout}")
        opener = pickle.loads(pickle.dumps(opener))
    return is_direct


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ({}, True),
        ({"written_rows": 0}, False),
        ({"chunks": (1, 6)}, True),
        ({"chunks": (7, 6), "dtype": "f2"}, True),
        ({"chunks": (500, 6), "dtype": ">f8"}, True),
        ({"chunks": (7, 4)}, False),
        ({"chunks": (7, 6), "compression": "gzip"}, False),
        ({"chunks": (7, 6), "shuffle": True}, False),
        ({"chunks": (1, 6), "written_rows": 36}, False),
        ({"chunks": (1, 6), "userblock_size": 512}, False),
        ({"chunks": (1, 6), "maxshape": (ROW_COUNT, None)}, False),
    ],
)
@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_direct_read_is_used_only_for_raw_rows(tmp_path, layout, expected, libver):
    defaults = {"dtype": "f4", "maxshape": (None, WIDTH) if "chunks" in layout else None}
    assert write_and_compare(tmp_path / "slide.h5", libver, **defaults | layout) == expected


def test_rows_equal_h5py_for_random_layouts(tmp_path):
    rng = np.random.default_rng(0)

    def choose(*options):
        return options[rng.integers(len(options))]

    direct_count = 0
    for _ in range(200):
        # With libver, these select each chunk index: B-tree 1 or 2, single, implicit, fixed or extensible array.
        maxshape = choose(ROW_COUNT, 90, None), choose(WIDTH, WIDTH, 12, None)
        chunks = choose(1, 1, 7, ROW_COUNT), choose(WIDTH, WIDTH, WIDTH, 4, maxshape[1] or 8)
        filters = choose(*[{}] * 9, {"compression": "gzip"}, {"shuffle": True}, {"fletcher32": True})
        properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        properties.set_alloc_time(choose(h5py.h5d.ALLOC_TIME_DEFAULT, h5py.h5d.ALLOC_TIME_EARLY))
        layout = choose(*[{"chunks": chunks, "maxshape": maxshape, **filters}] * 6, {})
        direct_count += write_and_compare(
            tmp_path / "slide.h5",
            libver=choose("earliest", "v110", "latest"),
            userblock_size=choose(0, 0, 0, 0, 512),
            written_rows=choose(*[ROW_COUNT] * 5, 20),
            dtype=choose("<f4", ">f4", "<f2", ">f8", ">i2", "u1"),
            dcpl=properties,
            **layout,
        )
    assert 30 < direct_count < 170
