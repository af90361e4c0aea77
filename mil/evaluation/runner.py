"""Resumable evaluation of one method on one data set."""

import json
import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import mil
from mil.data.dataset import Dataset
from mil.evaluation.execution.source_hashing import get_library_versions, hash_sources
from mil.evaluation.predefined_splits import adapt_protocol, get_design
from mil.evaluation.protocol import Method, Protocol, list_candidates
from mil.evaluation.record import FoldRecord, group_by_repeat
from mil.evaluation.results import store
from mil.evaluation.results.tables import build_tables
from mil.exceptions import InputError
from mil.migrations.results import iterate_superseded_directories
from mil.utils.checksums import hash_folds, hash_json

if TYPE_CHECKING:
    from mil.evaluation.targets import Target


@dataclass
class Run:
    """One method on one data set.

    Parameters
    ----------
    data : mil.data.Dataset
        The bags and their labels.
    method : Method
        The estimator and its grid.
    protocol : Protocol, optional
        The splits, the scaling and the selection; by default 10 x 10-fold, nested. If the data has a `split`, that
        is run once instead, and setting other `repeats` or `folds` is an error.
    source : dict, optional
        The data set's config, stored in the summary.
    command : str, optional
        The shell command that repeats this run, stored in the summary.
    redraw : callable, optional
        For generated data: takes a repeat number, and returns a new sample.
    experiment : str, optional
        The experiment that the run belongs to, stored in the summary.
    """

    data: Dataset
    method: Method
    protocol: Protocol = field(default_factory=Protocol)
    source: dict[str, Any] = field(default_factory=dict)
    command: str = ""
    redraw: Callable[[int], Dataset] | None = None
    experiment: str | None = None

    def __post_init__(self) -> None:
        self.protocol = adapt_protocol(self.protocol, self.data.split, self.data.name)
        try:
            json.dumps(self.config())
        except TypeError as error:
            raise InputError(
                f"A run's settings are stored as JSON, so they must be numbers, strings, lists or dicts: {error}. "
                "Give a grid as a list, and an object as a dict with a _target_."
            ) from error

    @cached_property
    def data_checksum(self) -> str:
        return self.data.checksum()

    @cached_property
    def source_checksum(self) -> str:
        return hash_sources(self.method.sources())

    @cached_property
    def names_checksum(self) -> str | None:
        """The checksum of the metadata that affects `instances.csv` or the shortcuts, but no prediction."""
        data = self.data
        if data.benchmark:
            return None
        columns = (data.instance_ids, data.source_rows, *data.instance_columns.values(), data.bag_columns.values())
        checksums = [[hash_json(np.asarray(array).tolist()) for array in arrays or ()] for arrays in columns]
        return hash_json([checksums, *data.instance_columns, *data.bag_columns])[:16]

    def samples(self) -> list[Dataset]:
        """Return one data set for all repeats, or with `redraw` one per repeat."""
        return [self.redraw(repeat) for repeat in range(self.protocol.repeats)] if self.redraw else [self.data]

    def config(self) -> dict[str, Any]:
        """Return the settings as the summary stores them."""
        protocol = self.protocol
        folds = protocol.folds if self.data.split is None else "given"
        cv = {"repeats": protocol.repeats, "folds": folds, "inner_folds": protocol.inner_folds}
        if not protocol.one_pass:
            cv["one_pass"] = False
        if protocol.folds is None:
            cv["train_per_class"] = protocol.train_per_class
        config = {
            "dataset": self.source | {"scaling": protocol.scalings if len(protocol.scalings) > 1 else protocol.scaling},
            "method": self.method.config(),
            "cv": cv,
            "seed": protocol.seed,
            "selection": protocol.selection,
        }
        scoring = protocol.scoring
        if scoring is not None and self._target.resolve_scoring(scoring) != self._target.default_scoring:
            config["scoring"] = scoring
        return config

    def folder(self, results_dir: Path) -> Path:
        """Return the run's directory, which does not depend on the order of its settings."""
        return self._get_directory(results_dir, self.config(), sort_keys=True)

    def earlier_folders(self, results_dir: Path) -> set[Path]:
        """Return the other directories in which earlier result formats stored this run."""
        return set(iterate_superseded_directories(self.folder(results_dir), partial(self._get_directory, results_dir)))

    def fold_key(self) -> str:
        """Return the key of the cached folds, which runs share if they differ only in `repeats` or `selection`."""
        config = self._get_identity(self.config())
        del config["cv"]["repeats"], config["selection"]
        tunes_thresholds = "scoring" in config and self._target.tunes_thresholds(config["scoring"])
        if len(list_candidates(self.method, self.protocol)) == 1 and not tunes_thresholds:
            del config["cv"]["inner_folds"]
            config.pop("scoring", None)
        checksums = [self.data_checksum, self.source_checksum]
        return hash_json([_sort_keys(config), *checksums, self._versions, self.data.benchmark, store.FORMAT_VERSION])

    @cached_property
    def _target(self) -> "Target":
        from mil.evaluation.targets import Target  # imports scikit-learn, which a stored run rarely needs

        return Target.from_dataset(self.data)

    @cached_property
    def _versions(self) -> dict[str, str]:
        return {"python": platform.python_version()} | get_library_versions(self.method.sources())

    @cached_property
    def _redraw_checksum(self) -> str | bool:
        return self.redraw(1).checksum() if self.redraw else False

    def _get_directory(self, results_dir: Path, config: dict[str, Any], sort_keys: bool) -> Path:
        identity = self._get_identity(config)
        key = hash_json([_sort_keys(identity) if sort_keys else identity, self.data_checksum])[:8]
        name = f"{store.sanitize_name(self.method.name)}-{self.protocol.selection}-{key}"
        return results_dir / store.sanitize_name(self.data.name) / name

    def _get_identity(self, config: dict[str, Any]) -> dict[str, Any]:
        # The checksums identify the data, whatever its path or name.
        return config | {"dataset": [config["dataset"]["scaling"], self._redraw_checksum]}


