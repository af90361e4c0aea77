"""A study that stays on disk, from the command line and from Python."""

import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mil
from mil.api.fitting import fit_model
from mil.bags import files, get_bag_sizes, storage
from mil.evaluation import Method, Protocol, Run, evaluate
from mil.evaluation.execution.plan import plan_folds
from mil.exceptions import DataError
from mil.methods.base import budget
from tests.on_disk import open_folders_lazily, slide_path, write_study

STUDY = "dataset=file dataset.path=slides dataset.labels=labels.csv"
PREDICT = f"{STUDY} task=predict model=model.mil output=new.csv"
POOLED = Method("pooled", "mil.PooledClassifier")
NETWORK = {"learning_rate": 0.01, "max_epochs": 4, "module_options": {"width": 8, "attention_width": 8}}
AUTO = pytest.param(Method("auto", "mil.BagEnsemble", {"route": "linear", "cv": 2}), id="auto")
METHODS = [
    pytest.param(POOLED, id="pooled"),
    pytest.param(Method("softpool", "mil.SoftPoolClassifier", {"cv": 2}), id="softpool"),
    pytest.param(Method("abmil", "mil.NeuralMIL", NETWORK), id="abmil", marks=pytest.mark.torch),
]


@pytest.fixture(autouse=True)
def small_budget(monkeypatch):
    limits = {"SHORTLIST_SIZE": 200, "MAX_KERNEL_OPERATIONS": 1e6, "TREE_SAMPLE_VALUES": 1, "BATCH_VALUES": 2**11}
    for name, value in limits.items():
        monkeypatch.setattr(budget, name, value)
    monkeypatch.setattr("mil.methods.base.components.SAMPLE_VALUES", 1)
    monkeypatch.setattr("mil.methods.softpool._pooling.CHUNK_VALUES", 2**12)


@pytest.fixture
def reads(monkeypatch):
    """The number of instances in each piece that is read from a file."""
    counts = []
    read = files.BagFile._read

    def counting(*args):
        piece = read(*args)
        counts.append(len(piece))
        return piece

    monkeypatch.setattr(files.BagFile, "_read", counting)
    return counts


def read_study(directory, **options):
    return mil.data.read(directory / "slides", labels=directory / "labels.csv", **options)


def run_successfully(milbench, line):
    code, out, err = milbench(line)
    assert code == 0, err
    return out


def labels(directory, method):
    """Evaluate, fit and predict, as the commands do. Returns the held-out labels and the model's."""
    data = read_study(directory)
    protocol = Protocol(repeats=1, folds=2)
    result = evaluate(Run(data, method, protocol), directory / "runs", n_jobs=1)
    prediction = fit_model(data, method, protocol).apply(data)
    if prediction.has_instances:
        assert len(prediction.instance_table()["bag"]) == get_bag_sizes(data.bags).sum()
    held_out = pd.read_csv(result.folder / "predictions.csv")["predicted"]
    return held_out.tolist(), prediction.bag_table()["predicted"].tolist()


@pytest.mark.parametrize("method", [*METHODS, AUTO])
def test_streamed_and_in_memory_labels_match(tmp_path, monkeypatch, method):
    write_study(tmp_path, dtype=np.float16)
    from_memory = labels(tmp_path, method)
    assert from_memory[1] == [0, 1] * 8
    open_folders_lazily(monkeypatch)
    assert labels(tmp_path, method) == from_memory
    assert len(list(tmp_path.glob("runs/*/*/summary.json"))) == 2


@pytest.mark.parametrize("method", METHODS)  # tests/methods/svrsvm/test_from_disk.py has SVR-SVM+ and auto
def test_memory_per_instance_is_bounded(tmp_path, monkeypatch, method):
    def peak(n_bags):
        directory = tmp_path / str(n_bags)
        write_study(directory, 300, 256, n_bags=n_bags)
        tracemalloc.start()
        try:
            labels(directory, method)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    write_study(tmp_path)
    open_folders_lazily(monkeypatch)
    labels(tmp_path, method)  # loads all the code
    monkeypatch.setattr(storage, "BLOCK_VALUES", 2**17)
    monkeypatch.setattr(files, "READ_VALUES", 2**17)
    monkeypatch.setattr("mil.evaluation.results.tables.ROW_BLOCK_SIZE", 500)
    small = peak(12)
    growth = (peak(28) - small) / (16 * 300)
    assert growth < 250  # an instance has 1,024 bytes


def test_validation_hashing_scaling_and_pooling_read_once(milbench, tmp_path, monkeypatch, reads):
    write_study(tmp_path)
    open_folders_lazily(monkeypatch)
    for line in (f"{STUDY} method=pooled", f"{STUDY} method=pooled task=fit model=model.mil", PREDICT):
        reads.clear()
        run_successfully(milbench, line)
        assert sum(reads) == 16 * (40 + 2)  # bags of one size are searched for padding, at their two ends


