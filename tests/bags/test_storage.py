"""Streamed bags, from files and from arrays, against plain NumPy on the stacked instances."""

import hashlib
import itertools
import os
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline

import mil
from mil.bags import (
    Bags,
    NamedBags,
    Summary,
    as_bags,
    check_memory_to_load,
    compute_digests,
    get_bag_sizes,
    open_bags,
    storage,
)
from mil.bags.transforms import Columns
from mil.exceptions import DataError, InputError
from mil.methods.base.pipeline import to_bag_pipeline
from mil.preprocessing import SCALINGS, Imputer
from tests.on_disk import OPENED, file_bags, stream_everything

SIZES = (1, 300, 7, 64, 129, 2, 50, 90)
LABELS = np.arange(len(SIZES)) % 2


def make_bags(dtype=np.float32, allow_nan=False):
    rng = np.random.default_rng(0)
    bags = [rng.normal([0, 100, -3, 0, 5], [1, 2, 3, 4, 0], (size, 5)).astype(dtype) for size in SIZES]
    for bag in bags[1::2]:
        bag[-1, 0] += 9
    if allow_nan:
        for bag in bags:
            bag[rng.random(bag.shape) < 0.3] = np.nan
    return bags


@pytest.fixture(autouse=True)
def streamed(monkeypatch):
    stream_everything(monkeypatch)


@pytest.fixture(params=["arrays", "files", "several files a bag"])
def stored(request, tmp_path):
    def store(bags, allow_nan=False):
        if request.param != "arrays":
            bags = file_bags(tmp_path, bags, 1 if request.param == "files" else 3)
        return as_bags(bags, allow_nan=allow_nan)

    return store


def stack_bags(bags, allow_nan=False):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(storage, "LARGE_VALUES", np.inf)
        return as_bags(bags, allow_nan=allow_nan)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32, ">f4"])
def test_all_access_methods_return_instances(stored, dtype):
    arrays = make_bags(dtype)
    chosen = [4, 1, 0, 4]
    X = np.concatenate([arrays[k] for k in chosen])
    some = stored(arrays).take(chosen)
    for bags in (some, some.detach()):
        assert bags.streamed
        assert bags.dtype == (np.float64 if dtype in (np.float64, np.int32) else np.float32)
        assert bags.X.dtype == np.float64
        np.testing.assert_array_equal(bags.X, X)
        np.testing.assert_array_equal(bags[1], arrays[1])
        np.testing.assert_array_equal(bags.sample_evenly(100), X[::6])
        blocks = list(bags.blocks(37))
        assert [len(block) for _, block in blocks] == [37] * 15 + [4]
        for rows, block in blocks:
            assert block.dtype == bags.dtype
            np.testing.assert_array_equal(block, X[rows])
        for indices in ([299, 3, 3], np.arange(300)[::-2]):
            np.testing.assert_array_equal(bags.instances(1, indices), arrays[1][indices])


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("impute", [None, "mean", "median"])
def test_lazy_imputation_and_scaling_match_matrix(stored, scaling, impute):
    def prepared(bags):
        if impute:
            bags = Imputer.fit(bags[:5], impute)(bags)
        return mil.BagScaler(scaling).fit(bags[:5]).transform(bags[3:]).transformed(Columns(np.array([4, 2, 0, 1])))

    arrays = make_bags(allow_nan=bool(impute))
    lazy = prepared(stored(arrays, bool(impute)))
    expected = prepared(stack_bags(arrays, bool(impute)))
    assert lazy.streamed
    assert not expected.streamed
    np.testing.assert_allclose(lazy.X, expected.X, atol=1e-6 if scaling == "sqrt" else 1e-11)
    assert lazy[0].dtype == np.float32
    np.testing.assert_allclose(lazy[0], expected[0], atol=2e-3 if scaling == "sqrt" else 1e-5)
    summary = Summary.merged(lazy.summaries())
    found = [summary.low, summary.high, summary.mean, summary.deviation]
    wanted = [statistic(expected.X, axis=0) for statistic in (np.min, np.max, np.mean, np.std)]
    np.testing.assert_allclose(found, wanted, atol=1e-3 if scaling == "sqrt" else 1e-9)


