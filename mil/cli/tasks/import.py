"""`task=import`: store another program's predictions as a run."""

from dataclasses import replace
from typing import Any

from mil.api.job import Job
from mil.cli.tasks.evaluate import print_result
from mil.cli.terminal import load_and_log_notes, out
from mil.evaluation import Method
from mil.evaluation.importing import import_run


def run(job: Job) -> dict[str, Any]:
    path = job.get_path("predictions", "mine.csv")
    planned = job.build_run(load_and_log_notes(job))
    method = Method(str(job.config.get("name") or path.stem), "imported")
    planned = replace(planned, method=method, protocol=replace(planned.protocol, scaling="none"))
    replaces = (planned.folder(job.results_dir) / "summary.json").exists()
    result = import_run(planned, path, job.results_dir)
    if replaces:
        out.print(f"This replaces the predictions that were imported as {method.name} before.")
    print_result(result)
    return result.summary
