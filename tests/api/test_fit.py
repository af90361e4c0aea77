import warnings
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline

import mil
from mil.api.unseen_bags import get_unseen_indices
from mil.utils.files import get_resource_path
from tests.api.studies import MARKERS, cells, study
from tests.cli.tasks.jobs import run_task
from tests.samples import planted

THREE = ("normal", "ductal", "lobular")


@pytest.fixture(scope="module")
def model():
    return mil.fit(replace(study(), groups=np.array([f"P{donor // 2}" for donor in range(24)])), "svrsvm_plus")


def saved(frame, path):
    frame.drop(columns="cell_type").rename(columns={"donor": "bag", "status": "label"}).to_csv(path, index=False)
    return path


def test_fit_matches_fit_task(tmp_path):
    path = saved(cells(), tmp_path / "cells.csv")
    config = yaml.safe_load((get_resource_path("conf") / "method/pooled.yaml").read_text())
    run_task("fit", path, method=config, model=tmp_path / "m.mil")
    run_task("predict", saved(cells(1), tmp_path / "new.csv"), model=tmp_path / "m.mil", output=tmp_path / "p.csv")
    model = mil.fit(mil.data.read(path), "pooled")
    assert model.parameters == mil.load_model(tmp_path / "m.mil").parameters
    written = pd.read_csv(tmp_path / "p.csv", dtype={"bag": str})
    pd.testing.assert_frame_equal(model.predictions(mil.data.read(tmp_path / "new.csv")), written, check_dtype=False)


def test_model_scales_bags_and_matches_features_by_name(model):
    new = study(seed=1)
    assert model.predict(new.bags).tolist() == new.labels.tolist()
    reversed_ = replace(new, bags=[bag[:, ::-1] for bag in new.bags], feature_names=MARKERS[::-1])
    assert np.array_equal(model.predict_proba(reversed_), model.predict_proba(new))
    assert np.array_equal(model.predict_proba(reversed_.bags), model.predict_proba(new))


def test_instances_are_ranked_with_user_columns(model):
    table = model.instances(study(seed=1))
    assert table["instance"].tolist() == list(range(1, 9)) * 24
    assert table["rank"].tolist() == table.groupby("bag")["score"].rank(method="first", ascending=False).tolist()
    assert ((table["witness"] == 1) == (table["cell_type"] == "=blast")).mean() > 0.9
    assert np.array_equal(model.instances(study(seed=1), label="healthy")["score"], -table["score"])


def test_training_bags_are_recognized_in_any_order_and_format(model, tmp_path):
    mil.save_model(model, tmp_path / "m.mil")
    old = study().bags[:4]
    copies = [old[0], old[1][::-1], old[2].astype(np.float32), old[3] + 0.01]
    data = replace(study(seed=1, n_donors=4), bags=copies)
    with pytest.warns(mil.DataWarning, match="3 are the model's training bags"):
        assert get_unseen_indices(mil.load_model(tmp_path / "m.mil"), data).tolist() == [3]
    with warnings.catch_warnings(action="error"):
        assert len(get_unseen_indices(model, study(seed=1))) == 24  # the same ids, and other values


def test_training_groups_are_recognized_but_not_stored(model, tmp_path):
    new = study(seed=1, n_donors=4)
    data = replace(new, bags=[*new.bags[:3], study().bags[0]], groups=np.array(["p3", "Q1", "Q2", "Q2"]))
    with pytest.warns(mil.DataWarning, match="2 belong to a group"):
        assert get_unseen_indices(model, data).tolist() == [1]
    mil.save_model(model, tmp_path / "m.mil")
    assert b'"P3"' not in zipfile.ZipFile(tmp_path / "m.mil").read("model.json")


def test_estimator_is_saved_with_training_record(tmp_path):
    data = study()
    mil.save_model(mil.MaxNorm().fit(data.bags, data.labels), tmp_path / "m.mil", training=data)
    with pytest.warns(mil.DataWarning, match="No metrics are computed"):
        assert len(get_unseen_indices(mil.load_model(tmp_path / "m.mil"), data)) == 0


