"""The content of tables, on synthetic stores. No figure is drawn."""

import json

import numpy as np
import pytest
from scipy import stats

from mil.report.metadata.published import load_gehler_curve
from tests.report.result_stores import (
    build_named_sections,
    get_row_labels,
    get_rows,
    make_constant_scores,
    store_failure,
    store_illustrations,
    store_predictions,
    store_run,
)

GRID = {"method.C": [1, 10]}


def test_table1_cells(tmp_path):
    store_run(tmp_path, "musk1", "svrsvm", make_constant_scores(0.8), config=GRID)
    store_run(tmp_path, "fox", "svrsvm", make_constant_scores(0.6, repeats=1), converged=False)
    store_run(tmp_path, "musk1", "svrsvm", make_constant_scores(0.95), "best_of_grid", config=GRID)
    store_run(tmp_path, "musk1", "mine", make_constant_scores(0.7))
    store_failure(tmp_path, "fox", "mine")
    store_failure(tmp_path, "fox", "dd")
    report = build_named_sections(tmp_path)
    nested, best_of_grid, witnesses = map(get_rows, report["table1"].tables)
    assert nested["SVR-SVM",] == ["*80.0 ± 0.0", "60.0 †", "70.0"]
    assert best_of_grid["SVR-SVM",][:5] == ["95.0", "87.9", "not run", "63.0", "incomplete"]
    assert nested["mine",] == ["70.0 ± 0.0", "failed", "incomplete"]
    assert nested["DD",][:2] == ["not run", "failed"]
    assert witnesses["SVR-SVM",][0] == "40.0"
    assert "Not run by any method: Musk2, Elephant, Tiger." in report["table1"].page_notes
    assert [record["dataset"] for record in report["warnings"].records] == ["fox"]


def test_swept_setting_creates_separate_rows(tmp_path):
    for dataset, C, accuracy in [("a", 10, 0.9), ("a", 2, 0.7), ("b", 10, 0.5)]:
        store_run(tmp_path, dataset, "svrsvm", make_constant_scores(accuracy), config={"method.C": C})
    table = get_rows(build_named_sections(tmp_path)["other"].tables[0])
    assert list(table) == [("SVR-SVM [method.C=2]",), ("SVR-SVM [method.C=10]",)]
    assert [cells[-1] for cells in table.values()] == ["incomplete", "70.0"]


def test_runs_with_equal_settings_get_distinct_variants(tmp_path):
    store_run(tmp_path, "a", "svrsvm")
    store_run(tmp_path / "copy", "a", "svrsvm")
    store_run(tmp_path, "a", "svrsvm", source_checksum="abc")
    settings = [record["settings"] for record in build_named_sections(tmp_path)["other"].records]
    assert len(set(settings)) == 3
    assert "code abc" in settings


def test_note_names_settings_that_differ_within_row(tmp_path):
    store_run(tmp_path, "a", "svrsvm", config={"method.C": 5})
    store_run(tmp_path, "b", "svrsvm")
    assert any("(method.C): SVR-SVM" in note for note in build_named_sections(tmp_path)["other"].notes)


@pytest.mark.parametrize("same", [True, False])
def test_inconsistent_dataset_has_no_bold_cell(tmp_path, same):
    for method, accuracy, checksum in (("svrsvm", 0.9, "a"), ("mind", 0.7, "a" if same else "b")):
        store_run(tmp_path, "slides", method, accuracy, config={"dataset.path": "slides"}, data_checksum=checksum)
    section = build_named_sections(tmp_path)["other"]
    assert any(cell.bold for row in section.tables[0].rows for cell in row) == same
    assert any(note.startswith("Not comparable") for note in section.notes) != same


def test_user_file_is_not_treated_as_benchmark(tmp_path):
    store_run(tmp_path, "fox", "svrsvm", config={"dataset.path": "fox.csv"})
    assert list(build_named_sections(tmp_path)) == ["other", "references"]


@pytest.mark.parametrize("dataset", ["fox", "newsgroups/sci.med"])
def test_modified_benchmark_is_renamed(tmp_path, dataset):
    store_run(tmp_path, dataset, "svrsvm", data_checksum="0" * 64)
    report = build_named_sections(tmp_path)
    assert list(report) == ["other", "references"]
    assert [(r["dataset"], r["published_accuracy"]) for r in report["other"].records] == [(f"changed {dataset}", None)]


