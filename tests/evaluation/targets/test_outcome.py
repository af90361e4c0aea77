"""Regression, multilabel and survival targets: folds, metrics, report and model file."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.base import BaseEstimator, RegressorMixin

import mil
from mil.data import Dataset
from mil.evaluation import Method, Protocol, Run, evaluate
from mil.evaluation.diagnostics.schema import Diagnostics
from mil.evaluation.importing import import_run
from mil.evaluation.metrics.definitions import METRICS
from mil.evaluation.targets import MultilabelTarget, RegressionTarget, SurvivalTarget, Target
from tests.outcome_samples import KINDS, MAIN_METRIC, make_outcome_dataset

PROBE = Method("linear_probe", "mil.LinearProbeClassifier", {"C": [1e-6, 1], "cv": 1})
QUICK = Protocol(repeats=2, folds=3, inner_folds=2)
pytestmark = pytest.mark.filterwarnings("ignore::mil.ConstantModelWarning")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs")
    samples = {kind: make_outcome_dataset(kind, groups=np.arange(60) // 2) for kind in KINDS}
    samples["multilabel"].labels[::7, 1] = np.nan
    return {
        kind: (data, evaluate(Run(data, PROBE, QUICK, experiment="targets"), directory, n_jobs=1))
        for kind, data in samples.items()
    }


def compute_pairwise_concordance(table):
    first, second = np.nonzero(np.less.outer(*[table.time.to_numpy() + 0.5 * (1 - table.event.to_numpy())] * 2))
    known = table.event.to_numpy()[first] == 1
    return np.mean(np.sign(table.score.to_numpy()[first] - table.score.to_numpy()[second])[known] + 1) / 2


def compute_macro_auc(table):
    known = {name: table.dropna(subset=f"label_{name}") for name in ("TP53", "KRAS")}
    return np.mean([metrics.roc_auc_score(t[f"label_{name}"], t[f"score_{name}"]) for name, t in known.items()])


@pytest.mark.parametrize(
    ("kind", "metric", "function"),
    [
        ("continuous", "r2", lambda table: metrics.r2_score(table.label, table.predicted)),
        ("continuous", "rmse", lambda table: np.sqrt(np.mean((table.label - table.predicted) ** 2))),
        ("continuous", "spearman", lambda table: table.label.rank().corr(table.predicted.rank())),
        ("multilabel", "auc", compute_macro_auc),
        ("survival", "concordance", compute_pairwise_concordance),
    ],
)
def test_metric_matches_stored_predictions(runs, kind, metric, function):
    _, result = runs[kind]
    table = pd.read_csv(result.folder / "predictions.csv")
    expected = np.mean([function(part) for _, part in table.groupby("repeat")])
    assert result.summary[f"{metric}_mean"] == pytest.approx(expected)
    assert result.summary["diagnostics"]["overall"][metric][0] == pytest.approx(expected)


@pytest.mark.parametrize("kind", KINDS)
def test_run_learns_respects_groups_and_finds_witness(runs, kind):
    data, result = runs[kind]
    assert result.summary[f"{MAIN_METRIC[kind]}_mean"] > 0.85
    assert result.summary["diagnostics"]["units"] == 30
    table = pd.read_csv(result.folder / "predictions.csv")
    table["group"] = table.bag.map(dict(zip(data.bag_ids, data.groups, strict=True)))
    assert table.groupby(["repeat", "group"]).fold.nunique().eq(1).all()
    instances = pd.read_csv(result.folder / "instances.csv")
    column, strength = ("score_KRAS", 1) if kind == "multilabel" else ("score", 0)
    strong = [bag_id for bag_id, bag in zip(data.bag_ids, data.bags, strict=True) if bag[0, strength] > 3]
    top = instances.loc[instances[instances.bag.isin(strong)].groupby(["repeat", "bag"])[column].idxmax()]
    assert top.instance.eq(1).all()


def test_selection_uses_target_metric(runs):
    assert set(pd.read_csv(runs["continuous"][1].folder / "folds.csv").parameters) == {'{"C": 1}'}


def test_report_has_section_for_each_target(runs):
    from mil.report.build import build_sections

    items, finished, problems = build_sections(runs["survival"][1].folder.parents[1])
    assert (finished, problems) == (3, 0)
    sections = {item.name: item for item in items}
    assert sections["findings_continuous"].draw and sections["findings_survival"].draw
    by_metric = {table.key: table.rows for table in sections["targets"].tables}
    assert set(by_metric) == {"r2", "rmse", "spearman", "auc", "lrap", "hamming_loss", "concordance"}
    assert [cell.text for cell in by_metric["r2"][0]] == [
        "continuous",
        f"{runs['continuous'][1].summary['r2_mean']:.3f}",
    ]
    by_label = sections["findings_multilabel"].tables[1]
    assert [cell.text for row in by_label.rows for cell in row if cell.text in ("TP53", "KRAS")] == ["TP53", "KRAS"]
    assert f"{int(runs['survival'][0].y[:, 1].sum())} events" in " ".join(sections["findings_survival"].notes)


def test_kaplan_meier_matches_manual_calculation():
    y = np.array([[1, 1], [2, 0], [3, 1], [4, 0], [9, 0], [8, 1], [7, 0], [6, 0]], dtype=float)
    risk = np.array([8.0, 7, 6, 5, 4, 3, 2, 1])
    diagnostics = SurvivalTarget(y).diagnose_predictions({"score": risk, "predicted": risk})
    low, high = diagnostics.plots[0].lines
    assert (high.x, high.y) == ([0, 1, 3, 4], [1, 0.75, 0.375, 0.375])
    assert (low.x, low.y) == ([0, 8, 9], [1, 0.5, 0.5])
    assert diagnostics.tables[0].rows == [["low risk", 4, 1, 8], ["high risk", 4, 2, 3]]


def test_reversed_risk_scores_add_note():
    y = make_outcome_dataset("survival").y
    notes = SurvivalTarget(y).diagnose_predictions({"score": y[:, 0] + np.arange(60) % 5, "predicted": y[:, 0]}).notes
    assert "reverse order" in notes[-1]


def test_lrap_matches_sklearn_on_known_labels():
    rng = np.random.default_rng(0)
    y = rng.choice([0, 1, np.nan], (200, 5), p=[0.5, 0.3, 0.2])
    scores = rng.integers(4, size=y.shape).astype(float)
    known = ~np.isnan(y)
    per_bag = [
        metrics.label_ranking_average_precision_score([row[mask]], [row_scores[mask]]) if mask.sum() > 1 else 1
        for row, row_scores, mask in zip(y, scores, known, strict=True)
        if mask.any()
    ]
    measured = MultilabelTarget(y).compute_metrics(y, {"score": scores, "predicted": (scores > 1).astype(int)})
    assert measured["lrap"] == pytest.approx(np.mean(per_bag))
    assert measured["hamming_loss"] == pytest.approx(np.mean(((scores > 1) != y)[known]))


def test_jackknife_coverage_with_groups():
    """The 4 bags of each of 20 groups have correlated values and errors."""
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(20), 4)
    covered = []
    for _ in range(40):
        y, error = 0.8 * rng.normal(size=(2, 20))[:, groups] + 0.6 * rng.normal(size=(2, 80))
        _, low, high = RegressionTarget(y, groups).compute_interval("r2", {"score": y + error / 2})
        covered.append(low < 0.75 < high)
    assert stats.binomtest(sum(covered), 40, 0.95).pvalue > 0.01


@pytest.mark.parametrize("kind", KINDS)
def test_imported_predictions_give_same_metrics(runs, kind, tmp_path):
    data, result = runs[kind]
    run = Run(data, Method("theirs", "imported"), QUICK)
    imported = import_run(run, result.folder / "predictions.csv", tmp_path).summary
    assert imported["per_repeat"] == result.summary["per_repeat"]
    (tmp_path / "short.csv").write_text("repeat,fold,bag\n0,0,s0b0\n")
    with pytest.raises(mil.InputError, match=r"has no column (score|predicted)"):
        import_run(run, tmp_path / "short.csv", tmp_path)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", ["pooled", "linear_probe"])
def test_saved_model_predicts_new_bags(kind, method, tmp_path):
    fitted = mil.fit(make_outcome_dataset(kind), method)
    mil.save_model(fitted, tmp_path / "model.mil")
    model = mil.load_model(tmp_path / "model.mil")
    new = make_outcome_dataset(kind, seed=1)
    assert np.array_equal(model.predict(new), fitted.predict(new))
    assert model.target.compute_metric(MAIN_METRIC[kind], new.y, model.apply(new).outputs) > 0.85
    assert model.held_out[MAIN_METRIC[kind]] > 0.8
    assert set(Target.from_dataset(new).get_truth_columns(new.y)) < set(model.predictions(new))
    assert mil.permutation_importance(model, new, repeats=1).feature.iloc[-1] != 0


def test_multilabel_model_matches_labels_by_name():
    model = mil.fit(make_outcome_dataset("multilabel"), "linear_probe")
    new = make_outcome_dataset("multilabel", seed=1)
    reordered = replace(new, labels=new.labels[:, ::-1], label_names=["kras", "tp53"])
    assert model.predictions(reordered).label_TP53.tolist() == new.labels[:, 0].tolist()
    table = model.instances(new, label="KRAS")
    assert table.score.equals(table.score_KRAS)
    assert table.groupby("bag", sort=False).witness.max().tolist() == new.labels[:, 1].tolist()


class MeanOfMaxima(RegressorMixin, BaseEstimator):
    def fit(self, bags, y):
        self.line_ = np.polyfit([bag[:, 0].max() for bag in bags], y, 1)
        return self

    def predict(self, bags):
        return np.polyval(self.line_, [bag[:, 0].max() for bag in bags])


def test_compare_accepts_user_regressor_and_predefined_split():
    data = make_outcome_dataset("continuous", split=np.repeat(["train", "validation", "test"], 20))
    comparison = mil.compare(data, {"mine": MeanOfMaxima(), "pooled": "pooled"}, n_jobs=1)
    assert comparison.frame().r2_mean.min() > 0.9
    assert set(comparison.predictions().bag) == set(data.bag_ids[40:])


@pytest.mark.parametrize(
    ("data", "method", "options", "message"),
    [
        (
            make_outcome_dataset("continuous"),
            "svrsvm",
            {},
            "svrsvm cannot predict a number. These methods can: .*linear_probe",
        ),
        (make_outcome_dataset("survival"), "migraph", {}, "cannot predict a time to an event.*pooled_trees"),
        (make_outcome_dataset("multilabel"), "best_threshold", {}, "Any method for two classes"),
        (mil.data.load("synthetic", n_bags=20), MeanOfMaxima(), {}, "predicts a number, and synthetic.* has classes"),
        (
            make_outcome_dataset("survival", 12),
            "pooled",
            {"folds": 12},
            r"a fold without events, as survival has events in \d+ bags",
        ),
        (make_outcome_dataset("continuous", 6), "pooled", {"folds": 7}, r"more than continuous has bags \(6\)"),
        (make_outcome_dataset("continuous"), "pooled", {"scoring": "auc"}, "Valid ones: r2, rmse, spearman"),
        (make_outcome_dataset("survival"), "pooled", {"scoring": "accuracy"}, "Unknown scoring 'accuracy'"),
        (
            replace(make_outcome_dataset("multilabel"), labels=np.eye(60, 2)),
            "pooled",
            {},
            "training bags.*No bag has the label '(TP53|KRAS)'",
        ),
    ],
)
def test_unsupported_combination_is_rejected(data, method, options, message):
    with pytest.raises(mil.InputError, match=message):
        mil.compare(data, [method], n_jobs=1, **options)


@pytest.mark.parametrize(
    ("labels", "outcome", "message"),
    [
        ([[3, 1], [-2, 0]], "survival", "time of bag 1 is -2"),
        ([[3, 1], [2, 2]], "survival", "event of bag 1 is 2"),
        ([[3, 1], [2, 0]], None, "outcome must be one of"),
        ([[0, 1], [2, 0]], "multilabel", "1, 0, or NaN"),
    ],
)
def test_dataset_validates_outcome(labels, outcome, message):
    with pytest.raises(mil.InputError, match=message):
        Dataset([np.ones((1, 1))] * 2, np.array(labels), np.arange(2), outcome=outcome)


@pytest.mark.parametrize(
    ("kind", "expected"), [("continuous", "a number"), ("multilabel", "KRAS"), ("survival", "events")]
)
def test_describe_summarizes_target(kind, expected):
    assert expected in mil.describe(make_outcome_dataset(kind, groups=np.arange(60) // 2)).facts["target"]


def test_small_rmse_keeps_significant_digits(runs, tmp_path):
    data, reference = runs["continuous"]
    result = evaluate(Run(replace(data, labels=data.labels * 1e-8), PROBE, QUICK), tmp_path, n_jobs=1)
    expected = np.array(reference.summary["per_repeat"]["rmse"]) * 1e-8
    np.testing.assert_allclose(result.summary["per_repeat"]["rmse"], expected, rtol=1e-4)
    cell = Diagnostics.from_dict(result.summary["diagnostics"]).format_overall()["RMSE"]
    np.testing.assert_allclose(float(cell.split()[0]), expected.mean(), rtol=0.01)
    assert [METRICS["rmse"].format(value) for value in (9.7e-9, 0.0042, 0.25, 0)] == [
        "9.70e-09",
        "0.00420",
        "0.250",
        "0.000",
    ]
