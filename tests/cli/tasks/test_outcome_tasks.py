"""The tasks on files whose target is a number, several labels, or a time to an event."""

import numpy as np
import pandas as pd
import pytest

from mil.evaluation.targets import Target
from tests.cli.tasks.jobs import run_task
from tests.outcome_samples import KINDS, make_outcome_dataset

PROBE = {"name": "linear_probe", "_target_": "mil.LinearProbeClassifier", "C": 1, "cv": 1}
OPTIONS = {
    "continuous": {"outcome": "continuous"},
    "multilabel": {"label_column": ["label_TP53", "label_KRAS"]},
    "survival": {"time_column": "time", "event_column": "event", "positive_label": 2},
}
SAID = {"continuous": "R² 0.9", "multilabel": "Hamming loss 0.0", "survival": "concordance 0.[89]"}


def write(path, kind, seed, with_truth=True):
    data = make_outcome_dataset(kind, 30, seed)
    truth = pd.DataFrame(
        {"bag": data.bag_ids} | (Target.from_dataset(data).get_truth_columns(data.y) if with_truth else {})
    )
    if "event" in truth:
        truth["event"] += 1  # as R codes it
    table = truth.loc[truth.index.repeat(3)].reset_index(drop=True)
    table[["f", "g", "h"]] = np.vstack(data.bags)
    table.assign(x=table.index % 3, y=0).to_csv(path, index=False)
    return path


@pytest.mark.parametrize("kind", KINDS)
def test_fit_and_predict_with_and_without_targets(kind, tmp_path, capsys):
    files = {"model": str(tmp_path / "model.mil"), "output": str(tmp_path / "out.csv")}
    options = OPTIONS[kind] | {"coordinate_columns": ["x", "y"]}
    run_task("fit", write(tmp_path / "train.csv", kind, 0), PROBE, options, **files)
    capsys.readouterr()
    run_task("predict", write(tmp_path / "new.csv", kind, 1), PROBE, heatmaps=1, **files)
    assert pd.Series([capsys.readouterr().out]).str.contains(SAID[kind]).all()
    assert (tmp_path / "out_curves.png").exists() == (kind != "multilabel")
    assert len(list((tmp_path / "out_heatmaps").iterdir())) == 1
    labelled = pd.read_csv(tmp_path / "out.csv")

    run_task("predict", write(tmp_path / "bare.csv", kind, 1, with_truth=False), PROBE, heatmaps=0, **files)
    bare = pd.read_csv(tmp_path / "out.csv")
    assert bare.shape[1] < labelled.shape[1] and bare.equals(labelled[bare.columns])
    assert len(pd.read_csv(tmp_path / "out_instances.csv")) == 90


def test_event_count_is_printed_and_exported(tmp_path, capsys):
    path = write(tmp_path / "bags.csv", "survival", 0)
    y = make_outcome_dataset("survival", 30).y
    cv = {"repeats": 1, "folds": 3}
    run_task("evaluate", path, PROBE, OPTIONS["survival"], cv=cv, results_dir=str(tmp_path / "runs"))
    assert f"{int(y[:, 1].sum())} events (event is 2)" in capsys.readouterr().out
    files = {"output": str(tmp_path / "folds.csv"), "bags": str(tmp_path / "bags.npz")}
    run_task("folds", path, PROBE, OPTIONS["survival"], cv=cv, **files)
    assert np.array_equal(np.load(tmp_path / "bags.npz")["labels"], y)


def test_event_column_replaces_stored_censored_column(tmp_path):
    table = pd.read_csv(write(tmp_path / "train.csv", "survival", 0))
    died = table.pop("event") - 1
    table.assign(censorship=1 - died).to_csv(tmp_path / "train.csv", index=False)
    table.assign(dead=died).to_csv(tmp_path / "new.csv", index=False)
    files = {"model": tmp_path / "model.mil", "output": tmp_path / "out.csv", "heatmaps": 0}
    options = {"time_column": "time", "censored_column": "censorship", "coordinate_columns": ["x", "y"]}
    run_task("fit", tmp_path / "train.csv", PROBE, options, **files)
    run_task("predict", tmp_path / "new.csv", PROBE, {"event_column": "dead"}, **files)
    assert pd.read_csv(tmp_path / "out.csv")["event"].tolist() == died[::3].tolist()
