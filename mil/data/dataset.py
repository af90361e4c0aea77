"""The container that every loader and reader returns."""

import hashlib
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from mil.bags import NamedBags, are_streamed, compute_digests, get_bag_sizes
from mil.data.conversion import convert_bags, convert_instance_arrays, convert_vector
from mil.exceptions import DataError
from mil.utils.labels import find_missing_labels, infer_positive_label, normalize_label
from mil.utils.targets import OUTCOME_CHECKS

PARTS = ("train", "validation", "test")
UNLISTED = ""  # split value of a bag that belongs to no part
SLIDE = "slide"  # key of `instance_columns` that holds the source file of each instance in a merged bag
IMPUTATIONS = ("mean", "median")


class _DefaultLabel(int):
    """Type of the default `positive_label`, which distinguishes it from an explicit 1, also after `replace`."""


_DEFAULT_POSITIVE_LABEL = _DefaultLabel(1)


def _describe_invalid_classes(classes: list[Any]) -> str | None:
    if missing := find_missing_labels(classes):
        return f"the missing values {missing}. Remove those bags"
    if len(set(map(normalize_label, classes))) < len(classes):
        return f"several spellings of one class: {classes[:10]}. Use one spelling"
    if len(classes) > 2 and any(isinstance(label, float) and not label.is_integer() for label in classes):
        return "fractional numbers. To predict them, pass outcome='continuous'"
    return None


