"""Read a file, a directory or a DataFrame as a `Dataset`. docs/files.md describes the formats."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mil.data.dataset import Dataset
from mil.data.options import Column, ReadOptions
from mil.data.pipeline import read_dataset
from mil.data.source import Source
from mil.exceptions import DataError

type TableOrPath = str | Path | pd.DataFrame


def read(
    path: str | Path | Any,
    *,
    format: str | None = None,
    bag_column: Column | None = None,
    label_column: Sequence[Column] | Column | None = None,
    instance_label_column: Column | None = None,
    instance_id_column: Column | None = None,
    group_column: Column | None = None,
    positive_label: Any = None,
    ignore_columns: Sequence[Column] | Column | None = (),
    sheet: str | int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    require_labels: bool = True,
    feature_names: Sequence[str] | None = None,
    n_features: int | None = None,
    keep_columns: Sequence[Column] | Column | None = (),
    split_column: Sequence[Column] | Column | None = None,
    coordinate_columns: Sequence[Column] | None = None,
    impute: str | None = None,
    labels: Sequence[TableOrPath] | TableOrPath | None = None,
    labels_bag_column: Column | None = None,
    labels_sheet: str | int | None = None,
    skip_unlabelled: bool | None = None,
    label_threshold: float | None = None,
    variable: Sequence[str] | str | None = None,
    label_variable: Sequence[str] | str | None = None,
    transpose: bool | None = None,
    one_bag: bool | None = None,
    progress: Callable[[int, int], None] | None = None,
    keep_labels: Any = None,
    group_pattern: str | None = None,
    split_file: Sequence[TableOrPath] | TableOrPath | None = None,
    skip_unreadable: bool | None = None,
    memory_gb: float | None = None,
    on_open: Callable[[Dataset], None] | None = None,
    outcome: str | None = None,
    time_column: Column | None = None,
    event_column: Column | None = None,
    censored_column: Column | None = None,
    group_duplicates: bool | None = None,
    keep_padding: bool = False,
) -> Dataset:
    """Read bags from a file, a directory or AnnData. Options left at None are inferred; see `Dataset.notes`.

    A column is a name or a 1-based number. An option that does not apply to the input is an error.

    Parameters
    ----------
    path : str, Path or AnnData
        A file or Zarr store; a directory or glob with one file per bag; or an AnnData object.
    bag_column, label_column, instance_label_column, instance_id_column : str or int, optional
        The column of each role. In a directory, files with the same `bag_column` value are merged into one bag.
        Without a label column, a bag is positive if any of its instances is.
    outcome : {"continuous", "multilabel", "survival"}, optional
        The target type. Only "continuous" must be named: a list as `label_column` implies "multilabel".
    time_column, event_column, censored_column : str or int, optional
        A survival target: the time, and either the column in which 1 is an event or that in which 1 is censored.
    group_column : str, int or False, optional
        Bags with the same value share a fold. False disables groups and their detection.
    group_pattern : str, optional
        A regular expression that extracts the group from a bag id: its first capture group, or else the whole match.
    group_duplicates : bool, optional
        Whether bags with identical instances share a fold. By default True, unless `group_column` is False.
    split_column : str, int or list, optional
        Each bag's part (train, validation or test) or fold number. A list gives several splits, or one-hot folds.
    split_file : str, Path, pandas.DataFrame or list, optional
        A table that lists the bags of each part. A glob or a list gives several splits.
    coordinate_columns : list of two str or int, optional
        The instances' x and y, which are then not features.
    ignore_columns, keep_columns : list of str or int, default=()
        Columns to exclude from the features; and columns to use as features regardless of name and contents.
    positive_label, keep_labels : str, int, bool or list, optional
        The labels of the bags that contain witnesses, without which three or more labels are separate classes; and
        the only labels to read, which are classes even if they denote a missing value, such as "Pending".
    label_threshold : float, optional
        Binarize a numeric label. Values at or above it are positive, unless `positive_label="below"`.
    impute : {"mean", "median"}, optional
        Read missing features as NaN, to be imputed from the training bags. By default they are an error.
    labels : str, Path, pandas.DataFrame or list, optional
        Tables with one row per bag or group, joined on the id. They supply the label, group and split columns.
    labels_bag_column, labels_sheet : str or int, optional
        The label table's id column; and its sheet, if the data file is a workbook too.
    skip_unlabelled, skip_unreadable : bool, optional
        Whether to exclude bags without a label (by default with a warning, if `require_labels`); and whether to
        exclude the invalid files of a directory, which `Dataset.unreadable` then lists.
    format, sheet, separator, decimal, encoding, header : optional
        The table format, such as `"csv"`, a sheet name or number, `"tab"`, `"comma"`, `"cp1252"` and False.
    variable, label_variable : str or list of str, optional
        The array, MATLAB variable or AnnData entry of the features, and that of the labels. Two cell arrays are a
        training and a test part.
    transpose, one_bag : bool, optional
        Whether the instances are the columns of the arrays; and whether a table without a bag column is one bag.
    keep_padding : bool, default=False
        Whether to keep the trailing rows of zeros in bags that all have the same size.
    require_labels : bool, default=True
        If False, labels may be absent, of one class, or without a known positive label.
    feature_names, n_features : optional
        The names or the number of the features that a model expects. These columns get no other role.
    memory_gb : float, optional
        The memory limit for reading. By default, the available memory.
    progress, on_open : callable, optional
        Called with the opened and the total file count of a directory; and with the `Dataset` before its features
        are validated, which for bags on disk is the first pass over them.

    Returns
    -------
    Dataset
        The bags in order of first appearance, or for a directory in order of their ids.

    Raises
    ------
    DataError
        If the input is missing, corrupt, ambiguous or too large.

    Warns
    -----
    DataWarning
        If an inference could change the result. Every warning is also in `Dataset.notes`.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> import pandas as pd
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     np.save(f"{directory}/a.npy", np.float32([[3.5, 1.0], [0.2, 0.7]]))
    ...     np.save(f"{directory}/b.npy", np.float32([[0.4, 0.9]]))
    ...     data = read(directory, labels=pd.DataFrame({"slide": ["b", "a"], "label": ["normal", "tumor"]}))
    >>> data.bag_ids.tolist(), data.y.tolist(), data.bags[0].dtype.name
    (['a', 'b'], [1, 0], 'float32')
    """
    options = ReadOptions.from_keywords(locals())
    if hasattr(path, "obs"):
        if format is not None:
            raise DataError("dataset.format applies to files, not to an AnnData object. Remove it.")
        return read_dataset(path, Source("anndata", unit="row", options=options))
    if isinstance(path, pd.DataFrame):
        raise DataError("read takes a path. Convert a DataFrame with mil.data.from_frame.")
    path = Path(path).expanduser()
    return read_dataset(path, Source(str(path), options=options))


def from_frame(
    frame: pd.DataFrame,
    *,
    bag_column: Column | None = None,
    label_column: Sequence[Column] | Column | None = None,
    instance_label_column: Column | None = None,
    instance_id_column: Column | None = None,
    group_column: Column | None = None,
    positive_label: Any = None,
    ignore_columns: Sequence[Column] | Column | None = (),
    require_labels: bool = True,
    feature_names: Sequence[str] | None = None,
    n_features: int | None = None,
    name: str = "frame",
    keep_columns: Sequence[Column] | Column | None = (),
    split_column: Sequence[Column] | Column | None = None,
    coordinate_columns: Sequence[Column] | None = None,
    impute: str | None = None,
    labels: Sequence[TableOrPath] | TableOrPath | None = None,
    label_threshold: float | None = None,
    labels_bag_column: Column | None = None,
    skip_unlabelled: bool | None = None,
    keep_labels: Any = None,
    group_pattern: str | None = None,
    split_file: Sequence[TableOrPath] | TableOrPath | None = None,
    outcome: str | None = None,
    time_column: Column | None = None,
    event_column: Column | None = None,
    censored_column: Column | None = None,
    group_duplicates: bool | None = None,
    keep_padding: bool = False,
) -> Dataset:
    """Convert a DataFrame with one row per instance. Messages number its rows from 1.

    Parameters
    ----------
    frame : pandas.DataFrame
        A named index may hold ids or labels. A column of equal-length lists is expanded to features.
    bag_column, label_column, instance_label_column, instance_id_column, group_column : str or int, optional
        The column of each role, by name or 1-based number. By default, inferred from the column names.
    outcome, time_column, event_column, censored_column : optional
        A continuous, multilabel or survival target, as in `read`.
    split_column, split_file, group_pattern, coordinate_columns, ignore_columns, keep_columns, impute : optional
        As in `read`.
    labels, labels_bag_column, skip_unlabelled, positive_label, keep_labels, label_threshold : optional
        As in `read`.
    group_duplicates, keep_padding, require_labels, feature_names, n_features : optional
        As in `read`.
    name : str, default="frame"
        The data set's name.

    Returns
    -------
    Dataset
        The bags in order of first appearance.

    Raises
    ------
    DataError
        If a value is missing, or the column roles cannot be inferred.

    Examples
    --------
    >>> import pandas as pd
    >>> from_frame(pd.DataFrame({"bag": list("aabb"), "label": [1, 1, 0, 0], "size": [3.5, 0.2, 0.4, 0.9]}))
    Dataset('frame', 2 bags, 4 instances)
    """
    options = ReadOptions.from_keywords(locals())
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"from_frame takes a pandas DataFrame, not {type(frame).__name__}.")
    data = read_dataset(frame, Source(name, unit="row", options=options))
    # Labels are compared as text, so boolean labels must be restored.
    if data.labels is not None and set(data.labels.ravel().tolist()) == {"True", "False"}:
        data.labels = data.labels == "True"
        data.positive_label = data.positive_label == "True"
    return data