def test_predicting_training_file_reports_no_metrics(tmp_path, capsys):
    path = saved(cells(), tmp_path / "cells.csv")
    run_task("fit", path, model=tmp_path / "m.mil")
    marked = cells().assign(split=lambda frame: np.where(frame["donor"] < "008", "test", "train"))
    for file in (path, saved(marked, tmp_path / "marked.csv")):
        capsys.readouterr()
        run_task("predict", file, model=tmp_path / "m.mil", output=tmp_path / "p.csv")
        printed = capsys.readouterr()
        assert "training bags" in printed.err and "AUC" not in printed.out and "figures are of" not in printed.out
        assert len(pd.read_csv(tmp_path / "p.csv")) == 24


def test_fit_task_prints_held_out_metric(tmp_path, capsys):
    method = {"name": "auto", "_target_": "mil.BagEnsemble"}
    run_task("fit", saved(cells(), tmp_path / "cells.csv"), method=method, model=tmp_path / "m.mil")
    estimator = mil.load_model(tmp_path / "m.mil").estimator
    low, high = estimator.witness_rate_interval_
    heaviest = max(estimator.weights_, key=estimator.weights_.get)
    out = capsys.readouterr().out
    assert f"Held-out AUC: {estimator.held_out_auc_:.3f}" in out
    assert f"{100 * low:.1f} to {100 * high:.1f} %" in out and f"weights: {heaviest} " in out


def test_tuned_method_at_chance_warns():
    noise = replace(study(), bags=list(np.random.default_rng(0).normal(size=(24, 8, 3))))
    with pytest.warns(mil.ChanceWarning, match="best setting of pooled"):
        mil.fit(noise, "pooled")
    with warnings.catch_warnings(action="error"):
        assert mil.fit(study(), "pooled").held_out["auc"] > 0.95


def test_multiclass_probabilities_match_frequencies(tmp_path):
    def made(seed, n_bags):
        rng = np.random.default_rng(seed)
        bags = rng.normal(size=(n_bags, 10, 3))
        codes = np.arange(n_bags) % 3
        bags[np.arange(n_bags), :2, codes] += 3.0 * (codes > 0)[:, None]
        return mil.data.Dataset(list(bags), np.array(THREE)[codes], np.arange(n_bags), positive_label=None)

    mil.save_model(mil.fit(made(0, 240), "svrsvm_plus"), tmp_path / "m.mil")
    model = mil.load_model(tmp_path / "m.mil")
    new = made(1, 1500)
    probabilities = model.predict_proba(new)
    assert model.predict(new).tolist() == model.classes_[probabilities.argmax(axis=1)].tolist()
    for code, name in enumerate(model.classes_):
        called = probabilities.argmax(axis=1) == code
        assert probabilities[called, code].mean() == pytest.approx((new.labels[called] == name).mean(), abs=0.05)


def test_instances_are_scored_for_selected_class():
    model = mil.fit(study(statuses=THREE), mil.SVRSVM(C=3))
    new = study(seed=1, statuses=THREE)
    top = model.instances(new, label="lobular").nlargest(15, "score")
    assert {int(bag) % 3 for bag in top["bag"]} == {2} and top["witness"].any()
    with pytest.raises(mil.InputError, match="no class 'other'"):
        model.instances(new, label="other")


def test_importance_ranks_witness_feature_first(model):
    for data in (study(), study(seed=1)):  # by refitting, and on new bags
        table = mil.permutation_importance(model, data, repeats=2, folds=2)
        assert table["feature"][0] == "cd4" and table["importance_mean"][0] > 0.2
        assert table["importance_mean"][1:].abs().max() < 0.05


def test_importance_excludes_training_bags():
    rng = np.random.default_rng(0)
    noise = mil.data.Dataset(list(rng.normal(size=(200, 1, 2))), np.arange(200) % 2, np.arange(200))
    memoriser = mil.CitationKNN(n_references=1, n_citers=1).fit(noise.bags, noise.y)
    assert mil.permutation_importance(memoriser, noise, refit=False)["importance_mean"].min() > 0.25
    assert mil.permutation_importance(memoriser, noise)["importance_mean"].abs().max() < 0.12


