"""Execution of folds on local worker processes, through joblib."""

import multiprocessing
import os
import signal
import threading
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import joblib
import psutil
from joblib.externals.loky.process_executor import TerminatedWorkerError

from mil.exceptions import InputError
from mil.utils.memory import configure_allocator

if TYPE_CHECKING:
    from mil.evaluation.execution.fold import Fold
    from mil.evaluation.record import FoldRecord

_SIGKILL = 9  # `signal` lacks it on Windows


def count_local_workers(n_jobs: int) -> int:
    """Resolve `n_jobs`: -1 is one worker per core and -2 one fewer, within any SLURM allocation."""
    if n_jobs > 0:
        return n_jobs
    core_count = joblib.cpu_count()
    # joblib respects affinity masks and cgroups, but not every cluster enforces its allocations with them.
    allocated = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    if allocated.isdigit():
        core_count = min(core_count, int(allocated))
    return max(core_count + 1 + n_jobs, 1)


@contextmanager
def run_locally(folds: Sequence[Fold], n_jobs: int) -> Iterator[Iterator[FoldRecord]]:
    """Yield an iterator of records in completion order. Leaving the block cancels unfinished folds."""
    # Imported late, so that a new worker monitors its parent before it imports scikit-learn.
    from mil.evaluation.execution.fold import run_fold

    # A constant worker count lets joblib reuse the workers across the runs of a sweep. Memory maps are disabled:
    # they would make the bags read-only, and a killed run would leave them behind.
    config = joblib.parallel_config(
        "loky",
        n_jobs=count_local_workers(n_jobs) if len(folds) > 1 else 1,
        max_nbytes=None,
        inner_max_num_threads=1,
        initializer=_initialize_worker,
        initargs=(os.getpid(),),
    )
    workers = []
    try:
        with config, warnings.catch_warnings(), run_unordered(map(joblib.delayed(run_fold), folds)) as records:
            # Between folds, joblib restarts a worker whose memory has grown by 300 MB. No work is lost.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)
            workers = multiprocessing.active_children()
            yield records
    except TerminatedWorkerError as error:
        raise InputError(_describe_worker_exit([worker.exitcode for worker in workers])) from error


@contextmanager
def run_unordered(calls: Iterable[Any]) -> Iterator[Iterator[Any]]:
    """Run joblib's delayed calls on the configured backend, and yield an iterator of results in completion order."""
    parallel = joblib.Parallel(return_as="generator_unordered", batch_size=1)
    with _ignore_sigint():
        results = parallel(calls)
    try:
        yield results
    finally:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # joblib reports the cancelled calls
            results.close()


def _describe_worker_exit(exit_codes: Sequence[int | None]) -> str:
    """After one worker exits, joblib sends SIGKILL to the others. Only SIGKILLs indicate the out-of-memory killer."""
    code = next((code for code in exit_codes if code not in (None, -_SIGKILL)), None)
    if code is None:
        cause = "was killed, most likely because the system ran out of memory. Run again with a lower n_jobs"
    elif code < 0:
        cause = f"received signal {-code} ({signal.strsignal(-code)}), from a crash in compiled code or another process"
    else:
        cause = f"ended with exit code {code}: the method, or a library that it uses, calls os._exit or C's exit"
        if code == 0:  # also the code of a worker that joblib restarted before the system killed another
            cause += ". If none does, lower n_jobs"
    return f"A worker process {cause}. Finished folds are stored."


@contextmanager
def _ignore_sigint() -> Iterator[None]:
    """Processes started in this block inherit the ignored SIGINT, so Ctrl-C prints no traceback during startup."""
    previous = signal.getsignal(signal.SIGINT)
    if previous is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _initialize_worker(parent_pid: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    configure_allocator()
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    try:
        parent = psutil.Process(parent_pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    finally:
        os._exit(1)
