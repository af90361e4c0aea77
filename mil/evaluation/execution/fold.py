"""Computation of one outer fold. It accesses no result file, so any worker can run it.

Every candidate is fitted on the whole training fold and predicts the test bags. The inner folds then reuse the cached
distances of the same instance pool. They must not run first on that pool: the rounding of a cached distance depends on
its batch, and best-of-grid, which has no inner folds, must get identical predictions. Where the outer fits depend on
the search, it runs first on separate pools.

With `one_pass=False`, the inner folds run first, and only the selected candidate is fitted.
"""

import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController

from mil.bags import Bags, as_bags
from mil.data.dataset import Dataset
from mil.evaluation.outputs import predict_oracle_outputs
from mil.evaluation.protocol import Method, Protocol, list_candidates
from mil.evaluation.record import FoldRecord, Outputs
from mil.evaluation.selection import EstimatorGrid, InnerSearch
from mil.evaluation.targets import Target
from mil.evaluation.targets.classification import compute_balanced_weights
from mil.preprocessing import BagScaler, Imputer
from mil.utils.machine import get_processor_name

MAX_INSTANCE_SCORES = 250_000  # per fold (2 MB); above this, only one candidate's instance outputs are stored
MAX_INSTANCE_ROWS = 250_000  # per run, for the repeats after the first, if no instance metric needs them
_get_thread_pools = cache(ThreadpoolController)


def get_checked_bags(data: Dataset) -> Bags:
    """Return a data set's validated bags with their coordinates, in a new instance pool."""
    return as_bags(data.bags, allow_nan=bool(data.impute)).with_coords(data.coords)


@dataclass
class FoldData:
    """The part of a data set that folds need. The flat `instance_labels` reach only the metrics and the oracle."""

    bags: Bags
    target: Target
    ids: np.ndarray
    instance_labels: np.ndarray | None
    impute: str | None
    is_benchmark: bool

    @classmethod
    def from_dataset(cls, data: Dataset) -> FoldData:
        labels = None if data.instance_labels is None else np.concatenate(data.instance_labels).astype(np.int8)
        ids = np.array([str(bag) for bag in data.bag_ids])
        return cls(get_checked_bags(data), Target.from_dataset(data), ids, labels, data.impute, data.benchmark)

    def stores_instances(self, repeat: int) -> bool:
        is_within_limit = repeat == 0 or (repeat + 1) * self.bags.n_instances <= MAX_INSTANCE_ROWS
        return self.instance_labels is not None or (is_within_limit and not self.is_benchmark)


@dataclass
class Fold:
    """One outer fold. The instance outputs of `instance_candidate` are stored regardless of their size."""

    data: FoldData
    method: Method
    protocol: Protocol
    repeat: int
    number: int
    train: np.ndarray
    test: np.ndarray
    instance_candidate: int | None = None

    @property
    def training_target(self) -> Target:
        return self.data.target.select_fold_split(self.repeat, self.number).take(self.train)

    @property
    def tunes_thresholds(self) -> bool:
        return self.data.target.tunes_thresholds(self.protocol.scoring)

    def create_search(self) -> InnerSearch | None:
        """Return the inner folds, if there is a candidate to select or a threshold to tune."""
        protocol = self.protocol
        if self.tunes_thresholds or (
            protocol.selection == "nested" and len(list_candidates(self.method, protocol)) > 1
        ):
            return InnerSearch(self.method, self.training_target, protocol, protocol.seed, self.repeat, self.number)
        return None


def run_fold(fold: Fold) -> FoldRecord:
    """Fit and test every candidate, or with `one_pass=False` the selected one."""
    start = time.process_time()
    # One BLAS thread even without workers, because the thread count affects rounding.
    with _get_thread_pools().limit(limits=1), warnings.catch_warnings(record=True, action="always") as caught:
        try:
            record = _compute_record(fold, caught)
        except SystemExit as error:  # it would end the caller or a worker without an error
            raise RuntimeError(f"{fold.method.name} called sys.exit({error.code!r}) in a fold.") from error
    return replace(record, seconds=time.process_time() - start, processor=get_processor_name())


