"""`OneVsRest` and `BinaryRelevance`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import mil
from mil.model_selection.grid_search import iter_held_out_fits
from tests.methods.ensemble.test_members import OnMaxima
from tests.outcome_samples import make_outcome_dataset
from tests.samples import three_kinds


@pytest.mark.parametrize(
    "method", [mil.SVRSVM(gamma=0.05), mil.MIKernelSVM(gamma=0.05), mil.PooledClassifier()], ids=repr
)
def test_binary_relevance_skips_missing_labels(method):
    data = make_outcome_dataset("multilabel", 30)
    y = data.y.copy()
    y[:8, 1] = np.nan
    model = mil.BinaryRelevance(method).fit(data.bags, y)
    separate = [clone(method).fit(data.bags[first:], y[first:, k]) for k, first in enumerate((0, 8))]
    expected = np.column_stack([part.decision_function(data.bags) for part in separate])
    assert model.decision_function(data.bags) == pytest.approx(expected, abs=1e-2)
    assert np.array_equal(model.predict(data.bags), data.y)

    indices = np.arange(30)
    ((*_, scores, predicted),) = iter_held_out_fits(model, [{}], mil.bags.as_bags(data.bags), y, [(indices, indices)])
    assert scores == pytest.approx(expected, abs=1e-2)
    assert np.array_equal(predicted, data.y)


@pytest.mark.parametrize("estimator", [OnMaxima(), mil.PooledClassifier()], ids=type)
@pytest.mark.parametrize("cls", [mil.OneVsRest, mil.BinaryRelevance])
def test_dataframe_columns_are_checked_by_name(cls, estimator):
    bags, y = three_kinds()
    y = y if cls is mil.OneVsRest else np.eye(3)[y]
    frames = [pd.DataFrame(bag, columns=list("abcd")) for bag in bags]
    model = cls(estimator).fit(frames, y)
    assert model.score(frames, y) > 0.8
    with pytest.raises(mil.InputError, match="order differs"):
        model.predict([frame[list("dcba")] for frame in frames])


def test_one_vs_rest_validates_labels_and_parameters():
    bags, y = three_kinds()
    with pytest.raises(mil.InputError, match="label of bag 2 is missing"):
        mil.OneVsRest(mil.PooledClassifier()).fit(bags, np.where(y == 2, np.nan, y))
    with pytest.raises(mil.InputError, match="three classes or more"):
        mil.OneVsRest(mil.PooledClassifier()).fit(bags, y % 2)
    with pytest.raises(mil.InputError, match="C of MIKernelSVM"):
        mil.OneVsRest(mil.MIKernelSVM(C=-1)).check_parameters()
