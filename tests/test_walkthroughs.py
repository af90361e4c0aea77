"""The walk-throughs, run as written in an empty folder. $MILBENCH_COMMAND may name an installed command."""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import sparse

from tests.cli.tasks.jobs import read, run_task
from tests.samples import planted

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[1]
PAGES = ("your-own-data.md", "your-own-method.md")
SLIDES = "slides.md"
NETWORK = "your-own-method.md#network"


def blocks(page):
    """Each code block's language, the file that its first line names (if any), and its text.

    The parts that need PyTorch are `page#network` and `page#programs`.
    """
    name, _, part = page.partition("#")
    whole = (ROOT / "docs" / name).read_text(encoding="utf-8")
    parts = re.split("## A network of your own|## A method in another program", whole)
    text = parts[["", "network", "programs"].index(part)]
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
        named = re.match(r"# (\S+\.\w+)\n", code)
        yield language, named and named[1], code


def run(words, folder):
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{shlex.join(words)}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def run_line(line, folder):
    program, *arguments = shlex.split(line)
    if program == "python":
        return run([sys.executable, *arguments], folder)
    assert program == "milbench"
    command = shlex.split(os.environ.get("MILBENCH_COMMAND", "")) or [sys.executable, str(ROOT / "run.py")]
    return run([*command, *arguments, "n_jobs=1"], folder)


def follow(pages, folder):
    for language, name, code in (block for page in pages for block in blocks(page)):
        if name:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(code, encoding="utf-8")
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                run_line(line, folder)
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The folder of someone who has followed both pages."""
    return follow(PAGES, tmp_path_factory.mktemp("walkthroughs"))


def test_the_examples_are_the_pages_files():
    files = {name: code for page in (*PAGES, SLIDES, NETWORK) for _, name, code in blocks(page) if name}
    assert len(files) == 7
    assert files == {name: (ROOT / "examples" / name).read_text(encoding="utf-8") for name in files}


# One test, so that parallel test workers do not each follow the pages.
def test_following_the_pages(folder):
    assert (folder / "train.png").read_bytes().startswith(b"\x89PNG")
    truth = {row["molecule"]: row["label"] for row in read(folder / "new.csv")}
    for stem in ("predictions", "naive"):
        predicted = {row["bag"]: row["predicted"] for row in read(folder / f"{stem}.csv")}
        assert list(predicted) == list(truth)
        assert len(predicted.items() & truth.items()) >= 5
        instances = read(folder / f"{stem}_instances.csv")
        tops = [row["instance"] for row in instances if row["rank"] == "1" and truth[row["bag"]] == "active"]
        assert tops.count("b") >= 2

    table = read(folder / "results/runs/report/other.csv")
    assert sorted(row["method"] for row in table) == ["forest", "naive", "pooled", "svrsvm"]
    assert all(float(row["accuracy_mean"]) > 0.7 for row in table)
    runs = [read(path) for path in (folder / "results/runs").rglob("predictions.csv")]
    assert len(runs) == 4
    assert len({frozenset((row["repeat"], row["fold"], row["bag"]) for row in rows) for rows in runs}) == 1


def test_following_the_slides(tmp_path):
    shutil.copy(ROOT / "examples/make_slides.py", tmp_path)
    follow([SLIDES], tmp_path)
    slides = {row["slide"]: row for row in read(tmp_path / "labels.csv")}
    tested = [row for row in read(tmp_path / "predictions.csv") if slides[row["bag"]]["split"] == "test"]
    assert sum(row["predicted"] == row["label"] for row in tested) >= 22
    maps = list(tmp_path.glob("predictions_heatmaps/*.png"))
    assert [slides[path.stem.partition("_")[2]]["diagnosis"] for path in maps] == ["ductal"] * 4

    in_tumour = []
    for path in tmp_path.glob("predictions_geojson/*"):
        with Image.open(tmp_path / "thumbnails" / f"{path.stem}.png") as thumbnail:
            for feature in json.loads(path.read_text())["features"]:
                x, y = np.mean(feature["geometry"]["coordinates"][0][:4], axis=0) / 16
                in_tumour.append(thumbnail.getpixel((x, y)) == (140, 80, 165))
    assert len(in_tumour) > 100 and np.mean(in_tumour) > 0.8


@pytest.mark.torch
def test_following_the_study_of_tcga(tmp_path, mirror):
    pytest.importorskip("torch")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/tcga").symlink_to(mirror / "tcga")  # as if downloaded
    for language, _, code in blocks(SLIDES):
        if language == "bash":
            for line in code.replace("\\\n", " ").splitlines():
                run_line(line.removeprefix("MIL_DATA=data "), tmp_path)
    page = " ".join((ROOT / "docs" / SLIDES).read_text(encoding="utf-8").split())
    quoted = re.findall(r"(0\.\d+) \((0\.\d+) to (0\.\d+)\)", page)
    for folder, figures, shortcuts in zip(("results/runs", "by_site"), quoted, (["site"], []), strict=True):
        (path,) = (tmp_path / folder).glob("*/linear_probe*/summary.json")
        summary = json.loads(path.read_text())
        assert summary["diagnostics"]["by_class"][0]["auc"] == pytest.approx(list(map(float, figures)), abs=0.002)
        assert [shortcut["column"] for shortcut in summary["shortcuts"]] == shortcuts


def test_editing_the_class_recomputes(tmp_path, monkeypatch, capsys):
    run([sys.executable, str(ROOT / "examples/make_bags.py")], tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def evaluate(source):
        Path("naive.py").write_text(source, encoding="utf-8")
        method = {"name": "naive", "_target_": "naive.Naive"}
        try:
            run_task("evaluate", "train.csv", method, cv={"repeats": 1, "folds": 2})
        finally:
            sys.modules.pop("naive", None)
        printed = capsys.readouterr().out
        return float(re.search(r"accuracy +([\d.]+)", printed)[1]), "already stored" in printed

    source = (ROOT / "examples/mine/naive.py").read_text(encoding="utf-8")
    accuracy, stored = evaluate(source)
    assert accuracy > 70 and not stored
    assert evaluate(source) == (accuracy, True)
    assert evaluate(source.replace("(bags) > 0", "(bags) <= 0")) == (pytest.approx(100 - accuracy), False)


def test_the_example_class_takes_sparse_bags_as_the_leaderboard_has_them():
    naive, (bags, y, _) = runpy.run_path(str(ROOT / "examples/mine/naive.py"))["Naive"], planted()
    given = [sparse.csr_array(bag) for bag in bags]
    assert np.array_equal(naive().fit(given, y).predict(given), naive().fit(bags, y).predict(bags))
