"""`task=report`, and the output of `task=evaluate` on published and reference results."""

import pytest

from mil.cli.arguments import normalize_arguments
from mil.evaluation.results.collection import write_collection
from mil.exceptions import InputError
from mil.report.results import reference
from mil.report.results.loading import load_runs
from mil.utils.files import get_resource_path
from tests.cli.tasks.jobs import run_task, table, write
from tests.report.result_stores import store_run

MAX_NORM = {"name": "max_norm", "_target_": "mil.MaxNorm"}
TWO_FOLDS = {"cv": {"repeats": 1, "folds": 2}}


def test_report_task_applies_scoring_and_overwrite(tmp_path):
    store_run(tmp_path, "a", "dd")
    (tmp_path / "report").mkdir()
    (tmp_path / "report/other.md").write_text("user content")
    with pytest.raises(InputError, match="overwrite"):
        run_task("report", results_dir=tmp_path)
    run_task("report", results_dir=tmp_path, scoring="auc", overwrite=True)
    assert "| Method | AUC (%) |" in (tmp_path / "report/other.md").read_text("utf-8")


def test_unknown_report_key_raises(tmp_path):
    with pytest.raises(InputError, match=r"report\.method\. Valid keys: methods"):
        run_task("report", results_dir=tmp_path, report={"method": ["dd"]})


def test_display_name_accepts_any_text():
    assert normalize_arguments(["report.names.a=Net (2, deep)"], [get_resource_path("conf")]) == [
        "++report.names.a='Net (2, deep)'"
    ]


def test_evaluate_shows_no_published_result_for_user_file(tmp_path, capsys):
    run_task(
        "evaluate",
        write(tmp_path / "fox.csv", table()),
        MAX_NORM | {"name": "svrsvm"},
        results_dir=tmp_path,
        **TWO_FOLDS,
    )
    text = capsys.readouterr().out
    assert "MaxNorm named svrsvm on file fox" in text
    assert "published" not in text.lower()


def test_evaluate_reports_agreement_with_reference(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(reference, "get_resource_path", lambda directory: tmp_path)
    settings = TWO_FOLDS | {"method": MAX_NORM, "dataset": {"name": "musk1"}}
    run_task("evaluate", results_dir=tmp_path / "earlier", **settings)
    write_collection(tmp_path / "paper", load_runs(tmp_path / "earlier")[0])
    capsys.readouterr()
    run_task("evaluate", results_dir=tmp_path / "fresh", **settings)
    assert "all 92 predicted labels agree" in capsys.readouterr().out
