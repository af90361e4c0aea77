"""The plot of a data set: class balance, bag sizes, and the first two principal components of the instances."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler, maxabs_scale
from sklearn.utils.extmath import randomized_svd

from mil.bags import Bags, to_dense
from mil.data import Dataset
from mil.report.rendering import style

# Larger data sets are sampled.
_MAX_POINTS = 2000
_MAX_FEATURES = 2000
_COLOURS = (style.POSITIVE, style.NEGATIVE, style.GREEN, style.ORANGE, style.PURPLE, style.SKY)


class _PlotClass(NamedTuple):
    name: str
    colour: str
    bag_mask: np.ndarray


def draw_overview(figure: Figure, data: Dataset, bags: Bags, varying_features: np.ndarray) -> None:
    classes = _list_classes(data)
    figure.set_size_inches(12, 3.8)
    figure.suptitle(style.escape_label(data.name))
    balance_axes, size_axes, instance_axes = figure.subplots(1, 3, width_ratios=(2, 3, 3))
    _draw_balance(balance_axes, classes)
    _draw_sizes(size_axes, classes, bags.sizes)
    _draw_instances(instance_axes, classes, bags, varying_features)


def _list_classes(data: Dataset) -> list[_PlotClass]:
    """Return the positive class, then the largest other classes, then the remainder as one class."""
    if data.labels is None:
        return [_PlotClass("no label", style.GREY, np.ones(len(data.bags), bool))]
    labels = pd.Series(data.labels).value_counts().index.tolist()
    if data.positive_label is not None:
        labels = [data.positive_label, *(label for label in labels if label != data.positive_label)]
    classes = [
        _PlotClass(style.escape_label(str(label)[:30]), colour, data.labels == label)
        for label, colour in zip(labels, _COLOURS, strict=False)
    ]
    classes.append(_PlotClass("other labels", style.GREY, ~np.any([entry.bag_mask for entry in classes], axis=0)))
    return [entry for entry in classes if entry.bag_mask.any()]


def _draw_balance(axes: Axes, classes: list[_PlotClass]) -> None:
    names, colours, masks = zip(*classes, strict=True)
    bars = axes.barh(range(len(names)), np.sum(masks, axis=1), color=colours, tick_label=names)
    axes.bar_label(bars, padding=3)
    axes.invert_yaxis()
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.set(title="Classes", xlabel="bags")


def _draw_sizes(axes: Axes, classes: list[_PlotClass], sizes: np.ndarray) -> None:
    bin_width = int(np.ptp(sizes)) // 30 + 1
    edges = np.arange(sizes.min(), sizes.max() + bin_width + 1, bin_width) - 0.5
    class_sizes = [sizes[entry.bag_mask] for entry in classes]
    axes.hist(class_sizes, edges.tolist(), color=[entry.colour for entry in classes], stacked=True, rwidth=0.9)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    axes.set(title="Bag sizes", xlabel="instances per bag", ylabel="bags, stacked")


def _draw_instances(axes: Axes, classes: list[_PlotClass], bags: Bags, varying_features: np.ndarray) -> None:
    rng = np.random.default_rng(0)
    rows = np.sort(rng.choice(bags.n_instances, min(bags.n_instances, _MAX_POINTS), replace=False))
    features = rng.permutation(varying_features)[:_MAX_FEATURES]
    bag_indices = np.searchsorted(bags.offsets, rows, side="right") - 1
    parts = [bags.instances(bag, rows[bag_indices == bag] - bags.offsets[bag]) for bag in np.unique(bag_indices)]
    points = _compute_principal_components(np.concatenate([to_dense(part[:, features]) for part in parts], dtype=float))

    colours = np.empty(len(bags), object)
    for entry in classes:
        colours[entry.bag_mask] = entry.colour
    order = rng.permutation(len(rows))  # Prevents one class from covering another.
    x, y = points[order].T
    axes.scatter(x, y, c=colours[bag_indices[order]].tolist(), s=9, alpha=0.7, linewidths=0)
    subject = "Instances" if len(rows) == bags.n_instances else f"{len(rows):,} sampled instances"
    axes.set_title(f"{subject}, by bag class")
    axes.set(xlabel="principal component 1 (standardised features)", ylabel="principal component 2")


def _compute_principal_components(X: np.ndarray) -> np.ndarray:
    """Project onto the first two components, with missing values replaced by the feature's mean."""
    points = np.zeros((len(X), 2))
    if X.size:
        X = SimpleImputer(keep_empty_features=True).fit_transform(X)
        X = StandardScaler().fit_transform(maxabs_scale(X))  # maxabs_scale prevents overflow in the variance.
        U, singular_values, _ = randomized_svd(X, min(2, *X.shape), random_state=0)
        points[:, : len(singular_values)] = U * singular_values
    return points
