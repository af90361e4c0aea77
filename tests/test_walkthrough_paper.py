"""From a new method to a paper's table, as the pages say, but with fewer repeats."""

import json
import shutil

import pytest

from tests.cli.tasks.jobs import read
from tests.test_walkthroughs import NETWORK, ROOT, blocks, run, run_line

pytestmark = pytest.mark.slow


def follow(page, expected, directory, shorter=""):
    for language, name, code in blocks(page):
        if name or language == "latex":
            (path := directory / (name or "paper.tex")).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(code, encoding="utf-8")
        elif language == expected:
            for line in code.replace("\\\n", " ").splitlines():
                run_line(line + shorter * (" -m " in line), directory)


def test_user_class_reaches_compiled_table(tmp_path, mirror):
    follow("your-own-method.md", "bash", tmp_path, " cv.repeats=2 method.C=0.1")
    assert [json.loads(path.read_text())["method"] for path in tmp_path.rglob("summary.json")] == ["naive"] * 5
    report = tmp_path / "classic/report"
    assert len({(row["method"], row["dataset"]) for row in read(report / "table1.csv")}) == 6 * 5
    assert (
        "Naive MIL" in (report / "table1.tex").read_text() and "Naive MIL" in (report / "paired_tests.md").read_text()
    )
    assert len(read(report / "ranks_table1_nested.csv")) == 6 * 5 // 2  # one row a pair
    if not shutil.which("pdflatex"):
        pytest.skip("compiling the table needs pdflatex")
    latex = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    log = [run(words, tmp_path) for words in (latex, ["bibtex", "paper"], latex, latex)][-1]
    assert "undefined" not in log and "Overfull" not in log and (tmp_path / "paper.pdf").exists()


@pytest.mark.torch
def test_imported_predictions_reach_paired_test(tmp_path):
    pytest.importorskip("torch")
    shutil.copy(ROOT / "examples/mynet.py", tmp_path)
    follow("your-own-method.md#programs", "sh", tmp_path)
    report = tmp_path / "results/runs/report"
    [mine] = [row for row in read(report / "table1.csv") if row["method"] == "mynet"]
    assert float(mine["accuracy_mean"]) > 0.7 and mine["imported"] == "True"
    assert "mynet (imported)" in (report / "paired_tests.md").read_text()


@pytest.mark.torch
def test_user_and_torchmil_networks_run(tmp_path):
    pytest.importorskip("torchmil")
    follow(NETWORK, "sh", tmp_path)
    summaries = [json.loads(path.read_text()) for path in tmp_path.rglob("summary.json")]
    accuracies = {summary["method"]: summary["accuracy_mean"] for summary in summaries}
    assert accuracies.keys() == {"top_k", "torchmil"}
    assert min(accuracies.values()) > 0.6, accuracies
    assert {row["predicted"] for row in read(tmp_path / "top_k.csv")} == {"0", "1"}


def test_readme_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    [example] = [code for language, _, code in blocks("../README.md") if language == "python"]
    exec(example.replace("folds=5", "folds=2, n_jobs=1"), {})
    printed = capsys.readouterr().out
    assert "miGraph" in printed or "migraph" in printed
    assert "witness" in printed and "[476 rows" in printed
