"""Failed and unreadable runs, and the warnings of finished runs."""

from collections import Counter
from collections.abc import Iterable

from mil.report.metadata.methods import get_method_info, get_selection_label
from mil.report.rendering.elements import Section, make_text_table
from mil.report.results.loading import RunProblem
from mil.report.results.matrix import RunMatrix

_MAX_MESSAGE_LENGTH = 300


def make_problem_section(problems: list[RunProblem]) -> Section | None:
    section = Section("problems", "Failed, unfinished and unreadable runs")
    rows = []
    for problem in sorted(problems, key=lambda problem: problem.relative_path):
        labels = [problem.dataset, get_method_info(problem.method).name, get_selection_label(problem.selection)]
        rows.append([problem.status, *labels, problem.relative_path, _truncate(problem.message)])
        fields = dict(vars(problem))
        section.records.append({"place": fields.pop("relative_path")} | fields)
        if problem.command:
            section.commands.append(problem.command)
    header = ["Status", "Data set", "Method", "Result", "Path", "Cause"]
    section.tables.append(make_text_table("The other tables and figures exclude these.", header, rows, len(header)))
    return section if problems else None


def make_warning_section(matrices: Iterable[tuple[str, RunMatrix]]) -> Section | None:
    section = Section("warnings", "Warnings", page_notes=["The CSV file has the number of folds for each warning."])
    rows = []
    for title, matrix in matrices:
        for series in matrix.series:
            runs = [run for run in matrix.get_runs([series]) if run.warnings or not run.converged]
            counts: Counter[str] = Counter()
            for run in runs:
                counts.update(run.warnings)
                key = {"dataset": run.dataset, "method": run.method, "selection": run.selection}
                section.records += [
                    key | {"converged": run.converged, "warning": message, "count": count, "settings": series.variant}
                    for message, count in sorted(run.warnings.items()) or [("", 0)]
                ]
            if runs:
                message = _truncate(min(counts, key=lambda message: (-counts[message], message), default=""))
                unconverged_count = sum(not run.converged for run in runs)
                rows.append([title, series.label, series.selection_label, message, len(runs), unconverged_count])
                section.runs += runs
    header = ["Data", "Method", "Result", "Most frequent warning", "Runs", "Not converged"]
    section.tables = [make_text_table("Runs in which at least one fold warned or did not converge.", header, rows, 4)]
    return section if rows else None


def _truncate(message: str) -> str:
    return message if len(message) <= _MAX_MESSAGE_LENGTH else message[:_MAX_MESSAGE_LENGTH] + " ..."
