"""The code and the library versions behind a result, so that a change in either invalidates it.

Imports are followed by parsing the source, and versions are read from package metadata, so that no numerical library
is imported. Comments, docstrings and formatting do not affect the checksum. Code without a file is hashed as bytecode.
"""

import ast
import hashlib
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache, lru_cache, partial
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path
from pickle import PicklingError
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import mil
from mil.evaluation.components import import_object

_HARNESS_MODULES = ("mil.evaluation.runner", "mil.data.dataset")
_METHOD_PACKAGES = ("mil.methods.", "mil.solvers.")
_CORE_DISTRIBUTIONS = {"numpy": "numpy", "scipy": "scipy", "sklearn": "scikit-learn", "numba": "numba"}
_IMPORT_FUNCTIONS = ("import_extra", "import_module")
_PACKAGE_DIRECTORY = Path(mil.__file__).parent
_SCALAR_TYPES = bool | int | float | complex | str | bytes | None
_IGNORED_MEMBERS = {"__doc__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"}
_IGNORED_MEMBERS |= {"__annotations__", "__annotate_func__", "__annotations_cache__"}


class _Dependencies(NamedTuple):
    checksums: dict[str, str]  # by module, for milbench and the user's code
    method_imports: set[str]  # the top-level packages that the method's own code uses


def hash_sources(sources: Iterable[Any]) -> str:
    """Hash a method's classes, the harness, and all that they import except installed libraries.

    A source is an import path or an object. Code without a file, as in a notebook, is hashed as bytecode.
    """
    return hashlib.sha256(repr(sorted(_find_dependencies(sources).checksums.items())).encode()).hexdigest()


def get_library_versions(sources: Iterable[Any]) -> dict[str, str]:
    """Return the versions of the core numerical libraries, and of every installed library that the method imports."""
    packages = _find_dependencies(sources).method_imports - {"mil", "__main__", *sys.stdlib_module_names}
    distributions = set(_CORE_DISTRIBUTIONS.values())
    for package in packages - _CORE_DISTRIBUTIONS.keys():
        if _find_source_file(package) is None:
            distributions.update(read_versions([package]) or _map_distributions(tuple(sys.path)).get(package, ()))
    return read_versions(sorted(distributions))


def read_versions(distributions: Iterable[str]) -> dict[str, str]:
    versions = {}
    for name in distributions:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def list_user_modules(sources: Iterable[Any]) -> list[str]:
    """List the modules of a method that belong neither to milbench nor to an installed library."""
    names = _find_dependencies(sources).checksums
    return [name for name in names if name.partition(".")[0] not in ("mil", "__main__") and _find_source_file(name)]


@cache
def _map_distributions(search_path: tuple[str, ...]) -> Mapping[str, list[str]]:
    """Map import names to distributions, which is slow. `search_path` is only the cache key."""
    return metadata.packages_distributions()


def _find_dependencies(sources: Iterable[Any]) -> _Dependencies:
    hasher = ObjectHasher()
    target_modules = []
    for source in sources:
        if not isinstance(source, str):
            hasher.update(source)
        elif source.startswith("__main__.") and _find_source_file("__main__") is None:
            hasher.update(import_object(source))
        elif (module := _resolve_export(source)) != source:
            target_modules.append(module)
        elif not source.startswith("sklearn."):  # slow to import, and its version is always recorded
            target_modules.append(import_object(source).__module__)

    target_packages = {module.partition(".")[0] for module in target_modules}
    checksums = {"__main__.live": hasher.hexdigest()} if hasher.has_code else {}
    method_imports = {*target_modules, *hasher.modules}
    pending = [*_HARNESS_MODULES, *method_imports]
    visited = set()
    while pending:
        name = pending.pop()
        if name not in visited and (path := _find_source_file(name, name.partition(".")[0] in target_packages)):
            checksums[name], imports = _parse_module(name, path.name == "__init__.py", path.read_bytes())
            pending += imports
            if name.startswith(_METHOD_PACKAGES) or not name.startswith("mil."):
                method_imports.update(imports)
        visited.add(name)
    return _Dependencies(checksums, {name.partition(".")[0] for name in method_imports} - {""})


def _resolve_export(name: str) -> str:
    """Map a lazy export such as `mil.SVRSVM` to its module. Any other name is returned unchanged."""
    return mil._MODULES.get(name.removeprefix("mil."), name) if name.startswith("mil.") else name


def _find_source_file(name: str, include_installed: bool = False) -> Path | None:
    package, *submodules = name.split(".")
    if package == "mil":
        if not submodules:
            return None  # only a table of exports
        stem = _PACKAGE_DIRECTORY.joinpath(*submodules)
    elif package == "__main__":
        script = getattr(sys.modules[package], "__file__", None)
        return Path(script) if script and Path(script).is_file() else None
    elif package in sys.stdlib_module_names:
        return None
    else:
        spec = getattr(sys.modules.get(package), "__spec__", None) or PathFinder.find_spec(package)
        if spec is None:
            return None
        root = Path(next(iter(spec.submodule_search_locations or [spec.origin or ""])))
        in_site_packages = {"site-packages", "dist-packages"} & set(root.parts)
        if not include_installed and (in_site_packages or any(root.parent.glob(f"{package}-*.dist-info"))):
            return None
        stem = root.with_suffix("").joinpath(*submodules)
    return next((path for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()), None)


