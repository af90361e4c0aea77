"""Parameter selection and fitting of a final model."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from mil.api.arguments import validate_data, validate_method
from mil.api.configs import Settings
from mil.bags import Bags
from mil.data import Dataset
from mil.evaluation import Method, Protocol, predefined_splits
from mil.evaluation.execution.fold import get_checked_bags
from mil.evaluation.execution.plan import check_method, check_scalings
from mil.evaluation.selection import EstimatorGrid, InnerSearch
from mil.evaluation.targets import Target
from mil.exceptions import ChanceWarning, InputError
from mil.persistence.model import Model
from mil.persistence.training import TrainingRecord
from mil.preprocessing import BagScaler, Imputer

type Logger = Callable[[str], None]


def fit(
    data: Dataset | str,
    method: Any = "auto",
    *,
    scaling: str | Sequence[str] | None = None,
    scoring: str | None = None,
    inner_folds: int | None = None,
    seed: int | None = None,
    memory_gb: float | None = None,
) -> Model:
    """Select a method's parameters by cross-validation, and fit it. The result equals that of `task=fit`.

    All bags are used, except the test part of a predefined split. None selects the command line's default.

    Parameters
    ----------
    data : Dataset or str
        The bags with their labels, or a benchmark's name.
    method : str or estimator, default="auto"
        A name selects the same config as `method=`, including its grid. An estimator is fitted unchanged.
    scaling : str or list of str, optional
        The `method` of `mil.BagScaler`. A list is searched.
    scoring : str, optional
        The selection metric, such as "auc".
    inner_folds : int, optional
        The folds on which settings are compared. Groups stay together.
    seed : int, optional
        The seed of those folds, and of every `random_state` that is None.
    memory_gb : float, optional
        The memory limit; by default, the available memory.

    Returns
    -------
    Model
        It takes unscaled bags, and predicts the data's labels. `mil.save_model` stores it.

    Warns
    -----
    mil.ChanceWarning
        If the held-out training bags are ranked no better than chance.

    Examples
    --------
    >>> import mil
    >>> data = mil.data.load("synthetic", n_bags=40, witness_rate=1)
    >>> model = mil.fit(data, "svrsvm_plus")
    >>> model.predictions(data).columns.tolist()
    ['bag', 'score', 'predicted', 'probability', 'label']
    """
    values = {"dataset.scaling": scaling, "scoring": scoring, "cv.inner_folds": inner_folds, "seed": seed}
    settings = Settings(values | {"memory_gb": memory_gb})
    data = validate_data(data)
    (job, selected_method), *others = settings.build_jobs(data, validate_method(method))
    if others:
        raise InputError(f"{data} names {len(others) + 1} data sets, and a model is fitted on one.")
    loaded = data if isinstance(data, Dataset) else job.load_data()
    return fit_model(loaded, selected_method, job.build_protocol(selected_method), job.get_resources()["memory_gb"])


def check_fittable(method: Method, protocol: Protocol) -> None:
    """Raise InputError for settings that cannot be fitted on any data."""
    if method.oracle:
        raise InputError(
            f"{method.name} is an oracle: it sets its thresholds by the test labels, so there is no model to "
            "save. Fit an ordinary method, such as method=svrsvm."
        )
    check_scalings(protocol)


def fit_model(
    data: Dataset, method: Method, protocol: Protocol, memory_gb: float | None = None, log: Logger = lambda _: None
) -> Model:
    """Implement `fit`. `log` receives a message before each step."""
    check_fittable(method, protocol)
    method = method.seeded(protocol.seed)
    raw_bags, target = _get_training_part(data, log)
    target.check_method(method)
    target.resolve_scoring(protocol.scoring)
    check_method(method, raw_bags, 1, memory_gb, target)
    imputer = Imputer.fit(raw_bags, data.impute) if data.impute else None
    imputed_bags = imputer(raw_bags) if imputer else raw_bags

    with threadpool_limits(limits=1):  # as in a fold: the thread count would change the rounding
        search = _run_search(method, protocol, imputed_bags, target, log)
        best = search.find_best() if search else 0
        scaling, point = divmod(best, len(method.points()))
        scaler = BagScaler(protocol.scalings[scaling]).fit(imputed_bags)
        estimator = EstimatorGrid.from_method(method, target).fit(point, scaler.transform(imputed_bags), target)

    # A benchmark's group numbers do not identify groups in other data sets.
    training = TrainingRecord.of(raw_bags, None if data.benchmark else target.groups, data.merged_groups)
    return Model(
        estimator,
        scaler,
        target.names,
        target.list_known_labels(data),
        data.feature_names,
        method=method.config(),
        parameters=method.points()[point],
        imputer=imputer,
        training=training,
        held_out=_get_held_out_metrics(estimator, target, search, method.name),
        kind=target.kind,
        dropped_features=data.dropped_features,
        thresholds=search.thresholds[best] if search else None,
    )


def _get_training_part(data: Dataset, log: Logger) -> tuple[Bags, Target]:
    """Return all bags except those that a single predefined split excludes from training."""
    bags = get_checked_bags(data)
    parts = predefined_splits.get_single_split(data.split)
    target = replace(Target.from_dataset(data), split=parts)
    indices = np.arange(len(bags)) if parts is None else predefined_splits.get_training_indices(parts)
    target.check_trainable(indices, "the training bags")
    if len(indices) == len(bags):
        return bags, target
    test_count = np.sum(parts == "test")
    unlisted_count = len(bags) - len(indices) - test_count
    unlisted = f", and {unlisted_count:,} that the split does not list" if unlisted_count else ""
    log(f"Leaving out the {test_count:,} bags marked test{unlisted}.")
    return bags.take(indices).detach(), target.take(indices)


def _run_search(method: Method, protocol: Protocol, bags: Bags, target: Target, log: Logger) -> InnerSearch | None:
    """Search all scalings and grid points. Return None if there is nothing to select."""
    count = len(method.points()) * len(protocol.scalings)
    if count == 1 and not target.tunes_thresholds(protocol.scoring):
        return None
    grouping = "" if target.groups is None else ", keeping groups together"
    strategy = f"by cross-validation{grouping}" if target.validation is None else "on the validation part"
    action = f"Comparing {count} settings" if count > 1 else "Tuning the decision threshold"
    log(f"{action} of {method.name} {strategy}.")
    search = InnerSearch(method, target, protocol, protocol.seed)
    for scaling in protocol.scalings:
        search.evaluate_grid(BagScaler(scaling).fit(bags).transform(bags))
    for message, category in sorted(search.warnings.items()):
        warnings.warn(message, category, stacklevel=4)
    return search


def _get_held_out_metrics(estimator: Any, target: Target, search: InnerSearch | None, name: str) -> dict[str, float]:
    """Return the estimator's own held-out metric if it has one, and otherwise that of the search."""
    metric = target.ranking_metric
    stored_value = getattr(estimator, f"held_out_{metric}_", None)
    if stored_value is not None:
        return {metric: float(stored_value)}
    scores = getattr(estimator, "held_out_scores_", None)
    if scores is not None and np.shape(scores)[:1] == target.y.shape[:1] and not hasattr(estimator, "classes_"):
        return {metric: target.compute_metric(metric, target.y, {"score": scores})}
    if search is None:
        return {}
    outputs = search.held_out_outputs[search.find_best()]
    if search.held_out_target.is_at_chance(outputs):
        warnings.warn(
            f"Even the best setting of {name} ranks the held-out training bags no better than chance, so do not "
            "trust its predictions. The features may be uninformative, or there may be too few bags.",
            ChanceWarning,
            stacklevel=4,
        )
    return {metric: target.compute_metric(metric, search.held_out_target.y, outputs)}
