"""The progress display of folds, files and downloads."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

type ProgressCallback = Callable[[int, int], None]


@contextmanager
def show_progress(title: str, unit: str = "folds", console: Console | None = None) -> Iterator[ProgressCallback]:
    """Yield a callback that takes the completed and the total count of `unit`.

    A terminal or notebook gets a progress bar. Any other stream, such as a log file, gets one line per quarter.
    """
    console = console or Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    is_interactive = console.is_terminal or console.is_jupyter
    count_columns = [DownloadColumn()] if unit == "bytes" else [MofNCompleteColumn(), TextColumn(unit)]
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        *count_columns,
        TimeRemainingColumn(),
        console=console,
        transient=True,
        speed_estimate_period=600,
    )

    def update(completed: int, total: int) -> None:
        if not bar.tasks:
            if completed and unit == "folds":
                console.print(f"{title}: resuming, with {completed} of {total} folds already stored.")
            bar.add_task(title, total=total, completed=completed)
            if is_interactive:
                bar.start()
            return
        task = bar.tasks[0]
        previous = task.completed
        bar.update(task.id, completed=completed, total=total)
        if not is_interactive and completed < total and 4 * completed // total > 4 * previous // total:
            estimate = f", about {task.time_remaining:.0f} s left" if task.time_remaining else ""
            console.print(f"{title}: {completed}/{total} {unit}{estimate}")

    try:
        yield update
    finally:
        if is_interactive and bar.tasks:
            bar.stop()
