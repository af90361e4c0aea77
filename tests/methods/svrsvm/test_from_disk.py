"""SVR-SVM+ and `auto` on file-backed bags."""

import tracemalloc

import numpy as np
import pytest

import mil
from mil.bags import as_bags, storage
from mil.methods.base import budget
from tests.on_disk import file_bags, stream_everything

pytestmark = pytest.mark.parametrize("cls", [mil.SVRSVMPlus, mil.BagEnsemble])

Y = np.arange(20) % 2


def make_slides(seed, size, n_features=6, dtype=np.float32):
    bags = np.random.default_rng(seed).normal(size=(len(Y), size, n_features)).astype(dtype)
    bags[Y == 1, : size // 10, : n_features // 2] += 4
    return list(bags)


@pytest.fixture(autouse=True)
def reduce_budget(monkeypatch):
    limits = {"SHORTLIST_SIZE": 300, "MAX_KERNEL_OPERATIONS": 2e6, "TREE_SAMPLE_VALUES": 1, "BATCH_VALUES": 2**12}
    for name, value in limits.items():
        monkeypatch.setattr(budget, name, value)


@pytest.mark.parametrize("route", ["auto", "linear"])
def test_file_bags_match_array_bags(cls, route, tmp_path, monkeypatch):
    bags = make_slides(0, 60, dtype=np.float16)
    new = make_slides(1, 60)
    stacked = cls(route=route).fit(bags, Y)
    witnesses = np.concatenate(stacked.predict_instances(new))

    stream_everything(monkeypatch)
    (tmp_path / "new").mkdir()
    from_arrays = cls(route=route).fit(bags, Y)
    from_files = cls(route=route).fit(file_bags(tmp_path, bags, files_a_bag=2), Y)
    new_files = file_bags(tmp_path / "new", new)
    assert (from_files.predict(new_files) == Y).all()
    assert np.mean(np.concatenate(from_files.predict_instances(new_files)) == witnesses) > 0.99  # the dtype differs
    np.testing.assert_allclose(from_files.predict_proba(new_files), from_arrays.predict_proba(new), atol=1e-9)


def test_memory_per_instance_is_bounded(cls, tmp_path, monkeypatch):
    stream_everything(monkeypatch)
    monkeypatch.setattr(storage, "BLOCK_VALUES", 2**14)
    monkeypatch.setattr("mil.bags.files.READ_VALUES", 2**14)
    monkeypatch.setattr(budget, "MAX_BOOSTED_VALUES", 1)
    monkeypatch.setattr("mil.methods.base.components.SAMPLE_VALUES", 2**14)
    monkeypatch.setattr("mil.methods.softpool._pooling.CHUNK_VALUES", 2**14)

    def measure_peak_memory(size):
        directory = tmp_path / str(size)
        directory.mkdir()
        bags = as_bags(file_bags(directory, make_slides(0, size, 64)))
        tracemalloc.start()
        try:
            assert cls(route="linear", cv=2).fit(bags, Y).score(bags, Y) == 1
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    cls(route="linear", cv=2).fit(make_slides(0, 40), Y)  # loads the compiled code
    bytes_per_instance = (measure_peak_memory(4500) - measure_peak_memory(500)) / (4000 * len(Y))
    assert bytes_per_instance < 64  # an instance has 256 bytes
