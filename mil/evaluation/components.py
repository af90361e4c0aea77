"""A method's config as a tree of components: dicts with the import path `_target_` of a callable, and its arguments.

An argument is a plain value, a list of values to search, another component, or named steps: the `[name, component]`
pairs that scikit-learn's `Pipeline`, `FeatureUnion` and `VotingClassifier` take.
"""

import inspect
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from importlib import import_module
from typing import Any

from mil.exceptions import InputError

Component = Mapping[str, Any]

_PIPELINE = "sklearn.pipeline.Pipeline"
_MAKE_PIPELINE = "sklearn.pipeline.make_pipeline"
_ENSEMBLE = "mil.BagEnsemble"
_NETWORK = "mil.NeuralMIL"
_HYDRA_KEYS = ("_target_", "_partial_", "_convert_")


def import_object(path: str) -> Any:
    module, _, name = path.rpartition(".")
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot load {path}: {error}. Its module must be installed, in the working directory or in --config-dir."
        ) from error


def is_component(value: Any) -> bool:
    return isinstance(value, dict) and "_target_" in value


def is_named_steps(value: Any) -> bool:
    """Return whether `value` is a list of named steps. Some steps may be strings, such as `passthrough`."""
    return isinstance(value, list) and all(map(_is_pair, value)) and any(is_component(step) for _, step in value)


def normalize_component(component: Component) -> dict[str, Any]:
    """Convert all steps and members to lists of pairs, as a run's key ignores the order of dict keys."""
    result: dict[str, Any] = {
        name: normalize_component(value) if is_component(value) else value for name, value in component.items()
    }
    if result["_target_"] == _MAKE_PIPELINE and "_args_" in result:
        result["_target_"], result["steps"] = _PIPELINE, result.pop("_args_")
    if result["_target_"] == _PIPELINE and isinstance(result.get("steps"), dict | list | tuple):
        result["steps"] = _normalize_steps(result["steps"])
    if result["_target_"] == _ENSEMBLE and isinstance(result.get("members"), dict | list | tuple):
        result["members"] = _normalize_members(result["members"])
    if str(result["_target_"]).startswith(_NETWORK) and "module" in result:
        result["module"] = _normalize_module(result["module"])
    for name, value in result.items():
        if is_named_steps(value):
            result[name] = [[key, normalize_component(step) if is_component(step) else step] for key, step in value]
    return result


def walk_components(component: Component, prefix: str = "") -> Iterator[tuple[str, Component]]:
    """Yield the component and all nested ones, each with its parameter prefix in `set_params`."""
    yield prefix, component
    for name, value in component.items():
        for key, child in value if is_named_steps(value) else [(name, value)]:
            if is_component(child):
                yield from walk_components(child, f"{prefix}{key}__")


def iterate_search_lists(component: Component) -> Iterator[tuple[str, list[Any]]]:
    """Yield each list of values to search, including singletons, with its name in `set_params`."""
    for prefix, child in walk_components(component):
        for name, value in child.items():
            if not isinstance(value, list) or is_named_steps(value):
                continue
            key = (prefix + name).replace("__", ".")
            if not value:
                raise InputError(f"The list of values for {key} is empty. To pass an empty list, nest it: [[]].")
            if any(map(is_component, value)):
                raise InputError(
                    f"{key} lists classes, but only plain values can be searched. Write one method file per class. "
                    "If it is a list of steps, name each: [[first, {_target_: ...}], [second, ...]]."
                )
            yield prefix + name, value


def get_defaults(component: Component) -> dict[str, Any]:
    """Return every parameter's default by its name in `set_params`. This imports the classes."""
    return {
        prefix + name: parameter.default
        for prefix, child in walk_components(component)
        for name, parameter in _get_parameters(import_object(child["_target_"])).items()
    }


def serialize_component(component: Component) -> dict[str, Any]:
    """Nest each tuple in a list. JSON would otherwise turn this single value into a list to search."""

    def serialize(value: Any) -> Any:
        if is_named_steps(value):
            return [[name, serialize(step)] for name, step in value]
        if isinstance(value, tuple):
            return [list(value)]
        return serialize_component(value) if is_component(value) else value

    return {name: serialize(value) for name, value in component.items()}


def restore_tuple(default: Any, value: Any) -> Any:
    """Convert a list to a tuple if the parameter's default is one. YAML has no tuples, and some classes need them."""
    return tuple(value) if isinstance(value, list) and isinstance(default, tuple) else value


def build_component(component: Component) -> Any:
    """Instantiate a component with the first value of each list. With `_partial_: true`, it is not called."""
    path = component["_target_"]
    factory = import_object(path)
    parameters = _get_parameters(factory)
    accepts_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    arguments = {}
    for name, value in component.items():
        if name in _HYDRA_KEYS:
            continue
        if name not in parameters and not accepts_any:
            raise InputError(f"Unknown parameter {name!r} of {path}. Valid ones: {', '.join(parameters)}.")
        if is_named_steps(value):
            arguments[name] = [(key, build_component(step) if is_component(step) else step) for key, step in value]
        elif isinstance(value, list) and value:
            arguments[name] = restore_tuple(getattr(parameters.get(name), "default", None), value[0])
        else:
            arguments[name] = build_component(value) if is_component(value) else value
    if component.get("_partial_"):
        return partial(factory, **arguments) if arguments else factory
    return factory(**arguments)


def _get_parameters(factory: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(factory).parameters
    except ValueError:  # compiled functions have no signature, and validate their own arguments
        return {"kwargs": inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD)}


def _is_pair(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[0], str)


def _normalize_members(members: Any) -> list[Any]:
    """Make an ensemble's members one value, and not a list to search. A string names built-in members."""
    pairs = [[member, member] if isinstance(member, str) else member for member in _assign_names(members)]
    if is_named_steps(pairs):
        return pairs
    if members and all(isinstance(member, str) for member in members):
        return [list(members)]
    return members  # lists of names, to search


def _normalize_module(module: Any) -> Any:
    """Make a user's network a partial component, so that its code is hashed and trusted like any other class."""
    if isinstance(module, list):
        return list(map(_normalize_module, module))
    if isinstance(module, str) and "." in module:
        module = {"_target_": module}
    return module | {"_partial_": True} if is_component(module) else module


def _normalize_steps(steps: Any) -> list[list[Any]]:
    pairs = _assign_names(steps)
    for step in pairs:
        if not _is_pair(step) or not (is_component(step[1]) or step[1] in (None, "passthrough")):
            raise InputError(
                f"Cannot use {step!r:.200} as a step of a Pipeline. Each step has a name and one class, as in "
                "`steps: {scale: {_target_: mil.BagScaler}, svm: {_target_: mil.SVRSVM}}`."
            )
    if not is_named_steps(pairs):
        raise InputError("A Pipeline needs at least one step with a _target_.")
    return pairs


def _assign_names(steps: Any) -> list[Any]:
    """Convert a dict or a list of steps to pairs. An unnamed component is named as by `make_pipeline`."""
    pairs = []
    counts = Counter[str]()
    step: Any
    for step in steps.items() if isinstance(steps, dict) else steps:
        if is_component(step):
            name = str(step["_target_"]).rpartition(".")[2].lower()
            counts[name] += 1
            step = (name if counts[name] == 1 else f"{name}-{counts[name]}", step)
        elif isinstance(step, dict) and len(step) == 1:
            (step,) = step.items()
        pairs.append(list(step) if _is_pair(step) else step)
    return pairs
