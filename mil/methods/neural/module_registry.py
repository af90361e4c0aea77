"""Resolution and serialization of the parameter `module`.

A fitted model holds a built-in name, or else the class itself. A model file stores that class by its import path, and
refuses to import it unless it is trusted. So prediction never imports a name that was read from a file.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from torch import nn

from mil.exceptions import InputError
from mil.methods.neural.modules import BUILTIN_MODULES

ModuleSpec = str | Callable[..., nn.Module]


def serialize_module_spec(module: Any, options: dict[str, Any] | None) -> tuple[ModuleSpec, dict[str, Any]]:
    """Return the module as a built-in name or a callable, and all its options."""
    options = dict(options or {})
    if isinstance(module, partial) and not module.args:
        return serialize_module_spec(module.func, module.keywords | options)
    if isinstance(module, nn.Module):
        raise InputError(
            f"module must be the class {type(module).__name__} itself, and not an instance: each fit builds its own. "
            "Give further arguments as module_options."
        )
    if isinstance(module, str) and module not in BUILTIN_MODULES:
        module = _import_callable(module)
    names = [name for name, builtin in BUILTIN_MODULES.items() if builtin is module]
    return (names[0] if names else module), options


def make_factory(spec: ModuleSpec, options: dict[str, Any]) -> Callable[[int, int], nn.Module]:
    return partial(BUILTIN_MODULES[spec] if isinstance(spec, str) else spec, **options)


def _import_callable(path: str) -> Callable[..., nn.Module]:
    module_name, _, name = path.rpartition(".")
    if not module_name:
        raise InputError(
            f"module must be one of {', '.join(BUILTIN_MODULES)}, or a path such as my_file.MyNet; got {path!r}."
        )
    try:
        value = getattr(import_module(module_name), name)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"Cannot load module={path}: {error}. It must be installed, in the current directory or in --config-dir."
        ) from error
    if not callable(value) or isinstance(value, nn.Module):
        raise InputError(f"module={path} must name a class or a function that builds the network; got {value!r:.80}.")
    return value