def test_importance_accepts_pipeline_with_string_labels():
    data = study()
    fitted = make_pipeline(mil.BagScaler(), mil.PooledClassifier(LogisticRegression())).fit(data.bags, data.labels)
    assert mil.permutation_importance(fitted, data, repeats=1, folds=2)["feature"][0] == "cd4"


def test_constructed_dataset_accepts_string_labels():
    def by_hand(*statuses):
        data = study(statuses=statuses)
        return mil.data.Dataset(list(data.bags), data.labels, data.bag_ids)

    assert mil.fit(by_hand("negative", "positive"), "linear_probe").positive_label == "positive"
    assert mil.fit(by_hand("a", "b", "c"), "linear_probe").classes_.tolist() == ["a", "b", "c"]
    with pytest.raises(mil.InputError, match="positive_label='lobular'"):
        mil.fit(by_hand("ductal", "lobular"), "linear_probe")


def test_dataframe_bags_are_matched_by_column_name():
    bags, y, _ = planted(0, 30)
    frames = [pd.DataFrame(bag * [1, 10, 100, 1000], columns=list("abcd")) for bag in bags]
    model = mil.fit(mil.data.Dataset(frames, y, np.arange(30)), "softpool")
    reordered = [frame[list("dcab")] for frame in frames]
    expected = model.decision_function(frames)
    np.testing.assert_allclose(model.decision_function(reordered), expected)
    np.testing.assert_allclose(model.decision_function(mil.data.Dataset(reordered, y, np.arange(30))), expected)
    with pytest.raises(mil.InputError, match="Missing: a"):
        model.predict([frame.rename(columns={"a": "z"}) for frame in frames])


@pytest.mark.parametrize("names", [None, list("abcde")])
def test_feature_dropped_in_training_is_dropped_from_new_bags(names, tmp_path):
    bags, y, _ = planted(0, 40)
    leaky = [np.insert(bag, 2, label, axis=1) for bag, label in zip(bags, y, strict=True)]
    arrays = {"X": np.vstack(leaky), "bag_sizes": [len(bag) for bag in bags], "y": y}
    np.savez(tmp_path / "bags.npz", **arrays | ({"feature_names": names} if names else {}))
    with pytest.warns(mil.DataWarning, match="keep_columns"):
        mil.save_model(mil.fit(mil.data.read(tmp_path / "bags.npz"), "softpool"), tmp_path / "model.mil")
    model = mil.load_model(tmp_path / "model.mil")
    assert model.n_features_in_ == 4
    for new_bags in (leaky, mil.data.read(tmp_path / "bags.npz", require_labels=False)):
        np.testing.assert_allclose(model.decision_function(new_bags), model.decision_function(bags))


def test_label_metric_tunes_stored_threshold(tmp_path):
    def make_data(seed, count):
        y = (np.arange(count) % 20 == 0).astype(int)
        bags = np.random.default_rng(seed).normal(size=(count, 4, 3))
        bags[:, 0, 0] += 2.5 * y
        return mil.data.Dataset(list(bags), y, np.arange(count))

    train, test = make_data(0, 300), make_data(1, 2000)
    mil.save_model(mil.fit(train, "softpool", scoring="balanced_accuracy"), tmp_path / "model.mil")
    tuned, default = mil.load_model(tmp_path / "model.mil"), mil.fit(train, "softpool")
    assert default.thresholds is None
    assert tuned.predict(test).tolist() == (tuned.decision_function(test) > tuned.thresholds).tolist()
    assert tuned.predictions(test)["predicted"].tolist() == tuned.predict(test).tolist()
    tuned_score, default_score = (balanced_accuracy_score(test.y, model.predict(test)) for model in (tuned, default))
    assert tuned_score > default_score + 0.05


def test_training_record_keeps_groups_merged_by_duplicates():
    bags, y, _ = planted(0, 12)
    bags[8] = bags[6]
    with pytest.warns(mil.DataWarning, match="group_duplicates"):
        model = mil.fit(mil.data.Dataset(bags, y, np.arange(12), groups=np.arange(12) // 2), mil.MIKernelSVM())
    assert model.training.has_groups(np.array([3, 4, 6]), np.zeros(3, bool)).tolist() == [True, True, False]
