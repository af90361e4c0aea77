"""The fitted examples in `illustrations.json`, and their figures: the paper's Figure 1, and the solvers' progress."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mil.report.metadata.datasets import get_dataset_label
from mil.report.rendering import style
from mil.report.rendering.elements import Section
from mil.theory import psi


class SolverTrace:
    """The progress of two solvers on one problem. `smo` and `alternation` have rows of (seconds, objective)."""

    def __init__(self, record: dict[str, Any]) -> None:
        self.dataset = str(record["dataset"])
        self.C = float(record["C"])
        self.optimum = float(record["optimum"])
        self.smo = _read_array(record, "smo", (len(record["smo"]), 2))
        self.alternation = _read_array(record, "alternation", (len(record["alternation"]), 2))


class Illustrations:
    """A synthetic sample with its fitted ratios, the same on a regular grid (row = y), and solver traces."""

    def __init__(self, path: Path) -> None:
        record = json.loads(path.read_text(encoding="utf-8"))
        if record["format_version"] != 1:
            raise ValueError(f"Expected format version 1; got {record['format_version']}.")
        sample, plane = record["sample"], record["grid"]
        point_count, axis_length = len(sample["points"]), len(plane["axis"])
        if axis_length < 2:
            raise ValueError("The grid axis must have at least two points.")
        self.command = str(record["command"])
        self.points = _read_array(sample, "points", (point_count, 2))
        self.in_positive_bag = _read_array(sample, "bag_label", (point_count,)) > 0
        self.is_positive = _read_array(sample, "instance_label", (point_count,)) > 0
        self.is_top = _read_array(sample, "is_top", (point_count,)) > 0
        self.ratio = _read_array(sample, "ratio", (point_count,))
        self.threshold = float(sample["threshold"])
        self.axis = _read_array(plane, "axis", (axis_length,))
        self.plane_truth = _read_array(plane, "truth", (axis_length, axis_length))
        self.plane_ratio = _read_array(plane, "ratio", (axis_length, axis_length))
        self.traces = list(map(SolverTrace, record.get("convergence", [])))


def _read_array(record: dict[str, Any], key: str, shape: tuple[int, ...]) -> np.ndarray:
    values = np.asarray(record[key], dtype=float)
    if values.shape != shape or not np.all(np.isfinite(values)):
        raise ValueError(f"{key!r} must be finite numbers of shape {shape}.")
    return values


def make_figure1_section(example: Illustrations | None) -> Section:
    """Make panel (a), which needs no results, and panels (b) and (c) if there is a fitted sample."""
    section = Section("figure1", "Figure 1: losses and estimated ratios", draw=partial(_draw_figure1, example=example))
    section.notes.append(
        "(a) The psi-transform, computed from its definition by mil.theory.psi. For L1 it equals that of the hinge "
        "loss on the negative side, and is unbounded on the positive side."
    )
    if example:
        section.notes.append(
            "(b) SVR-SVM's estimated ratio for each training instance, by its true label. (c) The same, with the "
            "labels that are available in training: negative bags, and each positive bag's top instance. "
            "The dashed line is the fitted instance threshold."
        )
        section.commands.append(example.command)
    return section


def _draw_figure1(figure: Figure, example: Illustrations | None) -> None:
    figure.set_size_inches(11 if example else 4.5, 3.6)
    panels = figure.subplots(1, 3 if example else 1, squeeze=False)[0]
    theta = np.linspace(-0.99, 0.99, 397)
    theta = np.where(np.abs(theta) < 1e-9, np.nan, theta)  # psi(0) = 0 cannot be shown on a log axis.
    for loss, label, colour, dashes in (
        ("l1", "L1 divergence", style.GREEN, "-"),
        ("kl", "KL divergence", style.ORANGE, "-"),
        ("hinge", "Hinge loss", style.BLACK, "--"),
    ):
        panels[0].semilogy(theta, psi(loss, np.nan_to_num(theta)), color=colour, linestyle=dashes, label=label)
    panels[0].set(title="(a) The \N{GREEK SMALL LETTER PSI}-transform", xlabel=r"$\theta$", ylabel=r"$\psi(\theta)$")
    panels[0].minorticks_off()
    panels[0].legend(loc="lower right")
    if example is None:
        return
    true_groups = [
        ("Negative", ~example.is_positive, style.NEGATIVE, "o"),
        ("Positive", example.is_positive, style.POSITIVE, "^"),
    ]
    training_groups = [
        ("Negative", ~example.in_positive_bag, style.NEGATIVE, "o"),
        ("Undecided", example.in_positive_bag & ~example.is_top, style.GREY, "x"),
        ("Top of bag", example.is_top, style.POSITIVE, "^"),
    ]
    _draw_ratios(panels[1], example, "(b) With true instance labels", true_groups)
    _draw_ratios(panels[2], example, "(c) With bag labels only", training_groups)


def _draw_ratios(
    axes: Axes, example: Illustrations, title: str, groups: list[tuple[str, np.ndarray, str, str]]
) -> None:
    for label, mask, colour, marker in groups:
        axes.plot(np.flatnonzero(mask), example.ratio[mask], marker, color=colour, label=label)
    if np.isfinite(example.threshold):
        axes.axhline(example.threshold, color=style.BLACK, linestyle="--", linewidth=0.8)
    low, high = axes.get_ylim()
    axes.set_ylim(low, high + 0.12 * (high - low))
    axes.set(title=title, xlabel="Instance", ylabel="Estimated likelihood ratio")
    axes.legend(loc="upper center", ncols=3, handletextpad=0, columnspacing=0.5, borderaxespad=0)


def make_solver_section(example: Illustrations | None) -> Section | None:
    if example is None or not example.traces:
        return None
    note = "Both solvers minimise the same objective. Times are those of the machine that stored the results."
    section = Section("solver", "The exact solver against the alternation", notes=[note], commands=[example.command])
    section.draw = partial(_draw_traces, traces=example.traces)
    return section


def _draw_traces(figure: Figure, traces: list[SolverTrace]) -> None:
    for axes, trace in zip(style.add_panels(figure, len(traces), 3.5), traces, strict=True):
        for points, label, method in (
            (trace.smo, "Exact solver (SMO)", "svrsvm"),
            (trace.alternation, "The paper's alternation", "svrsvm_early"),
        ):
            axes.plot(*points.T, color=style.get_method_style(method)["color"], label=label, marker="o", markevery=[-1])
        axes.axhline(trace.optimum, color=style.BLACK, linestyle=":", linewidth=0.8, label="Optimum")
        axes.set_xscale("log", nonpositive="mask")
        axes.set_xticks([], minor=True)
        if trace.optimum > 0:
            axes.set_yscale("log")
        title = f"{get_dataset_label(trace.dataset)}, C = {trace.C:g}"
        style.set_labels(axes, title=title, xlabel="Seconds", ylabel="Primal objective")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
