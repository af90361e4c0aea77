"""Cross-validation of several methods on the same folds, from Python."""

import shutil
import sys
import tempfile
import warnings
import weakref
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from mil.api.arguments import validate_data_list, validate_methods
from mil.api.comparison import Comparison, ComparisonEntry, ComparisonFailure
from mil.api.configs import Settings
from mil.api.job import SPLIT_KEYS, check_resources
from mil.api.running import evaluate_and_record_failure, format_fold_warnings
from mil.data import Dataset
from mil.evaluation import Method, Run
from mil.evaluation.diagnostics.shortcuts import parse_shortcuts, warn_about_shortcuts
from mil.evaluation.results.store import create_writable_directory
from mil.exceptions import InputError
from mil.utils.progress import show_progress

type NamedRun = tuple[str, Run]  # with the display name of the method


def compare(
    data: Dataset | str | Sequence[Dataset | str],
    methods: Any = ("auto",),
    *,
    repeats: int | None = None,
    folds: int | None = None,
    inner_folds: int | None = None,
    train_per_class: int | None = None,
    seed: int | None = None,
    selection: str | None = None,
    scoring: str | None = None,
    scaling: str | Sequence[str] | None = None,
    experiment: str | None = None,
    reference: bool = False,
    results_dir: str | Path | None = None,
    n_jobs: int = -1,
    scheduler: str | None = None,
    memory_gb: float | None = None,
    progress: bool = True,
) -> Comparison:
    """Cross-validate methods on the same folds, with the same results as the command line.

    None selects the command line's default: for most data, nested 10 x 10-fold cross-validation on z-scores. A data set
    with a predefined split is evaluated on that split.

    Parameters
    ----------
    data : Dataset, str, or a list of those
        Labelled bags, or a benchmark's name, such as "musk1" or "newsgroups/sci.space".
    methods : str, estimator, or a list or dict of those, default=("auto",)
        A name selects the same config as `method=`, including its grid. An estimator is fitted unchanged; to
        search its parameters, pass a `mil.evaluation.Method`. A dict's keys name the methods in the tables.
    repeats, folds, inner_folds, train_per_class, seed, selection, scoring, scaling : optional
        As in `mil.evaluation.Protocol`.
    experiment : str, optional
        Use the protocol and the grids of this experiment, such as "leaderboard".
    reference : bool, default=False
        Whether to include milbench's reference results that use the same folds.
    results_dir : str or Path, optional
        Store the runs here, and reuse finished folds. By default, they are deleted with the result.
    n_jobs : int, default=-1
        Local worker processes; -1 is one per core.
    scheduler : str, optional
        The address of a Dask scheduler, to use instead.
    memory_gb : float, optional
        The memory limit; by default, the available memory.
    progress : bool, default=True
        Whether to show progress on standard error.

    Returns
    -------
    Comparison
        Tables, out-of-fold predictions, instance scores and figures. A failed run is listed in its `failures`, with a
        warning. If all fail, the first error is raised.

    Examples
    --------
    >>> import mil
    >>> methods = {"norm": mil.MaxNorm(), "rival": "pooled"}
    >>> comparison = mil.compare("musk1", methods, repeats=1, folds=3, n_jobs=1, progress=False)
    >>> comparison.frame()["method"].tolist()
    ['norm', 'rival']
    >>> len(comparison.predictions())
    184
    """
    values = {
        "cv.repeats": repeats,
        "cv.folds": folds,
        "cv.inner_folds": inner_folds,
        "cv.train_per_class": train_per_class,
        "seed": seed,
        "selection": selection,
        "scoring": scoring,
        "dataset.scaling": scaling,
    }
    resources = {"n_jobs": n_jobs, "scheduler": scheduler, "memory_gb": memory_gb}
    check_resources(n_jobs, memory_gb)
    planned = _plan_runs(validate_data_list(data), validate_methods(methods), Settings(values, experiment))

    directory = (
        Path(tempfile.mkdtemp(prefix="milbench-") if results_dir is None else results_dir).expanduser().absolute()
    )
    comparison = Comparison([], directory, reference, scoring=scoring)
    if results_dir is None:
        weakref.finalize(comparison, shutil.rmtree, directory, ignore_errors=True)
    create_writable_directory(directory)
    for number, (name, run) in enumerate(planned, 1):
        title = f"[{number}/{len(planned)}] {name} on {run.data.name}"
        try:
            with show_progress(title) if progress else nullcontext(lambda completed, total: None) as update:
                result = evaluate_and_record_failure(run, directory, update, **resources)
        except Exception as error:
            comparison.failures.append(ComparisonFailure(run.data.name, name, error))
            continue
        comparison.entries.append(ComparisonEntry(name, run, result))
        if progress and not result.computed:
            print(f"{title}: already stored", file=sys.stderr)
    if not comparison.entries:
        raise comparison.failures[0].error
    _emit_warnings(comparison)
    return comparison


def _plan_runs(sources: list[str | Dataset], methods: dict[str, str | Method], settings: Settings) -> list[NamedRun]:
    """Build all runs first, so that invalid names and settings fail before any fit. Each benchmark is loaded once."""
    from mil.evaluation.execution.plan import check_scalings  # loads scikit-learn

    planned: list[NamedRun] = []
    for source in sources:
        by_method = {name: settings.build_jobs(source, method) for name, method in methods.items()}
        for member in zip(*by_method.values(), strict=True):
            first_job = member[0][0]
            data = source if isinstance(source, Dataset) else first_job.load_data()
            if data.name in {run.data.name for _, run in planned}:
                raise InputError(f"Two data sets are called {data.name}. Give one of them another `name`.")
            for name, (job, method) in zip(by_method, member, strict=True):
                if data.split is not None and len(sources) > 1:  # the `cv` settings apply to the other data sets
                    excluded = {f"cv.{key}" for key in SPLIT_KEYS}
                    job = replace(job, overrides={k: v for k, v in job.overrides.items() if k not in excluded})
                run = job.build_run(data, method)
                check_scalings(run.protocol)
                planned.append((name, run))
    return planned


def _emit_warnings(comparison: Comparison) -> None:
    for failure in comparison.failures:
        warnings.warn(str(failure), stacklevel=3)
    by_dataset: dict[str, list[dict[str, Any]]] = {}
    for entry in comparison.entries:
        by_dataset.setdefault(entry.dataset, []).append(entry.result.summary)
        for message in format_fold_warnings(entry.result.summary):
            warnings.warn(f"{entry.method} on {entry.dataset}, {message}", stacklevel=3)
    for summaries in by_dataset.values():  # compare with the best method, since any shortcut matches a poor one
        best = max(summaries, key=lambda summary: summary.get("auc_mean") or 0)
        warn_about_shortcuts(parse_shortcuts(best))
