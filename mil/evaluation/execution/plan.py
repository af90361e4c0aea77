"""Validation of a run before it starts, the cache of its finished folds, and scheduling of the missing ones."""

import json
import warnings
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.base import clone

from mil.bags import Bags, check_memory_to_load, estimate_bag_memory
from mil.data.dataset import Dataset
from mil.evaluation.execution.cluster import run_on_cluster
from mil.evaluation.execution.estimator_spec import InstantiatedMethod
from mil.evaluation.execution.fold import Fold, FoldData
from mil.evaluation.execution.workers import count_local_workers, run_locally
from mil.evaluation.protocol import Method, Protocol
from mil.evaluation.record import FoldRecord, concatenate_outputs, concatenate_truth
from mil.evaluation.results.store import create_writable_directory
from mil.evaluation.targets import Target
from mil.exceptions import DataWarning, InputError
from mil.methods.base.parameter_checks import check_parameter_effects
from mil.preprocessing import SCALINGS
from mil.utils.checksums import hash_json
from mil.utils.files import write_atomically
from mil.utils.memory import check_available_memory

_ARRAY_FIELDS = ("truth", "outputs")
WORKER_BYTES = 300 * 2**20  # Python with scikit-learn and numba imported


class FoldCache:
    """One file per fold, under a key that covers the config, the data, the code and the library versions."""

    def __init__(self, results_dir: Path, key: str) -> None:
        self.directory = results_dir / ".folds" / key[:24]
        create_writable_directory(results_dir)
        create_writable_directory(self.directory)

    def derive_candidate_cache(self, candidate: int) -> FoldCache:
        """Return the cache of the folds that are rerun for one candidate's instance outputs."""
        return FoldCache(self.directory.parents[1], hash_json([self.directory.name, candidate]))

    def save(self, record: FoldRecord) -> None:
        fields = dict(vars(record))
        arrays = {f"{name}.{key}": array for name in _ARRAY_FIELDS for key, array in fields.pop(name).items()}
        with write_atomically(self._get_path(record.repeat, record.fold)) as path, path.open("wb") as file:
            np.savez(file, fields=json.dumps(fields), **arrays)

    def load(self, repeat: int, fold: int) -> FoldRecord | None:
        path = self._get_path(repeat, fold)
        if not path.exists():
            return None
        try:
            with path.open("rb") as file, np.load(file) as stored:
                fields = json.loads(str(stored["fields"]))
                for name in _ARRAY_FIELDS:
                    fields[name] = {key.partition(".")[2]: stored[key] for key in stored.files if key.startswith(name)}
            return FoldRecord(**fields)
        except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
            warnings.warn(f"{path} is corrupt ({error}). The fold is computed again.", DataWarning, stacklevel=2)
            return None

    def _get_path(self, repeat: int, fold: int) -> Path:
        return self.directory / f"repeat{repeat}-fold{fold}.npz"


def plan_folds(datasets: Sequence[Dataset], method: Method, protocol: Protocol) -> list[Fold]:
    """List a run's folds in order. `datasets` has one data set, or one per repeat."""
    fold_data = list(map(FoldData.from_dataset, datasets))
    fold_data[0].target.check_method(method)
    method = InstantiatedMethod.from_method(method)
    folds = []
    for repeat in range(protocol.repeats):
        data = fold_data[repeat % len(fold_data)]
        for number, (train, test) in data.target.make_outer_splits(protocol, repeat).items():
            fold = Fold(data, method.seeded(protocol.seed, repeat, number), protocol, repeat, number, train, test)
            if data.target.split is not None:
                fold.create_search()  # rejects an invalid validation part before any fit
            folds.append(fold)
    return folds


