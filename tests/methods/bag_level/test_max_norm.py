"""The maximum-norm baseline."""

import mil


def test_scores_are_norms():
    model = mil.MaxNorm().fit([[[0, 1], [1, 0]], [[3, 4], [0, 0]]], [0, 1])
    assert model.instance_scores([[[-6, 8], [0, 2]]])[0].tolist() == [10, 2]
    assert model.decision_function([[[-6, 8], [0, 2]]]).tolist() == [7]
    assert (model.instance_threshold_, model.witness_rate_) == (3, 0.5)