def test_modified_generator_is_not_compared_with_published_curves(tmp_path):
    store_run(tmp_path, "synthetic/0.1", "alsvm", config={"dataset.max_size": 100})
    report = build_named_sections(tmp_path)
    assert "annealing" not in report
    assert not any("Gehler" in table.caption for table in report["synthetic"].tables)


def test_table1_lists_paper_methods_before_additions(tmp_path):
    for selection in ("nested", "best_of_grid"):
        for method, accuracy in {"mind": 0.7, "svrsvm": 0.6, "misvm": 0.5}.items():
            store_run(tmp_path, "fox", method, make_constant_scores(accuracy), selection, config=GRID)
        for method in ("dd", "emdd", "svrsvm_plus"):
            store_run(tmp_path, "fox", method, make_constant_scores(0.4), selection)
    nested, best_of_grid, witnesses = build_named_sections(tmp_path)["table1"].tables
    assert get_row_labels(nested) == ["EM-DD", "mi-SVM", "SVR-SVM", "DD", "SVR-SVM+ (milbench)", "MInD"]
    assert " ".join(get_row_labels(best_of_grid)) == (
        "CH-FD EM-DD ‡ mi-SVM MI-SVM MICA AW-SVM Ins-KI-SVM MI-Kernel miGraph ALP-SVM SVR-SVM MInD"
    )
    assert (nested.rules, best_of_grid.rules) == ({3}, {11})
    assert [cell.text for row in best_of_grid.rows for cell in row if cell.bold] == ["70.0"]
    assert get_rows(best_of_grid)["EM-DD ‡",] == ["40.0", "56.1"]
    assert "optimistic" in best_of_grid.caption
    assert get_row_labels(witnesses).count("SVR-SVM+ (milbench)") == 1


def test_table1_shows_published_table_without_best_of_grid_runs(tmp_path):
    store_run(tmp_path, "fox", "svrsvm", config=GRID)
    assert get_rows(build_named_sections(tmp_path)["table1"].tables[1])["SVR-SVM",] == ["63.0 ± 3.5"]


def test_searched_scalings_do_not_split_row(tmp_path):
    searched, plain = {"dataset.scaling": ["standard", "minmax"]}, {"dataset.scaling": "standard"}
    store_run(tmp_path, "musk1", "svrsvm", config=GRID | plain)
    store_run(tmp_path, "fox", "svrsvm", config=GRID | searched)
    assert get_row_labels(build_named_sections(tmp_path)["table1"].tables[0]) == ["SVR-SVM"]
    store_run(tmp_path, "fox", "svrsvm", config=plain)
    assert get_row_labels(build_named_sections(tmp_path)["table1"].tables[0]) == [
        "SVR-SVM [method.C=1]",
        "SVR-SVM [method.C=[1,10]]",
    ]
    store_run(tmp_path, "fox", "svrsvm", config={"dataset.scaling": "none"})
    assert all(
        "dataset.scaling" in label for label in get_row_labels(build_named_sections(tmp_path)["table1"].tables[0])
    )


def test_paired_tests_match_repeats_by_fold_checksum(tmp_path):
    first_scores, second_scores = np.random.default_rng(0).uniform(0.6, 0.8, (2, 3, 10))
    store_run(tmp_path, "fox", "mine", first_scores, fold_checksums=["a", "b", "c"])
    store_run(tmp_path, "fox", "misvm", second_scores, fold_checksums=["x", "b", "c"], config={"seed": 5})
    store_run(tmp_path, "fox", "dd", second_scores, fold_checksums=["x", "y", "z"])
    store_run(tmp_path, "fox", "mica", second_scores)  # format 1
    records = {r["against"]: r for r in build_named_sections(tmp_path)["paired_tests"].records if r["method"] == "mine"}
    assert {name: record["repeats"] for name, record in records.items()} == {"misvm": 2, "mica": 3}
    assert records["misvm"]["difference"] == pytest.approx((first_scores - second_scores)[1:].mean())
    t = stats.ttest_rel(first_scores[1:].ravel(), second_scores[1:].ravel()).statistic / np.sqrt(1 + 20 / 9)
    assert records["misvm"]["p_corrected"] == pytest.approx(2 * stats.t.sf(abs(t), 19))


