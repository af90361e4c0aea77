"""The reference results. All tests except the last use synthetic collections."""

import json

import pytest

import mil
from mil.evaluation.results.collection import write_collection
from mil.exceptions import DataWarning, InputError
from mil.report.build import build_sections
from mil.report.results import reference
from mil.report.results.frames import load_run_frame
from mil.report.results.loading import load_runs
from tests.report.result_stores import (
    build_named_sections,
    get_row_labels,
    get_rows,
    make_constant_scores,
    store_predictions,
    store_run,
)


@pytest.fixture
def user_dir(tmp_path, monkeypatch):
    """The user's results directory."""
    results = tmp_path / "checkout"
    for dataset in ("fox", "tiger", "musk1"):
        for method, accuracy in {"svrsvm": 0.7, "dd": 0.6, "svrsvm_plus_no_x": 0.5}.items():
            store_predictions(store_run(results / "paper" / dataset, dataset, method, accuracy), [0.2, 0.9], [0, 1])
    store_run(results / "paper" / "fox", "fox", "svrsvm", selection="best_of_grid")
    for dataset in ("fox", "tiger"):
        for method in ("svrsvm", "mind"):
            store_run(
                results / "leaderboard" / dataset, dataset, method, make_constant_scores(0.4), config={"cv.folds": 5}
            )
    for name in ("paper", "leaderboard"):
        write_collection(tmp_path / "shipped" / name, load_runs(results / name)[0])
    monkeypatch.setattr(reference, "get_resource_path", lambda directory: tmp_path / "shipped")
    (tmp_path / "user").mkdir()
    return tmp_path / "user"


def test_baselines_are_added_to_tables_tests_and_ranks(user_dir):
    for dataset in ("fox", "tiger"):
        store_run(user_dir, dataset, "mine", 0.9, repeats=3)
    report = build_named_sections(user_dir, reference=True)
    table = report["table1"].tables[0]
    assert {key: cells[-1] for (key,), cells in get_rows(table).items()} == {
        "SVR-SVM": "70.0",
        "DD": "60.0",
        "mine": "*90.0",
    }
    assert len(table.header) == 4
    assert table.notes[-1] == "From milbench's reference results: SVR-SVM; DD."
    assert get_rows(report["paired_tests"].tables[0])["mine", "SVR-SVM"] == ["2", "2 / 0 / 0", "2 / 0 / 0"]
    assert get_row_labels(report["ranks_table1_nested"].tables[0]) == ["mine", "SVR-SVM", "DD"]


def test_collection_on_user_folds_is_preferred(user_dir):
    store_run(user_dir, "fox", "mine", config={"cv.folds": 5})
    assert get_row_labels(build_named_sections(user_dir, reference=True)["table1"].tables[0]) == [
        "SVR-SVM",
        "MInD",
        "mine",
    ]
    named = build_named_sections(user_dir, reference=True, methods=["mine", "svrsvm", "dd"])["table1"].tables[0]
    assert [row[1].text[:4] for row in named.rows] == ["80.0", "40.0", "60.0"]


def test_duplicate_of_reference_run_is_shown_once_and_variant_separately(user_dir):
    store_run(user_dir, "fox", "svrsvm", 0.2, repeats=2)
    store_run(user_dir, "tiger", "svrsvm", 0.3)
    store_run(user_dir, "fox", "dd", 0.1, config={"method.C": 3})
    table = get_rows(build_named_sections(user_dir, reference=True)["table1"].tables[0])
    assert list(table) == [("SVR-SVM",), ("DD",), ("DD [method.C=3]",)]
    assert [cell.lstrip("*")[:4] for cell in table["SVR-SVM",]] == ["30.0", "70.0", "50.0"]


def test_reference_report_needs_no_user_runs(user_dir):
    with pytest.warns(DataWarning, match="no directory"):
        report = build_named_sections(user_dir / "absent", reference=True, datasets=["musk1"])
    assert [record["method"] for record in report["table1"].records] == ["dd", "svrsvm"]


def test_dataset_without_reference_results_raises(user_dir):
    store_run(user_dir, "fox", "mine", config={"dataset.path": "fox.csv"})
    with pytest.raises(InputError, match="no results on file fox"):
        build_named_sections(user_dir, reference=True)


def test_describe_agreement_counts_labels_of_shared_repeats(user_dir):
    def describe_agreement(directory):
        return reference.describe_agreement(json.loads((directory / "summary.json").read_text()), directory)

    directory = store_predictions(store_run(user_dir, "fox", "dd", repeats=2), [0.2, 0.9], [0, 1])
    assert "all 200 predicted labels agree" in describe_agreement(directory)
    assert "50 of 200 predicted labels differ" in describe_agreement(
        store_predictions(directory, [0.2, 0.9, 0.9, 0.9], [0, 1])
    )
    assert describe_agreement(store_run(user_dir, "fox", "dd", config={"method.C": 3})) is None
    assert describe_agreement(store_run(user_dir, "fox", "svrsvm", selection="best_of_grid", repeats=2)) is None
    # That reference run has no predictions.
    assert "all 100 fold scores agree" in describe_agreement(
        store_run(user_dir, "fox", "mind", make_constant_scores(0.4), config={"cv.folds": 5})
    )


def test_baseline_on_other_folds_is_shown_but_not_ranked(user_dir):
    for dataset in ("fox", "tiger"):
        store_run(user_dir, dataset, "mine", make_constant_scores(0.5), config={"cv.folds": 5}, cpu_seconds=1)
    report = build_named_sections(user_dir, reference=True, methods=["mine", "svrsvm", "dd"])
    ranks = report["ranks_table1_nested"]
    assert get_row_labels(ranks.tables[0]) == ["mine", "SVR-SVM"]
    assert {record["against"] for record in ranks.records + report["paired_tests"].records} == {"svrsvm"}
    assert ranks.notes[-1] == "Not ranked, because the folds differ from those of the other runs: DD."
    table = report["table1"].tables[0]
    assert [cells[-1] for cells in get_rows(table).values()] == ["*50.0", "40.0", "60.0"]
    assert ranks.notes[-1] in table.notes


def test_load_run_frame_adds_reference_runs_on_same_folds(user_dir):
    selected_runs = [store_run(user_dir, "fox", method, config={"cv.folds": 5}) for method in ("mine", "svrsvm")]
    store_run(user_dir, "tiger", "other")
    assert load_run_frame(selected_runs).columns.equals(mil.reference_results().columns)
    frame = load_run_frame(selected_runs, reference=True)
    assert frame[["collection", "method"]].to_numpy().tolist() == [
        ["", "mine"],
        ["", "svrsvm"],
        ["leaderboard", "mind"],
    ]
    assert build_sections(user_dir, run_directories=selected_runs)[1:] == (2, 0)


def test_reference_results_has_one_row_per_run(user_dir):
    table = mil.reference_results().set_index(["collection", "dataset", "method", "selection"])
    assert len(table) == 14
    assert table.loc[("paper", "tiger", "dd", "nested"), "accuracy_mean"] == pytest.approx(0.6)
    assert table["optimistic"].sum() == 1


def test_reference_results_cover_table1():
    table = mil.reference_results().query("collection == 'paper' and method == 'svrsvm' and selection == 'nested'")
    assert {"musk1", "musk2", "elephant", "tiger", "fox"} <= set(table["dataset"])
