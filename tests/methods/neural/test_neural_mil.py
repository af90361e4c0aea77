"""The trainer, tested through custom modules."""

import sys
import zipfile

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import brier_score_loss, roc_auc_score

import mil
from mil.bags import as_bags
from mil.evaluation import Method
from mil.evaluation.execution.estimator_spec import EstimatorMethod
from mil.evaluation.execution.source_hashing import list_user_modules
from tests.methods.estimators import NEEDS_TORCH, NETWORKS
from tests.on_disk import file_bags, stream_everything
from tests.samples import planted, three_kinds

torch = pytest.importorskip("torch")

from tests.methods.neural import custom_modules  # noqa: E402

pytestmark = NEEDS_TORCH
ignore_training_warnings = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::mil.ChanceWarning", "ignore::mil.ConstantModelWarning"
)
BAGS, Y, _ = planted(0)
NEW, NEW_Y, _ = planted(1)


def make_fast_model(module=custom_modules.Mean, **settings):
    return mil.NeuralMIL(module, **{"learning_rate": 0.1, "batch_size": 8, "patience": 4, "tol": 0.01} | settings)


@pytest.fixture
def calls():
    custom_modules.CALLS.clear()
    return custom_modules.CALLS


@ignore_training_warnings
@pytest.mark.parametrize("n_classes", [2, 3])
def test_training_equals_reference_loop(n_classes):
    bags, y = three_kinds()
    y = y % n_classes
    sample_weight = np.linspace(0.5, 1.5, len(y))
    initial_states = []

    def build(n_features, n_outputs):
        module = custom_modules.Penalized(n_features, n_outputs)
        initial_states.append({key: value.clone() for key, value in module.linear.state_dict().items()})
        return module

    model = make_fast_model(build, learning_rate=0.01, batch_size=len(y), max_epochs=3, cv=1, weight_decay=0.1)
    model.fit(bags, y, sample_weight)
    assert model.validation_errors_[0.01].argmin() == 2

    layer = torch.nn.Linear(4, 1 if n_classes == 2 else 3)
    layer.load_state_dict(initial_states[0])
    means = torch.tensor(np.array([bag.mean(axis=0) for bag in bags]), dtype=torch.float32)

    def compute_probabilities():
        return torch.nn.functional.pad(layer(means), (int(n_classes == 2), 0)).softmax(dim=1)

    optimizer = torch.optim.Adam(layer.parameters(), 0.01, weight_decay=0.1)
    for _ in range(3):
        optimizer.zero_grad()
        losses = -compute_probabilities()[np.arange(len(y)), y].log() + layer.weight.square().sum()
        (torch.tensor(sample_weight) * losses).mean().backward()
        optimizer.step()
    np.testing.assert_allclose(model.predict_proba(bags), compute_probabilities().detach(), atol=1e-5)


def test_lookahead_averages_every_sixth_step():
    from mil.methods.neural.optimizers import Lookahead

    weight = torch.nn.Parameter(torch.zeros(()))
    hook = Lookahead([weight])
    path = []
    for _ in range(12):
        weight.data += 1
        hook()
        path.append(weight.item())
    assert path == [1, 2, 3, 4, 5, 3, 4, 5, 6, 7, 8, 6]


def test_best_learning_rate_and_epoch_are_selected():
    validation = np.arange(len(Y)) >= 20
    model = make_fast_model(learning_rate=(1e-6, 0.1, 1e-5), refit=False).fit(BAGS, Y, validation=validation)
    assert model.learning_rate_ == 0.1
    best = min(errors.min() for errors in model.validation_errors_.values())
    assert brier_score_loss(Y[20:], model.predict_proba(BAGS[20:])[:, 1]) == pytest.approx(best, abs=1e-6)
    single_rate = make_fast_model(refit=False).fit(BAGS, Y, validation=validation)
    assert (single_rate.decision_function(NEW) == model.decision_function(NEW)).all()


def test_early_stopping_waits_for_late_learning():
    model = make_fast_model(custom_modules.DelayedLearner, module_options={"delay": 4 * 30}).fit(BAGS, Y)
    assert 30 < model.n_iter_ < model.max_epochs
    assert model.score(NEW, NEW_Y) > 0.85


