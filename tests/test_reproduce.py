"""`reproduce.py` and `collect.py`, on a tiny results folder."""

import csv
import json
import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest

from mil.cli import main
from mil.evaluation.results import store
from mil.exceptions import InputError
from mil.report.results.loading import load_runs
from mil.utils.checksums import hash_text_file
from tests.evaluation.toys import read_rows

SCRIPTS = Path(__file__).resolve().parent.parent / "scripts"
SWEEP = "experiment=figure2 method=svrsvm method.gamma=0.5 method.C=[1,5] dataset.witness_rate=0.6 dataset.n_bags=50"


@pytest.fixture(scope="module")
def computed(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tiny")
    words = [*SWEEP.split(), "selection=nested,best_of_grid", "cv.repeats=2", "n_jobs=1", f"results_dir={directory}"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["milbench", "-m", *words])
        patch.setattr(sys, "path", list(sys.path))
        main()
    return directory


@pytest.fixture
def results(computed, tmp_path):
    return shutil.copytree(computed, tmp_path / "results")


@pytest.fixture
def reproduce(results, monkeypatch):
    """Run the script on the results. Returns what it exits with."""
    monkeypatch.syspath_prepend(SCRIPTS)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["reproduce.py", *line.split(), "--n-jobs=1", f"--results-dir={results}"])
        try:
            return import_module("reproduce").main() or 0
        except SystemExit as stop:
            return stop.code

    return run


def rewrite(results, name, column, change):
    """As other code would have stored it: the first bag of every fold changes, and the checksum fits."""
    directory = next(results.glob("*/*-nested-*"))
    table = read_rows(directory, name)
    for row in {row["repeat"]: row for row in reversed(table)}.values():
        row[column] = change(row[column])
    with (directory / name).open("w", newline="") as file:
        csv.writer(file).writerows([table[0].keys(), *(row.values() for row in table)])
    edit_summary(directory, lambda summary: summary["files"].update({name: hash_text_file(directory / name)}))


def edit_summary(directory, change):
    change(summary := json.loads((directory / "summary.json").read_text()))
    store.write_summary(directory, summary)


def test_current_results_pass(reproduce, capsys):
    assert reproduce("--check --only figure2") == reproduce("--check --quick --only figure2") == 0
    assert capsys.readouterr().out.splitlines() == ["figure2: 2 checked, 0 differ.", "figure2: 1 checked, 0 differ."]


@pytest.mark.parametrize(
    ("column", "change", "message"),
    [
        ("predicted", lambda old: 1 - int(old), "1 of 20 predictions differ"),
        ("score", lambda old: float(old) + 1, "scores differ"),
        ("bag", lambda old: f"{old}x", "other test bags"),
    ],
)
def test_changed_prediction_fails(reproduce, results, column, change, message):
    rewrite(results, "predictions.csv", column, change)
    assert message in reproduce("--check --only figure2")


def test_quick_sample_skips_run_with_boundary_score(reproduce, results):
    def sample():
        runs = [run.copy_with(method=run.selection, cpu_seconds=0) for run in load_runs(results)[0]]
        return {run.method for run in import_module("recheck").select_quick_sample(runs)}

    assert sample() == {"nested", "best_of_grid"}
    rewrite(results, "predictions.csv", "score", lambda old: 4e-9)
    assert sample() == {"best_of_grid"}


def test_damage_changed_settings_and_missing_experiment_fail(reproduce, results):
    first, second = (path.parent for path in results.glob("*/*/summary.json"))
    (first / "predictions.csv").unlink()
    edit_summary(second, lambda summary: summary["config"]["method"].update(epsilon=0.3))
    said = reproduce("--check --only figure2 sival figure1")
    assert all(part in said for part in ("It is missing", "under method", "nothing of sival", "nothing of figure1"))


def test_pruned_results_are_checked_by_folds(reproduce, results):
    assert reproduce("--prune") == 0
    assert {path.name for path in results.glob("synthetic*/*/*")} == {"summary.json", "folds.csv"}
    assert load_runs(results)[1] == [] and reproduce("--check --only figure2") == 0
    rewrite(results, "folds.csv", "accuracy", lambda old: float(old) - 0.05)
    assert "accuracy was" in reproduce("--check --only figure2")


def test_collection_is_checked_and_accepts_new_runs(reproduce, results, computed):
    collect = import_module("collect").collect
    shutil.rmtree(results)
    assert "2 new runs, replacing 0" in collect(computed, results)
    assert reproduce("--check --only figure2") == 0
    fresh = results.with_name("fresh") / "synthetic-0.6" / "svrsvm-nested-00000000"  # as after a change of its grid
    shutil.copytree(next(computed.glob("*/*-nested-*")), fresh)
    edit_summary(fresh, lambda summary: summary["config"]["method"].update(epsilon=0.3))
    assert "1 new runs, replacing 1, and 1 others" in collect(fresh.parents[1], results)
    assert "00000000: its command gives other settings" in reproduce("--check --only figure2")
    (fresh / "folds.csv").unlink()
    with pytest.raises(InputError, match="Nothing was collected"):
        collect(fresh.parents[1], results)


def test_estimate_counts_stale_runs_and_overhead(reproduce, results, monkeypatch):
    script = import_module("reproduce")
    runs = [run.copy_with(cpu_seconds=100) for run in load_runs(results)[0]]
    monkeypatch.setattr(script, "load_reference_runs", lambda: runs)
    finished = script.estimate_remaining_seconds("figure2", results, 2)
    for run in runs:
        edit_summary(run.directory, lambda summary: summary.update(source_checksum="older code"))
    assert finished > 0
    assert 50 < script.estimate_remaining_seconds("figure2", results, 2) - finished < 51  # one pass gives both runs
    assert script.estimate_remaining_seconds("table1", results, 2) is None


def test_figure_1_is_checked_against_new_fit(reproduce, results, monkeypatch):
    drawn = import_module("illustrations").synthetic_fit()
    (results / "illustrations.json").write_text(json.dumps(drawn))
    assert reproduce("--check --only figure1") == 0
    drawn["sample"]["ratio"][0] += 1
    (results / "illustrations.json").write_text(json.dumps(drawn))
    assert "sample.ratio differs" in reproduce("--check --only figure1")
