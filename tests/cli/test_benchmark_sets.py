"""Benchmarks on the command line: member sweeps, unlabelled instances and predefined splits."""

import json
from pathlib import Path

import pytest

from mil.api.job import Job
from mil.data import load


def read_summaries():
    actual = (json.loads(path.read_text()) for path in Path("results/runs").glob("[!.]*/*/summary.json"))
    return {summary["dataset"]: summary for summary in actual}


def test_all_expands_to_every_variant(milbench, mirror):
    code, out, _ = milbench("dataset=mutagenesis dataset.variant=all method=max_norm")
    assert code == 0 and "62 of 188" in out and set(read_summaries()) == {"mutagenesis/1", "mutagenesis/2"}
    assert milbench("dataset=mutagenesis dataset.variant=2 method=max_norm")[1].count("already stored") == 1


def test_list_expands_to_selected_members(milbench, mirror):
    assert milbench("dataset=birds dataset.species=[1,2] method=max_norm")[0] == 0
    assert (
        read_summaries()["birds/Winter Wren"]["command"].count("dataset.species=2") == 1 and len(read_summaries()) == 2
    )


def test_birds_witness_rate_uses_labelled_instances(milbench, mirror):
    data = load("birds/2")
    labels = [label for k in data.y.nonzero()[0] for label in data.instance_labels[k].tolist()]
    rate = labels.count(1) / (labels.count(1) + labels.count(0))
    assert milbench("dataset=birds dataset.species=2 method=max_norm")[0] == 0
    assert read_summaries()["birds/Winter Wren"]["true_witness_rate_mean"] == pytest.approx(rate, abs=0.02)
    assert (
        f"{100 * rate:.1f} % of the labelled instances" in milbench("task=describe dataset=birds dataset.species=2")[1]
    )


def test_pooled_fails_raff_holt_test(milbench):
    assert milbench("dataset=raff_holt dataset.n_train=40 dataset.n_test=20 method=pooled method.pooling=mean")[0] == 0
    summary = read_summaries()["raff_holt"]
    assert summary["split"] == {"train": 40, "test": 20} and summary["auc_mean"] < 0.1


@pytest.mark.parametrize("cohort", ["brca/TP53", ["brca/TP53"]])
def test_single_member_sets_further_options(cohort):
    [job] = Job({"dataset": {"name": "tcga", "cohort": cohort}}, "milbench").expand_members()
    assert job.config["dataset"] == {"name": "tcga", "cohort": "brca", "target": "TP53"}
