import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from mil.data import Dataset, load
from mil.evaluation import Method, Protocol, evaluate
from mil.evaluation.selection import InnerSearch
from mil.evaluation.targets import BinaryTarget
from mil.exceptions import InputError
from tests.evaluation.toys import RecordingClassifier, make_dataset, make_method, make_run, read_rows

SVRSVM = Method("svrsvm", "mil.SVRSVM", {"gamma": ["scale/4", "scale"], "C": [1, 10]})


def test_inner_folds_exclude_test_bags_and_respect_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(RecordingClassifier, "log", log := [])
    numbers = np.arange(48)
    data = Dataset([np.full((2, 2), float(n)) for n in numbers], numbers % 2, numbers, groups=numbers // 3)
    run = make_run(make_method("RecordingClassifier", feature=[0, 1]), data, repeats=1, inner_folds=3, scaling="none")
    evaluate(run, tmp_path, n_jobs=1)
    for trained, queried in log:
        assert not {n // 3 for n in trained} & {n // 3 for n in queried}
    calls = len(log) // 4
    for fold in range(4):
        fits = log[fold * calls : (fold + 1) * calls]
        (trained, tested), *_ = outer = [pair for pair in fits if sorted(pair[0] + pair[1]) == list(numbers)]
        inner = [pair for pair in fits if pair not in outer]
        assert outer == [(trained, tested)] * len(outer) and len(inner) == 3 * len(outer)
        assert all(sorted(seen + queried) == sorted(trained) for seen, queried in inner)


@pytest.mark.parametrize("selection", ["nested", "best_of_grid"])
def test_test_bag_does_not_affect_scaling_or_selection(tmp_path, selection):
    data = make_dataset()
    changed = replace(data, bags=[data.bags[0] * 30 + 5, *data.bags[1:]])
    # Best-of-grid selects on test bags, so its points are identical here.
    method = SVRSVM if selection == "nested" else replace(SVRSVM, parameters={"tol": [1e-7, 1e-7]})
    before, after = (
        read_rows(evaluate(make_run(method, d, repeats=1, selection=selection), tmp_path, n_jobs=1).folder)
        for d in (data, changed)
    )
    fold = next(row["fold"] for row in before if row["bag"] == "0")
    in_same_fold = np.array([row["fold"] == fold and row["bag"] != "0" for row in before])
    same = np.isclose(*([float(row["score"]) for row in table] for table in (before, after)), rtol=1e-6, atol=0)
    assert same[in_same_fold].all()
    assert not same[~in_same_fold].all()


@pytest.mark.parametrize(
    "method", [replace(SVRSVM, parameters=SVRSVM.parameters | {"tol": 1e-7}), make_method("Scorer", shift=[0, 1])]
)
def test_one_pass_does_not_change_predictions(tmp_path, method):
    full, reduced = (
        evaluate(make_run(method, scaling=["standard", "minmax"], one_pass=on), tmp_path, n_jobs=1)
        for on in (True, False)
    )
    assert full.folder != reduced.folder and reduced.computed == full.computed
    for name, column in (("folds.csv", "parameters"), ("predictions.csv", "predicted")):
        assert [row[column] for row in read_rows(full.folder, name)] == [
            row[column] for row in read_rows(reduced.folder, name)
        ]
    scores = ([float(row["score"]) for row in read_rows(result.folder)] for result in (full, reduced))
    assert np.allclose(*scores, atol=1e-3)


def test_one_pass_false_fits_only_selected_candidate(tmp_path, monkeypatch):
    monkeypatch.setattr(RecordingClassifier, "log", log := [])
    numbers = np.arange(48)
    data = Dataset([np.full((2, 2), float(n)) for n in numbers], numbers % 2, numbers)
    run = make_run(make_method("RecordingClassifier", feature=[0, 1]), data, repeats=1, inner_folds=3, scaling="none")
    full, reduced = [], []
    for one_pass, results in ((True, full), (False, reduced)):
        evaluate(replace(run, protocol=replace(run.protocol, one_pass=one_pass)), tmp_path, n_jobs=1)
        results += [pair for pair in log if len(pair[0] + pair[1]) == 48]
        log.clear()
    assert len(full) == 2 * len(reduced) > 0


def test_auc_within_folds_matches_sklearn(tmp_path):
    result = evaluate(make_run(make_method("Scorer"), repeats=2), tmp_path, n_jobs=1)
    folds = pd.read_csv(result.folder / "predictions.csv").groupby(["repeat", "fold"])
    expected = np.mean([roc_auc_score(fold.label, fold.score) for _, fold in folds])
    assert result.summary["auc_within_folds"] == pytest.approx(expected)


def test_only_nested_selection_is_unbiased_on_noise(tmp_path):
    scores = {"nested": [], "best_of_grid": []}
    for seed in range(6):
        rng = np.random.default_rng(seed)
        data = Dataset(list(rng.normal(size=(40, 1, 25))), rng.permutation(40) % 2, np.arange(40))
        for selection, results in scores.items():
            method = make_method("OneFeature", feature=list(range(25)))
            run = make_run(method, data, repeats=1, inner_folds=2, selection=selection)
            results.append(evaluate(run, tmp_path, n_jobs=1).summary["accuracy_mean"])
    assert abs(np.mean(scores["nested"]) - 0.5) < 0.09
    assert np.mean(scores["best_of_grid"]) > 0.6


def test_best_of_grid_equals_best_fixed_run(tmp_path):
    def compute_accuracy(shift):
        run = make_run(make_method(shift=shift), selection="best_of_grid")
        return evaluate(run, tmp_path, n_jobs=1).summary["accuracy_mean"]

    fixed = [compute_accuracy(shift) for shift in (-3, 0, 3)]
    assert compute_accuracy([-3, 0, 3]) == max(fixed) > max(fixed[0], fixed[2])


def test_nested_selection_finds_best_point(tmp_path):
    directory = evaluate(make_run(make_method(shift=[-9, 0, 9])), tmp_path, n_jobs=1).folder
    assert {row["parameters"] for row in read_rows(directory, "folds.csv")} == {'{"shift": 0}'}


def read_without_timings(result):
    """Return a run's tables and summary without the fields that depend on CPU time."""
    tables = {name: read_rows(result.folder, name) for name in result.summary["files"]}
    for row in tables["folds.csv"]:
        del row["seconds"]
    timing_keys = ("cpu_seconds", "files", "checksum")
    return tables, {key: value for key, value in result.summary.items() if key not in timing_keys}


@pytest.mark.parametrize(
    ("method", "data"),
    [
        (Method("bag_misvm", "mil.BagMISVM", SVRSVM.parameters), lambda: load("musk1")),
        (replace(SVRSVM, oracle=True), make_dataset),
        (make_method("WarningScorer", shift=[-1, 0, 1]), make_dataset),
    ],
)
def test_one_pass_gives_both_selections(tmp_path, method, data):
    def result(selection, directory):
        run = make_run(method, data(), repeats=1, selection=selection, scaling=["standard", "minmax"])
        return evaluate(run, tmp_path / directory, n_jobs=1)

    nested, shared = result("nested", "a"), result("best_of_grid", "a")
    alone, nested_later = result("best_of_grid", "b"), result("nested", "b")
    assert [r.computed for r in (nested, shared, alone, nested_later)] == [4, 0, 4, 4]
    assert read_without_timings(shared) == read_without_timings(alone) and read_without_timings(
        nested
    ) == read_without_timings(nested_later)
    assert nested.summary["pass_key"] == shared.summary["pass_key"]
    for full, part in zip(*(read_rows(r.folder, "folds.csv") for r in (nested, shared)), strict=True):
        assert float(part["seconds"]) < float(full["seconds"])


def test_nested_fold_equals_fixed_run_of_selected_candidate(tmp_path):
    scalings = ["none", "minmax", "standard"]
    directory = evaluate(make_run(make_method(shift=[-0.1, 0, 0.1]), scaling=scalings), tmp_path, n_jobs=1).folder
    folds = read_rows(directory, "folds.csv")
    assert len({row["parameters"] for row in folds}) > 2
    for row in folds:
        chosen = json.loads(row["parameters"])
        fixed = evaluate(
            make_run(make_method(shift=chosen["shift"]), scaling=chosen["scaling"]), tmp_path, n_jobs=1
        ).folder
        for name in ("predictions.csv", "instances.csv"):
            actual, expected = (
                [r for r in read_rows(f, name) if (r["repeat"], r["fold"]) == (row["repeat"], row["fold"])]
                for f in (directory, fixed)
            )
            assert actual == expected != []


def test_scalings_are_searched_without_grid(tmp_path):
    data = make_dataset(shift=3)
    data = replace(data, bags=[bag * [1, 1e6, 1, 1] for bag in data.bags])  # without scaling, noise dominates
    directory = evaluate(make_run(data=data, scaling=["none", "standard"]), tmp_path, n_jobs=1).folder
    assert {row["parameters"] for row in read_rows(directory, "folds.csv")} == {'{"scaling": "standard"}'}


@pytest.mark.parametrize("scaling", ["z", ["standard", "z"], [], 3, [["standard"]]])
def test_invalid_scaling_is_rejected_before_any_write(tmp_path, scaling):
    with pytest.raises(InputError, match="scaling"):
        evaluate(make_run(scaling=scaling), tmp_path, n_jobs=1)
    assert not list(tmp_path.iterdir())


def test_warnings_are_attributed_to_their_fit(tmp_path):
    def get_warnings(shifts, selection):
        summary = evaluate(
            make_run(make_method("WarningScorer", shift=shifts), selection=selection), tmp_path, n_jobs=1
        ).summary
        return summary["converged"], set(summary["warnings"])

    search_warnings = {f"While choosing parameters: shifted by {shift}" for shift in (-9, 9)}
    assert get_warnings([-9, 0, 9], "nested") == (True, search_warnings)
    assert get_warnings([-9, 0, 9], "best_of_grid") == (True, set())
    assert get_warnings([-9, 0.01, 9], "best_of_grid") == (False, {"shifted by 0.01"})


@pytest.mark.parametrize("order", [("nested", "best_of_grid"), ("best_of_grid", "nested")])
def test_instance_score_limit_does_not_change_results(tmp_path, monkeypatch, order):
    def results(directory):
        runs = [make_run(make_method(shift=[-0.2, 0, 0.2]), selection=s, scaling=["minmax", "none"]) for s in order]
        return [read_without_timings(evaluate(run, tmp_path / directory, n_jobs=1)) for run in runs]

    expected = results("all")
    monkeypatch.setattr("mil.evaluation.execution.fold.MAX_INSTANCE_SCORES", 10)
    assert results("few") == expected and "instances.csv" in expected[0][0]
    for path in (tmp_path / "few").rglob("*.npz"):
        with np.load(path) as fold:
            assert len(fold.get("outputs.instance_score", [])) <= 1 < len(fold["outputs.score"])


def test_auc_selection_is_invariant_to_fold_score_scale():
    target = BinaryTarget(np.arange(8) % 2)
    search = InnerSearch(make_method("Scorer", shift=[0, 1]), target, Protocol(inner_folds=2, scoring="auc"), 0)
    y = search.held_out_target.y
    flawed = y.astype(float)  # 14 of 16 pairs are concordant
    flawed[y.argmax()] = 0
    shifted = y + np.repeat([0.0, 10.0], 4)  # all pairs within folds are concordant, and 12 of 16 pooled
    search.held_out_outputs = [{"score": scores, "predicted": y} for scores in (flawed, shifted)]
    assert roc_auc_score(y, flawed) > roc_auc_score(y, shifted)
    assert search.find_best() == 1
    assert not target.is_scored_per_fold("auc", [np.array([0, 1]), np.array([2, 4])])