@ignore_training_warnings
@pytest.mark.parametrize(("n_validation", "selects_trained_epoch"), [(20, True), (50, False)])
def test_untrained_epoch_is_eligible_only_with_many_validation_bags(n_validation, selects_trained_epoch):
    y = np.arange(32 + n_validation) % 2
    validation = np.arange(len(y)) >= 32
    signs = np.where(validation, 1 - 2 * y, 2 * y - 1)  # whatever it learns is wrong on the validation set
    bags = [np.full((2, 1), 3.0 * sign) for sign in signs]
    model = make_fast_model(custom_modules.DelayedLearner, module_options={"delay": 8}, refit=False).fit(
        bags, y, validation=validation
    )
    assert model.score(bags[:32], y[:32]) == (1.0 if selects_trained_epoch else 0.5)


def test_network_that_never_learns_warns():
    with pytest.warns() as caught:
        model = make_fast_model(custom_modules.DelayedLearner, module_options={"delay": 1000}, max_epochs=6).fit(
            BAGS, Y
        )
    assert {warning.category for warning in caught} == {ConvergenceWarning, mil.ConstantModelWarning, mil.ChanceWarning}
    assert not model.converged_


@ignore_training_warnings
def test_validation_set_has_whole_groups_and_is_not_trained_on(calls):
    groups = np.arange(len(Y)) // 4
    bags = [np.full((2, 1), group) for group in groups]
    make_fast_model(custom_modules.Spy, max_epochs=1, batch_size=1, refit=False).fit(bags, Y, groups=groups)
    epoch = calls[: len(Y)]
    trained = {call["X"].max().item() for call in epoch if call["training"]}
    held_out = {call["X"].max().item() for call in epoch if not call["training"]}
    assert (len(trained), len(held_out), len(trained | held_out)) == (8, 2, 10)
    assert all((call["y"] is not None) == call["training"] for call in calls)