@pytest.mark.parametrize("model", [mil.PooledClassifier(pooling="mean+sum+minmax+std"), mil.MaxNorm(), mil.MInD()])
def test_streamed_scores_match_matrix_scores(stored, model):
    def scores(bags):
        bags = mil.BagScaler().fit_transform(bags)
        return model.fit(bags, LABELS).decision_function(bags)

    np.testing.assert_allclose(scores(stored(make_bags())), scores(stack_bags(make_bags())), atol=1e-3)


def test_scaling_and_pooling_read_files_once(tmp_path):
    OPENED.clear()
    bags = as_bags(file_bags(tmp_path, make_bags()))
    assert get_bag_sizes(bags).tolist() == list(SIZES)
    assert OPENED == []
    compute_digests(bags)
    for train in (slice(0, 6), slice(2, 8)):
        scaled = mil.BagScaler().fit_transform(bags[train].detach())
        mil.PooledClassifier().fit(scaled, LABELS[train])
    assert len(OPENED) == len(SIZES)


def test_streaming_bounds_peak_memory(stored):
    bags = stored([np.random.default_rng(k).random((400, 32), np.float32) + k % 2 for k in range(40)])
    model = mil.PooledClassifier().fit(bags[:2], [0, 1])  # which loads the compiled code
    tracemalloc.start()
    scaled = mil.BagScaler("sqrt").fit_transform(bags)
    labels = model.fit(scaled, np.arange(40) % 2).predict(scaled)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert labels.tolist() == [0, 1] * 20
    assert peak < 0.4 * 4 * bags.n_instances * bags.n_features


def test_digests_depend_only_on_values(stored):
    arrays = make_bags(np.float16, allow_nan=True)
    found = compute_digests(stored(arrays, allow_nan=True))
    assert found == compute_digests(stack_bags(arrays, allow_nan=True))
    assert found == compute_digests([sparse.csr_array(bag.astype(float)) for bag in arrays])
    assert len({digest.unordered for digest in found}) == len(SIZES)
    (turned,) = compute_digests([arrays[1][::-1]])
    assert turned.unordered == found[1].unordered
    assert turned.ordered != found[1].ordered


def test_digests_distinguish_round_numbers():
    rows = np.array(list(itertools.product([-1.0, 0.0, 1.0, 2.0], repeat=6)))
    assert len(set(compute_digests(stack_bags(rows[:, None])))) == len(rows)
    assert compute_digests([[[0, 1], [1, 0]]])[0].unordered != compute_digests([[[0, 0], [1, 1]]])[0].unordered
    assert compute_digests([[[-0.0, np.nan]]]) == compute_digests([[[0.0, -np.nan]]])


def test_digest_definition_is_stable():
    keys = np.frombuffer(hashlib.shake_128(b"2 features").digest(16), "<u8").tolist()
    bits = np.array([1.5, -3.0]).view(np.uint64).tolist()
    row = sum((b ^ (b >> 32)) * (key | 1) for b, key in zip(bits, keys, strict=True)) % 2**64
    assert compute_digests([[[1.5, -3.0]]])[0].unordered == hashlib.sha256(row.to_bytes(8, "little")).hexdigest()


def test_subsets_keep_coordinates(stored):
    coords = [np.full((size, 2), k) for k, size in enumerate(SIZES)]
    for bags in (
        stored(make_bags(allow_nan=True), allow_nan=True),
        stack_bags(make_bags(allow_nan=True), allow_nan=True),
    ):
        some = bags.with_coords(coords)[[5, 2, 3]]
        prepared = mil.BagScaler("sqrt").fit_transform(Imputer.fit(some, "mean")(some))
        assert [indices[0, 0] for indices in prepared[1:].detach().in_memory().coords] == [2, 3]


def test_pipeline_streams_if_all_steps_stream(stored):
    pipeline = to_bag_pipeline(make_pipeline(mil.BagScaler(), mil.MaxNorm()))
    assert pipeline.streams
    assert get_bag_sizes(pipeline.fit(stored(make_bags()), LABELS).instance_scores(make_bags())).tolist() == list(SIZES)
    assert not to_bag_pipeline(make_pipeline(mil.BagScaler(), mil.MInD())).streams


