"""Labels of runs whose class or parameters differ from the built-in method of their name."""

import json

import pytest
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from mil.evaluation import Method
from mil.report.metadata import methods
from mil.report.results.reference import load_reference_runs
from mil.utils.files import get_resource_path
from tests.report.result_stores import build_named_sections, get_row_labels, store_run, upgrade_run


def store_method(root, name, target, parameters):
    directory = store_run(root, "fox", name)
    config = json.loads((directory / "summary.json").read_text())["config"]
    upgrade_run(directory, config=config | {"method": Method(name, target, parameters).config()})
    return json.loads((directory / "summary.json").read_text())


@pytest.mark.parametrize(
    ("name", "target", "parameters", "label", "is_quoted"),
    [
        ("svrsvm", "mil.SVRSVM", {}, "SVR-SVM (untuned)", True),
        ("svrsvm", "mil.methods.svrsvm.svrsvm.SVRSVM", {"C": [1, 10]}, "SVR-SVM (other settings)", True),
        ("SVR-SVM", "mil.SVRSVM", {"C": 3}, "SVR-SVM (untuned)", False),
        ("svrsvm", "mil.MaxNorm", {}, "MaxNorm named svrsvm", False),
        ("svrsvm", "mine.SVRSVM", {}, "SVRSVM named svrsvm", False),
        ("svrsvm_plus", "mil.SVRSVMPlus", {"cv": 1}, "SVR-SVM+ (milbench) (other settings)", False),
        ("svrsvm_plus_no_square_root", "mil.MInD", {}, "MInD named svrsvm_plus_no_square_root", False),
        ("max_norm", "mil.MaxNorm", {}, "Largest norm", False),
        ("mine", "mil.SVRSVM", {}, "mine", False),
    ],
)
def test_run_label_states_actual_class_and_parameters(tmp_path, name, target, parameters, label, is_quoted):
    assert methods.format_run_label(store_method(tmp_path, name, target, parameters)) == label
    table1 = build_named_sections(tmp_path)["table1"]
    assert get_row_labels(table1.tables[0]) == [label]
    assert (table1.records[0]["published_accuracy"] is not None) == is_quoted


def test_hydra_composed_configs_match_builtin_methods():
    cases = [[f"method={path.stem}"] for path in (get_resource_path("conf") / "method").glob("*.yaml")]
    cases.append(["method=best_threshold", "dataset=synthetic"])
    cases.append(["method=migraph", "dataset=newsgroups", "experiment=leaderboard"])
    cases.append(["method=svrsvm_early", "dataset=newsgroups"])
    cases.append(["method=svrsvm", "dataset=newsgroups", "experiment=witnesses"])
    cases.append(["method=bag_misvm", "dataset=synthetic", "experiment=leaderboard"])
    cases.append(["method=minet", "dataset=musk1", "experiment=later"])
    cases.append(["method=clam", "dataset=biopsies", "experiment=embeddings"])
    cases.append(["method=svrsvm", "dataset=mitbih", "experiment=detection"])
    with initialize_config_dir(str(get_resource_path("conf")), version_base="1.3"):
        for overrides in cases:
            config = OmegaConf.to_container(compose("config", overrides), resolve=True)
            method = Method.from_config(config["method"])
            config["method"] = json.loads(json.dumps(method.config()))
            assert (
                methods.find_substituted_class(method.name, config)
                == methods.compare_parameters(method.name, config)
                == ""
            ), overrides


def test_reference_runs_match_current_configs():
    departing = {(run.experiment, run.method) for run in load_reference_runs() if methods.find_departure(run.summary)}
    assert departing == {("targets", "abmil")}  # It uses batch_size=32 there.
