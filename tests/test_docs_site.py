"""The site's gathering of pages, on a small invented repository. It needs the `docs` extra."""

from pathlib import Path

import pytest

import mil

pytest.importorskip("mkdocstrings")
import griffe
from mkdocs.commands.build import build
from mkdocs.config import load_config
from mkdocs.exceptions import Abort

ROOT = Path(__file__).resolve().parents[1]
FILES = {
    "README.md": "# Top\n\n## Documentation\n\n| Animals | [Zebra](docs/zebra.md#its-a--b) |\n",
    "docs/zebra.md": "# Zebra\n\n## It's a + b\n\n[table](../results/table.md) [up](../README.md#top)\n",
    "docs/unlisted.md": "# Unlisted\n\n[settings](../settings.toml)\n",
    "results/table.md": "# Table\n\n![figure](figure.png)\n",
    "docs/site.css": "",
    "results/figure.png": "",
    "results/unlinked.md": "# Unlinked\n",
    "settings.toml": "a = '<b>'\n",
}


def build_site(directory, more=""):
    # Without plugins the reference pages stay empty, which keeps this quick.
    settings = f"INHERIT: {ROOT / 'mkdocs.yml'}\nhooks: [{ROOT / 'scripts/docs_site.py'}]\nplugins: []\nwatch: []\n"
    for name, text in (FILES | {"mkdocs.yml": settings}).items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(text + more * (name == "docs/zebra.md"), encoding="utf-8")
    build(load_config(str(directory / "mkdocs.yml"), theme="readthedocs"))
    return directory / "site"


def test_site_contains_pages_links_and_public_names(tmp_path):
    site = build_site(tmp_path)
    assert {path.name for path in (site / "results").iterdir()} == {"table.html", "figure.png"}
    assert "&lt;b&gt;" in (site / "settings.toml.html").read_text(encoding="utf-8")
    front = (site / "index.html").read_text(encoding="utf-8")
    assert front.index("Animals") < front.index("docs/zebra.html") < front.index("docs/unlisted.html")
    names = {f"mil.{name}" for name in mil.__all__ if name not in ("data", "evaluation")}
    names |= {"mil.data.load", "mil.evaluation.evaluate"}
    assert names <= {path.stem for path in (site / "reference").iterdir()}


def test_broken_links_fail_build(tmp_path, caplog):
    links = ["gone.md", "#gone", "../results/gone.png", "../results/table.md#gone", "../gone/", "/gone.md"]
    with pytest.raises(Abort, match=f"{len(links)} warnings"):
        build_site(tmp_path, "".join(f"\n[link]({link})\n" for link in links))
    assert all(f"'{link}'" in caplog.text for link in links)


def test_reference_shows_declared_default():
    entry = '{"linear", "rbf"}, default="rbf"'
    source = f"def f(kernel='rbf'):\n    '''F.\n\n    Parameters\n    ----------\n    kernel : {entry}\n    '''"
    extensions = griffe.load_extensions(str(ROOT / "scripts/docs_entries.py"))
    with griffe.temporary_visited_package(
        "p", {"__init__.py": source}, extensions=extensions, docstring_parser="numpy"
    ) as package:
        (kernel,) = package["f"].docstring.parsed[1].value
    assert (kernel.annotation, kernel.default) == (entry, None)
