"""Validation of input bags, and selection of the store that suits their size."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from mil.bags.container import Bags
from mil.bags.feature_names import NamedBags, check_fitted_names, get_column_names
from mil.bags.files import ArrayBag, BagSource, FileBag, format_non_finite
from mil.bags.hashing import Digest
from mil.bags.matrices import Matrix, compute_offsets, find_non_finite
from mil.bags.storage import MatrixStore, SourceStore, Store, is_large
from mil.exceptions import InputError


def as_bags(bags: Any, n_features: int | None = None, allow_nan: bool = False, keep_float32: bool = False) -> Bags:
    """Validate a sequence of 2-D arrays or `FileBag`s.

    Small bags are stacked in float64, as a sparse matrix if any bag is sparse. Large dense bags are streamed from their
    arrays or files; values in a file are validated when it is read.

    `allow_nan` accepts NaN as a missing value, for bags that go to an `Imputer`. `keep_float32` keeps small float32
    bags in float32, which only `route="linear"` supports.
    """
    if not isinstance(bags, Bags):
        bags = _validate(bags, allow_nan, keep_float32)
    store = bags.pool.store
    if isinstance(store, SourceStore) and store.allow_nan != allow_nan:
        bags = Bags.of(store.with_nan_policy(allow_nan), bags.pool.names, bags.pool.coords).take(bags.members)
    if n_features is not None and bags.n_features != n_features:
        raise InputError(f"The bags have {bags.n_features} features; the model was fitted on {n_features}.")
    return bags


def check_fitted_bags(estimator: Any, bags: Any) -> Bags:
    """Validate new bags against the features that `record_features` recorded on `estimator`."""
    bags = as_bags(bags)
    check_fitted_names(estimator, bags)
    return as_bags(bags, estimator.n_features_in_)


def open_bags(
    bags: Sequence[Any], feature_names: Sequence[str] | None = None, allow_nan: bool = False
) -> Sequence[Any]:
    """Return a list of arrays, or streamed `Bags` if the `FileBag`s are too large to load."""
    if any(isinstance(bag, FileBag) for bag in bags) and are_streamed(bags):
        return as_bags(NamedBags(bags, feature_names), allow_nan=allow_nan)
    return NamedBags(_load_files(bags, allow_nan), feature_names)


def are_streamed(bags: Sequence[Any]) -> bool:
    """Return whether `as_bags` would stream these matrices or `FileBag`s."""
    if isinstance(bags, Bags):
        return bags.streamed
    n_instances = sum(bag.shape[0] for bag in bags)
    return n_instances > 0 and is_large(n_instances, bags[0].shape[1]) and not any(map(sparse.issparse, bags))


def get_bag_sizes(bags: Sequence[Any]) -> np.ndarray:
    """Return the instance count of each bag without reading any file."""
    if isinstance(bags, Bags):
        return bags.sizes
    return np.array([np.shape(bag)[0] for bag in bags], dtype=np.int64)


def compute_digests(bags: Any) -> list[Digest]:
    """Return each bag's checksums. Streamed bags are read once for both checksums and statistics."""
    if not isinstance(bags, Bags):
        bags = as_bags(bags, allow_nan=True)
    return [bags.pool.store.digest(bag) for bag in bags.members.tolist()]


def _validate(sequence: Any, allow_nan: bool, keep_float32: bool) -> Bags:
    if isinstance(sequence, str | dict) or sparse.issparse(sequence) or not hasattr(sequence, "__iter__"):
        raise InputError(f"bags must be a sequence of 2-D arrays, one per bag; got {type(sequence).__name__}.")
    if hasattr(sequence, "columns"):
        raise InputError("bags must be a sequence of 2-D arrays; convert a table with mil.data.from_frame.")
    bags = list(sequence)
    matrices = [bag if isinstance(bag, FileBag) else _as_matrix(bag, i) for i, bag in enumerate(bags)]
    if not matrices:
        raise InputError("There are no bags.")
    feature_count = matrices[0].shape[1]
    for i, matrix in enumerate(matrices):
        if matrix.shape[1] != feature_count:
            raise InputError(
                f"Feature counts differ: bag {i} has {matrix.shape[1]} features, bag 0 has {feature_count}."
            )
    names = get_column_names(bags)
    if names is None and isinstance(sequence, NamedBags) and len(sequence.feature_names or ()) == feature_count:
        names = sequence.feature_names
    if are_streamed(matrices):
        return Bags.of(_make_streaming_store(matrices, allow_nan), names)
    return Bags.of(_make_matrix_store(_load_files(matrices, allow_nan), allow_nan, keep_float32), names)


def _load_files(matrices: Sequence[Any], allow_nan: bool) -> list[Matrix]:
    return [matrix.load(allow_nan) if isinstance(matrix, FileBag) else matrix for matrix in matrices]


def _make_streaming_store(matrices: list[Any], allow_nan: bool) -> Store:
    sources: list[BagSource] = []
    for index, matrix in enumerate(matrices):
        if not isinstance(matrix, FileBag):
            matrix = ArrayBag(matrix, index)
            matrix.check_finite(allow_nan)
        sources.append(matrix)
    return SourceStore.of(sources, allow_nan)


def _make_matrix_store(matrices: list[Matrix], allow_nan: bool, keep_float32: bool) -> Store:
    if all(isinstance(matrix, np.ndarray) for matrix in matrices):
        keep_float32 = keep_float32 and all(matrix.dtype == np.float32 for matrix in matrices)
        X = np.ascontiguousarray(np.concatenate(matrices, dtype=np.float32 if keep_float32 else np.float64))
    else:
        X = _stack_sparse(matrices)
    offsets = compute_offsets([matrix.shape[0] for matrix in matrices])
    invalid = find_non_finite(X, allow_nan)
    if invalid:
        kind, row, column = invalid
        bag = np.searchsorted(offsets, row, side="right") - 1
        raise InputError(format_non_finite(f"Bag {bag}", kind, row - offsets[bag], column))
    return MatrixStore(X, offsets)


def _stack_sparse(matrices: list[Matrix]) -> Matrix:
    X = sparse.vstack([matrix if sparse.issparse(matrix) else sparse.csr_array(matrix) for matrix in matrices])
    X = sparse.csr_array(X).astype(np.float64)
    X.sum_duplicates()
    return X


def _as_matrix(bag: Any, i: int) -> Matrix:
    if isinstance(bag, np.ndarray) or not sparse.issparse(bag):
        try:
            bag = np.asarray(bag)
            if bag.dtype.kind not in "fiubc":
                bag = bag.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"Bag {i} is not a table of numbers: {error}") from error
    if bag.dtype.kind == "c":
        raise InputError(f"Bag {i} holds complex numbers.")
    if bag.ndim > 0 and bag.shape[0] == 0:
        raise InputError(f"Bag {i} is empty; every bag needs at least one instance.")
    if bag.ndim != 2:
        raise InputError(f"Bag {i} has shape {bag.shape}; a bag is a 2-D array, instances by features.")
    if bag.shape[1] == 0:
        raise InputError(f"Bag {i} has no features.")
    return bag
