"""Terminal output of diagnostics and shortcuts."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
from rich import box
from rich.table import Column, Table

from mil.cli.terminal import out, print_table, warn
from mil.evaluation.diagnostics.schema import Curve, Diagnostics, DiagnosticTable
from mil.evaluation.diagnostics.shortcuts import Shortcut, format_shortcut_message
from mil.exceptions import ShortcutWarning

# The size of a text plot in characters. Two fit side by side in a narrow terminal.
_PLOT_HEIGHT = 5
_PLOT_WIDTH = 25


def print_diagnostics(diagnostics: Diagnostics, title: str) -> Callable[[], bytes] | None:
    """Print the diagnostics. If they have plots, return a function that renders those as PNG under `title`."""
    for table in diagnostics.list_tables():
        _print_diagnostic_table(table)
    out.print("; ".join(f"{label} {cell}" for label, cell in diagnostics.format_overall().items()))
    out.print("\n".join(diagnostics.list_notes()))
    if diagnostics.classes:
        out.print()
        _print_diagnostic_table(diagnostics.build_confusion_table())
    curves = [
        (entry.roc, entry.precision_recall) for entry in diagnostics.by_class if entry.roc and entry.precision_recall
    ]
    if curves and len(diagnostics.classes) == 2:
        _print_curves(*curves[0])
    return partial(render_plots, diagnostics, title) if curves or diagnostics.plots else None


def render_plots(diagnostics: Diagnostics, title: str) -> bytes:
    from mil.report.rendering import plots, style  # imports matplotlib

    return style.render_png(partial(plots.draw_diagnostics, runs=[(title, diagnostics, None)]))


@contextmanager
def suppress_shortcut_warnings() -> Iterator[None]:
    """For tasks that call `print_shortcuts` after their results, where the warning is more visible."""
    with warnings.catch_warnings(action="ignore", category=ShortcutWarning):
        yield


def print_shortcuts(shortcuts: Sequence[Shortcut]) -> None:
    if shortcuts:
        warn(format_shortcut_message(shortcuts))


def _print_diagnostic_table(table: DiagnosticTable) -> None:
    out.print(table.caption)
    first, *others = table.header
    rich_table = Table(first, *(Column(name, justify="right") for name in others), box=box.SIMPLE_HEAD)
    for row in table.format_rows():
        rich_table.add_row(*row)
    print_table(rich_table)


def _print_curves(roc: Curve, precision_recall: Curve) -> None:
    centers = (np.arange(_PLOT_WIDTH) + 0.5) / _PLOT_WIDTH
    recall, precision = map(np.array, precision_recall)
    left = _render_area(np.interp(centers, *roc))
    right = _render_area(precision[np.searchsorted(recall, centers)])
    y_ticks = "1".ljust(_PLOT_HEIGHT - 1) + "0"
    x_axis = "0".ljust(_PLOT_WIDTH - 1) + "1"
    out.print(f"    {'ROC curve':<{_PLOT_WIDTH}}      precision by recall")
    for tick, left_row, right_row in zip(y_ticks, left, right, strict=True):
        out.print(f"  {tick}|{left_row}    {tick}|{right_row}".rstrip())
    out.print(f"    {x_axis}      {x_axis}\n")


def _render_area(heights: np.ndarray) -> list[str]:
    """Render the area under a curve as text lines, from top to bottom."""
    blocks = " ▁▂▃▄▅▆▇█" if out.encoding.startswith("utf") else " .#"
    coverage = np.clip(_PLOT_HEIGHT * heights - np.arange(_PLOT_HEIGHT)[::-1, None], 0, 1)
    return ["".join(blocks[round(fraction * (len(blocks) - 1))] for fraction in row) for row in coverage]
