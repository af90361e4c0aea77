"""Migration of the objects that scikit-learn 1.9 stored in model formats 1 to 3."""

from typing import Any

import numpy as np
import sklearn
from sklearn.ensemble._forest import BaseForest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import BaseDecisionTree
from sklearn.tree._tree import NODE_DTYPE, Tree

_CATEGORICAL_STATE = ("is_categorical_", "_categorical_encoder", "_preprocessor", "_categorical_counts")
# Classes whose stored state is fully converted here, so that scikit-learn's version warning does not apply.
_CONVERTED_MODULES = ("sklearn.tree._classes", "sklearn.ensemble._forest")


class StoredTree:
    """The state of a `Tree` whose nodes predate categorical splits."""

    nodes: np.ndarray
    values: np.ndarray


def migrate_skops_node(node: dict[str, Any]) -> type | None:
    """Rewrite a node of a skops schema in place. Return the class to load it as, if that is not its own."""
    if node.get("__loader__") == "TreeNode" and len(node["__reduce__"]["args"]["content"]) == 3:
        node["__loader__"] = "ObjectNode"
        del node["__reduce__"]
        return StoredTree
    is_converted = node["__module__"] in _CONVERTED_MODULES or node["__class__"] == "LogisticRegression"
    if is_converted and node.get("__loader__") == "ObjectNode":
        version = node["content"]["content"].get("_sklearn_version", {})
        version.pop("__id__", None)  # the string is shared with the nodes of other classes
        version["content"] = f'"{sklearn.__version__}"'
    return None


def migrate_object(value: Any) -> None:
    """Update the state of a loaded scikit-learn estimator in place."""
    state = vars(value)
    if isinstance(value, BaseDecisionTree | BaseForest) and "n_features_in_" in state:
        for name in _CATEGORICAL_STATE:
            state.setdefault(name, None)
    if isinstance(state.get("tree_"), StoredTree):
        state["tree_"] = _build_tree(state["tree_"], state["n_features_in_"], state.get("n_classes_"))
    if type(value) is LogisticRegression and "alpha" not in state:
        state["alpha"] = 1 / state.pop("C")
        for name, default in (("dual", False), ("intercept_scaling", 1)):
            if state[name] == default:
                del state[name]


def _build_tree(stored: StoredTree, feature_count: int, class_counts: Any) -> Tree:
    nodes = np.zeros(len(stored.nodes), dtype=NODE_DTYPE)
    for name in stored.nodes.dtype.names or ():
        nodes[name] = stored.nodes[name]
    nodes["split_kind"] = np.where(nodes["left_child"] < 0, -1, 0)  # leaf or numeric
    output_count = stored.values.shape[1]
    class_counts = np.full(output_count, 1 if class_counts is None else class_counts, dtype=np.intp)
    tree = Tree(feature_count, class_counts, output_count, np.full(feature_count, -1, dtype=np.intp))
    tree.__setstate__(vars(stored) | {"nodes": nodes})
    return tree
