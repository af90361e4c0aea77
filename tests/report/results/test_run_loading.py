"""Discovery of runs, and reporting of those that cannot be loaded."""

import json

import pytest

from mil.report.results.loading import load_runs
from mil.utils.checksums import hash_folds
from tests.report.result_stores import store_failure, store_predictions, store_run


def test_load_runs_follows_symlinks_without_duplicates(tmp_path):
    root = tmp_path / "results"
    direct_run = store_run(root / "z", "fox", "dd")
    store_run(tmp_path / "elsewhere", "fox", "mica")
    (root / "linked").symlink_to(tmp_path / "elsewhere")
    (root / "again").symlink_to(direct_run)
    (root / "z" / "loop").symlink_to(root)
    (root / "dangling").symlink_to(tmp_path / "gone")
    runs, problems = load_runs(root)
    assert [(run.method, run.relative_path.partition("/")[0]) for run in runs] == [("mica", "linked"), ("dd", "z")]
    assert [(problem.relative_path, "link" in problem.message) for problem in problems] == [("dangling", True)]


def test_load_runs_reports_missing_summary(tmp_path):
    directory = store_run(tmp_path, "fox", "dd")
    (directory / "summary.json").unlink()
    (tmp_path / "fox" / "mica-nested-0123abcd").mkdir(parents=True)
    (tmp_path / "fox" / "folds.csv").write_text("repeat,fold,bag\n")  # Not a run's file.
    statuses = {problem.relative_path: problem.status for problem in load_runs(tmp_path)[1]}
    assert statuses == {directory.name: "unfinished", "fox/mica-nested-0123abcd": "unfinished"}


@pytest.mark.parametrize("name", ["folds.csv", "predictions.csv"])
def test_load_runs_rejects_truncated_format1_table(tmp_path, name):
    path = store_predictions(store_run(tmp_path, "fox", "dd"), [0.25], [1]) / name
    assert load_runs(tmp_path)[1] == []
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    (run,), (problem,) = load_runs(tmp_path)
    assert problem.relative_path.endswith(name)
    assert list(run.table_errors) == [name]
    assert bool(run.folds) == (name != "folds.csv")


def test_format1_fold_checksums_come_from_predictions(tmp_path):
    store_predictions(store_run(tmp_path, "fox", "dd", repeats=2), [0.25], [1])
    expected = hash_folds([f"{fold}{bag}" for bag in range(10)] for fold in range(10))
    assert load_runs(tmp_path)[0][0].fold_checksums == [expected] * 2


def test_failure_on_user_file_is_not_assigned_to_benchmark(tmp_path):
    path = store_failure(tmp_path, "fox", "dd") / "failure.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"config": {"dataset": {"path": "fox.csv"}}}))
    assert load_runs(tmp_path)[1][0].dataset == "file fox"
