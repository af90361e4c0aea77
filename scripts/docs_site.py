"""MkDocs hooks that gather the site's pages: the README, docs/, all that these link to, and the API reference.

Each file keeps its path in the repository, so a relative link that works on a repository host works in the site as
it stands. A link to a missing file brings nothing in, and MkDocs reports it.
"""

import posixpath
import re
from collections.abc import Iterator
from importlib import import_module
from inspect import ismodule
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

import mil

PACKAGES = ("mil", "mil.data", "mil.evaluation")
# Users get these from a public function, and never import them.
RETURNED = ("mil.persistence.model.Model", "mil.report.witnesses.maps.HeatMap")
SHOWN_AS_TEXT = ("", ".cff", ".py", ".toml", ".yaml", ".yml")  # a browser would offer to download these
LINK = re.compile(r"(?:\]\(|^\[[^]]+\]: +)([^\s)]+)", re.MULTILINE)


class Listing(File):
    """A source file, shown as a page."""

    def is_documentation_page(self) -> bool:
        return True


def on_files(files: Files, config: MkDocsConfig) -> Files:
    root = Path(config.config_file_path).parent
    theme = [file for file in files if file.src_dir != config.docs_dir]
    sections = _read_sections(root)
    files_by_path: dict[str, File] = {}
    pending = ["README.md", *chain(*sections.values()), "docs/site.css"]
    while pending:
        if (path := pending.pop()) not in files_by_path:
            files_by_path[path] = _make_file(root, path, config)
            pending += _find_linked_files(root, path) if path.endswith(".md") else []
    reference, menu = _build_reference(config)
    manual = [{title: pages} for title, pages in sections.items() if pages]
    config.nav = [{"Overview": "README.md"}, *manual, {"API reference": menu}]
    return Files([*theme, *files_by_path.values(), *reference])


def _read_sections(root: Path) -> dict[str, list[str]]:
    """The pages of each row of the README's table of them, by its first cell; and then any others in docs/."""
    table = (root / "README.md").read_text(encoding="utf-8").partition("## Documentation")[2]
    rows = re.findall(r"^\| (.+?) \|(.*)", table, re.MULTILINE)
    sections = {title: _find_linked_files(root, "README.md", links) for title, links in rows}
    pages = {path.relative_to(root).as_posix() for path in (root / "docs").rglob("*.md")}
    return sections | {"More": sorted(pages.difference(*sections.values()))}


def _find_linked_files(root: Path, page: str, part: str | None = None) -> list[str]:
    """The repository's files that a page, or a part of its text, links to."""
    text = (root / page).read_text(encoding="utf-8") if part is None else part
    addresses = map(urlsplit, LINK.findall(text))
    relative = (unquote(address.path) for address in addresses if not address.scheme)
    paths = (posixpath.normpath(posixpath.join(posixpath.dirname(page), path)) for path in relative)
    return [path for path in paths if not path.startswith(("../", "/")) and (root / path).is_file()]


def _make_file(root: Path, path: str, config: MkDocsConfig) -> File:
    location = (path, str(root), config.site_dir, config.use_directory_urls)
    if (suffix := Path(path).suffix) not in SHOWN_AS_TEXT:
        return File(*location, inclusion=InclusionLevel.NOT_IN_NAV)
    page = Listing(*location, dest_uri=f"{path}.html", inclusion=InclusionLevel.NOT_IN_NAV)
    page.content_string = f"# {path}\n\n`````{suffix[1:]}\n{page.content_string}\n`````\n"
    return page


def _build_reference(config: MkDocsConfig) -> tuple[list[File], list[Any]]:
    """A page for each public name, and their menu."""
    pages, menu = [], []
    for package in PACKAGES:
        entries = []
        for name, source in sorted(_iterate_public_names(package), key=lambda pair: pair[0].lower()):
            options = f"    options: {{heading: {name}, toc_label: {name}}}"
            text = f"---\ntitle: {name}\n---\n\n::: {source}\n{options}\n"
            pages.append(File.generated(config, f"reference/{name}.md", content=text))
            entries.append({name.rpartition(".")[2]: pages[-1].src_uri})
        menu.append({package: entries})
    return pages, menu


def _iterate_public_names(package: str) -> Iterator[tuple[str, str]]:
    """Each name as users write it, and where mkdocstrings finds it. No estimator is imported: one may need an extra."""
    for name in import_module(package).__all__:
        if package == "mil" and name in mil._MODULES:
            yield f"mil.{name}", f"{mil._MODULES[name]}.{name}"
        elif (full := f"{package}.{name}") not in PACKAGES:
            value = getattr(import_module(package), name)
            yield full, value.__name__ if ismodule(value) else f"{value.__module__}.{value.__name__}"
    if package == "mil":
        yield from ((name, name) for name in RETURNED)
