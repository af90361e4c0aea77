"""Objects from outside milbench, which skops serializes, and the check that their classes are trusted."""

import io
import json
import sys
import zipfile
from collections.abc import Callable, Sequence
from typing import Any

from mil.exceptions import InputError
from mil.persistence.class_registry import find_tag

type Trusted = Sequence[type | str]
type SchemaNode = dict[str, Any]

# In a skops schema, a milbench class is written as this module and the class's tag.
TAG_MODULE = "milbench"
_SCHEMA = "schema.json"

# Components of scikit-learn's common estimators that hold only data, but that skops does not trust by default.
_TRUSTED_COMPONENTS = {
    f"sklearn.{module}.{name}"
    for module, names in {
        "calibration": "_CalibratedClassifier _SigmoidCalibration",
        "ensemble._hist_gradient_boosting.predictor": "TreePredictor",
        "gaussian_process._gpc": "_BinaryGaussianProcessClassifierLaplace",
        "gaussian_process.kernels": "ConstantKernel DotProduct Matern Product RBF Sum WhiteKernel",
        "metrics._dist_metrics": "EuclideanDistance64 ManhattanDistance64 MinkowskiDistance64",
        "neighbors._ball_tree": "BallTree",
        "neighbors._kd_tree": "KDTree",
        "neural_network._stochastic_optimizers": "AdamOptimizer SGDOptimizer",
        "tree._tree": "Tree",
    }.items()
    for name in names.split()
} | {"numpy.dtype", "scipy.sparse._csr.csr_array"}


class UntrustedError(InputError):
    """A model file refers to classes or functions that are not trusted. `names` lists them."""

    def __init__(self, message: str, names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.names = list(names)


class ExternalObjectError(Exception):
    """An intact external object cannot be rebuilt with the installed libraries."""


def dump_external(value: Any) -> tuple[bytes, set[str]]:
    """Return `value` in skops' format, and the top-level packages that define its classes."""
    import skops.io  # imports all of scikit-learn, which built-in methods do not need

    try:
        data = skops.io.dumps(value)
        # skops writes some objects, such as lambdas, that it cannot load.
        skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))
    except Exception as error:
        raise InputError(
            f"{_get_qualified_name(type(value))} cannot be saved ({error}). Limit its state to numbers, strings, "
            "arrays, scikit-learn objects, and classes defined at the top level of a module."
        ) from error
    packages = set()

    def replace_path_with_tag(node: SchemaNode) -> None:
        packages.add(node["__module__"].partition(".")[0])
        if tag := find_tag(node["__module__"], node["__class__"]):
            node.update(__module__=TAG_MODULE, __class__=tag)

    return _rewrite_schema(data, replace_path_with_tag), packages


def load_external(data: bytes, trusted: Trusted, resolve_node: Callable[[SchemaNode], type | None]) -> Any:
    """Load a skops object. No external class is imported until all of them are known to be trusted.

    `resolve_node` returns the milbench class that a schema node stands for, or None for an external class.
    """
    import skops.io

    allowed = _TRUSTED_COMPONENTS | _expand_trusted(trusted)

    def replace_tag_with_path(node: SchemaNode) -> None:
        if cls := resolve_node(node):
            node.update(__module__=cls.__module__, __class__=cls.__name__)
            allowed.add(_get_qualified_name(cls))

    data = _rewrite_schema(data, replace_tag_with_path)
    try:
        names = skops.io.get_untrusted_types(data=data)
        untrusted = [name for name in names if name not in allowed]
        if not untrusted:
            return skops.io.loads(data, trusted=names)
    except Exception as error:
        raise ExternalObjectError from error
    raise UntrustedError("", untrusted)


def check_unpacked_size(archive: zipfile.ZipFile, archive_size: int) -> None:
    """Model files are uncompressed, so members that exceed `archive_size` in total indicate a corrupt file."""
    if (unpacked_size := sum(member.file_size for member in archive.infolist())) > archive_size:
        raise ValueError(f"it claims to hold {unpacked_size:,} bytes in {archive_size:,}")


def _rewrite_schema(data: bytes, edit_node: Callable[[SchemaNode], None]) -> bytes:
    """Return a copy of a skops archive in which `edit_node` has modified each schema node that names a class."""

    def visit(node: SchemaNode) -> SchemaNode:
        if isinstance(node.get("__module__"), str) and isinstance(node.get("__class__"), str):
            edit_node(node)
        return node

    output = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(output, "w") as copy:
        check_unpacked_size(source, len(data))
        for member in source.infolist():
            content = source.read(member)
            if member.filename == _SCHEMA:
                content = json.dumps(json.loads(content, object_hook=visit)).encode()
            copy.writestr(member, content)
    return output.getvalue()


def _expand_trusted(trusted: Trusted) -> set[str]:
    """Return the trusted names. A class also trusts the other classes that its module defines."""
    names = {item if isinstance(item, str) else _get_qualified_name(item) for item in trusted}
    for module in {item.__module__ for item in trusted if isinstance(item, type)} & sys.modules.keys():
        members = vars(sys.modules[module]).values()
        names |= {_get_qualified_name(m) for m in members if isinstance(m, type) and m.__module__ == module}
    return names


def _get_qualified_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"
