import subprocess
import sys
from statistics import fmean

import pytest

import mil
from mil.data import catalogue
from mil.report.metadata import methods, published
from mil.report.metadata.datasets import get_suite
from mil.report.rendering import style


def test_find_result_returns_fractions():
    cell = published.find_result("musk2", "svrsvm")
    assert (cell.accuracy, cell.std, cell.witness_rate) == (0.854, 0.018, 0.895)
    assert "Table 1" in cell.source
    assert published.find_result("fox", "bag_misvm").std is None
    assert published.find_result("fox", "ecsvm") is None
    assert published.find_result("mine", "svrsvm") is None


def test_table2_is_complete_and_has_two_migraph_columns():
    groups = [name for name in published.load_results() if get_suite(name) == "newsgroups"]
    assert len(groups) == 20
    assert fmean(published.find_result(group, "svrsvm").accuracy for group in groups) == pytest.approx(0.78, abs=5e-4)
    assert [result.accuracy for result in published.list_results("newsgroups/sci.space", "migraph")] == [0.757, 0.794]


@pytest.mark.parametrize("dataset", ["musk1", "fox", "newsgroups/sci.space"])
def test_catalogue_has_checksums_of_published_datasets(dataset, mirror):
    assert not catalogue.is_changed(dataset, mil.data.load(dataset).checksum())
    assert all(catalogue.is_changed(name, "0" * 64) for name in published.load_results())


def test_labels_mark_optimistic_results():
    assert "optimistic" in methods.get_selection_label("best_of_grid")
    assert "oracle" in methods.get_method_info("best_threshold").name
    assert methods.get_method_info("svrsvm_plus").name == "SVR-SVM+ (milbench)"
    assert methods.get_method_info("mine").name == "mine"


def test_method_styles_are_unique():
    assert len({tuple(style.get_method_style(method).values()) for method in methods.load_builtin_methods()}) == len(
        methods.load_builtin_methods()
    )


def test_metadata_does_not_import_matplotlib():
    code = (
        "import sys, mil.report.metadata.published, mil.report.metadata.datasets; sys.exit('matplotlib' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
