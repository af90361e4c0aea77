"""Multiclass targets, predefined splits, imputation and instance tables."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics

import mil
from mil.data import Dataset
from mil.evaluation import Method, evaluate
from mil.evaluation.execution import fold
from mil.evaluation.execution.plan import plan_folds
from mil.exceptions import DataWarning, InputError
from mil.preprocessing import Imputer
from tests.evaluation.toys import RecordingClassifier, make_dataset, make_method, make_run
from tests.samples import three_kinds

PARTS = np.repeat(["train", "validation", "test"], [20, 10, 10])


@pytest.fixture
def run_and_read(tmp_path):
    def run(method=None, data=None, **protocol):
        result = evaluate(make_run(method, data, **{"repeats": 1} | protocol), tmp_path, n_jobs=1)
        return result.summary, {path.stem: pd.read_csv(path) for path in result.folder.glob("*.csv")}

    return run


def make_multiclass_dataset():
    bags, y = three_kinds(shift=2)
    return Dataset(bags, np.array(list("abc"))[y], np.arange(len(y)), positive_label=None)


def make_numbered_dataset(**changes):
    data = make_dataset()
    for k, bag in enumerate(data.bags):
        bag[:, 0] = k
    RecordingClassifier.log.clear()
    return replace(data, **changes)


@pytest.mark.filterwarnings("ignore::mil.ConstantModelWarning")
def test_multiclass_matches_manual_one_vs_rest_search(run_and_read):
    data, grid = make_multiclass_dataset(), {"gamma": [0.02, 0.3], "C": [0.05, 3]}
    method = Method("svrsvm", "mil.SVRSVM", grid | {"tol": 1e-6})
    summary, files = run_and_read(method, data, folds=2, scaling="none")
    table, instances = files["predictions"].set_index("bag"), files["instances"].groupby("bag")

    def fit_one_vs_rest(point, train, test):
        train_bags, test_bags = ([data.bags[k] for k in rows] for rows in (train, test))
        models = [mil.SVRSVM(tol=1e-6, **point).fit(train_bags, data.y[train] == k) for k in range(3)]
        return models, np.column_stack([model.decision_function(test_bags) for model in models])

    first = plan_folds([data], method, make_run(repeats=1, folds=2).protocol)[0]
    inner = first.data.target.take(first.train).make_inner_splits(3, 0, 0, 0)

    def count_correct(point):
        folds = [(first.train[a], first.train[b]) for a, b in inner]
        return sum((fit_one_vs_rest(point, a, b)[1].argmax(axis=1) == data.y[b]).sum() for a, b in folds)

    chosen = json.loads(files["folds"].parameters[0])
    counts = list(map(count_correct, method.points()))
    assert count_correct(chosen) == max(counts) > min(counts)
    models, scores = fit_one_vs_rest(chosen, first.train, first.test)
    for k, name in enumerate("abc"):
        margin = scores[:, k] - np.delete(scores, k, axis=1).max(axis=1)
        assert table[f"score_{name}"][first.test].to_numpy() == pytest.approx(margin, abs=1e-3)
    for bag, k in zip(first.test, scores.argmax(axis=1), strict=True):
        assert table.predicted[bag] == "abc"[k]
        expected = models[k].instance_scores([data.bags[bag]])[0]
        assert instances.get_group(bag).score.tolist() == pytest.approx(expected, abs=1e-3)
    assert summary["balanced_accuracy_mean"] == pytest.approx(
        metrics.balanced_accuracy_score(table.label, table.predicted)
    )
    assert summary["auc_mean"] == pytest.approx(
        metrics.roc_auc_score(pd.get_dummies(table.label), table.filter(like="score_"))
    )


def test_multiclass_supports_draws_and_best_of_grid(run_and_read):
    summary, files = run_and_read(
        make_method(shift=[0, 1]), make_multiclass_dataset(), folds=None, train_per_class=8, selection="best_of_grid"
    )
    assert files["predictions"].label.value_counts().to_dict() == dict.fromkeys("abc", 4)
    assert summary["accuracy_mean"] > 0.5 and summary["classes"] == list("abc")
    with pytest.raises(InputError, match="oracle is for two"):
        run_and_read(make_method(oracle=True), make_multiclass_dataset())


def test_selection_uses_validation_part(run_and_read):
    summary, files = run_and_read(
        make_method("RecordingClassifier", feature=[1, 2]), make_numbered_dataset(split=PARTS), scaling="none"
    )
    seen = {(min(a), max(a), min(b), max(b)) for a, b in RecordingClassifier.log}
    assert seen == {(0, 19, 20, 29), (0, 29, 30, 39)}
    assert files["predictions"].bag.tolist() == list(range(30, 40))
    assert (summary["protocol"], summary["repeats"], summary["split"]["test"]) == ("given_split", 1, 10)


def test_selection_without_validation_part_stays_within_train(run_and_read):
    run_and_read(
        make_method("RecordingClassifier", feature=[1, 2]),
        make_numbered_dataset(split=np.where(PARTS == "test", "test", "train")),
        scaling="none",
    )
    assert all(max(train) < 30 and not {*train} & {*test} for train, test in RecordingClassifier.log)
    assert {len(train) for train, _ in RecordingClassifier.log} == {20, 30}


def test_predefined_folds_keep_their_numbers(run_and_read):
    split = np.repeat([7, 1, 3, 2], 10)
    table = run_and_read(data=replace(make_dataset(), split=split))[1]["predictions"]
    assert table.sort_values("bag").fold.tolist() == split.tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"groups": np.array(["Ann", *map(str, range(38)), "Ann"])}, "group 'Ann' is in test and train"),
        ({"split": np.full(40, "train")}, "no test part"),
        ({"split": np.zeros(40, int)}, "at least two fold numbers"),
        ({"split": np.arange(40) % 2}, "no bag of class 0 is in the bags outside fold 0"),
        ({"labels": np.where(PARTS == "test", 1, np.arange(40) % 2)}, "every bag of the test part"),
        ({"labels": np.where(PARTS == "validation", 1, np.arange(40) % 2)}, "every bag of the validation part"),
    ],
)
def test_invalid_split_is_rejected_before_any_fit(run_and_read, change, message):
    with pytest.raises(InputError, match=message):
        run_and_read(
            make_method("RecordingClassifier", feature=[1, 2]), make_numbered_dataset(**{"split": PARTS} | change)
        )
    assert not RecordingClassifier.log


@pytest.mark.parametrize("strategy", ["mean", "median"])
def test_imputation_uses_only_training_bags(run_and_read, strategy):
    data = replace(make_dataset(), split=PARTS, impute=strategy)
    for bag in data.bags[30:]:
        bag[:, 1] += 5
    for bag in data.bags[::3]:
        bag[0, 1] = np.nan
    value = getattr(np, f"nan{strategy}")(np.vstack(data.bags[:30])[:, 1])
    imputed = replace(data, bags=[np.nan_to_num(bag, nan=value) for bag in data.bags], impute=None)
    pd.testing.assert_frame_equal(run_and_read(data=data)[1]["instances"], run_and_read(data=imputed)[1]["instances"])
    with pytest.raises(InputError, match="holds NaN"):
        run_and_read(data=replace(data, impute=None))


def test_imputer_accepts_sparse_bags_and_rejects_infinity():
    bags = [sparse.csr_array([[np.nan, 0, np.nan], [3, 2, np.nan]]), sparse.csr_array([[0, np.nan, np.nan]])]
    with pytest.warns(DataWarning, match="feature 3"):
        imputer = Imputer.fit(mil.bags.as_bags(bags, allow_nan=True), "mean")
    assert imputer(bags).X.toarray().tolist() == [[1.5, 0, 0], [3, 2, 0], [0, 1, 0]]
    assert np.isnan(bags[0][0, 0])
    with pytest.raises(InputError, match="infinity"):
        imputer([[[np.nan, np.inf, 0]]])


def test_instance_table_has_ids_and_coordinates(run_and_read, monkeypatch):
    data = make_dataset()
    ids = [np.array([f"{k}:{i}" for i in range(len(bag))]) for k, bag in enumerate(data.bags)]
    coords = [np.array([[k, i] for i in range(len(bag))]) for k, bag in enumerate(data.bags)]
    labelled = run_and_read(data=data)[1]["instances"]
    data = replace(data, instance_labels=None, instance_ids=ids, coords=coords)
    monkeypatch.setattr(fold, "MAX_INSTANCE_ROWS", 2 * len(labelled))
    summary, files = run_and_read(data=data, repeats=3)
    table = files["instances"]
    assert set(table.repeat) == {0, 1}
    assert table.instance_id.tolist() == [f"{x}:{y}" for x, y in zip(table.x, table.y, strict=True)]
    assert (table.x == table.bag).all() and (table.instance == table.instance_id).all()
    first = table.query("repeat == 0")
    assert (first.y + 1 == labelled.instance).all()  # without ids, instances count from 1
    pd.testing.assert_frame_equal(first[["score", "predicted"]], labelled[["score", "predicted"]])

    predicted_positive = files["predictions"].query("repeat == 0 and predicted == 1").bag
    top_instances = (
        first[first.bag.isin(predicted_positive)].sort_values("score", ascending=False).drop_duplicates("bag")
    )
    assert [top["instance"] for top in summary["top_witnesses"]] == top_instances.instance_id.tolist()[:10]
    renamed = replace(data, instance_ids=[np.char.add("new ", part) for part in ids])
    assert run_and_read(data=renamed, repeats=3)[1]["instances"].instance_id.str.startswith("new ").all()


def test_benchmark_stores_no_instance_metadata(run_and_read):
    summary, files = run_and_read(data=replace(make_dataset(), instance_labels=None, benchmark=True))
    assert files.keys() == {"predictions", "folds"} and "diagnostics" not in summary
    columns = run_and_read(data=replace(make_dataset(), benchmark=True))[1]["instances"].columns
    assert " ".join(columns) == "repeat fold bag instance label score predicted"


@pytest.mark.parametrize("oracle", [False, True])
def test_metrics_ignore_unlabelled_instances(run_and_read, oracle):
    data, rng = replace(make_dataset(), split=PARTS), np.random.default_rng(0)
    data.instance_labels = [np.where(rng.random(len(part)) < 0.3, -1, part) for part in data.instance_labels]
    summary, files = run_and_read(make_method(oracle=oracle), data)
    known = files["instances"].query("label >= 0")
    trained = np.concatenate(data.instance_labels[1:30:2])
    expected = {
        "instance_f1": metrics.f1_score(known.label, known.predicted),
        "instance_error": 1 - metrics.accuracy_score(known.label, known.predicted),
        "instance_auc": metrics.roc_auc_score(known.label, known.score),
        "instance_ap": metrics.average_precision_score(known.label, known.score),
        "true_witness_rate": trained[trained >= 0].mean(),
    }
    assert len(known) < len(files["instances"])
    assert {name: summary[f"{name}_mean"] for name in expected} == pytest.approx(expected)
    data.instance_labels = [np.full_like(part, -1) for part in data.instance_labels]
    summary = run_and_read(make_method(oracle=oracle), data)[0]
    assert [summary[f"{name}_mean"] for name in expected] == [None] * 5


def test_validation_part_is_tested_if_there_is_no_test_part(run_and_read):
    split = np.where(np.arange(40)[:, None] // 10 == np.arange(4), "validation", "train")
    summary, files = run_and_read(
        make_method("RecordingClassifier", feature=[1, 2]), make_numbered_dataset(split=split), scaling="none"
    )
    assert (summary["repeats"], summary["folds"], summary["split"]) == (1, 4, {"train": 30, "test": 10})
    assert files["predictions"].fold.tolist() == (np.arange(40) // 10).tolist()
    assert all(
        len({bag // 10 for bag in train}) <= 3 and not {*train} & {*test} for train, test in RecordingClassifier.log
    )
