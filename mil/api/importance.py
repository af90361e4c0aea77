"""Permutation feature importance."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone

import mil.data
from mil.api.arguments import validate_data
from mil.api.unseen_bags import find_seen_bags, get_unseen_indices
from mil.bags import Bags, to_dense
from mil.data import Dataset
from mil.evaluation.execution.fold import get_checked_bags
from mil.evaluation.targets import Target
from mil.exceptions import InputError
from mil.model_selection.grid_search import fit_point
from mil.persistence.model import Model
from mil.preprocessing import Imputer
from mil.utils.memory import check_available_memory

if TYPE_CHECKING:
    import pandas as pd

type Trial = tuple[Model, Bags, Target]  # a model, with held-out bags and their targets


def permutation_importance(
    model: Any,
    data: Dataset | str,
    *,
    scoring: str | None = None,
    repeats: int = 5,
    folds: int = 5,
    refit: bool | None = None,
    seed: int = 0,
) -> "pd.DataFrame":
    """Measure the loss in a held-out metric when one feature is shuffled across all instances.

    Correlated features substitute for each other, so each may appear unimportant. The bags are predicted `repeats`
    times per feature, which is practical for tens of features but not for thousands.

    Parameters
    ----------
    model : Model or estimator
        From `mil.fit` or `mil.load_model`, or any fitted classifier over bags.
    data : Dataset or str
        Labelled bags, unscaled; or a benchmark's name.
    scoring : str, optional
        The metric; for classes, "auc" by default.
    repeats : int, default=5
        The number of shuffles per feature.
    folds : int, default=5
        The folds of a refit. Groups stay together.
    refit : bool, optional
        With True, the model's settings are fitted again on each training fold of the data, and evaluated on the rest.
        With False, the model itself is evaluated on the bags that it was not trained on. By default it is
        refitted unless it has a record of its training bags and `data` contains others.
    seed : int, default=0
        The seed of the shuffles and the folds.

    Returns
    -------
    pandas.DataFrame
        One row per feature, the most important first: `feature`, and the loss in the metric as `importance_mean` and
        `importance_std`, over the shuffles. A feature without a name has its position, from 0.

    Examples
    --------
    >>> import mil, numpy as np
    >>> bags = list(np.random.default_rng(0).normal(size=(40, 5, 3)))
    >>> for bag in bags[::2]:
    ...     bag[0, 2] += 6
    >>> data = mil.data.Dataset(bags, np.array([1, 0] * 20), np.arange(40), feature_names=["a", "b", "c"])
    >>> mil.permutation_importance(mil.fit(data, "pooled"), data)["feature"][0]
    'c'
    """
    import pandas as pd

    for name, value, minimum in (("repeats", repeats, 1), ("folds", folds, 2)):
        if not isinstance(value, int | np.integer) or value < minimum:
            raise InputError(f"{name} must be an integer of at least {minimum}; got {value!r}.")
    model = model if isinstance(model, Model) else Model.of(model)
    data = validate_data(data)
    loaded = model.aligned(mil.data.load(data) if isinstance(data, str) else data)
    target = _build_target(model, loaded)
    metric = target.resolve_scoring(scoring or target.ranking_metric)
    if refit is None:
        refit = model.training is None or bool(np.logical_or(*find_seen_bags(model, loaded)).all())
    trials = (
        _make_refit_trials(model, loaded, target, folds, seed)
        if refit
        else [_make_holdout_trial(model, loaded, target)]
    )
    generator = np.random.default_rng(seed)
    losses = np.mean([_compute_losses(trial, metric, repeats, generator) for trial in trials], axis=0)
    table = pd.DataFrame({"feature": model.feature_names or loaded.feature_names or range(len(losses))})
    table["importance_mean"] = losses.mean(axis=1)
    table["importance_std"] = losses.std(axis=1)
    return table.sort_values("importance_mean", ascending=False, kind="stable", ignore_index=True)


def _build_target(model: Model, data: Dataset) -> Target:
    if data.labels is None:
        raise InputError(f"{data.name} has no labels, and importance is measured against those.")
    try:
        return model.target.encode_new_data(data, model.labels)
    except InputError as error:
        raise InputError(f"No importance on {data.name}: {error}") from error


def _make_holdout_trial(model: Model, data: Dataset, target: Target) -> Trial:
    indices = get_unseen_indices(model, data)
    if not len(indices):
        raise InputError(f"The model has seen all bags of {data.name}. Pass other bags, or omit refit=False.")
    target.check_testable(indices, "those that the model has not seen")
    return model, get_checked_bags(data).take(indices), target.take(indices)


def _make_refit_trials(model: Model, data: Dataset, target: Target, folds: int, seed: int) -> Iterator[Trial]:
    """Refit the model's parameters on each training fold."""
    bags = get_checked_bags(data)
    unfitted = target.adapt_estimator(clone(model.estimators[0]))
    for train, test in target.draw_inner_splits(folds, seed):
        train_bags = bags.take(train).detach()
        imputer = model.imputer and Imputer.fit(train_bags, model.imputer.method)
        train_bags = imputer(train_bags) if imputer else train_bags
        scaler = model.scaler and clone(model.scaler).fit(train_bags)
        train_bags = scaler.transform(train_bags) if scaler else train_bags
        train_target = target.take(train)
        estimator = fit_point(
            unfitted, _get_encoded_parameters(unfitted), train_bags, train_target.y, train_target.groups
        )
        refitted = replace(model, estimator=estimator, scaler=scaler, imputer=imputer, calibration=None)
        yield refitted, bags.take(test), target.take(test)


def _get_encoded_parameters(estimator: Any) -> dict[str, Any]:
    """Return the parameter changes that let an estimator fitted on named labels be fitted on class codes."""
    parameters = estimator.get_params()
    changes: dict[str, Any] = {name: None for name in parameters if name.endswith("pos_label")}
    for name, value in parameters.items():
        if name.endswith("class_weight") and isinstance(value, dict) and not set(value) <= {0, 1}:
            raise InputError("A model with class weights by label cannot be refitted. Give new bags and refit=False.")
    return changes


def _compute_losses(trial: Trial, metric: str, repeats: int, generator: np.random.Generator) -> np.ndarray:
    """Return the loss in `metric`, with shape (n_features, repeats)."""
    model, bags, target = trial
    check_available_memory(3 * 8 * bags.n_instances * bags.n_features, "Shuffling the features", "give fewer bags")
    X = np.array(to_dense(bags.X))

    def compute_score() -> float:
        shuffled = model.prepared(bags.with_instances(X.copy()))
        return target.compute_signed_metric(
            metric, target.y, target.predict_outputs(model.predictor, shuffled, False, model.thresholds)
        )

    unshuffled = compute_score()
    losses = np.zeros((bags.n_features, repeats))
    for feature in range(bags.n_features):
        values = X[:, feature].copy()
        for repeat in range(repeats):
            X[:, feature] = generator.permutation(values)
            losses[feature, repeat] = unshuffled - compute_score()
        X[:, feature] = values
    return losses
