import gc
import json
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hydra import compose, initialize_config_dir
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import roc_auc_score

import mil
from mil.cli import main
from mil.evaluation import Method
from tests.api.studies import study

QUICK = {"repeats": 1, "folds": 3, "n_jobs": 1, "progress": False}


class Broken(ClassifierMixin, BaseEstimator):
    def fit(self, bags, y):
        raise RuntimeError("no <luck>")

    def predict(self, bags):
        return np.zeros(len(bags))


@pytest.fixture(scope="module")
def comparison():
    return mil.compare(study(), {"<b>mine": mil.SVRSVM(C=3), "rival": "pooled"}, **QUICK)


def test_compare_matches_and_resumes_command_line_runs(tmp_path, monkeypatch):
    words = "milbench dataset=musk1 method=pooled cv.repeats=1 cv.folds=3 scoring=auc seed=2 n_jobs=1 results_dir=runs"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", words.split())
    monkeypatch.setattr(sys, "path", list(sys.path))
    main()
    (path,) = tmp_path.rglob("summary.json")
    fresh = mil.compare("musk1", "pooled", scoring="auc", seed=2, **QUICK)
    assert fresh.frame()["auc_mean"].tolist() == [json.loads(path.read_text())["auc_mean"]]
    assert fresh.predictions()["score"].tolist() == pd.read_csv(path.with_name("predictions.csv"))["score"].tolist()
    resumed = mil.compare(mil.data.load("musk1"), ["pooled"], scoring="auc", seed=2, results_dir="runs", **QUICK)
    assert [entry.result.computed for entry in resumed.entries] == [0]


def test_metrics_match_predictions(comparison):
    table = comparison.frame().set_index("method")
    assert table.index.tolist() == ["<b>mine", "rival"]
    for method, rows in comparison.predictions().groupby("method"):
        assert sorted(rows["bag"]) == [f"{donor:03}" for donor in range(24)]
        assert table.loc[method, "auc_mean"] == pytest.approx(roc_auc_score(rows["label"], rows["score"]))
        assert table.loc[method, "accuracy_mean"] == pytest.approx((rows["label"] == rows["predicted"]).mean())


def test_instances_preserve_user_columns(comparison):
    instances = comparison.instances()
    assert set(instances["method"]) == {"<b>mine"}
    assert set(instances["cell_type"]) == {"=blast", "NA"}
    assert set(instances.nlargest(20, "score")["cell_type"]) == {"=blast"}
    assert instances["instance"].min() == 1


def test_notebook_view_escapes_names(comparison, tmp_path):
    assert "&lt;b&gt;mine" in comparison._repr_html_()
    assert "1 x 3-fold" in repr(comparison)
    assert comparison.plot()._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(mil.InputError, match="no figure 'pie'"):
        comparison.plot("pie")


def test_report_contains_only_own_runs(tmp_path):
    mil.compare(study(), "max_norm", results_dir=tmp_path / "runs", **QUICK)
    other = mil.compare(study(), {"<b>mine": "pooled"}, results_dir=tmp_path / "runs", **QUICK)
    page = (other.report(tmp_path / "report") / "report.html").read_text()
    assert "&lt;b&gt;mine" in page and "max_norm" not in page


