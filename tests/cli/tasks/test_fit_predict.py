import os
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import make_pipeline

import mil
from mil.exceptions import InputError
from tests.cli.tasks.jobs import FEATURES, SVRSVM, read, run_task, table, write

MAX_NORM = {"name": "max_norm", "_target_": "mil.MaxNorm"}


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mil.cli.diagnostics.render_plots", lambda *_: b"")  # drawing takes longer than all else


def fit(rows=None, method=SVRSVM, header=True, **dataset):
    run_task("fit", write("train.csv", rows or table(), header=header), method, dataset, model="m.mil")


def predict(rows, columns=None, header=True, **settings):
    path = write("new.csv", rows, columns, header)
    run_task("predict", path, **{"model": "m.mil", "output": "out.csv"} | settings)
    return read("out.csv")


def unlabelled(bags):
    return [{key: value for key, value in bag.items() if key != "label"} for bag in bags]


def test_predictions_match_pipeline_and_source_rows(capsys):
    fit()
    rows = table(1)
    np.random.default_rng(0).shuffle(rows)
    bags = predict(rows)
    train, new = mil.data.read("train.csv"), mil.data.read("new.csv")
    scaler, estimator = reference = make_pipeline(mil.BagScaler(), mil.SVRSVM(C=3)).fit(train.bags, train.y)
    assert list(bags[0]) == ["bag", "score", "predicted", "label"]
    assert [bag["bag"] for bag in bags] == list(dict.fromkeys(row["bag"] for row in rows))
    assert [float(bag["score"]) for bag in bags] == pytest.approx(reference.decision_function(new.bags))
    assert [bag["predicted"] == "active" for bag in bags] == reference.predict(new.bags).astype(bool).tolist()
    assert f"{100 * reference.score(new.bags, new.y):.1f} % (" in capsys.readouterr().out

    instances = read("out_instances.csv")
    assert sorted(int(i["source_row"]) for i in instances) == list(range(2, len(rows) + 2))
    for instance in instances:
        row = rows[int(instance["source_row"]) - 2]
        score = estimator.instance_scores(scaler.transform([[[row[name] for name in FEATURES]]]))[0][0]
        assert (instance["bag"], float(instance["score"])) == (row["bag"], pytest.approx(score))
        assert instance["witness"] == str(int(score > estimator.instance_threshold_))
        mates = [i for i in instances if i["bag"] == instance["bag"]]
        assert int(instance["rank"]) == 1 + sum(float(i["score"]) > float(instance["score"]) for i in mates)
        assert mates[int(instance["instance"]) - 1] is instance


def test_columns_are_matched_by_name():
    fit()
    rows = table(1)
    expected = unlabelled(predict(rows))
    assert predict(rows, ["d", "b", "bag", "a", "c"]) == expected
    assert unlabelled(predict([{key.upper(): value for key, value in row.items()} for row in rows])) == expected
    assert predict(rows, ["bag", *FEATURES], header=False) == expected
    with pytest.raises(InputError, match=r"Missing: c\..*Not in the model: e\."):
        predict([row | {"e": 0.5} for row in rows], ["bag", "a", "b", "d", "e"])
    with pytest.raises(InputError, match=r"has 3 features.*fitted on 4"):
        predict(rows, ["bag", "a", "b", "c"], header=False)


def test_column_roles_are_stored_and_optional(capsys):
    def renamed(rows):
        return [{"who": row.pop("bag"), "tox": row.pop("label"), "day": 3, **row} for row in rows]

    fit(renamed(table(labels=(0, 1))), bag_column="who", label_column="tox", ignore_columns=["day"])
    rows = renamed(table(1, (0, 1)))
    expected = predict(rows)
    assert "Accuracy" in capsys.readouterr().out
    assert predict(rows, ["who", *FEATURES]) == unlabelled(expected)
    assert "Accuracy" not in capsys.readouterr().out
    assert predict([row | {"lot": 5} for row in rows], dataset={"ignore_columns": "lot"}) == expected


def test_column_numbers_may_shift():
    fit(header=False, bag_column=1, label_column=2)
    assert predict(table(1), ["bag", *FEATURES], header=False) == unlabelled(predict(table(1), header=False))


def test_accuracy_uses_model_labels(capsys):
    fit(table(labels=("wild", "mutant")), positive_label="mutant")
    rows = table(1, ("Wild", "Mutant"))
    for subset in (rows, [row for row in rows if row["label"] == "Wild"]):
        bags = predict(subset)
        right = sum(bag["predicted"] == ("wild", "mutant")[int(bag["bag"]) % 2] for bag in bags)
        assert right > 0.7 * len(bags)
        assert f"({right} of {len(bags)})" in capsys.readouterr().out
    predict(table(1, ("wild", "other")))
    assert "but not other" in capsys.readouterr().err


def test_multiclass_prediction(capsys):
    rows = [row | {"label": 9} if row["bag"] < "005" and row["label"] == 7 else row for row in table(0, (7, 3))]
    fit(rows, positive_label=3)
    new = [row | {"label": 9} if row["bag"] < "005" and row["label"] == 7 else row for row in table(1, (7, 3))]
    assert {bag["predicted"] for bag in predict(new)} == {"3", "not 3"}
    assert "Accuracy" in capsys.readouterr().out


