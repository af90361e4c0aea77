"""The bag classifier of SVR-SVM+, which maps the ratios of a bag to its log-odds."""

from dataclasses import dataclass

import numpy as np

from mil.bags import Bags
from mil.methods.base import Training
from mil.methods.calibration import Calibration, fit_calibration
from mil.objectives import BINARY

TAIL_QUANTILE = 0.99  # quantile of the negative instances' ratios at which their upper tail starts


@dataclass
class BagRule:
    """A logistic model on a bag's maximum ratio, standardised on the negative bags, and on its mean ratio.

    The maximum of many ratios is noisy, so the linear route adds a third feature: the mean excess of the ratios over
    `tail`, divided by `excess`, the same mean for the negative instances.
    """

    centre: float
    scatter: float
    use_mean: bool
    logistic: Calibration
    tail: float | None = None
    excess: float = 1.0

    @classmethod
    def fit(cls, data: Training, ratios: np.ndarray, use_mean: bool, use_tail: bool = False) -> BagRule:
        maxima = data.bags.max(ratios)
        negative_maxima = maxima[~data.positive]
        centre = float(np.median(negative_maxima))
        scatter = float(np.median(np.abs(negative_maxima - centre)))
        scatter = max(scatter, 1e-3 * float(np.ptp(maxima)), 1e-9)  # all negative bags may have equal scores
        rule = cls(centre, scatter, use_mean, Calibration(np.zeros(0), 0.0, np.inf))
        if use_tail:
            rule._fit_tail(ratios[~data.in_positive_bag])
        rule.logistic = fit_calibration(BINARY, rule._compute_features(data.bags, ratios), data.positive, data.weights)
        return rule

    def __call__(self, bags: Bags, ratios: np.ndarray) -> np.ndarray:
        return self.logistic(self._compute_features(bags, ratios))

    def _fit_tail(self, negative_ratios: np.ndarray) -> None:
        self.tail = float(np.quantile(negative_ratios, TAIL_QUANTILE))
        self.excess = max(float(_compute_excess(negative_ratios, self.tail).mean()), 1e-4 * self.scatter)

    def _compute_features(self, bags: Bags, ratios: np.ndarray) -> np.ndarray:
        # arcsinh limits the influence of outlying bags on the slope.
        columns = [np.arcsinh((bags.max(ratios) - self.centre) / self.scatter)]
        if self.use_mean:
            columns.append(bags.sum(ratios) / bags.sizes)
        if self.tail is not None:
            mean_excess = bags.sum(_compute_excess(ratios, self.tail)) / bags.sizes
            columns.append(np.arcsinh(mean_excess / self.excess))
        return np.column_stack(columns)


def _compute_excess(ratios: np.ndarray, tail: float) -> np.ndarray:
    excess = ratios - tail
    return np.maximum(excess, 0, out=excess)
