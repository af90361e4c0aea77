"""Methods built from components: pipelines, and unseeded estimators."""

import numpy as np
import pytest
from sklearn.decomposition import PCA

import mil
from mil.evaluation import Method, Protocol, Run, evaluate
from mil.exceptions import InputError
from tests.cli.tasks.jobs import read, run_task, table, write
from tests.evaluation.toys import make_dataset, read_rows

PIPELINE = "sklearn.pipeline.Pipeline"
REDUCE = {
    "_target_": "mil.InstanceTransformer",
    "transformer": {"_target_": "sklearn.decomposition.PCA", "n_components": [1, 2]},
}
SVM = {"_target_": "mil.SVRSVM", "C": 3}
FOREST = {"_target_": "sklearn.ensemble.ExtraTreesClassifier", "n_estimators": 3}


def evaluate_scores(method, directory, **protocol):
    result = evaluate(
        Run(make_dataset(), method, Protocol(**{"repeats": 1, "folds": 2} | protocol)), directory, n_jobs=1
    )
    return [row["score"] for row in read_rows(result.folder)], result.summary


@pytest.mark.parametrize("steps", [{"reduce": REDUCE, "svm": SVM}, [["reduce", REDUCE], ["svm", SVM]]])
def test_pipeline_matches_manual_composition(steps):
    method, data = Method("mine", PIPELINE, {"steps": steps}), make_dataset()
    assert method.grid() == {"reduce__transformer__n_components": [1, 2]}
    pipeline, pca = method.build().fit(data.bags, data.y), PCA(1).fit(np.vstack(data.bags))
    reduced = [pca.transform(bag) for bag in data.bags]
    expected = mil.SVRSVM(C=3).fit(reduced, data.y)
    assert pipeline.decision_function(data.bags) == pytest.approx(expected.decision_function(reduced), abs=1e-3)
    assert pipeline.instance_scores(data.bags)[1] == pytest.approx(expected.instance_scores(reduced)[1], abs=1e-3)


def test_pipeline_is_searched_and_scores_instances(tmp_path):
    _, summary = evaluate_scores(Method("mine", PIPELINE, {"steps": [REDUCE, SVM]}), tmp_path)
    assert summary["accuracy_mean"] > 0.65 and summary["instance_auc_mean"] > 0.65 and summary["witness_rate_mean"] > 0


def test_saved_pipeline_predicts(tmp_path):
    bags, method = write(tmp_path / "bags.csv", table()), {"name": "mine", "_target_": PIPELINE, "steps": [REDUCE, SVM]}
    run_task("fit", bags, method, model=tmp_path / "m.mil")
    run_task("predict", bags, method, model=tmp_path / "m.mil", output=tmp_path / "out.csv")
    assert (
        np.mean([row["predicted"] == ("inactive", "active")[k % 2] for k, row in enumerate(read(tmp_path / "out.csv"))])
        > 0.8
    )


def test_row_transformer_error_names_instance_transformer(tmp_path):
    with pytest.raises(InputError, match=r"pca \(PCA\) takes rows.*InstanceTransformer"):
        evaluate_scores(Method("mine", PIPELINE, {"steps": [{"_target_": "sklearn.decomposition.PCA"}, SVM]}), tmp_path)


def test_unseeded_method_is_reproducible(tmp_path):
    pooled = {"_target_": "mil.PooledClassifier", "estimator": FOREST, "random_state": None}
    method = Method("mine", PIPELINE, {"steps": [pooled]})
    assert evaluate_scores(method, tmp_path / "a")[0] == evaluate_scores(method, tmp_path / "b")[0]


def test_seeds_differ_by_run_and_fold_unless_explicit():
    method = Method("mine", PIPELINE, {"steps": {"a": FOREST, "b": FOREST, "c": FOREST | {"random_state": 5}}})
    seeds = [[step.random_state for step in method.seeded(*key).build()] for key in ((0, 0, 0), (0, 0, 1), (1, 0, 0))]
    assert [row.pop() for row in seeds] == [5, 5, 5]
    assert len({seed for row in seeds for seed in row} - {None}) == 6
