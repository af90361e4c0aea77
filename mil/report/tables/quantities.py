"""The values that a table can show for a run: stored metrics, and quantities derived from stored results."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from mil.evaluation.metrics.definitions import METRICS
from mil.report.rendering.elements import Citation, Record, format_percent
from mil.report.results.reported_run import ReportedRun


@dataclass(frozen=True)
class Quantity:
    """A number per run, and its presentation.

    Attributes
    ----------
    column, label : str
        Its name in a CSV file, and in a sentence.
    unit : str
        "%" or "points" for a fraction that is shown multiplied by 100, and otherwise empty.
    get_value : callable
        Returns None for a run that lacks the quantity.
    sign : int
        1 if greater is better, -1 if smaller is better, and 0 if it is not a score.
    metric : str
        The stored metric that has its standard deviation, if any.
    """

    column: str
    label: str
    unit: str
    get_value: Callable[[ReportedRun], float | None]
    format: Callable[[float], str]
    sign: int
    metric: str = ""
    citations: tuple[Citation, ...] = ()

    def get_range(self, run: ReportedRun) -> tuple[float, float] | None:
        """Return the limits that a run stores instead of a value that its data do not determine."""
        low, high = (run.mean.get(f"{self.metric}_{limit}") for limit in ("low", "high"))
        return None if low is None or high is None else (low, high)

    @property
    def title(self) -> str:
        return self.label[0].upper() + self.label[1:]

    @property
    def header(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    @property
    def unit_phrase(self) -> str:
        return " in percent" if self.unit else ""

    @property
    def scale(self) -> int:
        return 100 if self.unit else 1

    def is_available(self, runs: Iterable[ReportedRun]) -> bool:
        return any(self.get_value(run) is not None or self.get_range(run) for run in runs)


@cache
def get_quantity(metric: str) -> Quantity:
    """Return the quantity for the mean of one of `METRICS`. Fractions are shown in percent."""
    definition = METRICS[metric]
    is_fraction = (definition.low, definition.high) == (0, 1)
    return Quantity(
        column=f"{metric}_mean",
        label=definition.label,
        unit="%" if is_fraction else "",
        get_value=lambda run: run.mean.get(metric),
        format=format_percent if is_fraction else definition.format,
        sign={True: 1, False: -1, None: 0}[definition.greater_is_better],
        metric=metric,
    )


def list_bag_quantities(runs: Iterable[ReportedRun]) -> list[Quantity]:
    """Return the bag metrics of these runs, with each target's main metric first."""
    metrics = dict.fromkeys(metric for run in runs for metric in [run.main_metric, *run.mean])
    return [get_quantity(metric) for metric in metrics if METRICS[metric].is_bag_level]


def filter_available(quantities: Iterable[Quantity], runs: Sequence[ReportedRun]) -> list[Quantity]:
    return [quantity for quantity in quantities if quantity.is_available(runs)]


def make_metric_record(run: ReportedRun, metrics: Iterable[str]) -> Record:
    """Return the columns `<metric>_mean` and `<metric>_std` of each metric."""
    statistics = {"mean": run.mean, "std": run.std}
    return {f"{metric}_{name}": values.get(metric) for metric in metrics for name, values in statistics.items()}


def _compute_rate_error(run: ReportedRun) -> float | None:
    estimate = run.mean.get("witness_rate")
    true_rate = run.mean.get("true_witness_rate")
    return None if estimate is None or true_rate is None else round(abs(estimate - true_rate), 10)


def _get_seconds(run: ReportedRun) -> float | None:
    return run.seconds_per_fold if run.cpu_seconds else None


def _compute_bag_error(run: ReportedRun) -> float | None:
    return 1 - run.mean["accuracy"] if "accuracy" in run.mean else None


ACCURACY = get_quantity("accuracy")
AUC = get_quantity("auc")
INSTANCE_AP = get_quantity("instance_ap")
WITNESS_RATE = get_quantity("witness_rate")
RATE_COVERAGE = get_quantity("witness_rate_coverage")
TRUE_WITNESS_RATE = get_quantity("true_witness_rate")
BAG_ERROR = replace(ACCURACY, label="bag error", get_value=_compute_bag_error, sign=-1)
AUC_WITHIN_FOLDS = Quantity(
    "auc_within_folds", "AUC within folds", "%", lambda run: run.auc_within_folds, format_percent, 1
)
BRIER_CITATION = Citation("Statistics", "Brier score", ("brier1950",))
BRIER = Quantity("brier", "Brier score", "", lambda run: run.brier, "{:.3f}".format, -1, citations=(BRIER_CITATION,))
RATE_ERROR = Quantity("witness_rate_error", "witness rate error", "points", _compute_rate_error, format_percent, -1)
CPU_SECONDS = Quantity("cpu_seconds_a_fold", "CPU seconds per fold", "", _get_seconds, "{:.2f}".format, 0)
