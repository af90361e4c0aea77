import shutil
from pathlib import Path

import pandas as pd
import pytest

from mil.evaluation.results.collection import TABLE_NAMES, write_collection
from mil.report.build import build_sections
from mil.report.results.loading import load_runs

RELEASED = Path(__file__).parents[2] / "released"


@pytest.fixture(params=["format1", "format2", "format3"])
def run_directories(request):
    return RELEASED / request.param / "results"


@pytest.fixture
def collection(run_directories, tmp_path):
    write_collection(tmp_path, load_runs(run_directories)[0])
    return tmp_path


def test_collection_round_trip_preserves_tables_and_report(run_directories, collection):
    runs, problems = load_runs(collection)
    assert problems == [] and len(runs) == len(list(run_directories.glob("*/*/summary.json")))
    for run in runs:
        for name in TABLE_NAMES:
            assert run.tables.read_text(name).encode() == (run_directories / run.relative_path / name).read_bytes()
    before, after = (
        [(item.tables, item.records) for item in build_sections(root)[0]] for root in (run_directories, collection)
    )
    assert before == after


def test_pandas_reads_collection_tables(run_directories, collection):
    index = pd.read_json(collection / "runs.jsonl.gz", lines=True)
    table = pd.read_csv(collection / "predictions.csv.gz")
    for relative_path in index["run"]:
        expected = pd.read_csv(run_directories / relative_path / "predictions.csv").filter(regex="^score")
        actual = table.query("run == @relative_path")[expected.columns]
        assert actual.to_numpy().tolist() == expected.to_numpy().tolist()


def test_write_collection_is_idempotent(collection):
    before = {path.name: path.read_bytes() for path in collection.iterdir()}
    write_collection(collection, load_runs(collection)[0])
    assert {path.name: path.read_bytes() for path in collection.iterdir()} == before


@pytest.mark.parametrize("name", ["runs.jsonl.gz", "folds.csv.gz", "predictions.csv.gz"])
def test_truncated_collection_file_is_reported(collection, name):
    (collection / name).write_bytes((collection / name).read_bytes()[:-20])
    [problem] = load_runs(collection)[1]
    assert name in problem.message


def test_run_directory_overrides_collection_entry(run_directories, collection):
    first, *_ = runs = load_runs(collection)[0]
    shutil.copytree(run_directories / first.relative_path, first.directory)
    assert [run.relative_path for run in load_runs(collection)[0]] == [run.relative_path for run in runs]
