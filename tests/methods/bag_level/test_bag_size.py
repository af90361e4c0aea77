import numpy as np

import mil


def test_prediction_depends_only_on_size():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    bags = [rng.normal(label, size=(rng.integers(2, 9) * (4 - 3 * label), 2)) for label in y]
    model = mil.BagSize().fit(bags, np.array(["normal", "tumour"])[y])
    assert model.predict([np.zeros((3, 2)), np.ones((25, 2))]).tolist() == ["tumour", "normal"]
    assert model.predict_proba([np.zeros((3, 2))])[0, 1] > 0.9
    np.testing.assert_array_equal(model.decision_function(bags), model.decision_function([-bag for bag in bags]))


def test_equal_sizes_give_base_rate():
    model = mil.BagSize().fit(np.ones((8, 3, 2)), [0, 0, 0, 1] * 2)
    np.testing.assert_allclose(model.predict_proba(np.ones((1, 5, 2))), [[0.75, 0.25]], atol=1e-6)