def test_streamed_imputation_matches_in_memory(tmp_path, monkeypatch):
    bags = write_study(tmp_path)
    bags[3][5:30, 0] = np.nan
    np.save(slide_path(tmp_path, 3), bags[3])

    def scores():
        data = read_study(tmp_path, impute="mean")
        return mil.fit(data, "pooled").decision_function(data)

    from_memory = scores()
    open_folders_lazily(monkeypatch)
    np.testing.assert_allclose(scores(), from_memory, atol=1e-4)


def test_checksum_depends_on_values_not_storage(tmp_path, monkeypatch):
    bags = write_study(tmp_path)
    open_folders_lazily(monkeypatch)
    data = read_study(tmp_path)
    assert data.bags.on_disk
    assert data.checksum() == replace(data, bags=bags).checksum()
    bags[7][39, 7] += 1
    assert data.checksum() != replace(data, bags=bags).checksum()


@pytest.mark.parametrize("task", ["evaluate", "fit model=model.mil"])
def test_oversized_non_streaming_method_is_refused_before_reading(milbench, tmp_path, monkeypatch, reads, task):
    write_study(tmp_path)
    open_folders_lazily(monkeypatch)
    code, _, err = milbench(f"{STUDY} method=migraph memory_gb=0.00005 task={task}")
    assert code == 1
    assert "migraph cannot stream its bags. With all 640 instances loaded, it needs about" in err
    assert "a method that streams: softpool, auto" in err
    assert not reads


def test_streamed_bags_do_not_count_against_memory_limit(tmp_path, monkeypatch):
    write_study(tmp_path, 1000, 128)
    room = 0.315  # the interpreter's 300 MiB, and less than one float64 copy
    with pytest.raises(mil.InputError, match="needs about"):
        mil.fit(read_study(tmp_path), "pooled", memory_gb=room)
    open_folders_lazily(monkeypatch)
    monkeypatch.setattr(files, "READ_VALUES", 2**17)
    data = read_study(tmp_path)
    assert (mil.fit(data, "pooled", memory_gb=room).predict(data) == data.y).all()


@pytest.mark.parametrize("on_disk", [False, True])
def test_predict_respects_memory_gb(milbench, tmp_path, monkeypatch, reads, on_disk):
    write_study(tmp_path)
    run_successfully(milbench, f"{STUDY} method=pooled task=fit model=model.mil")
    if on_disk:
        open_folders_lazily(monkeypatch)
    code, _, err = milbench(f"{PREDICT} memory_gb=0.1")
    assert code == 1
    assert "Applying pooled to 640 instances needs about 0.3 GB" in err
    assert not reads
    run_successfully(milbench, f"{PREDICT} memory_gb=0.5")


def test_non_streaming_model_predicts_in_batches(tmp_path, monkeypatch):
    write_study(tmp_path)
    data = read_study(tmp_path)
    model = mil.fit(data, mil.BagMISVM())
    expected = model.instances(data)
    scores = model.decision_function(data)
    open_folders_lazily(monkeypatch)
    loaded = []
    monkeypatch.setattr(storage, "check_available_memory", lambda n_bytes, *_: loaded.append(n_bytes))
    data = read_study(tmp_path)
    pd.testing.assert_frame_equal(model.instances(data), expected)
    np.testing.assert_allclose(model.decision_function(data), scores)
    np.testing.assert_allclose(np.concatenate(model.instance_scores(data)), expected["score"])
    assert (model.predict(data) == data.y).all()
    assert max(loaded) <= 8 * budget.BATCH_VALUES


@pytest.mark.parametrize("fault", ["has changed", "is no longer there"])
def test_modified_or_missing_file_is_reported_and_keeps_folds(tmp_path, monkeypatch, fault):
    def spoil(done, total):
        if done == 1 and fault == "has changed":
            np.save(path, bags[5][:-1])
        elif done == 1:
            path.unlink()

    def run():
        return Run(read_study(tmp_path), POOLED, Protocol(repeats=1, folds=3))

    bags = write_study(tmp_path)
    path = slide_path(tmp_path, 5)
    open_folders_lazily(monkeypatch)
    with pytest.raises(DataError, match=f"{path.name} {fault}"):
        evaluate(run(), tmp_path / "runs", n_jobs=1, progress=spoil)
    np.save(path, bags[5])
    assert evaluate(run(), tmp_path / "runs", n_jobs=1).computed == 2


def test_workers_receive_paths(tmp_path, monkeypatch):
    bags = write_study(tmp_path, 1000, 32)
    open_folders_lazily(monkeypatch)
    monkeypatch.chdir(tmp_path)
    data = mil.data.read("slides", labels="labels.csv")
    sent = pickle.dumps(plan_folds([data], POOLED, Protocol(repeats=1, folds=2))[0])
    assert len(sent) < bags[0].nbytes / 2
    monkeypatch.chdir(tmp_path / "slides")
    assert (pickle.loads(sent).data.bags[3] == bags[3]).all()
