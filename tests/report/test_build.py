"""The output files of a report."""

import shutil
from html.parser import HTMLParser

import pytest
from matplotlib.figure import Figure

from mil.exceptions import DataWarning, InputError
from mil.report.build import build_report, build_sections
from tests.report.result_stores import read_csv, store_failure, store_illustrations, store_predictions, store_run


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.targets, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.targets += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_build_report_rejects_directory_without_results(tmp_path):
    store_run(tmp_path / ".cache", "fox", "svrsvm")
    with pytest.raises(InputError, match="no results"):
        build_report(tmp_path)
    with pytest.raises(InputError, match="not a directory"):
        build_report(tmp_path / "typo")


def test_build_sections_accepts_illustrations_without_runs(tmp_path):
    store_illustrations(tmp_path)
    assert [section.name for section in build_sections(tmp_path)[0]] == ["figure1", "figure2", "solver"]


def test_build_report_rejects_file_as_output_directory(tmp_path):
    store_run(tmp_path, "fox", "svrsvm")
    (tmp_path / "taken").touch()
    with pytest.raises(InputError, match="Cannot write"):
        build_report(tmp_path, tmp_path / "taken")


def test_build_report_writes_documented_files_and_columns(tmp_path):
    store_run(tmp_path, "newsgroups/sci.space", "svrsvm_early", 0.75, repeats=1)
    directory = build_report(tmp_path)
    assert directory == tmp_path / "report"
    assert {path.name for path in directory.glob("[!.]*")} == {
        "published.pdf",
        "published.png",
        "references.bib",
        "report.html",
        "table2.csv",
        "table2.md",
        "table2.tex",
    }
    (row,) = read_csv(directory / "table2.csv")
    expected = {"dataset": "sci.space", "method": "svrsvm_early", "selection": "nested", "repeats": "1"}
    expected |= {"accuracy_mean": "0.75", "accuracy_std": "", "witness_rate_mean": "0.375"}
    assert row.items() >= (expected | {"published_accuracy": "0.832"}).items()


def test_tables_are_independent_of_results_location(tmp_path):
    for method in ("svrsvm", "misvm", "mine"):
        store_run(tmp_path / "a", "fox", method)
    (store_run(tmp_path / "a", "tiger", "dd") / "summary.json").write_text("{")
    shutil.copytree(tmp_path / "a", tmp_path / "deeper" / "b")
    with pytest.warns(DataWarning, match="unreadable: 1"):
        first, second = build_report(tmp_path / "a"), build_report(tmp_path / "deeper" / "b", tmp_path / "out")
    tables = [path for path in first.iterdir() if path.suffix in (".csv", ".md", ".tex")]
    assert len(tables) == 9
    assert all(path.read_bytes() == (second / path.name).read_bytes() for path in tables)


def test_rebuild_removes_only_stale_report_files(tmp_path):
    store_run(tmp_path, "a", "svrsvm")
    failure = store_failure(tmp_path, "a", "dd")
    with pytest.warns(DataWarning):
        directory = build_report(tmp_path)
    assert (directory / "problems.md").exists()
    (directory / "notes.md").write_text("mine")
    shutil.rmtree(failure)
    build_report(tmp_path)
    assert not (directory / "problems.md").exists()
    assert (directory / "notes.md").read_text() == "mine"


def test_page_escapes_user_text_and_is_self_contained(tmp_path):
    markup = r"<b>$\x$_|"
    for dataset in ("=1+1", markup):
        for method in ("svrsvm", markup):
            store_run(tmp_path, dataset, method)
    directory = build_report(tmp_path)
    page = ParsedPage(directory / "report.html")
    assert f"milbench dataset={markup} method={markup}" in page.text
    assert "b" not in page.tags
    assert "img" in page.tags
    assert all(target.startswith(("#", "data:image/png")) for target in page.targets)
    assert {row["dataset"] for row in read_csv(directory / "other.csv")} == {"'=1+1", markup}
    assert markup not in (directory / "other.md").read_text("utf-8") + (directory / "other.tex").read_text("utf-8")
    assert (directory / "ranks_other_nested.png").read_bytes().startswith(b"\x89PNG")
    assert (directory / "ranks_other_nested.pdf").read_bytes().startswith(b"%PDF")


def test_figures_plot_stored_values(tmp_path):
    for rate, accuracy in [(0.1, 0.7), (1.0, 0.9)]:
        for method in ("svrsvm", "alsvm"):
            store_run(tmp_path, f"synthetic/{rate}", method, accuracy, true_witness_rate_mean=rate * 0.9)
    store_run(tmp_path, "sival/Apple", "ecsvm", 0.75, repeats=1)
    store_predictions(store_run(tmp_path, "fox", "svrsvm_plus"), [0.25, 0.75], [0, 1])
    store_run(tmp_path, "fox", "misvm", 0.6, cpu_seconds=10)
    store_run(tmp_path, "fox", "mica", 0.7, "best_of_grid")
    store_run(tmp_path, "fox", "dd", 0.5, cpu_seconds=200)
    store_illustrations(tmp_path)
    axes = {}
    for section in build_sections(tmp_path)[0]:
        if section.draw:
            section.draw(figure := Figure(layout="constrained"))
            axes[section.name] = figure.axes

    def get_points(panel, label):
        (line,) = [line for line in panel.lines if line.get_label() == label]
        return line.get_xydata().ravel().tolist()

    assert set(axes) == {
        "figure1",
        "figure2",
        "annealing",
        "sival",
        "solver",
        "reliability",
        "published",
        "cost_table1",
    }
    assert [panel.get_title() for panel in axes["published"]] == [
        "Fox\nnested",
        "Fox\nbest-of-grid (optimistic)",
    ]
    assert axes["published"][0].lines[0].get_xydata().ravel() == pytest.approx([58.2, 60])
    assert get_points(axes["cost_table1"][0], "DD") == pytest.approx([2, 50])
    assert get_points(axes["figure1"][0], "L1 divergence")[-2:] == pytest.approx([0.99, 198])
    assert get_points(axes["figure2"][3], "SVR-SVM") == pytest.approx([10, 30, 100, 10])
    assert get_points(axes["figure2"][5], "SVR-SVM") == pytest.approx([9, 35, 90, 45])
    assert get_points(axes["reliability"][0], "SVR-SVM+ (milbench)") == [0.25, 0, 0.75, 1]
    assert get_points(axes["solver"][0], "The paper's alternation")[-2:] == pytest.approx([1, 24.1])
    assert axes["sival"][0].lines[0].get_xdata()[0] == pytest.approx(75)
