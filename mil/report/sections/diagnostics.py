"""The sections of each data set: notes from reading it, shortcuts, diagnostics and top witnesses."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import compress
from typing import Any

from mil.evaluation.diagnostics.schema import Diagnostics, Estimate
from mil.evaluation.diagnostics.shortcuts import format_shortcut_advice
from mil.report.rendering import style
from mil.report.rendering.elements import ReportTable, Section, find_group_starts, make_text_table
from mil.report.rendering.plots import draw_diagnostics
from mil.report.results.matrix import RunMatrix, Series
from mil.report.results.reported_run import ReportedRun
from mil.report.witnesses.out_of_fold import MAPS_PER_RUN, draw_top_maps

_Runs = dict[Series, ReportedRun]


def build_dataset_sections(matrix: RunMatrix) -> list[Section]:
    sections = []
    stems = set()
    for dataset in matrix.datasets:
        runs = {series: run for series in matrix.series if (run := matrix.runs.get((dataset, series)))}
        stem = re.sub(r"[^a-z0-9]+", "_", dataset.lower())[:40]
        while stem in stems:
            stem += "_"
        stems.add(stem)
        label = matrix.get_task_label(dataset)
        prefix = "findings" if any("outcome" in run.summary for run in runs.values()) else "diagnostics"
        sections += [
            _add_data_notes(Section(f"data_notes_{stem}", f"{label}: how the data was read"), runs),
            _add_shortcuts(Section(f"shortcuts_{stem}", f"{label}: possible shortcuts", is_alert=True), runs),
            _add_diagnostics(Section(f"{prefix}_{stem}", f"{label}: intervals and details"), runs),
            _add_witnesses(Section(f"top_witnesses_{stem}", f"{label}: top witnesses"), runs),
        ]
    return [section for section in sections if section.records]


def _add_data_notes(section: Section, runs: _Runs) -> Section:
    section.notes = _merge_notes({series: run.data_notes for series, run in runs.items()})
    for series, run in runs.items():
        section.records += [_get_run_key(series, run) | {"note": note} for note in run.data_notes]
    return section


def _add_shortcuts(section: Section, runs: _Runs) -> Section:
    rows = []
    for series, run in runs.items():
        for shortcut in run.shortcuts:
            method_auc = "none" if shortcut.method_auc is None else f"{shortcut.method_auc:.3f}"
            cells = [shortcut.source, shortcut.label, f"{shortcut.auc:.3f}", method_auc]
            rows.append([series.label, series.selection_label, *cells])
            section.records.append(_get_run_key(series, run) | shortcut._asdict())
            section.runs.append(run)
    header = ["Method", "Result", "Shortcut", "Class", "Its AUC", "The method's AUC"]
    caption = "Variables that predict the label nearly as well as a method, on the folds of its first repeat."
    section.tables.append(make_text_table(caption, header, rows, 4))
    section.notes.append(format_shortcut_advice([shortcut for run in runs.values() for shortcut in run.shortcuts]))
    return section


def _add_diagnostics(section: Section, runs: _Runs) -> Section:
    by_series = {series: run.diagnostics for series, run in runs.items() if run.diagnostics}
    section.tables = [_build_overall_table(by_series), *_merge_tables(by_series)]
    section.notes = _merge_notes({series: diagnostics.list_notes() for series, diagnostics in by_series.items()})
    captions = []
    for series, diagnostics in by_series.items():
        section.runs.append(runs[series])
        section.records += [_get_run_key(series, runs[series]) | record for record in _iterate_records(diagnostics)]
        captions += [plot.caption for plot in diagnostics.plots]
        if diagnostics.classes:
            confusion = diagnostics.build_confusion_table(f" of {series.label}")
            rows = confusion.format_rows()
            section.tables.append(make_text_table(confusion.caption, confusion.header, rows, 1, runs=[runs[series]]))
            captions.append("The curves pool the test bags of all folds and repeats. Dotted lines show chance.")
    section.page_notes = list(dict.fromkeys(captions))
    if captions:
        styles = {series: style.get_line_style(series, list(by_series)) for series in by_series}
        plotted = [(series.full_label, diagnostics, styles[series]) for series, diagnostics in by_series.items()]
        section.draw = partial(draw_diagnostics, runs=plotted)
    return section


def _build_overall_table(by_series: dict[Series, Diagnostics]) -> ReportTable:
    cells = {series: diagnostics.format_overall() for series, diagnostics in by_series.items()}
    labels = list(dict.fromkeys(label for row in cells.values() for label in row))
    rows = [
        [series.label, series.selection_label, *(row.get(label, "") for label in labels)]
        for series, row in cells.items()
    ]
    return make_text_table("All tested bags together.", ["Method", "Result", *map(_capitalize, labels)], rows, 2)


def _merge_tables(by_series: dict[Series, Diagnostics]) -> list[ReportTable]:
    """Concatenate the tables of all series that have the same caption and header."""
    merged: dict[tuple[str, ...], list[list[str]]] = defaultdict(list)
    for series, diagnostics in by_series.items():
        for table in diagnostics.list_tables():
            merged[table.caption, *table.header] += [
                [series.label, series.selection_label, *row] for row in table.format_rows()
            ]
    return [
        make_text_table(caption, ["Method", "Result", *map(_capitalize, header)], rows, 3)
        for (caption, *header), rows in merged.items()
    ]


def _merge_notes(by_series: dict[Series, list[str]]) -> list[str]:
    """List a note once if all series have it, and otherwise with the label of each series that does."""
    notes = [
        note if all(note in others for others in by_series.values()) else f"{series.full_label}: {note}"
        for series, series_notes in by_series.items()
        for note in series_notes
    ]
    return list(dict.fromkeys(notes))


def _iterate_records(diagnostics: Diagnostics) -> Iterator[dict[str, object]]:
    """Yield one record per value. The column `class`, or `of` without classes, is empty for an overall metric."""
    cells: list[tuple[str | None, str, object]] = []
    cells += [(entry.name, *item) for entry in diagnostics.by_class for item in entry.estimates.items()]
    cells += [(None, *item) for item in diagnostics.overall.items()]
    for table in diagnostics.tables:
        for name, *row in table.rows:
            cells += [(str(name), *item) for item in zip(table.header[1:], row, strict=True)]
    for subject, metric, cell in cells:
        values = cell._asdict() if isinstance(cell, Estimate) else {"value": cell, "low": None, "high": None}
        yield {"class" if diagnostics.classes else "of": subject, "metric": metric, **values}


def _add_witnesses(section: Section, runs: _Runs) -> Section:
    heat_map_rows = []
    for series, run in runs.items():
        if not run.top_witnesses:
            continue
        section.tables.append(_build_witness_table(f"The top witnesses of {series.label}.", run))
        section.runs.append(run)
        for witness in run.top_witnesses:
            columns = "; ".join(f"{name}={cell}" for name, cell in witness.columns.items())  # they differ between runs
            section.records.append(_get_run_key(series, run) | witness._asdict() | {"columns": columns})
        instances = run.directory / "instances.csv"
        if run.top_witnesses[0].x is not None and instances.is_file() and instances.name not in run.table_errors:
            heat_map_rows.append((series.full_label, instances, run.top_witnesses))
    section.notes.append(
        "The top instance of each bag that is predicted positive, or as one of several classes, ranked by its "
        "out-of-fold score in the first repeat. The probability is the bag's. An instance without an id is numbered "
        "by its position in the bag, from 1."
    )
    section.page_notes.append("A run's instances.csv has all instances.")
    if heat_map_rows:
        section.draw = partial(draw_top_maps, rows=heat_map_rows)
        section.page_notes.append(f"The heat maps show each method's top {MAPS_PER_RUN} bags. A dot marks a witness.")
    return section


def _build_witness_table(caption: str, run: ReportedRun) -> ReportTable:
    columns = list(run.top_witnesses[0].columns)
    header = ["Predicted", "Bag", "True label", "Instance", *columns, "x", "y", "Score", "Witness", "Probability"]
    rows: list[list[Any]] = [
        [witness.predicted, witness.bag, witness.label, witness.instance]
        + [witness.columns.get(name, "") for name in columns]
        + [None if coordinate is None else f"{coordinate:.10g}" for coordinate in (witness.x, witness.y)]
        + [f"{witness.score:.3f}", {True: "yes", False: "no", None: None}[witness.witness]]
        + [None if witness.probability is None else f"{witness.probability:.3f}"]
        for witness in run.top_witnesses
    ]
    is_present = [cell is not None for cell in rows[0]]
    header, *rows = (list(compress(row, is_present)) for row in [header, *rows])
    rules = find_group_starts([row[0] for row in rows])
    return make_text_table(caption, header, rows, 4 + len(columns), rules=rules, runs=[run])


def _get_run_key(series: Series, run: ReportedRun) -> dict[str, object]:
    return {"dataset": run.dataset, "method": run.method, "selection": run.selection, "settings": series.variant}


def _capitalize(text: str) -> str:
    return text[:1].upper() + text[1:]
