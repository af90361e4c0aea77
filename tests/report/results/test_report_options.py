"""Report options: selection, order and display names, and the resulting LaTeX and bibliography."""

import re
import shutil
import subprocess

import pytest

from mil.data import catalogue
from mil.exceptions import InputError
from mil.report.build import build_report
from mil.report.metadata import methods
from mil.report.rendering.latex import render_latex
from mil.report.sections.references import load_bibliography
from tests.report.result_stores import build_named_sections, get_row_labels, store_run


@pytest.fixture
def results(tmp_path):
    for dataset in ("musk1", "fox", "tiger", "newsgroups/sci.med"):
        for method in ("svrsvm", "svrsvm_plus", "dd", "mine"):
            store_run(tmp_path, dataset, method, config={"dataset.name": dataset.partition("/")[0]})
    return tmp_path


def test_options_select_order_and_rename_rows_and_columns(results):
    display_names = {"mine": "My net", "svrsvm": "Ratio", "fox": "Foxes"}
    report = build_named_sections(
        results, methods=["mine", "svrsvm", "misvm", "dd"], datasets=["fox", "musk1"], names=display_names
    )
    measured, quoted, _ = report["table1"].tables
    assert [header for (header,) in measured.header] == ["Method", "Foxes", "Musk1", "Mean"]
    assert (get_row_labels(measured), measured.rules) == (["My net", "Ratio", "DD"], set())
    assert get_row_labels(quoted) == ["Ratio", "mi-SVM"]
    assert "table2" not in report
    assert sorted(get_row_labels(report["ranks_table1_nested"].tables[0])) == ["DD", "My net", "Ratio"]
    cited = re.findall(r"@\w+\{(\w+),", report["references"].bibtex)
    tests = ["demsar2006", "friedman1937", "holm1979", "nadeau2003", "nemenyi1963", "wilcoxon1945"]
    assert cited == sorted(["andrews2002", "chapman1994", "dietterich1997", "li2010", "maron1998", *tests])


def test_catalogue_entry_selects_all_members(results):
    report = build_named_sections(results, methods=["dd"], datasets=["newsgroups"])
    assert list(report) == ["table2", "references"]
    assert re.findall(r"@\w+\{(\w+),", report["references"].bibtex) == ["maron1998", "zhou2009"]


def test_tables_avoid_first_person(results):
    assert not re.search(
        r"\b(ours?|we)\b", "".join(map(render_latex, build_named_sections(results).values())), re.IGNORECASE
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"methods": ["mine", "svrsmv"]}, "'svrsmv' in report.methods.*svrsvm"),
        ({"methods": ["mind"]}, "report.reference=true"),
        ({"methods": ["misvm"]}, "None of report.methods has a run"),
        ({"datasets": "musk2"}, "'musk2' in report.datasets"),
        ({"names": {"mien": "Mine"}}, "'mien' in report.names"),
        ({"names": ["Mine"]}, "report.names maps"),
        ({"methods": []}, "at least one name"),
        ({"reference": "yes"}, "true or false"),
    ],
)
def test_invalid_setting_raises_before_writing(results, settings, message):
    with pytest.raises(InputError, match=message):
        build_report(results, **settings)
    assert not (results / "report").exists()


def test_bibliography_covers_methods_and_datasets():
    cited = {key for about in methods.load_builtin_methods().values() for key in about.cite}
    cited |= {key for name in catalogue.names() for key in catalogue.get_entry(name)["cite"]}
    assert cited <= load_bibliography().keys()


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("bibtex")), reason="needs a TeX")
def test_latex_compiles(results):
    store_run(results, "fox", "misvm", selection="best_of_grid", converged=False, warnings={"<a> & 100% _ é 中": 1})
    report = build_named_sections(results, names={"mine": r"[a_b] #1 $ {^~} \end `x` <|>"})
    tables = "".join(render_latex(section) for section in report.values() if section.tables)
    labels = re.findall(r"\\label\{(.*)\}", tables)
    assert len(set(labels)) == len(labels) == tables.count(r"\caption") == tables.count(r"\begin{table}")
    assert "tab:table1-nested" in labels
    (results / "references.bib").write_text("\n".join(load_bibliography().values()))
    body = tables + r"\nocite{*}\bibliographystyle{plain}\bibliography{references}"
    text = rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{body}\end{{document}}"
    (results / "paper.tex").write_text(text, encoding="utf-8")
    latex = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    for command in (latex, ["bibtex", "paper"], latex):
        process = subprocess.run(command, cwd=results, capture_output=True, text=True, error_results="replace")
        assert process.returncode == 0, process.stdout[-2000:]
        assert "Warning--" not in process.stdout
