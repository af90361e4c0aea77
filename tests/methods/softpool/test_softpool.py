"""`softpool` on each target type."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import average_precision_score, brier_score_loss, log_loss, roc_auc_score

import mil
from mil.methods.softpool._training import Candidates
from tests.on_disk import file_bags, stream_everything
from tests.samples import three_kinds


def make_slides(seed, rate, n_bags=60, positive_period=2):
    """Bags of 100 instances, each with its own offset. Returns bags, y and the witnesses' flags."""
    rng = np.random.default_rng(seed)
    y = (np.arange(n_bags) % positive_period == 0).astype(int)
    flags = y[:, None] * (np.arange(100) < 100 * rate)
    bags = rng.normal(size=(n_bags, 100, 12)) + rng.normal(0, 0.2, (n_bags, 1, 12))
    bags[:, :, :4] += 2.5 * flags[:, :, None]
    return list(bags.astype(np.float32)), y, flags.ravel()


def make_conformers(seed, n_bags=120):
    """A molecule's activity is that of its best conformer. Returns bags, y and each bag's best conformer."""
    rng = np.random.default_rng(seed)
    bags = rng.normal(size=(n_bags, 6, 5))
    activities = bags @ [2, -1, 0, 0, 0]
    return list(bags), activities.max(axis=1), activities.argmax(axis=1)


@pytest.mark.parametrize(("rate", "positive_period"), [(0.02, 2), (0.8, 2), (0.03, 6)])
def test_fit_finds_witnesses_at_any_rate(rate, positive_period):
    model = mil.SoftPoolClassifier().fit(*make_slides(0, rate, positive_period=positive_period)[:2])
    bags, y, flags = make_slides(1, rate, positive_period=positive_period)
    assert model.score(bags, y) >= 0.95
    assert brier_score_loss(y, model.predict_proba(bags)[:, 1]) < 0.04
    assert average_precision_score(flags, np.concatenate(model.instance_scores(bags))) > 0.9
    assert np.mean(np.concatenate(model.predict_instances(bags)) != flags) < rate / 6
    low, high = model.witness_rate_interval_
    assert low <= rate <= high
    assert model.witness_rate_ == pytest.approx(rate, rel=0.2)
    assert sum(model.weights_.values()) == pytest.approx(1)


def test_probabilities_approximate_true_ones():
    rng = np.random.default_rng(0)
    bags = rng.normal(size=(1000, 4, 3))
    truth = expit(3 * bags[:, :, 0].mean(axis=1) - 1.5)
    model = mil.SoftPoolClassifier().fit(bags, rng.random(1000) < truth)
    assert np.abs(model.predict_proba(bags)[:, 1] - truth).mean() < 0.03


def test_held_out_scores_are_out_of_fold():
    bags = np.random.default_rng(0).normal(size=(100, 3, 200))
    y = np.arange(100) % 2
    with pytest.warns(mil.ChanceWarning):
        model = mil.SoftPoolClassifier().fit(bags, y)
    assert model.held_out_auc_ < 0.65 < 0.9 < roc_auc_score(y, model.decision_function(bags))


def test_scores_are_invariant_to_feature_scale():
    bags, y, _ = make_slides(0, 0.05, 20)
    bags = np.array(bags, float)
    other = bags * np.geomspace(1e-3, 1e4, 12) + 50
    scores = [mil.SoftPoolClassifier().fit(X, y).decision_function(X) for X in (bags, other)]
    np.testing.assert_allclose(*scores, atol=1e-3)


def test_low_variance_feature_is_clipped():
    bags, y, _ = make_slides(0, 0.05, 20)
    bags = np.array(bags)
    bags[:, :, -1] *= 1e-6
    model = mil.SoftPoolClassifier().fit(bags, y)
    bags[:, :2, -1] = [1, -1]
    assert model.score(bags, y) == 1


def test_streamed_bags_equal_arrays(tmp_path, monkeypatch):
    bags, y, _ = make_slides(0, 0.05, 20)
    stacked = mil.SoftPoolClassifier().fit(bags, y)
    stream_everything(monkeypatch)
    files = file_bags(tmp_path, bags, files_a_bag=2)
    streamed = mil.SoftPoolClassifier().fit(files, y)
    np.testing.assert_allclose(streamed.predict_proba(files), stacked.predict_proba(bags), atol=2e-3)


