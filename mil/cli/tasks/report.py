"""`task=report`: tables, statistics and figures from stored results."""

from mil.api.job import Job
from mil.cli.terminal import out
from mil.exceptions import InputError
from mil.report.build import build_report
from mil.report.rendering.writer import PAGE_NAME

_REPORT_KEYS = ("methods", "datasets", "names", "reference")


def run(job: Job) -> None:
    settings = job.config.get("report") or {}
    if unknown := [key for key in settings if key not in _REPORT_KEYS]:
        raise InputError(f"Unknown key report.{unknown[0]}. Valid keys: {', '.join(_REPORT_KEYS)}.")
    output = job.config["output"] and job.get_path("output", "report")
    directory = build_report(
        job.results_dir, output, scoring=job.config["scoring"], overwrite=job.overwrite, **settings
    )
    out.print(f"Tables and figures are in {directory}. Open {directory / PAGE_NAME} to see them all.")
