"""Run identity, checksums, and protection of user files."""

import json
import shutil
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pytest

from mil.evaluation import Method, evaluate
from mil.evaluation.results import store
from mil.evaluation.results.loading import prune_tables
from mil.exceptions import DataWarning, InputError
from mil.report.build import build_report
from mil.report.results.loading import load_runs
from mil.utils.checksums import hash_folds, hash_json
from tests.evaluation.toys import make_dataset, make_method, make_run, read_rows


@pytest.fixture
def run(tmp_path):
    return lambda planned_run=None: evaluate(planned_run or make_run(), tmp_path, n_jobs=1)


def truncate(path):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-2]))


def change_digit(path):
    path.write_text(path.read_text().replace("\n1,", "\n0,", 1))


@pytest.mark.parametrize("name", store.TABLE_NAMES)
@pytest.mark.parametrize("corrupt", [truncate, change_digit, Path.unlink])
def test_corrupt_table_is_reported_and_rebuilt(run, tmp_path, name, corrupt):
    path = run().folder / name
    original = path.read_bytes()
    corrupt(path)
    [stored_run], [problem] = load_runs(tmp_path)
    assert problem.relative_path.endswith(name) and bool(stored_run.folds) == (name != "folds.csv")
    with pytest.warns(DataWarning, match=name):
        run()
    assert path.read_bytes() == original and load_runs(tmp_path)[1] == []


@pytest.mark.parametrize("edit", [{"auc_mean": 0.5}, {"method": "other"}, {"checksum": None}, {"format_version": 2}])
def test_edited_summary_is_reported_and_rebuilt(run, tmp_path, edit):
    first = run()
    (first.folder / "summary.json").write_text(json.dumps(first.summary | edit))
    runs, [problem] = load_runs(tmp_path)
    assert runs == [] and "edited" in problem.message
    with pytest.warns(DataWarning, match="edited"):
        assert run().summary == first.summary


def test_crlf_and_pruning_pass_verification(run, tmp_path):
    directory = run().folder
    for path in directory.iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    for _ in range(2):
        prune_tables(directory, ["instances.csv", "predictions.csv"])
    assert load_runs(tmp_path)[1] == []
    assert run().summary["pruned"] == ["instances.csv", "predictions.csv"]
    assert sorted(path.name for path in directory.iterdir()) == ["folds.csv", "summary.json"]


def test_fold_checksums_match_predictions(run):
    result = run()
    folds = defaultdict(lambda: defaultdict(list))
    for row in read_rows(result.folder):
        folds[row["repeat"]][row["fold"]].insert(0, row["bag"])
    checksums = result.summary["fold_checksums"]
    assert checksums == [hash_folds(repeat.values()) for repeat in folds.values()]
    assert run(make_run(make_method("Centroid"), repeats=3)).summary["fold_checksums"][:2] == checksums
    assert len({*checksums, *run(make_run(seed=1)).summary["fold_checksums"]}) == 4
    assert result.summary["processor"]


def test_setting_order_does_not_affect_directory_or_grid(run):
    def make_pooled(order):
        inner = {"_target_": "sklearn.linear_model.LogisticRegression", "C": [1, 2], "tol": [0.1, 0.01]}
        outer = {"pooling": ["mean", "max"], "estimator": dict(order(inner.items()))}
        return Method("pooled", "mil.PooledClassifier", dict(order(outer.items())))

    assert [[*p.items()] for p in make_pooled(list).points()] == [[*p.items()] for p in make_pooled(reversed).points()]
    assert [point["estimator__C"] for point in make_pooled(reversed).points()] == [1, 2] * 4
    first, second = (run(make_run(make_pooled(order), repeats=1, folds=2)) for order in (list, reversed))
    assert (second.folder, second.computed) == (first.folder, 0)