@dataclass
class Dataset:
    """Bags with their labels and metadata.

    The constructor converts and validates its arguments. Lists and pandas objects are converted by position.

    Parameters
    ----------
    bags : sequence of matrices
        One dense or CSR matrix per bag, with one row per instance. DataFrames are aligned by column name, and supply
        `feature_names`. The bags of a large directory are read on demand.
    labels : array-like or None
        One label per bag, as spelled in the source; None for unlabelled data. Numeric if `outcome` is set.
    bag_ids : array-like
        One identifier per bag.
    instance_labels : list of ndarray, optional
        One 0/1 array per bag. -1 marks an unlabelled instance.
    name : str, default="bags"
        For example `musk1` or `newsgroups/sci.space`.
    positive_label : str, int, bool or None, default=1
        The label of the bags that contain a witness, or None for multiclass labels. If omitted, more than two labels
        are multiclass, and a pair such as "yes" and "no" is recognised.
    groups : array-like, optional
        One value per bag, such as a patient id. Bags with the same value share a fold.
    feature_names : list of str, optional
        The column names.
    instance_ids : list of ndarray, optional
        One array of identifiers per bag.
    source_rows : list of ndarray, optional
        One array per bag: the 1-based line or row of each instance in its file.
    notes : list of str
        Messages that record how the source was read, and every correction that was applied.
    benchmark : bool, default=False
        True only for the result of `load`, whatever the `name`.
    coords : list of ndarray, optional
        One array of shape (n_instances, 2) per bag: x and y. Coordinates are not features.
    split : array-like, optional
        One value per bag: `train`, `validation`, `test` or a fold number. For several splits, an array of part names
        with shape (n_bags, n_splits). An empty string excludes a bag from a split.
    impute : {"mean", "median"}, optional
        The statistic of the training bags that replaces missing values. Without it, NaN in a bag is an error.
    bag_columns : dict of ndarray
        Metadata with one value per bag, such as a site, by column name. None and NaN are missing values.
    instance_columns : dict of lists of ndarray
        Metadata with one value per instance, such as a cell type, by column name. One array per bag.
    coordinate_files : dict of Path
        The file from which the coordinates were read, by bag or slide id.
    unreadable : dict of str
        The error message of each file that `skip_unreadable` excluded, by bag id.
    outcome : {"continuous", "multilabel", "survival"}, optional
        The target type, if `labels` are not classes. Per bag, `labels` then holds a number; a row of 1, 0 or NaN
        (unknown); or a row of a time and an event indicator (1 for an event, 0 if censored).
    label_names : list of str, optional
        The column names of multilabel `labels`. By default they are numbered from 1.
    group_duplicates : bool, default=True
        Whether `mil.compare` and `mil.fit` keep bags with identical instances in one fold.
    literal_labels : bool, default=False
        Whether every distinct label is a class. By default, "NA", -999, 0.37, or "Yes" beside "yes" is an error.
    dropped_features : dict of str
        The features that `read` removed as leaks: the name of each, or "", by its index before the removal.
    merged_groups : dict
        For each group that duplicate bags merged into another, its value in `groups`, by its declared value.
    detect_groups : bool, default=True
        Whether `mil.compare` and `mil.fit` detect patients in `bag_ids` and `bag_columns` if `groups` is None.

    Examples
    --------
    >>> data = Dataset([[[0.5, 1.0]], [[0.1, 0.2], [0.3, 0.4]]], ["yes", "no"], ["a", "b"])
    >>> data.positive_label, data.y.tolist()
    ('yes', [1, 0])
    """

    bags: Any
    labels: np.ndarray | None
    bag_ids: np.ndarray
    instance_labels: list[np.ndarray] | None = None
    name: str = "bags"
    positive_label: Any = _DEFAULT_POSITIVE_LABEL
    groups: np.ndarray | None = None
    feature_names: list[str] | None = None
    instance_ids: list[np.ndarray] | None = None
    source_rows: list[np.ndarray] | None = None
    notes: list[str] = field(default_factory=list)
    benchmark: bool = False
    coords: list[np.ndarray] | None = None
    split: np.ndarray | None = None
    impute: str | None = None
    bag_columns: dict[str, np.ndarray] = field(default_factory=dict)
    instance_columns: dict[str, list[np.ndarray]] = field(default_factory=dict)
    coordinate_files: dict[str, Path] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)
    outcome: str | None = None
    label_names: list[str] | None = None
    group_duplicates: bool = True
    literal_labels: bool = False
    dropped_features: dict[int, str] = field(default_factory=dict)
    merged_groups: dict[Any, Any] = field(default_factory=dict)
    detect_groups: bool = True

    _instance_fields: ClassVar[tuple[str, ...]] = ("instance_labels", "instance_ids", "source_rows", "coords")
    _bag_fields: ClassVar[tuple[str, ...]] = ("bags", "labels", "bag_ids", "groups", "split", "bag_columns")

    def __post_init__(self) -> None:
        try:
            self._convert_fields()
            if self.outcome is not None or getattr(self.labels, "shape", ())[1:] not in ((), (1,)):
                self._convert_outcome()
            elif self.labels is not None:
                self._convert_classes()
        except DataError as error:
            raise DataError(f"{self.name}: {error}") from None

    def _convert_fields(self) -> None:
        self.bags, self.feature_names = convert_bags(self.bags, self.feature_names)
        sizes = get_bag_sizes(self.bags)
        self.bag_ids = convert_vector(self.bag_ids, "bag_ids", len(sizes))
        if self.groups is not None:
            self.groups = convert_vector(self.groups, "groups", len(sizes))
        for name in self._instance_fields:
            if getattr(self, name) is not None:
                setattr(self, name, convert_instance_arrays(getattr(self, name), name, sizes, name == "coords"))
        if self.instance_labels and not np.isin(np.concatenate(self.instance_labels), (-1, 0, 1)).all():
            raise DataError("instance_labels must be 0, 1, or -1 for an unlabelled instance.")
        self.bag_columns = {
            name: convert_vector(values, f"bag_columns[{name!r}]", len(sizes), allow_missing=True)
            for name, values in self.bag_columns.items()
        }
        self.instance_columns = {
            name: convert_instance_arrays(arrays, f"instance_columns[{name!r}]", sizes)
            for name, arrays in self.instance_columns.items()
        }
        if self.split is not None:
            self.split = np.array(np.asarray(self.split).tolist())
            has_folds = self.split.ndim == 1 and self.split.dtype.kind in "iu"
            has_parts = self.split.ndim in (1, 2) and set(self.split.flat) <= {*PARTS, UNLISTED}
            if not (has_folds or has_parts) or len(self.split) != len(sizes):
                raise DataError(
                    f"split must hold one value per bag: {', '.join(PARTS)}; or a fold number. "
                    "For several splits, pass one column of part names per split."
                )
        if self.impute not in (None, *IMPUTATIONS):
            raise DataError(f"impute must be mean or median, not {self.impute!r}.")

    def _convert_classes(self) -> None:
        self.labels = convert_vector(self.labels, "labels", len(self.bags))
        classes = np.unique(self.labels).tolist()
        are_strings = all(isinstance(label, str | bytes) for label in classes)
        if not self.literal_labels and (problem := _describe_invalid_classes(classes)):
            raise DataError(f"labels contains {problem}, or pass literal_labels=True if they are classes.")
        if are_strings and self.positive_label == 1:
            self.positive_label = _DEFAULT_POSITIVE_LABEL
        if not isinstance(self.positive_label, _DefaultLabel):
            return
        if len(classes) > 2:
            self.positive_label = None
        elif are_strings and (inferred := infer_positive_label(classes)) is not None:
            self.positive_label = inferred

    def _convert_outcome(self) -> None:
        if self.outcome not in OUTCOME_CHECKS:
            raise DataError(
                f"for labels that are not classes, outcome must be one of {', '.join(OUTCOME_CHECKS)}; "
                f"got {self.outcome!r}."
            )
        self.positive_label = None
        if self.labels is None:
            return
        self.labels = OUTCOME_CHECKS[self.outcome](self.labels, len(self.bags))
        if self.outcome == "multilabel":
            count = self.labels.shape[1]
            names = range(1, count + 1) if self.label_names is None else self.label_names
            self.label_names = list(map(str, names))
            if not len(set(self.label_names)) == len(self.label_names) == count:
                raise DataError(f"label_names needs {count} different names; got {self.label_names}.")

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, {len(self.bags)} bags, {get_bag_sizes(self.bags).sum()} instances)"

    def take(self, indices: Any) -> Self:
        """Select bags by index or mask, with their labels and metadata. No instance is copied."""
        selected = np.arange(len(self.bags))[indices]

        def select_bags(values: Any) -> Any:
            if isinstance(values, dict):
                return {name: select_bags(column) for name, column in values.items()}
            if isinstance(values, list | tuple):
                return [values[index] for index in selected]
            return None if values is None else values[selected]

        subset = copy(self)
        for name in (*self._bag_fields, *self._instance_fields, "instance_columns"):
            setattr(subset, name, select_bags(getattr(self, name)))
        if isinstance(subset.bags, list):
            subset.bags = NamedBags(subset.bags, self.feature_names)
        return subset

    @property
    def y(self) -> np.ndarray:
        """The training target: 1 for a positive bag and 0 otherwise, or each bag's index in `classes`.

        With an `outcome`, it equals `labels`.
        """
        labels = self._get_labels()
        if self.outcome is not None:
            return labels
        if self.multiclass:
            return np.unique(labels, return_inverse=True)[1].astype(np.int64)
        is_positive = labels == self.positive_label
        if isinstance(self.positive_label, _DefaultLabel) and not is_positive.any() and (labels != labels[:1]).any():
            classes = np.unique(labels).tolist()
            raise DataError(
                f"{self.name} has the labels {classes}. Specify which one marks the bags that contain witnesses: "
                f"Dataset(..., positive_label={classes[-1]!r})."
            )
        return is_positive.astype(np.int64)

    @property
    def multiclass(self) -> bool:
        """Whether there are more than two labels and no positive label."""
        has_classes = self.labels is not None and self.outcome is None
        return has_classes and self.positive_label is None and len(np.unique(self._get_labels())) > 2

    @property
    def classes(self) -> list[Any]:
        """The label of each code in `y`: negative and positive, or all labels sorted if there is no positive label.

        Several negative labels are named `not <positive>`. With an `outcome`, this is `label_names`, or empty.
        """
        if self.outcome is not None:
            return list(self.label_names or ())
        labels = np.unique(self._get_labels()).tolist()
        if self.positive_label is None:
            return labels
        positive = 1 if isinstance(self.positive_label, _DefaultLabel) else self.positive_label
        negatives = [label for label in labels if label != positive]
        return [negatives[0] if len(negatives) == 1 else f"not {positive}", positive]

    def _get_labels(self) -> np.ndarray:
        if self.labels is None:
            raise DataError(f"{self.name} has no bag labels. Name their column with dataset.label_column.")
        return self.labels

    def checksum(self) -> str:
        """Compute the SHA-256 of all data that a result depends on."""
        digest = hashlib.sha256()
        for part in self._iterate_feature_bytes():
            digest.update(part)
        instance_labels = None if self.instance_labels is None else np.concatenate(self.instance_labels)
        for column in (self.labels, self.positive_label, self.bag_ids, self.groups, instance_labels):
            digest.update(repr(np.asarray(column).tolist()).encode())
        if self.split is not None:
            digest.update(f"split {self.split.tolist()}".encode())
        if self.outcome is not None:
            digest.update(f"outcome {self.outcome} {self.label_names}".encode())
        if self.impute is not None:
            digest.update(f"impute {self.impute}".encode())
        for coords in self.coords or ():
            digest.update(np.ascontiguousarray(coords, dtype="<f8").data)
        return digest.hexdigest()

    def _iterate_feature_bytes(self) -> Iterator[bytes | memoryview]:
        """Streamed bags contribute their cached digests. Stored benchmark results depend on hashing the values."""
        if are_streamed(self.bags) and not self.benchmark:
            yield from (digest.ordered.encode() for digest in compute_digests(self.bags))
            return
        for bag in self.bags:
            yield repr(bag.shape).encode()
            for part in (bag.data, bag.indices, bag.indptr) if sparse.issparse(bag) else (bag,):
                yield np.ascontiguousarray(part, dtype="<f8").data
