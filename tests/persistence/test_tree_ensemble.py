import numpy as np
import pytest
from scipy import sparse
from sklearn import ensemble

from mil.persistence import tree_ensemble
from mil.persistence.tree_ensemble import FOREST_CLASSES, TreeEnsemble


@pytest.mark.parametrize("name", FOREST_CLASSES)
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_predictions_equal_scikit_learn(name, convert, monkeypatch):
    monkeypatch.setattr(tree_ensemble, "_BLOCK_CELLS", 100)
    rng = np.random.default_rng(0)
    X = rng.integers(-20, 20, size=(120, 5)) / 10  # ties with the thresholds, at values that float32 rounds
    y = rng.integers(3, size=60)
    forest = getattr(ensemble, name)(7, min_samples_leaf=2, random_state=0).fit(X[:60], y)
    converted = TreeEnsemble.from_forest(forest)
    assert hasattr(converted, "predict_proba") == hasattr(forest, "predict_proba")
    for method in {"predict", "predict_proba"} & set(dir(forest)):
        np.testing.assert_array_equal(getattr(converted, method)(convert(X)), getattr(forest, method)(X))


def test_cyclic_tree_is_rejected():
    X = np.arange(8.0)[:, None]
    converted = TreeEnsemble.from_forest(ensemble.ExtraTreesRegressor(1, random_state=0).fit(X, X[:, 0]))
    converted.left_child[0] = 0
    with pytest.raises(ValueError, match="cycle"):
        converted.predict(X)
