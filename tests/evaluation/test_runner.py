import json
import sys
import warnings
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

from mil.evaluation import Method, Protocol, evaluate
from mil.evaluation.execution import source_hashing
from mil.evaluation.execution.workers import count_local_workers
from mil.exceptions import DataWarning, InputError
from tests.evaluation.toys import make_dataset, make_method, make_run, read_rows

USER_METHOD = '''
from own_helper import CUT
from sklearn.base import BaseEstimator

class Own(BaseEstimator):
    """First words."""

    def fit(self, bags, y):
        return self

    def predict(self, bags):
        return [int(bag.max() > CUT) for bag in bags]
'''


@pytest.fixture
def run(tmp_path):
    return lambda planned_run, **options: evaluate(planned_run, tmp_path / "results", n_jobs=1, **options)


def test_evaluate_stores_minimal_estimator_in_public_format(run):
    result = run(make_run(make_method("Centroid")))
    assert json.loads((result.folder / "summary.json").read_text()) == result.summary
    assert result.summary["accuracy_mean"] > 0.65
    assert result.summary["witness_rate_mean"] is result.summary["instance_auc_mean"] is None
    assert list(read_rows(result.folder)[0]) == ["repeat", "fold", "bag", "label", "score", "predicted"]
    assert (len(read_rows(result.folder)), len(read_rows(result.folder, "folds.csv"))) == (80, 8)


def test_methods_share_folds(run):
    first, second = (read_rows(run(make_run(make_method(name))).folder) for name in ("Centroid", "OneFeature"))
    assert [(r["repeat"], r["fold"], r["bag"]) for r in first] == [(r["repeat"], r["fold"], r["bag"]) for r in second]


def test_evaluate_handles_degenerate_bags(run):
    data = make_dataset(shift=3)
    bags = [np.c_[bag, np.ones(len(bag))] for bag in data.bags]
    bags = [bag[[bag[:, 0].argmax()] * (1 + i % 3)] for i, bag in enumerate(bags)]
    result = run(make_run(Method("svrsvm", "mil.SVRSVM"), replace(data, bags=bags, instance_labels=None)))
    assert result.summary["accuracy_mean"] > 0.9


def test_finished_folds_are_reused(run):
    assert [run(make_run(repeats=n)).computed for n in (2, 2, 3, 1)] == [8, 0, 4, 0]
    assert run(make_run(selection="best_of_grid")).computed == 0  # there is nothing to select


