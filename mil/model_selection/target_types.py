"""The target types that an estimator supports.

`native_targets` lists the types that an estimator's `fit` accepts. Without it, a scikit-learn regressor supports
"continuous", and any other estimator "binary". `for_target(kind)` may return the same method for another type.
"""

from typing import Any

from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline

SCALAR_TARGETS = ("continuous", "survival")  # their estimators predict one number, and have no classes


def get_native_targets(estimator: Any) -> tuple[str, ...]:
    if isinstance(estimator, Pipeline):
        return get_native_targets(estimator[-1])
    if hasattr(estimator, "native_targets"):
        return tuple(estimator.native_targets)
    return ("continuous",) if hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator) else ("binary",)


def convert_estimator(estimator: Any, kind: str) -> Any:
    """Return the estimator if it supports the target type `kind`, otherwise its equivalent that does, or None."""
    if kind in get_native_targets(estimator):
        return estimator
    if isinstance(estimator, Pipeline):
        last = convert_estimator(estimator[-1], kind)
        steps = [*estimator.steps[:-1], (estimator.steps[-1][0], last)]
        return None if last is None else type(estimator)(**estimator.get_params(deep=False) | {"steps": steps})
    return estimator.for_target(kind) if hasattr(estimator, "for_target") else None


def get_fitted_target(estimator: Any) -> str:
    """Return the target type that an estimator was fitted on."""
    if isinstance(estimator, Pipeline):
        return get_fitted_target(estimator[-1])
    if getattr(estimator, "multilabel_", False):
        return "multilabel"
    if hasattr(estimator, "classes_"):
        return "multiclass" if len(estimator.classes_) > 2 else "binary"
    return get_native_targets(estimator)[0]
