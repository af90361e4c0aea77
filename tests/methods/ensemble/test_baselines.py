"""`auto` on bags with baselines of their own: its members, its instance scores and its witness rate."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import mil
from mil.bags import as_bags
from mil.base import Training
from mil.cli.tasks.fit import _format_witness_rate
from mil.methods.base.baselines import refine_witness_estimate
from mil.methods.ensemble._members import SMALL_BAG_MEMBERS, has_bag_baselines
from tests.samples import make_baseline_bags


@pytest.mark.parametrize(
    ("baseline", "size", "expected"), [(1, 20, True), (0, 8, False), (0, 200, False), (8, 4, False)]
)
def test_baselines_are_detected(baseline, size, expected):
    assert has_bag_baselines(as_bags(make_baseline_bags(0, baseline, size=size)[0])) == expected


@pytest.mark.parametrize("size", [20, 120])
def test_witnesses_are_ranked_against_their_own_bag(size, tmp_path):
    model = mil.BagEnsemble(cv=3).fit(*make_baseline_bags(0, 8, size=size)[:2])
    bags, y, flags = make_baseline_bags(1, 8, size=size)
    scores = np.concatenate(model.instance_scores(bags))
    assert all(name.startswith("centered") for name in model.instance_members_)
    assert model.score(bags, y) >= 0.9 and average_precision_score(np.concatenate(flags), scores) > 0.9
    assert model.weights_.keys().isdisjoint(SMALL_BAG_MEMBERS) == (size > 100)
    low, high = model.witness_rate_interval_
    assert model.witness_rate_ == pytest.approx(0.1, rel=0.3) and low <= 0.1 <= high
    mil.save_model(model, tmp_path / "model.mil")
    np.testing.assert_allclose(np.concatenate(mil.load_model(tmp_path / "model.mil").instance_scores(bags)), scores)


def test_class_difference_in_baselines_gives_range_without_estimate():
    bags, y, _ = make_baseline_bags(0, 1, size=120, distance=0)
    model = mil.BagEnsemble(cv=3).fit([bag + 2 * label for bag, label in zip(bags, y, strict=True)], y)
    low, high = model.witness_rate_interval_
    assert model.held_out_auc_ > 0.95 and not any(name.startswith("centered") for name in model.instance_members_)
    assert model.witness_rate_ is None and low <= 1 / 120 and high > 0.8
    assert _format_witness_rate(model) == (
        f"These bags do not determine the witness rate. Its 95 % interval is {100 * low:.1f} to {100 * high:.1f} %."
    )


def test_separated_witnesses_are_counted_despite_higher_baselines_of_positive_bags():
    rng, y = np.random.default_rng(0), np.arange(60) % 2 == 1
    scores = rng.normal(size=(60, 200)) + rng.normal(y, 1)[:, None]
    scores[y, :10] += 12
    data = Training(as_bags(list(scores[..., None])), y, np.ones(60), folds=((np.arange(60), np.arange(60)),))
    threshold, rate, (low, high) = refine_witness_estimate(data, scores.ravel(), 1.0, 0.5, (0.4, 0.6))
    assert rate == pytest.approx(0.05, rel=0.25) and low <= 0.05 <= high < 0.1
    assert np.mean(scores[y] > threshold) == pytest.approx(0.05, rel=0.4)