def complete_folds(
    datasets: Sequence[Dataset],
    method: Method,
    protocol: Protocol,
    cache: FoldCache,
    n_jobs: int,
    scheduler: str | None,
    memory_gb: float | None,
    progress: Callable[[int, int], None],
) -> tuple[list[FoldRecord], int]:
    """Return every fold's record, reduced to the selected candidate, and the number of folds computed."""
    folds = plan_folds(datasets, method, protocol)
    data = folds[0].data
    is_nested = protocol.selection == "nested"

    def load_or_compute(folds: Sequence[Fold], cache: FoldCache) -> tuple[list[FoldRecord], int]:
        records = []
        missing = []
        for fold in folds:
            record = cache.load(fold.repeat, fold.number)
            if record is None or (is_nested and record.selected is None):
                missing.append(fold)
            else:
                records.append(record)
        if missing:
            worker_count = 0 if scheduler else min(count_local_workers(n_jobs), len(missing))
            check_method(method, data.bags, worker_count, memory_gb, data.target)
            progress(len(records), len(folds))
            with run_on_cluster(missing, scheduler) if scheduler else run_locally(missing, n_jobs) as results:
                for record in results:
                    cache.save(record)
                    records.append(record)
                    progress(len(records), len(folds))
        return sorted(records, key=lambda record: (record.repeat, record.fold)), len(missing)

    records, computed = load_or_compute(folds, cache)
    if is_nested:
        return [record.select_nested() for record in records], computed
    best = _select_best_of_grid(records, data.target, protocol.scoring)
    # Folds that exceeded the limit on instance scores are rerun for the selected candidate.
    incomplete = [k for k, record in enumerate(records) if record.instance_candidates not in (None, [best])]
    if incomplete:
        reruns = [replace(folds[k], instance_candidate=best) for k in incomplete]
        rerun_records, rerun_count = load_or_compute(reruns, cache.derive_candidate_cache(best))
        for k, record in zip(incomplete, rerun_records, strict=True):
            records[k] = replace(record, seconds=record.seconds + records[k].seconds - records[k].search_seconds)
        computed = max(computed, rerun_count)
    return [record.select_candidate(best) for record in records], computed


def check_scalings(protocol: Protocol) -> None:
    """Raise InputError for an unknown scaling. `Protocol` cannot check this without importing scikit-learn."""
    if unknown := [name for name in protocol.scalings if name not in SCALINGS]:
        raise InputError(f"Unknown scaling {unknown[0]!r}. Valid ones: {', '.join(SCALINGS)}.")


def check_method(method: Method, bags: Bags, worker_count: int, memory_gb: float | None, target: Target) -> None:
    """Raise InputError for an invalid grid value, or if `worker_count` concurrent fits exceed the memory."""
    estimator = target.get_base_estimator(method.build())
    if missing := [name for name in ("fit", "predict", "get_params") if not hasattr(estimator, name)]:
        raise InputError(
            f"{method.target} has no {missing[0]}. A method is a scikit-learn classifier over bags: "
            "derive it from ClassifierMixin and BaseEstimator, and implement fit and predict."
        )
    if method.oracle and not hasattr(estimator, "instance_scores"):
        raise InputError(f"The best-threshold oracle needs instance scores, which {method.target} does not provide.")
    for name, values in method.doubtful_lists().items():
        warnings.warn(
            f"{name} takes a list, but {values} is read as values to search, one at a time. To pass it as one value, "
            f"nest it: {[values]}. To search them, write {[[value] for value in values]}.",
            stacklevel=2,
        )
    if worker_count:  # cluster workers check their own memory
        check_memory_to_load(estimator, bags, method.name, memory_gb)
    fit_bytes = 0.0
    models = [clone(estimator).set_params(**point) for point in method.points()]
    check_parameter_effects(models)
    for model in models:
        if hasattr(model, "check_parameters"):
            model.check_parameters()
        fit_bytes = max(fit_bytes, model.memory_needed(bags) if hasattr(model, "memory_needed") else 0.0)
    advice = getattr(estimator, "memory_advice", "use fewer instances or features")
    check_available_memory(
        worker_count * (WORKER_BYTES + estimate_bag_memory(estimator, bags) + fit_bytes),
        f"{method.name} on {bags.n_instances:,} instances, with {worker_count} at a time,",
        f"lower n_jobs, or {advice}" if worker_count > 1 else advice,
        memory_gb,
    )


def _select_best_of_grid(records: Sequence[FoldRecord], target: Target, scoring: str | None) -> int:
    repeats = np.concatenate([np.full(len(record.truth["label"]), record.repeat) for record in records])
    candidates = [concatenate_outputs(records, candidate=index) for index in range(len(records[0].candidates))]
    return target.select_best(concatenate_truth(records, "label"), candidates, scoring, repeats)
