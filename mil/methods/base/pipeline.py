"""scikit-learn's Pipeline over bags."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from mil.bags import as_bags, check_fitted_bags, get_bag_sizes, record_features, supports_streaming
from mil.exceptions import InputError
from mil.preprocessing import BagScaler


class InstanceTransformer(TransformerMixin, BaseEstimator):
    """Applies a scikit-learn transformer of rows, such as PCA, to the instances of bags.

    Parameters
    ----------
    transformer : transformer
        It is cloned, and fitted on the instances of all training bags, each with its bag's label.

    Attributes
    ----------
    transformer_ : transformer
        The fitted clone.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> import mil
    >>> from sklearn.decomposition import PCA
    >>> bags = [[[0, 0], [1, 1]], [[2, 2], [3, 3], [5, 4]]]
    >>> [bag.shape for bag in mil.InstanceTransformer(PCA(1)).fit_transform(bags)]
    [(2, 1), (3, 1)]
    """

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def fit(self, bags: Any, y: Any = None) -> Self:
        """Fit the transformer on the instances of these bags."""
        bags = as_bags(bags)
        record_features(self, bags)
        self.transformer_ = clone(self.transformer).fit(bags.X, None if y is None else np.repeat(y, bags.sizes, axis=0))
        return self

    def transform(self, bags: Any) -> list[Any]:
        """Return a list of bags with the same instances, and the transformer's features."""
        check_is_fitted(self)
        bags = check_fitted_bags(self, bags)
        X = self.transformer_.transform(bags.X)
        X = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
        return [X[start:stop] for start, stop in zip(bags.offsets[:-1], bags.offsets[1:], strict=True)]


def _last_step_has(name: str) -> Callable[[BagPipeline], bool]:
    return lambda pipeline: hasattr(pipeline[-1], name) and getattr(pipeline, "keeps_instances_", True)


class BagPipeline(Pipeline):
    """A `Pipeline` that exposes the bag-specific interface of its last step.

    It passes `groups` on, and provides instance scores, `witness_rate_` and `converged_`.
    """

    def fit(self, X: Any, y: Any = None, groups: Any = None, **params: Any) -> Self:
        """Fit every step, passing `groups` to those whose `fit` names them."""
        if groups is not None:
            names = [name for name, step in self._get_active_steps() if has_fit_parameter(step, "groups")]
            params |= {f"{name}__groups": groups for name in names}
        super().fit(X, y, **params)
        self.keeps_instances_ = True
        if hasattr(self[-1], "instance_scores") and _list_sizes(self._transform_bags(X)) != _list_sizes(X):
            self.keeps_instances_ = False
            warnings.warn(
                "A step changes the number of a bag's instances, so there are no instance scores.", stacklevel=2
            )
        return self

    def check_parameters(self) -> None:
        """Raise InputError for an invalid parameter of a step, or for a step that needs rows and would get bags."""
        gets_bags = True  # until a step that may reduce each bag to a row
        for name, step in self._get_active_steps():
            is_sklearn_step = type(step).__module__.startswith("sklearn.") and not isinstance(step, FunctionTransformer)
            # A meta-estimator, such as a search or a union, may pass bags to its sub-estimators.
            if gets_bags and is_sklearn_step and not any("__" in key for key in step.get_params()):
                raise InputError(
                    f"The step {name} ({type(step).__name__}) takes rows, and would get bags. Make it the "
                    "`transformer` of a mil.InstanceTransformer, to apply it to instances; or the `estimator` of a "
                    "mil.PooledClassifier, to give it one row per bag."
                )
            gets_bags = gets_bags and isinstance(step, BagScaler | InstanceTransformer)
            if hasattr(step, "check_parameters"):
                step.check_parameters()

    @available_if(_last_step_has("instance_scores"))
    def instance_scores(self, bags: Any) -> Any:
        """Return the last step's scores of the transformed instances."""
        return self._call_per_instance("instance_scores", bags)

    @available_if(_last_step_has("predict_instances"))
    def predict_instances(self, bags: Any) -> Any:
        """Return the last step's labels of the transformed instances."""
        return self._call_per_instance("predict_instances", bags)

    @property
    def streams(self) -> bool:
        return all(supports_streaming(step) for _, step in self._get_active_steps())

    @property
    def witness_rate_(self) -> Any:
        return self[-1].witness_rate_

    @property
    def converged_(self) -> bool:
        return all(getattr(step, "converged_", True) for _, step in self._get_active_steps())

    def _get_active_steps(self) -> list[tuple[str, Any]]:
        return [(name, step) for name, step in self.steps if step not in (None, "passthrough")]

    def _transform_bags(self, bags: Any) -> Any:
        for _, step in self._get_active_steps()[:-1]:
            bags = step.transform(bags)
        return bags

    def _call_per_instance(self, name: str, bags: Any) -> Any:
        transformed = self._transform_bags(bags)
        if _list_sizes(transformed) != _list_sizes(bags):
            raise InputError(
                "A step changes the number of a bag's instances, so the scores cannot be mapped to the input."
            )
        return getattr(self[-1], name)(transformed)


def _list_sizes(bags: Any) -> list[int]:
    return get_bag_sizes(bags).tolist()


def to_bag_pipeline(estimator: Any) -> Any:
    """Convert a plain `Pipeline` to a `BagPipeline`, and return any other estimator unchanged."""
    if type(estimator) is not Pipeline:
        return estimator
    steps = [(name, to_bag_pipeline(step)) for name, step in estimator.steps]
    return BagPipeline(**estimator.get_params(deep=False) | {"steps": steps})
