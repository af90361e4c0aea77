"""A model of a folder, applied to folders and to single files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from mil.exceptions import InputError
from tests.cli.tasks.jobs import read, run_task
from tests.samples import planted

BAGS, Y, _ = planted(0, 12)
IDS = [f"s{k}" for k in range(12)]


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("slides").mkdir()
    for name, bag in zip(IDS, BAGS, strict=True):
        np.savez(f"slides/{name}.npz", features=bag[:, ::-1], uni=bag, coords=np.ones((len(bag), 2)))
    grades = np.where(Y, np.resize(["mild", "mild", "severe"], 12), "none")
    table = {
        "slide": IDS,
        "grade": grades,
        "score": 4.5 + 3 * Y + np.arange(12) / 10,
        "set": ["train"] * 8 + ["test"] * 4,
    }
    pd.DataFrame(table).to_csv("labels.csv", index=False)


@pytest.mark.parametrize(
    ("options", "positive"),
    [
        ({"label_column": "grade", "positive_label": "[mild,severe]"}, "mild or severe"),
        ({"label_column": "score", "label_threshold": 7}, ">= 7"),
    ],
)
def test_new_labels_use_stored_conversion(options, positive, capsys):
    run_task("fit", "slides", dataset={"labels": "labels.csv", "variable": "uni", **options}, model="m.mil")
    assert "Reading: 6/12 files" in capsys.readouterr().err
    for name, bag in zip(IDS, BAGS, strict=True):  # the training bags themselves would be no test
        np.savez(f"slides/{name}.npz", features=bag, uni=bag + 0.001)
    run_task("predict", "slides/*.npz", dataset={"labels": "labels.csv"}, model="m.mil", output="all.csv")
    assert "(12 of 12)" in capsys.readouterr().out
    assert [row["predicted"] == positive for row in read("all.csv")] == Y.astype(bool).tolist()


def test_single_file_is_one_bag():
    options = {"labels": "labels.csv", "label_column": "grade", "positive_label": "none", "variable": "uni"}
    run_task("fit", "slides", dataset=options, model="m.mil")
    run_task("predict", "slides", model="m.mil", output="all.csv")
    np.save("a.npy", BAGS[1])
    savemat("b.mat", {"M": BAGS[1]})
    np.savetxt("c.csv", BAGS[1], delimiter=",")
    pd.DataFrame(BAGS[1]).to_csv("d.csv")
    pd.DataFrame(BAGS[1]).to_csv("e.csv", index=False)
    pd.DataFrame(BAGS[1], columns=list("abcd")).to_csv("f.csv")
    for path in ("slides/s1.npz", "a.npy", "b.mat", "c.csv", "d.csv", "e.csv", "f.csv"):
        run_task("predict", path, model="m.mil", output="one.csv")
        (row,) = read("one.csv")
        assert (row["bag"], float(row["score"])) == (Path(path).stem, pytest.approx(float(read("all.csv")[1]["score"])))
        assert len(read("one_instances.csv")) == len(BAGS[1])


def test_no_input_is_overwritten():
    for name, bag in zip(IDS, BAGS, strict=True):
        np.savetxt(f"slides/{name}.csv", bag, delimiter=",")
    options = {"labels": "labels.csv", "label_column": "grade", "positive_label": "none"}
    run_task("fit", "slides/*.csv", dataset=options, model="m.mil")
    for path, output in [("slides", "labels.csv"), ("slides", "slides/s3.csv"), ("slides/*.csv", "slides/s3.csv")]:
        with pytest.raises(InputError, match=f"{output} would overwrite|Refusing to replace {output}"):
            run_task("predict", path, dataset=options, model="m.mil", output=output)
    for _ in range(2):
        run_task("predict", "slides/*.npz", model="m.mil", output="slides/predictions.csv")


def test_describe_reports_split_coordinates_and_missing_values(capsys):
    np.savez("slides/s0.npz", features=[[1, np.nan, 0, np.nan], [1, np.nan, 0, 2]], coords=[[0, 5], [256, 9]])
    run_task("describe", "slides", dataset={"labels": "labels.csv", "label_column": "grade", "split_column": "set"})
    printed = capsys.readouterr()
    assert "3: 2 in feature 2, 1 in feature 4" in printed.out
    assert "train: 8 (3 of mild, 4 of none, 1 of severe); test: 4 (" in printed.out
    assert "x from 0 to 256, y from 1 to 9" in printed.out
    assert "Not ready for training: slides/s0.npz, row 1, column 2" in printed.err.replace("\\", "/")
