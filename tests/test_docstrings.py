"""Each public name has a numpydoc docstring that lists exactly its parameters, and each estimator has an example."""

import inspect
import re
from importlib import import_module

import pytest
from sklearn.base import BaseEstimator

from mil.persistence.model import Model

SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}$", re.MULTILINE)
GOOGLE_SECTION = re.compile(r"^(Args|Arguments|Attributes|Examples?|Raises|Returns|Yields):$", re.MULTILINE)


def find_public_names(name):
    """A module's `__all__`, or else the classes and functions that it defines; and so on in its public modules."""
    module = import_module(name)
    own = [key for key, value in vars(module).items() if key[0] != "_" and getattr(value, "__module__", "") == name]
    for key in getattr(module, "__all__", own):
        yield f"{name}.{key}", (value := getattr(module, key))
        if inspect.ismodule(value):
            yield from find_public_names(value.__name__)


NAMES = dict([*find_public_names("mil"), *find_public_names("mil.evaluation"), ("Model", Model)])
CALLED = {
    name: value
    for name, value in NAMES.items()
    if inspect.isfunction(value)
    or (inspect.isclass(value) and not issubclass(value, Exception) and not inspect.isabstract(value))
}
ESTIMATORS = [name for name, value in CALLED.items() if inspect.isclass(value) and issubclass(value, BaseEstimator)]


def parse_sections(value):
    """The summary under "", and each section under its title. A docstring of a parent class does not count."""
    summary, *rest = SECTION.split(inspect.cleandoc(value.__doc__ or ""))
    return {"": summary} | dict(zip(rest[::2], rest[1::2], strict=True))


@pytest.mark.parametrize("name", NAMES)
def test_has_numpydoc_docstring(name):
    actual = parse_sections(NAMES[name])
    assert actual[""].strip()
    assert not GOOGLE_SECTION.search("\n".join(actual.values()))


@pytest.mark.parametrize("name", CALLED)
def test_docstring_lists_exact_parameters(name):
    entries = re.findall(
        r"^(\S[^:\n]*).*\n( +\S)?", parse_sections(CALLED[name]).get("Parameters", "") + "\n", re.MULTILINE
    )
    listed = [word.strip(" *") for names, _ in entries for word in names.split(",")]
    assert sorted(listed) == sorted(inspect.signature(CALLED[name]).parameters)
    assert [names for names, description in entries if not description] == []


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimator_has_example(name):
    examples = parse_sections(NAMES[name]).get("Examples", "")
    assert ">>>" in examples
    assert f"{NAMES[name].__name__}(" in examples


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimator_methods_have_docstrings(name):
    """The site leaves out a method that has none."""
    used = "fit transform predict decision_function predict_proba instance_scores predict_instances"
    assert [key for key in used.split() if hasattr(NAMES[name], key) and not getattr(NAMES[name], key).__doc__] == []
