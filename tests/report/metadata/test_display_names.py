"""Display names of methods, data sets and suites, from the configs and the catalogue."""

import shutil

import pytest
import yaml

from mil.data import catalogue
from mil.report.build import build_sections
from mil.report.metadata import methods, published
from mil.utils.files import get_resource_path
from tests.report.result_stores import store_run

NEW_CATALOGUE_ENTRIES = """
[datasets.moths]
label = "Night moths"
[datasets.owls]
option = "species"
[suites.wildlife]
title = "Wildlife"
datasets = ["owls", "moths"]
published = [{ file = "wildlife.csv", source = "Nobody 2030" }]
"""


@pytest.fixture
def resource_dir(tmp_path, monkeypatch):
    """A copy of conf/ and datasets/ that replaces the originals."""
    for directory in ("conf", "datasets"):
        shutil.copytree(
            get_resource_path(directory), tmp_path / "home" / directory, ignore=shutil.ignore_patterns("*.gz")
        )
    for module in (catalogue, methods, published):
        monkeypatch.setattr(module, "get_resource_path", (tmp_path / "home").joinpath)
    caches = (
        catalogue.load_catalogue,
        catalogue.get_suites,
        methods.load_builtin_methods,
        published.load_results,
        published._read_rows,
    )
    for cached in caches:
        cached.cache_clear()
    yield tmp_path / "home"
    for cached in caches:
        cached.cache_clear()


def test_new_method_dataset_and_suite_need_only_config(tmp_path, resource_dir):
    (resource_dir / "conf/method/lamp.yaml").write_text(
        "_about_: {label: Lamp, order: 1, published: [LAMP], headline: true}"
    )
    (resource_dir / "datasets/published/wildlife.csv").write_text("dataset,method,accuracy_percent\nmoths,LAMP,61.5\n")
    with (resource_dir / "datasets/catalogue.toml").open("a") as file:
        file.write(NEW_CATALOGUE_ENTRIES)
    for dataset in ("moths", "owls/barn"):
        for method in ("dd", "lamp", "mica"):
            store_run(tmp_path, dataset, method)
    report = {section.name: section for section in build_sections(tmp_path)[0]}
    assert list(report) == ["wildlife", "published", "ranks_wildlife_nested", "paired_tests", "references"]
    table = report["wildlife"].tables[0]
    assert [header[0] for header in table.header[1:]] == ["owls/barn", "Night moths", "Mean"]
    assert [row[0].text for row in table.rows] == ["Lamp", "LAMP, published", "DD", "MICA"]
    assert [cell.text for cell in table.rows[1][1:3]] == ["none", "61.5"]
    assert "Nobody 2030" in table.notes[0]
    assert {row[0].text for row in report["paired_tests"].tables[0].rows} == {"Lamp"}


def test_user_method_does_not_inherit_label(tmp_path):
    inherited = yaml.safe_load((get_resource_path("conf") / "method/svrsvm.yaml").read_text())["_about_"]
    store_run(tmp_path, "fox", "child", about=inherited)
    store_run(tmp_path, "fox", "named", about=inherited | {"label": "My net"})
    section = build_sections(tmp_path)[0][0]
    assert [row[0].text for row in section.tables[0].rows[-2:]] == ["child", "My net"]
    assert [record["published_accuracy"] for record in section.records] == [None, None]


def test_builtin_methods_have_unique_labels():
    infos = [methods.get_method_info(path.stem) for path in (get_resource_path("conf") / "method").glob("*.yaml")]
    assert all(info.ablation_of or info in methods.load_builtin_methods().values() for info in infos)
    assert len({info.label for info in infos}) == len(infos)


def test_published_columns_belong_to_methods():
    assigned_columns = {column for about in methods.load_builtin_methods().values() for column in about.published}
    assert {
        column for dataset in published.load_results() for column in published.load_results()[dataset]
    } <= assigned_columns
