"""Terminal output. Text from users' files is never interpreted as markup."""

import json
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.table import Table

from mil.api.job import Job
from mil.data import Dataset
from mil.evaluation import Method, Protocol
from mil.evaluation.metrics.definitions import Metric
from mil.exceptions import DataWarning
from mil.utils.progress import show_progress


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Discard further output and keep running, so that `| head` does not lose results."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())
        self.quiet = True


out = _Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = _Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def warn(message: object) -> None:
    err.print(f"Warning: {message}", style="yellow")


@contextmanager
def print_warnings() -> Iterator[None]:
    """Print warnings immediately, in the command line's format."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: warn(message)
        yield


def print_table(table: Table) -> None:
    """Print a table at full width, so that a narrow terminal wraps lines and truncates no cell."""
    table.width = out.measure(table, options=out.options.update_width(10_000)).maximum
    out.print(table, crop=False)


def load_and_log_notes(job: Job, **extra: Any) -> Dataset:
    """Load the job's data, and print the reader's notes."""
    return log_notes(lambda: load_with_progress(job, **extra))


def load_with_progress(job: Job, on_open: Callable[[Dataset], None] | None = None, **extra: Any) -> Dataset:
    """Load the job's data with a progress display. `on_open` is as in `mil.data.read`."""
    if job.config["dataset"]["name"] != "file":
        return job.load_data(**extra)
    with show_progress("Reading", "files", err) as progress:
        return job.load_data(progress=progress, on_open=on_open, **extra)


def log_notes(load: Callable[[], Dataset]) -> Dataset:
    """Call `load`, and print its notes and warnings. A note that is also a warning is printed once."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        data = load()
    warned = [str(warning.message) for warning in caught]
    for note in data.notes:
        if not any(note in message for message in warned):
            out.print(note)
    for message in warned:
        warn(message)
    return data


def print_grid(method: Method, protocol: Protocol) -> None:
    """Print the searched values, since a list intended as one value is indistinguishable from a grid."""
    grid = [("scaling", protocol.scalings)] * (len(protocol.scalings) > 1) + list(method.grid().items())
    if grid:
        lists = (f"{name.replace('__', '.')} in {json.dumps(values)}".replace('"', "") for name, values in grid)
        out.print(f"Searching {'; '.join(lists)}.")


def print_list_hint(method: Method) -> None:
    """Explain how to pass a list as a single value."""
    lists = method.flat_lists()
    if lists:
        err.print(
            f"A list's items are tried one at a time ({', '.join(lists)}). To give a list as one value, nest it: "
            "[[64, 32]]."
        )


def format_mean_and_std(metric: Metric, values: Sequence[float | None]) -> str:
    texts = [metric.format(value) for value in values if value is not None]
    return (" ± " if out.encoding.startswith("utf") else " +/- ").join(texts) + " %" * bool(texts and metric.percent)
