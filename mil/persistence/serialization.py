"""Serialization of objects as JSON plus the members of a zip archive.

JSON scalars and lists represent themselves. Any other value is a JSON object with a `type` field.
"""

import io
import math
import zipfile
from importlib import import_module
from typing import Any

import numpy as np
from numpy.lib import format as npy
from scipy import sparse

from mil.persistence.class_registry import find_class, find_tag
from mil.persistence.external import TAG_MODULE, SchemaNode, Trusted, dump_external, load_external
from mil.persistence.tree_ensemble import FOREST_CLASSES, TreeEnsemble

_CSR_PARTS = ("data", "indices", "indptr")


class UnknownClassError(ValueError):
    """A model file contains a tag that is not in the class registry."""


class Writer:
    """Encodes values. `external_packages` collects the packages of all objects that skops has serialized."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.external_packages: set[str] = set()
        # A shared array is written once. The reference to it prevents reuse of its id.
        self._written: dict[int, tuple[str, np.ndarray]] = {}

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if kind is float and not math.isfinite(value):
            return {"type": "float", "text": repr(value)}
        if value is None or kind in (bool, int, float, str):
            return value
        if kind is list:
            return [self.encode(item) for item in value]
        if kind is tuple:
            return {"type": "tuple", "items": self.encode(list(value))}
        if kind is dict:
            return {"type": "dict", "items": [self.encode(list(item)) for item in value.items()]}
        if isinstance(value, np.generic):
            return {"type": "scalar", "file": self._write_array(np.asarray(value))}
        if kind is np.ndarray and value.dtype == object:
            return {"type": "objects", "shape": value.shape, "items": self.encode(value.ravel().tolist())}
        if kind is np.ndarray:
            return {"type": "array", "file": self._write_array(value)}
        if kind is sparse.csr_array:
            parts = {part: self._write_array(getattr(value, part)) for part in _CSR_PARTS}
            return {"type": "csr", "shape": [int(length) for length in value.shape], **parts}
        if tag := find_tag(kind.__module__, kind.__name__):
            state = value._asdict() if hasattr(value, "_fields") else value.__getstate__() or {}
            return {"type": "object", "class": tag, "state": {k: self.encode(v) for k, v in state.items()}}
        if kind.__name__ in FOREST_CLASSES and kind.__module__.startswith("sklearn."):
            if not hasattr(value, "estimators_"):
                defaults = kind().get_params()
                parameters = {k: self.encode(v) for k, v in value.get_params().items() if repr(v) != repr(defaults[k])}
                return {"type": "unfitted_forest", "class": kind.__name__, "parameters": parameters}
            if TreeEnsemble.can_convert(value):
                return self.encode(TreeEnsemble.from_forest(value))
        data, packages = dump_external(value)
        self.external_packages |= packages
        member = self._create_member("skops")
        self._archive.writestr(member, data)
        return {"type": "skops", "file": member.filename}

    def _write_array(self, array: np.ndarray) -> str:
        if id(array) not in self._written:
            member = self._create_member("npy")
            with self._archive.open(member, "w", force_zip64=True) as stream:
                npy.write_array(stream, array, version=(1, 0), allow_pickle=False)
            self._written[id(array)] = member.filename, array
        return self._written[id(array)][0]

    def _create_member(self, extension: str) -> zipfile.ZipInfo:
        return zipfile.ZipInfo(f"{len(self._archive.filelist)}.{extension}")


class Reader:
    """Decodes values of the current format. Each archive member is loaded once."""

    def __init__(self, archive: zipfile.ZipFile, trusted: Trusted) -> None:
        self._archive, self._trusted = archive, trusted
        self._loaded: dict[str, Any] = {}

    def decode_fields(self, index: dict[str, Any], names: list[str]) -> dict[str, Any]:
        return {name: self.decode(index[name]) for name in names}

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        match node["type"]:
            case "float":
                return float(node["text"])
            case "tuple":
                return tuple(self.decode(node["items"]))
            case "dict":
                return dict(self.decode(node["items"]))
            case "scalar":
                return self._load_member(node["file"])[()]
            case "objects":
                return np.fromiter(self.decode(node["items"]), dtype=object).reshape(node["shape"])
            case "array" | "skops":
                return self._load_member(node["file"])
            case "csr":
                parts = tuple(self._load_member(node[part]) for part in _CSR_PARTS)
                matrix = sparse.csr_array(parts, shape=tuple(node["shape"]))
                matrix.check_format(full_check=True)  # compiled code follows the indices unchecked
                return matrix
            case "object":
                return self._build_object(self.resolve_class(node["class"]), node["state"])
            case "unfitted_forest" if node["class"] in FOREST_CLASSES:
                parameters = {key: self.decode(value) for key, value in node["parameters"].items()}
                return getattr(import_module("sklearn.ensemble"), node["class"])(**parameters)
        raise ValueError(f"unknown type {node['type']!r}")

    def resolve_class(self, tag: str) -> type:
        if (cls := find_class(tag)) is None:
            raise UnknownClassError(tag)
        return cls

    def resolve_skops_node(self, node: SchemaNode) -> type | None:
        return self.resolve_class(node["__class__"]) if node["__module__"] == TAG_MODULE else None

    def _build_object(self, cls: type, encoded_state: dict[str, Any]) -> Any:
        state = {key: self.decode(value) for key, value in encoded_state.items()}
        if issubclass(cls, tuple):
            return cls(**state)
        value: Any = object.__new__(cls)
        vars(value).update(state)
        return value

    def _load_member(self, name: str) -> Any:
        if name not in self._loaded:
            data = self._archive.read(name)
            if name.endswith(".skops"):
                self._loaded[name] = load_external(data, self._trusted, self.resolve_skops_node)
            else:
                self._loaded[name] = _parse_array(data)
        return self._loaded[name]


def _parse_array(data: bytes) -> np.ndarray:
    stream = io.BytesIO(data)
    if npy.read_magic(stream) != (1, 0):
        raise ValueError("an array has an unknown format")
    shape, _, dtype = npy.read_array_header_1_0(stream)
    if dtype.hasobject:
        raise ValueError("an array holds pickled objects")
    if math.prod(shape) * max(dtype.itemsize, 1) > len(data):
        raise ValueError(f"an array claims the shape {shape} in {len(data):,} bytes")
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)