@dataclass(frozen=True)
class Result:
    """A stored run.

    Parameters
    ----------
    folder : Path
        The directory of its files.
    summary : dict
        The content of its `summary.json`, such as `accuracy_mean`.
    computed : int
        The number of folds that were not already stored.
    """

    folder: Path
    summary: dict[str, Any]
    computed: int


def evaluate(
    run: Run,
    results_dir: str | Path,
    n_jobs: int = -1,
    scheduler: str | None = None,
    memory_gb: float | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Result:
    """Compute the folds that are missing from `results_dir`, and store the run.

    Stored folds are reused only if the settings, the data, the code and the library versions are all the same.

    Parameters
    ----------
    run : Run
        The data, the method and the protocol.
    results_dir : str or Path
        The directory of all runs.
    n_jobs : int, default=-1
        The number of local worker processes; -1 is one per core.
    scheduler : str, optional
        The address of a Dask scheduler, to use instead of local workers.
    memory_gb : float, optional
        The memory limit; by default the available memory. Work that needs more is refused.
    progress : callable, optional
        Called with the number of finished folds and their total.

    Returns
    -------
    Result
        The run's directory and summary.

    Raises
    ------
    mil.InputError
        For invalid settings or data.

    Examples
    --------
    >>> import tempfile, mil
    >>> from mil.evaluation import Method, Protocol, Run, evaluate
    >>> run = Run(mil.data.load("musk1"), Method("norm", "mil.MaxNorm"), Protocol(repeats=1, folds=3))
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     [evaluate(run, directory, n_jobs=1).computed for _ in range(2)]
    [3, 0]
    """
    results_dir = Path(results_dir).expanduser()
    directory = run.folder(results_dir)
    summary = store.find_intact_summary(directory)
    # A stored run is reused only if these summary fields are unchanged.
    provenance: dict[str, Any] = {"source_checksum": run.source_checksum}
    provenance["versions"] = {"milbench": mil.__version__} | run._versions
    provenance |= {} if run.data.benchmark else {"names_checksum": run.names_checksum}
    if summary is not None and all(summary.get(key) == value for key, value in provenance.items()):
        if summary["data_notes"] != run.data.notes:
            summary = store.write_summary(directory, summary | {"data_notes": run.data.notes})
        return Result(directory, summary, 0)

    from mil.evaluation.execution.plan import FoldCache, check_scalings, complete_folds  # imports scikit-learn

    check_scalings(run.protocol)
    target = run._target
    cache = FoldCache(results_dir, run.fold_key())
    datasets = run.samples()
    records, computed = complete_folds(
        datasets, run.method, run.protocol, cache, n_jobs, scheduler, memory_gb, progress
    )
    summary = build_summary(run, datasets, records) | provenance | {"pass_key": cache.directory.name}
    summary = store.write_run(directory, summary, build_tables(records, target, () if run.data.benchmark else datasets))
    for superseded in run.earlier_folders(results_dir):
        store.remove_run(superseded)
    return Result(directory, summary, computed)


def build_summary(run: Run, datasets: Sequence[Dataset], records: Sequence[FoldRecord]) -> dict[str, Any]:
    """Build the content of `summary.json` from records with one candidate each."""
    from mil.evaluation.results.aggregation import aggregate_metrics  # imports scikit-learn

    return {
        "dataset": run.data.name,
        "method": run.method.name,
        "about": run.method.about,
        "selection": run.protocol.selection,
        "oracle": run.method.oracle,
        **get_design(run.protocol, run.data.split),
        **aggregate_metrics(records, run._target),
        "positive_label": str(run.data.positive_label),
        **run._target.get_summary_fields(),
        "data_notes": run.data.notes,
        "config": run.config(),
        "command": run.command,
        "experiment": run.experiment,
        "data_checksum": run.data_checksum,
        "fold_checksums": [hash_folds(fold.truth["bag"] for fold in folds) for folds in group_by_repeat(records)],
        "processor": " and ".join(sorted({record.processor for record in records})),
        "cpu_seconds": round(sum(record.seconds for record in records), 2),
        **run._target.diagnose_run(records, datasets),
    }


def _sort_keys(config: dict[str, Any]) -> Any:
    """Sort the keys of all nested dicts, after JSON has converted them to strings."""
    return json.loads(json.dumps(config), object_pairs_hook=lambda pairs: dict(sorted(pairs, key=itemgetter(0))))
