"""The tasks on a study's table: several classes, a given split, gaps, coordinates."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn import metrics

import mil
from mil.exceptions import InputError
from mil.report.build import build_sections
from mil.report.rendering import style
from mil.report.rendering.markdown import render_markdown
from tests.cli.tasks.jobs import SVRSVM, run_task
from tests.samples import three_kinds

PLACED = {"coordinate_columns": ["x", "y"]}
SPLIT = PLACED | {"split_column": "split"}
TWO = SPLIT | {"positive_label": "b"}


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bags, y = three_kinds()
    rows = [
        {"bag": f"s/{k}", "label": "abc"[y[k]], "split": ("train", "train", "validation", "test")[k // 9]}
        | {"instance": f"p{i}", "x": 256 * (i % 3), "y": 256 * (i // 3), **dict(zip("efgh", row, strict=True))}
        for k, bag in enumerate(bags)
        for i, row in enumerate(bag)
    ]
    (table := pd.DataFrame(rows)).to_csv("study.csv", index=False)
    return table


@pytest.fixture
def drawn(monkeypatch):
    """The drawing functions of the pictures, which are not rendered."""
    calls = []
    monkeypatch.setattr(style, "render_png", lambda draw: calls.append(draw) or b"Software\0milbench")
    return calls


def fit(dataset, method=SVRSVM):
    run_task("fit", "study.csv", method, dataset, model="m.mil")
    return mil.load_model("m.mil")


def predict(path="study.csv", **settings):
    run_task("predict", path, model="m.mil", output="out.csv", **settings)
    return pd.read_csv("out.csv")


def test_multiclass_model_matches_evaluation(drawn, capsys):
    method = SVRSVM | {"C": [0.1, 3]}
    run_task("evaluate", "study.csv", method, SPLIT)
    assert "the given split (18 train, 9 validation, 9 test)" in (printed := capsys.readouterr().out)
    assert "macro AUC" in printed and "from the 9 tested bags" in printed
    model, table = fit(SPLIT, method), predict(heatmaps=3)
    assert "Leaving out the 9 bags marked test" in (printed := capsys.readouterr().out) and " of 9)" in printed
    (directory,) = Path("results/runs/study").iterdir()
    tested = pd.read_csv(directory / "predictions.csv").drop(columns=["repeat", "fold"])
    pd.testing.assert_frame_equal(table[27:].reset_index(drop=True)[tested.columns], tested, atol=0.01)
    assert (table.predicted == table.label).mean() > 0.85

    bags, instances = mil.data.read("study.csv", **SPLIT).bags, pd.read_csv("out_instances.csv")
    assert model.predict(bags).tolist() == table.predicted.tolist() and model.positive_label is None
    assert model.decision_function(bags) == pytest.approx(table.filter(like="score_").to_numpy())
    assert np.concatenate(model.instance_scores(bags)) == pytest.approx(instances.score.to_numpy())
    assert np.concatenate(model.predict_instances(bags)).tolist() == instances.witness.tolist()
    assert instances.query("rank == 1").instance.isin(["p0", "p1"]).mean() > 0.85
    assert sorted(draw.keywords["title_lines"][1][0] for draw in drawn[-4:-1]) == list("abc")
    with pytest.raises(InputError, match="threshold is for two classes"):
        predict(threshold=0.5)


def test_multiclass_probabilities_sum_to_one(drawn):
    model = fit(SPLIT, {"name": "plus", "_target_": "mil.SVRSVMPlus"})
    actual = predict(heatmaps=0).filter(like="probability_").to_numpy()
    assert actual.sum(axis=1) == pytest.approx(1)
    assert actual == pytest.approx(model.predict_proba(mil.data.read("study.csv", **SPLIT).bags))


def test_threshold_changes_labels_and_metrics(drawn, capsys):
    fit(TWO)
    usual = predict(heatmaps=0)
    cut = float(np.sort(usual.score[27:])[2:4].mean())
    capsys.readouterr()
    table = predict(threshold=cut, heatmaps=0)
    assert table.score.equals(usual.score) and not table.predicted.equals(usual.predicted)
    assert ((table.predicted == "b") == (table.score > cut)).all()
    assert table.label.tolist() == list("abc") * 12
    counts = metrics.confusion_matrix(table.label[27:] == "b", table.predicted[27:] == "b")
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "not b {} {}".format(*counts[0]) in lines and "b {} {}".format(*counts[1]) in lines
    assert any(line.startswith("b ") and f"{100 * counts[0, 0] / 6:.1f} % (" in line for line in lines)


@pytest.mark.parametrize("setting", [{"threshold": "high"}, {"threshold": np.nan}, {"heatmaps": -1}, {"heatmaps": 1}])
def test_invalid_setting_writes_no_file(setting, drawn):
    fit(TWO)
    Path("out_heatmaps").touch()
    with pytest.raises(InputError, match=r"must be|Cannot write in out_heatmaps"):
        predict(**setting)
    assert [path.name for path in Path().glob("out*")] == ["out_heatmaps"]


def test_heat_maps_share_scale_and_keep_user_files(study, drawn):
    fit(TWO)
    table, instances = predict(), pd.read_csv("out_instances.csv")
    assert instances[["x", "y"]].astype(int).equals(study[["x", "y"]])
    tops = table.nlargest(20, "score").bag.tolist()
    names = [f"{k:02}_{bag.replace('/', '_')}.png" for k, bag in enumerate(tops, 1)]
    assert sorted(path.name for path in Path("out_heatmaps").iterdir()) == names
    for bag, draw in ((tops[0], drawn[0]), (tops[-1], drawn[19])):
        draw(figure := Figure())
        tiles, rows = figure.axes[0].collections[0], instances[instances.bag == bag].sort_values("score")
        assert tiles.get_clim() == pytest.approx((instances.score.min(), instances.score.max()))
        assert tiles.get_array().tolist() == pytest.approx(rows.score.tolist())
        assert [path.vertices[0].tolist() for path in tiles.get_paths()] == rows[["x", "y"]].to_numpy().tolist()
    Path("out_heatmaps/1_mine.png").write_bytes(b"mine")
    study.drop(columns=["label", "x", "y"]).to_csv("new.csv", index=False)
    predict("new.csv")
    assert [path.name for path in Path().glob("**/*.png")] == ["1_mine.png"]


def test_model_imputes_training_values(study, drawn):
    gaps = study.assign(f=study.f.mask(study.index % 7 == 0))
    gaps.to_csv("gaps.csv", index=False)
    fit(TWO)
    with pytest.raises(InputError, match=r"Run task=fit again with dataset\.impute=mean"):
        predict("gaps.csv", dataset={"impute": "mean"})
    gaps.to_csv("study.csv", index=False)
    model = fit(TWO | {"impute": "median"})
    filled = gaps.fillna(gaps.query("split != 'test'").f.median())
    filled.to_csv("filled.csv", index=False)
    expected = predict("filled.csv").score.tolist()
    assert predict("gaps.csv").score.tolist() == pytest.approx(expected)
    bags = [bag[list("efgh")] for _, bag in gaps.groupby("bag", sort=False)]
    assert model.decision_function(bags) == pytest.approx(expected)


@pytest.mark.parametrize("numbers", [False, True])
def test_folds_and_import_use_predefined_split(study, drawn, numbers):
    if numbers:
        study.assign(split=pd.factorize(study.split)[0] + 1).to_csv("study.csv", index=False)
    run_task("evaluate", "study.csv", dataset=TWO)
    (ours,) = Path("results").rglob("predictions.csv")
    run_task("folds", "study.csv", dataset=TWO, output="folds.csv", bags="bags.npz")
    assert pd.read_csv("folds.csv").equals(pd.read_csv(ours)[["repeat", "fold", "bag"]])
    assert np.load("bags.npz")["split"][-1] == ("3" if numbers else "test")
    run_task("import", "study.csv", dataset=TWO, predictions=shutil.copy(ours, "mine.csv"))
    items = {item.name: item for item in build_sections(Path("results"))[0]}
    first, second = ([cell.text for cell in row[2:]] for row in items["diagnostics_study"].tables[0].rows)
    assert first == second
    assert "no shared folds" not in render_markdown(items["paired_tests"])
    assert "(n=" not in render_markdown(items["other"])
    with pytest.raises(InputError, match="3 classes, and task=import takes only two"):
        run_task("import", "study.csv", dataset=SPLIT, predictions="mine.csv")


def test_report_shows_diagnostics(drawn):
    for dataset in (SPLIT, TWO):
        run_task("evaluate", "study.csv", dataset=dataset)
    items = {item.name: item for item in build_sections(Path("results"))[0]}
    records = pd.DataFrame(items["diagnostics_study"].records).query("metric == 'auc'")
    (several,) = [table for path in Path().rglob("predictions.csv") if "score_a" in (table := pd.read_csv(path))]
    expected = metrics.roc_auc_score(several.label == "c", several.score_c)
    assert records[records["class"] == "c"].value.tolist() == pytest.approx([expected])
    items["diagnostics_study"].draw(figure := Figure())
    assert [len(axes.get_legend().texts) for axes in figure.axes[2::3]] == [1, 3]
    assert "the mean of each class's against the rest" in render_markdown(items["other"])
    tops = pd.DataFrame(items["top_witnesses_study"].records)
    assert set(tops.predicted) == set("abc") and set(tops.x) <= {0, 256, 512}

    path = next(Path().rglob("summary.json"))
    path.write_text(path.read_text().replace('"confusion": [', '"confusion": [[1], '))
    assert build_sections(Path("results"))[1:] == (1, 1)
