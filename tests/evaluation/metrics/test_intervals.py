import numpy as np
import pytest
from scipy import stats

from mil.evaluation.metrics.intervals import GroupedSample
from mil.evaluation.targets import BinaryTarget

DESIGNS = {
    "5 positive bags": (np.repeat([1, 0], [5, 45]), None),
    "5 groups of both classes": (np.arange(60) % 2, np.repeat(range(5), [4, 8, 8, 16, 24])),
    "5 groups of one class each": (np.arange(40) // 8 % 2, np.arange(40) // 8),
    "5 bags in each of three classes": (np.arange(15) % 3, None),
}


@pytest.mark.parametrize(
    ("design", "correlation"), [(name, 0) for name in DESIGNS] + [(name, 0.9) for name in DESIGNS if "groups" in name]
)
def test_interval_coverage_in_small_samples(design, correlation):
    """Margins are normal with a shared group effect, so the true value of each statistic is known."""
    y, groups = DESIGNS[design]
    classes = np.unique(y)
    sample = GroupedSample(y, groups)
    rng = np.random.default_rng(0)
    for true_auc in (0.5, 0.8, 0.93, 0.99):
        separation = stats.norm.ppf(true_auc) / np.sqrt(2)
        true_rate = stats.norm.cdf(separation)
        covered = []
        for _ in range(50):
            shared = rng.normal(size=sample.group_count)[sample.group_codes]
            margin = separation + np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * rng.normal(size=len(y))
            recalls = [sample.compute_proportion(margin > 0, mask=y == k) for k in classes]
            aucs = [sample.compute_auc(y == k, np.where(y == k, margin, -margin)) for k in classes[len(classes) == 2 :]]
            limits = np.array(
                [
                    sample.compute_interval(statistic)[1:]
                    for statistic in (sample.compute_mean(aucs), sample.compute_mean(recalls), recalls[1])
                ]
            )
            assert (limits[:, 0] < limits[:, 1]).all()
            truth = [true_auc, true_rate, true_rate]
            covered.append((limits[:, 0] <= truth) & (truth <= limits[:, 1]))
        assert np.mean(covered, axis=0).min() >= 0.9, true_auc


@pytest.mark.parametrize("correct", range(6))
def test_homogeneous_groups_give_clopper_pearson_interval(correct):
    groups = np.repeat(range(5), 8)
    sample = GroupedSample(np.zeros(40, int), groups)
    exact = stats.binomtest(correct, 5).proportion_ci()
    assert sample.compute_interval(sample.compute_proportion(groups < correct, mask=groups >= 0))[1:] == pytest.approx(
        tuple(exact)
    )


def test_grouped_interval_width_is_close_to_bootstrap():
    rng = np.random.default_rng(0)
    correct = rng.normal(size=(100, 1)) + rng.normal(size=(100, 3)) > -1.2
    groups = np.repeat(range(100), 3)
    sample = GroupedSample(groups % 2, groups)
    interval = sample.compute_interval(sample.compute_proportion(correct.ravel(), mask=groups >= 0))[1:]
    bootstrap = stats.bootstrap([correct.mean(axis=1)], np.mean, n_resamples=2000, random_state=0).confidence_interval
    assert 1 < np.ptp(interval) / np.ptp(bootstrap) < 1.2


@pytest.mark.parametrize("size", [10, 20_000])
def test_perfect_score_has_positive_interval_width(size):
    y = np.arange(size) % 2
    diagnostics = BinaryTarget(y).diagnose_predictions({"score": y + 0.0, "predicted": y})
    for cell in [*diagnostics.list_tables()[0].rows[0][1:], *diagnostics.format_overall().values()]:
        low, high = cell.partition("(")[2].rstrip(")").split(" to ")
        assert float(low) < float(high)


def test_withheld_interval_reports_reason():
    y = np.repeat([0, 0, 0, 1], 3)
    target = BinaryTarget(y, np.arange(12) // 3, classes=["no", "yes"])
    diagnostics = target.diagnose_predictions({"score": y + 0.0, "predicted": y})
    assert diagnostics.list_tables()[0].rows == [
        ["yes", "1.000 (no interval)", "100.0 % (no interval)", "100.0 % (29.2 to 100.0)"]
    ]
    assert "only one tested group has the class 'yes'" in diagnostics.list_notes()[-1]


@pytest.mark.parametrize(("positive_count", "negative_count"), [(5, 5), (3, 17)])
def test_auc_variance_matches_delong_formula(positive_count, negative_count):
    positive = np.repeat([True, False], [positive_count, negative_count])
    scores = (np.random.default_rng(0).normal(size=len(positive)) + 0.5 * positive).round(1)
    kernel = (np.sign(scores[positive, None] - scores[~positive]) + 1) / 2
    expected = kernel.mean(axis=1).var(ddof=1) / positive_count + kernel.mean(axis=0).var(ddof=1) / negative_count
    assert GroupedSample(positive).compute_auc(positive, scores).variance == pytest.approx(expected)
