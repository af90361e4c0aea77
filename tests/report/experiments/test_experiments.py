"""The leaderboard, the witness benchmark and the later methods, on synthetic runs."""

import pytest

from mil.report.build import build_report
from tests.report.result_stores import (
    build_named_sections,
    get_row_labels,
    get_rows,
    make_constant_scores,
    read_csv,
    store_run,
    upgrade_run,
)

BIRDS = ["birds/Brown Creeper", "birds/Winter Wren", "birds/Pacific-slope Flycatcher"]
TABLE1_DATASETS = ["musk1", "musk2", "elephant", "tiger", "fox"]


def store_experiment_run(root, experiment, dataset, method, value, **summary):
    directory = store_run(root, dataset, method, make_constant_scores(value, 2), repeats=2, cpu_seconds=40)
    upgrade_run(directory, experiment=experiment, **summary)


@pytest.fixture
def leaderboard_dir(tmp_path):
    """MILES wins the three bird species, and BLRT the three other families."""
    for dataset in [*BIRDS, "musk1", "protein", "ucsb"]:
        store_experiment_run(
            tmp_path, "leaderboard", dataset, "miles", 0.9 if dataset in BIRDS else 0.7, auc_within_folds=0.5
        )
        store_experiment_run(tmp_path, "leaderboard", dataset, "blrt", 0.75)
    return tmp_path


def test_standings_weight_families_equally_and_separate_development_tasks(leaderboard_dir):
    overall, unseen, seen = build_named_sections(leaderboard_dir)["leaderboard_ranks"].tables
    assert get_row_labels(overall) == ["BLRT", "MILES"]
    assert get_rows(overall)["BLRT",][:2] == ["1.25", "*75.0"]
    assert get_rows(overall)["MILES",][:2] == ["1.75", "*75.0"]  # the mean over tasks is 80
    assert get_rows(unseen)["MILES",][:2] == ["2.00", "70.0"]
    assert get_rows(seen)["MILES",][:2] == ["1.50", "*80.0"]


def test_leaderboard_lists_all_cells_and_marks_development_tasks(leaderboard_dir):
    directory = build_report(leaderboard_dir)
    table = read_csv(directory / "leaderboard.csv")
    assert len(table) == 12
    assert {"dataset", "method", "repeats", "auc_mean", "balanced_accuracy_mean", "cpu_seconds"} <= table[0].keys()
    assert (directory / "leaderboard_ranks.png").exists() and (directory / "leaderboard_cost.png").exists()
    rows = get_rows(build_named_sections(leaderboard_dir)["leaderboard"].tables[0])
    assert rows["Musk1 *",] == ["70.0", "*75.0"] and rows["Birds Winter Wren *",] == ["*90.0", "75.0"]


def test_detection_leaderboard_has_interval_coverage_and_marks_development_members(leaderboard_dir):
    for dataset in ("mitbih/ventricular", "mitbih/supraventricular", "ucf_crime"):
        store_experiment_run(leaderboard_dir, "detection", dataset, "softpool", 0.9, witness_rate_coverage_mean=0.5)
        store_experiment_run(leaderboard_dir, "detection", dataset, "linear_probe", 0.8)
    report = build_named_sections(leaderboard_dir)
    tables = {table.key: get_rows(table) for table in report["leaderboard_detection"].tables}
    assert tables["witness_rate_coverage"] == {
        (label,): ["50.0"] for label in ("MIT-BIH ventricular *", "MIT-BIH supraventricular", "UCF-Crime *")
    }
    coverages = {(row["method"], row["witness_rate_coverage_mean"]) for row in report["leaderboard_detection"].records}
    assert coverages == {("softpool", 0.5), ("linear_probe", None)}
    assert "witness_rate_coverage_mean" not in report["leaderboard"].records[0]


def test_standings_exclude_and_name_incomplete_method(leaderboard_dir):
    store_experiment_run(leaderboard_dir, "leaderboard", "musk1", "emd", 0.99)
    ranks = build_named_sections(leaderboard_dir)["leaderboard_ranks"]
    assert get_row_labels(ranks.tables[0]) == ["BLRT", "MILES"] and "EMD kernel" in ranks.tables[0].notes[0]
    assert get_rows(ranks.tables[-1])["EMD kernel",][:2] == ["1.00", "*99.0"]
    assert "(Musk1)" in ranks.tables[-1].caption and get_rows(ranks.tables[-1])["MILES",][1] == "70.0"


def test_standings_add_table_for_methods_with_all_tasks(leaderboard_dir):
    for method in ("emd", "mind", "mifv"):
        for dataset in ("musk1", "protein", "ucsb"):
            store_experiment_run(leaderboard_dir, "leaderboard", dataset, method, 0.8)
    tables = {table.key: table for table in build_named_sections(leaderboard_dir)["leaderboard_ranks"].tables}
    assert len(tables["all"].rows) == 5 and get_rows(tables["all"])["MILES",][1] == "70.0"
    assert (
        get_row_labels(tables["every_task"]) == ["BLRT", "MILES"]
        and get_rows(tables["every_task"])["MILES",][1] == "*75.0"
    )