def test_run_supersedes_only_equivalent_format_1_runs(run, tmp_path):
    def store_as_format_1(planned_run):
        result = run(planned_run)
        config, redrawn = planned_run.config(), planned_run.redraw(1).checksum() if planned_run.redraw else False
        key = hash_json([config | {"dataset": ["standard", redrawn]}, planned_run.data_checksum])[:8]
        old = result.folder.rename(result.folder.with_name(f"{result.folder.name[:-8]}{key}.old"))
        summary = {k: v for k, v in result.summary.items() if k not in ("files", "checksum")} | {
            "format_version": 1,
            "config": config,
        }
        (old / "summary.json").write_text(json.dumps(summary))
        return old

    def make_svrsvm_run(data=None, **parameters):
        return make_run(Method("svrsvm", "mil.SVRSVM", parameters), data, repeats=1, folds=2)

    equivalent = [make_svrsvm_run(C=1, epsilon=0.1, tol=0.01), make_svrsvm_run(epsilon=0.1, C=1, tol=0.01)]
    others = [make_svrsvm_run(C=2, epsilon=0.1), make_svrsvm_run(make_dataset(1), **equivalent[0].method.parameters)]
    others.append(replace(equivalent[0], redraw=make_dataset))
    old = [path.rename(path.with_suffix("")) for path in list(map(store_as_format_1, equivalent + others))]
    shutil.copy(old[0] / "folds.csv", old[0] / "my notes.csv")
    assert len(load_runs(tmp_path)[0]) == 5
    new = run(make_svrsvm_run(tol=0.01, C=1, epsilon=0.1)).folder
    assert {stored_run.directory for stored_run in load_runs(tmp_path)[0]} == {new, *old[2:]}
    assert [path.name for path in old[0].iterdir()] == ["my notes.csv"] and not old[1].exists()


def test_modified_table_is_backed_up_before_rebuild(run):
    path = run().folder / "predictions.csv"
    annotated = "comment," + path.read_text()
    path.write_text(annotated)
    with pytest.warns(DataWarning, match="rebuilt"):
        run()
    assert [backup.read_text() for backup in path.parent.glob("*.bak")] == [annotated]


def test_rebuild_keeps_user_files_with_reserved_names(run, monkeypatch):
    planned_run = make_run(make_method("Centroid"))  # writes no instances.csv
    directory = run(planned_run).folder
    user_files = [directory / name for name in ("instances.csv", "curves.png", "failure.json")]
    for path in user_files:
        path.write_text("repeat,fold,mine")
    monkeypatch.setattr("platform.python_version", lambda: "4.0")
    assert run(replace(planned_run)).computed == 8
    assert {path.read_text() for path in user_files} == {"repeat,fold,mine"}


def test_user_file_in_run_directory_stops_write(run, tmp_path):
    directory = make_run().folder(tmp_path)
    directory.mkdir(parents=True)
    (directory / "predictions.csv").write_text("mine")
    with pytest.raises(InputError, match=r"Refusing to replace .*predictions\.csv"):
        run()
    assert {path.name: path.read_text() for path in directory.iterdir()} == {"predictions.csv": "mine"}


def test_failed_rebuild_keeps_previous_result(run, monkeypatch):
    def fail(path, content):
        raise OSError("disk full")

    directory = run().folder
    expected = {path.name: path.read_bytes() for path in directory.iterdir()}
    monkeypatch.setattr("platform.python_version", lambda: "4.0")
    monkeypatch.setattr(store, "_write_json", fail)
    with pytest.raises(OSError, match="disk full"):
        run()
    assert {path.name: path.read_bytes() for path in directory.iterdir()} == expected


def test_data_notes_are_stored_updated_and_escaped(run, tmp_path):
    def run_with_note(note):
        return run(make_run(make_method("Centroid"), replace(make_dataset(), benchmark=True, notes=[note])))

    assert run_with_note("First note.").summary["data_notes"] == ["First note."]
    note = "=Column <script>x</script> is no feature."
    assert run_with_note(note).computed == 0
    report = build_report(tmp_path)
    page = (report / "report.html").read_text()
    assert "&lt;script&gt;x&lt;/script&gt; is no feature." in page and "<script>x" not in page
    assert "First note" not in page
    assert [row["note"] for row in read_rows(report, "data_notes_toy.csv")] == [f"'{note}"]
