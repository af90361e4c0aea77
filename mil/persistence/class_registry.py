"""Stable tags for the classes that a model file may contain.

A model file names a class by its tag, so moving or renaming the class only changes its row here. A public estimator's
tag is its name in `mil`. Tags never change; `mil.migrations.estimators` handles those that are no longer written.
"""

from importlib import import_module
from pkgutil import resolve_name

from sklearn.base import BaseEstimator

import mil

COMPONENTS = {
    "BagPipeline": "mil.methods.base.pipeline:BagPipeline",
    "BagRule": "mil.methods.svrsvm._bag_rule:BagRule",
    "BagSet": "mil.methods.bag_level._bag_sets:BagSet",
    "Calibration": "mil.methods.calibration:Calibration",
    "CenteredSoftPool": "mil.methods.softpool.centered:CenteredSoftPool",
    "CoxRegression": "mil.methods.bag_level.row_models:CoxRegression",
    "Encoder": "mil.methods.bag_level.mifv:Encoder",
    "Expansion": "mil.methods.base.kernel_machine:KernelExpansion",
    "Forest": "mil.methods.trees._forest:Forest",
    "Imputer": "mil.preprocessing:Imputer",
    "InstanceBlend": "mil.methods.ensemble._instances:InstanceBlend",
    "Kernel": "mil.kernels:Kernel",
    "Mixture": "mil.solvers.mixture:Mixture",
    "ObliviousTrees": "mil.solvers.pool_boosting:ObliviousTrees",
    "PenalizedLogisticRegression": "mil.methods.bag_level.row_models:PenalizedLogisticRegression",
    "Projection": "mil.methods.bag_level.mifv:Projection",
    "Quantizer": "mil.methods.trees._quantizer:Quantizer",
    "RidgeRegression": "mil.methods.bag_level.row_models:RidgeRegression",
    "SoftPool": "mil.methods.softpool._pooling:SoftPool",
    "Tree": "mil.solvers.bag_trees:Tree",
    "TreeEnsemble": "mil.persistence.tree_ensemble:TreeEnsemble",
}
_TAG_BY_PATH = {path: tag for tag, path in COMPONENTS.items()}


def find_class(tag: str) -> type | None:
    """Return the class that has this tag, or None."""
    if tag in COMPONENTS:
        return resolve_name(COMPONENTS[tag])
    value = getattr(import_module(mil._MODULES[tag]), tag) if tag in mil._MODULES else None
    return value if isinstance(value, type) and issubclass(value, BaseEstimator) else None


def find_tag(module: str, name: str) -> str | None:
    """Return the tag of the class `name` that is defined in `module`, or None."""
    if mil._MODULES.get(name) == module and find_class(name):
        return name
    return _TAG_BY_PATH.get(f"{module}:{name}")
