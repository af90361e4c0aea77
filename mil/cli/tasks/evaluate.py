"""`task=evaluate`, the default: cross-validate a method, then store and print the result."""

from typing import Any

from rich import box
from rich.table import Table

from mil.api.job import Job
from mil.api.running import evaluate_and_record_failure, format_fold_warnings
from mil.cli.diagnostics import print_diagnostics, print_shortcuts
from mil.cli.terminal import err, format_mean_and_std, load_and_log_notes, out, print_grid, warn
from mil.evaluation import Result, predefined_splits
from mil.evaluation.diagnostics.schema import Diagnostics
from mil.evaluation.diagnostics.shortcuts import parse_shortcuts
from mil.evaluation.metrics.definitions import METRICS
from mil.evaluation.results import store
from mil.report.metadata.datasets import resolve_dataset_name
from mil.report.metadata.methods import format_run_label, get_selection_label, resolve_method_name
from mil.report.metadata.published import list_results
from mil.report.results.reference import describe_agreement
from mil.utils.output_files import write_output
from mil.utils.progress import show_progress


def run(job: Job) -> dict[str, Any]:
    resources = job.get_resources()
    is_local = resources["scheduler"] is None
    planned = job.build_run(load_and_log_notes(job, on_open=job.check_memory if is_local else None))
    print_grid(planned.method, planned.protocol)
    with show_progress(f"{planned.data.name} {planned.method.name}", console=err) as update:
        result = evaluate_and_record_failure(planned, job.results_dir, update, **resources)
    print_result(result)
    return result.summary


def print_result(result: Result) -> None:
    summary = result.summary
    label = format_run_label(summary)
    out.print(
        f"\n{label} on {resolve_dataset_name(summary)}: {predefined_splits.describe_design(summary)}, "
        f"{get_selection_label(summary['selection'])}",
        style="bold",
    )
    if summary["oracle"]:
        out.print("An oracle: its thresholds were chosen with the test labels known.")
    published_cells = list_results(resolve_dataset_name(summary), resolve_method_name(summary))
    table = Table("", "measured", *(f"published, {cell.column}" for cell in published_cells), box=box.SIMPLE_HEAD)
    for key, measure in METRICS.items():
        if summary.get(f"{key}_mean") is not None:
            published_texts = [_format_published(cell, key) for cell in published_cells]
            name = "macro " * (key == "auc" and "classes" in summary) + measure.label
            table.add_row(
                name, format_mean_and_std(measure, [summary[f"{key}_mean"], summary[f"{key}_std"]]), *published_texts
            )
    out.print(table)
    if published_cells:
        out.print(f"Published: {published_cells[0].source}.")
    _print_diagnostics(label, result)
    if verdict := describe_agreement(summary, result.folder):
        out.print(verdict)
    for message in format_fold_warnings(summary):
        warn(message)
    print_shortcuts(parse_shortcuts(summary))
    out.print(f"Files{'' if result.computed else ' (already stored)'}: {result.folder}")


def _print_diagnostics(label: str, result: Result) -> None:
    stored = result.summary.get("diagnostics")
    draw = stored and print_diagnostics(Diagnostics.from_dict(stored), f"{label} on {result.summary['dataset']}")
    curves_path = result.folder / store.PLOT_NAME
    if draw and not curves_path.exists():
        with write_output(curves_path) as temporary_path:
            temporary_path.write_bytes(draw())
    if draw:
        out.print(f"Curves: {curves_path}")
    if "names_checksum" in result.summary and "instances.csv" in result.summary["files"]:
        out.print(f"Out-of-fold instance scores: {result.folder / 'instances.csv'}")


def _format_published(cell: Any, key: str) -> str:
    mean = {"accuracy": cell.accuracy, "witness_rate": cell.witness_rate}.get(key)
    return "" if mean is None else format_mean_and_std(METRICS[key], [mean, cell.std if key == "accuracy" else None])