def test_temporary_results_are_deleted(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    comparison = mil.compare(study(), mil.MaxNorm(), **QUICK | {"progress": True})
    assert "MaxNorm on cells: 2/3 folds" in capsys.readouterr().err
    directory = comparison.results_dir
    del comparison
    gc.collect()
    assert not directory.exists() and not list(tmp_path.iterdir())


def test_changed_parameter_invalidates_stored_result(tmp_path):
    computed = [
        mil.compare(study(), {"mine": mil.SVRSVM(C=C)}, results_dir=tmp_path, **QUICK).entries[0].result.computed
        for C in (1, 2, 1)
    ]
    assert computed == [3, 3, 0]


def test_failed_run_keeps_other_runs():
    with pytest.warns(UserWarning, match="Broken failed on cells: RuntimeError"):
        comparison = mil.compare(study(), [Broken(), "max_norm"], **QUICK)
    assert comparison.frame()["method"].tolist() == ["max_norm"]
    assert "no &lt;luck&gt;" in comparison._repr_html_()
    with pytest.raises(RuntimeError, match="luck"):
        mil.compare(study(), Broken(), **QUICK)


def test_reference_results_join_on_same_folds():
    comparison = mil.compare("musk1", mil.MaxNorm(), experiment="leaderboard", reference=True, n_jobs=1)
    table = comparison.frame()
    assert table["method"][0] == "MaxNorm" and {"auto", "migraph"} <= set(table["method"])
    assert set(zip(table["repeats"], table["folds"], strict=True)) == {(1, 3)}
    assert len(comparison.frame(reference=False)) == 1


def test_grid_search_uses_scoring():
    # Every threshold has the same AUC, so only accuracy distinguishes them.
    method = Method("weights", "mil.SVRSVM", {"C": [1e-6, 3]})
    table = mil.compare(study(), method, scoring="balanced_accuracy", **QUICK).frame()
    assert table["scoring"].tolist() == ["balanced_accuracy"] and table["accuracy_mean"][0] > 0.9


def test_multiple_splits_give_one_result():
    split = np.array([["test" if donor // 8 == k else "train" for k in range(3)] for donor in range(24)])
    comparison = mil.compare(replace(study(), split=split), "max_norm", n_jobs=1, progress=False)
    folds = comparison.predictions().sort_values("bag")["fold"]
    assert folds.tolist() == [donor // 8 for donor in range(24)]


def test_caller_hydra_state_is_preserved(tmp_path):
    (tmp_path / "own.yaml").write_text("size: 3")
    with initialize_config_dir(str(tmp_path), version_base="1.3"):
        mil.compare(study(), "max_norm", **QUICK)
        assert compose("own").size == 3


@pytest.mark.parametrize(
    ("data", "methods", "settings", "message"),
    [
        ("musk3", "auto", {}, "Unknown data set 'musk3'"),
        ("bags.csv", "auto", {}, "mil.data.read"),
        (pd.DataFrame({"a": [1]}), "auto", {}, "from_frame"),
        (["musk1", "musk1"], "auto", {}, "Two data sets"),
        ("musk1", ["max_norm", "svm"], {}, "Unknown method 'svm'"),
        ("musk1", [mil.MaxNorm], {}, "not its class"),
        ("musk1", [mil.MaxNorm(), mil.MaxNorm()], {}, "Two methods are called MaxNorm"),
        ("musk1", [], {}, "no method"),
        ("musk1", "max_norm", {"folds": 1}, "cv.folds"),
        ("musk1", "max_norm", {"scaling": "robust"}, "Unknown scaling"),
        ("musk1", "max_norm", {"scoring": "f2"}, "Unknown scoring 'f2'"),
    ],
)
def test_invalid_argument_fails_before_fitting(data, methods, settings, message, tmp_path):
    with pytest.raises(mil.InputError, match=message):
        mil.compare(data, methods, results_dir=tmp_path, **QUICK | settings)
    assert not list(tmp_path.rglob("*.json"))


def test_duplicate_bags_share_a_fold():
    rng = np.random.default_rng(0)
    originals = list(rng.normal(size=(20, 4, 3)))
    data = mil.data.Dataset(originals * 3, np.tile(np.arange(20) % 2, 3), np.arange(60))
    with pytest.warns(mil.DataWarning, match="group_duplicates"):
        comparison = mil.compare(data, mil.MaxNorm(), repeats=1, folds=4, n_jobs=1, progress=False)
    predictions = comparison.predictions()
    assert predictions.groupby(predictions["bag"] % 20)["fold"].nunique().max() == 1


def test_patients_in_bag_ids_share_a_fold():
    ids = [f"TCGA-AB-{1000 + index // 3}-01Z-00-DX{index % 3 + 1}" for index in range(60)]
    data = mil.data.Dataset(list(np.random.default_rng(0).normal(size=(60, 4, 3))), np.arange(60) // 3 % 2, ids)
    with pytest.warns(mil.DataWarning, match="patients"):
        comparison = mil.compare(data, mil.MaxNorm(), repeats=1, folds=4, n_jobs=1, progress=False)
    predictions = comparison.predictions()
    assert predictions.groupby(predictions["bag"].str[:12])["fold"].nunique().max() == 1
