"""The configs' grids, and the manual's tables that are built from the configs."""

import runpy
from pathlib import Path

import pytest
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from mil.api.job import Job
from mil.report.results.reference import load_reference_runs
from mil.utils.files import get_resource_path

TABLES = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "docs_tables.py"))


def test_manual_tables_are_generated():
    page = TABLES["on_page_markdown"]("<!-- built: grids -->\n<!-- built: options -->\n<!-- built: references -->")
    assert "| `chfd` | `ridge` 0.01, 0.001 | 2 | Its authors' grid is not known." in page
    assert "| `sival` | `target` | `AjaxOrange` | the class to tell from the other 24" in page
    assert "| `maron1998` | O. Maron, T. Lozano-Pérez: *" in page
    assert "<!--" not in page and "`max_norm`" not in page and "`repeats`" not in page


def make_job(*overrides):
    with initialize_config_dir(str(get_resource_path("conf")), version_base="1.3"):
        config = compose("config", list(overrides))
    return Job(OmegaConf.to_container(config, resolve=True), "milbench")


def make_leaderboard_job(dataset, name):
    return make_job("experiment=leaderboard", f"dataset={dataset}", f"method={name}")


def expand_jobs(*overrides):
    return make_job(*overrides).expand_members()


def test_leaderboard_has_22_tasks_and_sqrt_scaling():
    params = OmegaConf.load(get_resource_path("conf") / "experiment" / "leaderboard.yaml").hydra.sweeper.params
    assert (
        sum(len(make_leaderboard_job(dataset, "auto").expand_members()) for dataset in params.dataset.split(",")) == 22
    )
    expected = {
        "fox": (["standard"], ["standard", "sqrt"], ["standard", "minmax", "sqrt"]),
        "newsgroups": (["none"], ["none", "none+sqrt"], ["none", "none+sqrt"]),
    }
    for dataset, (fixed, reduced, default) in expected.items():
        scalings = dict.fromkeys(("auto", "svrsvm_plus"), fixed)  # they select the square root internally
        scalings |= dict.fromkeys(("blrt", "pooled_trees", "attention", "minet", "abmil"), reduced)
        for name in params.method.split(","):
            job = make_leaderboard_job(dataset, name)
            assert job.build_protocol().scoring == "auc" and job.build_protocol().scalings == scalings.get(
                name, default
            ), name
            fits = len(job.build_method().points()) / (3 if name == "sil" else 1)  # its thresholds share a fit
            assert fits == 1 if name in ("auto", "svrsvm_plus", "abmil") else 2 <= fits <= 24, name


def test_witness_experiment_has_35_tasks_with_leaderboard_settings():
    datasets = ("spam", "adult", "newsgroups", "birds")
    jobs = [job for name in datasets for job in expand_jobs("experiment=witnesses", f"dataset={name}", "method=miles")]
    assert len(jobs) == 35
    birds = jobs[-1]
    assert birds.config["scoring"] == "auc" and birds.build_protocol().scalings == ["standard", "sqrt"]
    assert birds.build_method().points() == make_leaderboard_job("birds", "miles").build_method().points()


@pytest.mark.parametrize("experiment", ["later", "leaderboard", "witnesses", "raff_holt"])
def test_classic_experiments_match_committed_network_configs(experiment):
    runs = {run.method: run for run in load_reference_runs() if run.experiment == experiment}
    names = runs.keys() & {"attention", "attention_gated", "minet", "minet_instance"}
    assert len(names) >= 2
    for name in names:
        [job] = expand_jobs(f"experiment={experiment}", "dataset=musk1", f"method={name}")
        assert job.build_method().config() == runs[name].summary["config"]["method"]


def test_embedding_commands_reproduce_16_tasks():
    datasets = ("tcga", "fashion", "biopsies", "reviews")
    jobs = [job for name in datasets for job in expand_jobs("experiment=embeddings", f"dataset={name}")]
    assert len({job.command + job.config["dataset"]["name"] for job in jobs}) == 16
    assert jobs[3].command == "milbench dataset.cohort=brca dataset.target=TP53"
    small_job = jobs[13]
    assert small_job.command == "milbench dataset.witness=sneaker dataset.draw=1 dataset.n_train=40"
    [repeated] = expand_jobs("experiment=embeddings", "dataset=fashion", *small_job.overrides.values())
    assert repeated.config == small_job.config
    assert len(small_job.build_method().points()) == 4 and small_job.build_protocol().scalings == ["standard", "sqrt"]


def test_detection_commands_reproduce_5_tasks_and_offer_bag_median_scaling():
    datasets = ("mitbih", "ucf_crime", "hallmarks")
    jobs = [job for name in datasets for job in expand_jobs("experiment=detection", f"dataset={name}")]
    estimators = [job.build_method().build() for job in jobs]
    assert [(svm.solver, svm.n_components) for svm in estimators] == [("nystroem", 100)] * 2 + [("smo", 300)] * 3
    assert [job.config["dataset"]["hallmark"] for job in jobs[3:]] == ["cell death", "angiogenesis"]
    [repeated] = expand_jobs("experiment=detection", "dataset=mitbih", *jobs[1].overrides.values())
    assert repeated.config == jobs[1].config
    protocol = repeated.build_protocol()
    assert (protocol.repeats, protocol.folds, protocol.scalings) == (2, 3, ["standard", "standard+bag_median"])


@pytest.mark.parametrize(("experiment", "split"), [("tcga_sites", "site"), ("tcga_authors", "authors")])
def test_tcga_splits_use_embedding_settings(experiment, split):
    jobs = expand_jobs(f"experiment={experiment}", "dataset=tcga", "method=auto")
    assert [job.config["dataset"]["split"] for job in jobs] == [split] * 3
    assert jobs[0].config["scoring"] == "auc" and jobs[0].build_protocol().scalings == ["standard"]