def test_multiclass_trains_once(monkeypatch, tmp_path):
    trainings = []
    train = Candidates.train
    monkeypatch.setattr(Candidates, "train", lambda *arguments: trainings.append(train(*arguments)))
    names = np.array(["normal", "ductal", "lobular", "other"])

    def make_bags(seed):  # the first class has no witnesses
        bags = np.random.default_rng(seed).normal(size=(80, 8, 4))
        codes = np.arange(80) % 4
        bags[np.arange(80), 0, codes] += 6 * (codes > 0)
        return bags, names[codes]

    model = mil.SoftPoolClassifier().fit(*make_bags(0))
    bags, y = make_bags(1)
    assert len(trainings) == 1
    assert model.score(bags, y) >= 0.95
    assert log_loss(y, model.predict_proba(bags)) < 0.2
    assert (np.argmax(model.instance_scores(bags), axis=1)[y != "normal"] == 0).mean() > 0.95
    assert model.class_instance_scores(bags)[0].shape == (8, 4)
    mil.save_model(model, tmp_path / "model.mil")
    assert (mil.load_model(tmp_path / "model.mil").predict(bags) == model.predict(bags)).all()
    assert model.fit(bags, y == "other").predict_proba(bags).shape == (80, 2)


@pytest.mark.filterwarnings("ignore::mil.ChanceWarning")
def test_multiclass_applies_weights():
    bags, y = three_kinds(n_bags=60, shift=0.7)
    unweighted = mil.SoftPoolClassifier().fit(bags, y)
    weighted = mil.SoftPoolClassifier(class_weight={2: 10}).fit(bags, y)
    assert (weighted.predict(bags) == 2).sum() > 1.5 * (unweighted.predict(bags) == 2).sum()
    padded = mil.SoftPoolClassifier().fit(bags * 2, [*y, *y[::-1]], np.arange(120) < 60)
    np.testing.assert_allclose(padded.predict_proba(bags), unweighted.predict_proba(bags))
    np.testing.assert_allclose(padded.held_out_scores_[:60], unweighted.held_out_scores_)
    with pytest.raises(mil.InputError, match=r"leave only the classes \[1, 2\]"):
        unweighted.fit(bags, y, y > 0)


def test_multilabel_skips_missing_labels(tmp_path):
    def make_bags(seed):
        rng = np.random.default_rng(seed)
        y = (rng.random((90, 3)) < 0.4).astype(float)
        bags = rng.normal(size=(90, 8, 4))
        bags[:, range(3), range(3)] += 6 * y  # label k's witness is instance k
        return bags, y

    bags, y = make_bags(0)
    y[np.arange(90), np.arange(90) % 3] = np.nan  # no bag has all its labels
    model = mil.SoftPoolClassifier().fit(bags, y)
    bags, y = make_bags(1)
    assert np.mean(model.predict(bags) == y) > 0.96
    assert np.abs(model.predict_proba(bags) - y).mean() < 0.08
    assert (np.argmax(model.instance_scores(bags), axis=1) == np.arange(3))[y == 1].mean() > 0.97
    assert model.held_out_scores_.shape == (90, 3)
    assert [part.witness_rate_ for part in model.estimators_] == pytest.approx([1 / 8] * 3, abs=0.03)
    mil.save_model(model, tmp_path / "model.mil")
    assert (mil.load_model(tmp_path / "model.mil").predict(bags) == model.predict(bags)).all()
    y[:, 1] = 0
    with pytest.raises(mil.InputError, match="Label 1 is 1 in no bag"):
        model.fit(bags, y)


def test_regressor_follows_key_conformer():
    bags, y, _ = make_conformers(0)
    model = mil.SoftPoolClassifier(cv=4).for_target("continuous").fit(bags, 1000 + 50 * y)
    new, new_y, key = make_conformers(1)
    assert model.score(new, 1000 + 50 * new_y) > 0.95
    assert np.corrcoef(model.held_out_scores_, y)[0, 1] > 0.97
    assert np.mean(np.argmax(model.instance_scores(new), axis=1) == key) > 0.9


def test_survival_risk_approximates_log_hazard():
    bags, log_hazard, _ = make_conformers(0, 300)
    rng = np.random.default_rng(0)
    time = rng.exponential(np.exp(-log_hazard))
    end = rng.exponential(np.median(time) * 3, 300)
    y = np.column_stack((np.minimum(time, end), time < end))
    model = clone(mil.SoftPoolSurvival()).fit(bags, y)
    for risk in (model.predict(bags), model.held_out_scores_):
        assert np.abs(risk - (log_hazard - log_hazard.mean())).mean() < 0.3


def test_outcome_estimators_accept_constant_features():
    bags = [np.ones((3, 2))] * 20
    times = np.column_stack((np.arange(20), np.ones(20)))
    for model, y in [(mil.SoftPoolRegressor(), np.arange(20)), (mil.SoftPoolSurvival(), times)]:
        with pytest.warns(mil.ConstantModelWarning):
            assert np.isfinite(model.fit(bags, y).predict(bags)).all()