def test_imported_run_is_marked_and_excluded_from_cost(tmp_path):
    store_run(tmp_path, "fox", "mynet", imported=True)
    store_run(tmp_path, "fox", "svrsvm", make_constant_scores(0.7), cpu_seconds=50)
    store_run(tmp_path, "fox", "dd", 0.6, repeats=2, cpu_seconds=40)
    report = build_named_sections(tmp_path)
    assert get_row_labels(report["table1"].tables[0])[-1] == "mynet (imported)"
    assert [record["imported"] for record in report["table1"].records] == [False, False, True]
    assert get_rows(report["cost_table1"].tables[0]) == {("SVR-SVM",): ["0.500", "70.0"], ("DD",): ["2.000", "60.0"]}
    assert "mynet (imported)" in report["cost_table1"].notes[-1]


@pytest.mark.parametrize(
    "damage", [{"format_version": 99}, {"accuracy_mean": float("nan")}, {"per_repeat": 3}, {"repeats": None}]
)
def test_damaged_run_is_shown_as_unreadable(tmp_path, damage):
    directory = store_run(tmp_path, "a", "svrsvm")
    path = directory / "summary.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | damage))
    report = build_named_sections(tmp_path)
    assert get_rows(report["other"].tables[0])["SVR-SVM", "nested"] == ["unreadable"]
    assert str(tmp_path) not in str(report["problems"].records)


@pytest.mark.parametrize("name", ["summary.json", "folds.csv", "predictions.csv", "failure.json", "illustrations.json"])
def test_truncated_file_is_listed_as_problem(tmp_path, name):
    store_predictions(store_run(tmp_path, "a", "svrsvm"), [0.25], [1])
    store_failure(tmp_path, "a", "dd")
    store_illustrations(tmp_path)
    (path,) = tmp_path.rglob(name)
    path.write_text(path.read_text().rpartition(",")[0])
    unreadable = [r["place"] for r in build_named_sections(tmp_path)["problems"].records if r["status"] == "unreadable"]
    assert unreadable == [path.relative_to(tmp_path).as_posix()]


def test_paired_tests_require_same_folds_and_selection(tmp_path):
    first_scores, second_scores = np.random.default_rng(0).uniform(0.6, 0.8, (2, 10, 10))
    second_scores = second_scores[:4] - 0.1
    store_run(tmp_path, "fox", "svrsvm", first_scores)
    store_run(tmp_path, "fox", "misvm", second_scores, repeats=4, config={"cv.inner_folds": 3})
    store_run(tmp_path, "fox", "dd", config={"seed": 1})
    store_run(tmp_path, "fox", "emdd", data_checksum="other")
    store_run(tmp_path, "fox", "mica", selection="best_of_grid")
    store_run(tmp_path, "fox", "best_threshold")
    section = build_named_sections(tmp_path)["paired_tests"]
    (record,) = section.records
    assert (record["against"], record["repeats"]) == ("misvm", 4)
    assert record["p_paired"] == pytest.approx(stats.ttest_rel(first_scores[:4].mean(1), second_scores.mean(1)).pvalue)
    t = stats.ttest_rel(first_scores[:4].ravel(), second_scores.ravel()).statistic / np.sqrt(1 + 40 / 9)
    assert record["p_corrected"] == pytest.approx(2 * stats.t.sf(t, 39))
    assert (
        get_rows(section.tables[0])["SVR-SVM", "mi-SVM"][0] == f"{100 * (first_scores[:4] - second_scores).mean():.1f}"
    )
    assert get_rows(section.tables[0])["SVR-SVM", "DD"][0] == "no shared folds"


def test_newsgroups_wins_and_ranks(tmp_path):
    for group, accuracy in {"sci.med": 0.9, "sci.space": 0.9, "sci.crypt": 0.7, "rec.autos": 0.5}.items():
        store_run(tmp_path, f"newsgroups/{group}", "svrsvm", accuracy)
        store_run(tmp_path, f"newsgroups/{group}", "migraph", 0.7)
    store_run(tmp_path, "newsgroups/sci.med", "mikernel")
    report = build_named_sections(tmp_path)
    counts = [list(record.values())[3:] for record in report["table2_wins"].records]
    assert counts == [[4, 2, 1, 1, 3, 2], [4, 2, 1, 1, 3, 2], [20, 10, 4, 6, 14, 10]]
    assert list(get_rows(report["table2_wins"].tables[0]).values()) == [
        ["4", "2 / 1 / 1", "2 / 1 / 1"],
        ["20", "10 / 4 / 6", ""],
    ]
    ranks = report["ranks_newsgroups_nested"]
    assert (ranks.records[0]["method"], ranks.records[0]["mean_rank"]) == ("svrsvm", 1.375)
    assert "MI-Kernel" in ranks.notes[-1]
    assert ("miGraph (web)", "published") in report["table2"].tables[0].header