@ignore_training_warnings
def test_max_instances_samples_only_in_training(calls):
    rng = np.random.default_rng(0)
    coords = [rng.random((size, 2)) for size in [3, 30] * 5]
    bags = as_bags(coords).with_coords(coords)
    make_fast_model(custom_modules.Spy, max_instances=5, max_epochs=2, batch_size=2).fit(bags, np.arange(10) // 5)
    assert all(torch.equal(call["X"], call["coords"]) for call in calls)
    for training, sizes in ((True, {3, 5}), (False, {3, 30})):
        assert {n for call in calls if call["training"] == training for n in call["mask"].sum(dim=1).tolist()} == sizes
    sampled = {value for call in calls if call["training"] for value in call["X"][:, :, 0][call["mask"]].tolist()}
    assert len(sampled) > 5 * 3 + 5 * 5


@pytest.mark.parametrize(
    "make_model", [lambda: make_fast_model(max_instances=4), lambda: mil.AttentionMIL(layers=(8,), max_epochs=5)]
)
@ignore_training_warnings
def test_streamed_bags_give_same_model(make_model, tmp_path, monkeypatch):
    expected = make_model().fit(BAGS, Y).decision_function(NEW)
    stream_everything(monkeypatch)
    on_disk = as_bags(file_bags(tmp_path, BAGS, files_a_bag=2))
    assert on_disk.streamed
    model = make_model().fit(on_disk, Y)
    np.testing.assert_allclose(model.decision_function(NEW), expected, atol=1e-5)


def test_seed_is_reproducible_and_preserves_generators():
    state = torch.get_rng_state()
    numpy_state = np.random.get_state()[1].copy()
    a, b, c = (NETWORKS[0](random_state=seed).fit(BAGS, Y).decision_function(NEW).tolist() for seed in (1, 1, 2))
    assert a == b != c
    assert torch.equal(state, torch.get_rng_state())
    assert (numpy_state == np.random.get_state()[1]).all()
    assert (torch.tensor(1e-40) * 2).item() > 0


@pytest.mark.parametrize("cls", NETWORKS)
def test_multiclass_uses_one_network(cls, tmp_path):
    names = np.array(["b", "c", "a"])
    bags, y = three_kinds(0, 90, shift=4)
    new, new_y = three_kinds(1, shift=4)
    model = cls().fit(bags, names[y])
    assert model.score(new, names[new_y]) > 0.85
    probabilities = model.predict_proba(new)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (model.decision_function(new).argmax(axis=1) == probabilities.argmax(axis=1)).all()
    is_witness = np.concatenate([np.arange(len(bag)) < 2 for bag in new])
    assert roc_auc_score(is_witness, np.concatenate(model.instance_scores(new))) > 0.8
    assert model.class_instance_scores(new)[0].shape == (len(new[0]), 3)


def test_custom_module_loads_only_if_trusted(tmp_path):
    path = tmp_path / "net.mil"
    for module in (custom_modules.Mean, "tests.methods.neural.custom_modules.Mean"):
        model = make_fast_model(module).fit(BAGS, Y)
        assert not hasattr(model, "instance_scores")
        mil.save_model(model, path)
        with pytest.raises(mil.InputError, match=r"needs tests\.methods\.neural\.custom_modules\.Mean.*trust"):
            mil.load_model(path)
        assert (
            mil.load_model(path, trusted=[custom_modules.Mean]).decision_function(NEW) == model.decision_function(NEW)
        ).all()


def test_module_path_is_part_of_source_checksum():
    path = "tests.methods.neural.custom_modules.Mean"
    from_config = [Method("mine", "mil.NeuralMIL", {"module": module}) for module in (path, {"_target_": path})]
    for method in (*from_config, EstimatorMethod.from_estimator("mine", mil.NeuralMIL(path))):
        assert custom_modules.__name__ in list_user_modules(method.sources())
    for method in from_config:
        assert path in method.targets()
        assert method.build().module is custom_modules.Mean


def test_module_options_are_searchable():
    method = Method("mine", "mil.NeuralMIL", {"module": {"_target_": "torch.nn.Linear", "bias": [True, False]}})
    assert [method.build().set_params(**point).module_options for point in method.points()] == [
        {"bias": True},
        {"bias": False},
    ]
    model = make_fast_model("dsmil", module_options={"width": 4}).set_params(module__width=6).fit(BAGS, Y)
    assert model.weights_["query.0.weight"].shape == (6, 4)


def test_builtin_network_is_saved_as_arrays_and_needs_torch(tmp_path, monkeypatch):
    path = tmp_path / "net.mil"
    mil.save_model(make_fast_model("dsmil").fit(BAGS, Y), path)
    with zipfile.ZipFile(path) as archive:
        assert {member.rpartition(".")[2] for member in archive.namelist()} == {"json", "npy"}
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(mil.InputError, match=r'pip install ".\[torch\]"'):
        mil.load_model(path).predict(NEW)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"module": custom_modules.Mean(4, 1)}, "not an instance"),
        ({"module": "abmli"}, "one of abmil, clam"),
        ({"module": "no_such_file.Net"}, "Cannot load module=no_such_file.Net"),
        ({"module": "clam", "module_options": {"widht": 3}}, "widht"),
        ({"module": custom_modules.TwoLogits}, r"here \(8, 1\); got the shape \(8, 2\)"),
        ({"module": custom_modules.NoMask}, "must take X and mask"),
        ({"module": custom_modules.Pair}, "must return the logits"),
        ({"module": custom_modules.LeftHalf}, "have no coordinates"),
        ({"device": "cuda:99"}, "device='cuda:99'"),
        ({"learning_rate": 1e38}, "overflows"),
    ],
)
def test_invalid_module_or_setting_raises(settings, message):
    with pytest.raises(mil.InputError, match=message):
        make_fast_model(**settings).fit(BAGS, Y)


@pytest.mark.filterwarnings("ignore")  # the network is not meant to learn
def test_regression_network_starts_nearly_constant():
    rng = np.random.default_rng(0)
    bags = list(rng.normal(size=(60, 2, 64)))
    y = rng.normal(size=60)
    untrained = mil.NeuralMILRegressor("abmil", learning_rate=1e-9, max_epochs=1).fit(bags, y)
    assert untrained.predict(bags).std() < 0.35 * y.std()
