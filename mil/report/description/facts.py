"""Summary statistics of a data set, as text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from mil.bags import Bags, as_bags
from mil.data.dataset import PARTS, UNLISTED, Dataset
from mil.evaluation.diagnostics.shortcut_search import find_dataset_shortcuts
from mil.evaluation.diagnostics.shortcuts import Shortcut, warn_about_shortcuts
from mil.evaluation.targets import Target
from mil.exceptions import InputError
from mil.report.description.feature_scan import FeatureScan
from mil.report.description.plot import draw_overview
from mil.report.rendering import style
from mil.report.rendering.writer import write_outputs
from mil.utils.output_files import check_replaceable

_MAX_LIST_LENGTH = 12
_PLOT_SUFFIXES = (".png", ".pdf", ".svg")


@dataclass(frozen=True, repr=False)
class Description:
    """The result of `describe`. It prints as the output of `task=describe`.

    Attributes
    ----------
    headline : str
        The name, and the numbers of bags, instances and features.
    facts : dict of str
        Text for keys such as `bag sizes` and `duplicate instances`.
    shortcuts : list of Shortcut
        The bag size and the unused columns, where they predict the label well.
    """

    headline: str
    facts: dict[str, str]
    shortcuts: list[Shortcut]

    def format_facts(self) -> list[str]:
        width = max(map(len, self.facts))
        return [f"  {name:<{width}}  {text}" for name, text in self.facts.items()]

    def __repr__(self) -> str:
        return "\n".join([self.headline, *self.format_facts()])


def describe(data: Dataset, plot: str | Path | None = None, *, overwrite: bool = False) -> Description:
    """Summarise a data set, and check it for duplicate values and for shortcuts to its labels.

    Bags on disk are read block by block.

    Parameters
    ----------
    data : mil.data.Dataset
        Labels are optional.
    plot : str or Path, optional
        A `.png`, `.pdf` or `.svg` file for a plot of the classes, the bag sizes and the instances.
    overwrite : bool, default=False
        Whether `plot` may replace a file that milbench did not write, or that was modified since.

    Returns
    -------
    Description
        Its attributes are `headline`, `facts` and `shortcuts`.

    Warns
    -----
    mil.ShortcutWarning
        If the bag size or an unused column predicts the label well.

    Examples
    --------
    >>> import mil
    >>> mil.describe(mil.data.load("musk1")).facts["bag sizes"]
    '2 to 40; median 4, mean 5.2'
    """
    plot_path = None if plot is None else Path(plot).expanduser()
    if plot_path:
        if plot_path.suffix.lower() not in _PLOT_SUFFIXES:
            raise InputError(f"The plot's file must end in {', '.join(_PLOT_SUFFIXES)}; got {plot_path}.")
        check_replaceable([plot_path], overwrite)
    bags = as_bags(data.bags, allow_nan=data.impute is not None)
    target_facts: dict[str, str] = {}
    if data.labels is not None:
        data, target_facts = Target.from_dataset(replace(data, split=None)).describe_dataset(data)
    scan = FeatureScan(bags)
    names = data.feature_names or [f"feature {index + 1}" for index in range(bags.n_features)]
    sizes = bags.sizes
    facts = {
        "bag sizes": f"{sizes.min():,} to {sizes.max():,}; median {np.median(sizes):g}, mean {sizes.mean():.1f}",
        **(target_facts or {"classes": _describe_classes(data)}),
        "witnesses": _describe_witnesses(data),
        "constant features": _format_with_count([names[index] for index in np.flatnonzero(~scan.is_varying)]),
        "duplicate features": _describe_duplicate_features(scan, names),
        "duplicate instances": _describe_duplicate_instances(scan, data, bags),
        "groups": _describe_groups(data),
        "missing values": _describe_missing_values(scan, names),
        "split": _describe_split(data),
        "coordinates": _describe_coordinates(data),
    }
    shortcuts = find_dataset_shortcuts(data)
    warn_about_shortcuts(shortcuts)
    if plot_path:
        draw = partial(draw_overview, data=data, bags=bags, varying_features=np.flatnonzero(scan.is_varying))
        [image] = style.render_images(draw, [plot_path.suffix[1:].lower()]).values()
        write_outputs({plot_path: image}, overwrite)
    headline = f"{data.name}: {len(bags):,} bags, {bags.n_instances:,} instances, {bags.n_features:,} features"
    return Description(headline, {name: text for name, text in facts.items() if text is not None}, shortcuts)


def _describe_classes(data: Dataset) -> str:
    if data.labels is None:
        return "no labels"
    entries = []
    for label, count in pd.Series(data.labels).value_counts().items():
        name = f"{label} (positive)" if label == data.positive_label else label
        entries.append(f"{name}: {count:,} ({100 * count / len(data.labels):.1f} %)")
    return _format_list(entries, "; ")


def _describe_witnesses(data: Dataset) -> str | None:
    if data.labels is None or data.instance_labels is None:
        return None
    uses_all_bags = data.positive_label is None
    parts = [labels for labels, y in zip(data.instance_labels, data.y, strict=True) if uses_all_bags or y == 1]
    labels = np.concatenate(parts or [np.empty(0)])
    is_labelled = labels >= 0
    if not is_labelled.any():
        return None
    subject = "instances" if is_labelled.all() else "labelled instances"
    return f"{100 * labels[is_labelled].mean():.1f} % of the {subject}{'' if uses_all_bags else ' in positive bags'}"


def _describe_duplicate_features(scan: FeatureScan, names: Sequence[str]) -> str:
    pairs = enumerate(scan.first_equal_feature.tolist())
    equations = [f"{names[i]} = {names[first]}" for i, first in pairs if i != first and scan.is_varying[i]]
    return _format_with_count(equations)


def _describe_duplicate_instances(scan: FeatureScan, data: Dataset, bags: Bags) -> str:
    duplicates = np.flatnonzero(scan.first_equal_instance != np.arange(bags.n_instances))
    if not len(duplicates):
        return "none"
    rows = [duplicates, scan.first_equal_instance[duplicates]]
    duplicate_bags, original_bags = np.searchsorted(bags.offsets, rows, side="right") - 1
    text = f"{len(duplicates):,}; of those, {(duplicate_bags != original_bags).sum():,} first seen in another bag"
    if data.labels is not None:
        codes = pd.factorize(data.labels)[0]
        text += f", {(codes[duplicate_bags] != codes[original_bags]).sum():,} under another label"
    return text


def _describe_groups(data: Dataset) -> str:
    if data.groups is None:
        return "none"
    sizes = pd.Series(data.groups).value_counts()
    size_range = f"{sizes.min():,} to {sizes.max():,}" if sizes.nunique() > 1 else f"{sizes.max():,}"
    text = f"{len(sizes):,}, of {size_range} bag{'s' * int(sizes.max() > 1)}"
    if data.labels is None:
        return text
    label_counts = pd.Series(data.labels).groupby(data.groups).nunique()
    if mixed_groups := [str(group) for group in label_counts.index[label_counts > 1]]:
        text += f"; {len(mixed_groups):,} with more than one label ({_format_list(mixed_groups)})"
    return text


def _describe_missing_values(scan: FeatureScan, names: Sequence[str]) -> str | None:
    counts = scan.missing_counts
    if not counts.any():
        return None
    indices = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return f"{counts.sum():,}: " + _format_list([f"{counts[index]:,} in {names[index]}" for index in indices])


def _describe_split(data: Dataset) -> str | None:
    if data.split is None:
        return None
    splits = data.split.reshape(len(data.split), -1).T
    present_parts = set(splits[0].tolist())
    names = {part: part for part in PARTS} | {UNLISTED: "left out"}
    names |= {number: f"fold {number}" for number in sorted(present_parts - set(names))}
    entries = []
    for part in (part for part in names if part in present_parts):
        mask = splits[0] == part
        text = f"{names[part]}: {mask.sum():,}"
        if data.labels is not None:
            counts = pd.Series(data.labels[mask]).value_counts().sort_index()
            text += f" ({_format_list([f'{count:,} of {label}' for label, count in counts.items()])})"
        entries.append(text)
    prefix = f"{len(splits)} splits, of which the first has " if len(splits) > 1 else ""
    return prefix + _format_list(entries, "; ")


def _describe_coordinates(data: Dataset) -> str | None:
    if data.coords is None:
        return None
    left, top = np.min([coords.min(axis=0) for coords in data.coords], axis=0)
    right, bottom = np.max([coords.max(axis=0) for coords in data.coords], axis=0)
    return f"x from {left:g} to {right:g}, y from {top:g} to {bottom:g}"


def _format_with_count(items: Sequence[str]) -> str:
    return f"{len(items):,}: {_format_list(items)}" if items else "none"


def _format_list(items: Sequence[str], separator: str = ", ") -> str:
    remainder = len(items) - _MAX_LIST_LENGTH
    return separator.join(items[:_MAX_LIST_LENGTH]) + (f" and {remainder:,} more" if remainder > 0 else "")
