"""Feature scaling and imputation of missing values for bags."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from mil.bags import (
    Bags,
    Matrix,
    Summary,
    as_bags,
    check_fitted_bags,
    is_cheap_as_dense,
    record_features,
    subtract_bag_medians,
    to_dense,
)
from mil.bags.storage import LARGE_VALUES
from mil.bags.transforms import Fill, Rescale, signed_root
from mil.exceptions import DataWarning, InputError

# Scalings that end with signed square roots, mapped to their linear step.
_SCALING_BEFORE_SQRT = {"sqrt": "standard", "minmax+sqrt": "minmax", "maxabs+sqrt": "maxabs", "none+sqrt": "none"}
_BAG_MEDIAN = "standard+bag_median"
SCALINGS = ("standard", "minmax", "maxabs", "none", *_SCALING_BEFORE_SQRT, _BAG_MEDIAN)


class BagScaler(TransformerMixin, BaseEstimator):
    """Scale each feature by statistics of all training instances.

    A feature that is constant in training becomes 0, also in new bags.

    Sparse bags get the same values as their dense copies, and are returned as sparse arrays. "standard" and "sqrt" make
    their zeros non-zero; "maxabs" does not. If the training instances are over 90 % zeros and would exceed 32 MB as a
    dense matrix, features that are mostly 0 are not shifted, with a warning.

    Parameters
    ----------
    method : str, default="standard"
        "standard" scales to mean 0 and population deviation 1, "minmax" to the range 0 to 1, and "maxabs" to a largest
        magnitude of 1. "none" changes nothing. "sqrt" is "standard" followed by signed square roots, which compress
        heavy tails. "minmax+sqrt", "maxabs+sqrt" and "none+sqrt" take them after the other scalings.
        "standard+bag_median" subtracts each bag's own median from its instances, and scales the differences to
        deviation 1. It suits bags with individual baselines and a minority of witnesses, and keeps sparse bags sparse.

    Attributes
    ----------
    shift_, factor_ : ndarray of shape (n_features,)
        A value x becomes (x - shift) * factor. With "standard+bag_median", the shift is 0 and x is centred first.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> import mil
    >>> mil.BagScaler("minmax").fit_transform([[[0.0], [2.0]], [[8.0]]])[0].tolist()
    [[0.0], [0.25]]
    """

    streams = True

    def __init__(self, method: str = "standard") -> None:
        self.method = method

    def fit(self, bags: Any, y: Any = None) -> Self:
        """Compute the feature statistics of `bags`. `y` is ignored."""
        if self.method not in SCALINGS:
            raise InputError(f"Unknown scaling {self.method!r}. Valid values: {', '.join(SCALINGS)}.")
        bags = as_bags(bags)
        record_features(self, bags)
        self.sparse_ = not bags.streamed and sparse.issparse(bags.X)
        self.shift_ = np.zeros(bags.n_features)
        self.factor_ = np.ones(bags.n_features)
        if self._linear_step == "none":
            return self
        with np.errstate(over="ignore", invalid="ignore"):
            is_centred = self.method == _BAG_MEDIAN
            low, high, mean, deviation = compute_feature_statistics(subtract_bag_medians(bags) if is_centred else bags)
            if is_centred:
                scale = deviation
            elif self._linear_step == "standard":
                self.shift_ = mean
                scale = deviation
            elif self._linear_step == "minmax":
                self.shift_ = low
                scale = high - low
            else:
                scale = np.maximum(-low, high)
        if not np.isfinite(scale).all():
            raise InputError(f"Feature {np.argmin(np.isfinite(scale))} is too large to scale: it overflows.")
        varies = (high - low > 4 * np.spacing(np.abs(high))) & (scale > 0)
        self.factor_ = np.divide(1.0, scale, np.zeros(len(scale)), where=varies)
        if self.sparse_ and not is_cheap_as_dense(bags.X):
            self._preserve_sparsity(bags.X, varies)
        return self

    def transform(self, bags: Any) -> Any:
        """Return the scaled bags as a list, or as `Bags` for `Bags` input. Streamed bags are scaled on reading."""
        check_is_fitted(self)
        scaled = check_fitted_bags(self, bags)
        if self.method == _BAG_MEDIAN:
            scaled = subtract_bag_medians(scaled)
        if self._linear_step == "none":
            scaled = scaled.with_feature_names(None)
        else:
            scaled = scaled.transformed(Rescale(self.shift_, self.factor_, self.sparse_))
        if self.method in _SCALING_BEFORE_SQRT:
            scaled = scaled.transformed(signed_root)
        return scaled if isinstance(bags, Bags) or scaled.streamed else list(scaled)

    @property
    def _linear_step(self) -> str:
        return _SCALING_BEFORE_SQRT.get(self.method, self.method)

    def _preserve_sparsity(self, X: Matrix, varies: np.ndarray) -> None:
        """Do not shift the features that are mostly 0."""
        is_mostly_stored = 2 * np.bincount(X.indices, minlength=X.shape[1]) > X.shape[0]
        if self.shift_[varies & ~is_mostly_stored].any():
            warnings.warn(
                f"The sparse bags are too large for {self.method!r} scaling to shift every feature, so a model "
                "may differ from that on dense copies. The scaling 'maxabs' needs no shift.",
                DataWarning,
                stacklevel=3,
            )
        self.shift_ = np.where(is_mostly_stored, self.shift_, 0.0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        return tags


@dataclass
class Imputer:
    """Replaces missing values by `values`: each feature's mean or median over all training instances.

    For streamed bags, the median is computed on evenly spaced instances that fit in 128 MB.
    """

    method: str
    values: np.ndarray

    @classmethod
    def fit(cls, bags: Bags, method: str) -> Imputer:
        """Compute the fill values of bags from `as_bags(..., allow_nan=True)`."""
        values = _compute_streamed_fill_values(bags, method) if bags.streamed else _compute_fill_values(bags.X, method)
        empty = np.isnan(values)
        if empty.any():
            warnings.warn(
                f"{empty.sum()} of the features have no value in any training bag, and are filled with 0. The first "
                f"is feature {empty.argmax() + 1}, counted from 1.",
                DataWarning,
                stacklevel=2,
            )
        return cls(method, np.where(empty, 0.0, values))

    def __call__(self, bags: Any) -> Bags:
        """Return the imputed bags in a new pool."""
        bags = as_bags(bags, len(self.values), allow_nan=True)
        return bags.transformed(Fill(self.values)).with_feature_names(bags.pool.names)


def compute_feature_statistics(bags: Bags) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each feature's minimum, maximum, mean and standard deviation."""
    if bags.streamed:
        summary = Summary.merged(bags.summaries())
        return summary.low, summary.high, summary.mean, summary.deviation
    X = to_dense(bags.X) if is_cheap_as_dense(bags.X) else bags.X
    low = to_dense(X.min(axis=0)).ravel()
    high = to_dense(X.max(axis=0)).ravel()
    mean = np.asarray(X.mean(axis=0)).ravel()
    return low, high, mean, _compute_sparse_deviation(X, mean) if sparse.issparse(X) else X.std(axis=0)


def _compute_sparse_deviation(X: Matrix, mean: np.ndarray) -> np.ndarray:
    n_rows, width = X.shape
    stored_squares = np.bincount(X.indices, np.square(X.data - mean[X.indices]), width)
    n_zeros = n_rows - np.bincount(X.indices, minlength=width)
    return np.sqrt((stored_squares + n_zeros * mean**2) / n_rows)


def _compute_fill_values(X: Matrix, method: str) -> np.ndarray:
    """Return each feature's mean or median, or NaN if it has no value."""
    from sklearn.impute import SimpleImputer  # slow to import, and seldom needed

    return SimpleImputer(strategy=method).fit(X).statistics_


def _compute_streamed_fill_values(bags: Bags, method: str) -> np.ndarray:
    summary = Summary.merged(bags.summaries())
    means = np.where(summary.count > 0, summary.mean, np.nan)
    if method == "mean":
        return means
    medians = _compute_fill_values(bags.sample_evenly(LARGE_VALUES // bags.n_features), method)
    return np.where(np.isnan(medians), means, medians)  # the sample may miss a rarely present feature
