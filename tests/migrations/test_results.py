"""Stored results of formats 1 to 3 load completely, and pair with new runs."""

import json
import shutil
from pathlib import Path

import pytest

import mil
from mil.evaluation import Method, Protocol, Run, evaluate
from mil.evaluation.diagnostics.schema import Diagnostics
from mil.evaluation.results.loading import read_run

RELEASED = Path(__file__).parents[1] / "released"


@pytest.mark.parametrize("version", [1, 2, 3])
def test_released_run_pairs_with_new_run(version, tmp_path):
    stored = read_run(next(RELEASED.glob(f"format{version}/results/train/svrsvm-nested-*")))
    data = mil.data.read(RELEASED / f"format{version}/train.csv")
    protocol = Protocol(repeats=stored.repeats, folds=stored.folds_per_repeat)
    fresh = read_run(evaluate(Run(data, Method("size", "mil.MaxNorm"), protocol), tmp_path, n_jobs=1).folder)
    assert stored.fold_checksums == fresh.fold_checksums
    assert stored.find_shared_repeats(fresh) == list(range(stored.repeats))


def test_findings_migrate_to_diagnostics():
    directory = next(RELEASED.glob("format3/results/survival/softpool-*"))
    findings = json.loads((directory / "summary.json").read_text())["findings"]
    diagnostics = Diagnostics.from_dict(read_run(directory).summary["diagnostics"])
    assert list(diagnostics.overall["concordance"]) == findings["overall"]["concordance"]
    assert diagnostics.plots[0].lines[0].y == findings["plot"]["lines"][0]["y"]
    assert (diagnostics.tables[0].rows, diagnostics.notes) == (findings["tables"][0]["rows"], findings["notes"])


def test_bootstrap_intervals_get_note():
    summary = read_run(next(RELEASED.glob("format2/results/train/svrsvm-nested-*"))).summary
    assert "bootstrap" in Diagnostics.from_dict(summary["diagnostics"]).list_notes()[-1]


def test_new_pooled_run_supersedes_format_3_run(tmp_path):
    original = next(RELEASED.glob("format3/results/binary/pooled-*"))
    directory = shutil.copytree(original, tmp_path / "binary" / original.name)
    config = read_run(directory).summary["config"]
    assert config["method"]["estimator"]["_target_"].startswith("mil.")
    data = mil.data.read(
        RELEASED / "format3/binary.csv", label_column="label", ignore_columns=config["dataset"]["ignore_columns"]
    )
    protocol = Protocol(**config["cv"], scaling=config["dataset"]["scaling"])
    result = evaluate(Run(data, Method.from_config(config["method"]), protocol), tmp_path, n_jobs=1)
    assert list(directory.parent.iterdir()) == [result.folder]
