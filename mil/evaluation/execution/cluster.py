"""Execution of folds on a Dask cluster, through joblib. Workers need milbench, but none of the client's files."""

import pickle
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import joblib

from mil.evaluation.execution.fold import Fold, FoldData, run_fold
from mil.evaluation.execution.source_hashing import get_library_versions, hash_sources, list_user_modules, read_versions
from mil.evaluation.execution.workers import run_unordered
from mil.evaluation.record import FoldRecord
from mil.exceptions import InputError
from mil.utils.extras import import_extra

CONNECT_TIMEOUT = 10  # seconds
_FOLD_LOCK = threading.Lock()  # a fold records warnings and CPU time, which all threads of a process share
_hash_loaded_sources = cache(hash_sources)  # a worker keeps running the code that it imported, even if the files change


@contextmanager
def run_on_cluster(folds: Sequence[Fold], scheduler: str) -> Iterator[Iterator[FoldRecord]]:
    """Yield an iterator of records in completion order. Leaving the block cancels unfinished folds."""
    method = folds[0].method
    builtin_targets = tuple(target for target in method.targets() if target.startswith("mil."))
    environment = (builtin_targets, hash_sources(builtin_targets), get_library_versions(method.sources()))
    with _connect(scheduler) as client, _pickle_by_value(list_user_modules(method.sources())) as dumps:
        # The data is a task result, not scattered: it reaches each worker once, and the scheduler can recompute it
        # if the only worker that holds it exits.
        datasets = {id(fold.data): fold.data for fold in folds}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = {key: client.submit(pickle.loads, dumps(data), pure=False) for key, data in datasets.items()}
        no_data: Any = None
        calls = [
            joblib.delayed(_run_remote_fold)(futures[id(fold.data)], dumps((replace(fold, data=no_data), environment)))
            for fold in folds
        ]
        with joblib.parallel_config("dask", client=client, n_jobs=-1) as config:
            # joblib counts the cluster's threads once. With a count of 1 it would run the folds on the client, and
            # workers that join later would stay idle.
            config["backend"].effective_n_jobs = lambda _: max(len(folds), 2)
            with run_unordered(calls) as records:
                yield records


def _run_remote_fold(data: FoldData, task: bytes) -> FoldRecord:
    fold, (targets, checksum, versions) = pickle.loads(task)
    if _hash_loaded_sources(targets) != checksum:
        raise InputError(
            "A Dask worker has other milbench code than the client. "
            "Install the same version on all machines, and restart the workers."
        )
    if mismatched := [name for name, version in read_versions(versions).items() if version != versions[name]]:
        requirements = " ".join(f"{name}=={versions[name]}" for name in mismatched)
        raise InputError(f"A Dask worker has other library versions than the client. Install {requirements} on it.")
    with _FOLD_LOCK:
        return run_fold(replace(fold, data=data))


@contextmanager
def _connect(scheduler: str) -> Iterator[Any]:
    distributed = import_extra("distributed", "dask", "Running on Dask")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * CONNECT_TIMEOUT)
        except TimeoutError as error:
            raise InputError(
                f"The Dask scheduler has no workers. Start some with: dask worker {scheduler} --nthreads 1"
            ) from error
        yield client


@contextmanager
def _pickle_by_value(modules: Sequence[str]) -> Iterator[Any]:
    """Yield a `dumps` that embeds the code of `modules`, which workers cannot import."""
    import cloudpickle

    with ExitStack() as stack:
        for name in (set(modules) & sys.modules.keys()) - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        yield cloudpickle.dumps