@pytest.mark.parametrize(("accuracy", "verdict"), [(0.9, "above every published"), (0.8, "above 3 of the 4")])
def test_max_norm_note_depends_on_results(tmp_path, accuracy, verdict):
    store_run(tmp_path, "newsgroups/sci.space", "max_norm", accuracy)
    sentence = build_named_sections(tmp_path)["table2"].page_notes[0]
    assert verdict in sentence
    assert "SVR-SVM 83.2" in sentence


def test_synthetic_table_marks_lowest_non_oracle_error(tmp_path):
    for rate, shift in [(0.1, 0.02), (0.2, -0.04)]:
        store_run(tmp_path, f"synthetic/{rate}", "alsvm", 1 - load_gehler_curve("alsvm", "bag")[rate] - shift)
        store_run(tmp_path, f"synthetic/{rate}", "svrsvm", make_constant_scores(0.9))
        store_run(tmp_path, f"synthetic/{rate}", "best_threshold", make_constant_scores(0.99))
    tables = build_named_sections(tmp_path)["synthetic"].tables
    assert get_rows(tables[0])["SVR-SVM",] == ["*10.0"] * 3
    assert get_rows(tables[0])["Best threshold (oracle)",] == ["1.0"] * 3
    assert get_rows(tables[-1])["AL-SVM, annealed", "bag"] == ["2", "15.3", "16.3", "3.0"]


def test_sival_interval(tmp_path):
    store_run(tmp_path, "sival/Apple", "ecsvm", [[0.6], [0.8]] * 15)
    half = stats.t.ppf(0.975, 29) * stats.sem([60, 80] * 15)
    assert get_rows(build_named_sections(tmp_path)["sival"].tables[0])["Apple",] == [f"70.0 ± {half:.1f}"]


def test_ablation_uses_common_runs_and_is_excluded_from_table1(tmp_path):
    store_run(tmp_path, "fox", "svrsvm_plus", np.vstack([make_constant_scores(0.7, 2), make_constant_scores(0.1, 8)]))
    store_run(tmp_path, "tiger", "svrsvm_plus", 0.9)
    store_run(tmp_path, "fox", "svrsvm_plus_no_sqrt", make_constant_scores(0.65, 2))
    report = build_named_sections(tmp_path)
    assert list(get_rows(report["ablation"].tables[0]).values()) == [["1", "2", "70.0", "65.0", "-5.0"]]
    assert {record["method"] for record in report["table1"].records} == {"svrsvm_plus"}


def test_reliability_matches_manual_calculation(tmp_path):
    store_predictions(store_run(tmp_path, "fox", "svrsvm_plus"), [0.25, 0.25, 1, 1], [0, 1, 1, 0])
    section = build_named_sections(tmp_path)["reliability"]
    assert [(r["predicted"], r["observed"], r["count"]) for r in section.records] == [
        (0.25, 0.5, 500),
        (1, 0.5, 500),
    ]
    assert list(get_rows(section.tables[0]).values()) == [["1", "1000", "0.406", "37.5"]]


def test_failed_rerun_is_listed_and_earlier_result_is_kept(tmp_path):
    directory = store_run(tmp_path, "fox", "svrsvm")
    (store_failure(tmp_path, "fox", "svrsvm") / "failure.json").rename(directory / "failure.json")
    report = build_named_sections(tmp_path)
    assert [record["status"] for record in report["problems"].records] == ["failed"]
    assert len(report["table1"].records) == 1


def test_undetermined_witness_rate_is_shown_as_range(tmp_path):
    limits = {"witness_rate_mean": None, "witness_rate_low_mean": 0.03, "witness_rate_high_mean": 0.9}
    store_run(tmp_path, "mine", "auto", witness_rate_std=None, **limits)
    rows = [
        row for section in build_named_sections(tmp_path).values() for table in section.tables for row in table.rows
    ]
    assert "3.0 to 90.0" in {cell.text for row in rows for cell in row}