def test_standings_rank_by_auc_within_folds_if_available(tmp_path):
    for dataset in ("musk1", "ucsb"):
        store_experiment_run(tmp_path, "leaderboard", dataset, "miles", 0.6, auc_within_folds=0.9)
        store_experiment_run(tmp_path, "leaderboard", dataset, "blrt", 0.8, auc_within_folds=0.8)
    table = build_named_sections(tmp_path)["leaderboard_ranks"].tables[0]
    assert get_row_labels(table) == ["MILES", "BLRT"] and "ranks by AUC within folds" in table.caption


def test_leaderboard_runs_have_suite_csv_but_no_suite_tables(leaderboard_dir):
    report = build_named_sections(leaderboard_dir)
    names = [name for name, section in report.items() if section.tables or section.draw]
    assert names == ["leaderboard_ranks", "leaderboard", "leaderboard_cost", "paired_tests"]
    assert len(report["birds"].records) == 6


def test_tcga_section_compares_author_and_site_splits(tmp_path):
    for experiment, ending, auc in [
        ("embeddings", "", 0.9),
        ("tcga_sites", "/subtype/site", 0.7),
        ("tcga_authors", "/subtype/authors", 0.8),
    ]:
        store_experiment_run(tmp_path, experiment, f"tcga/lung{ending}", "linear_probe", 0.5, auc_within_folds=auc)
    authors, sites = map(get_rows, build_named_sections(tmp_path)["tcga_splits"].tables)
    assert authors["Linear probe",] == ["80.0"] and authors["HIPT, published, on other features",] == ["95.2"]
    assert sites == {("Linear probe",): ["90.0", "70.0"]}


def test_standings_exclude_and_name_method_on_other_folds(leaderboard_dir):
    for dataset in [*BIRDS, "musk1", "protein", "ucsb"]:
        upgrade_run(
            store_run(leaderboard_dir, dataset, "emd", make_constant_scores(0.99, 2), config={"seed": 1}),
            experiment="leaderboard",
        )
    report = build_named_sections(leaderboard_dir)
    ranks = report["leaderboard_ranks"]
    assert get_row_labels(ranks.tables[0]) == ["BLRT", "MILES"]
    assert ranks.notes[-1] == "Not ranked, because the folds differ from those of the other runs: EMD kernel."
    assert get_rows(report["leaderboard"].tables[0])["Musk1 *",] == ["70.0", "99.0", "*75.0"]


def test_format1_run_takes_experiment_from_command(tmp_path):
    store_run(tmp_path, "fox", "miles", command="python run.py dataset=fox experiment=leaderboard method=miles")
    assert "leaderboard" in build_named_sections(tmp_path)


def test_reference_runs_add_no_experiment_sections(tmp_path):
    store_run(tmp_path, "musk1", "miles")
    assert not {"leaderboard", "witnesses", "later"} & build_named_sections(tmp_path, reference=True).keys()


def test_witness_section_shows_absolute_rate_error_and_published_rows(tmp_path):
    for species, rate in (("Brown Creeper", 0.3), ("Winter Wren", 0.6)):  # the true rate is 0.4
        dataset = f"birds/{species}/carbonneau"
        store_experiment_run(
            tmp_path, "witnesses", dataset, "misvm", 0.8, instance_auc_mean=0.7, witness_rate_mean=rate
        )
    _, auc, error, rate = build_named_sections(tmp_path)["witnesses"].tables
    assert get_rows(error) == {("mi-SVM",): ["15.0"]}
    assert get_rows(rate) == {("True rate",): ["40.0"], ("mi-SVM",): ["45.0"]}
    assert get_rows(auc)["mi-SVM",] == ["70.0"] and get_rows(auc)["MI-SVM, published",] == ["71.8"]  # of 76.8 and 66.8


@pytest.mark.parametrize(
    ("auc", "precision", "verdict"), [(1, 1, "passes"), (1, None, "passes"), (0.1, None, "fails"), (1, 0.3, "fails")]
)
def test_assumption_section_verdict(tmp_path, auc, precision, verdict):
    store_experiment_run(tmp_path, "raff_holt", "raff_holt", "misvm", auc, instance_ap_mean=precision)
    assert list(get_rows(build_named_sections(tmp_path)["raff_holt"].tables[0])) == [("mi-SVM", verdict)]


def test_later_section_compares_with_published_mean(tmp_path):
    for dataset in TABLE1_DATASETS:
        store_experiment_run(tmp_path, "later", dataset, "miles", 0.8)
    measured, quoted = get_rows(build_named_sections(tmp_path)["later"].tables[0]).values()
    assert measured[-2:] == ["80.0", "-0.7"] and quoted[:2] == ["84.7", "87.6"]


def test_later_section_omits_difference_for_other_model(tmp_path):
    for dataset in TABLE1_DATASETS:
        store_experiment_run(tmp_path, "later", dataset, "emd", 0.8)
    table = build_named_sections(tmp_path)["later"].tables[0]
    assert get_row_labels(table) == ["EMD kernel", "EMD-kernel, another model, published"]
    assert get_rows(table)["EMD kernel",][-1] == ""
