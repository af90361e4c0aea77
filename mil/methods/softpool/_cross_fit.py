"""Combination of the trained candidates into one model per output, calibrated and weighted on held-out bags."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from mil.bags import Bags
from mil.base import Training
from mil.methods.base.components import estimate_sample_bytes
from mil.methods.base.held_out import TrainingScores
from mil.methods.calibration import MIN_SLOPE, Calibration, fit_calibration
from mil.methods.softpool._pooling import CHUNK_VALUES, SoftPool
from mil.methods.softpool._prior import Prior
from mil.methods.softpool._training import Candidates
from mil.objectives import MULTILABEL
from mil.utils.cache import CacheSlot

# Pairs of sharpness and penalty: for a bag's mean score, its mean likelihood ratio, and approximately its maximum.
SETTINGS = np.array([(0.01, 0.003), (0.01, 0.05), (1, 0.003), (1, 0.03), (4, 0.03), (4, 0.3)])
TEMPERATURE = 2.0  # of the softmax over the settings' held-out log-likelihoods


@dataclass
class SoftPoolFit:
    """One output's model, the weight of each setting in it, and its scores of the training data."""

    model: SoftPool
    weights: dict[str, float]
    scores: TrainingScores


_FIT: CacheSlot[SoftPoolFit] = CacheSlot("soft pool fit", latest_only=True)


def fit_pools(data: Training, seed: int | None, settings: np.ndarray = SETTINGS) -> list[SoftPoolFit]:
    """Fit one model per output. For several outputs, `data.weights` has one column each, with 0 for a missing label.

    In addition to the training epochs, this takes two passes over the bags and a sample.
    """
    offset, scale = data.objective.compute_standardization(data.y, data.weights)
    data = replace(data, y=(data.y - offset) / scale)
    candidates = Candidates(data, Prior.fit(data.bags), settings)
    candidates.train(np.random.default_rng(seed))
    fits = [_combine_candidates(candidates, settings, output, offset, scale) for output in range(candidates.shape[1])]
    _add_instance_scores(data, fits)
    return fits


def fit_pool(data: Training, seed: int | None) -> SoftPoolFit:
    """Fit a single output. The result is cached, because two members of an ensemble need the same fit."""
    arrays = (data.bags.members, data.y, data.weights, data.fold_indices)
    key = (*(array.tobytes() for array in arrays), seed)
    return data.bags.pool.shared.fetch(_FIT, lambda: fit_pools(data, seed)[0], key)


def estimate_soft_pool_bytes(bags: Bags, fold_count: int, output_count: int = 1) -> float:
    """Estimate the peak memory of `fit_pools`."""
    model_count = fold_count * output_count * len(SETTINGS)
    row = bags.nbytes / bags.n_instances * bags.dtype.itemsize / 8 + 16.0 * model_count
    chunk = 2 * max(bags.sizes.max() * row, min(16.0 * CHUNK_VALUES, bags.n_instances * row))
    tables = 8.0 * model_count * (8 * bags.n_features + 4 * len(bags))
    statistics = 0 if bags.streamed else 2.0 * bags.nbytes
    return max(chunk, estimate_sample_bytes(bags), statistics) + tables + (16.0 * output_count + 16) * bags.n_instances


def _calibrate_setting(data: Training, output: int, held_out: np.ndarray) -> Calibration:
    """Calibrate one setting's held-out scores. The result's loss is a negative log-likelihood."""
    objective, y, weights = data.objective, data.y, data.weights
    if objective is MULTILABEL:
        known = weights[:, output] > 0
        held_out, y, weights = held_out[known], y[known, output], weights[known, output]
    if objective.has_free_scale:  # least squares, with normal errors of the estimated variance
        fit = fit_calibration(objective, held_out[:, None], y, weights, MIN_SLOPE * held_out.std(), penalty=0.0)
        return replace(fit, loss=len(y) / 2 * np.log(2 * fit.loss / weights.sum() + 1e-12))
    return fit_calibration(objective, held_out[:, None], y, weights / (weights.mean() if objective.couples_bags else 1))


def _combine_candidates(
    candidates: Candidates, settings: np.ndarray, output: int, offset: float, scale: float
) -> SoftPoolFit:
    """Average the calibrated settings by their weights, then the folds equally, in the target's original units."""
    scores = candidates.scores[:, :, output]
    held_out = scores[np.arange(len(scores)), candidates.data.fold_indices]
    calibrations = [_calibrate_setting(candidates.data, output, column) for column in held_out.T]
    weights = softmax([-calibration.loss / TEMPERATURE for calibration in calibrations])
    slopes = scale * weights * [calibration.coef[0] for calibration in calibrations]
    intercept = offset + scale * weights @ [calibration.intercept for calibration in calibrations]

    columns = np.arange(len(candidates.intercept)).reshape(candidates.shape)[:, output].ravel()
    fold_count = candidates.shape[0]
    column_weights = np.tile(slopes, fold_count) / fold_count
    model = SoftPool(
        candidates.coef[:, columns],
        candidates.sharpness[columns],
        candidates.prior.center,
        candidates.prior.low,
        candidates.prior.high,
        column_weights,
        float(intercept + candidates.intercept[columns] @ column_weights),
    )
    names = [f"sharpness {sharpness:g}, penalty {penalty:g}" for sharpness, penalty in settings]
    training_scores = TrainingScores(held_out @ slopes + intercept, scores.mean(axis=1) @ slopes + intercept)
    return SoftPoolFit(model, dict(zip(names, weights.tolist(), strict=True)), training_scores)


def _add_instance_scores(data: Training, fits: list[SoftPoolFit]) -> None:
    bags = data.bags
    fold_count = len(data.folds)
    terms = np.hstack([fit.model.coef * fit.model.column_weights for fit in fits])
    directions = fold_count * terms.reshape(bags.n_features, -1, len(fits[0].weights)).sum(
        axis=2
    )  # by output, then fold
    offsets = fits[0].model.center @ directions
    directions = directions.astype(bags.dtype)
    held_out = np.empty((len(fits), bags.n_instances))
    fitted = np.empty_like(held_out)
    for rows, block in bags.blocks():
        scores = (block @ directions - offsets).reshape(-1, len(fits), fold_count)
        held_out[:, rows] = scores[np.arange(len(scores)), :, data.instance_folds[rows]].T
        fitted[:, rows] = scores.mean(axis=2).T
    for output, fit in enumerate(fits):
        fit.scores.held_out_instances = held_out[output]
        fit.scores.fitted_instances = fitted[output]
