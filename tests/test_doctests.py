"""Every example in a docstring or a page runs, in an empty folder, and prints what it says."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import pytest

import mil
from tests.methods.estimators import get_marks

PACKAGE = Path(mil.__file__).parent
DOCS = Path(__file__).resolve().parents[1] / "docs"
PROMPT = re.compile(r"^ *>>> +[^#\s]", re.MULTILINE)


def prompts(path):
    return len(PROMPT.findall(path.read_text(encoding="utf-8")))


MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): count
    for path in sorted(PACKAGE.rglob("*.py"))
    if (count := prompts(path))
}


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(tests):
    """Return how many examples there were."""
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    report = []
    for test in tests:
        runner.run(test, out=report.append)
    assert not runner.failures, "".join(report)
    return sum(len(test.examples) for test in tests)


@pytest.mark.parametrize("name", [pytest.param(name, marks=get_marks(name)) for name in MODULES])
def test_docstring_examples(name):
    assert run(doctest.DocTestFinder().find(import_module(name))) >= MODULES[name], "doctest misses an example"


@pytest.mark.parametrize("page", [path.name for path in sorted(DOCS.glob("*.md")) if prompts(path)])
def test_page_examples(page):
    text = (DOCS / page).read_text(encoding="utf-8").replace("```", "")  # a fence would count as output
    assert run([doctest.DocTestParser().get_doctest(text, {}, page, str(DOCS / page), 0)]) == prompts(DOCS / page)
