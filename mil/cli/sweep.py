"""The status of each run of a sweep, and the final summary table.

Jobs communicate through files, because they may run on other machines.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table

from mil.cli.terminal import format_mean_and_std, out, print_table
from mil.evaluation.metrics.definitions import METRICS
from mil.report.metadata.methods import get_selection_label
from mil.utils.files import write_text

_KEYS_FILE, _STATUS_FILE = "varying.json", "outcomes.json"
_BAG_METRICS = [name for name, measure in METRICS.items() if measure.is_bag_level]


@dataclass
class RunStatus:
    """The status of one run. It starts as unfinished, since the job may be killed.

    Attributes
    ----------
    command : str
        The command that repeats the run.
    swept_values : dict
        Its value of each swept key.
    error : str or None
        The cause of its failure.
    metrics : dict
        The mean and standard deviation of each bag-level metric.
    remarks : list of str
        Qualifications that the table shows beside the metrics.
    """

    command: str
    swept_values: dict[str, str]
    error: str | None = None
    metrics: dict[str, list[float | None]] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=lambda: ["not finished"])

    @property
    def heading(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.swept_values.items())

    def record_success(self, summary: dict[str, Any] | None) -> None:
        """Record the metrics of a stored run. Other tasks have no `summary`."""
        if summary is None:
            self.remarks = ["done"]
            return
        measured = [key for key in _BAG_METRICS if f"{key}_mean" in summary]
        self.metrics = {key: [summary.get(f"{key}_mean"), summary.get(f"{key}_std")] for key in measured}
        remarks = {
            get_selection_label(summary["selection"]): summary["selection"] != "nested",
            "oracle": summary["oracle"],
            "imported": summary.get("imported"),
            "not converged": summary["converged"] is False,
        }
        self.remarks = [remark for remark, applies in remarks.items() if applies]

    def record_failure(self, error: str) -> None:
        self.error, self.remarks = " ".join(error.split()), ["failed"]


def write_swept_keys(directory: Path, keys: Sequence[str]) -> None:
    """Publish the swept keys, since each job sees only its own values."""
    directory.mkdir(parents=True, exist_ok=True)
    write_text(directory / _KEYS_FILE, json.dumps(list(keys)))


def read_swept_keys(directory: Path) -> list[str]:
    """Return the swept keys, which a user's own primary config may not have published."""
    path = directory / _KEYS_FILE
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else []


def write_statuses(job_directory: Path, statuses: Sequence[RunStatus]) -> None:
    write_text(job_directory / _STATUS_FILE, json.dumps([asdict(status) for status in statuses]))


def read_statuses(directory: Path) -> list[RunStatus]:
    """Return the statuses of all started jobs, in sweep order."""
    paths = sorted(directory.rglob(_STATUS_FILE), key=lambda path: (len(str(path)), path))
    return [RunStatus(**values) for path in paths for values in json.loads(path.read_text(encoding="utf-8"))]


def print_summary(statuses: Sequence[RunStatus]) -> None:
    """Print one row per run, if any key is swept."""
    keys = list(dict.fromkeys(key for status in statuses for key in status.swept_values))
    if not keys:
        return
    metric_names = [
        key for key in _BAG_METRICS if any(status.metrics.get(key, [None])[0] is not None for status in statuses)
    ]
    table = Table(*keys, *(METRICS[key].label for key in metric_names), "", box=box.SIMPLE_HEAD)
    for status in statuses:
        cells = (format_mean_and_std(METRICS[key], status.metrics.get(key, [])) for key in metric_names)
        table.add_row(*(status.swept_values.get(key, "") for key in keys), *cells, ", ".join(status.remarks))
    out.print(f"\nAll {len(statuses)} runs", style="bold")
    print_table(table)