def test_formulas_are_escaped():
    fit(table(labels=("@no", "=yes")), positive_label="=yes")
    bags = predict([row | {"bag": "=" + row["bag"], "instance": "+cmd"} for row in table(1)], None)
    assert {bag["predicted"] for bag in bags} == {"'@no", "'=yes"}
    first = read("out_instances.csv")[0]
    assert (bags[0]["bag"], first["bag"], first["instance"]) == ("'=000", "'=000", "'+cmd")


def test_bag_level_method_removes_stale_instances(capsys):
    fit()
    predict(table(1))
    fit(method={"name": "mikernel", "_target_": "mil.MIKernelSVM"})
    predict(table(1))
    assert "no instance file" in capsys.readouterr().out
    assert not Path("out_instances.csv").exists()
    Path("out_instances.csv").write_text("my notes")
    predict(table(1))
    assert Path("out_instances.csv").read_text() == "my notes"


def test_inputs_are_never_overwritten():
    fit(method=MAX_NORM)
    write("x_instances.csv", table(1))
    os.link("train.csv", "link.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for task, data, settings in [
        ("fit", "train.csv", {"model": "./train.csv"}),
        ("predict", "train.csv", {"model": "m.mil", "output": "link.csv"}),
        ("predict", "train.csv", {"model": "m.mil", "output": "m.mil"}),
        ("predict", "x_instances.csv", {"model": "m.mil", "output": "x.csv"}),
        ("describe", "train.csv", {"output": "train.csv"}),
    ]:
        with pytest.raises(InputError, match="would overwrite"):
            run_task(task, data, **settings)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


class Spy(ClassifierMixin, BaseEstimator):
    """Right only with sign=1. It notes which groups it is fitted on."""

    seen = []  # noqa: RUF012

    def __init__(self, sign=1):
        self.sign = sign

    def fit(self, bags, y, groups=None):
        self.seen.append(list(groups))
        return self

    def predict_proba(self, bags):
        p = 1 / (1 + np.exp(-self.sign * (np.array([bag.sum(axis=1).max() for bag in bags]) - 3)))
        return np.column_stack([1 - p, p])

    def predict(self, bags):
        return self.predict_proba(bags).argmax(axis=1)


@pytest.fixture
def spy(monkeypatch):
    monkeypatch.setitem(sys.modules, "spies", sys.modules[__name__])
    Spy.seen.clear()
    return {"name": "spy", "_target_": "spies.Spy", "sign": [-1, 1]}


def test_user_method_uses_groups_and_requires_trust(spy, capsys):
    path = write("train.csv", [row | {"patient": int(row["bag"]) // 2} for row in table()])
    run_task("fit", path, spy, model="m.mil", cv={"folds": 10, "inner_folds": 5})
    assert "Chosen: sign=1." in capsys.readouterr().out
    assert [len(groups) for groups in Spy.seen] == [16] * 10 + [20]
    assert all(groups.count(group) == 2 for groups in Spy.seen for group in groups)
    with pytest.raises(InputError, match=r"Spy, which would be imported.*--config-dir"):
        predict(table(1))
    bags = predict(table(1), method=spy)
    assert all((float(bag["probability"]) > 0.5) == (bag["predicted"] == "active") for bag in bags)
    assert predict(table(1), trusted=[f"{__name__}.Spy"]) == bags


@pytest.mark.parametrize(
    ("change", "model", "message"),
    [
        ({}, None, "needs model"),
        ({}, ".", "is a directory"),
        ({}, "train.csv/m.mil", "Cannot write in"),
        ({"oracle": True}, "m.mil", "is an oracle"),
        ({"C": [1, -1]}, "m.mil", "C of SVRSVM must be"),
    ],
)
def test_invalid_settings_fail_before_fitting(change, model, message, monkeypatch):
    monkeypatch.setattr(mil.SVRSVM, "_fit", lambda *_: pytest.fail("fitted"))
    with pytest.raises(InputError, match=message):
        run_task("fit", write("train.csv", table()), SVRSVM | change, model=model)
    assert os.listdir() == ["train.csv"]


def test_fit_and_predict_benchmark(capsys):
    run_task("fit", dataset={"name": "musk1"}, model="new/m.mil")
    run_task("predict", dataset={"name": "musk1"}, model="new/m.mil", output="out.csv")
    assert (len(read("out.csv")), len(read("out_instances.csv"))) == (92, 476)
    out, err = capsys.readouterr()
    assert "Accuracy" not in out
    assert "92 are the model's training bags" in " ".join(err.split())


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(("column", "was_feature"), [("case_id", True), ("level1", False), ("patch", False)])
def test_model_features_override_inferred_roles(column, was_feature, named):
    def widened(rows):
        return [row | {column: int(row["bag"]) // 3 if was_feature else row["a"] / 3} for row in rows]

    option = {"keep_columns" if was_feature else "ignore_columns": [column]}
    fit(widened(table()), **option)
    expected = predict(widened(table(1)))
    model = mil.load_model("m.mil")
    assert (column in model.feature_names) == was_feature
    # As a release that judged the column otherwise would have saved it.
    model.reading, model.feature_names = {}, model.feature_names if named else None
    mil.save_model(model, "m.mil")
    assert predict(widened(table(1))) == expected
