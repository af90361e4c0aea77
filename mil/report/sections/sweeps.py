"""Results against a numeric setting, such as a parameter or the training size, for runs that differ only in it."""

import json
import re
from collections import defaultdict
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from mil.data import catalogue
from mil.evaluation.metrics.definitions import METRICS, select_table_metrics
from mil.report.metadata.datasets import get_entry_name, get_suite
from mil.report.rendering import style
from mil.report.rendering.elements import Section
from mil.report.results.matrix import RunMatrix, Series, make_natural_sort_key
from mil.report.results.options import ReportOptions
from mil.report.results.reported_run import ReportedRun
from mil.report.statistics.significance import compute_half_interval
from mil.report.tables.quantities import get_quantity, make_metric_record

_NOMINAL_SETTINGS = ("seed", "dataset.seed", "dataset.draw", "cv.repeats")
type SweepCurve = dict[float, ReportedRun]
type SweepPanels = dict[str, dict[Series, SweepCurve]]


def make_sweep_sections(runs: list[ReportedRun], options: ReportOptions) -> list[Section]:
    curves: dict[tuple[str, str], dict[str, SweepCurve]] = defaultdict(lambda: defaultdict(dict))
    for run in sorted(runs, key=lambda run: run.repeats):  # At one point, the run with most repeats is kept.
        for key in filter(partial(_is_sweepable, run), run.settings):
            fixed_settings = {name: value for name, value in run.settings.items() if name not in (key, "cv.repeats")}
            # A data set option changes the checksum, and the member option also changes the name.
            dataset = get_entry_name(run.dataset) if key == _get_member_option(run) else run.dataset
            checksum = "" if key.startswith("dataset.") else run.data_checksum
            curve_id = json.dumps([run.method, run.selection, fixed_settings, checksum], sort_keys=True)
            curves[key, dataset][curve_id][run.settings[key]] = run
    sweeps: dict[str, SweepPanels] = defaultdict(dict)
    order = sorted(curves, key=lambda k: (k[0], options.get_dataset_position(k[1]), make_natural_sort_key(k[1])))
    for key, dataset in order:
        if panel := [dict(sorted(curve.items())) for curve in curves[key, dataset].values() if len(curve) > 1]:
            sweeps[key][dataset] = _assign_series(panel, key, options)
    return [_make_section(key, panels, options) for key, panels in sweeps.items()]


def _get_catalogue_entry(run: ReportedRun) -> dict[str, object]:
    name = run.settings.get("dataset.name")
    return catalogue.get_entry(name) if name in catalogue.names() else {}


def _get_member_option(run: ReportedRun) -> str:
    return f"dataset.{_get_catalogue_entry(run).get('option')}"


def _is_sweepable(run: ReportedRun, key: str) -> bool:
    """Return whether a setting is a quantity. Seeds, column numbers and member numbers are nominal."""
    value = run.settings[key]
    if isinstance(value, bool) or not isinstance(value, int | float) or key in _NOMINAL_SETTINGS:
        return False
    entry = _get_catalogue_entry(run)
    if key.startswith("dataset.") and (not entry or (key == _get_member_option(run) and "members" in entry)):
        return False
    return bool(np.isfinite(value)) and not key.endswith("random_state")


def _assign_series(curves: list[SweepCurve], key: str, options: ReportOptions) -> dict[Series, SweepCurve]:
    """Label curves like table rows, by arranging one proxy run per curve in a matrix."""
    first_runs = [next(iter(curve.values())) for curve in curves]
    constants = {key: 0, "cv.repeats": 0}
    proxies = [run.copy_with(dataset="", reference="", settings=run.settings | constants) for run in first_runs]
    matrix = RunMatrix(proxies, options=options)
    curve_by_proxy = dict(zip(proxies, curves, strict=True))
    return {series: curve_by_proxy[matrix.runs["", series]] for series in matrix.series}


def _make_section(key: str, panels: SweepPanels, options: ReportOptions) -> Section:
    section = Section("sweep_" + re.sub(r"\W", "_", key), f"Results against {key}")
    entries = [
        (series, run) for curves in panels.values() for series, curve in curves.items() for run in curve.values()
    ]
    section.runs = [run for _, run in entries]
    metrics = select_table_metrics(run.mean for run in section.runs)
    # The value is text, because the CSV writer rounds floats.
    section.records = [
        {"dataset": run.dataset, "method": run.method, "selection": run.selection, "setting": key}
        | {"value": repr(run.settings[key]), "repeats": run.repeats}
        | make_metric_record(run, metrics)
        | {"settings": series.variant}
        for series, run in entries
    ]
    section.notes.append("Bands are 95 % intervals of the mean over the repeats; a run with one repeat has none.")
    if key.startswith("method."):
        section.notes.append("These are test results, so the best point of a curve is optimistic.")
    section.draw = partial(_draw_sweep, key=key, panels=panels, options=options)
    return section


def _draw_sweep(figure: Figure, key: str, panels: SweepPanels, options: ReportOptions) -> None:
    all_series = list(dict.fromkeys(series for curves in panels.values() for series in curves))
    handles = {}
    for axes, (dataset, curves) in zip(style.add_panels(figure, len(panels), 3.3), panels.items(), strict=True):
        runs = [run for curve in curves.values() for run in curve.values()]
        preferences = (options.scoring, catalogue.get_suites()[get_suite(runs[0].dataset)].metric)
        metric = next((m for m in preferences if m and all(m in run.mean for run in runs)), runs[0].main_metric)
        quantity = get_quantity(metric)
        limits = quantity.scale * METRICS[metric].low, quantity.scale * METRICS[metric].high
        for series, curve in curves.items():
            y = quantity.scale * np.array([run.mean[metric] for run in curve.values()])
            half_widths = [compute_half_interval(run.std.get(metric, 0), run.repeats) for run in curve.values()]
            line_style = style.get_line_style(series, all_series)
            handles[line_style["label"]] = style.plot_with_band(
                axes, list(curve), y, quantity.scale * np.array(half_widths), limits, **line_style
            )
        values = [value for curve in curves.values() for value in curve]
        if 0 < 20 * min(values) < max(values):
            axes.set_xscale("log")
        style.set_labels(axes, title=options.get_dataset_label(dataset), xlabel=key, ylabel=quantity.header)
    style.add_legend_below(figure, handles)
