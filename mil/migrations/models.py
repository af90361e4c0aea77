"""Reading model files of formats 1 to 3, which name classes by module path and store scikit-learn's private state."""

from typing import Any

from mil.migrations import estimators, scikit_learn
from mil.persistence.external import SchemaNode
from mil.persistence.serialization import Reader, UnknownClassError

# Fields of `Model` that formats 1 to 3 may lack, with their encoded defaults.
_ADDED_FIELDS = {
    "imputer": None,
    "calibration": None,
    "held_out": {"type": "dict", "items": []},
    "kind": "",
    "thresholds": None,
    "dropped_features": {"type": "dict", "items": []},
}


class LegacyReader(Reader):
    """Decodes the values of formats 1 to 3 as objects of the current classes."""

    def decode_fields(self, index: dict[str, Any], names: list[str]) -> dict[str, Any]:
        fields = super().decode_fields(_rename_attributes(_ADDED_FIELDS | index), names)
        return _migrate(fields, {})

    def resolve_class(self, tag: str) -> type:
        """The class names in these formats are unique without their module paths, and are today's tags."""
        name = tag.rpartition(".")[2]
        if not tag.startswith("mil."):
            raise UnknownClassError(tag)
        return estimators.REPLACED_CLASSES.get(name) or super().resolve_class(name)

    def resolve_skops_node(self, node: SchemaNode) -> type | None:
        if not node["__module__"].startswith("mil."):
            return scikit_learn.migrate_skops_node(node)
        if node.get("__loader__") == "ObjectNode" and "content" in node:
            node["content"]["content"] = _rename_keys(node["__class__"], node["content"]["content"])
        try:
            return self.resolve_class(f"{node['__module__']}.{node['__class__']}")
        except UnknownClassError:
            return None  # loaded only if the user trusts it by name


def _rename_attributes(node: Any) -> Any:
    if isinstance(node, list):
        return [_rename_attributes(item) for item in node]
    if not isinstance(node, dict):
        return node
    if node.get("type") == "object":
        node = node | {"state": _rename_keys(node["class"].rpartition(".")[2], node["state"])}
    return {key: _rename_attributes(value) for key, value in node.items()}


def _rename_keys(class_name: str, state: dict[str, Any]) -> dict[str, Any]:
    new_names = estimators.RENAMED_ATTRIBUTES.get(class_name, {})
    return {new_names.get(name, name): value for name, value in state.items()}


def _migrate(value: Any, visited: dict[int, tuple[Any, Any]]) -> Any:
    """Migrate all objects that `value` contains, innermost first. `visited` maps ids to an object and its result."""
    if id(value) in visited:
        return visited[id(value)][1]
    visited[id(value)] = value, value
    result = value
    if type(value) is tuple:
        result = tuple(_migrate(item, visited) for item in value)
    elif isinstance(value, list):
        value[:] = [_migrate(item, visited) for item in value]
    elif isinstance(value, dict):
        value.update({key: _migrate(item, visited) for key, item in value.items()})
    elif getattr(value, "dtype", None) == "object" and hasattr(value, "flat"):
        for index, item in enumerate(value.flat):
            value.flat[index] = _migrate(item, visited)
    elif isinstance(getattr(value, "__dict__", None), dict):
        _migrate(vars(value), visited)
        scikit_learn.migrate_object(value)
        result = estimators.migrate_object(value)
    visited[id(value)] = value, result
    return result
