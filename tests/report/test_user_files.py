"""The report and the data set plot replace or delete only files that milbench wrote."""

import os
import time

import numpy as np
import pytest

import mil
from mil.report.build import build_report
from mil.utils.files import get_resource_path
from mil.utils.output_files import is_own_output, write_output
from tests.report.result_stores import store_run


@pytest.fixture
def output(tmp_path):
    store_run(tmp_path / "runs", "a", "svrsvm")
    (tmp_path / "paper").mkdir()
    return tmp_path / "paper"


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("name", ["references.bib", "report.html", "other.tex"])
def test_build_report_refuses_to_replace_user_file(output, name):
    (output / name).write_text("user content")
    with pytest.raises(mil.InputError, match=name):
        build_report(output.parent / "runs", output)
    assert read_files(output) == {name: b"user content"}
    build_report(output.parent / "runs", output, overwrite=True)
    assert (output / name).read_text() != "user content"


def test_build_report_protects_edited_output(output):
    build_report(output.parent / "runs", output)
    (output / "other.tex").write_text("edited")
    files = read_files(output)
    with pytest.raises(mil.InputError, match=r"other\.tex"):
        build_report(output.parent / "runs", output, names={"a": "Renamed"})
    assert read_files(output) == files


def test_rebuild_keeps_edited_stale_file_and_outputs_of_other_tasks(output):
    build_report(output.parent / "runs", output)
    (output / "other.tex").write_text("edited")
    with write_output(output / "predictions.csv") as path:
        path.write_text("bag,score")
    store_run(output.parent / "runs", "fox", "svrsvm", np.full((1, 5), 0.5))
    build_report(output.parent / "runs", output, datasets=["fox"])
    assert [path.name for path in output.glob("other.*")] == ["other.tex"]
    assert (output / "predictions.csv").exists()


def test_legacy_report_is_replaced_unless_modified(output):
    for name in ("report.html", "other.md", "problems.md", "notes.md"):
        (output / name).write_text("old")
    (output / ".report-files").write_text("other.md\nproblems.md\n../runs\n")
    os.utime(output / "other.md", (time.time() + 3600,) * 2)
    with pytest.raises(mil.InputError, match=r"other\.md"):
        build_report(output.parent / "runs", output)
    os.utime(output / "other.md")
    build_report(output.parent / "runs", output)
    assert [name for name, content in read_files(output).items() if content == b"old"] == ["notes.md"]
    assert not (output / ".report-files").exists()


def test_committed_reports_are_replaceable():
    paths = list(get_resource_path("results").glob("*/report/[!.]*"))
    paths = [path for path in paths if (path.parents[1] / "runs.jsonl.gz").exists()]
    assert paths and [path for path in paths if not is_own_output(path)] == []


def test_describe_refuses_to_replace_user_file(tmp_path):
    data = mil.data.Dataset([np.eye(2), np.ones((3, 2))], None, np.arange(2))
    path = tmp_path / "plot.svg"
    path.write_text("user content")
    with pytest.raises(mil.InputError, match="overwrite"):
        mil.describe(data, plot=path)
    assert path.read_text() == "user content"
    mil.describe(data, plot=path, overwrite=True)
    assert "<svg" in path.read_text() and is_own_output(path)