@lru_cache(maxsize=512)
def _parse_module(name: str, is_package: bool, source: bytes) -> tuple[str, tuple[str, ...]]:
    """Return a module's checksum, and every imported name that may be a module."""
    tree = ast.parse(source)
    for statement in tree.body:
        if isinstance(statement, ast.If) and getattr(statement.test, "id", None) == "TYPE_CHECKING":
            statement.body = [ast.Pass()]
    imports = []
    for node in ast.walk(tree):
        match node:
            case ast.Module() | ast.ClassDef() | ast.FunctionDef() if ast.get_docstring(node, False):
                node.body = node.body[1:] or [ast.Pass()]
            case ast.Import():
                imports += [alias.name for alias in node.names]
            case ast.ImportFrom():
                package = name.split(".")[: name.count(".") + 1 + is_package - node.level] if node.level else []
                module = ".".join(filter(None, [*package, node.module]))
                imports += [module, *(f"{module}.{alias.name}" for alias in node.names)]
            case ast.Attribute(value=ast.Name("mil")):
                imports.append(f"mil.{node.attr}")
            case ast.Call(ast.Name(function), [ast.Constant(str(module)), *_]) if function in _IMPORT_FUNCTIONS:
                imports.append(module)
    return hashlib.sha256(ast.dump(tree).encode()).hexdigest(), tuple(map(_resolve_export, imports))


class ObjectHasher:
    """An incremental hash of Python objects. Unlike a pickle, it covers their code, and is equal in every process.

    Attributes
    ----------
    modules : set of str
        The modules of the importable classes and functions, which are hashed by name only.
    has_code : bool
        Whether some class or function is not importable, and was hashed by its bytecode.
    """

    def __init__(self) -> None:
        self.modules: set[str] = set()
        self.has_code = False
        self._digest = hashlib.sha256()
        self._visited: dict[int, Any] = {}  # the reference prevents reuse of the id

    def hexdigest(self) -> str:
        return self._digest.hexdigest()

    def update(self, value: Any) -> None:
        if isinstance(value, _SCALAR_TYPES):
            self._digest.update(ascii(value).encode() + b",")
        elif isinstance(value, list | tuple):
            for item in (type(value).__name__, len(value), *value):
                self.update(item)
        elif isinstance(value, set | frozenset):
            self.update(sorted(value, key=repr))
        elif isinstance(value, dict):
            self.update(sorted(value.items(), key=lambda item: repr(item[0])))
        elif isinstance(value, ModuleType):
            self.update(value.__name__)
            self.modules.add(value.__name__)
        elif isinstance(value, CodeType):
            self.update((value.co_code, value.co_consts, value.co_names))
        elif isinstance(value, type | FunctionType):
            self._update_definition(value)
        elif id(value) not in self._visited:
            self._visited[id(value)] = value
            self._update_instance(value)
            del self._visited[id(value)]

    def _update_definition(self, value: Any) -> None:
        self.update((value.__module__, value.__qualname__))
        if _is_importable(value):
            self.modules.add(value.__module__)
            return
        if id(value) in self._visited:
            return
        self._visited[id(value)] = value
        self.has_code = True
        if isinstance(value, type):
            self.update(value.__bases__)
            self.update({name: member for name, member in vars(value).items() if name not in _IGNORED_MEMBERS})
            return
        namespace = value.__globals__
        used_globals = {name: namespace[name] for name in _list_global_names(value.__code__) if name in namespace}
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        self.update((value.__code__, value.__defaults__, value.__kwdefaults__, used_globals, closure))

    def _update_instance(self, value: Any) -> None:
        self.update(type(value))
        if hasattr(value, "get_params"):
            self.update(value.get_params(deep=False))
        elif isinstance(value, partial):
            self.update((value.func, value.args, value.keywords))
        elif isinstance(value, property):
            self.update(value.fget)
        elif hasattr(value, "__func__"):  # a bound, class or static method
            self.update(value.__func__)
        elif hasattr(value, "__array__") or not hasattr(value, "__dict__"):
            self.update(_hash_content(value))
        else:
            self.update(vars(value))


def hash_object(value: Any) -> str:
    """Return a checksum of a parameter value, such as an estimator or an array, that is equal in every process."""
    hasher = ObjectHasher()
    hasher.update(value)
    return hasher.hexdigest()


def _hash_content(value: Any) -> str:
    import joblib  # slow to import

    try:
        return joblib.hash(value)
    except TypeError, PicklingError:  # a lock or an open file does not affect results
        return type(value).__name__


def _is_importable(value: Any) -> bool:
    """Return whether a class or function belongs to an installed library, or is at the top level of a module."""
    module = sys.modules.get(value.__module__)
    if value.__module__ == "__main__" or module is None:
        return False
    is_installed = "site-packages" in (getattr(module, "__file__", None) or "site-packages")
    return is_installed or "<" not in value.__qualname__


def _list_global_names(code: CodeType) -> list[str]:
    nested_code = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*code.co_names, *(name for nested in nested_code for name in _list_global_names(nested))]