def test_config_or_data_change_invalidates_results(run):
    data = make_dataset()
    variants = [
        make_run(),
        make_run(seed=1),
        make_run(scaling="minmax"),
        make_run(make_method(shift=0.1)),
        make_run(make_method(oracle=True)),
        make_run(make_method(shift=[0, 1])),
        make_run(make_method(shift=[0, 1]), inner_folds=2),
        make_run(make_method(shift=[1, 0])),
        make_run(scaling=["standard", "minmax"]),
        make_run(scaling=["standard", "minmax"], inner_folds=2),
        make_run(data=replace(data, bags=[data.bags[0] + 1e-9, *data.bags[1:]])),
        make_run(data=replace(data, positive_label=0)),
        make_run(data=replace(data, groups=np.arange(40) // 2)),
        replace(make_run(), redraw=make_dataset),
        replace(make_run(), redraw=lambda repeat: make_dataset(2 * repeat)),
    ]
    results = [run(variant) for variant in variants]
    assert [result.computed for result in results] == [8] * len(variants)
    assert len({result.folder for result in results}) == len(variants)


def test_code_change_invalidates_results_but_comments_do_not(run, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def count_computed(source, helper="CUT = 1"):
        (tmp_path / "own_method.py").write_text(source)
        (tmp_path / "own_helper.py").write_text(helper)
        try:
            return run(make_run(Method("own", "own_method.Own"))).computed
        finally:
            del sys.modules["own_method"], sys.modules["own_helper"]

    assert count_computed(USER_METHOD) == 8
    assert count_computed(USER_METHOD.replace("First", "Other") + "# a comment") == 0
    assert count_computed('"""A docstring where there was none."""' + USER_METHOD) == 0
    assert count_computed(USER_METHOD.replace("max", "sum")) == 8
    assert count_computed(USER_METHOD, "CUT = 2") == 8
    assert count_computed(USER_METHOD) == 0


def test_source_checksum_covers_solver_but_not_report(monkeypatch):
    original, read = source_hashing.hash_sources(["mil.SVRSVM"]), Path.read_bytes

    def hash_after_editing(name):
        monkeypatch.setattr(Path, "read_bytes", lambda p: read(p) + b"\nx = 1" * p.match(name))
        return source_hashing.hash_sources(["mil.SVRSVM"])

    assert original not in map(
        hash_after_editing, ["solvers/kernel/smo.py", "mil/preprocessing.py", "evaluation/splits.py"]
    )
    assert original not in map(hash_after_editing, ["execution/plan.py", "data/dataset.py"])  # they build the labels
    assert {original} == set(
        map(hash_after_editing, ["report/*.py", "cli/*.py", "bag_level/migraph.py", "readers/*.py"])
    )


def test_failure_is_not_cached(run, monkeypatch):
    monkeypatch.setenv("TOY_FAULT", "raise")
    with pytest.raises(RuntimeError, match="fit failed"):
        run(make_run(make_method("FaultyClassifier")))
    monkeypatch.delenv("TOY_FAULT")
    assert run(make_run(make_method("FaultyClassifier"))).computed == 8


def test_system_exit_in_method_raises_runtime_error(run, monkeypatch):
    monkeypatch.setenv("TOY_FAULT", "exit")
    with pytest.raises(RuntimeError, match=r"faultyclassifier called sys.exit\(0\)"):
        run(make_run(make_method("FaultyClassifier")))


def test_ambiguous_list_parameter_warns(run):
    network = {"_target_": "sklearn.neural_network.MLPClassifier", "hidden_layer_sizes": [64, 32], "alpha": [1, 2]}
    nested = Method("net", "mil.PooledClassifier", {"estimator": network})
    assert nested.doubtful_lists() == {"estimator.hidden_layer_sizes": [64, 32]}
    with pytest.warns(UserWarning, match=r"sizes takes a list.*nest it: \[\[64, 32\]\]"):
        searched = run(make_run(make_method("ListParameterClassifier", sizes=[64, 32])))
    with warnings.catch_warnings(action="error"):
        one, as_tuple, _ = (
            run(make_run(make_method("ListParameterClassifier", sizes=s))) for s in ([[64, 32]], (64, 32), [[64], [32]])
        )
    assert make_method("ListParameterClassifier", sizes=[[64, 32]]).build().sizes == (
        64,
        32,
    )  # as its default is a tuple
    assert as_tuple.folder == one.folder != searched.folder


def test_warnings_are_stored(run, monkeypatch):
    monkeypatch.setenv("TOY_FAULT", "warn")
    summary = run(make_run(make_method("FaultyClassifier"))).summary
    assert (summary["converged"], summary["warnings"]) == (False, {"did not converge": 8})


def test_unknown_predicted_label_is_rejected(run, monkeypatch):
    monkeypatch.setenv("TOY_FAULT", "labels")
    with pytest.raises(InputError, match="0 or 1"):
        run(make_run(make_method("FaultyClassifier")))


def test_corrupt_files_are_rebuilt(run, tmp_path):
    first = run(make_run())
    expected = read_rows(first.folder)
    for path in (first.folder / "summary.json", next(tmp_path.rglob("*.npz"))):
        path.write_bytes(path.read_bytes()[:100])
    with pytest.warns(DataWarning):
        assert run(make_run()).computed == 1
    assert read_rows(first.folder) == expected


def test_newer_format_is_not_replaced(run):
    (run(make_run()).folder / "summary.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="newer milbench"):
        run(make_run())


@pytest.mark.parametrize(
    ("bag", "message"),
    [
        (np.full((2, 4), np.nan), "Bag 3 holds NaN"),
        (np.full((2, 4), np.inf), "Bag 3 holds infinity"),
        (np.zeros((0, 4)), "Bag 3 is empty"),
        (np.zeros((2, 5)), "bag 3 has 5 features"),
    ],
)
def test_invalid_bag_error_names_index(run, bag, message):
    data = make_dataset()
    data.bags[3] = bag
    with pytest.raises(InputError, match=message):
        run(make_run(data=data))


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (make_method(shift=np.arange(3)), "grid as a list"),
        (make_method(shift=[{"_target_": "a.B"}]), "lists classes"),
        (make_method("Centroid", oracle=True), "needs instance scores"),
        (Method("svrsvm", "mil.SVRSVM", {"degree": 2}), "has no effect"),
        (Method("scaler", "mil.BagScaler"), "has no predict"),
        (Method("svrsvm", "mil.SVRSVM", {"C": [1, -1]}), "got -1"),
    ],
)
def test_invalid_method_is_rejected_before_any_fold(run, tmp_path, method, message):
    with pytest.raises(InputError, match=message):
        run(make_run(method))
    assert not list(tmp_path.rglob("*.npz"))


def test_memory_check_counts_every_worker(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"4 at a time, needs about 1\.2 GB.*0\.5 GB.*lower n_jobs"):
        evaluate(make_run(), tmp_path, n_jobs=4, memory_gb=0.5)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "512")
    with pytest.raises(InputError, match=r"0\.5 GB is available"):
        evaluate(make_run(), tmp_path, n_jobs=4)
    assert evaluate(make_run(), tmp_path, n_jobs=1, memory_gb=0.5).computed == 8


def test_memory_check_includes_method_estimate(run, monkeypatch):
    monkeypatch.setattr("mil.SVRSVM.memory_needed", lambda self, bags: 2.0**50)
    with pytest.raises(InputError, match=r"GB of memory.*cache_size"):
        run(make_run(Method("svrsvm", "mil.SVRSVM")))


def test_worker_count_respects_slurm_allocation(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    assert [count_local_workers(n) for n in (-1, -2, -9, 6)] == [4, 3, 1, 6]


def test_library_upgrade_recomputes_all_folds(run, monkeypatch):
    get_version = metadata.version
    assert run(make_run(repeats=1)).computed == 4
    monkeypatch.setattr(metadata, "version", lambda name: "99" if name == "scipy" else get_version(name))
    result = run(make_run(repeats=1))
    assert (result.computed, result.summary["versions"]["scipy"]) == (4, "99")
    monkeypatch.undo()
    monkeypatch.setattr(metadata, "version", lambda name: "100" if name == "numpy" else get_version(name))
    assert run(make_run(repeats=2)).computed == 8


def test_versions_include_libraries_that_the_method_imports(tmp_path, monkeypatch):
    (tmp_path / "lazy_method.py").write_text("class Lazy:\n    def fit(self):\n        import booster")
    (tmp_path / "booster.py").write_text("raise RuntimeError('must not be imported')")
    (tmp_path / "booster-1.5.dist-info").mkdir()
    (tmp_path / "booster-1.5.dist-info/METADATA").write_text("Name: booster\nVersion: 1.5")
    monkeypatch.syspath_prepend(tmp_path)
    assert source_hashing.get_library_versions(["lazy_method.Lazy"])["booster"] == "1.5"
    monkeypatch.setattr(metadata, "version", lambda name: "1")  # as if everything were installed
    names = {
        name: set(source_hashing.get_library_versions([f"mil.{name}"]))
        for name in ("SVRSVM", "NeuralMIL", "EMDKernelSVM")
    }
    assert (
        names["SVRSVM"] >= {"numpy", "scipy", "scikit-learn", "numba"}
        and "torch" in names["NeuralMIL"] - names["SVRSVM"]
    )
    assert "ot" in names["EMDKernelSVM"] - names["SVRSVM"]


@pytest.mark.parametrize("settings", [{"train_per_class": 5}, {"selection": "best_of_grid", "one_pass": False}])
def test_protocol_rejects_setting_without_effect(settings):
    with pytest.raises(InputError, match=f"cv.{[*settings][-1]}"):
        Protocol(**settings)


@pytest.mark.parametrize("settings", [{"repeats": 3}, {"folds": 5}, {"folds": None, "train_per_class": 5}])
def test_predefined_split_rejects_conflicting_protocol(settings):
    data = replace(make_dataset(), split=np.arange(40) // 10)
    assert make_run(data=data, repeats=1, folds=4).protocol == make_run(data=data).protocol
    with pytest.raises(InputError, match=f"cv.{[*settings][-1]}=. would have no effect.*the 4 given folds"):
        make_run(data=data, **settings)
