import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mil
from tests.cli.tasks.jobs import read, table, write

DATA = "dataset=file dataset.path=bags.csv cv.repeats=2"
IMPORT = f"task=import {DATA} predictions=mine.csv name=mine"


def stored(name):
    [path] = Path().glob(f"results/runs/*/{name}-*/summary.json")
    return json.loads(path.read_text()), path.parent


@pytest.fixture
def predictions(milbench):
    """Perfect predictions on the folds of a small file, but for the first row's label."""
    write("bags.csv", table())
    assert milbench(f"task=folds {DATA} output=folds.csv")[0] == 0
    actual = pd.read_csv("folds.csv", dtype={"bag": str})
    actual["predicted"] = actual.bag.astype(int) % 2
    actual["score"] = actual.predicted - 0.25
    actual.loc[0, "predicted"] ^= 1
    return actual


def test_exported_and_imported_run_is_identical_and_pairs(milbench):
    write("bags.csv", table())
    milbench(f"{DATA} method=pooled")
    milbench(f"task=folds {DATA} output=folds.csv bags=bags.npz")
    ours, directory = stored("pooled")
    columns = ["repeat", "fold", "bag"]
    assert read("folds.csv") == [{key: row[key] for key in columns} for row in read(directory / "predictions.csv")]
    pd.read_csv(directory / "predictions.csv", dtype=str).sample(frac=1, random_state=0).to_csv("mine.csv")
    code, out, _ = milbench(IMPORT)
    theirs, other = stored("mine")
    assert code == 0 and "mine (imported)" in out and theirs["imported"] and theirs["cpu_seconds"] is None
    assert all(theirs[key] == ours[key] for key in ("accuracy_mean", "auc_mean", "fold_checksums", "data_checksum"))
    assert read(other / "predictions.csv") == read(directory / "predictions.csv")
    assert milbench("task=report")[0] == 0
    assert "mine (imported)" in Path("results/runs/report/paired_tests.md").read_text()
    assert "replaces" in milbench(IMPORT)[1]

    original, copy = mil.data.read("bags.csv"), mil.data.read("bags.npz")
    assert np.array_equal(np.vstack(copy.bags), np.vstack(original.bags))
    assert copy.bag_ids.tolist() == original.bag_ids.tolist() and copy.y.tolist() == original.y.tolist()


@pytest.mark.parametrize(
    "save",
    [
        lambda p: p.to_csv("mine.csv", index=False),
        lambda p: p.assign(bag=p.bag.astype(float), fold=p.fold.astype(float)).to_csv("mine.csv"),
        lambda p: p.assign(predicted=p.predicted.map({0: "FALSE", 1: "TRUE"})).to_csv("mine.csv", sep=";", decimal=","),
        lambda p: p.assign(predicted=2 * p.predicted - 1).to_csv("mine.csv", sep="\t", encoding="utf-16"),
        lambda p: p.assign(predicted=p.predicted.map({0: "inactive", 1: "Active"})).to_csv("mine.csv"),
        lambda p: p.rename(columns=str.title).to_csv("mine.csv", encoding="utf-8-sig", lineterminator="\r\n"),
    ],
)
def test_import_accepts_common_table_variants(milbench, predictions, save):
    save(predictions)
    assert milbench(IMPORT)[0] == 0
    summary, _ = stored("mine")
    assert summary["per_repeat"]["accuracy"] == [0.95, 1] and summary["auc_mean"] == 1


def cell(column, value):
    return lambda p: p.assign(**{column: p[column].astype(object).mask(p.index == 3, value)})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda p: p.drop(3), "has no row for repeat 0, fold 0, bag '{bag}'."),
        (lambda p: p[p.repeat == 0], "set cv.repeats=1"),
        (lambda p: pd.concat([p, p.loc[[3]]]), "line 42: bag '{bag}' is in repeat 0 again, after line 5"),
        (cell("bag", "x"), "line 5: bags has no bag 'x'"),
        (cell("fold", 1), "line 5: in repeat 0, bag '{bag}' is tested in fold 0, not in fold 1"),
        (cell("repeat", 2), "line 5: there is no repeat 2"),
        (cell("fold", 0.5), "line 5, column fold: '0.5' is not a whole number"),
        (cell("score", None), "line 5, column score: '' is not a finite number"),
        (cell("score", "1,234.5"), "if '1,234.5' in line 5 has a decimal comma"),
        (cell("predicted", 0.7), "line 5, column predicted: '0.7' is no class"),
        (lambda p: p.assign(probability=2), "line 2, column probability: 2.0 is not between 0 and 1"),
        (lambda p: p.drop(columns="score"), "has no column score"),
        (lambda p: p[:0], "no rows"),
    ],
)
def test_invalid_table_reports_row_and_stores_nothing(milbench, predictions, spoil, message):
    spoil(predictions).to_csv("mine.csv", index=False)
    code, _, err = milbench(IMPORT)
    assert code == 1 and message.format(bag=predictions.bag[3]) in err
    assert not Path("results").exists()


def test_inverted_scores_warn(milbench, predictions):
    predictions.assign(score=-predictions.score).to_csv("mine.csv")
    assert "wrong sign" in milbench(IMPORT)[2]


def test_binary_codes_are_ambiguous_if_positive_label_is_zero(milbench, predictions):
    write("bags.csv", table(labels=(1, 0)))
    predictions.to_csv("mine.csv")
    assert "Write true for a positive bag" in milbench(f"{IMPORT} dataset.positive_label=0")[2]
    predictions.assign(predicted=predictions.predicted == 1).to_csv("mine.csv")
    assert milbench(f"{IMPORT} dataset.positive_label=0")[0] == 0
    assert stored("mine")[0]["accuracy_mean"] == 0.975


def test_generated_bags_are_written_per_repeat(milbench):
    assert milbench("task=folds dataset=synthetic cv.repeats=2 output=folds.csv bags=bags.npz")[0] == 0
    assert np.load("bags_0.npz")["X"][0].tolist() != np.load("bags_1.npz")["X"][0].tolist()


def test_task_key_is_rejected_by_other_tasks(milbench):
    assert "name= belongs to task=import" in milbench("name=mine")[2]


@pytest.mark.parametrize(
    ("probability", "is_doubted"),
    [
        (lambda p: 1 / (1 + np.exp(-p.score)), False),
        (lambda p: (p.score > 0.7).astype(float), False),
        (lambda p: 1 / (1 + np.exp(p.score)), True),
        (lambda p: 1 / (1 + np.exp(np.where(p.repeat == 1, p.score, -p.score))), True),
        (lambda p: 1 / (1 + np.exp(-(p.score - 0.25).abs())), True),  # of the predicted class
    ],
)
def test_inconsistent_probability_is_reported_and_stored(milbench, predictions, probability, is_doubted):
    predictions["score"] += np.random.default_rng(0).normal(0, 0.1, len(predictions))
    predictions.assign(probability=probability(predictions)).to_csv("mine.csv")
    code, _, said = milbench(IMPORT)
    assert code == 0
    assert ("does not rise with the score" in said) == bool(stored("mine")[0]["warnings"]) == is_doubted
