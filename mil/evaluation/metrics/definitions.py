"""The label, direction, range and format of each metric. Each `Target` supplies the functions of its own metrics.

No numerical library is imported, so that a stored run prints quickly.
"""

import math
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

_MIN_FIXED_POINT_VALUE = 0.01  # three decimals keep at least two significant digits


class Metric(NamedTuple):
    """The definition of one metric. Rates are stored as fractions.

    Attributes
    ----------
    percent : bool
        Whether it is displayed as a percentage.
    greater_is_better : bool or None
        None if it does not measure quality, as for a witness rate.
    low, high : float
        The range of values. A metric without an upper bound is in the units of the target.
    is_bag_level : bool
        Whether it evaluates bag predictions, and not instance predictions.
    uses_labels : bool
        Whether it depends on predicted labels, and therefore on the decision threshold.
    """

    label: str
    percent: bool = True
    greater_is_better: bool | None = True
    low: float = 0.0
    high: float = 1.0
    is_bag_level: bool = True
    uses_labels: bool = False

    def format(self, value: float) -> str:
        """Format a value without its unit. Small values in target units get three significant digits."""
        if math.isinf(self.high) and 0 < abs(value) < _MIN_FIXED_POINT_VALUE:
            return f"{value:#.3g}"
        return f"{100 * value:.1f}" if self.percent else f"{value:.3f}"

    def round(self, value: float, digits: int) -> float:
        """Round to `digits` decimals, or to as many significant digits for a value below 1 in target units."""
        return float(f"{value:.{digits}g}") if math.isinf(self.high) and abs(value) < 1 else round(float(value), digits)

    def check_value(self, value: Any) -> float:
        """Convert a stored value to float, and raise ValueError if it is out of range."""
        number = float(value)
        if not (math.isfinite(number) and self.low <= round(number, 9) <= self.high):  # sums can exceed 1 by an ulp
            raise ValueError(f"{value!r} is not a valid {self.label} ({self.low:g} to {self.high:g}).")
        return number


METRICS = {
    "accuracy": Metric("accuracy", uses_labels=True),
    "balanced_accuracy": Metric("balanced accuracy", uses_labels=True),
    "auc": Metric("AUC", percent=False),
    "lrap": Metric("label-ranking average precision", percent=False),
    "hamming_loss": Metric("Hamming loss", percent=False, greater_is_better=False, uses_labels=True),
    "r2": Metric("R²", percent=False, low=-math.inf),
    "rmse": Metric("RMSE", percent=False, greater_is_better=False, high=math.inf),
    "spearman": Metric("Spearman's correlation", percent=False, low=-1.0),
    "concordance": Metric("concordance", percent=False),
    "witness_rate": Metric("witness rate, estimated", greater_is_better=None, is_bag_level=False),
    "witness_rate_low": Metric("witness rate, at least", greater_is_better=None, is_bag_level=False),
    "witness_rate_high": Metric("witness rate, at most", greater_is_better=None, is_bag_level=False),
    "true_witness_rate": Metric("witness rate, true", greater_is_better=None, is_bag_level=False),
    "witness_rate_coverage": Metric("witness rate, interval coverage", greater_is_better=None, is_bag_level=False),
    "instance_error": Metric("instance error", greater_is_better=False, is_bag_level=False),
    "instance_auc": Metric("instance AUC", percent=False, is_bag_level=False),
    "instance_ap": Metric("instance average precision", percent=False, is_bag_level=False),
    "instance_f1": Metric("instance F1", percent=False, is_bag_level=False),
}
RATE = Metric("rate")
check_rate = RATE.check_value
_OPTIONAL_COLUMNS = {"witness_rate_low", "witness_rate_high", "witness_rate_coverage", "instance_f1"}
_OPTIONAL_COLUMNS |= {"lrap", "hamming_loss", "r2", "rmse", "spearman", "concordance"}


def select_table_metrics(metrics_by_run: Iterable[Collection[str]]) -> list[str]:
    """List the metric columns of a report table. An optional column appears only if some run has that metric."""
    present = {name for names in metrics_by_run for name in names}
    return [name for name in METRICS if name in present or name not in _OPTIONAL_COLUMNS]