def _compute_record(fold: Fold, caught: list[warnings.WarningMessage]) -> FoldRecord:
    candidates = list_candidates(fold.method, fold.protocol)
    points = fold.method.points()
    search = fold.create_search()
    scaled_bags = _iterate_scaled_bags(fold)
    truth, true_witness_rate = _get_truth(fold)
    indices = list(range(len(candidates)))
    instance_candidates = None

    if search and not fold.protocol.one_pass:
        scaled_bags = iter([_search_scalings(search, scaled_bags)])
        indices = [search.find_best()]
        points = [points[indices[0] % len(points)]]
    else:
        exceeds_limit = _exceeds_instance_limit(fold, len(candidates))
        if search and (exceeds_limit or fold.tunes_thresholds):
            _search_scalings(search, _iterate_scaled_bags(fold))
        if exceeds_limit and fold.instance_candidate is not None:
            instance_candidates = [fold.instance_candidate]
        elif exceeds_limit:
            instance_candidates = [search.find_best()] if search else []
    is_search_pending = search is not None and not search.held_out_outputs

    target = fold.training_target
    grid = EstimatorGrid.from_method(fold.method, target, points)
    outputs: dict[int, Outputs] = {}
    metadata: dict[int, dict[str, Any]] = {}
    for scaling, (train, test) in enumerate(scaled_bags):
        fits = [(0, grid.fit(0, train, target))] if len(indices) == 1 else grid.fit_all(train, target)
        for point, model in fits:
            index = indices[scaling * len(points) + point]
            instances = "size" in truth and (instance_candidates is None or index in instance_candidates)
            thresholds = None
            if fold.method.oracle:
                weights = compute_balanced_weights(truth["label"]) if fold.tunes_thresholds else None
                outputs[index] = predict_oracle_outputs(model, test, instances, truth, weights)
            else:
                thresholds = search.thresholds[index] if search and fold.tunes_thresholds else None
                outputs[index] = target.predict_outputs(model, test, instances, thresholds)
            metadata[index] = {"parameters": candidates[index]} | _describe_fit(model, caught, fold.method.oracle)
            if thresholds is not None:
                metadata[index]["thresholds"] = thresholds.tolist()
            caught.clear()
        if search and is_search_pending:
            search.evaluate_grid(train)

    stacked = _stack_outputs([outputs[index] for index in indices])
    fits_metadata = [metadata[index] for index in indices]
    record = FoldRecord(
        fold.repeat, fold.number, len(fold.train), true_witness_rate, 0.0, fits_metadata, truth, stacked
    )
    record.instance_candidates = instance_candidates
    record.selected = 0 if len(indices) == 1 else None
    if search:
        record.selected = indices.index(search.find_best())
        record.search_seconds = 0.0 if fold.tunes_thresholds else search.seconds
        record.search_warnings = sorted(search.warnings)
    return record


def _exceeds_instance_limit(fold: Fold, candidate_count: int) -> bool:
    score_count = candidate_count * fold.data.bags.sizes[fold.test].sum()
    is_large = candidate_count > 1 and score_count > MAX_INSTANCE_SCORES
    return is_large and fold.data.stores_instances(fold.repeat) and hasattr(fold.method.build(), "instance_scores")


def _stack_outputs(outputs: Sequence[Outputs]) -> Outputs:
    names = dict.fromkeys(name for candidate in outputs for name in candidate)
    return {name: np.stack([candidate[name] for candidate in outputs if name in candidate]) for name in names}


def _iterate_scaled_bags(fold: Fold) -> Iterator[tuple[Bags, Bags]]:
    """Yield the (training, test) bags under each scaling, in separate pools."""
    train, test = fold.data.bags.take(fold.train), fold.data.bags.take(fold.test)
    if fold.data.impute:
        imputer = Imputer.fit(train, fold.data.impute)
        train, test = imputer(train), imputer(test)
    for scaling in fold.protocol.scalings:
        scaler = BagScaler(scaling).fit(train)
        yield scaler.transform(train), scaler.transform(test)


def _search_scalings(search: InnerSearch, scaled_bags: Iterator[tuple[Bags, Bags]]) -> tuple[Bags, Bags]:
    """Search every scaling, and return the bags of the best one with their cached distances."""
    for scaling, (train, test) in enumerate(scaled_bags):
        search.evaluate_grid(train)
        if search.find_best() // len(search.grid.points) == scaling:
            best = train, test
    return best


def _get_truth(fold: Fold) -> tuple[dict[str, np.ndarray], float | None]:
    """Return `FoldRecord.truth`, and the fraction of witnesses in the positive training bags."""
    data = fold.data
    test_bags = data.bags.take(fold.test)
    truth = {"bag": data.ids[fold.test], "label": data.target.y[fold.test], "index": fold.test}
    if data.stores_instances(fold.repeat):
        truth["size"] = test_bags.sizes
    if data.instance_labels is None:
        return truth, None
    positive = fold.train[data.target.witness_bag_mask[fold.train]]
    labels = data.instance_labels[data.bags.take(positive).rows]
    rate = float(labels[labels >= 0].mean()) if labels.max() >= 0 else None
    return truth | {"instance_label": data.instance_labels[test_bags.rows]}, rate


def _describe_fit(model: Any, caught: Sequence[warnings.WarningMessage], oracle: bool) -> dict[str, Any]:
    rate = None if oracle else getattr(model, "witness_rate_", None)
    interval = None if oracle else getattr(model, "witness_rate_interval_", None)
    has_convergence_warning = any(issubclass(warning.category, ConvergenceWarning) for warning in caught)
    return {
        "witness_rate": None if rate is None else float(rate),
        "witness_rate_interval": None if interval is None else [float(limit) for limit in interval],
        "converged": bool(getattr(model, "converged_", True)) and not has_convergence_warning,
        "warnings": sorted({str(warning.message) for warning in caught}),
    }
