import re
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import mil
from mil.api.job import Job
from mil.bags import Bags, open_bags
from mil.data import Dataset
from mil.exceptions import InputError
from tests.cli.tasks.jobs import run_task, table, write
from tests.on_disk import file_bags, stream_everything

TEXT = """bag,label,patient,a,flat,b,copy
x,yes,p,1,5,0,1
x,yes,p,2,5,3,2
x,yes,p,2,5,3,2
y,no,p,1,5,-0.0,1
z,no,q,4,5,1,4
z,no,q,0,5,7,0
"""


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_description(printed):
    return dict(re.findall(r"^  (\S.*?)  +(.*)$", printed, re.MULTILINE))


def test_describe_prints_counts(capsys):
    Path("bags.csv").write_text(TEXT)
    run_task("describe", "bags.csv")
    printed = capsys.readouterr().out
    assert "3 bags, 6 instances, 4 features" in printed
    assert read_description(printed) == {
        "bag sizes": "1 to 3; median 2, mean 2.0",
        "classes": "no: 2 (66.7 %); yes (positive): 1 (33.3 %)",
        "constant features": "1: flat",
        "duplicate features": "1: copy = a",
        "duplicate instances": "2; of those, 1 first seen in another bag, 1 under another label",
        "groups": "2, of 1 to 2 bags; 1 with more than one label (p)",
    }
    assert Path("results/runs/describe/bags.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_duplicate_counts_match_sorting(seed, form, capsys, monkeypatch):
    X = (np.random.default_rng(seed).random((12, 9)) < 0.1).astype(float)
    data = Dataset([form(part) for part in np.split(X, 4)], np.arange(4) % 2, np.arange(4))
    monkeypatch.setattr(Job, "load_data", lambda *_, **__: data)
    monkeypatch.setattr("mil.report.description.facts.draw_overview", lambda *_, **__: None)
    monkeypatch.setattr("mil.report.description.feature_scan.BLOCK_ROWS", 5)
    run_task("describe", "unused.csv")
    said = read_description(capsys.readouterr().out.replace("none", "0"))
    varying = X[:, X.std(axis=0) > 0]
    for name, count in {
        "constant features": 9 - varying.shape[1],
        "duplicate features": varying.shape[1] - np.unique(varying, axis=1).shape[1],
        "duplicate instances": 12 - len(np.unique(X, axis=0)),
    }.items():
        assert re.match(r"\d+", said[name])[0] == str(count)


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        ("bag,a\n1,0.5\n", "no labels"),
        (
            "bag,label,a\n" + "".join(f"{k // 2},$c_{k // 4}^$,{k * 11 % 32}.5\n" for k in range(32)),
            "$c_0^$: 2 (12.5 %)",
        ),
    ],
    ids=["one instance", "eight classes"],
)
def test_describe_accepts_untrainable_files(text, classes, capsys):
    Path("bags.csv").write_text(text)
    run_task("describe", "bags.csv", output="plots/bags.svg")
    printed = capsys.readouterr()
    assert classes in read_description(printed.out)["classes"]
    assert ("Not ready for training" in printed.err) != ("8 classes" in printed.out)
    assert "<svg" in Path("plots/bags.svg").read_text()


def test_describe_rejects_invalid_settings():
    with pytest.raises(InputError, match=r"must end in \.png"):
        run_task("describe", write("bags.csv", table()), output="plot.txt")
    Path("bags.csv").write_text(TEXT.replace("4,5,1", "4,5,oops"))
    with pytest.raises(InputError, match="oops"):
        run_task("describe", "bags.csv")


def test_streamed_bags_are_described_without_copy(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    y = np.arange(20) % 2
    bags = [rng.normal(size=(5 + 15 * label, 3))[:, [0, 1, 2, 0]].astype("float32") for label in y]
    bags[7][2] = bags[0][1]
    with pytest.warns(mil.DataWarning, match="the bag's size alone gives an AUC of 1.00"):
        in_memory = mil.describe(Dataset(bags, y, np.arange(20)))
    stream_everything(monkeypatch)
    monkeypatch.delattr(Bags, "in_memory")
    with pytest.warns(mil.ShortcutWarning):
        on_disk = mil.describe(Dataset(open_bags(file_bags(tmp_path, bags)), y, np.arange(20)), "plot.png")
    assert on_disk == in_memory
    assert on_disk.facts["duplicate features"] == "1: feature 4 = feature 1"
    assert on_disk.facts["duplicate instances"].endswith("1 under another label")


def test_describe_reports_multiple_splits():
    split = np.array([["train", "test"], ["test", "train"], ["", "train"]])
    facts = mil.describe(Dataset([np.ones((1, 1))] * 3, None, np.arange(3), split=split)).facts
    assert facts["split"] == "2 splits, of which the first has train: 1; test: 1; left out: 1"