def test_pickle_contains_paths_only(tmp_path):
    bags = as_bags(file_bags(tmp_path, [np.ones((5000, 8))]))
    assert len(pickle.dumps(bags)) < 2000
    assert pickle.loads(pickle.dumps(bags))[0].sum() == 40_000


@pytest.mark.parametrize(("value", "kind"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_non_finite_value_is_located_in_file(tmp_path, value, kind):
    arrays = make_bags()
    arrays[1][200, 3] = value
    with pytest.raises(InputError, match=rf"Bag 1 holds {kind} \(instance 200, feature 3"):
        as_bags(arrays)
    bags = as_bags(file_bags(tmp_path, arrays))
    for read in (lambda: bags[1], lambda: bags.instances(1, [5, 200]), lambda: list(bags.summaries())):
        with pytest.raises(DataError, match=rf"1_0.npy holds {kind} \(instance 200, feature 3"):
            read()


def test_estimator_rejects_previously_allowed_nan(stored):
    bags = stored(make_bags(allow_nan=True), allow_nan=True)
    Imputer.fit(bags, "mean")
    with pytest.raises(InputError, match="holds NaN"):
        mil.PooledClassifier().fit(bags, LABELS)


@pytest.mark.parametrize("modification", ["removed", "truncated", "rewritten"])
def test_modified_file_is_reported(tmp_path, modification):
    bags = as_bags(file_bags(tmp_path, make_bags()))
    list(bags.summaries())
    path = tmp_path / "3_0.npy"
    if modification == "removed":
        path.unlink()
    elif modification == "truncated":
        os.truncate(path, 200)
    else:
        np.save(path, np.load(path) + 1)
        os.utime(path, ns=(0, 0))  # a file system's clock may not have moved
    for read in (lambda: bags[3], lambda: bags.instances(3, [0]), lambda: list(bags.summaries())):
        with pytest.raises(DataError, match=r"3_0.npy (is no longer there|has changed)"):
            read()


def test_file_truncated_while_open_is_reported(tmp_path):
    blocks = as_bags(file_bags(tmp_path, [np.ones((5000, 8))])).blocks(16)
    next(blocks)
    os.truncate(tmp_path / "0_0.npy", 0)
    with pytest.raises(DataError, match=r"0_0.npy has changed"):
        list(blocks)


def test_non_streaming_method_is_refused_before_reading(tmp_path):
    bags = as_bags(file_bags(tmp_path, make_bags()))
    OPENED.clear()
    check_memory_to_load(mil.PooledClassifier(), bags, limit_gb=1e-6)
    check_memory_to_load(mil.MInD(), bags, limit_gb=1)
    with pytest.raises(InputError, match=r"MInD cannot stream .* 643 instances .* GB .* softpool, auto, svrsvm_plus"):
        check_memory_to_load(mil.MInD(), bags, limit_gb=1e-6)
    assert OPENED == []


def test_small_files_are_loaded(tmp_path, monkeypatch):
    described = file_bags(tmp_path, make_bags(), 2)
    assert isinstance(open_bags(described), Bags)
    monkeypatch.setattr(storage, "LARGE_VALUES", 5 * sum(SIZES))
    loaded = open_bags(described)
    assert isinstance(loaded, list)
    np.testing.assert_array_equal(np.concatenate(loaded), np.concatenate(make_bags()))


@pytest.mark.filterwarnings("error")
def test_dataset_feature_names_are_checked_but_optional():
    bags = NamedBags(make_bags(), "abcde")
    model = mil.PooledClassifier().fit(bags[:6], LABELS[:6])
    assert model.feature_names_in_.tolist() == list("abcde")
    assert model.predict(list(bags)).tolist() == model.predict(bags).tolist()
    with pytest.raises(InputError, match="their order differs"):
        model.predict(NamedBags(bags, "edcba"))
    model.fit(list(bags), LABELS).predict(bags)


def test_numpy_and_compiled_statistics_agree():
    block = np.random.default_rng(0).normal(1000, 1, (30, 3)).astype(np.float32)
    block[::4, 0] = np.nan
    block[:, 1] = np.nan
    for name, expected in vars(Summary.of(block)).items():
        np.testing.assert_allclose(getattr(Summary.of_small(block), name), expected, err_msg=name)
